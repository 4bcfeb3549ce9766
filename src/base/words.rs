//! Small pieces of English that messages share.

use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const LONGEST_EXCERPT: usize = 70;
/// Fewer letters than this give no secret away.
pub const SHORTEST_TELLING: usize = 6;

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

/// The forms in which a text may give a secret away.
///
/// YAML and JSON write a line break, a quote or a backslash in their own ways, so the parts between those count too.
pub fn spellings(value: &str) -> Vec<String> {
    if value.len() < SHORTEST_TELLING {
        return Vec::new();
    }
    let parts = value.split(|letter: char| letter.is_control() || matches!(letter, '"' | '\'' | '\\')).map(str::trim);
    let parts = parts.filter(|part| part.len() >= SHORTEST_TELLING).map(String::from);
    parts.chain([value.into(), value.to_uppercase(), value.to_lowercase(), BASE64_STANDARD.encode(value)]).collect()
}

/// `text` with stars in the place of `secret`, also where [`excerpt`] has cut that short.
pub fn conceal(text: &str, secret: &str) -> String {
    const STARS: &str = "***";
    if secret.is_empty() {
        return text.into();
    }
    if secret.len() < SHORTEST_TELLING {
        // Inside other words, so few letters tell nothing, and stars would only garble the text.
        let quoted = [("`", "`"), ("\"", "\""), (": ", "`"), (": ", "\n"), ("=", "`")].into_iter();
        return quoted.fold(text.into(), |text: String, (open, close)| {
            text.replace(&format!("{open}{secret}{close}"), &format!("{open}{STARS}{close}"))
        });
    }
    let without_cut_end = |part: &str| {
        let Some(cut) = part.strip_suffix('…') else { return part.to_owned() };
        let mut starts =
            (SHORTEST_TELLING..=secret.len().min(cut.len())).rev().filter_map(|length| secret.get(..length));
        starts
            .find_map(|start| cut.strip_suffix(start))
            .map_or_else(|| part.into(), |before| format!("{before}{STARS}"))
    };
    text.replace(secret, STARS).split_inclusive('…').map(without_cut_end).collect()
}
