//! The state of the jobs on a cluster, whether an operator runs them or they are muster's bare Pods.

mod flags;
mod gather;
mod job_pod;
mod nodes;
mod queues;
mod run;
mod waiting;

use std::sync::Arc;

use jiff::Timestamp;

pub use crate::job::State;
pub use flags::StatusFlag;
pub use job_pod::JobPod;
pub use nodes::{NodeUse, nodes};
pub use queues::{QueueStatus, QuotaUse, WaitingJob, queues, waiting_for_nodes};

use crate::cluster::{Inventory, Snapshot};
use crate::config::Settings;
use crate::job::{Arena, Progress, StoredRole, split_revision};
use crate::kinds;
use gather::GatheredJob;
use run::JobRun;
use waiting::QueueEntries;

/// A job's state, and when it started and ended.
#[derive(Clone, Copy)]
struct Timeline {
    state: State,
    started: Option<Timestamp>,
    ended: Option<Timestamp>,
}

impl Timeline {
    /// The Pods fill in the times that the operator has not written.
    fn of_object(Progress { state, since, started, completed }: Progress, run: &JobRun, chief: Option<JobPod>) -> Self {
        let chief_changed = if state == State::Failed { chief.and_then(|chief| chief.pod.changed) } else { None };
        Self { state, started: started.or(run.started()), ended: completed.or(chief_changed).or(since) }
    }
}

pub struct JobStatus<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    /// A job that Arena submitted goes by its release name.
    pub name: &'a str,
    /// The newest revision of bare Pods. `None` if an operator runs the job.
    pub revision: Option<&'a str>,
    pub state: State,
    /// The age and the duration are in seconds.
    pub age: Option<i64>,
    pub duration: Option<i64>,
    /// The counts are unknown if a Pod has claims whose devices the snapshot does not show.
    pub requested_gpus: Option<i64>,
    pub allocated_gpus: Option<i64>,
    pub chief: Option<JobPod<'a>>,
    pub pods: Vec<JobPod<'a>>,
    pub dashboard: Option<String>,
    /// Why it has not started, or not in full, if the cluster says.
    pub waiting: Option<String>,
    pub flags: Vec<StatusFlag>,
}

impl<'a> JobStatus<'a> {
    pub fn identity(&self) -> [&'a str; 3] {
        [self.kind, self.namespace, self.name]
    }

    /// The same, without the revision that delivery has put into the name.
    pub fn identity_in_git(&self) -> [&'a str; 3] {
        [self.kind, self.namespace, split_revision(self.name).map_or(self.name, |(name, _)| name)]
    }
}

/// The jobs are sorted by namespace, name and kind. Times count up to the moment of the snapshot, if it has one.
pub fn jobs<'a>(snapshot: &'a Arc<Snapshot>, settings: &Settings) -> Vec<JobStatus<'a>> {
    let now = snapshot.now();
    let inventory = Inventory::new(Some(snapshot.clone()), Vec::new());
    let groups = gather::groups(snapshot, &settings.accelerators, now);
    let entries = QueueEntries::new(&inventory);
    let status = |group| status_of(group, snapshot, (&inventory, &entries), settings, now);
    let mut jobs: Vec<_> = groups.into_iter().map(status).collect();
    // Batch Jobs with no GPU, such as database migrations, would bury the jobs that train.
    let is_chore = |job: &JobStatus| {
        job.requested_gpus == Some(0) && kinds::all().any(|kind| kind.id == job.kind && kind.is_built_in())
    };
    jobs.retain(|job| !is_chore(job));
    jobs.sort_by_key(|job| (job.namespace, job.name, job.kind));
    jobs
}

fn status_of<'a>(
    mut group: GatheredJob<'a>,
    snapshot: &Snapshot,
    (inventory, entries): (&Inventory, &QueueEntries),
    settings: &Settings,
    now: Timestamp,
) -> JobStatus<'a> {
    group.members.sort_by_key(|member| (member.revision(), member.rank(), member.role, member.index));
    let run = JobRun::newest(&group.members);
    let described = group.stored.zip(group.object);
    let mut roles = described.map(|(stored, object)| (stored.roles)(object)).unwrap_or_default();
    roles.retain(|role| role.pods > 0);
    let chief = run.chief(roles.iter().any(|role| job_pod::leads(role.name)));
    let progress = described.and_then(|(stored, object)| (stored.progress)(object));
    let timeline = progress.map_or_else(|| run.timeline(), |progress| Timeline::of_object(progress, &run, chief));

    let created = match group.object {
        Some(object) => object["metadata"]["creationTimestamp"].as_time(),
        None => run.members.iter().filter_map(|member| member.pod.created).min(),
    };
    let end = if timeline.state.is_finished() { timeline.ended } else { Some(now) };
    // A finished job may have lost its Pods, and a spec may leave the counts open.
    let gpus_of = |role: &StoredRole| {
        let each = inventory.accelerators_of_pod(&role.pod_spec, group.namespace, &settings.accelerators)?;
        Some(settings.accelerators.count(&each).saturating_mul(role.pods))
    };
    let of_spec = total(roles.iter().map(gpus_of));
    let of_pods = total(run.present().map(|member| member.gpus));
    let allocated_gpus = total(group.members.iter().map(JobPod::held_gpus));
    JobStatus {
        kind: group.kind,
        namespace: group.namespace,
        name: group.shown_name,
        revision: run.revision,
        state: timeline.state,
        age: created.or(timeline.started).map(|created| seconds_between(created, now)),
        duration: timeline.started.zip(end).map(|(start, end)| seconds_between(start, end)),
        requested_gpus: of_spec.zip(of_pods).map(|(of_spec, of_pods)| of_spec.max(of_pods)),
        allocated_gpus,
        chief,
        dashboard: dashboard(&group, snapshot, settings),
        waiting: waiting::reason(&group, &run, timeline.state, entries),
        flags: flags::of(&group.members, &run, timeline.state, allocated_gpus),
        pods: group.members,
    }
}

fn dashboard(group: &GatheredJob, snapshot: &Snapshot, settings: &Settings) -> Option<String> {
    let GatheredJob { kind, namespace, name, .. } = *group;
    if let Some(template) = &settings.status.dashboard_url {
        return Some(template.replace("{namespace}", namespace).replace("{name}", name).replace("{kind}", kind));
    }
    let address = [namespace, "arena-system", "kubeflow"].into_iter().find_map(|home| snapshot.dashboards.get(home))?;
    let has_page = !group.is_bare && group.stored.is_some_and(|stored| stored.arena == Arena::SubmitsAndShows);
    let page = if has_page { format!("#/{namespace}/{name}") } else { String::new() };
    Some(format!("http://{address}/tfjobs/ui/{page}"))
}

/// The sum is unknown if any part is.
fn total(mut counts: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    counts.try_fold(0_i64, |sum, count| Some(sum.saturating_add(count?)))
}

fn seconds_between(start: Timestamp, end: Timestamp) -> i64 {
    end.duration_since(start).as_secs().max(0)
}
