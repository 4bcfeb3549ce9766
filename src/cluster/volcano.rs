//! Volcano's queues and PodGroups.

pub use super::pod::GROUP_ANNOTATION;
use super::{Inventory, Resource};
use crate::config::Backend;
use crate::job::Job;
use crate::k8s::resources::Resources;
use crate::yaml::Node;

/// Volcano makes this queue when it starts, and puts every job there that names none.
pub const DEFAULT_QUEUE: &str = "default";

const RAY_QUEUE: &str = "volcano.sh/queue-name";
pub const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";

#[derive(Clone, Copy)]
pub struct VolcanoQueue<'a>(pub &'a Node);

#[derive(Clone, Copy)]
pub struct PodGroup<'a>(pub &'a Node);

/// The name of the job's queue, if Volcano schedules it.
pub fn queue_name(job: &Job) -> Option<Node> {
    let (labels, default) = (job.root().labels(), Node::from(DEFAULT_QUEUE));
    if job.group_backend() == Backend::Volcano {
        return Some(job.gang().queue.or(&default).clone());
    }
    if labels["ray.io/scheduler-name"].str() == "volcano"
        || job.kind.name.starts_with("Ray") && labels[RAY_QUEUE].exists()
    {
        return Some(labels[RAY_QUEUE].or(&default).clone());
    }
    // Volcano makes a PodGroup for Pods that have none, in the queue that they or their owner name.
    let pod =
        job.roles.iter().map(|role| &role.template).find(|pod| pod["spec"]["schedulerName"].str() == "volcano")?;
    let named = pod.annotations()[QUEUE_ANNOTATION].or(&job.root().annotations()[QUEUE_ANNOTATION]);
    (!pod.annotations()[GROUP_ANNOTATION].exists()).then(|| named.or(&default).clone())
}

pub fn queues(inventory: &Inventory) -> impl Iterator<Item = VolcanoQueue<'_>> {
    inventory.list(Resource::VOLCANO_QUEUE, "").map(VolcanoQueue)
}

impl<'a> VolcanoQueue<'a> {
    pub fn name(self) -> &'a str {
        self.0.name()
    }

    pub fn parent(self) -> &'a str {
        self.0["spec"]["parent"].str()
    }

    pub fn weight(self) -> i64 {
        self.0["spec"]["weight"].as_int().unwrap_or(1).max(1)
    }

    /// Volcano reads a CPU or memory capability of zero as none.
    pub fn capability(self) -> Resources {
        let written = Resources::read(&self.0["spec"]["capability"]);
        let limits = written.iter().filter(|(name, amount)| !amount.is_zero() || name.contains('/'));
        limits.map(|(name, amount)| (name.clone(), amount)).collect()
    }

    pub fn guarantee(self) -> Resources {
        Resources::read(&self.0["spec"]["guarantee"]["resource"])
    }

    /// Its share under the `capacity` plugin.
    pub fn deserved(self) -> Resources {
        Resources::read(&self.0["spec"]["deserved"])
    }

    pub fn is_reclaimable(self) -> bool {
        self.0["spec"]["reclaimable"].as_bool() != Some(false)
    }

    pub fn allocated(self) -> Resources {
        Resources::read(&self.0["status"]["allocated"])
    }

    /// Its state in lower case, unless it is open.
    pub fn closure(self) -> Option<String> {
        Some(self.0["status"]["state"].str()).filter(|state| !matches!(*state, "" | "Open")).map(str::to_lowercase)
    }
}

impl<'a> PodGroup<'a> {
    pub fn queue(self) -> &'a str {
        self.0["spec"]["queue"].non_empty().map_or(DEFAULT_QUEUE, Node::str)
    }

    pub fn min_resources(self) -> Resources {
        Resources::read(&self.0["spec"]["minResources"])
    }

    /// Volcano ends the name of a job's PodGroup with the job's uid.
    pub fn job_name(self) -> &'a str {
        const UID_LENGTH: usize = 36;
        let name = self.0.name();
        let parts = name.len().checked_sub(UID_LENGTH + 1).and_then(|at| name.split_at_checked(at));
        parts.filter(|(_, uid)| uid.starts_with('-') && uid.matches('-').count() == 5).map_or(name, |(job, _)| job)
    }

    pub fn waits(self) -> bool {
        matches!(self.0["status"]["phase"].str(), "" | "Pending" | "Inqueue")
    }

    /// Why it does not run, in Volcano's words.
    pub fn obstacle(self) -> Option<&'a str> {
        let mut conditions = self.0["status"]["conditions"].items().iter();
        conditions.find(|it| it["type"].str() == "Unschedulable" && it["status"].str() == "True")?["message"].as_str()
    }

    /// Whether Volcano keeps its `minResources` for it, when this many of its Pods have nodes.
    pub fn is_enqueued(self, bound: i64) -> bool {
        match self.0["status"]["phase"].str() {
            "Inqueue" => true,
            "Running" => bound >= self.0["spec"]["minMember"].as_int().unwrap_or(0),
            _ => false,
        }
    }
}
