//! Fixes for a misspelt field or value.

use crate::base::diagnostic::Fix;
use crate::base::words;
use crate::yaml::Node;
use crate::yaml::edit::{self, Change};

/// The fix for a string that is a slip for one of `choices`.
pub fn respell<'a>(node: &Node, choices: impl IntoIterator<Item = &'a str>) -> Option<Fix> {
    let meant = words::closest(node.non_empty()?.as_str()?, choices)?;
    correct_spelling(edit::replace(node, meant), node.str(), meant)
}

/// Correcting the case of a word is safe, and so is correcting one letter of a long word.
pub fn correct_spelling(change: Change, written: &str, meant: &str) -> Option<Fix> {
    const SHORTEST_TO_TELL_APART: usize = 5;
    let tolerance = usize::from(meant.len() >= SHORTEST_TO_TELL_APART);
    let message = format!("write `{meant}`");
    if strsim::osa_distance(&words::folded(written), &words::folded(meant)) <= tolerance {
        change.safe(message)
    } else {
        change.guess(message)
    }
}
