//! Following each target, job and other object from the base to the work tree.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use super::disposal::Disposal;
use super::jobs::Version;
use super::lineage::Lineage;
use super::pairs::{Identity, Pair, by_key, match_leftovers, object_identity, objects};
use crate::apps::{self, App};
use crate::k8s::document::Document;
use crate::pipeline::{Analysis, AppliedBy, Delivery, Target, TargetCluster};

/// The jobs and other objects that go from one target of the base to one of the work tree.
pub struct Transition<'a> {
    pub sides: Pair<&'a Target>,
    /// What the work tree has of the older target. It differs from `sides[1]` for what has moved to another.
    pub successor: Option<&'a Target>,
    /// What the base has of the newer target. It differs from `sides[0]` for what has moved from another.
    pub predecessor: Option<&'a Target>,
    /// Whether the new revision of its source is enough to sync the newer target.
    pub is_synced_by_revision: bool,
    /// What the sync does with the objects that leave the older target.
    pub disposal: Disposal<'a>,
    /// The old and the new owner, in words, if all of the objects are deleted and made again by another.
    pub reinstallation: Option<[String; 2]>,
    pub jobs: Vec<Pair<Version<'a>>>,
    pub objects: Vec<Pair<TargetObject<'a>>>,
}

/// An object that is no job, with its target.
pub type TargetObject<'a> = (&'a Target, &'a Document);

/// There is one for each pair of targets, and one for each two targets between which something moves.
pub fn transitions<'a>(before: &'a Analysis, after: &'a [Target], apps_after: &'a [Arc<App>]) -> Vec<Transition<'a>> {
    let lineage = Lineage::new(&before.apps, apps_after);
    let mut pairs = targets([&before.targets, after]);
    // An app that no sync reaches any more is deleted, though its file is still somewhere in the repo.
    for pair in &mut pairs {
        if let [Some(old), Some(new)] = *pair
            && is_torn_down(old, &lineage)
            && new.app.as_deref().is_none_or(|app| lineage.is_stranded(app))
        {
            pair[1] = None;
        }
    }
    // A chart or an overlay is no target of its own while an app uses it, and that removes or adds no job.
    pairs.retain(|pair| match *pair {
        [Some(old), None] => !is_used_by(old, apps_after),
        [None, Some(new)] => !is_used_by(new, &before.apps),
        _ => true,
    });
    let mut all: Vec<_> = pairs.iter().map(|&sides| Transition::new(sides, sides, &lineage)).collect();
    let (mut positions, mut moves) = (HashMap::new(), HashMap::new());
    for (at, pair) in pairs.iter().enumerate() {
        positions.extend(pair.iter().flatten().map(|&target| (ptr::from_ref(target), at)));
    }
    let mut position_of = |sides: Pair<&'a Target>, all: &mut Vec<Transition<'a>>| {
        let [from, to] = sides.map(|side| side.map(|target| positions[&ptr::from_ref(target)]));
        match (from, to) {
            (Some(from), Some(to)) if from != to => *moves.entry((from, to)).or_insert_with(|| {
                all.push(Transition::new(sides, [pairs[to][0], pairs[from][1]], &lineage));
                all.len() - 1
            }),
            _ => from.or(to).unwrap_or_default(),
        }
    };
    let versions = |target: &'a Target| (0..target.jobs.len()).map(|at| Version { target, at }).collect();
    for pair in across(&pairs, versions, |version| version.target, job_identity) {
        let at = position_of(pair.map(|side| side.map(|version| version.target)), &mut all);
        all[at].jobs.push(pair);
    }
    let with_jobs = all.iter().filter(|transition| !transition.jobs.is_empty());
    let with_jobs: HashSet<_> = with_jobs.flat_map(|it| it.sides).flatten().map(ptr::from_ref).collect();
    let written = |target: &'a Target| {
        let has_jobs = with_jobs.contains(&ptr::from_ref(target));
        let own = target.inventory.repo.iter().filter(|document| target.concerns(&document.root, has_jobs));
        own.map(|document| (target, document)).collect()
    };
    for pair in across(&pairs, written, |(target, _)| target, |(_, document)| object_identity(&document.root)) {
        let at = position_of(pair.map(|side| side.map(|(target, _)| target)), &mut all);
        all[at].objects.push(pair);
    }
    all.iter_mut().filter(|transition| !transition.objects.is_empty()).for_each(Transition::drop_objects_that_are_jobs);
    all
}

/// Whether one of the apps reads the file that defines a target which nobody applies.
fn is_used_by(target: &Target, apps: &[Arc<App>]) -> bool {
    let (AppliedBy::Nobody, Some(file)) = (target.applied_by, &target.file) else { return false };
    apps.iter().flat_map(|app| &app.reads).any(|text| text.path() == Path::new(file))
}

/// Whether the app of a target of the base is deleted together with its objects.
fn is_torn_down(old: &Target, lineage: &Lineage) -> bool {
    old.app.as_deref().is_some_and(|app| lineage.is_torn_down(app))
}

/// The old and the new owner of an app's objects, if the app stays in Git and is still deleted first.
fn reinstallation(old: &Target, new: &Target, lineage: &Lineage) -> Option<[String; 2]> {
    let (from, to) = old.app.as_deref().zip(new.app.as_deref())?;
    if let (Some(before), Some(after)) = (&from.release, &to.release)
        && before != after
    {
        return Some([before.clone(), after.clone()]);
    }
    if !is_torn_down(old, lineage) {
        return None;
    }
    // muster's own target stays the same when another app applies its output folder.
    let titles = [from, to].map(|app| app.definition.root.title());
    if titles[0] == titles[1] { lineage.change_of_owner(from, to) } else { Some(titles) }
}

impl<'a> Transition<'a> {
    fn new(sides: Pair<&'a Target>, [predecessor, successor]: Pair<&'a Target>, lineage: &Lineage) -> Self {
        let reinstallation = sides[0].zip(successor).and_then(|(old, new)| reinstallation(old, new, lineage));
        let disposal = match (sides[0], sides[0].and_then(|old| old.app.as_deref())) {
            (None, _) => Disposal::Nothing,
            (_, Some(app)) if reinstallation.is_some() => Disposal::Delete(app),
            (Some(old), _) => Disposal::of(old, successor.map(|new| &new.spec), lineage),
        };
        Self {
            sides,
            successor,
            predecessor,
            is_synced_by_revision: false,
            disposal,
            reinstallation,
            jobs: Vec::new(),
            objects: Vec::new(),
        }
    }

    /// Whether its jobs and objects leave one target for another.
    pub fn is_move(&self) -> bool {
        let [Some(_), Some(new)] = self.sides else { return false };
        self.successor.is_none_or(|own| !ptr::eq(own, new))
    }

    /// Whether another app or release takes its jobs and objects over, or their app is deleted and made again.
    pub fn has_new_owner(&self) -> bool {
        let [Some(from), Some(to)] = self.sides.map(|side| side?.app.as_deref()) else { return false };
        if self.is_move() {
            from.definition.root.reference() != to.definition.root.reference()
        } else {
            self.reinstallation.is_some()
        }
    }

    /// A Deployment that gains or loses its GPUs is an object on one side and a job on the other, and is not pruned.
    fn drop_objects_that_are_jobs(&mut self) {
        let lone = self.jobs.iter().filter(|pair| pair.iter().any(Option::is_none)).flatten().flatten();
        let as_object = |version: &Version<'a>| Identity {
            namespace: version.job().namespace.as_deref().unwrap_or_default(),
            ..object_identity(version.job().root())
        };
        let jobs: BTreeSet<_> = lone.map(as_object).collect();
        self.objects
            .retain(|pair| !pair.iter().flatten().any(|(_, document)| jobs.contains(&object_identity(&document.root))));
    }
}

/// Apps are paired by their definitions, since the name that reports give an app depends on the other apps.
fn targets(sides: [&[Target]; 2]) -> Vec<Pair<&Target>> {
    fn app(target: &Target) -> Option<&App> {
        if target.is_own_input() { None } else { target.app.as_deref() }
    }
    let object = |target| app(target).map(|app| object_identity(&app.definition.root));
    let place = |target| (object(target), app(target).map(|app| &app.cluster));
    let named = by_key(sides.map(|targets| targets.iter().collect()), |target| (place(target), &target.name));
    let placed = match_leftovers(named, place, |old, _| app(old).is_some());
    // The folder that defines an app only hints at its cluster.
    let is_unnamed = |target| app(target).is_some_and(|app| matches!(app.cluster, apps::AppCluster::Unnamed { .. }));
    match_leftovers(placed, object, |old, new| is_unnamed(old) && is_unnamed(new))
}

/// Pairs the things of each pair of targets, and then follows those that have moved to another target.
fn across<'a, T: Copy>(
    targets: &[Pair<&'a Target>],
    list: impl Fn(&'a Target) -> Vec<T>,
    target: impl Fn(T) -> &'a Target,
    identity: impl Fn(T) -> Identity<'a>,
) -> Vec<Pair<T>> {
    let within =
        targets.iter().flat_map(|pair| objects(pair.map(|side| side.map(&list).unwrap_or_default()), &identity));
    let mut pairs: Vec<_> = within.collect();
    if targets.len() > 1 {
        let stays = |old, new| {
            let [from, to] = [old, new].map(|it| identity(it).namespace);
            // A file that an app lets go of loses the namespace that the app gave it.
            let is_let_go =
                to.is_empty() && target(old).app.is_some() && target(old).is_synced() && !target(new).is_synced();
            (from == to || from.is_empty() || is_let_go) && may_share_cluster(target(old), target(new))
                || leaves_plugin(target(old), target(new))
        };
        pairs = match_leftovers(pairs, |it| (identity(it), &target(it).cluster), stays);
        pairs =
            match_leftovers(pairs, |it| (Identity { namespace: "", ..identity(it) }, target(it).is_synced()), stays);
        pairs = match_leftovers(pairs, |it| Identity { namespace: "", ..identity(it) }, stays);
    }
    // A job starts when an app first applies its file, and stops when none does any more, wherever the file was or is.
    let lies_idle = |it, other| {
        let (own, other) = (target(it), target(other));
        own.delivery == Delivery::Never && other.is_synced()
            || !own.is_synced() && (other.app.is_some() || other.is_synced() && own.env.name() != other.env.name())
    };
    for pair in &mut pairs {
        match *pair {
            [Some(old), Some(new)] if lies_idle(old, new) => pair[0] = None,
            [Some(old), Some(new)] if lies_idle(new, old) || leaves_plugin(target(old), target(new)) => pair[1] = None,
            _ => {}
        }
    }
    pairs
}

/// Whether a file goes from an app with the plugin back to the settings' paths, which nothing else is known to deliver.
fn leaves_plugin(old: &Target, new: &Target) -> bool {
    let has_plugin = old.applied_by == AppliedBy::Muster && !old.is_own_input();
    has_plugin && new.is_own_input() && new.app.is_none() && new.settings.out.is_none()
}

fn may_share_cluster(old: &Target, new: &Target) -> bool {
    let is_open =
        |target: &Target| target.delivery == Delivery::Never || target.cluster == TargetCluster::OfEnv(String::new());
    match (&old.app, &new.app) {
        (Some(from), Some(to)) => {
            from.cluster == to.cluster || old.cluster == new.cluster && old.cluster.name().is_some()
        }
        _ => old.cluster == new.cluster || is_open(old) || is_open(new),
    }
}

fn job_identity(version: Version<'_>) -> Identity<'_> {
    let job = version.job();
    Identity { namespace: job.namespace.as_deref().unwrap_or_default(), name: &job.name, kind: job.kind.id, group: "" }
}
