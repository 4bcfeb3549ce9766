//! The result of a run, as every report gets it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::Env;
use super::coverage::{Fate, Tally};
use super::findings::{self, Settled};
use super::secrets::Confidential;
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::source::Source;
use crate::config::Settings;

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub files: usize,
    pub jobs: usize,
    pub skipped: usize,
    pub errors: usize,
    pub warnings: usize,
    /// How many files and folders hold a job that was not judged.
    pub unchecked: usize,
    /// How many files were judged around placeholders that have no value.
    pub with_placeholders: usize,
    /// Whether every job was held against a snapshot of its cluster.
    pub fit_checked: bool,
    /// Whether some job's snapshot does not show the cluster's admission policies.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub policies_unknown: bool,
    /// How many envs of `muster.toml` the flags have left out.
    pub envs_left_out: usize,
    /// How many findings are not shown, since the base has them too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_base: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unchecked {
    pub file: String,
    pub reason: String,
}

#[derive(Default)]
pub struct CheckReport {
    /// The files that were read and not skipped, in order.
    pub sources: Vec<Arc<Source>>,
    pub diagnostics: Vec<Diagnostic>,
    pub unchecked: Vec<Unchecked>,
    /// Every file under the paths, in order.
    pub fates: Vec<(PathBuf, Fate)>,
    pub summary: Summary,
    pub confidential: Confidential,
    /// The findings that leave a file unchecked. Silencing a rule does not make a job checked, so none is dropped here.
    gaps: Vec<Diagnostic>,
    /// What else became of the files that count as unchecked.
    hidden_fates: Vec<(PathBuf, Fate)>,
}

impl CheckReport {
    pub(super) fn new(by_env: Vec<(Arc<Env>, Tally)>, names_targets: bool, confidential: Confidential) -> Self {
        let mut report = Self { confidential, ..Self::default() };
        let mut settled = Vec::<Settled>::new();
        for (env, tally) in by_env {
            report.note_gaps(&tally.diagnostics);
            settled.extend(findings::settle(tally.diagnostics, &env.settings, &report.confidential));
            report.sources.extend(tally.sources);
            report.fates.extend(tally.fates);
            report.summary.jobs += tally.jobs;
            report.summary.skipped = report.summary.skipped.max(tally.skipped);
            report.summary.with_placeholders = report.summary.with_placeholders.max(tally.with_unknowns);
        }
        report.sources.sort_by(|left, right| left.path().as_os_str().cmp(right.path().as_os_str()));
        report.sources.dedup_by(|left, right| left.path().as_os_str() == right.path().as_os_str());
        report.diagnostics = findings::merge(settled, names_targets);
        report.list_unchecked();
        report.count();
        report
    }

    /// Takes in what was found after the run, by comparing it with another.
    pub fn add(&mut self, by_target: Vec<(Vec<Diagnostic>, &Settings)>) {
        let names_targets = by_target.len() > 1;
        by_target.iter().for_each(|(found, _)| self.note_gaps(found));
        self.list_unchecked();
        let settled =
            by_target.into_iter().flat_map(|(found, settings)| findings::settle(found, settings, &self.confidential));
        self.diagnostics.extend(findings::merge(settled.collect(), names_targets));
        self.diagnostics.sort_by(|left, right| left.location.order().cmp(&right.location.order()));
        self.count();
    }

    /// Takes back the findings that have been answered since, so that their files count as checked.
    pub fn withdraw(&mut self, is_answered: impl Fn(&Diagnostic) -> bool) {
        self.diagnostics.retain(|found| !is_answered(found));
        self.gaps.retain(|found| !is_answered(found));
        self.list_unchecked();
        self.count();
    }

    fn note_gaps(&mut self, found: &[Diagnostic]) {
        self.gaps.extend(found.iter().filter(|found| found.unchecked.is_some()).cloned());
    }

    /// Makes `unchecked` and `fates` agree with the gaps, and leaves each file its gravest fate.
    fn list_unchecked(&mut self) {
        self.fates.retain(|(_, fate)| !matches!(fate, Fate::Unchecked(_)));
        self.fates.append(&mut self.hidden_fates);
        let mut unchecked = BTreeSet::new();
        for found in &self.gaps {
            let source = found.location.traced().source;
            let reason = self.confidential.conceal_complaint(found.unchecked.as_deref().unwrap_or_default());
            self.fates.push((source.path().into(), Fate::Unchecked(reason.clone())));
            unchecked.insert(Unchecked { file: source.name(), reason });
        }
        self.unchecked = unchecked.into_iter().collect();
        self.fates.sort_by(|(left, its), (right, other)| (left.as_os_str(), its).cmp(&(right.as_os_str(), other)));
        self.fates.dedup_by(|later, (path, gravest)| {
            let is_same_file = later.0.as_os_str() == path.as_os_str();
            if is_same_file && matches!(gravest, Fate::Unchecked(_)) && !matches!(later.1, Fate::Unchecked(_)) {
                self.hidden_fates.push(later.clone());
            }
            is_same_file
        });
    }

    /// Drops the findings that `base` has too. Of several with one key, as many go as it has. One that speaks for
    /// several objects stays if it is new for any of them.
    pub fn subtract(&mut self, base: &Self) {
        let mut old = HashMap::<_, usize>::new();
        for found in &base.diagnostics {
            found.keys().for_each(|key| *old.entry((key, found.severity)).or_default() += 1);
        }
        let before = self.diagnostics.len();
        self.diagnostics.retain(|found| {
            let mut is_new = false;
            for key in found.keys() {
                match old.get_mut(&(key, found.severity)) {
                    Some(left) if *left > 0 => *left -= 1,
                    _ => is_new = true,
                }
            }
            is_new
        });
        self.summary.at_base = Some(before - self.diagnostics.len());
        self.count();
    }

    fn count(&mut self) {
        let of_level = |severity| self.diagnostics.iter().filter(|found| found.severity == severity).count();
        (self.summary.errors, self.summary.warnings) = (of_level(Severity::Error), of_level(Severity::Warning));
        (self.summary.files, self.summary.unchecked) = (self.sources.len(), self.unchecked.len());
    }
}
