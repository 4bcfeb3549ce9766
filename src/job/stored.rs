//! What a kind says about its objects and Pods once they are on a cluster, for snapshots and `status`.

use jiff::Timestamp;

use crate::k8s::keep::Keep::{self, Each, Labels};
use crate::k8s::keep::{RESOURCES, fields};
use crate::yaml::Node;

pub struct Stored {
    /// What a snapshot keeps of each object.
    pub keep: Keep,
    pub roles: fn(&Node) -> Vec<StoredRole<'_>>,
    /// Gives `None` if the operator has written no state.
    pub progress: fn(&Node) -> Option<Progress>,
    /// The job that a Pod's labels name. The first argument is the kind's `id`, since several kinds may share this.
    pub job_of_pod: for<'a> fn(&str, &'a Node) -> Option<NamedJob<'a>>,
    /// The role that a Pod's labels name.
    pub role_of_pod: fn(&Node) -> Option<&str>,
    /// The labels that may hold a Pod's index, best first.
    pub index_labels: &'static [&'static str],
    pub arena: Arena,
}

impl Stored {
    pub const METADATA: Keep =
        fields!["name", "namespace", "labels": Labels, "annotations": fields!["muster/*"], "creationTimestamp"];
    pub const CONDITIONS: Keep = Each(&fields!["type", "status", "reason", "lastTransitionTime"]);
    const CONTAINERS: Keep = Each(&fields!["resources": RESOURCES, "restartPolicy"]);
    /// As much of a Pod template as says what its Pods hold.
    pub const TEMPLATE: Keep = fields!["spec": fields![
        "containers": Stored::CONTAINERS,
        "initContainers": Stored::CONTAINERS,
        "resourceClaims": Each(&fields!["name", "resourceClaimName", "resourceClaimTemplateName"]),
    ]];
    pub const ROLE: Keep = fields!["name", "replicas", "template": Stored::TEMPLATE];
}

/// What Kubeflow's Arena does with a kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arena {
    Nothing,
    /// It labels a job and its Pods with `app`, the kind in lower case, and `release`.
    Submits,
    /// Its dashboard also has a page for each job.
    SubmitsAndShows,
}

/// The name of a job in the labels of a Pod, by how far those can be trusted.
#[derive(Clone, Copy)]
pub enum NamedJob<'a> {
    Certain(&'a str),
    /// Several kinds use these labels.
    OfUnknownKind(&'a str),
    /// The labels are too little to go by without the job object itself.
    IfItExists(&'a str),
}

pub struct StoredRole<'a> {
    pub name: &'a str,
    pub pods: i64,
    pub pod_spec: Node,
}

impl<'a> StoredRole<'a> {
    /// Reads what [`Stored::ROLE`] keeps.
    pub fn read(name: &'a str, role: &Node, default_replicas: i64) -> Self {
        Self {
            name,
            pods: role["replicas"].as_int().unwrap_or(default_replicas),
            pod_spec: role["template"]["spec"].clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Pending,
    Running,
    Suspended,
    Succeeded,
    Failed,
    /// The job was ended on request.
    Stopped,
    Terminating,
    Unknown,
}

impl State {
    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Stopped)
    }
}

/// What a job object's status says.
#[derive(Clone, Copy)]
pub struct Progress {
    pub state: State,
    /// When the job came into that state.
    pub since: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub completed: Option<Timestamp>,
}

impl Progress {
    /// Takes the times from the `startTime` and `completionTime` of `status`.
    pub fn new(state: State, status: &Node) -> Self {
        let (started, completed) = (status["startTime"].as_time(), status["completionTime"].as_time());
        Self { state, since: None, started, completed }
    }

    /// Goes by the newest condition that holds. If two share a second, an ending wins, and else the later in the list.
    pub fn from_conditions(status: &Node, state_of: fn(&str) -> Option<State>) -> Option<Self> {
        let holding = status["conditions"].items().iter().filter(|condition| condition["status"].str() == "True");
        let dated = holding.filter_map(|condition| {
            let since = condition["lastTransitionTime"].as_time().max(condition["lastUpdateTime"].as_time());
            Some(Self { since, ..Self::new(state_of(condition["type"].str())?, status) })
        });
        dated.max_by_key(|progress| (progress.since, progress.state.is_finished()))
    }
}

impl Node {
    /// The time in a field such as `creationTimestamp`.
    pub fn as_time(&self) -> Option<Timestamp> {
        self.as_str()?.parse().ok()
    }

    /// The text of the first of `keys` that this map has.
    pub fn first_of(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self[*key].as_str())
    }
}
