//! Containers that stay when they should end, or end when they should stay.

use super::{JobFacts, RoleFacts};
use crate::base::diagnostic::{Findings, rules};
use crate::job::command::{Command, Joint};

rules! {
    /// A script has a command that never ends, before or after the training.
    ///
    /// What follows `sleep infinity` or `sshd -D` never runs. At the end of a script it keeps the Pod from ever
    /// finishing, so the job holds its GPUs until someone deletes it.
    SCRIPT_NEVER_ENDS = "script-never-ends", Pitfall, Warning;

    /// An MPI worker starts sshd in the background, and its script then ends.
    ///
    /// The container stops with its script, so the launcher finds nothing to connect to. Run `/usr/sbin/sshd -De`,
    /// which stays in the foreground.
    WORKER_EXITS_AT_ONCE = "worker-exits-at-once", Pitfall, Error;
}

pub fn check(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    if job.mpi_launcher() != Some(role) && job.mpi_hosts().any(|host| host == role) {
        return check_stays(role, findings);
    }
    let Some(position) = role.work_position().filter(|_| job.facts().is_expanded()) else { return };
    let [work, later @ ..] = &role.script.commands[position..] else { return };
    let earlier = &role.script.commands[..position];
    let is_in_foreground = |command: &&Command| matches!(command.joint, Joint::Sequence | Joint::And);
    // A command inside brackets may be a part of something that runs in the background.
    let is_flat = role.script.commands.iter().all(|command| command.joint != Joint::Bracket);
    if let Some(endless) = earlier.iter().filter(is_in_foreground).find(|command| is_flat && never_ends(command)) {
        let message = format!("this `{}` never ends, so `{}` never starts", endless.program(), work.program());
        findings.report(&SCRIPT_NEVER_ENDS, endless.words.first(), message, "remove it, or put `&` after it");
    } else if let Some(endless) = later.last().filter(|last| never_ends(last) && is_in_foreground(&work))
        && !role.never_exits
        && !work.replaces_shell
        && job.active_roles.iter().any(|role| role.accelerators > 0)
        && job.active_roles.first() == Some(role)
    {
        let message = format!(
            "this `{}` never ends, so the job keeps its GPUs after `{}` has finished",
            endless.program(),
            work.program()
        );
        findings.report(&SCRIPT_NEVER_ENDS, endless.words.first(), message, "remove it");
    }
}

fn has_argument(command: &Command, is_it: impl Fn(&str) -> bool) -> bool {
    command.words.iter().skip(1).any(|word| is_it(&word.text))
}

fn keeps_sshd_in_foreground(argument: &str) -> bool {
    argument.starts_with('-') && argument.contains(['D', 'd'])
}

fn never_ends(command: &Command) -> bool {
    !command.conditional
        && match command.program() {
            "sleep" => has_argument(command, |time| matches!(time, "infinity" | "inf")),
            "tail" => has_argument(command, |flag| flag == "-f") && has_argument(command, |file| file == "/dev/null"),
            "sshd" => has_argument(command, keeps_sshd_in_foreground),
            _ => false,
        }
}

fn check_stays(role: &RoleFacts, findings: &mut Findings) {
    let Some(last) = role.script.commands.last().filter(|_| !role.container.command().is_empty()) else { return };
    let detaches = match last.program() {
        "sshd" => last.joint == Joint::Background || !has_argument(last, keeps_sshd_in_foreground),
        "service" => has_argument(last, |name| matches!(name, "ssh" | "sshd")),
        _ => false,
    };
    if detaches && !last.conditional && last.words.iter().all(|word| word.is_known()) {
        let message = "sshd goes to the background here and nothing follows, so the worker exits at once";
        findings.report(&WORKER_EXITS_AT_ONCE, last.words.first(), message, "end with `exec /usr/sbin/sshd -De`");
    }
}
