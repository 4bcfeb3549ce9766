//! TrainJobs that are accepted, and that do not become what their author meant.

use super::mpi::{self, LAUNCHER};
use super::train_job::{INITIALIZERS, MlFramework, NODE, STEP_LABEL, TRAINER, TrainJob, step};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::job::Job;
use crate::k8s::pod;
use crate::k8s::resources::{self, Resources};
use crate::kinds::jobset::{JobSet, ReplicatedJob};
use crate::kinds::training::QUEUE_ANNOTATION;
use crate::kinds::training::pitfalls::IGNORED_FIELD;
use crate::kinds::{DEPENDS_ON_DEADLOCK, count};
use crate::yaml::Node;
use crate::yaml::edit;

rules! {
    /// No job of a TrainJob's runtime has the label that says where `trainer` or an initializer goes.
    ///
    /// Trainer looks for `trainer.kubeflow.org/trainjob-ancestor-step` on the Job template, not on the Pod template.
    /// Without it that part of the TrainJob is dropped in silence, and the runtime's own image and command run.
    NO_ANCESTOR_LABEL = "no-ancestor-label", Pitfall, Error;

    /// A TrainJob has several nodes and no `spec.trainer`, so they are not told of each other.
    ///
    /// The torch, JAX and XGBoost policies set their env only when `spec.trainer` is present. Each Pod then trains
    /// alone. `trainer: {}` is enough.
    NO_TRAINER_SECTION = "no-trainer-section", Pitfall, Warning;

    /// A TrainJob gets another number of Pods than its `numNodes` suggests.
    ///
    /// With `runLauncherAsNode` the job `node` never has fewer than one Pod, so one node becomes two. In an MPI
    /// runtime, `mlPolicy.numNodes` multiplies the launcher. With `numNodes: 0` nothing trains.
    MISLEADING_NODE_COUNT = "misleading-node-count", Pitfall, Warning;

    /// A TrainJob's `resourcesPerNode` leaves out the GPUs that its Pods get from the runtime.
    ///
    /// The Pods get the resources of both, but Trainer counts processes and slots from `resourcesPerNode` alone. It
    /// then goes by CPUs, or starts one process. Repeat the GPUs there, or set `numProcPerNode`.
    GPUS_NOT_COUNTED = "gpus-not-counted", Pitfall, Warning;

    /// A runtime has one of Trainer's initializers, and the TrainJob gives it nothing to download.
    ///
    /// An initializer runs whether or not the job has a section for it. It fails with no `STORAGE_URI`, and the
    /// training that depends on it never starts.
    INITIALIZER_WITHOUT_SOURCE = "initializer-without-source", Pitfall, Warning;

    /// A runtime asks for a Volcano gang, and its Pods name no scheduler.
    ///
    /// Trainer makes the PodGroup and never sets `schedulerName`. The default scheduler then binds the Pods one by
    /// one, outside any queue.
    GANG_WITHOUT_SCHEDULER = "gang-without-scheduler", Pitfall, Warning;
}

pub fn check(train: TrainJob, set: JobSet, job: &Job, findings: &mut Findings) {
    check_gang(train, set, job, findings);
    check_initializers(train, set, findings);
    let Some(trainer) = set.jobs().find(|job| step(*job) == TRAINER) else {
        let is_count = |field: &str| field == "numNodes" && train.policy() == Some(MlFramework::Mpi);
        if train.trainer().entries().iter().any(|(field, _)| !is_count(field)) {
            report_no_label(set, train.trainer(), "spec.trainer", TRAINER, findings);
        }
        return;
    };
    check_node_count(train, trainer, job, findings);
    check_resources(train, trainer, findings);
    if train.policy() == Some(MlFramework::Mpi) {
        mpi::check(train, set, findings);
    }
}

fn report_no_label(set: JobSet, ignored: &Node, field: &str, step: &str, findings: &mut Findings) {
    let on_pods = set.jobs().map(|job| &job.spec().template().labels()[STEP_LABEL]).find(|label| label.str() == step);
    match on_pods {
        Some(label) => {
            let message = format!(
                "this ancestor label is on the Pod template, where Trainer does not look, so all of `{field}` is ignored"
            );
            findings.report(&NO_ANCESTOR_LABEL, label, message, "move it up to the `metadata` of the Job template");
        }
        None => {
            let message = format!(
                "no Job template of the runtime has the ancestor label `{step}`, so all of `{field}` is ignored"
            );
            findings.report(&NO_ANCESTOR_LABEL, ignored, message, format!("label one with `{STEP_LABEL}: {step}`"));
        }
    }
}

fn check_node_count(train: TrainJob, trainer: ReplicatedJob, job: &Job, findings: &mut Findings) {
    let (nodes, of_runtime) = (&train.trainer()["numNodes"], &train.ml_policy()["numNodes"]);
    let (policy, pods) = (train.policy(), trainer.spec().pods());
    if policy == Some(MlFramework::Mpi) && trainer.name() == LAUNCHER && pods > 1 {
        let message = format!("in an MPI runtime this makes {pods} launchers, each of which starts the whole run");
        findings.report(&MISLEADING_NODE_COUNT, of_runtime, message, "remove it, and set the job's `trainer.numNodes`");
    } else if train.launcher_is_node() && job.role(NODE).is_some() && nodes.exists() && count(nodes, 1) < 2 {
        let message = format!(
            "with `runLauncherAsNode` the job `node` keeps one Pod, so `numNodes: {}` takes two nodes",
            count(nodes, 1)
        );
        findings.report(
            &MISLEADING_NODE_COUNT,
            nodes,
            message,
            "use a runtime that has only a launcher, or `numNodes: 2`",
        );
    } else if nodes.as_int() == Some(0) {
        findings.report(
            &MISLEADING_NODE_COUNT,
            nodes,
            "with no node, nothing trains",
            "use at least 1, or `suspend: true`",
        );
    } else if !train.trainer().exists() && pods > 1 && policy.is_some_and(|policy| policy != MlFramework::Mpi) {
        let message = format!("with no `spec.trainer` the {pods} Pods get no rendezvous, so each trains alone");
        findings
            .report(&NO_TRAINER_SECTION, train.spec, message, "add `trainer: {}`")
            .related(of_runtime, "the nodes")
            .fix(edit::set(train.spec, &["trainer"], Node::empty_map()).safe("add `trainer: {}`"));
    }
}

fn check_resources(train: TrainJob, trainer: ReplicatedJob, findings: &mut Findings) {
    let Some(wanted) = train.trainer()["resourcesPerNode"].non_empty() else { return };
    if !train.ml_policy().exists() {
        let message = "the runtime has no `mlPolicy`, so `resourcesPerNode` reaches no Pod";
        findings.report(&IGNORED_FIELD, wanted, message, "add `mlPolicy: {}` to the runtime");
        return;
    }
    let of_runtime = train.view(&train.runtime["template"]).job(trainer.name()).and_then(node_container);
    if let Some(claims) =
        wanted["claims"].non_empty().or(of_runtime.and_then(|node| node["resources"]["claims"].non_empty()))
    {
        let message =
            "with `resourcesPerNode` set, Trainer drops the container's `claims`, so it gets none of those devices";
        let help = "remove `resourcesPerNode`, and put the resources and claims in the runtime";
        findings.report(&IGNORED_FIELD, claims, message, help).related(wanted, "replaces the resources");
    }
    let held = node_container(trainer).map(Resources::of_container).unwrap_or_default();
    let Some((resource, gpus)) = held.iter().find(|(name, amount)| resources::is_gpu(name) && !amount.is_zero()) else {
        return;
    };
    let processes = match train.policy() {
        Some(MlFramework::Torch) => train.processes().unwrap_or(1),
        Some(MlFramework::Mpi) if count(&train.ml_policy()["mpi"]["numProcPerNode"], 1) == 1 => 1,
        Some(MlFramework::XGBoost) => 1,
        _ => return,
    };
    if train.gpus() == 0 && !train.trainer()["numProcPerNode"].exists() && processes != gpus.units() {
        let message = format!(
            "Trainer counts processes from `resourcesPerNode` alone, so it starts {processes} for the runtime's {} on each node",
            words::count(gpus.units(), "GPU")
        );
        findings
            .report(&GPUS_NOT_COUNTED, wanted, message, format!("add `{resource}: {}` to its `limits`", gpus.units()))
            .fix(edit::set(wanted, &["limits", resource], gpus.units()).safe("repeat the GPUs"));
    }
}

fn node_container(job: ReplicatedJob<'_>) -> Option<&Node> {
    job.pod_spec()["containers"].named(NODE)
}

fn check_initializers(train: TrainJob, set: JobSet, findings: &mut Findings) {
    for (field, name) in INITIALIZERS {
        let (wanted, labelled) = (&train.spec["initializer"][field], set.jobs().find(|job| step(*job) == name));
        let Some(container) = labelled.and_then(|job| job.pod_spec()["containers"].named(name)) else {
            if wanted.exists() {
                report_no_label(set, wanted, &format!("initializer.{field}"), name, findings);
            }
            continue;
        };
        let is_trainers_own = container["image"].str().contains(&format!("kubeflow/trainer/{name}"));
        if is_trainers_own && pod::effective_env(container, "STORAGE_URI").is_none() && container["envFrom"].is_empty()
        {
            let message =
                format!("the job names no {field}, and the runtime's `{name}` fails with nothing to download");
            let at = wanted.span().or(train.spec["runtimeRef"].span());
            findings
                .report(&INITIALIZER_WITHOUT_SOURCE, at, message, format!("set `initializer.{field}.storageUri`"))
                .related(labelled, "the initializer");
        }
    }
}

fn check_gang(train: TrainJob, set: JobSet, job: &Job, findings: &mut Findings) {
    let Some(policy) = train.runtime["podGroupPolicy"].non_empty() else { return };
    let needed: u64 = set.jobs().map(|job| u64::from(job.spec().pods())).sum();
    let starts_first =
        |(at, job): &(usize, ReplicatedJob)| job.dependencies().is_empty() && (*at == 0 || set.in_order().is_none());
    let first: u64 = set.jobs().enumerate().filter(starts_first).map(|(at, _)| u64::from(job.roles[at].pods())).sum();
    if let Some(ordering) = set.ordering()
        && first < needed
    {
        let message = format!(
            "the gang's `minMember` counts all {needed} Pods, and only {first} can exist before the others have run, so none is ever scheduled"
        );
        let help = "remove `podGroupPolicy` from the runtime, or wait in an init container in place of `dependsOn`";
        findings.report(&DEPENDS_ON_DEADLOCK, ordering, message, help).related(policy, "the gang");
    }
    let queue = &job.root().annotations()[QUEUE_ANNOTATION];
    let used = set.root.annotations()[QUEUE_ANNOTATION].as_str().unwrap_or("default");
    if policy["volcano"].exists() && !queue.is_empty() && queue.str() != used {
        let message =
            format!("a TrainJob's own annotations go nowhere, so the job runs in the queue `{}`", excerpt(used));
        let help = "set it in a patch, under `runtimePatches[].trainingRuntimeSpec.template.metadata.annotations`";
        findings.report(&IGNORED_FIELD, queue, message, help);
    }
    if let Some(unnamed) =
        set.jobs().find(|job| policy["volcano"].exists() && job.pod_spec()["schedulerName"].is_empty())
    {
        let message = format!(
            "Trainer sets no `schedulerName`, so the Pods of `{}` go to the default scheduler and ignore this gang",
            unnamed.name()
        );
        findings
            .report(
                &GANG_WITHOUT_SCHEDULER,
                &policy["volcano"],
                message,
                "set `schedulerName: volcano` in each Pod template of the runtime",
            )
            .related(unnamed, "has none");
    }
}
