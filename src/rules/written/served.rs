//! Whether a cluster serves an object's kind under its `apiVersion`.

use crate::base::diagnostic::{Findings, rules};
use crate::base::words::{self, excerpt};
use crate::config::KubernetesVersion;
use crate::k8s::schema::{UNAVAILABLE_API_VERSION, built_in, correct_spelling};
use crate::rules::queues::{self, QueueKind};
use crate::rules::schemas::Schemas;
use crate::yaml::{Node, edit};

rules! {
    /// An object is nearly one of Kubernetes' own or of a queueing system's, but its `kind` or its `apiVersion` is misspelt.
    ///
    /// No cluster serves it, so the sync fails with "no matches for kind". Kinds are case-sensitive.
    UNKNOWN_KIND = "unknown-kind", Invalid, Error;
}

const SET_VERSION: &str = "give your cluster's version with `--kubernetes-version`";

/// Reports why the cluster does not serve the object. An unknown custom resource counts as served.
pub fn check(object: &Node, schemas: &Schemas, version: KubernetesVersion, findings: &mut Findings) -> bool {
    let own = (object["apiVersion"].str(), object.kind());
    findings.passes(|findings| {
        if let Some(served) = schemas.served_versions(object) {
            check_custom(object, served, findings);
        } else if let Some(kind) = queues::kind_of(object) {
            check_queue_version(object, kind, findings);
        } else if let Some(removed) = built_in::removed_in(own.0, own.1) {
            check_old(object, KubernetesVersion(removed), version, findings);
        } else if built_in::stable().any(|known| known == own) {
            check_new(object, version, findings);
        } else if !may_be_newer(object, version) && findings.passes(|findings| check_spelling(object, findings)) {
            check_queue_spelling(object, findings);
        }
    })
}

/// The name of a CRD's group has a dot in it.
pub fn is_built_in_group(group: &str) -> bool {
    !group.contains('.') || built_in::stable().any(|(api_version, _)| group_of(api_version) == group)
}

fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

/// Whether it may be of an API that is younger than muster's list, or that a cluster has to turn on.
fn may_be_newer(object: &Node, version: KubernetesVersion) -> bool {
    let is_preview = object.version().contains("alpha") || object.version().contains("beta");
    is_preview && built_in::has_previews(object.group())
        || version.0 > built_in::NEWEST && built_in::stable().any(|(known, _)| group_of(known) == object.group())
}

fn check_custom(object: &Node, served: &[String], findings: &mut Findings) {
    if !served.iter().any(|version| version == object["apiVersion"].str()) {
        crate::k8s::schema::report_unserved(object, served, findings);
    }
}

fn check_old(object: &Node, removed: KubernetesVersion, version: KubernetesVersion, findings: &mut Findings) {
    if version < removed {
        return;
    }
    let (written, kind) = (&object["apiVersion"], object.kind());
    let message = format!("Kubernetes {removed} removed {kind} from `{}`", written.str());
    let Some(current) = current_version(kind) else {
        findings.report(&UNAVAILABLE_API_VERSION, written, message, "remove it: no current version has this kind");
        return;
    };
    // Fields may have moved too, which the next run shows.
    let order = format!("write `apiVersion: {current}`");
    findings
        .report(&UNAVAILABLE_API_VERSION, written, message, &order)
        .fix(edit::replace(written, current).guess(order));
}

fn check_new(object: &Node, version: KubernetesVersion, findings: &mut Findings) {
    let written = &object["apiVersion"];
    if let Some(added) = built_in::added_in(written.str()).map(KubernetesVersion).filter(|&added| version < added) {
        let message = format!("`{}` needs Kubernetes {added}, so {version} does not serve it", written.str());
        findings.report(&UNAVAILABLE_API_VERSION, written, message, format!("use a beta version, or {SET_VERSION}"));
    }
}

/// The newest stable `apiVersion` of a kind.
fn current_version(kind: &str) -> Option<&'static str> {
    built_in::stable().filter(|known| known.1 == kind).map(|(api_version, _)| api_version).max()
}

fn check_spelling(object: &Node, findings: &mut Findings) {
    let (kind, group) = (object.kind(), object.group());
    if let Some(current) = current_version(kind) {
        // Others have kinds of the same names, in groups of their own such as `networking.x-k8s.io`.
        let is_slip = !group.ends_with("x-k8s.io") && words::closest(group, [group_of(current)]).is_some();
        if is_built_in_group(group) || is_slip {
            report_api_version(object, current, findings);
        }
        return;
    }
    let siblings = built_in::stable().filter(|(known, _)| group_of(known) == group).map(|(_, kind)| kind);
    if let Some(meant) = words::closest(kind, siblings) {
        report_kind(object, meant, findings);
    }
}

/// A well-formed version that muster does not know may be an older or a newer one, so only a malformed one is reported.
fn check_queue_version(object: &Node, kind: &QueueKind, findings: &mut Findings) {
    let is_number = |digits: &str| digits.parse::<u8>().is_ok();
    let is_version = |rest: &str| match rest.split_once("alpha").or(rest.split_once("beta")) {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => is_number(rest),
    };
    if !object.version().strip_prefix('v').is_some_and(is_version) {
        check_custom(object, &kind.api_versions(), findings);
    }
}

fn check_queue_spelling(object: &Node, findings: &mut Findings) {
    let (group, kind) = (object["apiVersion"].str().split('/').next().unwrap_or_default(), object.kind());
    // Volcano's jobs are in another group than its queues, and `x-` is easily lost.
    let is_near = |own: &&QueueKind| {
        words::closest(group, [own.group]).is_some()
            || group == "batch.volcano.sh" && own.group.ends_with(".volcano.sh")
    };
    if let Some(meant) = queues::all().filter(|own| own.kind == kind && !built_in::has_previews(group)).find(is_near) {
        let version = meant.versions.iter().find(|own| **own == object.version()).unwrap_or(&meant.versions[0]);
        report_api_version(object, &format!("{}/{version}", meant.group), findings);
    } else if let Some(meant) = words::closest(kind, queues::all().filter(|own| own.group == group).map(|own| own.kind))
    {
        report_kind(object, meant, findings);
    }
}

fn report_api_version(object: &Node, meant: &str, findings: &mut Findings) {
    let written = &object["apiVersion"];
    let message = format!("there is no {} in `{}`", object.kind(), excerpt(written.str()));
    let fix = edit::replace(written, meant).guess(format!("write `{meant}`"));
    findings.report(&UNKNOWN_KIND, written, message, format!("write `apiVersion: {meant}`")).fix(fix);
}

fn report_kind(object: &Node, meant: &str, findings: &mut Findings) {
    let fix = correct_spelling(edit::replace(&object["kind"], meant), object.kind(), meant);
    let message = format!("there is no kind `{}`", excerpt(object.kind()));
    findings.report(&UNKNOWN_KIND, &object["kind"], message, format!("write `kind: {meant}`")).fix(fix);
}
