//! Telling a new spelling from a new value.

use crate::k8s::defaults::default_pull_policy;
use crate::k8s::digest::holds_quantities;
use crate::yaml::{Node, Value};

/// What the API server takes a field of a Pod to be when it is left out.
const DEFAULT_TEXTS: [(&str, &str); 7] = [
    ("protocol", "TCP"),
    ("dnsPolicy", "ClusterFirst"),
    ("schedulerName", "default-scheduler"),
    ("serviceAccountName", "default"),
    ("terminationMessagePath", "/dev/termination-log"),
    ("terminationMessagePolicy", "File"),
    ("operator", "Equal"),
];
const DEFAULT_NUMBERS: [(&str, i64); 2] = [("terminationGracePeriodSeconds", 30), ("defaultMode", 0o644)];
const FALSE_BY_DEFAULT: [&str; 8] =
    ["hostNetwork", "hostIPC", "hostPID", "readOnly", "optional", "stdin", "tty", "suspend"];
/// Other empty maps mean something, as `emptyDir: {}` does.
const NOTHING_WHEN_EMPTY: [&str; 9] = [
    "metadata",
    "labels",
    "annotations",
    "resources",
    "requests",
    "limits",
    "nodeSelector",
    "affinity",
    "securityContext",
];

/// The value in one spelling, without the fields that only repeat a default.
pub fn canonical(node: &Node) -> Node {
    match node.value() {
        Value::List(items) => Node::from_items(items.iter().map(canonical)),
        Value::Map(entries) => {
            let spelled = entries.iter().map(|(key, value)| (key.clone(), canonical_field(key, value)));
            Node::from_entries(spelled.filter(|(key, value)| !is_default(key, value, node)))
        }
        _ => node.clone(),
    }
}

fn canonical_field(key: &str, value: &Node) -> Node {
    let amount =
        |value: &Node| value.as_quantity().map_or_else(|| value.clone(), |amount| amount.nanos().to_string().into());
    match key {
        "sizeLimit" | "divisor" => amount(value),
        _ if holds_quantities(key) && value.is_map() => {
            Node::from_entries(value.entries().iter().map(|(name, value)| (name.clone(), amount(value))))
        }
        _ => canonical(value),
    }
}

fn is_default(key: &str, value: &Node, holder: &Node) -> bool {
    match value.value() {
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty() && NOTHING_WHEN_EMPTY.contains(&key),
        Value::Bool(flag) => !flag && FALSE_BY_DEFAULT.contains(&key),
        Value::Int(number) => DEFAULT_NUMBERS.contains(&(key, *number)),
        Value::Str(policy) if key == "imagePullPolicy" => policy == default_pull_policy(holder["image"].str()),
        Value::Str(text) => DEFAULT_TEXTS.contains(&(key, text)) || text.is_empty() && key == "value",
        _ => false,
    }
}
