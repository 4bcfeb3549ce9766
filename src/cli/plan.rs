//! `muster plan`.

use super::input::Input;
use super::{Exit, Outcome, output};
use crate::pipeline::Purpose;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The form of the plan
    #[arg(long, default_value = "human")]
    format: Format,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Human,
    Json,
}

pub fn run(args: Args) -> Outcome {
    let settings = args.input.flags.settings()?;
    let analysis = args.input.analyze(&settings, Purpose::Inspect)?;
    output::diagnostics(&analysis);
    match args.format {
        Format::Human => output::styled(&report::plan::human(&analysis, &settings))?,
        Format::Json => output::data(&report::pretty_json(&report::plan::json(&analysis, &settings)))?,
    }
    Ok(Exit::faults_if(analysis.summary.errors > 0))
}
