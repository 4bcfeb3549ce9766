//! What an edit does that its author may not have meant.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::FieldChange;
use super::jobs::{self, Version};
use super::migrations::{MIGRATION_DIFFERS, MIGRATION_LOSES};
use super::pairs::Pair;
use super::{Action, JobChange, PodIndex};
use crate::base::diagnostic::{Diagnostic, Findings, Rule, Severity, rules};
use crate::base::source::{Located, Span};
use crate::base::words::{self, excerpt};
use crate::config::RuleSelector;
use crate::deliver::uses::Use;
use crate::job::{Extent, Job, Lifetime, RESTART_ON_ANNOTATION, RUN_ANNOTATION, State, Update};
use crate::k8s::pod;
use crate::pipeline::Target;
use crate::yaml::{Node, Step, Text};

rules! {
    /// An edit restarts a job, and its new Pods would be just like the old ones.
    ///
    /// The revision is a hash of the job as written, so `1024Mi` for a `sizeLimit` of `1Gi`, or a default that is now written
    /// out, makes a new one. So does a runtime's image that the job overrides. Keep the old spelling until the job has
    /// finished, or keep the job's name with `muster lock --adopt JOB`. Only `plan --base` reports this.
    NEEDLESS_RESTART = "needless-restart", Delivery, Warning;

    /// Something changes under its old name, and the change is refused or does not reach the running job.
    ///
    /// Operators leave running Pods as they are, a container reads its environment once, and some fields may never change.
    /// A refused object fails each sync, and under Flux it holds up all others. `on-edit = "replace"`, `muster/run` and
    /// `muster/restart-on` restart a job with the change. A refusal is an error, and the rest a warning. Only
    /// `plan --base` reports this.
    EDIT_NOT_APPLIED = "edit-not-applied", Delivery, Error;

    /// A merge deletes a claim, a volume, a Namespace or a CustomResourceDefinition, or restarts a job without its data.
    ///
    /// Argo CD and Flux delete whatever leaves the render, and with most storage classes a claim takes its data with it. A
    /// claim that is named after a job, or by its position, starts empty when that changes. Declare a claim that must last
    /// as an object of its own, and keep it in Git. If the loss is meant, first merge the annotation
    /// `muster/ignore: prunes-data` on the claim or its job. Only `plan --base` reports this.
    PRUNES_DATA = "prunes-data", Delivery, Error;

    /// A merge removes a training runtime that a TrainJob still uses.
    ///
    /// The sync prunes the runtime. The job also gets a new revision, so the one that runs is stopped for one that cannot
    /// start. Keep the runtime until its jobs are gone. Only `plan --base` reports this.
    REMOVES_RUNTIME = "removes-runtime", Delivery, Error;

    /// A change to a shared chart, base or runtime would run a job again that has already succeeded.
    ///
    /// The job gets a new name, so it starts afresh and may overwrite its results. Remove finished jobs from Git. To keep
    /// one as it is, run `muster lock --adopt JOB`; to run it again, set a new `muster/run`. Only `plan --base` reports this.
    RERUNS_FINISHED_JOB = "reruns-finished-job", Delivery, Error;
}

/// Whether a finding is about what a merge does, and not about the files as they are.
pub fn is_about_merge(rule: &Rule) -> bool {
    [
        &MIGRATION_LOSES,
        &MIGRATION_DIFFERS,
        &NEEDLESS_RESTART,
        &EDIT_NOT_APPLIED,
        &PRUNES_DATA,
        &REMOVES_RUNTIME,
        &RERUNS_FINISHED_JOB,
    ]
    .contains(&rule)
}

pub fn check_restart(old: Version, new: Version, causes: &[FieldChange], findings: &mut Findings) {
    if jobs::is_needless_restart(old, new, causes) {
        let message = format!("this change to {} restarts the job, though no Pod would differ", names(causes.iter()));
        let help = format!("undo it, or keep the job running with `muster lock --adopt {}`", new.job().name);
        findings.report(&NEEDLESS_RESTART, place(causes.iter()), message, help);
    }
    check_mounts(old, new, findings);
    check_state(old, new, causes, findings);
}

/// Whether the `muster/ignore` of an object, or of the job that makes it, covers the rule.
pub fn is_meant(object: &Node, maker: Option<&Job>, rule: &Rule) -> bool {
    let mut listed = object.annotations()["muster/ignore"].str().split(',').filter_map(|name| name.trim().parse().ok());
    listed.any(|selector: RuleSelector| selector.covers(rule)) || maker.is_some_and(|job| job.ignores(rule))
}

/// What a removal takes with it, and whether a restart repeats work that is done.
pub fn check_outcome([old, new]: Pair<Version>, change: &JobChange, pods: Option<&PodIndex>) -> Vec<Diagnostic> {
    let Some((old, job)) = old.zip(new.or(old).map(Version::job)) else { return Vec::new() };
    let mut findings = job.document.findings();
    check_runtime(old.job(), job, &mut findings);
    let has_succeeded = || pods.and_then(|pods| pods.ending(old.job())) == Some(State::Succeeded);
    match change.action {
        Action::Remove => check_removal(old, &mut findings),
        _ if change.runs_again && !change.shared_files.is_empty() && has_succeeded() => {
            report_rerun(job, &change.shared_files, &mut findings);
        }
        _ => {}
    }
    job.document.conclude(findings).into_iter().filter(|found| !job.ignores(found.rule)).collect()
}

fn report_rerun(job: &Job, shared: &[String], findings: &mut Findings) {
    let files = listed(shared.iter().map(String::as_str));
    let message = format!("the job `{}` has succeeded, and the change to {files} would run it again", job.name);
    let help = format!(
        "remove the job from Git, or keep it with `muster lock --adopt {}`; to run it again, set a new `{RUN_ANNOTATION}`",
        job.name
    );
    findings.report(&RERUNS_FINISHED_JOB, Span::NONE, message, help);
}

/// What the operator keeps under the job's name, where no sync can see it or spare it.
fn check_state(old: Version, new: Version, causes: &[FieldChange], findings: &mut Findings) {
    let needs = old.job().operator.job_object(old.job());
    let is_restored = causes.iter().any(|field| field.short_name() == "fromSavepoint" && field.after.exists());
    if let Some(state) = needs.state.filter(|_| !is_restored && !new.job().asks_to_be_replaced()) {
        let help =
            "take a savepoint, and name it in `fromSavepoint`; under its operator, `on-edit = \"auto\"` does that";
        findings.report(&PRUNES_DATA, place(causes.iter()), format!("the restarted job loses {state}"), help);
    }
    let claims = |version: Version| {
        let renamed = Some(version.job()).filter(|job| job.has_revision_in_name());
        let job = renamed.map_or_else(|| version.job().clone(), |job| job.with_revision_in_name(&job.revision()));
        let objects = job.expand(Extent::Last, None).into_iter().map(|object| object.node);
        let claims = objects.filter(|object| object.kind() == "PersistentVolumeClaim");
        claims.map(|claim| Text::from(claim.name())).collect::<BTreeSet<_>>()
    };
    // The claims that muster makes for a job object keep the plain name.
    if needs.claims.is_empty()
        && (old.job().has_revision_in_name() || new.job().has_revision_in_name())
        && let Some(lost) = claims(old).difference(&claims(new)).next()
    {
        let message = format!("the restarted job gets a new, empty claim in place of `{lost}`");
        findings.report(
            &PRUNES_DATA,
            place(causes.iter()),
            message,
            "mount a claim that you name for data that must last",
        );
    }
}

fn check_removal(old: Version, findings: &mut Findings) {
    let job = old.job();
    if holds_data(job.root()) {
        report_pruned(job.root(), findings);
    }
    for claim in job.operator.job_object(job).deleted_claims.iter().filter(|_| old.is_job_object()) {
        let message = format!(
            "removing the job `{}` deletes its claim `{}`, and with most storage classes the data",
            job.name,
            claim.name()
        );
        let help = "first merge `retentionPolicy: {whenDeleted: Retain}`, or `muster/ignore: prunes-data` on the job if that is meant";
        findings.report(&PRUNES_DATA, Span::NONE, message, help);
    }
}

fn check_runtime(old: &Job, new: &Job, findings: &mut Findings) {
    let own_runtime = |job: &Job| {
        let mut entries = job.referenced_inputs.entries().iter().map(|(entry, _)| entry);
        entries.find(|entry| entry.contains("TrainingRuntime/") && !job.borrowed_inputs.contains(entry)).cloned()
    };
    let reference = &new.root()["spec"]["runtimeRef"];
    if let Some(runtime) =
        own_runtime(old).filter(|_| own_runtime(new).is_none() && old.root()["spec"]["runtimeRef"] == *reference)
    {
        let message = format!("this merge removes `{runtime}`, and the job `{}` still uses it", new.name);
        findings.report(&REMOVES_RUNTIME, &reference["name"], message, "keep the runtime until its jobs are removed");
    }
}

/// `fields` are those of the job, and of the objects that it makes.
pub fn check_job_fields(version: Version, fields: &[FieldChange], findings: &mut Findings) {
    check_scale_down(version.job().root(), fields, findings);
    let name = &version.job().name;
    let restart = match version.job().facts().lifetime {
        _ if version.is_replaced() => format!("set a new `{RUN_ANNOTATION}` too, to restart the job with it"),
        _ if version.job().is_hook() => "undo this, or give the job a new name, since a hook is never replaced".into(),
        Lifetime::Foreign => "undo this, or give the object a new name".into(),
        _ => "set `muster/on-edit: replace`, so that an edit starts a new job".into(),
    };
    let (of_parts, own): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.is_of_part);
    if let Some(refused) = some(own.iter().copied().filter(|field| field.refused)) {
        let message = format!("the cluster refuses to change {} of the existing job `{name}`", names(refused.clone()));
        findings.report(&EDIT_NOT_APPLIED, place(refused), message, &restart);
    }
    if let Some(refused) = some(of_parts.iter().copied().filter(|field| field.refused)) {
        let paths = words::series(refused.clone().take(3).map(|field| format!("`{}`", excerpt(&field.path))), "and");
        let message = format!("the cluster refuses to change {paths}, so the sync will fail");
        findings.report(&EDIT_NOT_APPLIED, place(refused), message, "undo this, or give the job a new name");
    }
    // A nightly clean-up gets the change with its next run, which is all that its author wants.
    if version.job().is_chore(&version.target.settings.accelerators) {
        return;
    }
    let is_lost = |field: &&FieldChange| field.effect == Some(Update::Ignored) && !is_cosmetic(field);
    if let Some(lost) = some(fields.iter().filter(is_lost)) {
        let message = format!("this change to {} will not reach the running job `{name}`", names(lost.clone()));
        findings.report(&EDIT_NOT_APPLIED, place(lost), message, restart).severity(Severity::Warning);
    }
}

/// Only schedulers act on a label or an annotation of a Pod that exists.
fn is_cosmetic(field: &FieldChange) -> bool {
    let [.., Step::Key(map), Step::Key(key)] = &field.steps.0[..] else { return false };
    let is_for_scheduler = ["volcano.sh/", "kueue.x-k8s.io/"].iter().any(|domain| key.contains(domain));
    field.is_of_part && (map == "labels" || map == "annotations") && !is_for_scheduler
}

/// `running_on` are the jobs that use the object and that this merge does not restart.
pub fn check_object_fields(object: &Node, fields: &[FieldChange], running_on: &[(&Job, Use)], findings: &mut Findings) {
    check_scale_down(object, fields, findings);
    let title = format!("{} `{}`", object.kind(), object.name());
    if let Some(refused) = some(fields.iter().filter(|field| field.refused)) {
        let message =
            format!("the cluster refuses to change {} of the {title}, so the sync will fail", names(refused.clone()));
        findings.report(&EDIT_NOT_APPLIED, place(refused), message, "undo this, or give the object a new name");
        return;
    }
    let is_content =
        |field: &FieldChange| ["data", "binaryData", "stringData"].iter().any(|key| field.is_under(&[key]));
    let is_sealed = |field: &FieldChange| field.is_under(&["spec", "encryptedData"]);
    let Some(hardest) = running_on.iter().map(|(_, how)| *how).max() else { return };
    if !fields.iter().any(|field| is_content(field) || is_sealed(field)) {
        return;
    }
    let jobs = listed(running_on.iter().filter(|(_, how)| *how == hardest).map(|(job, _)| &*job.name));
    let (message, severity) = match hardest {
        Use::AtStart => (format!("the running Pods of {jobs} keep the old content of the {title}"), Severity::Warning),
        Use::Live => {
            (format!("the {title} changes under the running Pods of {jobs}, which do not restart"), Severity::Note)
        }
    };
    let help = format!(
        "to restart a job with it, annotate the job with `{RESTART_ON_ANNOTATION}: {}/{}`",
        object.kind(),
        object.name()
    );
    findings.report(&EDIT_NOT_APPLIED, Span::NONE, message, help).severity(severity);
}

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

fn check_scale_down(object: &Node, fields: &[FieldChange], findings: &mut Findings) {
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

/// Whether the object's own marks keep it on the cluster when it leaves the target. With no app known, an
/// output folder is taken to be for Flux, and elsewhere any mark counts.
pub fn is_kept(object: &Node, target: &Target) -> bool {
    let (marks, flux) = (object.annotations(), "kustomize.toolkit.fluxcd.io/prune");
    let by_argo_cd = marks["argocd.argoproj.io/sync-options"].str().split(',').any(|it| it.trim() == "Prune=false");
    let by_flux = marks[flux].or(&object.labels()[flux]).str() == "disabled";
    match target.app.as_ref().map(|app| app.definition.root.kind()) {
        Some("Application") => by_argo_cd,
        Some("Kustomization") => by_flux,
        Some(_) => marks["helm.sh/resource-policy"].str() == "keep",
        None if target.settings.out.is_some() => by_flux,
        None => by_argo_cd || by_flux,
    }
}

pub fn report_pruned(object: &Node, findings: &mut Findings) {
    let message = match object.kind() {
        "Namespace" => format!("this merge deletes the Namespace `{}`, with every job and claim in it", object.name()),
        "CustomResourceDefinition" => {
            format!("this merge deletes the definition `{}`, with every object of that kind", object.name())
        }
        "StatefulSet" => format!("this merge deletes the StatefulSet `{}`, with its claims", object.name()),
        "PersistentVolume" => format!("this merge deletes the volume `{}`, with its data", object.name()),
        _ => format!("this merge deletes the claim `{}`, and with most storage classes its data", object.name()),
    };
    let help = "keep it in Git; if this is meant, first merge the annotation `muster/ignore: prunes-data` on it";
    findings.report(&PRUNES_DATA, Span::NONE, message, help);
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
        findings.report(&PRUNES_DATA, &claims[0], message, "mount a claim that you name for data that must last");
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

fn some<I: Iterator + Clone>(items: I) -> Option<I> {
    items.clone().next().map(|_| items)
}

fn place<'a>(fields: impl Iterator<Item = &'a FieldChange>) -> Span {
    fields.map(|field| field.after.span()).find(|span| !span.is_none()).unwrap_or(Span::NONE)
}

fn names<'a>(fields: impl Iterator<Item = &'a FieldChange>) -> String {
    listed(fields.map(FieldChange::short_name))
}

/// `` `a`, `b`, `c` and 2 more ``.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 3;
    let names: BTreeSet<_> = names.collect();
    let rest = (names.len() > SHOWN).then(|| format!("{} more", names.len() - SHOWN));
    words::series(names.iter().take(SHOWN).map(|name| format!("`{}`", excerpt(name))).chain(rest), "and")
}
