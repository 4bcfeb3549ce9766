//! `[[workloads]]`: where a kind that muster does not expand keeps its Pod templates and its counts.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::yaml::Node;

/// A kind whose Pod templates muster judges, fits and plans. Its objects are delivered as they are written.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WorkloadKind {
    /// The API group, such as `example.com`.
    pub group: String,
    /// The version to inspect. The default is every version.
    pub version: Option<String>,
    /// The `kind` of its objects.
    pub kind: String,
    /// Where its Pod templates are.
    #[serde(default)]
    pub roles: Vec<WorkloadRole>,
    /// A list whose items each hold a whole object under `template`, as the components of an AppWrapper do.
    pub wraps: Option<FieldPath>,
    /// The field that holds the whole job back when it is true.
    pub suspend: Option<FieldPath>,
    /// Labels that tell its Pods on a cluster. `{name}` is the job's name, and a final `*` is a generated suffix.
    #[serde(default)]
    pub pod_labels: BTreeMap<String, String>,
    /// Whether each Pod is of use without the others, so that the job can start when one fits.
    #[serde(default)]
    pub independent_pods: bool,
    /// Whether its jobs finish by themselves. `on-edit = "auto"` replaces those, and updates all others.
    #[serde(default)]
    pub runs_to_an_end: bool,
    /// Whether each replica serves alone, so that a queue too admits them one by one.
    #[serde(default)]
    pub independent_replicas: bool,
    /// The field that holds the labels of its Pods, such as `spec.selector.matchLabels`.
    pub pod_selector: Option<FieldPath>,
    /// Whether only those of its objects count that ask for accelerators.
    #[serde(default)]
    pub needs_accelerators: bool,
    /// Whether its objects keep their names under `on-edit = "replace"` too.
    #[serde(default)]
    pub never_renamed: bool,
    /// Whether the operator mounts memory at `/dev/shm` itself.
    #[serde(default)]
    pub shared_memory: bool,
    /// The names of volumes that the operator adds, which containers may mount.
    #[serde(default)]
    pub added_volumes: Vec<String>,
    /// The prefixes of all the environment variables that the operator adds. By default it may add any.
    pub added_variables: Option<Vec<String>>,
    /// A list of claim templates, each of which gives every Pod a volume.
    pub claim_templates: Option<FieldPath>,
    /// What the operator does when a Pod template of a running job is edited.
    pub template_edits: Option<TemplateEdits>,
}

/// One Pod template, or with `each` one for every item of a list or a map.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WorkloadRole {
    /// A list or a map with a role in each item. The other paths then start at the item.
    pub each: Option<FieldPath>,
    /// What reports call the role. The default is the item's key in a map, else `worker`.
    pub name: Option<String>,
    /// The field that holds the role's name.
    pub name_from: Option<FieldPath>,
    /// The Pod template, which has `metadata` and `spec`.
    pub template: FieldPath,
    /// A Pod template that the first Pod of each replica has instead, if it is set.
    pub leader_template: Option<FieldPath>,
    /// The field that holds the number of replicas.
    pub replicas: Option<FieldPath>,
    /// The number of replicas when that field is not set. The default is 1.
    pub default_replicas: Option<u32>,
    /// A field to which the operator raises the number of replicas.
    pub min_replicas: Option<FieldPath>,
    /// A field to which the operator lowers the number of replicas.
    pub max_replicas: Option<FieldPath>,
    /// The field that holds the number of Pods in each replica.
    pub pods_per_replica: Option<FieldPath>,
    /// The field that leaves the role with no Pod when it is true.
    pub suspend: Option<FieldPath>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TemplateEdits {
    /// The next run has the new template, which is all that an edit is meant to do.
    NextRun,
    /// It replaces the Pods.
    Restart,
    /// The running Pods keep the old template.
    Ignored,
    /// It refuses the edit.
    Refused,
}

/// Keys joined by dots, such as `spec.workers.template`. A key may end in a position, as in `tasks[0]`.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct FieldPath(pub String);

impl FieldPath {
    /// Gives null if there is nothing at the path. The path `.` leads to `root` itself.
    pub fn find<'a>(&self, root: &'a Node) -> &'a Node {
        self.0.split('.').filter(|step| !step.is_empty()).fold(root, |node, step| {
            let indexed = step.strip_suffix(']').and_then(|step| step.split_once('['));
            match indexed.and_then(|(key, index)| Some((key, index.parse::<usize>().ok()?))) {
                Some((key, index)) => &node[key][index],
                None => &node[step],
            }
        })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
