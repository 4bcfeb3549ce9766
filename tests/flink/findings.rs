//! What is refused, what is warned about, and what only looks like it.

use super::cluster;

const JOB: &str = "jarFile: a.jar, savepointsDir: /sp";

/// In each case, `JOB` stands for the fields of a sound job.
#[track_caller]
fn assert_findings(expected: &[&str], cases: &[&str]) {
    for spec in cases {
        assert_eq!(cluster(&spec.replace("JOB", JOB)).findings(""), expected, "{spec}");
    }
}

#[test]
fn values_that_the_cluster_refuses_are_reported_once() {
    assert_findings(
        &["invalid-value"],
        &[
            "flinkVersion: '1.20.x'",
            "flinkVersion: '1.20+'",
            "jobManager: {replicas: 2}",
            "jobManager: {ports: {ui: 0}}",
            "taskManager: {memoryProcessRatio: 101}",
            "flinkVersion: '1.9', taskManager: {memoryOffHeapMin: 3Gi}",
            "job: {JOB, parallelism: 0}",
            "job: {JOB, cancelRequested: true}",
            "job: {JOB, mode: Application, className: A, podLabels: {team: a b}}",
            "gcpConfig: {serviceAccount: {secretName: gcp, keyFile: key.json, mountPath: /gcp/key.json}}",
            "logConfig: {conf/log4j.properties: ''}",
        ],
    );
    assert_findings(
        &["missing-field"],
        &[
            "taskManager: {resources: {}}",
            "taskManager: {resources: {limits: {cpu: 0, memory: 2Gi}}}",
            "job: {savepointsDir: /sp}",
            "job: {JOB, restartPolicy: FromSavepointOnFailure}",
            "job: {JOB, takeSavepointOnUpdate: false}",
            "gcpConfig: {serviceAccount: {keyFile: key.json, mountPath: /gcp}}",
        ],
    );
    assert_findings(
        &["conflicting-fields"],
        &["jobManager: {memoryOffHeapMin: 100M}", "flinkVersion: '', jobManager: {memoryProcessRatio: 80}"],
    );
    assert_findings(
        &["duplicate-item"],
        &["jobManager: {ports: {rpc: 8081}}", "taskManager: {extraPorts: [{name: data, containerPort: 9000}]}"],
    );
    assert_findings(
        &["invalid-object"],
        &[
            "jobManager: {ingress: {hostFormat: 'https://{{$clusterName}}.example.com'}}",
            "podDisruptionBudget: {minAvailable: 1, maxUnavailable: 1}",
            "taskManager: {horizontalPodAutoscaler: {minReplicas: 3, maxReplicas: 2}}",
        ],
    );
    assert_findings(
        &["invalid-quantity"],
        &[
            "taskManager: {resources: {limits: {cpu: 1, memory: 2GB}}}",
            "taskManager: {resources: {requests: {memory: 512Mi}, limits: {cpu: 1, memory: 2GB}}}",
        ],
    );
    assert_findings(&["invalid-object"], &["jobManager: {volumeClaimTemplates: [{metadata: {name: state}}]}"]);
    assert_findings(&["flink-probe-not-tcp"], &["taskManager: {livenessProbe: {exec: {command: ['true']}}}"]);
}

#[test]
fn what_the_webhook_admits_and_the_controller_cannot_use_is_an_error() {
    assert_findings(
        &["operator-stalls"],
        &[
            "job: {JOB, mode: Application}",
            "gcpConfig: {}",
            "taskManager: {deploymentType: DaemonSet}",
            "batchSchedulerName: other",
        ],
    );
}

#[test]
fn memory_is_judged_by_flinks_own_arithmetic() {
    assert_findings(
        &["flink-memory-too-small"],
        &[
            "jobManager: {resources: {limits: {cpu: 1, memory: 720Mi}}}",
            "taskManager: {resources: {requests: {cpu: 1, memory: 1226Mi}}}",
            "taskManager: {memoryProcessRatio: 40}",
            "flinkProperties: {taskmanager.memory.process.size: 900 mb}",
            "flinkProperties: {taskmanager.memory.managed.size: 1g}",
        ],
    );
}

#[test]
fn look_alikes_are_quiet() {
    assert_findings(
        &[],
        &[
            "jobManager: {memoryOffHeapMin: 0, resources: {limits: {cpu: 0.5, memory: 722Mi}}}",
            "taskManager: {resources: {limits: {cpu: 1, memory: 1227Mi}}}",
            "taskManager: {resources: {limits: {cpu: 1, memory: 960Mi}}}, flinkProperties: {taskmanager.memory.managed.size: '0'}",
            "flinkVersion: '1.9', taskManager: {resources: {limits: {cpu: 1, memory: 1Gi}}}",
            "job: {JOB, parallelism: 3}",
            "job: {JOB, parallelism: 9}, flinkProperties: {execution.runtime-mode: BATCH}",
            "job: {JOB, parallelism: 9}, flinkProperties: {jobmanager.scheduler: adaptive}",
            "job: {JOB, parallelism: 9}, taskManager: {horizontalPodAutoscaler: {maxReplicas: 9}}",
            "flinkProperties: {rest.port: '8081'}",
            "jobManager: {podLabels: {app: flink}, ingress: {hostFormat: '*.example.com'}}",
            "batchScheduler: {name: ''}",
        ],
    );
}

#[test]
fn slots_are_counted_at_the_smallest_automatic_size() {
    let repo = cluster(&format!("job: {{{JOB}, parallelism: 4}}"));
    repo.edit(
        "job.yaml",
        "name: orders",
        "name: orders, annotations: {muster/min-replicas: '2', muster/max-replicas: '8'}",
    );
    repo.muster("check").says("the cluster has 2");
    repo.edit("job.yaml", "min-replicas: '2'", "min-replicas: '4'");
    assert_eq!(repo.findings(""), [""; 0]);
}
