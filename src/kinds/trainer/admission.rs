//! What Trainer refuses in a TrainJob.

use super::train_job::{INITIALIZERS, MlFramework, NODE, TrainJob};
use super::{CONTROLLER, mpi, patch, policies, torchtune};
use crate::base::diagnostic::Findings;
use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax;
use crate::k8s::pod;
use crate::k8s::schema::INVALID_VALUE;
use crate::kinds::jobset::{JobSet, ReplicatedJob};
use crate::kinds::training::{MULTIKUEUE, QUEUE_ANNOTATION};
use crate::kinds::{INVALID_REPLICAS, INVALID_ROLE, check_domain_path, check_job_name, count};
use crate::yaml::Node;

const INITIALIZER_VOLUME: &str = "initializer";

/// Reports what needs no runtime.
pub fn check_own_fields(root: &Node, findings: &mut Findings) {
    let spec = &root["spec"];
    check_job_name(root, Syntax::ServiceName, findings);
    if let Some(manager) = spec.get("managedBy").filter(|manager| ![CONTROLLER, MULTIKUEUE].contains(&manager.str())) {
        let message = format!("`managedBy` cannot be `{}`", excerpt(manager.str()));
        findings.report(&INVALID_VALUE, manager, message, words::suggest(manager.str(), [CONTROLLER, MULTIKUEUE]));
    }
    for uri in INITIALIZERS.iter().filter_map(|(field, _)| spec["initializer"][*field]["storageUri"].non_empty()) {
        if !is_uri(uri.str()) {
            let message = format!("`{}` is no URI", excerpt(uri.str()));
            findings.report(&INVALID_VALUE, uri, message, "start it with a scheme, such as `hf://` or `s3://`");
        }
    }
    for patch in spec["runtimePatches"].items() {
        check_domain_path("manager", &patch["manager"], findings);
    }
    for container in patched_jobs(spec).flat_map(|job| job.pod_spec()["containers"].items()) {
        let field = match INITIALIZERS.into_iter().find(|(_, name)| container["name"].str() == *name) {
            Some((field, _)) => format!("initializer.{field}"),
            None if container["name"].str() == NODE => "trainer".into(),
            None => continue,
        };
        if let Some(env) = container["env"].non_empty() {
            let message = format!("a patch cannot set the env of the container `{}`", container["name"].str());
            findings.report(&INVALID_VALUE, env, message, format!("move it to `spec.{field}.env`"));
        }
    }
}

fn is_uri(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, rest)| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|any| any.is_ascii_alphanumeric() || matches!(any, '+' | '.' | '-'))
            && !rest.is_empty()
    })
}

fn patched_jobs(spec: &Node) -> impl Iterator<Item = ReplicatedJob<'_>> {
    patch::templates(spec).flat_map(|template| JobSet { name: "", root: template }.jobs())
}

/// Says whether the runtime has every job and container that the patches name. The webhook looks only after
/// merging, so it passes such a patch, and the JobSet or its Job is refused later.
pub fn patches_apply(train: TrainJob, findings: &mut Findings) -> bool {
    let runtime = train.view(&train.runtime["template"]);
    findings.passes(|findings| {
        for patch in patched_jobs(train.spec) {
            let Some(job) = runtime.job(patch.name()) else {
                let message = format!("the runtime has no replicated job `{}` to patch", excerpt(patch.name()));
                findings.report(
                    &INVALID_ROLE,
                    patch,
                    message,
                    words::suggest(patch.name(), runtime.jobs().map(ReplicatedJob::name)),
                );
                continue;
            };
            for list in ["initContainers", "containers"] {
                let known = &job.pod_spec()[list];
                let names = patch.pod_spec()[list].items().iter().map(|container| &container["name"]);
                for name in names.filter(|name| known.named(name.str()).is_none()) {
                    let message = format!(
                        "`{}` has no `{}` among its `{list}`, and a patch cannot add one",
                        job.name(),
                        excerpt(name.str())
                    );
                    let help = match known.items() {
                        [] => "add it to the runtime".into(),
                        known => words::suggest(name.str(), known.iter().map(|container| container["name"].str())),
                    };
                    findings.report(&INVALID_VALUE, name, message, help);
                }
            }
        }
    })
}

/// Reports what does not suit the runtime, whatever the counts are.
pub fn check(train: TrainJob, set: JobSet, findings: &mut Findings) {
    check_reserved_env(train, findings);
    check_initializers(train, set, findings);
    for target in train.ml_policy()["torch"]["envInjection"]["targets"].items() {
        let job = set.job(target["jobName"].str());
        let is_there =
            |name: &&Node| job.is_some_and(|job| pod::all_containers(job.pod_spec()).any(|own| own["name"] == **name));
        for name in target["containerNames"].items().iter().filter(|name| !is_there(name)) {
            let message = format!(
                "there is no container `{}` in a job `{}`",
                excerpt(name.str()),
                excerpt(target["jobName"].str())
            );
            findings.report(&INVALID_VALUE, name, message, "correct or remove this target of `envInjection`");
        }
    }
    let queue = &set.root.annotations()[QUEUE_ANNOTATION];
    if train.runtime["podGroupPolicy"]["volcano"].exists() && queue.as_str() == Some("") {
        findings.report(
            &INVALID_VALUE,
            queue,
            "the Volcano queue cannot be empty",
            "name a queue, or remove the annotation",
        );
    }
}

pub fn check_counts(train: TrainJob, set: JobSet, findings: &mut Findings) {
    if torchtune::is_used(train) {
        torchtune::admit(train, findings);
    }
    let nodes = &train.trainer()["numNodes"];
    let missing = [mpi::LAUNCHER, NODE].into_iter().find(|name| set.job(name).is_none());
    if let Some(missing) = missing
        && train.launcher_is_node()
        && count(nodes, 1) > 1
    {
        let message =
            format!("with `runLauncherAsNode`, more than one node needs a job `{missing}`, which the runtime lacks");
        findings.report(&INVALID_REPLICAS, nodes, message, "use `numNodes: 1`, or add that job to the runtime");
    }
}

fn check_reserved_env(train: TrainJob, findings: &mut Findings) {
    let reserved: &[&str] = match train.policy() {
        Some(MlFramework::Torch) => &policies::TORCH_ENV,
        Some(MlFramework::XGBoost) => &policies::XGBOOST_ENV,
        Some(MlFramework::Mpi) => &mpi::ENV,
        _ => &[],
    };
    for entry in train.trainer()["env"].items().iter().filter(|entry| reserved.contains(&entry["name"].str())) {
        let name = &entry["name"];
        let help = match name.str() {
            "PET_NNODES" => "set `numNodes` instead",
            "PET_NPROC_PER_NODE" | "OMPI_MCA_orte_set_default_slots" => "set `numProcPerNode` instead",
            _ => "remove it",
        };
        findings.report(
            &INVALID_VALUE,
            name,
            format!("Trainer sets `{}` itself, and refuses a job that does", name.str()),
            help,
        );
    }
}

fn check_initializers(train: TrainJob, set: JobSet, findings: &mut Findings) {
    for (field, name) in INITIALIZERS {
        let Some(wanted) = train.spec["initializer"].get(field) else { continue };
        let job = set.job(name);
        let lack = match job.map(|job| job.pod_spec()["containers"].named(name)) {
            None => format!("job `{name}`"),
            Some(None) => format!("container `{name}` in the job of that name"),
            Some(Some(container)) if container["volumeMounts"].named(INITIALIZER_VOLUME).is_none() => {
                format!("mount of a volume `{INITIALIZER_VOLUME}` in the container `{name}`")
            }
            _ => continue,
        };
        let help = format!("use a runtime that has one, or remove `initializer.{field}`");
        findings.report(&INVALID_ROLE, wanted, format!("the runtime has no {lack}"), help).related(job, "the job");
    }
}
