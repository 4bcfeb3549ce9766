//! From files and settings to jobs.

mod coverage;
mod crds;
mod diagnostics;
mod discovery;
mod encodings;
mod first_run;
mod fuzz;
mod limits;
mod secrets;
mod settings;
mod templates;
mod yaml;
