//! `plan --gpus`: what would become of a job of some GPUs that nobody has written yet.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::chosen_queue::ChosenQueue;
use super::fleet::{Fleet, pool_node};
use super::workload::placement;
use super::{Candidate, Fit, Outcome, Pin, forecast};
use crate::base::diagnostic::Failure;
use crate::base::limits::REPLICAS_PER_JOB;
use crate::base::source::Source;
use crate::cluster::status::{self, WaitingJob};
use crate::cluster::{ClusterNode, Inventory, Resource, Snapshot, selector};
use crate::config::{Emit, Settings};
use crate::job::Job;
use crate::k8s::document::{DEFAULT_NAMESPACE, Document};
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
    let queue = ChosenQueue::find(inquiry.queue, home, inventory)?;
    let (resource, most) = accelerator(queue, &snapshot.nodes, inventory, settings)?;
    let attempt = |gpus_per_pod: u32| -> Result<Trial, Failure> {
        let mut root = manifest(home, &resource, inquiry.gpus / gpus_per_pod, gpus_per_pod);
        queue.mark(&mut root);
        let priority = queue.prioritize(&mut root, inquiry.priority_class, inventory)?;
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
    let mut ahead = match queue.id() {
        Some((system, name)) => {
            let mut all = status::queues(inventory, &settings.accelerators).into_iter();
            all.find(|it| (it.system, it.name) == (system, name)).map(|it| it.waiting).unwrap_or_default()
        }
        None => status::waiting_for_nodes(inventory, &settings.accelerators),
    };
    // In a strict queue a job without GPUs holds up the line too.
    let is_strict = match queue {
        ChosenQueue::Kueue { queue: Some(queue), .. } => queue.policy().is_strict,
        _ => false,
    };
    ahead.retain(|job| (is_strict || job.gpus > 0) && job.priority.is_none_or(|other| other >= priority));
    // Kueue gives out quota whatever the nodes say.
    let stranded = if matches!(queue, ChosenQueue::Kueue { .. }) { HashSet::new() } else { stranded_jobs(snapshot) };
    ahead.retain(|job| !job.is_set_aside && !stranded.contains(&(job.namespace, job.name)));
    Ok(InquiryAnswer {
        namespace: job.namespace_or_default().into(),
        queue: queue.id().map(|(_, name)| name.into()),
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

/// The accelerator of which the queue's nodes have most, and how many the largest of those nodes has.
fn accelerator(
    queue: ChosenQueue,
    nodes: &[ClusterNode],
    inventory: &Inventory,
    settings: &Settings,
) -> Result<(Text, u32), Failure> {
    let mut offers = BTreeMap::<&str, (i64, i64)>::new();
    let quotas: Option<Vec<_>> = match queue {
        ChosenQueue::Kueue { queue: Some(queue), .. } => Some(queue.quotas().collect()),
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
    let pools: Vec<_> = settings.pools.iter().map(|pool| pool_node(pool, 0)).collect();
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
