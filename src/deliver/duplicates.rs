//! Operators append env entries and ports that a container may have already. Creating such a Pod
//! works, but server-side apply refuses it.

use std::collections::HashMap;

use crate::yaml::{Node, Text};

pub fn collapse(container: &mut Node) {
    if has_repeats(container["env"].items().iter().map(|entry| entry["name"].str())) {
        collapse_env(container["env"].item_list());
    }
    if has_repeats(container["ports"].items().iter().map(port_key)) {
        collapse_ports(container["ports"].item_list());
    }
}

fn has_repeats<T: Ord>(keys: impl Iterator<Item = T>) -> bool {
    let mut keys: Vec<_> = keys.collect();
    keys.sort_unstable();
    keys.array_windows().any(|[first, second]| first == second)
}

fn port_key(port: &Node) -> (Option<i64>, Text) {
    (port["containerPort"].as_int(), port["protocol"].non_empty().map_or("TCP", Node::str).into())
}

/// A named port is kept in preference, since a Service or a probe may refer to it.
fn collapse_ports(ports: &mut Vec<Node>) {
    let mut kept: Vec<Node> = Vec::new();
    for port in ports.drain(..) {
        match kept.iter_mut().find(|earlier| port_key(earlier) == port_key(&port)) {
            Some(earlier) => earlier.set_default("name", port["name"].non_empty()),
            None => kept.push(port),
        }
    }
    *ports = kept;
}

/// The last entry of a name wins, but a `$(NAME)` before it meant the earlier value. An earlier entry that is
/// referred to therefore stays, under another name.
fn collapse_env(env: &mut Vec<Node>) {
    let last: HashMap<Text, usize> =
        env.iter().enumerate().map(|(at, entry)| (entry["name"].str().into(), at)).collect();
    let mut overridden: HashMap<Text, usize> = HashMap::new();
    let mut kept = vec![true; env.len()];
    let alias = |at: usize| format!("MUSTER_OVERRIDDEN_{at}");
    for (at, entry) in env.iter_mut().enumerate() {
        let redirected = redirect(entry["value"].str(), |name| {
            let earlier = *overridden.get(name)?;
            kept[earlier] = true;
            Some(alias(earlier))
        });
        if redirected != entry["value"].str() {
            entry.set("value", redirected);
        }
        let name = Text::from(entry["name"].str());
        if last.get(&name) == Some(&at) {
            overridden.remove(&name);
        } else {
            entry.set("name", alias(at));
            kept[at] = false;
            overridden.insert(name, at);
        }
    }
    let mut kept = kept.into_iter();
    env.retain(|_| kept.next() == Some(true));
}

/// `value` with the names in its `$(NAME)` references replaced. `$$` is an escaped dollar sign.
fn redirect(value: &str, mut new_name: impl FnMut(&str) -> Option<String>) -> String {
    let mut result = String::new();
    let mut rest = value;
    while let Some((before, after)) = rest.split_once('$') {
        result.extend([before, "$"]);
        rest = after;
        if let Some(after_escape) = after.strip_prefix('$') {
            result.push('$');
            rest = after_escape;
        } else if let Some((name, after_reference)) = after.strip_prefix('(').and_then(|inner| inner.split_once(')')) {
            result.extend(["(", new_name(name).as_deref().unwrap_or(name), ")"]);
            rest = after_reference;
        }
    }
    result + rest
}
