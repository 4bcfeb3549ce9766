//! `muster check --fix` and `--diff`.

use std::path::{Path, PathBuf};

use super::{CommandResult, Exit, output};
use crate::base::diagnostic::{Applicability, Failure};
use crate::input::Files;
use crate::input::STDIN;
use crate::pipeline::{CheckReport, fix};
use crate::report::{self, fixes};

#[derive(clap::Args)]
#[command(next_help_heading = "Fixes", group = clap::ArgGroup::new("fixing").multiple(true))]
pub struct FixFlags {
    /// Apply the safe fixes to the files, and report what is left
    #[arg(long, group = "fixing")]
    fix: bool,
    /// Print the fixes as a patch, write nothing, and exit with 1 if there are any
    #[arg(long, group = "fixing", conflicts_with = "format")]
    diff: bool,
    /// With --fix or --diff, also make the fixes that guess at what was meant
    #[arg(long, requires = "fixing")]
    unsafe_fixes: bool,
}

impl FixFlags {
    /// Runs `check`, with the fixes that were asked for. `conclude` prints the report of what is left.
    pub fn run(
        &self,
        paths: &[PathBuf],
        check: impl Fn(Files) -> Result<CheckReport, Failure>,
        conclude: impl FnOnce(&CheckReport) -> CommandResult,
    ) -> CommandResult {
        if !self.fix && !self.diff {
            // The process ends with the command, and freeing every text would only delay that.
            return conclude(&std::mem::ManuallyDrop::new(check(Files::WorkTree)?));
        }
        if paths.iter().any(|path| path == Path::new(STDIN)) {
            return Err(Failure::new("standard input cannot be fixed", "name the file in place of `-`"));
        }
        let boldest = if self.unsafe_fixes { Applicability::Unsafe } else { Applicability::Safe };
        let (fixed, left) = fix::run(boldest, check)?;
        if self.diff {
            print_patch(&fixes::patch(&fixed))?;
            output::stderr(&(fixes::would_fix(&fixed, &left.diagnostics) + &report::summary_line(left.summary)));
            return Ok(Exit::faults_if(!fixed.files.is_empty() || left.summary.errors > 0));
        }
        fixed.write()?;
        output::stderr(&fixes::made(&fixed));
        conclude(&left)
    }
}

/// A pipe gets the exact bytes, for `git apply`.
fn print_patch(patch: &str) -> Result<(), Failure> {
    let stdout = std::io::stdout();
    let wants_colour = anstream::AutoStream::choice(&stdout) != anstream::ColorChoice::Never;
    if wants_colour || std::io::IsTerminal::is_terminal(&stdout) {
        output::styled(&fixes::painted(patch))
    } else {
        output::data(patch)
    }
}
