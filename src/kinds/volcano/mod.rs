//! Volcano's Job, `batch.volcano.sh/v1alpha1`, as Volcano v1.15.1 runs it. Each task is a role.

mod admission;
mod completion;
mod dependencies;
mod duration;
mod job_object;
mod minimums;
mod plugins;
mod pod_group;
mod pods;
mod policies;
mod spec;
mod stored;
mod tasks;
mod volumes;

use std::sync::Arc;

use schemars::SchemaGenerator;

use self::plugins::Plugins;
use self::spec::{Task, VolcanoJobSpec, given};
use crate::base::diagnostic::Findings;
use crate::config::Backend;
use crate::job::{
    Blueprint, Expansion, Facts, Gang, Job, JobObject, Kind, Operator, OperatorOnlyFeature, Priorities, Reading,
    Rendezvous, Role, Update,
};
use crate::yaml::{At, Node, Path, Step, map};

pub const KINDS: &[Kind] = &[Kind {
    id: "Job",
    name: "Job",
    groups: &["batch.volcano.sh"],
    version: "v1alpha1",
    slug: "volcanojob-v1alpha1",
    spec_schema: SchemaGenerator::subschema_for::<VolcanoJobSpec>,
    read,
    stored: Some(&stored::STORED),
    passes_through: false,
}];

struct VolcanoController {
    spec: VolcanoJobSpec,
    plugins: Plugins,
    /// Whether reading found no fault. The pitfalls of a refused job would only echo its faults.
    is_admitted: bool,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: VolcanoJobSpec = reading.spec()?;
    let mut volcano =
        VolcanoController { plugins: Plugins::read(&spec.plugins, reading.findings), spec, is_admitted: false };
    let roles = tasks::roles(&volcano, reading)?;
    admission::check(&volcano, &roles, reading.root, reading.findings);
    volcano.is_admitted = !reading.findings.has_invalid();
    Some(Blueprint { roles, operator: Arc::new(volcano) })
}

impl VolcanoController {
    /// Each task as written, with its role.
    fn tasks<'a>(&'a self, roles: &'a [Role]) -> impl Iterator<Item = (&'a At<Task>, &'a Role)> + Clone {
        self.spec.tasks.iter().zip(roles)
    }

    fn queue(&self) -> Node {
        given(&self.spec.queue).map_or_else(|| "default".into(), Node::from)
    }
}

impl Operator for VolcanoController {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        volumes::claims(&self.spec.volumes, job).into_iter().for_each(|(_, claim)| out.add(claim));
        let mut replicas = pods::make(self, job, out);
        for plugin in self.plugins.all() {
            plugin.apply(job, &mut replicas, out);
        }
        for replica in replicas {
            out.add_for_replica(replica.role, replica.index, replica.pod);
        }
    }

    fn gang(&self, job: &Job, priorities: Priorities) -> Gang {
        pod_group::gang(self, job, priorities)
    }

    fn facts(&self, job: &Job) -> Facts {
        // With both plugins, pytorch's comes last and is the one that counts ranks.
        let rendezvous = |role: &Role| self.plugins.all().filter_map(|plugin| plugin.rendezvous(job, role)).last();
        Facts {
            pod_labels: map! { pods::JOB_NAME => &job.name },
            own_backend: Some(Backend::Volcano),
            validates_templates: true,
            cleanup: completion::cleanup(&self.spec),
            rendezvous: Rendezvous::by_role(job, rendezvous),
            mpi_world: self.plugins.mpi.as_ref().and_then(|mpi| mpi.world(job)),
            ssh_secret: self.plugins.ssh.as_ref().map(|ssh| ssh.secret(job)),
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        minimums::check(self, job, findings);
        if !self.is_admitted || findings.has_invalid() {
            return;
        }
        minimums::check_pitfalls(self, job, findings);
        dependencies::check_deadlock(self, job, findings);
        completion::check(self, job, findings);
        self.plugins.check(job, findings);
    }

    fn operator_only_features(&self, _job: &Job) -> Vec<OperatorOnlyFeature> {
        let spec = &self.spec;
        let mut lost: Vec<_> = policies::operator_only_features(&spec.policies).into_iter().collect();
        lost.extend(spec.max_retry.map(OperatorOnlyFeature::retry_limit));
        lost.extend(spec.ttl_seconds_after_finished.map(OperatorOnlyFeature::time_to_live));
        lost.extend(spec.min_success.map(completion::operator_only_features));
        for task in &spec.tasks {
            lost.extend(policies::operator_only_features(&task.policies));
            lost.extend(task.max_retry.map(OperatorOnlyFeature::retry_limit));
            lost.extend(dependencies::operator_only_features(task));
        }
        lost.extend(self.plugins.ssh.as_ref().and_then(|ssh| ssh.operator_only_features()));
        lost
    }

    fn job_object(&self, job: &Job) -> JobObject {
        job_object::needs(self, job)
    }

    /// The webhook lets only counts and the priority class change.
    fn on_update(&self, path: &Path) -> Update {
        let may_change = match path.0.as_slice() {
            [Step::Key(top), ..] if top != "spec" => true,
            [_, Step::Key(field)] => matches!(field.as_str(), "minAvailable" | "priorityClassName"),
            [_, Step::Key(list), Step::Index(_), Step::Key(field)] if list == "tasks" => {
                matches!(field.as_str(), "replicas" | "minAvailable")
            }
            _ => false,
        };
        if may_change { Update::usual(path) } else { Update::Refused }
    }
}
