//! Reading what the flags name before any stage runs: the settings, and the cluster for `--live`.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use crate::base::diagnostic::Failure;
use crate::cluster::{self, Connection, Snapshot};
use crate::config::SettingsFile;
use crate::pipeline::flags::{ClusterFlags, Input};
use crate::pipeline::{Invocation, TOP_LEVEL};
use crate::report::style::printable;

pub fn start(input: Input) -> Result<Invocation, Failure> {
    let file = SettingsFile::read(input.flags.config.config.as_deref())?;
    let live = live(&input.flags.cluster)?;
    Ok(Invocation::new(input, file, live))
}

/// The cluster as it is now, if `--live` asks for that.
pub fn live(flags: &ClusterFlags) -> Result<Option<Arc<Snapshot>>, Failure> {
    flags.live()?.map(|connection| capture(connection).map(Arc::new)).transpose()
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

/// The envs whose own input a command writes. `None` if `--target` names an app, an overlay or a chart.
pub fn written_envs(invocation: &Invocation) -> Option<Vec<Option<&str>>> {
    match invocation.input.target.as_deref() {
        None => Some(invocation.chosen_envs()),
        Some(TOP_LEVEL) => Some(vec![None]),
        Some(name) => invocation.file.layer(Some(name)).map(|_| vec![Some(name)]),
    }
}
