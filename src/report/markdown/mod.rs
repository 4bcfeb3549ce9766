//! The plan as a pull request comment: what happens and what is at risk on top, and the details folded.

mod changes;
mod evictions;
mod jobs;
mod text;

use self::text::{alert, code, fenced, folded, message};
use super::diff;
use super::style::printable;
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::words::{self, count, path_excerpt};
use crate::pipeline::diff::{Merge, evictions};
use crate::pipeline::{Analysis, Target};

/// The bytes that a section may take. Four large and six small ones stay under GitHub's limit of 65,536.
const LARGE: usize = 10_000;
const SMALL: usize = 4_000;

pub fn plan(analysis: &Analysis, merge: Option<&Merge>) -> String {
    let mut text = format!("### muster\n\n{}\n", headline(analysis, merge));
    let title = if analysis.has_direct_apps {
        "Fix these errors before merging, since they do not stop a sync"
    } else {
        "Nothing is deployed until these errors are fixed"
    };
    text += &alert("CAUTION", title, errors(analysis), SMALL);
    text += &alert("CAUTION", "Do not merge this as it is", of_merge(analysis, Severity::Error).collect(), SMALL);
    text += &match merge {
        Some(merge) => evictions::evicted(&merge.evictions),
        None => evictions::evicted(&evictions(analysis)),
    };
    if let Some(merge) = merge {
        text += &changes::jobs(merge);
        text += &alert("WARNING", "At risk", risks(analysis, merge), SMALL);
        text += &changes::objects(merge);
        text += &changes::by_cluster(merge);
    }
    text += &alert("NOTE", "Not checked", gaps(analysis, merge), SMALL);
    text.extend(merge.map(changes::fields));
    text + &findings(analysis) + &jobs::all(analysis, merge.is_none())
}

fn headline(analysis: &Analysis, merge: Option<&Merge>) -> String {
    let summary = analysis.report.summary;
    let faults =
        [(summary.errors, "error"), (summary.warnings, "warning")].into_iter().filter(|(number, _)| *number > 0);
    let faults = words::series(faults.map(|(number, noun)| count(number, noun)), "and");
    let verdict = if faults.is_empty() { "no problems" } else { &faults };
    let limits: String = super::limits(summary).iter().map(|limit| format!(", {limit}")).collect();
    let place = match &analysis.targets[..] {
        [only] => cluster(only).map(|name| format!(" for {name}")).unwrap_or_default(),
        few @ ([_, _] | [_, _, _]) if few.iter().all(|target| cluster(target).is_some()) => {
            format!(" for {}", words::series(few.iter().filter_map(cluster), "and"))
        }
        several => format!(" for {}", count(several.len(), "target")),
    };
    let checked = format!("Checked {}{place}: {verdict}{limits}.", count(summary.jobs, "job"));
    match merge {
        Some(merge) => format!("**Merging {}**\n{checked}", diff::summary(merge, changes::verbs(merge))),
        None => checked,
    }
}

/// What the comment calls a target, unless it is the plain files of a repo with no env.
fn cluster(target: &Target) -> Option<String> {
    let name = Some(&target.name).filter(|name| !name.is_empty()).or(target.settings.env_name.as_ref())?;
    Some(code(&path_excerpt(name)))
}

fn errors(analysis: &Analysis) -> Vec<String> {
    let errors = analysis.report.diagnostics.iter().filter(|found| found.severity == Severity::Error);
    let errors = errors.filter(|found| !found.is_about_merge);
    errors.map(|found| format!("{}: {}", code(&found.location.to_string()), message(&found.message))).collect()
}

fn risks(analysis: &Analysis, merge: &Merge) -> Vec<String> {
    of_merge(analysis, Severity::Warning)
        .chain(changes::risks(merge))
        .chain(evictions::risks(&merge.evictions))
        .collect()
}

/// These stop no render, so the sync would go ahead.
fn of_merge(analysis: &Analysis, level: Severity) -> impl Iterator<Item = String> {
    let at_level = analysis.report.diagnostics.iter().filter(move |found| found.severity == level);
    at_level.filter(|found| found.is_about_merge).map(|found| {
        let subject = found.object.as_deref().map_or_else(|| found.location.to_string(), ToString::to_string);
        format!("{}: {}. {}.", code(&subject), message(&found.message), message(&capitalized(&found.help)))
    })
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// What the comment cannot vouch for.
fn gaps(analysis: &Analysis, merge: Option<&Merge>) -> Vec<String> {
    const MOST_NAMED: usize = 5;
    let blind: Vec<_> = analysis.targets.iter().filter(|target| target.inventory.snapshot.is_none()).collect();
    let fit = (!blind.is_empty()).then(|| {
        // A line that is too long for the box would hide those after it.
        let mut names: Vec<_> = blind.iter().filter_map(|target| cluster(target)).collect();
        if names.len() > MOST_NAMED {
            let others = names.split_off(MOST_NAMED).len();
            names.push(format!("{others} more"));
        }
        let names = words::series(names, "or");
        let place =
            if names.is_empty() || blind.len() == analysis.targets.len() { "the cluster".into() } else { names };
        format!("Whether the jobs fit, and which of them run now: there is no snapshot of {place}.")
    });
    let files = analysis.report.unchecked.iter().map(|gap| format!("{}: {}", code(&gap.file), message(&gap.reason)));
    let caveats = merge.into_iter().flat_map(|merge| &merge.caveats).map(|caveat| message(caveat));
    fit.into_iter().chain(caveats).chain(files).collect()
}

fn findings(analysis: &Analysis) -> String {
    let at_level = |level| analysis.report.diagnostics.iter().filter(move |found| found.severity == level);
    let findings: Vec<_> = at_level(Severity::Error).chain(at_level(Severity::Warning)).collect();
    if findings.is_empty() {
        return String::new();
    }
    let title = format!(
        "{}, with how to fix {}",
        count(findings.len(), "finding"),
        if findings.len() == 1 { "it" } else { "them" }
    );
    folded(&title, false, &fenced("text", findings.into_iter().map(finding), LARGE))
}

fn finding(found: &Diagnostic) -> String {
    let [place, message, help] = [&found.location.to_string(), &found.message, &found.help].map(|text| printable(text));
    format!("{place}: {}[{}]\n  {message}\n  help: {help}\n", found.severity.name(), found.rule.name)
}
