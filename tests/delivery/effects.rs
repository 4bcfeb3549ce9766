//! What `plan --base` says of edits that do not simply restart a job.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::committed;
use super::edits::{SETTINGS, VOLCANO};
use crate::support::jobs::{annotated, for_all, gpu_node, list, named};
use crate::support::{Repo, files_under, project};

const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: token, namespace: team-a}, stringData: {key: hunter2}}\n";
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: team-a},
  spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 2Gi}}}}\n";

/// A job that takes [`SETTINGS`] as its environment, and mounts [`CLAIM`] and [`SECRET`].
fn user(name: &str) -> String {
    named(name)
        + "              envFrom: [{configMapRef: {name: settings}}]
              volumeMounts: [{name: data, mountPath: /data}, {name: token, mountPath: /token}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: token, secret: {secretName: token}}]\n"
}

fn repo_with_objects() -> Repo {
    let repo = Repo::with_job(&user("train"));
    repo.write("bystander.yaml", named("bystander"))
        .write("settings.yaml", SETTINGS)
        .write("token.yaml", SECRET)
        .write("data.yaml", CLAIM);
    repo
}

/// The merge, and the level and rule of each finding.
pub fn plan(repo: &Repo) -> (Value, Vec<String>) {
    let run = repo.muster("plan --base main --format json --allow pitfall");
    assert_eq!(run.code, i32::from(run.stderr.contains("error[")), "{run}");
    let findings = run.stderr.lines().filter_map(|line| line.split_once("]: ")?.0.split_once('['));
    (run.json()["base"].clone(), findings.map(|(level, rule)| format!("{level} {rule}")).collect())
}

#[test]
fn an_edited_object_is_listed_with_the_jobs_that_use_it() {
    let repo = repo_with_objects();
    let (merge, findings) = plan(committed(&repo).edit("settings.yaml", "low", "high"));
    assert_eq!(findings, ["warning edit-not-applied"]);
    let object = &merge["objects"][0];
    assert_eq!([&object["name"], &object["action"], &object["fields"][0]["path"]], ["settings", "update", "data.rate"]);
    assert_eq!(object["usedBy"], json!(["TFJob team-a/train"]));
    repo.muster("plan --base main").says("changes no job, but 1 other object");

    committed(repo.write("job.yaml", annotated(&user("train"), "muster/restart-on: ConfigMap/settings")));
    let (merge, findings) = plan(repo.edit("settings.yaml", "high", "higher"));
    assert_eq!((&merge["changes"][0]["action"], findings), (&json!("restart"), vec![]));
}

#[test]
fn a_queue_is_traced_to_the_jobs_of_its_local_queues() {
    let repo = Repo::with_job(&named("train").replacen(
        "\nspec:",
        "\n  labels: {kueue.x-k8s.io/queue-name: research}\nspec:",
        1,
    ));
    let queue = |kind: &str, rest: &str| format!("{{apiVersion: kueue.x-k8s.io/v1beta2, kind: {kind}, {rest}}}");
    repo.write(
        "local.yaml",
        queue("LocalQueue", "metadata: {name: research, namespace: team-a}, spec: {clusterQueue: gpus}"),
    );
    repo.write(
        "cluster.yaml",
        queue("ClusterQueue", "metadata: {name: gpus}, spec: {namespaceSelector: {}, cohortName: one}"),
    );
    committed(repo.write("muster.toml", "allow = [\"cluster\"]")).edit("cluster.yaml", "one", "two");
    assert_eq!(plan(&repo).0["objects"][0]["usedBy"], json!(["TFJob team-a/train"]));
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let repo = repo_with_objects();
    repo.muster("render --out out").exits(0);
    committed(&repo).edit("token.yaml", "key: hunter2}", "key: hunter3, more: hunter4}, data: {raw: aHVudGVy}");
    for command in [
        "plan --base main",
        "plan --base main --format json",
        "plan --base main --format markdown",
        "render --out out --check",
    ] {
        let said = repo.muster(command).says("token").to_string();
        assert!(!said.contains("hunter") && !said.contains("aHVudGVy"), "{said}");
    }
}

#[test]
fn a_claim_or_a_namespace_that_leaves_is_a_loss_unless_it_is_kept() {
    let repo = repo_with_objects();
    committed(repo.write("namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}"));
    let (merge, findings) = plan(repo.remove("data.yaml").remove("namespace.yaml"));
    assert_eq!(findings, ["error prunes-data"; 2]);
    assert!(merge["objects"].as_array().unwrap().iter().all(|object| object["stillUsed"] == true));
    repo.write("muster.toml", "[rules]\nprunes-data = \"warning\"").muster("plan --base main").exits(0);

    let meant = CLAIM.replace("team-a}", "team-a, annotations: {muster/ignore: prunes-data}}");
    assert_eq!(plan(committed(repo.write("data.yaml", meant)).remove("data.yaml")).1, [""; 0]);

    let kept = CLAIM.replace("team-a}", "team-a, annotations: {argocd.argoproj.io/sync-options: Prune=false}}");
    assert_eq!(plan(committed(repo.write("data.yaml", kept)).remove("data.yaml")).1, [""; 0]);
}

#[test]
fn claims_that_swap_or_cannot_change_are_named() {
    let repo = Repo::with_job(VOLCANO);
    committed(&repo)
        .edit("job.yaml", "/scratch", "/was")
        .edit("job.yaml", "/ckpt", "/scratch")
        .edit("job.yaml", "/was", "/ckpt");
    repo.muster("plan --base main").says("`/ckpt` moves from the claim `train-pvc-1` to `train-pvc-0`");
    let after = |from, to| plan(repo.write("job.yaml", VOLCANO).edit("job.yaml", from, to)).1;
    assert_eq!(after("2Gi", "3Gi"), [""; 0]);
    assert_eq!(after("2Gi", "1Gi"), ["error edit-not-applied"]);
    assert_eq!(after("ReadWriteMany", "ReadWriteMany, ReadOnlyMany"), ["error edit-not-applied"]);
}

#[test]
fn each_field_of_a_job_object_says_what_its_operator_does() {
    let effects = |job: &str, from: &str, to: &str| {
        let repo = Repo::with_job(
            &annotated(job, "note: x").replace("metadata: {name", "metadata: {annotations: {note: x}, name"),
        );
        let (merge, findings) =
            plan(committed(repo.write("muster.toml", "emit = \"jobs\"")).edit("job.yaml", from, to));
        assert_eq!(merge["changes"][0]["action"], "update");
        (merge["changes"][0]["fields"][0]["effect"].as_str().unwrap().to_owned(), findings.len())
    };
    assert_eq!(effects(&named("a"), "replicas: 2", "replicas: 3"), ("applied".into(), 0));
    assert_eq!(effects(&named("a"), "note: x", "note: z"), ("applied".into(), 0));
    assert_eq!(effects(&named("a"), "train:1", "train:2"), ("ignored".into(), 1));
    assert_eq!(effects(&named("a"), "note: x", "muster/run: again"), ("ignored".into(), 1));
    assert_eq!(effects(VOLCANO, "replicas: 2", "replicas: 1"), ("applied".into(), 0));
    assert_eq!(effects(VOLCANO, "train:1", "train:2"), ("refused".into(), 1));
    let marked = |mark: &str| VOLCANO.replace("{name: train,", &format!("{{annotations: {{{mark}}}, name: train,"));
    assert_eq!(effects(&marked("argocd.argoproj.io/hook: Sync"), "train:1", "train:2"), ("applied".into(), 0));
    let forced = marked("kustomize.toolkit.fluxcd.io/force: enabled");
    assert_eq!(effects(&forced, "train:1", "train:2"), ("restarts".into(), 0));
}

#[test]
fn writing_out_a_default_of_the_webhook_is_not_refused() {
    let example = |name: &str| std::fs::read(project("fixtures/rules/second-apply-refused").join(name)).unwrap();
    let repo = Repo::copy_of("fixtures/rules/second-apply-refused/repo");
    let (merge, findings) =
        plan(committed(repo.write("job.yaml", example("bad.yaml"))).write("job.yaml", example("good.yaml")));
    assert!(findings.is_empty() && !merge.to_string().contains("\"refused\":true"), "{merge}");
}

#[test]
fn a_restart_is_needless_only_if_no_pod_differs_and_nobody_asked() {
    let job = |rest: &str| annotated(&named("a"), "note: x") + rest;
    let volume = |size: &str| job(&format!("          volumes: [{{name: v, emptyDir: {{sizeLimit: {size}}}}}]\n"));
    let is_needless = |before: String, after: String| {
        let repo = Repo::with_job(&before);
        let (merge, findings) = plan(committed(&repo).write("job.yaml", after));
        assert_eq!(merge["changes"][0]["action"], "restart");
        findings == ["warning needless-restart"]
    };
    assert!(is_needless(volume("1Gi"), volume("1024Mi")));
    assert!(is_needless(job(""), job("              env: []\n              imagePullPolicy: IfNotPresent\n")));
    assert!(is_needless(job(""), job("      restartPolicy: Never\n")));
    assert!(!is_needless(volume("1Gi"), volume("2Gi")));
    assert!(!is_needless(job(""), job("              imagePullPolicy: Always\n")));
    assert!(!is_needless(job(""), job("").replace("note: x", "muster/run: again")));
}

#[test]
fn a_namespace_that_is_written_out_removes_nothing() {
    let repo = Repo::with_job(&user("train").replace("  namespace: team-a\n", ""));
    committed(repo.write("data.yaml", CLAIM.replace(", namespace: team-a", "")))
        .write("muster.toml", "namespace = \"training\"");
    let (merge, findings) = plan(&repo);
    assert_eq!([&merge["changes"][0]["action"], &merge["objects"][0]["action"]], ["update"; 2]);
    assert_eq!(findings, ["warning edit-not-applied"]);
}

#[test]
fn the_comment_tells_running_and_failed_jobs_from_those_that_fit() {
    let repo = Repo::new();
    for name in ["going", "broken"] {
        repo.write(&format!("jobs/{name}.yaml"), named(name));
    }
    let bind = |mut pod: Value| {
        let phase = if pod["metadata"]["labels"]["muster/job"] == "broken" { "Failed" } else { "Running" };
        (pod["spec"]["nodeName"], pod["status"]) = ("n".into(), json!({ "phase": phase }));
        pod
    };
    let pods = repo.objects("").into_iter().filter(|object| object["kind"] == "Pod").map(bind);
    repo.write("cluster.json", list(pods.chain([gpu_node("n", 8)]))).write("jobs/new.yaml", named("new"));
    let comment = repo.muster("plan jobs --format markdown --snapshot cluster.json").exits(0).stdout;
    let row = |name: &str| comment.lines().find(|line| line.contains(&format!("team-a/{name}`"))).unwrap().to_owned();
    assert!(
        row("going").contains("| running |") && row("broken").contains("**failed**") && row("new").contains("| fits |"),
        "{comment}"
    );
    repo.muster("plan jobs --format markdown").says("there is no snapshot");
}

#[test]
fn one_comment_covers_every_env_and_says_each_risk_once() {
    let repo = repo_with_objects();
    committed(repo.write("muster.toml", "[env.prod]\n[env.staging]\nemit = \"jobs\""));
    repo.remove("data.yaml").edit("bystander.yaml", "train:1", "train:2");
    let run = repo.muster("plan --base main --all-envs --format markdown").exits(1);
    let run = run
        .says("| **restarts** | `TFJob team-a/bystander` | `prod` |")
        .says("| `staging` | 2 | `image`: running Pods do not");
    let losses: Vec<_> =
        run.stdout.lines().filter(|line| line.starts_with("> - ") && line.contains("deletes the claim")).collect();
    assert!(losses.len() == 1 && losses[0].contains("in prod and staging"), "{run}");
}

#[test]
fn whatever_renders_other_bytes_is_mentioned() {
    const EDITS: [(&str, &str, &str); 16] = [
        ("job.yaml", "train:1", "train:2"),
        ("job.yaml", "replicas: 2", "replicas: 3"),
        ("job.yaml", "gpu: 1", "gpu: \"1\""),
        ("job.yaml", "note: x", "note: z"),
        ("job.yaml", "note: x", "muster/run: again"),
        ("job.yaml", "note: x", "muster/gang: pdb"),
        ("job.yaml", "note: x", "muster/on-edit: replace"),
        ("job.yaml", "team-a", "team-b"),
        ("volcano.yaml", "2Gi", "2048Mi"),
        ("volcano.yaml", "namespace: team-a", "namespace: team-a, labels: {team: a}"),
        ("volcano.yaml", "name: train,", "name: other,"),
        ("settings.yaml", "low", "high"),
        ("settings.yaml", "team-a}", "team-a, creationTimestamp: null}"),
        ("token.yaml", "hunter2", "hunter3"),
        ("data.yaml", "2Gi", "3Gi"),
        ("muster.toml", "# more", "[operator]\ncluster-domain = \"example.com\""),
    ];
    let settings = prop::sample::select(vec![
        "",
        "gang = \"volcano\"",
        "emit = \"jobs\"",
        "emit = \"jobs\"\non-edit = \"replace\"",
    ]);
    for_all(24, (settings, prop::sample::subsequence(EDITS.to_vec(), 1..4)), |(settings, edits)| {
        let repo = repo_with_objects();
        repo.write("job.yaml", annotated(&user("main"), "note: x")).write("volcano.yaml", VOLCANO);
        repo.write("muster.toml", format!("out = \"out\"\n{settings}\n# more\n")).muster("render").exits(0);
        let rendered =
            || files_under(&repo.path("out")).into_iter().map(|name| (repo.read(&format!("out/{name}")), name));
        let before: Vec<_> = rendered().collect();
        committed(&repo);
        for (file, from, to) in edits {
            repo.write(file, repo.read(file).replace(from, to));
        }
        repo.muster("render").exits(0);
        let after: Vec<_> = rendered().collect();
        let (merge, _) = plan(&repo);
        let entries = ["changes", "objects"].into_iter().flat_map(|key| merge[key].as_array().unwrap());
        let file_of = |entry: &Value| {
            let [namespace, kind, name] =
                ["namespace", "kind", "name"].map(|key| entry[key].as_str().unwrap().to_lowercase());
            format!("{namespace}/{kind}-{name}.yaml")
        };
        let mentioned: Vec<_> = entries.filter(|entry| entry["action"] != "leave").map(file_of).collect();
        let differing = before.iter().chain(&after).filter(|file| !before.contains(file) || !after.contains(file));
        for (_, name) in differing.filter(|(_, name)| name != "kustomization.yaml") {
            assert!(mentioned.contains(name), "{name} is not among {mentioned:?}");
        }
    });
}

#[test]
fn a_claim_that_becomes_a_hook_for_deleting_is_a_loss() {
    let repo = repo_with_objects();
    let hook = CLAIM.replace("team-a}", "team-a, annotations: {helm.sh/hook: pre-delete}}");
    let (merge, findings) = plan(committed(&repo).write("data.yaml", hook));
    assert_eq!(merge["objects"][0]["action"], "remove");
    assert_eq!(findings, ["error prunes-data"]);
}

#[test]
fn an_immutable_secret_may_spell_its_value_another_way() {
    for (data, expected) in [("aHVudGVyMg==", vec![]), ("aHVudGVyMw==", vec!["error edit-not-applied"])] {
        let repo = repo_with_objects();
        committed(repo.edit("token.yaml", "stringData", "immutable: true, stringData"));
        repo.edit("token.yaml", "stringData: {key: hunter2}", &format!("data: {{key: {data}}}"));
        assert_eq!(plan(&repo).1, expected);
    }
}
