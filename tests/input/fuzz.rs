//! Seeded damage to real jobs. Whatever comes in, muster answers, and renders only what it checked.
//! `MUSTER_TEST_EFFORT=100` and `MUSTER_TEST_SEED` make a longer run.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use crate::support::jobs::{for_all, gpu_node, list};
use crate::support::{Repo, files_under, project};

fn seeds() -> Vec<String> {
    let read = |folder: &str| {
        let names = files_under(&project(folder))
            .into_iter()
            .filter(|name| name.ends_with(".yaml") && !name.ends_with("cluster.yaml"));
        names.filter_map(|name| std::fs::read_to_string(project(folder).join(name)).ok()).collect::<Vec<_>>()
    };
    [read("fixtures/kinds"), read("fixtures/rules")].concat()
}

fn extremes() -> Vec<Value> {
    let numbers = [0, -1, 1, 3, 65536, i64::from(i32::MAX), i64::from(i32::MIN), i64::MAX, i64::MIN].map(Value::from);
    let words = [
        "",
        " ",
        "-",
        "0",
        "-1",
        "é😀",
        "9e99",
        "9223372036854775807",
        "8Ei",
        "1n",
        "a:b",
        "1:",
        "--port",
        "-np",
        "--nnodes=",
        "$(",
        "'",
        "Worker",
        "/",
    ];
    numbers
        .into_iter()
        .chain(words.map(Value::from))
        .chain([json!(null), json!([]), json!({}), json!(true), json!([{}]), json!("x".repeat(300))])
        .collect()
}

fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    let keys =
        value.as_object().into_iter().flatten().map(|(key, inner)| (key.replace('~', "~0").replace('/', "~1"), inner));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(at, inner)| (at.to_string(), inner));
    keys.chain(items).for_each(|(step, inner)| pointers(inner, format!("{here}/{step}"), all));
    all.push(here);
}

/// Each file alone must give a verdict, and those that pass must render.
fn survive(files: Vec<Vec<u8>>, flags: &str) {
    let repo = Repo::new();
    repo.write("nodes.json", list([gpu_node("a", 8), gpu_node("b", 8)]));
    // No Application among the seeds applies this folder, so the files are muster's own.
    for (at, file) in files.iter().enumerate() {
        repo.write(&format!("damaged/{at}.yaml"), file);
    }
    let flags = format!("{flags} --allow pitfall,cluster,delivery");
    for command in ["check", "plan", "plan --format markdown"] {
        let run = repo.muster(&format!("{command} damaged {flags}"));
        assert!(matches!(run.code, 0 | 1), "{}", run.stderr.split("panicked").last().unwrap());
    }
    let report = repo.muster(&format!("check damaged --format json {flags}")).json();
    let errors = report["diagnostics"].as_array().unwrap().iter().filter(|found| found["severity"] == "error");
    errors.for_each(|found| drop(std::fs::remove_file(repo.path(found["file"].as_str().unwrap()))));
    let run = repo.muster(&format!("render damaged {flags}"));
    // Only these can stop the render of files that `check` has passed: it sizes, delivers and may lose nothing.
    let allowed =
        ["no-jobs", "unsized-job", "unsupported-gang", "left-out", "duplicate-object", "over-limit", "never-fits"];
    let mut refusals = run.stderr.lines().filter_map(|line| line.strip_prefix("error[")?.split(']').next()).peekable();
    assert_eq!(run.code, i32::from(refusals.peek().is_some()), "{}", run.stderr);
    assert!(refusals.all(|rule| allowed.contains(&rule)) && (run.code == 0 || run.stdout.is_empty()), "{}", run.stderr);
}

fn any_flags() -> impl Strategy<Value = &'static str> {
    select(
        &[
            "--emit pods",
            "--gang volcano --snapshot nodes.json",
            "--gang scheduler-plugins",
            "--gang pdb --snapshot nodes.json",
            "--gang kueue",
        ][..],
    )
}

#[test]
fn damaged_text_gets_a_verdict() {
    let pieces = [
        "\n", "  ", "- ", ": ", "[", "]", "{", "}", "-]", "&a ", "*a", "<<: ", "\"", "'", "|\n", "? ", "!!int ",
        "---\n", "\t", "é", "\u{feff}", "{{", "%",
    ];
    let edit = (any::<Index>(), 0..6_usize, select(pieces.to_vec()));
    let file = (select(seeds()), prop::collection::vec(edit, 1..4)).prop_map(|(seed, edits)| {
        edits.into_iter().fold(seed.into_bytes(), |mut bytes, (at, length, piece)| {
            let start = at.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), piece.bytes());
            bytes
        })
    });
    for_all(3, (prop::collection::vec(file, 1..200), any_flags()), |(files, flags)| survive(files, flags));
}

#[test]
fn extreme_values_get_a_verdict() {
    // Muster itself turns the seeds into JSON, inside an object that it passes through.
    let indent = |seed: &String| {
        seed.split("\n---").next().unwrap().lines().map(|line| format!("  {line}\n")).collect::<String>()
    };
    let repo = Repo::with_job(crate::support::jobs::TRAIN);
    for (at, seed) in seeds().iter().enumerate() {
        repo.write(
            &format!("{at}.yaml"),
            format!("apiVersion: example.com/v1\nkind: Seed\nmetadata: {{name: s{at}}}\nspec:\n{}", indent(seed)),
        );
    }
    let report = repo.muster("check --format json").json();
    report["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|found| found["severity"] == "error")
        .for_each(|found| drop(std::fs::remove_file(repo.path(found["file"].as_str().unwrap()))));
    let jobs: Vec<_> = repo
        .objects("")
        .into_iter()
        .filter(|object| object["kind"] == "Seed" && object["spec"].is_object())
        .map(|seed| seed["spec"].clone())
        .collect();
    assert!(jobs.len() > 100);

    let file = (select(jobs), any::<u32>(), prop::collection::vec((any::<Index>(), select(extremes())), 1..3))
        .prop_map(|(mut job, id, edits)| {
            job["metadata"]["name"] = format!("j{id}").into();
            for (at, value) in edits {
                let mut all = Vec::new();
                pointers(&job, String::new(), &mut all);
                // Mostly of the same type, so that the damage gets past the schema.
                let alike: Vec<_> = all
                    .iter()
                    .filter(|path| std::mem::discriminant(job.pointer(path).unwrap()) == std::mem::discriminant(&value))
                    .collect();
                let path = if alike.is_empty() { at.get(&all) } else { at.get(&alike) };
                *job.pointer_mut(path).unwrap() = value;
            }
            job.to_string().into_bytes()
        });
    for_all(3, (prop::collection::vec(file, 1..200), any_flags()), |(files, flags)| survive(files, flags));
}
