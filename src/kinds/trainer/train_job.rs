//! What a TrainJob and its runtime say together, and the edits that Trainer's plugins make to a replicated job.

use crate::k8s::pod;
use crate::kinds::jobset::{JobSet, ReplicatedJob};
use crate::yaml::{Node, Text, text};

/// On a Job template, this label says which part of the TrainJob goes there.
pub const STEP_LABEL: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
pub const TRAINER: &str = "trainer";
/// The name of the container that trains, and the usual name of its replicated job.
pub const NODE: &str = "node";
/// The field under `initializer`, and the name that its step, its job and its container all have.
pub const INITIALIZERS: [(&str, &str); 2] = [("dataset", "dataset-initializer"), ("model", "model-initializer")];
/// The nodes of a torch, JAX or XGBoost runtime meet on this port.
pub const PORT: i64 = 29500;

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

    /// Trainer writes this whatever the replicated job and the subdomain are called.
    pub fn first_node(self) -> Text {
        text!("{0}-{NODE}-0-0.{0}", self.name)
    }

    /// How many processes torchrun starts on a node, or `None` for one on each GPU.
    pub fn processes(self) -> Option<i64> {
        let cpus = |side: &str| Some(self.resources()[side]["cpu"].as_quantity()?.units()).filter(|&cpus| cpus > 0);
        let by_cpus = || (self.gpus() == 0).then(|| cpus("requests").or_else(|| cpus("limits")).unwrap_or(1));
        self.trainer()["numProcPerNode"].as_int().or_else(by_cpus)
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
