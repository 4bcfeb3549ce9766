//! YAML is read as kubectl reads it, and whatever is written reads back the same.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::Repo;
use crate::support::jobs::{TRAIN, for_all};

/// The `spec` of a pass-through object, as muster reads it from this text.
fn read(spec: &str) -> Value {
    let repo = Repo::with_job(&format!(
        "{TRAIN}---\napiVersion: example.com/v1\nkind: Sample\nmetadata: {{name: a}}\nspec:\n{spec}"
    ));
    repo.objects("")[0]["spec"].clone()
}

#[test]
fn bare_words_mean_what_they_do_to_kubectl() {
    let spec = read(
        "  - [on, Off, y, oN, 0755, 09, 0x1f, 1_0, 2e2, 1.50, 8:30, 2026-01-31, ~, !!str 5, -]\n  - {on: 1, 7: 2, a: -}\n  - 'b-, c-]'\n",
    );
    let words = json!([true, false, true, "oN", 493, 9, 31, 10, 200, 1.5, "8:30", "2026-01-31", null, "5", "-"]);
    assert_eq!(spec, json!([words, { "true": 1, "7": 2, "a": "-" }, "b-, c-]"]));
}

#[test]
fn a_merge_key_overrides_what_is_above_it_and_yields_to_what_is_below() {
    let spec = read("  - &a {x: 1, z: 1}\n  - &b {x: 2, w: 2}\n  - {x: 0, <<: [*a, *b], z: 3}\n  - {'<<': 1}\n");
    assert_eq!((&spec[2], &spec[3]), (&json!({ "x": 1, "w": 2, "z": 3 }), &json!({ "<<": 1 })));
}

#[test]
fn duplicates_are_found_in_long_maps_too() {
    let labels: String = (0..100).chain([70]).map(|number| format!("    k{number}: v\n")).collect();
    let repo = Repo::with_job(&TRAIN.replacen("metadata:\n", &format!("metadata:\n  labels:\n{labels}"), 1));
    let found = &repo.muster("check --format json").json()["diagnostics"];
    assert_eq!((&found[0]["line"], &found[0]["related"][0]["line"], found.get(1)), (&105.into(), &75.into(), None));
}

#[test]
fn words_that_any_reader_would_retype_are_quoted_and_scripts_stay_blocks() {
    let words =
        ["on", "Y", "null", "1_000", "0o7", "1e3", "12:30", "2026-01-31", "=", "<<", ".inf", "1.2", "12e45678", ""];
    let repo = Repo::with_job(&format!(
        "{TRAIN}              args: {}\n              command: [sh, 500m, --a=b, \"a\\n  b\\n\"]\n",
        json!(words)
    ));
    let output = repo.muster("render").exits(0).stdout;
    words.iter().for_each(|word| assert!(output.contains(&format!("- \"{word}\"\n")), "{word} in {output}"));
    assert!(
        output.contains("- sh\n        - 500m\n        - --a=b\n        - |\n          a\n            b\n"),
        "{output}"
    );
}

fn awkward_text() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => r#"[-+ :#?|>&*!%@`'"\\,\[\]{}~=<._0-9exoby\n\t]{0,7}"#,
        2 => r"( |\n|\t|a|# |- |: |---|\.\.\.|\r|\u{85}|\u{2028}|\u{feff}|\u{a0}){0,8}",
        1 => any::<String>(),
        1 => "(on|No|TRUE|null|~|<<|\\.nan|a{1100})",
    ]
}

fn any_value() -> impl Strategy<Value = Value> {
    let fraction =
        (any::<i32>(), 1..40_i32).prop_map(|(digits, shift)| json!((f64::from(digits) + 0.5) / 2_f64.powi(shift)));
    let scalar = prop_oneof![8 => awkward_text().prop_map(Value::from), 1 => any::<i64>().prop_map(Value::from), 1 => fraction, 1 => any::<Option<bool>>().prop_map(Value::from)];
    scalar.prop_recursive(4, 30, 5, |inner| {
        let maps = prop::collection::vec((awkward_text(), inner.clone()), 0..5).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), maps]
    })
}

/// A job, and a pass-through object that holds `values`, as ASCII JSON.
fn repo_holding(values: &[Value]) -> Repo {
    let sample =
        json!({ "apiVersion": "example.com/v1", "kind": "Sample", "metadata": { "name": "a" }, "spec": values })
            .to_string();
    let escape =
        |c: char| if matches!(c, ' '..='~' | '\u{10000}'..) { c.into() } else { format!("\\u{:04x}", u32::from(c)) };
    // YAML wants a mark before a key of over 1,024 characters.
    let long_key = format!("\"{}\":", "a".repeat(1100));
    let sample = sample.replace(&long_key, &format!("? {long_key}"));
    let repo = Repo::with_job(TRAIN);
    repo.write("sample.json", sample.chars().map(escape).collect::<String>());
    repo
}

#[test]
fn whatever_is_written_reads_back_the_same() {
    for_all(12, prop::collection::vec(any_value(), 0..80), |values| {
        let repo = repo_holding(&values);
        let first = repo.objects("--emit jobs");
        let written = repo.muster("render --emit jobs").exits(0).stdout;
        assert_eq!(Repo::with_job(&written).objects("--emit jobs"), first);
        assert_eq!(first[0]["spec"], serde_json::from_str::<Value>(&json!(values).to_string()).unwrap());
    });
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_reads_back_the_same() {
    for_all(5, prop::collection::vec(any_value(), 0..200), |values| {
        let repo = repo_holding(&values);
        let written = repo.muster("render --emit jobs").exits(0).stdout;
        let sample = written.split("\n---\n").next().unwrap().to_owned() + "\n";
        let mut kubectl = std::process::Command::new("kubectl");
        kubectl.args(["label", "--local", "-f", "-", "a=b", "-o", "json"]).env("KUBECONFIG", repo.path("none"));
        assert_eq!(
            crate::support::Run::of(&mut kubectl, &sample).exits(0).json()["spec"],
            repo.objects("--emit jobs")[0]["spec"]
        );
    });
}
