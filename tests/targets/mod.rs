//! The list of targets: who applies what, on which cluster, and what a merge does to each.

mod green;
mod listing;
mod merges;
mod sync;

use serde_json::{Value, json};

use crate::support::Repo;
use crate::support::jobs::named;

const URL: &str = "https://example.com/ml/jobs.git";

/// An Application that syncs and prunes a folder. `edit` changes its `spec`.
fn app(name: &str, path: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut spec = json!({
        "project": "default",
        "source": { "repoURL": URL, "path": path },
        "destination": { "name": "gpu", "namespace": "team-a" },
        "syncPolicy": { "automated": { "prune": true, "allowEmpty": true } },
    });
    edit(&mut spec);
    let metadata = json!({ "name": name, "namespace": "argocd" });
    let object =
        json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec });
    format!("{object:#}\n")
}

fn with_plugin(spec: &mut Value) {
    spec["source"]["plugin"] = json!({ "name": "muster" });
}

/// A repo with no settings, in which the apps `east` and `west` each apply a folder with one job.
fn synced_repo() -> Repo {
    let repo = Repo::new();
    for name in ["east", "west"] {
        repo.write(&format!("apps/{name}.yaml"), app(name, name, |_| {}));
        repo.write(&format!("{name}/job.yaml"), named(name)).write(&format!("{name}/.gitkeep"), "");
    }
    repo.git("init -q");
    repo.git(&format!("remote add origin {URL}"));
    commit(&repo);
    repo
}

fn commit(repo: &Repo) {
    repo.git("add -A");
    repo.git("commit -q --allow-empty -m next");
}

/// Each change of `plan --base main` as `action name`, without the jobs that stay as they are.
#[track_caller]
fn changes(repo: &Repo) -> Vec<String> {
    let plan = repo.muster("plan --base main --format json").json();
    let changed = plan["base"]["changes"].as_array().unwrap().iter().filter(|change| change["action"] != "leave");
    changed.map(|it| format!("{} {}", it["action"].as_str().unwrap(), it["name"].as_str().unwrap())).collect()
}
