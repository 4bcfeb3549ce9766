//! What follows for the targets once it is known which of them hold jobs.

use std::collections::BTreeSet;

use super::{AppliedBy, Delivery, TargetCluster, TargetSpec};
use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::words;
use crate::pipeline::coverage::LEFT_OUT;
use crate::pipeline::{Request, Scope};

rules! {
    /// The repo's apps go to several clusters, and nothing says which of them the snapshot shows.
    ///
    /// Held against the wrong cluster, a job would be said not to fit, or to name what is not there. So these apps get
    /// no snapshot. Name the folders that define each cluster's apps under `apps` in `muster.toml`.
    UNKNOWN_CLUSTER = "unknown-cluster", Cluster, Warning;
}

pub struct Unsettled<'a> {
    pub spec: &'a mut TargetSpec,
    pub has_jobs: bool,
    pub found: &'a mut Vec<Diagnostic>,
}

pub fn settle(targets: &mut [Unsettled], request: &Request) {
    join_clusters(targets, request.invocation.input.target.as_deref());
    let applies_jobs = |target: &&Unsettled| target.has_jobs && target.spec.app.is_some();
    let is_direct = |target: &&Unsettled| target.spec.delivery == Delivery::AsWritten;
    let direct = targets.iter().filter(applies_jobs).find(is_direct).and_then(|target| target.spec.app.clone());
    let has_synced_jobs = targets.iter().any(|target| applies_jobs(&target));
    let has_apps = targets.iter().any(|target| target.spec.app.is_some());
    for Unsettled { spec, found, has_jobs } in targets.iter_mut().filter(|target| target.spec.takes_the_rest()) {
        match (spec.delivery, &direct) {
            (Delivery::Unsaid, _) if has_synced_jobs || has_apps && !*has_jobs => {
                (spec.delivery, spec.cluster) = (Delivery::Never, TargetCluster::Alone(spec.name.clone()));
            }
            (Delivery::Rendered | Delivery::Verbatim, Some(app)) if request.invocation.input.target.is_none() => {
                let message =
                    format!("`{}` applies jobs of this repo itself, so it is unclear which are muster's", app.name);
                let help = match request.scope {
                    Scope::Written(_) => "name muster's under `paths` in muster.toml, or pass --target NAME",
                    _ => "name muster's under `paths` in muster.toml",
                };
                found.push(Diagnostic::new(&LEFT_OUT, app.definition.headline(), message, help));
            }
            _ => {}
        }
    }
}

/// If the apps with jobs and no env all go to one cluster, that is the cluster which the settings describe.
fn join_clusters(targets: &mut [Unsettled], chosen: Option<&str>) {
    let counts = |target: &&Unsettled| chosen.map_or(target.has_jobs, |name| target.spec.listed_name() == name);
    let is_of_app = |cluster: &&TargetCluster| matches!(cluster, TargetCluster::OfApp(_));
    let clusters: BTreeSet<_> =
        targets.iter().filter(counts).map(|target| &target.spec.cluster).filter(is_of_app).cloned().collect();
    // Settings that name their apps do not describe the cluster of the others.
    let may_join = |spec: &TargetSpec| clusters.contains(&spec.cluster) && spec.settings.apps.is_empty();
    if clusters.len() == 1 {
        let direct = targets.iter().find(|it| may_join(it.spec) && it.spec.applied_by != AppliedBy::Muster);
        let home = direct.map_or(TargetCluster::OfEnv(String::new()), |target| TargetCluster::of_env(&target.spec.env));
        targets.iter_mut().filter(|it| may_join(it.spec)).for_each(|target| target.spec.cluster = home.clone());
        return;
    }
    let lacks_snapshot = |target: &&mut Unsettled| {
        target.has_jobs
            && may_join(target.spec)
            && target.spec.env.snapshot.is_some()
            && target.spec.snapshot().is_none()
    };
    if let Some(Unsettled { spec, found, .. }) = targets.iter_mut().find(lacks_snapshot)
        && let Some(app) = &spec.app
    {
        let message =
            format!("the apps go to {}, so none is held against the snapshot", words::count(clusters.len(), "cluster"));
        let help = "set `apps = [\"FOLDER\"]` beside each `snapshot` in muster.toml, or pass --target NAME";
        found.push(Diagnostic::new(&UNKNOWN_CLUSTER, app.definition.headline(), message, help));
    }
}
