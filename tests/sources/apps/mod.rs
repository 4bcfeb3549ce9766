//! Apps that Argo CD and Flux build, beyond the recorded cases: where findings land, and what muster cannot know.

mod argo_cd;
mod flux;
mod pins;
mod sets;

use serde_json::Value;

use super::JOB;
use crate::support::Repo;

pub const URL: &str = "https://example.com/ml/platform.git";

/// A clone of [`URL`] with the chart `train`, whose job is named after the release.
pub fn platform() -> Repo {
    let repo = Repo::new();
    repo.git("init --quiet");
    repo.git("remote add origin git@example.com:ml/platform");
    let job = JOB
        .replace("name: train", "name: {{ .Release.Name }}")
        .replace("replicas: 3", "replicas: {{ .Values.workers }}");
    repo.write("train/Chart.yaml", "{apiVersion: v2, name: train, version: 1.0.0}")
        .write("train/values.yaml", "workers: 3\nmemory: 4Gi\n")
        .write("train/templates/job.yaml", job.replace("4Gi", "{{ .Values.memory }}"));
    repo
}

/// `source` goes on from line 9, and is indented by four spaces.
pub fn application(name: &str, source: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\nspec:\n  \
         destination: {{name: in-cluster, namespace: ml}}\n  syncPolicy: {{automated: {{prune: true}}}}\n  source:\n    \
         repoURL: {URL}\n{}",
        indented(source, 4)
    )
}

fn indented(text: &str, width: usize) -> String {
    text.lines().map(|line| format!("{:width$}{line}\n", "")).collect()
}

/// The names of the targets that a controller applies.
#[track_caller]
fn apps(repo: &Repo) -> Vec<String> {
    let targets = repo.muster("targets --format json").json()["targets"].take();
    let synced =
        targets.as_array().unwrap().iter().filter(|it| it["appliedBy"] == "argocd" || it["appliedBy"] == "flux");
    let mut names: Vec<String> = synced.map(|target| target["name"].as_str().unwrap().into()).collect();
    names.sort();
    names
}

/// The count of workers in the one job of a target.
#[track_caller]
pub fn workers(repo: &Repo, target: &str) -> Value {
    let objects = repo.objects(&format!("--target {target}"));
    objects.iter().find(|object| object["kind"] == "TFJob").unwrap()["spec"]["tfReplicaSpecs"]["Worker"]["replicas"]
        .clone()
}
