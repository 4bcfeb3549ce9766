//! torchrun's flags, against the Pods and the GPUs of its job.

use super::{ANY_MEMORY, QUIET, pytorch, sized};
use crate::training::builder::*;

/// A master and two workers with four GPUs each, which all run `script`.
fn job(spec: &str, script: &str) -> String {
    PYTORCH.job(spec, &[role("Master", 1), role("Worker", 2)].map(|role| role.gpus(4).script(script)))
}

#[test]
fn processes_must_match_the_gpus() {
    const DIFFER: &str = "processes-differ-from-gpus";
    let cases = [
        ("", "torchrun --nproc_per_node=2 a.py", DIFFER),
        ("", "torchrun --nproc-per-node 8 a.py", DIFFER),
        ("", "python -m torch.distributed.run --nproc_per_node 2 a.py", DIFFER),
        ("", "N=2; cd /work && exec torchrun --nproc_per_node=$N a.py", DIFFER),
        ("nprocPerNode: '2'", "torchrun a.py", DIFFER),
        ("nprocPerNode: '2'", "torchrun --nproc_per_node=4 a.py", QUIET),
        ("nprocPerNode: '2'", "./launch.sh", QUIET),
        ("", "torchrun a.py --nproc_per_node=2", QUIET),
        ("", "torchrun --nproc_per_node=gpu a.py", QUIET),
        ("", "torchrun --nproc_per_node=$((1 + 1)) a.py", DIFFER),
        ("", "torchrun --nproc_per_node=$(nvidia-smi -L | wc -l) a.py", QUIET),
        ("nprocPerNode: '4'", "python a.py", "no-rendezvous"),
        ("", "torchrun --nproc_per_node=1 prepare.py; torchrun a.py", QUIET),
    ];
    assert_findings(ANY_MEMORY, cases.map(|(spec, script, rule)| (job(spec, script), rule)));
}

#[test]
fn nodes_must_match_the_pods() {
    const DIFFER: &str = "nnodes-differs-from-pods";
    let with = |flags: &str| job("", &format!("torchrun {flags} a.py"));
    let cases = [
        (with("--nnodes=2"), DIFFER),
        (with("--nnodes 4"), DIFFER),
        (with("--nnodes=4:8"), DIFFER),
        (with("--exit-barrier-timeout 60 --duplicate-stderr-filters x --nnodes=4"), DIFFER),
        (with("--nnodes=3"), QUIET),
        (with("--nnodes=$PET_NNODES"), QUIET),
        (with("--nnodes=${NODES:-3}"), QUIET),
        (job("nprocPerNode: '4'", "torchrun --nnodes=$WORLD_SIZE a.py"), DIFFER),
        (sized(&with("--nnodes=3")), "fixed-count-in-sized-job"),
        (sized(&with("")), QUIET),
    ];
    assert_findings(ANY_MEMORY, cases);
}

#[test]
fn nodes_need_a_way_to_meet() {
    const NONE: &str = "no-rendezvous";
    let workers = |spec, line| PYTORCH.job(spec, &[role("Worker", 2).runs(line)]);
    let volcano = |flags: &str| {
        let task = |role: Role| role.pod("restartPolicy: Never").script(&format!("torchrun {flags} a.py"));
        VOLCANO.job("plugins: {pytorch: []}", &[role("master", 1), role("worker", 2)].map(task))
    };
    let cases = [
        (workers("", "torchrun a.py"), NONE),
        (workers("", "torchrun --master_addr=train-worker-0 --node_rank=0 a.py"), NONE),
        (workers("", "torchrun --rdzv-backend=c10d --rdzv-endpoint=localhost:29400 a.py"), NONE),
        (workers("", "torchrun --rdzv-backend=c10d --rdzv-endpoint=train-worker-0:23456 a.py"), QUIET),
        (workers("", "torchrun --standalone --nnodes=1 a.py"), QUIET),
        (workers("", "python a.py"), QUIET),
        (workers("elasticPolicy: {}", "torchrun a.py"), QUIET),
        (job("", "torchrun --standalone a.py"), NONE),
        (job("", "torchrun --rdzv_backend=c10d a.py"), NONE),
        (job("", "torchrun --master_addr=$(hostname -i) a.py"), NONE),
        (job("", "torchrun --node_rank=$((RANK + 0)) a.py"), QUIET),
        (workers("elasticPolicy: {}", "sh -c torchrun\t--rdzv_id=$RANDOM\ta.py"), NONE),
        (volcano(""), NONE),
        (volcano("--nnodes=3"), NONE),
        (volcano("--nnodes=$WORLD_SIZE --node_rank=$RANK --master_addr=$MASTER_ADDR"), QUIET),
    ];
    assert_findings(ANY_MEMORY, cases);
}

#[test]
fn ranks_need_equal_gpus_unless_they_start_their_own_processes() {
    const UNEQUAL: &str = "unequal-gpus-per-rank";
    let job = |kind: Kind, gpus: [u32; 2], line| {
        kind.job("", &[role("Master", 1).gpus(gpus[0]).runs(line), role("Worker", 2).gpus(gpus[1]).runs(line)])
    };
    let cases = [
        (job(PYTORCH, [1, 2], "python a.py"), UNEQUAL),
        (job(PYTORCH, [0, 1], "python a.py --backend nccl"), UNEQUAL),
        (job(PYTORCH, [0, 1], "python a.py --backend gloo"), QUIET),
        (job(PYTORCH, [1, 2], "torchrun a.py"), QUIET),
        (job(XGBOOST, [1, 2], "python a.py"), QUIET),
    ];
    assert_findings(ANY_MEMORY, cases);
}

#[test]
fn tune_meets_others_only_at_an_endpoint() {
    let tune = |flags: &str| pytorch(|role| role.runs(&format!("tune run {flags}full --config a")));
    let cases = [
        (tune("--nnodes=3 --nproc_per_node=4 "), "no-rendezvous"),
        (tune("--nnodes=3 --nproc_per_node=4 --rdzv_endpoint=$(MASTER_ADDR):$(MASTER_PORT) "), QUIET),
        (tune(""), QUIET),
    ];
    assert_findings(ANY_MEMORY, cases);
}

#[test]
fn with_no_gpu_auto_counts_the_cpus_of_the_node() {
    let job = |spec, limits: &str| {
        let resources = format!("resources: {{limits: {{{limits}}}}}");
        PYTORCH.job(spec, &[role("Master", 1).runs("torchrun a.py").container(&resources)])
    };
    let cases = [
        (job("", "cpu: 2"), "process-for-each-cpu"),
        (job("nprocPerNode: '2'", "cpu: 2"), QUIET),
        (job("", "cpu: 2, nvidia.com/gpu: 1"), QUIET),
        (job("", "cpu: 96"), QUIET),
        (job("", "memory: 1Gi"), QUIET),
    ];
    assert_findings("", cases);
}

#[test]
fn a_list_of_exclusions_must_hold_the_loopback() {
    let job = |list| pytorch(|role| role.runs("torchrun a.py").env("NCCL_SOCKET_IFNAME", list));
    assert_findings(ANY_MEMORY, [(job("^docker0"), "unusable-interface"), (job("^docker0,lo"), QUIET)]);
}
