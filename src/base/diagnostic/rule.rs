//! Rules: their names, groups, levels and explanations.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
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

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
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
        $vis static $id: $crate::base::diagnostic::Rule = $crate::base::diagnostic::Rule {
            name: $name,
            group: $crate::base::diagnostic::Group::$group,
            severity: $crate::base::diagnostic::Severity::$severity,
            doc_lines: &[$($doc),+],
        };
        inventory::submit!($crate::base::diagnostic::Registered(&$id));
    )+};
}
pub(crate) use rules;

rules! {
    /// The input is over one of muster's limits.
    ///
    /// The limits are far above real use, and stop a runaway file before it takes the machine's memory.
    pub OVER_LIMIT = "over-limit", Invalid, Error;
}
