//! What `check --fix` did, and what `check --diff` would do.

use std::path::Path;
use std::time::Duration;

use super::style::{self, paint, printable};
use crate::base::diagnostic::{Applicability, Diagnostic, Fix};
use crate::base::source::decode;
use crate::base::words::count;
use crate::pipeline::fix::{Fixed, FixedFile};
use crate::pipeline::holds_secret;

pub fn made(fixed: &Fixed) -> String {
    let mut text = String::new();
    for (path, file) in &fixed.files {
        let name = printable(&path.to_string_lossy());
        for (rule, message) in &file.fixes {
            text += &format!("{name}: {} {}\n", paint(style::GOOD, format_args!("fixed[{rule}]")), printable(message));
        }
    }
    if text.is_empty() { text } else { format!("{text}Fixed {}\n\n", amount(fixed)) }
}

/// `left` is what would still be reported.
pub fn would_fix(fixed: &Fixed, left: &[Diagnostic]) -> String {
    if fixed.files.is_empty() {
        let is_guess = |fix: &Fix| fix.applicability == Applicability::Unsafe;
        let has_guesses = left.iter().filter_map(|found| found.fix.as_ref()).any(is_guess);
        let text = if has_guesses { "There is no safe fix; try `--unsafe-fixes`" } else { "There is nothing to fix" };
        return format!("{text}\n");
    }
    format!("Would fix {}, which would leave:\n", amount(fixed))
}

fn amount(fixed: &Fixed) -> String {
    let findings: usize = fixed.files.values().map(|file| file.fixes.len()).sum();
    format!("{} in {}", count(findings, "finding"), count(fixed.files.len(), "file"))
}

/// A unified diff. A file in UTF-16 shows as UTF-8.
pub fn patch(fixed: &Fixed) -> String {
    fixed.files.iter().map(|(path, file)| file_patch(path, file)).collect()
}

fn file_patch(path: &Path, file: &FixedFile) -> String {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).or_else(|_| decode(bytes)).unwrap_or_default();
    let (before, after) = (text(&file.before), text(&file.after));
    let name = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let name = printable(name.trim_start_matches('/'));
    // Any line of such a file may hold one of the values, or stand next to one.
    if holds_secret(&decode(&file.after).unwrap_or_default()) {
        return format!("The fixes to {name} are not shown, since it holds a Secret\n");
    }
    let lines = similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&before, &after);
    lines.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string()
}

/// A patch for a terminal.
pub fn painted(patch: &str) -> String {
    let line = |line: &str| {
        let shown = printable(&line.replace('\t', "    "));
        match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => paint(style::STRONG, shown) + "\n",
            [b'+', ..] => paint(style::ADDED, shown) + "\n",
            [b'-', ..] => paint(style::REMOVED, shown) + "\n",
            _ => shown + "\n",
        }
    };
    patch.lines().map(line).collect()
}
