//! The one way to get what Helm or kustomize prints: from this command's earlier builds, from the cache, or by running it.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::cache::{Cache, CacheKey};
use super::fetch::Fetcher;
use super::pins::Pins;
use super::program::{self, RunError};
use super::run::{BuildTool, ToolRun};
use super::volatile::{Steadiness, VolatileCalls};
use crate::base::memo::Memo;

/// Remembers each build for as long as it lives, so both sides of a comparison share those that did not change.
#[derive(Default)]
pub struct Builder {
    /// By the digests of their runs.
    outputs: Memo<[u8; 32], Arc<ToolOutput>>,
    pub fetcher: Fetcher,
    pub pins: Pins,
    cache: Option<Cache>,
    /// What each program says of its version, or `None` if it does not run.
    versions: Memo<&'static str, Option<String>>,
}

struct ToolOutput {
    text: Result<Arc<str>, RunError>,
    /// Whether every build prints the same. That may take more builds, so it is found on demand, and is `None` if one fails.
    steadiness: OnceLock<Option<Steadiness>>,
}

/// What the cache holds of one run.
#[derive(Serialize, Deserialize)]
enum CacheEntry {
    Printed(Arc<str>),
    Refused(String),
    /// The output varies, so it is built each time. The entry only saves the further builds that showed this.
    Unsteady(Steadiness),
}

impl Builder {
    /// Without `may_fetch`, what is remote comes from the cache or not at all.
    pub fn new(may_fetch: bool, keeps_builds: bool) -> Self {
        let cache = if keeps_builds { Cache::of_builds() } else { None };
        Self { fetcher: Fetcher::new(may_fetch), cache, ..Self::default() }
    }

    pub fn builds(&self) -> usize {
        self.outputs.count()
    }

    pub(super) fn text(&self, run: &ToolRun) -> Result<Arc<str>, RunError> {
        self.output(run).text.clone()
    }

    /// What the same run printed another time, if that differs.
    pub(super) fn other_text(&self, run: &ToolRun) -> Option<Arc<str>> {
        match self.output(run).steadiness(run)? {
            Steadiness::Varies(other) => Some(other.clone()),
            Steadiness::Steady | Steadiness::Dated => None,
        }
    }

    fn output(&self, run: &ToolRun) -> Arc<ToolOutput> {
        let digest = run.digest();
        self.outputs.get(digest, || {
            let Some((cache, key)) = self.cache_key(run, digest) else { return ToolOutput::of(run).into() };
            let output = cache.get(&key).map(|entry| ToolOutput::of_entry(entry, run)).unwrap_or_else(|| {
                let output = ToolOutput::of(run);
                output.entry(run).inspect(|entry| cache.put(&key, entry));
                output
            });
            output.into()
        })
    }

    /// There is none with `--no-cache`, or if a program does not tell its version.
    fn cache_key(&self, run: &ToolRun, digest: [u8; 32]) -> Option<(&Cache, CacheKey)> {
        let cache = self.cache.as_ref()?;
        let version = |program| self.versions.get(program, || version(program, cache));
        let of_kustomize = || version("kustomize").or_else(|| version("kubectl"));
        let versions = match run.tool {
            BuildTool::Helm => version("helm")?,
            BuildTool::Kustomize => of_kustomize()?,
            BuildTool::KustomizeWithHelm => of_kustomize()? + &version("helm")?,
        };
        let inputs = Sha256::new().chain_update(digest).chain_update(versions).chain_update(env!("CARGO_PKG_VERSION"));
        Some((cache, CacheKey(inputs.finalize().into())))
    }
}

impl ToolOutput {
    fn steady(text: Result<Arc<str>, RunError>) -> Self {
        Self { text, steadiness: Some(Steadiness::Steady).into() }
    }

    fn of(run: &ToolRun) -> Self {
        let calls = VolatileCalls::of(run);
        if calls.is_empty() {
            return Self::steady(run.execute());
        }
        let guarded = calls.all_failing().map(|guarded| guarded.execute());
        if let Some(Ok(text)) = guarded {
            return Self::steady(Ok(text));
        }
        // If both fail alike, they do so before they reach a volatile function.
        let text = run.execute();
        if guarded.as_ref() == Some(&text) { Self::steady(text) } else { Self { text, steadiness: OnceLock::new() } }
    }

    fn of_entry(entry: CacheEntry, run: &ToolRun) -> Self {
        match entry {
            CacheEntry::Printed(text) => Self::steady(Ok(text)),
            CacheEntry::Refused(complaint) => Self::steady(Err(RunError::Complaint(complaint))),
            CacheEntry::Unsteady(known) => {
                let text = run.execute();
                // By chance this build may be the very one that differed before.
                let shows_nothing = matches!((&known, &text), (Steadiness::Varies(other), Ok(text)) if other == text);
                Self { text, steadiness: if shows_nothing { OnceLock::new() } else { Some(known).into() } }
            }
        }
    }

    fn steadiness(&self, run: &ToolRun) -> Option<&Steadiness> {
        self.steadiness.get_or_init(|| VolatileCalls::of(run).steadiness(self.text.as_ref().ok()?).ok()).as_ref()
    }

    fn entry(&self, run: &ToolRun) -> Option<CacheEntry> {
        match (&self.text, self.steadiness(run)?) {
            (Ok(text), Steadiness::Steady) => Some(CacheEntry::Printed(text.clone())),
            (Ok(_), unsteady) => Some(CacheEntry::Unsteady(unsteady.clone())),
            (Err(RunError::Complaint(complaint)), _) if blames_input(run.tool, complaint) => {
                Some(CacheEntry::Refused(complaint.clone()))
            }
            (Err(_), _) => None,
        }
    }
}

/// Whether the program would say the same again. A complaint of a full disk, say, must not outlast its cause, so only
/// those count that are known to be about the text of a file.
fn blames_input(tool: BuildTool, complaint: &str) -> bool {
    const HELM_LEADS: [&str; 5] =
        ["execution error at (", "parse error at (", "template: ", "YAML parse error on ", "values don't meet the"];
    const KUSTOMIZE_SIGNS: [&str; 11] = [
        "MalformedYAMLError",
        "invalid Kustomization:",
        "missing Resource metadata",
        "missing metadata.name in object",
        "may not add resource with an already registered id",
        "failed to find unique target for patch",
        "operation does not apply",
        "does not match a config with the following GVK",
        "nothing selected by",
        "is missing for replacement source",
        "in replacement target",
    ];
    match tool {
        BuildTool::Helm => {
            HELM_LEADS.iter().any(|lead| complaint.starts_with(lead)) || complaint.contains(" executing \"")
        }
        BuildTool::Kustomize => KUSTOMIZE_SIGNS.iter().any(|sign| complaint.contains(sign)),
        // What kustomize refuses may have come from a chart that varies.
        BuildTool::KustomizeWithHelm => false,
    }
}

/// What a program says of its version. Asking takes as long as a build, so the answer is kept until its file changes.
fn version(program: &str, cache: &Cache) -> Option<String> {
    let identity = identity(program);
    if let Some(known) = identity.as_ref().and_then(|identity| cache.get(identity)) {
        return Some(known);
    }
    let flags = if program == "kubectl" { &["--client"][..] } else { &[] };
    let said = program::output(program::command(program).arg("version").args(flags)).ok()?;
    identity.inspect(|identity| cache.put(identity, &said));
    Some(said)
}

/// A key for the program's file. A script or a version manager's shim has none, since it may start another each time.
fn identity(program: &str) -> Option<CacheKey> {
    const LARGEST_SHIM: u64 = 4 << 20;
    let folders = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())?;
    let (real, metadata) = (found.canonicalize().ok()?, found.metadata().ok()?);
    if !real.ends_with(program) || metadata.len() <= LARGEST_SHIM {
        return None;
    }
    let facts = format!("{real:?} {} {:?} {:?}", metadata.len(), metadata.modified().ok()?, metadata.created().ok());
    Some(CacheKey(Sha256::digest(facts).into()))
}
