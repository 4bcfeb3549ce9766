//! Clusters that the operator accepts and that do not do what their author meant.

use super::spec::FlinkClusterSpec;
use super::{FlinkCluster, TASK_MANAGER, arguments, component_labels, config, memory};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::config::Emit;
use crate::job::Job;
use crate::yaml::Node;

rules! {
    /// A Flink job cluster has no `savepointsDir`, so it can never be edited.
    ///
    /// The operator's webhook refuses every change to the `spec` of such a cluster, even the one that adds the
    /// field, and the sync fails until someone deletes the cluster. Set `spec.job.savepointsDir` from the start.
    /// Apache's operator refuses a FlinkDeployment whose `upgradeMode` lacks its folder for checkpoints or savepoints.
    pub FLINK_NO_SAVEPOINTS_DIR = "flink-no-savepoints-dir", Pitfall, Warning;

    /// A Flink job's parallelism is above the number of task slots.
    ///
    /// A streaming job needs all its slots at once, so it waits, then fails for lack of resources. Leave
    /// `parallelism` out and it follows the number of slots. A job that `flinkProperties` puts in batch mode or
    /// under the adaptive scheduler can run with fewer, and is not reported.
    FLINK_TOO_FEW_SLOTS = "flink-too-few-slots", Pitfall, Warning;

    /// The `podLabels` of a Flink JobManager replace a label that its Service selects.
    ///
    /// The Service keeps the operator's `app`, `cluster` and `component`, so it has no endpoint, and neither the
    /// TaskManagers nor the submitter reach the JobManager. Use other label keys.
    FLINK_JOBMANAGER_UNREACHABLE = "flink-jobmanager-unreachable", Pitfall, Warning;

    /// The Flink operator drops a setting without a word.
    ///
    /// It replaces the JobManager's address and ports in `flinkProperties`, lets `batchSchedulerName` replace the
    /// whole `batchScheduler`, uses a TLS Secret only with `useTls`, and makes no submitter Pod in Application mode.
    /// The message says where the setting belongs.
    pub FLINK_SETTING_IGNORED = "flink-setting-ignored", Pitfall, Warning;

    /// A Flink job's `jarFile` is a URL, and its submitter opens only local files.
    ///
    /// The operator hands the value to `flink run` as it is. The submitter fails with a missing JAR while the
    /// cluster idles. Put the JAR into the image, or fetch it into a volume with `spec.job.initContainers`.
    pub FLINK_REMOTE_JAR = "flink-remote-jar", Pitfall, Warning;
}

pub(super) fn check(cluster: &FlinkCluster, job: &Job, findings: &mut Findings) {
    let spec = &cluster.spec;
    memory::check(cluster, findings);
    check_savepoints(spec, job, findings);
    check_jar(spec, findings);
    check_slots(spec, job, findings);
    check_labels(spec, job, findings);
    check_ignored(spec, job, findings);
}

fn check_savepoints(spec: &FlinkClusterSpec, job: &Job, findings: &mut Findings) {
    // No webhook sees a job that is delivered as Pods.
    if job.emit != Some(Emit::Pods)
        && let Some(program) = &spec.job
        && program.own.savepoints_dir.is_empty()
    {
        findings.report(
            &FLINK_NO_SAVEPOINTS_DIR,
            program.span,
            "the job has no `savepointsDir`, so the operator will refuse every later edit of this cluster",
            "add `savepointsDir` before the cluster is first created",
        );
    }
}

fn check_jar(spec: &FlinkClusterSpec, findings: &mut Findings) {
    let Some(jar) = spec.submitted().map(|program| &program.own.jar_file) else { return };
    if let Some((scheme, _)) = jar.str().split_once("://").filter(|(scheme, _)| *scheme != "file") {
        let message = format!(
            "`flink run` cannot open a `jarFile` at `{}://`, so the job is never submitted",
            words::excerpt(scheme)
        );
        findings.report(
            &FLINK_REMOTE_JAR,
            jar,
            message,
            "fetch it into a volume with `initContainers`, and name that path",
        );
    }
}

fn check_slots(spec: &FlinkClusterSpec, job: &Job, findings: &mut Findings) {
    let Some(program) = &spec.job else { return };
    let Some(wanted) = program.own.parallelism else { return };
    let Some(slots) = arguments::total_slots(spec, job).filter(|&slots| slots < wanted.value.into()) else { return };
    let modes = ["execution.runtime-mode", "jobmanager.scheduler", "scheduler-mode"];
    let settings = modes.iter().map(|key| &spec.flink_properties[*key]).chain(program.own.args.items());
    let adapts = settings
        .map(|value| value.str().to_lowercase())
        .any(|value| ["batch", "automatic", "adaptive", "reactive"].iter().any(|mode| value.ends_with(mode)));
    if !adapts && spec.task_manager.own.horizontal_pod_autoscaler.is_none() {
        let message = format!(
            "a parallelism of {} needs as many slots and the cluster has {slots}, so a streaming job never starts",
            wanted.value
        );
        let help =
            "add TaskManagers, raise `taskmanager.numberOfTaskSlots`, or leave `parallelism` out to use every slot";
        let count = job.role(TASK_MANAGER).map(|role| job.count_span(role));
        findings.report(&FLINK_TOO_FEW_SLOTS, wanted, message, help).related(count, "the TaskManagers");
    }
}

fn check_labels(spec: &FlinkClusterSpec, job: &Job, findings: &mut Findings) {
    for (key, value) in spec.job_manager.pod.pod_labels.entries() {
        if let Some(selected) = component_labels(job, "jobmanager").get(key).filter(|selected| *selected != value) {
            let message = format!(
                "the JobManager's Service selects `{key}: {}`, so with this label nothing can reach the JobManager",
                selected.str()
            );
            findings.report(&FLINK_JOBMANAGER_UNREACHABLE, value, message, "use another label key");
        }
    }
}

fn check_ignored(spec: &FlinkClusterSpec, job: &Job, findings: &mut Findings) {
    let mut ignored = |value: &Node, field: &str, reason: &str, help: &str| {
        if !value.is_empty() {
            findings.report(
                &FLINK_SETTING_IGNORED,
                value.key_span(),
                format!("`{field}` is ignored, since {reason}"),
                help,
            );
        }
    };
    for (key, fixed, port) in config::fixed_properties(spec, job) {
        if let Some(written) = spec.flink_properties.get(key).filter(|written| written.str().trim() != fixed) {
            let help = port.map_or("remove it".into(), |port| format!("set `spec.jobManager.ports.{port}`"));
            ignored(written, key, &format!("the operator sets it to `{}`", words::excerpt(&fixed)), &help);
        }
    }
    if let Some(block) =
        spec.batch_scheduler.as_ref().filter(|block| block.name.is_empty() || spec.scheduler_block().is_none())
    {
        let (reason, help) = match spec.scheduler_block() {
            Some(_) => ("`batchScheduler` has no `name`", "add `name: volcano`"),
            None => ("`batchSchedulerName` replaces the whole `batchScheduler`", "remove `batchSchedulerName`"),
        };
        ignored(&block.queue, "queue", reason, help);
        ignored(&block.priority_class_name, "priorityClassName", reason, help);
    }
    if let Some(ingress) = spec.job_manager.own.ingress.as_ref().filter(|ingress| !ingress.use_tls) {
        ignored(&ingress.tls_secret_name, "tlsSecretName", "the Ingress serves plain HTTP", "add `useTls: true`");
    }
    if let Some(program) = spec.application() {
        let pod = &program.pod;
        let fields: [(_, &Node); 5] = [
            ("initContainers", &pod.init_containers),
            ("volumeMounts", &pod.volume_mounts),
            ("nodeSelector", &pod.node_selector),
            ("affinity", &pod.affinity),
            ("tolerations", &pod.tolerations),
        ];
        for (field, value) in fields {
            ignored(value, field, "an Application job runs in the JobManager's Pod", "move it to `spec.jobManager`");
        }
        let claims = &spec.job_manager.daemon.volume_claim_templates;
        ignored(claims, "volumeClaimTemplates", "an Application's JobManager is a batch Job", "use `volumes`");
    }
}
