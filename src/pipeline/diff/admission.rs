//! What admission makes of a merge: edits and prunes that it refuses, and unedited jobs that it would no longer let in.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Action;
use super::jobs::Version;
use super::pairs::{Pair, object_identity};
use super::target::TargetDiff;
use super::transition::Transition;
use crate::base::diagnostic::{Diagnostic, ObjectReference, Severity};
use crate::base::words;
use crate::cluster::Resource;
use crate::config::{Emit, Settings};
use crate::k8s::document::Document;
use crate::pipeline::{Analysis, AppliedBy, Delivery, Target, TargetCluster};
use crate::rules::admission::{Admission, DENIED_BY_POLICY, POD_SECURITY, tracked};
use crate::rules::ignores;
use crate::yaml::Node;

/// What a sync applies under its own name, so that an edit of it is an update.
fn updated(target: &Target) -> Vec<&Document> {
    if target.applied_by == AppliedBy::Nobody {
        return Vec::new();
    }
    let jobs = target.jobs.iter().filter(|job| job.emit != Some(Emit::Pods) && !job.is_replaced_on_edit());
    // A hook is deleted and made again, and some objects are only ever created.
    let is_updated =
        |it: &&Document| !target.app.as_ref().is_some_and(|app| app.reruns(&it.root) || app.only_creates(&it.root));
    target.inventory.repo.iter().chain(jobs.map(|job| &job.document)).filter(is_updated).collect()
}

fn identity<'a>(target: &'a Target, document: &'a Document) -> (&'a TargetCluster, &'a str, ObjectReference) {
    (&target.cluster, document.root.group(), document.root.reference())
}

/// For each target, the findings of the rules and the policies that read the old object.
pub fn refused_edits<'a>(
    before: &Analysis,
    after: &'a [Target],
    known: &[Diagnostic],
) -> Vec<(Vec<Diagnostic>, &'a Settings)> {
    let earlier = before
        .targets
        .iter()
        .flat_map(|target| updated(target).into_iter().map(move |own| (identity(target, own), &own.root)));
    let earlier: HashMap<_, _> = earlier.collect();
    // A policy on both operations has had its say.
    let source =
        |found: &Diagnostic| (found.rule.name, found.object.clone(), found.related.first().map(|(at, _)| at.span));
    let said: HashSet<_> = known.iter().map(source).collect();
    let of_target = |target: &'a Target| {
        let admission = Admission::new(&target.inventory, &target.schemas, &target.settings);
        let check = |document: &Document| {
            let mut findings = document.findings();
            if let Some(old) = earlier.get(&identity(target, document)).filter(|old| ***old != document.root) {
                admission.check_edit(old, &document.root, &mut findings);
            }
            findings.revise(0, |found| !ignores(&document.root, found.rule));
            document.conclude(findings)
        };
        (
            updated(target).into_iter().flat_map(check).filter(|found| !said.contains(&source(found))).collect(),
            &*target.settings,
        )
    };
    after.iter().map(of_target).collect()
}

/// What the policies on `DELETE` say of the jobs and the objects that `diff` prunes. `after` are the work tree's targets.
pub fn refused_prunes(transition: &Transition, diff: &TargetDiff, after: &[Target]) -> Vec<Diagnostic> {
    let Some(old) = transition.sides[0].filter(|old| old.delivery != Delivery::Never) else { return Vec::new() };
    // A sync tries again until the prune passes, so the policies that count are those that the merge leaves.
    let judge = transition.successor.or_else(|| after.iter().find(|new| new.cluster == old.cluster)).unwrap_or(old);
    if judge.inventory.policies().is_empty() {
        return Vec::new();
    }
    let admission = Admission::new(&judge.inventory, &judge.schemas, &judge.settings);
    let check = |document: &Document, objects: &[Node], namespace: &str| {
        let mut findings = document.findings();
        for object in objects.iter().filter(|object| transition.disposal.deletes(object)) {
            admission.check_deletion(&tracked(object.clone(), &old.inventory.app), namespace, &mut findings);
        }
        document.conclude(findings)
    };
    let mut found = Vec::new();

    let ended = diff.jobs.iter().filter(|change| matches!(change.action, Action::Remove | Action::Restart));
    let ended: HashSet<_> =
        ended.map(|change| (change.kind, change.namespace.as_str(), change.name.as_str())).collect();
    for &pair in &transition.jobs {
        let Some((was, now)) = pair[0].zip(pair[1].or(pair[0])).map(|(was, now)| (was.job(), now.job())) else {
            continue;
        };
        if ended.contains(&(now.kind.name, now.namespace_or_default(), now.name.as_str())) {
            let own = check(&was.document, &pruned_objects(transition, pair), was.namespace_or_default());
            found.extend(own.into_iter().filter(|found| !now.ignores(found.rule)));
        }
    }

    let removed = diff.objects.iter().filter(|change| change.action == Action::Remove);
    let removed: HashSet<_> =
        removed.map(|change| (change.kind.as_str(), change.namespace.as_str(), change.name.as_str())).collect();
    for pair in &transition.objects {
        if let [Some((_, document)), None] = *pair
            && let root = &document.root
            && removed.contains(&(root.kind(), root.namespace(), root.name()))
        {
            let own = check(document, std::slice::from_ref(root), root.namespace_or_default());
            found.extend(own.into_iter().filter(|found| !ignores(root, found.rule)));
        }
    }
    found
}

/// What was delivered for a job that is removed or restarted, and has no successor of its name in the same app.
fn pruned_objects(transition: &Transition, pair: Pair<Version>) -> Vec<Node> {
    let [mut old, new] = pair.map(|side| side.map(Version::delivered).unwrap_or_default());
    if transition.handover(pair).is_none() {
        let kept: BTreeSet<_> = new.iter().map(object_identity).collect();
        old.retain(|object| !kept.contains(&object_identity(object)));
    }
    old
}

/// The Namespaces that the base applies to a cluster.
pub fn applied_namespaces<'a>(before: Option<&'a Analysis>, cluster: &TargetCluster) -> Vec<&'a Node> {
    let all = before.into_iter().flat_map(|before| &before.targets);
    let targets: Vec<&'a Target> = all.filter(|target| target.cluster == *cluster).collect();
    let managed = targets.iter().copied().filter_map(|target| target.app.as_ref()?.managed_namespace.as_ref());
    let written = targets.iter().copied().flat_map(|target| &target.inventory.repo);
    let objects = managed.chain(written).map(|document| &document.root);
    objects.filter(|object| Resource::NAMESPACE.is_kind_of(object)).collect()
}

/// Names the jobs that passed at the base, are as they were, and are now refused for a policy or a Namespace's labels.
pub fn shut_out(before: &Analysis, after: &Analysis) -> Option<String> {
    const MOST_NAMED: usize = 10;
    let refused = |analysis: &Analysis| -> HashSet<_> {
        let is_refusal = |found: &&Diagnostic| {
            found.severity == Severity::Error && [&POD_SECURITY, &DENIED_BY_POLICY].contains(&found.rule)
        };
        analysis.report.diagnostics.iter().filter(is_refusal).filter_map(|found| found.object.clone()).collect()
    };
    let newly: HashSet<_> = &refused(after) - &refused(before);
    if newly.is_empty() {
        return None;
    }
    let jobs = |targets: &[Target]| {
        let all =
            targets.iter().flat_map(|target| &target.jobs).map(|job| (job.root().reference(), job.root().clone()));
        all.filter(|(name, _)| newly.contains(name)).collect::<HashMap<_, _>>()
    };
    let old = jobs(&before.targets);
    let unedited: BTreeSet<_> = jobs(&after.targets)
        .into_iter()
        .filter(|(name, root)| old.get(name) == Some(root))
        .map(|(name, _)| name.to_string())
        .collect();
    let names = words::some_of(&unedited, MOST_NAMED);
    (!unedited.is_empty()).then(|| {
        let count = words::count(unedited.len(), "job");
        format!("This merge shuts out {count} that it does not edit: {names}. What runs now goes on, but admission refuses it the next time.")
    })
}
