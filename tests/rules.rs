//! Every rule has an explanation and a pair of examples, and tells the two apart.

use std::collections::BTreeSet;
use std::fs;

use rayon::prelude::*;

use crate::delivery::committed;
use crate::support::{Repo, Run, assert_current, files_under, muster_in, project};

fn rule_names() -> BTreeSet<String> {
    let list = muster_in(&project("."), "explain").exits(0).stdout;
    list.lines()
        .filter(|line| line.starts_with("  "))
        .filter_map(|line| line.split_whitespace().next())
        .map(String::from)
        .collect()
}

/// Runs the example's first line if that is `# muster ARGUMENTS`, else `check`, with any `cluster.yaml` beside it.
/// `check` prints its concise form. A `base.yaml` is what the example was on the branch `main`, and a folder
/// `repo` has the other files of its Git repo.
fn run_example(rule: &str, stem: &str) -> Result<Run, String> {
    let folder = project("fixtures/rules").join(rule);
    let files = if folder.is_dir() { files_under(&folder) } else { Vec::new() };
    let file = files.iter().find(|name| name.starts_with(stem)).ok_or(format!("{rule} has no {stem}* example"))?;
    let text = String::from_utf8_lossy(&fs::read(folder.join(file)).unwrap()).into_owned();
    let command = text.lines().next().and_then(|line| line.strip_prefix("# muster ")).unwrap_or("check");
    let snapshot = if folder.join("cluster.yaml").exists() && !command.contains("--snapshot") {
        "--snapshot cluster.yaml"
    } else {
        ""
    };
    let format = if command.starts_with("check") { "--format concise" } else { "" };
    let (base, has_repo) = (fs::read(folder.join("base.yaml")), folder.join("repo").is_dir());
    if base.is_ok() || has_repo {
        let repo = if has_repo { Repo::copy_of(&format!("fixtures/rules/{rule}/repo")) } else { Repo::new() };
        if let Ok(cluster) = fs::read(folder.join("cluster.yaml")) {
            repo.write("cluster.yaml", cluster);
        }
        committed(repo.write(file, base.unwrap_or_default())).write(file, &text);
        return Ok(repo.muster(&format!("{command} {file} {snapshot} {format}")));
    }
    Ok(muster_in(&folder, &format!("{command} {file} {snapshot} {format}")))
}

/// Blanks the age of a snapshot, which is the one thing in a report that changes by the day.
fn timeless(report: &str) -> String {
    let age = regex::Regex::new(r"is (\d+[dhms])+ old").unwrap();
    age.replace_all(report, "is AGE old").into_owned()
}

fn judge(rule: &str) -> Result<(), String> {
    let (bad, good) = (run_example(rule, "bad.")?.to_string(), run_example(rule, "good.")?);
    let (mark, quiet) = (format!("[{rule}]"), good.to_string());
    if !bad.contains(&mark) {
        return Err(format!("{rule} misses its bad example:\n{bad}"));
    }
    // A finding that moves to another line, or changes its words, shows as a change to `tests/pinned`.
    assert_current(&format!("tests/pinned/{rule}.txt"), &timeless(&bad));
    if good.code != 0 || quiet.contains(&mark) || quiet.contains("warning[") {
        return Err(format!("the good example of {rule} is not clean:\n{good}"));
    }
    Ok(())
}

fn has_chart(rule: &str) -> bool {
    ["chart", "repo/chart"].iter().any(|path| project("fixtures/rules").join(rule).join(path).exists())
}

fn assert_examples(rules: &[String]) {
    let complaints: Vec<_> = rules.par_iter().filter_map(|rule| judge(rule).err()).collect();
    assert!(!rules.is_empty() && complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn each_rule_gives_its_pinned_report_on_its_bad_example_and_passes_its_good_one() {
    // `admission::live` runs the examples that need a cluster.
    let is_plain = |rule: &String| !has_chart(rule) && rule != "refused-by-server";
    assert_examples(&Vec::from_iter(rule_names().into_iter().filter(is_plain)));
}

#[test]
#[ignore = "needs helm"]
fn so_does_each_rule_about_charts() {
    assert_examples(&Vec::from_iter(rule_names().into_iter().filter(|rule| has_chart(rule))));
}

#[test]
fn each_pinned_report_belongs_to_a_rule() {
    let rules = rule_names();
    let mut strays = files_under(&project("tests/pinned"));
    strays.retain(|file| !rules.contains(file.trim_end_matches(".txt")));
    assert_eq!(strays, [""; 0]);
}

#[test]
fn each_example_belongs_to_a_rule() {
    let folders =
        fs::read_dir(project("fixtures/rules")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let rules = rule_names();
    assert_eq!(folders.filter(|folder| !rules.contains(folder)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_rule_has_a_name_of_its_own_and_an_explanation() {
    let reference = muster_in(&project("."), "explain --markdown").exits(0).stdout;
    let entries: Vec<_> = reference.split("\n### ").skip(1).collect();
    assert_eq!(entries.len(), rule_names().len());
    for entry in entries {
        let explanation = entry.split("\n\n").skip(1).take_while(|paragraph| !paragraph.starts_with("Level:"));
        assert!(explanation.count() >= 2, "a summary and a paragraph are wanted in:\n{entry}");
    }
}
