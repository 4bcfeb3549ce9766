//! Finding Pods by their shape, in a kind of which muster knows nothing.

use super::parts::{CONTAINER_FIELDS, POD_FIELDS, pick, role_of_parts};
use super::roles::add_shared_memory;
use super::{embedded, wrapped};
use crate::base::diagnostic::rules;

use crate::base::words::excerpt;
use crate::config::Settings;
use crate::job::{Kind, Reading, Role, holds_placeholder, temper};
use crate::k8s::names::Syntax;
use crate::k8s::pod;
use crate::kinds;
use crate::yaml::{Node, Text, list, map};

rules! {
    /// muster does not know a kind, and has judged the Pods, containers and jobs that it found inside by their shape.
    ///
    /// It cannot tell how many of them run, so they take no room in a plan, and what it finds there is at most a
    /// warning. Declare the kind under `[[workloads]]` to have its Pods counted.
    JUDGED_BY_SHAPE = "judged-by-shape", Pitfall, Note;
}

/// HAMi gives a container with one of these a GPU, even if it asks for none.
const PARTS_OF_CARD: [&str; 3] = ["nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores"];

enum PartShape {
    Job(&'static Kind),
    /// It has the `metadata` that stands beside the spec.
    PodSpec(Node),
    Container,
    /// `resourceClaims` with no container beside them, for a Pod that the operator makes.
    Claims,
}

struct FoundPart {
    shape: PartShape,
    node: Node,
    /// The nearest name or key above it.
    name: Text,
}

/// Whether there is a job anywhere below `root`, or a Pod or a container with accelerators.
pub fn holds_workload(root: &Node, settings: &Settings) -> bool {
    !found_parts(root, settings).is_empty()
}

/// Whether a Pod spec asks for accelerators or claims devices. An amount that is yet to be filled in counts.
pub fn asks_for_accelerators(spec: &Node, settings: &Settings) -> bool {
    pod::has_claims(spec) || pod::all_containers(spec).any(|container| has_accelerators(container, settings))
}

/// Whether a container anywhere below `node` has an accelerator among its keys, even where none belongs.
pub fn has_container_meant_for_accelerators(node: &Node, settings: &Settings) -> bool {
    fn names_one(node: &Node, settings: &Settings) -> bool {
        node.entries().iter().any(|(key, value)| {
            let is_none = !value.exists() || value.as_quantity().is_some_and(|it| it.is_zero());
            !is_none && settings.accelerators.includes(key.as_str()) || names_one(value, settings)
        })
    }
    if node["image"].as_str().is_some() {
        return names_one(node, settings);
    }
    node.children().any(|value| has_container_meant_for_accelerators(value, settings))
}

/// Whether a Pod spec asks for a share of a GPU's memory or cores, which no node lists among its resources.
pub fn asks_for_part_of_card(spec: &Node) -> bool {
    pod::all_containers(spec).any(|container| asks_for(container, |name| PARTS_OF_CARD.contains(&name)))
}

fn has_accelerators(container: &Node, settings: &Settings) -> bool {
    asks_for(container, |name| settings.accelerators.includes(name) || PARTS_OF_CARD.contains(&name))
}

fn asks_for(container: &Node, is_meant: impl Fn(&str) -> bool) -> bool {
    let mut amounts = ["limits", "requests"].into_iter().flat_map(|side| resources_of(container)[side].entries());
    amounts.any(|(name, amount)| {
        is_meant(name) && amount.as_quantity().map_or_else(|| holds_placeholder(amount.str()), |it| !it.is_zero())
    })
}

/// Tekton has a name of its own for them.
fn resources_of(container: &Node) -> &Node {
    container["resources"].or(&container["computeResources"])
}

fn found_parts(root: &Node, settings: &Settings) -> Vec<FoundPart> {
    let mut found = Vec::new();
    for (key, value) in root.entries().iter().filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")) {
        search(value, &Node::NULL, key, settings, &mut found);
    }
    found
}

fn search(node: &Node, parent: &Node, name: &str, settings: &Settings, found: &mut Vec<FoundPart>) {
    if let Some(text) = node.as_str() {
        // An Argo Workflow holds the objects that it creates as text.
        if text.contains("apiVersion:") && text.contains("\nspec:") {
            embedded::objects(node).iter().for_each(|object| search(object, parent, name, settings, found));
        }
        return;
    }
    let name = node["name"].as_str().filter(|own| !own.is_empty() && !holds_placeholder(own)).unwrap_or(name);
    if let Some(shape) = shape_of(node, parent, settings) {
        found.push(FoundPart { shape, node: node.clone(), name: name.into() });
        return;
    }
    for item in node.items() {
        search(item, parent, name, settings, found);
    }
    for (key, value) in node.entries() {
        let is_telling = !node["name"].exists() && !matches!(key.as_str(), "spec" | "template" | "container");
        search(value, node, if is_telling { key } else { name }, settings, found);
    }
}

fn shape_of(node: &Node, parent: &Node, settings: &Settings) -> Option<PartShape> {
    if node["containers"].is_list() && asks_for_accelerators(node, settings) {
        return Some(PartShape::PodSpec(pick(&parent["metadata"], "labels annotations")));
    }
    if has_accelerators(node, settings) {
        return Some(PartShape::Container);
    }
    let names_claim = |claim: &Node| claim["resourceClaimTemplateName"].exists() || claim["resourceClaimName"].exists();
    if node["resourceClaims"].items().iter().any(names_claim) {
        return Some(PartShape::Claims);
    }
    // A plain Job counts only by its Pod spec, since many are chores.
    let kind = node.get("apiVersion").and_then(|version| kinds::find(version.str(), node.kind(), settings));
    kind.filter(|kind| !kind.is_built_in() && node["spec"].is_map()).map(PartShape::Job)
}

pub fn read(reading: &mut Reading) -> Vec<Role> {
    let root = reading.root;
    let message = format!("muster does not know {}, so it judges the Pods inside by their shape", excerpt(root.kind()));
    let help = "to have them counted, declare the kind under `[[workloads]]` in muster.toml";
    reading.findings.report(&JUDGED_BY_SHAPE, &root["kind"], message, help).once_per_kind();
    let (before, mut roles) = (reading.findings.count(), Vec::new());
    for FoundPart { shape, mut node, name } in found_parts(root, reading.settings) {
        match shape {
            PartShape::Job(kind) => {
                if node.name().is_empty() || holds_placeholder(node.name()) {
                    node["metadata"].set("name", "job");
                }
                roles.extend(wrapped::roles_of(kind, &node, reading).unwrap_or_default());
            }
            PartShape::PodSpec(metadata) => {
                let mut spec = pick(&node, POD_FIELDS);
                pod::all_containers_mut(&mut spec).for_each(|it| *it = as_container(it));
                let mut role = role_of_parts(&name, &node, metadata, spec, reading.findings);
                // A kind whose containers are not Kubernetes' own has its own way to give them volumes.
                if node["containers"]
                    .items()
                    .iter()
                    .any(|container| !container["name"].exists() || container["volumes"].exists())
                {
                    role.iter_mut().for_each(|role| add_shared_memory(&mut role.template));
                }
                roles.extend(role);
            }
            PartShape::Claims => {
                let uses = node["resourceClaims"].items().iter().map(|claim| pick(claim, "name"));
                let container = map! { "resources" => map! { "claims" => Node::from_items(uses) } };
                let spec = map! { "resourceClaims" => &node["resourceClaims"], "containers" => list![container] };
                roles.extend(role_of_parts(&name, &node, Node::NULL, spec, reading.findings));
            }
            PartShape::Container => {
                let spec = map! { "containers" => list![as_container(&node)] };
                let mut role = role_of_parts(&name, &node, Node::NULL, spec, reading.findings);
                // The Pod around it is not in sight, and may well have some.
                role.iter_mut().for_each(|role| add_shared_memory(&mut role.template));
                roles.extend(role);
            }
        }
    }
    temper(reading.findings, before);
    roles
}

/// Many kinds use a container's field names for values of their own, so only those of the usual type count.
fn as_container(node: &Node) -> Node {
    let mut container = pick(node, CONTAINER_FIELDS);
    container.entry_list().retain(|(key, value)| match key.as_str() {
        "name" | "image" | "imagePullPolicy" | "workingDir" => value.as_str().is_some(),
        "command" | "args" => value.is_list(),
        "env" | "volumeMounts" => value.is_list() && value.items().iter().all(|item| item["name"].exists()),
        "envFrom" | "resources" => true,
        _ => node["image"].as_str().is_some(),
    });
    container
        .set("resources", resources_of(node).non_empty().map(|resources| pick(resources, "limits requests claims")));
    if !Syntax::DnsLabel.accepts(node["name"].str()) {
        container.remove("name");
    }
    container
}
