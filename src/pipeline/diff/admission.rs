//! What admission makes of a merge: edits that it refuses, and unedited jobs that it would no longer let in.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::base::diagnostic::{Diagnostic, ObjectReference, Severity};
use crate::base::words;
use crate::config::{Emit, Settings};
use crate::k8s::document::Document;
use crate::pipeline::{Analysis, AppliedBy, Target, TargetCluster};
use crate::rules::admission::{Admission, DENIED_BY_POLICY, POD_SECURITY};

/// What a sync applies under its own name, so that an edit of it is an update.
fn updated(target: &Target) -> impl Iterator<Item = &Document> {
    let jobs = target.jobs.iter().filter(|job| job.emit != Some(Emit::Pods) && !job.is_replaced_on_edit());
    let all = target.inventory.repo.iter().chain(jobs.map(|job| &job.document));
    all.take_while(|_| target.applied_by != AppliedBy::Nobody)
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
    let earlier =
        before.targets.iter().flat_map(|target| updated(target).map(move |own| (identity(target, own), &own.root)));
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
            document.conclude(findings)
        };
        (updated(target).flat_map(check).filter(|found| !said.contains(&source(found))).collect(), &*target.settings)
    };
    after.iter().map(of_target).collect()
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
    let jobs = |targets: &[Target]| {
        let all =
            targets.iter().flat_map(|target| &target.jobs).map(|job| (job.root().reference(), job.root().clone()));
        all.take_while(|_| !newly.is_empty()).filter(|(name, _)| newly.contains(name)).collect::<HashMap<_, _>>()
    };
    let old = jobs(&before.targets);
    let unedited: BTreeSet<_> = jobs(&after.targets)
        .into_iter()
        .filter(|(name, root)| old.get(name) == Some(root))
        .map(|(name, _)| name.to_string())
        .collect();
    let rest = (unedited.len() > MOST_NAMED).then(|| format!("{} more", unedited.len() - MOST_NAMED));
    let names = words::series(unedited.iter().take(MOST_NAMED).chain(&rest), "and");
    (!unedited.is_empty()).then(|| {
        let count = words::count(unedited.len(), "job");
        format!("This merge shuts out {count} that it does not edit: {names}. What runs now goes on, but admission refuses it the next time.")
    })
}
