//! Jobs that mpi-operator accepts and that then hang or fail.

use super::{AT_STARTUP, MANAGER, MpiOperator, ROOT_SSH_FOLDER, gang};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::config::Emit;
use crate::job::SSH_KEY_TOO_OPEN;
use crate::job::command::{only_idles, refers_to};
use crate::job::{Job, Role};
use crate::k8s::pod;
use crate::kinds::mpi::roles::{self, LAUNCHER, WORKER};
use crate::kinds::rename_role;
use crate::kinds::training::pitfalls::check_choice;
use crate::yaml::edit;

rules! {
    /// An MPIJob has a role that mpi-operator passes over.
    ///
    /// It knows only `Launcher` and `Worker`, spelt exactly so. Any other role gets no Pod and no line in the
    /// hostfile, and no event says so.
    IGNORED_MPI_ROLE = "ignored-mpi-role", Pitfall, Error;

    /// The gang waits for a launcher that is created only once the workers are ready.
    ///
    /// With `launcherCreationPolicy: WaitForWorkersReady` the PodGroup still counts the launcher, so no worker
    /// is scheduled and each side waits for ever. Use `AtStartup`, or set `minAvailable` to the number of
    /// workers. Delivered as bare Pods, the launcher exists at once, and the rule is silent.
    LAUNCHER_GANG_DEADLOCK = "launcher-gang-deadlock", Pitfall, Error;

    /// An MPI worker's command only idles, in place of sshd.
    ///
    /// mpi-operator starts sshd only in a worker with neither `command` nor `args`, and Trainer never does. Without it the launcher has
    /// nothing to connect to. Remove the command, or end it with `exec /usr/sbin/sshd -De`.
    pub(in crate::kinds) WORKER_WITHOUT_SSHD = "worker-without-sshd", Pitfall, Error;
}

impl MpiOperator {
    pub(super) fn find_pitfalls(&self, job: &Job, findings: &mut Findings) {
        MANAGER.check(&self.run_policy, findings);
        for (name, spec) in roles::unknown(&self.specs) {
            let message = format!("the operator ignores the role `{}`, so it gets no Pod", words::excerpt(name));
            let help = match job.role(WORKER) {
                Some(_) => "remove it: an MPIJob has only `Launcher` and `Worker`",
                None => "name it `Worker`",
            };
            findings.report(&IGNORED_MPI_ROLE, spec, message, help).fix(rename_role(
                &job.root()["spec"]["mpiReplicaSpecs"],
                name,
                [WORKER],
            ));
        }
        let (policies, outcome) = ([AT_STARTUP, "WaitForWorkersReady"], "waits for the workers to be ready");
        check_choice("launcherCreationPolicy", self.late_launcher.as_ref(), &policies, outcome, findings);
        if let (Some(launcher), Some(workers)) = (job.role(LAUNCHER), job.role(WORKER)) {
            self.check_deadlock(job, workers, findings);
            self.check_key_mode(launcher, findings);
            check_sshd(launcher, workers, findings);
        }
    }

    fn check_deadlock(&self, job: &Job, workers: &Role, findings: &mut Findings) {
        let Some(policy) = &self.late_launcher else { return };
        // A suspended job gets its launcher at once, and Kueue suspends every job in its queues.
        let exists_at_once = job.emit == Some(Emit::Pods) || job.is_dormant() || job.kueue_queue().exists();
        let (needed, present) = (gang::min_member(job), workers.replicas);
        if exists_at_once || !gang::has_pod_group(job) || present == 0 || needed <= present.into() {
            return;
        }
        let message = format!(
            "the gang needs {needed} Pods, but the launcher is created only after its {}, so nothing is ever scheduled",
            words::count(present, "worker"),
        );
        let mut help = format!("use `launcherCreationPolicy: {AT_STARTUP}`");
        if job.auto_size.is_none() {
            help += &format!(", or set `runPolicy.schedulingPolicy.minAvailable: {present}`");
        }
        findings
            .report(&LAUNCHER_GANG_DEADLOCK, policy, message, help)
            .fix(edit::replace(&edit::scalar_at(policy), AT_STARTUP).guess("create the launcher at once"));
    }

    fn check_key_mode(&self, launcher: &Role, findings: &mut Findings) {
        let spec = &launcher.template["spec"];
        let (container, group) = (&spec["containers"][0], &spec["securityContext"]["fsGroup"]);
        let is_restricted = self.ssh_folder.value == ROOT_SSH_FOLDER;
        if is_restricted && !group.exists() || self.ssh_folder.trim_end_matches('/') != ROOT_SSH_FOLDER {
            return;
        }
        let security = |field: &str| container["securityContext"][field].or(&spec["securityContext"][field]);
        let is_root = security("runAsUser").as_int().map_or(!security("runAsNonRoot").is_true(), |user| user == 0);
        if !is_root || refers_to(container, "id_rsa* .ssh *IdentityFile") {
            return;
        }
        if is_restricted {
            findings.report(
                &SSH_KEY_TOO_OPEN,
                group,
                "`fsGroup` makes the private key readable by the group, so ssh refuses it and reaches no worker",
                "use `supplementalGroups`, or run as another user with `sshAuthMountPath` in its home",
            );
        } else {
            findings.report(
                &SSH_KEY_TOO_OPEN,
                &self.ssh_folder,
                "this `sshAuthMountPath` leaves the private key readable by all, so ssh refuses it and reaches no worker",
                format!("write exactly `{ROOT_SSH_FOLDER}`"),
            ).fix(edit::replace(&edit::scalar_at(&self.ssh_folder), ROOT_SSH_FOLDER).safe("drop the final slash"));
        }
    }
}

/// With only `args`, the image's entrypoint still runs, and it may start sshd.
fn check_sshd(launcher: &Role, workers: &Role, findings: &mut Findings) {
    let spec = &workers.template["spec"];
    let container = &spec["containers"][0];
    let command = &container["command"];
    if command.is_empty() || !only_idles(pod::Container(container).arguments()) {
        return;
    }
    let started_otherwise = container["lifecycle"]["postStart"].exists()
        || pod::all_containers(spec).any(|any| refers_to(any, "sshd *-sshd sshd.sh"));
    let launcher = &launcher.template["spec"]["containers"][0];
    let needs_no_ssh = refers_to(launcher, "*_agent I_MPI_HYDRA_BOOTSTRAP* -bootstrap* -launcher-exec");
    if !started_otherwise && !needs_no_ssh {
        let removals =
            container.get("args").map(edit::remove).into_iter().fold(edit::remove(command), edit::Change::and);
        findings
            .report(
                &WORKER_WITHOUT_SSHD,
                command,
                "this command replaces the workers' sshd, so the launcher has nothing to connect to",
                "remove `command` and `args`, or run `/usr/sbin/sshd -De`",
            )
            .fix(removals.guess("let the operator start sshd"));
    }
}
