//! Objects that Helm or Argo CD runs at one moment in a release's life. Flux's Kustomization and kubectl know no hooks.

use crate::config::Settings;
use crate::job::Job;
use crate::yaml::Node;

const HELM_HOOK: &str = "helm.sh/hook";

/// Whether Helm would create the object only to delete, roll back or test a release.
pub fn is_never_installed(object: &Node) -> bool {
    let events = object.annotations()[HELM_HOOK].str();
    let is_later = |event: &str| ["-delete", "-rollback", "test"].iter().any(|word| event.contains(word));
    !events.is_empty() && events.split(',').all(is_later)
}

/// Whether whoever applies the job takes it for a hook. The output folder is for Flux, which takes it for a plain job.
pub fn is_made_for_each_sync(job: &Job, settings: &Settings) -> bool {
    job.is_hook() && (settings.out.is_none() || job.root().annotations()["argocd.argoproj.io/hook"].exists())
}
