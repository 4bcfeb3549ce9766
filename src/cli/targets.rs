//! `muster targets`.

use std::mem::ManuallyDrop;

use super::{Exit, Outcome, invocation, output, progress};
use crate::pipeline::flags::Input;
use crate::pipeline::{Request, Scope};
use crate::report::{self, targets};

#[derive(clap::Args)]
pub struct Args {
    /// The form of the list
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
    let invocation = invocation::start(args.input)?;
    let request = Request { allows_empty: true, ..Request::new(&invocation, Scope::Everything) };
    let analysis = ManuallyDrop::new(progress::run(&request)?);
    match args.format {
        Format::Human => output::styled(&targets::human(&analysis))?,
        Format::Json => output::data(&report::pretty_json(&targets::json(&analysis)))?,
    }
    Ok(Exit::Clean)
}
