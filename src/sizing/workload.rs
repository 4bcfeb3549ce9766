//! A job's Pods as the scheduler will see them.

use std::cmp::Reverse;

use super::flavors::{Flavor, QueueRequest};
use super::fleet::Placement;
use super::volumes;
use crate::cluster::admission;
use crate::cluster::dra::ClaimSource;
use crate::cluster::kueue::{QuotaHolder, Route};
use crate::cluster::volcano;
use crate::cluster::{ClusterPod, HostPort, Inventory, Resource};
use crate::config::Emit;
use crate::job::{JOB_LABEL, Job, REVISION_LABEL};
use crate::k8s::pod::REQUIRED;
use crate::k8s::resources::Resources;
use crate::simulation::Simulation;
use crate::yaml::{Node, Text, list, map};

/// Stands for a label value that each replica has to itself. No selector can name it.
const PER_REPLICA: &str = "*";

/// Pods that the scheduler cannot tell apart.
pub struct PodSet<'a> {
    /// A position in `Job::roles`.
    pub role: usize,
    /// Whether these are the Pods of replica 0, set apart because a selector may single it out.
    pub is_first: bool,
    pub labels: Node,
    pub annotations: Node,
    /// The Pod spec with admission's defaults.
    pub spec: Node,
    pub requests: Resources,
    pub limits: Resources,
    pub host_ports: Vec<HostPort>,
    pub placement: Placement,
    pub affinity: Node,
    pub anti_affinity: Node,
    pub spread: Node,
    pub claims: Vec<ClaimSource<'a>>,
    /// What the claims of each Pod count under the keys of a ResourceQuota.
    pub claim_usage: Resources,
    /// It is empty unless the job has a known ClusterQueue.
    pub queued: QueueRequest<'a>,
}

pub struct Workload<'a> {
    pub job: &'a Job,
    /// They are in role order. A role with no Pods has none.
    pub pod_sets: Vec<PodSet<'a>>,
    pub route: Option<Route<'a>>,
    pub volcano_queue: Option<Text>,
    pub inventory: &'a Inventory,
}

/// What shapes a Pod besides its job.
pub struct Surroundings<'a, 'b> {
    pub inventory: &'a Inventory,
    /// Whether the API server lets a Pod tolerate the taint named after a device that it asks for.
    pub tolerates_devices: bool,
    /// Whether a Pod on the cluster keeps away Pods of this namespace and these labels.
    pub is_repelled: &'b (dyn Fn(&str, &Node) -> bool + Sync),
}

impl<'a> Workload<'a> {
    pub fn of(job: &'a Job, around: &Surroundings<'a, '_>) -> Self {
        // Two replicas show which labels differ, and cost less to make than the most.
        let sample = job.auto_size.as_ref().map(|auto| job.resized(auto.largest().min(2)));
        let sample = sample.as_ref().unwrap_or(job);
        let simulation = Simulation::of(sample, around.inventory);
        let has_terms = job.roles.iter().any(|role| minds_other_pods(&role.template["spec"]));
        let mut by_role = vec![None; job.roles.len()];
        for role_pod in simulation.role_pods() {
            by_role[role_pod.position] = Some(role_pod);
        }
        let (mut pod_sets, route) = (Vec::new(), Route::of(job, around.inventory));
        let queue = route.as_ref().and_then(|route| route.queue);
        for (at, role) in sample.roles.iter().enumerate().filter(|(_, role)| role.pods() > 0) {
            let (first, last) = by_role[at].map_or((&role.template, &role.template), |it| (it.first, it.pod));
            let mut labels = last.labels().clone();
            for (key, value) in labels.entries_mut() {
                if first.labels().get(key).is_some_and(|own| own != value) {
                    *value = PER_REPLICA.into();
                }
            }
            let may_stand_out = || has_terms || (around.is_repelled)(job.namespace_or_default(), first.labels());
            if labels != *first.labels() && may_stand_out() {
                let pods = [first, &simulation.admit(first)];
                let pod_set = PodSet::new(sample, at, pods, first.labels().clone(), queue, around);
                pod_sets.push(PodSet { is_first: true, ..pod_set });
            }
            let admitted = by_role[at].map_or_else(|| simulation.admit(last), |it| it.admitted().clone());
            pod_sets.push(PodSet::new(sample, at, [last, &admitted], labels, queue, around));
        }
        let volcano_queue = volcano::queue_name(job).map(|name| name.str().into());
        Self { job, pod_sets, route, volcano_queue, inventory: around.inventory }
    }

    /// One Pod set for each role that has Pods.
    pub fn by_role(&self) -> impl Iterator<Item = &PodSet<'a>> {
        self.pod_sets.iter().filter(|pod_set| !pod_set.is_first)
    }

    pub fn cluster_queue(&self) -> Option<QuotaHolder<'a>> {
        self.route.as_ref()?.queue
    }

    /// The priority of the job's gang, else the highest among its Pods.
    pub fn priority(&self) -> i64 {
        if !self.inventory.knows_any(Resource::PRIORITY_CLASS) {
            return 0;
        }
        let of_pods = self.pod_sets.iter().filter_map(|it| self.inventory.priority(it.spec["priorityClassName"].str()));
        self.inventory.priority(self.job.gang().priority_class.str()).or(of_pods.max()).unwrap_or(0)
    }

    /// What this many Pods of each role request together.
    pub fn requests(&self, counts: &[u32]) -> Resources {
        let mut total = Resources::default();
        self.by_role().for_each(|pod_set| total.add_times(&pod_set.requests, counts[pod_set.role]));
        total
    }

    /// The `minResources` of the PodGroup of `sized`, which is this job at some size.
    pub fn min_resources(&self, sized: &Job) -> Resources {
        sized.operator.gang(sized, &|class| self.inventory.priority(class)).min_resources.unwrap_or_default()
    }

    /// The roles, in the groups that Kueue places in one domain of a topology.
    pub fn topology_groups(&self) -> Vec<Vec<usize>> {
        let mut groups: Vec<(&Option<Text>, Vec<usize>)> = Vec::new();
        for pod_set in self.by_role() {
            let name = &pod_set.queued.topology.group;
            match groups.iter_mut().find(|(known, _)| name.is_some() && *known == name) {
                Some((_, roles)) => roles.push(pod_set.role),
                None => groups.push((name, vec![pod_set.role])),
            }
        }
        groups.into_iter().map(|(_, roles)| roles).collect()
    }

    /// The role that one of the job's Pods belongs to: the one whose labels it contradicts least. Labels that agree
    /// say less, since worker 0 has the index of the master.
    pub fn pod_set_of(&self, pod: &ClusterPod) -> Option<&PodSet<'a>> {
        self.by_role().min_by_key(|pod_set| {
            let fixed = pod_set.labels.entries().iter().filter(|(_, value)| value.str() != PER_REPLICA);
            let agreements = fixed.filter_map(|(key, value)| Some((key, pod.labels.get(key)? == value)));
            let (mut contradictions, mut other_indices, mut shared) = (0, 0, 0);
            for (key, agrees) in agreements {
                match agrees {
                    true => shared += 1,
                    false if key.ends_with("index") => other_indices += 1,
                    false => contradictions += 1,
                }
            }
            (contradictions, other_indices, Reverse((shared, pod_set.requests == pod.requests)))
        })
    }

    /// Turns counts by role into counts by Pod set. If a role has `settled` Pods, replica 0 is among them.
    pub fn by_pod_set(&self, counts: &[u32], settled: &[u32]) -> Vec<u32> {
        let mut left = counts.to_vec();
        let count = |pod_set: &PodSet| {
            let of_first = if settled[pod_set.role] == 0 { self.job.roles[pod_set.role].pods_per_replica } else { 0 };
            let taken = left[pod_set.role].min(if pod_set.is_first { of_first } else { u32::MAX });
            left[pod_set.role] -= taken;
            taken
        };
        self.pod_sets.iter().map(count).collect()
    }
}

impl<'a> PodSet<'a> {
    /// Kueue adds the labels and the tolerations of each flavor to the Pods.
    pub fn placement_in(&self, flavors: impl Iterator<Item = &'a Flavor<'a>>) -> Placement {
        let mut placement = self.placement.clone();
        for flavor in flavors {
            placement.flavors.push(flavor.name().into());
            placement.labels.push(flavor.node_labels.clone());
            placement.tolerations.extend(flavor.tolerations.items());
        }
        placement
    }

    fn new(
        job: &Job,
        role: usize,
        [pod, admitted]: [&Node; 2],
        mut labels: Node,
        queue: Option<QuotaHolder<'a>>,
        around: &Surroundings<'a, '_>,
    ) -> Self {
        let (inventory, spec) = (around.inventory, admitted["spec"].clone());
        if job.emit != Some(Emit::Jobs) {
            labels.set(JOB_LABEL, &job.name);
            // The revision waits for the size. All that matters here is that no other job has it.
            labels.set(REVISION_LABEL, job.to_string());
        }
        let requests = Resources::of_pod(&spec);
        let source = |entry| inventory.claim_source(entry, job.namespace_or_default());
        let claims: Vec<_> = spec["resourceClaims"].items().iter().map(source).collect();
        let claim_usage = inventory.claim_usage(&spec, job.namespace_or_default());
        // A Pod that names its node never meets the scheduler.
        let terms = |terms: &Node| {
            let terms = if spec["nodeName"].is_empty() { terms.items() } else { &[] };
            let heeded = terms.iter().filter(|term| term["whenUnsatisfiable"].str() != "ScheduleAnyway");
            Node::from_items(heeded.filter_map(|term| resolved(term, &labels)))
        };
        Self {
            role,
            is_first: false,
            limits: admission::limits(&spec),
            host_ports: HostPort::of_pod(&spec),
            placement: Placement {
                volumes: volumes::reach(&spec, job.namespace_or_default(), inventory),
                ..placement(&spec, &requests, around.tolerates_devices)
            },
            affinity: terms(&spec["affinity"]["podAffinity"][REQUIRED]),
            anti_affinity: terms(&spec["affinity"]["podAntiAffinity"][REQUIRED]),
            spread: terms(&spec["topologySpreadConstraints"]),
            labels,
            annotations: pod.annotations().clone(),
            requests,
            queued: queue.map(|it| QueueRequest::new(job, &job.roles[role], pod, it, inventory)).unwrap_or_default(),
            claims,
            claim_usage,
            spec,
        }
    }
}

fn minds_other_pods(spec: &Node) -> bool {
    ["podAffinity", "podAntiAffinity"].iter().any(|&side| !spec["affinity"][side][REQUIRED].is_empty())
        || !spec["topologySpreadConstraints"].is_empty()
}

pub fn placement(spec: &Node, requests: &Resources, tolerates_devices: bool) -> Placement {
    let any = |key: &str, effect: &str| map! { "key" => key, "operator" => "Exists", "effect" => effect };
    let mut tolerations = spec["tolerations"].clone();
    tolerations
        .extend(["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(|key| any(key, "NoExecute")));
    let devices = requests.iter().filter(|(name, _)| tolerates_devices && name.contains('/'));
    tolerations.extend(devices.map(|(name, _)| any(name, "NoSchedule")));
    if !spec["nodeName"].is_empty() {
        tolerations.push(any("", "NoSchedule"));
    }
    Placement {
        node_name: spec["nodeName"].non_empty().and_then(Node::scalar_text),
        labels: vec![spec["nodeSelector"].clone()],
        flavors: Vec::new(),
        terms: spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].clone(),
        volumes: Vec::new(),
        tolerations,
    }
}

/// The term with its `matchLabelKeys` and `mismatchLabelKeys` written into its selector, as the API server
/// stores it. `None` if it then concerns one replica alone.
fn resolved(term: &Node, labels: &Node) -> Option<Node> {
    let mut resolved = term.clone();
    if !term["labelSelector"].exists() {
        return Some(resolved);
    }
    for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        for key in term[field].items() {
            match (labels[key.str()].as_str(), operator) {
                (Some(PER_REPLICA), "In") => return None,
                (None | Some(PER_REPLICA), _) => {}
                (Some(value), _) => resolved["labelSelector"]["matchExpressions"]
                    .push(map! { "key" => key, "operator" => operator, "values" => list![value] }),
            }
        }
    }
    Some(resolved)
}
