//! What KubeRay refuses in a RayJob, apart from its cluster, and what keeps one from running as it is meant to.

use std::collections::BTreeMap;

use super::cluster::{CLUSTER_LABEL, RayCluster};
use super::refusals::{REFUSED_BY_KUBERAY, check_least, check_never_restarts, refuse, report_lost_port};
use super::start::DASHBOARD_PORT;
use super::submitter::{Submission, embedded_map};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words::{self, excerpt};
use crate::job::LAUNCHER_HOLDS_GPUS;
use crate::job::command::launch::Launches;
use crate::job::command::{self, Command, Joint};
use crate::k8s::pod::{Container, PodSpec};
use crate::k8s::resources::{Resources, is_gpu};
use crate::k8s::schema::{MISSING_FIELD, respell};
use crate::yaml::{Node, edit};

rules! {
    /// KubeRay starts a RayJob's cluster, and the entrypoint does not run there.
    ///
    /// The entrypoint is pasted into the submitter's shell line, so of several commands only the first goes to Ray. A
    /// local `working_dir` is uploaded by the submitter, which has none of the cluster's volumes.
    RAY_JOB_NEVER_RUNS = "ray-job-never-runs", Pitfall, Warning;
}

pub const SHUTDOWN: &str = "shutdownAfterJobFinishes";
const SET_SHUTDOWN: &str = "set `shutdownAfterJobFinishes: true`";

pub fn admit(cluster: RayCluster, findings: &mut Findings) {
    let spec = &cluster.root["spec"];
    for (key, least) in [("ttlSecondsAfterFinished", 0), ("backoffLimit", 0), ("activeDeadlineSeconds", 1)] {
        check_least(spec, key, least, findings);
    }
    let ttl = spec.get("ttlSecondsAfterFinished").filter(|ttl| ttl.as_int() > Some(0));
    let suspend = spec.get("suspend").filter(|flag| flag.is_true());
    for (key, value) in [("suspend", suspend), ("ttlSecondsAfterFinished", ttl)] {
        if let Some(value) = value
            && !spec[SHUTDOWN].is_true()
        {
            refuse(
                value,
                &format!("`{key}` without `{SHUTDOWN}`"),
                &format!("{SET_SHUTDOWN}, or remove this"),
                findings,
            )
            .fix(edit::set(spec, &[SHUTDOWN], true).guess(SET_SHUTDOWN));
        }
    }
    check_embedded(spec, "runtimeEnvYAML", "does not start the job", findings);
    check_selector(cluster, findings);
    check_mode(cluster, findings);
    if let Some(strategy) = spec.get("deletionStrategy") {
        check_deletion(cluster, strategy, findings);
    }
}

/// Reports a field that should hold a map in YAML.
pub fn check_embedded(spec: &Node, key: &str, outcome: &str, findings: &mut Findings) {
    // A template that is yet to be filled in may not be YAML.
    if !spec[key].str().contains("{{") && embedded_map(&spec[key]).is_none() {
        let message = format!("`{key}` is not a map in valid YAML, so KubeRay {outcome}");
        findings.report(&REFUSED_BY_KUBERAY, &spec[key], message, "check its indentation and its quotes");
    }
}

fn check_selector(cluster: RayCluster, findings: &mut Findings) {
    let spec = &cluster.root["spec"];
    let Some(selector) = spec["clusterSelector"].non_empty() else {
        if !cluster.spec.exists() {
            let help = "add `rayClusterSpec`, or name a RayCluster in `clusterSelector`";
            findings.report(&MISSING_FIELD, spec, "the RayJob has no cluster to run on", help);
        }
        return;
    };
    if selector[CLUSTER_LABEL].is_empty() {
        let what = format!("a `clusterSelector` without the key `{CLUSTER_LABEL}`");
        refuse(selector, &what, &format!("write `{CLUSTER_LABEL}: NAME`"), findings);
    }
    for (key, is_set) in [
        ("suspend", spec["suspend"].is_true()),
        ("backoffLimit", spec["backoffLimit"].as_int() > Some(0)),
        ("submissionMode", Submission::of(spec) == Some(Submission::Sidecar)),
    ] {
        if let Some(value) = spec[key].scalar_text()
            && is_set
        {
            refuse(&spec[key], &format!("`{key}: {value}` beside a `clusterSelector`"), "remove it", findings);
        }
    }
}

fn check_mode(cluster: RayCluster, findings: &mut Findings) {
    let spec = &cluster.root["spec"];
    let is_own = cluster.spec.exists() && spec["clusterSelector"].is_empty();
    match Submission::of(spec) {
        None => {
            let (mode, names) = (&spec["submissionMode"], Submission::NAMES.map(|(name, _)| name));
            let message = format!("there is no mode `{}`, so the cluster starts and gets no job", excerpt(mode.str()));
            findings
                .report(&REFUSED_BY_KUBERAY, mode, message, words::suggest(mode.str(), names))
                .fix(respell(mode, names));
        }
        Some(Submission::Interactive) if spec["backoffLimit"].as_int() > Some(0) => {
            refuse(&spec["backoffLimit"], "a `backoffLimit` in `InteractiveMode`", "remove it", findings);
        }
        Some(Submission::Sidecar) => {
            for key in ["submitterPodTemplate", "submitterConfig"].into_iter().filter(|key| spec[*key].exists()) {
                refuse(&spec[key], &format!("a `{key}` in `SidecarMode`"), "remove it", findings);
            }
            check_never_restarts(cluster.head(), "`SidecarMode`", findings);
        }
        Some(_) => {}
    }
    if is_own && cluster.dashboard_port().is_none() {
        report_lost_port(cluster, ("dashboard", DASHBOARD_PORT), "the job is never submitted", findings);
    }
    let version = &cluster.spec["rayVersion"];
    let is_too_old =
        cluster.version().map_or(version.str().parse::<u32>().map_or(true, |major| major < 3), |it| it < (2, 6));
    let has_submitter = matches!(Submission::of(spec), Some(Submission::K8sJob | Submission::Sidecar));
    if has_submitter && !spec["metadata"].is_empty() && !version.is_empty() && is_too_old {
        let help = "set `rayVersion` to the version of Ray in the image";
        refuse(&spec["metadata"], "a job's `metadata` unless `rayVersion` is 2.6.0 or later", help, findings);
    }
}

fn check_deletion(cluster: RayCluster, strategy: &Node, findings: &mut Findings) {
    let spec = &cluster.root["spec"];
    let (rules, ends) = (&strategy["deletionRules"], [&strategy["onSuccess"], &strategy["onFailure"]]);
    let is_whole = if rules.exists() {
        ends.iter().all(|end| !end.exists())
    } else {
        ends.iter().all(|end| end["policy"].exists())
    };
    if !is_whole {
        let help = "give it either `deletionRules`, or a `policy` under both `onSuccess` and `onFailure`";
        refuse(strategy, "this `deletionStrategy`", help, findings);
    } else if rules.exists() && spec[SHUTDOWN].is_true() {
        refuse(&spec[SHUTDOWN], &format!("`{SHUTDOWN}` beside `deletionRules`"), "keep one of the two", findings);
    }
    for policy in rules.items().iter().chain(ends).map(|rule| &rule["policy"]) {
        let obstacle = match policy.str() {
            "DeleteCluster" | "DeleteWorkers" if !spec["clusterSelector"].is_empty() => "a `clusterSelector`",
            "DeleteWorkers" if cluster.autoscales() => "a cluster that autoscales",
            "DeleteNone" if !rules.exists() && spec[SHUTDOWN].is_true() => "`shutdownAfterJobFinishes`",
            _ => continue,
        };
        refuse(policy, &format!("`{}` with {obstacle}", policy.str()), "use another policy", findings);
    }
    check_deletion_rules(rules, findings);
}

fn check_deletion_rules(rules: &Node, findings: &mut Findings) {
    const ORDER: [&str; 3] = ["DeleteWorkers", "DeleteCluster", "DeleteSelf"];
    let mut by_ending = BTreeMap::<&str, BTreeMap<&str, &Node>>::new();
    for rule in rules.items() {
        let condition = &rule["condition"];
        let (job, deployment) = (&condition["jobStatus"], &condition["jobDeploymentStatus"]);
        if job.exists() == deployment.exists() {
            refuse(condition, "this `condition`", "give it either `jobStatus` or `jobDeploymentStatus`", findings);
        } else if by_ending.entry(job.or(deployment).str()).or_default().insert(rule["policy"].str(), rule).is_some() {
            refuse(&rule["policy"], "two rules with one policy and one condition", "remove one", findings);
        }
    }
    let wait = |rule: &Node| rule["condition"]["ttlSeconds"].as_int().unwrap_or_default();
    for policies in by_ending.values() {
        let steps: Vec<_> = ORDER.iter().filter_map(|policy| policies.get(policy)).collect();
        for [earlier, later] in steps.array_windows().filter(|[earlier, later]| wait(later) < wait(earlier)) {
            let what = format!("`{}` before `{}`", later["policy"].str(), earlier["policy"].str());
            refuse(
                &later["condition"],
                &what,
                &format!("give it a `ttlSeconds` of at least {}", wait(earlier)),
                findings,
            );
        }
    }
}

pub fn check_pitfalls(cluster: RayCluster, findings: &mut Findings) {
    let spec = &cluster.root["spec"];
    let uses_shell = Submission::uses_shell(spec);
    if spec["entrypoint"].str().trim().is_empty() && (uses_shell || Submission::of(spec) == Some(Submission::Http)) {
        let help = "add one, or set `submissionMode: InteractiveMode`";
        findings.report(&RAY_JOB_NEVER_RUNS, spec, "the RayJob has no `entrypoint`, so Ray has nothing to run", help);
    }
    // With a command of its own, the submitter may do more than submit.
    if !uses_shell {
        return;
    }
    let submitter = PodSpec::of(&spec["submitterPodTemplate"]).container(0);
    check_entrypoint(&spec["entrypoint"], findings);
    check_working_directory(cluster, submitter, findings);
    if let Some((name, gpus)) =
        Resources::read(submitter.limits()).iter().find(|(name, it)| is_gpu(name) && !it.is_zero())
    {
        let idle = words::count(gpus.units(), "GPU");
        let message = format!("the submitter only sends the job to Ray, so it holds {idle} idle for the whole run");
        findings.report(&LAUNCHER_HOLDS_GPUS, &submitter.limits()[name.as_str()], message, "remove the limit");
    }
}

fn check_entrypoint(entrypoint: &Node, findings: &mut Findings) {
    let stray = command::with_commands(&format!("submit {}", entrypoint.str().trim()), |commands| {
        let is_work = |it: &Command| it.is_python() || !Launches::of(std::slice::from_ref(it)).is_empty();
        let is_stray = |pair: &&[Command]| {
            matches!(pair[0].joint, Joint::And | Joint::Sequence) && pair[1].shells == 1 && is_work(&pair[1])
        };
        commands.windows(2).find(is_stray).map(|pair| pair[1].program().to_owned())
    });
    if let Some(program) = stray {
        let message =
            format!("only the first command is sent to Ray, so `{program}` runs in the submitter, outside the Ray job");
        findings.report(&RAY_JOB_NEVER_RUNS, entrypoint, message, "write it as one command: `bash -c '…'`");
    }
}

fn check_working_directory(cluster: RayCluster, submitter: Container, findings: &mut Findings) {
    let field = &cluster.root["spec"]["runtimeEnvYAML"];
    let runtime = embedded_map(field).unwrap_or_default();
    let directory = std::path::Path::new(runtime["working_dir"].str());
    let holds_it = |mount: &&Node| directory.is_absolute() && directory.starts_with(mount["mountPath"].str());
    if let Some(mount) = cluster.head().container().volume_mounts().items().iter().find(holds_it)
        && !submitter.volume_mounts().items().iter().any(|mount| holds_it(&mount))
    {
        let message = format!(
            "the submitter uploads the `working_dir` `{}`, and lacks the volume that holds it",
            excerpt(runtime["working_dir"].str())
        );
        let help = "mount the volume in a `submitterPodTemplate`, or remove `working_dir` and `cd` in the entrypoint";
        findings.report(&RAY_JOB_NEVER_RUNS, field, message, help).related(&mount["mountPath"], "the head's mount");
    }
}

/// Whether the `deletionStrategy` deletes the RayJob itself after some outcome.
pub fn deletes_itself(spec: &Node) -> bool {
    let strategy = &spec["deletionStrategy"];
    let mut policies = strategy["deletionRules"].items().iter().chain([&strategy["onSuccess"], &strategy["onFailure"]]);
    policies.any(|policy| policy["policy"].str() == "DeleteSelf")
}
