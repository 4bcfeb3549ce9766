//! `muster plan`.

use std::mem::ManuallyDrop;

use super::output::PlanFormat;
use super::{CommandResult, Exit, inquiry, invocation, output, progress};
use crate::pipeline::flags::Input;
use crate::pipeline::merge::{self, MergeSides};
use crate::pipeline::{Analysis, Request, Scope, diff};
use crate::report;

#[derive(clap::Args)]
pub struct PlanArgs {
    /// Also show which jobs start, stop or restart if the work tree is merged into this branch or commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also show the processes of each job: their hosts, ranks, GPUs and where they meet
    #[arg(long)]
    ranks: bool,
    /// The form of the plan; Markdown is for a pull request
    #[arg(long, default_value = "human")]
    format: PlanFormat,
    #[command(flatten)]
    inquiry: inquiry::InquiryArgs,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: PlanArgs) -> CommandResult {
    let invocation = invocation::start(args.input)?;
    if let Some(inquiry) = args.inquiry.get() {
        return inquiry::run(&inquiry, &invocation, args.format);
    }
    let request = Request::new(&invocation, Scope::Everything);
    let Some(reference) = &args.base else { return print(progress::run(&request)?, None, args.format, args.ranks) };

    let (commit, request) = (merge::find_base(reference, &invocation)?, Request { follows_pins: true, ..request });
    let MergeSides { base, before, mut after } = progress::during(&invocation, || merge::run_both(&commit, &request))?;
    let merge = match before {
        Ok(before) => diff::compare(&base, &ManuallyDrop::new(before), &mut after),
        Err(failure) => diff::without_base(&base, failure, &mut after),
    };
    std::thread::scope(|threads| {
        // Removing the copy of the base takes about as long as writing the plan.
        threads.spawn(|| drop(base));
        print(after, Some(merge), args.format, args.ranks)
    })
}

fn print(analysis: Analysis, merge: Option<diff::Merge>, format: PlanFormat, shows_ranks: bool) -> CommandResult {
    // The process ends with the command, and freeing every job would only delay that.
    let mut analysis = ManuallyDrop::new(analysis);
    analysis.keep_targets_with_jobs();
    output::diagnostics(&analysis);
    match format {
        PlanFormat::Human => {
            let merge = merge.map(|merge| format!("\n{}", report::diff::human(&merge)));
            output::styled(
                &(report::plan::human(&analysis, shows_ranks)
                    + &merge.unwrap_or_default()
                    + &report::coverage::plan_line(analysis.report.summary)),
            )?;
        }
        PlanFormat::Json => {
            let mut plan = report::plan::json(&analysis, shows_ranks);
            plan["summary"] = serde_json::json!(analysis.report.summary);
            plan["unchecked"] = serde_json::json!(analysis.report.unchecked);
            if let Some(merge) = merge {
                plan["base"] = serde_json::json!(merge);
            }
            output::data(&report::pretty_json(&plan))?;
        }
        PlanFormat::Markdown => output::data(&report::markdown::plan(&analysis, merge.as_ref()))?,
    }
    Ok(Exit::faults_if(analysis.has_errors()))
}
