//! The worlds that a job's processes form: the table of them, and how sure each finding about them is.

use serde_json::{Value, json};

use super::{ANY_MEMORY, mpi, pytorch};
use crate::support::Repo;
use crate::training::builder::*;

/// A JobSet of `jobs` Indexed Jobs with `pods` Pods each, which have two GPUs and run `script`.
fn job_set(jobs: u32, pods: u32, script: &str) -> String {
    format!(
        "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nmetadata: {{name: t, namespace: ml}}\n\
         spec: {{replicatedJobs: [{{name: w, replicas: {jobs}, template: {{spec: {{completions: {pods}, \
         parallelism: {pods}, template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: a:1, \
         command: [bash, -c, {script:?}], resources: {{limits: {{nvidia.com/gpu: 2}}}}, env: [{{name: JOB, valueFrom: \
         {{fieldRef: {{fieldPath: \"metadata.labels['jobset.sigs.k8s.io/job-index']\"}}}}}}]}}]}}}}}}}}}}]}}\n"
    )
}

fn run(job: &str, command: &str) -> Value {
    let repo = Repo::new();
    repo.write("job.yaml", job);
    repo.muster(&format!("{command} --format json {ANY_MEMORY}")).json()
}

/// Each case is a job with its one finding, as the severity, the rule and a part of the message or help.
#[track_caller]
fn assert_verdicts<const N: usize>(cases: [(String, &str); N]) {
    for (job, expected) in cases {
        let report = run(&job, "check");
        let line =
            |found: &Value| ["severity", "rule", "message", "help"].map(|key| found[key].as_str().unwrap()).join(" ");
        let found: Vec<_> = report["diagnostics"].as_array().unwrap().iter().map(line).collect();
        let is_right = match (expected.split_once(": "), &found[..]) {
            (Some((start, part)), [only]) => only.starts_with(start) && only.contains(part),
            (None, []) => true,
            _ => false,
        };
        assert!(is_right, "{job}should give [{expected}], and gives {found:#?}");
    }
}

/// Each row as its Pods, its processes in each, its first rank and the size of its world.
fn rows(job: &str) -> Value {
    let plan = run(job, "plan --ranks");
    let row = |row: &Value| {
        json!([row["pods"], row["perPod"]["value"], row["firstRank"]["value"], row["worldSize"]["value"]])
    };
    plan["jobs"][0]["processes"].as_array().unwrap().iter().map(row).collect()
}

const STATIC: &str = "torchrun --nproc_per_node 2 --master_addr t-w-0-0.t";

#[test]
fn the_table_has_a_row_for_pods_that_start_the_same() {
    let huge = job_set(1, 20_000, &format!("{STATIC} --nnodes 20000 --node_rank $JOB_COMPLETION_INDEX a.py"));
    let launched = |line| mpi(|role| role.runs(line), |role| role);
    for (job, expected) in [
        (pytorch(|role| role.runs("torchrun a.py")), json!([[1, 4, 0, 12], [2, 4, 4, 12]])),
        (
            pytorch(|role| role.runs("torchrun --nproc_per_node=$(N) a.py")),
            json!([[1, null, 0, null], [2, null, null, null]]),
        ),
        (huge, json!([[20_000, 2, 0, 40_000]])),
        (job_set(1, 3, "torchrun --standalone --nproc_per_node 2 a.py"), json!([[3, 2, 0, 2]])),
        (launched("mpirun a"), json!([[2, 4, 0, 8]])),
        (launched("mpirun -np 6 a"), json!([[1, 4, 0, 6], [1, 2, 4, 6]])),
        (launched("mpirun -np 6 --map-by node a"), json!([[2, 3, null, 6]])),
    ] {
        assert_eq!(rows(&job), expected, "{job}");
    }
}

#[test]
fn the_table_says_where_a_value_is_written_or_why_it_is_unknown() {
    let job =
        job_set(1, 2, "torchrun --nnodes 2 --nproc_per_node 2 --rdzv_backend c10d --rdzv_endpoint $(find-head) a.py");
    let row = &run(&job, "plan --ranks")["jobs"][0]["processes"][0];
    assert_eq!(row["perPod"], json!({"value": 2, "file": "job.yaml", "line": 4}));
    assert!(row["address"]["reason"].as_str().unwrap().contains("find-head"), "{row}");
    assert!(row["firstRank"]["reason"].as_str().unwrap().contains("rendezvous"), "{row}");
    assert!(run(&job, "plan")["jobs"][0].get("processes").is_none());

    let repo = Repo::new();
    repo.write("job.yaml", pytorch(|role| role.runs("torchrun a.py")));
    let plan = repo.muster("plan --ranks").stdout;
    let line = plan.lines().find(|line| line.contains("train-worker-[0-1]")).unwrap();
    assert_eq!(
        Vec::from_iter(line.split_whitespace()).join(" "),
        "train-worker-[0-1] 4 4-11 12 0-3 of 4 train-master-0:23456 torchrun"
    );
}

#[test]
fn pods_between_the_ends_count_too() {
    let some = |test: &str, nodes| {
        job_set(
            1,
            1000,
            &format!(
                "if [ $JOB_COMPLETION_INDEX {test} ]; then {STATIC} --nnodes {nodes} --node_rank $JOB_COMPLETION_INDEX a.py; fi"
            ),
        )
    };
    let of_jobs = |flags: &str| job_set(3, 4, &format!("torchrun --nproc_per_node 2 {flags} a.py"));
    assert_verdicts([
        (some("-lt 700", 700), ""),
        (some("-lt 700", 701), "warning nnodes-differs-from-pods: only idles"),
        (of_jobs("--nnodes 12 --master_addr t-w-0-0.t --node_rank $((JOB * 4 + JOB_COMPLETION_INDEX))"), ""),
        (
            of_jobs("--nnodes 12 --master_addr t-w-0-0.t --node_rank $JOB_COMPLETION_INDEX"),
            "error no-rendezvous: the same rank",
        ),
        (of_jobs("--nnodes 4 --master_addr t-w-$JOB-0.t --node_rank $JOB_COMPLETION_INDEX"), ""),
        (
            of_jobs("--nnodes 4 --master_addr t-w-0-0.t --node_rank $JOB_COMPLETION_INDEX"),
            "error nnodes-differs-from-pods: fail",
        ),
        (
            job_set(
                500,
                4,
                "torchrun --nproc_per_node 2 --nnodes 4 --master_addr t-w-$JOB-0.t --node_rank $JOB_COMPLETION_INDEX a.py",
            ),
            "",
        ),
    ]);
}

#[test]
fn what_follows_from_the_files_is_one_error_and_the_rest_says_what_it_assumes() {
    let all = |script: &str| pytorch(|role| role.script(script));
    let two = |flags: &str| job_set(1, 2, &format!("torchrun --nproc_per_node 2 --nnodes 2 {flags} a.py"));
    assert_verdicts([
        (all("torchrun --nnodes 4 --master_addr localhost a.py"), "error nnodes-differs-from-pods: waits"),
        (all("torchrun --master_addr localhost a.py"), "error no-rendezvous: own rendezvous"),
        (all("torchrun --master_addr train-worker-0 a.py"), "error no-rendezvous: use `train-master-0`"),
        (all("torchrun --master_port $RANDOM a.py"), "error no-rendezvous: differs from Pod to Pod"),
        (all("torchrun --rdzv_id run-$RANK a.py"), "error no-rendezvous: the id"),
        (all("torchrun --rdzv_endpoint $MASTER_ADDR a.py"), "error bad-launcher-argument: HOST:PORT"),
        (all("torchrun --nproc_per_node all a.py"), "error bad-launcher-argument: refuses"),
        (all("torchrun --epochs 3 a.py"), "warning bad-launcher-argument: assuming"),
        (all("torchrun --nnodes ${NODES:-2} a.py"), "warning nnodes-differs-from-pods: does not set `NODES`"),
        (all("torchrun --standalone --nnodes 1 a.py"), "warning no-rendezvous: trains alone"),
        (all("torchrun --standalone --nnodes 1 a.py --seed $RANK"), ""),
        (all("export MASTER_ADDR=localhost; python a.py"), "warning no-rendezvous: assuming"),
        (all("export WORLD_SIZE=$((WORLD_SIZE * 8)); python a.py"), "warning nnodes-differs-from-pods: WORLD_SIZE=24"),
        (all("torchrun --no-python torchrun --standalone a.py"), "warning nested-launchers: launcher itself"),
        (
            PYTORCH.job("elasticPolicy: {}", &[role("Worker", 2).runs("python a.py")]),
            "warning no-rendezvous: no `RANK`",
        ),
        (all("torchrun --nnodes 1:3 --rdzv_backend c10d a.py"), "warning no-rendezvous: trains alone"),
        (all("torchrun --nnodes $(count) --master_addr localhost a.py"), "warning no-rendezvous: several nodes"),
        (
            all("torchrun --nnodes 6 --master_addr other.example.com a.py"),
            "warning nnodes-differs-from-pods: no other job",
        ),
        (
            all(
                "for i in 1 2; do torchrun --nnodes 6 --rdzv_backend c10d --rdzv_endpoint $MASTER_ADDR a.py & done; wait $!",
            ),
            "",
        ),
        (all("CUDA_VISIBLE_DEVICES=0,1 serve & CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node 2 a.py"), ""),
        (all("CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 4 a.py"), "warning hidden-gpus: find no GPU"),
        (all("RDZV_ID=a NNODES=3 llamafactory-cli train a.yaml"), ""),
        (two("--node_rank $JOB_COMPLETION_INDEX --master_addr t-w-0-0"), "error unresolved-address: t-w-0-0.t"),
        (two("--node_rank $JOB_COMPLETION_INDEX --master_addr head"), "warning unresolved-address: no such Service"),
        (two("--node_rank $JOB_COMPLETION_INDEX --master_addr head.example.com"), ""),
        (two("--node_rank $((JOB_COMPLETION_INDEX + 1)) --master_addr t-w-0-0.t"), "error no-rendezvous: last rank"),
    ]);
}

#[test]
fn one_fix_mends_the_command_of_every_role() {
    let repo = Repo::new();
    repo.write("job.yaml", pytorch(|role| role.runs("torchrun --nproc_per_node=2 a.py")));
    let report = repo.muster(&format!("check --format json {ANY_MEMORY}")).json();
    assert_eq!(report["diagnostics"].as_array().unwrap().len(), 1);
    repo.muster(&format!("check --fix --unsafe-fixes --deny-warnings {ANY_MEMORY}")).exits(0);
}

#[test]
fn accelerate_reads_its_mounted_config_and_starts_torchrun_only_when_asked() {
    let configured = |flags: &str| {
        let config = "distributed_type: MULTI_GPU\nnum_machines: 3\nnum_processes: 12\nmachine_rank: 0\n\
                      main_process_ip: train-master-0\nmain_process_port: 29500\n";
        let job = pytorch(|role| {
            role.script(&format!("accelerate launch --config_file /etc/a/config.yaml {flags} a.py"))
                .container("volumeMounts: [{name: a, mountPath: /etc/a}]")
                .pod("volumes: [{name: a, configMap: {name: a}}]")
        });
        format!("{job}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{config.yaml: {config:?}}}\n")
    };
    let machines =
        "--num_machines 2 --num_processes 2 --machine_rank $JOB_COMPLETION_INDEX --main_process_ip t-w-0-0.t";
    let one_gpu =
        |flags: &str| job_set(1, 2, &format!("accelerate launch {flags} {machines} a.py")).replace("gpu: 2", "gpu: 1");
    assert_verdicts([
        (configured(""), "error no-rendezvous: the same rank"),
        (configured("--machine_rank $RANK"), ""),
        (one_gpu("--multi_gpu"), ""),
        (one_gpu(""), "warning no-rendezvous: trains alone"),
        (one_gpu("--multi_gpu --use_fsdp"), "error bad-launcher-argument: beside"),
    ]);
}

#[test]
fn a_launcher_refuses_what_its_own_parser_does() {
    let all = |script: &str| pytorch(|role| role.script(script));
    let launched = |flags: &str| mpi(|role| role.script(&format!("mpirun {flags} python a.py")), |role| role);
    let c10d = "torchrun --rdzv_backend c10d --rdzv_endpoint $MASTER_ADDR:29400";
    assert_verdicts([
        (all("python -m torchrun a.py"), "error bad-launcher-argument: no module"),
        (all("python /usr/bin/torchrun a.py"), ""),
        (all("torchrun --standalone=true a.py"), "error bad-launcher-argument: takes no value"),
        (all("torchrun --max_restarts three a.py"), "error bad-launcher-argument: no number"),
        (all("torchrun -t3 -r=1 -mt0:3 a"), ""),
        (all("torchrun -t$LEVEL --nnodes 4 a.py"), "error nnodes-differs-from-pods: waits"),
        (all("torchrun -t4 a.py"), "error bad-launcher-argument: standard output"),
        (all("torchrun --tee all a.py"), "error bad-launcher-argument: standard output"),
        (all("torchrun --tee 0:3,1:2 --rdzv_conf timeout=900 a.py"), ""),
        (all("torchrun --master_port 0 a.py"), "error no-rendezvous: differs from Pod to Pod"),
        (all(&format!("{c10d} --rdzv_conf is_host=0 a.py")), "error no-rendezvous: `is_host` is off"),
        (all(&format!("{c10d} --rdzv_conf is_host=$((RANK == 0)) a.py")), ""),
        (all("torchrun --nnodes 4 a.py && torchrun --nnodes 4 b.py"), "error nnodes-differs-from-pods: waits"),
        (all("torchrun --nproc_per_node $(nproc) a.py"), "warning processes-differ-from-gpus: counts CPUs"),
        (launched("--map-by gpu"), "error bad-launcher-argument: refuses"),
        (launched("--map-by NODE:PE=2 --bind-to none"), ""),
        (launched("-mca btl"), "error bad-launcher-argument: no value"),
        (launched("--np=8"), "warning bad-launcher-argument: Open MPI 4"),
        (launched("-np 8 python b.py : -np 1"), "error ranks-exceed-slots: -np 9"),
    ]);
}

#[test]
fn the_table_hides_a_secret_in_an_address() {
    let repo = Repo::new();
    repo.write("job.yaml", pytorch(|role| role.runs("torchrun --master_addr=${HEAD}.example.com a.py")));
    for format in ["human", "json"] {
        let run = repo.muster(&format!("plan --ranks --format {format} --var HEAD=hidden-head"));
        assert!(run.stdout.contains("***.example.com") && !run.stdout.contains("hidden-head"), "{run}");
    }
}

#[test]
fn a_process_for_each_gpu_counts_only_the_visible_ones() {
    let job = pytorch(|role| role.script("CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node gpu a.py"));
    assert_eq!(rows(&job), json!([[1, 2, 0, 6], [2, 2, 2, 6]]));
}

#[test]
fn ranks_may_come_in_any_order() {
    let script = "R=(1 0 3 2); torchrun --nnodes 4 --nproc_per_node 2 --master_addr t-w-0-1.t --master_port 29500 \
                  --node_rank ${R[$JOB_COMPLETION_INDEX]} a.py";
    assert_verdicts([(job_set(1, 4, script), "")]);
}

/// With torch 2.13, the second run trained until the first one ended, and then failed with a lost connection.
#[test]
fn runs_that_share_a_store_are_worlds_of_their_own_and_end_with_its_host() {
    let runs = |pods, endpoint: &str, id: &str| {
        let flags = format!("--rdzv_backend c10d --rdzv_endpoint t-w-0-{endpoint}.t --rdzv_id g{id}");
        job_set(1, pods, &format!("I=$JOB_COMPLETION_INDEX; torchrun --nnodes 2 --nproc_per_node 2 {flags} a.py"))
    };
    assert_verdicts([
        (runs(4, "0", "$((I / 2))"), "warning shared-rendezvous: meet in `t-w-0-0`"),
        (runs(4, "0", "$((I % 2))"), "warning shared-rendezvous: any longer run fails"),
        (runs(2000, "0", "$((I / 2))"), "warning shared-rendezvous: assuming that each id"),
        (runs(4, "0", "$I"), "error no-rendezvous: the id"),
        (runs(4, "$((I / 2 * 2))", "$((I / 2))"), ""),
    ]);
    let plan = run(&runs(4, "0", "$((I / 2))"), "plan --ranks");
    let row = |row: &Value| json!([row["pods"], row["world"], row["worldSize"]["value"]]);
    let rows: Value = plan["jobs"][0]["processes"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows, json!([[2, 0, 4], [2, 1, 4]]));
    let repo = Repo::new();
    repo.write("job.yaml", runs(4, "0", "$((I / 2))"));
    let plan = repo.muster("plan --ranks").stdout;
    assert!(plan.lines().any(|line| line.contains("t-w-0-[2-3]") && line.contains("4 in run 2")), "{plan}");
}

#[test]
fn a_pod_that_a_test_singles_out_is_found_between_the_ends() {
    let five =
        |script: &str| PYTORCH.job("", &[role("Master", 1), role("Worker", 4)].map(|it| it.gpus(1).script(script)));
    assert_verdicts([
        (
            five("[ $RANK = 2 ] && sleep infinity; torchrun a.py"),
            "error nnodes-differs-from-pods: a Pod of `Worker` only",
        ),
        (
            five("case $RANK in 3) P=1234;; *) P=$MASTER_PORT;; esac; torchrun --master_port $P a.py"),
            "error no-rendezvous: the port",
        ),
        (five("set -u; if [ $RANK = 1 ]; then echo $1; fi; torchrun a.py"), "error undefined-variable: stops here"),
        (five("if [ $RANK = 2 ]; then python watch.py & fi; torchrun a.py"), ""),
    ]);
}

/// A script that only prints what tells Pods apart is evaluated once for its role.
#[test]
fn each_pod_keeps_its_own_rank_whatever_its_script_reads() {
    for script in [
        "torchrun a.py",
        "echo $RANK on $(hostname); torchrun a.py",
        "echo ${R:=$RANK}; torchrun --node_rank $R a.py",
        "R=$(echo $RANK); torchrun --node_rank $R a.py",
        "echo() { R=$1; }; echo $RANK; torchrun --node_rank $R a.py",
        "torchrun --node_rank $(RANK) a.py",
    ] {
        assert_eq!(rows(&pytorch(|role| role.script(script))), json!([[1, 4, 0, 12], [2, 4, 4, 12]]), "{script}");
    }
}

/// Two roles with the same script share one evaluation of it.
#[test]
fn a_finding_in_a_script_that_two_roles_have_points_at_both() {
    for (script, culprit) in [
        ("NCCL_DEBUG=INFO; torchrun a.py", "NCCL_DEBUG"),
        ("N=three; torchrun --max_restarts $N a.py", "$N"),
        ("train() { torchrun a.py; }", "train()"),
    ] {
        let job = pytorch(|role| role.script(script));
        let found = &run(&job, "check")["diagnostics"][0];
        let offset = |place: &Value| {
            let [line, column] = ["line", "column"].map(|key| place[key].as_u64().unwrap() as usize - 1);
            job.split_inclusive('\n').take(line).map(str::len).sum::<usize>() + column
        };
        let written: Vec<_> = job.match_indices(culprit).map(|(at, _)| at).collect();
        assert_eq!(written, [found, &found["related"][0]].map(offset), "{script}");
    }
}

#[test]
fn a_variable_that_an_inner_branch_sets_is_not_taken_for_unset() {
    let after = |start: &str| {
        let script = format!("{start}; [ -n \"$NODE_RANK\" ]; torchrun --node_rank $NODE_RANK a.py");
        pytorch(|role| role.script(&script))
    };
    assert_verdicts([
        (after("set -e; i=0; while read h; do [ $h = $HOSTNAME ] && NODE_RANK=$i; i=$((i + 1)); done < /hosts"), ""),
        (after("set -eu; if [ -f /a ]; then echo; elif [ -f /b ]; then NODE_RANK=$(cat /b); fi"), ""),
        (after("set -e; if [ -f /a ]; then echo; fi"), "error script-stops-early: comes out false"),
    ]);
}

/// A PyTorchJob that runs `script`, with these keys of a ConfigMap as the files of `/etc/a`.
fn with_files(script: &str, files: &Value) -> String {
    let job = pytorch(|role| {
        role.script(script)
            .container("volumeMounts: [{name: a, mountPath: /etc/a}]")
            .pod("volumes: [{name: a, configMap: {name: a}}]")
    });
    format!("{job}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {files}\n")
}

#[test]
fn a_sourced_file_and_a_function_know_where_they_are_written() {
    let run = "set -eu\nsource /etc/a/lib.sh\ngo\n[[ ${BASH_SOURCE[0]} == $0 ]]\ntorchrun a.py\n";
    for library in [
        "go() { :; }\nif [[ ${BASH_SOURCE[0]} == $0 ]]; then echo $1; exit 1; fi\n",
        "go() { [[ ${BASH_SOURCE[0]} == /etc/a/lib.sh && ${BASH_SOURCE[1]} == /etc/a/run.sh ]]; }\n",
    ] {
        let job = with_files("bash /etc/a/run.sh", &json!({"run.sh": run, "lib.sh": library}));
        assert_eq!(rows(&job), json!([[1, 4, 0, 12], [2, 4, 4, 12]]), "{library}");
        assert_verdicts([(job, "")]);
    }
}

#[test]
fn one_pod_may_draw_a_port_or_an_id_for_all() {
    let drawn = |others: &str, flag: &str| {
        let script = format!("if [ $RANK = 0 ]; then X=$RANDOM; else X={others}; fi; torchrun {flag} $X a.py");
        pytorch(|role| role.script(&script))
    };
    let id = "--rdzv_backend c10d --rdzv_endpoint $MASTER_ADDR --rdzv_id";
    assert_verdicts([
        (drawn("$(cat /shared/x)", "--master_port"), ""),
        (drawn("$(cat /shared/x)", id), ""),
        (drawn("1", id), "error no-rendezvous: differs from Pod to Pod"),
    ]);
}

#[test]
fn a_config_of_accelerate_with_no_rank_stands_for_rank_0() {
    let files = json!({"config.yaml": "distributed_type: FSDP\nnum_machines: 3\nnum_processes: 12\n"});
    let launch = "accelerate launch --config_file /etc/a/config.yaml --main_process_ip $MASTER_ADDR";
    let with = |flags: &str| with_files(&format!("{launch} --main_process_port $MASTER_PORT {flags} a.py"), &files);
    assert_verdicts([(with("--rdzv_backend c10d"), ""), (with(""), "error no-rendezvous: takes itself for node 0")]);
}

#[test]
fn torchrun_takes_its_switches_from_variables_too() {
    let all = |script: &str| pytorch(|role| role.script(script));
    assert_verdicts([
        (all("PET_NO_PYTHON=1 torchrun ./a.sh"), ""),
        (all("PET_NO_PYTHON=0 torchrun ./a.sh"), "error bad-launcher-argument: hands Python"),
        (all("PET_MODULE=1 torchrun a.py"), "error bad-launcher-argument: no module"),
    ]);
}

#[test]
fn the_file_of_bash_env_may_set_any_variable() {
    let files = json!({"env": "NODE_RANK=$RANK\n", "run.sh": "set -u\ntorchrun --node_rank $NODE_RANK a.py\n"});
    assert_verdicts([
        (with_files("BASH_ENV=/etc/a/env bash /etc/a/run.sh", &files), ""),
        (with_files("bash /etc/a/run.sh", &files), "warning undefined-variable: stops here"),
    ]);
}

#[test]
fn mpirun_has_the_rarer_flags_of_open_mpi() {
    let launched = |flags: &str| mpi(|role| role.script(&format!("mpirun {flags} python a.py")), |role| role);
    assert_verdicts([
        (launched("--timeout 600 --report-state-on-timeout --get-stack-traces"), ""),
        (launched("--cpu-list 0-3 --bind-to cpulist:ordered"), ""),
    ]);
}

#[test]
fn a_relative_path_is_missing_only_where_the_program_looks_for_it() {
    let inside = |script: &str| with_files(&format!("cd /etc/a; {script}"), &json!({"a.py": "pass"}));
    assert_verdicts([
        (inside("torchrun b.py"), "error missing-mounted-file: no file"),
        (inside("source /opt/setup.sh; torchrun b.py"), "warning missing-mounted-file: no file"),
        (inside("torchrun --no-python wrap.sh"), ""),
        (inside("python -um prepare b.py; torchrun a.py"), ""),
        (inside("mpirun -np 1 --wdir /work python b.py; torchrun a.py"), ""),
    ]);
}

#[test]
fn a_launcher_is_found_behind_the_flags_of_python() {
    let with =
        |flags: &str| pytorch(|role| role.script(&format!("python {flags} torch.distributed.run --nnodes 5 a.py")));
    assert_verdicts(
        ["-um", "-W ignore -m", "-u -X faulthandler -m"]
            .map(|flags| (with(flags), "error nnodes-differs-from-pods: waits")),
    );
}

#[test]
fn a_pod_of_an_indexed_job_may_stay_out_of_the_world() {
    let script = "if [ $JOB_COMPLETION_INDEX = 0 ]; then exec python reward.py; fi; torchrun --nnodes 4 \
                  --nproc_per_node 2 --node_rank $((JOB_COMPLETION_INDEX - 1)) --master_addr t-w-0-1.t a.py";
    assert_verdicts([(job_set(1, 5, script), "")]);
}

#[test]
fn runs_with_a_store_each_share_none_however_many_they_are() {
    let script = "RUN=$((JOB_COMPLETION_INDEX / 8)); torchrun --nnodes 8 --nproc_per_node 2 --rdzv_backend c10d \
                  --rdzv_id r$RUN --rdzv_endpoint t-w-0-$((RUN * 8)).t a.py";
    assert_verdicts([(job_set(1, 64, script), "")]);
}

#[test]
fn many_static_worlds_in_one_job_are_not_held_against_each_other() {
    let job =
        |flags: &str| job_set(1, 48, &format!("I=$JOB_COMPLETION_INDEX; torchrun --nproc_per_node 2 {flags} a.py"));
    assert_verdicts([
        (job("--nnodes 2 --node_rank $((I % 2)) --master_addr t-w-0-$((I / 2 * 2)).t"), ""),
        (job("--nnodes 24 --node_rank $((I / 2)) --master_addr t-w-0-$((I % 2)).t"), ""),
    ]);
}

#[test]
fn pairs_among_the_replicas_of_a_task_are_worlds_of_their_own() {
    let script = "I=$VC_TASK_INDEX; torchrun --nnodes 2 --node_rank $((I % 2)) \
                  --master_addr train-w-$((I / 2 * 2)).train a.py";
    let job =
        VOLCANO.job("plugins: {env: [], svc: []}", &[role("w", 12).pod("restartPolicy: Never").gpus(1).script(script)]);
    assert_verdicts([(job, "")]);
}

/// An Indexed Job in which the Pods that pass `test` serve, and the others train on so many `nodes`.
fn with_servers(pods: u32, nodes: u32, test: &str) -> String {
    let script = format!(
        "I=$JOB_COMPLETION_INDEX; {test} && exec python srv.py; torchrun --nnodes {nodes} --nproc_per_node 2 \
         --rdzv_backend c10d --rdzv_endpoint t-w-0-0.t a.py"
    );
    job_set(1, pods, &script)
}

#[test]
fn a_pod_that_a_test_names_is_found_in_a_role_of_any_size() {
    let workers =
        |script: &str| PYTORCH.job("", &[role("Master", 1), role("Worker", 47)].map(|it| it.gpus(1).script(script)));
    assert_verdicts([
        (with_servers(48, 47, "[ $I = 24 ]"), ""),
        (with_servers(4000, 3999, "[[ 3000 -eq $I ]]"), ""),
        (with_servers(48, 47, "((I == 24))"), ""),
        (with_servers(49, 48, "((I == 24))"), ""),
        (with_servers(48, 47, "[[ $(hostname) == *\"-24\" ]]"), ""),
        (with_servers(48, 46, "case $I in 20|30) true;; *) false;; esac"), ""),
        (with_servers(48, 45, "[ $I -gt 20 ] && [ $I -lt 24 ]"), ""),
        (with_servers(48, 45, "[ $I -gt 20 -a $I -lt 24 ]"), ""),
        (with_servers(48, 47, "[ $((I * 2)) = 48 ]"), ""),
        (with_servers(48, 47, "[ $((100 - I)) = 70 ]"), ""),
        (with_servers(48, 47, "[[ $I =~ ^24$ ]]"), ""),
        (
            with_servers(48, 48, "[ $I = 24 -o $I = 99 -a $I = 98 ]"),
            "warning nnodes-differs-from-pods: runs plain Python",
        ),
        (with_servers(48, 48, "[ $((I * 2)) = 48 ]"), "warning nnodes-differs-from-pods: runs plain Python"),
        (with_servers(48, 48, "((100 - I == 70))"), "warning nnodes-differs-from-pods: runs plain Python"),
        (with_servers(48, 48, "[ $I = 24 ]"), "warning nnodes-differs-from-pods: runs plain Python"),
        (workers("[ $RANK = 30 ] && sleep infinity; torchrun a.py"), "warning nnodes-differs-from-pods: only idles"),
        (workers("[ $RANK = 30 ] && echo middle; torchrun a.py"), ""),
    ]);
}

#[test]
fn a_count_is_not_certain_where_a_test_may_single_out_a_pod_that_was_not_evaluated() {
    assert_verdicts([
        (with_servers(48, 47, "[ $((I * I)) = 576 ]"), "warning nnodes-differs-from-pods: did not evaluate"),
        (with_servers(48, 49, "[ $I = 24 ]"), "error nnodes-differs-from-pods: waits"),
        (with_servers(10, 9, "[ $I = 24 ]"), "error nnodes-differs-from-pods: fail"),
    ]);
}

#[test]
fn the_table_makes_no_world_of_pods_that_were_not_matched_up() {
    let script = "I=$JOB_COMPLETION_INDEX; torchrun --nproc_per_node 2 --nnodes 2 --node_rank $((I % 2)) \
                  --master_addr t-w-0-$((I / 2 * 2)).t a.py";
    let (table, mut first) = (rows(&job_set(1, 48, script)), 0);
    for row in table.as_array().unwrap() {
        let pods = row[0].as_u64().unwrap();
        let is_in_one_pair = first / 2 == (first + pods - 1) / 2;
        assert!(is_in_one_pair || row[2].is_null() && row[3].is_null(), "Pod {first} in {table}");
        first += pods;
    }
    assert_eq!((first, &table[0][3]), (48, &json!(4)));
}

#[test]
fn a_config_of_accelerate_is_read_in_any_spelling() {
    let script = "accelerate launch --config_file /etc/a/c --multi_gpu --num_processes 12 --machine_rank $RANK \
                  --main_process_ip $MASTER_ADDR --main_process_port $MASTER_PORT a.py";
    for config in ["\"num_machines\": N\n", "num_machines : N\n", "num_machines: N\t# all\n", "{\"num_machines\": N}"] {
        let with = |machines: &str, processes: &str| {
            with_files(&script.replace("12", processes), &json!({"c": config.replace('N', machines)}))
        };
        assert_verdicts([(with("3", "12"), ""), (with("4", "16"), "error nnodes-differs-from-pods: waits")]);
    }
}
