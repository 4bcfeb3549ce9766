//! Times muster on generated repos and clusters, beside other validators and Python. See docs/performance.md.
//!
//! `cargo bench --profile dist` runs every part, and with `-- check plan` only those named.

#![allow(clippy::print_stdout, clippy::unwrap_used)]

mod allocation;
mod cluster;
mod editor;
mod jobs;
mod limits;
mod measure;
mod merges;
mod peers;
mod policies;
mod sources;

use std::fs;
use std::path::Path;

use measure::{Cost, Task, race};
use peers::WORKERS;

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");
const JOBS: usize = 5000;
const AUTOMATIC_JOBS: usize = 1000;
const NODES: usize = 5000;

/// A heading, and what runs under it in the scratch folder.
type Part = (&'static str, fn(&Path));

fn main() {
    const PARTS: [Part; 7] = [
        ("check", check),
        ("plan", plan),
        ("sources", sources::run),
        ("merges", merges::run),
        ("editor", editor::run),
        ("growth", growth),
        ("limits", limits::run),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("speed");
    for (name, run) in PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name)) {
        let _ = fs::remove_dir_all(scratch.join(name));
        fs::create_dir_all(scratch.join(name)).unwrap();
        println!("\n## {name}\n\n| Work | Time | Memory | Comparison |\n|---|--:|--:|---|");
        run(&scratch.join(name));
    }
}

fn muster(folder: &Path, arguments: &str) -> Task {
    Task::new(folder, MUSTER, arguments)
}

fn row(work: &str, cost: Cost, comparison: &str) {
    println!("| {work} | {:.1} ms | {:.0} MB | {comparison} |", cost.seconds * 1e3, cost.megabytes);
}

fn check(folder: &Path) {
    jobs::write_repo(&folder.join("one"), 1, jobs::Size::Mixed);
    jobs::write_repo(&folder.join("many"), JOBS, jobs::Size::Mixed);
    let peers = peers::installed();
    for (repo, label, rounds, commands) in [
        ("one", "one job", 31, &["check"][..]),
        ("many", "5,000 jobs", 5, &["check", "check --emit pods", "render", "render --out ../rendered"]),
    ] {
        let repo = folder.join(repo);
        let of_peers = peers.iter().flat_map(|peer| WORKERS.map(|workers| peer.task(&repo, workers)));
        let tasks: Vec<_> = commands.iter().map(|command| muster(&repo, command)).chain(of_peers).collect();
        let costs = race(&tasks, rounds);
        let (own, others) = costs.split_at(commands.len());
        let mut fastest = Vec::new();
        for (peer, costs) in peers.iter().zip(others.chunks(WORKERS.len())) {
            let tries = costs.iter().zip(WORKERS);
            let (cost, workers) = tries.min_by(|(left, _), (right, _)| left.seconds.total_cmp(&right.seconds)).unwrap();
            row(&format!("`{}`, {label}", peer.command_line(workers)), *cost, "");
            fastest.push((peer.program, cost.seconds));
        }
        for (command, cost) in commands.iter().zip(own) {
            let lead = |(peer, seconds): &(&str, f64)| format!("{:.1} times as fast as {peer}", seconds / cost.seconds);
            row(&format!("`{command}`, {label}"), *cost, &fastest.iter().map(lead).collect::<Vec<_>>().join(", "));
        }
    }
    policies::run(folder);
}

/// Writes `NAME.raw.json` as kubectl prints it, and `NAME.json` as muster keeps it.
fn write_cluster(folder: &Path, name: &str, nodes: usize) {
    cluster::write_dump(&folder.join(format!("{name}.raw.json")), nodes, cluster::Allocation::Plain);
    muster(folder, &format!("snapshot --from {name}.raw.json -o {name}.json")).run();
}

fn plan(folder: &Path) {
    jobs::write_repo(&folder.join("jobs"), AUTOMATIC_JOBS, jobs::Size::Automatic);
    write_cluster(folder, "cluster", NODES);
    let files = ["cluster.json", "cluster.raw.json"];
    let mut tasks = Vec::from(files.map(|file| muster(folder, &format!("plan jobs --snapshot {file}"))));
    if measure::is_on_path("python3") {
        fs::write(folder.join("load.py"), "import json, os\ndump = json.load(open('cluster.raw.json'))\nos._exit(0)\n")
            .unwrap();
        tasks.push(Task::new(folder, "python3", "load.py"));
    }
    let costs = race(&tasks, 3);
    if let Some(python) = costs.get(files.len()) {
        row("Python's `json.load` of the raw dump", *python, "");
    }
    for (file, cost) in files.iter().zip(&costs) {
        let megabytes = folder.join(file).metadata().unwrap().len() / 1_000_000;
        let share =
            costs.get(files.len()).map(|python| format!("{:.2} of Python's time", cost.seconds / python.seconds));
        row(&format!("`plan` from `{file}` ({megabytes} MB)"), *cost, &share.unwrap_or_default());
    }
    allocation::run(folder, costs[0]);
}

fn growth(folder: &Path) {
    for (name, scale) in [("small", 1), ("large", 10)] {
        jobs::write_repo(&folder.join(format!("{name}-repo")), JOBS / 10 * scale, jobs::Size::Mixed);
        jobs::write_repo(&folder.join(format!("{name}-auto")), AUTOMATIC_JOBS / 10 * scale, jobs::Size::Automatic);
        jobs::write_repo(&folder.join(format!("{name}-job")), 1, jobs::Size::Workers(2000 * scale as u32));
        write_cluster(folder, name, NODES / 10 * scale);
    }
    for (work, command) in [
        ("`check`, 500 to 5,000 jobs", "check SCALE-repo"),
        ("`render`, 500 to 5,000 jobs", "render SCALE-repo"),
        ("`check`, 2,000 to 20,000 replicas", "check SCALE-job"),
        ("`render`, 2,000 to 20,000 replicas", "render SCALE-job"),
        ("`plan`, 100 to 1,000 jobs on 5,000 nodes", "plan SCALE-auto --snapshot large.json"),
        ("`plan`, 1,000 jobs on 500 to 5,000 nodes", "plan large-auto --snapshot SCALE.json"),
    ] {
        let tasks = ["small", "large"].map(|scale| muster(folder, &command.replace("SCALE", scale)));
        let [small, large] = race(&tasks, 5)[..] else { continue };
        let (time, memory) = (large.seconds / small.seconds, large.megabytes / small.megabytes);
        row(work, large, &format!("{time:.1} times the time, {memory:.1} times the memory"));
    }
}
