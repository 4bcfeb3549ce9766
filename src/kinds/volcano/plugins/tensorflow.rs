//! tensorflow: `TF_CONFIG`.

use serde_json::{Map, Value};

use super::flags::FlagType;
use super::parts::{NamedTask, PLUGIN_TARGET_MISSING};
use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin, commands};
use crate::base::diagnostic::Findings;
use crate::job::{Duty, Expansion, Job, Rendezvous, Role};
use crate::k8s::pod::{self, env_var};
use crate::kinds::replicas::Replica;
use crate::kinds::volcano::pods;
use crate::yaml::Node;

pub struct TensorFlowPlugin {
    ps: NamedTask,
    worker: NamedTask,
    chief: NamedTask,
    evaluator: NamedTask,
    port: i64,
}

impl FromFlags for TensorFlowPlugin {
    const NAME: &str = "tensorflow";
    const FLAGS: KnownFlags = &[
        ("ps", FlagType::Text),
        ("worker", FlagType::Text),
        ("chief", FlagType::Text),
        ("evaluator", FlagType::Text),
        ("port", FlagType::Number),
    ];

    fn from_flags(flags: &Flags) -> Self {
        let [ps, worker, chief, evaluator] =
            ["ps", "worker", "chief", "evaluator"].map(|flag| NamedTask::new(Self::NAME, flag, flags));
        Self { ps, worker, chief, evaluator, port: flags.number("port", 2222).value }
    }
}

impl VolcanoPlugin for TensorFlowPlugin {
    fn assign_duties(&self, roles: &mut [Role]) {
        if let Some(server) = self.ps.assign_duty(roles, Duty::Server) {
            server.never_exits = true;
        }
        self.chief.assign_duty(roles, Duty::Leader);
        self.worker.assign_duty(roles, Duty::Worker);
    }

    fn apply(&self, job: &Job, replicas: &mut [Replica], _: &mut Expansion) {
        if matches!(job.roles.as_slice(), [only] if only.replicas == 1) {
            return;
        }
        let cluster = self.cluster(job).to_string();
        for Replica { role, index, pod } in replicas {
            // Where two flags name one task, Volcano settles its type in another order than its list.
            let part = [&self.chief, &self.worker, &self.ps, &self.evaluator].into_iter().find(|part| part.is(role));
            let task_type = Value::from(part.map_or(role.name.as_str(), |part| part.flag));
            let config = format!(r#"{{"cluster":{cluster},"task":{{"type":{task_type},"index":{index}}}}}"#);
            let variable = env_var("TF_CONFIG", Node::from(config));
            for container in pod::containers_mut(&mut pod["spec"]) {
                container["env"].push(&variable);
            }
        }
    }

    fn rendezvous(&self, job: &Job, role: &Role) -> Option<Rendezvous> {
        let has_cluster = job.pod_count() > 1 && self.parts().iter().any(|part| part.find(&job.roles).is_some());
        has_cluster.then(|| Rendezvous::tensorflow(job, role))
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        let parts = self.parts();
        let left_out = parts.iter().find_map(|part| Some((part, part.meant(&job.roles, &parts)?)));
        if let Some((part, role)) =
            left_out.filter(|(_, role)| job.pod_count() > 1 && !commands::reads_host_lists(role))
        {
            let outcome = format!("the cluster in `TF_CONFIG` has no `{}`", part.flag);
            part.report_missing(&PLUGIN_TARGET_MISSING, Some(role), &outcome, findings);
        }
    }
}

impl TensorFlowPlugin {
    fn parts(&self) -> [&NamedTask; 4] {
        [&self.ps, &self.worker, &self.chief, &self.evaluator]
    }

    fn cluster(&self, job: &Job) -> Value {
        let parts = self.parts();
        let mut cluster = Map::new();
        for (at, part) in parts.iter().enumerate() {
            let is_listed = |role: &Role| parts.iter().take(at).any(|earlier| earlier.is(role));
            if let Some(role) = part.find(&job.roles).filter(|role| role.replicas > 0 && !is_listed(role)) {
                let hosts =
                    (0..role.replicas).map(|index| format!("{}:{}", pods::address(job, role, index), self.port));
                cluster.insert(part.flag.into(), hosts.collect());
            }
        }
        cluster.into()
    }
}
