//! What a cluster becomes.

use serde_json::{Value, json};

use super::{cluster, file, verbatim};
use crate::support::{Repo, env_value, find, labels};

fn property<'a>(config: &'a str, key: &str) -> Option<&'a str> {
    config.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))
}

fn pod<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    &find(objects, kind, name)["spec"]["template"]["spec"]
}

fn args(pod: &Value) -> String {
    pod["containers"][0]["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arg| arg.as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_example_is_free_of_findings_and_makes_the_objects_of_its_mode() {
    let repo = Repo::copy_of("fixtures/kinds");
    for (example, name, expected) in [
        (
            "session",
            "sql-sandbox",
            "ConfigMap/*-configmap Ingress/*-jobmanager PodDisruptionBudget/flink-* Service/*-jobmanager \
             Service/*-taskmanager StatefulSet/*-jobmanager StatefulSet/*-taskmanager",
        ),
        (
            "job-volcano",
            "feature-backfill",
            "ConfigMap/*-configmap Job/*-job-submitter PodGroup/flink-* Service/*-jobmanager Service/*-taskmanager \
             StatefulSet/*-jobmanager StatefulSet/*-taskmanager",
        ),
        (
            "application",
            "click-scoring",
            "ConfigMap/*-configmap Deployment/*-taskmanager Job/*-jobmanager Service/*-jobmanager Service/*-taskmanager",
        ),
    ] {
        assert_eq!(repo.findings(&format!("flink-{example}.yaml")), [""; 0]);
        let mut made = labels(&repo.objects(&format!("--verbatim flink-{example}.yaml")));
        made.sort();
        assert_eq!(made.join(" "), expected.replace('*', name));
    }
}

#[test]
fn the_version_chooses_the_memory_property_and_the_file() {
    let (heap, process) = (("heap.size", "1476m"), ("memory.process.size", "1639m"));
    for (version, name, (key, size)) in [
        ("", "flink-conf.yaml", heap),
        ("1.9.3", "flink-conf.yaml", heap),
        ("1.10-rc1", "flink-conf.yaml", heap),
        ("1.10.1-rc1", "flink-conf.yaml", process),
        ("v1.10", "flink-conf.yaml", process),
        ("2.0-preview1", "flink-conf.yaml", process),
        ("2+vendor.1", "config.yaml", process),
    ] {
        let objects = verbatim(&format!("flinkVersion: '{version}'"));
        assert_eq!(property(file(&objects, name), &format!("taskmanager.{key}")), Some(size), "{version}");
    }
}

#[test]
fn slots_are_half_the_cpus_and_parallelism_uses_them_all() {
    for (cpu, slots, parallelism) in [("0.5", "1", 5), ("3", "1", 5), ("3100m", "2", 10), ("16", "8", 40)] {
        let objects = verbatim(&format!(
            "taskManager: {{replicas: 5, resources: {{requests: {{cpu: 100m}}, limits: {{cpu: {cpu}, memory: 4Gi}}}}}}, \
             job: {{jarFile: a.jar, mode: Blocking}}"
        ));
        assert_eq!(property(file(&objects, "flink-conf.yaml"), "taskmanager.numberOfTaskSlots"), Some(slots));
        let command = args(pod(&objects, "Job", "orders-job-submitter"));
        assert!(command.ends_with(&format!("--parallelism {parallelism} a.jar")), "{command}");
    }
}

#[test]
fn the_submitter_passes_options_in_the_operators_order() {
    let objects = verbatim(
        "jobManager: {ports: {ui: 9000}}, job: {pyModule: etl, pyFiles: /src, classPath: ['file:///a.jar'], args: [--day, '1'], \
         fromSavepoint: /sp, allowNonRestoredState: true, noLoggingToStdout: true, parallelism: 2}",
    );
    assert_eq!(
        args(pod(&objects, "Job", "orders-job-submitter")),
        "bash /opt/flink-operator/submit-job.sh --jobmanager orders-jobmanager:9000 --fromSavepoint /sp \
         --allowNonRestoredState --parallelism 2 --sysoutLogging --detached -C file:///a.jar --pyFiles /src \
         --pyModule etl --day 1"
    );
}

#[test]
fn the_job_id_follows_the_input_alone() {
    let id = |spec: &str| {
        let objects = verbatim(spec);
        let id =
            find(&objects, "Job", "orders-jobmanager")["metadata"]["labels"]["flinkoperator.k8s.io/job-id"].clone();
        let id = id.as_str().unwrap().to_owned();
        assert!(args(pod(&objects, "Job", "orders-jobmanager")).contains(&format!("--job-id {id} ")));
        id
    };
    let first = id("job: {mode: Application, className: A}");
    assert!(first.len() == 32 && first.chars().all(|c| c.is_ascii_hexdigit()), "{first}");
    assert_eq!(first, id("job: {className: A, mode: Application}"));
    assert_ne!(first, id("job: {mode: Application, className: B}"));
}

#[test]
fn the_pod_group_adds_up_limits_init_containers_and_claims_but_no_gpus() {
    let objects = verbatim(
        "batchScheduler: {name: volcano, priorityClassName: high}, job: {jarFile: a.jar}, taskManager: {replicas: 2, \
         resources: {limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}}, \
         initContainers: [{name: fetch, image: example.com/fetch:1, resources: {requests: {cpu: 500m, memory: 1Gi}}}], \
         volumeClaimTemplates: [{metadata: {name: state}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}]}",
    );
    let group = &find(&objects, "PodGroup", "flink-orders")["spec"];
    assert_eq!((&group["minMember"], &group["queue"]), (&json!(4), &json!("default")));
    assert_eq!(group["minResources"].as_object().unwrap().len(), 9);
    for prefix in ["", "requests.", "limits."] {
        let total = |name: &str| group["minResources"][format!("{prefix}{name}")].as_str().unwrap();
        assert_eq!([total("cpu"), total("memory"), total("storage")], ["13", "22Gi", "10Gi"]);
    }
    let submitter = pod(&objects, "Job", "orders-job-submitter");
    assert_eq!((&submitter["schedulerName"], &submitter["priorityClassName"]), (&json!("volcano"), &json!("high")));
}

#[test]
fn only_the_batch_scheduler_field_makes_a_pod_group() {
    let made = labels(&cluster("").objects("--verbatim --gang volcano"));
    assert!(!made.iter().any(|label| label.starts_with("PodGroup")), "{made:?}");
}

#[test]
fn credentials_reach_init_containers_but_no_sidecar() {
    let objects = verbatim(
        "envVars: [{name: ZONE, value: a}], hadoopConfig: {configMapName: hadoop}, \
         gcpConfig: {serviceAccount: {secretName: gcp, keyFile: key.json, mountPath: /gcp}}, taskManager: { \
         initContainers: [{name: fetch, image: example.com/fetch:1, env: [{name: ZONE, value: b}]}], \
         sidecars: [{name: proxy, image: example.com/proxy:1}]}",
    );
    let pod = pod(&objects, "StatefulSet", "orders-taskmanager");
    for (container, zone) in [(&pod["containers"][0], "a"), (&pod["initContainers"][0], "b")] {
        let env = ["ZONE", "HADOOP_CONF_DIR", "GOOGLE_APPLICATION_CREDENTIALS"]
            .map(|name| env_value(container, name).unwrap());
        assert_eq!(env, [zone, "/etc/hadoop/conf", "/gcp/key.json"]);
        let mounts: Vec<_> =
            container["volumeMounts"].as_array().unwrap().iter().map(|mount| &mount["mountPath"]).collect();
        assert_eq!(mounts, ["/opt/flink/conf", "/etc/hadoop/conf", "/gcp/"]);
    }
    assert_eq!(pod["containers"][1], json!({"name": "proxy", "image": "example.com/proxy:1"}));
}

#[test]
fn a_probe_is_merged_over_the_default_and_cannot_set_a_zero() {
    let objects =
        verbatim("jobManager: {ports: {rpc: 7000}, livenessProbe: {initialDelaySeconds: 0, periodSeconds: 20}}");
    assert_eq!(
        pod(&objects, "StatefulSet", "orders-jobmanager")["containers"][0]["livenessProbe"],
        json!({"tcpSocket": {"port": 7000}, "initialDelaySeconds": 5, "timeoutSeconds": 10, "periodSeconds": 20, "failureThreshold": 5})
    );
}

#[test]
fn the_ingress_host_takes_the_cluster_name() {
    let objects = verbatim("jobManager: {ingress: {hostFormat: 'ui-{{ $clusterName }}.example.com', useTls: true}}");
    let ingress = &find(&objects, "Ingress", "orders-jobmanager")["spec"];
    assert_eq!(ingress["rules"][0]["host"], "ui-orders.example.com");
    assert_eq!(ingress["tls"], json!([{"hosts": ["ui-orders.example.com"]}]));
}
