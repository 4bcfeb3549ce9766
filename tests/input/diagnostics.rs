//! How faults read.

use crate::support::jobs::{TRAIN, annotated, named};
use crate::support::{Repo, project, replaced};

const MANY_FAULTS: &str = "\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: 7b-finetune
spec:
  backoffLimit: 3
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              imgae: example.com/train:1
              env:
                - {name: EPOCHS, value: 10}
              resources:
                limits: {cpu: 0.5, memory: 16GB}
              nodeSelector: {pool: gpu}
              args: [a]
              args: [b]
";

#[test]
fn every_fault_of_a_run_is_reported_in_each_format() {
    let repo = Repo::with_job(MANY_FAULTS);
    repo.write("broken.yaml", "a: [1, 2\nb: 3\n").write("one.yaml", TRAIN).write("two.yaml", TRAIN);
    for format in ["human", "concise", "json"] {
        insta::assert_snapshot!(format, repo.muster(&format!("check --format {format}")));
    }
    assert!(repo.muster("render").exits(1).stdout.is_empty());
}

#[test]
fn wrong_types_get_the_fix_that_suits_them() {
    for (line, fix) in [
        ("args: --fast --safe", "[--fast, --safe]"),
        ("args: [on]", "quote it: \"on\""),
        ("args: [echo a: b]", "a colon and a space"),
        ("env: {A: b}", "start each item with `- `"),
        ("ports: [{containerPort: \"80\"}]", "remove the quotes"),
        ("ports: [{containerPort: 99999999999}]", "at most 2147483647"),
        ("args: [null]", "fill it in"),
        ("nonsense: null", "has no field `nonsense`"),
    ] {
        Repo::with_job(&format!("{TRAIN}              {line}\n")).muster("check").exits(1).says(fix).says(": 1 error");
    }
}

#[test]
fn null_is_as_good_as_absent() {
    let nulls = Repo::with_job(&format!(
        "{TRAIN}                requests: {{cpu: null}}\n              args:\n          volumes: ~\n"
    ));
    assert_eq!(nulls.findings(""), [""; 0]);
    Repo::with_job(&replaced(TRAIN, "name: tensorflow", "name: null")).muster("check").exits(1).says("has no `name`");
}

#[test]
fn placeholders_are_named_as_such_and_shell_variables_are_left_alone() {
    for (from, to) in [
        ("2", "{{ workers }}"),
        ("2", "${WORKERS}"),
        ("2", "$WORKERS"),
        ("2", "<workers>"),
        ("train", "${JOB}-a"),
        ("team-a", "\"{{ .Release.Namespace }}\""),
    ] {
        let repo = Repo::with_job(&replaced(TRAIN, &format!(": {from}\n"), &format!(": {to}\n")));
        assert_eq!(repo.findings(""), ["unfilled-placeholder"], "{to}");
    }
    assert_eq!(
        Repo::with_job(&format!("{TRAIN}              args: [sh, -c, 'run $RANK ${{A}} <in >out']\n")).findings(""),
        [""; 0]
    );
}

#[test]
fn a_key_that_is_set_twice_to_the_same_value_loses_nothing_and_only_warns() {
    let repo = Repo::with_job(&format!("{TRAIN}              args: [a]\n              args: [a]\n"));
    repo.muster("check").exits(0).says("warning[duplicate-key]: `args` is set twice to the same value");
}

#[test]
fn a_job_can_silence_a_rule_for_itself_only() {
    let twice = |job: &str| format!("{job}              args: [a]\n              args: [b]\n");
    let repo = Repo::with_job(&twice(&annotated(TRAIN, "muster/ignore: dormant-job, duplicate-key")));
    assert_eq!(repo.objects("")[1]["spec"]["containers"][0]["args"], serde_json::json!(["b"]));
    repo.write("other.yaml", twice(&named("other")));
    assert_eq!(repo.findings(""), ["duplicate-key"]);
    Repo::with_job(&annotated(TRAIN, "muster/ignore: wrong-type")).muster("check").exits(1).says("cannot be silenced");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let repo = Repo::new();
    repo.write("a\u{1b}[2J.yaml", format!("{TRAIN}              \"\\e[2J\\n::error::x\": 1\n"));
    for format in ["human", "concise"] {
        let report = repo.muster(&format!("check --color always --format {format}")).exits(1).stdout;
        assert!(!report.contains("\u{1b}[2J") && !report.contains("\n::"), "{report:?}");
    }
}

#[test]
fn an_excerpt_works_on_the_first_and_the_last_line_and_on_a_very_long_one() {
    Repo::with_job("a: b: c").muster("check").exits(1).says("job.yaml:1:");
    Repo::with_job("a: [\n").muster("check").exits(1).says("job.yaml:");
    let report = Repo::with_job(&format!("{{\"a\": \"{}\" x}}", "é".repeat(50_000)))
        .muster("check")
        .exits(1)
        .says("job.yaml:1:500");
    assert!(report.stdout.len() < 1000);
}

#[test]
fn a_quoted_count_is_one_fault_and_not_also_a_missing_one() {
    let repo = Repo::new();
    let job = std::fs::read_to_string(project("fixtures/kinds/volcano-mpi.yaml")).unwrap();
    repo.write("job.yaml", replaced(&replaced(&job, "replicas: 1", "replicas: '1'"), "replicas: 3", "replicas: '3'"));
    assert_eq!(repo.findings(""), ["wrong-type"; 2]);
}

#[test]
fn a_no_break_space_is_named() {
    Repo::with_job(&replaced(TRAIN, "kind: ", "kind:\u{a0}")).muster("check").exits(1).says("no-break space");
}

#[test]
fn a_slip_in_the_kind_of_a_volcano_job_does_not_pass_through() {
    let job = std::fs::read_to_string(project("fixtures/kinds/volcano-mpi.yaml")).unwrap();
    assert_eq!(Repo::with_job(&replaced(&job, "kind: Job", "kind: Jbo")).findings(""), ["unsupported-kind"]);
}

#[test]
fn a_field_that_lacks_its_name_suffix_is_recognized() {
    Repo::with_job(&format!("{TRAIN}          priorityClass: high\n")).muster("check").says("`priorityClassName`?");
}

/// `check` judges a file at a time, and `plan` the whole repo at once.
#[test]
fn check_and_plan_find_the_same() {
    let repo = Repo::copy_of("fixtures/rules");
    let (check, plan) = (repo.muster("check --emit pods").exits(1), repo.muster("plan --emit pods").exits(1));
    assert!(check.stdout.contains("more, which") && check.stdout == plan.stderr);
}

#[test]
fn many_findings_of_one_rule_are_folded_and_errors_come_last() {
    let repo = Repo::new();
    for number in 10..30 {
        repo.write(&format!("a{number}.yaml"), replaced(&named(&format!("job-{number}")), "image:", "imgae:"));
    }
    repo.write("z.yaml", "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\n");
    let text =
        repo.muster("check").exits(1).says("error[unknown-field]: 17 more\n  a13.yaml:").says("and 5 more").stdout;
    assert!(text.starts_with("note[not-checked]") && text.contains("20 errors"), "{text}");
    assert_eq!(text.matches("╭─[a").count(), 3, "{text}");
    assert_eq!(repo.muster("check --format concise").stdout.matches("error[unknown-field]").count(), 20);
}
