//! Asking the API server whether it would store an object. kubectl takes far longer over each one than the server.

use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::support::control_plane::ControlPlane;

pub struct DryRun {
    client: Client,
    runtime: Runtime,
}

impl DryRun {
    pub fn on(plane: &ControlPlane) -> Self {
        let config = Config::try_from(Kubeconfig::read_from(plane.kubeconfig("admin")).unwrap()).unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { client: runtime.block_on(async { Client::try_from(config) }).unwrap(), runtime }
    }

    /// The server's reason for not creating `object` in the namespace `default`, if it has one.
    pub fn refusal(&self, object: &Value) -> Option<String> {
        let [version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
        let (root, kind) = (if version == "v1" { "api" } else { "apis" }, kind.to_lowercase());
        let path = format!("/{root}/{version}/namespaces/default/{kind}s?dryRun=All&fieldValidation=Strict");
        let request = http::Request::post(path).header("content-type", "application/json");
        match self.runtime.block_on(self.client.request_text(request.body(object.to_string().into_bytes()).unwrap())) {
            Ok(_) => None,
            Err(kube::Error::Api(status)) => Some(status.message),
            Err(error) => panic!("the API server gave no verdict: {error}"),
        }
    }
}
