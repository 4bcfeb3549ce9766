//! `muster plan --gpus`.

use super::output::PlanFormat;
use super::{CommandResult, Exit, output};
use crate::base::diagnostic::Failure;
use crate::cluster::Inventory;
use crate::pipeline::Invocation;
use crate::report::{plan::inquiry as answer, pretty_json};
use crate::sizing::inquiry::{self, Inquiry};

#[derive(clap::Args)]
#[group(id = "inquiry")]
pub struct InquiryArgs {
    /// Only say when a new job with this many GPUs could start
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(conflicts_with_all = ["base", "paths", "all_envs", "target"])]
    gpus: Option<u32>,
    /// With --gpus, the queue of that job
    #[arg(long, value_name = "NAME", requires = "gpus")]
    queue: Option<String>,
    /// With --gpus, its PriorityClass or WorkloadPriorityClass
    #[arg(long, value_name = "NAME", requires = "gpus")]
    priority_class: Option<String>,
}

impl InquiryArgs {
    pub fn get(&self) -> Option<Inquiry<'_>> {
        Some(Inquiry { gpus: self.gpus?, queue: self.queue.as_deref(), priority_class: self.priority_class.as_deref() })
    }
}

pub fn run(inquiry: &Inquiry, invocation: &Invocation, format: PlanFormat) -> CommandResult {
    let env = invocation.env(invocation.settings(invocation.input.flags.config.env.as_deref())?, None)?;
    let snapshot = env.snapshot.clone().ok_or_else(|| {
        Failure::new(
            "--gpus needs a cluster to ask",
            "pass --live or --snapshot FILE, or set `snapshot` in muster.toml",
        )
    })?;
    output::warn_if_stale(&snapshot, &env.settings);
    let inventory = Inventory::new(Some(snapshot.clone()), Vec::new());
    let found = inquiry::answer(inquiry, (&snapshot, &inventory), &env.settings)?;
    match format {
        PlanFormat::Human => output::styled(&answer::human(&found, &snapshot))?,
        PlanFormat::Json => output::data(&pretty_json(&answer::json(&found, &snapshot)))?,
        PlanFormat::Markdown => {
            return Err(Failure::new("--gpus has no Markdown form", "use --format human or json"));
        }
    }
    Ok(Exit::Clean)
}
