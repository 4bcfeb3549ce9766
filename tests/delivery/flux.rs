//! Applying a rendered folder to a real API server in the way that Flux's kustomize-controller does.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use super::sync::{cluster, create_priority_classes};
use super::{ALL_KINDS, deploy_file};
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::jobs::list;
use crate::support::{Repo, Run, labels, project};

/// The objects of one Kustomization of `deploy/flux/sync.yaml`, as Flux builds them.
fn build(plane: &ControlPlane, repo: &Repo, name: &str) -> Vec<Value> {
    let mut flux = Command::new("flux");
    flux.current_dir(repo.root()).args([
        "build",
        "kustomization",
        name,
        "--dry-run",
        "--path",
        "rendered",
        "--kustomization-file",
    ]);
    let built = Run::of(flux.arg(project("deploy/flux/sync.yaml")), "").exits(0).stdout;
    let read = plane.kubectl("create --dry-run=client --validate=false -o json -f -", &built).exits(0).stdout;
    serde_json::Deserializer::from_str(&read).into_iter().map(Result::unwrap).collect()
}

fn place(object: &Value) -> String {
    format!("{} {}", object["metadata"]["namespace"], labels(std::slice::from_ref(object))[0])
}

/// Flux applies definitions, then classes, then the rest. It tries all objects of a stage before it stores one.
fn reconcile(plane: &ControlPlane, objects: &[Value], existing: &mut BTreeSet<String>) -> Result<(), String> {
    let stage = |object: &Value| match object["kind"].as_str().unwrap() {
        "CustomResourceDefinition" | "Namespace" | "ClusterRole" => 0,
        kind if kind.ends_with("Class") => 1,
        _ => 2,
    };
    for now in 0..3 {
        let is_due =
            |object: &&Value| match object["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/ssa"].as_str() {
                Some("Ignore") => false,
                Some("IfNotPresent") => !existing.contains(&place(object)),
                _ => true,
            };
        let due: Vec<_> = objects.iter().filter(|object| stage(object) == now).filter(is_due).cloned().collect();
        for mode in ["--dry-run=server", ""].into_iter().filter(|_| !due.is_empty()) {
            let apply =
                format!("apply --server-side --force-conflicts --field-manager kustomize-controller {mode} -f -");
            let run = plane.kubectl(&apply, &list(due.clone()));
            if run.code != 0 {
                return Err(run.stderr);
            }
        }
        existing.extend(due.iter().map(place));
    }
    Ok(())
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl and flux"]
fn the_shipped_kustomizations_apply_every_example_where_one_alone_applies_nothing() {
    let namespaces = ["research", "search", "team-a"];
    let plane = cluster(&namespaces);
    for namespace in namespaces {
        wait_until("the default account exists", || {
            plane.kubectl(&format!("get sa default -n {namespace}"), "").code == 0
        });
    }
    // The first try below may fail, and Flux would otherwise wait a whole interval for the next.
    let shipped = deploy_file("deploy/flux/sync.yaml");
    assert_eq!(shipped.iter().filter(|object| object["spec"]["retryInterval"] == "30s").count(), 2);

    for (example, flags) in [("fixtures/kinds", ALL_KINDS), ("fixtures/example", "")] {
        let (repo, mut existing) = (Repo::copy_of(example), BTreeSet::new());
        repo.muster(&format!("render --out rendered {flags}")).exits(0);
        let [first, main] = ["training-prerequisites", "training"].map(|name| build(&plane, &repo, name));
        if example == "fixtures/kinds" {
            create_priority_classes(&plane, &main);
            let refusal = reconcile(&plane, &main, &mut existing).unwrap_err();
            assert!(refusal.contains("serviceaccount") && refusal.contains("not found"), "{refusal}");
        }
        reconcile(&plane, &first, &mut existing).unwrap();
        assert!(existing.iter().all(|place| !place.contains(" Pod/")), "{existing:?}");
        for objects in [&main, &first, &main] {
            reconcile(&plane, objects, &mut existing).unwrap();
        }
        assert_eq!(existing, main.iter().map(place).collect());
    }
    let accounts = plane.list("serviceaccounts -n team-a -l muster/job");
    let owners: BTreeSet<_> = accounts
        .iter()
        .map(|account| account["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"].as_str())
        .collect();
    assert_eq!(owners, BTreeSet::from([Some("training")]));
}
