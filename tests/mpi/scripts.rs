//! The scripts in the ConfigMap, run with stand-ins for kubectl and the resolver.

use super::launcher::Launcher;
use super::{Fill, V1, V2, job, name, workers};
use crate::support::Run;

const DISCOVER: &str = "/etc/mpi/discover_hosts.sh";
const PRINT_ARGUMENTS: &str = r#"printf '%s\n' "$@""#;

#[test]
fn v2beta1_discovers_the_hosts_that_resolve() {
    let repo = job(V2).fill("spec", "runLauncherAsWorker: true").change("replicas: 2", "replicas: 3");
    let launcher = Launcher::new(&repo.objects("-n a --allow pitfall"));
    let all = ["launcher", "worker-0", "worker-1", "worker-2"].map(|host| format!("solve-{host}.solve.a.svc\n"));
    let without_getent = Run::of(launcher.command(DISCOVER).env("PATH", launcher.files.path("bin")), "");
    assert_eq!(without_getent.exits(0).stdout, all.concat());

    launcher.stub("bin/getent", r#"[ "$1" = hosts ] && [ "$2" != solve-worker-2.solve.a.svc ] && echo address"#);
    assert_eq!(Run::of(&mut launcher.command(DISCOVER), "").exits(0).stdout, all[..3].concat());
}

#[test]
fn v1_discovers_the_workers_that_run() {
    let objects = job(V1).change("replicas: 2", "replicas: 12").objects("-n a");
    let (launcher, pods) = (Launcher::new(&objects), workers(&objects));
    let (third, last) = (name(pods[2]), name(pods[11]));
    launcher.stub("opt/kube/kubectl", &format!("printf '{last} {third} solve-worker-of-another-revision'"));
    assert_eq!(Run::of(&mut launcher.command(DISCOVER), "").exits(0).stdout, format!("{third}:2\n{last}:2\n"));
}

#[test]
fn v1_discovery_fails_rather_than_report_no_hosts() {
    let launcher = Launcher::new(&job(V1).objects("-n a"));
    launcher.stub("opt/kube/kubectl", "exit 3");
    assert_eq!(Run::of(&mut launcher.command(DISCOVER), "").exits(3).stdout, "");
}

#[test]
fn kubexec_takes_a_worker_by_its_pod_name_or_its_host_name() {
    let objects = job(V1).change("replicas: 2", "replicas: 12").objects("-n a");
    let (launcher, pod) = (Launcher::new(&objects), name(workers(&objects)[1]));
    launcher.stub("opt/kube/kubectl", PRINT_ARGUMENTS);
    for host in [pod, "solve-worker-1"] {
        let run = Run::of(launcher.command("/etc/mpi/kubexec.sh").args([host, "echo", "'a  b'", "$HOME"]), "");
        assert_eq!(run.exits(0).stdout, format!("exec\n{pod}\n--\n/bin/sh\n-c\necho 'a  b' $HOME\n"));
    }
}

#[test]
fn kubexec_passes_the_main_container_as_text() {
    let repo = job(V1).fill("spec", r#"mainContainer: "it's $(id) *""#);
    let launcher = Launcher::new(&repo.objects("--verbatim --allow pitfall"));
    launcher.stub("opt/kube/kubectl", PRINT_ARGUMENTS);
    let run = Run::of(launcher.command("/etc/mpi/kubexec.sh").args(["solve-worker-0", "true"]), "").exits(0);
    assert_eq!(run.stdout, "exec\nsolve-worker-0\n--container\nit's $(id) *\n--\n/bin/sh\n-c\ntrue\n");
}
