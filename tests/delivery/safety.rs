//! No default loses a job or its data, or runs a finished job again.

use serde_json::{Value, json};

use super::committed;
use super::edits::{SETTINGS, VOLCANO};
use super::effects::plan;
use crate::support::jobs::{annotated, gpu_node, list, named};
use crate::support::{Repo, find, labels, project, replaced};

fn fixture(path: &str) -> String {
    std::fs::read_to_string(project("fixtures").join(path)).unwrap()
}

fn repo(on_edit: &str, job: &str) -> Repo {
    let repo = Repo::new();
    let settings = "paths = ['jobs']\nnamespace = 'team-a'\nemit = 'jobs'\nallow = ['pitfall']";
    repo.write("muster.toml", format!("{settings}\non-edit = '{on_edit}'\n")).write("jobs/job.yaml", job);
    repo.write("jobs/.gitkeep", "");
    repo
}

fn queued(job: &str, more_labels: &str) -> String {
    job.replacen("\nmetadata:\n", &format!("\nmetadata:\n  labels: {{kueue.x-k8s.io/queue-name: q{more_labels}}}\n"), 1)
}

fn object(api_version: &str, kind: &str, spec: Value) -> String {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": "user" }, "spec": spec }).to_string()
}

const SERVER: &str = "apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate: {spec: {containers: [{name: main, image: 'example.com/serve:1', resources: {requests: {cpu: 4}}}]}}
";

const SET_WITH_CLAIM: &str = "apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: set
spec:
  volumeClaimPolicies:
    - templates: [{metadata: {name: ckpt}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Ti}}}}]
      retentionPolicy: {whenDeleted: Delete}
  replicatedJobs:
    - name: w
      template: {spec: {template: {spec: {containers: [{name: c, image: 'example.com/x:1', volumeMounts: [{name: ckpt, mountPath: /c}]}]}}}}
";

fn autoscaler(api_version: &str, kind: &str, name: &str) -> String {
    let target = json!({ "apiVersion": api_version, "kind": kind, "name": name });
    object("autoscaling/v2", "HorizontalPodAutoscaler", json!({ "maxReplicas": 4, "scaleTargetRef": target }))
}

#[test]
fn auto_replaces_only_what_runs_to_an_end() {
    let is_renamed =
        |job: &str| repo("auto", job).objects("").last().unwrap()["metadata"]["labels"]["muster/revision"].is_string();
    for job in [named("a"), fixture("workloads/jobs/rayjob.yaml"), fixture("workloads/jobs/jobset.yaml")] {
        assert!(is_renamed(&job), "{job}");
    }
    assert!(!is_renamed(SERVER) && !is_renamed(&fixture("kinds/flink-application.yaml")));
}

#[test]
fn a_rename_that_loses_state_must_be_asked_for() {
    let flink = fixture("kinds/flink-application.yaml");
    repo("replace", &flink).muster("render").exits(1).says("unsafe-rename").says("savepoint");
    repo("replace", &annotated(&flink, "muster/on-edit: replace")).muster("render").exits(0);
}

#[test]
fn so_must_one_that_cuts_off_a_reference() {
    let service = |selector: Value| object("v1", "Service", json!({ "selector": selector, "ports": [{ "port": 80 }] }));
    let client =
        |address: &str| named("client") + &format!("              env: [{{name: PEER, value: '{address}'}}]\n");
    let batch = fixture("workloads/jobs/job.yaml");
    let expression = json!({ "key": "job-name", "operator": "In", "values": ["embed"] });
    let rule =
        json!({ "apiGroups": ["batch"], "resources": ["jobs/status"], "resourceNames": ["embed"], "verbs": ["get"] });
    let role = json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": { "name": "r" }, "rules": [rule] });
    for (job, user, is_cut_off) in [
        (SERVER, service(json!({ "leaderworkerset.sigs.k8s.io/name": "serve" })), true),
        (SERVER, service(json!({ "app": "serve" })), false),
        (SERVER, autoscaler("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve"), true),
        (SERVER, autoscaler("apps/v1", "Deployment", "serve"), false),
        (&batch, service(json!({ "job-name": "embed" })), true),
        (
            &batch,
            object(
                "networking.k8s.io/v1",
                "NetworkPolicy",
                json!({ "podSelector": { "matchExpressions": [expression] } }),
            ),
            true,
        ),
        (&batch, role.to_string(), true),
        (&batch, named("client") + "              command: [kubectl, wait, job/embed]\n", true),
        (&batch, named("client") + "              command: [kubectl, -n, team-b, wait, job/embed]\n", false),
        (&batch, named("client") + "              command: [python, jobs/embed]\n", false),
        (&named("train"), client("http://train-worker-0.team-a.svc:2222"), true),
        (&named("train"), client("train-worker-0.team-b.svc"), false),
        (&named("train"), client("/logs/train-worker-0"), false),
        (SERVER, client("serve:8000"), true),
        (SERVER, client("s3://serve/weights"), false),
        (SERVER, client("serve:7b"), false),
    ] {
        let repo = repo("replace", job);
        let findings = repo.write("jobs/user.yaml", &user).findings("");
        assert_eq!(findings.contains(&"unsafe-rename".into()), is_cut_off, "{user}: {findings:?}");
        repo.write("jobs/job.yaml", annotated(job, "muster/on-edit: replace"));
        assert!(!repo.findings("").contains(&"unsafe-rename".into()));
    }
}

#[test]
fn what_a_sync_would_fight_over_is_left_out() {
    let policy = "spec:\n  runPolicy: {suspend: true, ttlSecondsAfterFinished: 60, backoffLimit: 1}\n  tfR";
    let job = replaced(&named("a"), "spec:\n  tfR", policy);
    let delivered = |job: &str| repo("update", job).objects("")[0]["spec"]["runPolicy"].clone();
    assert_eq!(delivered(&queued(&job, "")), json!({ "backoffLimit": 1 }));
    assert_eq!(delivered(&job), json!({ "backoffLimit": 1, "suspend": true }));
    assert_eq!(delivered(&annotated(&job, "argocd.argoproj.io/hook: Sync"))["ttlSecondsAfterFinished"], 60);

    let repo = repo("auto", SERVER);
    let count = || find(&repo.objects(""), "LeaderWorkerSet", "serve")["spec"]["replicas"].clone();
    assert_eq!(count(), 2);
    repo.write("jobs/hpa.json", autoscaler("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve"));
    assert_eq!(count(), Value::Null);
}

#[test]
fn a_restart_for_a_field_that_is_left_out_is_needless() {
    for field in ["ttlSecondsAfterFinished: 60", "suspend: true"] {
        let policy = format!("spec:\n  runPolicy: {{backoffLimit: 1, {field}}}\n  tfR");
        let repo = repo("auto", &replaced(&queued(&named("a"), ""), "spec:\n  tfR", &policy));
        let findings = plan(committed(&repo).edit("jobs/job.yaml", &format!(", {field}"), "")).1;
        assert!(findings.contains(&"error needless-restart".into()), "{field}: {findings:?}");
    }
}

#[test]
fn a_diff_hides_the_argument_that_a_private_one_replaces() {
    let repo = repo("update", &(named("a") + "              args: ['--key=${KEY}']\n"));
    repo.muster("render --out out --var KEY=first-value").exits(0);
    let run = repo.muster("render --out out --check --var KEY=second-value").exits(1).says("--key=***").to_string();
    assert!(!run.contains("first-value") && !run.contains("second-value"), "{run}");
}

#[test]
fn a_hook_for_deleting_a_release_is_not_in_the_folder() {
    let hook = |name: &str, events: &str| annotated(&named(name), &format!("helm.sh/hook: {events}"));
    let jobs =
        [hook("wipe", "pre-delete"), hook("undo", "Post-Rollback, test"), hook("seed", "post-install,pre-delete")];
    let repo = repo("update", &jobs.join("---\n"));
    repo.muster("render --out out").exits(0);
    assert_eq!(crate::support::files_under(&repo.path("out")), ["kustomization.yaml", "team-a/tfjob-seed.yaml"]);
}

#[test]
fn a_refused_edit_of_a_hook_is_given_a_step_that_works() {
    let repo = repo("auto", &replaced(VOLCANO, "team-a}", "team-a, annotations: {helm.sh/hook: post-install}}"));
    committed(repo.edit("muster.toml", "emit =", "out = 'out'\nemit =")).edit("jobs/job.yaml", "train:1", "train:2");
    repo.muster("plan --base main").exits(1).says("a hook is never replaced");
}

#[test]
fn a_claim_that_muster_makes_outlives_its_job() {
    for emit in ["jobs", "pods"] {
        let repo = repo("auto", VOLCANO);
        let objects = repo.edit("muster.toml", "emit = 'jobs'", &format!("emit = '{emit}'")).objects("");
        let marks = &find(&objects, "PersistentVolumeClaim", "train-pvc-0")["metadata"]["annotations"];
        assert_eq!(
            [&marks["kustomize.toolkit.fluxcd.io/prune"], &marks["argocd.argoproj.io/sync-options"]],
            ["disabled", "Prune=false,Delete=false"]
        );
        let (merge, findings) = plan(committed(&repo).remove("jobs/job.yaml"));
        assert_eq!((&merge["objects"], findings), (&json!([]), vec![]));
    }
}

#[test]
fn a_claim_that_the_operator_makes_is_not_lost_in_silence() {
    let findings = |job: &str, edit: &dyn Fn(&Repo) -> &Repo| plan(edit(committed(&repo("auto", job)))).1;
    let retained = replaced(SET_WITH_CLAIM, "Delete}", "Retain}");
    assert_eq!(findings(&retained, &|repo| repo.edit("jobs/job.yaml", "x:1", "x:2")), ["error prunes-data"]);
    assert_eq!(findings(SET_WITH_CLAIM, &|repo| repo.remove("jobs/job.yaml")), ["error prunes-data"]);
    assert_eq!(findings(&retained, &|repo| repo.remove("jobs/job.yaml")), [""; 0]);
}

#[test]
fn nor_is_one_that_a_stateful_set_deletes() {
    let set = "apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  replicas: 3
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: 'x:1', resources: {limits: {cpu: 1}}}]}}
  volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
";
    for (set, is_lost) in [
        (set.to_owned(), true),
        (set.replace("cpu", "nvidia.com/gpu"), true),
        (set.replace(": Delete", ": Retain"), false),
    ] {
        let repo = repo("auto", &named("a"));
        committed(repo.write("jobs/set.yaml", &set));
        let loses = |repo: &Repo| plan(repo).1.contains(&"error prunes-data".into());
        assert_eq!(loses(repo.edit("jobs/set.yaml", "replicas: 3", "replicas: 1")), is_lost, "{set}");
        assert_eq!(loses(repo.remove("jobs/set.yaml")), is_lost, "{set}");
    }
}

#[test]
fn kueue_has_its_say_on_an_edit() {
    let effect = |job: &str, from: &str, to: &str| {
        let (merge, _) = plan(committed(&repo("update", job)).edit("jobs/job.yaml", from, to));
        merge["changes"][0]["fields"][0]["effect"].as_str().unwrap().to_owned()
    };
    let job = queued(&named("a"), ", kueue.x-k8s.io/priority-class: low, kueue.x-k8s.io/max-exec-time-seconds: '60'");
    let server = queued(SERVER, "");
    for (job, from, to, expected) in [
        (&job, "replicas: 2", "replicas: 3", "restarts"),
        (&job, "train:1", "train:2", "restarts"),
        (&job, "          containers:", "          hostname: h\n          containers:", "ignored"),
        (&job, "class: low", "class: high", "applied"),
        (&job, ", kueue.x-k8s.io/priority-class: low", "", "refused"),
        (&job, "'60'", "'90'", "refused"),
        (&server, "serve:1", "serve:2", "restarts"),
        (&server, "cpu: 4", "cpu: 8", "refused"),
        (&server, "size: 3", "size: 4", "refused"),
    ] {
        assert_eq!(effect(job, from, to), expected, "{from} to {to}");
    }
    let moved = repo("replace", &job);
    committed(&moved)
        .edit("jobs/job.yaml", "name: q", "name: r")
        .muster("plan --base main")
        .exits(1)
        .says("a new `muster/run`");
}

#[test]
fn a_field_that_may_never_change_is_refused_unless_it_is_only_spelt_out() {
    let volume =
        "{capacity: {storage: 1Ti}, accessModes: [ReadWriteMany], csi: {driver: example.com, volumeHandle: one}}";
    let pod = "{containers: [{name: c, image: 'x:1'}], schedulingGates: [{name: g}],
        tolerations: [{key: a}, {key: z, effect: NoExecute, tolerationSeconds: 5}]}";
    let set = "{serviceName: db, selector: {matchLabels: {a: b}},
        template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: 'x:1'}]}}, volumeClaimTemplates:
        [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}";
    let flavor = "{topologyName: t, nodeLabels: {pool: one}}";
    for (header, spec, from, to, is_refused) in [
        ("v1, kind: PersistentVolume", volume, "one", "two", true),
        ("v1, kind: PersistentVolume", volume, "1Ti", "2Ti", false),
        ("v1, kind: PersistentVolume", volume, "csi:", "volumeMode: Filesystem, csi:", false),
        ("v1, kind: Service", "{clusterIP: None}", "clusterIP: None", "type: ExternalName, externalName: a.b", false),
        ("v1, kind: Pod", "{activeDeadlineSeconds: 50, containers: [{name: c, image: 'x:1'}]}", "50", "90", true),
        ("v1, kind: Pod", "{activeDeadlineSeconds: 50, containers: [{name: c, image: 'x:1'}]}", "50", "10", false),
        ("v1, kind: Service", "{ports: [{port: 80}]}", "ports:", "clusterIP: '', ports:", false),
        ("v1, kind: Service", "{ports: [{port: 80}]}", "ports:", "clusterIP: None, ports:", true),
        (
            "apps/v1, kind: StatefulSet",
            set,
            "[{metadata",
            "[{apiVersion: v1, kind: PersistentVolumeClaim, metadata",
            false,
        ),
        ("apps/v1, kind: StatefulSet", set, "{name: d}", "{name: d, annotations: {}}", false),
        ("apps/v1, kind: StatefulSet", set, "{name: d}", "{name: d, labels: {a: b}}", true),
        ("v1, kind: Pod", pod, "name: c,", "name: c, env: [],", false),
        ("v1, kind: Pod", pod, "key: a}", "key: b}", true),
        ("v1, kind: Pod", pod, "{key: a}, ", "", true),
        ("v1, kind: Pod", pod, "{key: a}", "{key: b}, {key: a}", false),
        ("v1, kind: Pod", pod, "Seconds: 5", "Seconds: 9", false),
        ("v1, kind: Pod", pod, "{name: g}", "{name: g}, {name: h}", true),
        ("v1, kind: Pod", pod, "{name: g}", "", false),
        ("v1, kind: ResourceQuota", "{hard: {pods: 9}, scopes: [NotTerminating]}", "Not", "", true),
        ("kueue.x-k8s.io/v1beta2, kind: Topology", "{levels: [{nodeLabel: rack}]}", "rack", "block", true),
        ("kueue.x-k8s.io/v1beta2, kind: ResourceFlavor", flavor, "one", "two", true),
        ("kueue.x-k8s.io/v1beta2, kind: ResourceFlavor", "{nodeLabels: {pool: one}}", "one", "two", false),
    ] {
        let repo = repo("auto", &named("a"));
        repo.write("jobs/other.yaml", format!("{{apiVersion: {header}, metadata: {{name: x}}, spec: {spec}}}"));
        let (merge, findings) = plan(committed(&repo).edit("jobs/other.yaml", from, to));
        assert_eq!(merge["objects"][0]["fields"][0]["refused"], is_refused, "{header}: {to}");
        assert_eq!(findings.contains(&"error edit-not-applied".into()), is_refused);
    }
}

#[test]
fn nor_is_the_group_of_a_role_or_an_empty_map_of_parameters() {
    for (header, from, added) in [
        (
            "rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: r}",
            "name: r",
            "apiGroup: rbac.authorization.k8s.io",
        ),
        ("storage.k8s.io/v1, kind: StorageClass, provisioner: a.b/c", "a.b/c", "parameters: {}"),
    ] {
        let repo = repo("auto", &named("a"));
        repo.write("jobs/other.yaml", format!("{{apiVersion: {header}, metadata: {{name: x}}}}"));
        let (merge, _) = plan(committed(&repo).edit("jobs/other.yaml", from, &format!("{from}, {added}")));
        assert_eq!(merge["objects"][0]["fields"][0]["refused"], false, "{added}");
    }
}

#[test]
fn a_shared_runtime_neither_reruns_nor_strands_its_jobs() {
    let repo = repo("auto", &fixture("workloads/jobs/trainjob.yaml"));
    repo.write("jobs/runtimes.yaml", fixture("workloads/jobs/runtimes.yaml"));
    let mut objects = repo.objects("");
    let names = labels(&objects);
    objects.last_mut().unwrap()["status"] = json!({ "conditions": [{ "type": "Complete", "status": "True" }] });
    repo.write("cluster.json", list(objects.into_iter().chain([gpu_node("n", 64)])));
    committed(repo.edit(
        "muster.toml",
        "allow = ['pitfall']",
        "allow = ['pitfall', 'cluster']\nsnapshot = 'cluster.json'",
    ));

    let (merge, findings) = plan(repo.edit("jobs/runtimes.yaml", "torch:2.9", "torch:3.0"));
    assert_eq!(
        (&merge["changes"][0]["sharedFiles"], &merge["changes"][0]["runsAgain"]),
        (&json!(["jobs/runtimes.yaml"]), &json!(true))
    );
    assert!(findings.contains(&"error reruns-finished-job".into()), "{findings:?}");
    repo.muster("plan --base main --format markdown").says("has finished").says("`jobs/runtimes.yaml`");
    repo.muster("lock --adopt").exits(0);
    assert_eq!(labels(&repo.objects("")), names);

    assert!(plan(repo.remove("muster.lock").remove("jobs/runtimes.yaml")).1.contains(&"error removes-runtime".into()));
}

/// A repo whose folder `jobs` an app applies as it is written. `more` are further fields of the app's `spec`.
fn applied_by(kind: &str, more: Value, job: &str) -> Repo {
    let address = "https://example.com/ml/jobs.git";
    let (api_version, mut spec) = if kind == "Application" {
        let destination = json!({ "server": "https://kubernetes.default.svc", "namespace": "team-a" });
        (
            "argoproj.io/v1alpha1",
            json!({ "project": "a", "source": { "repoURL": address, "path": "jobs" }, "destination": destination }),
        )
    } else {
        let source = json!({ "kind": "GitRepository", "name": "user" });
        let spec = json!({ "interval": "1m", "path": "jobs", "prune": true, "targetNamespace": "team-a", "sourceRef": source });
        ("kustomize.toolkit.fluxcd.io/v1", spec)
    };
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let repo = Repo::new();
    repo.write("apps/app.yaml", object(api_version, kind, spec)).write("jobs/job.yaml", job);
    repo.write("apps/git.yaml", object("source.toolkit.fluxcd.io/v1", "GitRepository", json!({ "url": address })));
    repo.write("muster.toml", format!("repo-urls = ['{address}']\nallow = ['pitfall']"));
    repo
}

#[test]
fn an_app_that_applies_a_job_itself_is_told_what_it_fights_over() {
    let has =
        |more: Value, job: &str, rule: &str| applied_by("Application", more, job).findings("").contains(&rule.into());
    let suspended = replaced(&queued(&named("a"), ""), "spec:\n  tfR", "spec:\n  runPolicy: {suspend: true}\n  tfR");
    let ignoring =
        |kind: &str| json!({ "ignoreDifferences": [{ "kind": kind, "jsonPointers": ["/spec/runPolicy/suspend"] }] });
    assert!(has(ignoring("PyTorchJob"), &suspended, "sync-undoes-field"));
    assert!(!has(ignoring("TFJob"), &suspended, "sync-undoes-field"));
    assert!(has(json!({}), &replaced(&suspended, "suspend: true", "ttlSecondsAfterFinished: 1"), "ttl-reruns-job"));
    let server_side = json!({ "syncPolicy": { "syncOptions": ["ServerSideApply=true"] } });
    assert!(!has(server_side.clone(), SET_WITH_CLAIM, "second-apply-refused"));
    assert!(has(server_side, VOLCANO, "second-apply-refused"));
}

#[test]
#[ignore = "needs kustomize"]
fn only_the_marks_of_the_app_at_hand_count() {
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}},
        metadata: {name: data, annotations: {argocd.argoproj.io/sync-options: Prune=false}}}";
    for (kind, expected) in [("Application", vec![]), ("Kustomization", vec!["error prunes-data"])] {
        let repo = applied_by(kind, json!({}), VOLCANO);
        let findings = plan(committed(repo.write("jobs/claim.yaml", claim)).remove("jobs/claim.yaml")).1;
        assert_eq!(Vec::from_iter(findings.iter().filter(|found| found.starts_with("error"))), expected);
    }
    for (force, effect) in [(false, "refused"), (true, "restarts")] {
        let repo = applied_by("Kustomization", json!({ "force": force }), VOLCANO);
        let (merge, _) = plan(committed(&repo).edit("jobs/job.yaml", "train:1", "train:2"));
        assert_eq!(merge["changes"][0]["fields"][0]["effect"], effect);
    }
}

#[test]
#[ignore = "needs kustomize"]
fn a_base_stands_out_only_if_another_job_has_it_too() {
    for (overlays, shared) in [(&["a"][..], json!([])), (&["a", "b"], json!(["base/job.yaml"]))] {
        let repo = Repo::new();
        repo.write("base/job.yaml", named("train")).write("base/kustomization.yaml", "resources: [job.yaml]");
        let mut settings = String::new();
        for name in overlays {
            repo.write(&format!("{name}/kustomization.yaml"), format!("resources: [../base]\nnamePrefix: {name}-"));
            settings += &format!("[[sources]]\nkustomize = '{name}'\n");
        }
        let (merge, _) =
            plan(committed(repo.write("muster.toml", settings)).edit("base/job.yaml", "train:1", "train:2"));
        assert_eq!(merge["changes"][0]["sharedFiles"], shared);
    }
}

#[test]
fn a_job_goes_with_the_definition_of_its_kind() {
    let version = json!({ "name": "v1", "served": true, "storage": true,
        "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } } });
    let spec = json!({ "group": "kubeflow.org", "scope": "Namespaced", "names": { "kind": "TFJob", "plural": "tfjobs" }, "versions": [version] });
    let definition =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec).replace("user", "tfjobs.kubeflow.org");
    let repo = repo("auto", &named("a"));
    let (merge, findings) = plan(committed(repo.write("jobs/crd.json", definition)).remove("jobs/crd.json"));
    assert_eq!((&merge["changes"][0]["action"], findings), (&json!("remove"), vec!["error prunes-data".into()]));
}

#[test]
fn a_field_that_cannot_be_left_out_is_reported() {
    let strategy = "\nspec:\n  deletionStrategy: {onSuccess: {policy: DeleteSelf}, onFailure: {policy: DeleteNone}}\n";
    let ray = fixture("workloads/jobs/rayjob.yaml")
        .replacen("\nspec:\n", strategy, 1)
        .replace("Finishes: true", "Finishes: false");
    repo("auto", &ray).muster("render").exits(1).says("error[ttl-reruns-job]");
    let partial =
        annotated(&queued(&fixture("workloads/jobs/job.yaml"), ""), "kueue.x-k8s.io/job-min-parallelism: '1'");
    repo("auto", &partial).muster("render").says("warning[sync-undoes-field]");
}

#[test]
fn a_plan_shows_the_count_that_a_new_autoscaler_takes_away() {
    let repo = repo("auto", SERVER);
    committed(&repo).write("jobs/hpa.json", autoscaler("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve"));
    let (merge, _) = plan(&repo);
    assert_eq!(merge["changes"][0]["fields"][0]["path"], "spec.replicas", "{merge}");
}

#[test]
fn only_the_mark_of_flux_keeps_a_claim_of_an_output_folder() {
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {MARK}},
        spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}";
    for (mark, is_lost) in
        [("argocd.argoproj.io/sync-options: Prune=false", true), ("kustomize.toolkit.fluxcd.io/prune: disabled", false)]
    {
        let repo = repo("auto", VOLCANO);
        repo.edit("muster.toml", "emit =", "out = 'out'\nemit =").write("jobs/claim.yaml", claim.replace("MARK", mark));
        let findings = plan(committed(&repo).remove("jobs/claim.yaml")).1;
        assert_eq!(findings.iter().any(|found| found == "error prunes-data"), is_lost, "{mark}");
    }
}

#[test]
fn a_hook_that_no_good_sync_runs_is_not_in_the_folder() {
    let hook = |name: &str, phases: &str| annotated(&named(name), &format!("argocd.argoproj.io/hook: {phases}"));
    for phases in ["PostDelete", "PreDelete", "SyncFail", "Skip", "SyncFail, PostDelete"] {
        let repo = repo("update", &[hook("wipe", phases), hook("seed", "PostSync,SyncFail")].join("---\n"));
        repo.muster("render --out out").exits(0);
        assert_eq!(crate::support::files_under(&repo.path("out")), ["kustomization.yaml", "team-a/tfjob-seed.yaml"]);
    }
}

#[test]
fn flinks_webhook_sees_both_sides_of_an_edit() {
    let spec = json!({ "flinkVersion": "1.20", "image": { "name": "flink:1.20" },
        "job": { "jarFile": "/a.jar", "savepointGeneration": 1, "savepointsDir": "s3://one" } });
    let flink = object("flinkoperator.k8s.io/v1beta1", "FlinkCluster", spec);
    let (dir, generation) = (r#","savepointsDir":"s3://one""#, "Generation\":1");
    for (edits, is_refused) in [
        (&[(dir, "")][..], true),
        (&[("s3://one", "s3://two")], false),
        (&[(generation, "Generation\":2")], false),
        (&[(generation, "Generation\":2"), ("a.jar", "b.jar")], true),
    ] {
        let repo = repo("auto", &flink);
        committed(&repo);
        for (from, to) in edits {
            repo.edit("jobs/job.yaml", from, to);
        }
        assert_eq!(plan(&repo).1.contains(&"error edit-not-applied".into()), is_refused, "{edits:?}");
    }
}

#[test]
fn a_hook_of_argo_cd_is_an_ordinary_job_to_flux() {
    let job = replaced(&named("a"), "spec:\n  tfR", "spec:\n  runPolicy: {ttlSecondsAfterFinished: 60}\n  tfR");
    let repo = applied_by("Kustomization", json!({ "path": "out" }), &annotated(&job, "argocd.argoproj.io/hook: Sync"));
    repo.edit("muster.toml", "allow", "paths = ['jobs']\nout = 'out'\nemit = 'jobs'\nallow").muster("render").exits(0);
    assert!(!repo.read("out/team-a/tfjob-a.yaml").contains("ttlSeconds"));
}

#[test]
fn a_claim_that_volcano_has_made_goes_with_a_job_that_an_app_applies_itself() {
    let repo = applied_by("Application", json!({}), VOLCANO);
    committed(repo.write("jobs/other.yaml", named("other"))).remove("jobs/job.yaml");
    assert!(plan(&repo).1.contains(&"error prunes-data".into()));
}

#[test]
fn an_edit_does_not_start_a_second_job_under_an_app_that_does_not_prune() {
    for prunes in [false, true] {
        let source =
            json!({ "repoURL": "https://example.com/ml/jobs.git", "path": "jobs", "plugin": { "name": "muster" } });
        let more = json!({ "source": source, "syncPolicy": { "automated": { "prune": prunes } } });
        let repo = applied_by("Application", more, &named("a"));
        repo.edit("muster.toml", "allow", "paths = ['jobs']\nemit = 'jobs'\non-edit = 'auto'\nallow");
        let (merge, findings) = plan(committed(&repo).edit("jobs/job.yaml", "train:1", "train:2"));
        assert_eq!(merge["changes"][0]["action"], if prunes { "restart" } else { "add" });
        assert_eq!(findings.contains(&"error old-job-not-pruned".into()), !prunes, "{findings:?}");
    }
}

#[test]
fn an_annotation_is_advised_only_where_muster_acts_on_it() {
    let job = named("a") + "              envFrom: [{configMapRef: {name: settings}}]\n";
    for (repo, is_replaced) in
        [(repo("auto", &job), true), (repo("update", &job), false), (applied_by("Application", json!({}), &job), false)]
    {
        committed(repo.write("jobs/settings.yaml", SETTINGS)).edit("jobs/settings.yaml", "low", "high");
        let run = repo.muster("plan --base main").says("keep the old content");
        assert_eq!(run.stderr.contains("muster/restart-on"), is_replaced, "{run}");
    }
    let repo = applied_by("Application", json!({}), &fixture("workloads/jobs/job.yaml"));
    committed(&repo).edit("jobs/job.yaml", "example.com/", "example.org/");
    for arguments in ["plan --base main", "plan --base main jobs/job.yaml"] {
        repo.muster(arguments).says("undo this, or give the job a new name");
    }
}

const FORCE: &str = "argocd.argoproj.io/sync-options: Force=true";
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
    spec: {storageClassName: low, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}";

#[test]
fn a_forced_sync_is_not_refused_and_deletes_a_claim_to_change_it() {
    let frozen = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, immutable: true, data: {rate: low}}";
    let forced = |object: &str| object.replace("metadata: {", &format!("metadata: {{annotations: {{{FORCE}}}, "));
    for (options, object, expected) in [
        (json!([]), frozen.into(), vec!["error edit-not-applied"]),
        (json!([]), forced(frozen), vec![]),
        (json!([]), forced(CLAIM), vec!["error prunes-data"]),
        (json!(["ServerSideApply=true"]), forced(frozen), vec!["error edit-not-applied"]),
        (json!(["ServerSideApply=true", "Replace=true"]), forced(frozen), vec![]),
        // Argo CD reads this option from the object alone.
        (json!(["Force=true"]), CLAIM.into(), vec!["error edit-not-applied"]),
    ] {
        let repo = applied_by("Application", json!({ "syncPolicy": { "syncOptions": options } }), &named("a"));
        let findings = plan(committed(repo.write("jobs/other.yaml", &object)).edit("jobs/other.yaml", "low", "high")).1;
        assert_eq!(findings, expected, "{object}");
    }
}

#[test]
fn a_first_volume_name_is_an_error_only_if_the_sync_may_delete_the_claim_for_it() {
    for (force, expected) in [(false, vec![]), (true, vec!["error prunes-data"])] {
        let repo = applied_by("Kustomization", json!({ "force": force }), &named("a"));
        committed(repo.write("jobs/claim.yaml", CLAIM)).edit("jobs/claim.yaml", "low,", "low, volumeName: disk,");
        assert_eq!(plan(&repo).1, expected);
    }
}

fn with_options(job: &str, options: &str) -> String {
    annotated(job, &format!("argocd.argoproj.io/sync-options: '{options}'"))
}

fn marked_claim(mark: &str) -> String {
    replaced(CLAIM, "name: data", &format!("name: data, annotations: {{{mark}}}"))
}

#[test]
fn the_merge_that_removes_a_mark_is_still_synced_under_it() {
    for (kind, mark) in [("Application", FORCE), ("Kustomization", "kustomize.toolkit.fluxcd.io/force: enabled")] {
        let repo = applied_by(kind, json!({}), &named("a"));
        committed(repo.write("jobs/claim.yaml", marked_claim(mark)));
        assert_eq!(plan(repo.write("jobs/claim.yaml", replaced(CLAIM, "low", "high"))).1, ["error prunes-data"]);
    }
    for [before, after] in [["Force=true", "Replace=true"], ["Replace=true", "Force=true"]] {
        let repo = applied_by("Application", json!({}), &with_options(&named("a"), before));
        let (merge, _) = plan(committed(&repo).write("jobs/job.yaml", with_options(&named("a"), after)));
        assert_eq!(merge["changes"][0]["action"], "restart");
    }
}

#[test]
fn force_with_replace_deletes_data_whenever_the_object_is_applied() {
    let synced_with = |options: &[&str], job: &str| {
        applied_by("Application", json!({ "syncPolicy": { "syncOptions": options } }), job)
    };
    let loses = |repo: &Repo| plan(repo).1.contains(&"error prunes-data".into());
    let repo = synced_with(&["Replace=true"], &named("a"));
    assert!(!loses(committed(repo.write("jobs/claim.yaml", marked_claim(FORCE)))));
    assert!(loses(repo.write("jobs/new.yaml", named("new"))));

    let only_edits = ["Replace=true", "ApplyOutOfSyncOnly=true"];
    let repo = synced_with(&only_edits, &named("a"));
    let namespace = format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: low, annotations: {{{FORCE}}}}}}}");
    committed(repo.write("jobs/claim.yaml", marked_claim(FORCE)).write("jobs/namespace.yaml", namespace));
    assert!(!loses(repo.edit("jobs/namespace.yaml", "name: low", "name: low, labels: {team: a}")));
    assert!(loses(repo.edit("jobs/claim.yaml", "1Gi", "2Gi")));

    let repo = synced_with(
        &only_edits,
        &replaced(VOLCANO, "metadata: {name: train", &format!("metadata: {{annotations: {{{FORCE}}}, name: train")),
    );
    assert!(loses(committed(&repo).edit("jobs/job.yaml", "replicas: 2", "replicas: 3")));
}

#[test]
fn each_sync_deletes_a_claim_that_is_a_hook() {
    const HOOK: &str = "helm.sh/hook: pre-install";
    let volumes = "          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n          containers:";
    let job = replaced(&named("a"), "          containers:", volumes);
    for (user, is_lost) in [(annotated(&job, HOOK), false), (job, true)] {
        let repo = applied_by("Application", json!({}), &user);
        let loses = |repo: &Repo| plan(repo).1.contains(&"error prunes-data".into());
        assert!(!loses(committed(repo.write("jobs/claim.yaml", marked_claim(HOOK)))));
        assert_eq!(loses(repo.write("jobs/new.yaml", named("new"))), is_lost);
    }
}

#[test]
fn a_claim_that_is_a_hook_is_lost_although_no_job_uses_it() {
    const HOOK: &str = "argocd.argoproj.io/hook: PreSync";
    let pod = |mark: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: p, annotations: {{{mark}}}}}, spec: {{
            containers: [{{name: c, image: 'x:1'}}], volumes: [{{name: v, persistentVolumeClaim: {{claimName: data}}}}]}}}}"
        )
    };
    let with_policy = |policy: &str| format!("{HOOK}, argocd.argoproj.io/hook-delete-policy: {policy}");
    for (mark, user, is_lost) in [
        (HOOK.into(), String::new(), true),
        ("helm.sh/hook: pre-upgrade".into(), String::new(), true),
        (with_policy("BeforeHookCreation"), String::new(), true),
        (with_policy("HookFailed"), String::new(), false),
        (with_policy("'HookFailed,Never'"), String::new(), false),
        (with_policy("Never"), String::new(), true),
        (with_policy("hook-failed"), String::new(), true),
        (with_policy("HookSucceeded"), String::new(), false),
        (with_policy("HookSucceeded"), pod(""), true),
        (HOOK.into(), pod(HOOK), false),
        ("helm.sh/hook: test".into(), String::new(), false),
        (format!("{HOOK}, muster/ignore: prunes-data"), String::new(), false),
    ] {
        let repo = applied_by("Application", json!({}), &named("a"));
        let loses = |repo: &Repo| plan(repo).1.contains(&"error prunes-data".into());
        assert!(!loses(committed(repo.write("jobs/claim.yaml", marked_claim(&mark)).write("jobs/user.yaml", &user))));
        assert_eq!(loses(repo.write("jobs/new.yaml", named("new"))), is_lost, "{mark} {user}");
    }
}

#[test]
fn flux_reads_its_marks_from_labels_and_in_any_case() {
    let mark = "kustomize.toolkit.fluxcd.io/force";
    let metadata = format!("name: data, labels: {{{mark}: Enabled}}, annotations: {{{mark}: disabled}}");
    let repo = applied_by("Kustomization", json!({}), &named("a"));
    committed(repo.write("jobs/claim.yaml", CLAIM.replace("name: data", &metadata)));
    assert_eq!(plan(repo.edit("jobs/claim.yaml", "low", "high")).1, ["error prunes-data"]);
}

#[test]
fn what_moves_to_another_app_is_deleted_by_the_first() {
    let kept = CLAIM.replace("name: data", "name: data, annotations: {argocd.argoproj.io/sync-options: Prune=false}");
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}";
    for (object, is_lost, restarts) in [(CLAIM, true, 0), (&kept, false, 0), (namespace, true, 2), (VOLCANO, true, 1)] {
        let repo = applied_by("Application", json!({}), &named("a"));
        let second = repo.read("apps/app.yaml").replace("\"user\"", "\"second\"").replace("\"jobs\"", "\"more\"");
        repo.write("apps/second.yaml", second).write("more/job.yaml", named("b")).write("jobs/moved.yaml", object);
        let (merge, findings) = plan(committed(&repo).remove("jobs/moved.yaml").write("more/moved.yaml", object));
        assert_eq!(findings.contains(&"error prunes-data".into()), is_lost, "{object}");
        let restarted = merge["changes"].as_array().unwrap().iter().filter(|change| change["action"] == "restart");
        assert_eq!(restarted.count(), restarts, "{merge}");
    }
}

#[test]
fn a_job_that_asks_to_be_replaced_is_told_how_to_restart_now() {
    let repo = repo("update", &named("a"));
    repo.edit("muster.toml", "emit =", "out = 'out'\nemit =").muster("render").exits(0);
    committed(&repo).write("jobs/job.yaml", annotated(&named("a"), "muster/on-edit: replace"));
    repo.muster("check --format concise").exits(1).says("add `muster/ignore: renames-running-job`");
    repo.write("jobs/job.yaml", named("a")).edit("muster.toml", "'update'", "'auto'");
    repo.muster("check --format concise").exits(1).says("add `muster/ignore: renames-running-job`");
}

#[test]
fn a_forced_sync_deletes_the_claims_of_a_job_too() {
    let repo = applied_by("Kustomization", json!({ "force": true }), VOLCANO);
    let loses = |repo: &Repo| plan(repo).1.contains(&"error prunes-data".into());
    assert!(loses(committed(&repo).edit("jobs/job.yaml", "train:1", "train:2")));
    assert!(!loses(committed(&repo).edit("jobs/job.yaml", "replicas: 2", "replicas: 3")));
}

#[test]
fn a_job_that_is_replaced_in_place_takes_no_edit_unless_it_has_its_own_selector() {
    let own_selector = "manualSelector: true, selector: {matchLabels: {a: b}}, ";
    for (option, selector, expected) in [
        ("Replace=true", "", vec!["error edit-not-applied"]),
        ("Replace=true", own_selector, vec![]),
        ("Validate=true", "", vec![]),
    ] {
        let job = format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: a, labels: {{rate: low}}}}, spec: {{{selector}template: {{
            metadata: {{labels: {{a: b}}}}, spec: {{restartPolicy: Never, containers: [{{name: c, image: 'x:1'}}]}}}}}}}}"
        );
        let repo = applied_by("Application", json!({ "syncPolicy": { "syncOptions": [option] } }), &job);
        assert_eq!(plan(committed(&repo).edit("jobs/job.yaml", "low", "high")).1, expected, "{option} {selector}");
    }
}

const PLAIN_JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {
    spec: {restartPolicy: Never, containers: [{name: c, image: 'x:1'}]}}}}";
const RATE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: rate}, data: {rate: low}}";

/// A committed repo whose Application applies `object` and a ConfigMap.
fn beside_a_config_map(spec: Value, object: &str) -> Repo {
    let repo = applied_by("Application", spec, object);
    committed(repo.write("jobs/rate.yaml", RATE));
    repo
}

fn sync_options(options: &[&str]) -> Value {
    json!({ "syncPolicy": { "syncOptions": options } })
}

#[test]
fn any_sync_fails_on_an_unedited_object_that_cannot_be_replaced() {
    let timed = replaced(PLAIN_JOB, "spec: {template", "spec: {ttlSecondsAfterFinished: 60, template");
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c, image: 'x:1'}]}}";
    let replace = || sync_options(&["Replace=true"]);
    let ignoring = |options: &[&str], rule: Value| json!({ "syncPolicy": { "syncOptions": options }, "ignoreDifferences": [rule] });
    let selector =
        json!({ "group": "batch", "kind": "Job", "jsonPointers": ["/spec/selector", "/spec/template/metadata"] });
    for (spec, object, level) in [
        (replace(), PLAIN_JOB.into(), Some("error")),
        (json!({}), marked_job("argocd.argoproj.io/sync-options: Replace=true"), Some("error")),
        (replace(), CLAIM.into(), Some("error")),
        (replace(), format!("{pod}\n---\n{}", named("b")), Some("error")),
        (replace(), format!("{PLAIN_JOB}\n---\n{CLAIM}"), Some("error")),
        (replace(), timed, Some("warning")),
        (ignoring(&["Replace=true"], selector.clone()), PLAIN_JOB.into(), Some("error")),
        (ignoring(&["Replace=true", "RespectIgnoreDifferences=true"], selector), PLAIN_JOB.into(), None),
        (
            ignoring(&["Replace=true"], json!({ "kind": "ConfigMap", "jsonPointers": ["/data"] })),
            PLAIN_JOB.into(),
            None,
        ),
        (json!({}), PLAIN_JOB.into(), None),
        (sync_options(&["Replace=true", "ApplyOutOfSyncOnly=true"]), PLAIN_JOB.into(), None),
        (replace(), marked_job(FORCE), None),
        (replace(), marked_job("argocd.argoproj.io/hook: Sync"), None),
        (replace(), marked_job("muster/ignore: edit-not-applied"), None),
        (replace(), replaced(CLAIM, "low,", "low, volumeName: disk,"), None),
        (replace(), named("a"), None),
        (replace(), replaced(PLAIN_JOB, "name: a", "generateName: a-"), None),
    ] {
        let repo = beside_a_config_map(spec.clone(), &object);
        let levels = |repo: &Repo| -> Vec<String> {
            plan(repo).1.iter().filter_map(|found| found.strip_suffix(" edit-not-applied")).map(String::from).collect()
        };
        assert!(levels(repo.write("README.md", "Starts no sync.")).is_empty(), "{spec} {object}");
        assert_eq!(levels(repo.edit("jobs/rate.yaml", "low", "high")), Vec::from_iter(level), "{spec} {object}");
    }
}

#[test]
fn replace_is_blamed_on_the_merge_that_sets_it_and_not_on_one_that_removes_it_or_is_not_applied() {
    let repo = beside_a_config_map(sync_options(&["Validate=true"]), PLAIN_JOB);
    repo.edit("apps/app.yaml", "Validate", "Replace").muster("plan --base main").exits(1).says("next sync will fail");
    repo.git("commit -qam replace");
    repo.edit("jobs/rate.yaml", "low", "high").muster("plan --base main").exits(1).says("the change to ConfigMap");
    repo.edit("apps/app.yaml", "Replace", "Validate").muster("plan --base main").exits(0);

    let repo = applied_by("Application", sync_options(&["Replace=true"]), CLAIM);
    repo.edit("apps/app.yaml", "\"path\"", "\"targetRevision\":\"dev\",\"path\"").write("jobs/rate.yaml", RATE);
    committed(&repo).edit("jobs/rate.yaml", "low", "high").muster("plan --base main").exits(0);
}

#[test]
fn the_bare_pods_of_a_job_cannot_be_replaced_either() {
    let repo = applied_by("Application", sync_options(&["Replace=true"]), &named("a"));
    repo.edit("apps/app.yaml", "\"path\"", "\"plugin\":{\"name\":\"muster\"},\"path\"");
    committed(repo.edit("muster.toml", "allow", "emit = 'pods'\nallow").write("jobs/rate.yaml", RATE));
    repo.edit("jobs/rate.yaml", "low", "high").muster("plan --base main").says("replace the Pods of `a` under");
}

#[test]
fn a_replaced_job_takes_an_edit_if_the_sync_keeps_its_selector() {
    let mut spec = sync_options(&["Replace=true", "RespectIgnoreDifferences=true"]);
    spec["ignoreDifferences"] =
        json!([{ "group": "batch", "kind": "Job", "jsonPointers": ["/spec/selector", "/spec/template/metadata"] }]);
    let repo = beside_a_config_map(spec, PLAIN_JOB);
    repo.edit("jobs/job.yaml", "spec: {template", "spec: {backoffLimit: 2, template");
    repo.muster("plan --base main").exits(0).says("updates 1 job");
    repo.edit("apps/app.yaml", "/spec/selector", "/spec/suspend").muster("plan --base main").exits(1);
}

#[test]
fn the_merge_that_takes_replace_off_a_claim_is_only_warned() {
    let repo = beside_a_config_map(json!({}), &marked_claim("argocd.argoproj.io/sync-options: Replace=true"));
    assert_eq!(plan(repo.write("jobs/job.yaml", CLAIM)).1, ["warning edit-not-applied"]);
}

#[test]
fn an_edit_in_which_argo_cd_sees_no_difference_starts_no_sync() {
    let fails = |repo: &Repo| plan(repo).1.contains(&"error edit-not-applied".into());
    let replacing = || beside_a_config_map(sync_options(&["Replace=true"]), CLAIM);
    assert!(!fails(replacing().edit("jobs/job.yaml", "1Gi", "1024Mi")));
    assert!(fails(replacing().edit("jobs/job.yaml", "1Gi", "2Gi")));
    assert!(!fails(replacing().edit("jobs/rate.yaml", "name: rate", "name: rate, labels: {}")));

    assert!(fails(replacing().remove("jobs/rate.yaml")));
    let repo = replacing();
    let mark = "name: rate, annotations: {argocd.argoproj.io/compare-options: IgnoreExtraneous}";
    assert!(!fails(committed(repo.edit("jobs/rate.yaml", "name: rate", mark)).remove("jobs/rate.yaml")));

    for (path, is_synced) in [
        (r#".data["a.b"]"#, false),
        (r#".data."a.b""#, false),
        (r#".data.["a.b"]?"#, false),
        (".data.a.b", true),
        (r#".data["a.b"] | select(. == "other")"#, true),
    ] {
        let mut spec = sync_options(&["Replace=true"]);
        spec["ignoreDifferences"] = json!([{ "kind": "ConfigMap", "jqPathExpressions": [path] }]);
        let repo = beside_a_config_map(spec, CLAIM);
        committed(repo.edit("jobs/rate.yaml", "rate: low", "a.b: low")).edit("jobs/rate.yaml", "low", "high");
        assert_eq!(fails(&repo), is_synced, "{path}");
    }
}

const PRE_SYNC: &str = "argocd.argoproj.io/hook: PreSync";

#[test]
fn a_hook_is_scratch_space_only_if_it_was_before_the_merge_and_whatever_the_edit() {
    let scratch = marked_claim(&format!("{PRE_SYNC}, argocd.argoproj.io/hook-delete-policy: HookSucceeded"));
    for (before, is_lost) in [(CLAIM.into(), true), (replaced(&scratch, "low", "high"), false)] {
        let repo = beside_a_config_map(json!({}), &before);
        let findings = plan(repo.write("jobs/job.yaml", &scratch)).1;
        assert_eq!(findings.contains(&"error prunes-data".into()), is_lost, "{before}");
    }
}

#[test]
fn a_namespace_that_is_a_hook_is_used_by_all_that_is_in_it() {
    let namespace =
        format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: team-a, annotations: {{{PRE_SYNC}}}}}}}");
    let hook = annotated(&named("a"), PRE_SYNC);
    let marked = replaced(RATE, "name: rate", &format!("name: rate, annotations: {{{PRE_SYNC}}}"));
    for (held, is_lost) in [(format!("{hook}\n---\n{CLAIM}"), true), (hook, false), (marked, false)] {
        let repo = applied_by("Application", json!({}), &held);
        committed(repo.write("jobs/namespace.yaml", &namespace));
        repo.write("jobs/new.yaml", replaced(RATE, "name: rate", "name: new, namespace: team-b"));
        assert_eq!(plan(&repo).1.contains(&"error prunes-data".into()), is_lost, "{held}");
    }
}

/// A committed repo whose HelmRelease installs a job and `template`.
fn released(template: &str) -> Repo {
    let chart = json!({ "spec": { "chart": "./c", "sourceRef": { "kind": "GitRepository", "name": "user" } } });
    let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", json!({ "interval": "1m", "chart": chart }));
    let repo = applied_by("Kustomization", json!({}), "");
    repo.remove("jobs/job.yaml").write("apps/app.yaml", release).write("c/templates/job.yaml", named("a"));
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}").write("c/templates/a.yaml", template);
    committed(&repo);
    repo
}

const ON_UPGRADE: &str = "helm.sh/hook: 'pre-install,pre-upgrade'";

#[test]
#[ignore = "needs helm"]
fn a_helm_upgrade_deletes_what_is_an_upgrade_hook_or_becomes_any_hook() {
    let hook = |more: &str| marked_claim(&format!("{ON_UPGRADE}, {more}"));
    let on_install = marked_claim("helm.sh/hook: pre-install");
    let definition = format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
        metadata: {{name: as.example.com, annotations: {{{ON_UPGRADE}}}}},
        spec: {{group: example.com, scope: Namespaced, names: {{kind: A, plural: as}},
        versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}} }} }}]}} }}"
    );
    for (before, after, is_lost) in [
        (hook(""), None, true),
        (hook("helm.sh/resource-policy: keep"), None, true),
        (hook("argocd.argoproj.io/hook-delete-policy: HookFailed"), None, true),
        (hook("helm.sh/hook-delete-policy: hook-failed"), None, false),
        (hook("helm.sh/hook-delete-policy: hook-succeeded"), None, false),
        (hook("helm.sh/hook-delete-policy: never"), None, false),
        (on_install.clone(), None, false),
        (definition, None, false),
        (hook(""), Some(""), false),
        (hook(""), Some(on_install.as_str()), false),
        (CLAIM.into(), Some(on_install.as_str()), true),
        (marked_claim("helm.sh/resource-policy: keep"), Some(on_install.as_str()), false),
    ] {
        let repo = released(&before);
        repo.edit("c/Chart.yaml", "1.0.0", "1.0.1").write("c/templates/a.yaml", after.unwrap_or(&before));
        assert_eq!(plan(&repo).1, Vec::from_iter(is_lost.then_some("error prunes-data")), "{before} {after:?}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_helm_release_runs_its_hooks_only_for_an_edit_that_upgrades_it() {
    for (beside, added, is_lost) in [
        (r#""interval""#, r#""values":{"a":1}"#, true),
        (r#""interval""#, r#""releaseName":"other""#, true),
        (r#""interval""#, r#""values":{}"#, false),
        (r#""interval""#, r#""values":{"a":1},"upgrade":{"disableHooks":true}"#, false),
        (r#""sourceRef""#, r#""interval":"5m""#, false),
    ] {
        let repo = released(&marked_claim(ON_UPGRADE));
        repo.edit("apps/app.yaml", beside, &format!("{added},{beside}"));
        assert_eq!(plan(&repo).1.contains(&"error prunes-data".into()), is_lost, "{added}");
    }
}

#[test]
fn an_unedited_job_that_each_sync_replaces_has_no_edit_to_undo() {
    let repo = beside_a_config_map(json!({}), &with_options(&named("a"), "Force=true,Replace=true"));
    repo.edit("jobs/rate.yaml", "low", "high").muster("plan --base main").exits(0).says("restarts 1 job");
}

#[test]
fn a_helm_test_that_is_also_an_argo_cd_hook_runs_at_each_sync() {
    for (mark, summary) in [("argocd.argoproj.io/hook: PostSync", "restarts 1 job"), ("team: a", "changes no job")] {
        let marks = format!("{{name: a, annotations: {{helm.sh/hook: test, {mark}}}}}");
        let repo = beside_a_config_map(json!({}), &replaced(PLAIN_JOB, "{name: a}", &marks));
        repo.edit("jobs/rate.yaml", "low", "high").muster("plan --base main").exits(0).says(summary);
    }
}

#[test]
fn argo_cd_compares_a_secret_as_it_is_stored_and_no_status() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {own: low, shared: x}}";
    for (from, to, is_synced) in [
        ("own: low", "own: high", false),
        (", shared: x}", "}, data: {shared: eA==}", false),
        ("shared: x", "shared: z", true),
        ("1Gi}}}", "1Gi}}}, status: {}", false),
    ] {
        let mut spec = sync_options(&["Replace=true"]);
        spec["ignoreDifferences"] = json!([{ "kind": "Secret", "jsonPointers": ["/data/own"] }]);
        let repo = beside_a_config_map(spec, &format!("{secret}\n---\n{CLAIM}"));
        let findings = plan(repo.edit("jobs/job.yaml", from, to)).1;
        assert_eq!(findings, Vec::from_iter(is_synced.then_some("error edit-not-applied")), "{to}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_goes_by_revision_is_upgraded_although_no_object_changes() {
    let repo = released(&marked_claim(ON_UPGRADE));
    committed(repo.edit("apps/app.yaml", r#""sourceRef""#, r#""reconcileStrategy":"Revision","sourceRef""#));
    assert!(plan(&repo).1.is_empty());
    assert_eq!(plan(repo.edit("c/Chart.yaml", "1.0.0", "1.0.1")).1, ["error prunes-data"]);
}

#[test]
fn a_service_of_ones_own_may_share_the_name_of_a_replaced_job() {
    let job =
        "{apiVersion: batch/v1, kind: Job, metadata: {name: store}, spec: {template: {spec: {restartPolicy: Never,
        containers: [{name: c, image: 'x:1', args: ['store.team-a.svc:6379']}]}}}}";
    assert!(!repo("auto", job).findings("").contains(&"written-host-name".into()));
}

#[test]
#[ignore = "needs helm"]
fn helm_deletes_no_definition_of_a_charts_crds_folder() {
    let version =
        json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object" } } });
    let spec = json!({ "group": "example.com", "scope": "Namespaced", "names": { "kind": "A", "plural": "as" }, "versions": [version] });
    let definition =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec).replace("user", "as.example.com");
    let source = json!({ "kind": "GitRepository", "name": "user" });
    let chart = json!({ "spec": { "chart": "./c", "reconcileStrategy": "Revision", "sourceRef": source } });
    for (file, is_lost) in [("c/crds/a.yaml", false), ("c/templates/a.yaml", true)] {
        let repo = applied_by("Kustomization", json!({}), "");
        let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", json!({ "interval": "1m", "chart": chart }));
        repo.remove("jobs/job.yaml").write("apps/app.yaml", release).write("c/templates/job.yaml", named("a"));
        repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}").write(file, &definition);
        assert_eq!(plan(committed(&repo).remove(file)).1.contains(&"error prunes-data".into()), is_lost, "{file}");
    }
}

#[test]
fn a_flink_cluster_that_moves_to_another_app_loses_its_state() {
    let cluster = "{apiVersion: flinkoperator.k8s.io/v1beta1, kind: FlinkCluster, metadata: {name: orders}, spec: {
        flinkVersion: '1.20', image: {name: 'example.com/flink:1.20'}, job: {jarFile: a.jar, savepointsDir: /sp}}}";
    let repo = applied_by("Application", json!({}), &named("a"));
    let second = repo.read("apps/app.yaml").replace("\"user\"", "\"second\"").replace("\"jobs\"", "\"more\"");
    repo.write("apps/second.yaml", second).write("more/job.yaml", named("b")).write("jobs/moved.yaml", cluster);
    committed(&repo).remove("jobs/moved.yaml").write("more/moved.yaml", cluster);
    let finding = "error[prunes-data]: the sync deletes the job and makes it again, so it loses its state";
    repo.muster("plan --base main").exits(1).says(finding);
}

#[test]
fn a_fault_of_the_whole_base_is_located_once_in_each_line() {
    let repo = Repo::with_job(&named("a"));
    committed(repo.write("muster.lock", "junk\n")).remove("muster.lock");
    let comment = repo.muster("plan --base main --format markdown").exits(1).stdout;
    assert!(comment.contains("`muster.lock:1:5`: the base could not be judged at main: key with"), "{comment}");
    assert!(comment.lines().all(|line| line.matches("muster.lock:1:5").count() < 2), "{comment}");
}

fn marked_job(mark: &str) -> String {
    replaced(PLAIN_JOB, "{name: a}", &format!("{{name: a, annotations: {{{mark}}}}}"))
}

#[test]
#[ignore = "needs helm"]
fn any_commit_to_its_branch_runs_the_hooks_of_a_chart_that_goes_by_revision() {
    for (strategy, tracked, summary) in [
        ("Revision", json!({ "branch": "main" }), "restarts 1 job"),
        ("Revision", json!({ "branch": "dev" }), "changes no job"),
        ("Revision", json!({ "tag": "v1" }), "changes no job"),
        ("ChartVersion", json!({ "branch": "main" }), "changes no job"),
    ] {
        let repo = released(&annotated(&named("hook"), ON_UPGRADE));
        repo.edit("apps/app.yaml", r#""sourceRef""#, &format!(r#""reconcileStrategy":"{strategy}","sourceRef""#));
        committed(repo.edit("apps/git.yaml", r#""url""#, &format!(r#""ref":{tracked},"url""#))).git("tag v1");
        repo.muster("plan --base main").says("changes no job");
        repo.git("checkout -qb edit");
        repo.write("README.md", "Not in the chart.").muster("plan --base main").exits(0).says(summary);
        committed(&repo).git("tag v2");
        repo.muster("plan --base main").exits(0).says(summary);
        if tracked["tag"] == "v1" {
            repo.edit("apps/git.yaml", r#""tag":"v1""#, r#""tag":"v2""#)
                .muster("plan --base main")
                .says("restarts 1 job");
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn a_bare_commit_runs_no_hook_of_a_suspended_release() {
    let repo = released(&annotated(&named("hook"), ON_UPGRADE));
    repo.edit("apps/app.yaml", r#""sourceRef""#, r#""reconcileStrategy":"Revision","sourceRef""#);
    committed(repo.edit("apps/app.yaml", r#""interval""#, r#""suspend":true,"interval""#));
    repo.write("README.md", "Not in the chart.").muster("plan --base main").exits(0).says("changes no job");
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_only_moves_to_another_folder_runs_no_hook() {
    let repo = released(&annotated(&named("hook"), ON_UPGRADE));
    committed(repo.write("c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n")).git("mv c moved");
    let plan = repo.edit("apps/app.yaml", "./c", "./moved").muster("plan --base main").exits(0).stdout;
    assert!(plan.contains("changes no job") && !plan.contains("next upgrade"), "{plan}");
}

#[test]
#[ignore = "needs helm"]
fn a_release_that_is_installed_anew_runs_its_hooks() {
    let repo = released(&annotated(&named("hook"), ON_UPGRADE));
    committed(repo.remove("c/templates/job.yaml").write("c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 2.0.0\n"));
    repo.edit("apps/app.yaml", r#""interval""#, r#""releaseName":"other","interval""#);
    repo.muster("plan --base main").exits(0).says("restarts 1 job");
}

#[test]
#[ignore = "needs helm"]
fn no_mark_is_offered_for_a_claim_that_a_new_release_deletes_as_a_hook() {
    let repo = released(&marked_claim("helm.sh/hook: pre-install, helm.sh/resource-policy: keep"));
    repo.edit("apps/app.yaml", r#""interval""#, r#""releaseName":"other","interval""#);
    repo.muster("plan --base main").exits(1).says("because it is a hook");
}

#[test]
#[ignore = "needs helm"]
fn a_job_with_a_version_that_follows_the_commit_is_never_called_unchanged() {
    let in_image = replaced(&named("b"), "train:1", "train:{{ .Chart.Version | replace \"+\" \"_\" }}");
    let in_metadata = annotated(&named("b"), "chart: '{{ .Chart.Version }}'").replace("train:1", "train:1.0.0");
    for (strategy, tracked, template, is_changed) in [
        ("Revision", json!({ "branch": "main" }), &in_image, true),
        ("Revision", json!({ "branch": "main" }), &in_metadata, false),
        ("Revision", json!({ "tag": "v1" }), &in_image, false),
        ("ChartVersion", json!({ "branch": "main" }), &in_image, false),
    ] {
        let repo = released(template);
        repo.edit("muster.toml", "allow = ['pitfall']", "");
        repo.edit("apps/app.yaml", r#""sourceRef""#, &format!(r#""reconcileStrategy":"{strategy}","sourceRef""#));
        committed(repo.edit("apps/git.yaml", r#""url""#, &format!(r#""ref":{tracked},"url""#))).git("tag v1");
        repo.muster("plan --base main").says("changes no job");
        let plan = repo.write("README.md", "Not in the chart.").muster("plan --base main").exits(0).to_string();
        for words in ["updates 1 job", "train:1.0.0_COMMIT", "every merge changes"] {
            assert_eq!(plan.contains(words), is_changed, "{plan}");
        }
        assert!(!plan.contains("unchecked"), "{plan}");
        if is_changed {
            repo.remove("c/templates/job.yaml").muster("plan --base main").says("removes 1 job");
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn a_hook_of_argo_cd_is_an_ordinary_job_to_helm() {
    let repo = released(&marked_job(PRE_SYNC));
    repo.edit("c/Chart.yaml", "1.0.0", "1.0.1");
    assert_eq!(plan(repo.edit("c/templates/a.yaml", "x:1", "x:2")).1, ["error edit-not-applied"]);
    repo.remove("c/templates/a.yaml").muster("plan --base main").says("removes 1 job");
}

#[test]
fn what_moves_to_another_application_meets_the_sync_of_that() {
    let kept = marked_job("argocd.argoproj.io/sync-options: 'Prune=false,Replace=true'");
    for (moved, is_synced, expected) in [
        (marked_claim(PRE_SYNC), true, "error[prunes-data]"),
        (marked_claim(PRE_SYNC), false, "changes no job."),
        (marked_job(PRE_SYNC), true, "restarts 1 job"),
        (marked_job(PRE_SYNC), false, "changes no job."),
        (kept, false, "error[edit-not-applied]"),
        (marked_job("argocd.argoproj.io/sync-options: Replace=true"), false, "each later sync will fail"),
    ] {
        let repo = applied_by("Application", json!({}), &named("b"));
        let second = repo.read("apps/app.yaml").replace("\"user\"", "\"second\"").replace("\"jobs\"", "\"more\"");
        repo.write("apps/second.yaml", second).write("more/job.yaml", named("c")).write("jobs/moved.yaml", &moved);
        committed(&repo).remove("jobs/moved.yaml").write("more/moved.yaml", &moved);
        if is_synced {
            repo.write("more/rate.yaml", RATE);
        }
        repo.muster("plan --base main").says(expected);
    }
}

#[test]
fn the_merge_that_adds_an_object_hears_what_later_syncs_do_to_it() {
    let scratch = format!("{PRE_SYNC}, argocd.argoproj.io/hook-delete-policy: HookSucceeded");
    for (options, added, expected) in [
        (&["Replace=true"][..], PLAIN_JOB.into(), Some("warning edit-not-applied")),
        (&["Replace=true"], CLAIM.into(), Some("warning edit-not-applied")),
        (&["Replace=true"], marked_job("muster/ignore: edit-not-applied"), None),
        (&["Replace=true"], marked_job(PRE_SYNC), None),
        (&["Replace=true", "ApplyOutOfSyncOnly=true"], PLAIN_JOB.into(), None),
        (&["Replace=true"], marked_claim(FORCE), Some("warning prunes-data")),
        (&[], marked_claim(PRE_SYNC), Some("warning prunes-data")),
        (&[], marked_claim(&scratch), None),
        (&[], CLAIM.into(), None),
    ] {
        let repo = beside_a_config_map(sync_options(options), &named("b"));
        assert_eq!(plan(repo.write("jobs/new.yaml", &added)).1, Vec::from_iter(expected), "{options:?} {added}");
    }
}

#[test]
fn the_restart_that_takes_force_off_a_job_is_not_needless() {
    let repo =
        beside_a_config_map(json!({}), &marked_job("argocd.argoproj.io/sync-options: 'Force=true,Replace=true'"));
    assert_eq!(plan(repo.write("jobs/job.yaml", PLAIN_JOB)).1, [""; 0]);
    // With only `Replace` left, the next sync fails.
    let repo = beside_a_config_map(sync_options(&["Replace=true"]), &marked_job(FORCE));
    assert_eq!(plan(repo.write("jobs/job.yaml", PLAIN_JOB)).1, ["warning edit-not-applied"]);
}

#[test]
fn each_sync_creates_a_job_anew_that_has_only_a_generate_name() {
    for (automated, file, from, to, summary) in [
        (json!({ "prune": true }), "jobs/job.yaml", "x:1", "x:2", "restarts 1 job"),
        (json!({ "prune": true }), "jobs/rate.yaml", "low", "high", "restarts 1 job"),
        (json!({ "prune": true }), "muster.toml", "allow", "# A comment.\nallow", "restarts 1 job"),
        (json!({}), "jobs/rate.yaml", "low", "high", "adds 1 job"),
        (json!({ "enabled": false }), "muster.toml", "allow", "# A comment.\nallow", "changes no job"),
    ] {
        let mut spec = sync_options(&["Replace=true"]);
        spec["syncPolicy"]["automated"] = automated;
        let repo = beside_a_config_map(spec, &replaced(PLAIN_JOB, "name: a", "generateName: a-"));
        repo.edit(file, from, to).muster("plan --base main").exits(0).says(summary);
    }
}

#[test]
fn a_claim_that_only_a_hook_for_failed_syncs_uses_is_scratch_space() {
    let volume = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers";
    for (phase, expected) in [("SyncFail", None), ("PostDelete", None), ("Skip", Some("error prunes-data"))] {
        let user = replaced(&marked_job(&format!("argocd.argoproj.io/hook: {phase}")), "containers", volume);
        let repo = beside_a_config_map(json!({}), &format!("{user}\n---\n{}", marked_claim(PRE_SYNC)));
        assert_eq!(plan(repo.edit("jobs/rate.yaml", "low", "high")).1, Vec::from_iter(expected), "{phase}");
    }
}

#[test]
fn the_group_and_kind_of_ignored_differences_are_globs() {
    for (group, kind, is_synced) in [
        ("", "Config*", false),
        ("{apps,}", "{Secret,ConfigMa?}", false),
        ("", "Sec*", true),
        ("a*", "*", true),
        ("", "[", true),
    ] {
        let mut spec = sync_options(&["Replace=true"]);
        spec["ignoreDifferences"] = json!([{ "group": group, "kind": kind, "jsonPointers": ["/data"] }]);
        let findings = plan(beside_a_config_map(spec, CLAIM).edit("jobs/rate.yaml", "low", "high")).1;
        assert_eq!(findings, Vec::from_iter(is_synced.then_some("error edit-not-applied")), "{group} {kind}");
    }
}

#[test]
fn a_refused_edit_under_replace_is_reported_once() {
    let repo = beside_a_config_map(sync_options(&["Replace=true"]), CLAIM);
    assert_eq!(plan(repo.edit("jobs/job.yaml", "low", "high")).1, ["error edit-not-applied"]);
    repo.muster("plan --base main").says("`storageClassName`");
}

#[test]
#[ignore = "needs helm"]
fn new_values_in_a_config_map_run_the_hooks_of_a_release() {
    let pinned = r#""ref":{"tag":"v1"},"url""#;
    for (values, source, is_lost) in
        [("a: 2", r#""url""#, true), ("a: 2", pinned, true), ("a: 1 # The same.", r#""url""#, false)]
    {
        let repo = released(&marked_claim(ON_UPGRADE));
        repo.edit("apps/git.yaml", r#""url""#, source).git("tag v1");
        repo.edit("apps/app.yaml", r#""interval""#, r#""valuesFrom":[{"kind":"ConfigMap","name":"rate"}],"interval""#);
        committed(repo.write("apps/values.yaml", replaced(RATE, "rate: low", "values.yaml: 'a: 1'")));
        let findings = plan(repo.edit("apps/values.yaml", "a: 1", values)).1;
        assert_eq!(findings.contains(&"error prunes-data".into()), is_lost, "{values}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_release_that_stops_going_by_revision_changes_a_job_with_its_version_once() {
    let repo = released(&replaced(&named("b"), "train:1", "train:{{ .Chart.Version | replace \"+\" \"_\" }}"));
    committed(repo.edit("apps/app.yaml", r#""sourceRef""#, r#""reconcileStrategy":"Revision","sourceRef""#));
    let plan = repo.edit("apps/app.yaml", "Revision", "ChartVersion").muster("plan --base main");
    let plan = plan.says(r#""example.com/train:1.0.0_COMMIT" → "example.com/train:1.0.0""#);
    assert!(!plan.stdout.contains("every merge"), "{plan}");
    committed(&repo);
    repo.write("README.md", "Not in the chart.").muster("plan --base main").says("changes no job");
}
