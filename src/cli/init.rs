//! `muster init`.

use super::Outcome;
use crate::diagnostic::Failure;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Outcome {
    Err(Failure::new("this build has no `init`", "see `muster --help`"))
}
