//! pytorch: the variables of `torch.distributed`, and optionally a wait for the master.

use super::flags::FlagType;
use super::parts::{NamedTask, PLUGIN_TARGET_MISSING};
use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin, commands, open_port};
use crate::base::diagnostic::{Findings, rules};
use crate::job::{Duty, Expansion, Job, Library, Rendezvous, Role};
use crate::k8s::pod::{self, env_var};
use crate::kinds::replicas::{Replica, edit_shared_list};
use crate::kinds::volcano::pods;
use crate::yaml::{At, Node, Text, list, map, text};

rules! {
    /// The master task of Volcano's pytorch plugin is not exactly one Pod.
    ///
    /// The plugin gives every master `RANK=0`, starts the workers at 1, and points them all at the first master.
    /// With no master or with several, a rank is missing and the rendezvous waits until it times out.
    MASTER_NOT_SINGLE = "master-not-single", Pitfall, Warning;
}

const WAIT_CONTAINER: &str = "wait-for-master";

pub struct PyTorchPlugin {
    master: NamedTask,
    worker: NamedTask,
    port: At<i64>,
    waits: bool,
    wait_seconds: i64,
    wait_image: At<Text>,
}

impl FromFlags for PyTorchPlugin {
    const NAME: &str = "pytorch";
    const FLAGS: KnownFlags = &[
        ("master", FlagType::Text),
        ("worker", FlagType::Text),
        ("port", FlagType::Number),
        ("wait-master-enabled", FlagType::Switch),
        ("wait-master-timeout", FlagType::Number),
        ("wait-master-image", FlagType::Text),
    ];

    fn from_flags(flags: &Flags) -> Self {
        Self {
            master: NamedTask::new(Self::NAME, "master", flags),
            worker: NamedTask::new(Self::NAME, "worker", flags),
            port: flags.number("port", 23456),
            waits: flags.switch("wait-master-enabled"),
            wait_seconds: flags.number("wait-master-timeout", 300).value,
            wait_image: flags.text("wait-master-image", "busybox:1.36.1"),
        }
    }
}

impl VolcanoPlugin for PyTorchPlugin {
    fn assign_duties(&self, roles: &mut [Role]) {
        self.master.assign_duty(roles, Duty::Leader);
        self.worker.assign_duty(roles, Duty::Worker);
    }

    fn apply(&self, job: &Job, replicas: &mut [Replica], _: &mut Expansion) {
        let Some(master) = self.master.find(&job.roles) else { return };
        let address = pods::address(job, master, 0);
        let ranked = job.roles.iter().filter(|role| self.master.is(role) || self.worker.is(role));
        let shared = [
            env_var("MASTER_ADDR", &address),
            env_var("MASTER_PORT", text!("{}", self.port.value)),
            env_var("WORLD_SIZE", text!("{}", ranked.map(|role| u64::from(role.replicas)).sum::<u64>())),
        ];
        edit_shared_list(replicas, "containers", |_, spec| {
            for container in pod::containers_mut(spec) {
                open_port(container, "pytorchjob-port", self.port);
                container["env"].extend(&shared);
            }
        });
        for Replica { role, index, pod } in replicas.iter_mut() {
            let rank = if self.worker.is(role) { Some(*index + 1) } else { self.master.is(role).then_some(0) };
            let Some(rank) = rank.map(|rank| env_var("RANK", text!("{rank}"))) else { continue };
            pod::containers_mut(&mut pod["spec"]).iter_mut().for_each(|container| container["env"].push(&rank));
        }
        if self.waits {
            edit_shared_list(replicas, "initContainers", |role, spec| {
                if self.worker.is(role) && spec["initContainers"].named(WAIT_CONTAINER).is_none() {
                    spec["initContainers"].push(self.wait_container(&address));
                }
            });
        }
    }

    fn rendezvous(&self, job: &Job, role: &Role) -> Option<Rendezvous> {
        let ranks_each_pod = self.master.is(role) || self.worker.is(role);
        self.master.find(&job.roles).map(|_| Rendezvous { ranks_each_pod, ..Rendezvous::fixed(Library::Torch) })
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        let (roles, parts) = (&job.roles, [&self.master, &self.worker]);
        let master = self.master.find(roles);
        let unranked = self.worker.meant(roles, &parts);
        let is_sound = master.is_some_and(|master| master.replicas == 1) && unranked.is_none();
        if is_sound || job.pod_count() < 2 || roles.iter().any(wires_itself) {
            return;
        }
        let Some(master) = master else {
            let outcome = "no Pod gets `MASTER_ADDR`, `RANK` or `WORLD_SIZE`";
            self.master.report_missing(
                &PLUGIN_TARGET_MISSING,
                NamedTask::first_without(roles, &parts),
                outcome,
                findings,
            );
            return;
        };
        if unranked.is_some() {
            let outcome = "the other Pods get no `RANK`, and `WORLD_SIZE` leaves them out";
            self.worker.report_missing(&PLUGIN_TARGET_MISSING, unranked, outcome, findings);
        }
        let message = match master.replicas {
            1 => return,
            0 => "the master task has no Pod, so the workers wait for a rank 0 that never comes".into(),
            count => {
                format!("the pytorch plugin gives all {count} masters `RANK=0`, so the rendezvous never completes")
            }
        };
        findings.report(
            &MASTER_NOT_SINGLE,
            job.count_span(master),
            message,
            "use 1, and give the others to the workers",
        );
    }
}

impl PyTorchPlugin {
    fn wait_container(&self, address: &str) -> Node {
        let (port, timeout) = (self.port.value, self.wait_seconds);
        let script = format!("master={address}\nport={port}\ntimeout={timeout}\n{}", include_str!("wait-for-port.sh"));
        map! { "name" => WAIT_CONTAINER, "image" => &self.wait_image, "command" => list!["sh", "-c", script] }
    }
}

/// Whether the task works out its peers or its rank without the plugin.
fn wires_itself(role: &Role) -> bool {
    commands::reads_host_lists(role)
        || commands::refers_to(role, "*_TASK_INDEX c10d")
        || commands::sets(role, "MASTER_ADDR")
}
