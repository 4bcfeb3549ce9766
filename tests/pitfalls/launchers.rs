//! The other launchers, and the flags of the programs that they start.

use super::{ANY_MEMORY, QUIET, mpi, pytorch};
use crate::support::Repo;
use crate::training::builder::*;

const PROCESSES: &str = "processes-differ-from-gpus";
const NODES: &str = "nnodes-differs-from-pods";
const NO_MEETING: &str = "no-rendezvous";

#[track_caller]
fn assert_in_pytorch<const N: usize>(cases: [(&str, &'static str); N]) {
    assert_findings(ANY_MEMORY, cases.map(|(script, rule)| (pytorch(|role| role.script(script)), rule)));
}

#[track_caller]
fn assert_in_mpi<const N: usize>(cases: [(&str, &'static str); N]) {
    assert_findings(ANY_MEMORY, cases.map(|(script, rule)| (mpi(|role| role.script(script), |role| role), rule)));
}

#[test]
fn accelerate_counts_the_processes_of_all_machines() {
    let with = |flags: &str| format!("accelerate launch --main_process_ip $MASTER_ADDR {flags} a.py");
    assert_in_pytorch([
        (&with("--num_machines 3 --num_processes 12 --machine_rank $RANK"), QUIET),
        (&with("--num-machines 3 --num-processes 4 --machine-rank $RANK"), PROCESSES),
        (&with("--num_machines 3 --machine_rank $RANK"), PROCESSES),
        (&with("--num_machines 2 --num_processes 8 --machine_rank $RANK"), NODES),
        (&with("--num_machines 3 --num_processes 12 --machine_rank 0"), NO_MEETING),
        (&with("--num_machines 3 --num_processes 12 --machine_rank 0 --rdzv_backend c10d"), QUIET),
        (&with("--config_file a.yaml --fsdp_version 2"), QUIET),
        ("accelerate launch --num_processes 4 a.py", QUIET),
    ]);
}

#[test]
fn launchers_that_are_set_up_by_variables_must_be_told_of_the_other_pods() {
    assert_in_pytorch([
        ("llamafactory-cli train a.yaml", NO_MEETING),
        ("NNODES=$PET_NNODES llamafactory-cli train a.yaml", NO_MEETING),
        ("NNODES=$PET_NNODES NODE_RANK=$RANK llamafactory-cli train a.yaml", QUIET),
        ("NPROC_PER_NODE=2 swift sft --model a", PROCESSES),
        ("NPROC_PER_NODE=4 swift sft --model a", QUIET),
        ("deepspeed a.py", NO_MEETING),
        ("deepspeed --hostfile h --no_ssh --node_rank $RANK --master_addr $MASTER_ADDR a.py", QUIET),
    ]);
}

#[test]
fn an_mpi_launcher_must_reach_the_workers_and_start_plain_ranks() {
    const NO_HOSTS: &str = "mpirun-without-hosts";
    const RANKS: &str = "ranks-differ-from-gpus";
    assert_in_mpi([
        ("deepspeed a.py", NO_HOSTS),
        ("horovodrun -np 8 python a.py", NO_HOSTS),
        ("mpirun -H localhost:8 python a.py", NO_HOSTS),
        ("python a.py", NO_HOSTS),
        ("deepspeed -H /etc/mpi/hostfile a.py", QUIET),
        ("deepspeed -H /etc/mpi/hostfile --num_gpus 1 a.py", RANKS),
        ("deepspeed -H /etc/mpi/hostfile --num_nodes 1 a.py", NODES),
        ("horovodrun -np 9 --hostfile /etc/mpi/hostfile python a.py", "ranks-exceed-slots"),
        ("horovodrun -np 2 -H a:1,b python a.py", "bad-launcher-argument"),
        ("horovodrun -np 8 -H $(cat hosts) python a.py", QUIET),
        ("mpirun torchrun a.py", "nested-launchers"),
        ("mpirun -N 1 sh -c 'torchrun --nnodes 2 a.py'", QUIET),
        ("mpirun -ppn 4 python a.py", "wrong-mpi-implementation"),
        ("mpirun all_reduce_perf -g 4", RANKS),
        ("mpirun -N 2 all_reduce_perf -g 2", QUIET),
        ("mpirun -np 2 hostname; mpirun -np 4 python a.py", RANKS),
    ]);
}

#[test]
fn a_launcher_must_be_able_to_read_its_line() {
    const BAD: &str = "bad-launcher-argument";
    assert_in_pytorch([
        ("torchrun nnodes=3 a.py", BAD),
        ("torchrun –nnodes 3 a.py", BAD),
        ("torchrun --nprocs_per_node 4 a.py", BAD),
        ("torchrun --master_addr --nnodes 3 a.py", BAD),
        ("torchrun python a.py", BAD),
        ("torchrun --rdzv_backend=nccl a.py", BAD),
        ("torchrun --no-python python a.py", QUIET),
        ("torchrun a.py nnodes=2", QUIET),
    ]);
    assert_in_mpi([("mpirun np 8 a", BAD), ("mpirun -x python a.py", BAD), ("mpirun timeout 60 a", QUIET)]);
}

#[test]
fn a_value_that_ends_in_python_is_not_the_program() {
    assert_in_pytorch([("torchrun --log-dir /logs/python a.py", QUIET)]);
    assert_in_mpi([
        ("mpirun -np 8 -x PYTHONPATH=/opt/lib/python3.10 python a.py", QUIET),
        ("mpirun -np 8 -x PY=/usr/bin/python3 python a.py", QUIET),
        ("mpirun -np 8 -wdir /src/python python a.py", QUIET),
        ("mpirun -np 8 -x /usr/bin/python a.py", "bad-launcher-argument"),
    ]);
}

#[test]
fn a_frameworks_own_sizes_must_fit_the_ranks() {
    const UNFIT: &str = "parallelism-does-not-fit";
    assert_in_pytorch([
        ("torchrun a.py --tensor-model-parallel-size 4 --pipeline-model-parallel-size 2", UNFIT),
        ("torchrun a.py --tensor-model-parallel-size 4 --pipeline-model-parallel-size 3", QUIET),
        ("torchrun a.py --num-layers 2 --micro-batch-size 2 --global-batch-size 32", UNFIT),
        ("torchrun a.py --num-layers 2 --micro-batch-size 2 --global-batch-size 48", QUIET),
        ("torchrun a.py --num-layers 2 --micro-batch-size 2 --global-batch-size 16 --yaml-cfg a.yaml", QUIET),
        (
            "torchrun a.py --num-layers 2 --micro-batch-size 2 --global-batch-size 32 --decrease-batch-size-if-needed",
            QUIET,
        ),
        ("torchrun a.py trainer.num_nodes=2", NODES),
        ("torchrun a.py trainer.num_nodes=3 trainer.devices=8", PROCESSES),
        ("torchrun a.py trainer.num_nodes=3 trainer.devices=-1", QUIET),
        ("vllm serve a -tp 8 -pp 2", UNFIT),
        ("vllm serve a -tp 4 -pp 3", QUIET),
    ]);
    assert_in_mpi([("mpirun python a.py model.tensor_model_parallel_size=16", UNFIT)]);
}

#[test]
fn a_script_that_joins_the_world_by_itself_must_be_told_the_truth() {
    assert_in_pytorch([
        ("python a.py --world-size 2 --rank $RANK", NODES),
        ("python a.py --world-size 3 --rank 0", NO_MEETING),
        ("python a.py --dist-url tcp://localhost:23456", NO_MEETING),
        ("export MASTER_ADDR=127.0.0.1; python a.py", NO_MEETING),
        ("python a.py --world-size 12 --rank $RANK --dist-url env://", QUIET),
        ("python a.py --rank 16 --num_nodes 1000", QUIET),
    ]);
}

#[test]
fn a_worker_must_do_what_its_launcher_counts_on() {
    let sleeping =
        PYTORCH.job("", &[role("Master", 1).runs("torchrun a.py"), role("Worker", 1).runs("sleep infinity")]);
    let worker = |script: &'static str| mpi(|role| role.runs("mpirun a"), |role| role.script(script));
    let cases =
        [(sleeping, NODES), (worker("service ssh start"), "worker-exits-at-once"), (worker("sshd; sleep 9d"), QUIET)];
    assert_findings(ANY_MEMORY, cases);
}

#[test]
fn what_muster_cannot_read_turns_an_error_into_a_warning() {
    for (script, severity) in [
        ("torchrun --nnodes=4 a.py", "error"),
        ("torchrun --new-flag 1 --nnodes=4 a.py", "warning"),
        ("N=4; source env.sh; torchrun --nnodes=$N a.py", "warning"),
    ] {
        let repo = Repo::new();
        repo.write("job.yaml", pytorch(|role| role.script(script)));
        let report = repo.muster(&format!("check --format json {ANY_MEMORY}")).json();
        let found = report["diagnostics"].as_array().unwrap().last().unwrap();
        assert_eq!([&found["rule"], &found["severity"]], [NODES, severity], "{script}");
    }
}

#[test]
fn a_question_to_a_launcher_is_no_launch() {
    assert_in_mpi([
        ("horovodrun -cb; horovodrun -v; mpirun -np 8 a", QUIET),
        ("mpirun --allow-run-as-root --version; mpirun -version; mpirun -np 8 a", QUIET),
    ]);
}

#[test]
fn a_batch_size_that_the_image_may_replace_is_no_error() {
    for (global, micro, code) in [("32", "2", 1), ("${GBS:-32}", "2", 0), ("36", "${MBS:-2}", 0)] {
        let script = format!("torchrun a.py --num-layers 2 --micro-batch-size {micro} --global-batch-size {global}");
        let repo = Repo::with_job(&pytorch(|role| role.script(&script)));
        let report = repo.muster(&format!("check --format concise {ANY_MEMORY}")).exits(code).stdout;
        assert!(report.contains("[parallelism-does-not-fit]"), "{report}");
    }
}
