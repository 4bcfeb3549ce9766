//! Telling jobs from other objects, and from slips that would otherwise pass unchecked.

use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::config::Settings;
use crate::job::Kind;
use crate::yaml::{Node, edit};

rules! {
    /// An object is nearly a job: its kind is misspelt, or its group or version is not a supported one.
    ///
    /// Passing it through would hide a job that no cluster serves. The message gives the `apiVersion` and
    /// `kind` to use, and what else changes when you move from an old version.
    UNSUPPORTED_KIND = "unsupported-kind", Invalid, Error;
}

pub enum Recognized {
    Job(&'static Kind),
    /// It has been reported.
    NearMiss,
    Other,
}

pub fn recognize(root: &Node, settings: &Settings, findings: &mut Findings) -> Recognized {
    // A batch Job with tasks is a Volcano Job under the wrong `apiVersion`.
    let is_meant = |known: &&Kind| !(known.is_built_in() && root["spec"]["tasks"].is_list());
    if let Some(known) = super::find(root["apiVersion"].str(), root.kind(), settings).filter(is_meant) {
        return Recognized::Job(known);
    }
    let meant: Vec<_> = super::all().filter(|known| !known.passes_through && resembles(root, known)).collect();
    match meant.iter().find(|known| known.name == root.kind()).or(meant.first()) {
        Some(known) if known.name == root.kind() => report_version(root, known, &meant, findings),
        Some(known) => report_kind(root, known.name, findings),
        None if findings.passes(|findings| check_for_slip(root, settings, findings)) => return Recognized::Other,
        None => {}
    }
    Recognized::NearMiss
}

fn report_kind(root: &Node, meant: &str, findings: &mut Findings) {
    let (message, change) = match root.get("kind").filter(|kind| !kind.is_empty()) {
        Some(kind) => (format!("there is no kind `{}`", words::excerpt(kind.str())), Some(edit::replace(kind, meant))),
        None => ("this job has no `kind`".into(), None),
    };
    let help = format!("write `kind: {meant}`");
    let fix = change.and_then(|change| change.guess(&help));
    findings.report(&UNSUPPORTED_KIND, root.get("kind").unwrap_or(root), message, help).fix(fix);
}

fn report_version(root: &Node, first: &Kind, meant: &[&Kind], findings: &mut Findings) {
    let current = meant.iter().filter(|known| known.name == first.name && known.version != "v1alpha2");
    let mut help =
        format!("write {}", words::one_of(current.map(|known| format!("apiVersion: {}", known.api_version()))));
    if root.group().ends_with("kubeflow.org") && root.version() != first.version {
        if !root["spec"].entries().iter().any(|(key, roles)| key.ends_with("ReplicaSpecs") && !roles.is_list()) {
            help += &format!(", give each role its own `template` as `muster schema {}` shows", first.slug);
        }
        help += ", and move `cleanPodPolicy`, `backoffLimit` and the time limits under `spec.runPolicy`";
    }
    let message = match root["apiVersion"].as_str() {
        Some(written) => format!("{} is not supported as `{}`", first.name, words::excerpt(written)),
        None => format!("this {} has no `apiVersion`", first.name),
    };
    findings.report(&UNSUPPORTED_KIND, root.get("apiVersion").unwrap_or(&root["kind"]), message, help);
}

fn resembles(root: &Node, known: &Kind) -> bool {
    // Few words lie within a slip of a long name. A short one has neighbours, which other vendors may use.
    const DISTINCTIVE_LENGTH: usize = 9;
    let kind = root.kind();
    let vendor = |group: &'static str| group.rsplit('.').nth(1).unwrap_or(group);
    let is_related_group = known.groups.iter().any(|&group| root["apiVersion"].str().contains(vendor(group)));
    if known.name == "Job" {
        // Kubernetes and many operators have a Job too, but only Volcano's has tasks.
        let tasks = &root["spec"]["tasks"];
        if kind == "Job" {
            return is_related_group || tasks.is_list();
        }
        let is_named_alike = kind.to_lowercase().ends_with("job") && !kind.starts_with("Cron");
        return tasks.exists() && (known.groups.contains(&root.group()) || is_related_group && is_named_alike);
    }
    let has_its_roles = has_roles_of(root, known);
    let others = || super::all().map(|other| other.name).filter(|&name| name != "Job");
    // Most objects are near no kind, and one comparison shows that.
    let is_nearest =
        || words::closest(kind, [known.name]).is_some() && words::closest(kind, others()) == Some(known.name);
    kind.eq_ignore_ascii_case(known.name)
        || has_its_roles && (kind.is_empty() || known.groups.contains(&root.group()))
        || (has_its_roles || is_related_group || known.name.len() >= DISTINCTIVE_LENGTH) && is_nearest()
}

/// Whether the `spec` has a field under which this kind keeps roles.
fn has_roles_of(root: &Node, known: &Kind) -> bool {
    let stem = known.name.trim_end_matches("Job").to_lowercase();
    let is_kept = |key: &str| known.stored.and_then(|stored| stored.keep.field("spec")?.field(key)).is_some();
    let is_own = |key: &str| match key.strip_suffix("ReplicaSpecs") {
        Some(prefix) => !prefix.is_empty() && stem.starts_with(prefix),
        None if key == "replicaSpecs" => known.groups.is_empty(),
        None => is_kept(key),
    };
    root["spec"].entries().iter().any(|(key, value)| value.is_map() && is_own(key))
}

/// The kinds that are delivered as written have namesakes in other groups and versions, which are no mistakes.
/// Only a slip in the name of the kind or of its group is one.
fn check_for_slip(root: &Node, settings: &Settings, findings: &mut Findings) {
    let (kind, group) = (root.kind(), root.group());
    let runtimes = super::referenced().map(|resource| (resource.group, resource.kind));
    let known: Vec<_> = super::names(settings).chain(runtimes).filter(|(group, _)| !group.is_empty()).collect();
    let in_group = known.iter().filter(|(own, _)| *own == group).map(|(_, name)| *name);
    // Early releases of Kubeflow Trainer served its kinds in `kubeflow.org` itself.
    let has_moved_to = |own: &&str| group == "kubeflow.org" && own.ends_with(".kubeflow.org");
    let mut of_kind = known.iter().filter(|(_, name)| *name == kind).map(|(own, _)| *own);
    if let Some(meant) = words::closest(kind, in_group).filter(|&meant| meant != kind) {
        report_kind(root, meant, findings);
    } else if let Some(meant) =
        words::closest(group, of_kind.clone()).or_else(|| of_kind.find(has_moved_to)).filter(|&meant| meant != group)
    {
        let message = format!("there is no {kind} in the group `{}`", words::excerpt(group));
        findings.report(
            &UNSUPPORTED_KIND,
            &root["apiVersion"],
            message,
            format!("write `apiVersion: {meant}/{}`", root.version()),
        );
    }
}
