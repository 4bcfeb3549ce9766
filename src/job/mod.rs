//! The one model that every kind is read into: a job has roles, and a role has a count and a Pod template.

mod annotations;
mod auto_size;
pub mod command;
mod edits;
mod expansion;
mod facts;
mod find;
mod kind;
mod lowered;
mod operator;
mod pitfalls;
mod process_table;
mod rendezvous;
mod revision;
mod role;
mod stand_ins;
mod stored;

use std::sync::{Arc, OnceLock};

pub use auto_size::{AutoSize, Stride};
pub use edits::{
    Adoption, EMIT_ANNOTATION, JobObject, Lifetime, ON_EDIT_ANNOTATION, RESTART_ON_ANNOTATION, RUN_ANNOTATION,
    RevisionsInUse, Update, split_revision,
};
pub use expansion::{Expansion, Extent, Object, Rename, add_entries};
pub use facts::{Cleanup, Dormant, Facts, FieldNames, MpiWorld, Sight, SshSecret, Unmodelled};
pub use find::{find, identify};
pub use kind::{Blueprint, Kind, Reading};
pub use lowered::{Lowered, MOST_BETWEEN};
pub use operator::{Gang, Membership, Operator, OperatorOnlyFeature, Priorities};
pub use pitfalls::{
    BAD_LAUNCHER_ARGUMENT, LAUNCHER_HOLDS_GPUS, PROCESSES_DIFFER_FROM_GPUS, SSH_KEY_TOO_OPEN, report_announced_gpus,
};
pub use process_table::{Deduced, ProcessRow};
pub use rendezvous::{Library, Rendezvous};
pub use role::{Duty, Role};
pub use stand_ins::{holds_placeholder, temper};
pub use stored::{Arena, NamedJob, Progress, State, Stored, StoredRole};

use crate::base::diagnostic::{Diagnostic, Findings, Rule};
use crate::base::source::{Located, Span};
use crate::config::{Accelerators, Backend, Emit, OnEdit, RuleSelector, Settings, UsedSettings};
use crate::k8s::document::{DEFAULT_NAMESPACE, Document};
use crate::k8s::pod;
use crate::k8s::resource::References;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text, text};

/// Every delivered object has the name of its job in this label.
pub const JOB_LABEL: &str = "muster/job";
/// Every delivered Pod has this label.
pub const REVISION_LABEL: &str = "muster/revision";
/// The Pods of an automatic job record the size that was chosen, and the fingerprint of what it was chosen for.
pub const REPLICAS_ANNOTATION: &str = "muster/replicas";
pub const SIZING_ANNOTATION: &str = "muster/sizing";
pub const KUEUE_QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const KAI_QUEUE_LABEL: &str = "kai.scheduler/queue";
pub const KUEUE_PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";

/// What tells a job from every other in its target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId {
    pub namespace: Text,
    pub name: Text,
    /// A [`Kind::id`].
    pub kind: &'static str,
}

#[derive(Clone)]
pub struct Job {
    pub kind: &'static Kind,
    pub document: Document,
    pub name: Text,
    name_span: Span,
    /// The namespace as written, else from the settings. With neither it is left to whoever applies the objects.
    pub namespace: Option<Text>,
    pub roles: Vec<Role>,
    pub operator: Arc<dyn Operator>,
    /// They follow from the name and the counts, and are worked out when they are first needed.
    facts: OnceLock<Arc<Facts>>,
    lowered: lowered::LoweredCell,
    pub auto_size: Option<AutoSize>,
    /// The back end that `muster/gang` or the settings choose. See also [`Job::group_backend`].
    pub backend: Backend,
    pub emit: Option<Emit>,
    pub on_edit: OnEdit,
    /// Its entry in the lock, which may no longer hold. See [`Job::adopted_name`].
    pub adoption: Option<Adoption>,
    /// The document before its schema dropped its nulls, if it [is delivered as it was written](Facts::is_untouched).
    pub untouched: Option<Node>,
    pub ignored: Vec<RuleSelector>,
    /// What the job takes from other objects, by name. Each entry joins the revision.
    pub referenced_inputs: Node,
    /// The entries of those that do not, since they are not delivered with the job.
    pub borrowed_inputs: Vec<Text>,
    pub used_settings: UsedSettings,
}

impl Job {
    pub fn read(
        kind: &'static Kind,
        document: Document,
        settings: &Settings,
        references: &dyn References,
        findings: &mut Findings,
    ) -> Option<Self> {
        let root = &document.root;
        let mut reading = Reading {
            root,
            settings,
            references,
            used_settings: UsedSettings::default(),
            referenced_inputs: Node::NULL,
            findings,
        };
        let Blueprint { roles, operator } = (kind.read)(&mut reading)?;
        // The API server completes a `generateName` with five random characters.
        let generated = || text!("{}xxxxx", root["metadata"]["generateName"].str());
        let mut job = Self {
            kind,
            name: root["metadata"]["name"].non_empty().map_or_else(generated, |name| name.str().into()),
            name_span: document.headline().span,
            namespace: root["metadata"]["namespace"]
                .non_empty()
                .map(Node::str)
                .or(settings.namespace.as_deref())
                .map(Text::from),
            roles,
            operator,
            facts: OnceLock::new(),
            lowered: Default::default(),
            auto_size: None,
            backend: settings.gang,
            emit: if kind.passes_through { Some(Emit::Jobs) } else { settings.emit },
            on_edit: settings.on_edit,
            adoption: None,
            borrowed_inputs: Vec::new(),
            untouched: None,
            ignored: Vec::new(),
            referenced_inputs: reading.referenced_inputs,
            used_settings: reading.used_settings,
            document,
        };
        annotations::apply(&mut job, &settings.accelerators, findings);
        if kind.passes_through && job.emit != Some(Emit::Pods) {
            // The controllers of these kinds have no setting that would give the job a gang.
            job.backend = Backend::None;
        }
        if job.group_backend() == Backend::SchedulerPlugins {
            job.used_settings.take("scheduler-name", &settings.operator.scheduler_name);
        }
        Some(job)
    }

    pub fn id(&self) -> JobId {
        JobId { namespace: self.namespace_or_default().into(), name: self.name.clone(), kind: self.kind.id }
    }

    pub fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| self.operator.facts(self).into())
    }

    /// Frees what the job has been expanded to. It is expanded again if anything asks for that.
    pub fn forget_objects(&mut self) {
        self.lowered = Default::default();
    }

    /// Whether its operator starts no Pod for now.
    pub fn is_dormant(&self) -> bool {
        self.facts().dormant.is_some()
    }

    pub fn root(&self) -> &Node {
        &self.document.root
    }

    pub fn namespace_or_default(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }

    /// Locates a name that comes from the job's where the user wrote that.
    pub fn named(&self, name: impl Into<Node>) -> Node {
        name.into().located(self.name_span)
    }

    pub fn ignores(&self, rule: &Rule) -> bool {
        self.ignored.iter().any(|selector| selector.covers(rule))
    }

    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|role| role.name == name)
    }

    /// What to point at for a role's count: the sizing annotation, the written count, or the role.
    pub fn count_span(&self, role: &Role) -> Span {
        let sized =
            self.auto_size.as_ref().filter(|auto| auto.sized_roles().any(|at| self.roles[at].name == role.name));
        let written = role.replicas_path.as_ref().map(|path| self.root().at(&path.0));
        sized.map(|auto| auto.span).span().or(written.span()).or(role.span)
    }

    pub fn pod_count(&self) -> u32 {
        self.roles.iter().fold(0, |sum, role| sum.saturating_add(role.pods()))
    }

    /// The job's gang. Its `min_resources` take no account of priority classes.
    pub fn gang(&self) -> Gang {
        self.operator.gang(self, &|_| None)
    }

    /// What the operator tells the Pods of `role` about their peers, if anything.
    pub fn rendezvous(&self, role: &Role) -> Option<Rendezvous> {
        self.facts().rendezvous.get(&role.name).copied()
    }

    /// The back end whose group the Pods join: the kind's own, if it has a say.
    pub fn group_backend(&self) -> Backend {
        self.facts().own_backend.unwrap_or(self.backend)
    }

    /// The object whose labels and annotations Kueue reads. Of a CronJob it sees only the Jobs.
    pub fn queued_object(&self) -> &Node {
        if self.root().kind() == "CronJob" { &self.root()["spec"]["jobTemplate"] } else { self.root() }
    }

    /// The LocalQueue that the job is labelled with, or null.
    pub fn kueue_queue(&self) -> &Node {
        &self.queued_object().labels()[KUEUE_QUEUE_LABEL]
    }

    /// The DNS name of `host` in the job's namespace. With none known it stays short, which resolves in any.
    pub fn qualified(&self, host: &str, cluster_domain: Option<&str>) -> String {
        match (&self.namespace, cluster_domain) {
            (Some(namespace), Some(domain)) => format!("{host}.{namespace}.svc.{domain}"),
            (Some(namespace), None) => format!("{host}.{namespace}.svc"),
            (None, _) => host.into(),
        }
    }

    /// The job with its automatic roles set for a size.
    pub fn resized(&self, size: u32) -> Self {
        let mut job = Self { facts: OnceLock::new(), ..self.clone() };
        for (at, replicas) in self.auto_size.iter().flat_map(|auto| auto.counts(size)) {
            job.roles[at].replicas = replicas;
        }
        job
    }

    /// The document with the count of each role that `filled` picks written in.
    pub fn with_counts(&self, filled: impl Fn(usize) -> bool) -> Node {
        let mut root = self.root().clone();
        for (_, role) in self.roles.iter().enumerate().filter(|(at, _)| filled(*at)) {
            self.operator.write_count(role, &mut root);
        }
        root
    }

    /// The document with the counts that sizing chose.
    pub fn with_sized_counts(&self) -> Node {
        self.with_counts(|role| self.auto_size.iter().flat_map(AutoSize::sized_roles).any(|sized| sized == role))
    }

    /// Whether it is a plain Job or CronJob with no accelerator, such as a migration, which no list of jobs shows.
    pub fn is_chore(&self, accelerators: &Accelerators) -> bool {
        let trains = |role: &Role| {
            let spec = &role.template["spec"];
            pod::has_claims(spec) || accelerators.count(&Resources::of_pod(spec)) > 0
        };
        self.kind.is_built_in() && self.auto_size.is_none() && !self.roles.iter().any(trains)
    }

    /// Names the job beside each finding that lies in an object which the job is built from.
    pub fn relate_references(&self, diagnostics: &mut [Diagnostic]) {
        for (_, input) in self.referenced_inputs.entries().iter().filter(|(_, input)| !input.value_span().is_none()) {
            for found in diagnostics.iter_mut().filter(|found| input.value_span().contains(found.location.span)) {
                found.related(self.document.headline().span, "for this job");
            }
        }
    }

    /// Whether a Pod in the job's namespace with these labels is one of the job's.
    pub fn owns(&self, label: impl Fn(&str) -> Option<Text>) -> bool {
        let shared = &self.facts().pod_labels;
        if shared.is_empty() {
            return label(JOB_LABEL).is_some_and(|name| name == self.name);
        }
        shared.entries().iter().all(|(key, value)| label(key).as_deref() == value.as_str())
            && self.facts().has_generated_labels(label)
    }
}

/// `PyTorchJob team-a/train`.
impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind.name, self.namespace_or_default(), self.name)
    }
}
