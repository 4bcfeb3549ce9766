//! The repo as it was at a commit, copied to a scratch folder. The work tree and the index stay as they are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;
use tempfile::TempDir;

use super::commit::{Commit, EntryKind, GitRepo, TreeEntry};
use super::discover::is_named_like_a_manifest;
use super::git::Git;
use super::program::private_folder;
use super::selection::has_manifest_extension;
use super::{helm, kustomize};
use crate::base::diagnostic::Failure;
use crate::base::files::{relative_to, without_dots};
use crate::base::source::{Source, io_cause, read_text};
use crate::yaml;

pub struct Base {
    pub reference: String,
    pub commit: String,
    /// Whether the commit is where HEAD left the reference, which leaves out what others have merged since.
    pub is_merge_base: bool,
    /// The name of the branch, without its remote, if the reference is one.
    pub branch: Option<String>,
    work_tree: PathBuf,
    /// The folder of the copy, which lies in `scratch`.
    files: PathBuf,
    scratch: TempDir,
}

impl Base {
    /// `also` names files that a run reads whatever they are called, such as files of variables.
    pub fn check_out(reference: &str, also: &dyn Fn(&Path) -> bool) -> Result<Self, Failure> {
        let (git, tip) = (Git::new(Path::new(".")), format!("{reference}^{{commit}}"));
        let ancestor = git.start(["merge-base", "--end-of-options", &tip, "HEAD"]);
        let full_name = git.start(["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", reference]);
        let (repo, ancestor, full_name) = (GitRepo::here(), ancestor.line(), full_name.line());
        let (repo, is_merge_base) = (repo.map_err(no_repo)?, ancestor.is_ok());
        let commit = ancestor.or_else(|_| git.line(["rev-parse", "--verify", "--quiet", "--end-of-options", &tip]));
        let commit = commit.map_err(|_| unknown(reference, &git))?;
        let no_room = |error: io::Error| {
            Failure::new(format!("cannot make a scratch folder: {}", io_cause(&error)), "set TMPDIR")
        };
        let scratch = private_folder().map_err(no_room)?;
        let base = Self {
            reference: reference.into(),
            commit,
            is_merge_base,
            branch: full_name.ok().and_then(|full_name| branch_named(reference, &full_name)),
            work_tree: repo.work_tree.clone(),
            files: scratch.path().join("files"),
            scratch,
        };
        // An empty `.git` ends the search for ignore files where the real one does.
        fs::create_dir_all(base.empty_folder()).map_err(no_room)?;
        let copied = Commit::open(repo, &base.commit, base.scratch.path()).and_then(|commit| base.copy(&commit, also));
        copied
            .map_err(|cause| Failure::new(format!("cannot read `{reference}` from Git: {cause}"), "fetch it again"))?;
        Ok(base)
    }

    /// Where the base has its version of a path. A path outside the repo is the same for both.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        let inside = relative_to(&self.work_tree, &real);
        if Path::new(&inside).starts_with("..") { real } else { self.files.join(inside) }
    }

    /// The work tree's path, from the working directory, for a file of the base.
    pub fn in_work_tree(&self, path: &Path) -> PathBuf {
        let Ok(inside) = path.strip_prefix(&self.files) else { return path.into() };
        relative_to(Path::new("."), &self.work_tree.join(inside)).into()
    }

    /// Whether only one side has the file, or each has another text. For a submodule it is the commit that counts.
    pub fn differs_in(&self, path: &Path) -> bool {
        let earlier = self.locate(path);
        let is_empty_folder = |path: &Path| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        if is_empty_folder(path) || is_empty_folder(&earlier) {
            let only = format!(":(literal){}", path.display());
            let arguments =
                ["diff-index", "--name-only", "--ignore-submodules=dirty", self.commit.as_str(), "--", only.as_str()];
            return Git::new(Path::new(".")).line(arguments).is_ok_and(|names| !names.is_empty());
        }
        read_text(path).ok() != read_text(&earlier).ok()
    }

    /// Whether a file is of a kind that is often large, and that the copy may therefore lack.
    pub fn is_weights_or_data(path: &Path) -> bool {
        const WEIGHTS_AND_DATA: [&str; 12] =
            ["bin", "ckpt", "gif", "ipynb", "jpg", "mp4", "npy", "parquet", "pdf", "png", "pt", "safetensors"];
        ends_in(path, &WEIGHTS_AND_DATA)
    }

    /// Stands for paths that the base does not have.
    pub fn empty_folder(&self) -> PathBuf {
        self.files.join(".git")
    }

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
    /// The chart must have the same dependencies on both sides.
    fn lend_dependencies(&self, manifest: &Path) {
        let [own, today] = [&self.files, &self.work_tree].map(|root| root.join(manifest).with_file_name("charts"));
        let archives = |folder: &Path| -> Vec<_> {
            let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
            paths.filter(|path| path.extension().is_some_and(|ending| ending == "tgz")).collect()
        };
        let dependencies = |root: &Path| {
            let source = Source::read(&root.join(manifest)).ok()?;
            Some(yaml::parse(&source).ok()?.pop()?.root["dependencies"].clone())
        };
        let mut lent = archives(&today);
        if !lent.is_empty() && archives(&own).is_empty() && dependencies(&self.files) == dependencies(&self.work_tree) {
            // A chart of the repo may have been edited since, so the base builds its own.
            let listed = dependencies(&self.files).unwrap_or_default();
            let local = helm::local_dependencies(listed.items(), &own.with_file_name(""));
            lent.retain(|archive| !local.iter().any(|name| is_archive_of(archive, name)));
            // Without them the chart does not build, and the run reports that.
            let _ = fs::create_dir_all(&own);
            lent.iter().for_each(|archive| drop(fs::copy(archive, own.join(archive.file_name().unwrap_or_default()))));
        }
    }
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

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    endings.contains(&name.rsplit('.').next().unwrap_or_default())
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
