//! The flags that say what to read and how, and their precedence over `muster.toml`.
//!
//! The structs have no doc comments, since clap would open the help of each command with one.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::base::diagnostic::Failure;
use crate::cluster::Connection;
use crate::config::{
    Backend, BuildSource, ChartSource, Emit, KubernetesVersion, Placeholders, RuleSelector, Settings, SettingsFile,
};
use crate::input::{Selection, helm, template, variables};
use crate::k8s::names::Syntax;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct ConfigFlags {
    /// Read this file in place of the nearest muster.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use only this env: [env.NAME] of muster.toml, laid over the top level
    #[arg(long, value_name = "NAME")]
    pub env: Option<String>,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Read the cluster from a file that `muster snapshot` or `kubectl get nodes,pods -A -o json` wrote
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// Read the cluster now, in place of a snapshot
    #[arg(long, conflicts_with = "snapshot")]
    pub live: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Sources")]
pub struct SourceFlags {
    /// Build this kustomization
    #[arg(short, long, value_name = "DIR")]
    pub kustomize: Vec<PathBuf>,
    /// Build this local Helm chart; --values and --set go to it
    #[arg(long, value_name = "DIR")]
    pub chart: Vec<PathBuf>,
    /// The release name of --chart [default: release-name]
    #[arg(long, value_name = "NAME", requires = "chart")]
    pub release: Option<String>,
    /// Fill in $NAME and ${NAME}. Reports do not show the value
    #[arg(long, value_name = "NAME=VALUE")]
    pub var: Vec<String>,
    /// Read variables from a file of NAME=value lines
    #[arg(long, value_name = "FILE")]
    pub var_file: Vec<PathBuf>,
    /// What to do about a placeholder that has no value [default: error]
    #[arg(long, value_name = "MODE")]
    pub placeholders: Option<Placeholders>,
    /// Check each file by itself, for a folder of alternative samples
    #[arg(long)]
    pub each_file: bool,
    /// What to call standard input; a name that ends in .j2 makes it a template
    #[arg(long, value_name = "PATH")]
    pub stdin_filename: Option<PathBuf>,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct JobFlags {
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The gang scheduler that the jobs are for [default: none]
    #[arg(long, value_name = "BACKEND")]
    pub gang: Option<Backend>,
    /// Deliver the operator's Pods, or the job objects for a cluster that runs the operators [default: pods]
    #[arg(long, value_name = "WHAT")]
    pub emit: Option<Emit>,
    /// Silence a rule or a rule group
    #[arg(long, value_name = "RULE|GROUP", value_delimiter = ',')]
    pub allow: Vec<RuleSelector>,
    /// A CustomResourceDefinition, or a folder of them, to validate against
    #[arg(long, value_name = "PATH")]
    pub crd: Vec<PathBuf>,
    /// The cluster's Kubernetes version [default: the snapshot's, else 1.34]
    #[arg(long, value_name = "VERSION")]
    pub kubernetes_version: Option<KubernetesVersion>,
    /// Set a value for templates and charts; KEY may be dotted. Reports do not show it
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Read values for templates and charts from a YAML file
    #[arg(long, value_name = "FILE")]
    pub values: Vec<PathBuf>,
    /// Fail if an automatic job has no current entry in muster.lock
    #[arg(long)]
    pub locked: bool,
    /// Whether these are an Application's parameters, in which a comma is text.
    #[arg(skip)]
    pub are_parameters: bool,
    #[command(flatten)]
    pub sources: SourceFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    #[command(flatten)]
    pub config: ConfigFlags,
}

#[derive(Clone, Default, clap::Args)]
pub struct Input {
    /// Files and folders, or `-` for standard input [default: `paths` and `sources` in muster.toml, else the repo]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub flags: JobFlags,
    /// Run for every [env.NAME] of muster.toml
    #[arg(long, conflicts_with = "env", help_heading = "Settings")]
    pub all_envs: bool,
    /// Use only this target; `muster targets` lists them
    #[arg(long, value_name = "NAME", help_heading = "Sources")]
    pub target: Option<String>,
    /// Fetch remote charts, dependencies, bases and repos, into a cache that later runs use offline
    #[arg(long, help_heading = "Sources")]
    pub fetch: bool,
    /// Run Helm and kustomize afresh, and neither read nor write the cache of builds
    #[arg(long, help_heading = "Sources")]
    pub no_cache: bool,
}

impl ConfigFlags {
    pub fn settings(&self) -> Result<Settings, Failure> {
        SettingsFile::read(self.config.as_deref())?.settings(self.env.as_deref())
    }
}

impl ClusterFlags {
    /// The cluster to read now, if one is asked for.
    pub fn live(&self) -> Result<Option<&Connection>, Failure> {
        if !self.live && (self.connection.context.is_some() || self.connection.kubeconfig.is_some()) {
            return Err(Failure::new("--context and --kubeconfig do nothing without --live", "add --live"));
        }
        Ok(self.live.then_some(&self.connection))
    }
}

impl JobFlags {
    pub fn lay_over(&self, mut settings: Settings) -> Result<Settings, Failure> {
        settings.namespace = self.namespace.clone().or(settings.namespace.take());
        settings.gang = self.gang.unwrap_or(settings.gang);
        settings.emit = self.emit.or(settings.emit);
        settings.kubernetes_version = self.kubernetes_version.or(settings.kubernetes_version);
        settings.snapshot = self.cluster.snapshot.clone().or(settings.snapshot.take());
        settings.locked |= self.locked;
        self.lay_over_sources(&mut settings)?;
        settings.allow.extend(&self.allow);
        settings.crds.extend(self.crd.iter().cloned());
        if let Some((namespace, fault)) =
            settings.namespace.as_ref().and_then(|name| Some((name, Syntax::DnsLabel.fault(name)?)))
        {
            return Err(Failure::new(format!("the namespace `{namespace}` {fault}"), Syntax::DnsLabel.fix()));
        }
        Ok(settings)
    }

    fn lay_over_sources(&self, settings: &mut Settings) -> Result<(), Failure> {
        let SourceFlags { kustomize, chart, release, var, var_file, placeholders, each_file, .. } = &self.sources;
        settings.values.files = template::apply_flags(&mut settings.values.tree, &self.values, &self.set)?;
        variables::gather(settings, var_file, var)?;
        settings.placeholders = placeholders.unwrap_or(settings.placeholders);
        settings.each_file |= each_file;

        if !kustomize.is_empty() || !chart.is_empty() {
            let charts = chart.iter().map(|folder| ChartSource {
                folder: folder.clone(),
                release: release.clone(),
                ..ChartSource::default()
            });
            let kustomizations = kustomize.iter().cloned().map(BuildSource::Kustomization);
            settings.sources = kustomizations.chain(charts.map(BuildSource::Chart)).collect();
            settings.paths.clear();
        }
        for source in &mut settings.sources {
            if let BuildSource::Chart(chart) = source {
                chart.values.extend_from_slice(&self.values);
                chart.set.extend(self.set.iter().map(|assignment| match assignment.split_once('=') {
                    Some((key, value)) if self.are_parameters => format!("{key}={}", helm::as_parameter(value)),
                    _ => assignment.clone(),
                }));
            }
        }
        Ok(())
    }

    /// The values of `--set` and `--var`.
    pub(super) fn given_values(&self) -> Vec<String> {
        let given = self.set.iter().chain(&self.sources.var).filter_map(|assignment| assignment.split_once('='));
        // Helm's `--set a=1,b=2` holds two values.
        let values =
            given.flat_map(|(_, value)| value.split(',').filter_map(|part| part.rsplit('=').next()).chain([value]));
        values.map(String::from).collect()
    }
}

impl Input {
    /// `outputs` are those of every env.
    pub(super) fn selection(&self, outputs: Arc<HashSet<PathBuf>>) -> Selection {
        let SourceFlags { kustomize, chart, stdin_filename, .. } = &self.flags.sources;
        Selection {
            named: self.paths.clone(),
            has_source_flags: !kustomize.is_empty() || !chart.is_empty(),
            stdin_name: stdin_filename.clone(),
            values: self.flags.values.clone(),
            outputs,
            ..Selection::default()
        }
    }
}
