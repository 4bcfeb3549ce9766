use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::launch::{Hosts, Launches, Remote};
use super::*;
use crate::k8s::pod::{Container, env_var};
use crate::yaml::{Node, list, map};

/// The container has the operator's variables. Nothing here has a place, as nothing injected has.
fn container(command: &[&str]) -> Node {
    let env = list![
        env_var("PET_NNODES", "3"),
        env_var("MPI_HOST", "a,b"),
        map! { "name" => "SECRET", "valueFrom" => Node::empty_map() },
    ];
    map! { "command" => Node::from_items(command.iter().copied()), "env" => env }
}

pub fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |value| value.parse().unwrap())
}

fn script(text: &str) -> Node {
    container(&["/bin/bash", "-c", text])
}

fn launches(container: &Node) -> Launches<'_> {
    Launches::of(&Script::alone(Container(container)).commands)
}

/// torchrun's processes for each node: `?` if unknown, `-` if unset, and `none` if no launcher is sure. A `~` follows
/// if a part of the launch was not understood.
fn processes(container: &Node) -> String {
    let launches = launches(container);
    let Some((launch, peers)) = launches.peers() else { return "none".into() };
    let count = match &peers.processes {
        Setting::Known(count) => &count.text,
        Setting::Unknown(_) => "?",
        Setting::Unset => "-",
    };
    format!("{count}{}", if launch.doubt().is_some() { "~" } else { "" })
}

fn with_mpirun<T>(line: &str, read: impl FnOnce(&Remote) -> T) -> Option<T> {
    let mut launcher = script(line);
    launcher["env"].push(env_var("OMPI_MCA_orte_default_hostfile", "/etc/mpi/hostfile"));
    launches(&launcher)
        .remote()
        .filter(|(launch, run)| run.placement_is_known && launch.doubt().is_none())
        .map(|(_, run)| read(run))
}

fn ranks(line: &str) -> Option<u64> {
    with_mpirun(line, |run| run.ranks.known()?.number())?
}

#[test]
fn torchrun_is_read_in_every_spelling() {
    for command in [
        &["torchrun", "--nproc_per_node=4", "a.py"][..],
        &["/opt/conda/bin/torchrun", "--nproc-per-node", "4", "a.py", "--nproc_per_node=9"],
        &["torchrun", "--nproc_per_node=2", "--standalone", "--nproc", "4", "-m", "a"],
        &["python3.11", "-u", "-m", "torch.distributed.run", "--nproc_per_node", "4", "a.py"],
        &["python", "-m", "torch.distributed.launch", "--use_env", "--nproc_per_node=4", "a.py"],
        &["tini", "--", "env", "PET_NPROC_PER_NODE=4", "torchrun", "a.py"],
        &["bash", "-euxo", "pipefail", "-c", "torchrun --nproc_per_node 4 a.py"],
        &["sh", "-lc", "--", "sh -c 'torchrun --nproc_per_node 4 a.py'"],
    ] {
        assert_eq!(processes(&container(command)), "4", "{command:?}");
    }
}

#[test]
fn a_script_is_followed_to_its_launcher() {
    for text in [
        "cd /work && exec torchrun \\\n  --nproc_per_node=\"4\" \\\n  a.py 2>&1 | tee log",
        "# torchrun --nproc_per_node=9 a.py\ntorchrun >log --nproc_per_node '4' a.py",
        "N=4\nFLAGS=\"--nproc_per_node ${N} --tee 3\"\ntorchrun $FLAGS a.py",
        "export PET_NPROC_PER_NODE=4; source /venv/bin/activate; torchrun $CODE/a.py",
        "cat <<-'END' >run.sh\n\ttorchrun --nproc_per_node=9 a.py\n\tEND\ntorchrun --nproc_per_node=4 a.py",
        "if [ -d x ]; then echo \"it's (here)\"; fi\nfor f in a b; do rm $f; done\ntorchrun --nproc_per_node=4 a.py",
        "case $X in a) echo a;; *) echo b;; esac; torchrun --nproc_per_node=4 a.py",
        "N=$(dirname 4//b); torchrun --nproc_per_node=$N a.py",
        "N=$((PET_NNODES + 1)); torchrun --nproc_per_node=$N a.py",
        "torchrun --nproc_per_node=$(( ($PET_NNODES - 1) * 4 / 2 )) a.py",
        "N=4; torchrun --nproc_per_node=${N:-8} --log-line-prefix-template=x --duplicate-stdout-filters x a.py",
        "say() { echo torchrun; }\ntorchrun --master_addr $(hostname -i) --nproc_per_node=4 a.py",
    ] {
        assert_eq!(processes(&script(text)), "4", "{text}");
    }
}

#[test]
fn what_only_the_running_shell_knows_stays_unknown() {
    for (text, expected) in [
        ("torchrun a.py", "-"),
        ("torchrun --nproc_per_node=$((2 * SECRET)) a.py", "?"),
        ("torchrun --nproc_per_node=$((1 / 0)) a.py", "?"),
        ("PET_NPROC_PER_NODE=4; torchrun a.py", "-"),
        ("torchrun --nproc_per_node=${N:-4} a.py", "4"),
        ("N=`nvidia-smi -L | wc -l`; torchrun --nproc_per_node $N a.py", "?"),
        ("torchrun --nproc_per_node=$SECRET a.py", "?"),
        ("N=$(echo 4b | tr b ''); torchrun --nproc_per_node=\"$N\" a.py", "?"),
        ("A=(''); N=${A[@]:-4}; torchrun --nproc_per_node=\"$N\" a.py", "?"),
        ("N=4; if big; then N=8; fi; torchrun --nproc_per_node=$N a.py", "?"),
        ("N=4; read N; torchrun --nproc_per_node=$N a.py", "?"),
        ("N=4; N=8 true; . ./env.sh; torchrun --nproc_per_node=$N a.py", "4~"),
        (". ./env.sh; torchrun a.py", "-~"),
        ("source ~/.bashrc; torchrun a.py", "-~"),
        ("torchrun --nproc_per_node=4 $MORE a.py", "4~"),
        ("A=(--nproc_per_node 4); torchrun \"${A[@]}\" a.py", "4"),
        ("torchrun --new-flag x --nproc_per_node=4 a.py", "4~"),
        ("[ $RANK = 0 ] && torchrun --nproc_per_node=4 a.py", "none"),
        ("torchrun --nproc_per_node=1 prepare.py; torchrun --nproc_per_node=4 a.py", "none"),
        ("echo torchrun --nproc_per_node=4 a.py", "none"),
    ] {
        assert_eq!(processes(&script(text)), expected, "{text}");
    }
}

#[test]
fn a_value_remembers_that_the_operator_gave_it() {
    for (container, injected) in [
        (container(&["torchrun", "a.py"]), true),
        (container(&["torchrun", "--nnodes=$(PET_NNODES)", "a.py"]), true),
        (script("N=$PET_NNODES; torchrun --nnodes $N a.py"), true),
        (script("torchrun --nnode 3 a.py"), false),
    ] {
        let launches = launches(&container);
        let nodes = launches.peers().and_then(|(_, peers)| peers.node_range());
        assert_eq!(nodes.map(|(least, most, word)| (least, most, word.injected)), Some((3, 3, injected)));
    }
}

#[test]
fn mpirun_is_read_in_every_spelling() {
    for line in [
        "mpirun -np 8 a -n 100",
        "mpiexec -n 8 a",
        "mpiexec.hydra -genv A=1 -genv B 2 -n 8 a",
        "/opt/bin/mpirun --allow-run-as-root -mca pml ob1 -x A=1 --bind-to none --np 8 python a.py",
        "mpirun --tag-output -c 8 a",
        "horovodrun --num-proc=8 python a.py",
    ] {
        assert_eq!(ranks(line), Some(8), "{line}");
    }
    assert_eq!(ranks("mpirun -np 8 a : -np 2 b"), Some(10), "each program adds its ranks to one world");
    for line in [
        "mpirun -np 8 $FLAGS a",
        "mpirun -np 8 --some-option value --oversubscribe a",
        "mpirun -np 8 --mca rmaps_base_oversubscribe 1 a",
        "export OMPI_MCA_rmaps_base_oversubscribe=1; mpirun -np 8 a",
        "mpirun -np 8 --map-by ppr:2:socket a",
        "./mpirun.sh -np 8 a",
    ] {
        assert_eq!(ranks(line), None, "{line}");
    }
}

#[test]
fn mpirun_says_where_its_ranks_go() {
    for line in ["mpirun -N 4 a", "mpirun --npernode 4 a", "mpirun -ppn 4 a", "mpirun --map-by ppr:4:node:PE=2 a"] {
        assert_eq!(with_mpirun(line, |run| Some(run.per_host.as_ref()?.0)).flatten(), Some(4), "{line}");
    }
    let uses_operators = |line| with_mpirun(line, |run| matches!(run.hosts, Hosts::Operators));
    assert_eq!(uses_operators("mpirun --hostfile /etc/mpi/hostfile a"), Some(true));
    assert_eq!(uses_operators("mpirun --hostfile /tmp/hosts a"), Some(false));
    assert_eq!(uses_operators("horovodrun --host-discovery-script /etc/mpi/discover_hosts.sh a"), Some(false));
    let is_strict = |line| with_mpirun(line, |run| run.keeps_to_slots);
    assert_eq!(is_strict("mpirun a"), Some(true));
    assert_eq!(is_strict("mpirun --oversubscribe a"), Some(false));
    assert_eq!(is_strict("mpirun --map-by :OVERSUBSCRIBE a"), Some(false));
    assert_eq!(is_strict("mpirun --map-by slot:NOOVERSUBSCRIBE a"), Some(true));
}

#[test]
fn a_script_that_grows_without_end_is_given_up() {
    let doubling = format!("A='x x'; {} torchrun --nproc_per_node=$A a.py", "A=$A$A;".repeat(200));
    assert_eq!(processes(&script(&doubling)), "none");
    assert_eq!(processes(&script(&format!("{} torchrun a.py", "true;".repeat(5000)))), "none");
}

#[test]
fn no_nesting_overflows_the_stack_or_takes_for_ever() {
    let shapes = [
        ("$(", ")"),
        ("\"$(", ")\""),
        ("${a:-", "}"),
        ("${a[", "]}"),
        ("a[", "]=1"),
        ("$((", "))"),
        ("( ", " )"),
        ("{ ", "; }"),
        ("{a,", "}"),
        ("if ", "; then :; fi"),
        ("case a in a) ", " esac"),
        ("f() { ", "; }; f"),
        ("[[ ! ", " ]]"),
        ("eval ", ""),
        ("$(\")\"", ")"),
        ("${a[\"]\"", "]}"),
        ("while :; do ", "; done"),
        ("coproc ", ""),
        ("$(( -", "1 ))"),
    ];
    for ((open, close), depth) in
        shapes.into_iter().flat_map(|shape| [4, 9, 40, 1900, 50_000].map(|depth| (shape, depth)))
    {
        for end in [close.repeat(depth), String::new()] {
            processes(&script(&format!("{}x{end}", open.repeat(depth))));
        }
    }
    for text in ["f() { f; f; }; f", "99999999999>x", "echo {1..99999999999999999999} ~99999999999999999999999/"] {
        assert_eq!(processes(&script(text)), "none", "{text}");
    }
}

fn shell_text() -> impl Strategy<Value = String> {
    const PIECES: &str = "torchrun mpirun horovodrun python -m torch.distributed.run sh -c env exec export source if fi \
        case esac --nnodes= --nproc -np --map-by ppr:4:node -mca -H -- - 4 99999999999 : A= $A ${ $(( :- $( $$ $MPI_HOST \
        ( ) { } ' \" ` \\ ; & && || | < << <<< > 2>&1 # é \u{FFFC} \
        [ ] [[ ]] (( )) $[ <<- <<E E '' \"\" then do done while for in f() f {1..3} , ~ * % / A=( ${A[ @ ! ;; read eval local cat echo";
    let pieces: Vec<_> = PIECES.split(' ').chain([" "; 30]).chain(["\n"; 4]).collect();
    prop::collection::vec(prop::sample::select(pieces), 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 3000 * setting("MUSTER_TEST_EFFORT") as u32, rng_seed: RngSeed::Fixed(setting("MUSTER_TEST_SEED")), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_is_read_into_parts_of_itself(text in shell_text(), launcher in prop::sample::select(vec!["", "torchrun ", "mpirun ", "accelerate launch ", "deepspeed "])) {
        let line = format!("{launcher}{text}");
        for container in [script(&line), container(&line.split(' ').collect::<Vec<_>>())] {
            let script = Script::alone(Container(&container));
            let words = script.commands.iter().flat_map(|command| command.words.iter());
            for written in words.map(|word| &word.written).chain(script.slips.iter().map(|slip| &slip.written)) {
                prop_assert!(written.string.str().get(written.range.clone()).is_some());
            }
            for peers in Launches::of(&script.commands).all.iter().filter_map(|launch| launch.peers()) {
                let _ = (peers.node_range(), peers.meeting_port(), peers.processes_per_pod(8));
            }
        }
    }

    #[test]
    fn no_argument_of_the_program_changes_a_flag(argument in shell_text()) {
        let argument = argument.replace('<', "");
        let line = format!("torchrun --nproc_per_node=4 a.py '{}'", argument.replace('\'', r"'\''"));
        prop_assert_eq!(processes(&script(&line)), "4");
    }
}
