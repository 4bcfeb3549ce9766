//! What `check` reports, and the look-alikes that it passes.

use serde_json::{Value, json};

use super::{Edit, repo, task};

#[track_caller]
fn finds(spec: Value, rules: &[&str]) {
    let spec = json!({ "tasks": [task("a", 2)] }).with(spec);
    assert_eq!(repo(json!({}), spec.clone()).findings(""), rules, "{spec}");
}

#[track_caller]
fn finds_in(plugins: Value, tasks: &[Value], rules: &[&str]) {
    finds(json!({ "plugins": plugins, "tasks": tasks }), rules);
}

fn ends_job() -> Value {
    json!({ "policies": [{ "event": "TaskCompleted", "action": "CompleteJob" }] })
}

fn after(task: Value, names: &[&str]) -> Value {
    task.with(json!({ "dependsOn": { "name": names } }))
}

#[test]
fn fields_that_the_webhook_refuses() {
    for (spec, rule) in [
        (json!({ "queue": "root" }), "invalid-value"),
        (json!({ "queue": "Team_A" }), "invalid-value"),
        (json!({ "priorityClassName": "" }), "invalid-value"),
        (json!({ "runningEstimate": "2d" }), "invalid-value"),
        (json!({ "maxRetry": -1 }), "invalid-value"),
        (json!({ "networkTopology": { "highestTierAllowed": 0, "highestTierName": "rack" } }), "conflicting-fields"),
        (json!({ "volumes": [{ "mountPath": "/a" }] }), "missing-field"),
        (json!({ "volumes": [{ "mountPath": "/a", "volumeClaimName": "Data" }] }), "invalid-value"),
        (json!({ "tasks": [task("default1", 1), task("", 1)] }), "duplicate-item"),
        (json!({ "tasks": [task("a", 0)] }), "operator-stalls"),
        (json!({ "tasks": [task("a", 2).with(json!({ "minAvailable": 3 }))] }), "min-available-above-replicas"),
        (json!({ "tasks": [task("a", 1).with(json!({ "topologyPolicy": "restricted" }))] }), "numa-without-whole-cpus"),
        (json!({ "plugins": { "mpi": [] } }), "invalid-role"),
        (json!({ "plugins": { "ray": [] } }), "operator-stalls"),
    ] {
        finds(spec, &[rule]);
    }
}

#[test]
fn a_job_name_is_a_service_name_only_with_svc() {
    let findings =
        |plugins| repo(json!({ "name": "7b" }), json!({ "plugins": plugins, "tasks": [task("a", 1)] })).findings("");
    assert_eq!(findings(json!({})), [""; 0]);
    assert_eq!(findings(json!({ "svc": [] })), ["invalid-job-name"]);
}

#[test]
fn an_automatic_job_is_judged_at_its_smallest_size() {
    let spec = json!({ "minAvailable": 4, "tasks": [task("a", 4)] });
    let findings = |min| {
        repo(json!({ "annotations": { "muster/min-replicas": min, "muster/max-replicas": "8" } }), spec.clone())
            .findings("")
    };
    assert_eq!(findings("4"), [""; 0]);
    assert_eq!(findings("2"), ["min-available-above-replicas"]);
}

#[test]
fn policies() {
    let on = |event| json!({ "event": event, "action": "RestartJob" });
    for (policies, rules) in [
        (json!([on("PodFailed").with(json!({ "events": ["PodFailed", "PodEvicted"] }))]), &[][..]),
        (json!([on("*"), { "exitCode": 3, "action": "AbortJob" }]), &[]),
        (json!([on("*"), on("PodFailed")]), &["invalid-policy"]),
        (json!([on("PodRunning")]), &["invalid-policy"]),
        (json!([{ "event": "PodFailed" }]), &["invalid-policy"]),
        (json!([{ "exitCode": 0, "action": "AbortJob" }]), &["invalid-policy"]),
        (json!([{ "exitCode": 3, "action": "Restart" }]), &["ineffective-policy"]),
        (json!([on("PodPending").with(json!({ "timeout": "10" }))]), &["invalid-value"]),
    ] {
        finds(json!({ "policies": policies }), rules);
        finds(json!({ "tasks": [task("a", 1).with(json!({ "policies": policies }))] }), rules);
    }
}

#[test]
fn a_cycle_is_named_without_the_tasks_that_only_lead_to_it() {
    let tasks =
        [after(task("a", 1), &["b"]), after(task("b", 1), &["d", "c"]), after(task("c", 1), &["b"]), task("d", 1)];
    finds(json!({ "tasks": tasks }), &["invalid-dependency"]);
    repo(json!({}), json!({ "tasks": tasks })).muster("check --format concise").exits(1).says(": b -> c -> b");
    finds(json!({ "tasks": [task("a", 1), after(task("b", 1), &["a", "a"])] }), &["invalid-dependency"]);
}

#[test]
fn a_dependency_deadlocks_only_if_the_gang_counts_its_pods() {
    let optional = |task: Value| task.with(json!({ "minAvailable": 0 }));
    let waiting = || after(task("b", 1), &["a"]);
    let elastic = task("a", 4).with(json!({ "minAvailable": 2 }));
    let either = task("c", 1).with(json!({ "dependsOn": { "name": ["a", "b"], "iteration": "any" } }));
    for deadlocked in [
        json!({ "tasks": [elastic, waiting()] }),
        json!({ "minAvailable": 3, "tasks": [task("a", 2), optional(waiting())] }),
    ] {
        finds(deadlocked, &["depends-on-deadlock"]);
    }
    for sound in [
        json!({ "minAvailable": 2, "tasks": [task("a", 2), waiting()] }),
        json!({ "tasks": [optional(task("a", 2)), waiting()] }),
        json!({ "tasks": [task("a", 1), optional(task("b", 1)), either] }),
    ] {
        finds(sound, &[]);
    }
    finds(json!({ "schedulerName": "default-scheduler", "tasks": [task("a", 2), waiting()] }), &["gang-bypassed"]);
}

#[test]
fn restarts_matter_only_where_they_keep_the_job_from_ending() {
    let restarting = |name, policy: Value| task(name, 1).with_pod(json!({ "restartPolicy": policy }));
    let (unset, always) = (|name| restarting(name, Value::Null), |name| restarting(name, json!("Always")));
    finds(json!({ "tasks": [always("a").with(ends_job()), unset("b")] }), &["task-never-completes"]);
    finds(ends_job().with(json!({ "tasks": [unset("a")] })), &["task-never-completes"]);
    finds(json!({ "tasks": [task("a", 1), unset("b")] }), &["restart-policy-unset"]);
    finds(ends_job().with(json!({ "tasks": [task("a", 1), unset("b")] })), &[]);
    finds(json!({ "tasks": [task("a", 1).with(ends_job()), unset("b")] }), &[]);
    finds(json!({ "tasks": [always("a")] }), &[]);
    finds_in(json!({ "ray": ["--headContainer=main"] }), &[unset("head")], &[]);
}

#[test]
fn dropped_flags_are_explained() {
    for (plugin, flags, message) in [
        ("tensorflow", json!(["--workers=a", "--port=1"]), "unknown flag `--workers`, and drops the argument after it"),
        ("tensorflow", json!(["--port 22"]), "join a flag and its value with `=`"),
        ("tensorflow", json!(["port=22"]), "did you mean `--port`?"),
        ("tensorflow", json!(["--port"]), "`--port`, which has no value"),
        ("tensorflow", json!(["--port=0100"]), "as octal, which makes it 64"),
        ("svc", json!(["--disable-network-policy=yes"]), "so turns it off"),
        ("ssh", json!(["--ssh-port=65536"]), "falls back to 22"),
        ("ssh", json!(["--ssh-port=high"]), "cannot read the value of `--ssh-port`"),
        ("env", json!(["-v"]), "this plugin has no flags"),
    ] {
        let repo = repo(json!({}), json!({ "plugins": { plugin: flags }, "tasks": [task("worker", 1)] }));
        assert_eq!(repo.findings(""), ["plugin-flag-dropped"], "{flags}");
        repo.muster("check --format concise").says(message);
    }
    finds(json!({ "plugins": { "env": [""], "svc": ["--disable-network-policy", "true"] } }), &[]);
}

#[test]
fn each_plugin_reports_a_task_that_it_passes_over() {
    let ray = json!({ "ray": ["--headContainer=main"] });
    for (plugins, tasks) in [
        (json!({ "mpi": [] }), [task("master", 1).with(ends_job()), task("rank", 2)]),
        (json!({ "pytorch": [] }), [task("master", 1), task("trainer", 2)]),
        (json!({ "pytorch": ["--master=lead"] }), [task("master", 1), task("worker", 2)]),
        (json!({ "tensorflow": [] }), [task("tf-ps", 1), task("worker", 2)]),
        (json!({ "hcclrank": [] }), [task("master", 1), task("npu", 2)]),
        (ray.clone(), [task("head", 1), task("pool", 2)]),
        (ray, [task("head", 1), task("worker", 2)]),
    ] {
        finds_in(plugins, &tasks, &["plugin-target-missing"]);
    }
}

#[test]
fn a_task_may_have_no_part_or_wire_itself() {
    let board = task("board", 1).with_container(json!({ "image": "example.com/board:1" }));
    finds_in(json!({ "pytorch": [] }), &[task("master", 1), board], &[]);
    finds_in(json!({ "pytorch": [] }), &[task("node", 2).running("train --peers $VC_NODE_HOSTS")], &[]);
    let master = task("master", 1).with(ends_job()).running("mpirun --hostfile /etc/volcano/rank.host solve");
    finds_in(json!({ "mpi": [] }), &[master, task("rank", 2)], &[]);
    finds(json!({ "tasks": [task("a", 2).with_pod(json!({ "hostname": "a" }))] }), &[]);
}

#[test]
fn the_ssh_port_is_compared_with_where_sshd_listens() {
    let mpirun = "mpirun --host $MPI_HOST solve";
    for (plugins, master, worker, is_wrong) in [
        (json!({ "mpi": [] }), mpirun, "mkdir -p /run/sshd; /usr/sbin/sshd -D -p 2222;", true),
        (json!({ "mpi": [], "ssh": ["--ssh-port=2222"] }), mpirun, "sshd -D -p22", true),
        (json!({ "mpi": ["--port=2222"] }), "sshd -p 2222; mpirun --host $MPI_HOST solve", "./serve", true),
        (json!({ "mpi": ["--port=2222"] }), mpirun, "sshd -D -p 22", false),
        (json!({ "mpi": ["--port=2222"] }), "./launch", "sshd -D -p 2222", false),
        (json!({ "mpi": ["--port=2222"] }), "horovodrun --hostfile hosts -p 2222 solve", "sshd -D -p 2222", false),
    ] {
        let tasks = [task("master", 1).with(ends_job()).running(master), task("worker", 1).running(worker)];
        finds_in(plugins, &tasks, if is_wrong { &["ssh-port-mismatch"] } else { &[] });
    }
}
