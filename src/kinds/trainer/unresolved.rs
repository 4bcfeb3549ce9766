//! A TrainJob whose runtime is not at hand. Its own fields still tell how many nodes it wants, and with what.

use std::sync::Arc;

use super::train_job::NODE;
use super::{NAME_LABEL, count_path, on_update};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::{
    Blueprint, Dormant, Duty, Expansion, Facts, Gang, Job, Operator, Priorities, Role, Unmodelled, Update,
};
use crate::kinds::{count, gang_of, refuse_expansion};
use crate::yaml::{Node, Path, list, map};

struct WithoutRuntime {
    reason: String,
    dormant: Option<Dormant>,
}

pub fn pod_spec(trainer: &Node) -> Node {
    map! { "containers" => list![map! { "name" => NODE, "resources" => &trainer["resourcesPerNode"] }] }
}

pub fn blueprint(root: &Node, reason: String, dormant: Option<Dormant>) -> Blueprint {
    let trainer = &root["spec"]["trainer"];
    let nodes = Role {
        replicas: count(&trainer["numNodes"], 1),
        replicas_path: Some(count_path()),
        ..Role::single(NODE, trainer.span(), Duty::Worker, map! { "spec" => pod_spec(trainer) })
    };
    Blueprint { roles: vec![nodes], operator: Arc::new(WithoutRuntime { reason, dormant }) }
}

impl Operator for WithoutRuntime {
    fn expand(&self, _: &Job, _: &mut Expansion) {}

    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        gang_of(job, vec![job.pod_count()])
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            pod_labels: map! { NAME_LABEL => job.named(&job.name) },
            unmodelled: Some(Unmodelled { unknown_pods: Some(self.reason.clone()), ..Unmodelled::default() }),
            dormant: self.dormant.clone(),
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        refuse_expansion(job, &self.reason, findings);
    }

    fn on_update(&self, path: &Path) -> Update {
        on_update(path, self.dormant.is_some())
    }
}
