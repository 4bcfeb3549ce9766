//! The env, as Kubernetes builds it and as a rank sees it.

use super::{ANY_MEMORY, QUIET, mpi, pytorch};
use crate::training::builder::*;

#[test]
fn a_reference_needs_a_variable_that_is_there_by_then() {
    const UNDEFINED: &str = "undefined-variable";
    const UNEXPANDED: &str = "unexpanded-variable";
    let env = |entries: &str| pytorch(|role| role.container(&format!("env: [{entries}]")));
    let cases = [
        (env("{name: A, value: $(B)}, {name: B, value: x}"), UNDEFINED),
        (env("{name: A, value: $(MASTER_ADDR)}"), UNDEFINED),
        (env("{name: PATH, value: '/opt:$(PATH)'}"), UNDEFINED),
        (env("{name: PATH, value: '/opt:$PATH'}"), UNEXPANDED),
        (env("{name: B, value: x}, {name: A, value: '${B}/y'}"), UNEXPANDED),
        (env("{name: B, value: x}, {name: A, value: $(B)$$(C)$(DB_SERVICE_HOST)}"), QUIET),
        (pytorch(|role| role.runs("python a.py --rank=$(NODE_RANK)")), UNDEFINED),
        (pytorch(|role| role.runs("python a.py --rank=$RANK")), UNEXPANDED),
        (pytorch(|role| role.script("torchrun --node_rank $NODE_RANK a.py")), UNDEFINED),
        (pytorch(|role| role.script("NODE_RANK=$RANK; torchrun --node_rank $NODE_RANK a.py $(date)")), QUIET),
        (pytorch(|role| role.script("python a.py --shard $JOB_COMPLETION_INDEX")), UNDEFINED),
        (pytorch(|role| role.script("JOB_COMPLETION_INDEX=$RANK; torchrun a.py $JOB_COMPLETION_INDEX")), QUIET),
        (pytorch(|role| role.script(": ${JOB_COMPLETION_INDEX:=0}; torchrun a.py $JOB_COMPLETION_INDEX")), QUIET),
        (pytorch(|role| role.script("if [[ -n $JOB_COMPLETION_INDEX ]]; then echo; fi; torchrun a.py")), QUIET),
    ];
    assert_findings(ANY_MEMORY, cases);
}

#[test]
fn a_setting_must_reach_the_ranks() {
    const MISSES: &str = "env-misses-ranks";
    let tuned = |role: Role| role.env("NCCL_ALGO", "Ring");
    let on_launcher = |script: &'static str| mpi(|role| tuned(role.script(script)), |role| role);
    let cases = [
        (on_launcher("mpirun python a.py"), MISSES),
        (on_launcher("export FI_LOG_LEVEL=info; mpirun -x NCCL_ALGO python a.py"), MISSES),
        (on_launcher("mpirun -x NCCL_ALGO python a.py"), QUIET),
        (on_launcher("mpirun -x 'NCCL_*' python a.py"), QUIET),
        (on_launcher("mpirun --mca mca_base_env_list 'A;NCCL_ALGO' python a.py"), QUIET),
        (on_launcher("mpirun $(cat flags) python a.py"), QUIET),
        (on_launcher("deepspeed -H /etc/mpi/hostfile a.py"), QUIET),
        (mpi(|role| role.script("mpirun python a.py"), tuned), MISSES),
        (mpi(|role| role.script("mpirun -x NCCL_ALGO=Ring python a.py"), tuned), QUIET),
        (pytorch(|role| role.script("NCCL_ALGO=Ring\ntorchrun a.py")), MISSES),
        (pytorch(|role| role.script("NCCL_ALGO=Ring torchrun a.py")), QUIET),
        (pytorch(|role| role.script("set -a; NCCL_ALGO=Ring; torchrun a.py")), QUIET),
    ];
    assert_findings(ANY_MEMORY, cases);
}

#[test]
fn communication_settings_must_work_across_pods() {
    const UNUSABLE: &str = "unusable-interface";
    let with = |name, value| pytorch(|role| role.env(name, value));
    let on_host = |role: Role| role.pod("hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet");
    let cases = [
        (with("NCCL_SOCKET_IFNAME", "lo"), UNUSABLE),
        (with("NCCL_SOCKET_IFNAME", "bond0"), UNUSABLE),
        (with("NCCL_SOCKET_IFNAME", "^eth,lo"), UNUSABLE),
        (with("GLOO_SOCKET_IFNAME", "^lo"), UNUSABLE),
        (with("NCCL_SOCKET_IFNAME", "^lo,docker"), QUIET),
        (pytorch(|role| on_host(role).env("NCCL_SOCKET_IFNAME", "bond0")), QUIET),
        (PYTORCH.job("", &[role("Master", 1).env("NCCL_SOCKET_IFNAME", "lo")]), QUIET),
        (with("NCCL_IB_HCA", "mlx5"), "rdma-not-requested"),
        (with("NCCL_IB_DISABLED", "1"), "misspelt-variable"),
        (with("HCCL_SOCKET_IFNAME", "eth0"), QUIET),
    ];
    assert_findings(ANY_MEMORY, cases);
}
