//! muster's own snapshot format: sorted JSON with one object to a line, so that a refresh is a small diff.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::LabelSchema;
use super::{ClusterNode, ClusterPod, Snapshot};
use crate::config::KubernetesVersion;
use crate::yaml::{Node, Text};

/// The first key of a snapshot, whose value is the [`VERSION`]. With no `kind`, no tool takes it for a manifest.
pub const MARK: &str = "musterSnapshot";
pub const VERSION: i64 = 1;

type Objects = Vec<serde_json::Map<String, serde_json::Value>>;

/// A cluster at one moment, as `muster snapshot` writes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SnapshotFile {
    /// The version of this format, 1.
    #[serde(rename = "musterSnapshot")]
    _version: u32,
    /// When the cluster was read, in RFC 3339 form.
    #[schemars(with = "Option<String>")]
    pub(super) taken_at: Option<Timestamp>,
    pub(super) kubernetes_version: Option<KubernetesVersion>,
    /// Each served job kind as `group/version/Kind`. Unknown if absent.
    #[schemars(with = "Option<Vec<String>>")]
    pub(super) served_kinds: Option<Vec<Text>>,
    /// The resources that the user was not allowed to list.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub(super) forbidden: Vec<Text>,
    /// The `host:port` of the `tf-job-dashboard` endpoint, by namespace.
    #[serde(default)]
    #[schemars(with = "LabelSchema")]
    pub(super) dashboards: BTreeMap<Text, Text>,
    /// Namespaces, classes, quotas, claims and queues, by kind. A kind that is absent is unknown.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Objects>")]
    pub(super) objects: BTreeMap<Text, Vec<Node>>,
    pub(super) nodes: Vec<ClusterNode>,
    /// The operators' job objects, cut down to sizes and status.
    #[serde(default)]
    #[schemars(with = "Objects")]
    pub(super) jobs: Vec<Node>,
    #[serde(default)]
    pub(super) pods: Vec<ClusterPod>,
}

impl Snapshot {
    pub fn to_file(&self) -> String {
        let mut fields = vec![field(MARK, &json(&VERSION))];
        fields.extend(self.taken.map(|taken| field("takenAt", &json(&taken))));
        fields.extend(self.version.map(|version| field("kubernetesVersion", &json(&version.to_string()))));
        fields.extend(self.served_kinds.as_ref().map(|kinds| field("servedKinds", &list(kinds))));
        let objects = self.objects.iter().map(|(resource, objects)| field(resource.key(), &list(objects)));
        fields.extend([
            field("forbidden", &list(&self.forbidden)),
            field("dashboards", &json(&self.dashboards)),
            field("objects", &lines('{', objects, '}')),
            field("nodes", &list(&self.nodes)),
            field("jobs", &list(&self.jobs)),
            field("pods", &list(&self.pods)),
        ]);
        lines('{', fields, '}') + "\n"
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn field(name: &str, value: &str) -> String {
    format!("\"{name}\": {value}")
}

fn list(items: &[impl Serialize]) -> String {
    lines('[', items.iter().map(json), ']')
}

fn lines(open: char, parts: impl IntoIterator<Item = String>, close: char) -> String {
    let mut text = String::from(open);
    for part in parts {
        text.extend([if text.len() == 1 { "\n" } else { ",\n" }, &part]);
    }
    if text.len() > 1 {
        text.push('\n');
    }
    text.push(close);
    text
}
