//! Every test that runs the binary. Those that need other programs are ignored unless asked for.

#![allow(clippy::expect_used, clippy::panic, clippy::print_stderr, clippy::unwrap_used)]

mod support;

mod admission;
mod capture;
mod delivery;
mod fixes;
mod flink;
mod help;
mod input;
mod inspected;
mod install;
mod integrations;
mod lsp;
mod migrate;
mod mpi;
mod pitfalls;
mod pod_validity;
mod project;
mod recorded;
mod rules;
mod schemas;
mod sizing;
mod sources;
mod status;
mod targets;
mod trainer;
mod training;
mod tutorial;
mod upgrade;
mod volcano;
