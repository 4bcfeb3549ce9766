//! Findings in the protocol's form.

use std::path::Path;

use ls_types::{DiagnosticRelatedInformation, DiagnosticSeverity, NumberOrString};

use super::columns::Columns;
use super::workspace::Workspace;
use crate::base::diagnostic::{Diagnostic, Failure, Severity};
use crate::base::source::Location;
use crate::report::message_and_help;

pub fn of(found: &Diagnostic, workspace: &Workspace, columns: Columns) -> ls_types::Diagnostic {
    let related = found.related.iter().filter_map(|(other, message)| {
        let location = ls_types::Location::new(workspace.uri_of(other.source.path())?, columns.range_of(other));
        Some(DiagnosticRelatedInformation { location, message: message.clone() })
    });
    ls_types::Diagnostic {
        code: Some(NumberOrString::String(found.rule.name.into())),
        related_information: Some(related.collect::<Vec<_>>()).filter(|related| !related.is_empty()),
        ..at(&found.location, found.severity, message_and_help(found), columns)
    }
}

/// What has stopped the run, if it lies in this file.
pub fn of_failure(failure: &Failure, name: &Path, columns: Columns) -> Option<ls_types::Diagnostic> {
    let location = failure.location.as_ref().filter(|location| location.source.path() == name)?;
    Some(at(location, Severity::Error, format!("{}\nhelp: {}", failure.message, failure.help), columns))
}

fn at(location: &Location, severity: Severity, message: String, columns: Columns) -> ls_types::Diagnostic {
    let severity = match severity {
        Severity::Error => DiagnosticSeverity::ERROR,
        Severity::Warning => DiagnosticSeverity::WARNING,
        Severity::Note => DiagnosticSeverity::INFORMATION,
    };
    let (range, source) = (columns.range_of(location), Some("muster".into()));
    ls_types::Diagnostic { range, severity: Some(severity), source, message, ..Default::default() }
}
