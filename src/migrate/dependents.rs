//! The objects beside a job that name it or its Pods, and that lose them when another kind takes its place.

use super::convert::NAMESPACED;
use super::difference::{Difference, Differences, holds};
use crate::job::{Job, Role};
use crate::simulation::{Processes, Simulation};
use crate::yaml::{Node, Text};

pub const OLD_LABELS: &str = "training.kubeflow.org/";

/// What the old operators put before the index in the host names of a role's Pods.
pub fn host_prefix(job: &Job, role: &Role) -> String {
    format!("{}-{}-", job.name, role.name.to_lowercase())
}

/// Whether an object is in the job's namespace or in none, and is no runtime.
fn is_beside(job: &Job, object: &Node) -> bool {
    [job.namespace_or_default(), ""].contains(&object.namespace()) && !object.kind().ends_with(NAMESPACED)
}

/// What is lost for the `objects` that name `job` by its kind, or one of its Pods as a host.
pub fn dependents(job: &Job, objects: &[&Node]) -> Vec<Difference> {
    let hosts: Vec<_> = job.roles.iter().map(|role| host_prefix(job, role)).collect();
    let mut found = Differences::default();
    for &object in objects {
        note_reference(job, object, &mut found);
        hosts.iter().for_each(|host| note_host(job, host, object, &mut found));
    }
    found.into_lines(0)
}

/// The objects that refer to the old job by its kind and name, as an autoscaler does.
pub fn compare_references([old, new]: &[Processes; 2], found: &mut Differences) {
    let job = old.simulation.job;
    if job.kind.name != new.simulation.job.kind.name {
        new.simulation.inventory.repo.iter().for_each(|document| note_reference(job, &document.root, found));
    }
}

fn note_reference(job: &Job, object: &Node, found: &mut Differences) {
    let refers = |node: &Node| {
        let namespace = node["namespace"].as_str().unwrap_or(object.namespace());
        (node["kind"].str(), node["name"].str()) == (job.kind.name, job.name.as_str())
            && [job.namespace_or_default(), ""].contains(&namespace)
    };
    if holds(&object["spec"], &refers) {
        let (kind, name) = (object.kind(), object.name());
        found.add(true, "references", None, format!("the {kind} `{name}` refers to it as a {}", job.kind.name));
    }
}

/// The objects that picked the old Pods by a label of their operator's, as a Service or a NetworkPolicy may.
pub fn compare_selections([old, new]: &[Processes; 2], found: &mut Differences) {
    fn selects(node: &Node, labels: &Node) -> bool {
        let is_met = |(key, value): &(Text, Node)| labels[key.as_str()] == *value;
        node.entries().iter().any(|(key, _)| key.starts_with(OLD_LABELS)) && node.entries().iter().all(is_met)
            || node["key"].str().starts_with(OLD_LABELS) && node["values"].items().contains(&labels[node["key"].str()])
    }
    let Simulation { job, inventory, .. } = new.simulation;
    let picks = |side: &Processes, spec: &Node| {
        side.ranges().any(|pods| holds(spec, &|it| selects(it, &pods.first.identity.labels)))
    };
    for object in inventory.repo.iter().map(|document| &document.root) {
        if is_beside(job, object) && picks(old, &object["spec"]) && !picks(new, &object["spec"]) {
            let text = format!(
                "the {} `{}` selects by a `{OLD_LABELS}` label, which the new Pods lack; use `jobset.sigs.k8s.io/jobset-name`",
                object.kind(),
                object.name()
            );
            found.add(true, "labels", None, text);
        }
    }
}

/// Whether a whole word is `prefix` with an index, or with none since a variable gives that.
pub fn has_host(text: &str, prefix: &str) -> bool {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let mut indexes = words.filter_map(|word| word.trim_start_matches('-').strip_prefix(prefix));
    indexes.any(|index| index.bytes().all(|c| c.is_ascii_digit()))
}

/// The objects that name an old Pod as a host, as a ConfigMap or a dashboard's Deployment may.
pub fn compare_hosts([old, new]: &[Processes; 2], found: &mut Differences) {
    let job = old.simulation.job;
    for role in &job.roles {
        let host = host_prefix(job, role);
        if new.ranges().any(|pods| pods.first.identity.hostname.as_ref().is_some_and(|own| own.starts_with(&host))) {
            continue;
        }
        new.simulation.inventory.repo.iter().for_each(|document| note_host(job, &host, &document.root, found));
    }
}

fn note_host(job: &Job, host: &str, object: &Node, found: &mut Differences) {
    let names = |key: &str| holds(&object[key], &|it| has_host(it.str(), host));
    if is_beside(job, object) && ["spec", "data", "stringData"].into_iter().any(names) {
        let (kind, name) = (object.kind(), object.name());
        found.add(true, "address", None, format!("the {kind} `{name}` names a host `{host}…`, which no longer exists"));
    }
}
