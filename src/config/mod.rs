//! Settings: `muster.toml`, one of its `[env.NAME]` overlays, and then the flags.

mod accelerators;
mod choices;
mod file;
mod sources;
mod values;
mod workloads;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

pub use accelerators::Accelerators;
pub use choices::{Age, Backend, Emit, KubernetesVersion, OnEdit, QueuePlugin, RuleLevel, RuleSelector};
pub use file::{FILE_NAME, SettingsFile, levels_to_settings, toml_failure};
pub use sources::{BuildSource, ChartSource, Placeholders};
pub use workloads::{FieldPath, TemplateEdits, WorkloadKind, WorkloadRole};

use crate::base::diagnostic::{Group, Rule, Severity};
use crate::yaml::{Text, Untyped};

/// The settings of a repo. Every key is optional, and flags win over the file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SettingsTable {
    /// The version of this file's format, 1 or 2. With 2, a chart source gets the release name of its Argo CD app, and
    /// its `set` keeps the types of its values. With 1, muster stops where that would change what it has delivered.
    version: Option<u32>,
    /// Files and folders to read when the command line names none.
    pub paths: Vec<PathBuf>,
    /// Patterns, as in `.gitignore`, that a walk leaves out.
    pub exclude: Vec<String>,
    /// Patterns, as in `.gitignore`, for files to read although their names do not end in `.yaml`, `.yml` or `.json`.
    pub include: Vec<String>,
    /// Kustomizations and charts to build. They are applied together with `paths`.
    #[schemars(with = "Vec<sources::SourceTable>")]
    pub sources: Vec<BuildSource>,
    /// Files and folders that define the Argo CD and Flux apps which, with their children, go to this env's cluster.
    pub apps: Vec<PathBuf>,
    /// The addresses by which apps name this repo. The default is those of its Git remotes.
    pub repo_urls: Vec<String>,
    /// Values files for the charts that `check` and `plan` find by themselves, by the folder of the chart.
    pub chart_values: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// Values for `$NAME` and `${NAME}`. They win over those of `var-files`.
    #[schemars(with = "values::ValueTable")]
    pub vars: values::VariableValues,
    /// Files of `NAME=value` lines. A later one wins over an earlier one.
    pub var_files: Vec<PathBuf>,
    /// What `check` and `plan` do about a placeholder that has no value.
    pub placeholders: Placeholders,
    /// Have `check` and `plan` judge each file alone, as in a catalogue of alternatives.
    pub each_file: bool,
    /// The folder that `render` writes, in place of standard output.
    pub out: Option<PathBuf>,
    /// The cluster snapshot to size against.
    pub snapshot: Option<PathBuf>,
    /// Warn when the snapshot is older than this, such as `36h` or `14d`. The default is 7 days.
    pub snapshot_max_age: Age,
    /// The namespace of objects that name none.
    pub namespace: Option<String>,
    /// The gang scheduling back end.
    pub gang: Backend,
    /// What `render` writes: the operator's objects, or the job objects themselves.
    pub emit: Option<Emit>,
    /// What an edit does to a job object: `update` keeps its name, `replace` makes a new job and prunes the old one, and
    /// `auto` replaces only the jobs that run to an end.
    pub on_edit: OnEdit,
    /// Rules and rule groups to silence.
    pub allow: Vec<RuleSelector>,
    /// Make `check` fail on warnings.
    pub deny_warnings: bool,
    /// Fail when an automatic job has no current entry in `muster.lock`.
    pub locked: bool,
    /// Files and folders of CustomResourceDefinitions that replace the built-in schemas.
    pub crds: Vec<PathBuf>,
    /// Files and folders of admission policies, with their bindings, params and Namespaces. They are never delivered.
    pub policies: Vec<PathBuf>,
    /// The cluster's version, such as `1.33`. The default is the snapshot's, else 1.34.
    pub kubernetes_version: Option<KubernetesVersion>,
    /// The resources that count as GPUs. A name that ends in `*` is a prefix.
    pub accelerators: Accelerators,
    /// The plugin with which the Volcano scheduler shares the cluster among queues.
    pub volcano_queue_plugin: QueuePlugin,
    /// The level of a rule or a rule group.
    pub rules: BTreeMap<RuleSelector, RuleLevel>,
    /// Values for `*.yaml.j2` templates.
    #[schemars(with = "values::ValueTable")]
    pub values: values::TemplateValues,
    pub operator: OperatorSettings,
    pub dfjob: DfJobSettings,
    pub status: StatusSettings,
    /// Node pools that an autoscaler can grow, even from zero.
    pub pools: Vec<Pool>,
    /// Kinds of your own operators, with the places of their Pod templates and counts.
    pub workloads: Vec<WorkloadKind>,
    /// Overlays, one per cluster, chosen with `--env`.
    env: BTreeMap<String, SettingsTable>,
}

/// The settings of one env: its table laid over the top level, with paths that start at the working directory.
/// Beside the table, it says only which file and which env that came from.
#[derive(Default)]
pub struct Settings {
    table: SettingsTable,
    /// The folder of `muster.toml`, where its patterns and the lock lie. It is empty for the working directory.
    pub root: PathBuf,
    /// It is `None` for the top level.
    pub env_name: Option<String>,
}

impl Deref for Settings {
    type Target = SettingsTable;

    fn deref(&self) -> &SettingsTable {
        &self.table
    }
}

impl DerefMut for Settings {
    fn deref_mut(&mut self) -> &mut SettingsTable {
        &mut self.table
    }
}

/// The operators' start-up settings that change what they make. Setting one restarts the jobs that use it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct OperatorSettings {
    /// The image of the container in which PyTorch workers wait for their master.
    pub init_image: Option<String>,
    /// How many times that container looks for the master, two seconds apart.
    pub init_tries: Option<u32>,
    /// The image that gives an MPIJob v1 launcher its kubectl.
    pub kubectl_image: Option<String>,
    /// The cluster's DNS domain, appended to the host names that operators write.
    pub cluster_domain: Option<String>,
    /// The scheduler that Pods name under the `scheduler-plugins` back end.
    pub scheduler_name: Option<String>,
}

/// The defaults of DfJob.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DfJobSettings {
    /// The most workers that automatic sizing gives. The default is 6.
    pub max_workers: Option<std::num::NonZeroU16>,
    /// How many more parameter servers than workers it gives. The default is 4.
    pub extra_ps: Option<u16>,
    /// The folder on the node behind the `work-dir` volume.
    pub host_path: Option<String>,
    /// Where the first container mounts `work-dir`.
    pub mount_path: Option<String>,
}

/// Settings of `muster status`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct StatusSettings {
    /// A link for each job, in which `{namespace}`, `{name}` and `{kind}` are filled in.
    pub dashboard_url: Option<String>,
}

/// Nodes that may not exist yet.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pool {
    /// What `plan` calls the pool.
    pub name: String,
    /// The most nodes that the pool can have, counting those in the snapshot that carry its labels.
    pub max_nodes: u16,
    /// What each node offers to Pods.
    pub allocatable: Untyped<BTreeMap<String, k8s_openapi::apimachinery::pkg::api::resource::Quantity>>,
    /// The labels of each node.
    #[serde(default)]
    pub labels: Untyped<BTreeMap<String, String>>,
    /// The taints of each node.
    #[serde(default)]
    pub taints: Untyped<Vec<k8s_openapi::api::core::v1::Taint>>,
}

impl Settings {
    /// The folder of `muster.toml`, else the working directory.
    pub fn root(&self) -> &Path {
        if self.root.as_os_str().is_empty() { Path::new(".") } else { &self.root }
    }
}

impl SettingsTable {
    /// Whether muster 0.1 could read these settings, and so may have delivered charts by its own rules.
    pub fn is_version_1(&self) -> bool {
        self.version.is_none_or(|version| version < 2)
    }

    /// Whether the settings say what to read, as they do in a repo that muster delivers.
    pub fn names_its_input(&self) -> bool {
        !self.paths.is_empty() || !self.sources.is_empty()
    }

    /// How a finding of `rule` is reported, or `None` if it is silenced.
    pub fn severity(&self, rule: &'static Rule, found: Severity) -> Option<Severity> {
        if rule.group == Group::Invalid {
            return Some(found);
        }
        let selectors = [RuleSelector::Rule(rule.name), RuleSelector::Group(rule.group)];
        if selectors.iter().any(|selector| self.allow.contains(selector)) {
            return None;
        }
        selectors.iter().find_map(|selector| self.rules.get(selector)).map_or(Some(found), |level| level.severity())
    }
}

/// The settings that shaped a job's objects and that the user set. They are part of its revision.
#[derive(Clone, Debug, Default)]
pub struct UsedSettings(pub BTreeMap<&'static str, Text>);

impl UsedSettings {
    /// Reads a setting, and remembers it if it is set.
    pub fn take(&mut self, key: &'static str, setting: &Option<impl ToString>) -> Option<Text> {
        let value = Text::from(setting.as_ref()?.to_string());
        self.0.insert(key, value.clone());
        Some(value)
    }
}
