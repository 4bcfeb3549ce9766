//! KAI Scheduler's queues, and the labels and annotations by which a job speaks to it.

use super::{Inventory, Resource};
use crate::config::Backend;
use crate::job::{Job, KAI_QUEUE_LABEL};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::{Resources, is_gpu};
use crate::yaml::Node;

pub const SCHEDULER: &str = "kai-scheduler";
pub const FRACTION: &str = "gpu-fraction";
pub const FRACTION_MEMORY: &str = "gpu-memory";
pub const FRACTION_DEVICES: &str = "gpu-fraction-num-devices";
/// The resources that a queue limits, as its `spec` calls them.
pub const RESOURCES: [&str; 3] = ["gpu", "cpu", "memory"];
pub const DEFAULT_QUEUE: &str = "default-queue";
/// KAI never preempts a job of this priority or more, and so lets it use only its queue's `quota`.
const NOT_PREEMPTIBLE: i64 = 100;

#[derive(Clone, Copy)]
pub struct KaiQueue<'a>(pub &'a Node);

/// The label of the job, else that of its Pods.
fn label<'a>(job: &'a Job, key: &str) -> &'a Node {
    let mut holders = [job.root()].into_iter().chain(job.roles.iter().map(|role| &role.template));
    holders.find_map(|holder| holder.labels().get(key)).unwrap_or(&job.root().labels()[key])
}

pub fn schedules(job: &Job) -> bool {
    job.group_backend() == Backend::Kai
        || job.roles.iter().any(|role| role.template["spec"]["schedulerName"].str() == SCHEDULER)
}

/// The name of the job's queue, if KAI schedules it.
pub fn queue_name(job: &Job) -> Option<Node> {
    schedules(job).then(|| label(job, KAI_QUEUE_LABEL).or(label(job, "project")).or(&DEFAULT_QUEUE.into()).clone())
}

/// The PriorityClass of the job's PodGroup, if it names one.
pub fn priority_class(job: &Job) -> Node {
    let of_pods = job.roles.iter().find_map(|role| role.template["spec"]["priorityClassName"].non_empty());
    label(job, "priorityClassName").or(&job.gang().priority_class).or(&Node::from(of_pods)).clone()
}

/// The label that overrides what the job's priority says of preemption.
pub fn preemptibility(job: &Job) -> &Node {
    label(job, "kai.scheduler/preemptibility")
}

pub fn is_preemptible(job: &Job, inventory: &Inventory) -> bool {
    let usual = if job.kind.name == "Deployment" { "inference" } else { "train" };
    let priority = || inventory.priority(priority_class(job).str()).or_else(|| inventory.priority(usual));
    match preemptibility(job).str() {
        "preemptible" => true,
        "non-preemptible" => false,
        _ => priority().is_none_or(|priority| priority < NOT_PREEMPTIBLE),
    }
}

/// Whether a Pod with these annotations asks for part of a GPU.
pub fn shares_gpus(annotations: &Node) -> bool {
    annotations[FRACTION].or(&annotations[FRACTION_MEMORY]).exists()
}

/// That part, over all its devices. A request for memory is left out, since its share depends on the card.
pub fn fraction(annotations: &Node) -> Quantity {
    let devices = annotations[FRACTION_DEVICES].scalar_text().and_then(|text| text.parse().ok());
    annotations[FRACTION].as_quantity().unwrap_or_default() * devices.unwrap_or(1)
}

/// What these requests take of one of the [`RESOURCES`].
pub fn amount(requests: &Resources, resource: &str) -> Quantity {
    let counted = requests.iter().filter(|(name, _)| if resource == "gpu" { is_gpu(name) } else { *name == resource });
    counted.fold(Quantity::ZERO, |sum, (_, amount)| sum + amount)
}

pub fn queues(inventory: &Inventory) -> impl Iterator<Item = KaiQueue<'_>> {
    inventory.list(Resource::KAI_QUEUE, "").map(KaiQueue)
}

impl<'a> KaiQueue<'a> {
    pub fn name(self) -> &'a str {
        self.0.name()
    }

    pub fn parent(self) -> &'a str {
        self.0["spec"]["parentQueue"].str()
    }

    /// Its `quota` or its `limit` of a resource. -1 means that there is none, and one that is left out is 0.
    pub fn bound(self, resource: &str, field: &str) -> Option<Quantity> {
        let written = self.0["spec"]["resources"][resource][field].scalar_text().unwrap_or("0".into());
        let unit = match resource {
            "cpu" => "m",
            "memory" => "M",
            _ => "",
        };
        Quantity::parse(&format!("{written}{unit}")).filter(|amount| *amount >= Quantity::ZERO)
    }

    /// What its status gives as `allocated`, `allocatedNonPreemptible` or `requested`, with the queues below it.
    pub fn reported(self, resource: &str, field: &str) -> Quantity {
        amount(&Resources::read(&self.0["status"][field]), resource)
    }
}
