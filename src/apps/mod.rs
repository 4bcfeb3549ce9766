//! The apps that the repo's Argo CD and Flux objects define, each built as its controller would build it.

mod addresses;
mod argocd;
mod chart;
mod flux;
mod kind;
mod listing;
pub mod marks;
mod merge;
mod names;
mod objects;
mod reading;
mod revision;
mod search;
mod seeds;
mod sets;
mod slips;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use self::chart::ChartPart;
pub use self::kind::{AppKind, SyncController};
pub use self::listing::{drop_ignored, files_under};
pub use self::marks::{SYNC_OPTIONS, is_hook, is_marked_against_pruning};
pub use self::merge::{BaseApps, generator_revisions};
pub use self::revision::Revision;
pub use self::search::find;
#[cfg(any(fuzzing, test))]
pub use self::sets::go_template;
use crate::base::source::{Located, Location, Source};
use crate::input::helm::Capabilities;
use crate::input::kustomize::{self, Kustomization};
use crate::input::{BuildError, Builder, Files, traced};
use crate::k8s::document::Document;
use crate::yaml::{Node, Text};

/// One version of the repo.
pub struct Repo<'a> {
    /// Its top folder on the disk.
    pub root: &'a Path,
    pub files: Files<'a>,
    /// Its addresses, as the settings give them.
    pub urls: &'a [String],
    /// The addresses of its Git remotes.
    pub remotes: &'a [String],
    pub builder: &'a Builder,
    /// Whether an app that is pinned to a tag or a commit is built from that, and not from the files as they are now.
    pub follows_pins: bool,
    pub base_apps: &'a BaseApps<'a>,
    /// What the charts of an app see of its cluster.
    pub capabilities: &'a (dyn Fn(&App) -> Capabilities + Sync),
    /// Whether an object of an app counts as a job.
    pub is_workload: &'a (dyn Fn(&App, &Node) -> bool + Sync),
}

/// An Application, a Kustomization or a HelmRelease. An ApplicationSet is one only if muster cannot list its apps.
pub struct App {
    /// It is unique in the repo, and may differ from the name in its definition.
    pub name: String,
    pub kind: AppKind,
    pub definition: Document,
    /// The position of the app that applies its definition.
    pub parent: Option<usize>,
    /// The files that define it and its ancestors, as reports name them.
    pub defined_in: Vec<PathBuf>,
    pub cluster: AppCluster,
    /// Where its objects go if they name no namespace.
    pub namespace: Option<Text>,
    /// That Namespace, if the app sets its labels or annotations without a manifest.
    pub managed_namespace: Option<Document>,
    /// Whether a sync deletes the objects that have left it.
    pub prunes: bool,
    /// Whether it syncs without being asked to.
    pub is_automatic: bool,
    /// Whether its objects are deleted along with its definition.
    pub deletes_with_app: bool,
    /// The ApplicationSet that makes it.
    pub set: Option<Node>,
    pub revision: Revision,
    /// Whether it is built from the tag or the commit that it tracks.
    is_built_from_pin: bool,
    /// Whether its sources of this repo track different revisions, so that a merge may reach any of them.
    tracks_several: bool,
    /// The version of its chart, if Flux takes up edits to the chart's files only when that changes.
    pub chart_version: Option<Text>,
    /// What identifies the release of a HelmRelease, in words. If that changes, Flux uninstalls it and installs it anew.
    pub release: Option<String>,
    /// How its sync differs from the edits of the merge, as the rest of a sentence that starts with its name.
    pub merge_caveat: Option<String>,
    /// Whether it keeps the base's chart or definition, or an app above it does, although the merge edits that.
    pub is_held_back: bool,
    /// Each `targetPath` of a HelmRelease that wins by Flux's manual, and loses by its code.
    pub contested_paths: Vec<Location>,
    /// The folders of this repo that it is built from, on the disk.
    pub folders: Vec<PathBuf>,
    /// Whether it applies whatever lies anywhere below those folders.
    pub scans_subfolders: bool,
    /// The texts that go into it, other than its definition.
    pub reads: Vec<Arc<Source>>,
    /// The Flux sources, ConfigMaps and Secrets that its definition names, each with its file.
    pub referenced: Vec<(PathBuf, Node)>,
    /// The sources that it leaves to muster's plugin. They are no part of what it builds.
    pub plugins: Vec<PluginSource>,
    /// The definitions of apps that it applies, by group, kind, namespace and name. Its own may be one.
    applied_definitions: HashSet<[String; 4]>,
    recipe: Recipe,
    built: OnceLock<AppBuild>,
}

/// The cluster that an app goes to. Two values that differ may still mean the same cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AppCluster {
    /// The controller's own cluster, known only by the folder that holds the root of its apps.
    Unnamed {
        root: String,
    },
    Named(String),
}

/// A source of an Application that names muster as its plugin.
pub struct PluginSource {
    pub folder: PathBuf,
    /// What Argo CD passes as `ARGOCD_APP_PARAMETERS`.
    pub parameters: Node,
}

#[derive(Default)]
pub struct AppBuild {
    /// What a sync applies. There is none if an error is certain.
    pub texts: Vec<Arc<Source>>,
    pub errors: Vec<BuildError>,
    /// Objects that a sync applies too, and that muster knows only in part, each with the reason.
    pub withheld: Vec<(Arc<Source>, BuildError)>,
    /// The objects that a sync neither applies nor prunes, by group, kind, namespace and name.
    skipped: HashSet<[String; 4]>,
    /// The texts that may have hooks, as they were before those that no good sync runs were dropped.
    with_hooks: Vec<Arc<Source>>,
    /// The jobs that mention the version of its chart, without and with the commit that Flux adds to that.
    versioned_jobs: Vec<[Document; 2]>,
}

/// What is known of a build before any program has run.
#[derive(Default)]
struct Recipe {
    parts: Vec<RecipePart>,
    errors: Vec<BuildError>,
    variables: Option<flux::PostBuild>,
    packaged: Option<merge::PackagedChart>,
    values: merge::GivenValues,
    /// Whether Flux adds each commit of this repo to the version of its chart.
    has_commit_in_version: bool,
    /// The folders of other repos that it reads, each with the place that names the repo.
    foreign_roots: Vec<(PathBuf, Location)>,
    /// The texts that its definition and its parts point into, which must live as long as the app.
    kept: Vec<Arc<[Arc<Source>]>>,
}

enum RecipePart {
    Files(Vec<Arc<Source>>),
    Kustomization(Arc<Kustomization>),
    Chart(ChartPart),
}

/// Whether a text may bear on which apps there are. It costs far less than parsing.
pub fn may_define(text: &str) -> bool {
    let has = |sign: &str| memchr::memmem::find(text.as_bytes(), sign.as_bytes()).is_some();
    let is_of_flux = || {
        has("toolkit.fluxcd.io/v")
            || has("source.extensions.fluxcd.io/v")
            || has("fluxcd.controlplane.io/v") && has("FluxInstance")
    };
    has("fluxcd.") && is_of_flux() || has("argoproj.io/v1alpha1") && has("Application") || has(argocd::BUILD_OPTIONS)
}

impl App {
    fn new(kind: AppKind, definition: Document, cluster: AppCluster) -> Self {
        Self {
            name: definition.root.name().into(),
            kind,
            definition,
            parent: None,
            defined_in: Vec::new(),
            cluster,
            namespace: None,
            managed_namespace: None,
            prunes: false,
            is_automatic: true,
            deletes_with_app: false,
            set: None,
            revision: Revision::Head,
            is_built_from_pin: false,
            tracks_several: false,
            chart_version: None,
            release: None,
            merge_caveat: None,
            is_held_back: false,
            contested_paths: Vec::new(),
            folders: Vec::new(),
            scans_subfolders: false,
            reads: Vec::new(),
            referenced: Vec::new(),
            plugins: Vec::new(),
            applied_definitions: HashSet::new(),
            recipe: Recipe::default(),
            built: OnceLock::new(),
        }
    }

    /// Stands for a definition that muster cannot follow.
    fn unbuilt(kind: AppKind, definition: Document, cluster: AppCluster, error: BuildError) -> Self {
        let mut app = Self::new(kind, definition, cluster);
        app.recipe.errors.push(error);
        app
    }

    /// Builds it the first time, and remembers the result.
    pub fn build(&self, repo: &Repo) -> &AppBuild {
        self.built.get_or_init(|| {
            let mut built = AppBuild { errors: self.recipe.errors.clone(), ..AppBuild::default() };
            for part in &self.recipe.parts {
                if let Err(error) = self.build_part(part, repo, &mut built) {
                    built.errors.push(error);
                }
            }
            built.with_hooks = built.texts.iter().filter(|text| text.text().contains("/hook")).cloned().collect();
            let finished = match self.kind.controller() {
                SyncController::ArgoCd => argocd::finish(self, &mut built),
                SyncController::Flux => flux::finish(self, &mut built, repo),
            };
            built.errors.extend(finished.err());
            if built.errors.iter().any(|error| error.is_certain) {
                built.texts.clear();
                built.withheld.clear();
            }
            for error in built.errors.iter_mut().chain(built.withheld.iter_mut().map(|(_, error)| error)) {
                error.move_out_of(&self.recipe.foreign_roots);
            }
            if !self.recipe.foreign_roots.is_empty() {
                built.texts =
                    built.texts.iter().map(|text| traced::diverted(text, &self.recipe.foreign_roots)).collect();
            }
            built
        })
    }

    /// The object that stands for it in Git: its ApplicationSet, or else its own definition.
    pub fn written(&self) -> &Node {
        self.set.as_ref().unwrap_or(&self.definition.root)
    }

    /// Whether it applies the definition of an app, or an ApplicationSet.
    pub fn applies(&self, definition: &Node) -> bool {
        self.applied_definitions.contains(&objects::identity(definition))
    }

    /// Whether something is wrong with it that shows before any build.
    pub fn has_errors(&self) -> bool {
        !self.recipe.errors.is_empty()
    }

    /// Whether it has been built with no error.
    pub fn is_built(&self) -> bool {
        self.built.get().is_some_and(|built| built.errors.is_empty())
    }

    /// Whether its build has objects that muster knows only in part.
    pub fn has_withheld(&self) -> bool {
        self.built.get().is_some_and(|built| !built.withheld.is_empty())
    }

    fn build_part(&self, part: &RecipePart, repo: &Repo, built: &mut AppBuild) -> Result<(), BuildError> {
        match part {
            RecipePart::Files(files) => built.texts.extend_from_slice(files),
            RecipePart::Kustomization(kustomization) => {
                // Flux fills in variables after kustomize has dropped the quotes and the comments.
                let files =
                    if self.recipe.variables.is_none() { kustomize::unchanged_files(kustomization) } else { None };
                match files {
                    Some(files) => built.texts.extend(files),
                    None => built.texts.push(kustomize::build(kustomization, repo.builder)?),
                }
            }
            RecipePart::Chart(part) => part.build(self, repo, built)?,
        }
        Ok(())
    }

    fn add(&mut self, part: RecipePart) {
        match &part {
            RecipePart::Files(files) => self.reads.extend_from_slice(files),
            RecipePart::Kustomization(kustomization) => {
                let own = |source: &&Arc<Source>| !Arc::ptr_eq(source, &self.definition.source);
                self.reads.extend(kustomization.sources().filter(own).cloned());
            }
            RecipePart::Chart(part) => self.reads.extend(part.chart.files().cloned()),
        }
        self.recipe.parts.push(part);
    }

    /// The place of a field of its definition.
    fn place(&self, field: &Node) -> Location {
        if field.span().is_none() { self.definition.headline() } else { self.definition.location(field) }
    }
}

impl fmt::Display for AppCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unnamed { root } => write!(f, "the cluster of {root}"),
            Self::Named(name) => f.write_str(name),
        }
    }
}
