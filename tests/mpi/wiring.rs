//! Real processes on loopback, with the environment and arguments that muster renders. Only host names,
//! ports and mount paths are mapped.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::launcher::Launcher;
use super::ssh_key::{decoded, secret};
use super::{Fill, V1, V2, job, launcher_spec, name, of_kind, workers};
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

fn on_path(program: &str) -> PathBuf {
    let folders = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{program} is not on PATH"))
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

/// Open MPI 5 ignores the variables that the operators set, so for it the job sets those that the manual names.
fn reporting_job(version: &str) -> Repo {
    let repo = job(version).change("[mpirun, solve]", REPORT_RANK);
    if Run::of(Command::new("mpirun").arg("--version"), "").says("Open").stdout.contains(") 4.") {
        return repo;
    }
    let hostfile = "{name: PRTE_MCA_prte_default_hostfile, value: /etc/mpi/hostfile}";
    let agent = if version == V1 { ", {name: PRTE_MCA_plm_ssh_agent, value: /etc/mpi/kubexec.sh}" } else { "" };
    repo.fill("launcher-container", &format!("env: [{hostfile}{agent}]"))
}

/// What the ranks print, in order of rank.
fn run_mpirun(launcher: &Launcher) -> Vec<String> {
    let mut mpirun = launcher.start();
    mpirun.env("TMPDIR", launcher.files.root()).env("MPIEXEC_TIMEOUT", "120");
    // For Open MPI 4 and 5: stay on loopback, and ask no name server about the hostfile.
    mpirun.envs([("OMPI_MCA_oob_tcp_if_include", "lo"), ("OMPI_MCA_if_base_do_not_resolve", "1")]);
    mpirun.envs([("PRTE_MCA_prte_if_include", "lo"), ("PRTE_MCA_prte_do_not_resolve", "1")]);
    let mut lines: Vec<_> = Run::of(&mut mpirun, "").exits(0).stdout.lines().map(String::from).collect();
    lines.sort();
    lines
}

fn two_ranks_on_each(hosts: [&str; 2]) -> Vec<String> {
    (0..4).map(|rank| format!("{rank}/4 {}", hosts[rank / 2])).collect()
}

/// Each worker is an sshd that serves one connection through a pipe, with the keys of `muster ssh-key`.
#[test]
#[ignore = "needs Open MPI and OpenSSH"]
fn open_mpi_fills_the_v2beta1_hostfile_over_ssh() {
    let repo = reporting_job(V2);
    let (objects, secret) = (repo.objects("-n team-a"), secret(&repo, "solve -n team-a"));
    let launcher = Launcher::new(&objects);
    let keys = &launcher_spec(&objects)["volumes"][0]["secret"];
    for item in keys["items"].as_array().unwrap() {
        let (path, text) = (item["path"].as_str().unwrap(), decoded(&secret, item["key"].as_str().unwrap()));
        launcher.install(&format!("keys/{path}"), &text, keys["defaultMode"].as_u64().unwrap().try_into().unwrap());
    }

    let (root, sshd) = (launcher.files.root().display(), on_path("sshd"));
    let mut config = String::new();
    for spec in workers(&objects).into_iter().map(|pod| &pod["spec"]) {
        let (host, domain) = (spec["hostname"].as_str().unwrap(), spec["subdomain"].as_str().unwrap());
        let settings = format!(
            "HostKey {root}/keys/id_rsa\nAuthorizedKeysFile {root}/keys/authorized_keys\nStrictModes no\n\
             SetEnv WORKER={host} TMPDIR={root}/{host} HOME={root}/{host}\n"
        );
        launcher.files.write(&format!("{host}/sshd_config"), settings);
        let server = format!("{} -i -f {root}/{host}/sshd_config", sshd.display());
        config += &format!("Host {host}.{domain}.team-a.svc\n  ProxyCommand {server}\n");
    }
    config += &format!(
        "Host *\n  ProxyCommand false\n  IdentityFile {root}/keys/id_rsa\n  BatchMode yes\n  \
         StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n"
    );
    launcher.files.write("ssh_config", config);
    launcher.stub("bin/ssh", &format!(r#"exec {} -F {root}/ssh_config "$@""#, on_path("ssh").display()));
    assert_eq!(run_mpirun(&launcher), two_ranks_on_each(["solve-worker-0", "solve-worker-1"]));
}

#[test]
#[ignore = "needs Open MPI"]
fn open_mpi_fills_the_v1_hostfile_through_kubexec() {
    let objects = reporting_job(V1).objects("-n team-a");
    let (launcher, pods) = (Launcher::new(&objects), workers(&objects));
    let kubectl = r#"export WORKER="$2" TMPDIR="$TMPDIR/$2"; mkdir -p "$TMPDIR"; shift 3; exec "$@""#;
    launcher.stub("opt/kube/kubectl", kubectl);
    assert_eq!(run_mpirun(&launcher), two_ranks_on_each([name(pods[0]), name(pods[1])]));
}
