//! Kinds that hold no whole Pod template. Their operators put each Pod together from parts, and so does muster.

use super::roles::{add_volumes, role_of};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::{Dormant, Role, Update};
use crate::k8s::pod;
use crate::yaml::{Node, map};

/// What a kind needs beyond its entry in `built-in.toml`.
pub struct Assembler {
    pub read: fn(&Node, &mut Findings) -> Assembly,
    /// Takes the keys of an edited field, from `spec` on.
    pub on_update: fn(&[&str]) -> Update,
    /// Takes the old and the new object too. See `Operator::refuses_update`.
    pub refuses_update: fn([&Node; 2], &[&str]) -> bool,
    /// See `Operator::restarts_for_metadata`.
    pub restarts_for_metadata: fn(&str, &str) -> bool,
}

impl Assembler {
    pub const fn new(read: fn(&Node, &mut Findings) -> Assembly, on_update: fn(&[&str]) -> Update) -> Self {
        Self { read, on_update, refuses_update: |_, _| false, restarts_for_metadata: |_, _| false }
    }
}

#[derive(Default)]
pub struct Assembly {
    pub roles: Vec<Role>,
    /// Why these may not be all of its Pods.
    pub unknown_pods: Option<String>,
    pub dormant: Option<Dormant>,
    /// It takes the place of the kind's, where the object chooses how edits are carried out.
    pub on_update: Option<fn(&[&str]) -> Update>,
}

pub const CONTAINER_FIELDS: &str = "name image imagePullPolicy command args workingDir env envFrom ports resources \
    volumeMounts lifecycle securityContext";
pub const POD_FIELDS: &str = "containers initContainers volumes nodeSelector nodeName affinity tolerations \
    topologySpreadConstraints schedulerName priorityClassName runtimeClassName serviceAccountName securityContext \
    imagePullSecrets hostNetwork hostIPC hostPID hostAliases dnsPolicy dnsConfig enableServiceLinks resourceClaims \
    shareProcessNamespace terminationGracePeriodSeconds";

/// A map of those of the `fields` that `node` has, in the place of `node`.
pub fn pick(node: &Node, fields: &str) -> Node {
    let kept = node.entries().iter().filter(|(key, _)| fields.split(' ').any(|field| field == key));
    Node::from_entries(kept.cloned()).located(node)
}

/// Puts the container called `name` first, and adds it if there is none.
pub fn main_container<'s>(spec: &'s mut Node, name: &str) -> &'s mut Node {
    let containers = spec["containers"].item_list();
    let written = containers.iter().position(|container| container["name"].str() == name);
    let main = written.map_or_else(|| map! { "name" => name }, |at| containers.remove(at));
    containers.insert(0, main);
    &mut containers[0]
}

/// A role of one Pod, whose operator supplies any name, image or volume that `spec` lacks.
pub fn role_of_parts(name: &str, at: &Node, metadata: Node, mut spec: Node, findings: &mut Findings) -> Option<Role> {
    for (position, container) in pod::all_containers_mut(&mut spec).enumerate().filter(|(_, it)| it.is_map()) {
        container.set_default("name", format!("container-{position}"));
        container.set_default("image", "unknown");
        // KServe and Knative complete a probe, so one that looks broken may be fine.
        container.entry_list().retain(|(key, _)| !key.ends_with("Probe"));
    }
    let mounts = pod::all_containers(&spec).flat_map(|container| container["volumeMounts"].items());
    let mounted: Vec<_> = mounts.filter_map(|mount| mount["name"].as_str().map(String::from)).collect();
    let mut template = map! { "metadata" => metadata, "spec" => spec };
    add_volumes(&mut template, mounted.iter().map(String::as_str));
    let role = findings.within(at, |findings| role_of(name, &template, findings))?;
    Some(Role { span: at.span(), ..role })
}
