//! Jobs that a merge replaces with one of the same name and another kind.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::source::Span;
use crate::config::Settings;
use crate::job::Job;
use crate::migrate::{self, MentionIndex, Side};
use crate::pipeline::{Analysis, Target};

rules! {
    /// A job of another kind takes a job's place, and lacks something that the old one had.
    ///
    /// muster compares the two as `muster migrate` does: Pods, ranks, variables, mounts, resources, placement, retries
    /// and clean-up. Only `plan --base` reports this.
    MIGRATION_LOSES = "migration-loses", Delivery, Warning;

    /// A job of another kind takes a job's place, and its processes will find something else.
    ///
    /// These differences take nothing away, as a new address or a further mount does not. Only `plan --base` reports them.
    MIGRATION_DIFFERS = "migration-differs", Delivery, Note;
}

/// The findings of each target, with its settings.
pub fn check<'a>(before: &Analysis, after: &'a [Target]) -> Vec<(Vec<Diagnostic>, &'a Settings)> {
    let former: BTreeMap<_, _> = before.targets.iter().map(|target| (&target.name, target)).collect();
    after.iter().filter_map(|new| Some((check_target(former.get(&new.name)?, new), &*new.settings))).collect()
}

fn check_target(old: &Target, new: &Target) -> Vec<Diagnostic> {
    let name = |job: &Job| (job.namespace_or_default().to_owned(), job.name.clone());
    let [before, after] = [old, new].map(|target| target.jobs.iter().map(Job::id).collect::<BTreeSet<_>>());
    let gone: BTreeMap<_, _> =
        old.jobs.iter().filter(|job| !after.contains(&job.id())).map(|job| (name(job), job)).collect();
    let mentions = LazyCell::new(|| MentionIndex::new(new.inventory.repo.iter().map(|document| &document.root)));
    let mut diagnostics = Vec::new();
    for job in new.jobs.iter().filter(|job| !before.contains(&job.id())) {
        let Some(&former) = gone.get(&name(job)) else { continue };
        let [from, to] = [(former, old), (job, new)].map(|(job, target)| Side {
            job,
            inventory: &target.inventory,
            settings: &target.settings,
        });
        let mut findings = job.document.findings();
        let (lost, others): (Vec<_>, Vec<_>) =
            migrate::compare(from, to, &mentions).into_iter().partition(|it| it.is_loss);
        for (rule, verb, differences) in
            [(&MIGRATION_LOSES, "lacks something of", lost), (&MIGRATION_DIFFERS, "differs from", others)]
        {
            let list: Vec<_> = differences.iter().map(|it| format!("{}: {}", it.topic, it.text)).collect();
            if !list.is_empty() && !job.ignores(rule) {
                let message = format!("this {verb} the {} that it replaces. {}", former.kind.name, list.join(". "));
                findings.report(
                    rule,
                    Span::NONE,
                    message,
                    "compare it with what `muster migrate` writes for the old job",
                );
            }
        }
        let target = (!new.name.is_empty()).then(|| new.name.as_str().into());
        diagnostics.extend(
            job.document.conclude(findings).into_iter().map(|found| Diagnostic { target: target.clone(), ..found }),
        );
    }
    diagnostics
}
