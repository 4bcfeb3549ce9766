//! The objects that a job becomes.

use std::cell::Cell;

use super::{Job, Role};
use crate::yaml::{Node, Text, map};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// The first and last replica of each role, which show what differs between replicas.
    Ends,
    /// The last replica of each role. It has the longest names, and is enough to judge them all.
    Last,
    /// The replica with this index, or the last if a role has fewer.
    Only(u32),
}

/// Gives the delivered name of a Pod or another object that takes the revision into its name.
pub type Rename<'a> = &'a dyn Fn(&str) -> Text;

#[derive(Clone, Debug)]
pub struct Object {
    pub node: Node,
    /// The position in `Job::roles` of the role that it belongs to.
    pub role: Option<usize>,
    /// Set if there is one such object for each replica.
    pub replica: Option<u32>,
    /// Whether Kubernetes makes it from one of the operator's objects, as it does the Pods of a StatefulSet. It is
    /// judged like any other, and never rendered.
    pub is_indirect: bool,
}

impl From<Node> for Object {
    fn from(node: Node) -> Self {
        Self { node, role: None, replica: None, is_indirect: false }
    }
}

impl Object {
    /// The Pod itself, or the Pod template of a workload. Either has `metadata` and `spec`.
    pub fn pod(&self) -> Option<&Node> {
        if self.is_pod() { Some(&self.node) } else { self.node["spec"].get("template") }
    }

    pub fn pod_mut(&mut self) -> Option<&mut Node> {
        if self.is_pod() { Some(&mut self.node) } else { self.node.get_mut("spec")?.get_mut("template") }
    }

    pub fn is_pod(&self) -> bool {
        self.node.kind() == "Pod"
    }
}

pub struct Expansion<'a> {
    job: &'a Job,
    extent: Extent,
    rename: Option<Rename<'a>>,
    pub(super) objects: Vec<Object>,
    /// Whether the extent has left out a replica.
    pub(super) has_skipped: Cell<bool>,
    /// Whether the operator has asked about delivery.
    pub(super) depends_on_delivery: Cell<bool>,
}

impl Job {
    /// The operator's objects, without the gang's. `rename` is given when they are to be delivered.
    pub fn expand(&self, extent: Extent, rename: Option<Rename>) -> Vec<Object> {
        self.expansion(extent, rename).objects
    }

    pub(super) fn expansion<'a>(&'a self, extent: Extent, rename: Option<Rename<'a>>) -> Expansion<'a> {
        let (has_skipped, depends_on_delivery) = Default::default();
        let mut out = Expansion { job: self, extent, rename, objects: Vec::new(), has_skipped, depends_on_delivery };
        self.operator.expand(self, &mut out);
        out
    }

    /// An object in the job's namespace, with nothing in it yet.
    pub fn object(&self, api_version: &str, kind: &str, name: impl Into<Node>) -> Node {
        let metadata = map! { "name" => self.named(name), "namespace" => self.namespace.as_ref() };
        map! { "apiVersion" => api_version, "kind" => kind, "metadata" => metadata }
    }

    /// A Pod with the labels, annotations and spec of `template`.
    pub fn pod(&self, name: impl Into<Node>, template: &Node) -> Node {
        let metadata = map! {
            "name" => self.named(name),
            "namespace" => self.namespace.as_ref(),
            "labels" => template.labels().non_empty(),
            "annotations" => template.annotations().non_empty(),
        };
        map! { "apiVersion" => "v1", "kind" => "Pod", "metadata" => metadata, "spec" => &template["spec"] }
    }
}

/// Sets every entry of `added` in a map. If there is no map yet, it becomes `added` itself, so that objects share it.
pub fn add_entries(map: &mut Node, added: &Node) {
    if map.exists() {
        map.merge(added);
    } else {
        *map = added.clone();
    }
}

impl Expansion<'_> {
    /// The replicas of `role` to make objects for. Lists of hosts still name them all.
    pub fn indices(&self, role: &Role) -> impl Iterator<Item = u32> + use<> {
        self.indices_below(role.replicas)
    }

    /// Which of `count` identical objects to make.
    pub fn indices_below(&self, count: u32) -> impl Iterator<Item = u32> + use<> {
        let last = count.saturating_sub(1);
        let (first, stride) = match self.extent {
            Extent::Only(index) => (index.min(last), count.max(1)),
            Extent::Whole => (0, 1),
            Extent::Ends => (0, last.max(1)),
            Extent::Last => (last, 1),
        };
        if first > 0 || stride > 1 {
            self.has_skipped.set(true);
        }
        (first..count).step_by(stride as usize)
    }

    pub fn is_delivered(&self) -> bool {
        self.depends_on_delivery.set(true);
        self.rename.is_some()
    }

    /// The name that a Pod will have on the cluster, for text that reaches Pods by name. Fields that
    /// refer to objects need no such care: the delivery pass follows them.
    pub fn final_name(&self, pod_name: &str) -> Text {
        self.depends_on_delivery.set(true);
        self.rename.map_or_else(|| pod_name.into(), |rename| rename(pod_name))
    }

    /// Adds an object that serves the whole job.
    pub fn add(&mut self, node: Node) {
        self.objects.push(node.into());
    }

    /// Adds the one object that runs or serves a role, such as its StatefulSet.
    pub fn add_for_role(&mut self, role: &Role, node: Node) {
        self.objects.push(Object { role: self.position(role), ..node.into() });
    }

    /// Adds an object of one replica. Its name ends in the index.
    pub fn add_for_replica(&mut self, role: &Role, index: u32, node: Node) {
        self.objects.push(Object { role: self.position(role), replica: Some(index), ..node.into() });
    }

    /// Adds one of a series of objects that belong to no one role. Its name ends in the index.
    pub fn add_numbered(&mut self, index: u32, node: Node) {
        self.objects.push(Object { replica: Some(index), ..node.into() });
    }

    /// Adds an [indirect](Object::is_indirect) object of the role's Pod with this index.
    pub fn add_indirect(&mut self, role: &Role, index: u32, node: Node) {
        self.objects.push(Object { node, role: self.position(role), replica: Some(index), is_indirect: true });
    }

    fn position(&self, role: &Role) -> Option<usize> {
        self.job.roles.iter().position(|own| own.name == role.name)
    }
}
