//! What each operator refuses, and the edges of the kinds' own pitfalls.

use super::{Fill, V1, V2, job};
use crate::support::Repo;

const QUIET: [&str; 0] = [];

fn refusals(repo: &Repo) -> Vec<String> {
    repo.findings("--allow pitfall")
}

fn reports(repo: &Repo, arguments: &str, rule: &str) -> bool {
    let found = repo.findings(arguments);
    found.iter().any(|name| name == rule)
}

#[test]
fn both_operators_need_one_launcher_and_a_container_in_each_role() {
    for version in [V1, V2] {
        assert_eq!(job(version).findings(""), QUIET);
        assert_eq!(refusals(&job(version).change("Launcher:", "launcher:")), ["invalid-role"]);
        assert_eq!(refusals(&job(version).fill("launcher-role", "replicas: 2")), ["invalid-replicas"]);
        assert_eq!(refusals(&job(version).change("replicas: 2", "replicas: -1")), ["invalid-replicas"]);
        let empty = job(version).change("            - name: worker\n              image: example.com/solver:1\n", "");
        assert_eq!(refusals(&empty), ["missing-field"]);
    }
}

#[test]
fn only_mpi_operator_refuses_these() {
    for (from, to, rule) in [
        ("slotsPerWorker: 2", "slotsPerWorker: -2", "invalid-value"),
        ("#run-policy", "ttlSecondsAfterFinished: -1", "invalid-value"),
        ("cleanPodPolicy: Running", "cleanPodPolicy: ''", "invalid-value"),
        ("#worker-role", "restartPolicy: Always", "invalid-value"),
        ("#launcher-role", "restartPolicy: ExitCode", "invalid-value"),
        ("replicas: 2", "replicas: 0", "invalid-replicas"),
        ("name: solve", "name: 3d-solve", "invalid-job-name"),
    ] {
        assert_eq!(refusals(&job(V2).change(from, to)), [rule], "{to}");
        assert_eq!(refusals(&job(V1).change(from, to)), QUIET, "{to}");
    }
}

#[test]
fn an_unknown_role_is_refused_by_one_operator_and_ignored_by_the_other() {
    assert_eq!(refusals(&job(V1).change("Worker:\n", "worker:\n")), ["invalid-role"]);
    let ignored = job(V2).change("Worker:\n", "worker:\n");
    assert_eq!(refusals(&ignored), QUIET);
    assert!(reports(&ignored.change("      replicas: 2\n", ""), "--gang volcano", "operator-stalls"));
}

#[test]
fn the_longest_name_depends_on_the_count() {
    let named = || job(V2).change("name: solve", &format!("name: {}", "a".repeat(54)));
    assert_eq!(refusals(&named().change("replicas: 2", "replicas: 10")), QUIET);
    assert_eq!(refusals(&named().change("replicas: 2", "replicas: 11")), ["name-too-long"]);
    let suspended = named().change("replicas: 2", "replicas: 11").fill("run-policy", "suspend: true");
    assert!(reports(&suspended, "", "invalid-job-name"));
    assert_eq!(refusals(&named().fill("metadata", "annotations: {muster/max-replicas: '11'}")), ["name-too-long"]);
}

#[test]
fn an_automatic_job_may_leave_its_count_out() {
    for version in [V1, V2] {
        let repo = job(version).change("      replicas: 2\n", "");
        assert_eq!(repo.fill("metadata", "annotations: {muster/max-replicas: '4'}").findings(""), QUIET);
    }
}

#[test]
fn a_late_launcher_deadlocks_only_a_gang_that_counts_it() {
    let late = || job(V2).fill("spec", "launcherCreationPolicy: WaitForWorkersReady");
    let deadlocks = |repo: Repo, arguments| reports(&repo, arguments, "launcher-gang-deadlock");
    assert!(deadlocks(late(), "--gang scheduler-plugins"));
    assert!(deadlocks(late(), "--gang volcano --emit jobs"));
    assert!(!deadlocks(late(), "--gang volcano --emit pods"));
    assert!(!deadlocks(late(), "--gang pdb"));
    late().muster("render --gang volcano").exits(0);
    assert!(!deadlocks(late().fill("run-policy", "suspend: true"), "--gang volcano"));
    assert!(!deadlocks(late().fill("run-policy", "schedulingPolicy: {minAvailable: 2}"), "--gang volcano"));
}

#[test]
fn a_worker_lacks_sshd_only_if_it_surely_idles() {
    for (line, lacks) in [
        ("command: [/bin/sleep, 1d]", true),
        ("command: [tail, -f, /dev/null]", true),
        ("command: [bash, -c, 'echo up; while true; do sleep 60; done']", true),
        ("command: [sh, -c, 'exec sleep infinity']", true),
        ("command: [sh, -c, 'service ssh start && sleep infinity']", false),
        ("command: [sh, -c, 'echo $(./start); sleep infinity']", false),
        ("command: [bash, -lc, 'sleep infinity']", false),
        ("args: [sleep, infinity]", false),
    ] {
        assert_eq!(reports(&job(V2).fill("worker-container", line), "", "worker-without-sshd"), lacks, "{line}");
    }
    let hooked = (job(V2).fill("worker-container", "command: [sleep, 1d]"))
        .fill("worker-container", "lifecycle: {postStart: {exec: {command: [/start]}}}");
    assert_eq!(hooked.findings(""), QUIET);
}

#[test]
fn an_open_key_matters_only_to_root_and_only_where_it_is_mounted() {
    let grouped = || job(V2).fill("launcher-pod", "securityContext: {fsGroup: 7}");
    let too_open = |repo: Repo| reports(&repo, "", "ssh-key-too-open");
    assert!(too_open(grouped().fill("launcher-container", "securityContext: {runAsUser: 0}")));
    assert!(too_open(job(V2).fill("spec", "sshAuthMountPath: /root/.ssh/")));
    assert!(!too_open(grouped().fill("launcher-container", "securityContext: {runAsUser: 7}")));
    assert!(!too_open(grouped().fill("spec", "sshAuthMountPath: /mnt/keys")));
    assert!(!too_open(grouped().change("[mpirun, solve]", "[sh, -c, 'install -m 600 ~/.ssh/id_rsa /k; ./run']")));
}

#[test]
fn the_pitfalls_of_other_training_jobs_hold_where_the_operator_has_them() {
    let queue = "annotations: {scheduling.volcano.sh/queue-name: research}";
    for (version, place, line, rule) in [
        (V1, "worker-pod", "restartPolicy: OnFailure", Some("restart-policy-overwritten")),
        (V2, "launcher-pod", "restartPolicy: Never", Some("restart-policy-overwritten")),
        (V2, "launcher-pod", "restartPolicy: OnFailure", None),
        (V1, "launcher-role", "restartPolicy: Always", Some("job-never-finishes")),
        (V1, "worker-role", "restartPolicy: Always", None),
        (V1, "metadata", queue, Some("ignored-field")),
        (V2, "metadata", queue, None),
    ] {
        assert_eq!(job(version).fill(place, line).findings("--gang volcano"), rule.as_slice(), "{version} {line}");
    }
    assert_eq!(job(V1).change("Policy: Running", "Policy: running").findings(""), ["unrecognized-value"]);
    assert_eq!(job(V2).fill("spec", "launcherCreationPolicy: atStartup").findings(""), ["unrecognized-value"]);
}

#[test]
fn v1_look_alikes_stay_quiet() {
    assert_eq!(job(V1).fill("worker-container", "args: [sleep, infinity]").findings(""), QUIET);
    let keeps_names = "env: [{name: OMPI_MCA_orte_keep_fqdn_hostnames, value: 'true'}]";
    let dotted = job(V1).change("name: solve", "name: solve.v2").fill("launcher-container", keeps_names);
    assert_eq!(dotted.findings(""), QUIET);
}

#[test]
fn delivery_names_what_only_the_operator_does() {
    let losses = |repo: Repo, arguments: &str| repo.muster(&format!("check --emit pods --format concise {arguments}"));
    let late = job(V2).fill("spec", "launcherCreationPolicy: WaitForWorkersReady");
    losses(late, "").says("nothing holds the launcher back");
    let mpich = || job(V2).fill("spec", "mpiImplementation: MPICH");
    losses(mpich(), "").says("search domain");
    assert!(!losses(mpich(), "-n team-a").stdout.contains("search domain"));
    let retried = |version| job(version).fill("run-policy", "backoffLimit: 3");
    losses(retried(V1), "").says("retry limit");
    assert!(!losses(retried(V2), "").stdout.contains("retry limit"));
}
