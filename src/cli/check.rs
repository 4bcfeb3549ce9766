//! `muster check`.

use super::fix::FixFlags;
use super::{CommandResult, Exit, invocation, output, progress};
use crate::base::diagnostic::Severity;
use crate::cluster::ApiServer;
use crate::input::Files;
use crate::pipeline::flags::Input;
use crate::pipeline::{Request, Scope, dry_run, merge};
use crate::report::{self, ReportFormat};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// The form of the report
    #[arg(long, default_value = "human")]
    format: ReportFormat,
    /// Exit with 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Pass when there is no job, as a hook must in a repo that has none yet
    #[arg(long)]
    allow_empty: bool,
    /// Report only the findings that this Git branch or commit does not have
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also send each job, and one Pod of each role, to the cluster's webhooks as a dry run. Nothing is stored
    #[arg(long, requires = "live")]
    server_dry_run: bool,
    /// List every file, and say whether it was checked or why not
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    fixes: FixFlags,
}

pub fn run(args: CheckArgs) -> CommandResult {
    match check(&args) {
        Err(failure) if args.format == ReportFormat::Github => {
            let (annotation, failure) = report::github::failure(&failure);
            output::data(&annotation)?;
            Err(failure)
        }
        outcome => outcome,
    }
}

fn check(args: &CheckArgs) -> CommandResult {
    let invocation = invocation::start(args.input.clone())?;
    let request = Request::new(&invocation, Scope::Everything);
    let request = Request { keeps_jobs: args.server_dry_run, allows_empty: args.allow_empty, ..request };
    let mut denies_warnings = args.deny_warnings;
    for env in invocation.covered_envs() {
        denies_warnings |= invocation.file.settings(env.as_deref())?.deny_warnings;
    }
    let fails_at = if denies_warnings { Severity::Warning } else { Severity::Error };
    let base = args.base.as_deref().map(|reference| merge::find_base(reference, &invocation)).transpose()?;
    let is_styled = matches!(args.format, ReportFormat::Human | ReportFormat::Concise | ReportFormat::Github);
    let print = if is_styled { output::styled } else { output::data };
    let server = args.server_dry_run.then(|| ApiServer::connect(&args.input.flags.cluster.connection)).transpose()?;
    let check = |files: Files| {
        let mut analysis = progress::run(&Request { files, ..request.clone() })?;
        server.iter().try_for_each(|server| dry_run::ask(server, &mut analysis))?;
        let mut report = analysis.report;
        if let Some(commit) = &base
            && let Some(failure) =
                progress::during(&invocation, || merge::subtract_base(&mut report, commit, &request))?
        {
            let cause = report::style::printable(&failure.message);
            output::stderr(&format!("Every finding is shown, since the base could not be judged {cause}\n"));
        }
        Ok(report)
    };
    args.fixes.run(&args.input.paths, check, |checked| {
        match (args.verbose, is_styled) {
            (true, true) => print(&report::coverage::files(checked))?,
            (true, false) => output::stderr(&report::coverage::files(checked)),
            (false, _) => {}
        }
        print(&report::check_failing_at(checked, args.format, fails_at))?;
        Ok(Exit::faults_if(checked.diagnostics.iter().any(|found| found.severity >= fails_at)))
    })
}
