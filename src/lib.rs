//! muster checks, sizes and renders distributed GPU jobs that are kept in Git.
//!
//! The command line is the public interface. This library exists to run it.

// In order of dependence, which a test enforces: a module uses only those above it.
// A blank line after each keeps rustfmt from sorting them.

mod limits;

mod words;

mod names;

mod source;

mod quantity;

mod diagnostic;

mod files;

mod yaml;

mod digest;

mod document;

mod pod;

mod resources;

mod config;

mod template;

mod schema;

mod job;

mod cluster;

mod kinds;

mod rules;

mod sizing;

mod lock;

mod gang;

mod deliver;

mod tree;

mod status;

mod pipeline;

mod change;

mod report;

mod cli;

pub use cli::run;
