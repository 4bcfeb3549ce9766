//! What muster takes from a real API server, and what it asks of one.

use serde_json::json;

use super::webhook::Webhook;
use super::{binding, namespace, policy};
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::jobs::{TRAIN, gpu_node};
use crate::support::{Repo, files_under, project, replaced};

fn start() -> ControlPlane {
    let plane = ControlPlane::start();
    plane.install_kind("kubeflow.org/v1", "TFJob");
    plane.create(&[namespace("team-a", json!({})), gpu_node("a", 8)]);
    wait_until("the namespace has its account", || !plane.list("serviceaccounts -n team-a").is_empty());
    plane
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and python3"]
fn a_dry_run_hears_a_webhook_and_stores_nothing() {
    let (plane, folder) = (start(), Repo::new());
    let _webhook = Webhook::install(&plane, &folder, "pods");
    let check = |job: &str, flag: &str| {
        let flags = format!("--live --kubeconfig {} {flag}", plane.kubeconfig("admin").display());
        Repo::with_job(job).muster(&format!("check --format concise --allow pitfall {flags}"))
    };
    let [forbidden, allowed] = ["bad", "good"].map(|stem| {
        std::fs::read_to_string(project(&format!("fixtures/rules/refused-by-server/{stem}.yaml"))).unwrap()
    });
    wait_until("the webhook is in force", || {
        check(&forbidden, "--server-dry-run").stdout.contains("this image is not signed")
    });
    check(&forbidden, "--server-dry-run").exits(1).says("job.yaml:9:5: error[refused-by-server]");
    check(&forbidden, "").exits(0);
    check(&allowed, "--server-dry-run").exits(0);
    check(&replaced(TRAIN, "train:1", "dubious:1"), "--server-dry-run").exits(0).says("this image is old");
    check(&replaced(TRAIN, "team-a", "new"), "--server-dry-run").exits(0).says("1 unchecked");

    // The dry run settles a policy that muster alone cannot evaluate.
    let by_user = json!({ "validations": [{ "expression": "request.userInfo.username == 'admin'" }] });
    plane.create(&[policy("rule", by_user), binding("rule", json!({}))]);
    check(TRAIN, "").exits(0).says("1 unchecked");
    assert!(check(TRAIN, "--server-dry-run").exits(0).stdout.ends_with(": no problems\n"));
    for flags in ["--server-dry-run --verbose", "--server-dry-run --verbose --allow not-evaluated"] {
        let run = check(TRAIN, flags).exits(0).says("job.yaml");
        assert!(!run.stdout.contains("unchecked"), "{run}");
    }
    assert_eq!(plane.list("pods,tfjobs -A").len(), 0);
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn a_snapshot_has_policies_with_their_params_and_no_secret() {
    let plane = start();
    let data = |kind: &str, name: &str, text: &str| {
        let field = if kind == "Secret" { "stringData" } else { "data" };
        json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": name, "namespace": "team-a" }, field: { "registry": text } })
    };
    plane.create(&[
        data("ConfigMap", "images", "other.example.com/"),
        data("ConfigMap", "private", "unrelated"),
        data("Secret", "images", "hush"),
    ]);
    for kind in ["ConfigMap", "Secret"] {
        let validation = json!({ "expression": "object.spec.containers[0].image.startsWith(params.data.registry)" });
        let (name, reference) = (kind.to_lowercase(), json!({ "name": "images", "parameterNotFoundAction": "Deny" }));
        let fields = json!({ "paramKind": { "apiVersion": "v1", "kind": kind }, "validations": [validation] });
        plane.create(&[policy(&name, fields), binding(&name, json!({ "paramRef": reference }))]);
    }
    plane.kubectl(&format!("apply -f {}", project("deploy/snapshot/rbac.yaml").display()), "").exits(0);
    plane.kubectl("create clusterrolebinding reader --clusterrole muster-snapshot --user reader", "").exits(0);

    let repo = Repo::with_job(TRAIN);
    repo.write("muster.toml", "snapshot = \"cluster.json\"\n");
    let command = format!("snapshot --crds crds --kubeconfig {}", plane.kubeconfig("reader").display());
    wait_until("the role is in force", || repo.muster(&command).code == 0);
    assert_eq!(files_under(&repo.path("crds")), ["tfjobs.kubeflow.org.yaml"]);
    let snapshot = repo.read("cluster.json");
    assert!(!["unrelated", "hush", "aHVzaA"].iter().any(|text| snapshot.contains(text)), "{snapshot}");
    let run =
        repo.muster("check job.yaml --crd crds --format concise").exits(1).says("policy `configmap` denies the Pod");
    run.says("policy `secret` is not evaluated");

    // The repo's version of the params is the one that will count.
    repo.write("images.json", data("ConfigMap", "images", "example.com/").to_string());
    repo.muster("check job.yaml images.json").exits(0);
}
