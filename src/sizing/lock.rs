//! `muster.lock`: the sizes of automatic jobs and the names of adopted ones, pinned so that nothing restarts.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use crate::base::diagnostic::Failure;
use crate::base::files;
use crate::base::source::{Location, ReadError, Source, Span};
use crate::config::{Settings, toml_failure};
use crate::job::{Adoption, Job, split_revision};
use crate::sizing::fingerprint;

const FILE_NAME: &str = "muster.lock";
/// A lock that adopts no job is written as version 1, which every release reads.
const FORMAT_VERSION: i64 = 2;

#[derive(Clone, Default, PartialEq)]
pub struct Lock {
    entries: BTreeMap<Key, Entry>,
}

/// An empty `env` or `namespace` is one that was not given.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    env: String,
    namespace: String,
    kind: String,
    name: String,
}

#[derive(Clone, PartialEq)]
struct Entry {
    size: Option<Size>,
    adoption: Option<Adoption>,
}

#[derive(Clone, PartialEq)]
struct Size {
    replicas: BTreeMap<String, u32>,
    fingerprint: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredLock {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    job: Vec<toml::Spanned<StoredEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct StoredEntry {
    #[serde(default)]
    env: String,
    #[serde(default)]
    namespace: String,
    kind: String,
    name: String,
    replicas: Option<BTreeMap<String, u32>>,
    fingerprint: Option<String>,
    adopted_as: Option<String>,
    revision: Option<String>,
}

impl StoredEntry {
    /// The error says what is wrong with it.
    fn read(self) -> Result<(Key, Entry), &'static str> {
        let Self { env, namespace, kind, name, replicas, fingerprint, adopted_as, revision } = self;
        if replicas.is_some() != fingerprint.is_some() || adopted_as.is_none() && replicas.is_none() {
            return Err("this entry needs both `replicas` and `fingerprint`");
        }
        if adopted_as.is_some() != revision.is_some() {
            return Err("this entry needs both `adopted-as` and `revision`");
        }
        let is_own = |adopted: &str| adopted == name || split_revision(adopted).is_some_and(|(stem, _)| stem == name);
        if !adopted_as.as_deref().is_none_or(is_own) {
            return Err("`adopted-as` must be the job's name, with or without a revision");
        }
        let entry = Entry {
            size: replicas.zip(fingerprint).map(|(replicas, fingerprint)| Size { replicas, fingerprint }),
            adoption: adopted_as
                .zip(revision)
                .map(|(name, revision)| Adoption { name: name.into(), revision: revision.into() }),
        };
        Ok((Key { env, namespace, kind, name }, entry))
    }
}

/// What the lock says of an automatic job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locked {
    Size(u32),
    /// Its bounds, requests or placement have changed since.
    Stale,
    Missing,
}

impl Key {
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

    fn parse(source: Arc<Source>) -> Result<Self, Failure> {
        let text = source.text();
        let refuse =
            |message: &str, help: &str, span| Failure::new(message, help).at(Location { source: source.clone(), span });
        let markers = ["<<<<<<<", "=======", ">>>>>>>"].into_iter().flat_map(|marker| text.match_indices(marker));
        if let Some((at, marker)) = markers.filter(|(at, _)| *at == 0 || text[..*at].ends_with('\n')).min() {
            let help = "keep each job's entry from the side that is deployed, then run `muster lock`";
            return Err(refuse(
                "the lock has merge conflict markers",
                help,
                source.whole().part(at..at + marker.len()),
            ));
        }
        const RESTORE: &str = "restore the file from Git; deleting it would resize or rename the jobs that it pins";
        let damaged = |error| Failure { help: RESTORE.into(), ..toml_failure(&error, &source) };
        let table: toml::Table = text.parse().map_err(damaged)?;
        if let Some(version) =
            table.get("version").and_then(toml::Value::as_integer).filter(|&version| version > FORMAT_VERSION)
        {
            return Err(refuse(
                &format!("the lock has format version {version}, from a newer muster"),
                "upgrade muster",
                Span::NONE,
            ));
        }
        let mut lock = Self::default();
        for stored in toml::from_str::<StoredLock>(text).map_err(damaged)?.job {
            let span = source.whole().part(stored.span());
            let (key, entry) = stored.into_inner().read().map_err(|cause| refuse(cause, RESTORE, span))?;
            if lock.entries.insert(key, entry.clone()).is_some_and(|other| other != entry) {
                return Err(refuse("the lock has two entries for this job", "keep the one that is deployed", span));
            }
        }
        Ok(lock)
    }

    fn entry(&self, job: &Job, settings: &Settings) -> Option<&Entry> {
        if self.entries.is_empty() {
            return None;
        }
        let keys = [Some(Key::of(job, settings)), Key::respelled(job, settings)];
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
            let key = Key::of(job, settings);
            // With a configured namespace both keys are surely this job's, and the other one would go stale.
            if let Some(old) = Key::respelled(job, settings).filter(|_| settings.namespace.is_some()) {
                lock.entries.remove(&old);
            }
            let size = job.auto_size.as_ref().map(|auto| Size {
                replicas: auto
                    .sized_roles()
                    .map(|at| (job.roles[at].name.to_string(), job.roles[at].replicas))
                    .collect(),
                fingerprint: fingerprint(job, auto).into(),
            });
            if size.is_none() && job.adoption.is_none() {
                lock.entries.remove(&key);
            } else {
                lock.entries.insert(key, Entry { size, adoption: job.adoption.clone() });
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
        let rendered = render().inspect_err(|_| before.iter().for_each(|before| before.restore(existed, settings)))?;
        let has_dropped_entries = Self::write(jobs, all, settings)?.is_some();
        Ok((rendered, before.is_some() || has_dropped_entries))
    }

    /// Puts this env's entries back into the file, as far as that works: the caller has another failure to report.
    fn restore(&self, existed: bool, settings: &Settings) {
        let is_own = |key: &Key| key.env == settings.env_name.as_deref().unwrap_or_default();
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

    pub fn to_text(&self) -> String {
        let (version, purpose) = if self.entries.values().any(|entry| entry.adoption.is_some()) {
            (FORMAT_VERSION, "jobs at their names and sizes")
        } else {
            (1, "automatic jobs at their size")
        };
        let mut text = format!("# Written by muster. Commit it: it keeps {purpose}.\nversion = {version}\n");
        for (key, entry) in &self.entries {
            text.push_str("\n[[job]]\n");
            let names = [("env", &key.env), ("namespace", &key.namespace), ("kind", &key.kind), ("name", &key.name)];
            let names = names
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(field, value)| (field, toml::Value::from(value.as_str())));
            let size = entry.size.iter().flat_map(|size| {
                [("replicas", size.replicas.clone().into()), ("fingerprint", size.fingerprint.as_str().into())]
            });
            let adoption = entry.adoption.iter().flat_map(|adoption| {
                [("adopted-as", adoption.name.as_str().into()), ("revision", adoption.revision.as_str().into())]
            });
            for (field, value) in names.chain(size).chain(adoption) {
                let _ = writeln!(text, "{field} = {value}");
            }
        }
        text
    }
}
