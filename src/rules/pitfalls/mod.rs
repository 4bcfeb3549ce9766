//! Mistakes that the cluster accepts, and that then make a job fail, hang or waste GPUs.

mod addresses;
mod advice;
mod command_line;
mod counts;
mod ending;
mod env;
mod exit_status;
mod facts;
mod gang;
mod gpus;
mod interfaces;
mod launcher;
mod lifetime;
mod meeting;
mod member;
mod metadata;
mod mounted_files;
mod mpi;
mod network;
mod node_count;
mod parallelism;
mod rank_env;
mod ray;
mod references;
mod rendezvous;
mod script;
mod servers;
mod services;
mod shared_memory;
mod shared_node;
pub mod shared_store;

use self::facts::{JobFacts, pod_count, units};
use super::Subject;
use crate::base::diagnostic::Findings;
use crate::simulation::{PodFacts, Processes};

type RoleCheck = fn(&JobFacts, &PodFacts, &mut Findings);

const OF_SCRIPT: &[RoleCheck] = &[script::check, references::check, mounted_files::check];
const OF_LAUNCH: &[RoleCheck] = &[
    addresses::check,
    gpus::check,
    launcher::check,
    parallelism::check,
    exit_status::check,
    ending::check,
    env::check,
    interfaces::check,
    rank_env::check,
];
const OF_POD: &[RoleCheck] = &[
    lifetime::check,
    network::check,
    servers::check,
    servers::check_meeting,
    shared_memory::check,
    shared_node::check,
    ray::check,
];

/// Returns where the job meets, if other jobs can meet there too.
pub fn check(
    subject: &Subject,
    processes: &Processes,
    findings: &mut Findings,
) -> Option<Box<shared_store::StoreUser>> {
    let (job, has_own_finding) = (&JobFacts::new(subject, processes), !findings.is_empty());
    let each_role = |checks: &[RoleCheck], findings: &mut Findings| {
        for role in job.active_roles {
            findings.within(role, |findings| checks.iter().for_each(|check| check(job, role, findings)));
        }
    };
    findings.once_per_cause(|findings| {
        // What a command would have started is not judged if it cannot start.
        let is_split_well = findings.passes(|findings| each_role(&[command_line::check], findings));
        let pods = || processes.ranges().flat_map(|pods| [pods.first, pods.last]);
        let has_error = findings.finds_error(|findings| {
            each_role(OF_SCRIPT, findings);
            // A branch that only some Pods of a role take may hold a slip too.
            for pod in pods().filter(|pod| !pod.script.slips.is_empty()) {
                findings.within(pod, |findings| script::check(job, pod, findings));
            }
        });
        if is_split_well && !has_error && pods().all(|pod| pod.script.slips.is_empty()) {
            pods().for_each(|pod| findings.within(pod, |findings| command_line::check_launchers(pod, findings)));
            if pods().flat_map(|pod| &pod.launches.all).all(|launch| launch.can_start()) {
                rendezvous::check(job, has_own_finding, findings);
            }
        }
        each_role(OF_LAUNCH, findings);
    });
    each_role(OF_POD, findings);
    gpus::check_equal_shares(job, findings);
    mpi::check(job, findings);

    gang::check(job, findings);
    metadata::check(job, findings);
    shared_store::StoreUser::of(job)
}
