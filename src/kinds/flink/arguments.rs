//! The command lines that start the job.

use super::spec::{FlinkClusterSpec, FlinkJob, JobMode};
use super::wiring::SUBMIT_SCRIPT_PATH;
use super::{TASK_MANAGER, config};
use crate::job::Job;
use crate::yaml::{Node, list, text};

/// The slots of all TaskManagers together.
pub fn total_slots(spec: &FlinkClusterSpec, job: &Job) -> Option<i64> {
    Some(i64::from(job.role(TASK_MANAGER)?.replicas) * i64::from(config::slots(spec)?))
}

fn parallelism(spec: &FlinkClusterSpec, program: &FlinkJob, job: &Job) -> Option<i64> {
    program.own.parallelism.map(|written| written.value.into()).or_else(|| total_slots(spec, job))
}

/// The arguments of the JobManager in Application mode.
pub fn application(spec: &FlinkClusterSpec, program: &FlinkJob, job: &Job, job_id: &str) -> Node {
    let mut args = list!["standalone-job"];
    args.extend(parallelism(spec, program, job).map(|count| text!("-Dparallelism.default={count}")));
    restore(program, &mut args);
    args.extend(["--job-id", job_id]);
    option(&mut args, "--job-classname", &program.own.class_name);
    args.extend(program.own.args.items());
    args
}

pub fn submitter(spec: &FlinkClusterSpec, program: &FlinkJob, job: &Job, address: &str) -> Node {
    let own = &program.own;
    let mut args = list!["bash", SUBMIT_SCRIPT_PATH, "--jobmanager", address];
    option(&mut args, "--class", &own.class_name);
    restore(program, &mut args);
    option(&mut args, "--parallelism", &parallelism(spec, program, job).map(|count| text!("{count}")).into());
    args.extend(own.no_logging_to_stdout.then_some("--sysoutLogging"));
    args.extend((own.mode.value == JobMode::Detached).then_some("--detached"));
    own.class_path.items().iter().for_each(|entry| option(&mut args, "-C", entry));
    args.extend(Some(&own.jar_file).filter(|jar| jar.exists()));
    option(&mut args, "--python", &own.py_file);
    option(&mut args, "--pyFiles", &own.py_files);
    option(&mut args, "--pyModule", &own.py_module);
    args.extend(own.args.items());
    args
}

fn restore(program: &FlinkJob, args: &mut Node) {
    if !program.own.from_savepoint.str().trim().is_empty() {
        option(args, "--fromSavepoint", &program.own.from_savepoint);
    }
    args.extend(program.own.allow_non_restored_state.then_some("--allowNonRestoredState"));
}

fn option(args: &mut Node, flag: &str, value: &Node) {
    if value.exists() {
        args.extend([flag.into(), value.clone()]);
    }
}
