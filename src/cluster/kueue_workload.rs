//! Kueue's Workloads. Kueue makes one for each job, and it holds the job's place in its queue or its quota.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{Inventory, Resource};
use crate::k8s::quantity::Quantity;
use crate::k8s::resource::References;
use crate::k8s::resources::Resources;
use crate::yaml::Node;

#[derive(Clone, Copy)]
pub struct KueueWorkload<'a>(pub &'a Node);

/// A Workload's place among those that wait. The least is tried first.
pub type QueuePosition = (Reverse<i64>, Timestamp);

impl<'a> KueueWorkload<'a> {
    /// Those that hold quota or wait for it.
    pub fn unfinished(inventory: &'a Inventory) -> impl Iterator<Item = Self> {
        inventory.all(Resource::WORKLOAD).into_iter().map(Self).filter(|it| !it.is("Finished"))
    }

    pub fn namespace(self) -> &'a str {
        self.0.namespace_or_default()
    }

    /// The kind and the name of its job object. A group of Pods has none.
    pub fn owner(self) -> Option<(&'a str, &'a str)> {
        match self.0["metadata"]["ownerReferences"].items() {
            [only] if only.kind() != "Pod" => Some((only.kind(), only["name"].str())),
            _ => None,
        }
    }

    /// The name of its job. The Workload of a group of Pods has the name of the group.
    pub fn job_name(self) -> &'a str {
        match self.0["metadata"]["ownerReferences"].items() {
            [only] => only["name"].str(),
            _ => self.0.name(),
        }
    }

    pub fn local_queue(self) -> &'a str {
        self.0["spec"]["queueName"].str()
    }

    /// The ClusterQueue whose quota it holds, else the one that it waits for.
    pub fn cluster_queue(self, inventory: &'a Inventory) -> Option<&'a str> {
        self.0["status"]["admission"]["clusterQueue"].as_str().or_else(|| {
            let local = inventory.find(Resource::LOCAL_QUEUE, self.namespace(), self.local_queue()).found()?;
            local["spec"]["clusterQueue"].as_str()
        })
    }

    pub fn priority(self) -> i64 {
        self.0["spec"]["priority"].as_int().unwrap_or(0)
    }

    /// The class that its priority comes from, and whether that is a WorkloadPriorityClass.
    pub fn priority_class(self) -> Option<(&'a str, bool)> {
        let spec = &self.0["spec"];
        let is_of_workload = spec["priorityClassRef"].kind() == "WorkloadPriorityClass"
            || spec["priorityClassSource"].str() == "kueue.x-k8s.io/workloadpriorityclass";
        Some((spec["priorityClassRef"]["name"].or(&spec["priorityClassName"]).non_empty()?.str(), is_of_workload))
    }

    pub fn pod_sets(self) -> &'a [Node] {
        self.0["spec"]["podSets"].items()
    }

    pub fn holds_quota(self) -> bool {
        self.0["status"]["admission"].exists()
    }

    pub fn reserved_at(self) -> Option<Timestamp> {
        self.since("QuotaReserved")
    }

    pub fn admitted_at(self) -> Option<Timestamp> {
        self.since("Admitted")
    }

    /// Whether it has been told to give its quota back.
    pub fn is_leaving(self) -> bool {
        self.holds_quota() && (self.is("Evicted") || self.is_deactivated())
    }

    pub fn is_deactivated(self) -> bool {
        self.0["spec"]["active"].as_bool() == Some(false)
    }

    /// Whether Kueue leaves it out of the queue for now, as during the back-off after an eviction.
    pub fn is_set_aside(self) -> bool {
        let mut checks = self.0["status"]["admissionChecks"].items().iter();
        self.is_deactivated()
            || self.condition("Requeued", "False").is_some()
            || checks.any(|check| matches!(check["state"].str(), "Retry" | "Rejected"))
    }

    /// It keeps the place of its creation, unless one of a few sorts of eviction has sent it to the back.
    pub fn place(self) -> QueuePosition {
        let because = |name, reasons: &[&str]| {
            let condition = self.condition(name, "True").filter(|it| reasons.contains(&it["reason"].str()))?;
            condition["lastTransitionTime"].as_time()
        };
        let queued = because("Evicted", &["PodsReadyTimeout", "AdmissionCheck"])
            .or_else(|| because("Preempted", &["InCohortReclaimWhileBorrowing"]))
            .or_else(|| self.0["metadata"]["creationTimestamp"].as_time());
        (Reverse(self.priority()), queued.unwrap_or(Timestamp::MIN))
    }

    /// Why it has no quota, in Kueue's words, if Kueue has tried it.
    pub fn refusal(self) -> Option<&'a str> {
        self.condition("QuotaReserved", "False")?["message"].non_empty().map(Node::str)
    }

    /// Why it does not run, in the words of Kueue or of an admission check.
    pub fn obstacle(self) -> Option<String> {
        if self.is_deactivated() {
            let why = self.condition("Evicted", "True").and_then(|it| it["message"].as_str());
            return Some(why.unwrap_or("the Workload is deactivated").into());
        }
        if !self.holds_quota() {
            return self.refusal().map(String::from);
        }
        let check = self.0["status"]["admissionChecks"].items().iter().find(|it| it["state"].str() != "Ready")?;
        let said = check["message"].non_empty().map(|message| format!(": {}", message.str())).unwrap_or_default();
        Some(format!(
            "it has quota, and the admission check `{}` is {}{said}",
            check["name"].str(),
            check["state"].str()
        ))
    }

    /// How long it may still run once it has quota.
    pub fn seconds_allowed(self) -> Option<i64> {
        let spent = self.0["status"]["accumulatedPastExecutionTimeSeconds"].as_int().unwrap_or(0);
        Some(self.0["spec"]["maximumExecutionTimeSeconds"].as_int()?.saturating_sub(spent))
    }

    /// How many Pods of a pod set still need quota.
    pub fn count(self, pod_set: &Node) -> u32 {
        let done = self.0["status"]["reclaimablePods"].named(pod_set["name"].str()).and_then(|it| it["count"].as_int());
        let left = pod_set["count"].as_int().unwrap_or(1).saturating_sub(done.unwrap_or(0));
        left.try_into().unwrap_or(0)
    }

    /// What it asks for in all.
    pub fn requests(self) -> Resources {
        let mut total = Resources::default();
        for pod_set in self.pod_sets() {
            total.add_times(&Resources::of_pod(&pod_set["template"]["spec"]), self.count(pod_set));
        }
        total
    }

    /// The flavors that it was given for each resource, by pod set.
    pub fn assignments(self) -> &'a [Node] {
        self.0["status"]["admission"]["podSetAssignments"].items()
    }

    /// Each flavor and resource that it holds, with the amount. Pods that have succeeded hold nothing.
    pub fn usage(self) -> Vec<((&'a str, &'a str), Quantity)> {
        let mut usage = Vec::new();
        for assignment in self.assignments() {
            let written = self.0["spec"]["podSets"].named(assignment["name"].str());
            let admitted = assignment["count"].as_int().or(written.and_then(|it| it["count"].as_int())).unwrap_or(1);
            let left = written.map_or(u32::MAX, |pod_set| self.count(pod_set));
            for (resource, flavor) in assignment["flavors"].entries() {
                let mut amount = assignment["resourceUsage"][resource.as_str()].as_quantity().unwrap_or_default();
                if i64::from(left) < admitted {
                    amount = Quantity::parse(&format!("{}m", amount.millis() / admitted)).unwrap_or_default() * left;
                }
                usage.push(((flavor.str(), resource.as_str()), amount));
            }
        }
        usage
    }

    fn is(self, condition: &str) -> bool {
        self.condition(condition, "True").is_some()
    }

    fn since(self, condition: &str) -> Option<Timestamp> {
        self.condition(condition, "True")?["lastTransitionTime"].as_time()
    }

    fn condition(self, name: &str, status: &str) -> Option<&'a Node> {
        let mut conditions = self.0["status"]["conditions"].items().iter();
        conditions.find(|it| it["type"].str() == name && it["status"].str() == status)
    }
}
