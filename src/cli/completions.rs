//! `muster completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, CommandResult, Exit, output};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: CompletionsArgs) -> CommandResult {
    // Into memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "muster", &mut script);
    output::data(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Clean)
}
