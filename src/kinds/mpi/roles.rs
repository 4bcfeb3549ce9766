//! The two roles, and the hosts that they give `mpirun`.

use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::{Duty, Job, MpiWorld, Reading, Role};
use crate::k8s::schema::MISSING_FIELD;
use crate::kinds::training::ReplicaSpec;
pub(super) use crate::kinds::training::{ReplicaSpecs, WORKER};
use crate::kinds::{INVALID_REPLICAS, INVALID_ROLE, rename_role, replica_count};
use crate::yaml::{At, Node, Path, Text, text};

pub const LAUNCHER: &str = "Launcher";
const SPECS_FIELD: &str = "mpiReplicaSpecs";

pub fn launcher_name(job: &Job) -> Text {
    text!("{}-launcher", job.name)
}

pub fn worker_name(job: &Job, index: u32) -> Text {
    text!("{}-worker-{index}", job.name)
}

pub fn worker_count(job: &Job) -> u32 {
    job.role(WORKER).map_or(0, |workers| workers.replicas)
}

/// The worker count as the user wrote it, or null.
pub fn written_worker_count(job: &Job) -> &Node {
    &job.root()["spec"][SPECS_FIELD][WORKER]["replicas"]
}

/// The entries that are neither `Launcher` nor `Worker`.
pub fn unknown(specs: &ReplicaSpecs) -> impl Iterator<Item = (&String, &At<ReplicaSpec>)> {
    specs.iter().filter(|(name, _)| ![LAUNCHER, WORKER].contains(&name.as_str()))
}

/// What the hostfile says beyond the names of the workers.
pub struct HostfileOptions {
    pub slots: At<i32>,
    pub include_launcher: bool,
}

impl HostfileOptions {
    pub fn new(slots: Option<At<i32>>, include_launcher: bool) -> Self {
        Self { slots: slots.unwrap_or(At { value: 1, ..At::default() }), include_launcher }
    }

    /// The launcher and then any workers, or `None` if one cannot be made into a Pod.
    pub fn read_roles(
        &self,
        specs: &ReplicaSpecs,
        launcher_restarts: &str,
        reading: &mut Reading,
    ) -> Option<Vec<Role>> {
        let launcher = launcher_spec(specs, reading).and_then(|spec| {
            let duty = if self.include_launcher { Duty::Leader } else { Duty::Launcher };
            read_role(LAUNCHER, duty, spec, launcher_restarts, reading.findings)
        });
        let workers = specs.get(WORKER).map(|spec| {
            let role = read_role(WORKER, Duty::Worker, spec, "Never", reading.findings)?;
            Some(Role {
                replicas: replica_count(spec.replicas.as_ref(), 0, reading.findings),
                replicas_path: Some(Path::of(&["spec", SPECS_FIELD, WORKER, "replicas"])),
                never_exits: true,
                ..role
            })
        });
        std::iter::once(launcher).chain(workers).collect()
    }

    pub fn world(&self, job: &Job) -> MpiWorld {
        MpiWorld {
            launcher: 0,
            hosts: (usize::from(!self.include_launcher)..job.roles.len()).collect(),
            slots_per_host: Some(u32::try_from(self.slots.value).unwrap_or(0)),
            slots_span: self.slots.span,
        }
    }
}

fn launcher_spec<'a>(specs: &'a ReplicaSpecs, reading: &mut Reading) -> Option<&'a At<ReplicaSpec>> {
    let Some(spec) = specs.get(LAUNCHER) else {
        let (at, help) = match specs.iter().find(|(name, _)| crate::base::words::closest(name, [LAUNCHER]).is_some()) {
            Some((_, slip)) => (slip.span, "did you mean `Launcher`?"),
            None => (reading.root["spec"][SPECS_FIELD].span(), "add a `Launcher` role that runs `mpirun`"),
        };
        reading
            .findings
            .report(&INVALID_ROLE, at, "the job has no `Launcher`, so the operator starts nothing", help)
            .fix(specs.keys().find_map(|name| rename_role(&reading.root["spec"][SPECS_FIELD], name, [LAUNCHER])));
        return None;
    };
    if let Some(count) = spec.replicas.filter(|count| count.value != 1) {
        let message = format!("a Launcher is exactly 1 replica, not {}", count.value);
        reading.findings.report(&INVALID_REPLICAS, count, message, "use 1, and give the others to `Worker`");
    }
    Some(spec)
}

fn read_role(name: &str, duty: Duty, spec: &At<ReplicaSpec>, restarts: &str, findings: &mut Findings) -> Option<Role> {
    let mut template = Node::from(spec.template.as_ref());
    let containers = &template["spec"]["containers"];
    if containers.is_empty() {
        let (at, help) = (containers.span().or(spec.span), "add one under `template.spec.containers`");
        findings.report(&MISSING_FIELD, at, format!("the role `{name}` has no container"), help);
        return None;
    }
    template["spec"].set("restartPolicy", spec.pod_restart_policy(restarts));
    Some(Role { written_template: spec.template.as_ref().into(), ..Role::single(name, spec.span, duty, template) })
}
