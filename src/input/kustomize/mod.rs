//! Kustomizations, built by the real kustomize.

mod graph;
mod layers;
mod origins;
mod plain;
mod reader;
mod remote;
mod stage;

use std::path::Path;
use std::sync::Arc;

pub use graph::{InputContent, InputRole, Kustomization};
pub use plain::unchanged_files;
pub use reader::KustomizationReader;

use self::stage::Staged;
use super::program::RunError;
use super::{BuildError, Builder, helm};
use crate::base::source::{Located, Location, Source};
use crate::yaml::Node;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

pub fn build(kustomization: &Arc<Kustomization>, builder: &Builder) -> Result<Arc<Source>, BuildError> {
    if let Some(obstacle) = kustomization.obstacle() {
        return Err(obstacle);
    }
    let whole = || Location::from(kustomization.source.clone());
    let staged = Staged::of(kustomization, builder)?;
    let text = builder.text(&staged.run).map_err(|error| match error {
        RunError::NotInstalled => BuildError::unknown(
            whole(),
            "neither kustomize nor kubectl is on PATH",
            "install one: https://kubectl.docs.kubernetes.io/installation/kustomize/",
        ),
        RunError::Trouble(cause) => BuildError::of_trouble(whole(), "kustomize", &cause),
        RunError::Complaint(complaint) => explain(kustomization, &staged.with_real_paths(&complaint)),
    })?;
    Ok(Source::built(kustomization.source.path(), (*text).into(), origins::Overlay::new(kustomization.clone())))
}

/// The first value of each document of `built` that another build does not repeat. Only a chart can cause that.
pub fn unrepeated(kustomization: &Kustomization, built: &Arc<Source>, builder: &Builder) -> Vec<Location> {
    if kustomization.all_inputs().all(|input| input.role != InputRole::Chart) {
        return Vec::new();
    }
    let other = Staged::of(kustomization, builder).ok().and_then(|staged| builder.other_text(&staged.run));
    other.map(|other| helm::differences(built, &other)).unwrap_or_default()
}

/// kustomize names a file at best, and buries its cause under one clause for each level of inclusion.
fn explain(kustomization: &Kustomization, complaint: &str) -> BuildError {
    /// Signs of a failure that comes from how muster runs kustomize.
    const OWN_LIMITS: [&str; 3] = ["(is 'helm' installed?)", "external plugins disabled", "must specify --enable-helm"];
    let own = kustomization.closure().into_iter().map(|inner| &inner.source);
    let manifests =
        kustomization.all_inputs().filter(|input| !matches!(input.role, InputRole::Other | InputRole::Chart));
    if let Some(error) = BuildError::of_syntax(own.chain(manifests.filter_map(|input| input.source()))) {
        return error;
    }
    let resources = kustomization.all_inputs().filter(|input| input.role == InputRole::Resource);
    let is_no_object = |root: &&Node| root.kind().is_empty() || !root["metadata"].exists() && !root["items"].exists();
    if let Some(place) =
        resources.flat_map(|input| input.documents()).find(is_no_object).and_then(|root| Location::of(root.span()))
    {
        let cause = "this is no Kubernetes object, so kustomize builds nothing of what includes it";
        return BuildError::certain(place.traced(), cause, "give it a `kind` and a name, or move it out of the build");
    }
    let depth = |inner: &&Kustomization| complaint.rfind(&format!("{}'", stage::place_of(inner).display()));
    let culprit = kustomization.closure().into_iter().rev().max_by_key(depth).unwrap_or(kustomization);
    let last_named =
        culprit.inputs.iter().filter(|input| input.source().is_some() && complaint.contains(input.entry.str()));
    let named = last_named.max_by_key(|input| complaint.rfind(input.entry.str())).map(|input| input.entry.value_span());
    let mut counts = culprit.root["replicas"].items().iter().map(|entry| &entry["name"]);
    let count = counts.find(|name| complaint.contains(&format!("with name {} ", name.str()))).map(Node::value_span);
    let place = named.or(count).or_else(|| layers::patch_named_in(culprit, complaint)).and_then(Location::of);
    let cause = complaint.rsplit_once("accumulation of path '").and_then(|(_, rest)| rest.split_once("': "));
    BuildError {
        location: place.unwrap_or_else(|| culprit.source.clone().into()).traced(),
        cause: format!("kustomize says: {}", cause.map_or(complaint, |(_, cause)| cause)),
        help: format!("`kustomize build {}` shows all of it", kustomization.shown_folder()),
        is_certain: !OWN_LIMITS.iter().any(|sign| complaint.contains(sign)),
        is_from_helm: false,
    }
}
