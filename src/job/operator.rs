//! What a kind's operator does with one job.

use super::{Expansion, Facts, Job, JobObject, Role, Update};
use crate::base::diagnostic::Findings;
use crate::base::source::{Located, Span};
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Path, Text};

/// The value of a PriorityClass by name, if the repo or the snapshot has it.
pub type Priorities<'a> = &'a (dyn Fn(&str) -> Option<i64> + Sync);

/// The operator's view of one job. Counts always come from `job.roles`, since sizing changes them.
pub trait Operator: Send + Sync {
    /// Makes every object but the gang's. It may be given a job with reported faults, and never panics.
    fn expand(&self, job: &Job, out: &mut Expansion);

    /// The object that it leaves to another operator, which makes the others. Only admission sees it.
    fn intermediate(&self, _job: &Job) -> Option<Node> {
        None
    }

    fn gang(&self, job: &Job, priorities: Priorities) -> Gang;

    /// Others read these through [`Job::facts`], which this may not call.
    fn facts(&self, job: &Job) -> Facts;

    /// The kind's own rules that depend on counts or on the back end.
    fn check(&self, _job: &Job, _findings: &mut Findings) {}

    /// What the operator does when the field at `path`, under `spec`, changes on this job.
    fn on_update(&self, path: &Path) -> Update {
        Update::usual(path)
    }

    /// What becomes of a value at `path` that the old object lacks. A position is the one in the new list.
    fn on_addition(&self, path: &Path) -> Update {
        self.on_update(path)
    }

    /// Whether it replaces the Pods when one entry of the job's `labels` or `annotations` changes. `map` says which.
    fn restarts_for_metadata(&self, _map: &str, _key: &str) -> bool {
        false
    }

    /// Whether its webhook refuses the change at `path`, for a reason that only the old and the new object together show.
    fn refuses_update(&self, _objects: [&Node; 2], _path: &Path) -> bool {
        false
    }

    /// Writes the role's count into the job's document.
    fn write_count(&self, role: &Role, root: &mut Node) {
        if let Some(count) = role.replicas_path.as_ref().and_then(|path| root.at_mut(&path.0)) {
            *count = role.replicas.into();
        }
    }

    /// What is lost if the job is delivered as bare Pods.
    fn operator_only_features(&self, _job: &Job) -> Vec<OperatorOnlyFeature> {
        Vec::new()
    }

    /// The job as its own target describes it, if it has borrowed inputs. Only that enters its revision.
    fn without_borrowed(&self, _job: &Job) -> Option<Job> {
        None
    }

    /// What has to change if the job is delivered as its object.
    fn job_object(&self, _job: &Job) -> JobObject {
        JobObject::default()
    }
}

/// What a gang back end needs to start a job's Pods together.
#[derive(Default)]
pub struct Gang {
    pub name: Text,
    pub labels: Node,
    pub annotations: Node,
    pub min_member: i64,
    /// Where the user set the minimum.
    pub min_member_span: Span,
    /// How many Pods of each role it needs, by position in `Job::roles`. It is empty if only the total counts.
    pub role_minimums: Vec<u32>,
    pub min_resources: Option<Resources>,
    pub queue: Node,
    pub priority_class: Node,
    pub timeout_seconds: Node,
    /// More fields for the `spec` of a Volcano PodGroup.
    pub volcano_spec: Node,
    pub membership: Membership,
}

/// How Pods join their PodGroup.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Membership {
    /// The back end marks them with the group and their role, and keeps a `schedulerName` of the user's.
    #[default]
    KeepsScheduler,
    /// The back end marks them with the group, and replaces `schedulerName`.
    ReplacesScheduler,
    /// `expand` has marked them.
    Own,
}

/// A feature that bare Pods lose.
pub struct OperatorOnlyFeature {
    pub span: Span,
    /// What happens in place of what the job asks for.
    pub loss: &'static str,
    /// What to do, other than keeping the operator.
    pub remedy: &'static str,
}

impl OperatorOnlyFeature {
    pub fn new(at: impl Located, loss: &'static str, remedy: &'static str) -> Self {
        Self { span: at.span(), loss, remedy }
    }

    pub fn retry_limit(at: impl Located) -> Self {
        Self::new(
            at,
            "nothing counts failures, so this retry limit has no effect",
            "use `restartPolicy: Never`, and rerun with `muster/run`",
        )
    }

    pub fn deadline(at: impl Located) -> Self {
        Self::new(at, "nothing stops the job at this deadline", "set `activeDeadlineSeconds` in each Pod template")
    }

    pub fn time_to_live(at: impl Located) -> Self {
        Self::new(
            at,
            "nothing deletes the finished job after this time",
            "remove the job from Git when it has finished",
        )
    }

    pub fn exit_code_restarts(at: impl Located) -> Self {
        Self::new(at, "`ExitCode` becomes `Never`, and nothing replaces a Pod that was killed", "use `OnFailure`")
    }

    pub fn autoscaling(at: impl Located) -> Self {
        Self::new(
            at,
            "there is no job object to scale, so its HorizontalPodAutoscaler is left out",
            "size the job with `muster/max-replicas`",
        )
    }
}
