//! Diagnostics for a person to read, each with an excerpt of its file.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::excerpt::excerpt;
use super::style::{self, paint, printable};
use crate::base::diagnostic::{Applicability, Diagnostic, Failure, Fix, Severity};
use crate::base::source::Location;
use crate::base::words::count;
use crate::pipeline::fix::Fixable;

/// A rule with more findings than this is folded.
const MOST_UNFOLDED: usize = 8;
/// How many findings of a folded rule keep their excerpts, and how many more get a line each.
const DRAWN: usize = 3;
const LISTED: usize = 12;

/// The errors come last, where a terminal leaves them in view.
pub fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    let groups = groups(diagnostics);
    let draw = |found: &&Diagnostic| {
        let level = format!("{}[{}]", found.severity.name(), found.rule.name);
        entry(&level, found.severity, &found.message, Some(&found.location), &found.related, &found.help)
    };
    let entries: Vec<Vec<_>> = groups.par_iter().map(|group| group.iter().take(DRAWN).map(draw).collect()).collect();
    let (mut text, mut fixable, mut fixes) = (String::new(), Fixable::default(), Vec::new());
    for (group, entries) in groups.iter().zip(entries) {
        for (found, entry) in group.iter().zip(entries) {
            text += &entry;
            text.extend(fixable.offer(found).map(|offer| fix_line(offer.fix)));
            text.push('\n');
        }
        text += &folded(group.get(DRAWN..).unwrap_or_default());
        fixes.extend(group.iter().filter_map(|found| Some(fixable.offer(found)?.fix.applicability)));
    }
    text + &how_to_fix(&fixes)
}

/// Each finding alone, or all of a rule that has many, at the place of its first.
fn groups(diagnostics: &[Diagnostic]) -> Vec<Vec<&Diagnostic>> {
    let mut by_rule = HashMap::<_, Vec<_>>::new();
    diagnostics.iter().for_each(|found| by_rule.entry((found.rule.name, found.severity)).or_default().push(found));
    let mut groups = Vec::new();
    for found in diagnostics {
        let rule = (found.rule.name, found.severity);
        match by_rule.get(&rule) {
            Some(all) if all.len() > MOST_UNFOLDED => groups.extend(by_rule.remove(&rule)),
            Some(_) => groups.push(vec![found]),
            None => {}
        }
    }
    groups.sort_by_key(|group| group[0].severity);
    groups
}

fn folded(rest: &[&Diagnostic]) -> String {
    let Some(first) = rest.first() else { return String::new() };
    let level = format!("{}[{}]", first.severity.name(), first.rule.name);
    let title = paint(style::STRONG, format_args!("{} more", rest.len()));
    let mut text = format!("{}: {title}\n", paint(style::of_severity(first.severity), level));
    for found in rest.iter().take(LISTED) {
        text += &format!("  {}: {}\n", printable(&found.location.to_string()), printable(&found.message));
    }
    if rest.len() > LISTED {
        text += &format!("  and {} more, which `muster check --format concise` lists\n", rest.len() - LISTED);
    }
    text + "\n"
}

fn fix_line(fix: &Fix) -> String {
    let label = match fix.applicability {
        Applicability::Safe => paint(style::GOOD, "fix:"),
        Applicability::Unsafe => paint(style::WARNING, "unsafe fix:"),
    };
    format!("  {label} {}\n", printable(&fix.message))
}

fn how_to_fix(fixes: &[Applicability]) -> String {
    let safe = fixes.iter().filter(|&&fix| fix == Applicability::Safe).count();
    match (safe, fixes.len() - safe) {
        (0, 0) => String::new(),
        (_, 0) => format!("`muster check --fix` fixes {}\n", count(safe, "finding")),
        (0, more) => format!("`muster check --fix --unsafe-fixes` fixes {}\n", count(more, "finding")),
        (_, more) => {
            format!("`muster check --fix` fixes {}, and {more} more with `--unsafe-fixes`\n", count(safe, "finding"))
        }
    }
}

pub fn failure(failure: &Failure) -> String {
    entry("error", Severity::Error, &failure.message, failure.location.as_ref(), &[], &failure.help)
}

fn entry(
    level: &str,
    severity: Severity,
    message: &str,
    location: Option<&Location>,
    related: &[(Location, String)],
    help: &str,
) -> String {
    let mut text =
        format!("{}: {}\n", paint(style::of_severity(severity), level), paint(style::STRONG, printable(message)));
    if let Some(location) = location {
        let (near, far): (Vec<_>, Vec<_>) =
            related.iter().partition(|(other, _)| Arc::ptr_eq(&other.source, &location.source));
        text += &excerpt(location, None, &near, severity);
        text.extend(far.into_iter().map(|(other, label)| excerpt(other, Some(label), &[], Severity::Note)));
    }
    text + &format!("  {} {}\n", paint(style::NOTE, "help:"), printable(help))
}
