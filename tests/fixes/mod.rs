//! `check --fix`, `--unsafe-fixes` and `--diff`, and fixes in the reports.

mod property;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Repo, Run, files_under, muster_command, project, replaced};

/// Its one fault is the number on line 16, which has a safe fix.
const JOB: &str = "\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              image: example.com/train:1.0
              env:
                - name: RATE
                  value: 1.10 # tuned
";

fn fixed_job() -> String {
    replaced(JOB, "1.10", "\"1.10\"")
}

/// `JOB` with a second fault, whose fix is a guess.
fn job_with_a_guess() -> String {
    format!("{JOB}              resources: {{limits: {{memory: 4GB}}}}\n")
}

fn diagnostics(run: &Run) -> Vec<Value> {
    run.json()["diagnostics"].as_array().unwrap().clone()
}

#[test]
fn a_fix_is_offered_and_then_made() {
    let repo = Repo::with_job(JOB);
    repo.muster("check").exits(1).says("\n  fix: ").says("`muster check --fix` fixes 1 finding\n");
    assert_eq!(repo.read("job.yaml"), JOB);
    let run = repo.muster("check --fix").exits(0).says("job.yaml: fixed[wrong-type]").says("Fixed 1 finding in 1 file");
    assert!(run.stdout.starts_with("Checked 1 job in 1 file: no problems"), "{run}");
    assert_eq!((repo.read("job.yaml"), files_under(repo.root())), (fixed_job(), vec!["job.yaml".into()]));
}

#[test]
fn a_guess_is_made_only_on_request() {
    let repo = Repo::with_job(&job_with_a_guess());
    repo.muster("check").exits(1).says("  unsafe fix: ").says("fixes 1 finding, and 1 more with `--unsafe-fixes`");
    repo.muster("check --unsafe-fixes").exits(2).says("--fix");
    repo.muster("check --fix").exits(1).says("invalid-quantity");
    assert_eq!(repo.read("job.yaml"), replaced(&job_with_a_guess(), JOB, &fixed_job()));
    repo.muster("check --fix --unsafe-fixes").exits(0);
}

#[test]
fn diff_writes_nothing_and_prints_a_patch_that_git_applies() {
    let (before, after) = (JOB.replace('\n', "\r\n"), fixed_job().replace('\n', "\r\n"));
    let repo = Repo::with_job(&before);
    let run = repo.muster("check --diff").exits(1).says("Would fix 1 finding in 1 file");
    assert_eq!(repo.read("job.yaml"), before);
    repo.write("fixes.patch", run.stdout).git("apply fixes.patch");
    assert_eq!(repo.read("job.yaml"), after);
    assert_eq!(repo.muster("check --diff").exits(0).says("nothing to fix").stdout, "");
}

#[test]
fn json_and_sarif_carry_the_edits() {
    let repo = Repo::with_job(JOB);
    let fix = &diagnostics(&repo.muster("check --format json"))[0]["fix"];
    let start = JOB.find("1.10").unwrap();
    let edit = json!({
        "file": "job.yaml", "line": 16, "column": 26, "endLine": 16, "endColumn": 30,
        "text": "\"1.10\"", "bytes": { "start": start, "end": start + 4 },
    });
    assert_eq!((&fix["applicability"], &fix["edits"]), (&json!("safe"), &json!([edit])));
    let sarif = repo.muster("check --format sarif").json();
    let region = json!({ "startLine": 16, "startColumn": 26, "endLine": 16, "endColumn": 30 });
    let replacement = json!({ "deletedRegion": region, "insertedContent": { "text": "\"1.10\"" } });
    assert_eq!(
        sarif["runs"][0]["results"][0]["fixes"][0]["artifactChanges"],
        json!([{ "artifactLocation": { "uri": "job.yaml" }, "replacements": [replacement] }])
    );
}

#[test]
fn a_file_keeps_its_permissions_and_a_link_stays_a_link() {
    let repo = Repo::new();
    fs::set_permissions(repo.write("real.txt", JOB).path("real.txt"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.txt", repo.path("job.yaml")).unwrap();
    repo.muster("check --fix").exits(0);
    assert!(repo.path("job.yaml").is_symlink());
    let mode = fs::metadata(repo.path("real.txt")).unwrap().permissions().mode();
    assert_eq!((repo.read("real.txt"), mode & 0o777), (fixed_job(), 0o640));
}

#[test]
fn a_template_a_shared_anchor_and_standard_input_have_no_fix() {
    let shared = replaced(JOB, "template:", "template: &pod") + "    Worker: {replicas: 1, template: *pod}\n";
    for (name, text) in [("job.yaml.j2", JOB), ("job.yaml", &shared)] {
        let repo = Repo::new();
        let found = diagnostics(&repo.write(name, text).muster("check --fix --unsafe-fixes --format json").exits(1));
        assert!(found.iter().all(|found| found.get("fix").is_none()), "{found:?}");
        assert_eq!(repo.read(name), text);
    }
    let repo = Repo::new();
    let piped = |arguments| Run::of(&mut muster_command(repo.root(), arguments), JOB);
    assert_eq!(diagnostics(&piped("check - --format json").exits(1))[0].get("fix"), None);
    piped("check - --fix").exits(2).says("standard input cannot be fixed");
}

#[test]
fn no_fix_shows_the_value_of_a_secret() {
    let secret = "---\napiVersion: v1\nstringData: {pin: 271828}\nkind: Secret\nmetadata: {name: pin}\n";
    let repo = Repo::with_job(&format!("{JOB}{secret}"));
    let diff = repo.muster("check --diff --unsafe-fixes").exits(1).says("not shown, since it holds a Secret");
    let fixes: Vec<_> =
        diagnostics(&repo.muster("check --format json")).iter().map(|found| found["fix"].clone()).collect();
    assert!(!format!("{diff}{fixes:?}").contains("271828"), "{diff}{fixes:?}");
}

#[test]
fn two_fixes_never_give_a_map_one_key_twice() {
    let repo = Repo::with_job(&replaced(&fixed_job(), "      replicas: 1\n", "      replicsa: 1\n      replias: 1\n"));
    repo.muster("check --fix --unsafe-fixes");
    assert_eq!(repo.read("job.yaml").matches("replicas:").count(), 1);
}

/// The bad examples that need no flag and no cluster are checked in one run.
#[test]
fn the_fixes_of_each_rule_remove_its_findings_and_bring_no_new_one() {
    let repo = Repo::new();
    for file in files_under(&project("fixtures/rules")).iter().filter(|file| file.ends_with("/bad.yaml")) {
        let path = project("fixtures/rules").join(file);
        let text = fs::read(&path).unwrap();
        if !text.starts_with(b"# muster ") && files_under(path.parent().unwrap()) == ["bad.yaml", "good.yaml"] {
            repo.write(file, text);
        }
    }
    let check = |flags: &str| diagnostics(&repo.muster(&format!("check --each-file --format json {flags}")));
    let rules = |found: &[Value]| -> BTreeSet<_> {
        let problems = found.iter().filter(|found| found["severity"] != "note");
        problems.map(|found| format!("{} in {}", found["rule"], found["file"])).collect()
    };
    let (before, after) = (check(""), check("--fix --unsafe-fixes"));
    assert!(before.iter().filter(|found| found.get("fix").is_some()).count() >= 5);
    assert_eq!(after.iter().find(|found| found.get("fix").is_some()), None);
    assert_eq!(rules(&after).difference(&rules(&before)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(check(""), after);
}

#[test]
fn a_fix_stays_in_the_repo_and_out_of_a_kustomization() {
    let (repo, outside) = (Repo::new(), Repo::with_job(JOB));
    repo.git("init -q");
    symlink(outside.root(), repo.path("shared")).unwrap();
    repo.muster("check --fix").exits(1);
    assert_eq!(outside.read("job.yaml"), JOB);

    repo.write("k/patch.yaml", JOB)
        .write("k/kustomization.yaml", "resources: [missing.yaml]\npatches: [{path: ./patch.yaml}]");
    repo.muster("check --fix k/patch.yaml");
    assert_eq!(repo.read("k/patch.yaml"), JOB);
}
