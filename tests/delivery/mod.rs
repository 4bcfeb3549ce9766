//! Nothing restarts by accident, and nothing is half written.

mod adoption;
mod argo_cd;
mod base;
mod base_files;
mod edits;
mod effects;
mod flux;
mod health;
mod lock;
mod merge;
mod objects;
mod output_dir;
mod revision;
mod safety;
mod sync;

use serde_json::Value;

use crate::support::{Repo, files_under, project};

/// Every kind, with the warnings about bare Pods out of the way.
const ALL_KINDS: &str = "-n team-a --allow delivery,pitfall";

fn kind_fixtures() -> impl Iterator<Item = (String, Repo)> {
    let read = |name: &str| std::fs::read_to_string(project("fixtures/kinds").join(name)).unwrap();
    files_under(&project("fixtures/kinds")).into_iter().map(move |name| (name.clone(), Repo::with_job(&read(&name))))
}

/// Commits everything, in a Git repo that is made if there is none.
pub fn committed(repo: &Repo) -> &Repo {
    repo.git("init -q");
    repo.git("add -A");
    repo.git("commit -q --allow-empty -m base");
    repo
}

/// The objects of a file in `deploy/`. muster reads them, under groups that it does not know and so passes through.
pub fn deploy_file(path: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(project(path)).unwrap();
    let repo = Repo::with_job(crate::support::jobs::TRAIN);
    repo.write("file.yaml", text.replace("argoproj.io", "argoproj.test").replace("fluxcd.io", "fluxcd.test"));
    let own = repo.objects("--emit jobs").into_iter().filter(|object| object["kind"] != "TFJob");
    let restored =
        |object: Value| object.to_string().replace("argoproj.test", "argoproj.io").replace("fluxcd.test", "fluxcd.io");
    own.map(|object| serde_json::from_str(&restored(object)).unwrap()).collect()
}

fn takes_revision(object: &Value) -> bool {
    object["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/ssa"] == "IfNotPresent"
}

/// The Pods, and the Pod templates of workloads.
fn pods(objects: &[Value]) -> impl Iterator<Item = &Value> {
    objects
        .iter()
        .filter_map(|object| if object["kind"] == "Pod" { Some(object) } else { object["spec"].get("template") })
}

fn selects(selector: &Value, pod: &Value) -> bool {
    selector.as_object().unwrap().iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

/// Asserts that whatever a delivered object names, of the kinds that muster renames, is among `objects`.
#[track_caller]
fn assert_no_dangling_reference(objects: &[Value]) {
    fn references(value: &Value, found: &mut Vec<(&'static str, Value)>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            match key.as_str() {
                "configMap" | "configMapKeyRef" | "configMapRef" => found.push(("ConfigMap", inner["name"].clone())),
                "scheduling.k8s.io/group-name" | "scheduling.x-k8s.io/pod-group" => {
                    found.push(("PodGroup", inner.clone()))
                }
                "resourceNames" => found.extend(inner.as_array().unwrap().iter().map(|name| ("Pod", name.clone()))),
                "scaleTargetRef" => found.push(("StatefulSet", inner["name"].clone())),
                _ => references(inner, found),
            }
        }
        value.as_array().into_iter().flatten().for_each(|item| references(item, found));
    }
    let mut found = Vec::new();
    objects.iter().for_each(|object| {
        references(
            &serde_json::json!([
                object["spec"],
                object["rules"],
                object["metadata"]["annotations"],
                object["metadata"]["labels"]
            ]),
            &mut found,
        )
    });
    // The API server mounts this into every Pod by itself.
    for (kind, name) in found.into_iter().filter(|(_, name)| name != "kube-root-ca.crt") {
        crate::support::find(objects, kind, name.as_str().unwrap());
    }
}
