//! What a task's own commands and environment say about how it is wired.

use crate::job::Role;
use crate::job::command::{self, Script};
use crate::k8s::pod::PodSpec;

/// What each container of the task runs.
pub fn scripts(role: &Role) -> impl Iterator<Item = Script<'_>> {
    PodSpec::of(&role.template).all_containers().map(Script::alone)
}

/// Whether any container of the task [refers to](command::refers_to) a term of the list.
pub fn refers_to(role: &Role, list: &str) -> bool {
    PodSpec::of(&role.template).all_containers().any(|container| command::refers_to(container.0, list))
}

/// Whether the task gives a variable a value of its own, in `env` or in a script.
pub fn sets(role: &Role, name: &str) -> bool {
    scripts(role).any(|script| script.env.entry(name).is_some() || script.assigns(name))
}

pub fn starts_ray(role: &Role) -> bool {
    let starts = |command: &command::Command| {
        command
            .terms()
            .zip(command.terms().skip(1))
            .any(|(program, verb)| command::base_name(program) == "ray" && verb == "start")
    };
    scripts(role).any(|script| script.commands.iter().any(starts))
}

/// Whether the task finds its peers in the svc plugin's host lists, and so needs no other plugin's help.
pub fn reads_host_lists(role: &Role) -> bool {
    refers_to(role, "/etc/volcano VC_*_HOSTS")
}

/// The arguments of sshd, if that is the last thing that the task's first container runs.
pub fn final_sshd_arguments(role: &Role) -> Option<Vec<String>> {
    let container = PodSpec::of(&role.template).container(0);
    container.arguments().find(|word| word.str().contains("sshd"))?;
    let last = Script::alone(container)
        .commands
        .pop()
        .filter(|last| last.joint == command::Joint::Sequence && !last.conditional)?;
    let mut words = last.words.iter().map(|word| word.text.clone());
    words.find(|word| command::base_name(word) == "sshd")?;
    Some(words.collect())
}
