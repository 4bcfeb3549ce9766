//! Finding every app, from the [seeds](super::seeds) down: each parent is built, and the apps that it applies are read in turn.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::flux::{self, Store};
use super::listing::files_under;
use super::objects::documents_of;
use super::reading::AppReader;
use super::seeds::{self, Seed, SeedForm};
use super::{App, AppCluster, AppKind, Repo, argocd, may_define, names, objects, sets, slips};
use crate::base::limits;
use crate::base::paths::absolute;
use crate::base::source::Source;
use crate::input::{BuildError, Files, traced};
use crate::k8s::document::Document;
use crate::yaml::{self, Node, Text, map};

/// `paths` are the files of the whole repo that [`may_define`] picks. A parent comes before its children.
pub fn find(repo: &Repo, paths: &[PathBuf]) -> Vec<App> {
    if paths.is_empty() {
        return Vec::new();
    }
    let (seeds, reading) = seeds::gather(repo, paths);
    let defines = |seed: &Seed, kind| seed.written.iter().any(|it| AppKind::of(&it.root) == Some(kind));
    let mut search = AppSearch {
        has_flux_tree: seeds.iter().any(|seed| defines(seed, AppKind::Kustomization)),
        reading,
        found: Vec::new(),
        waiting: Vec::new(),
        seen: HashSet::new(),
        store: Store::default(),
        claims: HashMap::new(),
        remembered_folders: HashSet::new(),
        without_file: HashSet::new(),
        dropped: Vec::new(),
        held_back: HashSet::new(),
    };
    let numbered: Vec<_> = seeds.iter().enumerate().collect();
    // The outer seeds are read together. The inner ones follow a folder at a time, unless an app has claimed them by then.
    for batch in numbered.chunk_by(|(_, a), (_, b)| !b.is_inner || a.is_inner && a.folder() == b.folder()) {
        let unclaimed: Vec<_> = batch.iter().filter(|(_, seed)| search.claimants(seed).next().is_none()).collect();
        unclaimed.into_iter().for_each(|(at, seed)| search.add_root(*at, seed));
        search.read_waiting();
    }
    search.read_dropped();
    // A seed that a later tree turns out to apply is no root.
    let mut is_root = vec![true; seeds.len()];
    for (at, seed) in numbered.iter().rev() {
        is_root[*at] = !search.claimants(seed).any(|other| other != *at && is_root[other]) && !search.has_moved(seed);
    }
    let (mut apps, mut positions) = (Vec::new(), Vec::new());
    for FoundApp { mut app, seed, .. } in search.found {
        positions.push(apps.len());
        if is_root[seed] {
            app.parent = app.parent.map(|parent| positions[parent]);
            apps.push(app);
        }
    }
    names::make_unique(&mut apps);
    apps
}

struct AppSearch<'a> {
    reading: AppReader<'a>,
    /// Whether the repo says which folders Flux applies. A HelmRelease that lies elsewhere is then applied by nobody.
    has_flux_tree: bool,
    found: Vec<FoundApp>,
    waiting: Vec<PendingDefinition>,
    /// The definitions met so far, by seed, cluster, kind, namespace and name. An app may apply its own again.
    seen: HashSet<(usize, AppCluster, AppKind, Text, Text)>,
    store: Store,
    /// The seeds whose apps read each file, or apply the definitions in each folder.
    claims: HashMap<PathBuf, Vec<usize>>,
    /// The folders whose sources and values are in `store`.
    remembered_folders: HashSet<PathBuf>,
    /// The definitions whose files a merge removes, and that a parent which it does not reach goes on applying.
    without_file: HashSet<[String; 4]>,
    /// The definitions that a merge takes out of a parent which it does not reach, with the position of that parent.
    dropped: Vec<(usize, Vec<Document>)>,
    /// The definitions that a merge edits or removes in such a parent, by its position and their kind and name.
    held_back: HashSet<(usize, Text, Text)>,
}

struct FoundApp {
    app: App,
    seed: usize,
    /// Whether it has been built, and the definitions that it applies are known.
    is_expanded: bool,
}

struct PendingDefinition {
    document: Document,
    kind: AppKind,
    seed: usize,
    parent: Option<usize>,
    /// The cluster that it is applied to.
    host: AppCluster,
}

impl AppSearch<'_> {
    /// The seeds whose apps read this one's file, or apply a folder above it.
    fn claimants(&self, seed: &Seed) -> impl Iterator<Item = usize> {
        let name = absolute(&self.reading.repo.files.name(&seed.head));
        let claimants: Vec<_> = name.ancestors().filter_map(|path| self.claims.get(path)).flatten().copied().collect();
        claimants.into_iter()
    }

    /// Whether the seed is only the new place of definitions that a parent still applies from the old one.
    fn has_moved(&self, seed: &Seed) -> bool {
        let mut definitions = definitions_among(&seed.written).peekable();
        !self.without_file.is_empty()
            && definitions.peek().is_some()
            && definitions.all(|definition| self.without_file.contains(&objects::identity(definition)))
    }

    fn add_root(&mut self, at: usize, seed: &Seed) {
        let host = seed.cluster(self.reading.repo);
        let has_flux_tree = self.has_flux_tree;
        let is_stray = |it: &Document| has_flux_tree && AppKind::of(&it.root) == Some(AppKind::HelmRelease);
        let starts_tree = |it: &Document| AppKind::of(&it.root).is_some() && !is_stray(it);
        let mut documents = match &seed.form {
            SeedForm::Kustomization(_) if !seed.written.iter().any(starts_tree) => seed.written.clone(),
            _ => seed.objects(&mut self.reading),
        };
        documents.retain(|it| !is_stray(it));
        if let SeedForm::File(text) = &seed.form {
            self.found.extend(unreadable(text, &host).map(|app| FoundApp { app, seed: at, is_expanded: true }));
            let has_references = documents.iter().any(|it| flux::references(&it.root).next().is_some());
            if has_references && self.remembered_folders.insert(seed.folder().into()) {
                self.remember_folder(seed.folder(), &host);
            }
        }
        self.enqueue(documents, at, None, &host);
    }

    /// Remembers the sources and values beside a definition that is applied by hand, since they are applied with it.
    fn remember_folder(&mut self, folder: &Path, host: &AppCluster) {
        let is_yaml = |path: &&PathBuf| path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
        // A seed's path is absolute, and reports name files from the current folder.
        let root = self.reading.repo.root;
        let folder = folder.strip_prefix(absolute(root)).map_or_else(|_| folder.into(), |inside| root.join(inside));
        let paths = files_under(&folder, false, self.reading.repo.files);
        let texts: Vec<_> =
            paths.iter().filter(is_yaml).filter_map(|path| self.reading.repo.files.read(path).ok()).collect();
        documents_of(&texts).iter().for_each(|document| self.store.add(host, document));
    }

    fn enqueue(&mut self, documents: Vec<Document>, seed: usize, parent: Option<usize>, host: &AppCluster) {
        for mut document in documents.into_iter().flat_map(flux::unfolded) {
            let inherited = parent.and_then(|parent| self.found[parent].app.namespace.as_ref());
            if let Some(namespace) = inherited {
                document.root["metadata"].set_default("namespace", namespace);
            }
            self.store.add(host, &document);
            let above = std::iter::successors(parent, |&at| self.found[at].app.parent).map(|at| &self.found[at].app);
            self.store.note_owners(host, &document.root, above.map(|app| app.written().title()));
            let Some(kind) = AppKind::of(&document.root) else { continue };
            if let Some(parent) = parent {
                self.found[parent].app.applied_definitions.insert(objects::identity(&document.root));
            }
            if self.is_of_ancestor(&document, parent) {
                continue;
            }
            let key = |namespace: &str| (seed, host.clone(), kind, namespace.into(), document.root.name().into());
            if !self.seen.contains(&key("")) && self.seen.insert(key(document.root.namespace())) {
                self.waiting.push(PendingDefinition { document, kind, seed, parent, host: host.clone() });
            }
        }
    }

    /// Whether a definition is the one that `parent`, or an app above it, was read from. An app that applies itself may
    /// call its own cluster by a name.
    fn is_of_ancestor(&self, document: &Document, parent: Option<usize>) -> bool {
        let (root, place) = (&document.root, document.headline());
        std::iter::successors(parent, |&at| self.found[at].app.parent).any(|at| {
            let app = &self.found[at].app;
            let own = app.written();
            (own.kind(), own.name()) == (root.kind(), root.name())
                && ["", root.namespace()].contains(&own.namespace())
                && app.defined_in.first().is_some_and(|file| file.as_path() == place.traced().source.path())
        })
    }

    /// Reads the waiting definitions and their descendants. One waits while another app may still apply what it refers to.
    fn read_waiting(&mut self) {
        while !self.waiting.is_empty() {
            let lacks = |it: &PendingDefinition| self.store.lacking(&it.host, &it.document.root).next().is_some();
            let (mut ready, mut waiting): (Vec<_>, Vec<_>) =
                std::mem::take(&mut self.waiting).into_iter().partition(|it| !lacks(it));
            if ready.is_empty() {
                let lacking = waiting.iter().flat_map(|it| self.store.lacking(&it.host, &it.document.root));
                let names: HashSet<_> = lacking.map(|reference| Text::from(reference["name"].str())).collect();
                let providers = self.unexpanded(|text| {
                    flux::may_hold_values(text) && names.iter().any(|name| text.contains(name.as_str()))
                });
                if !providers.is_empty() {
                    self.waiting = waiting;
                    self.expand(&providers);
                    continue;
                }
                // What lacks only its source can be built, and may bring the values that the others lack.
                let rank = |it: &PendingDefinition| {
                    let mut lacking = self.store.lacking(&it.host, &it.document.root);
                    let lacks_values = lacking.any(|reference| flux::may_hold_values(reference.kind()));
                    (lacks_values, it.kind == AppKind::HelmRelease, it.document.root["spec"]["dependsOn"].exists())
                };
                let first = waiting.iter().map(rank).min();
                (ready, waiting) = waiting.into_iter().partition(|it| Some(rank(it)) == first);
            }
            self.waiting = waiting;
            let has_definitions = |app: &App| app.reads.iter().any(|text| may_define(text.text()));
            let start = self.found.len();
            ready.into_iter().for_each(|definition| self.read(definition));
            let is_parent = |at: &usize| {
                let app = &self.found[*at].app;
                has_definitions(app)
                    || self.reading.repo.base_apps.unreached(app).is_some_and(|(old, _)| has_definitions(old))
            };
            self.expand(&(start..self.found.len()).filter(is_parent).collect::<Vec<_>>());
        }
    }

    /// Reads the definitions that stay with a parent only because the merge does not reach it. They come last, since
    /// another parent may have taken one over, and then gives it its new `spec`.
    fn read_dropped(&mut self) {
        while let Some((at, documents)) = self.dropped.pop() {
            let FoundApp { app, seed, .. } = &self.found[at];
            let (seed, host, namespace) = (*seed, app.cluster.clone(), app.namespace.clone());
            let parent = objects::identity(&app.definition.root);
            for mut document in documents {
                if let Some(namespace) = &namespace {
                    document.root["metadata"].set_default("namespace", namespace);
                }
                let identity = objects::identity(&document.root);
                let has_taken_over = |FoundApp { app: other, .. }: &FoundApp| {
                    other.applied_definitions.contains(&identity)
                        && other.cluster == host
                        && objects::identity(&other.definition.root) != parent
                };
                if self.found.iter().any(has_taken_over) {
                    self.found[at].app.applied_definitions.insert(identity);
                } else {
                    self.enqueue(vec![document], seed, Some(at), &host);
                }
            }
            self.read_waiting();
        }
    }

    /// The version of an app whose objects are on the cluster after the merge.
    fn as_synced<'s>(&'s self, app: &'s App) -> &'s App {
        self.reading.repo.base_apps.unreached(app).map_or(app, |(old, _)| old)
    }

    /// The apps that have not been built yet, and that read a wanted text.
    fn unexpanded(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<usize> {
        let is_picked =
            |found: &FoundApp| !found.is_expanded && found.app.reads.iter().any(|text| is_wanted(text.text()));
        (0..self.found.len()).filter(|at| is_picked(&self.found[*at])).collect()
    }

    fn read(&mut self, PendingDefinition { document, kind, seed, parent, host }: PendingDefinition) {
        let file = document.headline().traced().source.path().to_owned();
        let mut defined_in = parent.map(|parent| self.found[parent].app.defined_in.clone()).unwrap_or_default();
        defined_in.insert(0, file);
        let is_held_back = parent.is_some_and(|at| {
            let key = (at, document.root.kind().into(), document.root.name().into());
            self.found[at].app.is_held_back || self.held_back.contains(&key)
        });
        let is_runaway = self.found.len() >= limits::APPS || defined_in.len() > limits::APP_NESTING;
        let apps = match kind {
            _ if is_runaway => {
                let cause = "the apps are over muster's limit, in number or in depth";
                let error =
                    BuildError::unknown(document.headline(), cause, "see whether an app makes copies of itself");
                vec![App::unbuilt(kind, document, host, error)]
            }
            AppKind::Application => {
                vec![self.reading.at_pins(|reading| argocd::read(document.clone(), &host, reading))]
            }
            AppKind::ApplicationSet => sets::read(&document, &host, &defined_in, &mut self.reading),
            AppKind::Kustomization | AppKind::HelmRelease => {
                let applier = parent.map(|parent| self.as_synced(&self.found[parent].app));
                let unknown = applier.and_then(|applier| flux::unknown_variable(applier, &document));
                match unknown {
                    Some(error) => vec![App::unbuilt(kind, document, host, error)],
                    None => vec![
                        self.reading.at_pins(|reading| flux::read(document.clone(), kind, &host, &self.store, reading)),
                    ],
                }
            }
        };
        for mut app in apps {
            app.recipe.errors.extend(slips::first_in(&app.definition));
            let foreign_roots = &app.recipe.foreign_roots;
            for text in
                app.reads.iter_mut().filter(|text| foreign_roots.iter().any(|(root, _)| text.path().starts_with(root)))
            {
                *text = traced::diverted(text, foreign_roots);
            }
            (app.parent, app.defined_in) = (parent, defined_in.clone());
            app.is_held_back |= is_held_back;
            if let Files::Commit(base) = self.reading.repo.files
                && flux::is_uninstalled(&app, base, self.reading.repo.root)
            {
                app.deletes_with_app = false;
            }
            self.found.push(FoundApp { app, seed, is_expanded: false });
        }
    }

    /// Builds apps, to learn what they apply.
    fn expand(&mut self, positions: &[usize]) {
        let (repo, found) = (self.reading.repo, &self.found);
        let all: Vec<_> = positions.par_iter().map(|at| applied_by(&found[*at].app, repo)).collect();
        for (&at, mut documents) in positions.iter().zip(all) {
            self.found[at].is_expanded = true;
            let FoundApp { app, seed, .. } = &self.found[at];
            let (built, seed, host) = (app.build(repo), *seed, app.cluster.clone());
            // If only muster cannot build it, its files stay unclaimed, so that the definitions in them count as roots.
            if !documents.is_empty() || built.errors.iter().all(|error| error.is_certain) {
                let has_children = documents.iter().any(|it| AppKind::of(&it.root).is_some());
                let folders = if has_children { &app.folders[..] } else { &[] };
                let folders = folders.iter().filter(|folder| absolute(folder) != absolute(repo.root));
                let files = app.reads.iter().map(|text| text.path().to_owned());
                for path in files.chain(folders.map(|folder| repo.files.name(folder))) {
                    self.claims.entry(absolute(&path)).or_default().push(seed);
                }
            }
            if let Some((old, obstacle)) = repo.base_apps.unreached(app) {
                let edited = std::mem::replace(&mut documents, applied_by(old, repo));
                let gone = documents.iter().filter(|it| !it.headline().traced().source.path().exists());
                self.without_file.extend(gone.map(|document| objects::identity(&document.root)));
                if definitions_among(&edited).ne(definitions_among(&documents)) {
                    self.found[at].app.merge_caveat =
                        Some(format!("{obstacle}, so the edits to the apps that it defines are not applied"));
                }
                let kept: HashMap<_, _> = definitions_among(&edited).map(|it| (objects::identity(it), it)).collect();
                let held_back = definitions_among(&documents).filter(|it| kept.get(&objects::identity(it)) != Some(it));
                self.held_back.extend(held_back.map(|it| (at, it.kind().into(), it.name().into())));
                let is_dropped = |it: &mut Document| {
                    AppKind::of(&it.root).is_some() && !kept.contains_key(&objects::identity(&it.root))
                };
                self.dropped.push((at, documents.extract_if(.., is_dropped).collect()));
            }
            self.enqueue(documents, seed, Some(at), &host);
        }
    }
}

/// Every object that a sync of the app applies, with those that muster knows only in part.
fn applied_by(app: &App, repo: &Repo) -> Vec<Document> {
    let built = app.build(repo);
    documents_of(built.texts.iter().chain(built.withheld.iter().map(|(text, _)| text)))
}

fn definitions_among(documents: &[Document]) -> impl Iterator<Item = &Node> {
    documents.iter().map(|document| &document.root).filter(|root| AppKind::of(root).is_some())
}

/// An app for a definition that does not parse, so that a plan does not take it for removed.
fn unreadable(text: &Arc<Source>, host: &AppCluster) -> Option<App> {
    let error = objects::documents(text).err()?;
    let (kind, mut root) = yaml::headers(text.text()).flatten().find_map(|header| {
        let root = map! { "apiVersion" => header.api_version, "kind" => header.kind };
        Some((AppKind::of(&root)?, root))
    })?;
    let name = text.text().lines().find_map(|line| line.strip_prefix("  name:")).unwrap_or("unreadable");
    root["metadata"].set("name", name.trim().trim_matches(['"', '\'']));
    // It may be a template, which some script fills in before it is applied.
    let is_certain = !text.text().contains("{{") && !text.text().contains("{%") && !text.text().contains("${");
    let mut app =
        App::unbuilt(kind, Document { source: text.clone(), root }, host.clone(), BuildError { is_certain, ..error });
    app.defined_in.push(text.path().into());
    Some(app)
}
