//! Catalogues, envs, other file names, and what `init` makes of a repo.

use std::os::unix::fs::symlink;

use super::{JOB, places};
use crate::delivery::committed;
use crate::support::{Repo, Run, labels, muster_command, replaced};

#[test]
fn alternatives_clash_only_if_they_are_applied_together() {
    let repo = Repo::new();
    repo.write("a.yaml", JOB).write("b.yaml", JOB).muster("check").exits(1).says("--each-file");
    assert_eq!(places(&repo, "--each-file"), [""; 0]);
    repo.muster("render --each-file").exits(1).says("duplicate-object");
    repo.write("b.yaml", format!("{JOB}---\n{JOB}"));
    assert_eq!(places(&repo, "--each-file"), ["b.yaml:21 duplicate-object"]);
}

#[test]
fn all_envs_are_reported_as_one_and_rendered_all_or_not_at_all() {
    let repo = Repo::new();
    repo.write("jobs/job.yaml", replaced(JOB, "replicas: 3", "replicas: ${WORKERS}"));
    let envs =
        "paths = ['jobs']\n[env.east]\nout = 'east'\nvars.WORKERS = 2\n[env.west]\nout = 'west'\nvars.WORKERS = -1\n";
    repo.write("muster.toml", envs)
        .muster("check --all-envs")
        .exits(1)
        .says("(in west)")
        .says("Checked 2 jobs in 1 file");
    repo.muster("render --all-envs").exits(1);
    assert!(!repo.path("east").exists());

    repo.edit("muster.toml", "-1", "4").muster("render --all-envs").exits(0);
    assert!(repo.read("west/default/tfjob-train.yaml").contains("worker-3") && repo.path("east").exists());
    repo.git("init --quiet");
    repo.git("add --all");
    repo.git("commit --quiet --message first");
    repo.edit("muster.toml", "[env.west]", "[env.north]");
    let changes = repo.muster("plan --all-envs --base main --format json").exits(0).json()["base"]["changes"].clone();
    let changes: Vec<_> =
        changes.as_array().unwrap().iter().map(|it| format!("{} {}", it["target"], it["action"])).collect();
    assert_eq!(changes, [r#""west" "remove""#, r#""north" "add""#, r#""east" "leave""#]);
}

#[test]
fn other_names_are_read_when_they_are_included_or_piped() {
    let repo = Repo::new();
    repo.write("job.yaml-template", JOB).write("muster.toml", "include = ['*.yaml-template']\n");
    assert_eq!(labels(&repo.objects("--emit jobs")), ["TFJob/train"]);
    let piped =
        Run::of(&mut muster_command(repo.root(), "check - --stdin-filename jobs/a.yaml"), &JOB.replace("4Gi", "4GB"));
    piped.exits(1).says("jobs/a.yaml:16:27");
}

#[test]
fn check_against_a_base_reports_only_new_findings_wherever_the_old_ones_have_moved() {
    let repo = Repo::with_job(&JOB.replace("4Gi", "4GB"));
    repo.git("init --quiet");
    repo.git("add --all");
    repo.git("commit --quiet --message first");
    repo.remove("job.yaml").write("moved.yaml", format!("# A comment.\n{}", JOB.replace("4Gi", "8GB")));
    repo.muster("check --base main").exits(0).says("no new problems; 1 finding from before not shown");
    repo.write("other.yaml", JOB.replace("4Gi", "4GB").replace("name: train", "name: other"));
    assert_eq!(places(&repo, "--base main"), ["other.yaml:16 invalid-quantity"]);
}

#[test]
fn init_covers_a_catalogue_with_placeholders_and_adds_no_sample() {
    let repo = Repo::new();
    repo.write("samples/a/job.yaml", JOB)
        .write("samples/b/job.yaml", JOB)
        .write("docs/mkdocs.yml", "a: !!python/name:x\n");
    repo.write("recipes/job.yaml-template", replaced(JOB, "replicas: 3", "replicas: $WORKERS"));
    repo.muster("init").exits(0).says("3 jobs in plain files").says("1 file with placeholders: WORKERS");
    let settings = repo.read("muster.toml");
    for line in ["each-file = true", "include = [\"*.yaml-template\"]"] {
        assert!(settings.contains(&format!("\n{line}\n")), "{settings}");
    }
    assert!(!repo.path("jobs").exists());
    repo.muster("check").exits(0).says("Checked 3 jobs");
}

#[test]
#[ignore = "needs kustomize"]
fn init_makes_an_env_of_each_overlay() {
    let repo = Repo::new();
    repo.write("base/job.yaml", JOB).write("base/kustomization.yaml", "resources: [job.yaml]\n");
    repo.write("overlays/prod/kustomization.yaml", "resources: [../../base]\nnamespace: prod\n");
    repo.write("overlays/dev/kustomization.yaml", "resources: [../../base]\nnamespace: dev\n");
    repo.muster("init --deliver argocd").exits(0).says("no app uses: overlays/dev and overlays/prod");
    repo.muster("check").exits(0).says("Checked 2 jobs");
    assert_eq!(repo.objects("--env dev")[0]["metadata"]["namespace"], "dev");
}

#[test]
fn a_job_under_any_odd_name_is_reported_and_one_in_a_manual_is_not() {
    let repo = Repo::with_job(JOB);
    repo.write("Dockerfile.llama2-efa", format!("# A job.\n{JOB}")).write("guide.markdown", format!("Apply:\n{JOB}"));
    assert_eq!(places(&repo, ""), ["Dockerfile.llama2-efa:0 unchecked-file"]);
}

#[test]
fn a_fault_of_a_launch_is_known_at_the_base_and_is_new_in_any_other_job() {
    let repo = Repo::copy_of("fixtures/rules/shared-rendezvous");
    committed(repo.remove("good.yaml")).muster("check --base main").says("no new problems");

    let job = |name: &str| {
        JOB.replace("name: train", name).replace("resources:", "command: [sh, -c, 'if']\n              resources:")
    };
    committed(repo.remove("bad.yaml").write("a.yaml", job("name: a")).write("b.yaml", JOB));
    assert_eq!(places(&repo, "--base main"), [""; 0]);
    assert_eq!(places(repo.write("b.yaml", job("name: train")), "--base main"), ["b.yaml:14 shell-syntax"]);
}

#[test]
fn a_base_that_git_lacks_is_refused_even_with_no_finding() {
    committed(&Repo::with_job(JOB)).muster("check --base mian").exits(2).says("Git knows no commit `mian`");
}

#[test]
fn a_file_that_is_checked_alone_borrows_the_runtime_that_lies_nearest() {
    let (repo, api) = (Repo::new(), "apiVersion: trainer.kubeflow.org/v1alpha1");
    for (folder, nodes) in [("a", 3), ("b", 5)] {
        let labels = "{trainer.kubeflow.org/trainjob-ancestor-step: trainer}";
        let pod = "{spec: {containers: [{name: node, image: example.com/train:1}]}}";
        let jobs = format!("[{{name: node, template: {{metadata: {{labels: {labels}}}, spec: {{template: {pod}}}}}}}]");
        let spec = format!("{{mlPolicy: {{numNodes: {nodes}}}, template: {{spec: {{replicatedJobs: {jobs}}}}}}}");
        let runtime = format!("{api}\nkind: ClusterTrainingRuntime\nmetadata: {{name: r}}\nspec: {spec}\n");
        let job = format!(
            "{api}\nkind: TrainJob\nmetadata: {{name: {folder}}}\nspec: {{runtimeRef: {{name: r}}, trainer: {{}}}}\n"
        );
        repo.write(&format!("{folder}/runtime.yaml"), runtime).write(&format!("{folder}/job.yaml"), job);
    }
    repo.muster("plan --each-file").says("default/a  fit unknown  3 Pods").says("default/b  fit unknown  5 Pods");
}

#[test]
fn a_fault_that_several_jobs_share_is_known_at_the_base_for_each() {
    let job = replaced(JOB, "resources:", "command: [sh, -c, 'if']\n              resources:");
    let repo = Repo::new();
    repo.write("job.yaml", replaced(&job, "name: train", "name: ${NAME}"));
    committed(repo.write("muster.toml", "vars.NAME = 'a'\n[env.west]\nvars.NAME = 'b'\n"));
    assert_eq!(places(&repo, ""), ["job.yaml:14 shell-syntax"]);
    assert_eq!(places(&repo, "--base main"), [""; 0]);
    assert_eq!(places(repo.edit("muster.toml", "'b'", "'c'"), "--base main"), ["job.yaml:14 shell-syntax"]);
}

#[test]
fn a_base_has_the_files_that_its_own_settings_name() {
    let repo = Repo::new();
    repo.write("job.yaml", replaced(JOB, "train:1", "train:${TAG}")).write("old.vars", "TAG=1\n");
    committed(repo.write("muster.toml", "var-files = ['old.vars']\n"));
    repo.write("old.vars", "TAG=2\n").write("new.vars", "TAG=2\n").edit("muster.toml", "old", "new");
    repo.muster("plan --base main").says(r#""example.com/train:1" → "example.com/train:2""#);

    let repo = Repo::new();
    committed(repo.write("train.k8s", JOB).write("muster.toml", "include = ['*.k8s']\n"));
    repo.remove("train.k8s").write("muster.toml", "").muster("plan --base main").says("removes 1 job");
}

#[test]
fn a_base_has_the_files_that_the_command_line_names() {
    let repo = Repo::new();
    repo.write("train.k8s", replaced(JOB, "train:1", "train:${TAG}"));
    committed(repo.write("muster.conf", "vars.TAG = 1\n")).edit("muster.conf", "1", "2");
    repo.muster("plan --base main --config muster.conf train.k8s")
        .says(r#""example.com/train:1" → "example.com/train:2""#);
}

#[test]
fn a_base_follows_its_own_links() {
    let repo = Repo::new();
    for tag in [1, 2] {
        repo.write(&format!("v{tag}/job.yaml"), JOB.replace("train:1", &format!("train:{tag}")));
        repo.write(&format!("settings/v{tag}.toml"), format!("paths = ['v{tag}']\n"));
    }
    for (link, first, second, paths) in
        [("current", "v1", "v2", "current"), ("muster.toml", "settings/v1.toml", "settings/v2.toml", "")]
    {
        symlink(first, repo.path(link)).unwrap();
        committed(&repo).muster(&format!("plan --base main {paths}")).says("changes no job");
        std::fs::remove_file(repo.path(link)).and_then(|()| symlink(second, repo.path(link))).unwrap();
        repo.muster(&format!("plan --base main {paths}")).says(r#""example.com/train:1" → "example.com/train:2""#);
    }
}

#[test]
fn a_pattern_of_values_files_that_matches_none_is_reported() {
    let repo = Repo::new();
    repo.write("chart/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n").write("e/.gitkeep", "");
    repo.write("muster.toml", "sources = [{ chart = 'chart', each = 'e/*.vals' }]");
    assert_eq!(places(&repo, ""), [""; 0]);
    repo.write("e/a.vals", "workers: 1\n").muster("plan").exits(0).says("matches no values file");
}
