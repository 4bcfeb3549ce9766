//! hcclrank: the rank annotation from which Ascend's rank table is built.

use super::flags::FlagType;
use super::parts::{NamedTask, PLUGIN_TARGET_MISSING};
use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin};
use crate::base::diagnostic::Findings;
use crate::job::{Expansion, Job};
use crate::kinds::replicas::Replica;
use crate::yaml::{Node, text};

const RANK_ANNOTATION: &str = "hccl/rankIndex";

pub struct HcclRank {
    master: NamedTask,
    worker: NamedTask,
}

impl FromFlags for HcclRank {
    const NAME: &str = "hcclrank";
    const FLAGS: KnownFlags = &[("master", FlagType::Text), ("worker", FlagType::Text)];

    fn from_flags(flags: &Flags) -> Self {
        Self {
            master: NamedTask::new(Self::NAME, "master", flags),
            worker: NamedTask::new(Self::NAME, "worker", flags),
        }
    }
}

impl VolcanoPlugin for HcclRank {
    fn apply(&self, job: &Job, replicas: &mut [Replica], _: &mut Expansion) {
        let masters = self.master.replicas(&job.roles);
        for Replica { role, index, pod } in replicas {
            let first = if self.master.is(role) { Some(0) } else { self.worker.is(role).then_some(masters) };
            let by_position = || first.map(|first| text!("{}", first.saturating_add(*index)).into());
            if let Some(rank) = own_rank(pod).cloned().or_else(by_position) {
                pod.set_annotation(RANK_ANNOTATION, rank);
            }
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        // The pytorch plugin's `RANK` serves as well, and it has names of its own for the tasks.
        if job.root()["spec"]["plugins"]["pytorch"].exists() {
            return;
        }
        let parts = [&self.master, &self.worker];
        let unranked = parts.iter().find_map(|part| Some((part, part.meant(&job.roles, &parts)?)));
        if let Some((part, role)) = unranked.filter(|(_, role)| own_rank(&role.template).is_none()) {
            part.report_missing(&PLUGIN_TARGET_MISSING, Some(role), "some Pods get no `hccl/rankIndex`", findings);
        }
    }
}

/// The annotation itself, else the first `RANK` variable in any container.
fn own_rank(pod: &Node) -> Option<&Node> {
    let variable = pod["spec"]["containers"].items().iter().find_map(|container| container["env"].named("RANK"));
    pod.annotations()[RANK_ANNOTATION].non_empty().or_else(|| variable?["value"].non_empty())
}
