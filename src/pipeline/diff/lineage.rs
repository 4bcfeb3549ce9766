//! Which apps a merge deletes from their cluster, although their own definitions may stay in Git.
//!
//! An app is owned by its ApplicationSet, by the parent that applies it, and by all above those. It goes with any of them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::{iter, ptr};

use super::pairs::{Identity, Pair, by_key, match_leftovers, object_identity};
use crate::apps::{App, AppCluster, AppKind};

/// The apps of both sides of a merge.
#[derive(Default)]
pub struct Lineage<'a> {
    before: &'a [Arc<App>],
    after: &'a [Arc<App>],
    /// What the work tree has of each app of the base, by its address.
    successors: HashMap<usize, &'a App>,
    predecessors: HashMap<usize, &'a App>,
    /// The ApplicationSets of the work tree that make an app.
    sets: BTreeSet<Identity<'a>>,
    /// Those whose apps muster cannot list.
    unlisted_sets: BTreeSet<Identity<'a>>,
    /// The files of the work tree whose definitions may be those of the base, and cannot be read.
    unreadable: HashSet<&'a PathBuf>,
}

/// What a merge does to the object that stands for an app in Git.
enum DefinitionFate {
    Applied,
    Deleted,
    /// It stays on the cluster as it was.
    Untouched,
    /// It may be deleted, and muster cannot tell.
    Unknown,
}

impl<'a> Lineage<'a> {
    pub fn new(before: &'a [Arc<App>], after: &'a [Arc<App>]) -> Self {
        let mut lineage = Self { before, after, ..Self::default() };
        for pair in paired(before, after) {
            match pair {
                [Some(old), Some(new)] => {
                    lineage.successors.insert(address(old), new);
                    lineage.predecessors.insert(address(new), old);
                }
                [None, Some(new)] if new.has_errors() => lineage.unreadable.extend(new.defined_in.first()),
                _ => {}
            }
        }
        for app in after {
            lineage.sets.extend(app.set.as_ref().map(object_identity));
            if app.kind == AppKind::ApplicationSet {
                lineage.unlisted_sets.insert(identity(app));
            }
        }
        lineage
    }

    /// Whether an app of the base is deleted together with its objects.
    pub fn is_torn_down(&self, old: &App) -> bool {
        self.teardown(old) == Some(true)
    }

    /// The same, unless muster can tell that it is not.
    pub fn may_be_torn_down(&self, old: &App) -> bool {
        self.teardown(old) != Some(false)
    }

    pub fn has_successor(&self, old: &App) -> bool {
        self.successor(old).is_some()
    }

    /// Whether the root above an app of the work tree is a root only because the merge has cut it off from a sync.
    pub fn is_stranded(&self, new: &App) -> bool {
        let root = ancestry(new, self.after).last().unwrap_or(new);
        let was = self.predecessors.get(&address(root));
        was.is_some_and(|old| (old.parent.is_some() || old.applies(old.written())) && self.deletion(old) == Some(true))
    }

    /// Whether an app of the base stays, and gets another cluster as its destination.
    pub fn is_redirected(&self, old: &App) -> bool {
        let is_named = |app: &App| matches!(app.cluster, AppCluster::Named(_));
        self.successor(old).is_some_and(|new| new.cluster != old.cluster && (is_named(old) || is_named(new)))
    }

    /// The nearest owners in which an app of the base and one of the work tree differ, in words.
    pub fn change_of_owner(&self, old: &App, new: &App) -> Option<[String; 2]> {
        let sides = [owners(old, self.before), owners(new, self.after)];
        let name = |owners: &Vec<String>, at: usize| owners.get(at).cloned().unwrap_or_else(|| "nobody".into());
        let depth = sides[0].len().max(sides[1].len());
        (0..depth).map(|at| [name(&sides[0], at), name(&sides[1], at)]).find(|[from, to]| from != to)
    }

    fn teardown(&self, old: &App) -> Option<bool> {
        if old.deletes_with_app { self.deletion(old) } else { Some(false) }
    }

    /// Whether an app of the base is deleted, or `None` if muster cannot tell.
    fn deletion(&self, old: &App) -> Option<bool> {
        match (self.fate(old), &old.set) {
            (DefinitionFate::Deleted, _) => Some(!old.outlives_set()),
            _ if self.has_successor(old) || old.is_kept_by_set() => Some(false),
            (DefinitionFate::Unknown, _) => None,
            (_, None) => Some(false),
            (DefinitionFate::Applied, Some(set)) if self.unlisted_sets.contains(&object_identity(set)) => None,
            (DefinitionFate::Applied, Some(_)) => Some(true),
            // A set that leaves Git and is not pruned goes on making an app whose files are still there.
            (DefinitionFate::Untouched, Some(_)) => {
                let has_files = !old.reads.is_empty() && old.reads.iter().all(|text| text.path().exists());
                (has_files && !self.is_in_git(old)).then_some(false)
            }
        }
    }

    fn fate(&self, old: &App) -> DefinitionFate {
        let written = old.written();
        let parent = old.parent.and_then(|at| self.before.get(at));
        let teardown = parent.map_or(Some(false), |parent| self.teardown(parent));
        let applier: &App = match parent {
            Some(parent) if teardown != Some(true) => parent,
            Some(parent) if parent.leaves_behind(written) => return DefinitionFate::Untouched,
            Some(_) => return DefinitionFate::Deleted,
            None if old.defined_in.first().is_some_and(|file| self.unreadable.contains(file)) => {
                return DefinitionFate::Unknown;
            }
            // Whoever applied a definition by hand is taken to delete it by hand.
            None if !self.is_in_git(old) => return DefinitionFate::Deleted,
            None if old.applies(written) => old,
            None => return DefinitionFate::Applied,
        };
        match self.successor(applier) {
            Some(now) if now.applies(written) => DefinitionFate::Applied,
            Some(now) if now.is_built() && now.prunes_child(written) => DefinitionFate::Deleted,
            Some(now) if now.is_built() => DefinitionFate::Untouched,
            _ if teardown.is_none() && !applier.leaves_behind(written) => DefinitionFate::Unknown,
            // A parent that leaves Git and stays on the cluster goes on syncing.
            now if now.unwrap_or(applier).prunes_object(written) => DefinitionFate::Unknown,
            _ => DefinitionFate::Untouched,
        }
    }

    fn is_in_git(&self, old: &App) -> bool {
        match &old.set {
            Some(set) => [&self.sets, &self.unlisted_sets].iter().any(|all| all.contains(&object_identity(set))),
            None => self.successor(old).is_some(),
        }
    }

    fn successor(&self, old: &App) -> Option<&'a App> {
        self.successors.get(&address(old)).copied()
    }
}

/// A definition is the same object whatever its destination is, and wherever the root of its tree lies.
fn paired<'a>(before: &'a [Arc<App>], after: &'a [Arc<App>]) -> Vec<Pair<&'a App>> {
    let sides: [Vec<&'a App>; 2] = [before, after].map(|apps| apps.iter().map(|app| &**app).collect());
    let is_unnamed = |app: &App| matches!(app.cluster, AppCluster::Unnamed { .. });
    let named = by_key(sides, |app: &'a App| (identity(app), &app.cluster, &app.name));
    let placed = match_leftovers(named, |app: &'a App| (identity(app), &app.cluster), |_, _| true);
    let filed = match_leftovers(placed, |app: &'a App| (identity(app), &app.defined_in), |_, _| true);
    let moved = match_leftovers(filed, identity, |old, new| is_unnamed(old) && is_unnamed(new));
    // One that is applied by hand may name no namespace.
    match_leftovers(
        moved,
        |app: &'a App| Identity { namespace: "", ..identity(app) },
        |old, new| identity(old).namespace.is_empty() != identity(new).namespace.is_empty(),
    )
}

fn address(app: &App) -> usize {
    ptr::from_ref(app).addr()
}

fn identity(app: &App) -> Identity<'_> {
    object_identity(&app.definition.root)
}

/// The app and those above it. `all` are the apps of its side.
fn ancestry<'a>(app: &'a App, all: &'a [Arc<App>]) -> impl Iterator<Item = &'a App> {
    iter::successors(Some(app), move |child| all.get(child.parent?).map(|parent| &**parent))
}

/// The titles of its owners, the nearest first.
fn owners(app: &App, all: &[Arc<App>]) -> Vec<String> {
    let objects = ancestry(app, all).flat_map(|it| iter::once(&it.definition.root).chain(&it.set));
    objects.skip(1).map(|object| object.title()).collect()
}
