//! The standard streams.

use std::io::{self, Write};

use crate::base::diagnostic::Failure;
use crate::base::source::io_cause;
use crate::cluster::{self, Snapshot};
use crate::config::Settings;
use crate::pipeline::Analysis;
use crate::report;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ListFormat {
    Human,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PlanFormat {
    Human,
    Json,
    Markdown,
}

pub fn choose_color(choice: clap::ColorChoice) {
    match choice {
        clap::ColorChoice::Auto => anstream::ColorChoice::Auto,
        clap::ColorChoice::Always => anstream::ColorChoice::Always,
        clap::ColorChoice::Never => anstream::ColorChoice::Never,
    }
    .write_global();
}

/// Text for people. Its colour codes are dropped unless they are wanted.
pub fn styled(text: &str) -> Result<(), Failure> {
    written(write_styled(io::stdout().lock(), text))
}

/// Manifests and other data, byte for byte.
pub fn data(text: &str) -> Result<(), Failure> {
    written(write_all(io::stdout().lock(), text))
}

pub fn stderr(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = write_styled(io::stderr().lock(), text);
}

/// The diagnostics of a command whose standard output carries something else.
pub fn diagnostics(analysis: &Analysis) {
    if !analysis.report.diagnostics.is_empty() {
        stderr(&report::check(&analysis.report, report::ReportFormat::Human));
    }
}

pub fn warn_if_stale(snapshot: &Snapshot, settings: &Settings) {
    if let Some(stale) = cluster::check(snapshot, settings)
        && settings.severity(stale.rule, stale.severity).is_some()
    {
        stderr(&report::status::finding(stale));
    }
}

/// Unwanted colour codes are stripped beforehand, since `AutoStream` would make a system call for each piece between two.
fn write_styled(
    stream: impl anstream::stream::RawStream + anstream::stream::AsLockedWrite,
    text: &str,
) -> io::Result<()> {
    match anstream::AutoStream::choice(&stream) {
        anstream::ColorChoice::Never => write_all(stream, &anstream::adapter::strip_str(text).to_string()),
        choice => write_all(anstream::AutoStream::new(stream, choice), text),
    }
}

fn write_all(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// A reader that has seen enough, as `head` does, is no failure.
fn written(result: io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::new(
            format!("cannot write to standard output: {}", io_cause(&error)),
            "what was written is incomplete; do not apply it",
        )),
        _ => Ok(()),
    }
}
