//! The objects that a binding gives its policy as `params`.

use std::collections::HashSet;

use super::AdmissionRequest;
use crate::cluster::selector::selects;
use crate::cluster::{Inventory, Resource};
use crate::k8s::cel::Halt;
use crate::yaml::{Node, text};

/// In a snapshot, a binding's `status` has its params under this key, beside the `paramKind` and the `paramRef` that
/// they were listed for.
pub const CAPTURED_PARAMS: &str = "params";

pub fn is_of_kind(object: &Node, param_kind: &Node) -> bool {
    (object.kind(), object.group()) == (param_kind.kind(), param_kind.group())
}

/// Whether a `paramRef` picks the object, wherever that is.
pub fn names(reference: &Node, object: &Node) -> bool {
    match reference["name"].non_empty() {
        Some(name) => name.str() == object.name(),
        None => selects(&reference["selector"], object.labels()),
    }
}

/// The params of one run of a policy, or why they cannot be had.
pub type Params<'a> = Result<&'a Node, Halt>;

/// A policy whose `paramKind` is `kind` runs once for each of these. `written` are the repo's objects of that kind.
pub fn of<'a>(kind: &Node, written: &'a [Node], binding: &'a Node, request: &AdmissionRequest<'a>) -> Vec<Params<'a>> {
    let (reference, status) = (&binding["spec"]["paramRef"], &binding["status"]);
    // The server takes the request for a Namespace to be in that namespace.
    let own = if request.plural == "namespaces" { request.name } else { request.namespace };
    match (Resource::of(kind).map(|resource| resource.namespaced), reference["namespace"].is_empty()) {
        (Some(false), false) => {
            return vec![Err(Halt::Error(text!("its binding names a namespace for a cluster-wide {}", kind.kind())))];
        }
        (Some(true), true) if own.is_empty() => {
            return vec![Err(Halt::Error(text!("its binding names no namespace in which to find a {}", kind.kind())))];
        }
        _ => {}
    }
    let namespace = reference["namespace"].non_empty().map_or(own, Node::str);
    // One that names no namespace is cluster-wide, or goes where the sync sends it.
    let is_near = |object: &&Node| object.namespace() == namespace || object.namespace().is_empty();
    let mut found: Vec<&Node> = Vec::new();
    let mut seen = HashSet::new();
    // An object of the repo takes the place of its namesake in the snapshot, even if it is no longer selected.
    for object in
        written.iter().rev().chain(status[CAPTURED_PARAMS].items()).filter(|own| is_of_kind(own, kind)).filter(is_near)
    {
        if seen.insert(object.name()) && names(reference, object) {
            found.push(object);
        }
    }
    let is_settled = !found.is_empty() && reference["name"].exists()
        || status["paramKind"] == *kind && status["paramRef"] == *reference
        || is_known_to_be_all(request.inventory, kind, reference, namespace);
    let mut all: Vec<Params<'a>> = found.into_iter().map(Ok).collect();
    if !is_settled {
        all.push(Err(Halt::Unknown(text!("takes a {} as params, which the snapshot does not show", kind.kind()))));
    } else if all.is_empty() && reference["parameterNotFoundAction"].str() == "Deny" {
        all.push(Err(Halt::Error(text!("its binding finds no {} to be its params", kind.kind()))));
    }
    all
}

/// With no snapshot, the repo stands for the cluster. A snapshot knows at least the names of ConfigMaps.
fn is_known_to_be_all(inventory: &Inventory, kind: &Node, reference: &Node, namespace: &str) -> bool {
    let is_absent = |resource| inventory.find(resource, namespace, reference["name"].str()).is_absent();
    inventory.snapshot.is_none() || reference["name"].exists() && Resource::of(kind).is_some_and(is_absent)
}
