//! `plan --base` in a repo that Argo CD syncs.

use serde_json::json;

use super::{app, changes, commit, synced_repo, with_plugin};
use crate::support::jobs::{annotated, gpu_node, list, named};
use crate::support::{Repo, muster_in, replaced};

const NONE: [&str; 0] = [];

#[test]
fn an_edit_is_an_update_that_its_app_applies_and_a_file_with_no_app_is_only_edited() {
    let repo = synced_repo();
    commit(repo.write("drafts/job.yaml", named("draft")));
    repo.edit("east/job.yaml", "replicas: 2", "replicas: 4").edit("drafts/job.yaml", "replicas: 2", "replicas: 9");
    assert_eq!(changes(&repo), ["update east", "edit draft"]);
    insta::assert_snapshot!(repo.muster("plan --base main --format markdown").exits(0).stdout);
}

#[test]
fn a_job_starts_when_an_app_takes_its_file_up() {
    let repo = synced_repo();
    commit(repo.write("drafts/job.yaml", named("draft")));
    repo.remove("drafts/job.yaml").write("east/draft.yaml", named("draft"));
    repo.remove("west/job.yaml").write("drafts/west.yaml", named("west"));
    assert_eq!(changes(&repo), ["remove west", "add draft"]);
}

#[test]
fn a_job_that_moves_to_another_app_restarts_only_if_the_first_prunes() {
    let repo = synced_repo();
    repo.remove("west/job.yaml").write("east/west.yaml", named("west"));
    assert_eq!(changes(&repo), ["restart west"]);
    repo.edit("apps/west.yaml", "\"prune\": true", "\"prune\": false");
    assert_eq!(changes(&repo), NONE);
    repo.remove("east/west.yaml");
    assert_eq!(changes(&repo), ["orphan west"]);
}

#[test]
fn a_removed_app_takes_its_jobs_along_only_with_its_finalizer() {
    let repo = synced_repo();
    commit(repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml"))));
    repo.remove("apps/east.yaml").remove("apps/west.yaml").write("apps/new.yaml", app("new", "new", |_| {}));
    repo.write("new/job.yaml", named("new"));
    assert_eq!(changes(&repo), ["remove east", "add new", "orphan west"]);
}

#[test]
fn an_app_is_not_emptied_unless_it_allows_that() {
    let repo = synced_repo();
    commit(repo.edit("apps/east.yaml", "\"allowEmpty\": true", "\"allowEmpty\": false"));
    repo.remove("east/job.yaml").remove("west/job.yaml");
    assert_eq!(changes(&repo), ["remove west", "orphan east"]);
    repo.muster("plan --base main").exits(0).says("east would be empty");
}

#[test]
fn a_child_app_goes_only_if_its_parent_prunes() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    let child = repo.read("apps/east.yaml");
    for (prunes, change) in [(true, "remove east"), (false, "orphan east")] {
        repo.write("root.yaml", app("root", "apps", |spec| spec["syncPolicy"]["automated"]["prune"] = prunes.into()));
        commit(repo.write("apps/east.yaml", &child));
        repo.remove("apps/east.yaml");
        assert_eq!(changes(&repo), [change]);
    }
    repo.muster("plan --base main --target east").exits(0).says("orphan");
}

#[test]
fn a_deleted_namespace_takes_the_jobs_of_other_apps_along() {
    let repo = synced_repo();
    commit(repo.write("west/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: team-a}\n"));
    repo.remove("west/namespace.yaml");
    assert_eq!(changes(&repo), ["remove east", "remove west"]);
}

#[test]
fn a_job_is_planned_without_the_class_that_the_merge_prunes() {
    let repo = synced_repo();
    let class = json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": "high" }, "value": 9 });
    repo.write("west/class.json", class.to_string()).write("muster.toml", "snapshot = 'cluster.json'");
    commit(repo.write("cluster.json", list([gpu_node("n", 8), class])));
    repo.edit("east/job.yaml", "          containers:", "          priorityClassName: high\n          containers:");
    repo.remove("west/class.json").muster("plan --base main").exits(1).says("unknown-priority-class");
    let plan = repo.edit("apps/west.yaml", "\"prune\": true", "\"prune\": false").muster("plan --base main");
    assert!(!plan.stderr.contains("unknown-priority-class"));
}

#[test]
fn pointing_an_app_at_another_branch_or_editing_what_another_plugin_reads_is_named() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["targetRevision"] = "dev".into()));
    repo.muster("plan --base main").says("This merge edits apps/east.yaml,");
    commit(
        repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["plugin"] = json!({ "name": "tanka" }))),
    );
    repo.edit("east/job.yaml", "train:1", "train:2")
        .muster("plan --base main")
        .exits(0)
        .says("This merge edits east/job.yaml,");
}

#[test]
fn a_removed_env_takes_its_jobs_along() {
    let repo = synced_repo();
    repo.remove("apps/east.yaml").remove("apps/west.yaml");
    commit(repo.write("muster.toml", "[env.a]\npaths = ['east']\n[env.b]\npaths = ['west']"));
    repo.write("muster.toml", "[env.a]\npaths = ['east']");
    assert_eq!(changes(&repo), ["remove west"]);
}

#[test]
fn turning_the_plugin_on_restarts_what_it_renames() {
    let repo = synced_repo();
    commit(repo.write("muster.toml", "paths = ['east']\nemit = 'jobs'\non-edit = 'replace'"));
    repo.write("apps/east.yaml", app("east", "east", with_plugin));
    assert_eq!(changes(&repo), ["restart east"]);
}

#[test]
fn an_object_of_one_app_is_known_to_be_used_by_the_jobs_of_another() {
    let repo = synced_repo();
    let class = json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": "high" }, "value": 9 });
    repo.edit("east/job.yaml", "          containers:", "          priorityClassName: high\n          containers:");
    commit(repo.write("west/class.json", class.to_string()));
    repo.remove("west/class.json").muster("plan --base main").says("used by TFJob team-a/east").says("still in use");
}

#[test]
fn a_deployment_that_gains_a_gpu_is_not_deleted() {
    let repo = synced_repo();
    let server = |limits: serde_json::Value| {
        let (labels, container) = (
            json!({ "app": "a" }),
            json!({ "name": "a", "image": "example.com/a:1", "resources": { "limits": limits } }),
        );
        let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
        let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "serve" }, "spec": spec })
            .to_string()
    };
    commit(repo.write("east/serve.json", server(json!({ "cpu": 1 }))));
    let plan = repo
        .write("east/serve.json", server(json!({ "nvidia.com/gpu": 1 })))
        .muster("plan --base main --format json")
        .json();
    assert_eq!((changes(&repo), &plan["base"]["objects"]), (vec!["add serve".into()], &json!([])));
}

#[test]
fn gpus_are_added_up_within_a_cluster_and_never_across_two() {
    let repo = synced_repo();
    let total = || repo.muster("plan --base main --format json").json()["base"]["gpus"].clone();
    repo.edit("east/job.yaml", "replicas: 2", "replicas: 3");
    assert_eq!(total(), json!({ "before": 4, "after": 5 }));
    commit(repo.edit("apps/west.yaml", "\"gpu\"", "\"other\""));
    repo.edit("east/job.yaml", "replicas: 3", "replicas: 4");
    assert_eq!(total(), json!({ "before": 3, "after": 4 }));
    repo.edit("west/job.yaml", "replicas: 2", "replicas: 4");
    assert_eq!(total(), json!({ "before": null, "after": null }));
}

#[test]
fn an_app_that_tracks_another_branch_is_not_reached() {
    let repo = synced_repo();
    commit(
        repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["targetRevision"] = "stable".into())),
    );
    repo.remove("east/job.yaml");
    assert_eq!(changes(&repo), NONE);
    repo.muster("plan --base main").exits(0).says("east tracks the branch stable");
}

#[test]
fn a_side_that_does_not_build_is_an_error_and_removes_nothing() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", app("east", "eats", |_| {}));
    assert_eq!(changes(&repo), NONE);
    repo.muster("plan --base main").exits(1).says("build-failed").says("could not be checked");
    commit(&repo);
    repo.write("apps/east.yaml", app("east", "east", |_| {}));
    repo.muster("plan --base main").exits(1).says("base-not-built");
    repo.muster("plan --base main --format markdown").says("Do not merge this as it is");
}

#[test]
fn an_edit_to_what_muster_cannot_build_is_named() {
    let repo = synced_repo();
    let remote = |version: &str| {
        let source = json!({ "repoURL": "https://charts.example.com", "chart": "ray", "targetRevision": version });
        app("ray", "", |spec| spec["source"] = source)
    };
    commit(repo.write("apps/ray.yaml", remote("1.0.0")));
    repo.muster("plan --base main").exits(0).says("changes no job");
    let plan = repo.write("apps/ray.yaml", remote("2.0.0")).muster("plan --base main").exits(0);
    assert!(!plan.says("This merge edits apps/ray.yaml").stdout.contains("changes no job"));
}

#[test]
fn a_generator_finds_a_tracked_folder_that_gitignore_names() {
    let repo = synced_repo();
    let mut template: serde_json::Value = serde_json::from_str(&app("{{path.basename}}", "{{path}}", |_| {})).unwrap();
    template = json!({ "metadata": { "name": "{{path.basename}}" }, "spec": template["spec"] });
    let git = json!({ "repoURL": super::URL, "revision": "HEAD", "directories": [{ "path": "runs/*" }] });
    let set = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": { "name": "runs", "namespace": "argocd" },
        "spec": { "generators": [{ "git": git }], "template": template },
    });
    commit(repo.write("apps/runs.yaml", format!("{set:#}\n")).write("runs/build/job.yaml", named("build")));
    commit(repo.write(".gitignore", "build/\n"));
    repo.edit("runs/build/job.yaml", "replicas: 2", "replicas: 4");
    assert_eq!(changes(&repo), ["update build"]);
}

#[test]
fn an_ignored_file_counts_for_an_app_only_if_git_tracks_it() {
    let repo = synced_repo();
    commit(repo.write(".gitignore", "local*\n"));
    repo.write("east/local.yaml", named("local"));
    assert_eq!(changes(&repo), NONE);
    repo.git("add -f east/local.yaml");
    assert_eq!(changes(&repo), ["add local"]);
}

#[test]
fn a_name_or_a_path_that_is_no_string_is_reported_and_removes_nothing() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", app("east", "east", |spec| spec["destination"]["namespace"] = false.into()));
    repo.muster("check").says("put it in quotes");
    repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["path"] = 2024.into()));
    assert_eq!(changes(&repo), NONE);
    repo.write("apps/east.yaml", app("y", "east", |_| {}).replace("\"y\"", "true"));
    repo.muster("check").says("put it in quotes");
}

#[test]
fn a_job_that_two_apps_apply_counts_once() {
    let repo = synced_repo();
    repo.write("apps/again.yaml", app("again", "east", |_| {}));
    let plan = repo.muster("plan --base main --format json").json();
    assert_eq!(plan["base"]["gpus"], json!({ "before": 4, "after": 4 }));
}

#[test]
fn a_change_of_destination_names_both_clusters_and_leaves_the_old_job_running() {
    let repo = synced_repo();
    commit(repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml"))));
    repo.edit("apps/east.yaml", "\"gpu\"", "\"other\"");
    repo.muster("plan --base main").says("east changes its destination from gpu to other.");
    assert_eq!(changes(&repo), ["add east", "orphan east"]);
}

#[test]
fn a_file_that_loses_its_app_and_so_its_namespace_is_no_new_job() {
    let repo = synced_repo();
    commit(repo.edit("east/job.yaml", "  namespace: team-a\n", ""));
    repo.write("drafts/job.yaml", repo.read("east/job.yaml")).remove("east/job.yaml");
    assert_eq!(changes(&repo), ["remove east"]);
}

#[test]
fn a_label_on_an_app_that_tracks_another_branch_does_not_bring_the_edits_to_it() {
    let repo = synced_repo();
    commit(
        repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["targetRevision"] = "stable".into())),
    );
    repo.edit("apps/east.yaml", "\"namespace\": \"argocd\"", "\"labels\": {\"a\": \"b\"}, \"namespace\": \"argocd\"");
    repo.remove("east/job.yaml");
    assert_eq!(changes(&repo), NONE);
}

#[test]
fn what_flux_is_told_to_leave_alone_is_not_pruned() {
    let repo = synced_repo();
    let kustomization = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": { "name": "east", "namespace": "flux-system" },
        "spec": { "path": "./east", "prune": true, "sourceRef": { "kind": "GitRepository", "name": "flux-system" } },
    });
    commit(repo.write("apps/east.yaml", format!("{kustomization:#}\n")));
    for mark in ["reconcile: disabled", "ssa: Ignore"] {
        let annotation = format!("kustomize.toolkit.fluxcd.io/{mark}");
        repo.write("east/job.yaml", annotated(&named("east"), &annotation));
        assert_eq!(changes(&repo), ["orphan east"]);
    }
}

#[test]
fn a_plan_for_a_path_says_that_it_leaves_out_the_rest() {
    let repo = synced_repo();
    repo.remove("west/job.yaml").muster("plan --base main east").exits(0).says("This compares only east.");
    assert!(!repo.muster("plan --base main .").stdout.contains("This compares only"));
}

#[test]
fn a_move_to_an_app_of_the_same_name_says_how_the_two_differ() {
    let repo = synced_repo();
    commit(repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml"))));
    repo.edit("apps/east.yaml", "\"namespace\": \"argocd\"", "\"namespace\": \"apps\"");
    repo.muster("plan --base main").says("Application apps/east");
}

#[test]
fn a_deleted_app_spares_what_may_not_be_deleted_and_not_what_may_not_be_pruned() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    let definition = repo.read("apps/east.yaml");
    for (option, change) in [("Prune=false", "remove east"), ("Delete=false", "orphan east")] {
        let annotation = format!("argocd.argoproj.io/sync-options: {option}");
        repo.write("east/job.yaml", annotated(&named("east"), &annotation));
        commit(repo.write("apps/east.yaml", &definition));
        repo.remove("apps/east.yaml").remove("east/job.yaml");
        assert_eq!(changes(&repo), [change]);
    }
}

#[test]
fn a_child_app_that_moves_out_of_its_parent_is_pruned_if_the_parent_now_prunes() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    commit(
        repo.write("root.yaml", app("root", "apps", |spec| spec["syncPolicy"]["automated"]["prune"] = false.into())),
    );
    repo.write("disabled/east.yaml", repo.read("apps/east.yaml")).remove("apps/east.yaml");
    assert_eq!(changes(&repo), NONE);
    repo.write("root.yaml", app("root", "apps", |_| {}));
    assert_eq!(changes(&repo), ["remove east"]);
    repo.remove("disabled/east.yaml");
    assert_eq!(changes(&repo), ["remove east"]);
}

#[test]
fn a_suspended_kustomization_that_leaves_git_deletes_nothing() {
    let repo = synced_repo();
    for (is_suspended, change) in [(false, "remove east"), (true, "orphan east")] {
        let source = json!({ "kind": "GitRepository", "name": "flux-system" });
        let kustomization = json!({
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
            "kind": "Kustomization",
            "metadata": { "name": "east", "namespace": "flux-system" },
            "spec": { "path": "./east", "prune": true, "suspend": is_suspended, "sourceRef": source },
        });
        commit(repo.write("apps/east.yaml", format!("{kustomization:#}\n")));
        repo.remove("apps/east.yaml");
        assert_eq!(changes(&repo), [change]);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_helm_release_with_another_name_or_storage_is_installed_anew() {
    let repo = synced_repo();
    repo.remove("apps/east.yaml").remove("east/job.yaml").write("east/templates/job.yaml", named("east"));
    repo.write("east/Chart.yaml", "apiVersion: v2\nname: east\nversion: 1.0.0\n");
    let chart = json!({ "chart": "./east", "sourceRef": { "kind": "GitRepository", "name": "flux-system" } });
    let release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": { "name": "east", "namespace": "team-a" },
        "spec": { "chart": { "spec": chart } },
    });
    commit(repo.write("apps/east.yaml", format!("{release:#}\n")));
    for field in ["releaseName", "storageNamespace"] {
        let mut edited = release.clone();
        edited["spec"][field] = "other".into();
        repo.write("apps/east.yaml", format!("{edited:#}\n"));
        assert_eq!(changes(&repo), ["restart east"]);
    }
}

#[test]
fn a_child_app_that_moves_to_another_parent_restarts_its_jobs_if_the_first_prunes() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    repo.write("one.yaml", app("one", "apps", |_| {})).write("two.yaml", app("two", "more", |_| {}));
    commit(repo.write("more/.gitkeep", ""));
    repo.write("more/east.yaml", repo.read("apps/east.yaml")).remove("apps/east.yaml");
    assert_eq!(changes(&repo), ["restart east"]);
    repo.edit("one.yaml", "\"prune\": true", "\"prune\": false");
    assert_eq!(changes(&repo), NONE);
}

#[test]
fn a_base_branch_that_is_spelt_like_a_version_reaches_the_app_that_tracks_it() {
    let repo = synced_repo();
    commit(repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["targetRevision"] = "v2".into())));
    repo.git("branch v2");
    repo.remove("east/job.yaml").muster("plan --base v2").exits(0).says("removes 1 job");
}

#[test]
fn a_source_on_another_branch_does_not_hide_the_edits_to_the_next() {
    let repo = synced_repo();
    let sources = json!([
        { "repoURL": super::URL, "path": "west", "targetRevision": "stable" },
        { "repoURL": super::URL, "path": "east" },
    ]);
    commit(
        repo.remove("apps/west.yaml").write("apps/east.yaml", app("east", "east", |spec| spec["sources"] = sources)),
    );
    repo.remove("east/job.yaml");
    assert_eq!(changes(&repo), ["remove east"]);
}

#[test]
fn the_base_has_what_an_app_reads_whatever_it_is_called() {
    let repo = synced_repo();
    commit(repo.write("east/a.jsonnet", "{}\n"));
    repo.muster("plan --base main").says("changes no job");
    repo.remove("east/a.jsonnet").muster("plan --base main").says("This merge edits east/a.jsonnet,");
}

#[test]
fn an_app_whose_sync_options_forbid_pruning_removes_nothing() {
    let repo = synced_repo();
    let definition = app("east", "east", |spec| spec["syncPolicy"]["syncOptions"] = json!(["Prune=false"]));
    commit(repo.write("apps/east.yaml", definition));
    repo.remove("east/job.yaml");
    assert_eq!(changes(&repo), ["orphan east"]);
}

/// A Flux Kustomization of the folder `east`.
fn flux_app(prunes: bool, is_suspended: bool) -> String {
    let source = json!({ "kind": "GitRepository", "name": "flux-system" });
    let kustomization = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": { "name": "east", "namespace": "flux-system" },
        "spec": { "path": "./east", "prune": prunes, "suspend": is_suspended, "sourceRef": source },
    });
    format!("{kustomization:#}\n")
}

#[test]
fn a_suspended_kustomization_that_does_not_prune_removes_nothing() {
    let repo = synced_repo();
    commit(repo.write("apps/east.yaml", flux_app(false, true)).write("east/other.yaml", named("other")));
    repo.remove("east/job.yaml");
    assert_eq!(changes(&repo), ["orphan east"]);
}

#[test]
fn a_wrong_type_in_a_definition_is_an_error_and_removes_nothing() {
    let repo = synced_repo();
    for definition in [
        app("east", "east", |spec| spec["syncPolicy"]["automated"]["prune"] = 7.into()),
        app("east", "east", |spec| spec["syncPolicy"]["automated"] = true.into()),
        app("east", "east", |spec| spec["source"]["directory"] = json!({ "recurse": "[" })),
    ] {
        repo.write("apps/east.yaml", definition).muster("plan --base main").exits(1).says("has the wrong type");
        assert_eq!(changes(&repo), NONE);
    }
}

#[test]
fn an_edit_to_a_job_that_flux_only_creates_is_not_applied() {
    let repo = synced_repo();
    let job = annotated(&named("east"), "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent");
    commit(repo.write("apps/east.yaml", flux_app(true, false)).write("east/job.yaml", job));
    repo.edit("east/job.yaml", "replicas: 2", "replicas: 4");
    assert_eq!(changes(&repo), NONE);
    repo.muster("plan --base main").says("Flux does not apply the edits");
}

#[test]
fn another_plugin_may_read_a_file_of_any_name() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["plugin"] = json!({ "name": "cue" })));
    commit(repo.write("east/main.cue", "replicas: 2\n").write(".gitignore", "*.log\n"));
    assert!(!repo.write("east/run.log", "done\n").muster("plan --base main").stdout.contains("This merge edits"));
    repo.write("east/main.cue", "replicas: 4\n").muster("plan --base main").says("This merge edits east/main.cue,");
}

#[test]
fn a_plan_for_a_target_says_that_it_leaves_out_the_rest() {
    let repo = synced_repo();
    repo.remove("west/job.yaml").muster("plan --base main --target east").says("This compares only the target");
}

#[test]
fn the_sync_options_of_an_object_win_over_those_of_its_app() {
    // The app's option, the job's, whether the whole app goes, and what becomes of the job.
    for (of_app, of_job, removes_app, change) in [
        ("Prune=false", "Prune=true", false, "remove east"),
        ("Prune=false", "Prune=confirm", false, "remove east"),
        ("Prune=false", "Validate=false", false, "orphan east"),
        ("Delete=false", "Validate=false", false, "remove east"),
        ("Delete=false", "Validate=false", true, "orphan east"),
        ("Delete=false", "Validate=false, Delete=true", true, "remove east"),
        ("Prune=false", "Validate=false", true, "remove east"),
    ] {
        let repo = synced_repo();
        let definition = app("east", "east", |spec| spec["syncPolicy"]["syncOptions"] = json!([of_app]));
        let job = annotated(&named("east"), &format!("argocd.argoproj.io/sync-options: {of_job}"));
        commit(repo.write("apps/east.yaml", with_finalizer(&definition)).write("east/job.yaml", job));
        repo.remove("east/job.yaml");
        if removes_app {
            repo.remove("apps/east.yaml");
        }
        assert_eq!(changes(&repo), [change], "{of_app} and {of_job}");
    }
}

fn with_finalizer(definition: &str) -> String {
    let finalizer = "\"finalizers\": [\"resources-finalizer.argocd.argoproj.io\"], \"namespace\": \"argocd\"";
    replaced(definition, "\"namespace\": \"argocd\"", finalizer)
}

#[test]
fn a_renamed_job_that_may_not_be_pruned_runs_beside_its_successor() {
    let repo = synced_repo();
    repo.write("muster.toml", "paths = ['east']\nemit = 'jobs'\non-edit = 'replace'");
    repo.write("east/job.yaml", annotated(&named("east"), "argocd.argoproj.io/sync-options: Prune=false"));
    commit(repo.write("apps/east.yaml", app("east", "east", with_plugin)));
    repo.edit("east/job.yaml", "train:1", "train:2");
    assert_eq!(changes(&repo), ["add east"]);
}

#[test]
fn a_deleted_parent_takes_its_children_along_whether_or_not_it_prunes() {
    let repo = synced_repo();
    let root = app("root", "apps", |spec| spec["syncPolicy"]["automated"]["prune"] = false.into());
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    commit(repo.write("root.yaml", with_finalizer(&root)));
    repo.remove("root.yaml").remove("apps/east.yaml").remove("east/job.yaml");
    assert_eq!(changes(&repo), ["remove east"]);
}

#[test]
fn a_hook_runs_again_whenever_another_object_of_its_app_changes() {
    let repo = synced_repo();
    commit(repo.write("east/hook.yaml", annotated(&named("warm-up"), "argocd.argoproj.io/hook: Sync")));
    repo.edit("west/job.yaml", "replicas: 2", "replicas: 4").write("east/README.md", "A note.");
    assert_eq!(changes(&repo), ["update west"]);
    commit(&repo);
    repo.write("east/settings.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n");
    assert_eq!(changes(&repo), ["restart warm-up"]);
    repo.muster("plan --base main").exits(0).says("east runs its hooks at each sync, and the change to ConfigMap");
    commit(&repo);
    repo.remove("east/job.yaml").write("west/east.yaml", named("east"));
    assert_eq!(changes(&repo), ["restart warm-up", "restart east"]);
    commit(&repo);
    repo.edit("east/hook.yaml", "train:1", "train:2")
        .muster("plan --base main")
        .exits(0)
        .says("wait for its next sync");
}

#[test]
fn a_hook_that_is_deleted_only_when_it_fails_or_that_flux_applies_is_left_alone() {
    let hook = annotated(&named("warm-up"), "argocd.argoproj.io/hook: Sync");
    let kept = replaced(&hook, "hook: Sync", "hook: Sync\n    argocd.argoproj.io/hook-delete-policy: HookFailed");
    for (definition, hook) in [(app("east", "east", |_| {}), kept), (flux_app(true, false), hook)] {
        let repo = synced_repo();
        commit(repo.write("apps/east.yaml", definition).write("east/hook.yaml", hook));
        repo.edit("east/job.yaml", "replicas: 2", "replicas: 4");
        assert_eq!(changes(&repo), ["update east"]);
    }
}

#[test]
#[ignore = "needs helm"]
fn an_upgrade_of_a_release_runs_its_upgrade_hooks_and_not_its_install_hooks() {
    let repo = synced_repo();
    repo.remove("east/job.yaml").write("east/Chart.yaml", "apiVersion: v2\nname: east\nversion: 1.0.0\n");
    for event in ["post-install", "pre-upgrade"] {
        repo.write(
            &format!("east/templates/{event}.yaml"),
            annotated(&named(event), &format!("helm.sh/hook: {event}")),
        );
    }
    let chart = json!({ "chart": "./east", "sourceRef": { "kind": "GitRepository", "name": "flux-system" } });
    let release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": { "name": "east", "namespace": "team-a" },
        "spec": { "chart": { "spec": chart }, "values": { "unused": 1 }, "interval": "1m" },
    });
    commit(repo.write("apps/east.yaml", format!("{release:#}\n")));
    repo.edit("apps/east.yaml", "1m", "2m");
    assert_eq!(changes(&repo), NONE);
    repo.edit("apps/east.yaml", "\"unused\": 1", "\"unused\": 2");
    assert_eq!(changes(&repo), ["restart pre-upgrade"]);
}

#[test]
fn the_merge_that_excludes_an_app_or_takes_it_back_is_still_compared_for_it() {
    let repo = synced_repo();
    commit(repo.write("east/other.yaml", named("other")).write("muster.toml", ""));
    repo.write("muster.toml", "exclude = ['apps/east.yaml', 'east']");
    assert_eq!(changes(&repo), NONE);
    repo.remove("east/job.yaml");
    assert_eq!(changes(&repo), ["remove east"]);
    commit(repo.edit("east/other.yaml", "gpu: 1", "gpu: one"));
    repo.muster("plan --base main").exits(0).says("changes no job");
    commit(repo.edit("east/other.yaml", "gpu: one", "gpu: 1"));
    repo.write("muster.toml", "");
    assert_eq!(changes(&repo), NONE);
}

#[test]
fn an_edit_to_an_object_that_flux_only_creates_is_neither_listed_nor_refused() {
    let repo = synced_repo();
    let mark = "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent";
    let settings =
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: team-a\nimmutable: true\ndata: {a: old}\n";
    repo.write("east/settings.yaml", annotated(settings, mark)).write("east/job.yaml", annotated(&named("east"), mark));
    commit(repo.write("apps/east.yaml", flux_app(true, false)));
    repo.edit("east/settings.yaml", "old", "new").edit("east/job.yaml", "train:1", "train:2");
    let plan = repo.muster("plan --base main").exits(0).says("changes no job.").says("ConfigMap team-a/a has `ssa");
    assert!(!plan.stderr.contains("edit-not-applied"), "{plan}");
}

#[test]
fn an_app_above_the_settings_counts_only_if_it_reaches_down_to_them() {
    let repo = synced_repo();
    repo.remove("apps/east.yaml")
        .remove("apps/west.yaml")
        .write("east/muster.toml", "")
        .write("top.yaml", named("top"));
    let muster = |arguments| muster_in(&repo.path("east"), arguments);
    repo.write("apps/top.yaml", app("top", ".", |_| {}));
    muster("check").exits(0).says("Checked 1 job in 1 file");
    muster("render").exits(0);
    repo.write("apps/top.yaml", app("top", ".", |spec| spec["source"]["directory"] = json!({ "recurse": true })));
    muster("targets").says("top");
}

#[test]
fn an_overlay_that_loses_its_last_file_of_a_path_still_prunes_it() {
    let repo = synced_repo();
    repo.write("east/kustomization.yaml", "resources: [job.yaml, ../base]").write("base/job.yaml", named("base"));
    commit(repo.write("base/kustomization.yaml", "resources: [job.yaml]"));
    repo.write("east/kustomization.yaml", "resources: [job.yaml]");
    repo.muster("plan --base main base").says("removes 1 job");
}

#[test]
fn a_definition_that_a_kustomization_lists_and_that_does_not_parse_is_an_error() {
    let repo = synced_repo();
    repo.remove("apps/east.yaml").write("boot/kustomization.yaml", "resources: [east.yaml]\n");
    let head = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: east\n";
    repo.write("boot/east.yaml", format!("{head}spec: [\n")).muster("check").exits(1).says("not valid YAML");
}

#[test]
fn an_app_goes_with_any_app_above_it_though_its_own_file_stays() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    let team = |name: &str| with_finalizer(&app(name, "apps", |_| {}));
    repo.write("root.yaml", app("root", "teams", |_| {})).write("teams/.gitkeep", "");
    commit(repo.write("teams/ml.yaml", team("ml")));
    repo.write("teams/ml.yaml", team("research"));
    assert_eq!(changes(&repo), ["restart east"]);
    repo.remove("teams/ml.yaml");
    assert_eq!(changes(&repo), ["remove east"]);
    repo.write("disabled/ml.yaml", team("ml"));
    assert_eq!(changes(&repo), ["remove east"]);
    repo.edit("root.yaml", "\"prune\": true", "\"prune\": false");
    assert_eq!(changes(&repo), NONE);
}

#[test]
fn a_root_that_applies_itself_prunes_itself_once_its_file_leaves_its_folder() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    let root = with_finalizer(&app("root", "apps", |_| {}));
    commit(repo.write("apps/root.yaml", &root));
    repo.remove("apps/root.yaml").write("apps/self.yaml", &root);
    assert_eq!(changes(&repo), NONE);
    repo.remove("apps/self.yaml").write("root.yaml", &root);
    assert_eq!(changes(&repo), ["remove east"]);
}

/// An ApplicationSet that makes the app `east`. `edit` changes its `spec`.
fn east_set(name: &str, edit: impl FnOnce(&mut serde_json::Value)) -> String {
    let made: serde_json::Value = serde_json::from_str(&app("east", "{{path}}", |_| {})).unwrap();
    let git = json!({ "repoURL": super::URL, "revision": "HEAD", "directories": [{ "path": "eas*" }] });
    let template = json!({ "metadata": { "name": "{{path}}" }, "spec": made["spec"] });
    let mut spec = json!({ "generators": [{ "git": git }], "template": template });
    edit(&mut spec);
    let metadata = json!({ "name": name, "namespace": "argocd" });
    let set =
        json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": metadata, "spec": spec });
    format!("{set:#}\n")
}

#[test]
fn a_deleted_set_takes_its_apps_along_whatever_makes_them_again() {
    let repo = synced_repo();
    let plain = repo.read("apps/east.yaml");
    commit(repo.write("root.yaml", app("root", "apps", |_| {})).write("apps/east.yaml", east_set("runs", |_| {})));
    for successor in [east_set("experiments", |_| {}), plain] {
        repo.write("apps/east.yaml", successor);
        assert_eq!(changes(&repo), ["restart east"]);
    }
    let keeping = east_set("runs", |spec| spec["syncPolicy"] = json!({ "applicationsSync": "create-only" }));
    for (set, change) in [(with_finalizer(&keeping), "orphan east"), (keeping, "remove east")] {
        commit(repo.write("apps/east.yaml", set));
        repo.remove("apps/east.yaml");
        assert_eq!(changes(&repo), [change]);
    }
}

#[test]
#[ignore = "needs helm"]
fn the_first_and_the_last_app_of_a_chart_change_only_their_own_jobs() {
    let repo = synced_repo();
    repo.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    commit(repo.write("chart/templates/job.yaml", named("'{{ .Release.Name }}'")));
    repo.write("apps/run.yaml", with_finalizer(&app("run", "chart", |_| {})));
    assert_eq!(changes(&repo), ["add run"]);
    commit(&repo);
    repo.remove("apps/run.yaml");
    assert_eq!(changes(&repo), ["remove run"]);
}

#[test]
fn pointing_a_generator_at_another_branch_is_named() {
    let repo = synced_repo();
    let tracking = |branch: &str| east_set("runs", |spec| spec["generators"][0]["git"]["revision"] = branch.into());
    commit(repo.write("apps/east.yaml", tracking("HEAD")));
    repo.write("apps/east.yaml", tracking("main")).muster("plan --base main").says("changes no job");
    repo.write("apps/east.yaml", tracking("dev")).muster("plan --base main").says("This merge edits apps/east.yaml,");
}

#[test]
fn a_new_tag_in_the_source_of_what_muster_cannot_build_is_named() {
    let repo = synced_repo();
    let source = |tag: &str| {
        let head = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\n";
        format!("{head}metadata: {{name: jobs}}\nspec: {{url: 'oci://example.com/jobs', ref: {{tag: {tag}}}}}\n")
    };
    let mut remote: serde_json::Value = serde_json::from_str(&flux_app(true, false)).unwrap();
    remote["metadata"]["name"] = "remote".into();
    remote["spec"]["sourceRef"] = json!({ "kind": "OCIRepository", "name": "jobs" });
    commit(repo.write("flux/remote.yaml", format!("{remote:#}\n")).write("flux/source.yaml", source("v1")));
    repo.muster("plan --base main").says("changes no job");
    repo.write("flux/source.yaml", source("v2")).muster("plan --base main").says("This merge edits flux/source.yaml,");
}

#[test]
fn an_app_that_starts_to_prune_is_said_to_delete_what_left_it_earlier() {
    let repo = synced_repo();
    commit(repo.edit("apps/east.yaml", "\"prune\": true", "\"prune\": false"));
    repo.edit("apps/east.yaml", "\"prune\": false", "\"prune\": true");
    repo.muster("plan --base main").exits(0).says("east starts to prune");
}

#[test]
fn an_edit_in_a_folder_of_a_set_whose_apps_muster_cannot_list_is_named() {
    let repo = synced_repo();
    let folders = json!({ "git": { "repoURL": super::URL, "directories": [{ "path": "runs/*" }] } });
    let matrix = json!([{ "matrix": { "generators": [folders, { "clusters": {} }] } }]);
    repo.write("apps/runs.yaml", east_set("runs", |spec| spec["generators"] = matrix));
    commit(repo.write("runs/a/job.yaml", named("a")));
    repo.muster("plan --base main").says("changes no job");
    repo.edit("runs/a/job.yaml", "replicas: 2", "replicas: 40");
    repo.muster("plan --base main").says("This merge edits runs/a/job.yaml,");
    // A folder that goes also changes what the set makes.
    repo.remove("runs/a/job.yaml").muster("plan --base main").says("edits 2 files that could not be checked");
}

#[test]
fn an_app_that_a_parent_takes_up_may_start_its_jobs() {
    let repo = synced_repo();
    repo.write("disabled/east.yaml", repo.read("apps/east.yaml")).remove("apps/east.yaml");
    commit(repo.write("root.yaml", app("root", "apps", |_| {})));
    repo.write("apps/east.yaml", repo.read("disabled/east.yaml")).remove("disabled/east.yaml");
    repo.muster("plan --base main").exits(0).says("A parent app takes up east.");
}

/// A repo whose jobs `a` and `b` are rendered to a folder, which Flux applies as the manual says.
fn rendered_repo() -> Repo {
    let repo = Repo::new();
    repo.write("muster.toml", "paths = ['jobs']\nout = 'rendered'\nemit = 'jobs'");
    repo.write("jobs/a.yaml", named("a")).write("jobs/b.yaml", named("b")).muster("render").exits(0);
    repo.write("flux/sync.yaml", include_str!("../../deploy/flux/sync.yaml")).git("init -q");
    commit(&repo);
    repo
}

#[test]
fn of_two_apps_for_the_output_folder_the_one_that_prunes_counts() {
    let repo = rendered_repo();
    repo.remove("jobs/a.yaml").muster("render").exits(0);
    assert_eq!(changes(&repo), ["remove a"]);
}

#[test]
fn the_jobs_of_the_output_folder_go_with_its_app() {
    let repo = rendered_repo();
    let definition = |name: &str| with_finalizer(&app(name, "rendered", |_| {}));
    commit(repo.remove("flux/sync.yaml").write("app.yaml", definition("jobs")));
    repo.write("app.yaml", definition("training"));
    assert_eq!(changes(&repo), ["restart a", "restart b"]);
    repo.remove("app.yaml");
    assert_eq!(changes(&repo), ["remove a", "remove b"]);
}

#[test]
fn a_change_to_how_the_output_folder_is_applied_is_named() {
    let repo = rendered_repo();
    repo.edit("flux/sync.yaml", "  prune: true", "  namePrefix: x-\n  prune: true");
    repo.muster("plan --base main").says("This merge edits flux/sync.yaml,");
}

#[test]
fn a_parent_keeps_its_last_child_unless_it_may_be_empty() {
    let repo = synced_repo();
    let root = app("root", "team", |spec| spec["syncPolicy"]["automated"]["allowEmpty"] = false.into());
    repo.write("team/east.yaml", with_finalizer(&repo.read("apps/east.yaml"))).remove("apps/east.yaml");
    commit(repo.write("root.yaml", root).write("team/.gitkeep", ""));
    repo.remove("team/east.yaml");
    assert_eq!(changes(&repo), ["orphan east"]);
}

#[test]
fn a_child_that_its_parent_does_not_prune_is_said_to_go_on_syncing() {
    let repo = synced_repo();
    let root = app("root", "apps", |spec| spec["syncPolicy"]["automated"]["prune"] = false.into());
    commit(repo.write("root.yaml", root));
    repo.remove("apps/east.yaml").muster("plan --base main").exits(0).says("east stays on the cluster");
}

#[test]
fn a_parent_of_jobs_that_stops_building_is_an_error() {
    let repo = synced_repo();
    commit(repo.write("root.yaml", app("root", "apps", |_| {})));
    repo.write("apps/notes.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: [\n");
    repo.muster("plan --base main").exits(1).says("build-failed");
}

#[test]
fn a_new_commit_of_a_submodule_that_is_not_checked_out_is_named() {
    let repo = synced_repo();
    repo.write(".gitmodules", "[submodule \"more\"]\npath = more\nurl = https://example.com/more.git\n");
    std::fs::create_dir(repo.path("more")).unwrap();
    let point_at = |digit: &str| repo.git(&format!("update-index --add --cacheinfo 160000,{},more", digit.repeat(40)));
    point_at("1");
    commit(&repo);
    assert!(!repo.muster("plan --base main").stdout.contains("This merge edits"));
    point_at("2");
    repo.muster("plan --base main").says("This merge edits more,");
}

#[test]
fn another_plugin_at_the_top_of_the_repo_may_read_any_file() {
    let repo = synced_repo();
    repo.write("apps/all.yaml", app("all", ".", |spec| spec["source"]["plugin"] = json!({ "name": "helmfile" })));
    commit(repo.write("helmfile.yaml", "releases: []\n"));
    repo.write("helmfile.yaml", "releases: [{name: train}]\n");
    repo.muster("plan --base main").says("This merge edits helmfile.yaml,");
}

#[test]
fn force_with_replace_restarts_a_job_at_each_sync_that_applies_it() {
    let repo = synced_repo();
    let with = |options: &[&str]| app("east", "east", |spec| spec["syncPolicy"]["syncOptions"] = json!(options));
    let forced = "metadata:\n  annotations: {argocd.argoproj.io/sync-options: Force=true}\n";
    repo.write("east/job.yaml", named("east").replacen("metadata:\n", forced, 1));
    commit(repo.write("apps/east.yaml", with(&["Replace=true"])));
    assert_eq!(changes(&repo), NONE);
    repo.write("east/new.yaml", named("new"));
    assert_eq!(changes(&repo), ["restart east", "add new"]);
    repo.write("apps/east.yaml", with(&["Replace=true", "ApplyOutOfSyncOnly=true"]));
    assert_eq!(changes(&repo), ["add new"]);
    repo.edit("east/job.yaml", "train:1", "train:2");
    assert_eq!(changes(&repo), ["restart east", "add new"]);
}

#[test]
fn a_missing_path_under_apps_is_refused_unless_the_merge_removes_it() {
    let repo = synced_repo();
    repo.write("muster.toml", "[env.a]\napps = ['apps/eats.yaml']")
        .muster("check")
        .says("apps/eats.yaml, which does not");
    commit(repo.write("muster.toml", "[env.a]\napps = ['apps/east.yaml']"));
    repo.remove("apps/east.yaml");
    assert_eq!(changes(&repo), ["orphan east"]);
}

#[test]
fn an_app_that_skips_reconciling_is_not_reached() {
    let repo = synced_repo();
    let mark = r#""metadata": { "annotations": { "argocd.argoproj.io/skip-reconcile": "true" },"#;
    repo.edit("apps/east.yaml", "\"metadata\": {", mark).remove("east/job.yaml");
    assert_eq!(changes(&repo), ["remove east"]);
    commit(repo.write("east/job.yaml", named("east")));
    assert_eq!(changes(repo.remove("east/job.yaml")), NONE);
    repo.muster("plan --base main").says("east has `skip-reconcile`");
}

#[test]
fn a_removed_hook_that_is_no_job_is_not_pruned() {
    let repo = synced_repo();
    let metadata = json!({ "name": "scratch", "annotations": { "argocd.argoproj.io/hook": "PreSync" } });
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let claim = json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec });
    commit(repo.write("east/claim.json", claim.to_string()));
    let plan = repo.remove("east/claim.json").muster("plan --base main --format json").json();
    assert_eq!(plan["base"]["objects"], json!([]));
}

#[test]
fn a_set_goes_only_if_its_parent_prunes() {
    let repo = synced_repo();
    for (prunes, change) in [(true, "remove east"), (false, "orphan east")] {
        repo.write("root.yaml", app("root", "apps", |spec| spec["syncPolicy"]["automated"]["prune"] = prunes.into()));
        commit(repo.write("apps/east.yaml", east_set("runs", |_| {})));
        repo.remove("apps/east.yaml");
        assert_eq!(changes(&repo), [change]);
    }
}

#[test]
fn a_set_that_only_creates_does_not_pass_on_an_edit_to_its_template() {
    let repo = synced_repo();
    let set = east_set("runs", |spec| spec["syncPolicy"] = json!({ "applicationsSync": "create-only" }));
    let job = repo.read("east/job.yaml").replace("  namespace: team-a\n", "");
    commit(repo.write("apps/east.yaml", set).write("east/job.yaml", job));
    repo.edit("apps/east.yaml", "team-a", "team-b");
    assert_eq!(changes(&repo), NONE);
    repo.muster("plan --base main").says("east is made by a set with `create-only`");
}

/// A FluxInstance that syncs the folder `clusters/NAME`.
fn flux_instance(name: &str) -> String {
    let path = format!("clusters/{name}");
    let sync = json!({ "kind": "GitRepository", "url": super::URL, "ref": "refs/heads/main", "path": path });
    let header = "apiVersion: fluxcd.controlplane.io/v1\nkind: FluxInstance";
    format!("{header}\nmetadata: {{name: flux, namespace: flux-system}}\nspec:\n  sync: {sync}\n")
}

#[test]
fn a_flux_instance_applies_and_prunes_its_path() {
    let repo = Repo::new();
    for name in ["east", "west"] {
        repo.write(&format!("setup/{name}.yaml"), flux_instance(name));
        repo.write(&format!("clusters/{name}/kept.yaml"), named("kept"));
    }
    repo.git("init -q");
    commit(repo.write("clusters/east/old.yaml", named("old")));
    repo.muster("targets").says("clusters/east/flux-system").says("clusters/west/flux-system");
    repo.remove("clusters/east/old.yaml");
    assert_eq!(changes(&repo), ["remove old"]);
    repo.muster("plan --base main").says("applied by Flux");
}

#[test]
fn the_labels_that_an_app_gives_its_namespace_count_for_pod_security() {
    let repo = synced_repo();
    for (option, is_refused) in [("CreateNamespace=true", true), ("CreateNamespace=false", false)] {
        let east = app("east", "east", |spec| {
            let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
            spec["syncPolicy"]["managedNamespaceMetadata"] = json!({ "labels": labels });
            spec["syncPolicy"]["syncOptions"] = json!([option]);
        });
        let found = repo.write("apps/east.yaml", east).findings("");
        assert_eq!(found.iter().any(|rule| rule == "pod-security"), is_refused, "{option}");
    }
}

#[test]
fn a_removed_app_with_the_plugin_removes_its_jobs_and_adds_none() {
    for job in [named("east"), replaced(&named("east"), "  namespace: team-a\n", "")] {
        let repo = synced_repo();
        repo.write("muster.toml", "paths = ['east']\nemit = 'jobs'").write("east/job.yaml", job);
        commit(repo.write("apps/east.yaml", with_finalizer(&app("east", "east", with_plugin))));
        repo.remove("apps/east.yaml");
        assert_eq!(changes(&repo), ["remove east"]);
    }
}

#[test]
#[ignore = "needs kustomize"]
fn a_job_whose_variables_become_unknown_is_not_added_under_a_stand_in() {
    let repo = Repo::new();
    let spec = json!({
        "path": "jobs",
        "prune": true,
        "sourceRef": { "kind": "GitRepository", "name": "flux-system" },
        "postBuild": { "substituteFrom": [{ "kind": "ConfigMap", "name": "vars" }] },
    });
    let header = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization";
    let sync = format!("{header}\nmetadata: {{name: jobs, namespace: flux-system}}\nspec: {spec}\n");
    let vars = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: vars, namespace: flux-system}\ndata: {RUN: one}\n";
    repo.write("cluster/sync.yaml", sync).write("cluster/vars.yaml", vars).write("jobs/a.yaml", named("a-${RUN}"));
    repo.git("init -q");
    commit(&repo);
    repo.remove("cluster/vars.yaml");
    assert_eq!(changes(&repo), NONE);
    repo.muster("plan --base main").says("cluster/vars.yaml, which could not be checked");
}

#[test]
fn an_edit_to_a_field_that_the_app_ignores_is_named() {
    let lists = [
        ("jsonPointers", "/spec/tfReplicaSpecs/Worker/template/spec/containers/0/image"),
        ("jqPathExpressions", ".spec.tfReplicaSpecs.Worker.template.spec.containers[]?.image"),
    ];
    for (key, path) in lists {
        let repo = synced_repo();
        let mut rule = json!({ "group": "kubeflow.org", "kind": "TFJob" });
        rule[key] = json!([path]);
        commit(repo.write("apps/east.yaml", app("east", "east", |spec| spec["ignoreDifferences"] = json!([rule]))));
        repo.edit("east/job.yaml", "replicas: 2", "replicas: 3");
        assert!(!repo.muster("plan --base main").stdout.contains("under `ignoreDifferences`"));
        repo.edit("east/job.yaml", "train:1", "train:2");
        repo.muster("plan --base main").says("image` of TFJob team-a/east under `ignoreDifferences`");
    }
}

#[test]
fn a_parent_that_tracks_another_branch_keeps_its_children_as_they_were() {
    let repo = synced_repo();
    repo.write("root.yaml", app("root", "apps", |spec| spec["source"]["targetRevision"] = "stable".into()));
    commit(repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml"))));
    repo.remove("apps/east.yaml");
    assert_eq!(changes(&repo), NONE);
    repo.muster("plan --base main").exits(0).says("root tracks the branch stable, so the edits to the apps");
    repo.write("apps/west.yaml", app("west", "west", |spec| spec["destination"]["namespace"] = "team-b".into()));
    assert_eq!(changes(&repo), NONE);
    repo.write("moved/east.yaml", app("east", "east", |_| {})).muster("plan --base main").exits(0).says("no job");
    // Each child still follows this branch itself.
    repo.remove("apps/west.yaml").remove("west/job.yaml").edit("east/job.yaml", "replicas: 2", "replicas: 4");
    assert_eq!(changes(&repo), ["remove west", "update east"]);
}

#[test]
fn a_generator_that_reads_another_branch_keeps_its_apps() {
    let repo = synced_repo();
    let set = east_set("runs", |spec| spec["generators"][0]["git"]["revision"] = "stable".into());
    commit(repo.write("apps/east.yaml", set).write("eastern/job.yaml", named("eastern")));
    repo.write("easter/job.yaml", named("easter"));
    repo.muster("plan --base main").exits(0).says("a set that reads another revision");
    let plan = repo.muster("plan --base main --format json").json();
    let synced = plan["base"]["changes"].as_array().unwrap().iter().filter(|it| it["appliedBy"] == "argocd");
    assert_eq!(synced.map(|it| it["action"].as_str().unwrap()).collect::<Vec<_>>(), ["leave"; 3]);
}

#[test]
fn a_deleted_flux_instance_leaves_its_jobs_and_one_that_loses_its_sync_does_not() {
    let repo = Repo::new();
    repo.write("setup/flux.yaml", flux_instance("east")).write("clusters/east/job.yaml", named("east"));
    repo.git("init -q");
    commit(repo.write("clusters/east/other.yaml", named("other")));
    repo.remove("setup/flux.yaml");
    assert_eq!(changes(&repo), ["orphan east", "orphan other"]);
    repo.write("setup/flux.yaml", replaced(&flux_instance("east"), "sync:", "cluster:"));
    assert_eq!(changes(&repo), ["remove east", "remove other"]);
    repo.remove("setup/flux.yaml").remove("clusters/east/other.yaml");
    assert!(changes(&repo).contains(&"remove other".into()));
}

#[test]
#[ignore = "needs helm"]
fn new_values_upgrade_a_release_with_the_chart_that_flux_has_packaged() {
    let repo = synced_repo();
    repo.remove("east/job.yaml").write("east/Chart.yaml", "apiVersion: v2\nname: east\nversion: 1.0.0\n");
    repo.write("east/templates/a.yaml", replaced(&named("a"), "replicas: 2", "replicas: {{ .Values.count }}"));
    repo.write("east/templates/b.yaml", replaced(&named("b"), "train:1", "train:{{ .Values.tag }}"));
    let source = json!({ "kind": "GitRepository", "name": "flux-system" });
    let chart = json!({ "chart": "./east", "sourceRef": source, "valuesFiles": ["values.yaml"] });
    let release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": { "name": "east", "namespace": "team-a" },
        "spec": { "chart": { "spec": chart }, "values": { "count": 2 }, "interval": "1m" },
    });
    commit(repo.write("apps/east.yaml", format!("{release:#}\n")).write("values.yaml", "tag: 1"));
    repo.write("values.yaml", "tag: 2");
    assert_eq!(changes(&repo), NONE);
    repo.write("values.yaml", "tag: 1").remove("east/templates/b.yaml");
    repo.edit("apps/east.yaml", "\"count\": 2", "\"count\": 3");
    assert_eq!(changes(&repo), ["update a"]);
    repo.muster("plan --base main").says("east stays at the version 1.0.0 of its chart");
    // The interval is a part of the HelmChart, so Flux packages the chart again.
    assert_eq!(changes(repo.edit("apps/east.yaml", "1m", "2m")), ["remove b", "update a"]);
    let plan = repo.edit("apps/east.yaml", "\"count\": 3", "\"count\": 2").muster("plan --base main");
    assert!(!plan.says("removes 1 job").stdout.contains("next upgrade"));
    repo.edit("apps/east.yaml", "\"count\": 2", "\"count\": 3");
    repo.edit("apps/east.yaml", "2m", "1m").edit("east/Chart.yaml", "1.0.0", "1.0.1");
    assert_eq!(changes(&repo), ["remove b", "update a"]);
}

#[test]
fn a_generator_whose_revision_is_filled_in_may_read_this_branch() {
    let repo = synced_repo();
    let set = east_set("runs", |spec| {
        let mut git = spec["generators"][0].take();
        git["git"]["revision"] = "{{branch}}".into();
        let branches = json!({ "list": { "elements": [{ "branch": "main" }] } });
        spec["generators"][0] = json!({ "matrix": { "generators": [branches, git] } });
    });
    commit(repo.write("apps/east.yaml", set).write("eastern/job.yaml", named("eastern")));
    repo.write("easter/job.yaml", named("easter")).git("rm -rq eastern");
    assert_eq!(changes(&repo), ["remove eastern", "add easter"]);
}

#[test]
fn an_edited_variable_reaches_a_kustomization_that_tracks_another_branch() {
    let repo = synced_repo();
    let mut parent: serde_json::Value = serde_json::from_str(&flux_app(true, false)).unwrap();
    parent["spec"]["sourceRef"]["name"] = "stable".into();
    parent["spec"]["postBuild"] = json!({ "substituteFrom": [{ "kind": "ConfigMap", "name": "vars" }] });
    let metadata = |name: &str| json!({ "name": name, "namespace": "flux-system" });
    let source = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "GitRepository",
        "metadata": metadata("stable"),
        "spec": { "url": super::URL, "ref": { "branch": "stable" }, "interval": "1m" },
    });
    let data = json!({ "TAG": "old", "FOLDER": "one" });
    let variables = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("vars"), "data": data });
    repo.write("apps/east.yaml", format!("{parent:#}\n")).write("apps/source.yaml", format!("{source:#}\n"));
    repo.write("apps/vars.yaml", format!("{variables:#}\n")).edit("east/job.yaml", "train:1", "train:${TAG}");
    let child = replaced(&flux_app(true, false), "./east", "./${FOLDER}").replace("east", "child");
    commit(
        repo.write("east/child.yaml", child).write("one/job.yaml", named("one")).write("two/job.yaml", named("two")),
    );
    assert_eq!(changes(repo.edit("apps/vars.yaml", "one", "two")), ["remove one", "add two"]);
    assert_eq!(
        changes(repo.edit("apps/vars.yaml", "two", "one").edit("apps/vars.yaml", "old", "new")),
        ["update east"]
    );
    repo.muster("plan --base main").says("This merge edits apps/vars.yaml,");
}

#[test]
fn a_merge_reaches_the_source_on_its_branch_however_the_address_is_spelt() {
    let repo = synced_repo();
    let stable = json!({ "repoURL": super::URL, "path": "common", "targetRevision": "stable" });
    let own = json!({ "repoURL": super::URL.trim_end_matches(".git"), "path": "east", "targetRevision": "main" });
    repo.write("apps/east.yaml", app("east", "east", |spec| spec["sources"] = json!([stable, own])));
    commit(repo.write("common/job.yaml", named("common")));
    assert_eq!(changes(repo.remove("east/job.yaml")), ["remove east"]);
}

/// A repo whose release has the jobs `a` and `b`, from a HelmChart named `first`.
fn repo_with_helm_chart() -> Repo {
    let repo = synced_repo();
    repo.remove("east/job.yaml").write("east/Chart.yaml", "apiVersion: v2\nname: east\nversion: 1.0.0\n");
    repo.write("east/templates/a.yaml", named("a")).write("east/templates/b.yaml", named("b"));
    let chart = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "HelmChart",
        "metadata": { "name": "first", "namespace": "team-a" },
        "spec": { "chart": "./east", "sourceRef": { "kind": "GitRepository", "name": "flux-system" }, "interval": "1m" },
    });
    let release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": { "name": "east", "namespace": "team-a" },
        "spec": { "chartRef": { "kind": "HelmChart", "name": "first" }, "interval": "1m" },
    });
    commit(repo.write("apps/east.yaml", format!("{chart:#}\n---\n{release:#}\n")));
    repo
}

#[test]
#[ignore = "needs helm"]
fn another_helm_chart_packages_the_edited_files_for_the_next_upgrade() {
    let repo = repo_with_helm_chart();
    assert_eq!(changes(repo.remove("east/templates/b.yaml")), NONE);
    repo.write("apps/east.yaml", repo.read("apps/east.yaml").replace("first", "second"));
    assert_eq!(changes(&repo), ["remove b"]);
    let waits = |repo: &Repo| repo.muster("plan --base main").stdout.contains("wait for its next upgrade");
    assert!(waits(&repo));
    assert!(!waits(repo.edit("east/Chart.yaml", "1.0.0", "1.0.1")));
    repo.edit("east/Chart.yaml", "1.0.1", "1.0.0");
    assert!(!waits(repo.edit("apps/east.yaml", "\"chartRef\"", r#""values": {"a": 1}, "chartRef""#)));
}

#[test]
#[ignore = "needs helm"]
fn a_new_version_may_apply_an_earlier_edit_to_a_dependency() {
    let repo = repo_with_helm_chart();
    let dependencies = "dependencies: [{name: lib, version: 2.0.0, repository: 'file://../lib'}]\n";
    repo.write("east/Chart.yaml", repo.read("east/Chart.yaml").replace("1.0.0", "1.0.1") + dependencies);
    repo.write("lib/Chart.yaml", "apiVersion: v2\nname: lib\nversion: 2.0.0\n").write("muster.toml", "");
    commit(repo.write("lib/templates/c.yaml", named("c")).write("lib/templates/d.yaml", named("d")));
    commit(repo.remove("lib/templates/d.yaml"));
    repo.edit("east/Chart.yaml", "1.0.1", "1.0.2");
    for folder in ["", "east", "lib"] {
        muster_in(&repo.path(folder), "plan --base main").says("may still run its chart");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_version_that_is_only_respelt_applies_no_earlier_edit() {
    let repo = repo_with_helm_chart();
    commit(repo.remove("east/templates/b.yaml"));
    commit(repo.edit("east/Chart.yaml", "1.0.0", "'1.0.0' # A note."));
    repo.edit("east/Chart.yaml", "1.0.0", "1.0.1").muster("plan --base main").says("may still run its chart");
    commit(repo.edit("east/Chart.yaml", "'1.0.1'", "1.10"));
    repo.edit("east/Chart.yaml", "1.10", "1.11").muster("plan --base main").says("changes no job");
}

#[test]
#[ignore = "needs helm"]
fn a_new_version_is_unchecked_if_it_may_apply_earlier_edits() {
    let repo = repo_with_helm_chart();
    commit(repo.write("east/README.md", "A note.").write("west/other.yaml", named("other")));
    repo.edit("east/Chart.yaml", "1.0.0", "1.0.1").muster("plan --base main").says("changes no job");
    commit(&repo);
    commit(repo.remove("east/templates/b.yaml"));
    repo.muster("plan --base main").says("changes no job");
    let plan = repo.edit("east/Chart.yaml", "1.0.1", "1.0.2").muster("plan --base main").exits(0);
    let plan = plan.says("This merge edits east/Chart.yaml,").stdout;
    assert!(!plan.contains("changes no job"), "{plan}");
    let earlier = plan.split("`--base ").nth(1).unwrap().split('`').next().unwrap();
    repo.muster(&format!("plan --base {earlier}")).says("removes 1 job");
    repo.edit("east/templates/a.yaml", "train:1", "train:2").muster("plan --base main").says("may still run its chart");

    repo.git("clone -q --depth 1 --no-local . shallow");
    repo.git(&format!("-C shallow remote set-url origin {}", super::URL));
    repo.edit("shallow/east/Chart.yaml", "1.0.1", "1.0.2");
    muster_in(&repo.path("shallow"), "plan --base main").says("could not be checked").says("the full history");
}

#[test]
#[ignore = "needs helm"]
fn new_values_are_unchecked_if_flux_may_lack_earlier_edits_to_the_chart() {
    let repo = repo_with_helm_chart();
    repo.edit("east/templates/a.yaml", "train:1", "train:{{ .Values.a }}").edit("east/Chart.yaml", "1.0.0", "1.0.1");
    repo.edit("east/templates/b.yaml", "train:1", "train:{{ .Values.b }}");
    commit(repo.edit("apps/east.yaml", "\"chartRef\"", "\"values\": {\"a\": 1, \"b\": 1}, \"chartRef\""));
    let is_doubted = |plan: String| plan.contains("may still run");
    assert!(!is_doubted(repo.edit("apps/east.yaml", "\"a\": 1", "\"a\": 2").muster("plan --base main").stdout));
    commit(repo.edit("east/templates/a.yaml", "{{ .Values.a }}", "2"));
    repo.edit("apps/east.yaml", "\"chartRef\"", "\"timeout\": \"9m\", \"chartRef\"");
    repo.muster("plan --base main").says("changes no job");
    let plan = repo.edit("apps/east.yaml", "\"a\": 2", "\"a\": 3").muster("plan --base main").exits(0);
    let plan = plan.says("This merge edits apps/east.yaml,").stdout;
    assert!(!plan.contains("changes no job"), "{plan}");
    let earlier = plan.split("`--base ").nth(1).unwrap().split('`').next().unwrap();
    repo.muster(&format!("plan --base {earlier}")).says("example.com/train:3");

    repo.git("clone -q --depth 1 --no-local . shallow");
    repo.git(&format!("-C shallow remote set-url origin {}", super::URL));
    let plan_after =
        |old, new| muster_in(&repo.edit("shallow/apps/east.yaml", old, new).path("shallow"), "plan --base main");
    assert!(is_doubted(plan_after("\"a\": 2", "\"a\": 3").stdout));
    assert!(!is_doubted(plan_after("\"b\": 1", "\"b\": 2").stdout));
}

#[test]
#[ignore = "needs helm"]
fn a_new_version_may_apply_an_earlier_edit_to_a_values_file() {
    for is_removed in [false, true] {
        let repo = repo_with_helm_chart();
        let files = r#""valuesFiles": ["east/../site.yaml"], "ignoreMissingValuesFiles": true, "chart""#;
        repo.edit("apps/east.yaml", "\"chart\"", files).write("site.yaml", "a: 1");
        commit(repo.edit("east/Chart.yaml", "1.0.0", "1.0.1"));
        // The file that lists them is no part of the chart.
        commit(repo.edit("apps/east.yaml", "\"chartRef\"", r#""timeout": "9m", "chartRef""#));
        repo.edit("east/Chart.yaml", "1.0.1", "1.0.2").muster("plan --base main").says("changes no job");
        commit(&repo);
        commit(if is_removed { repo.remove("site.yaml") } else { repo.write("site.yaml", "a: 2") });
        repo.edit("east/Chart.yaml", "1.0.2", "1.0.3").muster("plan --base main").says("may still run its chart");
    }
}

#[test]
#[ignore = "needs helm"]
fn an_edit_beside_the_values_upgrades_no_release() {
    let repo = repo_with_helm_chart();
    let values = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: v, namespace: team-a}\n\
        data: {other: one, values.yaml: 'a: 1 # A note.'}\n---\n";
    repo.edit("apps/east.yaml", "\"chartRef\"", r#""valuesFrom": [{"kind": "ConfigMap", "name": "v"}], "chartRef""#);
    commit(repo.write("apps/east.yaml", values.to_owned() + &repo.read("apps/east.yaml")));
    commit(repo.remove("east/templates/b.yaml"));
    repo.edit("apps/east.yaml", "other: one", "other: two").edit("apps/east.yaml", "A note", "Another note");
    repo.muster("plan --base main").says("changes no job");
    repo.edit("apps/east.yaml", "a: 1", "a: 2").muster("plan --base main").says("may still run its chart");
}

#[test]
#[ignore = "needs helm"]
fn an_earlier_edit_to_a_data_file_counts_only_if_a_template_may_read_it() {
    for (tag, answer) in [("1", "changes no job"), ("{{ .Files.Get `ci/tag` }}", "may still run its chart")] {
        let repo = repo_with_helm_chart();
        repo.edit("east/templates/a.yaml", "train:1", &format!("train:{tag}")).write("east/ci/tag", "1");
        commit(repo.edit("east/Chart.yaml", "1.0.0", "1.0.1"));
        commit(repo.write("east/ci/tag", "2"));
        repo.edit("apps/east.yaml", "\"chartRef\"", r#""values": {"a": 1}, "chartRef""#);
        repo.muster("plan --base main").says(answer);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_new_version_may_apply_an_earlier_edit_in_a_submodule() {
    let (repo, library) = (repo_with_helm_chart(), Repo::new());
    library.write("lib/Chart.yaml", "apiVersion: v2\nname: lib\nversion: 2.0.0\n").git("init -q");
    commit(library.write("lib/templates/c.yaml", named("c")));
    repo.git(&format!("-c protocol.file.allow=always submodule -q add {} sub", library.root().display()));
    let dependencies = "dependencies: [{name: lib, version: 2.0.0, repository: 'file://../sub/lib'}]\n";
    commit(repo.write("east/Chart.yaml", repo.read("east/Chart.yaml").replace("1.0.0", "1.0.1") + dependencies));
    repo.edit("east/Chart.yaml", "1.0.1", "1.0.2").muster("plan --base main").says("changes no job");
    commit(&repo);
    repo.edit("sub/lib/templates/c.yaml", "train:1", "train:2").git("-C sub commit -qam next");
    commit(&repo);
    repo.edit("east/Chart.yaml", "1.0.2", "1.0.3").muster("plan --base main").says("may still run its chart");
}

#[test]
#[ignore = "needs helm"]
fn new_values_are_unchecked_if_an_archive_was_replaced_under_its_version() {
    let (repo, source) = (repo_with_helm_chart(), repo_with_helm_chart());
    repo.edit("apps/east.yaml", "./east", "./chart.tgz");
    repo.edit("apps/east.yaml", "\"chartRef\"", r#""values": {"a": 1}, "chartRef""#);
    for (tag, version, answer) in
        [(1, 1, "changes no job"), (2, 1, "may still run its chart"), (3, 2, "changes no job")]
    {
        source.write("east/templates/a.yaml", replaced(&named("a"), "train:1", &format!("train:{tag}")));
        source.write("east/Chart.yaml", format!("apiVersion: v2\nname: east\nversion: {version}.0.0\n"));
        let mut helm = std::process::Command::new("helm");
        crate::support::Run::of(helm.arg("package").arg(source.path("east")).current_dir(repo.root()), "").exits(0);
        std::fs::rename(repo.path(&format!("east-{version}.0.0.tgz")), repo.path("chart.tgz")).unwrap();
        commit(&repo);
        repo.edit("apps/east.yaml", &format!("\"a\": {tag}"), &format!("\"a\": {}", tag + 1));
        repo.muster("plan --base main").says(answer);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_merge_that_mends_a_chart_is_not_blamed_for_the_old_text() {
    let repo = repo_with_helm_chart();
    commit(repo.write("east/values.yaml", "a: ["));
    repo.write("east/values.yaml", "a: []").muster("plan --base main --allow base-not-built").exits(0);
}

#[test]
fn a_child_that_another_parent_takes_over_gets_its_new_spec() {
    for has_top in [false, true] {
        let repo = synced_repo();
        let on_stable = app("old", "apps", |spec| spec["source"]["targetRevision"] = "stable".into());
        repo.write("roots/old.yaml", on_stable).write("roots/new.yaml", app("new", "more", |_| {}));
        if has_top {
            repo.write("top.yaml", app("top", "roots", |_| {}));
        }
        commit(repo.write("more/north.yaml", app("north", "north", |_| {})).write("north/job.yaml", named("north")));
        repo.remove("apps/east.yaml").write("more/east.yaml", app("east", "east", |_| {}));
        assert_eq!(changes(&repo), NONE);
        repo.write("more/east.yaml", app("east", "south", |_| {})).write("south/job.yaml", named("south"));
        assert_eq!(changes(&repo), ["remove east", "add south"]);
    }
}

#[test]
fn a_flux_instance_that_moves_and_loses_its_sync_removes_its_jobs() {
    let repo = Repo::new();
    repo.write("setup/east.yaml", flux_instance("east")).write("setup/west.yaml", flux_instance("west"));
    repo.write("clusters/west/job.yaml", named("west")).git("init -q");
    commit(repo.write("clusters/east/job.yaml", named("east")));
    assert_eq!(changes(repo.remove("setup/east.yaml")), ["orphan east"]);
    repo.write("moved/flux.yaml", replaced(&flux_instance("east"), "sync:", "cluster:"));
    assert_eq!(changes(&repo), ["remove east"]);
}

#[test]
#[ignore = "needs helm"]
fn a_chart_is_packaged_again_when_it_moves_to_another_kustomization() {
    let inline =
        json!({ "spec": { "chart": "./east", "sourceRef": { "kind": "GitRepository", "name": "flux-system" } } });
    for has_helm_chart in [false, true] {
        let repo = repo_with_helm_chart();
        let both = repo.read("apps/east.yaml");
        let (chart, release) = both.split_once("---\n").unwrap();
        let moved = if has_helm_chart {
            repo.write("one/release.yaml", release);
            chart.to_owned()
        } else {
            let mut release: serde_json::Value = serde_json::from_str(release).unwrap();
            release["spec"] = json!({ "chart": inline, "interval": "1m" });
            format!("{release:#}\n")
        };
        for name in ["one", "two"] {
            repo.write(&format!("apps/{name}.yaml"), flux_app(true, false).replace("east", name));
            repo.write(&format!("{name}/kept.yaml"), named(name));
        }
        commit(repo.remove("apps/east.yaml").write("one/moved.yaml", &moved));
        repo.remove("east/templates/b.yaml").remove("one/moved.yaml").write("one/renamed.yaml", &moved);
        assert_eq!(changes(&repo), NONE);
        repo.remove("one/renamed.yaml").write("two/moved.yaml", &moved);
        let expected: &[&str] = if has_helm_chart { &["remove b"] } else { &["restart a", "remove b"] };
        assert_eq!(changes(&repo), expected);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_merge_is_not_blamed_for_a_job_that_it_mends_in_a_chart_that_flux_keeps() {
    let repo = repo_with_helm_chart();
    repo.edit("east/templates/b.yaml", "replicas: 2", "replicas: {{ .Values.count | default 2 }}");
    commit(repo.edit("east/templates/a.yaml", "replicas: 2", "replicas: -2"));
    repo.edit("east/templates/a.yaml", "replicas: -2", "replicas: 2");
    let plan = repo.muster("plan --base main").exits(0).says("stays at the version 1.0.0").to_string();
    assert!(!plan.contains("replicas: -2"), "{plan}");
    repo.edit("apps/east.yaml", "\"chartRef\"", "\"values\": {\"count\": 3}, \"chartRef\"");
    repo.muster("plan --base main").exits(0).says("this line is the base's");
    repo.edit("apps/east.yaml", "\"count\": 3", "\"count\": -3").muster("plan --base main").exits(1);
}

#[test]
fn a_merge_is_blamed_only_for_what_it_breaks_in_a_child_whose_definition_stays() {
    let repo = synced_repo();
    repo.write("root.yaml", app("root", "apps", |spec| spec["source"]["targetRevision"] = "stable".into()));
    commit(repo.write("apps/east.yaml", app("east", "eats", |_| {})));
    repo.write("apps/east.yaml", app("east", "east", |_| {}));
    let plan = repo.muster("plan --base main").exits(0).says("root tracks the branch stable").to_string();
    assert!(!plan.contains("eats"), "{plan}");
    commit(&repo);
    // The child keeps its old path, which this merge takes away.
    repo.write("apps/east.yaml", app("east", "north", |_| {})).git("mv east north");
    repo.muster("plan --base main").exits(1).says("build-failed");
}

#[test]
fn an_app_that_gets_another_cluster_frees_nothing_on_the_old_one() {
    let repo = synced_repo();
    let class = json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": "high" }, "value": 9 });
    let west = with_finalizer(&repo.read("apps/west.yaml"));
    repo.write("root.yaml", app("root", "apps", |spec| spec["source"]["directory"] = json!({ "recurse": true })));
    repo.write("apps/a/east.yaml", repo.read("apps/east.yaml")).write("apps/a/west.yaml", &west);
    repo.remove("apps/east.yaml").remove("apps/west.yaml").write("apps/b/.gitkeep", "");
    repo.write("muster.toml", "[env.a]\napps = ['apps/a']\nsnapshot = 'cluster.json'\n[env.b]\napps = ['apps/b']");
    commit(repo.write("west/class.json", class.to_string()).write("cluster.json", list([gpu_node("n", 8), class])));
    repo.edit("east/job.yaml", "          containers:", "          priorityClassName: high\n          containers:");
    repo.remove("apps/a/west.yaml").muster("plan --base main").says("unknown-priority-class");
    let plan = repo.write("apps/b/west.yaml", replaced(&west, "\"gpu\"", "\"other\"")).muster("plan --base main");
    assert!(!plan.stderr.contains("unknown-priority-class"), "{plan}");
    assert!(changes(&repo).contains(&"orphan west".into()));
}

#[test]
fn a_parent_that_leaves_git_and_stays_on_the_cluster_still_prunes_a_child() {
    let repo = synced_repo();
    repo.write("apps/east.yaml", with_finalizer(&repo.read("apps/east.yaml")));
    commit(repo.write("root.yaml", app("root", "apps", |_| {})));
    assert_eq!(changes(repo.remove("root.yaml").remove("apps/east.yaml")), ["remove east"]);
}

#[test]
fn an_app_that_is_resumed_is_unchecked() {
    let source = |is_suspended: bool| {
        let source = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": { "name": "flux-system", "namespace": "flux-system" },
            "spec": { "url": super::URL, "interval": "1m", "suspend": is_suspended },
        });
        format!("{}---\n{source:#}\n", flux_app(true, false))
    };
    let plain = app("east", "east", |_| {});
    let mut skipped: serde_json::Value = serde_json::from_str(&plain).unwrap();
    skipped["metadata"]["annotations"] = json!({ "argocd.argoproj.io/skip-reconcile": "true" });
    let pairs =
        [[flux_app(true, false), flux_app(true, true)], [source(false), source(true)], [plain, format!("{skipped:#}")]];
    for [active, paused] in pairs {
        let repo = synced_repo();
        commit(repo.write("apps/east.yaml", &active));
        repo.write("apps/east.yaml", paused).muster("plan --base main").says("changes no job");
        commit(&repo);
        commit(repo.edit("east/job.yaml", "train:1", "train:2"));
        let plan = repo.write("apps/east.yaml", active).muster("plan --base main").says("east is resumed");
        assert!(!plan.stdout.contains("changes no job"), "{plan}");
        repo.muster("plan --base main~2").says("example.com/train:2");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_new_version_may_apply_an_earlier_edit_to_what_the_source_ignores() {
    for (file, pattern, answer) in [
        (".sourceignore", "b.yaml", "may still run its chart"),
        ("east/.sourceignore", "b.yaml", "may still run its chart"),
        (".sourceignore", "docs/", "changes no job"),
    ] {
        let repo = repo_with_helm_chart();
        commit(repo.write(file, pattern));
        repo.edit("east/Chart.yaml", "1.0.0", "1.0.1").muster("plan --base main").says(answer);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_chart_is_not_taken_for_edited_from_inside_its_folder() {
    let repo = repo_with_helm_chart();
    for folder in ["east", "east/templates"] {
        let plan = muster_in(&repo.path(folder), "plan --base main").says("changes no job");
        assert!(!plan.stdout.contains("stays at the version"), "{plan}");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn an_ignored_file_of_a_generator_serves_both_sides() {
    let repo = Repo::new();
    repo.write("k/kustomization.yaml", "resources: [job.yaml]\nconfigMapGenerator: [{name: s, envs: [own/.env]}]");
    repo.write("k/job.yaml", named("a")).write("k/own/.env", "A=1").write(".gitignore", ".env").git("init -q");
    commit(repo.write("muster.toml", "sources = [{kustomize = 'k'}]"));
    repo.muster("plan --base main").exits(0).says("changes no job");
    repo.edit("k/job.yaml", "train:1", "train:2").muster("plan --base main").says("example.com/train:2");
}
