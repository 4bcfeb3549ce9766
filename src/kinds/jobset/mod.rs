//! JobSet `jobset.x-k8s.io/v1alpha2`, as JobSet v0.12.0 runs it. Each replicated job is a role, whose replicas are
//! batch Jobs. A TrainJob is lowered to the same [`JobSet`].

mod admission;
mod objects;
mod pitfalls;
mod schema;
mod set;

use std::sync::Arc;

use schemars::SchemaGenerator;

pub(super) use self::objects::NAME_LABEL;
pub(super) use self::schema::JobSetSpec;
pub(super) use self::set::{JobSet, ReplicatedJob};
use super::batch::{self, KEPT_SPEC, OWNED_METADATA};
use super::{dormant, gang_of, written_name};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::{
    Arena, Blueprint, Dormant, Duty, Expansion, Facts, Gang, Job, JobObject, Kind, NamedJob, Operator,
    OperatorOnlyFeature, Priorities, Reading, Role, Stored, Update,
};
use crate::k8s::keep::Keep::{self, Each};
use crate::k8s::keep::fields;
use crate::k8s::resources::Resources;
use crate::yaml::{Path, map};

pub const KINDS: &[Kind] = &[Kind {
    id: "JobSet",
    name: "JobSet",
    groups: &["jobset.x-k8s.io"],
    version: "v1alpha2",
    slug: "jobset-v1alpha2",
    spec_schema: SchemaGenerator::subschema_for::<JobSetSpec>,
    read,
    stored: Some(&STORED),
    passes_through: true,
}];

pub(super) const CONTROLLER: &str = "jobset.sigs.k8s.io/jobset-controller";

pub(super) const STORED: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": OWNED_METADATA,
        "spec": fields!["replicatedJobs": Each(&fields!["name", "replicas", "template": fields!["spec": KEPT_SPEC]])],
        "status": fields!["conditions": Stored::CONDITIONS, "replicatedJobsStatus": Each(&fields!["name", "ready"])],
    ],
    roles: |object| {
        let jobs = JobSet { name: object.name(), root: object }.jobs();
        jobs.map(|job| batch::stored_role(job.name(), job.spec(), job.replicas())).collect()
    },
    progress: |object| batch::progress(&object["status"], object["status"]["replicatedJobsStatus"].items()),
    job_of_pod: |_, labels| labels[NAME_LABEL].as_str().map(NamedJob::Certain),
    role_of_pod: |labels| labels[objects::ROLE_LABEL].as_str(),
    index_labels: &[batch::INDEX_LABEL],
    arena: Arena::Nothing,
};

struct JobSetController {
    has_failure_policy: bool,
    dormant: Option<Dormant>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let (name, written) = written_name(reading.root);
    let set = JobSet { name: &name, root: reading.root };
    if !set.has_pods(reading.findings) {
        return None;
    }
    set.admit(reading.findings);
    set.admit_counts(written, reading.findings);
    let with_path = |(at, job)| Role {
        replicas_path: Some(Path::of(&["spec", "replicatedJobs"]).index(at).key("replicas")),
        ..set.role(job)
    };
    let mut roles: Vec<_> = set.jobs().enumerate().map(with_path).collect();
    let weight = |role: &&mut Role| {
        let accelerators = reading.settings.accelerators.count(&Resources::of_pod(&role.template["spec"]));
        (role.name.starts_with("worker"), accelerators > 0, role.pods())
    };
    // The worker is the job that is called so, else the largest of those with accelerators.
    if let Some(workers) = roles.iter_mut().max_by_key(weight) {
        workers.duty = Duty::Worker;
    }
    let operator = JobSetController {
        has_failure_policy: set.spec()["failurePolicy"].exists(),
        dormant: dormant(reading.root, CONTROLLER),
    };
    Some(Blueprint { roles, operator: Arc::new(operator) })
}

impl JobSet<'_> {
    /// The Pods that must run at once. Kueue admits all of them together, even those of an earlier stage.
    pub(super) fn gang(self, job: &Job) -> Gang {
        let earlier = self.earlier_stages();
        let minimum = |(replicated, role): (ReplicatedJob, &Role)| {
            if job.kueue_queue().exists() {
                role.pods()
            } else if earlier.contains(replicated.name()) {
                0
            } else if replicated.spec().runs_in_waves() {
                role.pods().min(1)
            } else {
                role.pods()
            }
        };
        gang_of(job, self.jobs().zip(&job.roles).map(minimum).collect())
    }
}

impl Operator for JobSetController {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        if self.dormant.as_ref().is_none_or(|dormant| dormant.keeps_gang) {
            JobSet { name: &job.name, root: &job.with_sized_counts() }.add_objects(job, out);
        }
    }

    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        JobSet { name: &job.name, root: job.root() }.gang(job)
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            pod_labels: map! { NAME_LABEL => job.named(&job.name) },
            yielding_kinds: &["Service"],
            hosts_follow_name: true,
            dormant: self.dormant.clone(),
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        let set = JobSet { name: &job.name, root: &job.with_sized_counts() };
        if job.auto_size.is_some() {
            findings.unless_reported(|findings| set.admit_counts(written_name(job.root()).1, findings));
        }
        set.check(job, findings);
    }

    fn on_update(&self, path: &Path) -> Update {
        match path.keys().as_slice() {
            [_, "suspend" | "ttlSecondsAfterFinished"] => Update::Applied,
            [_, "coordinator", ..] => Update::Ignored,
            [_, "failurePolicy", ..] if !self.has_failure_policy => Update::Applied,
            [_, "replicatedJobs", "template", "spec", "template", inner @ ..]
                if self.dormant.is_some() && batch::is_placement(inner) =>
            {
                Update::Applied
            }
            _ => Update::Refused,
        }
    }

    /// The webhook adds its defaults only on creation, and then refuses an apply that would take them away.
    fn job_object(&self, job: &Job) -> JobObject {
        let mut writes = Vec::new();
        for at in 0..job.roles.len() {
            let spec = Path::of(&["spec", "replicatedJobs"]).index(at).key("template").key("spec");
            writes.push((spec.clone().key("completionMode"), "Indexed".into()));
            writes.push((spec.key("template").key("spec").key("restartPolicy"), "OnFailure".into()));
        }
        writes.retain(|(path, _)| !job.root().at(&path.0).exists());
        JobObject {
            writes,
            time_to_live: job.root()["spec"]["ttlSecondsAfterFinished"].span(),
            deleted_claims: JobSet { name: &job.name, root: job.root() }.deleted_claims(),
            ..JobObject::default()
        }
    }

    fn operator_only_features(&self, job: &Job) -> Vec<OperatorOnlyFeature> {
        JobSet { name: &job.name, root: job.root() }.operator_only_features()
    }
}
