//! Finding the commit that a merge starts from, and copying it to a scratch folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;

use super::base::ends_in;
use super::commit::{Commit, EntryKind, GitRepo, TreeEntry};
use super::git::Git;
use super::program::private_folder;
use super::selection::{has_manifest_extension, is_named_like_a_manifest};
use super::{Base, helm, kustomize, tracked};
use crate::base::diagnostic::Failure;
use crate::base::paths::without_dots;
use crate::base::source::{io_cause, read_text};

/// What `--base` names.
pub struct BaseCommit {
    pub reference: String,
    repo: GitRepo,
    id: String,
    is_merge_base: bool,
    branch: Option<String>,
}

impl BaseCommit {
    /// The commit at which the work tree left `reference`, or else that of `reference` itself.
    pub fn find(reference: &str) -> Result<Self, Failure> {
        let (git, tip) = (Git::new(Path::new(".")), format!("{reference}^{{commit}}"));
        let ancestor = git.start(["merge-base", "--end-of-options", &tip, "HEAD"]);
        let full_name = git.start(["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", reference]);
        let (repo, ancestor, full_name) = (GitRepo::here(), ancestor.line(), full_name.line());
        let (repo, is_merge_base) = (repo.map_err(no_repo)?, ancestor.is_ok());
        let id = ancestor.or_else(|_| git.line(["rev-parse", "--verify", "--quiet", "--end-of-options", &tip]));
        let id = id.map_err(|_| unknown(reference, &git))?;
        let branch = full_name.ok().and_then(|full_name| branch_named(reference, &full_name));
        Ok(Self { reference: reference.into(), repo, id, is_merge_base, branch })
    }

    /// `also` names files that a run reads whatever they are called, such as files of variables.
    pub fn check_out(&self, also: &dyn Fn(&Path) -> bool) -> Result<Base, Failure> {
        let no_room = |error: io::Error| {
            Failure::new(format!("cannot make a scratch folder: {}", io_cause(&error)), "set TMPDIR")
        };
        let scratch = private_folder().map_err(no_room)?;
        let base = Base {
            reference: self.reference.clone(),
            commit: self.id.clone(),
            is_merge_base: self.is_merge_base,
            branch: self.branch.clone(),
            work_tree: self.repo.work_tree.clone(),
            files: scratch.path().join("files"),
            scratch,
        };
        // An empty `.git` ends the search for ignore files where the real one does.
        fs::create_dir_all(base.empty_folder()).map_err(no_room)?;
        let commit = Commit::open(self.repo.clone(), &self.id, base.scratch.path());
        commit.and_then(|commit| base.copy(&commit, also)).map_err(|cause| {
            Failure::new(format!("cannot read `{}` from Git: {cause}", self.reference), "fetch it again")
        })?;
        Ok(base)
    }
}

impl Base {
    /// Copies the files that a run may read. Sizes play no part, since asking for one makes a partial clone fetch the file.
    fn copy(&self, commit: &Commit, also: &dyn Fn(&Path) -> bool) -> Result<(), String> {
        let prefix = &commit.repo.prefix;
        let (top, today, linked) = (self.files.join(prefix), self.work_tree.join(prefix), commit.link_targets()?);
        // What a link leads to is copied whatever it is called.
        let is_linked = |path: &Path| path.ancestors().any(|own| linked.contains(own));
        let (first, mut rest) = split_by_name(&commit.entries, &|path| is_linked(path) || also(&today.join(path)));
        commit.write(&first, &self.files)?;

        // Whether a run needs any other file shows only in the text of those.
        let texts = || first.par_iter().filter(|entry| entry.kind == EntryKind::File).map(|entry| &entry.path);
        let has_submodules = first.iter().any(|entry| entry.kind == EntryKind::Submodule);
        // An app may read a file of any name, such as Jsonnet, values or the text of a parameter.
        let has_apps = (has_submodules || !rest.is_empty()) && texts().any(|path| shows_apps(&top.join(path)));
        let is_for_apps = |path: &Path| has_apps && !Self::is_weights_or_data(path);
        if !rest.is_empty() {
            let kustomizations = first.par_iter().filter(|entry| kustomize::is_kustomization(&entry.path));
            let named: HashSet<_> = kustomizations.flat_map_iter(|entry| paths_beyond(&top, &entry.path)).collect();
            rest.retain(|entry| is_for_apps(&entry.path) || named.contains(&entry.path));
            commit.write(&rest, &self.files)?;
        }

        for chart in commit.entries.iter().filter(|entry| entry.path.ends_with(helm::CHART_FILE)) {
            self.lend_dependencies(&prefix.join(&chart.path));
        }
        for submodule in commit.submodules() {
            // One that cannot be copied is left an empty folder, which the run reports as not checked out.
            if self.copy(&submodule, &|path| is_for_apps(path) || also(path)).is_err() {
                let folder = self.files.join(&submodule.repo.prefix);
                fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder)).map_err(|error| io_cause(&error))?;
            }
        }
        Ok(())
    }

    /// Copies the archives that `helm dependency build` put into the work tree, since Git does not have them.
    /// The chart must have the same dependencies on both sides, locked to the same versions.
    fn lend_dependencies(&self, manifest: &Path) {
        let [earlier, today] = [&self.files, &self.work_tree].map(|root| root.join(manifest).with_file_name(""));
        let mut lent = archives_of(&today);
        if lent.is_empty() || !archives_of(&earlier).is_empty() {
            return;
        }
        let [wanted, locked] = helm::listed_dependencies(&earlier);
        let [wanted_today, locked_today] = helm::listed_dependencies(&today);
        // A lock that only the work tree has may be kept out of Git, as the archives are.
        if wanted != wanted_today || !locked.is_empty() && locked != locked_today {
            return;
        }
        // An archive that Git tracks is one that the merge adds.
        let in_git = tracked::files(&today.join("charts")).unwrap_or_default();
        lent.retain(|archive| !in_git.iter().any(|file| archive.ends_with(&file.path)));
        // A chart of the repo may have been edited since, so the base builds its own.
        let local = helm::local_dependencies(&wanted, &earlier);
        // If this fails the chart does not build, and the run reports that.
        let _ = fs::create_dir_all(earlier.join("charts"));
        for archive in lent.iter().filter(|archive| !local.iter().any(|name| is_archive_of(archive, name))) {
            let _ = fs::copy(archive, earlier.join("charts").join(archive.file_name().unwrap_or_default()));
        }
    }
}

fn archives_of(chart: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(chart.join("charts")).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "tgz")).collect()
}

/// Helm calls an archive `NAME-VERSION.tgz`.
fn is_archive_of(archive: &Path, chart: &str) -> bool {
    let name = archive.file_name().unwrap_or_default().to_string_lossy();
    let version = name.strip_prefix(chart).and_then(|rest| rest.strip_prefix('-'));
    version.is_some_and(|version| version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()))
}

/// The branch that `reference` names, without its remote.
fn branch_named(reference: &str, full_name: &str) -> Option<String> {
    let of_remote = || Some(full_name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
    let name = full_name.strip_prefix("refs/heads/").or_else(of_remote)?;
    // `HEAD` is whichever branch is being worked on, and says nothing of where that will be merged.
    reference.ends_with(name).then(|| name.into())
}

/// Returns the entries that a run may read, going by their names, and then the others.
fn split_by_name<'a>(
    entries: &'a [TreeEntry],
    also: &dyn Fn(&Path) -> bool,
) -> (Vec<&'a TreeEntry>, Vec<&'a TreeEntry>) {
    const SETTINGS: [&str; 5] = ["toml", "lock", "env", "gitignore", "gitmodules"];
    let is_build_file = |path: &&Path| kustomize::is_kustomization(path) || path.ends_with(helm::CHART_FILE);
    let built: HashSet<_> =
        entries.iter().map(|entry| &*entry.path).filter(is_build_file).filter_map(Path::parent).collect();
    let has_templates = entries.iter().any(|entry| ends_in(&entry.path, &["j2"]));
    let is_wanted = |TreeEntry { kind, path, .. }: &&TreeEntry| {
        *kind != EntryKind::File
            || is_named_like_a_manifest(path)
            || ends_in(path, &SETTINGS)
            || also(path)
            || path.ancestors().any(|folder| built.contains(folder))
            // A template may include any text.
            || has_templates && !Base::is_weights_or_data(path)
    };
    entries.iter().partition(is_wanted)
}

/// The paths that a kustomization may name outside its own folder, such as a generator's script, from `root`.
fn paths_beyond(root: &Path, kustomization: &Path) -> Vec<PathBuf> {
    let text = read_text(&root.join(kustomization)).unwrap_or_default();
    let words = text.split(|c: char| c.is_whitespace() || "\"'[]{},=".contains(c));
    let folder = kustomization.with_file_name("");
    words.filter(|word| word.contains("../")).map(|word| without_dots(&folder.join(word))).collect()
}

/// Whether a file is a sign that Argo CD or Flux builds from the repo.
fn shows_apps(file: &Path) -> bool {
    let is_sign = |text: String| {
        text.contains("toolkit.fluxcd.io/v") || text.contains("argoproj.io/v1alpha1") && text.contains("Application")
    };
    has_manifest_extension(file) && read_text(file).is_ok_and(is_sign)
}

fn no_repo(cause: String) -> Failure {
    let help = if cause.contains("dubious ownership") {
        "another user owns the checkout; if you trust it, run `git config --global --add safe.directory \"$PWD\"` at its root"
    } else {
        "run muster inside the repo, with git on PATH"
    };
    Failure::new(format!("--base needs a Git repo: {cause}"), help)
}

fn unknown(reference: &str, git: &Git) -> Failure {
    if git.line(["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true") {
        let help = "run `git fetch --unshallow`, or fetch that branch; with actions/checkout, set `fetch-depth: 0`";
        return Failure::new(format!("`{reference}` is not in this shallow clone"), help);
    }
    let help = "check its spelling, or fetch it; a remote branch is `origin/NAME`";
    Failure::new(format!("Git knows no commit `{reference}`"), help)
}
