//! A Pod may repeat an env entry, a port, a host alias, a pull secret or a finalizer, and operators append to some of
//! those lists. Creating such a Pod works, but server-side apply refuses it.

use std::collections::{BTreeMap, HashMap};

use crate::k8s::pod;
use crate::yaml::{Node, Text};

/// `pod` is a Pod or a Pod template. What has no repeat is left as it is, so that replicas go on sharing it.
pub fn collapse(pod: &mut Node) {
    if pod::all_containers(&pod["spec"]).any(|it| repeats_variable(it) || has_repeats(&it["ports"], port_key)) {
        pod::all_containers_mut(&mut pod["spec"]).for_each(collapse_container);
    }
    merge_items(&mut pod["metadata"], "finalizers", |finalizer| Text::from(finalizer.str()), |_, _| {});
    let spec = &mut pod["spec"];
    merge_items(spec, "imagePullSecrets", |secret| Text::from(secret["name"].str()), |_, _| {});
    let add_names = |first: &mut Node, later: &Node| first["hostnames"].extend(later["hostnames"].items());
    merge_items(spec, "hostAliases", |alias| Text::from(alias["ip"].str()), add_names);
}

fn collapse_container(container: &mut Node) {
    if repeats_variable(container) {
        collapse_env(container["env"].item_list());
    }
    // A port keeps its name, since a Service or a probe may refer to it.
    merge_items(container, "ports", port_key, |first, later| first.set_default("name", later["name"].non_empty()));
}

fn repeats_variable(container: &Node) -> bool {
    // Most names differ in length, which is cheaper to compare than their text.
    has_repeats(&container["env"], |entry| {
        let name = entry["name"].str();
        (name.len(), name)
    })
}

fn has_repeats<'a, K: Ord>(list: &'a Node, key: impl Fn(&'a Node) -> K) -> bool {
    if list.items().len() < 2 {
        return false;
    }
    let mut keys: Vec<_> = list.items().iter().map(key).collect();
    keys.sort_unstable();
    keys.array_windows().any(|[first, second]| first == second)
}

fn port_key(port: &Node) -> (Option<i64>, Text) {
    (port["containerPort"].as_int(), port["protocol"].non_empty().map_or("TCP", Node::str).into())
}

/// Keeps the first item of each key in the list `holder[field]`, and lets `merge` take what it needs from the others.
fn merge_items<K: Ord>(holder: &mut Node, field: &str, key: fn(&Node) -> K, merge: fn(&mut Node, &Node)) {
    if !holder.get(field).is_some_and(|list| has_repeats(list, key)) {
        return;
    }
    let (items, mut positions) = (holder[field].item_list(), BTreeMap::new());
    for item in std::mem::take(items) {
        match *positions.entry(key(&item)).or_insert(items.len()) {
            first if first < items.len() => merge(&mut items[first], &item),
            _ => items.push(item),
        }
    }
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
