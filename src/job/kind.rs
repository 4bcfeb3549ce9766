//! A kind of job, and how it reads a document.

use std::sync::Arc;

use super::{Operator, Role, Stored};
use crate::base::diagnostic::Findings;
use crate::config::{Settings, UsedSettings};
use crate::k8s::resource::References;
use crate::k8s::schema::{INVALID_VALUE, MISSING_FIELD, SpecSchema};
use crate::yaml::Node;

/// One version of one job kind.
pub struct Kind {
    /// What locks, revisions, output file names and `muster/kind` call it. It may never change.
    pub id: &'static str,
    /// The `kind` of its objects.
    pub name: &'static str,
    /// The API groups that serve it. Empty means any.
    pub groups: &'static [&'static str],
    pub version: &'static str,
    /// The name of its file in `schemas/`, and a way to name it on the command line.
    pub slug: &'static str,
    pub spec_schema: SpecSchema,
    /// Applies the operator's defaults and the validation that needs no counts. Gives `None`, after
    /// reporting why, if the job is too broken to expand.
    pub read: fn(&mut Reading) -> Option<Blueprint>,
    /// It is `None` for a kind that snapshots leave out.
    pub stored: Option<&'static Stored>,
    /// Whether its objects are delivered as they were written, whatever `emit` says, unless one asks for Pods itself.
    pub passes_through: bool,
}

impl Kind {
    /// Whether Kubernetes itself serves it.
    pub fn is_built_in(&self) -> bool {
        matches!(self.groups, [group] if !group.contains('.'))
    }

    pub fn is_served_by(&self, group: &str) -> bool {
        self.groups.is_empty() || self.groups.contains(&group)
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.groups.first().unwrap_or(&"<group>"), self.version)
    }
}

/// What a kind has at hand while it reads a document that passed its schema.
pub struct Reading<'a> {
    pub root: &'a Node,
    pub settings: &'a Settings,
    /// The objects that the job may refer to.
    pub references: &'a dyn References,
    /// Read each setting that changes the job's objects through this.
    pub used_settings: UsedSettings,
    /// Put each object that the job is built from here, under `Kind/name`.
    pub referenced_inputs: Node,
    pub findings: &'a mut Findings,
}

impl Reading<'_> {
    /// The typed `spec`. It can disagree with the schema only where a user's CRD took that one's place.
    pub fn spec<T: serde::de::DeserializeOwned>(&mut self) -> Option<T> {
        let spec = &self.root["spec"];
        let problem = match spec.deserialize_as() {
            Ok(spec) => return Some(spec),
            Err(_) if !spec.exists() => (&MISSING_FIELD, "the job has no `spec`".into(), "add one"),
            Err(error) => (
                &INVALID_VALUE,
                format!("the operator cannot read this `spec`: {error}"),
                "compare it with `muster schema`",
            ),
        };
        self.findings.report(problem.0, spec, problem.1, problem.2);
        None
    }
}

pub struct Blueprint {
    /// Their order is fixed, and does not depend on the order of keys in the file.
    pub roles: Vec<Role>,
    pub operator: Arc<dyn Operator>,
}
