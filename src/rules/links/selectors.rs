//! Services that were meant for a job's Pods, and select none.

use std::collections::HashMap;

use super::names::{MOST_WORTH_COMPARING, is_slip};
use crate::base::diagnostic::{Diagnostic, Findings, rules};
use crate::base::source::Location;
use crate::base::words::excerpt;
use crate::cluster::{Inventory, Resource, selector};
use crate::job::Sight;
use crate::simulation::Simulation;
use crate::yaml::{Node, Text};

rules! {
    /// A Service selects no Pod, and nearly selects those of a job.
    ///
    /// It gets no endpoint, so every call to it fails. Either one label differs, or the two are in different
    /// namespaces, as when only one of them names its own.
    SERVICE_SELECTS_NOTHING = "service-selects-nothing", Pitfall, Warning;
}

/// The Pods that a workload offers to Services.
pub struct OfferedPods {
    /// `None` if it is left to whoever applies the object.
    namespace: Option<Text>,
    /// The labels of each role's Pods. A value is `true` if it differs between Pods, or is made up on the cluster.
    labels: Vec<Node>,
    /// The labels that tell the job from every other.
    identity: Node,
    /// It is `None` if the workload is no job, or its operator adds labels that muster does not know.
    headline: Option<Location>,
}

impl OfferedPods {
    /// Gives `None` if there is no Service to compare it with.
    pub fn of(simulation: &Simulation) -> Option<Box<Self>> {
        if !simulation.inventory.knows_any(Resource::SERVICE) {
            return None;
        }
        let (job, facts) = (simulation.job, simulation.job.facts());
        let labels = simulation.role_pods().map(|it| {
            let mut labels = it.pod.labels().clone();
            labels.merge(&facts.pod_labels);
            if it.object.node.kind() == "Job" {
                labels.merge(&Node::from_entries(JOB_LABELS.map(|key| (key, it.object.node.name()))));
            }
            for (key, value) in labels.entries_mut().filter(|(_, value)| !value.is_written()) {
                let is_fixed =
                    facts.pod_labels.get(key).is_some() || JOB_LABELS.contains(&key.as_str()) && job.kind.is_built_in();
                if !is_fixed {
                    *value = true.into();
                }
            }
            labels
        });
        let is_known = facts.sight() == Sight::Templates && (facts.is_expanded() || job.kind.is_built_in());
        Some(Box::new(Self {
            namespace: job.namespace.clone(),
            labels: labels.collect(),
            identity: facts.pod_labels.clone(),
            headline: is_known.then(|| job.document.headline()),
        }))
    }

    fn of_other(object: &Node) -> Option<Self> {
        let pod = if object.kind() == "Pod" { object } else { object["spec"].get("template")? };
        let namespace = object["metadata"]["namespace"].as_str().map(Text::from);
        Some(Self { namespace, labels: vec![pod.labels().clone()], identity: Node::NULL, headline: None })
    }

    /// The entries of `wanted` that the nearest role's Pods lack.
    fn lacks<'w>(&self, wanted: &'w Node) -> Option<(&Node, Vec<&'w (Text, Node)>)> {
        let missing = |labels: &Node| -> Vec<_> {
            let has = |key: &str, value: &Node| is_added_later(key) || labels[key].is_true() || labels[key] == *value;
            wanted.entries().iter().filter(|(key, value)| !has(key, value)).collect()
        };
        self.labels.iter().map(|labels| (labels, missing(labels))).min_by_key(|(_, missing)| missing.len())
    }
}

const JOB_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];

/// Whether Kubernetes or muster adds this label when it makes the Pod.
fn is_added_later(key: &str) -> bool {
    key.starts_with("muster/") || ["-index", "-hash", "-uid", "/pod-name"].iter().any(|end| key.ends_with(end))
}

pub fn check<'a>(jobs: impl Iterator<Item = &'a OfferedPods>, inventory: &Inventory) -> Vec<Diagnostic> {
    let jobs: Vec<_> = jobs.collect();
    if jobs.is_empty() {
        return Vec::new();
    }
    let others: Vec<_> = inventory.repo.iter().filter_map(|document| OfferedPods::of_other(&document.root)).collect();
    let (mut by_label, mut by_key) = (HashMap::<_, Vec<&OfferedPods>>::new(), HashMap::<_, Vec<&OfferedPods>>::new());
    for offer in jobs.into_iter().chain(&others) {
        for (key, value) in offer.labels.iter().flat_map(Node::entries) {
            by_label.entry((key.as_str(), value.as_str())).or_default().push(offer);
            by_key.entry(key.as_str()).or_default().push(offer);
        }
    }
    let services = inventory.repo.iter().filter(|document| Resource::SERVICE.is_kind_of(&document.root));
    let judged = services.flat_map(|document| {
        let (service, mut findings) = (&document.root, document.findings());
        let wanted = service["spec"]["selector"].entries().iter().filter(|(key, _)| !is_added_later(key));
        let having = |(key, value): &'_ (Text, Node)| {
            [value.as_str(), None]
                .map(|value| by_label.get(&(key.as_str(), value)).cloned().unwrap_or_default())
                .concat()
        };
        let count = |(key, value): &&(Text, Node)| by_label.get(&(key.as_str(), value.as_str())).map_or(0, Vec::len);
        // Whatever it selects has its rarest label, and whatever it nearly selects has at least that label's key.
        let mut near = wanted.clone().min_by_key(count).map(having).unwrap_or_default();
        let with_keys = wanted.filter_map(|(key, _)| by_key.get(key.as_str()));
        near.extend(with_keys.flat_map(|offers| offers.iter().take(MOST_WORTH_COMPARING)));
        check_service(service, &near, inventory, &mut findings);
        document.conclude(findings)
    });
    judged.collect()
}

fn check_service(service: &Node, near: &[&OfferedPods], inventory: &Inventory, findings: &mut Findings) {
    let wanted = &service["spec"]["selector"];
    let compared = || near.iter().filter_map(|offer| Some((*offer, offer.lacks(wanted)?)));
    let is_beside = |offer: &OfferedPods| offer.namespace.as_deref() == service["metadata"]["namespace"].as_str();
    if compared().any(|(offer, (_, missing))| missing.is_empty() && is_beside(offer)) {
        return;
    }
    let miss = compared().find_map(|(offer, (labels, missing))| {
        let miss = match missing[..] {
            [] => other_namespace(service, offer),
            [entry] if is_beside(offer) => other_label(wanted, entry, labels, offer),
            _ => None,
        };
        miss.zip(offer.headline.as_ref())
    });
    let mut running = inventory.snapshot.iter().flat_map(|snapshot| &snapshot.pods);
    if let Some((NearSelection { at, message, help }, headline)) = miss
        && !running
            .any(|pod| pod.namespace == service.namespace_or_default() && selector::includes(&pod.labels, wanted))
    {
        findings.report(&SERVICE_SELECTS_NOTHING, at, message, help).related(headline.span, "the job");
    }
}

/// The one thing that keeps a Service from selecting a job's Pods.
struct NearSelection<'a> {
    at: &'a Node,
    message: String,
    help: String,
}

/// For Pods that have every label which the Service asks for.
fn other_namespace<'a>(service: &'a Node, offer: &OfferedPods) -> Option<NearSelection<'a>> {
    let metadata = &service["metadata"];
    let namespaces = [metadata["namespace"].as_str(), offer.namespace.as_deref()];
    if namespaces.iter().all(|namespace| namespace.is_none_or(|it| it == "default")) {
        return None;
    }
    let [of_service, of_job] =
        namespaces.map(|it| it.map_or("names no namespace".into(), |it| format!("is in the namespace `{it}`")));
    Some(NearSelection {
        at: metadata["namespace"].or(&metadata["name"]),
        message: format!("the Service {of_service} and its job {of_job}, so it selects no Pod"),
        help: "give both the same namespace".into(),
    })
}

/// For Pods with these `labels`, which lack one entry of the selector `wanted`.
fn other_label<'a>(
    wanted: &Node,
    (key, value): &'a (Text, Node),
    labels: &Node,
    offer: &OfferedPods,
) -> Option<NearSelection<'a>> {
    let own = labels[key.as_str()].as_str();
    let names_job = !offer.identity.is_empty() && selector::includes(wanted, &offer.identity);
    if !names_job && !own.is_some_and(|own| is_slip(value.str(), own)) {
        return None;
    }
    let message = format!("no Pod has `{key}: {}`, so the Service selects none", excerpt(value.str()));
    let help = match own {
        Some(own) => format!("the job's Pods have `{own}`"),
        None => format!("give the job's Pods this label, or remove `{key}` here"),
    };
    Some(NearSelection { at: value, message, help })
}
