//! An object of a built-in kind as the API server holds it once it has decoded it into its Go type.
//!
//! Defaults are filled in, zero values are gone, and quantities are canonical strings.

mod kinds;

use crate::k8s::quantity::Quantity;
use crate::k8s::schema::built_in;
use crate::yaml::{Node, Text, Value};

/// An annotation with this and a container's name gives that container an AppArmor profile.
pub const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";

#[derive(Clone, Copy)]
enum Fill {
    Text(&'static str),
    Number(i64),
    Flag(bool),
    EmptyMap,
}

type Fills = &'static [(&'static str, Fill)];

/// The fields that Go holds by value, so that `false` or `0` in one is the same as nothing.
const PLAIN_FIELDS: [&str; 20] = [
    "failureThreshold",
    "globalDefault",
    "healthCheckNodePort",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodePort",
    "paused",
    "periodSeconds",
    "publishNotReadyAddresses",
    "readOnly",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "targetPort",
    "timeoutSeconds",
    "tty",
];
/// Go holds these strings by pointer, so an empty one stays.
const MAY_BE_EMPTY: [&str; 2] = ["storageClassName", "runtimeClassName"];
/// The maps whose keys are the user's own.
const TEXT_MAPS: [&str; 9] = [
    "labels",
    "annotations",
    "nodeSelector",
    "matchLabels",
    "data",
    "stringData",
    "binaryData",
    "parameters",
    "volumeAttributes",
];
const AMOUNT_MAPS: [&str; 10] =
    ["limits", "requests", "overhead", "podFixed", "hard", "capacity", "max", "min", "default", "defaultRequest"];

const VOLUME_MODE: (&str, Fill) = ("volumeMode", Fill::Text("Filesystem"));

const POD_SPEC: Fills = &[
    ("dnsPolicy", Fill::Text("ClusterFirst")),
    ("restartPolicy", Fill::Text("Always")),
    ("schedulerName", Fill::Text("default-scheduler")),
    ("securityContext", Fill::EmptyMap),
    ("terminationGracePeriodSeconds", Fill::Number(30)),
];

/// The defaults of a map, by the field that holds it.
fn fills(field: &str) -> Fills {
    match field {
        "containers" | "initContainers" => &[
            ("resources", Fill::EmptyMap),
            ("terminationMessagePath", Fill::Text("/dev/termination-log")),
            ("terminationMessagePolicy", Fill::Text("File")),
        ],
        "exactly" | "firstAvailable" => &[("allocationMode", Fill::Text("ExactCount"))],
        "ports" => &[("protocol", Fill::Text("TCP"))],
        "livenessProbe" | "readinessProbe" | "startupProbe" => &[
            ("failureThreshold", Fill::Number(3)),
            ("periodSeconds", Fill::Number(10)),
            ("successThreshold", Fill::Number(1)),
            ("timeoutSeconds", Fill::Number(1)),
        ],
        "httpGet" => &[("path", Fill::Text("/")), ("scheme", Fill::Text("HTTP"))],
        "grpc" => &[("service", Fill::Text(""))],
        "fieldRef" => &[("apiVersion", Fill::Text("v1"))],
        "resourceFieldRef" => &[("divisor", Fill::Text("0"))],
        "serviceAccountToken" => &[("expirationSeconds", Fill::Number(3600))],
        "onPodConditions" => &[("status", Fill::Text("True"))],
        "hostPath" => &[("type", Fill::Text(""))],
        "template" | "jobTemplate" | "volumeClaimTemplate" => &[("metadata", Fill::EmptyMap)],
        _ => &[],
    }
}

/// Whether [`decode`] knows the object's kind.
pub fn is_built_in(object: &Node) -> bool {
    let (api_version, kind) = (object["apiVersion"].str(), object.kind());
    built_in::position(api_version, kind).is_some() || (api_version, kind) == ("v1", "ReplicationController")
}

pub fn decode(object: &mut Node) {
    normalize("", object);
    kinds::complete(object);
}

/// `field` holds `node`, or the list that it is an item of.
fn normalize(field: &str, node: &mut Node) {
    if is_settled(field, node) {
        return;
    }
    if node.is_list() {
        return node.items_mut().iter_mut().for_each(|item| normalize(field, item));
    }
    if AMOUNT_MAPS.contains(&field) && node.entries().iter().all(|(_, amount)| amount.as_quantity().is_some()) {
        return node.entries_mut().for_each(|(_, amount)| canonicalize(amount));
    }
    node.entry_list().retain_mut(|(key, value)| {
        match value.value() {
            Value::List(_) | Value::Map(_) => normalize(key, value),
            _ if matches!(
                (field, key.as_str()),
                (_, "averageValue" | "divisor" | "sizeLimit") | ("target", "value")
            ) =>
            {
                canonicalize(value)
            }
            _ => {}
        }
        !is_zero(field, key, value)
    });
    fill(node, fills(field));
    match field {
        "containers" | "initContainers" => {
            let policy = default_pull_policy(node.get("image").map_or("", Node::str));
            node.set_default("imagePullPolicy", policy);
        }
        "exactly" | "firstAvailable" if node["allocationMode"].str() == "ExactCount" => node.set_default("count", 1),
        "volumeClaimTemplate" | "volumeClaimTemplates" => fill(&mut node["spec"], &[VOLUME_MODE]),
        "volumes" if node.entries().len() == 1 => node.set("emptyDir", Node::empty_map()),
        "volumes" => {
            let sources = node.entries_mut();
            let files =
                sources.filter(|(key, _)| matches!(key.as_str(), "configMap" | "downwardAPI" | "projected" | "secret"));
            files.for_each(|(_, source)| source.set_default("defaultMode", 0o644));
        }
        "spec" if node.get("containers").is_some() => {
            fill(node, POD_SPEC);
            let account = node.get("serviceAccountName").or(node.get("serviceAccount")).cloned();
            node.set("serviceAccountName", account.clone());
            node.set("serviceAccount", account);
        }
        _ => {}
    }
}

/// Whether a value has nothing to drop or fill in. Most of a Pod is like that, and left alone it
/// stays shared with its template.
fn is_settled(field: &str, node: &Node) -> bool {
    let is_plain = |map: &Node| {
        map.entries().iter().all(|(key, value)| match value.value() {
            Value::Str(text) => !text.is_empty(),
            Value::List(_) | Value::Map(_) => false,
            _ => !is_zero(field, key, value),
        })
    };
    match field {
        "env" | "ownerReferences" | "persistentVolumeClaim" | "securityContext" | "tolerations" | "volumeMounts" => {
            is_plain(node) && node.items().iter().all(is_plain)
        }
        _ if node.is_map() => TEXT_MAPS.contains(&field),
        _ => !node[0].is_map(),
    }
}

fn is_zero(holder: &str, key: &str, value: &Node) -> bool {
    match value.value() {
        Value::Null => true,
        Value::Bool(false) | Value::Int(0) => PLAIN_FIELDS.contains(&key) && holder != "csi",
        Value::Str(text) => text.is_empty() && !MAY_BE_EMPTY.contains(&key),
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty() && (TEXT_MAPS.contains(&key) || AMOUNT_MAPS.contains(&key)),
        _ => false,
    }
}

fn fill(node: &mut Node, fills: Fills) {
    for &(key, fill) in fills {
        if node.get(key).is_none() {
            let value = match fill {
                Fill::Text(text) => Text::new_static(text).into(),
                Fill::Number(number) => number.into(),
                Fill::Flag(flag) => flag.into(),
                Fill::EmptyMap => Node::empty_map(),
            };
            node.entry_list().push((Text::new_static(key), value));
        }
    }
}

/// The server also rounds an amount up to thousandths, and keeps the form `1e3`.
fn canonicalize(amount: &mut Node) {
    if amount.str().bytes().any(|byte| byte == b'e') {
        return;
    }
    let Some(quantity) = amount.as_quantity() else { return };
    let is_exact = quantity.nanos() % 1_000_000 == 0;
    let rounded = if is_exact { Some(quantity) } else { Quantity::parse(&format!("{}m", quantity.millis())) };
    *amount = Node::from(rounded).located(&*amount);
}

pub fn default_pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    if tag.map_or(digest.is_empty(), |tag| tag == "latest") { "Always" } else { "IfNotPresent" }
}
