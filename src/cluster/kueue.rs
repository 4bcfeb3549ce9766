//! Kueue's objects, and the way of a job through its queues.

use std::fmt;

use super::admission::admitted;
use super::{Inventory, Resource, selector};
use crate::base::words;
use crate::config::{Accelerators, Backend, Emit};
use crate::job::{Job, Role};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text};

/// A LocalQueue of this name takes the jobs of its namespace that name no queue.
const DEFAULT_QUEUE: &str = "default";

/// A ClusterQueue or a Cohort. Both have quota, and either may belong to a cohort.
#[derive(Clone, Copy)]
pub struct QuotaHolder<'a>(pub &'a Node);

#[derive(Clone, Copy)]
pub struct ResourceGroup<'a>(&'a Node);

/// What a queue or a cohort has of one flavor.
#[derive(Clone, Copy)]
pub struct FlavorQuotas<'a>(&'a Node);

#[derive(PartialEq)]
pub struct Quota<'a> {
    pub resource: &'a str,
    pub nominal: Quantity,
    pub borrowing_limit: Option<Quantity>,
    pub lending_limit: Option<Quantity>,
}

/// Whom a ClusterQueue's jobs may evict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VictimPolicy {
    Nobody,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

/// A ClusterQueue's `preemption` and `flavorFungibility`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QueuePolicy {
    pub within_queue: VictimPolicy,
    pub within_cohort: VictimPolicy,
    /// If a job that borrows may evict from other queues, the highest priority of its victims.
    pub while_borrowing: Option<i64>,
    /// Whether Kueue looks at later flavors once it has found one in which the job would borrow.
    pub avoids_borrowing: bool,
    /// The same, for one in which the job would evict.
    pub avoids_evicting: bool,
    /// Whether a flavor that needs evictions beats one that needs a loan.
    pub prefers_evicting: bool,
    pub is_strict: bool,
}

impl QueuePolicy {
    pub fn may_evict(self) -> bool {
        self.within_queue != VictimPolicy::Nobody || self.within_cohort != VictimPolicy::Nobody
    }
}

/// The queues that a job goes through, as far as they are known.
pub struct Route<'a> {
    /// The name of its LocalQueue.
    pub name: &'a str,
    local: Option<&'a Node>,
    pub queue: Option<QuotaHolder<'a>>,
}

/// Why Kueue admits no job of this sort, however much quota is free.
pub enum KueueRefusal<'a> {
    NoLocalQueue {
        namespace: &'a str,
        name: &'a str,
    },
    NoClusterQueue {
        local: &'a str,
        name: &'a str,
    },
    OnHold {
        kind: &'a str,
        name: &'a str,
    },
    NoNamespaceSelector {
        queue: &'a str,
    },
    NamespaceNotSelected {
        queue: &'a str,
        namespace: &'a str,
    },
    /// Kueue is often set to leave out resources other than CPU, memory and accelerators, so those are not certain.
    Uncovered {
        queue: &'a str,
        resources: Vec<Text>,
        is_certain: bool,
    },
}

impl<'a> QuotaHolder<'a> {
    pub fn name(self) -> &'a str {
        self.0.name()
    }

    pub fn cohort(self) -> Option<&'a str> {
        let names = ["cohortName", "cohort", "parentName", "parent"].map(|field| self.0["spec"][field].str());
        names.into_iter().find(|name| !name.is_empty())
    }

    pub fn groups(self) -> impl Iterator<Item = ResourceGroup<'a>> {
        self.0["spec"]["resourceGroups"].items().iter().map(ResourceGroup)
    }

    /// Quota is held from the moment that it is reserved, before any admission check has passed.
    pub fn reserved(self, flavor: &str, resource: &str) -> Quantity {
        let usage = self.0["status"]["flavorsReservation"].or(&self.0["status"]["flavorsUsage"]);
        let used = usage.named(flavor).and_then(|flavor| flavor["resources"].named(resource));
        used.and_then(|used| used["total"].as_quantity()).unwrap_or_default()
    }

    /// How many Workloads wait in it. `None` if the snapshot has left that out.
    pub fn pending(self) -> Option<i64> {
        if self.0["status"].exists() { self.0["status"]["pendingWorkloads"].as_int() } else { Some(0) }
    }

    pub fn policy(self) -> QueuePolicy {
        let (preemption, fungibility) = (&self.0["spec"]["preemption"], &self.0["spec"]["flavorFungibility"]);
        let victims = |field: &str| match preemption[field].str() {
            "LowerPriority" => VictimPolicy::LowerPriority,
            "LowerOrNewerEqualPriority" => VictimPolicy::LowerOrNewerEqualPriority,
            "Any" => VictimPolicy::Any,
            _ => VictimPolicy::Nobody,
        };
        let borrowing = &preemption["borrowWithinCohort"];
        QueuePolicy {
            within_queue: victims("withinClusterQueue"),
            within_cohort: victims("reclaimWithinCohort"),
            while_borrowing: (borrowing["policy"].str() == "LowerPriority")
                .then(|| borrowing["maxPriorityThreshold"].as_int().unwrap_or(i64::MAX)),
            avoids_borrowing: fungibility["whenCanBorrow"].str() == "TryNextFlavor",
            avoids_evicting: !matches!(fungibility["whenCanPreempt"].str(), "MayStopSearch" | "Preempt"),
            prefers_evicting: fungibility["preference"].str() == "PreemptionOverBorrowing",
            is_strict: self.0["spec"]["queueingStrategy"].str() == "StrictFIFO",
        }
    }

    pub fn has_admission_checks(self) -> bool {
        !self.0["spec"]["admissionChecks"].or(&self.0["spec"]["admissionChecksStrategy"]).is_empty()
    }

    /// Whether it admits nothing.
    pub fn is_on_hold(self) -> bool {
        is_on_hold(self.0) || self.is_terminating()
    }

    /// Whether it is deleted, and stays only until its jobs have ended.
    pub fn is_terminating(self) -> bool {
        let mut conditions = self.0["status"]["conditions"].items().iter();
        self.0["metadata"]["deletionTimestamp"].exists() || conditions.any(|it| it["reason"].str() == "Terminating")
    }

    /// Why it admits nothing, in Kueue's words if it has any.
    pub fn closure(self) -> Option<String> {
        let mut conditions = self.0["status"]["conditions"].items().iter();
        let inactive = conditions.find(|it| it["type"].str() == "Active" && it["status"].str() == "False");
        let said = inactive.and_then(|condition| condition["message"].as_str()).map(String::from);
        said.or_else(|| self.is_on_hold().then(|| "it is on hold".into()))
    }

    /// Whether Kueue divides quota by past or present use. Only then does it report a share.
    pub fn shares_fairly(self) -> bool {
        self.0["status"]["fairSharing"].exists()
            || self.0["spec"]["fairSharing"].exists()
            || self.0["spec"]["admissionScope"]["admissionMode"].str() == "UsageBasedAdmissionFairSharing"
    }

    /// Each quota, with the name of its flavor.
    pub fn quotas(self) -> impl Iterator<Item = (&'a str, Quota<'a>)> {
        let flavors = self.groups().flat_map(ResourceGroup::flavors);
        flavors.flat_map(|flavor| flavor.quotas().map(move |quota| (flavor.name(), quota)))
    }

    /// Whether the two admit the same jobs, whatever defaults the API server has filled in.
    pub fn is_like(self, other: Self) -> bool {
        let terms = |it: Self| (it.cohort(), it.policy(), it.is_on_hold());
        terms(self) == terms(other) && self.quotas().eq(other.quotas())
    }

    pub fn namespace_selector(self) -> &'a Node {
        &self.0["spec"]["namespaceSelector"]
    }
}

impl<'a> ResourceGroup<'a> {
    pub fn covers(self, resource: &str) -> bool {
        self.0["coveredResources"].items().iter().any(|covered| covered.str() == resource)
    }

    pub fn flavors(self) -> impl Iterator<Item = FlavorQuotas<'a>> {
        self.0["flavors"].items().iter().map(FlavorQuotas)
    }
}

impl<'a> FlavorQuotas<'a> {
    pub fn name(self) -> &'a str {
        self.0["name"].str()
    }

    pub fn quotas(self) -> impl Iterator<Item = Quota<'a>> {
        self.0["resources"].items().iter().map(|entry| Quota {
            resource: entry["name"].str(),
            nominal: entry["nominalQuota"].as_quantity().unwrap_or_default(),
            borrowing_limit: entry["borrowingLimit"].as_quantity(),
            lending_limit: entry["lendingLimit"].as_quantity(),
        })
    }
}

impl<'a> Route<'a> {
    /// `None` if Kueue has no say over the job.
    pub fn of(job: &'a Job, inventory: &'a Inventory) -> Option<Self> {
        Self::named(job.kueue_queue().non_empty().map(Node::str), job.namespace_or_default(), inventory)
    }

    /// The route of a job whose queue label has this value.
    pub fn named(label: Option<&'a str>, namespace: &str, inventory: &'a Inventory) -> Option<Self> {
        let name = label.unwrap_or(DEFAULT_QUEUE);
        let local = inventory.find(Resource::LOCAL_QUEUE, namespace, name).found();
        let queue =
            local.and_then(|it| inventory.find(Resource::CLUSTER_QUEUE, "", it["spec"]["clusterQueue"].str()).found());
        (label.is_some() || local.is_some()).then_some(Self { name, local, queue: queue.map(QuotaHolder) })
    }

    /// Its LocalQueue or its ClusterQueue, if one of them evicts all its jobs.
    pub fn drained(&self) -> Option<&'a Node> {
        self.local.into_iter().chain(self.queue.map(|queue| queue.0)).find(|queue| is_drained(queue))
    }

    /// `requests` has each resource that Kueue charges some Pod of the job for.
    pub fn refusals(
        &self,
        namespace: &'a str,
        requests: &Resources,
        inventory: &Inventory,
        accelerators: &Accelerators,
    ) -> Vec<KueueRefusal<'a>> {
        let Some(local) = self.local else {
            let is_absent = inventory.knows_all(Resource::LOCAL_QUEUE);
            return if is_absent {
                vec![KueueRefusal::NoLocalQueue { namespace, name: self.name }]
            } else {
                Vec::new()
            };
        };
        let mut refusals = Vec::new();
        if self.queue.is_none() && inventory.knows_all(Resource::CLUSTER_QUEUE) {
            refusals.push(KueueRefusal::NoClusterQueue { local: self.name, name: local["spec"]["clusterQueue"].str() });
        }
        let mut both = [local].into_iter().chain(self.queue.map(|queue| queue.0));
        let held = both.find(|queue| is_on_hold(queue));
        refusals.extend(held.map(|held| KueueRefusal::OnHold { kind: held.kind(), name: held.name() }));
        let Some(holder) = self.queue else { return refusals };

        let (queue, welcome) = (holder.name(), holder.namespace_selector());
        let is_known = inventory.find(Resource::NAMESPACE, "", namespace).found().is_some();
        if !welcome.exists() {
            refusals.push(KueueRefusal::NoNamespaceSelector { queue });
        } else if is_known && !selector::selects(welcome, &inventory.namespace_labels(namespace)) {
            refusals.push(KueueRefusal::NamespaceNotSelected { queue, namespace });
        }
        let asked = requests.iter().filter(|(_, amount)| !amount.is_zero()).map(|(name, _)| name);
        let resources: Vec<_> =
            asked.filter(|name| !holder.groups().any(|group| group.covers(name))).cloned().collect();
        if !resources.is_empty() {
            let is_certain =
                resources.iter().any(|it| matches!(it.as_str(), "cpu" | "memory") || accelerators.includes(it));
            refusals.push(KueueRefusal::Uncovered { queue, resources, is_certain });
        }
        refusals
    }
}

impl fmt::Display for KueueRefusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoLocalQueue { namespace, name } => write!(f, "namespace `{namespace}` has no LocalQueue `{name}`"),
            Self::NoClusterQueue { local, name } => {
                write!(f, "LocalQueue `{local}` feeds a ClusterQueue `{name}` that does not exist")
            }
            Self::OnHold { kind, name } => write!(f, "{kind} `{name}` is on hold"),
            Self::NoNamespaceSelector { queue } => write!(f, "ClusterQueue `{queue}` has no `namespaceSelector`"),
            Self::NamespaceNotSelected { queue, namespace } => {
                write!(f, "ClusterQueue `{queue}` does not select namespace `{namespace}`")
            }
            Self::Uncovered { queue, resources, .. } => {
                write!(f, "ClusterQueue `{queue}` has no quota for {}", words::one_of(resources))
            }
        }
    }
}

/// Whether a ClusterQueue or a LocalQueue admits nothing.
pub fn is_on_hold(queue: &Node) -> bool {
    queue["spec"]["stopPolicy"].str().starts_with("Hold")
}

/// Whether a ClusterQueue or a LocalQueue evicts all that it has admitted.
pub fn is_drained(queue: &Node) -> bool {
    queue["spec"]["stopPolicy"].str() == "HoldAndDrain"
}

/// The Pod that Kueue judges for a role. For a job object it is the template, without what the operator adds later.
pub fn judged_pod<'a>(job: &Job, role: &'a Role, expanded: &'a Node) -> &'a Node {
    let sees_pods = job.emit.map_or(job.backend == Backend::Kueue, |emit| emit == Emit::Pods);
    if sees_pods { expanded } else { &role.template }
}

/// What Kueue charges for one such Pod.
pub fn charge(pod: &Node, namespace: &str, inventory: &Inventory) -> Resources {
    Resources::of_pod(&admitted(&pod["spec"], namespace, inventory))
}
