//! The running jobs that a merge costs their quota or their nodes.

use std::collections::HashSet;

use serde::Serialize;

use crate::pipeline::{Analysis, TargetCluster};
use crate::sizing::Displacement;

#[derive(Serialize)]
pub struct Eviction {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target: String,
    #[serde(skip)]
    cluster: TargetCluster,
    #[serde(flatten)]
    pub what: Displacement,
}

/// Every one that the plan shows, the largest first.
pub fn evictions(analysis: &Analysis) -> Vec<Eviction> {
    let mut all = Vec::new();
    for target in &analysis.targets {
        let by_jobs = target.planned().flat_map(|(job, outcome)| {
            let victims = outcome.evicts.iter().cloned();
            victims.map(move |victim| Displacement {
                victim,
                cause: format!("`{job}` {} its place", if outcome.may_spare { "may take" } else { "takes" }),
                is_evicted: !outcome.may_spare,
            })
        });
        let own = by_jobs.chain(target.aftermath.displaced.iter().cloned());
        all.extend(own.map(|what| Eviction { target: target.name.clone(), cluster: target.cluster.clone(), what }));
    }
    // A job that is evicted is no longer merely at risk.
    let evicted: HashSet<_> = all.iter().filter(|it| it.what.is_evicted).map(Eviction::key).collect();
    all.retain(|it| it.what.is_evicted || !evicted.contains(&it.key()));
    all.sort_by_key(|it| std::cmp::Reverse(it.what.victim.gpus));
    all
}

/// What the base would evict too is not the merge's doing.
pub fn caused(before: &Analysis, after: &Analysis) -> Vec<Eviction> {
    let anyway: HashSet<_> = evictions(before).iter().map(|it| (it.key(), it.what.is_evicted)).collect();
    evictions(after).into_iter().filter(|it| !anyway.contains(&(it.key(), it.what.is_evicted))).collect()
}

impl Eviction {
    fn key(&self) -> (TargetCluster, String) {
        (self.cluster.clone(), self.what.victim.to_string())
    }
}
