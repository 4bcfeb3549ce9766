//! The text of `muster.lock`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde::Deserialize;

use super::{Lock, LockEntry, LockKey, LockedSize};
use crate::base::diagnostic::Failure;
use crate::base::source::{Location, Source, Span};
use crate::config::toml_failure;
use crate::job::{Adoption, split_revision};

/// A lock that adopts no job is written as version 1, which every release reads.
const FORMAT_VERSION: i64 = 2;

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
    fn read(self) -> Result<(LockKey, LockEntry), &'static str> {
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
        let entry = LockEntry {
            size: replicas.zip(fingerprint).map(|(replicas, fingerprint)| LockedSize { replicas, fingerprint }),
            adoption: adopted_as
                .zip(revision)
                .map(|(name, revision)| Adoption { name: name.into(), revision: revision.into() }),
        };
        Ok((LockKey { env, namespace, kind, name }, entry))
    }
}

impl Lock {
    pub(super) fn parse(source: Arc<Source>) -> Result<Self, Failure> {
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
