//! What can be told of a container from its text alone.

use crate::yaml::Node;

pub const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ash", "zsh"];
/// Programs and shell words that start nothing else.
const IDLE: [&str; 12] = ["sleep", "tail", "cat", "echo", "printf", "date", "true", ":", "wait", "exit", "set", "done"];
/// Shell words that stand before a program.
const PREFIXES: [&str; 3] = ["while", "do", "exec"];

/// `command`, then `args`.
pub fn arguments(container: &Node) -> impl Iterator<Item = &Node> + Clone {
    container["command"].items().iter().chain(container["args"].items())
}

/// Whether a command line surely does nothing but keep its container alive.
pub fn only_idles<'a>(words: impl IntoIterator<Item = &'a Node>) -> bool {
    let words: Vec<_> = words.into_iter().map(Node::str).collect();
    let Some((program, arguments)) = words.split_first() else { return false };
    if !SHELLS.contains(&base_name(program)) {
        return IDLE.contains(&base_name(program));
    }
    // A login shell reads profiles, which may start anything.
    match arguments {
        [flag, script] | [flag, "--", script] if matches!(*flag, "-c" | "-ec" | "-ce" | "-xc" | "-cx") => {
            script_only_idles(script)
        }
        _ => false,
    }
}

fn script_only_idles(script: &str) -> bool {
    let mut programs = script
        .split([';', '&', '|', '\n'])
        .filter_map(|statement| statement.split_whitespace().find(|word| !PREFIXES.contains(word)));
    !script.contains(['(', '`']) && programs.all(|program| IDLE.contains(&base_name(program)))
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether any string at or below `node` holds `text`.
pub fn mentions(node: &Node, text: &str) -> bool {
    node.str().contains(text)
        || node.items().iter().any(|item| mentions(item, text))
        || node.entries().iter().any(|(_, value)| mentions(value, text))
}
