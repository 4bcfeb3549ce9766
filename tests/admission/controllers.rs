//! What a policy sees of the built-in kinds and of what Kubernetes' controllers make of them, against the real ones.

use serde_json::{Value, json};

use super::webhook::Webhook;
use super::{check, demanding_all_of, on_operation};
use crate::support::Repo;
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::jobs::{gpu_node, list};

const OBJECTS: &str = include_str!("objects.yaml");
/// The controllers make a Pod for each of 10 workloads, a ReplicaSet, a Job and 3 claims.
const MADE: usize = 15;

fn name_of(document: &str) -> &str {
    document.split_once("\nmetadata: {name: ").unwrap().1.split([',', '}']).next().unwrap()
}

/// Every object that admission is sent once `OBJECTS` are applied, with the document that it comes from.
fn sent_to_admission() -> Vec<(&'static str, Value)> {
    let controllers = "cronjob,daemonset,deployment,ephemeral-volume,job,replicaset,replicationcontroller,statefulset";
    let (plane, folder) = (ControlPlane::start().with_controllers(controllers), Repo::new());
    let _webhook = Webhook::install(&plane, &folder, "*");
    wait_until("the webhook is in force", || {
        plane.kubectl("create configmap a --dry-run=server", "").code == 0 && folder.path("requests.jsonl").exists()
    });
    plane.create(&[gpu_node("a", 8)]);
    plane.kubectl("create -f -", OBJECTS).exits(0);
    // A CronJob that has missed a run makes up for it at once.
    let missed = json!({ "status": { "lastScheduleTime": "2020-01-01T00:00:00Z" } });
    plane.kubectl(&format!("patch cronjob cronjob --subresource status --type merge -p {missed}"), "").exits(0);

    let documents: Vec<_> = OBJECTS.split("---\n").collect();
    let mut sent = std::collections::BTreeMap::new();
    wait_until("the controllers have made their objects", || {
        for object in folder.read("requests.jsonl").lines().filter_map(|line| serde_json::from_str::<Value>(line).ok())
        {
            let (kind, name) =
                (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap_or_default());
            let source = documents.iter().find(|document| name.split('-').any(|part| part == name_of(document)));
            if let Some(&source) = source
                && !matches!(kind, "ControllerRevision" | "Event")
            {
                sent.entry((source, kind.to_owned())).or_insert(object);
            }
        }
        sent.len() >= documents.len() + MADE
    });
    sent.into_iter().map(|((source, _), object)| (source, object)).collect()
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kube-controller-manager 1.34, kubectl and python3"]
fn a_policy_sees_each_object_as_a_real_control_plane_sends_it() {
    let mut differences = Vec::new();
    for (source, object) in sent_to_admission() {
        let kind = object["kind"].as_str().unwrap();
        let mut validations = demanding_all_of("object", &object);
        validations.push(json!({ "expression": "false", "message": "it is judged" }));
        let [mut policy, binding] = on_operation("CREATE", "*", validations);
        policy["spec"]["matchConditions"] =
            json!([{ "name": "kind", "expression": format!("object.kind == '{kind}'") }]);
        let repo = Repo::new();
        repo.write("object.yaml", source).write("rule.json", list([policy, binding]));
        let report = check(&repo, "--allow-empty").stdout;
        let errors: Vec<_> = report.lines().filter(|line| line.contains("error[")).collect();
        if errors.is_empty() || errors.iter().any(|line| !line.contains("it is judged")) {
            differences.push(format!("the {kind} of `{}`:\n{}", name_of(source), errors.join("\n")));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
