//! The objects beside a job that name it or its Pods, and that lose them when another kind takes its place.

use std::collections::{BTreeSet, HashMap};

use super::convert::NAMESPACED;
use super::difference::{Difference, Differences, holds};
use crate::job::{Job, Role};
use crate::simulation::Processes;
use crate::yaml::{Node, Text};

pub const OLD_LABELS: &str = "training.kubeflow.org/";
/// The fields of an object in which it may name a job.
const SEARCHED: [&str; 3] = ["spec", "data", "stringData"];

/// Objects by the names that they mention, so that no job has to read them all.
#[derive(Default)]
pub struct MentionIndex<'a> {
    objects: Vec<&'a Node>,
    /// Positions in `objects`, by a job's name or by the [`host_prefix`] of a role.
    by_name: HashMap<&'a str, Vec<usize>>,
    /// Those that select by an old label and name no job.
    selecting_any: Vec<usize>,
}

impl<'a> MentionIndex<'a> {
    pub fn new(objects: impl IntoIterator<Item = &'a Node>) -> Self {
        let mut index = Self { objects: objects.into_iter().collect(), ..Self::default() };
        for (at, object) in index.objects.clone().into_iter().enumerate() {
            SEARCHED.into_iter().for_each(|key| index.note(at, &object[key]));
        }
        index
    }

    fn note(&mut self, at: usize, node: &'a Node) {
        let of_label = node["training.kubeflow.org/job-name"].as_str();
        let mut keys = node.entries().iter().map(|(key, _)| key.as_str()).chain([node["key"].str()]);
        if of_label.is_none() && keys.any(|key| key.starts_with(OLD_LABELS)) {
            self.selecting_any.push(at);
        }
        let referred = if node["kind"].exists() { node["name"].as_str() } else { None };
        for name in host_prefixes(node.str()).chain(of_label).chain(referred) {
            self.by_name.entry(name).or_default().push(at);
        }
        node.children().for_each(|it| self.note(at, it));
    }

    /// The objects that may depend on the job, in their order.
    pub fn near(&self, job: &Job) -> Vec<&'a Node> {
        let names = job.roles.iter().map(|role| host_prefix(job, role)).chain([job.name.to_string()]);
        let named = names.filter_map(|name| self.by_name.get(name.as_str())).flatten();
        let positions: BTreeSet<_> = named.chain(&self.selecting_any).collect();
        positions.into_iter().map(|&at| self.objects[at]).collect()
    }
}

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
pub fn compare_references([old, new]: &[Processes; 2], objects: &[&Node], found: &mut Differences) {
    let job = old.simulation.job;
    if job.kind.name != new.simulation.job.kind.name {
        objects.iter().for_each(|object| note_reference(job, object, found));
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
        found.loss("references", None, format!("the {kind} `{name}` refers to it as a {}", job.kind.name));
    }
}

/// The objects that picked the old Pods by a label of their operator's, as a Service or a NetworkPolicy may.
pub fn compare_selections([old, new]: &[Processes; 2], objects: &[&Node], found: &mut Differences) {
    fn selects(node: &Node, labels: &Node) -> bool {
        let is_met = |(key, value): &(Text, Node)| labels[key.as_str()] == *value;
        node.entries().iter().any(|(key, _)| key.starts_with(OLD_LABELS)) && node.entries().iter().all(is_met)
            || node["key"].str().starts_with(OLD_LABELS) && node["values"].items().contains(&labels[node["key"].str()])
    }
    let job = new.simulation.job;
    let picks = |side: &Processes, spec: &Node| {
        side.ranges().any(|pods| holds(spec, &|it| selects(it, &pods.first.identity.labels)))
    };
    for &object in objects {
        if is_beside(job, object) && picks(old, &object["spec"]) && !picks(new, &object["spec"]) {
            let text = format!(
                "the {} `{}` selects by a `{OLD_LABELS}` label, which the new Pods lack; use `jobset.sigs.k8s.io/jobset-name`",
                object.kind(),
                object.name()
            );
            found.loss("labels", None, text);
        }
    }
}

/// Whether a whole word is `prefix` with an index, or with none since a variable gives that.
pub fn has_host(text: &str, prefix: &str) -> bool {
    host_prefixes(text).any(|own| own == prefix)
}

/// Each word that ends in a dash, or in a dash and a number, without that number.
fn host_prefixes(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let stems = words.map(|word| word.trim_start_matches('-').trim_end_matches(|c: char| c.is_ascii_digit()));
    stems.filter(|stem| stem.ends_with('-'))
}

/// The objects that name an old Pod as a host, as a ConfigMap or a dashboard's Deployment may.
pub fn compare_hosts([old, new]: &[Processes; 2], objects: &[&Node], found: &mut Differences) {
    let job = old.simulation.job;
    for role in &job.roles {
        let host = host_prefix(job, role);
        if new.ranges().any(|pods| pods.first.identity.hostname.as_ref().is_some_and(|own| own.starts_with(&host))) {
            continue;
        }
        objects.iter().for_each(|object| note_host(job, &host, object, found));
    }
}

fn note_host(job: &Job, host: &str, object: &Node, found: &mut Differences) {
    let names = |key: &str| holds(&object[key], &|it| has_host(it.str(), host));
    if is_beside(job, object) && SEARCHED.into_iter().any(names) {
        let (kind, name) = (object.kind(), object.name());
        found.loss("address", None, format!("the {kind} `{name}` names a host `{host}…`, which no longer exists"));
    }
}
