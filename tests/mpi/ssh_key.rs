//! `muster ssh-key`.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::launcher::Launcher;
use super::{Fill, V1, V2, job, launcher_spec, name};
use crate::support::{Repo, Run};

fn secret(repo: &Repo, arguments: &str) -> Value {
    repo.muster(&format!("ssh-key --format json {arguments}")).exits(0).json()["items"][0].clone()
}

fn decoded(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
}

fn keys(secret: &Value) -> Vec<&str> {
    let mut keys: Vec<_> = secret["data"].as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys
}

#[test]
fn the_secret_is_the_one_that_the_pods_mount() {
    let repo = job(V2);
    let (secret, objects) = (secret(&repo, "solve -n team-a"), repo.objects("-n team-a"));
    assert_eq!(secret["metadata"], json!({ "name": "solve-ssh", "namespace": "team-a", "labels": { "app": "solve" } }));
    assert_eq!(secret["type"], "kubernetes.io/ssh-auth");
    assert_eq!(keys(&secret), ["ssh-privatekey", "ssh-publickey"]);
    assert_eq!(launcher_spec(&objects)["volumes"][0]["secret"]["secretName"], name(&secret));
}

#[test]
fn each_run_gives_a_fresh_pair_that_belongs_together() {
    let repo = job(V2);
    let (first, second) = (secret(&repo, "solve"), secret(&repo, "solve"));
    assert_ne!(first["data"]["ssh-publickey"], second["data"]["ssh-publickey"]);
    let private = ssh_key::PrivateKey::from_openssh(decoded(&first, "ssh-privatekey")).unwrap();
    assert_eq!(private.public_key().to_openssh().unwrap() + "\n", decoded(&first, "ssh-publickey"));
}

#[test]
#[ignore = "needs ssh-keygen"]
fn ssh_keygen_derives_the_same_public_key() {
    let repo = job(V2);
    let (secret, launcher) = (secret(&repo, "solve"), Launcher::new(&repo.objects("")));
    launcher.install("id_rsa", &decoded(&secret, "ssh-privatekey"), 0o600);
    let run = Run::of(Command::new("ssh-keygen").args(["-y", "-f"]).arg(launcher.files.path("id_rsa")), "");
    assert_eq!(run.exits(0).stdout, decoded(&secret, "ssh-publickey"));
}

#[test]
fn it_needs_neither_a_snapshot_nor_the_other_files_to_be_sound() {
    let repo = job(V2).fill("metadata", "annotations: {muster/max-replicas: '4'}");
    repo.write("broken.yaml", "kind: [");
    for arguments in ["solve", "mpijob/solve job.yaml"] {
        assert_eq!(repo.muster(&format!("ssh-key {arguments}")).exits(0).says("name: solve-ssh").stderr, "");
    }
}

#[test]
fn a_volcano_job_keeps_its_ssh_config_in_the_secret_only_verbatim() {
    let repo = Repo::with_job(
        "\
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: solve}
spec:
  plugins: {ssh: [], svc: []}
  tasks:
    - {name: node, replicas: 2, template: {spec: {containers: [{name: main, image: example.com/solver:1}]}}}
",
    );
    let (delivered, verbatim) = (secret(&repo, "solve"), secret(&repo, "solve --verbatim"));
    assert_eq!((name(&delivered), &delivered["type"]), ("solve-ssh", &json!("Opaque")));
    assert_eq!(keys(&delivered), ["authorized_keys", "id_rsa", "id_rsa.pub"]);
    assert_eq!(keys(&verbatim), ["authorized_keys", "config", "id_rsa", "id_rsa.pub"]);
    assert!(decoded(&verbatim, "config").contains("solve-node-1.solve"));
}

#[test]
fn it_says_why_there_is_no_secret() {
    for (repo, arguments, reason) in [
        (job(V1), "solve", "has no Pod that mounts an ssh key"),
        (job(V2), "solve --emit jobs", "makes the key itself"),
        (job(V2), "solv", "did you mean `solve`?"),
        (job(V2).change("Launcher:", "Master:"), "solve", "the job has no `Launcher`"),
    ] {
        assert_eq!(repo.muster(&format!("ssh-key {arguments}")).exits(2).says(reason).stdout, "");
    }
}
