use super::{URL, application, apps, platform, workers};
use crate::delivery::committed;
use crate::sources::{JOB, places};
use crate::support::{Run, labels, muster_command};

#[test]
#[ignore = "needs helm"]
fn a_finding_lands_on_the_line_of_the_application_that_set_the_value() {
    for (helm, line) in [
        ("valuesObject:\n    workers: 2\n    memory: 4GB", 13),
        ("values: |\n    workers: 4\n    memory: 4GB", 13),
        ("valuesObject: {memory: 1Gi}\n  parameters:\n    - name: memory\n      value: 4GB", 14),
    ] {
        let repo = platform();
        repo.write("app.yaml", application("a", &format!("path: train\nhelm:\n  {helm}")));
        assert_eq!(places(&repo, ""), [format!("app.yaml:{line} invalid-quantity")], "{helm}");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn a_finding_lands_on_the_patch_of_an_application_that_a_parent_builds() {
    let repo = platform();
    let patch = "- target: {kind: TFJob}\n  patch: |\n    - op: replace\n      path: /spec/tfReplicaSpecs/Worker/replicas\n      value: -2";
    let child = application("child", &format!("path: jobs\nkustomize:\n  patches:\n{}", super::indented(patch, 2)));
    repo.write("jobs/job.yaml", JOB).write("jobs/kustomization.yaml", "resources: [job.yaml]");
    repo.write("apps/child.yaml", child).write("apps/kustomization.yaml", "{resources: [child.yaml], namePrefix: x-}");
    repo.write("root.yaml", application("root", "path: apps"));
    assert_eq!(apps(&repo), ["root", "x-child"]);
    assert_eq!(places(&repo, ""), ["apps/child.yaml:16 invalid-replicas"]);
}

#[test]
fn an_app_that_applies_its_own_folder_is_one_app() {
    let repo = platform();
    repo.write("apps/root.yaml", application("root", "path: apps"))
        .write("apps/a.yaml", application("a", "path: jobs"));
    repo.write("jobs/job.yaml", JOB);
    assert_eq!(apps(&repo), ["a", "root"]);
}

#[test]
#[ignore = "needs helm"]
fn apps_of_one_name_are_told_apart_by_their_folders() {
    let repo = platform();
    for cluster in ["dev", "prod"] {
        repo.write(&format!("{cluster}/app.yaml"), application("jobs", "path: jobs"));
    }
    repo.write("jobs/job.yaml", JOB);
    assert_eq!(apps(&repo), ["dev/jobs", "prod/jobs"]);
    assert_eq!(places(&repo, ""), [""; 0]);
}

#[test]
fn a_folder_gives_what_argo_cd_takes_of_it() {
    let repo = platform();
    let named = |name: &str| JOB.replace("name: train", &format!("name: {name}"));
    repo.write("app.yaml", application("a", "path: jobs\ndirectory: {recurse: true, include: '{*.yaml,*.yml}'}"));
    repo.write("jobs/a.yaml", named("kept"))
        .write("jobs/deep/z.yml", named("kept").replace("replicas: 3", "replicas: 5"));
    repo.write("jobs/b.yaml", format!("# +argocd:skip-file-rendering\n{}", named("skipped")))
        .write("jobs/c.yaml", "a: [");
    assert_eq!(labels(&repo.objects("--target a")), ["TFJob/kept"]);
    assert_eq!(workers(&repo, "a"), 5);
    repo.write("jobs/d.yaml", format!("{}---\nrate: 1\n", named("other")));
    repo.muster("check").exits(1).says("jobs/d.yaml:18").says("no Kubernetes object");
}

#[test]
fn a_source_that_argo_cd_refuses_is_an_error_at_its_line() {
    for (source, line, words) in [
        ("path: absent", 9, "the repo has no `absent`"),
        ("path: ../outside", 9, "leads out of the repo"),
        ("path: train\nhelm: {valueFiles: [absent.yaml]}", 10, "cannot read train/absent.yaml"),
        ("path: train\nhelm: {releaseName: a}\ndirectory: {recurse: true}", 11, "one tool"),
    ] {
        let repo = platform();
        repo.write("app.yaml", application("a", source));
        repo.muster("check --format concise").exits(1).says(&format!("app.yaml:{line}:")).says(words);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_named_values_file_keeps_its_turn_among_those_of_a_pattern() {
    let repo = platform();
    repo.write("values/a.yaml", "workers: 7").write("values/b.yaml", "workers: 8");
    repo.write("app.yaml", application("a", "path: train\nhelm: {valueFiles: ['/values/*.yaml']}"));
    assert_eq!(workers(&repo, "a"), 8);
    repo.edit("app.yaml", ".yaml']", ".yaml', ../values/a.yaml]");
    assert_eq!(workers(&repo, "a"), 7);
}

#[test]
#[ignore = "needs kustomize"]
fn a_file_outside_the_overlay_needs_the_build_option_and_one_outside_the_repo_is_never_read() {
    let repo = platform();
    repo.write("shared/job.yaml", JOB)
        .write("prod/kustomization.yaml", "{resources: [../shared/job.yaml], namePrefix: a-}");
    repo.write("app.yaml", application("a", "path: prod"));
    let settings =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {kustomize.buildOptions: --enable-helm}}";
    repo.write("argocd.yaml", settings).muster("check").exits(1).says("LoadRestrictionsNone");
    repo.edit("argocd.yaml", "--enable-helm", "--load-restrictor LoadRestrictionsNone");
    assert_eq!(labels(&repo.objects("--target a")), ["TFJob/a-train"]);

    let elsewhere = crate::support::Repo::with_job(JOB);
    std::os::unix::fs::symlink(elsewhere.path("job.yaml"), repo.remove("shared/job.yaml").path("shared/job.yaml"))
        .unwrap();
    repo.muster("render --target a").exits(1).says("outside the repo");
}

#[test]
fn moving_a_pin_brings_in_the_edits_that_it_held_back() {
    let repo = platform();
    repo.write("jobs/job.yaml", JOB).write("app.yaml", application("a", "path: jobs\ntargetRevision: v1.0"));
    committed(&repo).git("tag v1.0");
    repo.write("jobs/new.yaml", JOB.replace("name: train", "name: new"));
    assert!(!repo.muster("plan --base main").exits(0).stdout.contains("adds 1 job"));
    committed(&repo).git("tag v1.1");
    repo.edit("app.yaml", "v1.0", "v1.1").muster("plan --base main").exits(0).says("adds 1 job");
}

#[test]
fn with_no_remote_the_address_whose_paths_are_here_is_this_repo() {
    let repo = platform();
    repo.git("remote remove origin");
    repo.write("jobs/job.yaml", JOB).write("a.yaml", application("a", "path: jobs"));
    repo.write("b.yaml", application("b", "path: .").replace(URL, "https://example.com/other.git"));
    assert_eq!(workers(&repo, "a"), 3);
    repo.muster("render --target b").exits(1).says("repo-urls");
}

#[test]
#[ignore = "needs helm"]
fn a_job_that_every_merge_changes_is_never_called_unchanged() {
    let commit = "helm: {parameters: [{name: tag, value: $ARGOCD_APP_REVISION}]}";
    for (action, helm, words) in
        [("randAlpha 9", "", "different at each build"), (".Values.tag", commit, "id of the commit")]
    {
        let repo = platform();
        repo.edit("train/templates/job.yaml", "train:1", &format!("train:{{{{ {action} }}}}"));
        committed(repo.write("app.yaml", application("a", &format!("path: train\n{helm}"))));
        repo.muster("plan --base main").says(words).says("1 unchecked");
    }
}

#[test]
fn what_a_sync_cannot_apply_is_an_error_and_a_misspelt_field_is_named() {
    let (repo, app) = (platform(), application("a", "path: jobs"));
    repo.write("jobs/job.yaml", JOB).write("app.yaml", app.replace(", namespace: ml", ""));
    repo.muster("check").exits(1).says("it has no namespace");
    repo.write("app.yaml", &app).edit("jobs/job.yaml", "name: train", "generateName: train-");
    repo.muster("check").exits(1).says("only a hook");
    repo.write("jobs/job.yaml", JOB).write("app.yaml", application("a", "path: jobs\ndirectory: {recurs: true}"));
    repo.muster("check --format concise").exits(0).says("app.yaml:10:").says("write `recurse`");
}

#[test]
#[ignore = "needs helm"]
fn the_plugin_names_a_release_after_its_app_unless_an_older_muster_may_have_named_it() {
    let repo = platform();
    let settings = "emit = 'jobs'\n[[sources]]\nchart = 'train'\n";
    let plugin = |app: &str| Run::of(muster_command(repo.root(), "argocd").env("ARGOCD_APP_NAME", app), "");
    repo.write("muster.toml", settings);
    plugin("nightly").exits(2).says("version = 2").says("release = \"release-name\"");
    repo.write("muster.toml", format!("{settings}release = 'release-name'"));
    plugin("nightly").exits(0).says("name: release-name\n");

    repo.write("muster.toml", format!("version = 2\n{settings}"));
    plugin("nightly").exits(0).says("name: nightly\n");
    plugin("team-a_nightly").exits(0).says("name: nightly\n");
    for app in ["nightly", "weekly"] {
        repo.write(&format!("apps/{app}.yaml"), application(app, "path: .\nplugin: {name: muster}"));
    }
    assert_eq!(labels(&repo.objects("")), ["TFJob/nightly", "TFJob/weekly"]);
    assert_eq!(labels(&repo.objects("--target weekly")), ["TFJob/weekly"]);
    repo.muster("check").exits(0).says("Checked 2 jobs");
}
