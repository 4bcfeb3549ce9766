//! Rules, what they find, and the failures that stop a run.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::source::{Located, Position, ReadError, Source, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    /// The API server or the operator refuses the job, or runs nothing. Cannot be allowed.
    Invalid,
    /// Accepted, then fails, hangs or wastes GPUs.
    Pitfall,
    /// Does not fit, or names something that the snapshot and the repo lack.
    Cluster,
    /// Lost or unsafe without the operator.
    Delivery,
}

impl Group {
    pub const ALL: [Self; 4] = [Self::Invalid, Self::Pitfall, Self::Cluster, Self::Delivery];

    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Pitfall => "pitfall",
            Self::Cluster => "cluster",
            Self::Delivery => "delivery",
        }
    }
}

/// Declared with [`rules!`], beside the code that checks it.
#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    pub group: Group,
    pub severity: Severity,
    pub doc_lines: &'static [&'static str],
}

pub struct Registered(pub &'static Rule);
inventory::collect!(Registered);

impl Rule {
    /// Every rule, by group and then by name.
    pub fn all() -> Vec<&'static Self> {
        let mut rules: Vec<_> = inventory::iter::<Registered>().map(|entry| entry.0).collect();
        rules.sort_by_key(|rule| (rule.group, rule.name));
        rules
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        inventory::iter::<Registered>().map(|entry| entry.0).find(|rule| rule.name == name)
    }

    /// The doc comment as paragraphs. The first is the summary.
    pub fn paragraphs(&self) -> Vec<String> {
        let lines: Vec<_> = self.doc_lines.iter().map(|line| line.trim()).collect();
        lines.split(|line| line.is_empty()).map(|paragraph| paragraph.join(" ")).collect()
    }

    pub fn summary(&self) -> String {
        self.paragraphs().into_iter().next().unwrap_or_default()
    }
}

/// Declares rules. The doc comment is what `muster explain` prints: one sentence that names the
/// problem, a blank line, then the consequence and the fix. The examples are `bad.*` and `good.*`
/// in `fixtures/rules/<name>/`.
macro_rules! rules {
    ($($(#[doc = $doc:literal])+ $vis:vis $id:ident = $name:literal, $group:ident, $severity:ident;)+) => {$(
        $(#[doc = $doc])+
        $vis static $id: $crate::diagnostic::Rule = $crate::diagnostic::Rule {
            name: $name,
            group: $crate::diagnostic::Group::$group,
            severity: $crate::diagnostic::Severity::$severity,
            doc_lines: &[$($doc),+],
        };
        inventory::submit!($crate::diagnostic::Registered(&$id));
    )+};
}
pub(crate) use rules;

rules! {
    /// The input is over one of muster's limits.
    ///
    /// The limits are far above real use, and stop a runaway file before it takes the machine's memory.
    pub OVER_LIMIT = "over-limit", Invalid, Error;
}

/// A place in a file. With no span, the file as a whole.
#[derive(Clone, Debug)]
pub struct Location {
    pub source: Arc<Source>,
    pub span: Span,
}

impl Location {
    /// A file or folder as a whole, with no text to quote.
    pub fn of_path(path: impl Into<PathBuf>) -> Self {
        Self { source: Arc::new(Source::new(path, String::new())), span: Span::NONE }
    }

    pub fn start(&self) -> Option<Position> {
        (!self.span.is_none()).then(|| self.source.position(self.span.range().start))
    }

    /// One past the last character.
    pub fn end(&self) -> Option<Position> {
        (!self.span.is_none()).then(|| self.source.position(self.span.range().end))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.name())?;
        self.start().map_or(Ok(()), |at| write!(f, ":{}:{}", at.line, at.column))
    }
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// What is wrong and what follows from it.
    pub message: String,
    /// What to do.
    pub help: String,
    pub location: Location,
    pub related: Vec<(Location, String)>,
}

impl Diagnostic {
    pub fn new(rule: &'static Rule, location: Location, message: impl Into<String>, help: impl Into<String>) -> Self {
        let (message, help) = (message.into(), help.into());
        Self { rule, severity: rule.severity, message, help, location, related: Vec::new() }
    }

    /// Adds a second place in the same file, unless muster generated it.
    pub fn related(&mut self, at: impl Located, label: impl Into<String>) -> &mut Self {
        let location = Location { source: self.location.source.clone(), span: at.span() };
        if !location.span.is_none() && location.span != self.location.span {
            self.related.push((location, label.into()));
        }
        self
    }

    pub fn severity(&mut self, severity: Severity) -> &mut Self {
        self.severity = severity;
        self
    }
}

/// Collects the diagnostics of one document.
#[derive(Debug)]
pub struct Findings {
    /// Stands in when the place of a fault was generated, not written.
    fallback: Location,
    pub list: Vec<Diagnostic>,
}

impl Findings {
    pub fn new(fallback: Location) -> Self {
        Self { fallback, list: Vec::new() }
    }

    pub fn report(
        &mut self,
        rule: &'static Rule,
        at: impl Located,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> &mut Diagnostic {
        let location = Location { source: self.fallback.source.clone(), span: at.span().or(self.fallback.span) };
        self.list.push_mut(Diagnostic::new(rule, location, message, help))
    }

    /// Runs `check` with a nearer fallback for generated values, such as a role or a container.
    pub fn within<T>(&mut self, at: impl Located, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.fallback.span;
        self.fallback.span = at.span().or(outer);
        let result = check(self);
        self.fallback.span = outer;
        result
    }

    pub fn source(&self) -> &Source {
        &self.fallback.source
    }

    /// Whether the cluster would refuse the document.
    pub fn has_invalid(&self) -> bool {
        self.list.iter().any(|found| found.rule.group == Group::Invalid && found.severity == Severity::Error)
    }
}

/// Why muster could not run at all: exit code 2.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    pub help: String,
    pub location: Option<Location>,
}

impl Failure {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), location: None }
    }

    pub fn at(self, source: Arc<Source>, span: Span) -> Self {
        Self { location: Some(Location { source, span }), ..self }
    }
}

impl ReadError {
    /// For a file that muster cannot run without.
    pub fn failure(&self, path: &std::path::Path) -> Failure {
        Failure::new(format!("cannot read {}: {}", path.display(), self.cause()), self.fix())
    }
}
