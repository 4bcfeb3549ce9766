//! `muster snapshot`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::{Exit, Outcome, output};
use crate::base::diagnostic::Failure;
use crate::base::files;
use crate::base::words::{count, series};
use crate::cluster::{self, Connection, Snapshot};
use crate::pipeline::flags::ConfigFlags;
use crate::report::style::{self, paint, printable};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or `-` for standard output [default: `snapshot` in muster.toml, else `-`]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Make it from what `kubectl get nodes,pods -A -o json` printed, in place of the cluster; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["context", "kubeconfig"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    config: ConfigFlags,
}

pub fn run(args: Args) -> Outcome {
    let settings = args.config.settings()?;
    let snapshot = args.from.as_deref().map_or_else(|| capture(&args.connection), Snapshot::read)?;
    match args.output.or(settings.snapshot).filter(|path| path != Path::new("-")) {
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
    if !snapshot.forbidden.is_empty() {
        let names = printable(&series(&snapshot.forbidden, "or"));
        let note = paint(style::NOTE, "note");
        output::stderr(&format!("{note}: this user may not list {names}; rules that need them will stay silent\n"));
    }
    Ok(Exit::Clean)
}

/// Reads the cluster, with a line of progress if a person is watching.
pub fn capture(connection: &Connection) -> Result<Snapshot, Failure> {
    let is_watched = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    let redraw = |text: &str| {
        if is_watched {
            // Not through `output`, which drops the erasing code along with the colours.
            let _ = write!(io::stderr(), "\r\x1b[K{}", printable(text));
        }
    };
    let snapshot = cluster::capture(connection, &|name, so_far| match so_far {
        0 => redraw(&format!("Reading {name} ")),
        _ => redraw(&format!("Reading {name}: {so_far} ")),
    });
    redraw("");
    snapshot
}
