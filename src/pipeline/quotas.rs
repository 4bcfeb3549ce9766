//! The ResourceQuotas that the targets of one cluster exceed together.

use rayon::prelude::*;

use super::context::StageContext;
use super::resolve::Resolved;
use crate::base::diagnostic::Diagnostic;
use crate::cluster::Resource;
use crate::rules::admission::{Admission, QuotaUsage};

/// Gives `None` if the target's objects have no quota to share.
fn admission_for<'a>(&StageContext { target, inventory, schemas, .. }: &StageContext<'a>) -> Option<Admission<'a>> {
    let has_quotas = inventory.knows_any(Resource::RESOURCE_QUOTA) && !target.is_unrelated_files();
    has_quotas.then(|| Admission::new(inventory, schemas, &target.settings))
}

/// What sized jobs take of the quotas. It outlives them, since `check` keeps only a few jobs at a time.
pub fn usages_of(jobs: &[Resolved], context: &StageContext) -> Vec<QuotaUsage> {
    let Some(admission) = admission_for(context) else { return Vec::new() };
    jobs.par_iter().filter(|it| it.is_sound).filter_map(|it| QuotaUsage::of_job(admission, &it.job)).collect()
}

/// Each target comes with the usages of its jobs, and each finding with the position of its target.
pub fn check<'a>(targets: impl Iterator<Item = (&'a StageContext<'a>, &'a [QuotaUsage])>) -> Vec<(usize, Diagnostic)> {
    let (mut of_others, mut of_jobs) = (Vec::new(), Vec::new());
    for (at, (context, usages)) in targets.enumerate() {
        let Some(admission) = admission_for(context) else { continue };
        let others = context.inventory.repo.iter().filter_map(|document| QuotaUsage::of_written(admission, document));
        of_others.extend(others.map(|usage| (at, usage)));
        of_jobs.extend(usages.iter().map(|usage| (at, usage)));
    }
    QuotaUsage::check_together(of_others.iter().map(|(at, usage)| (*at, usage)).chain(of_jobs).collect())
}
