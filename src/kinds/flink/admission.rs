//! What the operator's webhook refuses in a new cluster.

use super::FlinkCluster;
use super::manager::{Manager, amount, upper_bound};
use super::spec::{FlinkJob, GcpServiceAccount, JobMode, RestartPolicy};
use crate::base::diagnostic::Findings;
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::k8s::names::Syntax;
use crate::k8s::schema::{DUPLICATE_ITEM, INVALID_VALUE, MISSING_FIELD};
use crate::kinds::{CONFLICTING_FIELDS, INVALID_JOB_NAME, check_job_name};
use crate::yaml::{At, Node};

const LONGEST_NAME: usize = 48;

pub fn check(cluster: &FlinkCluster, root: &Node, findings: &mut Findings) {
    check_name(root, findings);
    if let Some(account) = cluster.spec.gcp_config.as_ref().and_then(|config| config.service_account.as_ref()) {
        check_gcp_account(account, findings);
    }
    for manager in cluster.managers() {
        findings.within(manager.span, |findings| {
            check_ports(&manager, findings);
            // An amount that broke the schema is gone, and would seem to be missing or too small.
            if !cluster.is_sound {
                return;
            }
            check_resources(&manager, findings);
            if cluster.version.sizes_process() {
                check_process_memory(&manager, &cluster.spec.flink_version, findings);
            } else {
                check_heap_memory(&manager, &cluster.spec.flink_version, findings);
            }
        });
    }
    if let Some(job) = &cluster.spec.job {
        check_job(job, findings);
    }
    if let Some(job) = cluster.spec.application() {
        check_unused_metadata(job, findings);
    }
}

fn check_name(root: &Node, findings: &mut Findings) {
    let (name, prefix) = (&root["metadata"]["name"], &root["metadata"]["generateName"]);
    let length = if name.is_empty() { prefix.str().len() + "xxxxx".len() } else { name.str().len() };
    if length > LONGEST_NAME {
        let message =
            format!("the cluster's name has {length} characters, over the operator's limit of {LONGEST_NAME}");
        findings.report(
            &INVALID_JOB_NAME,
            name.or(prefix),
            message,
            "use at most 40, which also suits its StatefulSets",
        );
    } else {
        check_job_name(root, Syntax::ServiceName, findings);
    }
}

fn check_gcp_account(account: &At<GcpServiceAccount>, findings: &mut Findings) {
    let GcpServiceAccount { secret_name, key_file, mount_path } = &account.value;
    for (field, value) in [("secretName", secret_name), ("keyFile", key_file), ("mountPath", mount_path)] {
        if value.is_empty() {
            let message = format!("the GCP service account has no `{field}`");
            findings.report(&MISSING_FIELD, value.span().or(account.span), message, "add it");
        }
    }
    if !key_file.is_empty() && mount_path.str().ends_with(key_file.str()) {
        let message = "`mountPath` ends in the name of the key file, which the operator refuses";
        findings.report(&INVALID_VALUE, mount_path, message, "name only the folder");
    }
}

fn check_ports(manager: &Manager, findings: &mut Findings) {
    let own = manager.ports.iter().map(|(name, port)| (*name, Span::NONE, i64::from(port.value), port.span));
    let extra = manager.daemon.extra_ports.items().iter().map(|port| {
        let (name, number) = (&port["name"], &port["containerPort"]);
        (name.str(), name.span(), number.as_int().unwrap_or(0), number.span())
    });
    let mut seen: Vec<(&str, Span, i64, Span)> = Vec::new();
    for port @ (name, name_span, number, number_span) in own.chain(extra) {
        if let Some(&(other, .., other_span)) = seen.iter().find(|other| other.2 == number) {
            let holder =
                if other.is_empty() { String::new() } else { format!(", first for `{}`", words::excerpt(other)) };
            let message = format!("the {} uses port {number} twice{holder}", manager.role);
            findings
                .report(&DUPLICATE_ITEM, number_span.or(other_span), message, "give each port a number of its own")
                .related(other_span, "the first use");
        } else if let Some(other) = seen.iter().find(|other| !name.is_empty() && other.0 == name) {
            let message = format!("the {} already has a port named `{}`", manager.role, words::excerpt(name));
            findings.report(&DUPLICATE_ITEM, name_span, message, "rename this one").related(other.1, "the first use");
        }
        seen.push(port);
    }
}

fn check_resources(manager: &Manager, findings: &mut Findings) {
    let resources = manager.pod.resources();
    let unset = ["cpu", "memory"].into_iter().filter(|name| amount(upper_bound(resources, name)).is_zero());
    let unset = words::one_of(unset);
    if !unset.is_empty() {
        findings.report(
            &MISSING_FIELD,
            resources,
            format!("the {} has no request or limit for {unset}", manager.role),
            "set both `cpu` and `memory`: the defaults apply only when `resources` is left out",
        );
    }
}

fn check_process_memory(manager: &Manager, version: &Node, findings: &mut Findings) {
    let daemon = manager.daemon;
    let minimum = Some(&daemon.memory_off_heap_min).filter(|minimum| !amount(minimum).is_zero());
    let fields = [
        ("memoryOffHeapRatio", daemon.memory_off_heap_ratio.map(|ratio| ratio.span)),
        ("memoryOffHeapMin", minimum.map(Located::span)),
    ];
    for (field, span) in fields.into_iter().filter(|(_, span)| span.is_some()) {
        let message = format!("`{field}` is only for Flink before 1.10");
        findings.report(&CONFLICTING_FIELDS, span, message, "use `memoryProcessRatio`").related(version, "the version");
    }
    check_ratio("memoryProcessRatio", daemon.memory_process_ratio, findings);
}

fn check_heap_memory(manager: &Manager, version: &Node, findings: &mut Findings) {
    let daemon = manager.daemon;
    if let Some(ratio) = daemon.memory_process_ratio {
        let message = "`memoryProcessRatio` needs a `flinkVersion` of 1.10 or later";
        let help = "set `flinkVersion`, or use `memoryOffHeapRatio`";
        findings.report(&CONFLICTING_FIELDS, ratio, message, help).related(version, "the version");
    }
    check_ratio("memoryOffHeapRatio", daemon.memory_off_heap_ratio, findings);
    let (memory, minimum) = (amount(manager.memory()), manager.off_heap_min());
    if memory.units() > 0 && minimum.units() > memory.units() {
        findings
            .report(
                &INVALID_VALUE,
                daemon.memory_off_heap_min.span().or(manager.memory().span()),
                format!("the {} has {memory} of memory, less than its `memoryOffHeapMin` of {minimum}", manager.role),
                "raise the memory, or lower `memoryOffHeapMin`",
            )
            .related(manager.memory(), "the memory");
    }
}

fn check_ratio(field: &str, ratio: Option<At<i32>>, findings: &mut Findings) {
    if let Some(ratio) = ratio.filter(|ratio| !(0..=100).contains(&ratio.value)) {
        let message = format!("`{field}` cannot be {}", ratio.value);
        findings.report(&INVALID_VALUE, ratio, message, "use a percentage from 0 to 100");
    }
}

fn check_job(job: &FlinkJob, findings: &mut Findings) {
    let own = &job.own;
    if own.mode.value != JobMode::Application
        && ![&own.jar_file, &own.py_file, &own.py_module].iter().any(|f| f.exists())
    {
        findings.report(
            &MISSING_FIELD,
            job.span,
            "the job has nothing to run",
            "add `jarFile`, `pyFile` or `pyModule`",
        );
    }
    if let Some(parallelism) = own.parallelism.filter(|parallelism| parallelism.value < 1) {
        let message = format!("`parallelism` cannot be {}", parallelism.value);
        findings.report(&INVALID_VALUE, parallelism, message, "use at least 1, or leave it out to use every slot");
    }
    let restores = if own.restart_policy.value == RestartPolicy::FromSavepointOnFailure {
        Some(("restartPolicy: FromSavepointOnFailure", own.restart_policy.span))
    } else {
        own.take_savepoint_on_update.filter(|take| !take.value).map(|take| ("takeSavepointOnUpdate: false", take.span))
    };
    if let Some((setting, span)) = restores
        && own.max_state_age_to_restore_seconds.is_none()
    {
        let message = format!("`{setting}` needs `maxStateAgeToRestoreSeconds`");
        findings.report(&MISSING_FIELD, span, message, "add it, with the age of the oldest savepoint worth restoring");
    }
    if let Some(cancel) = own.cancel_requested.filter(|cancel| cancel.value) {
        findings.report(&INVALID_VALUE, cancel, "the operator refuses a job with `cancelRequested: true`", "remove it");
    }
}

/// In Application mode the job's labels and annotations reach no Pod, so no rule for Pods sees them. The webhook does.
fn check_unused_metadata(job: &FlinkJob, findings: &mut Findings) {
    let mut judge = |syntax: Syntax, text: &str, span: Span| {
        if let Some(fault) = syntax.fault(text) {
            findings.report(&INVALID_VALUE, span, format!("`{}` {fault}", words::excerpt(text)), syntax.fix());
        }
    };
    for (key, value) in job.pod.pod_labels.entries() {
        judge(Syntax::QualifiedName, key, value.key_span());
        judge(Syntax::LabelValue, value.str(), value.span());
    }
    for (key, value) in job.pod.pod_annotations.entries() {
        judge(Syntax::QualifiedName, &key.to_lowercase(), value.key_span());
    }
}
