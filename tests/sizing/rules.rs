//! Where the cluster rules stay quiet, or only warn. Their plain cases are in `fixtures/rules`.

use rayon::prelude::*;

use super::*;
use crate::support::{files_under, project};

const QUIET: [&str; 0] = [];

/// The findings on two nodes of four GPUs beside the `others`, once those have gone through a snapshot file.
#[track_caller]
fn found(objects: &[Value], others: &[Value]) -> Vec<String> {
    let repo = scene(objects, &[others, &nodes([4, 4])].concat());
    repo.muster("snapshot --from cluster.json").exits(0);
    verdicts(&repo)
}

fn job(template: Value) -> Value {
    fixed("train", 2, template)
}

#[test]
fn a_kind_that_the_snapshot_does_not_know_is_never_missed() {
    let pod = template(1).set("spec priorityClassName", "high").set("spec runtimeClassName", "nvidia");
    assert_eq!(found(&[in_kueue_queue(job(pod.clone()))], &[]), QUIET);
    assert_eq!(found(&[in_volcano_queue(job(pod), "research")], &[]), QUIET);
}

#[test]
fn objects_in_the_repo_and_built_in_ones_count_as_present() {
    let known = [priority_class("low", 1), volcano_queue("batch", json!({}))];
    let with = |class: &str, queue| in_volcano_queue(job(template(1).set("spec priorityClassName", class)), queue);
    assert_eq!(found(&[with("high", "research")], &known).len(), 2);
    let objects = [with("high", "research"), priority_class("high", 9), volcano_queue("research", json!({}))];
    assert_eq!(found(&objects, &known), QUIET);
    assert_eq!(found(&[with("system-cluster-critical", "default")], &known), QUIET);
}

#[test]
fn a_priority_class_of_the_gang_alone_only_warns() {
    let job =
        in_volcano_queue(job(template(1)), "default").set("spec runPolicy schedulingPolicy priorityClass", "high");
    assert_eq!(found(&[job], &[priority_class("low", 1)]), ["warning unknown-priority-class"]);
}

#[test]
fn a_kueue_queue_may_be_held_dangling_or_closed_to_the_namespace() {
    let [local, shared] = kueue_queues(&[("spot", 8)]);
    let team = object("v1", "Namespace", "team-a").set("metadata labels team", "a");
    for (path, value, expected) in [
        ("spec namespaceSelector matchLabels team", "a", &QUIET[..]),
        ("spec namespaceSelector matchLabels team", "b", &["error closed-queue"]),
        ("spec stopPolicy", "HoldAndDrain", &["warning closed-queue"]),
        ("metadata name", "other", &["error unknown-queue"]),
    ] {
        let cluster = [local.clone(), shared.clone().set(path, value), team.clone()];
        assert_eq!(found(&[in_kueue_queue(job(template(1)))], &cluster), expected, "{path}: {value}");
    }
}

#[test]
fn a_single_node_claim_is_judged_by_whether_its_pods_can_part() {
    let mounting = |gpus| {
        template(gpus)
            .set("spec volumes", json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }]))
    };
    let (warning, error) = (&["warning shared-single-node-claim"][..], &["error shared-single-node-claim"][..]);
    for (mode, job, expected) in [
        ("ReadOnlyMany", job(mounting(4)), &QUIET[..]),
        ("ReadWriteOnce", fixed("train", 1, mounting(4)), &QUIET),
        ("ReadWriteOnce", job(minding(mounting(1), "podAffinity", "train", HOST)), &QUIET),
        ("ReadWriteOnce", job(mounting(1).set(&format!("spec nodeSelector {HOST}"), "n0")), &QUIET),
        ("ReadWriteOnce", job(mounting(1)), warning),
        ("ReadWriteOnce", job(minding(mounting(1), "podAntiAffinity", "train", HOST)), error),
        ("ReadWriteOncePod", job(mounting(1)), error),
    ] {
        let claim = in_team(object("v1", "PersistentVolumeClaim", "data")).set("spec accessModes", [mode]);
        assert_eq!(found(std::slice::from_ref(&job), &[claim]), expected, "{mode}: {job}");
    }
}

#[test]
fn a_limit_or_a_default_gives_a_quota_what_it_needs() {
    let on_cpu = || quota(json!({ "requests.cpu": "64" }));
    assert_eq!(found(&[job(template(1).set("spec containers 0 resources limits cpu", "1"))], &[on_cpu()]), QUIET);
    assert_eq!(found(&[job(template(1))], &[on_cpu(), limit_range(json!({ "max": { "cpu": "2" } }))]), QUIET);
    assert_eq!(found(&[job(template(1))], &[on_cpu().set("spec scopes", ["Terminating"])]), QUIET);
    // With no quota in the snapshot, its LimitRanges are unknown.
    assert_eq!(found(&[job(template(1)), on_cpu()], &[]), QUIET);
}

#[test]
fn a_request_above_the_default_limit_needs_a_limit_of_its_own() {
    let (pod, defaults) = (requesting(template(1), "cpu", "4"), [limit_range(json!({ "default": { "cpu": "2" } }))]);
    assert_eq!(found(&[job(pod.clone())], &defaults), ["error outside-limit-range"]);
    assert_eq!(found(&[job(pod.set("spec containers 0 resources limits cpu", "4"))], &defaults), QUIET);
}

#[test]
fn a_mesh_leaves_out_host_network_pods_and_disabled_namespaces() {
    let meshed = object("v1", "Namespace", "team-a").set("metadata labels istio.io/rev", "stable");
    let found = |pod: Value, namespace: &Value| found(&[job(pod)], std::slice::from_ref(namespace));
    assert_eq!(found(template(1), &meshed), ["warning sidecar-injected"]);
    assert_eq!(found(template(1).set("spec hostNetwork", true), &meshed), QUIET);
    assert_eq!(found(template(1), &meshed.set("metadata labels istio-injection", "disabled")), QUIET);
}

#[test]
fn linkerd_is_told_by_an_annotation_of_the_namespace() {
    let meshed = object("v1", "Namespace", "team-a").set("metadata annotations linkerd.io/inject", "enabled");
    assert_eq!(found(&[job(template(1)), meshed.clone()], &[]), ["warning sidecar-injected"]);
    assert_eq!(found(&[job(template(1))], std::slice::from_ref(&meshed)), ["warning sidecar-injected"]);
    assert_eq!(
        found(&[job(template(1).set("metadata annotations linkerd.io/inject", "disabled")), meshed], &[]),
        QUIET
    );
}

#[test]
fn a_definition_in_the_repo_serves_its_kind() {
    let job = annotated(job(template(0)), "emit", "jobs");
    let repo = scene(std::slice::from_ref(&job), &[]);
    let cluster = json!({ "musterSnapshot": 1, "servedKinds": [], "nodes": [{ "name": "n0", "allocatable": {} }] });
    assert_eq!(verdicts(repo.write("cluster.json", cluster.to_string())), ["error unserved-api-version"]);
    let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let version = json!({ "name": "v1", "served": true, "storage": true, "schema": schema });
    let names = json!({ "kind": "TFJob", "plural": "tfjobs" });
    let spec = json!({ "group": "kubeflow.org", "scope": "Namespaced", "names": names, "versions": [version] });
    let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "tfjobs.kubeflow.org");
    write_jobs(&repo, &[job, definition.set("spec", spec)]);
    assert_eq!(verdicts(&repo), QUIET);
}

#[test]
fn what_a_pod_names_must_exist_if_the_snapshot_lists_its_kind() {
    let known =
        ["ConfigMap", "ServiceAccount", "PersistentVolumeClaim"].map(|kind| in_team(object("v1", kind, "known")));
    let naming = |name: &str, optional: bool| {
        job(template(1)
            .set("spec serviceAccountName", name)
            .set("spec containers 0 envFrom", json!([{ "configMapRef": { "name": name, "optional": optional } }]))
            .set("spec volumes", json!([{ "name": "data", "persistentVolumeClaim": { "claimName": name } }])))
    };
    assert_eq!(found(&[naming("known", false)], &known), QUIET);
    assert_eq!(found(&[naming("other", false)], &[]), QUIET);
    assert_eq!(found(&[naming("other", false)], &known), ["warning missing-object"; 3]);
    assert_eq!(found(&[naming("other", true)], &known), ["warning missing-object"; 2]);
}

/// A field that a rule reads and that a snapshot drops would silence the rule for every real user.
#[test]
fn each_cluster_rule_finds_the_same_through_a_snapshot_file() {
    let files = files_under(&project("fixtures/rules"));
    // An example with a base needs a Git repo, and one that is a folder has no `bad.yaml` to run.
    let has = |rule: &str, name: &str| files.contains(&format!("{rule}/{name}"));
    let rules = files.iter().filter_map(|file| file.strip_suffix("/cluster.yaml"));
    let rules: Vec<_> = rules.filter(|rule| has(rule, "bad.yaml") && !has(rule, "base.yaml")).collect();
    assert!(rules.len() > 10);
    rules.par_iter().for_each(|rule| {
        let repo = Repo::copy_of(&format!("fixtures/rules/{rule}"));
        let text = repo.read("bad.yaml");
        let command = text.lines().next().and_then(|line| line.strip_prefix("# muster ")).unwrap_or("check");
        repo.muster("snapshot --from cluster.yaml -o captured.json").exits(0);
        repo.muster(&format!("{command} bad.yaml --snapshot captured.json")).says(&format!("[{rule}]"));
    });
}
