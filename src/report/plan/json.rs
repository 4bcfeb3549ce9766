//! `plan --format json`. What is unknown is null.

use rayon::prelude::*;
use serde_json::{Value, json};

use super::ranks;
use crate::job::{Job, Role};
use crate::pipeline::Analysis;
use crate::pipeline::Target;
use crate::sizing::{Outcome, Seat, gang_minimum};

pub fn json(analysis: &Analysis, shows_ranks: bool) -> Value {
    let (mut jobs, mut supplies, mut displaced) = (Vec::new(), Vec::new(), Vec::new());
    for target in &analysis.targets {
        let named = |mut value: Value| {
            if !target.name.is_empty() {
                value["target"] = target.name.as_str().into();
            }
            value
        };
        let planned = target.jobs.par_iter().zip(&target.outcomes).filter(|&it| super::is_listed(it, target));
        jobs.par_extend(planned.map(|(job, outcome)| {
            let mut entry = named(entry(job, outcome, target));
            if shows_ranks {
                entry["processes"] = ranks::with_table(job, target, &analysis.report.confidential, ranks::json).into();
            }
            entry
        }));
        supplies.extend(target.aftermath.supplies.iter().map(|supply| named(json!(supply))));
        displaced.extend(target.aftermath.displaced.iter().map(|it| named(json!(it))));
    }
    Value::from_iter([
        ("version", Value::from(1)),
        ("jobs", jobs.into()),
        ("supplies", supplies.into()),
        ("displaced", displaced.into()),
    ])
}

fn entry(job: &Job, outcome: &Outcome, target: &Target) -> Value {
    let settings = &target.settings;
    let is_known = !job.has_unknown_size();
    let role = |(at, role): (usize, &Role)| {
        if !is_known {
            return json!({ "name": role.name, "replicas": null, "pods": null, "accelerators": null });
        }
        let held = outcome.accelerators(job, at, &settings.accelerators);
        let accelerators =
            held.map(|held| held.iter().map(|(name, amount)| (name.as_str(), amount.units())).collect::<Value>());
        json!({ "name": role.name, "replicas": role.replicas, "pods": role.pods(), "accelerators": accelerators })
    };
    let sizing = job.auto_size.as_ref().map(|auto| {
        json!({ "role": job.roles[auto.role].name, "size": outcome.size, "min": auto.smallest(), "max": auto.largest() })
    });
    let seat = |seat: &Seat| json!({ "role": job.roles[seat.role].name, "node": seat.node, "pods": seat.pods });
    json!({
        "kind": job.kind.name,
        "namespace": job.namespace_or_default(),
        "name": job.name,
        "fit": outcome.fit,
        "reason": outcome.reason,
        "roles": job.roles.iter().enumerate().map(role).collect::<Value>(),
        "origin": outcome.origin,
        "sizing": sizing,
        "gpus": outcome.gpus(job, &settings.accelerators),
        "ranks": if is_known { ranks::total(job, target) } else { None },
        "gangMinimum": is_known.then(|| gang_minimum(job)),
        "presence": outcome.presence,
        "placement": outcome.placement.iter().map(seat).collect::<Value>(),
        "dependsOnOrder": outcome.depends_on_order,
        "evicts": outcome.evicts,
    })
}
