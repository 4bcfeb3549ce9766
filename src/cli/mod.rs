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
#[command(
    name = "muster",
    version,
    about,
    max_term_width = 110,
    after_help = "In a repo that Argo CD or Flux syncs, start with `muster check` and `muster plan --base main`.\n\n\
        The exit status is 0 if all is well, 1 if muster found an error in the input, and 2 if it could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 900)]
    color: ColorChoice,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum CliCommand {
    /// Find what would be refused, would hang or would waste GPUs
    Check(check::CheckArgs),
    /// Check, then write the objects that the jobs become
    Render(render::RenderArgs),
    /// Show each job's size and fit, and what a merge would do
    Plan(plan::PlanArgs),
    /// List what is applied together, and who applies it
    Targets(targets::TargetsArgs),
    /// Pin the replica counts that muster chose, in muster.lock
    Lock(lock::LockArgs),
    /// Turn jobs of Kubeflow's older kinds into TrainJobs, and say what differs
    Migrate(migrate::MigrateArgs),
    /// Save the cluster's nodes, Pods and queues in a file, to check against offline
    Snapshot(snapshot::SnapshotArgs),
    /// Show the jobs, nodes or queues of the cluster
    Status(status::StatusArgs),
    /// Render an Application's jobs, as Argo CD's plugin
    Argocd(argocd::ArgocdArgs),
    /// Run the language server, which gives an editor findings, fixes and hover
    Lsp(lsp::LspArgs),
    /// Write muster.toml, a GitHub workflow and a pre-commit hook for this repo
    Init(init::InitArgs),
    /// Explain a rule, or list them all
    Explain(explain::ExplainArgs),
    /// Print the JSON Schema of a kind, of muster.toml or of a snapshot
    Schema(schema::SchemaArgs),
    /// Print the ssh Secret that a job's Pods expect, with a fresh key
    SshKey(ssh_key::SshKeyArgs),
    /// Print completions for a shell
    Completions(completions::CompletionsArgs),
}

/// The result of a command that ran to its end.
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

type CommandResult = Result<Exit, Failure>;

/// Runs muster with the arguments of the process.
pub fn run() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| output::stderr(&crate::base::crash::describe(panic))));
    let cli = Cli::parse();
    output::choose_color(cli.color);
    let outcome = match cli.command {
        CliCommand::Check(args) => check::run(args),
        CliCommand::Render(args) => render::run(args),
        CliCommand::Plan(args) => plan::run(args),
        CliCommand::Targets(args) => targets::run(args),
        CliCommand::Lock(args) => lock::run(args),
        CliCommand::Migrate(args) => migrate::run(args),
        CliCommand::Snapshot(args) => snapshot::run(args),
        CliCommand::Status(args) => status::run(args),
        CliCommand::Argocd(args) => argocd::run(args),
        CliCommand::Lsp(args) => lsp::run(args),
        CliCommand::Init(args) => init::run(args),
        CliCommand::Explain(args) => explain::run(args),
        CliCommand::Schema(args) => schema::run(args),
        CliCommand::SshKey(args) => ssh_key::run(args),
        CliCommand::Completions(args) => completions::run(args),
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
