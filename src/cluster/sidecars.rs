//! The well-known webhooks that add a container to a Pod.

use crate::yaml::Node;

pub struct Mesh {
    pub name: &'static str,
    pub injects_into: fn(namespace: &Node) -> bool,
    /// The label or annotation by which a Pod decides for itself.
    pub switch: &'static str,
    pub opt_out: &'static str,
}

pub const MESHES: [Mesh; 2] = [
    Mesh {
        name: "an Istio",
        injects_into: |namespace| match namespace.labels()["istio-injection"].as_str() {
            Some(setting) => setting == "enabled",
            None => namespace.labels()["istio.io/rev"].exists(),
        },
        switch: "sidecar.istio.io/inject",
        opt_out: "the label `sidecar.istio.io/inject: \"false\"`",
    },
    Mesh {
        name: "a Linkerd",
        injects_into: |namespace| namespace.annotations()["linkerd.io/inject"].str() == "enabled",
        switch: "linkerd.io/inject",
        opt_out: "the annotation `linkerd.io/inject: disabled`",
    },
];

/// The annotations by which a Pod asks for other sidecars.
const REQUESTS: [(&str, &str); 2] =
    [("gke-gcsfuse/volumes", "a Cloud Storage FUSE"), ("vault.hashicorp.com/agent-inject", "a Vault")];

/// The sort of sidecar that a Pod with these labels and annotations gets in a namespace, with its article.
pub fn injected(namespace: Option<&Node>, labels: &Node, annotations: &Node) -> Option<&'static str> {
    let is_meshed = |mesh: &&Mesh| match labels[mesh.switch].or(&annotations[mesh.switch]).as_str() {
        Some(choice) => matches!(choice, "true" | "enabled"),
        None => namespace.is_some_and(mesh.injects_into),
    };
    let asked = || REQUESTS.into_iter().find(|(key, _)| annotations[*key].str() == "true").map(|(_, name)| name);
    MESHES.iter().find(is_meshed).map(|mesh| mesh.name).or_else(asked)
}
