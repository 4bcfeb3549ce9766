//! Small pieces of English that messages share.

use std::fmt::Display;

const LONGEST_EXCERPT: usize = 70;

/// `1 job`, `2 jobs`.
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    let plural = if number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// `a, b and c`, with `conjunction` for the `and`.
pub fn series<T: Display>(items: impl IntoIterator<Item = T>, conjunction: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// `a, b and 3 more`, if there are more than `most`.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    let rest = items.count();
    shown.extend((rest > 0).then(|| format!("{rest} more")));
    series(shown, "and")
}

/// `` `a`, `b` or `c` ``.
pub fn one_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    series(items.into_iter().map(|item| format!("`{item}`")), "or")
}

/// A name in lower case and without `-` and `_`, so that `node_selector` equals `nodeSelector`.
pub fn folded(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

/// The candidate that `written` is most likely a slip for.
pub fn closest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORTH_COMPARING: usize = 100;
    let written = folded(written);
    if written.len() > LONGEST_WORTH_COMPARING {
        return None;
    }
    let tolerance = (written.len() / 4).clamp(1, 3);
    let length = written.chars().count();
    let candidates = candidates.into_iter().map(|name| (folded(name), name));
    let as_long = candidates.filter(|(text, _)| text.chars().count().abs_diff(length) <= tolerance);
    let scored = as_long.map(|(text, name)| (strsim::osa_distance(&written, &text), name));
    scored.filter(|(distance, _)| *distance <= tolerance).min().map(|(_, name)| name)
}

/// A fix for a value that is not among `allowed`: the likely slip, else the whole list.
pub fn suggest<'a>(written: &str, allowed: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match closest(written, allowed.clone()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use {}", one_of(allowed)),
    }
}

/// User text cut to a length that suits a message.
pub fn excerpt(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let kept: String = line.chars().take(LONGEST_EXCERPT).collect();
    if kept.len() < text.len() { kept + "…" } else { kept }
}

/// A path cut to a length that suits a message. Its end tells it from its neighbours, so that is what is kept.
pub fn path_excerpt(path: &str) -> String {
    let cut = path.char_indices().rev().nth(LONGEST_EXCERPT - 1).filter(|(at, _)| *at > 0);
    cut.map_or_else(|| path.into(), |(at, _)| format!("…{}", &path[at..]))
}
