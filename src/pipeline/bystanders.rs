//! Objects that are not workloads, and are not applied together with one. Their faults are for other tools to find,
//! and fail no check.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::Judged;
use super::load::{Signs, foreign, requests_accelerators};
use super::strays::MALFORMED_OBJECT;
use super::targets::Loaded;
use crate::base::diagnostic::{Group, Severity};
use crate::base::source::Source;
use crate::cluster::Resource;
use crate::config::Settings;
use crate::kinds;
use crate::rules::queues;
use crate::yaml::Node;

/// The kinds that a Pod can name, and so need, although another target applies them.
const NAMED_BY_PODS: [&str; 6] =
    ["ConfigMap", "Namespace", "PersistentVolumeClaim", "Secret", "Service", "ServiceAccount"];

/// Lowers or drops the findings about bystanders, in the targets that muster does not deliver.
pub fn quieten(loaded: &[Loaded], judged: &mut [Judged]) {
    let undelivered = || judged.iter().filter(|it| !it.target.delivery.is_written());
    // Whoever names a folder or a target wants all of it checked.
    let is_narrowed = undelivered().any(|it| !it.target.env.selection.named.is_empty() || it.target.is_chosen);
    if is_narrowed || undelivered().all(|it| it.tally.diagnostics.is_empty()) {
        return;
    }
    // With no app and no workload in sight, the user has come for the plain Jobs, or else for whatever there is.
    if judged.iter().all(|it| it.target.app.is_none() && it.tally.with_workloads.is_empty()) {
        judged.iter_mut().for_each(|it| it.tally.with_workloads.append(&mut it.tally.with_housekeeping));
        if judged.iter().all(|it| !it.target.delivery.is_written() && it.tally.with_workloads.is_empty()) {
            return;
        }
    }
    let texts: Vec<_> = judged.iter().flat_map(|it| &it.tally.with_workloads).cloned().collect();
    let workloads = WorkloadTexts::new(&texts);
    for (loaded, judged) in loaded.iter().zip(judged).filter(|(_, judged)| !judged.target.delivery.is_written()) {
        quieten_target(loaded, judged, &workloads);
    }
}

fn quieten_target(loaded: &Loaded, Judged { target, tally }: &mut Judged, workloads: &WorkloadTexts) {
    // What no app applies may be meant for a cluster that has the operator's own CRD.
    if target.app.is_none() {
        for found in tally.diagnostics.iter_mut().filter(|found| found.is_about_stub_crd) {
            found.severity = found.severity.min(Severity::Warning);
            found.help += ", so that what it drops is checked";
        }
    }
    // An app or a build is applied as a whole. Of plain files, each may be applied alone.
    let is_whole = target.app.is_some() || !loaded.builds.is_empty();
    if is_whole {
        // An app or a build has all sorts of kinds beside its workloads, and nobody expects muster to know them.
        let others: HashSet<_> = target.inventory.repo.iter().map(|it| (it.root.kind(), it.root.name())).collect();
        tally.diagnostics.retain(|found| {
            let object = found.object.as_deref();
            let is_about_other = object.is_some_and(|it| others.contains(&(it.kind.as_str(), it.name.as_str())));
            !(found.is_about_kind && found.severity == Severity::Note && found.unchecked.is_none() && is_about_other)
        });
    }
    if tally.diagnostics.is_empty() || is_whole && !tally.with_workloads.is_empty() {
        return;
    }
    let with_workloads: HashSet<_> = tally.with_workloads.iter().map(|source| source.path()).collect();
    let sources = loaded.files.iter().filter(|file| !file.is_named).map(|file| &*file.source);
    let files: HashMap<_, _> = sources
        .filter(|source| !with_workloads.contains(source.path()))
        .map(|source| (source.path(), (source, OnceLock::new())))
        .collect();
    let roots = target.inventory.repo.iter().map(|document| &document.root);
    let always_counts = |root: &&Node| governs_jobs(root) || kinds::is_meant_for_accelerators(root, &target.settings);
    let counted: HashSet<_> = roots.filter(always_counts).map(|root| (root.kind(), root.name())).collect();

    tally.diagnostics.retain_mut(|found| {
        let Some((source, traits)) = files.get(found.location.source.path()) else { return true };
        let traits = traits.get_or_init(|| FileTraits::of(source, is_whole, &target.settings));
        // An app's definition may be a template too, which a script fills in before it applies it.
        let has_blank = found.severity == Severity::Error && foreign::has_blank(found.location.text());
        if is_whole && has_blank && found.unchecked.is_none() {
            return false;
        }
        let bears_on_workloads = match found.object.as_deref() {
            Some(object) => {
                let may_be_named = !is_whole || NAMED_BY_PODS.contains(&object.kind.as_str());
                counted.contains(&(object.kind.as_str(), object.name.as_str()))
                    || may_be_named && workloads.mention(&object.name)
            }
            None => traits.may_hide_workload,
        };
        let is_garbled_workload = *found.rule == MALFORMED_OBJECT && traits.has_gpu_container;
        if bears_on_workloads || is_garbled_workload || found.unchecked.is_some() {
            return true;
        }
        let is_housekeeping =
            found.object.as_ref().is_some_and(|object| ["Job", "CronJob"].contains(&object.kind.as_str()));
        if has_blank || found.severity == Severity::Error && traits.is_stub && !is_housekeeping {
            return false;
        }
        // `kubectl apply -f` takes a folder at a time.
        if !is_whole && workloads.lie_beside(source.path()) {
            return true;
        }
        let is_refusal = found.severity == Severity::Error && found.rule.group == Group::Invalid;
        found.severity = found.severity.min(Severity::Warning);
        is_housekeeping || is_refusal && traits.has_objects
    });
}

/// A queue, a policy or a quota decides about jobs that never name it.
fn governs_jobs(object: &Node) -> bool {
    let governs = |resource: Resource| {
        !resource.group.is_empty() && resource.kind != "StorageClass"
            || ["LimitRange", "ResourceQuota"].contains(&resource.kind)
    };
    Resource::of(object).is_some_and(governs) || queues::resembles_one(object)
}

/// What the text of a file with no workload shows, even if it does not parse.
struct FileTraits {
    has_objects: bool,
    may_hide_workload: bool,
    has_gpu_container: bool,
    is_stub: bool,
}

impl FileTraits {
    fn of(source: &Source, is_applied: bool, settings: &Settings) -> Self {
        let text = source.text();
        Self {
            has_objects: text.lines().any(|line| line.trim_start_matches([' ', '"']).starts_with("apiVersion")),
            may_hide_workload: text.contains("containers") || Signs::of([text], settings).holds_workload(),
            has_gpu_container: text.contains("image:") && requests_accelerators(text, settings),
            is_stub: !is_applied && foreign::is_stub(source),
        }
    }
}

/// Where the workloads of a run lie, and what they say.
struct WorkloadTexts<'a> {
    texts: &'a [Arc<Source>],
    folders: HashSet<&'a Path>,
    /// Every word of those texts that could name an object. Few runs need them.
    words: OnceLock<HashSet<&'a str>>,
}

impl<'a> WorkloadTexts<'a> {
    fn new(texts: &'a [Arc<Source>]) -> Self {
        let folders = texts.iter().filter_map(|source| source.path().parent()).collect();
        Self { texts, folders, words: OnceLock::new() }
    }

    fn mention(&self, name: &str) -> bool {
        let is_gap = |letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter);
        let words = || self.texts.iter().flat_map(|source| source.text().split(is_gap)).collect();
        !name.is_empty() && self.words.get_or_init(words).contains(name)
    }

    fn lie_beside(&self, file: &Path) -> bool {
        file.parent().is_some_and(|folder| self.folders.contains(folder))
    }
}
