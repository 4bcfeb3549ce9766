//! What a kind states about one job at one size. It is plain data, so no other module has to know the kind.

use std::collections::BTreeMap;

use super::{AutoSize, Lifetime, Rendezvous};
use crate::base::source::Span;
use crate::config::Backend;
use crate::yaml::{Node, Text};

#[derive(Default)]
pub struct Facts {
    /// Labels that every Pod of this job has and no other Pod has. Null if there are none.
    pub pod_labels: Node,
    /// More such labels, whose values end in a generated name. Each is a key, and the start of its value.
    pub generated_labels: Vec<(Text, Text)>,
    /// It is set if `Operator::expand` does not make what the operator makes.
    pub unmodelled: Option<Unmodelled>,
    pub dormant: Option<Dormant>,
    /// The back end that the job itself chooses, whatever `--gang` says.
    pub own_backend: Option<Backend>,
    /// The sizing that the job gets with no annotation.
    pub own_sizing: Option<AutoSize>,
    /// Whether the webhook judges each `Role::template` as a Pod, before anything is added to it.
    pub validates_templates: bool,
    /// The kinds of object that cannot clash by name: the operator keeps one that exists, or makes up another name.
    pub yielding_kinds: &'static [&'static str],
    /// It is set if the job is this many identical groups, each of which runs without the others and is admitted alone.
    pub groups: Option<u32>,
    /// Values that the stored object has unless others are written, so that writing one out changes nothing.
    pub defaults: Node,
    /// Whether Pods get their host names from their owners' names, which then cannot be changed after expansion.
    pub hosts_follow_name: bool,
    pub lifetime: Lifetime,
    /// Whether the job is delivered like an object that is no job: as it was written, and in its place among those.
    pub is_untouched: bool,
    pub cleanup: Cleanup,
    /// What the operator tells the Pods about their peers, by the name of their role.
    pub rendezvous: BTreeMap<Text, Rendezvous>,
    pub mpi_world: Option<MpiWorld>,
    pub ssh_secret: Option<SshSecret>,
    pub field_names: FieldNames,
}

/// An operator of which muster knows at most the Pod templates. The job object is all that can be rendered.
#[derive(Clone, Default)]
pub struct Unmodelled {
    /// The prefixes of the variables that the operator adds to the Pods. `None` if it may add any.
    pub added_variables: Option<Vec<String>>,
    /// Why the job's Pods are not known well enough to say whether they fit.
    pub unknown_pods: Option<String>,
    pub sight: Sight,
}

/// How much of a job's Pods muster sees.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sight {
    /// Their whole templates.
    #[default]
    Templates,
    /// The parts that the user wrote. An image or a volume that the operator supplies is made up.
    Parts,
    /// Parts that only look like those of Pods, in a kind that muster does not know.
    Shapes,
}

impl Facts {
    /// Whether `Operator::expand` makes what the operator makes.
    pub fn is_expanded(&self) -> bool {
        self.unmodelled.is_none()
    }

    /// The prefixes of the variables that the operator adds and the expansion does not show. `None` if it may add any.
    pub fn added_variables(&self) -> Option<&[String]> {
        self.unmodelled.as_ref().map_or(Some(&[]), |operator| operator.added_variables.as_deref())
    }

    pub fn sight(&self) -> Sight {
        self.unmodelled.as_ref().map_or(Sight::Templates, |operator| operator.sight)
    }

    pub fn unknown_pods(&self) -> Option<&str> {
        self.unmodelled.as_ref()?.unknown_pods.as_deref()
    }

    /// Decides on a Pod that has all of `pod_labels`.
    pub fn has_generated_labels(&self, label: impl Fn(&str) -> Option<Text>) -> bool {
        // With a dash in it, the rest would be part of the longer name of another job.
        self.generated_labels.iter().all(|(key, start)| {
            label(key).unwrap_or_default().strip_prefix(start.as_str()).is_some_and(|suffix| !suffix.contains('-'))
        })
    }
}

/// What the kind calls the fields that shared rules tell the user to set.
#[derive(Clone, Copy)]
pub struct FieldNames {
    /// The number of torchrun processes in each Pod. Some kinds take only a number there.
    pub processes: &'static str,
    /// The number of MPI ranks on each host.
    pub slots: &'static str,
    pub launcher_as_host: &'static str,
}

impl Default for FieldNames {
    fn default() -> Self {
        Self { processes: "nprocPerNode", slots: "slotsPerWorker", launcher_as_host: "runLauncherAsWorker" }
    }
}

/// A job whose operator starts no Pod for now.
#[derive(Clone)]
pub struct Dormant {
    pub span: Span,
    /// The words that follow "the job" in a message, such as `is suspended`.
    pub reason: String,
    /// Whether the operator makes its PodGroup even so, as one that only holds the Pods back does.
    pub keeps_gang: bool,
}

/// What the operator does with Pods that still run when the job ends.
#[derive(Clone, Copy, Default)]
pub enum Cleanup {
    #[default]
    StopsRunningPods,
    LeavesRunningPods {
        span: Span,
        fix: &'static str,
        /// The keys below the job's root and the value that `fix` asks for, if it is one value.
        setting: Option<(&'static [&'static str], &'static str)>,
    },
}

/// Where `mpirun` runs and what it may start ranks on. Roles are positions in `Job::roles`.
#[derive(Clone)]
pub struct MpiWorld {
    pub launcher: usize,
    pub hosts: Vec<usize>,
    /// The slots that the hostfile gives each host. `None` if the job gets only a list of hosts.
    pub slots_per_host: Option<u32>,
    pub slots_span: Span,
}

/// The Secret that a job's Pods mount and that muster never renders.
#[derive(Clone)]
pub struct SshSecret {
    pub name: Text,
    pub secret_type: &'static str,
    pub labels: Node,
    /// The data keys that hold the private key, and those that hold the public one.
    pub private_keys: &'static [&'static str],
    pub public_keys: &'static [&'static str],
    /// Other text that the operator keeps there, and that the delivery pass keeps elsewhere.
    pub verbatim_data: Option<MakeData>,
}

/// Makes text that grows with the job, and so only when it is asked for.
type MakeData = std::sync::Arc<dyn Fn(&super::Job) -> Node + Send + Sync>;
