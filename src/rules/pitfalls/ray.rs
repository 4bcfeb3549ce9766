//! A Ray node that a container starts by itself, in a job of any kind.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::command::Command;
use crate::job::command::launch::Argv;
use crate::job::report_announced_gpus;

pub fn check(_: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let is_start = |it: &&Command| it.program() == "ray" && it.arguments().next() == Some("start");
    let mut starts = role.script.commands.iter().filter(is_start);
    let (Some(start), None) = (starts.next(), starts.next()) else { return };
    let setting = Argv(&start.words).setting("num_gpus");
    // A line that KubeRay has written has no place, and is judged where its parameters are.
    if let Some((told, word)) = setting.number().filter(|(_, word)| !word.span().is_none())
        && !role.container.privileged().is_true()
        && let Some(found) = report_announced_gpus(word, told, role.gpus, findings)
    {
        found.related(role.gpu_limit, "the GPUs").fix(advice::set_count(word, role.gpus));
    }
}
