//! A role: a group of identical Pods in a job.

use crate::base::source::{Located, Span};
use crate::yaml::{Node, Path, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    /// Starts the ranks elsewhere and computes nothing itself: an MPI launcher, a Flink submitter.
    Launcher,
    /// Master, chief, head or job manager.
    Leader,
    /// A parameter server.
    Server,
    /// The first role of this duty is the one that sizing changes by default.
    Worker,
    Other,
}

#[derive(Clone, Debug)]
pub struct Role {
    pub name: Text,
    pub span: Span,
    pub duty: Duty,
    /// The count as written or defaulted, until sizing replaces it.
    pub replicas: u32,
    /// How many Pods each replica has. Count Pods with [`Role::pods`].
    pub pods_per_replica: u32,
    /// Where the count belongs in the document. `None` if the role is always one Pod.
    pub replicas_path: Option<Path>,
    /// The Pod template with the operator's defaults, before it adds its wiring.
    pub template: Node,
    /// The Pod template as it was written. It is null if the kind builds the template from other fields.
    pub written_template: Node,
    /// The container that runs the framework.
    pub main_container: usize,
    /// Whether its Pods run until something stops them, as sshd workers and parameter servers do.
    pub never_exits: bool,
}

impl Role {
    /// Always one Pod, whose first container is the main one and exits.
    pub fn single(name: &str, span: Span, duty: Duty, template: Node) -> Self {
        Self {
            name: name.into(),
            span,
            duty,
            replicas: 1,
            pods_per_replica: 1,
            replicas_path: None,
            template,
            written_template: Node::NULL,
            main_container: 0,
            never_exits: false,
        }
    }

    pub fn pods(&self) -> u32 {
        self.replicas.saturating_mul(self.pods_per_replica)
    }
}

impl Located for Role {
    fn span(&self) -> Span {
        self.span
    }
}
