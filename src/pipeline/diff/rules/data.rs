//! Merges that delete data, or that restart a job without its data.

use std::collections::{BTreeMap, BTreeSet};

use super::place;
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::Span;
use crate::base::words::excerpt;
use crate::job::Extent;
use crate::k8s::pod;
use crate::pipeline::Delivery;
use crate::pipeline::diff::fields::FieldChange;
use crate::pipeline::diff::jobs::Version;
use crate::yaml::{Node, Text};

rules! {
    /// A merge deletes a claim, a volume, a Namespace or a CustomResourceDefinition, or restarts a job without its data.
    ///
    /// Argo CD and Flux delete whatever leaves the render, and with most storage classes a claim takes its data with it. A
    /// claim that is named after a job, or by its position, starts empty when that changes. Declare a claim that must last
    /// as an object of its own, and keep it in Git. If the loss is meant, first merge the annotation
    /// `muster/ignore: prunes-data` on the claim or its job. Only `plan --base` reports this.
    pub PRUNES_DATA = "prunes-data", Delivery, Error;
}

const NAME_THE_CLAIM: &str = "mount a claim that you name for data that must last";

/// `causes` are the changes that give the job a new name.
pub fn check_restart(old: Version, new: Version, causes: &[FieldChange], findings: &mut Findings) {
    check_mounts(old, new, findings);
    let needs = old.job().operator.job_object(old.job());
    if let Some(state) = lost_state(old, new, causes) {
        let help =
            "take a savepoint, and name it in `fromSavepoint`; under its operator, `on-edit = \"auto\"` does that";
        findings.report(&PRUNES_DATA, place(causes.iter()), format!("the restarted job loses {state}"), help);
    }
    // The claims that muster makes for a job object keep the plain name.
    if needs.claims.is_empty()
        && (old.job().has_revision_in_name() || new.job().has_revision_in_name())
        && let Some(lost) = claims_of_operator(old).difference(&claims_of_operator(new)).next()
    {
        let message = format!("the restarted job gets a new, empty claim in place of `{lost}`");
        findings.report(&PRUNES_DATA, place(causes.iter()), message, NAME_THE_CLAIM);
    }
}

/// The sync deletes the job and makes it again, so its operator has no chance to carry its state over.
pub fn check_made_again(old: Version, new: Version, causes: &[FieldChange], findings: &mut Findings) {
    check_removal(old, findings);
    if let Some(state) = lost_state(old, new, causes) {
        let message = format!("the sync deletes the job and makes it again, so it loses {state}");
        let help =
            "take a savepoint, and name it in `fromSavepoint`; or first merge a mark that keeps the job from deletion";
        findings.report(&PRUNES_DATA, place(causes.iter()), message, help);
    }
}

/// What the job loses when it starts afresh, unless the merge restores that or asks for the loss.
fn lost_state(old: Version, new: Version, causes: &[FieldChange]) -> Option<&'static str> {
    let is_restored = causes.iter().any(|field| field.short_name() == "fromSavepoint" && field.after.exists());
    if is_restored || new.job().asks_to_be_replaced() { None } else { old.job().operator.job_object(old.job()).state }
}

/// The names of the claims that the operator makes for the job, under the name that it is delivered under.
fn claims_of_operator(version: Version) -> BTreeSet<Text> {
    let job = version.job();
    let renamed = job.has_revision_in_name().then(|| job.with_revision_in_name(&job.revision()));
    let objects = renamed.as_ref().unwrap_or(job).expand(Extent::Last, None).into_iter().map(|object| object.node);
    objects.filter(|object| object.kind() == "PersistentVolumeClaim").map(|claim| claim.name().into()).collect()
}

pub fn check_removal(old: Version, findings: &mut Findings) {
    let job = old.job();
    if holds_data(job.root()) {
        report_pruned(job.root(), findings);
    }
    if !old.is_job_object() {
        return;
    }
    let needs = job.operator.job_object(job);
    // muster would have made these claims in the operator's place, and kept them.
    if old.target.delivery == Delivery::AsWritten && !needs.claims.is_empty() {
        let message = format!("removing the job `{}` deletes the claims that its operator has made for it", job.name);
        let help = "copy the data first, and then merge `muster/ignore: prunes-data` on the job";
        findings.report(&PRUNES_DATA, Span::NONE, message, help);
    }
    for claim in &needs.deleted_claims {
        let message = format!(
            "removing the job `{}` deletes its claim `{}`, and with most storage classes the data",
            job.name,
            claim.name()
        );
        let help = "first merge `retentionPolicy: {whenDeleted: Retain}`, or `muster/ignore: prunes-data` on the job if that is meant";
        findings.report(&PRUNES_DATA, Span::NONE, message, help);
    }
}

/// Whether deleting the object deletes data that Git cannot bring back.
pub fn holds_data(object: &Node) -> bool {
    match (object.group(), object.kind()) {
        ("", "PersistentVolume") => object["spec"]["persistentVolumeReclaimPolicy"].str() == "Delete",
        ("", "PersistentVolumeClaim" | "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => true,
        _ => deletes_claims(object, "whenDeleted"),
    }
}

/// Whether the object is a StatefulSet whose claims go with its Pods on that `occasion`.
fn deletes_claims(object: &Node, occasion: &str) -> bool {
    let spec = &object["spec"];
    object.kind() == "StatefulSet"
        && !spec["volumeClaimTemplates"].items().is_empty()
        && spec["persistentVolumeClaimRetentionPolicy"][occasion].str() == "Delete"
}

pub fn check_scale_down(object: &Node, fields: &[FieldChange], findings: &mut Findings) {
    let is_lowered = |field: &&FieldChange| {
        let counts = field.before.as_int().zip(field.after.as_int());
        field.is_under(&["spec", "replicas"]) && counts.is_some_and(|(before, after)| after < before)
    };
    if deletes_claims(object, "whenScaled")
        && let Some(lowered) = fields.iter().find(is_lowered)
    {
        let message =
            format!("scaling the StatefulSet `{}` down deletes the claims of the Pods that go", object.name());
        let help = "set `whenScaled: Retain`, or annotate it with `muster/ignore: prunes-data` if that is meant";
        findings.report(&PRUNES_DATA, &lowered.after, message, help);
    }
}

pub fn report_pruned(object: &Node, findings: &mut Findings) {
    let help = "keep it in Git; if this is meant, first merge the annotation `muster/ignore: prunes-data` on it";
    findings.report(&PRUNES_DATA, Span::NONE, loss("this merge", object), help);
}

/// The object stays in Git, and the sync deletes it and makes it again. `cause` says why, and how to prevent that.
pub fn report_made_again(object: &Node, cause: &str, findings: &mut Findings) {
    let help = format!("{cause}; if the loss is meant, annotate it with `muster/ignore: prunes-data`");
    findings.report(&PRUNES_DATA, Span::NONE, loss("this merge", object), help);
}

/// The object is new, and the next sync will delete it and make it again. `fix` prevents that.
pub fn report_short_lived(object: &Node, fix: &str, findings: &mut Findings) {
    let help = format!("{fix}; if the loss is meant, annotate it with `muster/ignore: prunes-data`");
    findings.report(&PRUNES_DATA, Span::NONE, loss("each later sync", object), help).severity(Severity::Warning);
}

fn loss(cause: &str, object: &Node) -> String {
    let (noun, content) = match object.kind() {
        "Namespace" => ("Namespace", "with every job and claim in it"),
        "CustomResourceDefinition" => ("definition", "with every object of that kind"),
        "StatefulSet" => ("StatefulSet", "with its claims"),
        "PersistentVolume" => ("volume", "with its data"),
        _ => ("claim", "and with most storage classes its data"),
    };
    format!("{cause} deletes the {noun} `{}`, {content}", object.name())
}

fn check_mounts(old: Version, new: Version, findings: &mut Findings) {
    let (before, mut reported) = (mounted_claims(old), BTreeSet::new());
    for (place @ (_, path), claim) in &mounted_claims(new) {
        if let Some(was) = before.get(place).filter(|was| *was != claim && reported.insert(path)) {
            let message = format!(
                "`{}` moves from the claim `{}` to `{}`, so the job will not find its data there",
                excerpt(path),
                was.str(),
                claim.str()
            );
            let help = "keep the order of the volumes, or name each claim; if the move is meant, copy the data first";
            findings.report(&PRUNES_DATA, claim, message, help);
        }
    }
    let templates = |object: &Node| object["spec"]["volumeClaimTemplates"].non_empty().cloned();
    if let Some(claims) = old.delivered().iter().find_map(templates).and(new.delivered().iter().find_map(templates)) {
        let message = "the restarted job gets new, empty claims, and the old ones are left behind";
        findings.report(&PRUNES_DATA, &claims[0], message, NAME_THE_CLAIM);
    }
}

/// The name of the claim at each role and mount path.
fn mounted_claims(version: Version) -> BTreeMap<(Text, Text), Node> {
    let mut mounted = BTreeMap::new();
    for object in version.target.verbatim(version.at, Extent::Last) {
        let (Some(role), Some(pod)) = (object.role.and_then(|at| version.job().roles.get(at)), object.pod()) else {
            continue;
        };
        let volumes = pod["spec"]["volumes"].items().iter();
        let claims: BTreeMap<_, _> =
            volumes.map(|volume| (volume["name"].str(), &volume["persistentVolumeClaim"]["claimName"])).collect();
        for mount in pod::all_containers(&pod["spec"]).flat_map(|container| container["volumeMounts"].items()) {
            if let Some(claim) = claims.get(mount["name"].str()).and_then(|claim| claim.non_empty()) {
                mounted.insert((role.name.clone(), mount["mountPath"].str().into()), claim.clone());
            }
        }
    }
    mounted
}
