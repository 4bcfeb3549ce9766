//! Capture from a real API server, and the files in `deploy/snapshot/`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{gpu_pod, names};
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::jobs::{automatic, gpu_node, list};
use crate::support::{Repo, Run, project, replaced};

/// Stands wherever a snapshot must not look.
const PRIVATE: &str = "private-text";
const IDLE_PODS: usize = 510;
const JOB_KINDS: [(&str, &str); 10] = [
    ("batch.volcano.sh/v1alpha1", "Job"),
    ("example.com/v1alpha1", "DfJob"),
    ("flinkoperator.k8s.io/v1beta1", "FlinkCluster"),
    ("kubeflow.org/v1", "JAXJob"),
    ("kubeflow.org/v1", "MPIJob"),
    ("kubeflow.org/v1", "PaddleJob"),
    ("kubeflow.org/v1", "PyTorchJob"),
    ("kubeflow.org/v1", "TFJob"),
    ("kubeflow.org/v1", "XGBoostJob"),
    ("pytorch.kubeflow.org/v1alpha2", "PyTorchJob"),
];
const QUEUE_KINDS: [(&str, &str); 4] = [
    ("scheduling.volcano.sh/v1beta1", "Queue"),
    ("kueue.x-k8s.io/v1beta2", "ClusterQueue"),
    ("kueue.x-k8s.io/v1beta2", "LocalQueue"),
    ("kueue.x-k8s.io/v1beta2", "ResourceFlavor"),
];

fn deployed(name: &str) -> String {
    fs::read_to_string(project("deploy/snapshot").join(name)).unwrap()
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (json!(api_version), json!(kind));
    rest["metadata"] = json!({ "name": name, "namespace": "team-b", "annotations": { "example.com/note": PRIVATE } });
    rest
}

/// 16 GPUs, of which 5 are held, and a quota that leaves `team-b` 2 more.
fn populate(plane: &ControlPlane) {
    std::thread::scope(|scope| {
        for (version, kind) in JOB_KINDS.into_iter().chain(QUEUE_KINDS) {
            scope.spawn(move || plane.install_kind(version, kind));
        }
    });
    let mut busy = gpu_pod("busy", "gpu-1", 5);
    busy["metadata"]["annotations"] = json!({ "example.com/note": PRIVATE, "muster/replicas": "3" });
    let container = &mut busy["spec"]["containers"][0];
    container["env"] = json!([{ "name": "KEY", "value": PRIVATE }]);
    (container["command"], container["args"], container["image"]) =
        (json!([PRIVATE]), json!([PRIVATE]), json!(PRIVATE));
    let worker = json!({ "replicas": 2, "template": { "spec": { "containers": [container] } } });
    let subsets = json!({ "subsets": [{ "addresses": [{ "ip": "10.0.0.7" }], "ports": [{ "port": 8080 }] }] });
    let defaults = json!({ "spec": { "limits": [{ "type": "Container", "defaultRequest": { "cpu": "10m" } }] } });
    let claim =
        json!({ "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } } });
    let mut objects = vec![
        object("v1", "Namespace", "team-c", json!({})),
        object("v1", "Namespace", "team-b", json!({})),
        gpu_node("gpu-1", 8),
        gpu_node("gpu-2", 8),
        busy,
        object("v1", "ConfigMap", "settings", json!({ "data": { PRIVATE: PRIVATE } })),
        object(
            "resource.k8s.io/v1",
            "DeviceClass",
            "gpus",
            json!({ "spec": { "config": [{ "opaque": { "driver": "example.com", "parameters": { "key": PRIVATE } } }] } }),
        ),
        object("v1", "Secret", "key", json!({ "stringData": { PRIVATE: PRIVATE } })),
        object("v1", "Endpoints", "tf-job-dashboard", subsets.clone()),
        object("v1", "Endpoints", PRIVATE, subsets),
        object("v1", "PersistentVolumeClaim", "data", claim),
        object("scheduling.k8s.io/v1", "PriorityClass", "high", json!({ "value": 1000, "description": PRIVATE })),
        object("node.k8s.io/v1", "RuntimeClass", "nvidia", json!({ "handler": "nvidia" })),
        object("kubeflow.org/v1", "TFJob", "running", json!({ "spec": { "tfReplicaSpecs": { "Worker": worker } } })),
    ];
    objects.extend(QUEUE_KINDS.map(|(version, kind)| object(version, kind, "main", json!({ "spec": {} }))));
    objects.extend((0..IDLE_PODS).map(|n| gpu_pod(&format!("idle-{n}"), "elsewhere", 0)));
    objects.push(object("v1", "LimitRange", "defaults", defaults));
    objects.push(object(
        "v1",
        "ResourceQuota",
        "gpus",
        json!({ "spec": { "hard": { "requests.nvidia.com/gpu": "7" } } }),
    ));
    plane.kubectl("create --validate=false -f -", &list(objects)).exits(0);
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn the_shipped_role_captures_all_that_a_plan_needs_and_nothing_private() {
    let (plane, repo) = (ControlPlane::start(), Repo::new());
    let as_user =
        |user, command: &str| repo.muster(&format!("{command} --kubeconfig {}", plane.kubeconfig(user).display()));
    as_user("reader", "snapshot").exits(2).says("the permission to `list` `nodes`").says("User \"reader\"");

    populate(&plane);
    plane.kubectl("apply -f -", &deployed("rbac.yaml")).exits(0);
    plane.kubectl("create clusterrolebinding reader --clusterrole muster-snapshot --user reader", "").exits(0);
    let account_may =
        |what| plane.kubectl(&format!("auth can-i {what} -A --as system:serviceaccount:muster:snapshot"), "").code == 0;
    wait_until("the roles are bound", || {
        account_may("list pods") && as_user("reader", "snapshot -o now.json").code == 0
    });
    assert_eq!(["list secrets", "list endpoints", "get pods", "delete pods"].map(account_may), [false; 4]);

    let text = repo.read("now.json");
    assert!(!text.contains(PRIVATE), "{text}");
    let mut file: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(file["forbidden"], json!([]));
    assert_eq!(file["pods"].as_array().unwrap().len(), IDLE_PODS + 1);
    assert_eq!(file["pods"][0]["annotations"], json!({ "muster/replicas": "3" }));
    assert_eq!(file["dashboards"], json!({ "team-b": "10.0.0.7:8080" }));
    assert_eq!(names(&file["jobs"]), ["running"]);
    assert_eq!(file["objects"].as_object().unwrap().values().filter(|objects| !names(objects).is_empty()).count(), 13);
    assert!(names(&file["objects"]["ConfigMap"]).contains(&"settings"));
    assert_eq!(file["servedKinds"], json!(JOB_KINDS.map(|(version, kind)| format!("{version}/{kind}"))));
    assert!(file["kubernetesVersion"].as_str().unwrap().starts_with("1."));
    let of_admin = as_user("admin", "snapshot").exits(0).json();
    file["takenAt"] = of_admin["takenAt"].clone();
    assert_eq!(file, of_admin);

    let larger = replaced(&automatic("large"), "\"8\"", "\"16\"").replace("team-a", "team-c");
    repo.write("jobs/a.yaml", larger).write("jobs/b.yaml", replaced(&automatic("capped"), "team-a", "team-b"));
    let live = as_user("reader", "plan jobs --format json --live").exits(0).json();
    assert_eq!([0, 1].map(|job| &live["jobs"][job]["roles"][0]["replicas"]), [2, 9], "{live}");
    for format in ["json", "yaml"] {
        let kinds = "nodes,pods,namespaces,priorityclasses,runtimeclasses,resourcequotas,limitranges,pvc,tfjobs";
        repo.write(format, plane.kubectl(&format!("get {kinds} -A -o {format}"), "").exits(0).stdout);
    }
    for file in ["now.json", "json", "yaml"] {
        let mut plan = repo.muster(&format!("plan jobs --format json --snapshot {file}")).exits(0).json();
        // kubectl's dump cannot show that there is no policy.
        let policies_unknown = plan["summary"].as_object_mut().unwrap().shift_remove("policiesUnknown");
        assert_eq!((&plan, policies_unknown.is_some()), (&live, file != "now.json"), "{file}");
    }
}

#[test]
#[ignore = "needs actionlint and zizmor"]
fn the_workflow_is_lint_free_and_names_this_version() {
    let (repo, workflow) = (Repo::new(), deployed("refresh.yml"));
    assert!(workflow.contains(concat!("/muster@v", env!("CARGO_PKG_VERSION"), " ")));
    repo.write(".github/workflows/refresh.yml", workflow).git("init --quiet");
    Run::of(Command::new("actionlint").current_dir(repo.root()), "").exits(0);
    Run::of(Command::new("zizmor").current_dir(repo.root()).args(["--offline", "."]), "").exits(0).says("No findings");
}
