//! Reading and editing the `spec` of a Pod or a Pod template.

pub mod security;
mod views;

pub use views::{Container, PodSpec};

use crate::yaml::{Node, map};

/// The field of an affinity that filters, as opposed to the one that scores.
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Init containers, then the others.
pub fn all_containers(spec: &Node) -> impl Iterator<Item = &Node> {
    spec["initContainers"].items().iter().chain(spec["containers"].items())
}

pub fn containers_mut(spec: &mut Node) -> &mut [Node] {
    spec.items_mut_at("containers")
}

pub fn all_containers_mut(spec: &mut Node) -> impl Iterator<Item = &mut Node> {
    let lists = spec.entries_mut().filter(|(key, _)| matches!(key.as_str(), "initContainers" | "containers"));
    lists.flat_map(|(_, containers)| containers.items_mut())
}

/// Whether an init container goes on running beside the others.
pub fn is_sidecar(init_container: &Node) -> bool {
    init_container["restartPolicy"].str() == "Always"
}

/// Whether the Pod gets devices through dynamic resource allocation, which hides their number.
pub fn has_claims(spec: &Node) -> bool {
    !spec["resourceClaims"].is_empty()
}

pub fn env_var(name: &str, value: impl Into<Node>) -> Node {
    map! { "name" => name, "value" => value.into() }
}

/// The entry that the process sees, which is the last of its name.
pub fn effective_env<'a>(container: &'a Node, name: &str) -> Option<&'a Node> {
    container["env"].items().iter().rfind(|entry| entry["name"].str() == name)
}

/// Whether two tolerations are the same, apart from how long they last.
pub fn is_same_toleration(left: &Node, right: &Node) -> bool {
    let takes_any_value = |toleration: &Node| toleration["operator"].str() == "Exists";
    takes_any_value(left) == takes_any_value(right)
        && ["key", "value", "effect"].iter().all(|field| left[*field].str() == right[*field].str())
}
