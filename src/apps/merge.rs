//! What a merge leaves as the base has it, because the controller does not take it from the branch that is merged into.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{App, AppBuild, AppCluster, AppKind, Repo, Revision, SyncController, objects};
use crate::base::paths::absolute;
use crate::base::source::Source;
use crate::input::helm::{Chart, Typing};
use crate::yaml::Node;

/// The apps at the base of a merge. It is empty if the run compares nothing.
#[derive(Default)]
pub struct BaseApps<'a> {
    /// The branch that is merged into, if the base is one.
    branch: Option<&'a str>,
    by_definition: HashMap<([String; 4], AppCluster), &'a App>,
    /// The apps of each ApplicationSet, by the set and the files that define it.
    by_set: HashMap<([String; 4], Vec<PathBuf>), Vec<&'a App>>,
}

/// A chart of this repo as Flux has packaged it. Flux keeps the package until its version or its `spec` changes.
pub(super) struct PackagedChart {
    pub chart: Chart,
    pub files: PackagedFiles,
    /// Which HelmChart it is, who applies it and its `spec`, with the name and the version of the chart.
    pub identity: Node,
}

/// The files that go into a package, as reports name them.
pub struct PackagedFiles {
    /// Those of the chart and its dependencies.
    pub own: Vec<PathBuf>,
    /// Its `valuesFiles`, of which one may be missing.
    pub values: Vec<PathBuf>,
    /// Whether a template may read those that mean nothing to Helm itself.
    pub has_data: bool,
    /// Whether the source leaves out a file of the chart other than its README.
    pub is_partial: bool,
}

/// What a release gives its chart.
#[derive(Default)]
pub(super) struct GivenValues {
    pub files: Vec<Arc<Source>>,
    pub assignments: Vec<(Typing, String)>,
}

impl GivenValues {
    /// Whether both are the same as data. Flux upgrades a release for no other edit to the objects that hold its values.
    fn is_same(&self, other: &Self) -> bool {
        let is_same = |(own, others): (&Arc<Source>, &Arc<Source>)| {
            own.text() == others.text() || objects::documents(own).ok() == objects::documents(others).ok()
        };
        self.assignments == other.assignments
            && self.files.len() == other.files.len()
            && self.files.iter().zip(&other.files).all(is_same)
    }
}

impl<'a> BaseApps<'a> {
    pub fn new(apps: &'a [Arc<App>], branch: Option<&'a str>) -> Self {
        let mut base = Self { branch, ..Self::default() };
        for app in apps {
            base.by_definition.insert(key(app), app);
            if let Some(set) = &app.set {
                base.by_set.entry((objects::identity(set), app.defined_in.clone())).or_default().push(app);
            }
        }
        base
    }

    pub(super) fn version_of(&self, app: &App) -> Option<&'a App> {
        if self.by_definition.is_empty() { None } else { self.by_definition.get(&key(app)).copied() }
    }

    /// The base's version of an app that goes on applying what it did there, and the reason.
    pub(super) fn unreached(&self, app: &App) -> Option<(&'a App, String)> {
        let old = self.version_of(app)?;
        Some((old, app.obstacle(old, self.branch)?))
    }

    /// The apps that a set made at the base, if it is as it was and its git generators all read another revision.
    pub(super) fn still_made_by(&self, set: &Node, defined_in: &[PathBuf]) -> Option<&[&'a App]> {
        let apps = self.by_set.get(&(objects::identity(set), defined_in.to_vec()))?;
        let revisions = generator_revisions(&set["spec"]["generators"]);
        // In a matrix, the first generator may fill in this very branch.
        let is_unreached = |written: &&str| !written.contains("{{") && Revision::of(written).is_other_than(self.branch);
        let is_unedited = apps.first()?.written()["spec"] == set["spec"];
        (is_unedited && !revisions.is_empty() && revisions.iter().all(is_unreached)).then_some(&apps[..])
    }

    /// The chart that Flux goes on using for a release, if the merge edits its files and nothing makes Flux package them.
    pub(super) fn stale_chart(&self, app: &App, edited: &PackagedChart) -> Option<Chart> {
        // Flux may never have packaged a chart that does not build, and the plan must not report what the merge mends.
        let has_failed = |built: &AppBuild| built.errors.iter().any(|error| error.is_certain);
        if self.version_of(app)?.built.get().is_some_and(has_failed) {
            return None;
        }
        let old = self.packaged_for(app)?;
        (old.identity == edited.identity && texts(&old.chart).ne(texts(&edited.chart))).then(|| old.chart.clone())
    }

    fn packaged_for(&self, app: &App) -> Option<&'a PackagedChart> {
        self.version_of(app).filter(|old| old.revision == app.revision)?.recipe.packaged.as_ref()
    }
}

/// The sides spell a path below the working directory differently, if they reach it from above.
fn texts(chart: &Chart) -> impl Iterator<Item = (PathBuf, &str)> {
    chart.files().map(|file| (absolute(file.path()), file.text()))
}

fn key(app: &App) -> ([String; 4], AppCluster) {
    (objects::identity(&app.definition.root), app.cluster.clone())
}

/// What each git generator in a tree of generators tracks.
pub fn generator_revisions(generators: &Node) -> Vec<&str> {
    let inner = generators.children();
    let own = generators.get("git").map(|git| git["revision"].str());
    inner.flat_map(generator_revisions).chain(own).collect()
}

impl App {
    /// The files that go into its chart, if Flux packages them only for a new version.
    pub fn packaged_files(&self) -> Option<&PackagedFiles> {
        Some(&self.recipe.packaged.as_ref()?.files)
    }

    /// Whether Flux goes on using the package that it made for `old`, its version at the base.
    pub fn keeps_package_of(&self, old: &Self) -> bool {
        let both = self.recipe.packaged.as_ref().zip(old.recipe.packaged.as_ref());
        both.is_some_and(|(own, earlier)| own.identity == earlier.identity)
    }

    /// Whether Flux packages its chart again under the same version, for which it upgrades only a release that has failed.
    /// With `valuesFiles`, it adds the HelmChart's generation to the version.
    pub fn is_only_repackaged(&self, old: &Self) -> bool {
        let Some((own, earlier)) = self.recipe.packaged.as_ref().zip(old.recipe.packaged.as_ref()) else {
            return false;
        };
        own.identity != earlier.identity
            && self.chart_version == old.chart_version
            && [own, earlier].iter().all(|package| package.files.values.is_empty())
            && self.cause_of_upgrade(old).is_none()
    }

    /// The file by which the merge makes Flux render its chart again. `old` is its version at the base.
    pub fn cause_of_upgrade<'a>(&'a self, old: &'a Self) -> Option<&'a Path> {
        let [after, before] = [self, old].map(|app| &app.definition.root["spec"]);
        let is_edited =
            ["values", "valuesFrom", "postRenderers", "commonMetadata"].iter().any(|&key| after[key] != before[key]);
        if !is_edited && self.recipe.values.is_same(&old.recipe.values) && self.release == old.release {
            return None;
        }
        self.edited_reference(old).or_else(|| self.defined_in.first().map(PathBuf::as_path))
    }

    /// Whether it builds the same texts as at the base, or fails in the same way.
    pub fn builds_as_at_base(&self, repo: &Repo) -> bool {
        fn outcome(built: &AppBuild) -> impl Iterator<Item = &str> {
            let texts = built.texts.iter().chain(built.withheld.iter().map(|(text, _)| text));
            texts.map(|text| text.text()).chain(built.errors.iter().map(|error| error.cause.as_str()))
        }
        repo.base_apps.version_of(self).is_some_and(|old| outcome(old.build(repo)).eq(outcome(self.build(repo))))
    }

    /// Why a merge into `branch` does not reach it, as the rest of a sentence that starts with its name. `old` is its
    /// version at the base.
    pub fn obstacle(&self, old: &Self, branch: Option<&str>) -> Option<String> {
        // The annotation stops nothing until it is on the cluster, and by then the rest of its merge may be synced too.
        if self.skips_reconcile() && old.skips_reconcile() {
            return Some("has `skip-reconcile`".into());
        }
        if !self.revision.is_other_than(branch) || self.tracks_several || self.is_redefined(old) {
            return None;
        }
        let noun = if matches!(self.revision, Revision::Branch(_)) { "the branch " } else { "" };
        Some(format!("tracks {noun}{}", self.revision.name()))
    }

    fn skips_reconcile(&self) -> bool {
        let skips = &self.definition.root.annotations()["argocd.argoproj.io/skip-reconcile"];
        self.kind == AppKind::Application && skips.str() == "true"
    }

    /// Whether the merge ends a pause of it or of its source. `old` is its version at the base.
    pub fn is_resumed(&self, old: &Self) -> bool {
        let is_suspended = |object: &Node| object["spec"]["suspend"].is_true();
        let pauses = |app: &Self| {
            [
                app.skips_reconcile() || is_suspended(&app.definition.root),
                app.referenced.iter().any(|(_, source)| is_suspended(source)),
                // This also tells of a GitRepository that it names only through a chart or an artifact.
                app.kind.controller() == SyncController::Flux && !app.is_automatic,
            ]
        };
        pauses(old).into_iter().zip(pauses(self)).any(|(before, after)| before && !after)
    }

    /// Whether it asks its controller for something else than its version at the base did. Flux takes variables and
    /// values from the cluster, so an edit to those reaches it whichever revision it tracks.
    pub fn is_redefined(&self, old: &Self) -> bool {
        self.definition.root["spec"] != old.definition.root["spec"]
            || self.revision != old.revision
            || self.edited_reference(old).is_some()
    }

    /// The file of a source or of values that it names, and that the merge adds, edits or removes.
    pub fn edited_reference<'a>(&'a self, old: &'a Self) -> Option<&'a Path> {
        let has = |app: &Self, object: &Node| {
            let is_same = |own: &Node| ["spec", "data", "stringData"].iter().all(|&key| own[key] == object[key]);
            app.referenced.iter().any(|(_, own)| own.name() == object.name() && is_same(own))
        };
        let mut all = self.referenced.iter().chain(&old.referenced);
        all.find(|(_, object)| !has(old, object) || !has(self, object)).map(|(path, _)| path.as_path())
    }
}
