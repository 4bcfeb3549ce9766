//! `plan --gpus`: what would become of a job of some GPUs that nobody has written yet.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::fleet::Fleet;
use super::workload::placement;
use super::{Candidate, Fit, Outcome, Pin, forecast};
use crate::base::diagnostic::Failure;
use crate::base::limits::REPLICAS_PER_JOB;
use crate::base::source::Source;
use crate::base::words;
use crate::cluster::kueue::{QuotaHolder, Route};
use crate::cluster::status::{self, WaitingJob};
use crate::cluster::{ClusterNode, Inventory, Resource, Snapshot, kai, selector, volcano};
use crate::config::{Emit, Settings};
use crate::job::{Job, KAI_QUEUE_LABEL, KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL};
use crate::k8s::document::{DEFAULT_NAMESPACE, Document};
use crate::k8s::resource::References;
use crate::k8s::resources::is_gpu;
use crate::kinds;
use crate::yaml::{Node, Text, list, map};

pub struct Inquiry<'q> {
    pub gpus: u32,
    pub queue: Option<&'q str>,
    pub priority_class: Option<&'q str>,
}

pub struct InquiryAnswer<'a> {
    pub namespace: Text,
    pub queue: Option<Text>,
    pub resource: Text,
    pub pods: u32,
    pub gpus_per_pod: u32,
    pub outcome: Outcome,
    /// The jobs that wait, and would be tried before it.
    pub ahead: Vec<WaitingJob<'a>>,
    /// When it starts at the latest, if it must wait and the deadlines of the others bound that.
    pub latest_start: Option<Timestamp>,
}

/// The queue that the job is submitted to.
#[derive(Clone, Copy)]
enum Entrance<'a> {
    Kueue { local: &'a Node, queue: Option<QuotaHolder<'a>> },
    Volcano(&'a str),
    Kai(&'a str),
    None,
}

/// The job in Pods of one size, and what becomes of it.
struct Trial {
    gpus_per_pod: u32,
    job: Job,
    priority: i64,
    outcome: Outcome,
}

pub fn answer<'a>(
    inquiry: &Inquiry,
    (snapshot, inventory): (&Snapshot, &'a Inventory),
    settings: &'a Settings,
) -> Result<InquiryAnswer<'a>, Failure> {
    let home = settings.namespace.as_deref().or(snapshot.context_namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
    let entrance = Entrance::find(inquiry.queue, home, inventory)?;
    let (resource, most) = accelerator(entrance, &snapshot.nodes, inventory, settings)?;
    let attempt = |gpus_per_pod: u32| -> Result<Trial, Failure> {
        let mut root = manifest(home, &resource, inquiry.gpus / gpus_per_pod, gpus_per_pod);
        entrance.mark(&mut root);
        let priority = prioritize(&mut root, inquiry.priority_class, entrance, inventory)?;
        let job = read(root, inventory, settings)?;
        let outcome =
            super::size(&[Candidate { job: &job, pin: Pin::Released }], &[], inventory, settings).outcomes.remove(0);
        Ok(Trial { gpus_per_pod, job, priority, outcome })
    };
    let divides = |each: &u32| inquiry.gpus.is_multiple_of(*each) && inquiry.gpus / *each <= REPLICAS_PER_JOB;
    let mut sizes = (1..=most.min(inquiry.gpus)).rev().filter(divides);
    let largest = sizes.next().ok_or_else(|| {
        Failure::new(format!("{} GPUs would take over {REPLICAS_PER_JOB} Pods", inquiry.gpus), "ask for fewer")
    })?;
    let mut chosen = attempt(largest)?;
    // The question is about GPUs, so the answer is not `never` while smaller Pods would do.
    if chosen.outcome.fit == Fit::Never
        && let Some(smaller) = sizes.filter_map(|each| attempt(each).ok()).find(|it| it.outcome.fit != Fit::Never)
    {
        chosen = smaller;
    }
    let Trial { gpus_per_pod, job, priority, outcome } = chosen;
    let pods = inquiry.gpus / gpus_per_pod;
    let latest_start =
        (outcome.fit == Fit::Busy).then(|| forecast::latest_start(&job, (snapshot, inventory), settings));
    let mut ahead = match entrance.queue() {
        Some((system, name)) => {
            let mut queues = status::queues(inventory, &settings.accelerators).into_iter();
            queues.find(|queue| (queue.system, queue.name) == (system, name)).map(|it| it.waiting).unwrap_or_default()
        }
        None => status::waiting_for_nodes(inventory, &settings.accelerators),
    };
    // In a strict queue a job without GPUs holds up the line too.
    let is_strict = match entrance {
        Entrance::Kueue { queue: Some(queue), .. } => queue.0["spec"]["queueingStrategy"].str() == "StrictFIFO",
        _ => false,
    };
    ahead.retain(|job| (is_strict || job.gpus > 0) && job.priority.is_none_or(|other| other >= priority));
    // Kueue gives out quota whatever the nodes say.
    let stranded = if matches!(entrance, Entrance::Kueue { .. }) { HashSet::new() } else { stranded_jobs(snapshot) };
    ahead.retain(|job| !job.is_set_aside && !stranded.contains(&(job.namespace, job.name)));
    Ok(InquiryAnswer {
        namespace: job.namespace_or_default().into(),
        queue: entrance.queue().map(|(_, name)| name.into()),
        resource,
        pods,
        gpus_per_pod,
        outcome,
        ahead,
        latest_start: latest_start.flatten(),
    })
}

/// The namespace and name of each job whose waiting Pods no node would take, however much room it had.
fn stranded_jobs(snapshot: &Snapshot) -> HashSet<(&str, &str)> {
    let mut fleet = Fleet::new(Cow::Borrowed(&snapshot.nodes[..]));
    let (mut stranded, mut placeable) = (HashSet::new(), HashSet::new());
    for pod in snapshot.pods.iter().filter(|pod| pod.node_name.is_none() && !pod.is_finished()) {
        // An older snapshot does not show where a Pod may go.
        let has_node = pod.placement.is_empty()
            || !fleet.node_filter(&placement(&pod.placement, &pod.requests, false)).open.is_empty();
        let jobs = if has_node { &mut placeable } else { &mut stranded };
        jobs.insert((pod.namespace.as_str(), pod.job().1));
    }
    &stranded - &placeable
}

fn manifest(home: &str, resource: &Text, pods: u32, gpus_per_pod: u32) -> Node {
    let container = map! { "name" => "main", "image" => "image", "resources" => map! { "limits" => map! { resource.as_str() => gpus_per_pod } } };
    let toleration = map! { "key" => resource, "operator" => "Exists" };
    // An indexed Job with a subdomain needs all its Pods at once.
    let pod = map! { "restartPolicy" => "Never", "subdomain" => "job", "containers" => list![container], "tolerations" => list![toleration] };
    map! {
        "apiVersion" => "batch/v1",
        "kind" => "Job",
        "metadata" => map! { "name" => "muster-inquiry", "namespace" => home },
        "spec" => map! { "parallelism" => pods, "completions" => pods, "completionMode" => "Indexed", "template" => map! { "spec" => pod } },
    }
}

fn read(root: Node, inventory: &Inventory, settings: &Settings) -> Result<Job, Failure> {
    let document = Document { source: Source::new("--gpus", String::new()), root };
    let mut findings = document.findings();
    let kind = kinds::find("batch/v1", "Job", settings);
    let job = kind.and_then(|kind| Job::read(kind, document, settings, inventory, &mut findings));
    let mut job = job.ok_or_else(|| Failure::new("muster cannot make a job of that size", "ask for fewer GPUs"))?;
    job.emit = Some(Emit::Jobs);
    Ok(job)
}

impl<'a> Entrance<'a> {
    /// A LocalQueue of the namespace comes first, then one elsewhere, then a ClusterQueue, then Volcano's and KAI's.
    fn find(name: Option<&str>, home: &str, inventory: &'a Inventory) -> Result<Self, Failure> {
        let through = |local: &'a Node| {
            let route = Route::named(Some(local.name()), local.namespace_or_default(), inventory);
            Self::Kueue { local, queue: route.and_then(|route| route.queue) }
        };
        let Some(name) = name else {
            return Ok(inventory.find(Resource::LOCAL_QUEUE, home, "default").found().map_or(Self::None, through));
        };
        let mut locals = inventory.all(Resource::LOCAL_QUEUE);
        locals.sort_by_key(|local| local.namespace_or_default() != home);
        let named: Vec<_> = locals.iter().copied().filter(|local| local.name() == name).collect();
        let feeds = |local: &Node| local["spec"]["clusterQueue"].scalar_text();
        if named.first().is_some_and(|first| {
            first.namespace_or_default() != home && named.iter().any(|it| feeds(it) != feeds(first))
        }) {
            let help =
                format!("add --namespace with {}", words::one_of(named.iter().map(|it| it.namespace_or_default())));
            return Err(Failure::new(format!("several namespaces have a LocalQueue `{name}`"), help));
        }
        let local = named.first().or_else(|| locals.iter().find(|local| local["spec"]["clusterQueue"].str() == name));
        let other = |resource| inventory.find(resource, "", name).found().map(Node::name);
        let found = local.map(|local| through(local)).or(other(Resource::VOLCANO_QUEUE).map(Self::Volcano));
        found.or(other(Resource::KAI_QUEUE).map(Self::Kai)).ok_or_else(|| {
            let resources =
                [Resource::LOCAL_QUEUE, Resource::CLUSTER_QUEUE, Resource::VOLCANO_QUEUE, Resource::KAI_QUEUE];
            let meant = words::closest(name, resources.into_iter().flat_map(|it| inventory.all(it)).map(Node::name));
            let help = match meant {
                Some(meant) if meant == name => "add a LocalQueue that feeds this ClusterQueue".into(),
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "`muster status --queues` lists the queues".into(),
            };
            Failure::new(format!("the snapshot has no queue `{}` that takes jobs", words::excerpt(name)), help)
        })
    }

    /// Its system and its name, as `status --queues` has them.
    fn queue(self) -> Option<(&'static str, &'a str)> {
        match self {
            Self::Kueue { local, .. } => Some(("Kueue", local["spec"]["clusterQueue"].str())),
            Self::Volcano(name) => Some(("Volcano", name)),
            Self::Kai(name) => Some(("KAI", name)),
            Self::None => None,
        }
    }

    fn mark(self, job: &mut Node) {
        match self {
            Self::Kueue { local, .. } => {
                job["metadata"].set("namespace", local.namespace_or_default());
                job.set_label(KUEUE_QUEUE_LABEL, local.name());
            }
            Self::Volcano(name) => {
                job.set_annotation(volcano::QUEUE_ANNOTATION, name);
                job["spec"]["template"]["spec"].set("schedulerName", "volcano");
            }
            Self::Kai(name) => {
                job.set_label(KAI_QUEUE_LABEL, name);
                job["spec"]["template"]["spec"].set("schedulerName", kai::SCHEDULER);
            }
            Self::None => {}
        }
    }
}

/// Gives the job its class, and says what priority that is.
fn prioritize(job: &mut Node, class: Option<&str>, entrance: Entrance, inventory: &Inventory) -> Result<i64, Failure> {
    let Some(class) = class else { return Ok(inventory.priority_of_pod("").unwrap_or(0)) };
    let of_workload = inventory.find(Resource::WORKLOAD_PRIORITY_CLASS, "", class).found();
    if let (Some(found), Entrance::Kueue { .. }) = (of_workload, entrance) {
        job.set_label(KUEUE_PRIORITY_LABEL, class);
        return Ok(found["value"].as_int().unwrap_or(0));
    }
    job["spec"]["template"]["spec"].set("priorityClassName", class);
    inventory.priority(class).ok_or_else(|| {
        let help = "name a PriorityClass, or with a Kueue queue a WorkloadPriorityClass";
        Failure::new(format!("the snapshot has no priority class `{}`", words::excerpt(class)), help)
    })
}

/// The accelerator of which the queue's nodes have most, and how many the largest of those nodes has.
fn accelerator(
    entrance: Entrance,
    nodes: &[ClusterNode],
    inventory: &Inventory,
    settings: &Settings,
) -> Result<(Text, u32), Failure> {
    let mut offers = BTreeMap::<&str, (i64, i64)>::new();
    let quotas: Option<Vec<_>> = match entrance {
        Entrance::Kueue { queue: Some(queue), .. } => Some(queue.quotas().collect()),
        _ => None,
    };
    let is_covered = |node: &ClusterNode, resource: &str| {
        quotas.as_ref().is_none_or(|quotas| {
            let flavors = quotas.iter().filter(|(_, quota)| quota.resource == resource);
            let mut objects =
                flavors.filter_map(|(name, _)| inventory.find(Resource::RESOURCE_FLAVOR, "", name).found());
            objects.any(|flavor| selector::includes(&node.labels, &flavor["spec"]["nodeLabels"]))
        })
    };
    let pools = settings.pools.iter().map(|pool| super::fleet::pool_node(pool, 0));
    let pools: Vec<_> = pools.collect();
    for node in nodes.iter().chain(&pools) {
        for (resource, amount) in node.allocatable.iter().filter(|(name, _)| settings.accelerators.includes(name)) {
            if amount.units() > 0 && is_covered(node, resource) {
                let (total, most) = offers.entry(resource).or_default();
                (*total, *most) = (total.saturating_add(amount.units()), amount.units().max(*most));
            }
        }
    }
    // Slices outnumber the cards that they are cut from, so whole GPUs come first if the queue has any.
    let is_whole = |resource: &str| {
        is_gpu(resource)
            && quotas
                .as_ref()
                .is_none_or(|all| all.iter().any(|(_, it)| it.resource == resource && !it.nominal.is_zero()))
    };
    let (resource, (_, most)) =
        offers.into_iter().max_by_key(|&(name, (total, _))| (is_whole(name), total)).ok_or_else(|| {
            let place = if quotas.is_some() { "of the queue's flavors" } else { "of the snapshot" };
            Failure::new(
                format!("no node {place} offers GPUs as a resource"),
                "write the job, and run `muster plan` on it",
            )
        })?;
    Ok((resource.into(), most.min(REPLICAS_PER_JOB.into()) as u32))
}
