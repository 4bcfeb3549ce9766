//! Writes a short TrainJob, and a runtime that has the details of its Pods.

use super::difference::Difference;
use super::replicated_job::{NODE, Runtime, move_to_trainer, node_container, replicated_job};
use super::{mpi, variables};
use crate::base::source::Located;
use crate::config::Backend;
use crate::job::{Duty, Job};
use crate::simulation::{PodFacts, Processes};
use crate::yaml::{Node, list, map, text};

pub const API_VERSION: &str = "trainer.kubeflow.org/v1alpha1";
pub const NAMESPACED: &str = "TrainingRuntime";
const PATCHED_IN_POD: &str = "serviceAccountName volumes imagePullSecrets securityContext nodeSelector affinity \
    tolerations schedulingGates terminationGracePeriodSeconds";

pub struct Converted {
    /// It has no `runtimeRef` yet.
    pub job: Node,
    /// That of the runtime.
    pub spec: Node,
    /// What no comparison of the two jobs would show.
    pub differences: Vec<Difference>,
}

/// The `processes` are those that the `old` job has once it runs.
pub fn convert(old: &Job, processes: &Processes, runtime: Runtime) -> Converted {
    let (mut trainer, mut differences) = (Node::empty_map(), Vec::new());
    let mut spec = match (processes.mpi_launcher(), processes.roles().iter().max_by_key(|pod| pod.duty == Duty::Worker))
    {
        (Some(launcher), _) => mpi::runtime(processes, launcher, runtime, &mut trainer, &mut differences),
        (None, Some(pod)) => peers(processes, pod, runtime, &mut trainer),
        (None, None) => {
            differences.push(Difference::loss("Pods", "the job has none, so there is nothing to carry over"));
            map! { "template" => map! { "spec" => map! { "replicatedJobs" => list![] } } }
        }
    };
    for key in ["finalizers", "ownerReferences"] {
        if !old.root()["metadata"][key].is_empty() {
            let text = format!("`{key}` is left out, since what acts on it may know only the old kind");
            differences.push(Difference { is_loss: false, topic: "metadata", text });
        }
    }
    join_gang(processes, &mut spec, &mut differences);
    // What `variables::supply` could not derive from the count of nodes is right at one size only.
    for name in ["WORLD_SIZE", "NUM_PROCESSES", "WORKER_ADDRS"] {
        let is_fixed = trainer["env"].named(name).is_some_and(|entry| !entry["name"].is_written());
        if is_fixed && old.auto_size.is_some() {
            let text = format!("`{name}` now has a fixed value, which is wrong when the job gets another size");
            differences.push(Difference::loss("size", text));
        }
    }
    if runtime == Runtime::Own && is_applied_early(old) {
        let text = "a sync wave or a hook applies the job before its runtime, so Trainer refuses it; \
            apply the runtime first, and pass --runtime";
        differences.push(Difference::loss("sync", text));
    }
    let order = ["image", "command", "args", "env", "numNodes", "numProcPerNode", "resourcesPerNode"];
    trainer.entry_list().sort_by_key(|(key, _)| order.iter().position(|own| own == key));
    let policy = &old.root()["spec"]["runPolicy"];
    let manager = policy.get("managedBy").filter(|manager| manager.str().contains("multikueue"));
    let job_spec = map! {
        "runtimeRef" => Node::empty_map(),
        "suspend" => policy.get("suspend"),
        "managedBy" => manager,
        "activeDeadlineSeconds" => policy["activeDeadlineSeconds"].or(&old.root()["spec"]["activeDeadlineSeconds"]),
        "trainer" => trainer,
        "runtimePatches" => if runtime == Runtime::Named { patches(&spec["template"]) } else { Node::NULL },
    };
    let job =
        map! { "apiVersion" => API_VERSION, "kind" => "TrainJob", "metadata" => metadata(old), "spec" => job_spec };
    Converted { job, spec, differences }
}

/// Whether Argo CD or Helm applies the job before the objects that ask for no turn of their own.
fn is_applied_early(old: &Job) -> bool {
    let annotations = &old.root()["metadata"]["annotations"];
    annotations["argocd.argoproj.io/sync-wave"].str().starts_with('-')
        || annotations["argocd.argoproj.io/hook"].str().contains("PreSync")
        || ["pre-install", "pre-upgrade"].into_iter().any(|hook| annotations["helm.sh/hook"].str().contains(hook))
}

/// A job whose Pods all run the same command becomes one replicated job.
fn peers(processes: &Processes, pod: &PodFacts, runtime: Runtime, trainer: &mut Node) -> Node {
    let old = processes.simulation.job;
    let mut job = replicated_job(NODE, old, pod, true);
    let container = node_container(&mut job);
    move_to_trainer(container, &["image", "command", "args", "env"], trainer);
    trainer.set("numNodes", Node::from(old.pod_count()).located(old.count_span(pod)));
    let per_node = pod.injected("PET_NPROC_PER_NODE");
    trainer.set(
        "numProcPerNode",
        per_node.and_then(|count| Some(Node::from(count.str().parse::<i32>().ok()?).located(count))),
    );
    // With `resourcesPerNode`, Trainer drops a container's claims.
    if !container["resources"]["claims"].exists() {
        trainer.set("resourcesPerNode", container.remove("resources"));
    }
    variables::supply(processes, pod, runtime, container, trainer);
    let policy = match old.kind.id {
        "JAXJob" => "jax",
        "XGBoostJob" => "xgboost",
        _ => "torch",
    };
    map! {
        "mlPolicy" => map! { "numNodes" => 1, policy => Node::empty_map() },
        "template" => map! { "spec" => map! { "replicatedJobs" => list![job] } },
    }
}

/// Trainer takes the gang from the runtime.
fn join_gang(processes: &Processes, spec: &mut Node, differences: &mut Vec<Difference>) {
    let old = processes.simulation.job;
    let (gang, is_for_volcano) =
        (old.gang(), processes.roles().iter().any(|pod| pod.spec.0["schedulerName"].str() == "volcano"));
    let policy = match old.group_backend() {
        Backend::SchedulerPlugins => {
            map! { "coscheduling" => map! { "scheduleTimeoutSeconds" => &gang.timeout_seconds } }
        }
        backend if backend == Backend::Volcano || is_for_volcano => map! { "volcano" => Node::empty_map() },
        backend => {
            if backend == Backend::None && !old.root()["spec"]["runPolicy"]["schedulingPolicy"].is_empty() {
                let text = "`schedulingPolicy` is for a gang scheduler, and nothing says which; pass --gang";
                differences.push(Difference::loss("gang", text));
            }
            return;
        }
    };
    if policy["volcano"].exists() && gang.queue.exists() {
        spec["template"].set_annotation("scheduling.volcano.sh/queue-name", &gang.queue);
    }
    for job in spec["template"]["spec"]["replicatedJobs"].items_mut() {
        // A gang counts every Pod, so none may wait for another.
        job.remove("dependsOn");
        let pod = &mut job["template"]["spec"]["template"]["spec"];
        pod.set_default("priorityClassName", policy["volcano"].exists().then_some(&gang.priority_class));
    }
    spec.set("podGroupPolicy", policy);
}

/// What a TrainJob may change in a runtime that it shares.
fn patches(set: &Node) -> Node {
    let only = |node: &Node, fields: &str| {
        let kept = node.entries().iter().filter(|(key, _)| fields.split(' ').any(|field| field == key));
        Node::from_entries(kept.cloned())
    };
    let patch = |job: &Node| {
        let pod = &job["template"]["spec"]["template"];
        let mut spec = only(&pod["spec"], PATCHED_IN_POD);
        let container = pod["spec"]["containers"].named(NODE).map(|it| only(it, "name volumeMounts securityContext"));
        spec.set("containers", container.filter(|it| it.entries().len() > 1).map(|it| list![it]));
        let pod = map! { "metadata" => pod["metadata"].non_empty(), "spec" => spec.non_empty() };
        pod.non_empty()
            .map(|pod| map! { "name" => &job["name"], "template" => map! { "spec" => map! { "template" => pod } } })
    };
    let jobs = Node::from_items(set["spec"]["replicatedJobs"].items().iter().filter_map(patch));
    let set = map! { "metadata" => set["metadata"].non_empty(), "spec" => jobs.non_empty().map(|jobs| map! { "replicatedJobs" => jobs }) };
    let patch =
        |set| list![map! { "manager" => "muster.dev/migrate", "trainingRuntimeSpec" => map! { "template" => set } }];
    set.non_empty().map(patch).into()
}

fn metadata(old: &Job) -> Node {
    let is_kept = |key: &str| matches!(key, "name" | "generateName" | "namespace" | "labels" | "annotations");
    let mut metadata =
        Node::from_entries(old.root()["metadata"].entries().iter().filter(|(key, _)| is_kept(key)).cloned());
    let Some(annotations) = metadata.get_mut("annotations") else { return metadata };
    for key in ["kubectl.kubernetes.io/last-applied-configuration", "muster/role", "scheduling.volcano.sh/queue-name"] {
        annotations.remove(key);
    }
    // The bounds counted the workers, and now count every node.
    if let Some(auto) = &old.auto_size
        && annotations["muster/max-replicas"].exists()
    {
        let hosts = old.facts().mpi_world.as_ref().map(|world| &world.hosts);
        let is_node = |at: usize| at != auto.role && hosts.is_none_or(|hosts| hosts.contains(&at));
        let others: u32 =
            old.roles.iter().enumerate().filter(|(at, _)| is_node(*at)).map(|(_, role)| role.pods()).sum();
        if others > 0 {
            for (key, size) in [("muster/min-replicas", auto.smallest()), ("muster/max-replicas", auto.largest())] {
                let bound = Node::from(text!("{}", size + others)).located(annotations[key].span());
                annotations.set(key, bound);
            }
        }
    }
    if annotations.is_empty() {
        metadata.remove("annotations");
    }
    metadata
}
