//! The MPI policy, which goes by the job names `launcher` and `node`.

use std::fmt::Write;

use super::train_job::{NODE, STEP_LABEL, TrainJob, container_mut, pod_spec_mut, replace_or_append, set_env};
use crate::base::diagnostic::{Findings, Severity};
use crate::base::source::{Located, Span};
use crate::base::words::excerpt;
use crate::job::SSH_KEY_TOO_OPEN;
use crate::job::command::{only_idles, refers_to};
use crate::job::{Job, MpiWorld, SshSecret};
use crate::k8s::pod::{self, env_var};
use crate::kinds::jobset::{JobSet, ReplicatedJob};
use crate::kinds::mpi::WORKER_WITHOUT_SSHD;
use crate::kinds::training::pitfalls::IGNORED_FIELD;
use crate::yaml::{Node, Text, list, map, text};

pub const LAUNCHER: &str = "launcher";
pub const ENV: [&str; 4] = [
    "OMPI_MCA_orte_default_hostfile",
    "OMPI_MCA_orte_keep_fqdn_hostnames",
    "OMPI_MCA_orte_set_default_slots",
    "OMPI_MCA_plm_rsh_args",
];
const SSH_VOLUME: &str = "mpi-ssh-auth";
const HOSTFILE_VOLUME: &str = "mpi-hostfile";
const ROOT_SSH_FOLDER: &str = "/root/.ssh";
const PRIVATE_KEY: &str = "ssh-privatekey";
const PUBLIC_KEY: &str = "ssh-publickey";

impl TrainJob<'_> {
    /// The ranks that each host takes, and where that is decided.
    fn slots(self) -> (i64, Span) {
        let of_policy = Some(&self.ml_policy()["mpi"]["numProcPerNode"]).filter(|slots| slots.as_int() != Some(1));
        let written = self.trainer().get("numProcPerNode").or(of_policy);
        written
            .and_then(Node::as_int)
            .map_or((self.gpus().max(1), self.resources().span()), |slots| (slots, written.span()))
    }

    fn ssh_folder(self) -> Node {
        self.ml_policy()["mpi"]["sshAuthMountPath"].or(&ROOT_SSH_FOLDER.into()).clone()
    }

    fn is_host(self, job: &str) -> bool {
        job == NODE || job == LAUNCHER && self.launcher_is_node()
    }

    fn volume_source(self, volume: &str) -> Text {
        text!("{}-{volume}", self.name)
    }
}

pub fn wire(train: TrainJob, set: &mut Node) {
    let file = |key: &str, path: &str, mode: i32| map! { "key" => key, "path" => path, "mode" => mode };
    let keys = list![
        file(PRIVATE_KEY, "id_rsa", 0o640),
        file(PUBLIC_KEY, "id_rsa.pub", 0o644),
        file(PUBLIC_KEY, "authorized_keys", 0o644),
    ];
    let secret = map! { "secretName" => train.volume_source(SSH_VOLUME), "defaultMode" => 0o400, "items" => keys };
    let hostfile =
        map! { "name" => train.volume_source(HOSTFILE_VOLUME), "items" => list![file("hostfile", "hostfile", 0o444)] };
    for job in set["spec"]["replicatedJobs"].items_mut() {
        let is_launcher = job["name"].str() == LAUNCHER;
        if is_launcher || job["name"].str() == NODE {
            mount(job, map! { "name" => SSH_VOLUME, "secret" => &secret }, train.ssh_folder());
        }
        if is_launcher {
            mount(job, map! { "name" => HOSTFILE_VOLUME, "configMap" => &hostfile }, "/etc/mpi".into());
            let values = ["/etc/mpi/hostfile", "true", &train.slots().0.to_string(), "-o ConnectionAttempts=10"];
            if let Some(container) = container_mut(job, NODE) {
                set_env(container, ENV.into_iter().zip(values).map(|(name, value)| env_var(name, value)));
            }
        }
    }
}

fn mount(job: &mut Node, volume: Node, path: Node) {
    if let Some(container) = container_mut(job, NODE) {
        replace_or_append(
            &mut container["volumeMounts"],
            "mountPath",
            map! { "name" => &volume["name"], "mountPath" => path },
        );
    }
    replace_or_append(&mut pod_spec_mut(job)["volumes"], "name", volume);
}

pub fn hostfile(train: TrainJob, set: JobSet, job: &Job) -> Node {
    let (mut hosts, (slots, _)) = (String::new(), train.slots());
    for host in set.jobs().filter(|host| train.is_host(host.name())) {
        for job_index in 0..host.replicas() {
            for pod_index in 0..host.spec().pods() {
                _ = writeln!(hosts, "{} slots={slots}", set.address(host.name(), job_index, pod_index));
            }
        }
    }
    let mut config_map = job.object("v1", "ConfigMap", train.volume_source(HOSTFILE_VOLUME));
    config_map.set("data", map! { "hostfile" => hosts });
    config_map
}

pub fn world(train: TrainJob, job: &Job) -> Option<MpiWorld> {
    let (slots, slots_span) = train.slots();
    Some(MpiWorld {
        launcher: job.roles.iter().position(|role| role.name == LAUNCHER)?,
        hosts: (0..job.roles.len()).filter(|&at| train.is_host(&job.roles[at].name)).collect(),
        slots_per_host: Some(u32::try_from(slots).unwrap_or(0)),
        slots_span,
    })
}

pub fn ssh_secret(train: TrainJob) -> SshSecret {
    SshSecret {
        name: train.volume_source(SSH_VOLUME),
        secret_type: "kubernetes.io/ssh-auth",
        labels: Node::NULL,
        private_keys: &[PRIVATE_KEY],
        public_keys: &[PUBLIC_KEY],
        verbatim_data: None,
    }
}

/// Reports what keeps the launcher from starting ranks on the nodes.
pub fn check(train: TrainJob, set: JobSet, findings: &mut Findings) {
    let Some((launcher, nodes)) = set.job(LAUNCHER).zip(set.job(NODE)) else { return };
    let Some(mpirun) = launcher.pod_spec()["containers"].named(NODE) else { return };
    if !refers_to(mpirun, "mpirun* mpiexec*") {
        return;
    }
    check_key_mode(train, launcher, mpirun, findings);
    let Some(node) = nodes.pod_spec()["containers"].named(NODE) else {
        let message = "only a container called `node` gets the ssh keys, so the launcher cannot log in to these Pods";
        let first = &nodes.pod_spec()["containers"][0]["name"];
        findings.report(&WORKER_WITHOUT_SSHD, first, message, "call the container that runs sshd `node`");
        return;
    };
    let has_sshd = |container: &Node| refers_to(container, "sshd *-sshd sshd.sh");
    let starts_sshd = || node["lifecycle"]["postStart"].exists() || pod::all_containers(nodes.pod_spec()).any(has_sshd);
    if !node["command"].is_empty() && only_idles(pod::Container(node).arguments()) && !starts_sshd() {
        let message = "nothing starts sshd on these nodes, so the launcher has nothing to connect to";
        findings.report(&WORKER_WITHOUT_SSHD, &node["command"], message, "run `/usr/sbin/sshd -De`");
    }
    let command = &train.trainer()["command"];
    // A new `command` leaves the runtime's `args` in place, and those may name sshd without starting it.
    let mut others = pod::all_containers(nodes.pod_spec()).filter(|other| other["name"].str() != NODE);
    let mut keeps_sshd =
        || node["lifecycle"].exists() || has_sshd(&map! { "command" => command }) || others.any(has_sshd);
    if !command.is_empty() && *command == node["command"] && !keeps_sshd() {
        let label = &nodes.0["template"].labels()[STEP_LABEL];
        let message = "with this label the job's `command` replaces sshd on the nodes too, so the launcher has nothing to connect to";
        findings
            .report(&WORKER_WITHOUT_SSHD, label, message, "keep the label on the launcher alone")
            .related(command, "the command")
            .severity(Severity::Error);
    }
    let image = &train.trainer()["image"];
    if image.exists() && *image == mpirun["image"] && *image != node["image"] {
        let message = format!(
            "this image reaches only the launcher, so the ranks on `node` run in `{}`",
            excerpt(node["image"].str())
        );
        let help = "use a runtime whose `node` job has the same image";
        findings.report(&IGNORED_FIELD, image, message, help).related(&node["image"], "the nodes' image");
    }
}

/// The key belongs to root and its group may read it. ssh minds that only when it runs as the owner.
fn check_key_mode(train: TrainJob, launcher: ReplicatedJob, container: &Node, findings: &mut Findings) {
    let user = container["securityContext"]["runAsUser"].or(&launcher.pod_spec()["securityContext"]["runAsUser"]);
    let handles_key = || refers_to(container, "id_rsa* .ssh *IdentityFile");
    if user.as_int() == Some(0) && train.ssh_folder().str() == ROOT_SSH_FOLDER && !handles_key() {
        let message =
            "Trainer mounts the private key readable by its group, so root's ssh refuses it and reaches no node";
        let help = "run as another user, with `fsGroup` and with `sshAuthMountPath` in its home";
        findings.report(&SSH_KEY_TOO_OPEN, user, message, help);
    }
}
