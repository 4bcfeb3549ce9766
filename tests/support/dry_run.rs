//! Asking the API server whether it would store an object. kubectl takes far longer over each one than the server.

use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use super::control_plane::ControlPlane;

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
        let refusal = self.ask(object)?;
        // Admission looks for a Pod's account before the Pod is validated. Whether that exists is another question.
        let Some((_, rest)) = refusal.split_once("error looking up service account default/") else {
            return Some(refusal);
        };
        let name = rest.split(':').next().unwrap();
        let account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": name } });
        self.create(&account, "").err().or_else(|| self.ask(object))
    }

    fn ask(&self, object: &Value) -> Option<String> {
        self.post(object, "default", "dryRun=All&fieldValidation=Strict").err()
    }

    /// Gives the stored object and the warnings, or the reason for a refusal. Without `dryRun=All` as `query`, it is real.
    pub fn create(&self, object: &Value, query: &str) -> Result<(Value, Vec<String>), String> {
        self.post(object, object["metadata"]["namespace"].as_str().unwrap_or("default"), query)
    }

    fn post(&self, object: &Value, namespace: &str, query: &str) -> Result<(Value, Vec<String>), String> {
        let [version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = if is_cluster_wide(kind) { String::new() } else { format!("namespaces/{namespace}/") };
        let plural = match kind.to_lowercase() {
            name if name.ends_with('s') => name + "es",
            name if name.ends_with('y') => format!("{}ies", name.trim_end_matches('y')),
            name => name + "s",
        };
        let request = http::Request::post(format!("/{root}/{version}/{scope}{plural}?{query}"));
        let request = request.header("content-type", "application/json").body(object.to_string().into_bytes().into());
        self.runtime.block_on(async {
            let (head, body) = self.client.send(request.unwrap()).await.unwrap().into_parts();
            let answer: Value = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
            let warnings =
                head.headers.get_all("warning").iter().map(|text| String::from_utf8_lossy(text.as_bytes()).into());
            if head.status.is_success() {
                Ok((answer, warnings.collect()))
            } else {
                // A version that is not served gets a 404 in plain text.
                Err(answer["message"].as_str().map_or_else(|| head.status.to_string(), String::from))
            }
        })
    }
}

fn is_cluster_wide(kind: &str) -> bool {
    let others = ["CustomResourceDefinition", "Namespace", "PersistentVolume"];
    kind.starts_with("Cluster") || kind.starts_with("Validating") || kind.ends_with("Class") || others.contains(&kind)
}
