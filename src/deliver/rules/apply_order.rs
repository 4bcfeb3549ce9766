//! Flux tries every object of a folder before it creates any, so one that needs another from there never applies.

use crate::base::diagnostic::{Findings, rules};
use crate::cluster::Resource;
use crate::config::Emit;
use crate::deliver::{repo, uses};
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A job needs an object from the same output folder to exist first.
    ///
    /// The cluster refuses a Pod whose ServiceAccount is missing, and a job whose Volcano Queue or training runtime is.
    /// Flux tries all objects before it creates any, so with one Kustomization it applies nothing at all. The first
    /// Kustomization in `deploy/flux/sync.yaml` creates such objects beforehand. Once you have it, or if you do not use
    /// Flux, add this rule to `allow`.
    FLUX_APPLY_ORDER = "flux-apply-order", Delivery, Note;
}

const HELP: &str = "add the `-prerequisites` Kustomization of muster's deploy/flux/sync.yaml, then allow this rule";

pub fn check(subject: &Subject, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    if settings.out.is_none() {
        return;
    }
    let makes_pods = job.emit != Some(Emit::Jobs) && subject.objects.iter().any(|object| object.is_pod());
    let mut report = |object: &Node| {
        let message = format!("Flux applies nothing until the {} `{}` exists", object.kind(), object.name());
        findings.report(&FLUX_APPLY_ORDER, &object["metadata"]["name"], message, HELP);
    };
    let is_needed_first = |kind: &str, name: &str| match kind {
        "ServiceAccount" => makes_pods && name != "default",
        "Queue" => name != "default" && !is_captured_queue(subject, name),
        _ => kind.ends_with("TrainingRuntime") && job.emit == Some(Emit::Jobs),
    };
    for (kind, name) in uses::of_job(job).keys().filter(|(kind, name)| is_needed_first(kind, name)) {
        if let Some(document) = repo::find(&inventory.repo, job, kind, name) {
            report(&document.root);
        }
    }
    let made = subject.objects.iter().map(|object| &object.node).filter(|object| object.kind() == "ServiceAccount");
    made.filter(|account| is_needed_first(account.kind(), account.name()))
        .filter(|account| repo::find(&inventory.repo, job, account.kind(), account.name()).is_none())
        .for_each(report);
}

fn is_captured_queue(subject: &Subject, name: &str) -> bool {
    let queues =
        subject.inventory.snapshot.as_ref().and_then(|snapshot| snapshot.objects.get(&Resource::VOLCANO_QUEUE));
    queues.is_some_and(|queues| queues.iter().any(|queue| queue.name() == name))
}
