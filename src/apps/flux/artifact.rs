//! What Flux gets of a source: a copy with no links, and without what is ignored.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::FluxScope;
use crate::apps::listing::slashed;
use crate::apps::reading::{AppReader, RepoCheckout};
use crate::apps::{App, Revision};
use crate::base::paths::without_dots;
use crate::base::source::Location;
use crate::input::BuildError;
use crate::yaml::Node;

/// What Flux leaves out of a source that has no rule of its own.
const USUALLY_IGNORED: &str = ".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml *.jpg *.jpeg *.gif *.png *.wmv *.flv \
    *.tar.gz *.zip";

pub struct Artifact {
    pub checkout: RepoCheckout,
    /// The app's path, from the root of the repo.
    pub path: String,
    /// The last rule that matches a file, or a folder above it, decides.
    rules: Vec<Gitignore>,
    /// If there are any, it has only these folders.
    folders: Vec<PathBuf>,
    /// Whether an ArtifactGenerator put it together, so that a path may lead elsewhere than in the repo.
    is_generated: bool,
}

impl Artifact {
    /// The source that a `sourceRef` names. One that no file defines was made when Flux was set up, for this repo.
    pub(super) fn of(
        scope: &FluxScope,
        reference: &Node,
        path: &str,
        app: &mut App,
        reading: &mut AppReader,
    ) -> Result<Self, BuildError> {
        let named_at = app.place(&reference["name"]);
        let (kind, name) = (reference.kind(), reference["name"].str());
        let spec = scope.find(reference).map_or(const { &Node::NULL }, |source| &source.root["spec"]);
        if let Some((source, path, folders)) = copied_from(spec, path) {
            let whole = Self::of(scope, source, &path, app, reading)?;
            return Ok(Self { folders, is_generated: true, ..whole });
        }
        if kind != "GitRepository" {
            let cause = format!("it comes from the {kind} `{name}`, which muster does not read");
            return Err(BuildError::unknown(named_at, cause, "run muster in the repo that its files come from"));
        }
        let checkout = if spec.exists() {
            checkout(spec, path, named_at, app, reading)?
        } else if name == "flux-system" || reading.repo.root.join(path.trim_start_matches('/')).exists() {
            reading.here(named_at)
        } else {
            return Err(scope.undefined(reference, app));
        };
        let folders = spec["sparseCheckout"].items().iter().map(|folder| inside(folder.str())).collect();
        Ok(Self {
            rules: rules(&checkout, spec["ignore"].str(), reading)?,
            checkout,
            path: path.into(),
            folders,
            is_generated: false,
        })
    }

    pub fn has(&self, file: &Path) -> bool {
        self.absence(file).is_none()
    }

    /// The error of a build that needs a file which is not in it.
    pub fn require(&self, file: &Path, named_at: impl FnOnce() -> Location) -> Result<(), BuildError> {
        let Some((reason, help)) = self.absence(file) else { return Ok(()) };
        let cause = format!("Flux never gets {}, since {reason}", self.checkout.shown(&without_dots(file)));
        Err(BuildError { is_certain: !self.is_generated, ..BuildError::certain(named_at(), cause, help) })
    }

    /// Why the artifact does not have a file, and what to do about that.
    fn absence(&self, file: &Path) -> Option<(&'static str, &'static str)> {
        let (file, root) = (without_dots(file), without_dots(&self.checkout.root));
        let inner = file.strip_prefix(&root).ok().filter(|inner| !inner.has_root())?;
        let matches = self.rules.iter().rev().map(|rule| rule.matched_path_or_any_parents(inner, false));
        if inner.ancestors().any(|path| !path.as_os_str().is_empty() && root.join(path).is_symlink()) {
            Some(("it leaves out symbolic links", "name the file that the link leads to"))
        } else if !self.folders.is_empty() && !self.folders.iter().any(|folder| inner.starts_with(folder)) {
            Some(("its source has only other folders", "add its folder to the source"))
        } else if matches.into_iter().find(|found| !found.is_none()).is_some_and(|found| found.is_ignore()) {
            Some(("its source ignores it", "change .sourceignore, or `ignore` in the GitRepository"))
        } else {
            None
        }
    }
}

fn inside(path: &str) -> PathBuf {
    without_dots(path.trim_start_matches('/').as_ref())
}

fn checkout(
    spec: &Node,
    path: &str,
    named_at: Location,
    app: &mut App,
    reading: &AppReader,
) -> Result<RepoCheckout, BuildError> {
    let given = |field: &str| spec["ref"][field].non_empty().and_then(Node::scalar_text).map(String::from);
    let revision = (given("commit").map(Revision::Pinned))
        .or_else(|| given("name").map(|name| Revision::of(&name)))
        .or_else(|| given("semver").or_else(|| given("tag")).map(Revision::Pinned))
        .unwrap_or_else(|| given("branch").map_or(Revision::Head, Revision::Branch));
    let checkout = reading.checkout(spec["url"].str(), &revision, path, named_at)?;
    app.is_automatic &= !spec["suspend"].is_true();
    if checkout.is_here {
        app.revision = revision;
    }
    let is_included = |it: &Node| inside(path).starts_with(inside(it["toPath"].or(&it["repository"]["name"]).str()));
    if spec["include"].items().iter().any(is_included) {
        let cause = "it comes from a repo that its GitRepository includes";
        return Err(BuildError::unknown(checkout.named_at, cause, "run muster in that repo"));
    }
    Ok(checkout)
}

/// Follows an ArtifactGenerator that copies whole folders of one repo and keeps their layout. Returns the reference to that
/// repo, where `path` lies in it, and the folders.
fn copied_from<'a>(artifact: &'a Node, path: &str) -> Option<(&'a Node, String, Vec<PathBuf>)> {
    let (mut origin, mut folders) = (None, Vec::new());
    for copy in artifact["copy"].items() {
        let (alias, from) = copy["from"].str().strip_prefix('@')?.strip_suffix("**")?.split_once('/')?;
        let (from, to) = (inside(from), inside(copy["to"].str().strip_prefix("@artifact")?));
        let top = from.ancestors().nth(to.iter().count()).filter(|top| top.join(&to) == from)?.to_owned();
        if copy.entries().len() > 2 || *origin.get_or_insert((alias, top.clone())) != (alias, top) {
            return None;
        }
        folders.push(from);
    }
    let (alias, top) = origin?;
    let source =
        artifact["sources"].items().iter().find(|it| it["alias"].str() == alias && it.kind() == "GitRepository")?;
    Some((source, slashed(&top.join(inside(path))), folders))
}

fn rules(checkout: &RepoCheckout, own: &str, reading: &mut AppReader) -> Result<Vec<Gitignore>, BuildError> {
    let is_rule = |line: &&str| !line.starts_with('#') && !line.trim().is_empty();
    let mut lines = Vec::new();
    for file in &reading.listing(checkout).ignore_files {
        let path = checkout.root.join(file);
        checkout.bring(&path)?;
        let Ok(text) = reading.repo.files.read(&path) else { continue };
        let folder = file.trim_end_matches(".sourceignore");
        for line in text.text().lines().filter(is_rule) {
            let (sign, pattern) = line.strip_prefix('!').map_or(("", line), |pattern| ("!", pattern));
            let depth = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
            lines.push(format!("{sign}/{folder}{depth}{}", pattern.trim_start_matches('/')));
        }
    }
    lines.extend(own.lines().filter(is_rule).map(String::from));
    if lines.is_empty() {
        lines.extend(USUALLY_IGNORED.split(' ').map(String::from));
    }
    // Rules in a row with the same sign decide alike, and so can share a matcher.
    let matcher = |run: &[String]| {
        let mut builder = GitignoreBuilder::new("");
        run.iter().for_each(|line| drop(builder.add_line(None, line)));
        builder.build().ok()
    };
    Ok(lines.chunk_by(|left, right| left.starts_with('!') == right.starts_with('!')).filter_map(matcher).collect())
}
