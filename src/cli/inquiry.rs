//! `muster plan --gpus`.

use super::plan::Format;
use super::{Exit, Outcome, output};
use crate::base::diagnostic::Failure;
use crate::cluster::{self, Inventory};
use crate::pipeline::Invocation;
use crate::report::{self, plan::inquiry as answer, pretty_json};
use crate::sizing::inquiry::{self, Inquiry};

#[derive(clap::Args)]
#[group(id = "inquiry")]
pub struct Args {
    /// In place of the repo's jobs, say when a job of this many GPUs could start
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(conflicts_with_all = ["base", "paths", "all_envs", "target"])]
    gpus: Option<u32>,
    /// The queue of that job
    #[arg(long, value_name = "NAME", requires = "gpus")]
    queue: Option<String>,
    /// Its PriorityClass or WorkloadPriorityClass
    #[arg(long, value_name = "NAME", requires = "gpus")]
    priority_class: Option<String>,
}

impl Args {
    pub fn get(&self) -> Option<Inquiry<'_>> {
        Some(Inquiry { gpus: self.gpus?, queue: self.queue.as_deref(), priority_class: self.priority_class.as_deref() })
    }
}

pub fn run(inquiry: &Inquiry, invocation: &Invocation, format: Format) -> Outcome {
    let env = invocation.env(invocation.settings(invocation.input.flags.config.env.as_deref())?, None)?;
    let snapshot = env.snapshot.clone().ok_or_else(|| {
        Failure::new(
            "--gpus needs a cluster to ask",
            "pass --live or --snapshot FILE, or set `snapshot` in muster.toml",
        )
    })?;
    let stale = cluster::check(&snapshot, &env.settings);
    if let Some(stale) = stale.filter(|found| env.settings.severity(found.rule, found.severity).is_some()) {
        output::stderr(&report::status::finding(stale));
    }
    let inventory = Inventory::new(Some(snapshot.clone()), Vec::new());
    let found = inquiry::answer(inquiry, (&snapshot, &inventory), &env.settings)?;
    match format {
        Format::Human => output::styled(&answer::human(&found, &snapshot))?,
        Format::Json => output::data(&pretty_json(&answer::json(&found, &snapshot)))?,
        Format::Markdown => {
            return Err(Failure::new("--gpus has no Markdown form", "use --format human or json"));
        }
    }
    Ok(Exit::Clean)
}
