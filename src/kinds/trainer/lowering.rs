//! A TrainJob and its runtime become a JobSet, in the order in which Trainer's plugins run.

use super::{mpi, patch, policies};
use crate::base::source::Located;
use crate::k8s::pod::{self, env_var};
use crate::kinds::count;
use crate::kinds::jobset::{JobSet, ReplicatedJob};
use crate::yaml::{Node, map};

/// On a Job template, this label says which part of the TrainJob goes there.
pub const STEP_LABEL: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
pub const TRAINER: &str = "trainer";
/// The name of the container that trains, and the usual name of its replicated job.
pub const NODE: &str = "node";
/// The field under `initializer`, and the name that its step, its job and its container all have.
pub const INITIALIZERS: [(&str, &str); 2] = [("dataset", "dataset-initializer"), ("model", "model-initializer")];
const GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";
const GROUP_ANNOTATION: &str = "scheduling.k8s.io/group-name";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MlFramework {
    Torch,
    Mpi,
    Jax,
    XGBoost,
    Flux,
}

impl MlFramework {
    pub const FIELDS: [(&str, Self); 5] = [
        ("torch", Self::Torch),
        ("mpi", Self::Mpi),
        ("jax", Self::Jax),
        ("xgboost", Self::XGBoost),
        ("flux", Self::Flux),
    ];
}

/// A TrainJob with the runtime that it names.
#[derive(Clone, Copy)]
pub struct TrainJob<'a> {
    pub name: &'a str,
    pub spec: &'a Node,
    /// The `spec` of the runtime.
    pub runtime: &'a Node,
}

pub fn step(job: ReplicatedJob<'_>) -> &str {
    job.template().labels()[STEP_LABEL].str()
}

impl<'a> TrainJob<'a> {
    pub fn trainer(self) -> &'a Node {
        &self.spec["trainer"]
    }

    pub fn ml_policy(self) -> &'a Node {
        &self.runtime["mlPolicy"]
    }

    pub fn policy(self) -> Option<MlFramework> {
        MlFramework::FIELDS.into_iter().find(|(field, _)| self.ml_policy()[*field].exists()).map(|(_, policy)| policy)
    }

    pub fn launcher_is_node(self) -> bool {
        self.ml_policy()["mpi"]["runLauncherAsNode"].is_true()
    }

    pub fn view<'s>(self, set: &'s Node) -> JobSet<'s>
    where
        'a: 's,
    {
        JobSet { name: self.name, root: set }
    }

    /// The position of the replicated job whose count `numNodes` sets.
    pub fn counted_job(self, set: &Node) -> Option<usize> {
        let is_mpi = self.policy() == Some(MlFramework::Mpi);
        self.view(set).jobs().position(|job| if is_mpi { job.name() == NODE } else { step(job) == TRAINER })
    }

    /// The resources from which the policies work out processes and slots. The job's hide the runtime's entirely.
    pub fn resources(self) -> &'a Node {
        let jobs =
            self.view(&self.runtime["template"]).jobs().filter(|job| job.name() == NODE || step(*job) == TRAINER);
        let of_runtime =
            jobs.filter_map(|job| job.pod_spec()["containers"].named(NODE)).map(|node| &node["resources"]).next();
        self.trainer().get("resourcesPerNode").or(of_runtime).unwrap_or(&self.trainer()["resourcesPerNode"])
    }

    /// Trainer takes the first resource with `gpu` in its name, so it sees neither MIG slices nor TPUs.
    pub fn gpus(self) -> i64 {
        let of_side = |side: &str| {
            let amounts = self.resources()[side].entries();
            let gpu = amounts.iter().find(|(name, _)| name.to_lowercase().contains("gpu"))?;
            Some(gpu.1.as_quantity()?.units()).filter(|&gpus| gpus > 0)
        };
        of_side("requests").or_else(|| of_side("limits")).unwrap_or(0)
    }

    pub fn patched_template(self) -> Node {
        let mut set = self.runtime["template"].clone();
        patch::templates(self.spec).for_each(|template| patch::apply(&mut set, template));
        set
    }

    pub fn job_set(self) -> Node {
        let mut set = self.patched_template();
        self.set_counts(&mut set);
        match self.policy() {
            Some(MlFramework::Mpi) => mpi::wire(self, &mut set),
            _ => policies::wire(self, &mut set),
        }
        for job in set["spec"]["replicatedJobs"].items_mut() {
            self.set_resources(job);
            self.join_gang(&mut job["template"]["spec"]["template"]);
            self.set_initializer(job);
            self.set_trainer(job);
        }
        set["spec"].set("suspend", &self.spec["suspend"]);
        set
    }

    /// Every job runs all of its Pods at once, and only `numNodes` can bring a count down to 0.
    fn set_counts(self, set: &mut Node) {
        let (counted, nodes) = (self.counted_job(set), &self.trainer()["numNodes"]);
        for (at, job) in set["spec"]["replicatedJobs"].items_mut().iter_mut().enumerate() {
            let view = ReplicatedJob(job);
            let at_least_one = |written: &Node, less: u32| {
                Node::from(count(written, 1).saturating_sub(less).max(1)).located(written.span())
            };
            let pods = if Some(at) == counted && nodes.exists() {
                if self.launcher_is_node() { at_least_one(nodes, 1) } else { nodes.clone() }
            } else if step(view) == TRAINER && self.ml_policy().exists() {
                at_least_one(&self.ml_policy()["numNodes"], 0)
            } else {
                at_least_one(&view.spec().0["parallelism"], 0)
            };
            if job["replicas"].as_int() == Some(0) {
                job.remove("replicas");
            }
            job["template"]["spec"].set("parallelism", &pods);
            job["template"]["spec"].set("completions", pods);
        }
    }

    /// Whether the job's `node` container gets the TrainJob's env and resources.
    fn trains(self, job: &Node) -> bool {
        step(ReplicatedJob(job)) == TRAINER || self.launcher_is_node() && job["name"].str() == NODE
    }

    fn set_resources(self, job: &mut Node) {
        let wanted = &self.trainer()["resourcesPerNode"];
        if !wanted.exists() || !self.ml_policy().exists() || !self.trains(job) {
            return;
        }
        let Some(container) = container_mut(job, NODE) else { return };
        let mut merged = wanted.clone();
        merged.remove("claims");
        for side in ["limits", "requests"].into_iter().filter(|side| container["resources"][*side].exists()) {
            let mut amounts = container["resources"][side].clone();
            amounts.merge(&wanted[side]);
            merged.set(side, amounts);
        }
        container.set("resources", merged);
    }

    fn join_gang(self, pod: &mut Node) {
        if self.runtime["podGroupPolicy"]["coscheduling"].exists() {
            pod.set_label(GROUP_LABEL, self.name);
        }
        if self.runtime["podGroupPolicy"]["volcano"].exists() {
            pod.set_annotation(GROUP_ANNOTATION, self.name);
        }
    }

    fn set_initializer(self, job: &mut Node) {
        let Some((field, name)) = INITIALIZERS.into_iter().find(|(_, name)| step(ReplicatedJob(job)) == *name) else {
            return;
        };
        let (Some(wanted), Some(container)) = (self.spec["initializer"].get(field), container_mut(job, name)) else {
            return;
        };
        set_env(container, wanted.get("storageUri").map(|uri| env_var("STORAGE_URI", uri)));
        set_env(container, wanted["env"].items().iter().cloned());
        if let Some(secret) = wanted.get("secretRef") {
            container["envFrom"].push(map! { "secretRef" => secret });
        }
    }

    fn set_trainer(self, job: &mut Node) {
        let (trains, is_labelled) = (self.trains(job), step(ReplicatedJob(job)) == TRAINER);
        if !trains {
            return;
        }
        let Some(container) = container_mut(job, NODE) else { return };
        set_env(container, self.trainer()["env"].items().iter().cloned());
        if !is_labelled {
            return;
        }
        let command = super::torchtune::command(self, container);
        for field in ["image", "command", "args"].into_iter().filter(|field| self.trainer()[*field].exists()) {
            container.set(field, &self.trainer()[field]);
        }
        if let Some(command) = command {
            container.set("command", command);
        }
    }
}

pub fn pod_spec_mut(job: &mut Node) -> &mut Node {
    &mut job["template"]["spec"]["template"]["spec"]
}

pub fn container_mut<'a>(job: &'a mut Node, name: &str) -> Option<&'a mut Node> {
    pod::containers_mut(pod_spec_mut(job)).iter_mut().find(|container| container["name"].str() == name)
}

pub fn set_env(container: &mut Node, entries: impl IntoIterator<Item = Node>) {
    for entry in entries {
        replace_or_append(&mut container["env"], "name", entry);
    }
}

/// Puts `item` in the place of the one that has the same `key`, else at the end.
pub fn replace_or_append(list: &mut Node, key: &str, item: Node) {
    match list.items().iter().position(|own| own[key] == item[key]) {
        Some(at) => list.items_mut()[at] = item,
        None => list.push(item),
    }
}
