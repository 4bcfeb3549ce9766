//! Naming the label or the resource that no node has, and the nearest one that some node does.

use std::collections::BTreeSet;

use super::fleet::Placement;
use crate::base::words;
use crate::cluster::{ClusterNode, selector};
use crate::yaml::Node;

const MOST_WORTH_LISTING: usize = 5;

/// The cause and the remedy, for a placement that selects no node.
pub fn of_placement(placement: &Placement, nodes: &[ClusterNode]) -> (String, Option<String>) {
    if let Some(name) = placement.node_name.as_ref().filter(|&name| nodes.iter().all(|node| node.name != *name)) {
        let nearest = words::closest(name, nodes.iter().map(|node| node.name.as_str()));
        return (format!("there is no node `{name}`"), nearest.map(|meant| format!("did you mean `{meant}`?")));
    }
    let labels = placement.labels.iter().flat_map(Node::entries).map(|(key, value)| (key.as_str(), vec![value.str()]));
    // With several terms, none holds, so the first is as good an example as any.
    let expressions = placement.terms[0]["matchExpressions"].items().iter().filter(|it| it["operator"].str() == "In");
    let listed = expressions.map(|it| (it["key"].str(), it["values"].items().iter().map(Node::str).collect()));
    let wanted: Vec<(&str, Vec<&str>)> = labels.chain(listed).collect();
    let has = |node: &ClusterNode, (key, values): &(&str, Vec<&str>)| {
        node.labels[*key].as_str().is_some_and(|it| values.contains(&it))
    };
    if let Some((key, values)) = wanted.iter().find(|label| !nodes.iter().any(|node| has(node, label))) {
        return of_label(key, values, nodes);
    }
    let by_labels = |node: &ClusterNode| placement.labels.iter().all(|labels| selector::includes(&node.labels, labels));
    if nodes.iter().any(by_labels) {
        if !placement.volumes.is_empty() {
            let claims = words::series(placement.volumes.iter().map(|(claim, _)| format!("`{claim}`")), "and");
            return (
                format!("no node that it selects reaches the volume of {claims}"),
                Some("use a volume in the nodes' zone".into()),
            );
        }
        return ("no node matches its node affinity".into(), Some("compare its terms with the nodes' labels".into()));
    }
    let pairs = placement.labels.iter().flat_map(Node::entries).map(|(key, value)| format!("`{key}={}`", value.str()));
    (format!("no node has {} together", words::series(pairs, "and")), Some("drop one of these labels".into()))
}

fn of_label(key: &str, values: &[&str], nodes: &[ClusterNode]) -> (String, Option<String>) {
    let written = words::one_of(values.iter().map(|value| format!("{key}={value}")));
    let real: BTreeSet<_> = nodes.iter().filter_map(|node| node.labels[key].as_str()).collect();
    let value = values.first().copied().unwrap_or_default();
    let nearest = match nearest(value, &real) {
        Some(value) => Some(format!("{key}={value}")),
        None => {
            let keys = nodes.iter().flat_map(|node| node.labels.entries()).map(|(key, _)| key.as_str());
            words::closest(key, keys.collect::<BTreeSet<_>>()).map(String::from)
        }
    };
    let Some(nearest) = nearest else {
        return (format!("no node has the label `{key}`"), Some("remove it, or label the nodes".into()));
    };
    let remedy = match real.len() {
        2..=MOST_WORTH_LISTING => format!("use {}", words::one_of(&real)),
        _ => format!("did you mean `{nearest}`?"),
    };
    (format!("no node has the label {written}; the nearest is `{nearest}`"), Some(remedy))
}

/// A value that holds the written one, as `NVIDIA-H100-80GB` holds `h100`, is nearer than any other.
fn nearest<'a>(written: &str, real: &BTreeSet<&'a str>) -> Option<&'a str> {
    let written = words::excerpt(written).to_lowercase();
    real.iter().copied().min_by_key(|value| {
        let value = value.to_lowercase();
        (!value.contains(&written), strsim::osa_distance(&written, &value))
    })
}

/// The remedy for a resource that none of a Pod's nodes offers.
pub fn of_resource(name: &str, nodes: &[ClusterNode]) -> String {
    let offers = nodes.iter().flat_map(|node| node.allocatable.iter()).filter(|(_, amount)| !amount.is_zero());
    let offered: BTreeSet<_> = offers.map(|(name, _)| name.as_str()).collect();
    match words::closest(name, offered) {
        Some(meant) if meant == name => "select the nodes that do".into(),
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("check the name `{name}`"),
    }
}
