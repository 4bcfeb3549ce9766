//! Rules, what they find, and the failures that stop a run.

mod failure;
mod findings;
mod fix;
mod object;
mod rule;

use std::path::PathBuf;
use std::sync::Arc;

pub use failure::Failure;
pub use findings::Findings;
pub use fix::{Applicability, Edit, Fix};
pub use object::ObjectReference;
pub(crate) use rule::rules;
pub use rule::{Group, OVER_LIMIT, Registered, Rule, Severity};

use crate::base::source::{Located, Location};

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
    pub object: Option<Arc<ObjectReference>>,
    /// The keys of the findings that a report has folded into this one.
    pub folded: Vec<Key>,
    /// The overlay, chart or env that it was found in, unless that is just the plain files.
    pub target: Option<Arc<str>>,
    /// The field of that object, as in `spec.tasks[worker].replicas`.
    pub field: String,
    pub fix: Option<Fix>,
    /// Why muster could not judge the object, if that is what this finding reports.
    pub unchecked: Option<String>,
    /// See [`Diagnostic::unless_reported`].
    pub yields: bool,
    /// See [`Diagnostic::once_per_kind`].
    pub is_about_kind: bool,
    /// See [`Diagnostic::blames_stub_crd`].
    pub is_about_stub_crd: bool,
    /// Whether it comes from comparing with a Git base, and so stops no render or sync.
    pub is_about_merge: bool,
}

/// What makes two findings the same one, whatever their lines and wording.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    rule: &'static str,
    about: About,
    field: String,
}

impl Key {
    pub fn object(&self) -> Option<&ObjectReference> {
        if let About::Object(object) = &self.about { Some(object) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum About {
    Object(Arc<ObjectReference>),
    File(PathBuf),
}

/// What a finding would print, apart from the name of its object. Where that is equal, one finding can speak for
/// several. Each keeps its [`Key`], which alone says whether two findings are the same one.
#[derive(PartialEq, Eq, Hash)]
pub struct Statement {
    rule: &'static str,
    severity: Severity,
    message: String,
}

impl Diagnostic {
    pub fn new(rule: &'static Rule, location: Location, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            rule,
            severity: rule.severity,
            message: message.into(),
            help: help.into(),
            location,
            related: Vec::new(),
            object: None,
            folded: Vec::new(),
            target: None,
            field: String::new(),
            fix: None,
            unchecked: None,
            yields: false,
            is_about_kind: false,
            is_about_stub_crd: false,
            is_about_merge: false,
        }
    }

    pub fn key(&self) -> Key {
        let about = self.object.clone().map_or_else(|| About::File(self.location.source.path().into()), About::Object);
        Key { rule: self.rule.name, about, field: self.field.clone() }
    }

    /// Its own key, and those of the findings that it speaks for.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        std::iter::once(self.key()).chain(self.folded.iter().cloned())
    }

    pub fn statement(&self) -> Statement {
        let names = self.object.iter().flat_map(|object| [&object.name, &object.namespace]);
        let mut message = names
            .filter(|name| !name.is_empty())
            .fold(self.message.clone(), |message, name| without_name(&message, name));
        // One line of a base can keep any number of targets from being built.
        if let (Some(target), Some(_)) = (&self.target, &self.unchecked) {
            message = message.replace(&format!("`{target}`"), "``");
        }
        Statement { rule: self.rule.name, severity: self.severity, message }
    }

    /// Adds a second place, in any file, unless muster generated it.
    pub fn related(&mut self, at: impl Located, label: impl Into<String>) -> &mut Self {
        let other = Location::of(at.span()).filter(|other| other.span != self.location.span);
        self.related.extend(other.map(|other| (other, label.into())));
        self
    }

    pub fn severity(&mut self, severity: Severity) -> &mut Self {
        self.severity = severity;
        self
    }

    /// Offers a fix, if there is one.
    pub fn fix(&mut self, fix: impl Into<Option<Fix>>) -> &mut Self {
        self.fix = fix.into();
        self
    }

    /// Counts the object among those that no report may call checked. `reason` follows its file's name.
    pub fn leaves_unchecked(&mut self, reason: impl Into<String>) -> &mut Self {
        self.unchecked = Some(reason.into());
        self
    }

    /// Drops this finding if an earlier one has refused the same place of the same object, or has the same rule there.
    /// One written value reaches several objects and several checks, and only the first finding about it is kept.
    pub fn unless_reported(&mut self) -> &mut Self {
        self.yields = true;
        self
    }

    /// Says that this holds for every object of the kind, so that a report has it once.
    pub fn once_per_kind(&mut self) -> &mut Self {
        self.is_about_kind = true;
        self
    }

    /// Says that a field is unknown only because its CRD lists none there, as a stub does. That holds for the whole kind.
    pub fn blames_stub_crd(&mut self) -> &mut Self {
        self.is_about_stub_crd = true;
        self.once_per_kind()
    }

    /// Whether it says that the cluster would refuse the object, for a value that muster did not make up.
    pub fn is_refusal(&self) -> bool {
        self.rule.group == Group::Invalid && self.severity == Severity::Error && !self.location.has_stand_in()
    }
}

/// Takes a name out wherever it is quoted, alone or as the start of a longer one such as `NAME-worker-0`.
fn without_name(message: &str, name: &str) -> String {
    let strip = |part| str::strip_prefix(part, name).filter(|rest| !rest.starts_with(char::is_alphanumeric));
    message.split('`').map(|part| strip(part).unwrap_or(part)).collect::<Vec<_>>().join("`")
}
