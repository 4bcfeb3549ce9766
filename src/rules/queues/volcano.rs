//! Volcano's objects, and the PodGroup of the scheduler plugins.

use super::QueueKind;
use super::shapes::*;
use crate::base::words::excerpt;
use crate::cluster::{Inventory, Resource};
use crate::k8s::names::Syntax::DnsSubdomain;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::rules::constraint::Constraint::{AtMostOne, Fields, Is, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::resources::sound_amount;
use crate::rules::validator::Validator;
use crate::yaml::Node;

const GROUP: &str = "scheduling.volcano.sh";

pub static KINDS: &[QueueKind] = &[
    QueueKind { group: GROUP, kind: "Queue", versions: &["v1beta1"], shape: queue, rules: QUEUE },
    QueueKind { group: GROUP, kind: "PodGroup", versions: &["v1beta1"], shape: pod_group, rules: POD_GROUP },
    QueueKind {
        group: "scheduling.x-k8s.io",
        kind: "PodGroup",
        versions: &["v1alpha1"],
        shape: plain_pod_group,
        rules: &[],
    },
];

const QUEUE: Table =
    &[("spec", Fields(&[("parent", Is(DnsSubdomain)), (WHOLE, With(amounts))])), (WHOLE, With(hierarchy))];
const NETWORK: Table = &[("networkTopology", AtMostOne(&["highestTierAllowed", "highestTierName"]))];
const POD_GROUP: Table =
    &[("spec", Fields(&[("queue", Is(DnsSubdomain)), (WHOLE, Fields(NETWORK)), ("subGroupPolicy", Fields(NETWORK))]))];

fn queue(_: &str) -> Node {
    let node_groups = || {
        object! {
            "preferredDuringSchedulingIgnoredDuringExecution" => list_of(text()),
            "requiredDuringSchedulingIgnoredDuringExecution" => list_of(text()),
        }
    };
    let spec = object! {
        "affinity" => object! { "nodeGroupAffinity" => node_groups(), "nodeGroupAntiAffinity" => node_groups() },
        "capability" => map_of(quantity()),
        "dequeueStrategy" => with(one_of(&["fifo", "traverse"]), "default", "traverse"),
        "deserved" => map_of(quantity()),
        "extendClusters" => list_of(object! { "capacity" => map_of(quantity()), "name" => text(), "weight" => integer() }),
        "guarantee" => object! { "resource" => map_of(quantity()) },
        "parent" => text(),
        "priority" => at_least(0),
        "reclaimable" => flag(),
        "type" => text_up_to(253),
        // The webhook turns a weight of 0 into 1.
        "weight" => with(between(0, 65535), "default", 1),
    };
    object! { "spec" => spec }
}

fn pod_group(_: &str) -> Node {
    let network = || object! { "highestTierAllowed" => at_least(0), "highestTierName" => text_up_to(253), "mode" => one_of(&["hard", "soft"]) };
    let sub_group = object! {
        "labelSelector" => label_selector(),
        "matchLabelKeys" => list_of(text()),
        "minSubGroups" => at_least(0),
        "name" => text_up_to(253),
        "networkTopology" => network(),
        "subGroupSize" => at_least(1),
    };
    let spec = object! {
        "minMember" => at_least(0),
        "minResources" => map_of(quantity()),
        "minTaskMember" => map_of(integer()),
        "networkTopology" => network(),
        "priorityClassName" => text_up_to(253),
        "queue" => with(text(), "default", "default"),
        "subGroupPolicy" => list_of(sub_group),
    };
    object! { "spec" => spec }
}

fn plain_pod_group(_: &str) -> Node {
    object! { "spec" => object! { "minMember" => at_least(1), "minResources" => map_of(quantity()), "scheduleTimeoutSeconds" => integer() } }
}

fn guarantee(spec: &Node) -> &Node {
    &spec["guarantee"]["resource"]
}

fn deserved(spec: &Node) -> &Node {
    &spec["deserved"]
}

fn amounts(validator: &mut Validator, spec: &Node) {
    for (name, amount) in [&spec["capability"], deserved(spec), guarantee(spec)].into_iter().flat_map(Node::entries) {
        sound_amount(validator, name, amount);
    }
    for (name, amount) in guarantee(spec).entries() {
        if amount.as_quantity() > deserved(spec)[name.as_str()].as_quantity() {
            let cause = format!("the queue is guaranteed more `{}` than it deserves", excerpt(name));
            validator.refuse(amount, cause, "set at least as much under `deserved`");
        }
    }
    for (name, amount) in deserved(spec).entries() {
        if spec["capability"][name.as_str()].as_quantity().is_some_and(|most| amount.as_quantity() > Some(most)) {
            let cause = format!("the queue deserves more `{}` than its `capability`", excerpt(name));
            validator.refuse(amount, cause, "lower it, or raise the capability");
        }
    }
}

fn hierarchy(validator: &mut Validator, queue: &Node) {
    let (path, weights) =
        (&queue.annotations()["volcano.sh/hierarchy"], &queue.annotations()["volcano.sh/hierarchy-weights"]);
    let are_positive = weights.str().split('/').all(|weight| weight.parse().is_ok_and(|weight: f64| weight > 0.0));
    let is_sound = are_positive && path.str().split('/').count() == weights.str().split('/').count();
    if !is_sound && !weights.or(path).is_empty() {
        let help = "give `volcano.sh/hierarchy-weights` as in `1/2/2` for `root/science/vision`";
        validator.refuse(weights.or(path), "the hierarchy does not have one weight above 0 for each level", help);
    }
}

/// The webhook holds a queue against its parent, its further ancestors and its siblings.
pub fn check_family(validator: &mut Validator, inventory: &Inventory) {
    const MOST_DEPTH: usize = 5;
    let (spec, find) = (validator.spec(), |name: &Node| inventory.find(Resource::VOLCANO_QUEUE, "", name.str()));
    let has_parent = |spec: &Node| !matches!(spec["parent"].str(), "" | "root");
    let parent_of =
        |spec: &Node| if has_parent(spec) { find(&spec["parent"]).found().map(|own| &own["spec"]) } else { None };
    let written = &spec["parent"];
    if has_parent(spec) && find(written).is_absent() {
        let cause = format!("the cluster has no queue `{}`", excerpt(written.str()));
        return validator.refuse(written, cause, "name a queue that exists, or add it to the repo");
    }
    let ancestors: Vec<_> = std::iter::successors(parent_of(spec), |spec| parent_of(spec)).take(MOST_DEPTH).collect();
    if ancestors.len() == MOST_DEPTH {
        let cause = format!("the queue is its own ancestor, or lies over {MOST_DEPTH} levels deep");
        return validator.refuse(written, cause, "choose another parent");
    }
    for (name, amount) in spec["capability"].entries() {
        let mut bounds = ancestors.iter().filter_map(|spec| spec["capability"][name.as_str()].as_quantity());
        if let Some(most) = bounds.find(|most| !most.is_zero()).filter(|&most| amount.as_quantity() > Some(most)) {
            validator.refuse(
                amount,
                format!("this is above the {most} of a queue further up"),
                format!("use at most {most}"),
            );
        }
    }
    let Some(parent) = ancestors.first() else { return };
    for (field, share) in [("guarantee", guarantee as fn(&Node) -> &Node), ("deserved", deserved)] {
        let mut total = Resources::default();
        let children = inventory.list(Resource::VOLCANO_QUEUE, "").filter(|queue| queue["spec"]["parent"] == *written);
        children.for_each(|queue| total.add(&Resources::read(share(&queue["spec"]))));
        for (name, amount) in share(spec).entries() {
            let most = share(parent)[name.as_str()].as_quantity().unwrap_or(Quantity::ZERO);
            if let Some(sum) = total.get(name).filter(|&sum| sum > most) {
                let cause = format!(
                    "the children of `{}` have {sum} as their `{field}`, and it has {most}",
                    excerpt(written.str())
                );
                validator.refuse(amount, cause, "lower it, or raise the parent's");
            }
        }
    }
}
