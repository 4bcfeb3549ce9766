//! What can be fetched, and how Helm, Git and kustomize get it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::base::source::io_cause;
use crate::input::cache::{CacheKey, hex};
use crate::input::program::{self, RunError};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RemoteSource {
    /// `version` may be a range, or empty for the newest.
    Chart { repository: String, name: String, version: String },
    /// `revision` is empty for the default branch.
    Git { url: String, revision: String },
    /// Manifests that a kustomization names by their address.
    Manifests { url: String },
}

impl RemoteSource {
    /// Stands for `oci://` in the address of a registry that has no TLS.
    pub const PLAIN_OCI: &str = "oci+http://";

    pub(super) fn title(&self) -> String {
        match self {
            Self::Chart { name, .. } => format!("the chart `{name}`"),
            Self::Git { url, .. } => format!("the repo {}", self.without_login(url)),
            Self::Manifests { url } => self.without_login(url),
        }
    }

    /// `text` without the parts of the address that may be a password or a token. A program's complaint may quote them.
    pub(super) fn without_login(&self, text: &str) -> String {
        let (Self::Chart { repository: url, .. } | Self::Git { url, .. } | Self::Manifests { url }) = self;
        let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let login = address.split_once("://").and_then(|(_, rest)| Some(&rest[..=rest.rfind('@')?]));
        login.into_iter().chain([query]).fold(text.into(), |text: String, secret| text.replace(secret, ""))
    }

    fn identity(&self) -> [&str; 4] {
        match self {
            Self::Chart { repository, name, version } => ["chart", repository.trim_end_matches('/'), name, version],
            Self::Git { url, revision } => ["git", url, revision, ""],
            Self::Manifests { url } => ["manifests", url, "", ""],
        }
    }

    /// A name for its file or folder in a build.
    pub(in crate::input) fn file_name(&self) -> String {
        let parts = self.identity();
        format!("{}-{}", parts[0], hex(&Sha256::digest(parts.join("\n"))[..16]))
    }

    /// A complaint may show the file's name, so this shares no bytes with that.
    pub(super) fn cache_key(&self) -> CacheKey {
        CacheKey(Sha256::new().chain_update("fetched\n").chain_update(self.identity().join("\n")).finalize().into())
    }

    /// Whether it names an exact version, so that fetching it again would give the same.
    pub(super) fn is_pinned(&self) -> bool {
        match self {
            Self::Chart { version, .. } => {
                let release = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
                release.split('.').map(|part| part.parse::<u64>().is_ok()).eq([true; 3]) || version.contains(':')
            }
            Self::Git { revision, .. } => revision.len() >= 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit()),
            Self::Manifests { .. } => false,
        }
    }

    /// Returns the archive of a chart, the folder of a repo, or the file of manifests. The programs keep the user's
    /// environment here, for its proxies and logins.
    pub(super) fn download(&self, scratch: &Path) -> Result<PathBuf, String> {
        let new = scratch.join("new");
        fs::create_dir(&new).map_err(|error| io_cause(&error))?;
        match self {
            Self::Chart { repository, name, version } => {
                let mut helm = Command::new("helm");
                helm.args(pull_arguments(repository, name, version, &new)?);
                // Helm would otherwise keep a copy of its own, in the clear.
                helm.env("HELM_REPOSITORY_CACHE", scratch.join("index"))
                    .env("HELM_CONTENT_CACHE", scratch.join("content"));
                run("helm", &mut helm)?;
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
