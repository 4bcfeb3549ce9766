//! Overlays, built by the real kustomize. Each test plants a fault, and names the line that must be blamed.

use super::{JOB, places};
use crate::support::{Repo, Run, labels, muster_command};

const PROD: &str = "overlays/prod/kustomization.yaml";

/// A base and the overlay `prod`, whose kustomization goes on with `rest` from line 2.
fn overlay(rest: &str) -> Repo {
    let repo = Repo::new();
    repo.write("base/job.yaml", JOB).write("base/kustomization.yaml", "resources: [job.yaml]\n");
    repo.write(PROD, format!("resources: [../../base]\n{rest}"));
    repo
}

/// The count is on line 7.
fn patch(replicas: i32) -> String {
    format!(
        "apiVersion: kubeflow.org/v1\nkind: TFJob\nmetadata: {{name: train}}\nspec:\n  tfReplicaSpecs:\n    Worker:\n      replicas: {replicas}\n"
    )
}

fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}\n", "")).collect()
}

#[test]
#[ignore = "needs kustomize"]
fn a_strategic_merge_patch_is_blamed_for_its_own_value_only() {
    let repo = overlay("patches: [{path: more.yaml}]\n");
    repo.write("overlays/prod/more.yaml", patch(-5));
    assert_eq!(places(&repo, ""), ["overlays/prod/more.yaml:7 invalid-replicas"]);
    repo.write("overlays/prod/more.yaml", patch(40)).edit("base/job.yaml", "4Gi", "4GB");
    assert_eq!(places(&repo, ""), ["base/job.yaml:16 invalid-quantity"]);
    repo.edit("base/job.yaml", "4GB", "4Gi").edit("overlays/prod/more.yaml", "replicas", "replcas");
    assert_eq!(places(&repo, ""), ["overlays/prod/more.yaml:7 unknown-field"]);
}

#[test]
#[ignore = "needs kustomize"]
fn patches_written_in_place_and_json_patches_have_their_own_lines() {
    let inline = overlay(&format!("patches:\n  - patch: |\n{}", indented(&patch(-5), 6)));
    assert_eq!(places(&inline, ""), [format!("{PROD}:10 invalid-replicas")]);

    let operations = "- op: replace\n  path: /spec/tfReplicaSpecs/Worker/replicas\n  value: 4\n\
        - op: add\n  path: /spec/tfReplicaSpecs/Worker/template/spec/containers/0/env\n  value:\n    - name: EPOCHS\n      value: 10\n";
    let in_file = overlay("patches: [{path: ops.yaml, target: {kind: TFJob, name: 'tr.*'}}]\n");
    assert_eq!(
        places(in_file.write("overlays/prod/ops.yaml", operations), ""),
        ["overlays/prod/ops.yaml:8 wrong-type"]
    );
    let in_place =
        overlay(&format!("patches:\n  - target: {{kind: TFJob}}\n    patch: |-\n{}", indented(operations, 6)));
    assert_eq!(places(&in_place, ""), [format!("{PROD}:12 wrong-type")]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_component_is_blamed_unless_a_later_patch_sets_the_value_again() {
    let repo = overlay("components: [../../big]\n");
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: more.yaml}]\n";
    repo.write("big/kustomization.yaml", component).write("big/more.yaml", patch(-5));
    assert_eq!(places(&repo, ""), ["big/more.yaml:7 invalid-replicas"]);
    repo.edit(PROD, "components", "patches: [{path: own.yaml}]\ncomponents").write("overlays/prod/own.yaml", patch(-5));
    assert_eq!(places(&repo, ""), ["overlays/prod/own.yaml:7 invalid-replicas"]);
}

#[test]
#[ignore = "needs kustomize"]
fn the_fields_of_a_kustomization_are_blamed_for_what_they_set() {
    for (fields, line) in [
        ("namespace: Team_A\n", 2),
        ("namespace: team\nnamePrefix: Prod_\n", 3),
        ("images:\n  - name: example.com/train\n    newTag: '2 '\n", 4),
        ("labels:\n  - pairs:\n      team: not valid\n", 4),
        ("configMapGenerator:\n  - name: Not_Valid\n    literals: [a=b]\n", 3),
    ] {
        let found = places(&overlay(fields), "");
        assert!(
            !found.is_empty() && found.iter().all(|it| it.starts_with(&format!("{PROD}:{line} "))),
            "{fields}{found:?}"
        );
    }
}

#[test]
#[ignore = "needs kustomize"]
fn a_fault_in_a_base_is_reported_once_with_the_overlays_that_have_it() {
    let repo = overlay("namePrefix: prod-\n");
    repo.write("overlays/dev/kustomization.yaml", "resources: [../../base]\nnamePrefix: dev-\n").edit(
        "base/job.yaml",
        "4Gi",
        "4GB",
    );
    assert_eq!(places(&repo, ""), ["base/job.yaml:16 invalid-quantity"]);
    repo.muster("check").says("in overlays/dev and overlays/prod").says("Checked 2 jobs");
}

#[test]
#[ignore = "needs kustomize"]
fn plan_builds_both_sides_and_names_the_overlay() {
    let repo = overlay("patches: [{path: more.yaml}]\n");
    repo.write("overlays/prod/more.yaml", patch(3)).git("init --quiet");
    repo.git("add --all");
    repo.git("commit --quiet --message first");
    repo.write("overlays/prod/more.yaml", patch(40));
    let change = &repo.muster("plan --base main --format json").exits(0).json()["base"]["changes"][0];
    assert_eq!((&change["target"], &change["action"]), (&"overlays/prod".into(), &"edit".into()));
    assert_eq!((&change["fields"][0]["before"], &change["fields"][0]["after"]), (&3.into(), &40.into()));
}

#[test]
#[ignore = "needs kustomize"]
fn a_declared_overlay_is_rendered_and_its_files_are_not_read_again() {
    let repo = overlay("namePrefix: prod-\n");
    assert_eq!(labels(&repo.objects("-k overlays/prod --emit jobs")), ["TFJob/prod-train"]);
    repo.write("muster.toml", "paths = ['.']\nemit = 'jobs'\nout = 'out'\n[[sources]]\nkustomize = 'overlays/prod'\n");
    assert_eq!(repo.muster("render").exits(0).stderr, "");
    assert!(
        repo.path("out/default/tfjob-prod-train.yaml").exists() && !repo.path("out/default/tfjob-train.yaml").exists()
    );
    repo.muster("argocd").exits(0).says("name: prod-train");
}

#[test]
#[ignore = "needs kustomize"]
fn a_complaint_of_kustomize_lands_on_the_patch_that_it_is_about() {
    let repo = overlay("patches: [{path: more.yaml}]\n");
    repo.write("overlays/prod/more.yaml", patch(4).replace("train", "trian"));
    assert_eq!(places(&repo, "-k overlays/prod"), ["overlays/prod/more.yaml:3 build-failed"]);
    repo.write("overlays/prod/more.yaml", patch(4).replace("    Worker", "\tWorker"));
    assert_eq!(places(&repo, "-k overlays/prod"), ["overlays/prod/more.yaml:6 build-failed"]);
}

#[test]
fn render_builds_nothing_undeclared_and_says_so() {
    let repo = overlay("namePrefix: prod-\n");
    repo.muster("render --emit jobs").exits(1).says("error[overlay-not-applied]");
}

#[test]
fn a_remote_base_is_never_fetched() {
    let repo = overlay("");
    repo.edit(PROD, "../../base", "../../base, 'https://example.com/org/repo//base'");
    assert_eq!(places(&repo, ""), [format!("{PROD}:1 unchecked-file")]);
    repo.muster("render -k overlays/prod").exits(1).says("once with `--fetch`");
}

#[test]
fn with_no_program_the_overlay_is_unchecked_and_its_base_is_still_judged() {
    let repo = overlay("namePrefix: prod-\n");
    repo.edit("base/job.yaml", "4Gi", "4GB");
    let run = Run::of(muster_command(repo.root(), "check").env("PATH", repo.root()), "");
    run.exits(1).says("neither kustomize nor kubectl is on PATH").says("invalid-quantity").says("; 1 unchecked");
}

#[test]
fn an_overlay_with_no_job_is_not_built_and_makes_no_noise() {
    let repo = Repo::with_job(JOB);
    repo.write("web/kustomization.yaml", "resources: [web.yaml, 'https://example.com/web']\nnamePrefix: a-\n");
    repo.write("web/web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n");
    assert_eq!(places(&repo, ""), [""; 0]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_bad_suffix_is_blamed_for_every_name_that_it_spoils() {
    let repo = Repo::new();
    repo.write("base/job.yaml", format!("{JOB}              envFrom: [{{configMapRef: {{name: run}}}}]\n"));
    repo.write(
        "base/kustomization.yaml",
        "resources: [job.yaml]\nconfigMapGenerator: [{name: run, literals: [A=b]}]\n",
    );
    let found = places(repo.write("prod/kustomization.yaml", "resources: [../base]\nnameSuffix: -Big\n"), "");
    assert!(found.len() > 1 && found.iter().all(|place| place.starts_with("prod/kustomization.yaml:2 ")), "{found:?}");
}

#[test]
fn an_overlay_that_cannot_be_built_is_not_planned_with_the_counts_of_its_base() {
    let repo = Repo::new();
    repo.write("base/job.yaml", JOB).write("base/kustomization.yaml", "resources: [job.yaml]\n");
    repo.write("prod/size.yaml", JOB.replace("replicas: 3", "replicas: 40"));
    repo.write("prod/kustomization.yaml", "resources: [../base, made.yaml]\npatches: [{path: size.yaml}]\n");
    repo.muster("check --verbose").exits(0).says("it is a part of prod, which cannot be built").says("Checked 1 job");
    assert_eq!(repo.muster("plan --format json").json()["jobs"], serde_json::json!([]));
}

#[test]
#[ignore = "needs kustomize"]
fn the_paths_of_a_linked_kustomization_start_where_it_really_lies() {
    let repo = Repo::new();
    repo.write("shared/base/kustomization.yaml", "resources: [../common]\n");
    repo.write("envs/prod/kustomization.yaml", "resources: [../base]\n");
    for name in ["shared", "envs"] {
        repo.write(&format!("{name}/common/kustomization.yaml"), "resources: [job.yaml]\n");
        repo.write(&format!("{name}/common/job.yaml"), JOB.replace("name: train", &format!("name: {name}")));
    }
    std::os::unix::fs::symlink("../shared/base", repo.path("envs/base")).unwrap();
    for folder in ["envs/prod", "envs/base"] {
        assert_eq!(labels(&repo.objects(&format!("--emit jobs -k {folder}"))), ["TFJob/shared"]);
    }
}

#[test]
#[ignore = "needs kustomize"]
fn the_base_has_the_files_that_an_overlay_reads_outside_its_folder() {
    let repo = overlay("configMapGenerator: [{name: code, files: [../../scripts/train.py]}]\n");
    crate::delivery::committed(repo.write("scripts/train.py", "pass\n"));
    repo.muster("plan --base main").exits(0).says("changes no job");
}

#[test]
#[ignore = "needs helm and kustomize"]
fn two_versions_of_one_chart_are_kept_apart() {
    let (repo, mut overlay) = (Repo::new(), "helmCharts:\n".to_owned());
    for (name, version) in [("old", "1.0.0"), ("new", "2.0.0")] {
        let chart = format!("overlay/charts/train-{version}/train");
        repo.write(&format!("{chart}/Chart.yaml"), format!("{{apiVersion: v2, name: train, version: {version}}}"));
        repo.write(&format!("{chart}/values.yaml"), "a: b\n");
        repo.write(&format!("{chart}/templates/job.yaml"), JOB.replace("name: train", &format!("name: {name}")));
        overlay +=
            &format!("- {{name: train, releaseName: {name}, version: {version}, repo: 'https://example.com'}}\n");
    }
    let mut made = labels(&repo.write("overlay/kustomization.yaml", overlay).objects("--emit jobs -k overlay"));
    made.sort();
    assert_eq!(made, ["TFJob/new", "TFJob/old"]);
}

#[test]
#[ignore = "needs kustomize"]
fn an_app_that_tracks_a_tag_has_the_submodules_of_that_tag() {
    let (library, repo) = (overlay(""), super::apps::platform());
    let address = crate::delivery::committed(&library).root().display();
    repo.git(&format!("-c protocol.file.allow=always submodule add --quiet {address} library"));
    repo.write("prod/kustomization.yaml", "resources: [../library/base]\n");
    repo.write("app.yaml", super::apps::application("prod", "path: prod\ntargetRevision: v1"));
    crate::delivery::committed(&repo).git("tag v1");
    repo.muster("plan --base main --target prod").exits(0).says("Planned 1 job");
}

#[test]
#[ignore = "needs kustomize"]
fn a_folder_with_two_kustomizations_does_not_build() {
    let repo = overlay("");
    repo.write("base/kustomization.yml", "resources: []\n");
    repo.muster("check -k overlays/prod").exits(1).says("multiple kustomization files");
}

#[test]
#[ignore = "needs kustomize"]
fn a_generator_reads_a_file_of_any_name() {
    let repo = overlay("configMapGenerator: [{name: c, envs: [x=y.env], files: [k=../../base/kustomization.yml]}]\n");
    repo.remove("base/kustomization.yaml").write("base/kustomization.yml", "resources: [job.yaml]\n");
    repo.write("overlays/prod/x=y.env", "RATE=high\n");
    repo.muster("render -k overlays/prod").exits(0).says("RATE: high").says("resources: [job.yaml]");
}

#[test]
fn kustomize_may_yet_give_the_subject_of_a_binding_its_namespace() {
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: train}, \
        roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: train}]}";
    let repo = Repo::new();
    repo.write("base/job.yaml", format!("{JOB}---\n{binding}\n"));
    let is_reported = || repo.muster("check --format json").json().to_string().contains("missing under `subjects`");
    assert!(is_reported());
    for kustomization in [
        "namespace: team-a\nresources: [job.yaml, gone.yaml]\n",
        "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [job.yaml]\n",
    ] {
        repo.write("base/kustomization.yaml", kustomization);
        assert!(!is_reported(), "{kustomization}");
    }
}
