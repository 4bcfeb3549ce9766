//! The repo as it was at a commit, copied to a scratch folder. The work tree and the index stay as they are.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::discover::is_named_like_a_manifest;
use super::git::{Git, LfsPointer, path_of};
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
    scratch: TempDir,
}

/// One line of `git ls-tree`.
struct TreeEntry {
    mode: String,
    id: String,
    path: PathBuf,
}

const FOLDER: &str = "040000";
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

impl Base {
    /// `also` names files that a run reads whatever they are called, such as files of variables.
    pub fn check_out(reference: &str, also: &dyn Fn(&Path) -> bool) -> Result<Self, Failure> {
        let places =
            Git::new(Path::new(".")).line(["rev-parse", "--show-toplevel", "--absolute-git-dir"]).map_err(no_repo)?;
        let (work_tree, git_folder) = places.split_once('\n').unwrap_or_default();
        let work_tree = PathBuf::from(work_tree);
        let git = Git::new(&work_tree);
        let tip =
            git.line(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{reference}^{{commit}}")]);
        let tip = tip.map_err(|_| unknown(reference, &git))?;
        let ancestor = git.line(["merge-base", &tip, "HEAD"]).ok();
        let scratch = private_folder().map_err(|error| {
            Failure::new(format!("cannot make a scratch folder: {}", io_cause(&error)), "set TMPDIR")
        })?;
        let (is_merge_base, commit) = (ancestor.is_some(), ancestor.unwrap_or(tip));
        let branch = branch_named(reference, &git);
        let base = Self { reference: reference.into(), branch, is_merge_base, commit, work_tree, scratch };
        // An empty `.git` ends the search for ignore files where the real one does.
        let copied = create_folder(&base.empty_folder())
            .and_then(|()| base.copy(Path::new(git_folder), &base.commit, Path::new(""), also));
        copied
            .map_err(|cause| Failure::new(format!("cannot read `{reference}` from Git: {cause}"), "fetch it again"))?;
        Ok(base)
    }

    /// Where the base has its version of a path. A path outside the repo is the same for both.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        let inside = relative_to(&self.work_tree, &real);
        if Path::new(&inside).starts_with("..") { real } else { self.files().join(inside) }
    }

    /// The work tree's path, from the working directory, for a file of the base.
    pub fn in_work_tree(&self, path: &Path) -> PathBuf {
        let Ok(inside) = path.strip_prefix(self.files()) else { return path.into() };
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
            return Git::new(Path::new(".")).run(arguments, b"").is_ok_and(|names| !names.is_empty());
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
        self.files().join(".git")
    }

    fn files(&self) -> PathBuf {
        self.scratch.path().join("files")
    }

    /// Copies a commit of the repo, or of its submodule at `prefix`.
    fn copy(&self, git_folder: &Path, commit: &str, prefix: &Path, also: &dyn Fn(&Path) -> bool) -> Result<(), String> {
        let folder = self.files().join(prefix);
        let git = Git::new(&self.work_tree).with("GIT_DIR", git_folder).with("GIT_WORK_TREE", &self.work_tree);
        let git = git.with("GIT_INDEX_FILE", self.scratch.path().join(format!("index-{commit}")));
        let listing = git.run(["ls-tree", "-r", "-t", "-z", commit], b"")?;
        let entries: Vec<_> = listing.split(|&byte| byte == 0).filter_map(TreeEntry::parse).collect();
        for entry in entries.iter().filter(|entry| matches!(&*entry.mode, FOLDER | SUBMODULE)) {
            create_folder(&folder.join(&entry.path))?;
        }

        let linked = link_targets(&git, &entries)?;
        // What a link leads to is copied whatever it is called.
        let is_linked = |path: &Path| path.ancestors().any(|own| linked.contains(own));
        let wanted = wanted(&entries, &|path| is_linked(path) || also(&self.work_tree.join(prefix).join(path)));
        git.run(["read-tree", commit], b"")?;
        write_files(&git, git_folder, &wanted, &folder)?;
        // An app may read a file of any name, such as Jsonnet, values or the text of a parameter.
        let has_apps = wanted.iter().any(|entry| entry.mode != LINK && shows_apps(&folder.join(&entry.path)));
        let is_for_apps = |path: &Path| has_apps && !Self::is_weights_or_data(path);
        let kustomizations = wanted.iter().filter(|entry| kustomize::is_kustomization(&entry.path));
        let named: HashSet<_> = kustomizations.flat_map(|entry| paths_beyond(&folder, &entry.path)).collect();
        if has_apps || !named.is_empty() {
            let is_needed = |path: &Path| is_for_apps(path) || named.contains(path);
            let copied: HashSet<_> = wanted.iter().map(|entry| &entry.path).collect();
            let files = entries.iter().filter(|entry| !matches!(&*entry.mode, FOLDER | SUBMODULE));
            let rest: Vec<_> = files.filter(|entry| is_needed(&entry.path) && !copied.contains(&entry.path)).collect();
            write_files(&git, git_folder, &rest, &folder)?;
        }
        let also_inside = |path: &Path| is_for_apps(path) || also(path);

        for chart in entries.iter().filter(|entry| entry.path.ends_with(helm::CHART_FILE)) {
            self.lend_dependencies(&prefix.join(&chart.path));
        }

        for TreeEntry { id, path, .. } in entries.iter().filter(|entry| entry.mode == SUBMODULE) {
            let checked_out = self.work_tree.join(prefix).join(path).join(".git");
            // One that cannot be copied stays an empty folder, which the run reports as not checked out.
            let mut homes =
                [git_folder.join("modules").join(path), checked_out].into_iter().filter(|home| home.exists());
            homes.any(|home| self.copy(&home, id, &prefix.join(path), &also_inside).is_ok());
        }
        Ok(())
    }

    /// Copies the archives that `helm dependency build` put into the work tree, since Git does not have them.
    /// The chart must have the same dependencies on both sides.
    fn lend_dependencies(&self, manifest: &Path) {
        let [own, today] = [&self.files(), &self.work_tree].map(|root| root.join(manifest).with_file_name("charts"));
        let archives = |folder: &Path| -> Vec<_> {
            let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
            paths.filter(|path| path.extension().is_some_and(|ending| ending == "tgz")).collect()
        };
        let dependencies = |root: &Path| {
            let source = Source::read(&root.join(manifest)).ok()?;
            Some(yaml::parse(&source).ok()?.pop()?.root["dependencies"].clone())
        };
        let mut lent = archives(&today);
        if !lent.is_empty() && archives(&own).is_empty() && dependencies(&self.files()) == dependencies(&self.work_tree)
        {
            // A chart of the repo may have been edited since, so the base builds its own.
            let listed = dependencies(&self.files()).unwrap_or_default();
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
fn branch_named(reference: &str, git: &Git) -> Option<String> {
    let full_name = git.line(["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", reference]).ok()?;
    let of_remote = || Some(full_name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
    let name = full_name.strip_prefix("refs/heads/").or_else(of_remote)?;
    // `HEAD` is whichever branch is being worked on, and says nothing of where that will be merged.
    reference.ends_with(name).then(|| name.into())
}

/// Where the links among the entries lead, from the top of their repo.
fn link_targets(git: &Git, entries: &[TreeEntry]) -> Result<HashSet<PathBuf>, String> {
    let links: Vec<_> = entries.iter().filter(|entry| entry.mode == LINK).collect();
    if links.is_empty() {
        return Ok(HashSet::new());
    }
    let ids: String = links.iter().flat_map(|entry| [&entry.id, "\n"]).collect();
    let answer = git.run(["cat-file", "--batch="], ids.as_bytes())?;
    // Each has an empty heading, and then its target on one line.
    let targets = answer.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    Ok(links
        .iter()
        .zip(targets)
        .map(|(link, to)| without_dots(&link.path.with_file_name("").join(path_of(to))))
        .collect())
}

impl TreeEntry {
    fn parse(line: &[u8]) -> Option<Self> {
        let tab = line.iter().position(|&byte| byte == b'\t')?;
        let mut facts = str::from_utf8(&line[..tab]).ok()?.split(' ');
        Some(Self { mode: facts.next()?.into(), id: facts.nth(1)?.into(), path: path_of(&line[tab + 1..]) })
    }
}

/// The files that a run may read. Sizes play no part, since asking for one makes a partial clone fetch the file.
fn wanted<'a>(entries: &'a [TreeEntry], also: &dyn Fn(&Path) -> bool) -> Vec<&'a TreeEntry> {
    const SETTINGS: [&str; 5] = ["toml", "lock", "env", "gitignore", "gitmodules"];
    let is_build_file = |path: &&Path| kustomize::is_kustomization(path) || path.ends_with(helm::CHART_FILE);
    let built: HashSet<_> =
        entries.iter().map(|entry| &*entry.path).filter(is_build_file).filter_map(Path::parent).collect();
    let has_templates = entries.iter().any(|entry| ends_in(&entry.path, &["j2"]));
    let is_wanted = |TreeEntry { mode, path, .. }: &&TreeEntry| match mode.as_str() {
        FOLDER | SUBMODULE => false,
        LINK => true,
        _ if is_named_like_a_manifest(path) || ends_in(path, &SETTINGS) || also(path) => true,
        _ if path.ancestors().any(|folder| built.contains(folder)) => true,
        // A template may include any text.
        _ => has_templates && !Base::is_weights_or_data(path),
    };
    entries.iter().filter(is_wanted).collect()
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

/// Writes entries of the index into a folder.
fn write_files(git: &Git, git_folder: &Path, entries: &[&TreeEntry], folder: &Path) -> Result<(), String> {
    if entries.is_empty() {
        return Ok(());
    }
    if git.line(["config", "--get-regexp", r"^remote\..*\.promisor$"]).is_ok() {
        // A partial clone fetches what it lacks in one go for a pack, and file by file for a checkout.
        let ids: String = entries.iter().flat_map(|entry| [&entry.id, "\n"]).collect();
        git.run(["pack-objects", "--stdout", "--window=0", "--quiet"], ids.as_bytes())?;
    }
    let names = entries.iter().flat_map(|entry| [entry.path.as_os_str().as_encoded_bytes(), b"\0"]);
    let into = format!("--prefix={}/", folder.display());
    git.run(["checkout-index", "--force", "-z", "--stdin", &into], &names.collect::<Vec<_>>().concat())?;
    if git_folder.join("lfs").is_dir() {
        entries.iter().for_each(|entry| fill_from_lfs(&folder.join(&entry.path), git_folder));
    }
    Ok(())
}

/// A pointer whose content was never fetched stays, and the run reports it.
fn fill_from_lfs(file: &Path, git_folder: &Path) {
    let text = if file.is_symlink() { String::new() } else { fs::read_to_string(file).unwrap_or_default() };
    if let Some(LfsPointer { id, .. }) = LfsPointer::parse(&text) {
        let _ = fs::copy(git_folder.join("lfs/objects").join(&id[..2]).join(&id[2..4]).join(id), file);
    }
}

fn create_folder(path: &Path) -> Result<(), String> {
    fs::create_dir_all(path).map_err(|error| io_cause(&error))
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
