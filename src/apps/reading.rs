//! What the apps of one repo share while they are read.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::addresses::Addresses;
use super::listing::{FileListing, slashed};
use super::{App, Repo, Revision};
use crate::base::paths::without_dots;
use crate::base::source::{Location, Source, io_cause};
use crate::config;
use crate::input::helm::{CHART_FILE, Chart};
use crate::input::{BuildError, RemoteSource, RepoCopy, kustomize, lies_in_repo_of};
use crate::yaml::Node;

pub struct AppReader<'a> {
    pub repo: &'a Repo<'a>,
    pub addresses: Addresses,
    pub kustomizations: kustomize::KustomizationReader<'a>,
    /// What Argo CD passes to kustomize, if its settings are in the repo.
    pub build_options: Option<String>,
    pub follows_pins: bool,
    pub charts: HashMap<PathBuf, Result<Chart, BuildError>>,
    pub listings: HashMap<PathBuf, Rc<FileListing>>,
}

/// This repo as it is being read, or a copy of another repo or revision.
#[derive(Clone)]
pub struct RepoCheckout {
    pub root: PathBuf,
    pub is_here: bool,
    /// Where an app names it.
    pub named_at: Location,
    /// A copy has on the disk only what has been [brought](Self::bring).
    copy: Option<Arc<RepoCopy>>,
}

impl AppReader<'_> {
    /// The repo at `url`, of which an app reads `path`.
    pub fn checkout(
        &self,
        url: &str,
        revision: &Revision,
        path: &str,
        named_at: Location,
    ) -> Result<RepoCheckout, BuildError> {
        let copy = if self.addresses.is_here(url, self.repo.root, path) {
            let Some(pinned) = self.pin(revision) else { return Ok(self.here(named_at)) };
            pinned
        } else {
            let remote = RemoteSource::Git { url: url.into(), revision: revision.name().into() };
            self.repo.builder.fetcher.repo(&remote, &named_at).map_err(|error| BuildError {
                help: format!("{}; if it is this repo, list it under `repo-urls` in muster.toml", error.help),
                ..error
            })?
        };
        Ok(RepoCheckout { root: copy.root.clone(), is_here: false, named_at, copy: Some(copy) })
    }

    pub fn here(&self, named_at: Location) -> RepoCheckout {
        RepoCheckout { root: self.repo.root.into(), is_here: true, named_at, copy: None }
    }

    fn pin(&self, revision: &Revision) -> Option<Arc<RepoCopy>> {
        if self.follows_pins && *revision != Revision::Head {
            self.repo.builder.pins.get(revision.name())
        } else {
            None
        }
    }

    /// Reads an app from the tags or commits that it tracks, if any. Its files in the work tree still count as its own.
    pub fn at_pins(&mut self, read: impl Fn(&mut Self) -> App) -> App {
        let current = read(self);
        // muster can plan a plugin source only from the work tree.
        if !self.repo.follows_pins || !current.plugins.is_empty() || !current.has_pin(self.repo) {
            return current;
        }
        self.follows_pins = true;
        let mut pinned = read(self);
        self.follows_pins = false;
        pinned.reads.extend(current.reads);
        pinned.folders = current.folders;
        if self.repo.builder.pins.get(current.revision.name()).is_some() {
            (pinned.revision, pinned.is_built_from_pin) = (Revision::Head, true);
        }
        pinned
    }

    pub fn listing(&mut self, checkout: &RepoCheckout) -> Rc<FileListing> {
        let list = || match &checkout.copy {
            Some(copy) => FileListing::new(copy.files().map(slashed).collect()),
            None => FileListing::of(&checkout.root, self.repo.files),
        };
        self.listings.entry(checkout.root.clone()).or_insert_with(|| list().into()).clone()
    }

    pub fn file(&self, path: &Path, checkout: &RepoCheckout, named_at: &Location) -> Result<Arc<Source>, BuildError> {
        if checkout.has(path)? && !lies_in_repo_of(path, &checkout.root) {
            return Err(leaves_repo(named_at));
        }
        self.repo.files.read(path).map_err(|error| BuildError {
            is_certain: !path.exists(),
            ..BuildError::certain(
                named_at.clone(),
                format!("cannot read {}: {}", checkout.shown(path), error.cause()),
                error.fix(),
            )
        })
    }

    /// The chart in a folder, or in an archive of the repo.
    pub fn chart(&mut self, path: &Path, named_at: &Location) -> Result<Chart, BuildError> {
        if path.is_file() {
            let archive = fs::read(path).map_err(|error| {
                BuildError::unknown(
                    named_at.clone(),
                    format!("cannot read this chart: {}", io_cause(&error)),
                    "check its permissions",
                )
            })?;
            return Chart::unpack(&archive, named_at);
        }
        if !path.join(CHART_FILE).exists() {
            return Err(BuildError::certain(
                named_at.clone(),
                "this folder has no Chart.yaml",
                "name the chart's folder",
            ));
        }
        let declared = config::ChartSource { folder: path.into(), ..config::ChartSource::default() };
        self.charts.entry(path.into()).or_insert_with(|| Chart::read(&declared, self.repo.files)).clone()
    }

    pub fn remote_chart(&self, remote: &RemoteSource, named_at: &Location) -> Result<Chart, BuildError> {
        Chart::unpack(&self.repo.builder.fetcher.file(remote, named_at)?, named_at)
    }
}

impl App {
    fn has_pin(&self, repo: &Repo) -> bool {
        let others =
            self.definition.root["spec"]["sources"].items().iter().map(|source| source["targetRevision"].str());
        let mut names =
            others.chain([self.revision.name()]).filter(|name| !matches!(*name, "" | "HEAD" | "main" | "master"));
        names.any(|name| repo.builder.pins.get(name).is_some())
    }
}

impl RepoCheckout {
    /// Where `written` leads from the folder `from`. A path that starts with `/` starts at the root.
    pub fn path(&self, from: &Path, written: &str, named_at: &Location) -> Result<PathBuf, BuildError> {
        let from = from.strip_prefix(&self.root).unwrap_or(Path::new(""));
        let inside = without_dots(
            &written.strip_prefix('/').map_or_else(|| from.join(written), |rest| rest.trim_start_matches('/').into()),
        );
        if inside.starts_with("..") {
            return Err(leaves_repo(named_at));
        }
        let path = self.root.join(inside);
        self.bring(&path)?;
        Ok(path)
    }

    /// Makes sure that a file or folder is on the disk if the repo has it, with all that it is built from.
    pub fn bring(&self, path: &Path) -> Result<(), BuildError> {
        self.copy.as_ref().map_or(Ok(()), |copy| copy.bring(&without_dots(path), &self.named_at))
    }

    /// The same for the components and patches that an app's `options` add to the kustomization in `folder`.
    pub fn bring_for_edits(&self, folder: &Path, options: &Node) -> Result<(), BuildError> {
        let patches = options["patches"].items().iter().map(|patch| &patch["path"]);
        options["components"].items().iter().chain(patches).try_for_each(|path| self.bring(&folder.join(path.str())))
    }

    pub fn has(&self, path: &Path) -> Result<bool, BuildError> {
        self.bring(path)?;
        Ok(path.exists())
    }

    /// The folder or archive that an app is built from. It is an error if that is missing.
    pub fn source(&self, written: &str, named_at: &Location, app: &mut App) -> Result<PathBuf, BuildError> {
        let path = self.path(&self.root, written, named_at)?;
        self.note_if_foreign(app);
        if self.is_here {
            app.folders.push(path.clone());
        }
        if !path.exists() {
            let cause = format!("the repo has no `{written}`");
            let error = BuildError::certain(named_at.clone(), cause, "correct the path; Git keeps no empty folder");
            // Another revision may have it.
            let follows_work_tree = match &app.revision {
                Revision::Head => true,
                Revision::Branch(name) => ["main", "master"].contains(&name.as_str()),
                Revision::Pinned(_) => false,
            };
            return Err(BuildError { is_certain: follows_work_tree || !self.is_here, ..error });
        }
        if lies_in_repo_of(&path, &self.root) { Ok(path) } else { Err(leaves_repo(named_at)) }
    }

    /// The files of another repo cannot be edited here, so findings in them move to the line that names that repo.
    pub fn note_if_foreign(&self, app: &mut App) {
        if !self.is_here {
            app.recipe.foreign_roots.push((self.root.clone(), self.named_at.clone()));
        }
    }

    pub fn shown(&self, path: &Path) -> String {
        slashed(path.strip_prefix(&self.root).unwrap_or(path))
    }
}

fn leaves_repo(named_at: &Location) -> BuildError {
    BuildError::certain(named_at.clone(), "this leads out of the repo", "name something in the repo")
}
