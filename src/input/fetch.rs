//! Remote charts, Git repos and files. Only `--fetch` gets them, into a cache that later runs read offline.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use ignore::WalkBuilder;
use sha2::{Digest, Sha256};

use super::BuildError;
use super::memo::Memo;
use super::program::{self, RunError};
use crate::base::limits::{FETCH_CACHE_BYTES, FETCHED_BYTES};
use crate::base::source::{Location, io_cause};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RemoteSource {
    /// `version` may be a range, or empty for the newest.
    Chart { repository: String, name: String, version: String },
    /// `revision` is empty for the default branch.
    Git { url: String, revision: String },
    /// Manifests that a kustomization names by their address.
    Manifests { url: String },
}

#[derive(Default)]
pub struct Fetcher {
    may_fetch: bool,
    trimmed: OnceLock<()>,
    /// The error is `None` if nothing was tried.
    places: Memo<RemoteSource, Result<PathBuf, Option<String>>>,
}

impl Fetcher {
    pub(super) fn new(may_fetch: bool) -> Self {
        Self { may_fetch, ..Self::default() }
    }

    /// The archive of a chart, the folder of a repo, or the file of manifests. `named_at` is blamed for a failure.
    pub fn get(&self, remote: &RemoteSource, named_at: &Location) -> Result<PathBuf, BuildError> {
        self.places.get(remote.clone(), || self.find(remote)).map_err(|cause| match cause {
            None => BuildError::unknown(
                named_at.clone(),
                format!("{} is remote, and has not been fetched", remote.title()),
                "run muster once with `--fetch`; later runs use its cache",
            ),
            Some(cause) => BuildError::unknown(
                named_at.clone(),
                format!("cannot fetch {}: {cause}", remote.title()),
                "check its address and version, and that Helm or Git can log in there",
            ),
        })
    }

    fn find(&self, remote: &RemoteSource) -> Result<PathBuf, Option<String>> {
        let cache = cache_folder().map(|folder| folder.join("fetched"));
        let cache = cache.ok_or_else(|| self.may_fetch.then(|| "there is no cache; set MUSTER_CACHE_DIR".into()))?;
        let place = cache.join(remote.key());
        if place.exists() && (!self.may_fetch || remote.is_pinned() && !is_damaged(&place)) {
            mark_as_used(&place);
            return Ok(place);
        }
        if !self.may_fetch {
            return Err(None);
        }
        let unwritable = |error: io::Error| format!("cannot write {}: {}", cache.display(), io_cause(&error));
        let scratch = fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(&cache)).map_err(unwritable)?;
        // A private repo is kept in the clear. This fails only if the folder is another user's.
        let _ = program::keep_private(&cache);
        let fetched = remote.download(scratch.path())?;
        if bytes_of(&fetched) > FETCHED_BYTES {
            return Err(Some(format!("it is over the limit of {} MiB", FETCHED_BYTES >> 20)));
        }
        mark_as_used(&fetched);
        self.trimmed.get_or_init(|| trim(&cache));
        // A rename cannot replace a folder, so the old one leaves with the scratch folder.
        if place.is_dir() {
            let _ = fs::rename(&place, scratch.path().join("old"));
        }
        match fs::rename(fetched, &place) {
            Err(error) if !place.exists() => Err(Some(unwritable(error))),
            _ => Ok(place),
        }
    }
}

/// Whether the archive of a chart fails its checksum, as one that a crash has cut short does.
fn is_damaged(place: &Path) -> bool {
    let unpack = |file: fs::File| io::copy(&mut flate2::read::GzDecoder::new(file), &mut io::sink());
    place.is_file() && fs::File::open(place).and_then(unpack).is_err()
}

fn mark_as_used(place: &Path) {
    // A cache that cannot be written is never trimmed either.
    let _ = fs::File::open(place).and_then(|file| file.set_modified(SystemTime::now()));
}

fn bytes_of(place: &Path) -> u64 {
    let entries = WalkBuilder::new(place).standard_filters(false).build().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}

/// Removes what has gone unused the longest, until the rest is within the limit.
fn trim(cache: &Path) {
    /// What was used more recently may be in use by this command, or by another.
    const LEAST_IDLE: Duration = Duration::from_secs(3600);
    let idle_time = |entry: fs::DirEntry| {
        let modified = entry.metadata().ok()?.modified().ok()?;
        Some((modified.elapsed().unwrap_or_default(), entry.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(cache).into_iter().flatten().flatten().filter_map(idle_time).collect();
    entries.sort();
    let mut total = 0;
    for (idle, place) in entries {
        let bytes = bytes_of(&place);
        if total + bytes <= FETCH_CACHE_BYTES || idle < LEAST_IDLE {
            total += bytes;
        } else {
            let _ = fs::remove_file(&place).or_else(|_| fs::remove_dir_all(&place));
        }
    }
}

/// Where muster keeps what it can get or build again.
pub(super) fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || {
        variable("XDG_CACHE_HOME")
            .or_else(|| Some(variable("HOME")?.join(".cache")))
            .or_else(|| variable("LOCALAPPDATA"))
    };
    variable("MUSTER_CACHE_DIR").or_else(|| Some(shared()?.join("muster"))).and_then(|it| std::path::absolute(it).ok())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl RemoteSource {
    /// Stands for `oci://` in the address of a registry that has no TLS.
    pub const PLAIN_OCI: &str = "oci+http://";

    fn title(&self) -> String {
        // An address may hold a password.
        let shown = |url: &str| match url.split_once("://") {
            Some((scheme, rest)) => format!("{scheme}://{}", rest.split_once('@').map_or(rest, |(_, host)| host)),
            None => url.into(),
        };
        match self {
            Self::Chart { name, .. } => format!("the chart `{name}`"),
            Self::Git { url, .. } => format!("the repo {}", shown(url)),
            Self::Manifests { url } => shown(url.split('?').next().unwrap_or(url)),
        }
    }

    pub(super) fn key(&self) -> String {
        let parts = match self {
            Self::Chart { repository, name, version } => ["chart", repository.trim_end_matches('/'), name, version],
            Self::Git { url, revision } => ["git", url, revision, ""],
            Self::Manifests { url } => ["manifests", url, "", ""],
        };
        format!("{}-{}", parts[0], hex(&Sha256::digest(parts.join("\n"))[..16]))
    }

    /// Whether it names an exact version, so that fetching it again would give the same.
    fn is_pinned(&self) -> bool {
        match self {
            Self::Chart { version, .. } => {
                let release = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
                release.split('.').map(|part| part.parse::<u64>().is_ok()).eq([true; 3]) || version.contains(':')
            }
            Self::Git { revision, .. } => revision.len() >= 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit()),
            Self::Manifests { .. } => false,
        }
    }

    /// The programs keep the user's environment here, for its proxies and logins.
    fn download(&self, scratch: &Path) -> Result<PathBuf, String> {
        let new = scratch.join("new");
        fs::create_dir(&new).map_err(|error| io_cause(&error))?;
        match self {
            Self::Chart { repository, name, version } => {
                let mut helm = Command::new("helm");
                helm.args(pull_arguments(repository, name, version, &new)?);
                run("helm", helm.env("HELM_REPOSITORY_CACHE", scratch.join("index")))?;
                let archive = fs::read_dir(&new).into_iter().flatten().flatten().next();
                archive.map(|entry| entry.path()).ok_or_else(|| "helm saved no archive".into())
            }
            Self::Git { url, revision } => clone(url, revision, &new).map(|()| new),
            Self::Manifests { url } => {
                let kustomization = serde_json::json!({ "resources": [url] }).to_string();
                fs::write(new.join("kustomization.yaml"), kustomization).map_err(|error| io_cause(&error))?;
                let text = run("kustomize", Command::new("kustomize").arg("build").arg(&new))?;
                let file = scratch.join("manifests");
                fs::write(&file, text).map(|()| file).map_err(|error| io_cause(&error))
            }
        }
    }
}

fn pull_arguments(repository: &str, name: &str, version: &str, folder: &Path) -> Result<Vec<OsString>, String> {
    let mut arguments = Vec::new();
    let digest = if version.contains(':') { format!("@{version}") } else { String::new() };
    if !version.is_empty() && digest.is_empty() {
        arguments.push(format!("--version={version}"));
    }
    let in_registry = |address: &str| format!("oci://{}/{name}{digest}", address.trim_end_matches('/'));
    if repository.starts_with("http://") || repository.starts_with("https://") {
        arguments.extend([format!("--repo={repository}"), "--".into(), name.into()]);
    } else if let Some(address) = repository.strip_prefix(RemoteSource::PLAIN_OCI) {
        arguments.extend(["--plain-http".into(), in_registry(address)]);
    } else if let Some(address) = repository.strip_prefix("oci://") {
        arguments.push(in_registry(address));
    } else {
        return Err("its repository is neither an HTTP nor an OCI address".into());
    }
    let start = ["pull".into(), "--destination".into(), folder.into()];
    Ok(start.into_iter().chain(arguments.into_iter().map(OsString::from)).collect())
}

/// Checks one revision of a repo out into an empty folder.
fn clone(url: &str, revision: &str, folder: &Path) -> Result<(), String> {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        // A hook that runs muster has these set to the user's own repo.
        for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"] {
            git.env_remove(name);
        }
        git.envs([("GIT_ALLOW_PROTOCOL", "https:http:ssh:git"), ("GIT_TERMINAL_PROMPT", "0")]);
        git.env("GIT_LFS_SKIP_SMUDGE", "1").current_dir(folder);
        run("git", git.args(["-c", "core.hooksPath=/dev/null"]).args(arguments))
    };
    let revision = if revision.is_empty() { "HEAD" } else { revision };
    git(&["init", "--quiet"])?;
    // Some servers give no single commit, and none takes a commit's short name.
    let fetched = if git(&["fetch", "--quiet", "--depth=1", "--", url, revision]).is_ok() {
        "FETCH_HEAD".into()
    } else {
        git(&["fetch", "--quiet", "--tags", "--", url, "+HEAD:refs/tags/HEAD", "+refs/heads/*:refs/tags/*"])?;
        let name = if revision == "HEAD" { "refs/tags/HEAD" } else { revision };
        git(&["rev-parse", "--verify", "--end-of-options", name.trim_start_matches("refs/heads/")])?
    };
    git(&["checkout", "--quiet", "--detach", fetched.trim()]).map(drop)
}

fn run(name: &str, command: &mut Command) -> Result<String, String> {
    program::output(command).map_err(|error| match error {
        RunError::NotInstalled => format!("{name} is not on PATH"),
        RunError::Trouble(cause) | RunError::Complaint(cause) => cause,
    })
}
