//! The schemas that tell an editor about each kind.

use clap::ValueEnum;
use serde_json::{Value, json};

use crate::config::{Backend, Emit, OnEdit};
use crate::k8s::schema::{ForEditors, built_in};
use crate::kinds;

/// The whole schema of a kind of job, or of one of Kubernetes' own kinds.
pub fn find(api_version: &str, kind: &str) -> Option<Value> {
    let mut own = kinds_with_schemas(false).map(|(_, own)| own);
    let found = own.find(|own| own.api_version == api_version && own.kind == kind);
    Some(found.or_else(|| Some(built_in::VALIDATED[built_in::position(api_version, kind)?].for_editors()))?.schema())
}

/// Each comes with its slug. A kind that muster only inspects has neither a slug nor a schema.
pub fn kinds_with_schemas(is_brief: bool) -> impl Iterator<Item = (&'static str, ForEditors)> + Clone {
    let describe = move |api_version, kind, spec, annotations| ForEditors {
        api_version,
        kind,
        spec,
        annotations,
        with_kubernetes_docs: !is_brief,
    };
    let jobs = kinds::all().filter(|kind| !kind.slug.is_empty());
    let jobs =
        jobs.map(move |kind| (kind.slug, describe(kind.api_version(), kind.name, kind.spec_schema, annotations())));
    jobs.chain(kinds::referenced_kinds().map(move |kind| {
        let api_version = format!("{}/{}", kind.resource.group, kind.version);
        (kind.slug, describe(api_version, kind.resource.kind, kind.spec_schema, json!({})))
    }))
}

fn annotations() -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let count = |description: &str| json!({ "type": "string", "pattern": "^[0-9]+$", "description": description });
    let choice = |choices: Vec<String>, description: &str| json!({ "enum": choices, "description": description });
    json!({
        "muster/max-replicas": count("Sizes the job from the cluster, with at most this many replicas. Write it in quotes."),
        "muster/min-replicas": count("The fewest replicas that a sized job may get."),
        "muster/replica-step": text("Allows only some counts for a sized job: multiples of a number, or `power-of-two`."),
        "muster/step-counts": choice(
            vec!["role".into(), "pods".into()],
            "What `muster/replica-step` applies to: the sized role, or all Pods with accelerators.",
        ),
        "muster/role": text("The role to size, if it is not the workers."),
        "muster/run": text("Any text. Changing it runs the job again."),
        "muster/restart-on": text("Objects such as `ConfigMap/NAME`, separated by commas. An edit to one restarts the job."),
        "muster/on-edit": choice(names::<OnEdit>(), "Whether an edit updates the job object, or replaces it under a new name."),
        "muster/ignore": text("The rules to silence for this job, separated by commas."),
        "muster/gang": choice(names::<Backend>(), "What starts this job's Pods together."),
        "muster/emit": choice(names::<Emit>(), "Whether this job is delivered as its Pods, or as the job object."),
    })
}

fn names<T: ValueEnum>() -> Vec<String> {
    T::value_variants().iter().filter_map(T::to_possible_value).map(|value| value.get_name().into()).collect()
}
