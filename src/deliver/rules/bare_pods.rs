//! What is lost or unsafe without the operator.

use super::{apply_order, variables};
use crate::apps::marks::{marks_against_pruning, sync_settings};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::cluster::Resource;
use crate::config::Backend;
use crate::deliver::repo;
use crate::job::{Cleanup, KUEUE_QUEUE_LABEL};
use crate::k8s::pod;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// The job asks for something that only a running operator can do.
    ///
    /// Bare Pods have no controller, so nothing counts retries, enforces a deadline, orders tasks, takes
    /// savepoints or deletes a finished job. Do as the message says, or keep the operator with `--emit jobs`.
    NEEDS_OPERATOR = "needs-operator", Delivery, Warning;

    /// A role never exits, and with no operator nothing stops it when the job ends.
    ///
    /// MPI workers and parameter servers wait for ever, and hold what they requested. Remove the job from Git
    /// when it has finished, or keep the operator with `--emit jobs`. `muster status` flags such jobs.
    NO_CLEAN_UP = "no-clean-up", Delivery, Warning;

    /// A job has an annotation for Argo CD or Flux, and its bare Pods do not get it.
    ///
    /// muster relies on pruning to replace a gang, and on creating each Pod only once, so it does not pass on `Prune=false`,
    /// sync waves, hooks and the like. They work on the job object, with `muster/emit: jobs`. It is an error
    /// if the annotation was to keep the job, or to hold it back.
    DROPPED_SYNC_ANNOTATION = "dropped-sync-annotation", Delivery, Warning;

    /// Kueue adds a toleration to Pods that have their own, so applying them again is refused.
    ///
    /// An apply replaces the whole list, and a Pod may not lose a toleration. muster's Argo CD and Flux set-ups never apply
    /// a Pod twice, but `kubectl apply` and a manual sync without their options do. Add the flavor's toleration to the template.
    FLAVOR_ADDS_TOLERATION = "flavor-adds-toleration", Delivery, Note;

    /// A job names a Kueue queue, and its bare Pods would start without Kueue.
    ///
    /// Kueue admits the job object, which is not delivered, so the Pods would bypass the quota. Deliver them as
    /// a Kueue Pod group with `--gang kueue`, or deliver the job with `--emit jobs`.
    BYPASSES_KUEUE = "bypasses-kueue", Delivery, Error;

    /// The Pods mount an ssh Secret that the repo does not provide.
    ///
    /// The operator would make it, and muster never renders a private key. Until it exists, the Pods stay in
    /// ContainerCreating with their GPUs held. `muster ssh-key JOB` prints one, to seal or to apply by hand.
    MISSING_SSH_SECRET = "missing-ssh-secret", Delivery, Warning;

    /// A StatefulSet's volume claims do not survive an edit of the job.
    ///
    /// They are named after the StatefulSet, whose name holds the revision. Each edit starts with empty volumes
    /// and leaves the old ones behind. Keep lasting data in a claim that you name, or use `--emit jobs`.
    CLAIMS_NOT_KEPT = "claims-not-kept", Delivery, Warning;
}

const KEEP_OPERATOR: &str = "or keep the operator with `muster/emit: jobs`";

/// `subject` holds the delivered objects.
pub fn check_bare_pods(subject: &Subject, findings: &mut Findings) {
    let job = subject.job;
    if job.is_dormant() {
        return;
    }
    for feature in job.operator.operator_only_features(job) {
        findings.report(
            &NEEDS_OPERATOR,
            feature.span,
            format!("with no operator, {}", feature.loss),
            format!("{}, {KEEP_OPERATOR}", feature.remedy),
        );
    }
    if job.kueue_queue().exists() && job.group_backend() != Backend::Kueue {
        let help = format!("set `muster/gang: kueue`, remove `{KUEUE_QUEUE_LABEL}`, {KEEP_OPERATOR}");
        findings.report(
            &BYPASSES_KUEUE,
            job.kueue_queue(),
            "as bare Pods, the job would bypass this queue's quota",
            help,
        );
    }
    for claims in subject.objects.iter().filter_map(|object| object.node["spec"]["volumeClaimTemplates"].non_empty()) {
        let help = format!("mount a claim that you name for data that must last, {KEEP_OPERATOR}");
        findings.report(&CLAIMS_NOT_KEPT, &claims[0], "each edit of the job will start with new, empty claims", help);
    }
    for (key, value) in sync_settings(job.root()) {
        let message =
            format!("`{key}` has no effect, since the job object is not delivered and its Pods do not get it");
        let is_later_hook =
            key.ends_with("/hook") && ["Delete", "SyncFail", "Skip"].iter().any(|word| value.str().contains(word));
        let is_guard = is_later_hook || marks_against_pruning(job.root()).any(|(_, mark)| std::ptr::eq(mark, value));
        findings
            .report(&DROPPED_SYNC_ANNOTATION, value.key_span(), message, format!("remove it, {KEEP_OPERATOR}"))
            .severity(if is_guard { Severity::Error } else { Severity::Warning });
    }
    if job.group_backend() == Backend::Kueue {
        check_flavor_tolerations(subject, findings);
    }
    check_clean_up(subject, findings);
    check_ssh_secret(subject, findings);
    apply_order::check(subject, findings);
    variables::check(subject, findings);
}

fn check_flavor_tolerations(subject: &Subject, findings: &mut Findings) {
    let job = subject.job;
    let find = |resource, name: &Node| subject.inventory.find(resource, job.namespace_or_default(), name.str()).found();
    let local = find(Resource::LOCAL_QUEUE, job.kueue_queue());
    let Some(queue) = local.and_then(|local| find(Resource::CLUSTER_QUEUE, &local["spec"]["clusterQueue"])) else {
        return;
    };
    let offered = queue["spec"]["resourceGroups"].items().iter().flat_map(|group| group["flavors"].items());
    let flavors: Vec<_> = offered.filter_map(|flavor| find(Resource::RESOURCE_FLAVOR, &flavor["name"])).collect();
    for own in job.roles.iter().filter_map(|role| role.template["spec"]["tolerations"].non_empty()) {
        let is_declared =
            |added: &Node| own.items().iter().any(|toleration| pod::is_same_toleration(toleration, added));
        let missing = flavors.iter().find_map(|flavor| {
            Some((flavor.name(), flavor["spec"]["tolerations"].items().iter().find(|added| !is_declared(added))?))
        });
        if let Some((flavor, added)) = missing {
            let mut written = String::new();
            crate::yaml::write_flow(added, &mut written);
            let message =
                format!("the flavor `{flavor}` adds a toleration, so applying an admitted Pod again is refused");
            findings.report(&FLAVOR_ADDS_TOLERATION, own, message, format!("add {written} to this list"));
        }
    }
}

fn check_clean_up(subject: &Subject, findings: &mut Findings) {
    let (endless, ending): (Vec<_>, Vec<_>) =
        subject.role_pods().map(|role_pod| role_pod.role).partition(|role| role.never_exits);
    let operator_would_stop_them = matches!(subject.job.facts().cleanup, Cleanup::StopsRunningPods);
    if operator_would_stop_them
        && !ending.is_empty()
        && let Some(first) = endless.first()
    {
        let roles = words::series(endless.iter().map(|role| &role.name), "and");
        let message =
            format!("with no operator, the {roles} Pods keep running and hold their resources after the job ends");
        findings.report(
            &NO_CLEAN_UP,
            first,
            message,
            format!("remove the job from Git when it has finished, {KEEP_OPERATOR}"),
        );
    }
}

fn check_ssh_secret(subject: &Subject, findings: &mut Findings) {
    let job = subject.job;
    let Some(secret) = job.facts().ssh_secret.as_ref() else { return };
    let repo = &subject.inventory.repo;
    let is_made_by = |kind: &str, target: fn(&Node) -> &Node| {
        let mut makers = repo::of_kind(repo, job, kind).into_iter().flatten().map(|document| &document.root);
        makers.any(|maker| target(maker).or(&maker["metadata"]["name"]).str() == secret.name)
    };
    let is_provided = repo::find(repo, job, "Secret", &secret.name).is_some()
        || is_made_by("SealedSecret", |sealed| &sealed["spec"]["template"]["metadata"]["name"])
        || is_made_by("ExternalSecret", |external| &external["spec"]["target"]["name"]);
    if !is_provided {
        let message = format!("the Pods cannot start without the Secret `{}`, which is not in the repo", secret.name);
        let help = format!(
            "seal or apply what `muster ssh-key {}` prints; if you apply it by hand, ignore this rule for the job",
            job.name
        );
        findings.report(&MISSING_SSH_SECRET, job.document.headline().span, message, help);
    }
}
