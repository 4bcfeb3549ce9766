//! What the commits up to a base have done to a chart since it got its version.

use std::path::{Path, PathBuf};

use super::Base;
use super::git::Git;
use super::helm::{CHART_FILE, Package};
use crate::base::paths::{absolute, relative_to};
use crate::base::source::{Location, read_text};

const LOG: [&str; 6] = ["log", "--first-parent", "-m", "--no-patch", "--no-follow", "--no-show-signature"];

#[derive(Clone)]
pub enum ChartHistory {
    Unedited,
    /// It has been edited since this commit, which gave it its version.
    EditedSince(String),
    /// Git cannot tell, as in a shallow clone.
    Unknown,
}

impl ChartHistory {
    /// `chart` is a folder, or an archive. Its package is made of the files and folders
    /// `parts`. All are named as in the work tree.
    pub fn of(chart: &Path, parts: &[PathBuf], base: &Base) -> Self {
        let git = Git::new(Path::new("."));
        let latest = |options: &[&str], paths: &[String]| {
            let start = LOG.iter().chain(&["-1"]).chain(options).copied();
            git.line(start.chain(["--"]).chain(paths.iter().map(String::as_str)))
        };
        let found = if base.locate(chart).is_file() {
            first_with_version(chart, base, &git)
        } else {
            let manifest = chart.join(CHART_FILE);
            let Some(version) = written_version(&base.locate(&manifest)) else { return Self::Unknown };
            // `-S` finds where the line comes or goes, and passes over a commit that only moves or respells it.
            let version = version.replace('.', "[.]").replace('+', "[+]");
            let search = format!(r#"-S^version: *["']?{version}([^-+.[:alnum:]]|$)"#);
            latest(&["--format=%h %p", "--pickaxe-regex", search.as_str(), base.commit.as_str()], &[literal(&manifest)])
        };
        let found = found.unwrap_or_default();
        let Some((commit, parents)) = found.split_once(' ') else { return Self::Unknown };
        // The oldest commit of a shallow clone seems to add every file.
        if parents.is_empty() && git.line(["rev-parse", "--is-shallow-repository"]).as_deref() != Ok("false") {
            return Self::Unknown;
        }
        let in_repo = parts.iter().filter(|file| absolute(file).starts_with(&base.work_tree));
        let mut paths: Vec<_> =
            in_repo.map(|file| literal(&submodule_of(file, base).unwrap_or_else(|| file.clone()))).collect();
        paths.push(":(top,exclude)*README.md".into());
        match latest(&["--format=%h", &format!("{commit}..{}", base.commit)], &paths).as_deref() {
            Ok("") => Self::Unedited,
            Ok(_) => Self::EditedSince(commit.into()),
            Err(_) => Self::Unknown,
        }
    }
}

/// The commit that gave an archive its version, followed by its parents. Git cannot search inside an archive.
fn first_with_version(archive: &Path, base: &Base, git: &Git) -> Result<String, String> {
    let version_in = |bytes: &[u8]| {
        let package = Package::of_archive(bytes, &Location::of_path(archive)).ok()?;
        package.document(Path::new(CHART_FILE))["version"].scalar_text()
    };
    let own = std::fs::read(base.locate(archive)).ok().and_then(|bytes| version_in(&bytes));
    let has_version = |line: &&str| {
        let commit = line.split(' ').next().unwrap_or_default();
        let name = format!("{commit}:{}", relative_to(&base.work_tree, archive));
        // One that cannot be read, as under Git LFS, may have it.
        let may_be_same = |bytes: Vec<u8>| version_in(&bytes).is_none_or(|version| Some(version) == own);
        git.start(["cat-file", "blob", name.as_str()]).output().is_ok_and(may_be_same)
    };
    let only = literal(archive);
    let edits = git.line(LOG.into_iter().chain(["--format=%h %p", base.commit.as_str(), "--", only.as_str()]))?;
    Ok(edits.lines().take_while(has_version).last().unwrap_or_default().into())
}

fn literal(path: &Path) -> String {
    format!(":(literal){}", path.display())
}

/// The outermost submodule that holds a path. The repo's own commits name only that, and none of its files.
fn submodule_of(path: &Path, base: &Base) -> Option<PathBuf> {
    let path = absolute(path);
    let folders = path.ancestors().take_while(|folder| *folder != base.work_tree);
    folders.filter(|folder| folder.join(".git").exists()).last().map(PathBuf::from)
}

/// The version as Git has it in the text. YAML would read `1.10` as a number.
fn written_version(manifest: &Path) -> Option<String> {
    let text = read_text(manifest).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix("version:"))?;
    value.split([' ', '"', '\'']).find(|word| !word.is_empty()).map(String::from)
}
