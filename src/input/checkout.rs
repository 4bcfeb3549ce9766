//! Finding the commit that a merge starts from, and copying it to a scratch folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use aho_corasick::AhoCorasick;
use rayon::prelude::*;

use super::commit::{Commit, EntryKind, GitRepo, TreeEntry};
use super::git::Git;
use super::program::private_folder;
use super::selection::has_manifest_extension;
use super::{Base, helm, kustomize, tracked};
use crate::base::diagnostic::Failure;
use crate::base::limits;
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

    /// `snapshots` are absolute paths in the work tree. They are copied however large they are.
    pub fn check_out(&self, snapshots: &HashSet<PathBuf>) -> Result<Base, Failure> {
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
            sparse: sparse_files(&self.repo.work_tree),
            staged: OnceLock::new(),
        };
        // An empty `.git` ends the search for ignore files where the real one does.
        fs::create_dir_all(base.empty_folder()).map_err(no_room)?;
        let commit = Commit::open(self.repo.clone(), &self.id, base.scratch.path());
        let weighing = Weighing { snapshots, sparse: &base.sparse };
        commit.and_then(|commit| base.copy(&commit, &weighing)).map_err(|cause| {
            let help = "fetch it again, and check that each filter in .gitattributes works here";
            Failure::new(format!("cannot read `{}` from Git: {cause}", self.reference), help)
        })?;
        Ok(base)
    }
}

/// How readily a file is copied.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Always,
    /// Only if a file of the copy has its name in it.
    IfNamed,
    Never,
}

/// Tells the files that are costly to copy. It goes by their sizes in the work tree, since asking Git for a size makes a
/// partial clone fetch the file.
struct Weighing<'a> {
    snapshots: &'a HashSet<PathBuf>,
    /// What a sparse checkout leaves out, which Git may have to fetch.
    sparse: &'a HashSet<PathBuf>,
}

impl Weighing<'_> {
    /// Any file that a run could read without being given its name is always copied. `path` is in the work tree.
    fn need(&self, path: &Path) -> Need {
        const SMALL_BYTES: u64 = 64 << 10;
        if has_manifest_extension(path) || self.snapshots.contains(path) {
            return Need::Always;
        }
        let is_data = Base::is_weights_or_data(path);
        match fs::metadata(path).map(|file| file.len()) {
            // No build takes a larger input than a chart.
            Ok(size) if size > limits::CHART_BYTES => Need::Never,
            Ok(size) if size > limits::FILE_BYTES || is_data && size > SMALL_BYTES => Need::IfNamed,
            Err(_) if is_data || self.sparse.contains(path) => Need::IfNamed,
            _ => Need::Always,
        }
    }
}

fn sparse_files(work_tree: &Path) -> HashSet<PathBuf> {
    let files = if tracked::may_be_sparse(work_tree) { tracked::files(work_tree) } else { None };
    files.into_iter().flatten().filter(|file| file.is_sparse).map(|file| work_tree.join(file.path)).collect()
}

impl Base {
    /// Copies every file, apart from the large ones that nothing names.
    fn copy(&self, commit: &Commit, weighing: &Weighing) -> Result<(), String> {
        let prefix = &commit.repo.prefix;
        let (top, today) = (self.files.join(prefix), self.work_tree.join(prefix));
        // A link or a chart names all that lies in its folder.
        let mut whole = commit.link_targets()?;
        let charts = commit.entries.iter().filter(|entry| entry.path.ends_with(helm::CHART_FILE));
        whole.extend(charts.map(|chart| chart.path.with_file_name("")));
        let (mut wanted, mut large) = (Vec::new(), Vec::new());
        for entry in &commit.entries {
            let is_weighed = entry.kind == EntryKind::File
                && !kustomize::is_kustomization(&entry.path)
                && !entry.path.ancestors().any(|own| whole.contains(own));
            match if is_weighed { weighing.need(&today.join(&entry.path)) } else { Need::Always } {
                Need::Always => wanted.push(entry),
                Need::IfNamed => large.push(entry),
                Need::Never => {}
            }
        }
        while !wanted.is_empty() {
            commit.write(&wanted, &self.files)?;
            wanted = take_named(&mut large, &wanted, &top)?;
        }

        for chart in commit.entries.iter().filter(|entry| entry.path.ends_with(helm::CHART_FILE)) {
            self.lend_dependencies(&prefix.join(&chart.path));
        }
        for submodule in commit.submodules() {
            if let Err(cause) = self.copy(&submodule, weighing) {
                if self.work_tree.join(&submodule.repo.prefix).join(".git").exists() {
                    return Err(format!("in {}: {cause}", submodule.repo.prefix.display()));
                }
                // The work tree lacks it too. It is left an empty folder, which the run reports as not checked out.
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
        // The folder may be a link out of the copy, where nothing must be written.
        if !self.holds(&earlier.join("charts")) {
            return;
        }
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

/// Takes those entries out of `large` whose file names occur in one of the files that are `written` below `root`.
fn take_named<'a>(
    large: &mut Vec<&'a TreeEntry>,
    written: &[&TreeEntry],
    root: &Path,
) -> Result<Vec<&'a TreeEntry>, String> {
    if large.is_empty() {
        return Ok(Vec::new());
    }
    let name_of = |entry: &'a TreeEntry| entry.path.file_name().unwrap_or_default().as_encoded_bytes();
    let names = Vec::from_iter(large.iter().copied().map(name_of).collect::<HashSet<_>>());
    let search = AhoCorasick::new(&names).map_err(|error| error.to_string())?;
    let names_in = |entry: &&TreeEntry| -> HashSet<&[u8]> {
        let text = read_text(&root.join(&entry.path)).unwrap_or_default();
        search.find_overlapping_iter(&text).map(|found| names[found.pattern().as_usize()]).collect()
    };
    let texts = written.par_iter().filter(|entry| entry.kind == EntryKind::File);
    let named: HashSet<_> = texts.flat_map_iter(names_in).collect();
    Ok(large.extract_if(.., |entry| named.contains(name_of(entry))).collect())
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
