//! MPIJobs that training-operator accepts and that then fail, or run other than as written.

use super::{MANAGER, TrainingOperator};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::command::{only_idles, refers_to};
use crate::job::{Job, Role};
use crate::k8s::pod;
use crate::kinds::mpi::roles::{LAUNCHER, WORKER, written_worker_count};
use crate::kinds::respell;
use crate::kinds::training::pitfalls::check_finishes;
use crate::yaml::edit;

rules! {
    /// The `Worker` role of an MPIJob `v1` has no `replicas`.
    ///
    /// The count defaults to 0, not to 1 as in other kinds. The launcher starts with no worker in its hostfile,
    /// and its Role then allows `kubectl exec` in every Pod of the namespace.
    WORKER_COUNT_OMITTED = "worker-count-omitted", Pitfall, Error;

    /// The name of an MPIJob `v1` has a dot.
    ///
    /// The hostfile lists the workers by Pod name, and Open MPI cuts a host name at its first dot. It then sees
    /// one host that does not exist.
    DOT_IN_HOST_NAME = "dot-in-host-name", Pitfall, Error;

    /// A worker of an MPIJob `v1` has `args` and no `command`.
    ///
    /// The operator gives such a worker `sleep 365d`, which replaces both the image's entrypoint and the `args`.
    /// Add a `command`, and keep the worker alive at its end.
    WORKER_ARGS_DROPPED = "worker-args-dropped", Pitfall, Warning;

    /// `mainContainer` names no container of the workers.
    ///
    /// The launcher starts each rank with `kubectl exec --container` and that name, so every start fails.
    UNKNOWN_MAIN_CONTAINER = "unknown-main-container", Pitfall, Error;
}

impl TrainingOperator {
    pub(super) fn find_pitfalls(&self, job: &Job, findings: &mut Findings) {
        MANAGER.check(&self.run_policy, findings);
        self.run_policy.check_clean_pod_policy(findings);
        self.run_policy.check_queue_annotation(job, findings);
        check_finishes(&job.roles, findings);
        let (Some(launcher), Some(workers)) = (job.role(LAUNCHER), job.role(WORKER)) else { return };
        if workers.replicas > 0 {
            check_name(job, launcher, findings);
            check_args(workers, findings);
            self.check_main_container(workers, findings);
        } else if !written_worker_count(job).exists() {
            let message = "`replicas` defaults to 0 for a Worker, so the job gets no worker Pod";
            findings.report(&WORKER_COUNT_OMITTED, workers, message, "add `replicas`").fix(
                edit::set(job.root(), &["spec", "mpiReplicaSpecs", WORKER, "replicas"], 1).guess("add `replicas: 1`"),
            );
        }
    }

    fn check_main_container(&self, workers: &Role, findings: &mut Findings) {
        let Some(wanted) = &self.main_container else { return };
        let spec = &workers.template["spec"];
        if pod::all_containers(spec).all(|container| container["name"].str() != wanted.value) {
            let message = format!("the workers have no container `{}`, so no rank can start", words::excerpt(wanted));
            let names = spec["containers"].items().iter().map(|container| container["name"].str());
            findings
                .report(&UNKNOWN_MAIN_CONTAINER, wanted, message, words::suggest(wanted, names.clone()))
                .fix(respell(wanted, names));
        }
    }
}

fn check_name(job: &Job, launcher: &Role, findings: &mut Findings) {
    let Some((kept, _)) = job.name.split_once('.') else { return };
    if !launcher.template["spec"]["containers"].items().iter().any(|it| refers_to(it, "*keep_fqdn_hostnames")) {
        findings
            .report(
                &DOT_IN_HOST_NAME,
                job.document.headline().span,
                format!(
                    "Open MPI cuts each name in the hostfile at the dot, so it looks for `{kept}` and reaches no worker"
                ),
                format!("name the job `{}`", job.name.replace('.', "-")),
            )
            .fix(
                edit::replace(&job.root()["metadata"]["name"], job.name.replace('.', "-"))
                    .guess("put dashes in place of the dots"),
            );
    }
}

fn check_args(workers: &Role, findings: &mut Findings) {
    let container = &workers.template["spec"]["containers"][0];
    let args = &container["args"];
    if container["command"].is_empty() && !args.is_empty() && !only_idles(args.items()) {
        findings.report(
            &WORKER_ARGS_DROPPED,
            args,
            "these `args` never run: a worker with no `command` gets `sleep 365d` in their place",
            "add a `command`",
        );
    }
}
