//! From files and settings to jobs.

mod crds;
mod diagnostics;
mod discovery;
mod encodings;
mod fuzz;
mod limits;
mod settings;
mod templates;
mod yaml;
