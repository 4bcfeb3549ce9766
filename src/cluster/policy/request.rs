//! One object on its way through admission, and the variables in which a policy sees it.

use std::cell::OnceCell;

use crate::cluster::{Inventory, Lookup, Resource};
use crate::k8s::cel::unknown;
use crate::yaml::{Node, map};

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Create,
    Update { old: &'a Node },
    Delete,
}

pub struct AdmissionRequest<'a> {
    /// What is created, updated or deleted, as the server holds it after its defaults and its own mutations.
    pub object: &'a Node,
    pub operation: Operation<'a>,
    /// It is empty for a cluster-wide object.
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
    pub(super) group: &'a str,
    pub(super) version: &'a str,
    pub(super) plural: &'a str,
    /// The other versions in which its kind is served.
    pub(super) other_versions: Vec<&'a str>,
    pub(super) inventory: &'a Inventory,
    variables: LazyVariables,
}

/// Each is made when a policy first reads it, and then serves all policies.
#[derive(Default)]
struct LazyVariables {
    attributes: OnceCell<Node>,
    namespace_object: OnceCell<Node>,
    converted: OnceCell<Node>,
    converted_attributes: OnceCell<Node>,
}

impl<'a> AdmissionRequest<'a> {
    pub fn new(
        object: &'a Node,
        operation: Operation<'a>,
        plural: &'a str,
        other_versions: Vec<&'a str>,
        inventory: &'a Inventory,
    ) -> Self {
        let (namespace, name, variables) = (object.namespace(), object.name(), LazyVariables::default());
        let (group, version) = object.group_and_version();
        Self { object, operation, namespace, name, group, version, plural, other_versions, inventory, variables }
    }

    pub(super) fn verb(&self) -> &'static str {
        match self.operation {
            Operation::Create => "CREATE",
            Operation::Update { .. } => "UPDATE",
            Operation::Delete => "DELETE",
        }
    }

    /// Whether the Namespace's labels are known. One that the snapshot lacks will be made by the sync, and have none.
    pub(super) fn knows_namespace(&self) -> bool {
        !matches!(self.inventory.find(Resource::NAMESPACE, "", self.namespace), Lookup::Unknown)
    }

    /// Only the cluster knows how to convert more of an object than its metadata.
    pub(super) fn object_in(&self, version: &str) -> &Node {
        if version == self.version {
            return self.object;
        }
        self.variables.converted.get_or_init(|| {
            let mut converted = self.object.clone();
            let rest = converted.entries_mut().filter(|(key, _)| !matches!(key.as_str(), "kind" | "metadata"));
            rest.for_each(|(_, value)| *value = unknown());
            converted
        })
    }

    /// The variable `request`. Its `kind` and `resource` are in the version that the policy gets.
    pub(super) fn attributes_in(&self, version: &str) -> &Node {
        if version == self.version {
            return self.attributes();
        }
        self.variables.converted_attributes.get_or_init(|| {
            // The policies that share this may get different versions, if there are several.
            let version = if self.other_versions.len() == 1 { Node::from(version) } else { unknown() };
            let mut converted = self.attributes().clone();
            converted["kind"].set("version", &version);
            converted["resource"].set("version", &version);
            converted
        })
    }

    fn attributes(&self) -> &Node {
        self.variables.attributes.get_or_init(|| {
            let (group, version) = (self.group, self.version);
            let kind = map! { "group" => group, "version" => version, "kind" => self.object.kind() };
            let resource = map! { "group" => group, "version" => version, "resource" => self.plural };
            // A request for a Namespace counts as one in that namespace.
            let field = if (group, self.plural) == ("", "namespaces") { "name" } else { "namespace" };
            map! {
                "kind" => &kind,
                "requestKind" => kind,
                "resource" => &resource,
                "requestResource" => resource,
                "name" => &self.object["metadata"]["name"],
                "namespace" => self.object["metadata"][field].non_empty(),
                "operation" => self.verb(),
                "dryRun" => false,
                "uid" => unknown(),
                "userInfo" => unknown(),
                "options" => unknown(),
            }
        })
    }

    /// The variable `namespaceObject`.
    pub(super) fn namespace_object(&self) -> &Node {
        self.variables.namespace_object.get_or_init(|| {
            if self.namespace.is_empty() {
                return Node::NULL;
            }
            let annotations = match self.inventory.find(Resource::NAMESPACE, "", self.namespace) {
                Lookup::Found(own) if own["metadata"]["name"].is_written() => own.annotations().non_empty().into(),
                Lookup::Absent => Node::NULL,
                // A snapshot leaves them out.
                _ => unknown(),
            };
            let labels =
                if self.knows_namespace() { self.inventory.namespace_labels(self.namespace) } else { unknown() };
            let metadata = map! {
                "name" => self.namespace,
                "labels" => labels,
                "annotations" => annotations,
                "uid" => unknown(),
                "creationTimestamp" => unknown(),
                "resourceVersion" => unknown(),
            };
            map! { "metadata" => metadata, "spec" => unknown(), "status" => map! { "phase" => "Active" } }
        })
    }
}
