//! Where the findings of Pod Security and of policies land, and what muster owns up to not knowing.

use serde_json::{Value, json};

use super::{binding, check, namespace, on, on_operation, policy, train_job, under};
use crate::delivery::committed;
use crate::support::jobs::{TRAIN, gpu_node, list, named};
use crate::support::{Repo, project, replaced};

const PYTORCH: &str = include_str!("../../fixtures/recorded/policy/pss-restricted-pytorch-init.yaml");

fn demanding(expression: &str) -> Value {
    policy("rule", json!({ "validations": [{ "expression": expression }] }))
}

fn with_example(name: &str, job: &str) -> Repo {
    let repo = Repo::with_job(job);
    repo.write("policies/rule.yaml", std::fs::read(project("deploy/policies").join(name)).unwrap());
    repo.write("muster.toml", "policies = [\"policies\"]\n");
    repo
}

#[test]
fn the_operators_own_container_is_named_with_what_can_be_done() {
    let run = Repo::with_job(PYTORCH).muster("check --allow pitfall").exits(1);
    run.says("the container `init-pytorch` that the operator adds lacks")
        .says("--pytorch-init-container-template-file");
    let run = check(
        &with_example(
            "registry.yaml",
            &PYTORCH.replace("example.com/", "registry.example.com/").replace("restricted", "baseline"),
        ),
        "",
    );
    run.exits(1)
        .says("denies the Pod for the container `init-pytorch` that the operator adds: every image must come from");
}

#[test]
fn a_denial_lands_on_the_value_that_decided() {
    check(&with_example("registry.yaml", TRAIN), "").exits(1).says("job.yaml:14:22: error[denied-by-policy]");
    check(&with_example("registry.yaml", &replaced(TRAIN, "example.com", "registry.example.com")), "").exits(0);
}

#[test]
fn the_examples_tell_good_jobs_from_bad() {
    check(&with_example("required-label.yaml", PYTORCH), "").says("every job needs the label `team`");
    let job = PYTORCH.replace("restricted", "baseline");
    check(
        &with_example("required-label.yaml", &replaced(&job, "{name: train, ", "{labels: {team: a}, name: train, ")),
        "",
    )
    .exits(0);
    check(&with_example("gpu-cap.yaml", &job), "").exits(0);
    let large = replaced(&job, "nvidia.com/gpu: 1", "nvidia.com/gpu: '40'");
    check(&with_example("gpu-cap.yaml", &large), "").exits(1).says("the job asks for 80 GPUs, and may have 64");
}

#[test]
fn the_objects_under_policies_are_never_delivered() {
    let objects = with_example("gpu-cap.yaml", TRAIN).objects("--emit jobs");
    assert_eq!(crate::support::labels(&objects), ["TFJob/train"]);
}

#[test]
fn hardening_is_offered_as_a_fix() {
    let repo = under([namespace("team-a", json!({ "pod-security.kubernetes.io/enforce": "restricted" }))]);
    check(&repo, "").exits(1).says("lacks `allowPrivilegeEscalation: false`, `capabilities.drop: [ALL]`");
    check(&repo, "--fix --unsafe-fixes").exits(0);
}

#[test]
fn what_only_the_cluster_knows_counts_as_unchecked_unless_the_rest_decides() {
    let verdict = |expression: &str| check(&under([demanding(expression), binding("rule", json!({}))]), "");
    for unknown in
        ["request.userInfo.username == 'a'", "authorizer.path('/').check('get').allowed()", "object.metadata.uid != ''"]
    {
        verdict(unknown).exits(0).says("note[not-evaluated]").says("no problems; 1 unchecked");
        assert!(!verdict(&format!("{unknown} || true")).exits(0).stdout.contains("unchecked"));
        verdict(&format!("{unknown} && false")).exits(1);
    }
}

#[test]
fn a_selector_on_an_unseen_namespace_is_decided_only_by_its_name() {
    let selecting = |labels: Value| {
        binding("rule", json!({ "matchResources": { "namespaceSelector": { "matchLabels": labels } } }))
    };
    let verdict = |labels: Value| check(&under([demanding("false"), selecting(labels)]), "");
    verdict(json!({ "tier": "gpu" })).exits(0).says("the labels of the Namespace `team-a`, which are unknown");
    verdict(json!({ "kubernetes.io/metadata.name": "team-a" })).exits(1);
    assert!(!verdict(json!({ "kubernetes.io/metadata.name": "other", "tier": "gpu" })).stdout.contains("unchecked"));
}

#[test]
fn only_an_operators_pods_have_an_owner() {
    let repo = under([
        demanding("object.metadata.?ownerReferences[0].kind == optional.of('TFJob')"),
        binding("rule", json!({})),
    ]);
    check(&repo, "--emit jobs").exits(0);
    check(&repo, "--emit pods").exits(1);
}

#[test]
fn the_last_line_says_that_a_snapshot_lacks_the_policies() {
    let (repo, cluster) = (Repo::with_job(TRAIN), Repo::new());
    let flags = format!("--snapshot {}", cluster.path("dump.json").display());
    cluster.write("dump.json", list([gpu_node("a", 8)]));
    check(&repo, &flags).exits(0).says("policies not checked (not in the snapshot)");
    cluster.write("dump.json", list([gpu_node("a", 8), demanding("false"), binding("rule", json!({}))]));
    assert!(!check(&repo, &flags).exits(1).says("policy `rule` denies the Pod").stdout.contains("not checked"));
}

#[test]
fn runaway_expressions_end_in_a_finding() {
    let doubling = |step: &str| {
        let next = |at: usize| json!({ "name": format!("v{}", at + 1), "expression": step.replace('V', &format!("variables.v{at}")) });
        let variables: Vec<_> =
            [json!({ "name": "v0", "expression": "dyn(['a'])" })].into_iter().chain((0..60).map(next)).collect();
        policy(
            "rule",
            json!({ "variables": variables, "validations": [{ "expression": "variables.v60 == variables.v60" }] }),
        )
    };
    for step in ["V + V", "[V, V]", "{V: V}", "[V.join() + V.join()]"] {
        let run = check(&under([doubling(step), binding("rule", json!({}))]), "");
        assert!(run.stdout.contains("takes more work") || run.stdout.contains("over the cost limit"), "{run}");
    }
    for deep in [format!("{}true{}", "(".repeat(5000), ")".repeat(5000)), format!("object{} == 1", ".a".repeat(5000))] {
        check(&under([demanding(&deep), binding("rule", json!({}))]), "").exits(1).says("invalid-expression");
    }
}

#[test]
fn a_plan_names_the_jobs_that_an_edited_namespace_shuts_out() {
    let repo = under([namespace("team-a", json!({ "pod-security.kubernetes.io/enforce": "baseline" }))]);
    committed(repo.write("other.yaml", named("other"))).edit("rule.json", "baseline", "restricted");
    let run = repo.muster("plan --base main").exits(1);
    run.says("shuts out 2 jobs that it does not edit: TFJob team-a/other and TFJob team-a/train");
}

#[test]
fn a_plan_judges_an_edit_by_the_rules_that_read_the_old_object() {
    let budget = std::fs::read_to_string(project("fixtures/rules/broken-crd-rule/good.yaml")).unwrap();
    let repo = Repo::with_job(&replaced(&budget, "self.most >= self.least", "self.least >= oldSelf.least"));
    let rule = json!({ "apiGroups": ["kubeflow.org"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["tfjobs"] });
    let count = "spec.tfReplicaSpecs.Worker.replicas";
    let validation =
        json!({ "expression": format!("object.{count} >= oldObject.{count}"), "message": "no job shrinks" });
    let fields = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [validation] });
    committed(repo.write("rule.json", list([policy("rule", fields), binding("rule", json!({}))])));
    repo.edit("job.yaml", "least: 4", "least: 5").edit("job.yaml", "replicas: 2", "replicas: 3");
    repo.muster("plan --base main --emit jobs").exits(0);
    repo.edit("job.yaml", "least: 5", "least: 3").edit("job.yaml", "replicas: 3", "replicas: 1");
    check(&repo, "--emit jobs").exits(0);
    let run = repo.muster("plan --base main --emit jobs").exits(1);
    run.says("a rule of its CRD refuses the edit: least is above most")
        .says("denies this edit of the TFJob: no job shrinks");
}

#[test]
fn a_house_rule_that_cannot_work_is_pointed_out() {
    let repo = with_example("registry.yaml", TRAIN);
    check(repo.edit("policies/rule.yaml", "policyName: own-registry", "policyName: own"), "")
        .says("muster knows no binding");
    check(repo.edit("policies/rule.yaml", "PolicyBinding", "PolicyBindng"), "").exits(1).says("unknown-kind");
}

#[test]
fn pods_that_muster_sees_only_in_parts_are_not_called_checked() {
    let spark = "{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, metadata: {name: a, namespace: team-a}, \
                 spec: {type: Python, image: a, sparkVersion: '4', driver: {cores: 1}, executor: {instances: 1}}}";
    let repo = with_example("registry.yaml", spark);
    check(&repo, "").exits(0).says("the policies on Pods are not evaluated").says("1 unchecked");
}

#[test]
fn nothing_that_is_computed_from_a_secret_is_shown() {
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "a" }, "stringData": { "key": "hunter2pass" } });
    for validation in [
        json!({ "expression": "false", "messageExpression": "'bad ' + string(object.data.key)" }),
        json!({ "expression": "int(object.data.key) == 1" }),
    ] {
        let run = check(&under(on("secrets", validation).into_iter().chain([secret.clone()])), "").exits(1);
        assert!(!run.says("denies the Secret").stdout.contains("aHVudGVy"));
    }
}

#[test]
fn the_first_pod_and_what_kubernetes_makes_of_a_workload_are_judged_too() {
    check(&under(on("pods", json!({ "expression": "!object.metadata.name.endsWith('-0')" }))), "").exits(1);

    let claim =
        json!({ "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "2Ti" } } } });
    let volume = json!({ "name": "a", "ephemeral": { "volumeClaimTemplate": claim } });
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a" }], "volumes": [volume] });
    let spec = json!({ "schedule": "@daily", "jobTemplate": { "spec": { "template": { "spec": pod } } } });
    let cron = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "metadata": { "name": "a" }, "spec": spec });
    for (resource, expression, kind) in [
        ("jobs", "object.spec.backoffLimit < 6", "Job"),
        ("persistentvolumeclaims", "object.spec.resources.requests.storage != '2Ti'", "PersistentVolumeClaim"),
    ] {
        let repo = under(on(resource, json!({ "expression": expression })).into_iter().chain([cron.clone()]));
        check(&repo, "").exits(1).says(&format!("denies the {kind}")).says("1 error");
    }
}

#[test]
fn a_selector_sees_the_labels_that_a_controller_generates() {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a" }] });
    let spec = json!({ "template": { "spec": pod } });
    let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "a" }, "spec": spec });
    for (operator, status) in [("Exists", 1), ("DoesNotExist", 0)] {
        let selector =
            json!({ "matchExpressions": [{ "key": "batch.kubernetes.io/controller-uid", "operator": operator }] });
        let bound = binding("rule", json!({ "matchResources": { "objectSelector": selector } }));
        let repo = Repo::new();
        repo.write("all.json", list([job.clone(), demanding("false"), bound]));
        check(&repo, "").exits(status);
    }
}

#[test]
fn replica_sets_and_claims_have_what_their_controllers_give_them() {
    let labels = json!({ "app": "a" });
    let template =
        json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "a", "image": "a" }] } });
    let spec = json!({ "minReadySeconds": 5, "selector": { "matchLabels": labels }, "template": template });
    let deployment =
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "a" }, "spec": spec });
    let mut set = deployment.clone();
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    set["kind"] = json!("StatefulSet");
    set["spec"]["volumeClaimTemplates"] = json!([{ "metadata": { "name": "data" }, "spec": claim }]);
    for (workload, resource, expression) in [
        (deployment, "replicasets", "object.spec.minReadySeconds == 5 && object.metadata.labels.size() == 2"),
        (set, "persistentvolumeclaims", "object.metadata.labels.app == 'a' && !has(object.metadata.ownerReferences)"),
    ] {
        let verdict = |expression: &str| {
            check(&under(on(resource, json!({ "expression": expression })).into_iter().chain([workload.clone()])), "")
        };
        verdict(expression).exits(0);
        verdict(&format!("!({expression})")).exits(1);
    }
}

#[test]
fn a_new_object_has_an_empty_status_and_an_edited_one_an_unknown_status() {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a" }] });
    let spec = json!({ "template": { "spec": pod } });
    let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "a" }, "spec": spec });
    let rule = on("jobs", json!({ "expression": "!has(object.status.active)" }));
    check(&under(rule.into_iter().chain([job])), "").exits(0);

    let [mut rule, bound] = on("tfjobs", json!({ "expression": "has(oldObject.status.completionTime)" }));
    rule["spec"]["matchConstraints"]["resourceRules"][0]["operations"] = json!(["UPDATE"]);
    let repo = Repo::with_job(TRAIN);
    committed(repo.write("rule.json", list([rule, bound]))).edit("job.yaml", "replicas: 2", "replicas: 3");
    repo.muster("plan --base main --emit jobs").exits(0).says("reads `status`, which only the cluster knows");
}

#[test]
fn a_request_names_the_version_that_the_policy_gets() {
    let expression = "request.kind.version == 'v1beta2' && request.requestKind.version == 'v1beta1'";
    let [mut rule, bound] = on("localqueues", json!({ "expression": expression }));
    rule["spec"]["matchConstraints"]["resourceRules"][0]["apiVersions"] = json!(["v1beta2"]);
    let (metadata, spec) = (json!({ "name": "a" }), json!({ "clusterQueue": "a" }));
    let queue =
        json!({ "apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "LocalQueue", "metadata": metadata, "spec": spec });
    assert!(!check(&under([rule, bound, queue]), "").stdout.contains("denied-by-policy"));
}

#[test]
fn a_selector_on_a_generated_value_counts_as_unchecked() {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a" }] });
    let spec = json!({ "completionMode": "Indexed", "completions": 2, "template": { "spec": pod } });
    let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "a" }, "spec": spec });
    let selector = json!({ "matchLabels": { "batch.kubernetes.io/controller-uid": "a" } });
    let bound = binding("rule", json!({ "matchResources": { "objectSelector": selector } }));
    let repo = Repo::new();
    repo.write("all.json", list([job, demanding("false"), bound]));
    check(&repo, "").exits(0).says("a label whose value only the cluster knows").says("1 unchecked");
}

#[test]
fn a_slice_of_a_leader_worker_set_is_within_one_group() {
    let verdict = |replicas: u32, size: u32| {
        let annotations = json!({
            "kueue.x-k8s.io/podset-slice-required-topology": "host",
            "kueue.x-k8s.io/podset-slice-size": "4",
        });
        let pod = json!({ "containers": [{ "name": "a", "image": "a" }] });
        let template = json!({ "metadata": { "annotations": annotations }, "spec": pod });
        let spec =
            json!({ "replicas": replicas, "leaderWorkerTemplate": { "size": size, "workerTemplate": template } });
        let (version, metadata) = ("leaderworkerset.x-k8s.io/v1", json!({ "name": "a" }));
        let set = json!({ "apiVersion": version, "kind": "LeaderWorkerSet", "metadata": metadata, "spec": spec });
        check(&under([set]), "")
    };
    verdict(4, 2).exits(1).says("a slice cannot have `4` of the role's 2 Pods");
    verdict(0, 8).exits(0);
}

#[test]
fn a_pod_has_what_its_stateful_set_or_its_job_gives_it() {
    let labels = json!({ "app": "a" });
    let mut template =
        json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "a", "image": "a" }] } });
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let claims = json!([{ "metadata": { "name": "data" }, "spec": claim }]);
    let of_set = json!({ "serviceName": "s", "selector": { "matchLabels": labels }, "template": template, "volumeClaimTemplates": claims });
    template["spec"]["restartPolicy"] = json!("Never");
    let indexed = json!({ "completionMode": "Indexed", "completions": 2, "template": template });
    let of_cron = json!({ "schedule": "@daily", "jobTemplate": { "spec": indexed } });
    for (version, kind, spec, expression) in [
        ("apps/v1", "StatefulSet", of_set, "object.spec.subdomain == 's' && object.spec.volumes[0].name == 'data'"),
        ("batch/v1", "CronJob", of_cron, "has(object.spec.hostname) && has(object.metadata.finalizers)"),
    ] {
        let workload = json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "a" }, "spec": spec });
        let repo = Repo::new();
        repo.write("all.json", list(on("pods", json!({ "expression": expression })).into_iter().chain([workload])));
        check(&repo, "--allow-empty").exits(0);
    }
}

#[test]
fn a_service_of_type_node_port_gets_its_ports() {
    let verdict = |kind: &str| {
        let spec = json!({ "type": kind, "ports": [{ "port": 80 }] });
        let service = json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "a" }, "spec": spec });
        let rule = on("services", json!({ "expression": "object.spec.ports.all(port, !has(port.nodePort))" }));
        let repo = Repo::new();
        repo.write("all.json", list(rule.into_iter().chain([service])));
        check(&repo, "--allow-empty")
    };
    verdict("ClusterIP").exits(0);
    verdict("NodePort").exits(1).says("denies the Service");
}

#[test]
fn a_field_that_the_request_or_the_namespace_lacks_is_refused() {
    let verdict = |expression: &str| check(&under(on("secrets", json!({ "expression": expression }))), "");
    verdict("request.userinfo.username == 'a'").exits(1).says("`request` has no field `userinfo`");
    verdict("has(namespaceObject.metadata.label)").exits(1).says("did you mean `labels`?");
    verdict("request.userInfo.username == 'a' && [object].all(request, has(request.data))").exits(0);
}

#[test]
fn a_namespace_keeps_the_snapshots_level_unless_the_repo_sets_one() {
    let level = |level: &str| json!({ "pod-security.kubernetes.io/enforce": level });
    let cluster = Repo::new();
    cluster.write("dump.json", list([gpu_node("a", 8), namespace("team-a", level("restricted"))]));
    let flags = format!("--snapshot {}", cluster.path("dump.json").display());
    check(&under([namespace("team-a", json!({}))]), &flags).exits(1).says("the level is the snapshot's");
    check(&under([namespace("team-a", level("baseline"))]), &flags).exits(0);
}

#[test]
fn params_that_a_selector_finds_in_the_repo_may_not_be_all() {
    let cluster = Repo::new();
    cluster.write("dump.json", list([gpu_node("a", 8)]));
    let verdict = |expression: &str| {
        let metadata = json!({ "name": "a", "namespace": "team-a", "labels": { "a": "b" } });
        let params = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata });
        let mut rule = demanding(expression);
        rule["spec"]["paramKind"] = json!({ "apiVersion": "v1", "kind": "ConfigMap" });
        let reference = json!({ "selector": { "matchLabels": { "a": "b" } }, "parameterNotFoundAction": "Deny" });
        let repo = under([rule, binding("rule", json!({ "paramRef": reference })), params]);
        check(&repo, &format!("--snapshot {}", cluster.path("dump.json").display()))
    };
    verdict("true").exits(0).says("which the snapshot does not show");
    verdict("false").exits(1).says("denies the Pod");
}

#[test]
fn a_plain_pod_needs_a_sound_queue_name_and_a_replication_controller_meets_pod_security() {
    let spec = json!({ "containers": [{ "name": "a", "image": "a" }] });
    let metadata = json!({ "name": "a", "labels": { "kueue.x-k8s.io/queue-name": "Bad_Q" } });
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec });
    check(&under([pod]), "").exits(1).says("error[refused-by-kueue]");

    let metadata = json!({ "name": "a", "namespace": "team-b" });
    let spec = json!({ "template": { "metadata": { "labels": { "app": "a" } }, "spec": spec } });
    let controller = json!({ "apiVersion": "v1", "kind": "ReplicationController", "metadata": metadata, "spec": spec });
    let strict = namespace("team-b", json!({ "pod-security.kubernetes.io/enforce": "restricted" }));
    check(&under([controller, strict]), "").exits(1).says("error[pod-security]");
}

#[test]
fn bindings_network_policies_and_namespaces_have_their_defaults() {
    let (group, metadata) = ("rbac.authorization.k8s.io", json!({ "name": "a" }));
    let (role, user) =
        (json!({ "apiGroup": group, "kind": "Role", "name": "a" }), json!({ "kind": "User", "name": "a" }));
    let bound = json!({ "apiVersion": format!("{group}/v1"), "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": [user] });
    let network = json!({ "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": { "podSelector": {} } });
    for (object, resource, expression) in [
        (bound, "rolebindings", "object.subjects[0].apiGroup == object.roleRef.apiGroup"),
        (network, "networkpolicies", "object.spec.policyTypes == ['Ingress']"),
        (namespace("team-a", json!({})), "namespaces", "object.spec.finalizers == ['kubernetes']"),
    ] {
        check(&under(on(resource, json!({ "expression": expression })).into_iter().chain([object])), "").exits(0);
    }
}

#[test]
fn a_label_that_a_merge_removes_from_a_namespace_no_longer_counts() {
    let strict = namespace("team-a", json!({ "pod-security.kubernetes.io/enforce": "restricted" }));
    let cluster = Repo::new();
    cluster.write("dump.json", list([gpu_node("a", 8), strict.clone()]));
    let plan = format!("plan --base main --snapshot {}", cluster.path("dump.json").display());
    let (relaxed, unlabelled) = (under([strict]), namespace("team-a", json!({})));
    committed(&relaxed).write("rule.json", list([unlabelled.clone()])).muster(&plan).exits(0);
    // Someone else has set the label, so the sync leaves it.
    committed(&under([unlabelled])).muster(&plan).exits(1).says("pod-security");
}

#[test]
fn a_policy_selects_by_the_labels_that_only_the_snapshots_namespace_has() {
    let cluster = Repo::new();
    cluster.write("dump.json", list([gpu_node("a", 8), namespace("team-a", json!({ "tier": "gpu" }))]));
    let selecting = json!({ "matchResources": { "namespaceSelector": { "matchLabels": { "tier": "gpu" } } } });
    let repo = under([namespace("team-a", json!({})), demanding("false"), binding("rule", selecting)]);
    check(&repo, &format!("--snapshot {}", cluster.path("dump.json").display())).exits(1).says("denies the Pod");
}

#[test]
fn a_plan_sends_what_it_prunes_to_the_policies_on_deleting() {
    let guarded = |resource: &str| {
        let expression =
            "object == null && request.operation == 'DELETE' && !oldObject.metadata.name.startsWith('train')";
        let repo =
            under(on_operation("DELETE", resource, vec![json!({ "expression": expression, "message": "it stays" })]));
        let data = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "train-data" } });
        committed(repo.write("other.yaml", named("other")).write("data.json", data.to_string()));
        repo
    };
    let plan = |repo: &Repo, flags: &str| repo.muster(&format!("plan --base main {flags}"));
    plan(&guarded("*"), "--emit jobs").exits(0);
    plan(guarded("*").remove("other.yaml"), "--emit jobs").exits(0);
    plan(guarded("*").remove("job.yaml"), "--emit jobs").exits(1).says("denies the pruning of the TFJob: it stays");
    plan(guarded("*").remove("data.json"), "--emit jobs").exits(1).says("denies the pruning of the ConfigMap");
    plan(guarded("*").remove("job.yaml").remove("rule.json"), "--emit jobs").exits(0);

    // An edit prunes the job only if it gives it another name.
    plan(guarded("*").edit("job.yaml", "train:1", "train:2"), "--emit jobs").exits(0);
    plan(guarded("pods").edit("job.yaml", "train:1", "train:2"), "--emit pods").exits(1).says("the pruning of the Pod");
}

#[test]
fn no_policy_judges_the_edit_or_the_pruning_of_another() {
    let other = |expression: &str| {
        list([policy("other", json!({ "validations": [{ "expression": expression }] })), binding("other", json!({}))])
    };
    let guarded = |operation: &str| {
        let repo = under(on_operation(operation, "*", vec![json!({ "expression": "false" })]));
        committed(repo.write("other.json", other("true")));
        repo
    };
    guarded("UPDATE").write("other.json", other("1 == 1")).muster("plan --base main").exits(0);
    guarded("DELETE").remove("other.json").muster("plan --base main").exits(0);
}

#[test]
fn only_the_cluster_knows_the_volume_of_a_claim_that_is_pruned() {
    let validation = json!({ "expression": "oldObject.spec.volumeName != 'shared'" });
    let repo = under(on_operation("DELETE", "persistentvolumeclaims", vec![validation]));
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let claim =
        json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": "a" }, "spec": spec });
    committed(repo.write("claim.json", claim.to_string()));
    repo.remove("claim.json").muster("plan --base main").says("it reads `volumeName`, which only the cluster knows");
}

#[test]
fn a_policy_sees_the_job_set_of_a_train_job() {
    let verdict = |expression: &str| {
        check(&under(on("jobsets", json!({ "expression": expression })).into_iter().chain(train_job(json!([])))), "")
    };
    for expression in [
        "object.metadata.labels.team == 'a' && object.metadata.ownerReferences[0].kind == 'TrainJob'",
        "object.spec.replicatedJobs.all(job, job.replicas * job.template.spec.parallelism == 4)",
        "object.spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits['nvidia.com/gpu'] == '1'",
    ] {
        assert!(!verdict(expression).exits(0).stdout.contains("not-evaluated"));
        verdict(&format!("!({expression})")).exits(1).says("denies the JobSet");
    }
}

#[test]
fn a_request_for_a_device_has_the_count_that_the_server_gives_it() {
    let devices = json!({ "devices": { "requests": [{ "name": "gpu", "exactly": { "deviceClassName": "gpu" } }] } });
    let template = json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": { "name": "a" },
        "spec": { "spec": devices },
    });
    let expression = "object.spec.spec.devices.requests.all(own, own.exactly.allocationMode == 'ExactCount' && own.exactly.count == 1)";
    let rule = on("resourceclaimtemplates", json!({ "expression": expression }));
    check(&under(rule.into_iter().chain([template])), "").exits(0);
}

#[test]
fn a_pod_with_limits_of_its_own_gets_requests() {
    let container = json!({ "name": "a", "image": "a:1", "resources": { "requests": { "cpu": 0.5 } } });
    let spec = json!({ "containers": [container], "resources": { "limits": { "cpu": 2, "memory": "4Gi" } } });
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "a" }, "spec": spec });
    let expression =
        "!has(object.spec.resources) || object.spec.resources.requests == {'cpu': '500m', 'memory': '4Gi'}";
    check(&under([demanding(expression), binding("rule", json!({})), pod]), "").exits(0);
}

#[test]
fn the_overhead_of_a_runtime_class_is_a_string() {
    let class = json!({
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": { "name": "a" },
        "handler": "a",
        "overhead": { "podFixed": { "cpu": 1 } },
    });
    let rule = on("runtimeclasses", json!({ "expression": "object.overhead.podFixed.cpu == '1'" }));
    check(&under(rule.into_iter().chain([class])), "").exits(0);
}

/// Checks an object with these fields against a CRD that has this rule on the whole of it.
fn check_under_rule(rule: &str, metadata: Value, weights: Value) -> crate::support::Run {
    let fields = json!({ "weights": { "type": "array", "items": { "type": "number" } } });
    let schema = json!({ "type": "object", "properties": fields, "x-kubernetes-validations": [{ "rule": rule }] });
    let version = json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } });
    let names = json!({ "kind": "Mix", "plural": "mixes" });
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "mixes.example.com" },
        "spec": { "group": "example.com", "scope": "Namespaced", "names": names, "versions": [version] },
    });
    let object = json!({ "apiVersion": "example.com/v1", "kind": "Mix", "metadata": metadata, "weights": weights });
    check(&under([crd, object]), "")
}

#[test]
fn a_rule_of_a_crd_sees_a_generated_name() {
    let verdict = |rule: &str| check_under_rule(rule, json!({ "generateName": "a-" }), json!([]));
    verdict("self.metadata.name.size() == 7").exits(0);
    verdict("self.metadata.name.size() < 7").exits(1).says("broken-crd-rule");
}

#[test]
fn an_empty_list_of_numbers_adds_up_to_a_double() {
    check_under_rule("self.weights.sum() + 1.0 > 0.0", json!({ "name": "a" }), json!([])).exits(0);
}

#[test]
fn a_policy_sees_the_defaults_of_a_kind_whose_crd_is_not_given() {
    let holds = |resource: &str, expression: &str, object: Value| {
        check(&under(on(resource, json!({ "expression": expression })).into_iter().chain([object])), "").exits(0);
    };
    let pod = json!({ "spec": { "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a:1" }] } });
    let spec = json!({ "replicatedJobs": [{ "name": "a", "template": { "spec": { "template": pod } } }] });
    let set = json!({ "apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": { "name": "a" }, "spec": spec });
    holds("jobsets", "object.spec.replicatedJobs[0].replicas == 1", set);
    let spec = json!({ "namespaceSelector": {} });
    let queue = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": { "name": "a" }, "spec": spec });
    holds("clusterqueues", "object.spec.preemption.withinClusterQueue == 'Never'", queue);
}

#[test]
fn a_slip_for_a_field_with_a_default_is_still_named() {
    let spec = json!({ "namespaceSelector": {}, "queuingStrategy": "StrictFIFO", "withinClusterQueue": "Never" });
    let queue = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": { "name": "a" }, "spec": spec });
    check(&under([queue]), "")
        .exits(1)
        .says("did you mean `queueingStrategy`?")
        .says("move it under `spec.preemption`");
}

#[test]
fn a_policy_sees_the_default_weight_of_a_volcano_queue() {
    let spec = json!({ "reclaimable": true });
    let queue = json!({ "apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": { "name": "a" }, "spec": spec });
    check(&under(on("queues", json!({ "expression": "object.spec.weight == 1" })).into_iter().chain([queue])), "")
        .exits(0);
}

#[test]
fn a_policy_sees_what_an_app_tracks_its_objects_by() {
    let verdict = |app: &str, expression: &str| {
        let repo = Repo::new();
        repo.write("jobs/train.yaml", TRAIN).write("apps/jobs.yaml", app);
        repo.write("jobs/rule.yaml", list(on("tfjobs", json!({ "expression": expression }))));
        check(&repo, "")
    };
    let argo_cd = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: jobs}\nspec:\n  project: default\n  \
        source: {repoURL: 'https://example.com/repo.git', path: jobs}\n  destination: {name: in-cluster, namespace: ml}\n";
    verdict(argo_cd, "!('a' in object.metadata.annotations)").exits(0);
    verdict(argo_cd, "'argocd.argoproj.io/tracking-id' in object.metadata.annotations").exits(0);
    verdict(argo_cd, "'a' in object.metadata.annotations").exits(1).says("denied-by-policy");
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: jobs, namespace: flux-system}\n\
        spec: {path: ./jobs, prune: true, interval: 1m, sourceRef: {kind: GitRepository, name: flux-system}}\n";
    verdict(flux, "object.metadata.labels['kustomize.toolkit.fluxcd.io/name'] == 'jobs'").exits(0);
    verdict(flux, "'helm.toolkit.fluxcd.io/name' in object.metadata.labels").exits(1).says("denied-by-policy");
}

#[test]
fn an_object_that_is_no_job_can_ignore_a_rule() {
    let verdict = |ignored: &str, replicas: i32| {
        let labels = json!({ "app": "a" });
        let pod = json!({ "hostPID": true, "containers": [{ "name": "a", "image": "a:1" }] });
        let template = json!({ "metadata": { "labels": labels }, "spec": pod });
        let spec = json!({ "replicas": replicas, "selector": { "matchLabels": labels }, "template": template });
        let metadata = json!({ "name": "a", "namespace": "web", "annotations": { "muster/ignore": ignored } });
        let deployment = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec });
        check(&under([namespace("web", json!({ "pod-security.kubernetes.io/enforce": "baseline" })), deployment]), "")
    };
    verdict("over-quota", 1).exits(1).says("pod-security");
    verdict("pod-security", 1).exits(0);
    verdict("pod-security, invalid", -1).exits(1);
}

#[test]
fn a_policy_sees_the_defaults_of_kubeflows_kinds() {
    let expression = "!object.spec.suspend && object.spec.managedBy == 'trainer.kubeflow.org/trainjob-controller'";
    let rule = on("trainjobs", json!({ "expression": expression }));
    check(&under(rule.into_iter().chain(train_job(json!([])))), "").exits(0);
    let repo = under(on("tfjobs", json!({ "expression": "!object.spec.runPolicy.suspend" })));
    check(repo.edit("job.yaml", "  tfReplicaSpecs:", "  runPolicy: {backoffLimit: 1}\n  tfReplicaSpecs:"), "").exits(0);
}

#[test]
fn a_policy_sees_the_default_behavior_of_an_autoscaler() {
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "a" });
    let spec =
        json!({ "scaleTargetRef": target, "maxReplicas": 2, "behavior": { "scaleDown": { "selectPolicy": "Min" } } });
    let scaler = json!({ "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": { "name": "a" }, "spec": spec });
    let expression =
        "size(object.spec.behavior.scaleUp.policies) == 2 && object.spec.behavior.scaleDown.selectPolicy == 'Min'";
    let rule = on("horizontalpodautoscalers", json!({ "expression": expression }));
    check(&under(rule.into_iter().chain([scaler])), "").exits(0);
}

#[test]
fn a_policy_sees_label_keys_merged_into_their_selector() {
    let key = "training.kubeflow.org/job-name";
    let spread = format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, \
         labelSelector: {{}}, matchLabelKeys: [{key}]}}]\n          containers:"
    );
    let expression =
        format!("object.spec.topologySpreadConstraints[0].labelSelector.matchExpressions[0].key == '{key}'");
    let repo = under(on("pods", json!({ "expression": expression })));
    check(repo.edit("job.yaml", "containers:", &spread), "").exits(0);
}

#[test]
#[ignore = "needs helm"]
fn a_policy_sees_the_labels_that_a_helm_release_adds() {
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: jobs, namespace: flux-system}\n\
        spec: {interval: 1m, chart: {spec: {chart: ./c, sourceRef: {kind: GitRepository, name: flux-system}}}}\n";
    let repo = Repo::new();
    repo.write("apps/jobs.yaml", release).write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    repo.write("c/templates/job.yaml", TRAIN);
    let verdict = |expression: &str| {
        check(repo.write("c/templates/rule.yaml", list(on("tfjobs", json!({ "expression": expression })))), "")
    };
    verdict("object.metadata.labels['helm.toolkit.fluxcd.io/name'] == 'jobs'").exits(0);
    verdict("object.metadata.labels['helm.toolkit.fluxcd.io/namespace'] == 'flux-system'").exits(0);
    verdict("object.metadata.labels['app.kubernetes.io/managed-by'] == 'Helm'").exits(0);
    verdict("object.metadata.labels['helm.toolkit.fluxcd.io/name'] != 'jobs'").exits(1).says("denied-by-policy");
    verdict("'kustomize.toolkit.fluxcd.io/name' in object.metadata.labels").exits(1).says("denied-by-policy");
}

#[test]
fn the_first_pod_of_a_role_is_judged_by_whatever_sets_it_apart() {
    const INDEX: &str = "training.kubeflow.org/replica-index";
    let denies = |objects: [Value; 2], job: &str| {
        let repo = Repo::with_job(job);
        repo.write("rule.json", list(objects));
        check(&repo, "").exits(1).says("error[denied-by-policy]");
    };
    let bound = || binding("rule", json!({}));
    for expression in [
        "!object.metadata.name.endsWith('-0')",
        "!request.name.endsWith('-0')",
        &format!("object.metadata.labels['{INDEX}'] != '0'"),
        "object.spec.containers.all(c, c.env.all(e, !e.value.contains('\"index\":0')))",
    ] {
        denies([demanding(expression), bound()], TRAIN);
    }
    let of_first = json!({ "matchResources": { "objectSelector": { "matchLabels": { INDEX: "0" } } } });
    denies([demanding("false"), binding("rule", of_first)], TRAIN);
    // The server copies the Pod's own label into the selector.
    let spread = format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway, \
         labelSelector: {{}}, matchLabelKeys: [{INDEX}]}}]\n          containers:"
    );
    let expression = "object.spec.topologySpreadConstraints[0].labelSelector.matchExpressions[0].values != ['0']";
    denies([demanding(expression), bound()], &replaced(TRAIN, "containers:", &spread));
}
