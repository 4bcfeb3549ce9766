//! Remote charts, Git repos and files. Only `--fetch` gets them, into a cache that later runs read offline.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use super::BuildError;
use super::memo::Memo;
use super::program::{self, RunError};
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
    /// The error is `None` if nothing was tried.
    places: Memo<RemoteSource, Result<PathBuf, Option<String>>>,
}

impl Fetcher {
    pub(super) fn new(may_fetch: bool) -> Self {
        Self { may_fetch, places: Memo::default() }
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
        if place.exists() && (remote.is_pinned() || !self.may_fetch) {
            return Ok(place);
        }
        if !self.may_fetch {
            return Err(None);
        }
        let unwritable = |error: io::Error| format!("cannot write {}: {}", cache.display(), io_cause(&error));
        let scratch = fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(&cache)).map_err(unwritable)?;
        let fetched = remote.download(scratch.path())?;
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

    /// Whether fetching it again would give the same.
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
                helm.arg("pull").arg("--destination").arg(&new);
                helm.env("HELM_REPOSITORY_CACHE", scratch.join("index"));
                let is_digest = version.contains(':');
                if !version.is_empty() && !is_digest {
                    helm.arg(format!("--version={version}"));
                }
                if repository.starts_with("http://") || repository.starts_with("https://") {
                    helm.arg(format!("--repo={repository}")).args(["--", name]);
                } else if repository.starts_with("oci://") {
                    let digest = if is_digest { format!("@{version}") } else { String::new() };
                    helm.arg(format!("{}/{name}{digest}", repository.trim_end_matches('/')));
                } else {
                    return Err("its repository is neither an HTTP nor an OCI address".into());
                }
                run("helm", &mut helm)?;
                let archive = fs::read_dir(&new).into_iter().flatten().flatten().next();
                archive.map(|entry| entry.path()).ok_or_else(|| "helm saved no archive".into())
            }
            Self::Git { url, revision } => {
                let git = |arguments: &[&str]| {
                    let mut git = Command::new("git");
                    // A hook that runs muster has these set to the user's own repo.
                    for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"]
                    {
                        git.env_remove(name);
                    }
                    git.envs([("GIT_ALLOW_PROTOCOL", "https:http:ssh:git"), ("GIT_TERMINAL_PROMPT", "0")]);
                    git.env("GIT_LFS_SKIP_SMUDGE", "1").current_dir(&new);
                    run("git", git.args(["-c", "core.hooksPath=/dev/null"]).args(arguments))
                };
                let revision = if revision.is_empty() { "HEAD" } else { revision };
                git(&["init", "--quiet"])?;
                // Some servers give no single commit, and none takes a commit's short name.
                let fetched = match git(&["fetch", "--quiet", "--depth=1", "--", url, revision]) {
                    Ok(_) => "FETCH_HEAD".into(),
                    Err(_) => {
                        let all = ["+HEAD:refs/tags/HEAD", "+refs/heads/*:refs/tags/*"];
                        git(&[&["fetch", "--quiet", "--tags", "--", url], &all[..]].concat())?;
                        let name = if revision == "HEAD" { "refs/tags/HEAD" } else { revision };
                        git(&["rev-parse", "--verify", "--end-of-options", name.trim_start_matches("refs/heads/")])?
                    }
                };
                git(&["checkout", "--quiet", "--detach", fetched.trim()])?;
                Ok(new)
            }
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

fn run(name: &str, command: &mut Command) -> Result<String, String> {
    program::output(command).map_err(|error| match error {
        RunError::NotInstalled => format!("{name} is not on PATH"),
        RunError::Trouble(cause) | RunError::Complaint(cause) => cause,
    })
}
