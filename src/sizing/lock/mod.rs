//! `muster.lock`: the sizes of automatic jobs and the names of adopted ones, pinned so that nothing restarts.

mod format;

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::base::diagnostic::Failure;
use crate::base::files;
use crate::base::source::{ReadError, Source};
use crate::config::Settings;
use crate::job::{Adoption, Job};
use crate::sizing::fingerprint;

const FILE_NAME: &str = "muster.lock";

#[derive(Clone, Default, PartialEq)]
pub struct Lock {
    entries: BTreeMap<LockKey, LockEntry>,
}

/// An empty `env` or `namespace` is one that was not given.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct LockKey {
    env: String,
    namespace: String,
    kind: String,
    name: String,
}

#[derive(Clone, PartialEq)]
struct LockEntry {
    size: Option<LockedSize>,
    adoption: Option<Adoption>,
}

#[derive(Clone, PartialEq)]
struct LockedSize {
    replicas: BTreeMap<String, u32>,
    fingerprint: String,
}

/// What the lock says of an automatic job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locked {
    Size(u32),
    /// Its bounds, requests or placement have changed since.
    Stale,
    Missing,
}

impl LockKey {
    /// The namespace is the one written in the job, so that `-n` and Argo CD's destination do not lose an entry.
    fn of(job: &Job, settings: &Settings) -> Self {
        let env = settings.env_name.clone().unwrap_or_default();
        Self { env, namespace: job.root().namespace().into(), kind: job.kind.id.into(), name: job.name.to_string() }
    }

    /// The key that the job had before its namespace was written into it, or taken out of it.
    fn respelled(job: &Job, settings: &Settings) -> Option<Self> {
        let key = Self::of(job, settings);
        let namespace = match settings.namespace.as_deref() {
            _ if key.namespace.is_empty() => job.namespace_or_default(),
            Some(configured) if configured != key.namespace => return None,
            _ => "",
        };
        Some(Self { namespace: namespace.into(), ..key })
    }
}

impl Lock {
    pub fn path(settings: &Settings) -> PathBuf {
        settings.root.join(FILE_NAME)
    }

    /// The lock is empty if there is no file.
    pub fn read(settings: &Settings) -> Result<Self, Failure> {
        let path = Self::path(settings);
        match Source::read(&path) {
            Ok(source) => Self::parse(source),
            Err(ReadError::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.failure(&path)),
        }
    }

    fn entry(&self, job: &Job, settings: &Settings) -> Option<&LockEntry> {
        if self.entries.is_empty() {
            return None;
        }
        let keys = [Some(LockKey::of(job, settings)), LockKey::respelled(job, settings)];
        keys.iter().flatten().find_map(|key| self.entries.get(key))
    }

    pub fn adoption(&self, job: &Job, settings: &Settings) -> Option<&Adoption> {
        self.entry(job, settings)?.adoption.as_ref()
    }

    /// `None` for a job with fixed counts.
    pub fn find(&self, job: &Job, settings: &Settings) -> Option<Locked> {
        let auto = job.auto_size.as_ref()?;
        let Some(entry) = self.entry(job, settings).and_then(|entry| entry.size.as_ref()) else {
            return Some(Locked::Missing);
        };
        let stored =
            |(role, offset): (usize, u32)| entry.replicas.get(job.roles[role].name.as_str())?.checked_sub(offset);
        let size = auto
            .counts(0)
            .next()
            .and_then(stored)
            .filter(|&size| auto.allows(size) && entry.fingerprint == fingerprint(job, auto));
        Some(size.map_or(Locked::Stale, Locked::Size))
    }

    /// Returns the lock with an entry for each of `jobs`, whose counts are resolved.
    /// If they are `all` the jobs, this env keeps no other entry.
    pub fn updated(&self, jobs: &[Job], all: bool, settings: &Settings) -> Self {
        let mut lock = self.clone();
        lock.entries.retain(|key, _| !all || key.env != settings.env_name.as_deref().unwrap_or_default());
        for job in jobs {
            let key = LockKey::of(job, settings);
            // With a configured namespace both keys are surely this job's, and the other one would go stale.
            if settings.namespace.is_some()
                && let Some(old) = LockKey::respelled(job, settings)
            {
                lock.entries.remove(&old);
            }
            let size = job.auto_size.as_ref().map(|auto| LockedSize {
                replicas: auto
                    .sized_roles()
                    .map(|at| (job.roles[at].name.to_string(), job.roles[at].replicas))
                    .collect(),
                fingerprint: fingerprint(job, auto).into(),
            });
            if size.is_none() && job.adoption.is_none() {
                lock.entries.remove(&key);
            } else {
                lock.entries.insert(key, LockEntry { size, adoption: job.adoption.clone() });
            }
        }
        lock
    }

    /// Applies [`Lock::updated`] to the file, and returns what it held before, if that differs.
    pub fn write(jobs: &[Job], all: bool, settings: &Settings) -> Result<Option<Self>, Failure> {
        Self::change(settings, |lock| lock.updated(jobs, all, settings))
    }

    /// Updates the file around `render`, so that whatever stops the run, each job in the output folder keeps its entry.
    /// Returns what `render` gave, and whether the lock has changed.
    pub fn write_around<T>(
        jobs: &[Job],
        all: bool,
        settings: &Settings,
        render: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<(T, bool), Failure> {
        let existed = Self::path(settings).exists();
        // A size that is pinned and not yet rendered is harmless, and the reverse is not.
        let before = Self::change(settings, |lock| {
            let mut both = lock.clone();
            both.entries.extend(Self::default().updated(jobs, all, settings).entries);
            both
        })?;
        let rendered = render();
        if let (Err(_), Some(before)) = (&rendered, &before) {
            before.restore(existed, settings);
        }
        let rendered = rendered?;
        let has_dropped_entries = Self::write(jobs, all, settings)?.is_some();
        Ok((rendered, before.is_some() || has_dropped_entries))
    }

    /// Puts this env's entries back into the file, as far as that works: the caller has another failure to report.
    fn restore(&self, existed: bool, settings: &Settings) {
        let is_own = |key: &LockKey| key.env == settings.env_name.as_deref().unwrap_or_default();
        let _ = Self::change(settings, |now| {
            let others = now.entries.iter().filter(|(key, _)| !is_own(key));
            let entries = others.chain(self.entries.iter().filter(|(key, _)| is_own(key)));
            Self { entries: entries.map(|(key, entry)| (key.clone(), entry.clone())).collect() }
        });
        let _guard = files::exclusive(settings.root());
        if !existed && Self::read(settings).is_ok_and(|lock| lock.entries.is_empty()) {
            let _ = std::fs::remove_file(Self::path(settings));
        }
    }

    /// Edits the file, and returns what it held before, if that differs.
    fn change(settings: &Settings, edit: impl FnOnce(&Self) -> Self) -> Result<Option<Self>, Failure> {
        // Read again under the guard: a run for another env may have written since.
        let _guard = files::exclusive(settings.root());
        let before = Self::read(settings)?;
        let after = edit(&before);
        if after == before {
            return Ok(None);
        }
        files::replace(&Self::path(settings), after.to_text().as_bytes())?;
        Ok(Some(before))
    }
}
