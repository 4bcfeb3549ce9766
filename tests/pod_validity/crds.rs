//! A user's CRD gives the verdicts that the API server gives with it.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::support::Repo;
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::dry_run::DryRun;

struct Case {
    object: Value,
    is_accepted: bool,
}

fn sample(version: &str, name: &str, field: &str, value: Value, is_accepted: bool) -> Case {
    let api_version = format!("example.com/{version}");
    let object = json!({ "apiVersion": api_version, "kind": "Sample", "metadata": { "name": name }, field: value });
    Case { object, is_accepted }
}

/// One CRD with a field for each schema of `crd_cases.txt`, and an object for each value.
fn crd_and_cases() -> (Value, Vec<Case>) {
    let (mut fields, mut cases) = (Map::new(), Vec::new());
    for line in include_str!("crd_cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(value) = line.strip_prefix(['+', '-']) {
            let field = format!("field{}", fields.len() - 1);
            cases.push(sample("v1", "a", &field, serde_json::from_str(value).unwrap(), line.starts_with('+')));
        } else {
            fields.insert(format!("field{}", fields.len()), serde_json::from_str(line).unwrap());
        }
    }
    let name = json!({ "type": "object", "properties": { "name": { "type": "string", "maxLength": 3 } } });
    let status = json!({ "type": "object", "required": ["b"], "properties": { "a": { "type": "integer" }, "b": { "type": "integer" } } });
    fields.extend([("metadata".into(), name), ("status".into(), status)]);
    cases.extend([
        sample("v1", "long", "status", Value::Null, false),
        sample("v1", "a", "status", json!({ "a": "dropped" }), true),
        sample("v1", "a", "status", json!({ "unknown": 1 }), false),
        sample("v2", "a", "status", Value::Null, false),
        sample("v3", "a", "status", Value::Null, false),
    ]);
    let schema = json!({ "openAPIV3Schema": { "type": "object", "properties": fields } });
    let version = |name: &str, is_current: bool| json!({ "name": name, "served": is_current, "storage": is_current, "schema": schema, "subresources": { "status": {} } });
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "samples.example.com" },
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": { "kind": "Sample", "plural": "samples" },
            "versions": [version("v1", true), version("v2", false)],
        },
    });
    (crd, cases)
}

#[track_caller]
fn assert_verdicts(cases: &[Case], accepts: impl Fn(usize) -> bool) {
    let wrong = cases.iter().enumerate().filter(|(at, case)| accepts(*at) != case.is_accepted);
    let wrong: Vec<_> =
        wrong.map(|(_, case)| format!("accepted should be {}: {}", case.is_accepted, case.object)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn muster_gives_the_listed_verdicts() {
    let ((crd, cases), repo) = (crd_and_cases(), Repo::new());
    repo.write("crd.json", crd.to_string());
    for (at, case) in cases.iter().enumerate() {
        let mut object = case.object.clone();
        object["metadata"]["namespace"] = format!("case-{at}").into();
        repo.write(&format!("{at}.json"), object.to_string());
    }
    let report = repo.muster("check --format json").json();
    let flagged: BTreeSet<_> =
        report["diagnostics"].as_array().unwrap().iter().filter_map(|found| found["file"].as_str()).collect();
    assert!(!flagged.contains("crd.json"), "{report:#}");
    assert_verdicts(&cases, |at| !flagged.contains(format!("{at}.json").as_str()));
}

#[test]
#[ignore = "needs etcd, kube-apiserver 1.34, kube-controller-manager and kubectl"]
fn the_api_server_gives_the_listed_verdicts() {
    let ((crd, cases), plane) = (crd_and_cases(), ControlPlane::start());
    plane.create(&[crd]);
    let server = DryRun::on(&plane);
    wait_until("the CRD is served", || server.refusal(&cases[0].object).is_none());
    assert_verdicts(&cases, |at| server.refusal(&cases[at].object).is_none());
}
