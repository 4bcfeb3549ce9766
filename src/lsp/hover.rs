//! What the editor shows for the place under the cursor.

use std::path::Path;

use ls_types::{Hover, HoverContents, MarkupContent, MarkupKind, TextDocumentPositionParams};

use super::columns::Columns;
use super::fields::{FieldDocs, object_named_at};
use super::workspace::{Workspace, name_of};
use crate::base::source::{Location, Source};
use crate::job::Job;
use crate::report;
use crate::yaml::Node;

/// A base may go into hundreds of overlays.
const MOST_JOBS: usize = 8;

pub fn at(
    place: &TextDocumentPositionParams,
    workspace: &Workspace,
    field_docs: &mut FieldDocs,
    columns: Columns,
) -> Option<Hover> {
    let name = name_of(&place.text_document.uri)?;
    let source = Source::new(&name, workspace.text(&name)?.into());
    let offset = columns.offset(&source, place.position);
    let mut sections = rules(&name, offset, workspace);
    sections.extend(jobs(&source, offset, workspace).unwrap_or_default());
    sections.extend(field_docs.at(&source, offset));
    if sections.is_empty() {
        return None;
    }
    let contents = MarkupContent { kind: MarkupKind::Markdown, value: sections.join("\n\n---\n\n") };
    Some(Hover { contents: HoverContents::Markup(contents), range: None })
}

fn covers(location: &Location, offset: usize) -> bool {
    location.range().is_some_and(|range| range.start <= offset && offset <= range.end)
}

fn rules(name: &Path, offset: usize, workspace: &Workspace) -> Vec<String> {
    let found = workspace.findings(name).iter().filter(|found| covers(&found.location, offset));
    let mut rules: Vec<_> = found.map(|found| found.rule).collect();
    rules.dedup();
    rules.iter().map(|rule| format!("**{}**: {}", rule.name, rule.paragraphs().join("\n\n"))).collect()
}

/// What a job becomes in each target, if the cursor is on its name, in its own file or in a patch.
fn jobs(source: &Source, offset: usize, workspace: &Workspace) -> Option<Vec<String>> {
    let (object, analysis) = (object_named_at(source, offset)?, workspace.analysis(source.path())?);
    let is_written_here = |job: &Job| {
        // A patch has the last word on only some of the values, so any of them may lead here.
        let lies_here = |value: &Node| {
            let place = job.document.location(value).traced();
            place.source.path() == source.path() && place.range().is_some_and(|range| object.contains(&range.start))
        };
        if job.document.source.is_built() { any_value(job.root(), &lies_here) } else { lies_here(&job.root()["kind"]) }
    };
    let mut sections = Vec::new();
    for target in &analysis.targets {
        for (job, outcome) in target.planned().filter(|(job, _)| is_written_here(job)).take(MOST_JOBS) {
            let text = anstream::adapter::strip_str(&report::plan::of_job(job, outcome, target)).to_string();
            // Indented, it is a code block that no text inside can end.
            let lines = analysis.report.confidential.conceal(&text);
            sections.push(lines.lines().map(|line| format!("    {line}\n")).collect());
        }
        if sections.len() >= MOST_JOBS {
            break;
        }
    }
    Some(sections)
}

fn any_value(node: &Node, holds: &impl Fn(&Node) -> bool) -> bool {
    node.is_written() && node.scalar_text().is_some() && holds(node)
        || node.children().any(|value| any_value(value, holds))
}
