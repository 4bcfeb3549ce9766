//! A TrainJob and its runtime become a JobSet, in the order in which Trainer's plugins run.

use super::train_job::{INITIALIZERS, MlFramework, NODE, TRAINER, TrainJob, container_mut, set_env, step};
use super::{mpi, patch, policies, torchtune};
use crate::base::source::Located;
use crate::k8s::pod::env_var;
use crate::kinds::count;
use crate::kinds::jobset::ReplicatedJob;
use crate::yaml::{Node, map};

const GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";
const GROUP_ANNOTATION: &str = "scheduling.k8s.io/group-name";

impl TrainJob<'_> {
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
        let command = torchtune::command(self, container);
        for field in ["image", "command", "args"].into_iter().filter(|field| self.trainer()[*field].exists()) {
            container.set(field, &self.trainer()[field]);
        }
        if let Some(command) = command {
            container.set("command", command);
        }
    }
}
