//! What Kueue's webhooks refuse in a job. They see its labels and annotations whether or not it names a queue.

mod topology;

use std::collections::HashSet;

use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::job::{Job, KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL};
use crate::k8s::batch::is_indexed;
use crate::k8s::names::{Syntax, is_domain_prefixed_path, parse_bool};
use crate::yaml::{Node, edit};

rules! {
    /// Kueue's webhook refuses a job, for one of Kueue's labels or annotations or for a field that it cannot queue.
    ///
    /// The sync fails. muster goes by Kueue 0.19 with its default feature gates.
    pub REFUSED_BY_KUEUE = "refused-by-kueue", Invalid, Error;

    /// A label or an annotation is nearly one of Kueue's.
    ///
    /// Kueue passes over it without a word, so the job skips its queue, its priority or its time limit.
    MISSPELT_KUEUE_KEY = "misspelt-kueue-key", Pitfall, Warning;
}

const TIME_LIMIT: &str = "kueue.x-k8s.io/max-exec-time-seconds";
const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";
const ELASTIC: &str = "kueue.x-k8s.io/elastic-job";
const GATES: &str = "kueue.x-k8s.io/admission-gated-by";
const LEAST_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const FOLLOWS_PARALLELISM: &str = "kueue.x-k8s.io/job-completions-equal-parallelism";
const KEYS: [&str; 8] = [
    KUEUE_QUEUE_LABEL,
    KUEUE_PRIORITY_LABEL,
    TIME_LIMIT,
    PREBUILT,
    ELASTIC,
    GATES,
    LEAST_PARALLELISM,
    FOLLOWS_PARALLELISM,
];
/// The groups of the kinds that Kueue has a webhook for.
const GROUPS: [&str; 7] = [
    "batch",
    "jobset.x-k8s.io",
    "kubeflow.org",
    "leaderworkerset.x-k8s.io",
    "ray.io",
    "trainer.kubeflow.org",
    "workload.codeflare.dev",
];
const MOST_POD_SETS: usize = 18;

fn refuse(findings: &mut Findings, at: impl Located, cause: impl AsRef<str>, help: impl Into<String>) {
    findings
        .report(&REFUSED_BY_KUEUE, at, format!("{}, so Kueue refuses the job", cause.as_ref()), help)
        .unless_reported();
}

pub fn check(job: &Job, findings: &mut Findings) {
    if !GROUPS.contains(&job.root().group()) {
        return check_plain_workload(job.root(), findings);
    }
    let root = job.queued_object();
    let templates = job.roles.iter().map(|role| role.template.annotations());
    [root.labels(), root.annotations()].into_iter().chain(templates).for_each(|keys| check_spelling(keys, findings));
    let is_elastic = root.annotations()[ELASTIC].str() == "true";
    check_keys(root, job.root().kind(), is_elastic, findings);
    match job.root().group() {
        "batch" => check_batch(root, is_elastic, findings),
        "ray.io" if root.labels()[KUEUE_QUEUE_LABEL].exists() => check_ray(root, is_elastic, findings),
        _ => {}
    }
    topology::check(job, is_elastic, findings);
}

/// Kueue also queues these kinds, Pod by Pod.
pub fn check_plain_workload(object: &Node, findings: &mut Findings) {
    if matches!((object.group(), object.kind()), ("", "Pod") | ("apps", "Deployment" | "StatefulSet")) {
        check_name(&object.labels()[KUEUE_QUEUE_LABEL], findings);
    }
}

fn check_name(name: &Node, findings: &mut Findings) {
    if !name.exists() {
        return;
    }
    if let Some(fault) = Syntax::DnsSubdomain.fault(name.str()) {
        refuse(findings, name, format!("the name `{}` {fault}", excerpt(name.str())), Syntax::DnsSubdomain.fix());
    }
}

fn check_spelling(keys: &Node, findings: &mut Findings) {
    // `pod-group-name` is a key for plain Pods, which would otherwise pass for a slip for `podset-group-name`.
    let known = || KEYS.into_iter().chain(topology::KEYS).chain(["kueue.x-k8s.io/pod-group-name"]);
    for (key, value) in keys.entries().iter().filter(|(key, _)| key.contains("ueue") && !known().any(|own| own == *key))
    {
        if let Some(meant) = words::closest(key, known()) {
            let message = format!("Kueue has no key `{}`, so it passes over this", excerpt(key));
            let fix = edit::rename(value, meant).guess(format!("write `{meant}`"));
            findings
                .report(&MISSPELT_KUEUE_KEY, value.key_span(), message, format!("did you mean `{meant}`?"))
                .fix(fix);
        }
    }
}

fn check_keys(root: &Node, kind: &str, is_elastic: bool, findings: &mut Findings) {
    let (labels, annotations) = (root.labels(), root.annotations());
    let is_set_of_pods = kind == "LeaderWorkerSet";
    let prebuilt = annotations[PREBUILT].or(&labels[PREBUILT]);
    check_name(&labels[KUEUE_QUEUE_LABEL], findings);
    check_name(prebuilt, findings);
    if kind == "JAXJob" && !prebuilt.is_empty() {
        refuse(findings, prebuilt, "a JAXJob cannot have a prebuilt Workload", "remove it");
    }
    let limit = &labels[TIME_LIMIT];
    if limit.exists() && !is_set_of_pods && !limit.str().parse::<i64>().is_ok_and(|seconds| seconds > 0) {
        let cause = format!("the time limit `{}` is not a whole number above 0", excerpt(limit.str()));
        refuse(findings, limit, cause, "give it in seconds with no unit, as in \"7200\"");
    }
    if is_elastic && !matches!(kind, "Job" | "CronJob" | "RayCluster" | "RayJob" | "RayService") {
        refuse(findings, &annotations[ELASTIC], format!("a {kind} cannot be elastic"), "remove the annotation");
    }
    if let Some(gates) = annotations[GATES].non_empty() {
        let mut seen = HashSet::new();
        if !gates.str().split(',').map(str::trim).all(|gate| is_domain_prefixed_path(gate) && seen.insert(gate)) {
            let help = "list different names of up to 63 characters, such as `example.com/budget`";
            refuse(findings, gates, "this is not a list of admission gates", help);
        }
    }
}

fn check_batch(job: &Node, is_elastic: bool, findings: &mut Findings) {
    let (spec, least, follows) =
        (&job["spec"], &job.annotations()[LEAST_PARALLELISM], &job.annotations()[FOLLOWS_PARALLELISM]);
    let (parallelism, completions) = (spec["parallelism"].as_int().unwrap_or(1), spec["completions"].as_int());
    let pods = completions.map_or(parallelism, |completions| completions.min(parallelism));
    if least.exists() && !least.str().parse().is_ok_and(|least: i64| (1..pods).contains(&least)) {
        let cause = format!("`job-min-parallelism` must be above 0 and below the job's {}", words::count(pods, "Pod"));
        refuse(findings, least, cause, "use a smaller whole number, or remove the annotation");
    } else if least.exists() && is_elastic {
        refuse(findings, least, "an elastic job cannot be admitted in part", "remove one of the two annotations");
    }
    match parse_bool(follows.str()) {
        None if follows.exists() => refuse(findings, follows, "this is not a boolean", "use \"true\" or \"false\""),
        Some(true) if !is_indexed(spec) => {
            refuse(
                findings,
                follows,
                "only an Indexed Job's completions can follow its parallelism",
                "set `completionMode: Indexed`",
            );
        }
        Some(true) if completions.unwrap_or(1) != parallelism => {
            refuse(findings, follows, "`completions` differs from `parallelism`", "make them equal");
        }
        _ => {}
    }
}

fn check_ray(root: &Node, is_elastic: bool, findings: &mut Findings) {
    let spec = &root["spec"];
    let cluster = if root.kind() == "RayCluster" { spec } else { spec["rayClusterSpec"].or(&spec["rayClusterConfig"]) };
    if root.kind() == "RayJob" {
        let (selector, shutdown) = (&spec["clusterSelector"], &spec["shutdownAfterJobFinishes"]);
        if !selector.is_empty() && cluster.exists() {
            refuse(findings, selector, "a queued RayJob both names a cluster and describes one", "remove one of them");
        } else if selector.is_empty() && !shutdown.is_true() {
            let message = "a queued RayJob would keep its cluster when it ends, so Kueue refuses the job";
            let order = "set `shutdownAfterJobFinishes: true`";
            let fix = edit::set(spec, &["shutdownAfterJobFinishes"], true).guess(order);
            findings.report(&REFUSED_BY_KUEUE, shutdown.or(spec), message, order).fix(fix);
        }
    }
    if cluster["enableInTreeAutoscaling"].is_true() && !is_elastic {
        let help = format!("turn it off, or add the annotation `{ELASTIC}: \"true\"`");
        refuse(findings, &cluster["enableInTreeAutoscaling"], "a queued cluster autoscales, and is not elastic", help);
    }
    let groups = cluster["workerGroupSpecs"].items();
    if let Some(extra) = groups.get(MOST_POD_SETS - 1) {
        refuse(findings, extra, format!("there are over {} worker groups", MOST_POD_SETS - 1), "merge some");
    }
    for name in groups.iter().map(|group| &group["groupName"]).filter(|name| name.str() == "head") {
        refuse(findings, name, "the name `head` is taken", "rename the group");
    }
}
