//! Scripts, as the shell reads them.

use super::{ANY_MEMORY, QUIET, pytorch};
use crate::support::Repo;
use crate::training::builder::*;

#[track_caller]
fn assert_scripts<const N: usize>(cases: [(&str, &'static str); N]) {
    assert_findings(ANY_MEMORY, cases.map(|(script, rule)| (pytorch(|role| role.script(script)), rule)));
}

#[test]
fn a_branch_may_replace_a_pods_own_address() {
    assert_scripts([(
        r#"A=$(hostname -i); if [ -f /ip ]; then A=$(cat /ip); fi; torchrun --master_addr "$A" a.py"#,
        QUIET,
    )]);
}

#[test]
fn a_builtin_may_be_called_by_way_of_another() {
    assert_scripts([
        ("N=1; builtin export N=3; torchrun --nnodes=$N a.py", QUIET),
        ("set -e; command set +e; [ 1 = 2 ]; torchrun a.py", QUIET),
    ]);
}

#[test]
fn a_named_descriptor_is_no_program() {
    assert_scripts([
        ("set -eu; exec {lock}>/tmp/lock; flock $lock; torchrun a.py", QUIET),
        ("exec {out}>&1; torchrun --nnodes=2 a.py", "nnodes-differs-from-pods"),
    ]);
}

#[test]
fn a_command_must_go_on_where_its_author_thinks() {
    const BROKEN: &str = "broken-continuation";
    assert_scripts([
        ("torchrun a.py \\ \n  --epochs 3", BROKEN),
        ("torchrun a.py \\  # why\n  --epochs 3", BROKEN),
        ("torchrun \\\n  # why\n  a.py", BROKEN),
        ("torchrun a.py \\\n\n  --epochs 3", BROKEN),
        ("torchrun a.py\\\n--epochs 3", BROKEN),
        ("A=(\n  --a 1 \\\n  # --b 2\n  --c 3\n)\ntorchrun a.py \"${A[@]}\"", QUIET),
        ("torchrun a.py \\ --epochs 3", "folded-script"),
        ("cd /work torchrun a.py", "folded-script"),
        ("set -- torchrun --nnodes 3 a.py; exec \"$@\"", QUIET),
        ("echo it's late; torchrun a.py", "unclosed-quote"),
        ("X=$(grep '(a)' f |\n  # it's the last\n  tail -1)\ntorchrun a.py", QUIET),
        ("X=$(ls $(pwd) |\n  # it's the last\n  tail -1)\ntorchrun a.py", QUIET),
        ("set -e; torchrun a.py \\\n  # --epochs 3\necho done", QUIET),
        ("torchrun a.py /my\\ data '#1' $# \"it's\" $'it\\'s' \\\n  --epochs 3", QUIET),
        ("case $1 in\n  -v) set -x;;\nesac\ntorchrun a.py", QUIET),
        ("bash <<END\ntorchrun --nnodes \\$PET_NNODES \\\\\n  a.py\nEND", QUIET),
        ("cat <<END\n--it's \\ \nEND\ntorchrun a.py", QUIET),
    ]);
}

#[test]
fn echo_prints_none_of_its_flags() {
    assert_scripts([
        (r#"N=$(echo -n -e 3); torchrun --nnodes="$N" a.py"#, QUIET),
        (r#"N=$(echo -nE 3); torchrun --nnodes="$N" a.py"#, QUIET),
    ]);
}

#[test]
fn a_pipe_waits_for_its_writers() {
    assert_scripts([("{ torchrun a.py & } | cat", QUIET)]);
}

#[test]
fn only_a_time_with_its_seconds_differs_between_pods() {
    assert_scripts([
        ("torchrun --rdzv_id $(date +%s) a.py", "no-rendezvous"),
        ("torchrun --rdzv_id $(date +%Y%m%d-sft) a.py", QUIET),
        ("torchrun --rdzv_id $(date -r /data/run +%s) a.py", QUIET),
        ("T=$(date +%F_%H%M%S); torchrun --rdzv_id ${T%_*} a.py", QUIET),
        ("torchrun --rdzv_id $(( $(date +%s) / 86400 )) a.py", QUIET),
    ]);
}

#[test]
fn the_script_must_end_as_the_training_does() {
    const IGNORED: &str = "failure-ignored";
    assert_scripts([
        ("torchrun a.py 2>&1 | tee log", IGNORED),
        ("set -e; torchrun a.py | tee log", IGNORED),
        ("torchrun a.py; echo done", IGNORED),
        ("python a.py; exit 0", IGNORED),
        ("torchrun a.py & wait", IGNORED),
        ("nohup torchrun a.py >log 2>&1 &", "training-not-awaited"),
        ("set -euo pipefail; torchrun a.py | tee log; echo done", QUIET),
        ("torchrun a.py; sleep infinity", "script-never-ends"),
        ("/usr/sbin/sshd -D; torchrun a.py", "script-never-ends"),
        ("/usr/sbin/sshd -D & torchrun a.py || sleep infinity", QUIET),
        ("torchrun a.py && echo done", QUIET),
        ("torchrun a.py || true", QUIET),
        ("torchrun a.py; status=$?; echo done; exit $status", QUIET),
        ("torchrun a.py & wait $!", QUIET),
        ("exec torchrun a.py; echo never", QUIET),
        ("exec $WRAPPER 2>&1; torchrun a.py", QUIET),
    ]);
}

#[test]
fn a_pod_that_starts_its_launcher_by_a_detour_does_not_idle() {
    assert_scripts([
        ("if [ $RANK = 0 ]; then torchrun a.py; else env -C /app torchrun a.py; fi", QUIET),
        ("if [ $RANK = 0 ]; then torchrun a.py; else trap 'torchrun a.py' EXIT; fi", QUIET),
    ]);
}

#[test]
fn the_shells_clock_runs_on() {
    assert_scripts([("set -e; SECONDS=0; sleep 5; [ $SECONDS -gt 0 ]; torchrun a.py", QUIET)]);
}

#[test]
fn an_option_that_is_not_followed_leaves_a_doubt() {
    assert_scripts([
        ("set -e; shopt -s nocasematch; [[ A == a ]]; torchrun a.py", QUIET),
        ("set -e; shopt -uo errexit; [ 1 = 2 ]; torchrun a.py", QUIET),
        ("shopt -s nullglob; torchrun --nnodes=2 a.py", "nnodes-differs-from-pods"),
    ]);
}

#[test]
fn what_the_parser_lacks_is_no_syntax_error() {
    assert_scripts([
        ("( case $A in a) echo a;; esac ); torchrun a.py", QUIET),
        ("case $A in a) echo a;; esac | cat; torchrun a.py", QUIET),
        ("for i in a b; { echo $i; }; torchrun a.py", QUIET),
    ]);
}

#[test]
fn a_value_is_that_of_the_shell_which_starts_the_launcher() {
    const NODES: &str = "nnodes-differs-from-pods";
    assert_scripts([
        ("ID=$(nvidia-smi -L | cut -d')' -f1); torchrun a.py", QUIET),
        ("ID=$(nvidia-smi -L | cut -d'(' -f1); torchrun --nnodes=8 a.py", NODES),
        ("N=3; (N=1; python prep.py); torchrun --nnodes=$N a.py", QUIET),
        ("N=3; grep -q big /etc/mode && N=4; torchrun --nnodes=$N a.py", QUIET),
        ("N=1; echo 3 | read N; torchrun --nnodes=$N a.py", NODES),
        ("run() { local n=$1; shift; torchrun --nnodes=$n \"$@\"; }; run 2 a.py", NODES),
        ("A=(--nnodes 2); if [ -d /x ]; then A+=(--tee 3); fi; A=(--nnodes 3); torchrun \"${A[@]}\" a.py", QUIET),
        ("N=2; let N++; torchrun --nnodes=$N a.py", QUIET),
        ("(return 0 2>/dev/null) && N=1 || N=3; torchrun --nnodes=$N a.py", QUIET),
        ("N=7; declare -n r=N; r=3; torchrun --nnodes=$N a.py", QUIET),
        ("set -e; i=0; let i++; torchrun a.py", "script-stops-early"),
        ("set -e; (i=0; ((i++))) || true; torchrun a.py", QUIET),
        ("timeout -s TERM 23h numactl --interleave=all torchrun --nnodes=2 a.py", NODES),
        ("nsys profile -o run conda run -n x torchrun --nnodes=2 a.py", NODES),
        ("uv run --python python3.12 --no-sync torchrun --nnodes=2 a.py", NODES),
        ("(P=4); torchrun --nproc_per_node=$P a.py", "undefined-variable"),
        ("set -u; torchrun --node_rank=$NODE_RANK a.py", "undefined-variable"),
        ("set -u; export PYTHONPATH=/src:$PYTHONPATH; torchrun a.py", QUIET),
        ("set -e; quiet() { set +e; }; torchrun a.py; echo done", QUIET),
        ("# bootstrap the run\ntorchrun a.py; echo done", "failure-ignored"),
        ("for try in 1 2 3; do torchrun --nnodes=2 a.py && break; done", NODES),
    ]);
}

#[test]
fn an_item_of_an_array_may_be_read_into() {
    assert_scripts([("set -u; A=(); printf -v 'A[0]' x; echo ${A[0]}; torchrun a.py", QUIET)]);
}

#[test]
fn a_part_of_a_pods_name_may_be_shared() {
    assert_scripts([
        ("torchrun --rdzv_id $(hostname -f) a.py", "no-rendezvous"),
        ("torchrun --rdzv_id $(hostname -d) a.py", QUIET),
        ("N=$(hostname -f); torchrun --rdzv_id ${N%%-*} a.py", QUIET),
        ("N=$(hostname -s); torchrun --master_addr ${N/worker-*/master-0} a.py", QUIET),
    ]);
}

#[test]
fn an_escaped_blank_may_be_a_separator() {
    assert_scripts([
        (r"hostname -I | cut -d \  -f1; torchrun a.py", QUIET),
        (r"echo a b | tr \  ,; torchrun a.py", QUIET),
        (r"echo a b | cut \ -f1; torchrun a.py", "folded-script"),
    ]);
}

#[test]
fn a_mounted_file_must_be_there_and_able_to_start() {
    let job = |command: &str, source: &str| {
        let mounts = |role: Role| {
            let role = role.runs(command).container("workingDir: /, volumeMounts: [{name: s, mountPath: /scripts}]");
            role.pod(&format!("volumes: [{{name: s, {source}}}]"))
        };
        let data = r##"{run.sh: "#!/bin/sh\ntorchrun a.py", bare.sh: torchrun a.py}"##;
        format!("{}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: s}}, data: {data}}}", pytorch(mounts))
    };
    let inside = |script: &str| {
        let mounts = |role: Role| {
            let role = role.script(script).container("workingDir: /s, volumeMounts: [{name: s, mountPath: /s}]");
            role.pod("volumes: [{name: s, configMap: {name: s}}]")
        };
        let files = "{apiVersion: v1, kind: ConfigMap, metadata: {name: s}, data: {a.py: pass}}";
        format!("{}\n---\n{files}", pytorch(mounts))
    };
    let (plain, executable) = ("configMap: {name: s}", "configMap: {name: s, defaultMode: 0755}");
    let cases = [
        (job("scripts/run.sh", plain), "script-not-executable"),
        (job("/scripts/bare.sh", executable), "script-not-executable"),
        (job("/scripts/run.sh", executable), QUIET),
        (job("/scripts/go", "configMap: {name: s, items: [{key: run.sh, path: go, mode: 0500}]}"), QUIET),
        (
            job("sh /scripts/bare.sh", "configMap: {name: s, items: [{key: run.sh, path: run.sh}]}"),
            "missing-mounted-file",
        ),
        (
            job("torchrun a.py --config=/scripts/a.yaml", "projected: {sources: [{configMap: {name: s}}]}"),
            "missing-mounted-file",
        ),
        (job("sh /scripts/other.sh", "projected: {sources: [{configMap: {name: s}}, {secret: {name: t}}]}"), QUIET),
        (job("sh /scripts/other.sh", "configMap: {name: elsewhere}"), QUIET),
        (inside("torchrun b.py"), "missing-mounted-file"),
        (inside("torchrun -m mod b.py"), QUIET),
        (inside(r#"cd "${WORK:-.}"; torchrun b.py"#), QUIET),
        (inside("if source /s/absent.sh; then echo read; fi; torchrun a.py"), QUIET),
        (inside("uv run --directory /app torchrun b.py"), QUIET),
        (inside("torchrun --log-dir=logs/a -m train"), QUIET),
        (inside("torchrun -m train --config=configs/x.py"), QUIET),
        (inside("torchrun --no-python bash -c 'python /app/train.py'"), QUIET),
        (inside("setup.sh && torchrun /app/train.py"), QUIET),
    ];
    for (job, rule) in cases {
        let mut rules = Repo::with_job(&job).findings(ANY_MEMORY);
        rules.dedup();
        assert_eq!(rules.join(" "), rule, "{job}");
    }
}

#[test]
fn a_replacement_that_is_not_followed_is_unknown() {
    assert_scripts([
        (r#"set -e; X=a/b; [ "${X////_}" = a_b ]; torchrun a.py"#, QUIET),
        (r#"set -e; X=ab; P=%b; [ "${X/$P/c}" = ac ]; torchrun a.py"#, QUIET),
    ]);
}

#[test]
fn redirected_output_may_still_be_captured() {
    assert_scripts([
        ("N=$(echo 3 >/dev/stdout); torchrun --nnodes=$N a.py", QUIET),
        ("f() { exec >&2; echo hi; }; N=3$(f); torchrun --nnodes=$N a.py", QUIET),
        ("n() { echo 3 >&2; }; N=$(n 2>&1); torchrun --nnodes=$N a.py", QUIET),
        ("n() { echo 3 >&3; }; N=$(n 3>&1); torchrun --nnodes=$N a.py", QUIET),
        ("n() { echo hi >&2; echo 2; }; N=$(n); torchrun --nnodes=$N a.py", "nnodes-differs-from-pods"),
    ]);
}

#[test]
fn a_list_of_items_is_no_script() {
    const SPLIT: &str = "missplit-command";
    let cases = [
        ("python, a.py, '&&', python, b.py", SPLIT),
        ("python, a.py, --epochs 3", SPLIT),
        ("python, a.py, --fast, '|', tee, log", SPLIT),
        ("python, a.py, --separator, '|', --header", QUIET),
        ("bash, python a.py", SPLIT),
        ("A=1, python, a.py", SPLIT),
        ("python, a.py, --title=first run, --note, a b", QUIET),
    ];
    let job = |items| pytorch(|role| role.container(&format!("command: [{items}]")));
    assert_findings(ANY_MEMORY, cases.map(|(items, rule)| (job(items), rule)));
}

#[test]
fn a_path_with_brackets_may_be_many_files() {
    assert_scripts([("set -e; A=(/data/shard[0-9]); [ ${#A[@]} -gt 1 ]; torchrun a.py", QUIET)]);
}

#[test]
fn timeout_ends_what_would_not_end() {
    assert_scripts([
        ("set -e; torchrun a.py; timeout 60 tail -f log || true", QUIET),
        ("timeout 60 tail -f log; torchrun --nnodes=2 a.py", "nnodes-differs-from-pods"),
    ]);
}

#[test]
fn a_script_from_a_config_map_is_judged_where_it_is_written() {
    let mounts = |role: Role| {
        let role = role.runs("bash /scripts/run.sh").container("volumeMounts: [{name: s, mountPath: /scripts}]");
        role.pod("volumes: [{name: s, configMap: {name: scripts}}]")
    };
    let repo = Repo::new();
    repo.write("job.yaml", pytorch(mounts));
    let script = "data:\n  run.sh: |\n    cd /work\n    torchrun \\\n      --nnodes=4 a.py\n";
    repo.write("scripts.yaml", format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: scripts}}\n{script}"));
    let report = repo.muster(&format!("check --format concise {ANY_MEMORY}")).exits(1).stdout;
    assert!(report.starts_with("scripts.yaml:8:7") && report.contains("[nnodes-differs-from-pods]"), "{report}");
}

#[test]
fn the_shell_reads_nothing_below_its_exit() {
    assert_scripts([
        ("torchrun a.py\nexit $?\nit's a note", QUIET),
        ("cd /work || exit 1\necho it's late; torchrun a.py", "unclosed-quote"),
    ]);
}

#[test]
fn zsh_is_not_judged_as_bash() {
    let job = pytorch(|role| role.container("command: [zsh, -c, '{ echo }; torchrun a.py']"));
    assert_findings(ANY_MEMORY, [(job, QUIET)]);
}

#[test]
fn an_unset_variable_ends_only_its_subshell() {
    assert_scripts([("set -u; (echo $1) || true; torchrun a.py", QUIET)]);
}

#[test]
fn a_trap_may_set_a_variable() {
    assert_scripts([
        ("set -eu; unset OK; trap 'OK=1' USR1; sleep 9; echo $OK; torchrun a.py", QUIET),
        ("set -e; trap 'OK=1' USR1; OK=0; sleep 9; [ $OK = 1 ]; torchrun a.py", QUIET),
    ]);
}

#[test]
fn bash_hands_an_exported_function_to_the_next_bash() {
    assert_scripts([
        ("f() { export NODE_RANK=$RANK; }; export -f f; bash -c 'f; torchrun --node_rank $NODE_RANK a.py'", QUIET),
        ("set -a; f() { NODE_RANK=$RANK; }; bash -c 'f; torchrun --node_rank $NODE_RANK a.py'", QUIET),
        ("f() { torchrun --nnodes 2 a.py; }; declare -fx f; bash -c f", "nnodes-differs-from-pods"),
        ("f() { export NODE_RANK=$RANK; }; bash -c 'f; torchrun --node_rank $NODE_RANK a.py'", "undefined-variable"),
    ]);
}

#[test]
fn a_builtin_that_is_given_no_name_fills_its_own_variable() {
    assert_scripts([
        ("read < /etc/nodes; torchrun --nnodes ${REPLY:-1} a.py", QUIET),
        ("REPLY=1; read -t 5 -p Nodes; torchrun --nnodes $REPLY a.py", QUIET),
        ("MAPFILE=1; mapfile -t < /etc/nodes; torchrun --nnodes $MAPFILE a.py", QUIET),
        ("REPLY=1; read N < /etc/nodes; torchrun --nnodes $REPLY a.py", "nnodes-differs-from-pods"),
    ]);
}

#[test]
fn a_reference_counts_only_where_the_shell_would_run_it() {
    assert_scripts([
        ("MY_RANK() { echo $RANK; }; torchrun --node_rank $(MY_RANK) a.py", QUIET),
        ("torchrun a.py # or $(GPUS), or $JOB_COMPLETION_INDEX", QUIET),
        ("echo '$JOB_COMPLETION_INDEX'; torchrun a.py", QUIET),
        ("torchrun a.py --shard $((JOB_COMPLETION_INDEX + 1))", "undefined-variable"),
    ]);
}

#[test]
fn uv_needs_no_executable_script() {
    let job = |line: &str| {
        let job = pytorch(|role| {
            let role = role.runs(line).container("volumeMounts: [{name: s, mountPath: /s}]");
            role.pod("volumes: [{name: s, configMap: {name: s}}]")
        });
        format!("{job}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: s}}\ndata: {{a.py: 'print(1)'}}\n")
    };
    let cases = [
        ("uv run /s/a.py", QUIET),
        ("uv run /s/b.py", "missing-mounted-file"),
        ("nohup /s/a.py", "script-not-executable"),
    ];
    assert_findings(ANY_MEMORY, cases.map(|(line, expected)| (job(line), expected)));
}

#[test]
fn the_sh_of_alpine_has_some_of_bash() {
    let job = |image: &str, script: &str| {
        let master = role("Master", 1).container(&format!("command: [sh, -c, {script:?}]"));
        PYTORCH.job("", &[master]).replace("example.com/train:1", image)
    };
    let (test, array) = ("if [[ -f /a ]]; then echo a; fi", "A=(a b); echo $A");
    let cases = [
        (job("alpine/curl:8", test), QUIET),
        (job("python:3.12-alpine", "A=$(cat /a); echo \"${A/a/b}\""), QUIET),
        (job("alpine/curl:8", array), "script-needs-bash"),
        (job("python:3.12", test), "script-needs-bash"),
    ];
    assert_findings("", cases);
}
