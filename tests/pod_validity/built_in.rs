//! The built-in objects beside the jobs, and the kinds that muster has no schema for.

use serde_json::{Value, json};

use super::mutants::Mutator;
use crate::support::control_plane::ControlPlane;
use crate::support::dry_run::DryRun;
use crate::support::jobs::TRAIN;
use crate::support::{Repo, setting};

const NONE: [&str; 0] = [];

/// `rest` is the other entries of a map in flow style.
fn beside_a_job(api_version: &str, kind: &str, rest: &str) -> Repo {
    let repo = Repo::with_job(TRAIN);
    repo.write("other.yaml", format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: x}}, {rest}}}"));
    repo
}

#[test]
fn what_the_server_refuses_is_an_error() {
    let mount = "spec: {containers: [{name: a, image: a, volumeMounts: [{name: x, mountPath: /x}]}]}";
    for (api_version, kind, rest, rule) in [
        (
            "v1",
            "PersistentVolumeClaim",
            "spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1GB}}}",
            "invalid-quantity",
        ),
        ("v1", "PersistentVolumeClaim", "spec: {accessModes: [ReadWriteMany]}", "invalid-object"),
        ("v1", "ConfigMap", "date: {a: b}", "unknown-field"),
        ("v1", "ConfigMap", "data: {a: b}, binaryData: {a: YQ==}", "invalid-object"),
        ("v1", "Configmap", "data: {a: b}", "unknown-kind"),
        ("v1", "Deployment", "spec: {}", "unknown-kind"),
        ("rbac.authorisation.k8s.io/v1", "Role", "rules: []", "unknown-kind"),
        ("v1", "Service", "spec: {ports: [{port: 70000}]}", "invalid-service"),
        ("v1", "Pod", mount, "mount-without-volume"),
        ("policy/v1beta1", "PodDisruptionBudget", "spec: {minAvailable: 1}", "unavailable-api-version"),
        ("resource.k8s.io/v1", "ResourceClaim", "spec: {devices: {requests: [{name: a}]}}", "invalid-resource-claim"),
    ] {
        assert_eq!(beside_a_job(api_version, kind, rest).findings(""), [rule], "{kind} {rest}");
    }
}

#[test]
fn a_built_in_kind_takes_what_a_custom_resource_would_not() {
    let container = "{name: a, image: a, env: [{name: A}, {name: A}], resources: {limits: {cpu: 0.5}}}";
    let template =
        format!("{{metadata: {{labels: {{a: b}}, creationTimestamp: null}}, spec: {{containers: [{container}]}}}}");
    let spec = format!("spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}}}, status: {{}}");
    assert_eq!(beside_a_job("apps/v1", "Deployment", &spec).findings(""), NONE);
}

#[test]
fn a_kind_with_no_schema_gets_a_note() {
    for (api_version, kind) in [
        ("serving.knative.dev/v1", "Service"),
        ("networking.x-k8s.io/v1", "Ingress"),
        ("resource.k8s.io/v1beta1", "ResourceClaim"),
        ("coordination.k8s.io/v1", "Lease"),
    ] {
        assert_eq!(beside_a_job(api_version, kind, "spec: {}").findings(""), ["not-checked"], "{api_version}");
    }
}

#[test]
fn a_runtime_meets_its_own_schema_and_gets_no_note() {
    let pod = "{spec: {containers: [{name: node, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}";
    let spec = format!(
        "spec: {{template: {{spec: {{replicatedJobs: [{{name: node, template: {{spec: {{template: {pod}}}}}}}]}}}}}}"
    );
    let repo = beside_a_job("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", &spec);
    assert_eq!(repo.findings(""), NONE);
    assert_eq!(repo.edit("other.yaml", "image:", "imgae:").findings(""), ["unknown-field"]);
}

#[test]
fn no_finding_holds_the_value_of_a_secret() {
    for rest in [
        "data: {token: hunter-2!}",
        "stringData: {pin: 73914}",
        "stringData: hunter-2!",
        "strinData: {token: hunter-2!}",
        "token: hunter-2!",
        "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter-2!}",
    ] {
        let report = beside_a_job("v1", "Secret", rest).muster("check --format json").exits(1).stdout;
        assert!(!report.contains("hunter") && !report.contains("73914"), "{report}");
    }
}

#[test]
fn a_secret_that_another_tool_fills_in_is_no_error() {
    let encrypted = "data: {token: 'ENC[AES256_GCM,data:YQ==]'}, sops: {mac: 'ENC[]'}";
    assert_eq!(beside_a_job("v1", "Secret", encrypted).findings(""), ["not-checked"]);
    assert_eq!(beside_a_job("v1", "Secret", "data: {token: '<path:team/data#token>'}").findings(""), NONE);
}

#[test]
fn verdicts_follow_the_version_of_kubernetes() {
    let pod = |fields: &str| format!("spec: {{containers: [{{name: a, image: a}}], {fields}}}");
    let rule = "restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [1]}}]";
    let restarts = pod(&format!("initContainers: [{{name: b, image: a, restartPolicy: Never, {rule}}}]"));
    let bundle = pod("volumes: [{name: a, projected: {sources: [{clusterTrustBundle: {name: a, path: a}}]}}]");
    type RulesByVersion = [(u32, &'static [&'static str]); 2];
    let cases: [(_, _, _, RulesByVersion); 7] = [
        ("v1", "Pod", pod("hostAliases: [{ip: 010.0.0.1}]"), [(35, &[]), (36, &["invalid-dns"])]),
        ("v1", "Pod", restarts, [(35, &["invalid-container"]), (36, &[])]),
        ("v1", "Pod", bundle, [(36, &["field-too-new"]), (37, &[])]),
        (
            "v1",
            "Pod",
            pod("volumes: [{name: a, emptyDir: {mode: 511}}]"),
            [(36, &["unknown-field"]), (37, &["field-too-new"])],
        ),
        (
            "v1",
            "Pod",
            pod("securityContext: {seLinuxChangePolicy: MountOption}"),
            [(36, &["invalid-security-context"]), (37, &[])],
        ),
        (
            "policy/v1beta1",
            "PodDisruptionBudget",
            "spec: {}".into(),
            [(24, &["not-checked"]), (25, &["unavailable-api-version"])],
        ),
        ("resource.k8s.io/v1", "DeviceClass", "spec: {}".into(), [(33, &["unavailable-api-version"]), (34, &[])]),
    ];
    for (api_version, kind, rest, verdicts) in cases {
        let repo = beside_a_job(api_version, kind, &rest);
        for (minor, rules) in verdicts {
            assert_eq!(repo.findings(&format!("--kubernetes-version 1.{minor}")), rules, "1.{minor}: {rest}");
        }
    }
    let service = beside_a_job("v1", "Service", "spec: {clusterIP: None}");
    service.edit("other.yaml", "name: x", "name: 70b-metrics");
    assert_eq!(service.findings("--kubernetes-version 1.35"), ["invalid-name"]);
    assert_eq!(service.findings("--kubernetes-version 1.36"), NONE);
}

#[test]
fn the_period_of_a_schedule_is_a_duration_as_go_reads_it() {
    let findings = |period: &str| {
        let pod = "{spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}";
        let spec = format!("spec: {{schedule: '@every {period}', jobTemplate: {{spec: {{template: {pod}}}}}}}");
        beside_a_job("batch/v1", "CronJob", &spec).findings("")
    };
    for period in ["1h30m", "+1h", "90000000\u{b5}s"] {
        assert_eq!(findings(period), NONE, "{period}");
    }
    for period in ["1d", "1.2.3s"] {
        assert_eq!(findings(period), ["invalid-object"], "{period}");
    }
}

#[test]
fn a_deeply_nested_selector_is_refused_without_a_crash() {
    let expression = format!("{}true{}", "(".repeat(2000), ")".repeat(2000));
    let repo = beside_a_job(
        "resource.k8s.io/v1",
        "DeviceClass",
        &format!("spec: {{selectors: [{{cel: {{expression: '{expression}'}}}}]}}"),
    );
    assert_eq!(repo.findings(""), ["invalid-object"]);
}

#[test]
fn only_the_first_hundred_faults_of_an_object_are_explained() {
    let keys: Vec<_> = (0..500).map(|number| format!("key{number}: 1")).collect();
    let findings = beside_a_job("v1", "ConfigMap", &keys.join(", ")).findings("");
    assert_eq!(findings, [vec!["unknown-field"; 100], vec!["over-limit"]].concat());
}

/// `MUSTER_MUTANTS` sets the number of objects, and `MUSTER_TEST_SEED` picks them.
#[test]
#[ignore = "needs etcd, kube-apiserver 1.34, kube-controller-manager and kubectl"]
fn verdicts_are_those_of_an_api_server() {
    let (count, seed) = (setting("MUSTER_MUTANTS", 600), setting("MUSTER_TEST_SEED", 1));
    let (mut mutator, repo) = (Mutator::new(include_str!("objects.txt"), seed), Repo::new());
    let draw = |number: usize| {
        let text = mutator.single(number).fields.to_string().replace("\"NULL\"", "null");
        let mut object: Value = serde_json::from_str(&text).unwrap();
        if object["metadata"]["name"].is_null() {
            object["metadata"]["name"] = json!(format!("m{number}"));
        }
        repo.write(&format!("{number}.json"), object.to_string());
        object
    };
    let objects: Vec<_> = (0..count).map(draw).collect();
    let report = repo.muster("check --format json").json();
    let is_refusal = |found: &&Value| found["group"] == "invalid" && found["rule"] != "duplicate-object";
    let refusals: Vec<_> = report["diagnostics"].as_array().unwrap().iter().filter(is_refusal).collect();

    let plane = ControlPlane::start();
    let (server, mut refused, mut disagreements) = (DryRun::on(&plane), 0, Vec::new());
    for (number, object) in objects.iter().enumerate() {
        let theirs = server.refusal(object);
        let ours = refusals.iter().find(|found| found["file"] == format!("{number}.json"));
        refused += usize::from(theirs.is_some());
        if theirs.is_some() != ours.is_some() {
            let ours = ours.map_or("accepted", |found| found["message"].as_str().unwrap());
            disagreements.push(format!(
                "{object}\n  server: {:.400}\n  muster: {ours}",
                theirs.as_deref().unwrap_or("accepted")
            ));
        }
    }
    println!("seed {seed}: {count} objects, {refused} refused, {} disagreements", disagreements.len());
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!((count / 5..count * 4 / 5).contains(&refused), "the objects should be a mix of valid and invalid");
}
