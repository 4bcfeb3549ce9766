//! Which Pods belong to which job.

use std::collections::HashMap;

use jiff::Timestamp;

use super::job_pod::{self, JobPod};
use crate::cluster::{ClusterPod, Snapshot};
use crate::config::Accelerators;
use crate::job::{Arena, JOB_LABEL, Kind, NamedJob, Stored};
use crate::kinds;
use crate::yaml::Node;

const KIND_ANNOTATION: &str = "muster/kind";
/// This is shown as the kind when nothing tells it.
const ANY_KIND: &str = "Pods";

/// A [`Kind::id`] and a name.
type JobName<'a> = (&'a str, &'a str);

pub struct GatheredJob<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub shown_name: &'a str,
    /// Bare Pods have no object, and a snapshot may hold only the operator's Pods.
    pub object: Option<&'a Node>,
    pub stored: Option<&'static Stored>,
    pub members: Vec<JobPod<'a>>,
    pub is_bare: bool,
}

#[derive(Default)]
struct GatheredJobs<'a> {
    list: Vec<GatheredJob<'a>>,
    /// Each group is here under its namespace, with both its name and its shown name.
    positions: HashMap<(&'a str, &'a str), Vec<usize>>,
}

pub fn groups<'a>(snapshot: &'a Snapshot, accelerators: &Accelerators, now: Timestamp) -> Vec<GatheredJob<'a>> {
    let mut groups = GatheredJobs::default();
    let release_of = |object: &'a Node| Some((object.namespace(), arena_release(object.labels())?));
    let mut releases = HashMap::<_, usize>::new();
    snapshot.jobs.iter().filter_map(release_of).for_each(|release| *releases.entry(release).or_default() += 1);
    for object in snapshot.jobs.iter().filter(|object| !is_part_of_another(object)) {
        // The runs of a scheduled job share a release, which then names none of them.
        let release = release_of(object).filter(|release| releases.get(release) == Some(&1));
        let shown_name = release.map_or(object.name(), |(_, (_, name))| name);
        let kind = kinds::of_stored(object.group(), object.kind()).map_or(object.kind(), |kind| kind.id);
        groups.add(GatheredJob {
            shown_name,
            object: Some(object),
            ..GatheredJob::new(kind, object.namespace(), object.name())
        });
    }
    for pod in &snapshot.pods {
        if let Some(group) = groups.position_for(pod).and_then(|at| groups.list.get_mut(at)) {
            group.members.push(JobPod::new(pod, group.stored, accelerators, now));
        }
    }
    groups.list
}

/// A JobSet or a batch Job may be only a step between another job and its Pods, or one that muster delivered.
fn is_part_of_another(object: &Node) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].items().iter();
    let is_delivered = object.labels()["app.kubernetes.io/managed-by"].str() == "muster"
        && kinds::of_stored(object.group(), object.kind()).is_some_and(Kind::is_built_in);
    is_delivered || owners.any(|owner| kinds::kept_in_snapshot(owner.group(), owner.kind()).is_some())
}

impl<'a> GatheredJob<'a> {
    fn new(kind: &'a str, namespace: &'a str, name: &'a str) -> Self {
        let stored = kinds::stored().find(|(known, _)| known.id == kind).map(|(_, stored)| stored);
        Self { kind, namespace, name, shown_name: name, object: None, stored, members: Vec::new(), is_bare: false }
    }
}

impl<'a> GatheredJobs<'a> {
    fn add(&mut self, group: GatheredJob<'a>) -> usize {
        let at = self.list.len();
        for name in [group.name, group.shown_name] {
            self.positions.entry((group.namespace, name)).or_default().push(at);
        }
        self.list.push(group);
        at
    }

    fn find(&self, namespace: &'a str, (kind, name): JobName<'a>, is_bare: bool) -> Option<usize> {
        let suits = |group: &GatheredJob| group.is_bare == is_bare && (group.kind == kind || kind == ANY_KIND);
        self.positions.get(&(namespace, name))?.iter().copied().find(|&at| self.list.get(at).is_some_and(suits))
    }

    fn position_for(&mut self, pod: &'a ClusterPod) -> Option<usize> {
        let (namespace, labelled) = (pod.namespace.as_str(), LabelledJobs::of(pod));
        if let Some(name) = job_pod::revision(pod).and(pod.labels[JOB_LABEL].as_str()) {
            let inferred = labelled.named.or(labelled.if_it_exists.last().copied()).map(|(kind, _)| kind);
            let kind = pod.annotations[KIND_ANNOTATION].as_str().or(inferred).unwrap_or(ANY_KIND);
            let known = self.find(namespace, (kind, name), true);
            return known
                .or_else(|| Some(self.add(GatheredJob { is_bare: true, ..GatheredJob::new(kind, namespace, name) })));
        }
        let named = pod.owner.as_ref().and_then(|owner| owner.split_once('/')).or(labelled.named);
        // Arena gives the same labels to the job's TensorBoard.
        let release = if named.is_some() || job_pod::is_replica(pod) { arena_release(&pod.labels) } else { None };
        let known = named
            .or(release)
            .into_iter()
            .chain(labelled.if_it_exists.into_iter().rev())
            .find_map(|job| self.find(namespace, job, false));
        known.or_else(|| {
            let (kind, name) = named.or(release)?;
            let (kind, shown_name) = release.unwrap_or((kind, name));
            Some(self.add(GatheredJob { shown_name, ..GatheredJob::new(kind, namespace, name) }))
        })
    }
}

/// The jobs that a Pod's labels name.
struct LabelledJobs<'a> {
    named: Option<JobName<'a>>,
    if_it_exists: Vec<JobName<'a>>,
}

impl<'a> LabelledJobs<'a> {
    fn of(pod: &'a ClusterPod) -> Self {
        let (mut certain, mut of_unknown_kind, mut if_it_exists) = (None, None, Vec::new());
        for (kind, stored) in kinds::stored() {
            match (stored.job_of_pod)(kind.id, &pod.labels) {
                Some(NamedJob::Certain(name)) => certain = certain.or(Some((kind.id, name))),
                Some(NamedJob::OfUnknownKind(name)) => of_unknown_kind = Some((ANY_KIND, name)),
                Some(NamedJob::IfItExists(name)) => if_it_exists.push((kind.id, name)),
                None => {}
            }
        }
        Self { named: certain.or(of_unknown_kind), if_it_exists }
    }
}

fn arena_release(labels: &Node) -> Option<JobName<'_>> {
    let (app, release) = (labels["app"].as_str()?, labels["release"].non_empty()?);
    let is_meant =
        |(kind, stored): &(&Kind, &Stored)| stored.arena != Arena::Nothing && kind.id.eq_ignore_ascii_case(app);
    kinds::stored().find(is_meant).map(|(kind, _)| (kind.id, release.str()))
}
