//! muster checks, sizes and renders distributed GPU jobs that are kept in Git.
//!
//! The command line is the public interface. This library exists to run it.

// In order of dependence, which a test enforces: a module uses only those above it.
// A blank line after each keeps rustfmt from sorting them.
mod base;

mod yaml;

mod k8s;

mod config;

mod input;

mod job;

mod kinds;

mod cluster;

mod apps;

mod simulation;

mod migrate;

mod rules;

mod sizing;

mod deliver;

mod pipeline;

mod report;

mod lsp;

mod cli;

#[cfg(any(fuzzing, test))]
pub mod fuzz;

pub use cli::run;
