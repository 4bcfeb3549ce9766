//! Where users meet muster: CI reports, the Action, the hooks, Argo CD, Flux and `init`.

mod act;
mod action_scripts;
mod argocd;
mod deploy;
mod formats;
mod github_mock;
mod hooks;
mod init;

use std::ffi::OsString;
use std::path::Path;

use crate::support::{MUSTER, Repo, replaced};

/// A job with no finding. `replicas` is on line 8.
fn job(name: &str) -> String {
    format!(
        "apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: {name}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              image: example.com/train:1.0
"
    )
}

/// With one error, `unknown-field`, at 8:7.
fn bad_job(name: &str) -> String {
    replaced(&job(name), "replicas:", "replicsa:")
}

/// `muster.toml` and one job, `jobs/train.yaml`.
fn configured_repo() -> Repo {
    let repo = Repo::new();
    repo.write("muster.toml", "paths = [\"jobs\"]\n").write("jobs/.gitkeep", "").write("jobs/train.yaml", job("train"));
    repo
}

/// Commits everything, in a new Git repo if need be, and returns the commit.
fn commit(repo: &Repo) -> String {
    for command in ["init --quiet", "add --all", "commit --quiet --no-verify --allow-empty --message change"] {
        repo.git(command);
    }
    repo.git("rev-parse HEAD").stdout.trim().into()
}

/// `PATH` with `folder` first.
fn path_with(folder: &Path) -> OsString {
    let path = std::env::var_os("PATH").unwrap();
    std::env::join_paths(std::iter::once(folder.to_owned()).chain(std::env::split_paths(&path))).unwrap()
}

fn path_with_muster() -> OsString {
    path_with(Path::new(MUSTER).parent().unwrap())
}
