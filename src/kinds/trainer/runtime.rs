//! TrainingRuntime and ClusterTrainingRuntime: finding a job's, and what their webhook refuses.

use std::sync::LazyLock;

use schemars::SchemaGenerator;

use super::GROUP;
use super::schema::RuntimeSpec;
use super::train_job::{INITIALIZERS, MlFramework, NODE, TRAINER, step};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::{Located, Location};
use crate::base::words::{self, excerpt};
use crate::job::Reading;
use crate::k8s::document::DEFAULT_NAMESPACE;
use crate::k8s::keep::{Keep, fields, object};
use crate::k8s::resource::{Lookup, Resource};
use crate::k8s::schema::{INVALID_VALUE, Schema, Validity};
use crate::kinds::jobset::JobSet;
use crate::kinds::training::MISSING_MAIN_CONTAINER;
use crate::kinds::{CONFLICTING_FIELDS, INVALID_REPLICAS, ReferencedKind, respell};
use crate::yaml::edit;
use crate::yaml::{Author, Node};

rules! {
    /// A TrainJob names a runtime that does not exist.
    ///
    /// The webhook refuses the job. muster says so when the snapshot lists the runtimes and this is not among them,
    /// or when the repo has one of nearly that name, or of that name in the other scope. `runtimeRef.kind` defaults
    /// to ClusterTrainingRuntime, and never falls back to a TrainingRuntime.
    UNKNOWN_RUNTIME = "unknown-runtime", Invalid, Error;

    /// A TrainJob's runtime is neither in the repo nor in a snapshot, so most of the job is unchecked.
    ///
    /// The runtime holds the Pod templates. Without it muster checks only the job's own fields, and cannot say
    /// whether it fits. Take a snapshot, or keep the runtime in the repo.
    RUNTIME_NOT_SUPPLIED = "runtime-not-supplied", Pitfall, Warning;
}

const CLUSTER_WIDE: Resource = Resource {
    group: GROUP,
    kind: "ClusterTrainingRuntime",
    plural: "clustertrainingruntimes",
    namespaced: false,
    keep: object!("spec"),
};
const NAMESPACED: Resource =
    Resource { kind: "TrainingRuntime", plural: "trainingruntimes", namespaced: true, ..CLUSTER_WIDE };

pub const KINDS: &[ReferencedKind] =
    &[kind(CLUSTER_WIDE, "clustertrainingruntime-v1alpha1"), kind(NAMESPACED, "trainingruntime-v1alpha1")];

const fn kind(resource: Resource, slug: &'static str) -> ReferencedKind {
    ReferencedKind {
        resource,
        version: "v1alpha1",
        slug,
        spec_schema: SchemaGenerator::subschema_for::<RuntimeSpec>,
        check,
    }
}

/// Trainer installs these itself, so a job that names one has made no slip.
const BUNDLED: [&str; 9] = [
    "torch-distributed",
    "torch-distributed-with-cache",
    "deepspeed-distributed",
    "jax-distributed",
    "mlx-distributed",
    "xgboost-distributed",
    "torchtune-llama3.2-1b",
    "torchtune-llama3.2-3b",
    "torchtune-qwen2.5-1.5b",
];

pub enum RuntimeLookup {
    /// The runtime's `spec`.
    Usable(Node),
    /// The reason why the job's Pods are not known.
    Unchecked(String),
    /// An error has been reported, for the job or for its runtime.
    Refused,
}

pub fn find(reading: &mut Reading) -> RuntimeLookup {
    let reference = &reading.root["spec"]["runtimeRef"];
    let Some(resource) = resource_of(reference, reading.findings) else { return RuntimeLookup::Refused };
    let name = &reference["name"];
    let namespace =
        reading.root["metadata"]["namespace"].non_empty().map(Node::str).or(reading.settings.namespace.as_deref());
    let references = reading.references;
    // An object with no namespace lands wherever it is applied, which is most likely beside the other.
    let is_near =
        |runtime: &&Node| runtime.namespace().is_empty() || namespace.is_none_or(|own| own == runtime.namespace());
    let lookup = references.find(resource, namespace.unwrap_or(DEFAULT_NAMESPACE), name.str());
    let is_absent = lookup.is_absent();
    let nearby = || references.all(resource).into_iter().filter(is_near).find(|runtime| runtime.name() == name.str());
    if let Some(runtime) = Lookup::found(lookup).or_else(nearby) {
        reading.referenced_inputs.set(&format!("{}/{}", resource.kind, name.str()), &runtime["spec"]);
        return usable(runtime, name, reading.findings);
    }

    let title = format!("{} `{}`", resource.kind, excerpt(name.str()));
    let known = [CLUSTER_WIDE, NAMESPACED].map(|resource| references.all(resource)).concat();
    let elsewhere = known.iter().filter(|runtime| runtime.name() == name.str()).max_by_key(|runtime| is_near(runtime));
    let names = known.iter().filter(|runtime| is_near(runtime)).map(|runtime| runtime.name());
    let (help, fix) = match (elsewhere, meant(name.str(), names, is_absent)) {
        (Some(other), _) if other.kind() != resource.kind && is_near(other) => {
            let help = format!("set `runtimeRef.kind: {}`", other.kind());
            (help.clone(), edit::set(reference, &["kind"], other.kind()).guess(help))
        }
        (Some(other), _) if resource.namespaced || is_absent => (
            format!(
                "one of that name is in the namespace `{}`; move the job there, or copy the runtime",
                other.namespace()
            ),
            None,
        ),
        (_, Some(meant)) => (format!("did you mean `{meant}`?"), respell(name, [meant])),
        _ if is_absent => (format!("`kubectl get {}` lists those of the cluster", resource.plural), None),
        _ => return not_supplied(name, &title, reading.findings),
    };
    reading
        .findings
        .report(&UNKNOWN_RUNTIME, name, format!("there is no {title}, so the job is refused"), help)
        .fix(fix);
    RuntimeLookup::Refused
}

fn resource_of(reference: &Node, findings: &mut Findings) -> Option<Resource> {
    let (group, kind) = (&reference["apiGroup"], &reference["kind"]);
    if group.exists() && group.str() != GROUP {
        let message = format!("Trainer has no runtimes in the group `{}`", excerpt(group.str()));
        findings.report(&INVALID_VALUE, group, message, format!("use `{GROUP}`, or leave it out"));
        return None;
    }
    let found = [CLUSTER_WIDE, NAMESPACED].into_iter().find(|resource| !kind.exists() || kind.str() == resource.kind);
    if found.is_none() {
        let message = format!("a runtime cannot be of the kind `{}`", excerpt(kind.str()));
        findings.report(
            &INVALID_VALUE,
            kind,
            message,
            words::suggest(kind.str(), [CLUSTER_WIDE.kind, NAMESPACED.kind]),
        );
    }
    found
}

/// The name that `written` is a slip for. Unless a snapshot shows that it `is_absent`, only a close slip counts.
fn meant<'a>(written: &str, names: impl Iterator<Item = &'a str>, is_absent: bool) -> Option<&'a str> {
    let is_slip = |name: &&str| is_absent || !BUNDLED.contains(&written) && is_misspelling(written, name);
    words::closest(written, names.filter(|name| *name != written).filter(is_slip))
}

/// Names that differ in a number or in a short word, as `torch-cpu` and `torch-gpu` do, are two runtimes.
fn is_misspelling(written: &str, name: &str) -> bool {
    const SHORTEST_WORD: usize = 5;
    let digits = |text: &str| text.replace(|any: char| !any.is_ascii_digit(), "");
    let is_alike = |(written, word): (&str, &str)| {
        written == word || word.len() >= SHORTEST_WORD && words::closest(written, [word]).is_some()
    };
    let has_same_words =
        written.split('-').count() == name.split('-').count() && written.split('-').zip(name.split('-')).all(is_alike);
    digits(written) == digits(name) && (has_same_words || written.replace(['-', '_'], "") == name.replace('-', ""))
}

fn not_supplied(name: &Node, title: &str, findings: &mut Findings) -> RuntimeLookup {
    let reason = format!("its {title} is neither in the repo nor in a snapshot");
    let mut help = "pass a snapshot from `muster snapshot`, or add the runtime to the repo".to_owned();
    if let Some(meant) = meant(name.str(), BUNDLED.into_iter(), false) {
        help = format!("did you mean `{meant}`? To check the rest, {help}");
    }
    let message = format!("only the job's own fields are checked, since {reason}");
    findings.report(&RUNTIME_NOT_SUPPLIED, name, message, help).leaves_unchecked(&reason);
    RuntimeLookup::Unchecked(reason)
}

/// A runtime of the repo has findings of its own, so its faults are not repeated for each job that uses it.
fn usable(runtime: &Node, name: &Node, findings: &mut Findings) -> RuntimeLookup {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::of_kind(SchemaGenerator::subschema_for::<RuntimeSpec>));
    let mut runtime = runtime.clone();
    if let Some(place) = Location::of(runtime["spec"].span()) {
        let mut own = Findings::new(place);
        if SCHEMA.check(&mut runtime, &mut own) == Validity::Unusable || !own.passes(|own| check(&runtime, own)) {
            let message = format!("the runtime `{}` cannot be used, so the job is refused", excerpt(name.str()));
            findings
                .report(&UNKNOWN_RUNTIME, name, message, "fix the runtime first")
                .related(&runtime["metadata"]["name"], "the runtime");
            return RuntimeLookup::Refused;
        }
    }
    if runtime["spec"]["mlPolicy"]["flux"].exists() {
        let reason = "muster does not know what the Flux policy of its runtime makes".to_owned();
        let message = format!("only the job's own fields are checked, since {reason}");
        findings.report(&RUNTIME_NOT_SUPPLIED, name, message, "allow this rule for the job").leaves_unchecked(&reason);
        return RuntimeLookup::Unchecked(reason);
    }
    RuntimeLookup::Usable(runtime["spec"].authored_by(Author::ReferencedObject))
}

fn check(runtime: &Node, findings: &mut Findings) {
    let spec = &runtime["spec"];
    let mut policies = MlFramework::FIELDS.into_iter().filter_map(|(field, _)| spec["mlPolicy"].get(field));
    if let (Some(first), Some(second)) = (policies.next(), policies.next()) {
        findings
            .report(&CONFLICTING_FIELDS, second, "a runtime has at most one ML policy", "keep one")
            .related(first, "the other");
    }
    let targets = spec["mlPolicy"]["torch"]["envInjection"]["targets"].items();
    for name in targets.iter().flat_map(|target| target["containerNames"].items()).filter(|name| name.str() == NODE) {
        findings.report(&INVALID_VALUE, name, "the container `node` cannot be a target of `envInjection`", "remove it");
    }
    let set = JobSet { name: runtime.name(), root: &spec["template"] };
    for job in set.jobs() {
        let container = match step(job) {
            TRAINER => NODE,
            other if INITIALIZERS.iter().any(|(_, name)| other == *name) => other,
            _ => continue,
        };
        if job.replicas() != 1 {
            let message = format!("the job of the step `{}` is exactly 1 replica, not {}", step(job), job.replicas());
            findings.report(
                &INVALID_REPLICAS,
                &job.0["replicas"],
                message,
                "remove it; `numNodes` sets the number of Pods",
            );
        }
        let containers = &job.pod_spec()["containers"];
        if containers.named(container).is_none() {
            let message = format!("the job of the step `{}` has no container named `{container}`", step(job));
            let at = containers[0]["name"].span().or(job.span());
            findings.report(&MISSING_MAIN_CONTAINER, at, message, format!("name its main container `{container}`"));
        }
    }
}
