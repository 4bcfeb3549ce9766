//! What several rules add to a finding: the assumption that it rests on, or a fix.

use crate::base::diagnostic::{Diagnostic, Fix, Severity};
use crate::base::source::Located;
use crate::job::command::launch::Launch;
use crate::job::command::{Excerpt, Word};
use crate::k8s::pod::Container;
use crate::yaml::edit::{self, Change};
use crate::yaml::text;

/// Makes a finding about these words a warning at most if the image may replace one of them, or if a part of the
/// launch was not understood or was assumed. It names that part.
pub fn downgrade_if_unsure<'w>(launch: &Launch, words: impl IntoIterator<Item = &'w Word>, found: &mut Diagnostic) {
    if let Some(name) = words.into_iter().find_map(|word| word.assumes.as_ref()) {
        assume(&format!("the image does not set `{name}`"), found);
    } else if let Some(unread) = launch.doubt() {
        found.severity = found.severity.min(Severity::Warning);
        found.help += &format!(" (muster cannot tell what `{unread}` changes)");
    } else if let Some(assumption) = launch.assumes {
        assume(assumption, found);
    }
}

/// Makes a finding a warning at most, and says what it rests on.
pub fn assume(assumption: &str, found: &mut Diagnostic) {
    found.severity = found.severity.min(Severity::Warning);
    found.help = match found.help.strip_suffix(')') {
        Some(open) if open.contains(" (assuming that ") => format!("{open}, and that {assumption})"),
        _ => format!("{} (assuming that {assumption})", found.help),
    };
}

pub fn replace(excerpt: &Excerpt, text: &str) -> Change {
    edit::replace_part(&excerpt.string, excerpt.range.clone(), text)
}

pub fn respell(excerpt: &Excerpt, text: &str) -> Option<Fix> {
    replace(excerpt, text).guess(format!("write `{text}`"))
}

/// Gives a flag or a variable another value, if its own is written out.
pub fn set_value(word: &Word, value: impl ToString) -> Change {
    word.literal().map(|literal| replace(&literal, &value.to_string())).unwrap_or_default()
}

pub fn set_count(word: &Word, count: u64) -> Option<Fix> {
    set_value(word, count).guess(format!("set it to {count}"))
}

/// Removes a flag and its value, which are one list item, two of them, or a part of a script.
pub fn remove_flag(container: Container, value: &Word) -> Change {
    let (string, range) = (&value.written.string, value.written.range.clone());
    let is_attached = value.written.text().starts_with(value.name.as_str());
    if range.len() < string.str().len() {
        let before = string.str().get(..range.start).unwrap_or_default().trim_end_matches(' ');
        let start =
            if is_attached { Some(range.start) } else { before.strip_suffix(value.name.as_str()).map(str::len) };
        return start.map(|start| edit::replace_part(string, start..range.end, "")).unwrap_or_default();
    }
    let items: Vec<_> = container.arguments().collect();
    match items.windows(2).find(|pair| pair[1].span() == string.span()) {
        Some([_, item]) if is_attached => edit::remove(item),
        Some([flag, item]) if flag.str() == value.name => edit::remove(flag).and(edit::remove(item)),
        _ => Change::default(),
    }
}

/// Replaces a number that is a field of its own, with or without quotes.
pub fn replace_number(at: impl Located, number: u64) -> Change {
    let written = edit::scalar_at(at);
    match (written.as_int(), i64::try_from(number)) {
        (Some(_), Ok(number)) => edit::replace(&written, number),
        _ if written.str().parse::<u64>().is_ok() => edit::replace(&written, text!("{number}")),
        _ => Change::default(),
    }
}

pub fn set_number(at: impl Located, number: u64) -> Option<Fix> {
    replace_number(at, number).guess(format!("set it to {number}"))
}
