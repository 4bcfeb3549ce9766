//! Mistakes within one Pod template.

use super::QUIET;
use crate::training::builder::*;

fn workers() -> Role {
    role("Worker", 2)
}

#[track_caller]
fn assert_roles<const N: usize>(cases: [(Role, &'static str); N]) {
    assert_findings(
        "--allow no-rendezvous",
        cases.map(|(role, rule)| (PYTORCH.job("elasticPolicy: {}", &[role]), rule)),
    );
}

#[test]
fn several_gpus_need_shared_memory() {
    const NONE: &str = "no-shared-memory";
    let mounted = |source: &str| {
        let role = workers().gpus(2).container("volumeMounts: [{name: shm, mountPath: /dev/shm/}]");
        role.pod(&format!("volumes: [{{name: shm, {source}}}]"))
    };
    let limited = |name: &str| workers().container(&format!("resources: {{limits: {{{name}: 8}}}}"));
    assert_roles([
        (limited("nvidia.com/gpu"), NONE),
        (limited("amd.com/gpu"), NONE),
        (mounted("emptyDir: {medium: Memory, sizeLimit: 64Mi}"), NONE),
        (mounted("emptyDir: {medium: Memory}"), QUIET),
        (mounted("hostPath: {path: /dev/shm}"), QUIET),
        (workers().gpus(1), QUIET),
        (workers().gpus(2).pod("hostIPC: true"), QUIET),
        (workers().gpus(2).env("NCCL_SHM_DISABLE", "1"), QUIET),
        (limited("huawei.com/Ascend910"), QUIET),
        (limited("google.com/tpu"), QUIET),
    ]);
}

#[test]
fn reserved_gpus_must_be_visible() {
    const HIDDEN: &str = "hidden-gpus";
    let seeing = |list| workers().gpus(2).pod("hostIPC: true").env("CUDA_VISIBLE_DEVICES", list);
    assert_roles([
        (seeing("0"), HIDDEN),
        (seeing("4,5"), HIDDEN),
        (seeing("1,0"), QUIET),
        (seeing("GPU-8f6a"), QUIET),
        (seeing("0").script("CUDA_VISIBLE_DEVICES=0,1 python a.py"), QUIET),
    ]);
}

#[test]
fn a_command_must_be_split_and_expanded_as_its_author_meant() {
    const SPLIT: &str = "missplit-command";
    let command = |items: &str| workers().container(&format!("command: [{items}]"));
    assert_roles([
        (command("python a.py"), SPLIT),
        (command("sh, -c, python, a.py"), SPLIT),
        (command("sh, -c, python a.py").container("args: [--epochs=3]"), SPLIT),
        (command(r#"sh, -c, 'python a.py "$@"', sh, --epochs=3"#), QUIET),
        (command("/opt/My Tools/train"), QUIET),
        (workers().runs("torchrun --nnodes=$PET_NNODES a.py"), "unexpanded-variable"),
        (workers().runs("torchrun --nnodes=$(PET_NNODES) a.py"), QUIET),
        (workers().runs("torchrun a.py --pattern=$HOME"), QUIET),
    ]);
}

#[test]
fn the_network_must_be_set_up_as_the_job_uses_it() {
    let on_host = || workers().pod("hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet");
    let own_port = "torchrun --rdzv_endpoint=train-worker-0:29400 a.py";
    let on_efa = || workers().env("FI_PROVIDER", "efa");
    assert_roles([
        (workers().pod("hostNetwork: true"), "no-cluster-dns"),
        (workers().pod("dnsPolicy: Default"), "no-cluster-dns"),
        (role("Worker", 1).pod("hostNetwork: true"), QUIET),
        (on_host().runs(own_port), "undeclared-host-port"),
        (on_host().runs(own_port).container("ports: [{name: store, containerPort: 29400}]"), QUIET),
        (workers().runs(own_port), QUIET),
        (on_efa(), "efa-not-requested"),
        (workers().script("export FI_PROVIDER=efa\npython a.py"), "efa-not-requested"),
        (workers().script("# export FI_PROVIDER=efa\npython a.py"), QUIET),
        (on_efa().container("resources: {limits: {vpc.amazonaws.com/efa: 1}}"), QUIET),
    ]);
}

#[test]
fn what_the_operator_replaces_is_reported_only_if_it_differs() {
    assert_roles([
        (workers().env("PET_RDZV_BACKEND", "etcd"), "env-overridden"),
        (workers().env("PET_RDZV_BACKEND", "c10d"), QUIET),
        (workers().env("PYTHONUNBUFFERED", "true"), QUIET),
        (workers().pod("restartPolicy: Never"), "restart-policy-overwritten"),
        (workers().pod("restartPolicy: OnFailure"), QUIET),
    ]);
}

#[test]
fn pods_that_never_exit_must_give_their_gpus_back() {
    const OUTLIVE: &str = "gpus-outlive-job";
    let served = |kind: Kind, spec, gpus| kind.job(spec, &[role("PS", 1).gpus(gpus), workers().gpus(1)]);
    let cases = [
        (served(TENSORFLOW, "", 1), OUTLIVE),
        (served(TENSORFLOW, "", 0), QUIET),
        (served(TENSORFLOW, "runPolicy: {cleanPodPolicy: Running}", 1), QUIET),
        (served(OLD_TENSORFLOW, "", 1), QUIET),
        (served(OLD_TENSORFLOW, "cleanPodPolicy: None", 1), OUTLIVE),
        (MPI.job("", &[role("Launcher", 1), workers().gpus(1)]), OUTLIVE),
        (PYTORCH.job("", &[role("Master", 1).gpus(1), workers().gpus(1).own("restartPolicy: Always")]), OUTLIVE),
    ];
    assert_findings("--allow deprecated-version", cases);
}
