//! The settings that say where jobs come from, other than plain files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Deserialize;

/// A folder that another program turns into objects.
#[derive(Clone, Deserialize)]
#[serde(try_from = "SourceTable")]
pub enum BuildSource {
    Kustomization(PathBuf),
    Chart(ChartSource),
}

#[derive(Clone, Default)]
pub struct ChartSource {
    pub folder: PathBuf,
    pub release: Option<String>,
    pub namespace: Option<String>,
    /// A later file wins over an earlier one.
    pub values: Vec<PathBuf>,
    /// How many of `values` the settings name. The flags add the others.
    pub own_values: usize,
    /// A pattern, from the folder of `muster.toml`, for values files that each make a release.
    pub each: Option<String>,
    /// Each is `KEY=VALUE`, as Helm's `--set` takes it.
    pub set: Vec<String>,
    /// Values with their types. A key may be dotted.
    pub table: BTreeMap<String, serde_json::Value>,
}

/// A kustomization or a local Helm chart to build.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceTable {
    /// The folder of a kustomization.
    kustomize: Option<PathBuf>,
    /// The folder of a chart.
    chart: Option<PathBuf>,
    /// The chart's release name. The default is the name of the Argo CD app whose plugin renders it, else `release-name`.
    release: Option<String>,
    /// The namespace that the chart is installed in.
    namespace: Option<String>,
    /// The chart's values files. A later one wins over an earlier one.
    #[serde(default)]
    values: Vec<PathBuf>,
    /// A pattern such as `experiments/*.yaml`. Each file that it matches is laid over `values` for a release named after it.
    each: Option<String>,
    /// Single values for the chart, as a table or as a list of `KEY=VALUE`.
    set: Option<Assignments>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Assignments {
    List(Vec<String>),
    Table(BTreeMap<String, serde_json::Value>),
}

impl TryFrom<SourceTable> for BuildSource {
    type Error = &'static str;

    fn try_from(table: SourceTable) -> Result<Self, Self::Error> {
        let SourceTable { kustomize, chart, release, namespace, values, each, set } = table;
        let has_chart_keys =
            release.is_some() || namespace.is_some() || !values.is_empty() || set.is_some() || each.is_some();
        match (kustomize, chart) {
            (Some(_), None) if has_chart_keys => Err(
                "`release`, `namespace`, `values`, `each` and `set` are only for a chart; set them in the kustomization",
            ),
            (Some(folder), None) => Ok(Self::Kustomization(folder)),
            (None, Some(_)) if release.is_some() && each.is_some() => {
                Err("`each` names every release after its file; remove `release`")
            }
            (None, Some(folder)) => {
                let (set, table) = match set {
                    Some(Assignments::List(list)) => (list, BTreeMap::new()),
                    Some(Assignments::Table(table)) => (Vec::new(), table),
                    None => Default::default(),
                };
                Ok(Self::Chart(ChartSource {
                    folder,
                    release,
                    namespace,
                    own_values: values.len(),
                    values,
                    each,
                    set,
                    table,
                }))
            }
            _ => Err("a source is either a kustomization or a chart; give it one of `kustomize` and `chart`"),
        }
    }
}

impl ChartSource {
    /// Whether nothing in the source gives the name of its release.
    pub fn is_unnamed(&self) -> bool {
        self.release.is_none() && self.each.is_none()
    }

    /// The part of `each` that has no wildcard.
    pub fn folder_of_each(&self) -> Option<&str> {
        let fixed = self.each.as_deref()?.split(['*', '?', '[', '{']).next()?;
        Some(fixed.rsplit_once('/').map_or("", |(folder, _)| folder))
    }
}

impl BuildSource {
    pub fn folder(&self) -> &Path {
        match self {
            Self::Kustomization(folder) | Self::Chart(ChartSource { folder, .. }) => folder,
        }
    }

    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let (folder, values) = match self {
            Self::Kustomization(folder) => (folder, &mut [][..]),
            Self::Chart(chart) => (&mut chart.folder, &mut chart.values[..]),
        };
        std::iter::once(folder).chain(values)
    }
}

/// What to do about a placeholder that has no value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Placeholders {
    /// Report it
    #[default]
    Error,
    /// In `check` and `plan`, judge everything that does not depend on it
    Unknown,
}
