//! `plan --format json`. What is unknown is null.

use rayon::prelude::*;
use serde_json::{Value, json};

use super::ranks::ranks;
use crate::change::gpus;
use crate::config::Settings;
use crate::job::{Job, Role};
use crate::pipeline::Analysis;
use crate::sizing::{Outcome, Seat, gang_minimum};

pub fn json(analysis: &Analysis, settings: &Settings) -> Value {
    let planned = analysis.jobs.par_iter().zip(&analysis.sizing.outcomes);
    let jobs: Vec<_> = planned.map(|(job, outcome)| entry(job, outcome, settings)).collect();
    Value::from_iter([("version", 1.into()), ("jobs", jobs.into()), ("supplies", json!(analysis.sizing.supplies))])
}

fn entry(job: &Job, outcome: &Outcome, settings: &Settings) -> Value {
    let role = |role: &Role| {
        let held = settings.accelerators.of_pod(&role.template["spec"]);
        let accelerators =
            held.map(|held| held.iter().map(|(name, amount)| (name.as_str(), amount.units())).collect::<Value>());
        json!({ "name": role.name, "replicas": role.replicas, "accelerators": accelerators })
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
        "roles": job.roles.iter().map(role).collect::<Value>(),
        "origin": outcome.origin,
        "sizing": sizing,
        "gpus": gpus((job, outcome), settings),
        "ranks": ranks(job, settings),
        "gangMinimum": gang_minimum(job),
        "presence": outcome.presence,
        "placement": outcome.placement.iter().map(seat).collect::<Value>(),
        "dependsOnOrder": outcome.depends_on_order,
    })
}
