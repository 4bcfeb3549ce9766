//! What differs for the processes of a job when another job, of any kind, takes its place.

use std::collections::BTreeSet;

use super::dependents::{MentionIndex, compare_hosts, compare_references, compare_selections};
use super::difference::{Difference, Differences};
use super::pods::{compare_branches, compare_env, compare_pods};
use crate::base::words;
use crate::cluster::Inventory;
use crate::config::{Backend, Emit, Settings};
use crate::job::{Cleanup, Duty, Job, KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL};
use crate::k8s::document::Document;
use crate::simulation::{PodFacts, Processes, Simulation};

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub job: &'a Job,
    pub inventory: &'a Inventory,
    pub settings: &'a Settings,
}

impl Side<'_> {
    /// The job as it will be once it is resumed, or sent to the cluster that runs it.
    pub(super) fn awake(self) -> Job {
        let read = || {
            let mut root = self.job.with_sized_counts();
            let spec = root.get_mut("spec")?;
            let holder = if spec["runPolicy"].exists() { spec.get_mut("runPolicy")? } else { spec };
            _ = ["suspend", "managedBy"].map(|key| holder.remove(key));
            let document = Document { root, ..self.job.document.clone() };
            let mut job =
                Job::read(self.job.kind, document, self.settings, self.inventory, &mut self.job.document.findings())?;
            job.emit = self.job.emit;
            Some(job)
        };
        let resumed = if self.job.is_dormant() { read() } else { None };
        resumed.unwrap_or_else(|| self.job.clone())
    }
}

/// `mentions` has the objects beside the new job.
pub fn compare(old: Side, new: Side, mentions: &MentionIndex) -> Vec<Difference> {
    let mut found = Differences::default();
    if let Some(dormant) = &old.job.facts().dormant
        && !new.job.is_dormant()
    {
        found.loss("start", None, format!("the old job {}, and the new one starts", dormant.reason));
    }
    let awake = [old, new].map(Side::awake);
    let (old, new) = (Side { job: &awake[0], ..old }, Side { job: &awake[1], ..new });
    // A job that is sized from the cluster is compared at the size that the old one has.
    let same_size = old.job.auto_size.as_ref().and(new.job.auto_size.as_ref()).and_then(|auto| {
        let fixed = new.job.resized(0).pod_count();
        old.job.pod_count().checked_sub(fixed).filter(|size| auto.allows(*size)).map(|size| new.job.resized(size))
    });
    let new = Side { job: same_size.as_ref().unwrap_or(new.job), ..new };
    let simulations = [old, new].map(|side| Simulation::of(side.job, side.inventory));
    let sides = [(&simulations[0], old), (&simulations[1], new)]
        .map(|(simulation, side)| Processes::of(simulation, &side.settings.accelerators));
    compare_ranks(&sides, &mut found);
    compare_sizing([old.job, new.job], &mut found);
    for (pods, is_same_pod) in pairs(&sides) {
        compare_pods(pods, [old.job, new.job], &mut found);
        compare_env(pods, is_same_pod, &mut found);
        if is_same_pod {
            compare_branches(pods, &mut found);
        }
    }
    let near = mentions.near(old.job);
    compare_references(&sides, &near, &mut found);
    compare_selections(&sides, &near, &mut found);
    compare_hosts(&sides, &near, &mut found);
    compare_handling(&simulations, &mut found);
    compare_priority(&sides, &mut found);
    found.into_lines(sides[0].roles().len())
}

/// Each old Pod that was worked out, with a new one of the role that takes its place, and whether it is that very Pod.
fn pairs<'p>(sides: &'p [Processes<'p>; 2]) -> Vec<([&'p PodFacts<'p>; 2], bool)> {
    let mut pairs = Vec::new();
    for launches in [true, false] {
        let [old, new] = sides.each_ref().map(|side| {
            let is_launcher = |pod: &PodFacts| side.mpi_launcher().map_or(pod.duty == Duty::Launcher, |it| it == pod);
            let mut ranges: Vec<_> = side.ranges().filter(|pods| is_launcher(pods.first) == launches).collect();
            ranges.sort_by_key(|pods| pods.first.duty);
            let starts =
                ranges.into_iter().scan(0, |next, pods| Some((std::mem::replace(next, *next + pods.count()), pods)));
            starts
                .flat_map(|(start, pods)| [(start, pods.first), (start + pods.count() - 1, pods.last)])
                .collect::<Vec<_>>()
        });
        for (place, pod) in old {
            let other = new.iter().find(|(own, _)| *own >= place).or(new.last());
            pairs.extend(other.map(|&(own, other)| ([pod, other], own == place)));
        }
    }
    pairs
}

/// Pods that follow each other and start equally many processes.
#[derive(PartialEq)]
struct RankRun {
    pods: u64,
    each: Option<u64>,
    first_rank: Option<u64>,
}

/// What two tables of processes must agree on, whatever roles their rows belong to.
struct RankOutline<'p> {
    runs: Vec<RankRun>,
    /// Whether the Pods form several worlds.
    is_split: bool,
    world_size: Option<u64>,
    address: Option<&'p String>,
}

impl<'p> RankOutline<'p> {
    fn of(processes: &'p Processes) -> Self {
        let (table, mut runs) = (processes.table(), Vec::<RankRun>::new());
        for row in table {
            let (each, first_rank) = (row.per_pod.known().copied(), row.first_rank.known().copied());
            let next_rank = |run: &RankRun| run.first_rank?.checked_add(run.pods.checked_mul(run.each?)?);
            match runs.last_mut() {
                Some(run) if run.each == each && next_rank(run) == first_rank => run.pods += row.ordinals.len() as u64,
                _ => runs.push(RankRun { pods: row.ordinals.len() as u64, each, first_rank }),
            }
        }
        Self {
            runs,
            is_split: processes.pod_count() > 1
                && table.iter().any(|row| row.world.is_none() || row.world != table[0].world),
            world_size: table.first().and_then(|row| row.world_size.known().copied()),
            address: table.last().and_then(|row| row.address.known()),
        }
    }

    fn is_known(&self) -> bool {
        !self.runs.is_empty() && self.runs.iter().all(|run| run.each.and(run.first_rank).is_some())
    }

    fn describe(&self) -> String {
        let describe = |run: &RankRun| {
            let each = match run.each {
                Some(1) => "1 process".into(),
                Some(each) => format!("{each} processes"),
                None => "an unknown number of processes".into(),
            };
            let from = run.first_rank.map(|rank| format!(" from rank {rank}")).unwrap_or_default();
            format!("{} with {each}{from}", words::count(run.pods, "Pod"))
        };
        if self.runs.is_empty() {
            "none that muster can tell".into()
        } else {
            words::series(self.runs.iter().map(describe), "and")
        }
    }
}

fn compare_ranks(sides: &[Processes; 2], found: &mut Differences) {
    let [old, new] = sides.each_ref().map(Processes::pod_count);
    if old != new {
        return found.loss("Pods", None, format!("it had {old}, and now has {new}"));
    }
    let [old, new] = sides.each_ref().map(RankOutline::of);
    if new.is_split && !old.is_split {
        found.loss("ranks", None, "the Pods formed one world, and now train apart".into());
    } else if let Some((before, after)) = old.world_size.zip(new.world_size).filter(|(before, after)| before != after) {
        found.loss("ranks", None, format!("the world had {}, and now has {after}", words::count(before, "rank")));
    } else if old.runs != new.runs && (old.is_known() || new.is_known()) {
        found.add(
            old.is_known(),
            "ranks",
            None,
            format!("they were {}, and are now {}", old.describe(), new.describe()),
        );
    }
    if let Some((before, after)) = old.address.zip(new.address).filter(|(before, after)| before != after) {
        found.note("address", None, format!("the processes met at `{before}`, and now meet at `{after}`"));
    }
}

fn compare_sizing(jobs: [&Job; 2], found: &mut Differences) {
    let [old, new] = jobs.map(|job| {
        let total = |size: u32| {
            let counts = job.auto_size.iter().flat_map(|auto| auto.counts(size));
            counts.map(|(at, count)| i64::from(count) - i64::from(job.roles[at].replicas)).sum::<i64>()
        };
        let sizes = job.auto_size.iter().flat_map(|auto| auto.sizes());
        sizes.map(|size| i64::from(job.pod_count()) + total(size)).collect::<BTreeSet<_>>()
    });
    let describe = |sizes: &BTreeSet<i64>| match sizes.first().zip(sizes.last()) {
        Some((least, most)) => format!("one of {} from {least} to {most} Pods", words::count(sizes.len(), "size")),
        None => "a fixed size".into(),
    };
    if old != new && old.len() > 1 {
        found.loss("size", None, format!("it had {}, and now has {}", describe(&old), describe(&new)));
    }
    let [old, new] = jobs.map(|job| &job.root()["spec"]["elasticPolicy"]);
    found.field("size", None, "the autoscaler of `elasticPolicy.metrics`", [&old["metrics"], &new["metrics"]]);
}

/// Without its own label, Kueue takes a job's priority from `schedulingPolicy`, and failing that from the Pods.
fn compare_priority([old, new]: &[Processes; 2], found: &mut Differences) {
    let roots = [old.simulation.job.root(), new.simulation.job.root()];
    let [class, new_class] = roots.map(|root| root["spec"]["runPolicy"]["schedulingPolicy"]["priorityClass"].str());
    let counts = roots[0].labels()[KUEUE_QUEUE_LABEL].exists()
        && roots.iter().all(|root| !root.labels()[KUEUE_PRIORITY_LABEL].exists());
    let is_kept = class == new_class || new.roles().iter().any(|pod| pod.spec.0["priorityClassName"].str() == class);
    if counts && !class.is_empty() && !is_kept {
        let text =
            format!("Kueue no longer gives it the priority `{class}`; set that as the Pods' `priorityClassName`");
        found.loss("queue", None, text);
    }
}

/// The gang, the queue, the limits on its time, and who runs it.
fn compare_handling(sides: &[Simulation; 2], found: &mut Differences) {
    let jobs = sides.each_ref().map(|side| side.job);
    for key in [KUEUE_QUEUE_LABEL, KUEUE_PRIORITY_LABEL] {
        found.field("queue", None, &format!("the label `{key}`"), jobs.map(|job| &job.root().labels()[key]));
    }
    let groups = sides.each_ref().map(|side| side.made("PodGroup").next().map(|group| &group.node["spec"]));
    match groups {
        [Some(old), Some(new)] => {
            for key in ["minMember", "queue", "priorityClassName"].into_iter().filter(|key| old[*key].exists()) {
                found.field("gang", None, &format!("`{key}`"), [&old[key], &new[key]]);
            }
        }
        [_, None] if groups[0].is_some() || !matches!(jobs[0].group_backend(), Backend::None | Backend::Kueue) => {
            found.loss("gang", None, "its Pods were scheduled all or none, and now have no PodGroup".into());
        }
        [None, Some(_)] => found.note("gang", None, "its Pods are now scheduled all or none".into()),
        _ => {}
    }
    for (topic, key) in [("deadline", "activeDeadlineSeconds"), ("clean-up", "ttlSecondsAfterFinished")] {
        let values = jobs.map(|job| job.root()["spec"]["runPolicy"][key].or(&job.root()["spec"][key]));
        found.field(topic, None, &format!("`{key}`"), values);
    }
    let [old, new] = jobs.map(|job| match job.facts().cleanup {
        _ if job.root()["spec"]["runPolicy"]["cleanPodPolicy"].str() == "All" => "every Pod is deleted",
        Cleanup::StopsRunningPods => "the Pods that still run are stopped",
        Cleanup::LeavesRunningPods { .. } => "every Pod stays",
    });
    if old != new && jobs[0].root()["spec"]["runPolicy"]["cleanPodPolicy"].exists() {
        found.note("clean-up", None, format!("at its end {new}; before, {old}"));
    }
    if jobs[0].emit == Some(Emit::Pods) && jobs[1].emit != Some(Emit::Pods) {
        let text =
            format!("it was delivered as bare Pods, and a {} needs its operator on the cluster", jobs[1].kind.name);
        found.note("delivery", None, text);
    }
}
