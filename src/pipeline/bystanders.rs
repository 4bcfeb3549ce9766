//! Files that hold no workload and are applied with none. Their faults are for other tools, and fail no check.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;

use super::coverage::Fate;
use super::load::Signs;
use super::stages::Judged;
use super::targets::Loaded;
use crate::base::diagnostic::{Diagnostic, Group, Severity};
use crate::base::source::Source;
use crate::cluster::Resource;

/// Where the jobs of a run lie, and what they say.
struct Workloads {
    texts: Vec<Arc<Source>>,
    folders: HashSet<PathBuf>,
    /// Every word of those texts that could name an object. Few runs need them.
    words: OnceLock<HashSet<String>>,
}

/// Lowers or drops the findings about such files, in the targets that nothing is known to sync.
pub fn quieten(loaded: &[Loaded], judged: &mut [Judged]) {
    let is_unsynced = |it: &Judged| !it.target.delivery.is_written() && it.target.app.is_none();
    // Whoever names a folder wants all of it checked.
    if judged.iter().any(|it| !it.target.env.selection.named.is_empty() && is_unsynced(it)) {
        return;
    }
    if !judged.iter().any(|it| is_unsynced(it) && !it.tally.diagnostics.is_empty()) {
        return;
    }
    let workloads = Workloads::of(loaded, judged);
    // With nothing else in sight, these files are what the user wants checked.
    if workloads.texts.is_empty() && judged.iter().all(is_unsynced) {
        return;
    }
    for (loaded, judged) in loaded.iter().zip(judged).filter(|(_, judged)| is_unsynced(judged)) {
        let Judged { target, tally } = judged;
        let jobless = tally.fates.iter().filter(|(_, fate)| matches!(fate, Fate::Read { jobs: 0, .. }));
        let jobless: HashSet<_> = jobless.map(|(path, _)| path).collect();
        let walked = loaded.files.iter().filter(|file| !file.is_named && !file.is_build).map(|file| &file.source);
        let mut candidates: HashMap<_, _> =
            walked.filter(|source| jobless.contains(&source.path().to_owned())).map(|it| (it.path(), it)).collect();
        // A queue, a policy or a quota decides about jobs that never name it.
        for document in target.inventory.repo.iter().filter(|it| Resource::of(&it.root).is_some_and(governs_jobs)) {
            candidates.remove(document.source.path());
        }
        tally.diagnostics.retain_mut(|found| match candidates.get(found.location.source.path()) {
            Some(source) if found.unchecked.is_none() && !Signs::of([source.text()], &target.settings).holds_job() => {
                workloads.weigh(found, source)
            }
            _ => true,
        });
    }
}

fn governs_jobs(resource: Resource) -> bool {
    !resource.group.is_empty() && resource.kind != "StorageClass"
        || ["LimitRange", "ResourceQuota"].contains(&resource.kind)
}

impl Workloads {
    fn of(loaded: &[Loaded], judged: &[Judged]) -> Self {
        let (mut texts, mut folders) = (Vec::new(), HashSet::new());
        for (loaded, Judged { tally, .. }) in loaded.iter().zip(judged).filter(|(_, judged)| judged.tally.jobs > 0) {
            let with_jobs = tally.fates.iter().filter(|(_, fate)| matches!(fate, Fate::Read { jobs: 1.., .. }));
            let with_jobs: HashSet<_> = with_jobs.map(|(path, _)| &**path).collect();
            folders.extend(with_jobs.iter().filter_map(|path| path.parent()).map(Path::to_owned));
            let files = loaded.files.iter().filter(|file| file.is_build || with_jobs.contains(file.source.path()));
            texts.extend(files.map(|file| file.source.clone()));
        }
        Self { texts, folders, words: OnceLock::new() }
    }

    fn mention(&self, name: &str) -> bool {
        let is_gap = |letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter);
        let words = || self.texts.iter().flat_map(|source| source.text().split(is_gap)).map(String::from).collect();
        !name.is_empty() && self.words.get_or_init(words).contains(name)
    }

    /// Returns whether the finding stays.
    fn weigh(&self, found: &mut Diagnostic, source: &Source) -> bool {
        let may_be_garbled_job = found.object.is_none() && source.text().contains("containers");
        if may_be_garbled_job || found.object.as_ref().is_some_and(|object| self.mention(&object.name)) {
            return true;
        }
        let is_object = source.text().lines().any(|line| line.trim_start_matches([' ', '"']).starts_with("apiVersion"));
        // `kubectl apply -f` takes a folder at a time.
        let is_beside_job = source.path().parent().is_some_and(|folder| self.folders.contains(folder));
        if found.severity == Severity::Error && is_stub(source) {
            return false;
        }
        if is_beside_job {
            return true;
        }
        let is_refusal = found.severity == Severity::Error && found.rule.group == Group::Invalid;
        found.severity = found.severity.min(Severity::Warning);
        is_refusal && is_object
    }
}

/// Whether its name or its text asks the reader to fill it in.
fn is_stub(source: &Source) -> bool {
    static NAME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)[._-](example|sample|template)[._-]").ok());
    static BLANK: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let asks =
            r"(?-u)(?i:your[_ -]|change[_ -]?me|replace[_ -]|fill[_ -]in|xxxx)|TODO|<[\w -]+>|\$\{?[A-Za-z]|\{\{";
        Regex::new(&format!(r"{asks}|\w: +# *(?i:put|add|enter|insert|set|fill|paste|provide)\b")).ok()
    });
    let name = source.path().file_name().unwrap_or_default().to_string_lossy();
    NAME.iter().any(|stub| stub.is_match(&name)) || BLANK.iter().any(|blank| blank.is_match(source.text()))
}
