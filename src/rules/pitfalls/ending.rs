//! Containers that stay when they should end, or end when they should stay.

use super::{JobFacts, PodFacts};
use crate::base::diagnostic::{Findings, rules};
use crate::job::command::{Ending, SlipKind};

rules! {
    /// A script has a command that never ends, before or after the training.
    ///
    /// What follows `sleep infinity` or `sshd -D` never runs. At the end of a script it keeps the Pod from ever
    /// finishing, so the job holds its GPUs until someone deletes it.
    SCRIPT_NEVER_ENDS = "script-never-ends", Pitfall, Warning;

    /// A script hands its process to another program before it comes to the training.
    ///
    /// Nothing after `exec PROGRAM` runs. The container ends when that program does, and may even count as succeeded.
    EXEC_BEFORE_TRAINING = "exec-before-training", Pitfall, Error;

    /// An MPI worker starts sshd in the background, and its script then ends.
    ///
    /// The container stops with its script, so the launcher finds nothing to connect to. Run `/usr/sbin/sshd -De`,
    /// which stays in the foreground.
    WORKER_EXITS_AT_ONCE = "worker-exits-at-once", Pitfall, Error;
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    if job.mpi_launcher() != Some(role) && job.is_mpi_host(role) {
        return check_stays(role, findings);
    }
    let (Some(last), true) = (role.script.commands.last(), job.facts().is_expanded()) else { return };
    if let Some(lost) = role.script.slips.iter().find(|slip| slip.kind == SlipKind::Unreached) {
        let (program, lost) = (last.program(), lost.written.text());
        if last.never_ends() {
            let message = format!("this `{program}` never ends, so `{lost}` never starts");
            findings.report(&SCRIPT_NEVER_ENDS, last.words.first(), message, "remove it, or put `&` after it");
        } else {
            let message = format!("`exec` puts `{program}` in the shell's place, so `{lost}` never starts");
            findings.report(&EXEC_BEFORE_TRAINING, last.words.first(), message, "remove the `exec`");
        }
    } else if let Some(work) = role.work().filter(|work| !work.in_background)
        && role.script.ending == Ending::Never
        && !role.never_exits
        && (last.never_ends() || last.repeats && last.program() == "sleep" && !work.repeats)
        && job.active_roles.iter().any(|role| role.accelerators > 0)
        && job.active_roles.first() == Some(role)
    {
        let what = if last.never_ends() { format!("`{}`", last.program()) } else { "loop".into() };
        let message =
            format!("this {what} never ends, so the job keeps its GPUs after `{}` has finished", work.program());
        findings.report(&SCRIPT_NEVER_ENDS, last.words.first(), message, "remove it");
    }
}

fn check_stays(role: &PodFacts, findings: &mut Findings) {
    let (Some(last), false) = (role.script.commands.last(), role.container.command().is_empty()) else { return };
    let detaches = match last.program() {
        "sshd" => last.in_background || !last.arguments().any(|it| it.starts_with('-') && it.contains(['D', 'd'])),
        "service" => last.arguments().any(|name| matches!(name, "ssh" | "sshd")),
        _ => false,
    };
    if detaches && !last.conditional && last.words.iter().all(|word| word.is_known()) {
        let message = "sshd goes to the background here and nothing follows, so the worker exits at once";
        findings.report(&WORKER_EXITS_AT_ONCE, last.words.first(), message, "end with `exec /usr/sbin/sshd -De`");
    }
}
