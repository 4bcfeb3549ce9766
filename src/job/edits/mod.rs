//! What an edit does to a job whose object is delivered: its operator gets an update, or a new job replaces it.

mod adoption;
mod revisions;

use serde::Serialize;

pub use self::adoption::Adoption;
pub use self::revisions::{REVISION_LENGTH, RevisionsInUse, split_revision};
use super::Job;
use crate::base::source::Span;
use crate::config::{Emit, OnEdit};
use crate::yaml::{Node, Path, Step, text};

pub const RUN_ANNOTATION: &str = "muster/run";
pub const EMIT_ANNOTATION: &str = "muster/emit";
pub const ON_EDIT_ANNOTATION: &str = "muster/on-edit";
pub const RESTART_ON_ANNOTATION: &str = "muster/restart-on";

/// What becomes of a change to one field of an object that exists. The gravest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Update {
    /// It takes effect on the running job, as a new count or deadline does.
    Applied,
    /// muster does not know this kind's operator, or the outcome depends on the cluster's state.
    Unknown,
    /// The operator stops the Pods and starts new ones.
    Restarts,
    /// It is stored, and the running Pods keep the old value.
    Ignored,
    Refused,
}

impl Update {
    /// Most operators heed a new count or limit, and never change a Pod once they have made it.
    pub fn usual(path: &Path) -> Self {
        const HEEDED: [&str; 12] = [
            "replicas",
            "minReplicas",
            "maxReplicas",
            "parallelism",
            "minAvailable",
            "metrics",
            "suspend",
            "backoffLimit",
            "activeDeadlineSeconds",
            "ttlSecondsAfterFinished",
            "cleanPodPolicy",
            "schedulingPolicy",
        ];
        let has_key =
            |keys: &[&str]| path.0.iter().any(|step| matches!(step, Step::Key(key) if keys.contains(&key.as_str())));
        if has_key(&HEEDED) && !has_key(&["template"]) { Self::Applied } else { Self::Ignored }
    }
}

/// How long a job runs, which decides whether an edit may replace it under a new name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lifetime {
    /// It runs to an end, so `auto` and `replace` both replace it.
    #[default]
    Ends,
    /// It serves or keeps state until it is removed, so only `replace` replaces it.
    Lasts,
    /// muster knows too little of the kind to rename it, and never does.
    Foreign,
}

/// What a job object needs so that it can be applied again and again.
#[derive(Default)]
pub struct JobObject {
    /// Values that a webhook or the operator would write, and that the next apply would take away. Null removes a field.
    pub writes: Vec<(Path, Node)>,
    /// Whether even a server-side apply takes them away, since it replaces the lists that hold them.
    pub has_atomic_lists: bool,
    /// Claims that the operator would make anew at each apply. `writes` makes the job name these.
    pub claims: Vec<Node>,
    /// Where the job sets a time after which its operator deletes the job object.
    pub time_to_live: Span,
    /// The field of `spec` that has the finished job deleted if it is set, and that muster cannot leave out.
    pub deletes_itself_by: Option<&'static str>,
    /// The field of `spec` that Kueue may lower, to admit a part of the job.
    pub lowered_by_kueue: Option<&'static str>,
    /// The counts that the operator's own autoscaler writes, and that each sync would set back.
    pub written_by_autoscaler: Vec<Path>,
    /// The templates of the claims that the operator makes, and deletes together with the job.
    pub deleted_claims: Vec<Node>,
    /// What the job loses under a new name, in words that follow "loses".
    pub state: Option<&'static str>,
}

impl Job {
    /// Whether an edit of the job object makes a new one, under a new name.
    pub fn is_replaced_on_edit(&self) -> bool {
        let is_asked = match (self.on_edit, self.facts().lifetime) {
            (OnEdit::Update, _) | (_, Lifetime::Foreign) => false,
            (OnEdit::Replace, _) => true,
            (OnEdit::Auto, lifetime) => lifetime == Lifetime::Ends,
        };
        self.emit == Some(Emit::Jobs) && is_asked && !self.is_hook()
    }

    /// Whether the job's own annotation says that a new name is meant, whatever it cuts off or loses.
    pub fn asks_to_be_replaced(&self) -> bool {
        self.root().annotations()[ON_EDIT_ANNOTATION].str() == "replace"
    }

    /// Argo CD and Helm make a hook anew for each sync, and never prune one.
    pub fn is_hook(&self) -> bool {
        ["argocd.argoproj.io/hook", "helm.sh/hook"].iter().any(|key| self.root().annotations()[*key].exists())
    }

    /// Whether the cluster knows the job as `NAME-REVISION`, so that its Pods' labels and host names hold the revision.
    pub fn has_revision_in_name(&self) -> bool {
        match self.emit {
            Some(Emit::Jobs) => {
                self.adopted_name().map_or_else(|| self.is_replaced_on_edit(), |name| *name != self.name)
            }
            _ => self.facts().hosts_follow_name,
        }
    }

    /// The job as `NAME-REVISION`.
    pub fn with_revision_in_name(&self, revision: &str) -> Self {
        let mut job = Self { facts: Default::default(), ..self.clone() };
        job.name = text!("{}-{revision}", self.name);
        job.document.root["metadata"].set("name", self.named(&job.name));
        job
    }
}
