//! Reading what the flags name before any stage runs: the settings, and the cluster for `--live`.

use std::sync::Arc;

use crate::base::diagnostic::Failure;
use crate::cluster::Snapshot;
use crate::config::SettingsFile;
use crate::pipeline::flags::{ClusterFlags, Input};
use crate::pipeline::{Invocation, TOP_LEVEL};

pub fn start(input: Input) -> Result<Invocation, Failure> {
    let file = SettingsFile::read(input.flags.config.config.as_deref())?;
    let live = live(&input.flags.cluster)?;
    Ok(Invocation::new(input, file, live))
}

/// The cluster as it is now, if `--live` asks for that.
pub fn live(flags: &ClusterFlags) -> Result<Option<Arc<Snapshot>>, Failure> {
    flags.live()?.map(|connection| super::snapshot::capture(connection).map(Arc::new)).transpose()
}

/// The envs whose own input a command writes. `None` if `--target` names an app, an overlay or a chart.
pub fn written_envs(invocation: &Invocation) -> Option<Vec<Option<&str>>> {
    match invocation.input.target.as_deref() {
        None => Some(invocation.chosen_envs()),
        Some(TOP_LEVEL) => Some(vec![None]),
        Some(name) => invocation.file.layer(Some(name)).map(|_| vec![Some(name)]),
    }
}
