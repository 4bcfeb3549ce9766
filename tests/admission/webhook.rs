//! Runs `webhook.py` for a real API server.

use std::process::{Child, Command};

use base64::Engine;
use serde_json::json;

use crate::support::control_plane::{ControlPlane, free_port};
use crate::support::{Repo, Run, project};

pub struct Webhook(Child);

impl Webhook {
    /// It is sent the new objects of these resources, and keeps its files in `folder`.
    pub fn install(plane: &ControlPlane, folder: &Repo, resources: &str) -> Self {
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=webhook -addext subjectAltName=IP:127.0.0.1 \
                       -keyout webhook.key -out webhook.crt";
        Run::of(Command::new("openssl").args(request.split_whitespace()).current_dir(folder.root()), "").exits(0);
        let (port, script) = (free_port(), project("tests/admission/webhook.py"));
        let mut python = Command::new("python3");
        python.arg(script).arg(port.to_string()).current_dir(folder.root()).stderr(std::process::Stdio::null());
        let webhook = Self(python.spawn().unwrap());
        let certificate = base64::engine::general_purpose::STANDARD.encode(folder.read("webhook.crt"));
        plane.create(&[json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": { "name": "images" },
            "webhooks": [{
                "name": "images.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": { "url": format!("https://127.0.0.1:{port}"), "caBundle": certificate },
                "rules": [{ "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resources] }],
            }],
        })]);
        webhook
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
