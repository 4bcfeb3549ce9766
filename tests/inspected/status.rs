//! Ray's objects and LeaderWorkerSets in `status`.

use serde_json::{Value, json};

use crate::support::Repo;
use crate::support::jobs::{gpu_node, list};

fn object(api_version: &str, kind: &str, name: &str, status: Value) -> Value {
    let metadata = json!({ "name": name, "namespace": "team-a" });
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {}, "status": status })
}

fn pod(name: &str, labels: Value, owner: Value) -> Value {
    let mut pod = object("v1", "Pod", name, json!({ "phase": "Running" }));
    pod["metadata"]["labels"] = labels;
    pod["metadata"]["ownerReferences"] = owner;
    let container = json!({ "name": "a", "resources": { "limits": { "nvidia.com/gpu": 1 } } });
    pod["spec"] = json!({ "nodeName": "a", "containers": [container] });
    pod
}

#[test]
fn a_cluster_in_between_is_shown_as_the_job_that_made_it() {
    let owner = |kind: &str, name: &str| json!([{ "apiVersion": "ray.io/v1", "kind": kind, "name": name }]);
    let mut objects = vec![gpu_node("a", 8)];
    let ready = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
    for (kind, name, status) in
        [("RayJob", "tune", json!({ "jobDeploymentStatus": "Running" })), ("RayService", "chat", ready)]
    {
        let name_of_cluster = format!("{name}-x7k2p");
        let mut cluster = object("ray.io/v1", "RayCluster", &name_of_cluster, json!({ "state": "ready" }));
        cluster["metadata"]["ownerReferences"] = owner(kind, name);
        let labels = json!({ "ray.io/cluster": name_of_cluster, "ray.io/node-type": "head" });
        let head = pod(&format!("{name}-head"), labels, owner("RayCluster", &name_of_cluster));
        objects.extend([object("ray.io/v1", kind, name, status), cluster, head]);
    }
    let labels =
        json!({ "leaderworkerset.sigs.k8s.io/name": "serve", "leaderworkerset.sigs.k8s.io/worker-index": "0" });
    objects.push(object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve", json!({ "readyReplicas": 1 })));
    objects.push(pod("serve-0", labels, json!([])));

    let repo = Repo::new();
    repo.write("cluster.dump", list(objects));
    let run = repo.muster("status --snapshot cluster.dump --namespace team-a").exits(0);
    let rows: Vec<_> = run.stdout.lines().filter(|row| row.contains("RUNNING")).collect();
    assert_eq!(rows.len(), 3, "{run}");
    for (kind, chief) in [("RayJob", "tune"), ("RayService", "chat"), ("LeaderWorkerSet", "serve")] {
        assert!(rows.iter().any(|row| row.contains(kind) && row.contains(chief)), "{run}");
    }
}
