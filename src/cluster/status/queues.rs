//! Each queue's quota and use, and the jobs that wait in it.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::kai::{self, KaiQueue};
use crate::cluster::kueue::QuotaHolder;
use crate::cluster::volcano::{self, PodGroup};
use crate::cluster::{ClusterPod, Inventory, KueueWorkload, Resource};
use crate::config::Accelerators;
use crate::job::KAI_QUEUE_LABEL;
use crate::k8s::quantity::Quantity;
use crate::k8s::resource::References;
use crate::yaml::Text;

pub struct QueueStatus<'a> {
    /// `Kueue`, `Volcano` or `KAI`.
    pub system: &'static str,
    pub name: &'a str,
    /// Its cohort, or its parent queue.
    pub parent: Option<&'a str>,
    /// Why it admits nothing.
    pub closure: Option<String>,
    pub quotas: Vec<QuotaUse<'a>>,
    /// How many jobs wait, if the snapshot says. It may say so without listing them.
    pub pending: Option<i64>,
    /// In the order in which they are tried, as far as that is fixed.
    pub waiting: Vec<WaitingJob<'a>>,
}

pub struct QuotaUse<'a> {
    pub flavor: Option<&'a str>,
    pub resource: Text,
    pub is_accelerator: bool,
    pub used: Quantity,
    /// What is its own. `None` if it has no set share.
    pub quota: Option<Quantity>,
    /// The most that it may use. `None` if only the others' use sets that.
    pub limit: Option<Quantity>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingJob<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub priority: Option<i64>,
    pub gpus: i64,
    pub waiting_seconds: Option<i64>,
    /// In the words of its queue or its scheduler.
    pub reason: Option<String>,
    /// Whether its queue passes it over for now, as during a back-off.
    #[serde(skip)]
    pub is_set_aside: bool,
}

impl QuotaUse<'_> {
    pub fn borrowed(&self) -> Quantity {
        self.quota.map_or(Quantity::ZERO, |quota| (self.used - quota).max(Quantity::ZERO))
    }
}

struct QueueReader<'a> {
    inventory: &'a Inventory,
    accelerators: &'a Accelerators,
    pods: &'a [ClusterPod],
    now: Timestamp,
}

pub fn queues<'a>(inventory: &'a Inventory, accelerators: &'a Accelerators) -> Vec<QueueStatus<'a>> {
    let Some(snapshot) = &inventory.snapshot else { return Vec::new() };
    let reader = QueueReader { inventory, accelerators, pods: &snapshot.pods, now: snapshot.now() };
    [reader.of_kueue(), reader.of_volcano(), reader.of_kai()].into_iter().flatten().collect()
}

/// The jobs whose Pods wait for the scheduler itself, in its order.
pub fn waiting_for_nodes<'a>(inventory: &'a Inventory, accelerators: &'a Accelerators) -> Vec<WaitingJob<'a>> {
    let Some(snapshot) = &inventory.snapshot else { return Vec::new() };
    let reader = QueueReader { inventory, accelerators, pods: &snapshot.pods, now: snapshot.now() };
    reader.jobs_of(reader.unscheduled().filter(|pod| pod.gates.is_empty()).collect())
}

impl<'a> QueueReader<'a> {
    fn of_kueue(&self) -> Vec<QueueStatus<'a>> {
        let mut workloads: Vec<_> = KueueWorkload::unfinished(self.inventory).filter(|it| !it.holds_quota()).collect();
        workloads.sort_by_cached_key(|workload| (workload.is_set_aside(), workload.place()));
        let mut waiting = HashMap::<_, Vec<_>>::new();
        for workload in workloads.into_iter().filter(|workload| !workload.is_deactivated()) {
            waiting.entry(workload.cluster_queue(self.inventory)).or_default().push(WaitingJob {
                namespace: workload.namespace(),
                name: workload.job_name(),
                priority: Some(workload.priority()),
                gpus: self.accelerators.count(&workload.requests()),
                waiting_seconds: self.age(workload.0["metadata"]["creationTimestamp"].as_time()),
                reason: workload.obstacle(),
                is_set_aside: workload.is_set_aside(),
            });
        }
        let status = |queue: QuotaHolder<'a>| {
            let quotas = queue.quotas().map(|(flavor, quota)| QuotaUse {
                flavor: Some(flavor),
                resource: quota.resource.into(),
                is_accelerator: self.accelerators.includes(quota.resource),
                used: queue.reserved(flavor, quota.resource),
                quota: Some(quota.nominal),
                limit: match queue.cohort() {
                    Some(_) => quota.borrowing_limit.map(|limit| quota.nominal + limit),
                    None => Some(quota.nominal),
                },
            });
            let waiting = waiting.remove(&Some(queue.name())).unwrap_or_default();
            let is_listed = self.inventory.knows_all(Resource::WORKLOAD);
            QueueStatus {
                system: "Kueue",
                name: queue.name(),
                parent: queue.cohort(),
                closure: queue.closure(),
                quotas: quotas.collect(),
                pending: if is_listed { Some(waiting.len() as i64) } else { queue.pending() },
                waiting,
            }
        };
        self.inventory.list(Resource::CLUSTER_QUEUE, "").map(QuotaHolder).map(status).collect()
    }

    fn of_volcano(&self) -> Vec<QueueStatus<'a>> {
        // `minResources` is optional, and may cover only some of the Pods.
        let mut asked = HashMap::<(&str, &str), i64>::new();
        for pod in self.unscheduled() {
            if let Some(group) = pod.group.as_deref() {
                let gpus = asked.entry((pod.namespace.as_str(), group)).or_default();
                *gpus = gpus.saturating_add(self.accelerators.count(&pod.requests));
            }
        }
        let mut waiting = HashMap::<_, Vec<_>>::new();
        for group in self.inventory.all(Resource::VOLCANO_POD_GROUP).into_iter().map(PodGroup).filter(|it| it.waits()) {
            let of_pods = asked.get(&(group.0.namespace_or_default(), group.0.name())).copied().unwrap_or(0);
            waiting.entry(group.queue()).or_default().push(WaitingJob {
                namespace: group.0.namespace_or_default(),
                name: group.job_name(),
                priority: self.inventory.priority_of_pod(group.0["spec"]["priorityClassName"].str()),
                gpus: self.accelerators.count(&group.min_resources()).max(of_pods),
                waiting_seconds: self.age(group.0["metadata"]["creationTimestamp"].as_time()),
                reason: group.obstacle().map(String::from),
                is_set_aside: false,
            });
        }
        let status = |queue: volcano::VolcanoQueue<'a>| {
            let (used, capability, mut own) = (queue.allocated(), queue.capability(), queue.deserved());
            own.raise_to(&queue.guarantee());
            let mut named = used.clone();
            [&capability, &own].into_iter().for_each(|amounts| named.raise_to(amounts));
            let quotas = named.iter().filter(|(resource, _)| *resource != "pods").map(|(resource, _)| QuotaUse {
                flavor: None,
                resource: resource.clone(),
                is_accelerator: self.accelerators.includes(resource),
                used: used.get(resource).unwrap_or_default(),
                quota: own.get(resource),
                limit: capability.get(resource),
            });
            let waiting = in_order(waiting.remove(queue.name()).unwrap_or_default());
            QueueStatus {
                system: "Volcano",
                name: queue.name(),
                parent: Some(queue.parent()).filter(|parent| !matches!(*parent, "" | "root")),
                closure: queue.closure().map(|state| format!("it is {state}")),
                quotas: quotas.collect(),
                pending: self.inventory.knows_all(Resource::VOLCANO_POD_GROUP).then_some(waiting.len() as i64),
                waiting,
            }
        };
        volcano::queues(self.inventory).filter(|queue| queue.name() != "root").map(status).collect()
    }

    fn of_kai(&self) -> Vec<QueueStatus<'a>> {
        let mut pods = HashMap::<_, Vec<_>>::new();
        // An older snapshot does not name the scheduler, and there the label must do.
        for pod in self.unscheduled() {
            let label = &pod.labels[KAI_QUEUE_LABEL];
            let queue = match pod.placement["schedulerName"].as_str() {
                Some(kai::SCHEDULER) => label.or(&pod.labels["project"]).as_str().unwrap_or(kai::DEFAULT_QUEUE),
                Some(_) => continue,
                None => label.str(),
            };
            pods.entry(queue).or_default().push(pod);
        }
        let status = |queue: KaiQueue<'a>| {
            let quotas = kai::RESOURCES.map(|resource| QuotaUse {
                flavor: None,
                resource: resource.into(),
                is_accelerator: resource == "gpu",
                used: queue.reported(resource, "allocated"),
                quota: queue.bound(resource, "quota"),
                limit: queue.bound(resource, "limit"),
            });
            let waiting = self.jobs_of(pods.remove(queue.name()).unwrap_or_default());
            QueueStatus {
                system: "KAI",
                name: queue.name(),
                parent: Some(queue.parent()).filter(|parent| !parent.is_empty()),
                closure: None,
                quotas: quotas.into(),
                pending: Some(waiting.len() as i64),
                waiting,
            }
        };
        kai::queues(self.inventory).map(status).collect()
    }

    fn unscheduled(&self) -> impl Iterator<Item = &'a ClusterPod> + use<'a> {
        self.pods.iter().filter(|pod| pod.node_name.is_none() && !pod.is_finished() && !pod.terminating)
    }

    fn jobs_of(&self, pods: Vec<&'a ClusterPod>) -> Vec<WaitingJob<'a>> {
        let mut jobs = BTreeMap::new();
        for pod in pods {
            let job = jobs.entry((&pod.namespace, pod.job())).or_insert_with(|| WaitingJob {
                namespace: &pod.namespace,
                name: pod.job().1,
                priority: pod.priority.map(i64::from),
                gpus: 0,
                waiting_seconds: self.age(pod.created),
                reason: pod.message.as_deref().map(|message| super::waiting::without_preemption(message).into()),
                is_set_aside: false,
            });
            job.gpus = job.gpus.saturating_add(self.accelerators.count(&pod.requests));
        }
        in_order(jobs.into_values().collect())
    }

    fn age(&self, since: Option<Timestamp>) -> Option<i64> {
        since.map(|since| super::seconds_between(since, self.now))
    }
}

fn in_order(mut jobs: Vec<WaitingJob>) -> Vec<WaitingJob> {
    jobs.sort_by_key(|job| std::cmp::Reverse((job.priority, job.waiting_seconds)));
    jobs
}
