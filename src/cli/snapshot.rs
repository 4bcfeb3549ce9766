//! `muster snapshot`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{CommandResult, Exit, invocation, output, progress};
use crate::base::diagnostic::Failure;
use crate::base::files;
use crate::base::words::{count, series};
use crate::cluster::{ApiServer, Connection, Snapshot};
use crate::k8s::names::Syntax::DnsSubdomain;
use crate::pipeline::flags::{ConfigFlags, Input, JobFlags};
use crate::pipeline::{Delivery, Request, Scope};
use crate::report::style::{self, paint, printable};
use crate::yaml::{self, Node, Text, map};

#[derive(clap::Args)]
pub struct SnapshotArgs {
    /// The file to write, or `-` for standard output [default: `snapshot` in muster.toml, else `-`]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Read what `kubectl get nodes,pods -A -o json` printed, in place of the cluster; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["context", "kubeconfig"])]
    from: Option<PathBuf>,
    /// Also save the cluster's CRDs of the kinds that the repo uses, into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "from")]
    crds: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    config: ConfigFlags,
}

pub fn run(args: SnapshotArgs) -> CommandResult {
    let settings = args.config.settings()?;
    let snapshot = args.from.as_deref().map_or_else(|| invocation::capture(&args.connection), Snapshot::read)?;
    // Everything is read before anything is written.
    let crds = args.crds.as_ref().map(|_| used_crds(&args.connection, &args.config)).transpose()?;
    match args.output.or(settings.snapshot.clone()).filter(|path| path != Path::new("-")) {
        None => output::data(&snapshot.to_file())?,
        Some(path) => {
            if let Some(folder) = path.parent() {
                std::fs::create_dir_all(folder).map_err(|error| files::write_failure(&path, &error))?;
            }
            files::replace(&path, snapshot.to_file().as_bytes())?;
            let contents = [(snapshot.nodes.len(), "node"), (snapshot.pods.len(), "Pod"), (snapshot.jobs.len(), "job")];
            let contents = series(contents.map(|(number, noun)| count(number, noun)), "and");
            output::stderr(&format!("Wrote {} with {contents}\n", printable(&path.to_string_lossy())));
        }
    }
    if let Some((folder, crds)) = args.crds.zip(crds) {
        std::fs::create_dir_all(&folder).map_err(|error| files::write_failure(&folder, &error))?;
        for (name, crd) in &crds {
            files::replace(&folder.join(format!("{name}.yaml")), yaml::stream(std::slice::from_ref(crd)).as_bytes())?;
        }
        output::stderr(&format!("Wrote {} to {}\n", count(crds.len(), "CRD"), printable(&folder.to_string_lossy())));
    }
    if !snapshot.forbidden.is_empty() {
        let names = printable(&series(&snapshot.forbidden, "or"));
        let note = paint(style::NOTE, "note");
        output::stderr(&format!("{note}: this user may not list {names}; rules that need them will stay silent\n"));
    }
    Ok(Exit::Clean)
}

/// The cluster's CRDs for the kinds of the repo's objects, by name.
fn used_crds(connection: &Connection, config: &ConfigFlags) -> Result<BTreeMap<Text, Node>, Failure> {
    let invocation = invocation::start(Input {
        flags: JobFlags { config: config.clone(), ..JobFlags::default() },
        ..Input::default()
    })?;
    // These are the files that are about to be written, and may not exist yet.
    let mut settings = invocation.settings(config.env.as_deref())?;
    (settings.crds, settings.snapshot) = (Vec::new(), None);
    let env = invocation.env(settings, Some(Delivery::Unsaid))?;
    let analysis = progress::run(&Request::new(&invocation, Scope::Env(env.into())))?;
    let mut kinds = BTreeSet::<(Text, Text)>::new();
    for target in &analysis.targets {
        let objects = target.inventory.repo.iter().chain(target.jobs.iter().map(|job| &job.document));
        kinds.extend(objects.map(|object| (object.root["apiVersion"].str().into(), object.root.kind().into())));
    }
    // A job that muster cannot read may be just what needs the cluster's CRD.
    let headers = analysis.report.sources.iter().flat_map(|source| yaml::headers(source.text()).flatten());
    kinds.extend(headers.map(|header| (header.api_version.as_str().into(), header.kind.as_str().into())));
    let (server, mut crds) = (ApiServer::connect(connection)?, BTreeMap::new());
    for (api_version, kind) in kinds.into_iter().filter(|(api_version, _)| api_version.contains('.')) {
        let crd = server.definition(&map! { "apiVersion" => api_version, "kind" => kind })?;
        crds.extend(crd.filter(|crd| DnsSubdomain.accepts(crd.name())).map(|crd| (crd.name().into(), crd)));
    }
    Ok(crds)
}
