//! `muster status`.

use std::sync::Arc;

use super::output::ListFormat;
use super::{CommandResult, Exit, output};
use crate::base::diagnostic::Failure;
use crate::cluster::status::{self, JobStatus};
use crate::cluster::{Inventory, Snapshot};
use crate::config::Settings;
use crate::job;
use crate::k8s::document::DEFAULT_NAMESPACE;
use crate::pipeline::flags::{ClusterFlags, ConfigFlags};
use crate::report::{self, pretty_json};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Show one job with its Pods, as [KIND/][NAMESPACE/]NAME
    job: Option<String>,
    /// The namespace to show [default: `namespace` in muster.toml, else the context's, else `default`]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Show every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Show the use of GPUs on each node
    #[arg(long, conflicts_with = "job")]
    nodes: bool,
    /// Show each queue's quota and use, and the jobs that wait in it
    #[arg(long, conflicts_with_all = ["job", "nodes"])]
    queues: bool,
    /// The form of the report
    #[arg(long, default_value = "human")]
    format: ListFormat,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    config: ConfigFlags,
}

pub fn run(args: StatusArgs) -> CommandResult {
    let settings = args.config.settings()?;
    let snapshot = read(&args, &settings)?;
    output::warn_if_stale(&snapshot, &settings);
    if args.queues {
        let inventory = Inventory::new(Some(snapshot.clone()), Vec::new());
        let queues = status::queues(&inventory, &settings.accelerators);
        match args.format {
            ListFormat::Human => output::styled(&report::status::queues::human(&queues, &snapshot))?,
            ListFormat::Json => output::data(&pretty_json(&report::status::queues::json(&queues, &snapshot)))?,
        }
        return Ok(Exit::Clean);
    }
    let jobs = status::jobs(&snapshot, &settings);
    if args.nodes {
        let nodes = status::nodes(&snapshot, &jobs, &settings.accelerators);
        match args.format {
            ListFormat::Human => output::styled(&report::status::nodes(&nodes, &snapshot))?,
            ListFormat::Json => output::data(&pretty_json(&report::status::json::nodes(&nodes, &snapshot)))?,
        }
        return Ok(Exit::Clean);
    }

    let home = args.namespace.as_deref().or(settings.namespace.as_deref()).or(snapshot.context_namespace.as_deref());
    let scope = (!args.all_namespaces).then(|| home.unwrap_or(DEFAULT_NAMESPACE));
    let (mut shown, elsewhere): (Vec<_>, Vec<_>) =
        jobs.iter().partition(|job| scope.is_none_or(|namespace| job.namespace == namespace));
    if let Some(wanted) = &args.job {
        // A name is looked for in the other namespaces too, unless one was asked for.
        let everywhere = |_| find(&jobs.iter().collect::<Vec<_>>(), wanted);
        let nearby = find(&shown, wanted);
        shown = if args.namespace.is_some() { nearby } else { nearby.or_else(everywhere) }?;
    }
    match (args.format, &args.job) {
        (ListFormat::Json, _) => output::data(&pretty_json(&report::status::json::jobs(&shown, &snapshot)))?,
        (ListFormat::Human, Some(_)) => output::styled(&report::status::details(&shown, &snapshot))?,
        (ListFormat::Human, None) => output::styled(&report::status::jobs(&shown, scope, elsewhere.len(), &snapshot))?,
    }
    Ok(Exit::Clean)
}

fn read(args: &StatusArgs, settings: &Settings) -> Result<Arc<Snapshot>, Failure> {
    let ClusterFlags { snapshot, live, connection } = &args.cluster;
    let names_cluster = *live || connection.context.is_some() || connection.kubeconfig.is_some();
    match snapshot.as_ref().or(settings.snapshot.as_ref()) {
        Some(path) if !names_cluster && !args.nodes => Snapshot::read_partial(path).map(Arc::new),
        Some(path) if !names_cluster => Snapshot::read(path).map(Arc::new),
        _ => super::invocation::live(&args.cluster)?.ok_or_else(|| {
            Failure::new(
                "there is no cluster to show",
                "pass --live or --snapshot FILE, or set `snapshot` in muster.toml",
            )
        }),
    }
}

/// What `[KIND/][NAMESPACE/]NAME` means: one revision of a job by its name on the cluster, or all by its name in Git.
fn find<'a, 's>(jobs: &[&'a JobStatus<'s>], wanted: &str) -> Result<Vec<&'a JobStatus<'s>>, Failure> {
    let names = |job: &JobStatus<'s>| [job.identity(), job.identity_in_git()];
    let identities: Vec<_> = jobs.iter().flat_map(|job| names(job)).collect();
    let meant = identities[job::identify(&identities, wanted, "muster status -A")?];
    Ok(jobs.iter().copied().filter(|job| names(job).contains(&meant)).collect())
}
