//! The job kinds. Each reads its documents into the one model, and makes its operator's objects.

mod batch;
mod common;
mod dfjob;
mod flink;
mod inspected;
mod jobset;
mod lws;
mod mpi;
mod ray;
mod recognize;
mod replicas;
mod stateful_set;
mod trainer;
mod training;
mod volcano;

pub use ray::SELECTABLE;
pub use recognize::{Recognized, recognize};

use self::common::{
    check_domain_path, check_job_name, check_syntax, count, dormant, gang_of, has_container, number_namesakes,
    refuse_expansion, refuse_sizing, rename_role, replica_count, respell, sha1_hex, suspended, written_name,
    written_total,
};
use crate::base::diagnostic::{Findings, rules};
use crate::config::Settings;
use crate::job::{KUEUE_QUEUE_LABEL, Kind, Stored};
use crate::k8s::keep::Keep;
use crate::k8s::resource::Resource;
use crate::k8s::schema::SpecSchema;
use crate::yaml::Node;

/// The kinds that muster expands. One that is built on another comes before it, so that its labels on a Pod count first.
pub fn all() -> impl Iterator<Item = &'static Kind> + Clone {
    [
        training::KINDS,
        mpi::KINDS,
        volcano::KINDS,
        flink::KINDS,
        dfjob::KINDS,
        ray::KINDS,
        lws::KINDS,
        trainer::KINDS,
        jobset::KINDS,
        batch::KINDS,
    ]
    .into_iter()
    .flatten()
}

/// The kind of job that has this `apiVersion` and `kind`.
pub fn find(api_version: &str, name: &str, settings: &Settings) -> Option<&'static Kind> {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let serves = |known: &Kind| known.groups.contains(&group) || known.groups.is_empty() && !group.is_empty();
    let expanded =
        all().chain(ray::OLDER_KINDS).find(|known| known.name == name && known.version == version && serves(known));
    expanded.or_else(|| inspected::find(group, version, name, settings))
}

/// The kind of an object that is a job only for what it holds: a Deployment with accelerators, say, or an object of an
/// unknown kind with a Pod or a job inside.
pub fn find_by_content(root: &Node, settings: &Settings) -> Option<&'static Kind> {
    if referenced_kind(root).is_some() { None } else { inspected::find_by_content(root, settings) }
}

/// Whether an object is or holds a workload. A batch Job or a CronJob counts only with accelerators.
pub fn is_workload(root: &Node, settings: &Settings) -> bool {
    match find(root["apiVersion"].str(), root.kind(), settings) {
        Some(kind) if kind.is_built_in() => {
            let job = root["spec"].get("jobTemplate").unwrap_or(root);
            inspected::asks_for_accelerators(&job["spec"]["template"]["spec"], settings)
        }
        Some(_) => true,
        None => find_by_content(root, settings).is_some(),
    }
}

/// Whether an object of Kubernetes' own was meant to have accelerators, even if a slip such as `limit` hides them.
pub fn is_meant_for_accelerators(root: &Node, settings: &Settings) -> bool {
    !root.group().contains('.') && inspected::has_container_meant_for_accelerators(root, settings)
}

/// Whether a job is a plain Job or CronJob of one Pod, with no accelerator and no queue, such as a migration or a backup.
pub fn is_housekeeping(kind: &Kind, root: &Node, settings: &Settings) -> bool {
    let spec = &root["spec"].get("jobTemplate").unwrap_or(root)["spec"];
    kind.is_built_in()
        && !inspected::asks_for_accelerators(&spec["template"]["spec"], settings)
        && !is_meant_for_accelerators(root, settings)
        && count(&spec["parallelism"], 1) <= 1
        && !root.labels()[KUEUE_QUEUE_LABEL].exists()
        && !root.annotations().entries().iter().any(|(key, _)| key.starts_with("muster/"))
}

/// Whether any kind of job has this name.
pub fn is_job_kind(name: &str, settings: &Settings) -> bool {
    names(settings).any(|(_, known)| known == name)
}

/// Whether objects of a kind with this name are jobs if they ask for accelerators, as a Deployment is.
pub fn is_job_kind_with_accelerators(name: &str, settings: &Settings) -> bool {
    inspected::workloads(settings).any(|known| known.needs_accelerators && known.kind == name)
}

/// The group and the name of every kind of job, expanded or inspected.
pub fn names(settings: &Settings) -> impl Iterator<Item = (&str, &str)> {
    let expanded = all().map(|kind| (kind.groups.first().copied().unwrap_or_default(), kind.name));
    expanded.chain(
        inspected::workloads(settings)
            .filter(|known| !known.needs_accelerators)
            .map(|known| (known.group.as_str(), known.kind.as_str())),
    )
}

/// The kinds that snapshots hold.
pub fn stored() -> impl Iterator<Item = (&'static Kind, &'static Stored)> {
    all().filter_map(|kind| Some((kind, kind.stored?)))
}

/// The kind of an object on a cluster, in whichever version it is served.
pub fn of_stored(group: &str, name: &str) -> Option<&'static Kind> {
    all().find(|kind| kind.name == name && (kind.groups.is_empty() || kind.groups.contains(&group)))
}

/// Gives `None` if this is no kind of job that snapshots hold.
pub fn kept_in_snapshot(group: &str, name: &str) -> Option<Keep> {
    Some(of_stored(group, name)?.stored?.keep)
}

/// Whether a snapshot records an object of this kind as a Pod's owner. A batch Job is often only a step between
/// the two, and `Job` there has always meant Volcano's.
pub fn is_pod_owner(group: &str, name: &str) -> bool {
    of_stored(group, name).is_some_and(|kind| !kind.is_built_in())
}

/// A kind of object that jobs are built from, such as a runtime. It is delivered as it is written.
pub struct ReferencedKind {
    pub resource: Resource,
    pub version: &'static str,
    /// The name of its file in `schemas/`.
    pub slug: &'static str,
    pub spec_schema: SpecSchema,
    /// Reports what its webhook refuses in an object that passed the schema.
    pub check: fn(&Node, &mut Findings),
}

pub fn referenced_kinds() -> impl Iterator<Item = &'static ReferencedKind> + Clone {
    trainer::RUNTIMES.iter()
}

pub fn referenced() -> impl Iterator<Item = Resource> {
    referenced_kinds().map(|kind| kind.resource)
}

pub fn referenced_kind(root: &Node) -> Option<&'static ReferencedKind> {
    let is_meant = |kind: &&ReferencedKind| {
        kind.resource.kind == root.kind() && kind.resource.group == root.group() && kind.version == root.version()
    };
    referenced_kinds().find(is_meant)
}

rules! {
    /// A job's roles are not the ones that its operator needs.
    ///
    /// The operator refuses a job with a role that it does not know, without one that it requires, or with
    /// two that exclude each other. Role names are case-sensitive for most kinds.
    INVALID_ROLE = "invalid-role", Invalid, Error;

    /// A role has a replica count that its operator refuses.
    ///
    /// A master or a launcher is exactly one Pod, and most worker roles need at least one. To run without a
    /// role, leave it out.
    INVALID_REPLICAS = "invalid-replicas", Invalid, Error;

    /// A job's name does not suit the objects that are named after it.
    ///
    /// Operators use the name in Service and host names, so it is stricter than other object names:
    /// lower-case letters, digits and dashes, usually starting with a letter.
    INVALID_JOB_NAME = "invalid-job-name", Invalid, Error;

    /// Two fields of a job exclude each other.
    ///
    /// The operator refuses the job. Keep one of them.
    CONFLICTING_FIELDS = "conflicting-fields", Invalid, Error;

    /// The operator accepts the job, then crashes on it or starts nothing.
    ///
    /// No event says why, and a crash can stall other jobs on the same cluster. The message names the field.
    OPERATOR_STALLS = "operator-stalls", Invalid, Error;

    /// A role depends on one that does not exist, or that it may not depend on.
    ///
    /// Volcano's webhook refuses a task that depends on one task twice, or on itself through others, and calls
    /// each of these a cycle. In a JobSet, a replicated job can depend only on those listed before it.
    INVALID_DEPENDENCY = "invalid-dependency", Invalid, Error;

    /// `dependsOn` holds Pods back for ever.
    ///
    /// Most often the job's gang counts them: the first Pods stay Pending until the gang is complete, and the rest
    /// are not created until the first ones run. In a Volcano Job, give each task that waits `minAvailable: 0`, and
    /// leave the job's `minAvailable` out. A TrainJob's gang always counts every job of its runtime.
    DEPENDS_ON_DEADLOCK = "depends-on-deadlock", Pitfall, Error;

    /// A job has `muster/emit: pods`, and muster cannot make its Pods.
    ///
    /// It expands neither an inspected kind nor a TrainJob whose runtime it has not seen. A JobSet or a TrainJob
    /// with `dependsOn` or `InOrder` needs its controller, since bare Jobs all start at once.
    CANNOT_EXPAND = "cannot-expand", Invalid, Error;
}
