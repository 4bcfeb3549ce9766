//! What restarts a job, and what never does.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use super::{ALL_KINDS, kind_fixtures, takes_revision};
use crate::support::jobs::{TRAIN, annotated, for_all, named};
use crate::support::{Repo, labels, replaced};

fn running_names(repo: &Repo, flags: &str) -> BTreeSet<String> {
    let objects: Vec<_> = repo.objects(&format!("{ALL_KINDS} {flags}")).into_iter().filter(takes_revision).collect();
    labels(&objects).into_iter().collect()
}

/// The job of each fixture as JSON.
fn jobs() -> Vec<Value> {
    kind_fixtures().filter_map(|(_, repo)| repo.objects(&format!("{ALL_KINDS} --emit jobs")).pop()).collect()
}

/// These are the names of Pods on users' clusters, and the labels by which their Services find them. If one
/// changes, upgrading muster restarts every job of that kind, or leaves its Services selecting nothing.
/// Never accept a change to this file: when a fixture has to change, add a new one instead.
#[test]
fn revisions_and_selectors_never_change() {
    let pinned = crate::support::project("tests/delivery/pinned.txt");
    let mut lines = BTreeSet::new();
    for (_, repo) in kind_fixtures() {
        for object in repo.objects(&format!("{ALL_KINDS} --gang volcano")) {
            let label = labels(std::slice::from_ref(&object)).concat();
            lines.extend(takes_revision(&object).then(|| label.clone()));
            lines.extend((object["kind"] == "Service").then(|| format!("{label} {}", object["spec"]["selector"])));
        }
    }
    let pinned = std::fs::read_to_string(pinned).unwrap();
    let lost: Vec<_> = pinned.lines().filter(|line| !lines.contains(*line)).collect();
    assert!(lost.is_empty() && pinned.lines().count() > 50, "no longer rendered: {lost:#?}");
}

fn shuffle_keys(value: &mut Value, seed: u64) {
    if let Value::Object(map) = value {
        let mut entries: Vec<_> = std::mem::take(map).into_iter().collect();
        entries.sort_by_key(|(key, _)| {
            key.bytes().fold(seed, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
        });
        map.extend(entries);
        map.values_mut().for_each(|inner| shuffle_keys(inner, seed));
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| shuffle_keys(item, seed));
}

#[test]
fn form_place_metadata_and_neighbours_rename_nothing() {
    for_all(
        25,
        (select(jobs()), any::<u64>(), "[a-z]{1,8}", select(&["none", "volcano"][..])),
        |(mut job, seed, word, gang)| {
            let flags = format!("--gang {gang}");
            let repo = Repo::with_job(&job.to_string());
            let (bytes, names) =
                (repo.muster(&format!("render {ALL_KINDS} {flags}")).stdout, running_names(&repo, &flags));
            shuffle_keys(&mut job, seed);
            let moved = format!("{word}/moved.json");
            repo.remove("job.yaml").write(&moved, serde_json::to_string_pretty(&job).unwrap());
            assert_eq!(repo.muster(&format!("render {ALL_KINDS} {flags}")).stdout, bytes);

            job["metadata"]["labels"]["example.com/owner"] = word.clone().into();
            job["metadata"]["annotations"]["muster/ignore"] = "dormant-job".into();
            repo.write(&moved, job.to_string()).write("neighbour.yaml", named(&format!("zz-{word}")));
            assert!(running_names(&repo, &flags).is_superset(&names));
        },
    );
}

fn texts_that_pods_run<'a>(value: &'a mut Value, is_run: bool, found: &mut Vec<&'a mut String>) {
    match value {
        Value::String(text) if is_run => found.push(text),
        Value::Array(items) => items.iter_mut().for_each(|item| texts_that_pods_run(item, is_run, found)),
        Value::Object(map) => {
            for (key, inner) in map.iter_mut().filter(|(key, _)| *key != "tolerations") {
                texts_that_pods_run(
                    inner,
                    matches!(key.as_str(), "image" | "command" | "args" | "value" | "mountPath")
                        || is_run && key == "name",
                    found,
                );
            }
        }
        _ => {}
    }
}

#[test]
fn any_change_to_what_runs_renames_the_whole_gang() {
    for_all(40, (select(jobs()), any::<Index>()), |(mut job, at)| {
        let before = running_names(&Repo::with_job(&job.to_string()), "--gang volcano");
        let mut texts = Vec::new();
        texts_that_pods_run(&mut job["spec"], false, &mut texts);
        at.get_mut(&mut texts).push('1');
        let after = running_names(&Repo::with_job(&job.to_string()), "--gang volcano");
        assert!(before.is_disjoint(&after) && before.len() == after.len());
    });
}

#[test]
fn only_the_settings_and_annotations_that_reach_pods_count() {
    let names = |job: &str, settings: &str| running_names(Repo::with_job(job).write("muster.toml", settings), "");
    let plain = names(TRAIN, "");
    for (job, settings) in [
        (replaced(TRAIN, "gpu: 1", "gpu: \"1000m\"") + "              args: null\n", ""),
        (TRAIN.into(), "operator.init-image = \"a\"\ndfjob.host-path = \"/a\""),
    ] {
        assert_eq!(names(&job, settings), plain);
    }
    for (job, settings) in [
        (annotated(TRAIN, "muster/run: again"), ""),
        (annotated(TRAIN, "muster/gang: scheduler-plugins"), ""),
        (replaced(TRAIN, "replicas: 2", "replicas: 3"), ""),
        (TRAIN.into(), "operator.cluster-domain = \"x.local\""),
    ] {
        assert!(names(&job, settings).is_disjoint(&plain), "{job}{settings}");
    }
}
