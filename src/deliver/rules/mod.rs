//! What is lost or unsafe in a sync.

mod apply_order;
mod as_written;
mod bare_pods;
mod cut_off;
mod job_object;
mod renamed;
mod sighted;

pub use self::as_written::check_applied_as_written;
pub use self::bare_pods::check_bare_pods;
pub use self::cut_off::{Links, check_links};
pub use self::job_object::{check_job_object, report_no_pruning};
pub use self::renamed::check_renamed;
pub use self::sighted::check_sighted;
use crate::base::diagnostic::{Findings, rules};
use crate::yaml::{Node, Text};

rules! {
    /// An object has only a `generateName`.
    ///
    /// `kubectl create` takes it, but apply does not, and so neither do Argo CD and Flux. Give it a `name`, and
    /// change `muster/run` to run a job again.
    UNNAMED_OBJECT = "unnamed-object", Delivery, Error;
}

/// Judges any object that is to be applied, job or not.
pub fn check_name(object: &Node, findings: &mut Findings) {
    let prefix = &object["metadata"]["generateName"];
    if object.name().is_empty() && prefix.exists() {
        findings.report(
            &UNNAMED_OBJECT,
            prefix,
            "apply refuses an object that has only a `generateName`",
            "give it a `name`",
        );
    }
}

/// The annotations and labels with which an object steers Argo CD or Flux.
fn sync_settings(object: &Node) -> impl Iterator<Item = &(Text, Node)> {
    const ARGO_CD: [&str; 6] =
        ["sync-options", "sync-wave", "compare-options", "hook", "hook-delete-policy", "ignore-healthcheck"];
    const FLUX: [&str; 4] = ["prune", "force", "ssa", "reconcile"];
    let steers = |key: &str| match key.split_once('/') {
        Some(("argocd.argoproj.io", name)) => ARGO_CD.contains(&name),
        Some(("kustomize.toolkit.fluxcd.io", name)) => FLUX.contains(&name),
        Some(("helm.sh", name)) => ["hook", "resource-policy"].contains(&name),
        _ => false,
    };
    object.annotations().entries().iter().chain(object.labels().entries()).filter(move |(key, _)| steers(key))
}

/// Whether an annotation or label of [`sync_settings`] keeps its object when it leaves Git.
fn stops_pruning(key: &str, value: &str) -> bool {
    match key.rsplit('/').next() {
        Some("sync-options") => value.split(',').any(|option| option.trim() == "Prune=false"),
        Some("prune" | "reconcile") => value.eq_ignore_ascii_case("disabled"),
        _ => false,
    }
}
