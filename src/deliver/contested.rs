//! The fields that a sync and the cluster would fight over, since a sync restores whatever is in Git.

use super::repo;
use crate::base::source::Located;
use crate::job::{Duty, Job, JobObject};
use crate::k8s::document::Document;
use crate::yaml::{Node, Path};

/// What changes or deletes the job on the cluster, against what Git says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rival {
    /// It deletes the finished job, and the sync creates it again.
    TimeToLive,
    /// It suspends and resumes the job.
    Kueue,
    /// Kueue lowers the count to what fits, and refuses to have it raised again.
    PartialAdmission,
    Autoscaler,
}

/// The contested fields that the job sets, and that muster can leave out. A hook may keep its TTL.
pub fn of_job(job: &Job, needs: &JobObject, repo: &[Document], is_hook: bool) -> Vec<(Path, Rival)> {
    let (root, mut found) = (job.root(), Vec::new());
    // Where Kueue sees only what the job makes, as with a CronJob, the job's own `suspend` is the user's.
    let is_queued = job.kueue_queue().exists() && std::ptr::eq(job.queued_object(), root);
    let would_run_again = !needs.time_to_live.is_none() && !is_hook;
    for holder in [Path::of(&["spec"]), Path::of(&["spec", "runPolicy"])] {
        for (key, value) in root.at(&holder.0).entries() {
            if would_run_again && key.starts_with("ttl") && value.span() == needs.time_to_live {
                found.push((holder.clone().key(key), Rival::TimeToLive));
            } else if is_queued && key == "suspend" {
                found.push((holder.clone().key(key), Rival::Kueue));
            }
        }
    }
    let mut counts = needs.written_by_autoscaler.clone();
    if is_autoscaled(job, repo) {
        counts.extend(match job.roles.iter().find(|role| role.duty == Duty::Worker) {
            Some(workers) if !root["spec"]["replicas"].exists() => workers.replicas_path.clone(),
            _ => Some(Path::of(&["spec", "replicas"])),
        });
    }
    counts.retain(|path| root.at(&path.0).exists());
    found.extend(counts.into_iter().map(|path| (path, Rival::Autoscaler)));
    found
}

/// Whether an autoscaler in `repo` writes the job's count.
pub fn is_autoscaled(job: &Job, repo: &[Document]) -> bool {
    job.auto_size.is_none() && is_scaled([job.namespace_or_default(), job.kind.name, &job.name], repo)
}

/// The count of an object that is no job, if an autoscaler in `repo` writes it.
pub fn scaled_count(object: &Node, repo: &[Document]) -> Option<Path> {
    let target = [object.namespace_or_default(), object.kind(), object.name()];
    (object["spec"]["replicas"].exists() && is_scaled(target, repo)).then(|| Path::of(&["spec", "replicas"]))
}

fn is_scaled([namespace, kind, name]: [&str; 3], repo: &[Document]) -> bool {
    let autoscalers = ["HorizontalPodAutoscaler", "ScaledObject"].map(|kind| repo::in_namespace(repo, namespace, kind));
    autoscalers.into_iter().flatten().flatten().any(|Document { root, .. }| {
        let target = &root["spec"]["scaleTargetRef"];
        // KEDA's ScaledObject may leave the kind out.
        target["name"].str() == name && target["kind"].as_str().unwrap_or("Deployment") == kind
    })
}

/// The contested fields that cannot be left out, since the job needs them or restarts when they go.
pub fn lasting(job: &Job) -> Vec<(Path, Rival)> {
    let needs = job.operator.job_object(job);
    let fields = [(needs.deletes_itself_by, Rival::TimeToLive), (needs.lowered_by_kueue, Rival::PartialAdmission)];
    let paths = fields.into_iter().filter_map(|(key, rival)| Some((Path::of(&["spec", key?]), rival)));
    paths.filter(|(path, _)| job.root().at(&path.0).exists()).collect()
}
