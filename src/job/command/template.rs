//! Questions that a kind asks about a container of a Pod template, before there is a Pod or a simulation.

use super::kubelet::{PodIdentity, references};
use super::mounts::PodFiles;
use super::names::{base_name, is_among, is_term_among, script_position, terms};
use super::script::{Command, Script};
use super::syntax::Parser;
use crate::k8s::pod::{Container, PodSpec};
use crate::yaml::{Node, list, map};

impl<'a> Script<'a> {
    /// What a container runs, as far as its own text shows.
    pub fn alone(container: Container<'a>) -> Self {
        let (spec, parser) = (PodSpec(const { &Node::NULL }), &Parser::default());
        Self::of(container, PodIdentity::default(), &PodFiles { spec, config_map: &|_| None, parser })
    }
}

/// Asks a question of the commands that a shell would run for `script`, outside any container.
pub fn with_commands<T>(script: &str, ask: impl FnOnce(&[Command]) -> T) -> T {
    let container = map! { "command" => list!["sh", "-c", script] };
    ask(&Script::alone(Container(&container)).commands)
}

/// Whether a term of the list is in a container's commands, among the variables that they read, or in another of its
/// fields, such as its env or its mounts.
pub fn refers_to(container: &Node, list: &str) -> bool {
    fn is_in(field: &Node, list: &str) -> bool {
        terms(field.str()).any(|term| is_term_among(list, term)) || field.children().any(|value| is_in(value, list))
    }
    let script = Script::alone(Container(container));
    let by_kubelet = script.container.arguments().flat_map(|item| references(item.str())).map(|(_, name)| name);
    script.names(list)
        || script.uses.iter().map(|used| used.name.as_str()).chain(by_kubelet).any(|name| is_among(list, name))
        || container.entries().iter().any(|(key, field)| key != "command" && key != "args" && is_in(field, list))
}

/// Whether a command line surely does nothing but keep its container alive.
pub fn only_idles<'a>(words: impl IntoIterator<Item = &'a Node>) -> bool {
    let is_idle = |program: &str| is_among("sleep tail cat echo printf date true : wait exit set", program);
    let words: Vec<_> = words.into_iter().map(Node::str).collect();
    match words[..] {
        [] => false,
        // A login shell reads profiles, which may start anything.
        [_, "-c" | "-ec" | "-ce" | "-xc" | "-cx", script] | [_, "-c" | "-ec" | "-ce" | "-xc" | "-cx", "--", script]
            if script_position(words.iter().copied()).is_some() =>
        {
            !script.contains(['(', '`']) && with_commands(script, |all| all.iter().all(|it| is_idle(it.program())))
        }
        [program, ..] => is_idle(base_name(program)),
    }
}
