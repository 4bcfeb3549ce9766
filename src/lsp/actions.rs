//! Fixes as code actions.

use ls_types::{CodeAction, CodeActionKind, CodeActionOrCommand, CodeActionParams, TextEdit, WorkspaceEdit};

use super::columns::Columns;
use super::findings;
use super::workspace::{Workspace, name_of};
use crate::base::diagnostic::{Applicability, Diagnostic};

/// The fixes of the findings on the lines that the client asks about.
pub fn within(params: &CodeActionParams, workspace: &Workspace, columns: Columns) -> Option<Vec<CodeActionOrCommand>> {
    let mut kinds = params.context.only.iter().flatten().peekable();
    if kinds.peek().is_some() && !kinds.any(|kind| [CodeActionKind::QUICKFIX, CodeActionKind::EMPTY].contains(kind)) {
        return None;
    }
    let lines = params.range.start.line..=params.range.end.line;
    let findings = workspace.findings(&name_of(&params.text_document.uri)?).iter();
    let near = findings.filter(|found| lines.contains(&columns.range_of(&found.location).start.line));
    Some(near.filter_map(|found| action(found, workspace, columns)).map(CodeActionOrCommand::CodeAction).collect())
}

fn action(found: &Diagnostic, workspace: &Workspace, columns: Columns) -> Option<CodeAction> {
    let (fix, source) = workspace.current_fix(found)?;
    let edits = fix.edits.iter().map(|edit| {
        Some(TextEdit::new(columns.range(&source, edit.span.range_in(source.whole())?), edit.text.clone()))
    });
    let changes = [(workspace.uri_of(source.path())?, edits.collect::<Option<_>>()?)];
    let is_safe = fix.applicability == Applicability::Safe;
    Some(CodeAction {
        title: format!(
            "muster: {}{}",
            fix.message,
            if is_safe { "" } else { " (unsafe: this guesses what you meant)" }
        ),
        kind: Some(CodeActionKind::QUICKFIX),
        diagnostics: Some(vec![findings::of(found, workspace, columns)]),
        edit: Some(WorkspaceEdit::new(changes.into())),
        is_preferred: Some(is_safe),
        ..Default::default()
    })
}
