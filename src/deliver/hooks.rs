//! Objects that Helm or Argo CD runs at one moment in a release's life. Flux's Kustomization and kubectl know no hooks.

use crate::apps::marks::{ARGO_CD_HOOK, is_helm_hook};
use crate::config::Settings;
use crate::job::Job;
use crate::yaml::Node;

const HELM_HOOK: &str = "helm.sh/hook";

/// Whether Helm or Argo CD would create the object only to delete, roll back or test a release, after a failed sync,
/// or never.
pub fn is_never_installed(object: &Node) -> bool {
    let events = object.annotations()[HELM_HOOK].str().to_lowercase();
    let is_later = |event: &str| ["-delete", "-rollback", "test"].iter().any(|word| event.contains(word));
    let is_outside_sync = |phase: &str| matches!(phase.trim(), "Skip" | "SyncFail" | "PreDelete" | "PostDelete");
    !events.is_empty() && events.split(',').all(is_later)
        || object.annotations()[ARGO_CD_HOOK].str().split(',').all(is_outside_sync)
}

/// Whether whoever applies the job takes it for a hook. `app` is the Application, Kustomization or HelmRelease that
/// does, if that is known. If not, an output folder is taken to be for Flux.
pub fn is_made_for_each_sync(job: &Job, app: Option<&Node>, settings: &Settings) -> bool {
    match app.map(Node::kind) {
        Some("Kustomization") => false,
        Some("HelmRelease") => is_helm_hook(job.root()),
        None if settings.out.is_some() => job.root().annotations()[ARGO_CD_HOOK].exists(),
        _ => job.is_hook(),
    }
}

/// Whether muster leaves the job its TTL. Flux may apply any output folder, and would run a deleted hook again and again.
pub fn keeps_time_to_live(job: &Job, settings: &Settings) -> bool {
    job.is_hook() && settings.out.is_none()
}
