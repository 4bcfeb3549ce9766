//! `muster lsp`.

use std::path::PathBuf;

use super::{CommandResult, Exit};
use crate::lsp;
use crate::pipeline::flags::{ConfigFlags, Input};

#[derive(clap::Args)]
pub struct LspArgs {
    /// Has no effect; many editors pass it
    #[arg(long, hide = true)]
    stdio: bool,
    /// The cluster to check against, in place of `snapshot` in muster.toml
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigFlags,
}

pub fn run(args: LspArgs) -> CommandResult {
    let mut input = Input::default();
    (input.flags.config, input.flags.cluster.snapshot) = (args.config, args.snapshot);
    Ok(Exit::faults_if(!lsp::serve(input)?))
}
