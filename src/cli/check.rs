//! `muster check`.

use super::input::Input;
use super::{Exit, Outcome, output};
use crate::pipeline::Purpose;
use crate::report::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// The form of the report
    #[arg(long, default_value = "human")]
    format: Format,
    /// Exit with 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> Outcome {
    let settings = args.input.flags.settings()?;
    let analysis = args.input.analyze(&settings, Purpose::Inspect)?;
    let print = if matches!(args.format, Format::Human | Format::Concise) { output::styled } else { output::data };
    print(&report::check(&analysis, args.format))?;
    let denied = if args.deny_warnings || settings.deny_warnings { analysis.summary.warnings } else { 0 };
    Ok(Exit::faults_if(analysis.summary.errors + denied > 0))
}
