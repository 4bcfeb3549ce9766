//! A job that two apps apply to one cluster.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::TargetSpec;
use super::check::Checked;
use super::collisions::DUPLICATE_OBJECT;
use crate::apps;
use crate::base::diagnostic::Diagnostic;

/// `targets` are taken to be on one cluster. Each finding comes with the position of its target.
pub fn check<'a>(targets: impl Iterator<Item = (&'a TargetSpec, &'a [Checked])>) -> Vec<(usize, Diagnostic)> {
    let (mut owners, mut found) = (BTreeMap::new(), Vec::new());
    for (at, (spec, jobs)) in targets.enumerate() {
        let Some(app) = &spec.app else { continue };
        // Two root apps that each go to their controller's own cluster may be given to different controllers.
        let root = match app.cluster {
            apps::AppCluster::Named(_) => None,
            apps::AppCluster::Unnamed { .. } if app.parent.is_some() => app.defined_in.last(),
            apps::AppCluster::Unnamed { .. } => continue,
        };
        for job in jobs {
            match owners.entry((&app.cluster, root, &job.id)) {
                Entry::Vacant(free) => drop(free.insert((at, spec, app))),
                Entry::Occupied(owner) if owner.get().0 == at => {}
                Entry::Occupied(owner) => {
                    let (_, first, first_app) = owner.get();
                    let message = format!(
                        "`{}` and `{}` both apply the job `{}` to one cluster",
                        first.listed_name(),
                        spec.listed_name(),
                        job.id.name
                    );
                    let help = "give it another name or namespace in one of them, or take it out of one";
                    let mut clash = Diagnostic::new(&DUPLICATE_OBJECT, job.claimant.headline().clone(), message, help);
                    clash.related.push((first_app.definition.headline(), "the other app".into()));
                    found.push((at, clash));
                }
            }
        }
    }
    found
}
