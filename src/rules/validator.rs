//! Reports what the API server would refuse in one object.

use crate::base::diagnostic::{Diagnostic, Findings, Rule};
use crate::base::source::Located;
use crate::base::words::excerpt;
use crate::config::KubernetesVersion;
use crate::job::Job;
use crate::k8s::names::Syntax;
use crate::k8s::schema::INVALID_VALUE;
use crate::yaml::{Node, edit};

/// Who validates the object, since each applies slightly different rules.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValidationMode {
    /// The API server validates it, after filling in its defaults.
    Server,
    /// It is a workload's template, which the API server also validates without a Pod's defaults.
    Template,
    /// A webhook runs Kubernetes' validation with no field dropped and no rule relaxed.
    Webhook,
}

pub struct Validator<'a> {
    /// This is the whole object, or the Pod template if a Pod is being validated.
    pub object: &'a Node,
    pub mode: ValidationMode,
    version: KubernetesVersion,
    /// Messages name this kind as the one that is refused.
    kind: &'a str,
    job: Option<&'a Job>,
    pub(super) rule: &'static Rule,
    findings: &'a mut Findings,
}

impl<'a> Validator<'a> {
    /// `job` is the one that made the object, if any did.
    pub fn new(object: &'a Node, kind: &'a str, job: Option<&'a Job>, findings: &'a mut Findings) -> Self {
        Self {
            object,
            mode: ValidationMode::Server,
            version: KubernetesVersion::default(),
            kind,
            job,
            rule: &INVALID_VALUE,
            findings,
        }
    }

    pub fn in_mode(self, mode: ValidationMode) -> Self {
        Self { mode, ..self }
    }

    pub fn for_version(self, version: KubernetesVersion) -> Self {
        Self { version, ..self }
    }

    pub fn version(&self) -> KubernetesVersion {
        self.version
    }

    /// Whether the cluster runs at least this minor version of Kubernetes.
    pub fn is_since(&self, minor: u32) -> bool {
        self.version.0 >= minor
    }

    /// Whether an operator made the object, as opposed to the user.
    pub fn is_generated(&self) -> bool {
        self.job.is_some()
    }

    /// Reports under another rule.
    pub fn under(&mut self, rule: &'static Rule) -> Validator<'_> {
        Validator { rule, findings: self.findings, ..*self }
    }

    pub fn spec(&self) -> &'a Node {
        &self.object["spec"]
    }

    pub fn refuse(&mut self, at: impl Located, cause: impl Into<String>, help: impl Into<String>) {
        self.refusal(at, cause, help);
    }

    /// Refuses, and gives the finding, to which a fix can be added.
    pub fn refusal(&mut self, at: impl Located, cause: impl Into<String>, help: impl Into<String>) -> &mut Diagnostic {
        let message = format!("{}, so the {} is refused", cause.into(), self.kind);
        self.report(self.rule, at, message, help)
    }

    /// Refuses a field that has no effect where it is, and offers to remove it.
    pub fn refuse_field(&mut self, field: &Node, cause: impl Into<String>) {
        self.refusal(field.key_span(), cause, "remove it").fix(edit::remove(field).guess("remove the field"));
    }

    /// Also shows the other side of a conflict.
    pub fn refuse_beside(
        &mut self,
        at: impl Located,
        cause: impl Into<String>,
        help: impl Into<String>,
        (other, label): (impl Located, &str),
    ) {
        self.refusal(at, cause, help).related(other, label);
    }

    /// Reports in other words than a refusal's.
    pub fn report(
        &mut self,
        rule: &'static Rule,
        at: impl Located,
        message: String,
        help: impl Into<String>,
    ) -> &mut Diagnostic {
        self.findings.report(rule, at, message, help).unless_reported()
    }

    /// Checks the syntax of the value of `key`.
    #[inline]
    pub fn syntax(&mut self, key: &str, value: &Node, syntax: Syntax) {
        if !syntax.accepts(value.str()) && !self.job.is_some_and(|job| is_named_after(job, value)) {
            let subject =
                if value.is_empty() { format!("`{key}`") } else { format!("`{key}: {}`", excerpt(value.str())) };
            self.refuse_syntax(&subject, value.str(), value, syntax);
        }
    }

    /// Checks the syntax of a key, or of a part of a value. `noun` is what to call it.
    #[inline]
    pub fn text(&mut self, noun: &str, text: &str, at: impl Located, syntax: Syntax) {
        if !syntax.accepts(text) {
            self.refuse_syntax(&format!("the {noun} `{}`", excerpt(text)), text, at, syntax);
        }
    }

    #[cold]
    fn refuse_syntax(&mut self, subject: &str, text: &str, at: impl Located, syntax: Syntax) {
        self.refuse(at, format!("{subject} {}", syntax.fault(text).unwrap_or_default()), syntax.fix());
    }
}

/// Whether an operator made this text from the job's name. Such faults are one fault, which `objects` reports.
pub fn is_named_after(job: &Job, value: &Node) -> bool {
    value.str().contains(job.name.as_str()) && (!value.is_written() || value.span() == job.document.headline().span)
}
