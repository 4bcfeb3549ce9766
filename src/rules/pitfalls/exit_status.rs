//! Scripts that end with another status, or at another time, than the training in them.

use super::{JobFacts, PodFacts};
use crate::base::diagnostic::{Findings, Fix, rules};
use crate::job::command::{self, Command, Ending, Joint, Word};
use crate::yaml::edit;

rules! {
    /// A script succeeds even if the training in it fails.
    ///
    /// A shell ends with the status of its last command, and a pipeline with that of its last program. The Pod then
    /// counts as succeeded, so nothing is retried and nobody is told. Start the script with `set -eo pipefail`.
    FAILURE_IGNORED = "failure-ignored", Pitfall, Warning;

    /// A script starts the training in the background, and ends without waiting for it.
    ///
    /// The container stops when its shell does, and takes the training with it. The Pod counts as succeeded.
    TRAINING_NOT_AWAITED = "training-not-awaited", Pitfall, Error;
}

const SET_E: &str = "start the script with `set -e`";
/// These end at once, and succeed whatever came before.
const BRIEF: [&str; 8] = ["echo", "printf", "date", "ls", "true", "touch", "sync", "nvidia-smi"];

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let (Some(position), []) = (role.work_position, &role.script.slips[..]) else { return };
    let [work, later @ ..] = &role.script.commands[position..] else { return };
    let trains = !role.launches.is_empty() || role.gpus > 0 || job.rendezvous(role).is_some();
    if !trains || work.conditional || work.is_checked || role.script.ending != Ending::Ends {
        return;
    }
    let piped = role.script.commands[position..].iter().take_while(|command| command.joint == Joint::Pipe).count();
    let (pipeline, after) = later.split_at(piped.min(later.len()));
    let is_brief = |command: &Command| BRIEF.contains(&command.program()) || exits_with_zero(command);
    let name = &work.words[0];
    if !work.is_awaited && after.iter().all(is_brief) {
        let message =
            format!("`{}` runs in the background, and the script ends without waiting for it", work.program());
        findings.report(&TRAINING_NOT_AWAITED, name, message, "remove the `&`, or end with `wait $!`");
        return;
    }
    // A Pod that is meant to stay, or a script that allows for a failure, is its author's own affair.
    let allows_failure = pipeline.last().unwrap_or(work).joint == Joint::Or;
    if allows_failure || role.never_exits || after.iter().any(|it| matches!(it.program(), "sleep" | "tail")) {
        return;
    }
    let (cause, help) = match (pipeline.last(), after.last()) {
        (_, Some(last)) if work.in_background && last.program() == "wait" => {
            ("a bare `wait` always succeeds".into(), "end with `wait $!`")
        }
        _ if work.in_background => return,
        (Some(last), _) if !work.options.pipefail => (
            format!("the pipeline ends with the status of `{}`", last.program()),
            "start the script with `set -o pipefail`",
        ),
        (_, Some(last)) if exits_with_zero(last) => ("the script ends with `exit 0`".into(), SET_E),
        (_, Some(last)) if after.iter().all(is_brief) => {
            (format!("the script ends with the status of `{}`", last.program()), SET_E)
        }
        _ => return,
    };
    let message = format!("{cause}, so the Pod succeeds even if `{}` fails", work.program());
    let found = findings.report(&FAILURE_IGNORED, name, message, help);
    if !work.in_background && (!work.options.errexit || !pipeline.is_empty()) {
        found.fix(stop_at_failure(role, name));
    }
}

/// Not every `sh` has `pipefail`, so this is only for a script that bash is given.
fn stop_at_failure(role: &PodFacts, work: &Word) -> Option<Fix> {
    let script = &work.written.string;
    let is_for_bash = command::base_name(role.container.command()[0].str()) == "bash" && role.script.files.is_empty();
    let first = script.str().chars().next().filter(|first| is_for_bash && first.is_ascii_alphabetic())?;
    edit::replace_part(script, 0..1, &format!("set -eo pipefail; {first}")).guess("stop at the first failure")
}

fn exits_with_zero(command: &Command) -> bool {
    !command.conditional && matches!(&command.words[..], [exit, status] if exit.text == "exit" && status.text == "0")
}
