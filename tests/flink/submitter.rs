//! The rendered submitter script, run against a fake `flink` and a fake `curl`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{file, verbatim};
use crate::support::{Repo, Run};

const JOB_ID: &str = "0123456789abcdef0123456789abcdef";

/// `curl` and `flink` are the bodies of the fakes. Each call is noted in `calls`.
fn submit(curl: &str, flink: &str) -> (Repo, Run) {
    let pod = Repo::new();
    pod.write("submit-job.sh", file(&verbatim("job: {jarFile: a.jar}"), "submit-job.sh"));
    for (name, body) in [("curl", curl), ("flink", flink), ("sleep", "")] {
        let path = format!("bin/{name}");
        pod.write(&path, format!("#!/bin/sh\n{{ printf '[%s]' {name} \"$@\"; echo; }} >>calls\n{body}\n"));
        fs::set_permissions(pod.path(&path), Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = Command::new("sh");
    command.current_dir(pod.root()).args(["submit-job.sh", "a.jar", "two words", "*"]);
    command.env("PATH", format!("{}:{}", pod.path("bin").display(), std::env::var("PATH").unwrap()));
    command.env("FLINK_HOME", pod.root()).env("FLINK_JM_ADDR", "orders-jobmanager:8081");
    command.env("SUBMIT_TERMINATION_LOG", pod.path("outcome")).env("SUBMIT_ATTEMPTS", "4");
    let run = Run::of(&mut command, "");
    (pod, run)
}

#[test]
fn it_waits_for_two_answers_in_a_row_then_submits_the_arguments_as_given() {
    let only_the_second_fails = "[ $(grep -c curl calls) -ne 2 ]";
    let (pod, run) = submit(only_the_second_fails, &format!("echo Job has been submitted with JobID {JOB_ID}"));
    run.exits(0).says(JOB_ID);
    let calls = pod.read("calls");
    assert_eq!(calls.matches("[http://orders-jobmanager:8081/jobs]").count(), 4);
    assert_eq!(calls.lines().last(), Some("[flink][run][a.jar][two words][*]"));
    assert!(pod.read("outcome").starts_with(&format!("jobID: {JOB_ID}\nmessage: |\n")));
}

#[test]
fn it_gives_up_on_a_job_manager_that_never_answers() {
    let (pod, run) = submit("echo refused >&2; exit 7", "");
    run.exits(1).says("never answered");
    assert_eq!(pod.read("calls").matches("[curl]").count(), 4);
    assert!(!pod.read("calls").contains("[flink]"));
    assert!(pod.read("outcome").ends_with("  refused\n"));
}

#[test]
fn a_failed_job_keeps_its_exit_code_and_its_id_however_much_it_prints() {
    let noise = "i=0; while [ $i -lt 100 ]; do printf '%0300d\\n' $i >&2; i=$((i + 1)); done";
    let (pod, run) = submit("", &format!("echo Job has been submitted with JobID {JOB_ID}; {noise}; exit 3"));
    run.exits(3);
    let outcome = pod.read("outcome");
    assert!(outcome.starts_with(&format!("jobID: {JOB_ID}\n")) && outcome.len() <= 4096, "{outcome}");
}

#[test]
fn a_program_that_submits_no_job_is_a_failure() {
    submit("", "echo done").1.exits(1).says("without submitting a job");
}
