//! Real processes on loopback, with the environment and arguments that muster renders. Only host names,
//! ports and mount paths are mapped.

use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;

use super::launcher::Launcher;
use super::{Fill, V1, V2, job, name, of_kind, only, workers};
use crate::support::{Repo, Run, env_value};

const LOOPBACK: &str = "127.0.0.1";

const PYTORCH_JOB: &str = "\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: sum}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - {name: pytorch, image: example.com/torch:2, command: [python3, all_reduce.py]}
    Worker: {replicas: 2, template: *pod}
";

/// Each rank says where it is. The hostfile alone decides how many there are.
const REPORT_RANK: &str = "[mpirun, --allow-run-as-root, --bind-to, none, \
    sh, -c, 'echo $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $WORKER']";

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().map(|item| item.as_str().unwrap())
}

#[test]
#[ignore = "needs python3 with torch"]
fn three_pytorch_ranks_all_reduce() {
    let repo = Repo::with_job(PYTORCH_JOB);
    let objects = repo.write("all_reduce.py", include_str!("all_reduce.py")).objects("-n team-a");
    let master = of_kind(&objects, "Service").find(|service| name(service) == "sum-master-0").unwrap();
    let master_port = master["spec"]["ports"][0]["port"].to_string();
    let local_port = TcpListener::bind((LOOPBACK, 0)).unwrap().local_addr().unwrap().port().to_string();
    let run_pod = |pod: &Value| {
        let container = &pod["spec"]["containers"][0];
        let mut words = strings(&container["command"]).chain(strings(&container["args"]));
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(repo.root()).env("GLOO_SOCKET_IFNAME", "lo");
        for variable in container["env"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()) {
            let mapped = match env_value(container, variable).unwrap() {
                host if host == name(master) => LOOPBACK,
                port if port == master_port => &local_port,
                other => other,
            };
            command.env(variable, mapped);
        }
        assert_eq!(env_value(container, "MASTER_ADDR"), Some(name(master)));
        Run::of(&mut command, "").exits(0).stdout
    };
    let printed: Vec<_> = std::thread::scope(|scope| {
        let ranks: Vec<_> = of_kind(&objects, "Pod").map(|pod| scope.spawn(|| run_pod(pod))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    });
    let results: Vec<_> = printed.iter().filter_map(|text| text.lines().last()).collect();
    assert_eq!(results, ["rank 0 of 3: 111", "rank 1 of 3: 111", "rank 2 of 3: 111"]);
}

/// What the ranks print, in order of rank.
fn run_mpirun(launcher: &Launcher) -> Vec<String> {
    // Version 5 ignores the operators' variables, and its daemons refuse loopback.
    Run::of(launcher.command("mpirun").arg("--version"), "").says("(Open MPI) 4.");
    let mut mpirun = launcher.start();
    mpirun.env("TMPDIR", launcher.files.root()).env("MPIEXEC_TIMEOUT", "120");
    // Stay on loopback, and ask no name server about the hostfile.
    mpirun.envs([("OMPI_MCA_oob_tcp_if_include", "lo"), ("OMPI_MCA_if_base_do_not_resolve", "1")]);
    let mut lines: Vec<_> = Run::of(&mut mpirun, "").exits(0).stdout.lines().map(String::from).collect();
    lines.sort();
    lines
}

fn two_ranks_on_each(hosts: [&str; 2]) -> Vec<String> {
    (0..4).map(|rank| format!("{rank}/4 {}", hosts[rank / 2])).collect()
}

/// Shell that goes on as the worker of this name, with a temporary folder of its own.
fn enter(worker: &str) -> String {
    format!(r#"export WORKER="{worker}"; export TMPDIR="$TMPDIR/$WORKER"; mkdir -p "$TMPDIR""#)
}

/// The stand-in for ssh knows only the names that the cluster's DNS would give the worker Pods.
#[test]
#[ignore = "needs Open MPI 4"]
fn open_mpi_fills_the_v2beta1_hostfile() {
    let objects = job(V2).change("[mpirun, solve]", REPORT_RANK).objects("-n team-a");
    let (launcher, service) = (Launcher::new(&objects), name(only(&objects, "Service")));
    let mut hosts = String::new();
    for spec in workers(&objects).into_iter().map(|pod| &pod["spec"]).filter(|spec| spec["subdomain"] == service) {
        let host = spec["hostname"].as_str().unwrap();
        hosts += &format!("{host}.{service}.team-a.svc) {} ;;\n", enter(host));
    }
    let skip_options = "while case $1 in -o) shift ;; -*) ;; *) false ;; esac; do shift; done";
    launcher
        .stub("bin/ssh", &format!("{skip_options}\ncase $1 in {hosts} *) exit 255 ;; esac; shift; exec sh -c \"$*\""));
    assert_eq!(run_mpirun(&launcher), two_ranks_on_each(["solve-worker-0", "solve-worker-1"]));
}

#[test]
#[ignore = "needs Open MPI 4"]
fn open_mpi_fills_the_v1_hostfile_through_kubexec() {
    let objects = job(V1).change("[mpirun, solve]", REPORT_RANK).objects("-n team-a");
    let (launcher, pods) = (Launcher::new(&objects), workers(&objects));
    launcher.stub("opt/kube/kubectl", &format!(r#"{}; shift 3; exec "$@""#, enter("$2")));
    assert_eq!(run_mpirun(&launcher), two_ranks_on_each([name(pods[0]), name(pods[1])]));
}
