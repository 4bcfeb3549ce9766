//! mpi: the workers' addresses for the master, and the ssh port on every container.

use super::flags::FlagType;
use super::parts::{NamedTask, PLUGIN_TARGET_MISSING};
use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin, commands, open_port, ssh};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::{Located, Span};
use crate::job::command::{Script, terms};
use crate::job::{Duty, Expansion, Job, MpiWorld, Role};
use crate::k8s::pod::env_var;
use crate::kinds::INVALID_ROLE;
use crate::kinds::replicas::{Replica, edit_all_containers};
use crate::kinds::volcano::pods;
use crate::yaml::edit;
use crate::yaml::{At, Node};

rules! {
    /// The workers of a Volcano MPI job listen on one ssh port, and the generated ssh config has another.
    ///
    /// The mpi plugin's `--port` only declares a container port. The config takes its port from the ssh plugin's
    /// `--ssh-port`, so `mpirun` cannot reach the workers until that is set too.
    SSH_PORT_MISMATCH = "ssh-port-mismatch", Pitfall, Warning;
}

const HOSTS: &str = "MPI_HOST";

pub struct Mpi {
    master: NamedTask,
    worker: NamedTask,
    port: At<i64>,
}

impl FromFlags for Mpi {
    const NAME: &str = "mpi";
    const FLAGS: KnownFlags = &[("master", FlagType::Text), ("worker", FlagType::Text), ("port", FlagType::Number)];

    fn from_flags(flags: &Flags) -> Self {
        let part = |flag| NamedTask::new(Self::NAME, flag, flags);
        Self { master: part("master"), worker: part("worker"), port: flags.number("port", ssh::DEFAULT_PORT) }
    }
}

impl VolcanoPlugin for Mpi {
    fn assign_duties(&self, roles: &mut [Role]) {
        let duty = if self.worker.find(roles).is_some() { Duty::Launcher } else { Duty::Leader };
        self.master.assign_duty(roles, duty);
        if let Some(worker) = self.worker.assign_duty(roles, Duty::Worker) {
            worker.never_exits |= !self.master.is(worker);
        }
    }

    fn admit(&self, roles: &[Role], findings: &mut Findings) {
        if self.master.find(roles).is_none() {
            let meant = NamedTask::first_without(roles, &[&self.worker]);
            self.master.report_missing(&INVALID_ROLE, meant, "the webhook refuses the job", findings);
        }
    }

    fn apply(&self, job: &Job, replicas: &mut [Replica], _: &mut Expansion) {
        let hosts = self.worker.find(&job.roles).map(|workers| {
            env_var(HOSTS, Node::from(pods::addresses(job, workers).join(",")).located(job.count_span(workers)))
        });
        edit_all_containers(replicas, |role, container| {
            let is_master = self.master.is(role);
            // With no worker task, the plugin does not even give the master its port.
            if hosts.is_some() || !is_master {
                open_port(container, "mpijob-port", self.port);
            }
            if is_master && let Some(hosts) = &hosts {
                container["env"].push(hosts);
            }
        });
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        let (Some(master), None) = (self.master.find(&job.roles), self.worker.find(&job.roles)) else {
            return;
        };
        let meant = self.worker.meant(&job.roles, &[&self.master]);
        let reads_variable = commands::refers_to(master, HOSTS);
        if !commands::sets(master, HOSTS)
            && (reads_variable || (meant.is_some() && !commands::reads_host_lists(master)))
        {
            self.worker.report_missing(&PLUGIN_TARGET_MISSING, meant, "the master gets no `MPI_HOST`", findings);
        }
    }
}

impl Mpi {
    pub fn world(&self, job: &Job) -> Option<MpiWorld> {
        let position = |part: &NamedTask| job.roles.iter().position(|role| part.is(role));
        let (launcher, workers) = (position(&self.master)?, position(&self.worker)?);
        Some(MpiWorld { launcher, hosts: vec![workers], slots_per_host: None, slots_span: Span::NONE })
    }

    /// `dialled` is the port in the ssh config.
    pub fn check_port(&self, job: &Job, dialled: i64, findings: &mut Findings) {
        let Some((master, workers)) = self.master.find(&job.roles).zip(self.worker.find(&job.roles)) else { return };
        let declared = Some(self.port).filter(|port| !port.span.is_none());
        let Some(port) = sshd_port(workers).or(declared).filter(|port| port.value != dialled && port.value > 0) else {
            return;
        };
        if workers.replicas > 0 && relies_on_ssh_config(master, port.value) {
            let message = format!(
                "the workers listen on port {}, and the generated ssh config sends the master to {dialled}",
                port.value
            );
            let (plugins, flag) = (&job.root()["spec"]["plugins"], format!("--ssh-port={}", port.value));
            let is_set = plugins["ssh"].items().iter().any(|argument| argument.str().contains("ssh-port"));
            let fix =
                (!is_set).then(|| edit::append(plugins, &["ssh"], &flag).guess(format!("add `{flag}`"))).flatten();
            let at = declared.filter(|declared| declared.value == port.value).unwrap_or(port);
            findings
                .report(&SSH_PORT_MISMATCH, at, message, format!("add `ssh: [--ssh-port={}]` to `plugins`", port.value))
                .fix(fix);
        }
    }
}

/// The one port that the task's command gives sshd.
fn sshd_port(role: &Role) -> Option<At<i64>> {
    let arguments = commands::final_sshd_arguments(role)?.join(" ");
    let (_, rest) = arguments.split_once("-p").filter(|(_, rest)| !rest.contains("-p"))?;
    let value = rest.split_whitespace().next()?.parse().ok()?;
    Some(At { value, span: role.template["spec"]["containers"][0]["command"].span().or(role.span) })
}

/// Whether the master visibly starts MPI, and gives no sign of choosing the port itself.
fn relies_on_ssh_config(master: &Role, port: i64) -> bool {
    let names_port = |script: Script| {
        let mut others = script.commands.iter().filter(|command| command.program() != "sshd");
        let mut in_env = script.container.env().items().iter().flat_map(|entry| terms(entry["value"].str()));
        let is_port = |term: &str| term.trim_start_matches("-p").parse() == Ok(port);
        others.any(|command| command.terms().any(is_port)) || in_env.any(is_port)
    };
    commands::refers_to(master, "mpirun* mpiexec* horovodrun")
        && !commands::refers_to(master, "*sh_args *sh_agent ssh_config* --ssh-port")
        && !commands::scripts(master).any(names_port)
}
