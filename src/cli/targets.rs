//! `muster targets`.

use std::mem::ManuallyDrop;

use super::output::ListFormat;
use super::{CommandResult, Exit, invocation, output, progress};
use crate::pipeline::flags::Input;
use crate::pipeline::{Request, Scope};
use crate::report::{self, targets};

#[derive(clap::Args)]
pub struct TargetsArgs {
    /// The form of the list
    #[arg(long, default_value = "human")]
    format: ListFormat,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: TargetsArgs) -> CommandResult {
    let invocation = invocation::start(args.input)?;
    let request = Request { allows_empty: true, ..Request::new(&invocation, Scope::Everything) };
    let analysis = ManuallyDrop::new(progress::run(&request)?);
    match args.format {
        ListFormat::Human => output::styled(&targets::human(&analysis))?,
        ListFormat::Json => output::data(&report::pretty_json(&targets::json(&analysis)))?,
    }
    Ok(Exit::Clean)
}
