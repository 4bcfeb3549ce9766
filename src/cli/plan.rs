//! `muster plan`.

use std::mem::ManuallyDrop;

use super::{Exit, Outcome, inquiry, invocation, output, progress};
use crate::pipeline::flags::Input;
use crate::pipeline::{Request, Scope, diff};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Also show what merging the work tree into this Git branch or commit would do
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also show the processes of each job: their hosts, ranks, GPUs and where they meet
    #[arg(long)]
    ranks: bool,
    /// The form of the plan; Markdown is for a pull request
    #[arg(long, default_value = "human")]
    format: Format,
    #[command(flatten)]
    inquiry: inquiry::Args,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Human,
    Json,
    Markdown,
}

pub fn run(args: Args) -> Outcome {
    let invocation = invocation::start(args.input)?;
    if let Some(inquiry) = args.inquiry.get() {
        return inquiry::run(&inquiry, &invocation, args.format);
    }
    let request = Request { follows_pins: args.base.is_some(), ..Request::new(&invocation, Scope::Everything) };
    let before = args.base.as_deref().map(|reference| progress::run_at_base(reference, &request)).transpose()?;
    let mut analysis = ManuallyDrop::new(progress::run(&Request {
        before: before.as_ref().map(|(_, analysis)| analysis),
        ..request
    })?);
    let merge = before.map(|(base, before)| diff::compare(&base, &before, &mut analysis));
    analysis.keep_targets_with_jobs();
    output::diagnostics(&analysis);
    match args.format {
        Format::Human => {
            let merge = merge.map(|merge| format!("\n{}", report::diff::human(&merge)));
            output::styled(
                &(report::plan::human(&analysis, args.ranks)
                    + &merge.unwrap_or_default()
                    + &report::coverage::plan_line(analysis.report.summary)),
            )?;
        }
        Format::Json => {
            let mut plan = report::plan::json(&analysis, args.ranks);
            plan["summary"] = serde_json::json!(analysis.report.summary);
            plan["unchecked"] = serde_json::json!(analysis.report.unchecked);
            if let Some(merge) = merge {
                plan["base"] = serde_json::json!(merge);
            }
            output::data(&report::pretty_json(&plan))?;
        }
        Format::Markdown => output::data(&report::markdown::plan(&analysis, merge.as_ref()))?,
    }
    Ok(Exit::faults_if(analysis.report.summary.errors > 0))
}
