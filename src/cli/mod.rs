//! The command line. All printing happens here.

mod argocd;
mod check;
mod completions;
mod explain;
mod fix;
mod init;
mod inquiry;
mod invocation;
mod lock;
mod lsp;
mod migrate;
mod output;
mod plan;
mod progress;
mod render;
mod schema;
mod snapshot;
mod ssh_key;
mod status;
mod targets;

use std::process::ExitCode;

use clap::{ColorChoice, Parser, Subcommand};

use crate::base::diagnostic::Failure;

#[derive(Parser)]
#[command(name = "muster", version, about, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 900)]
    color: ColorChoice,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Find what would be refused, would hang or would waste GPUs
    Check(check::Args),
    /// Check, then write the objects that the jobs become
    Render(render::Args),
    /// Show each job's size and fit, and what a merge would do
    Plan(plan::Args),
    /// List what is applied together, and who applies it
    Targets(targets::Args),
    /// Pin the replica counts that muster chose, in muster.lock
    Lock(lock::Args),
    /// Turn jobs of Kubeflow's older kinds into TrainJobs, and say what differs
    Migrate(migrate::Args),
    /// Capture the cluster in a file
    Snapshot(snapshot::Args),
    /// Show the jobs on the cluster
    Status(status::Args),
    /// Render as an Argo CD plugin
    Argocd(argocd::Args),
    /// Serve an editor with findings, fixes and hover
    Lsp(lsp::Args),
    /// Set up a repo
    Init(init::Args),
    /// Explain a rule, or list them all
    Explain(explain::Args),
    /// Print the JSON Schema of a kind, of muster.toml or of a snapshot
    Schema(schema::Args),
    /// Print the ssh Secret that a job's Pods expect, with a fresh key
    SshKey(ssh_key::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}

/// How a command that could run came out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Clean,
    /// Errors in the input, or drift.
    Faults,
}

impl Exit {
    fn faults_if(condition: bool) -> Self {
        if condition { Self::Faults } else { Self::Clean }
    }
}

type Outcome = Result<Exit, Failure>;

/// Runs muster with the arguments of the process.
pub fn run() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| output::stderr(&crate::base::crash::describe(panic))));
    let cli = Cli::parse();
    output::choose_color(cli.color);
    let outcome = match cli.command {
        Command::Check(args) => check::run(args),
        Command::Render(args) => render::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Targets(args) => targets::run(args),
        Command::Lock(args) => lock::run(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Status(args) => status::run(args),
        Command::Argocd(args) => argocd::run(args),
        Command::Lsp(args) => lsp::run(args),
        Command::Init(args) => init::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Schema(args) => schema::run(args),
        Command::SshKey(args) => ssh_key::run(args),
        Command::Completions(args) => completions::run(args),
    };
    match outcome {
        Ok(Exit::Clean) => ExitCode::SUCCESS,
        Ok(Exit::Faults) => ExitCode::from(1),
        Err(failure) => {
            output::stderr(&crate::report::failure(&failure));
            ExitCode::from(2)
        }
    }
}
