//! Documents that are not to be applied with the jobs, and objects that a slip has made to look like those.

use std::path::Path;

use super::coverage::{Gap, SKIPPED_DOCUMENT};
use super::load::Signs;
use crate::apps::SYNC_OPTIONS;
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::config::Settings;
use crate::kinds;
use crate::yaml::{Node, Parsed, edit};

rules! {
    /// A document is nearly a Kubernetes object, or holds objects in a way that kubectl does not read.
    ///
    /// It lacks `apiVersion`, `kind` or `metadata`, is a bare list, or has run into the next document. Passing over it
    /// would take the object out of the render, and Argo CD or Flux would prune it.
    pub MALFORMED_OBJECT = "malformed-object", Invalid, Error;
}

const ARGO_CD_KINDS: [&str; 4] = ["Application", "ApplicationSet", "AppProject", "ConfigManagementPlugin"];
const HEADER: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Why a document that is no job is left out, to follow "it".
pub fn reason(root: &Node) -> Option<&'static str> {
    let group = root.group();
    if group == "kustomize.config.k8s.io" {
        Some("belongs to kustomize")
    } else if group.ends_with("toolkit.fluxcd.io") || group == "argoproj.io" && ARGO_CD_KINDS.contains(&root.kind()) {
        Some("controls Argo CD or Flux")
    } else if !is_object(root) || is_of_skaffold(root) {
        Some("is not a Kubernetes object")
    } else {
        None
    }
}

pub fn is_of_skaffold(root: &Node) -> bool {
    root.group().starts_with("skaffold")
}

/// Why a document that looks like an object is only a part of one, to follow "it".
pub fn fragment(root: &Node, file: &Path) -> Option<&'static str> {
    if root["$patch"].exists() {
        return Some("is a patch");
    }
    // Spark, Flink and Airflow make Pods from such a file, and bring the image themselves.
    let containers = root["spec"]["containers"].items();
    let lacks_image = containers.is_empty() || containers.iter().any(|container| container["image"].is_empty());
    let is_of_tool = |container: &Node| {
        ["spark-kubernetes-", "flink-main-"].iter().any(|it| container["name"].str().starts_with(it))
    };
    let is_named_so =
        || file.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("template"));
    let is_template = root.kind() == "Pod" && lacks_image && (containers.iter().any(is_of_tool) || is_named_so());
    is_template.then_some("is a Pod template for another tool")
}

/// Whether it is only a part of an object, which Argo CD merges into one that is on the cluster already.
pub fn is_merged_by_server(root: &Node) -> bool {
    let lacks_essentials = match (root.group(), root.kind()) {
        ("", "Service") => !root["spec"]["ports"].exists() && !root["spec"]["selector"].exists(),
        ("apps", _) => !root["spec"]["selector"].exists(),
        _ => false,
    };
    lacks_essentials && root.annotations()[SYNC_OPTIONS].str().contains("ServerSideApply=true")
}

fn is_object(root: &Node) -> bool {
    !root.kind().is_empty() && !root["apiVersion"].str().is_empty() && root["metadata"].exists()
}

/// Applying a dump of the cluster would be a disaster, and nobody keeps a Node's status in Git otherwise.
pub fn is_from_cluster_dump(root: &Node) -> bool {
    root.kind() == "Node" && root["status"].exists()
}

/// Reports a document that is one slip away from an object, or from a list of them.
pub fn check_slips(root: &Node, findings: &mut Findings) {
    let is_item = |node: &Node| is_object(node) && node["metadata"].is_map();
    if root.is_list() && root.items().iter().any(is_item) {
        let help = "put `---` between the objects, or put the list under `items` of a `kind: List`";
        findings.report(&MALFORMED_OBJECT, root, "kubectl does not read a bare list of objects", help);
    } else if root.kind().ends_with("List") {
        let holds_objects = |value: &Node| is_item(value) || value.items().iter().any(is_item);
        if let Some((_, stray)) = root.entries().iter().find(|(_, value)| holds_objects(value)) {
            let message = "the objects of a List must be a list under `items`";
            findings.report(&MALFORMED_OBJECT, stray, message, "write `items:`, and start each object with `- `");
        }
    } else if !is_object(root) {
        check_header(root, findings);
    }
}

fn check_header(root: &Node, findings: &mut Findings) {
    let missing: Vec<_> = HEADER
        .into_iter()
        .filter(|&key| root[key].is_empty() || key != "metadata" && root[key].as_str().is_none())
        .collect();
    let [key] = missing[..] else { return };
    let misspelt =
        root.entries().iter().find(|(written, _)| written != key && words::closest(written, [key]).is_some());
    // The settings files of kubeadm, kind and the like have no metadata either, but nor do they have a `spec`.
    let is_meant = match key {
        "metadata" => {
            root["spec"].exists() && !root.group().contains('.') || root["data"].exists() || root.get(key).is_some()
        }
        _ => !root.name().is_empty() && root.entries().len() > 2,
    };
    if let Some((written, value)) = misspelt {
        let message = format!("this object has `{}` in the place of `{key}`", words::excerpt(written));
        let fix = edit::rename(value, key).safe(format!("write `{key}`"));
        findings.report(&MALFORMED_OBJECT, value.key_span(), message, format!("write `{key}`")).fix(fix);
    } else if is_meant && !root.group().starts_with("kustomize") {
        findings.report(
            &MALFORMED_OBJECT,
            root.get(key).unwrap_or(root),
            format!("this object has no `{key}`"),
            "add it",
        );
    }
}

/// Reports a HelmRelease among files that muster delivers, where its author expects it to be applied with them.
pub fn check_not_delivered(root: &Node, findings: &mut Findings) {
    if root.kind() == "HelmRelease" {
        let message = format!("the HelmRelease `{}` is left out of what muster renders", words::excerpt(root.name()));
        let help = "have Flux apply it from a folder of its own, outside `paths`, or list it under `exclude`";
        findings.report(&SKIPPED_DOCUMENT, &root["kind"], message, help).severity(Severity::Warning);
    }
}

/// With no `---` between two objects, the second one's keys replace the first's, and the first is gone.
pub fn check_runs_together(parsed: &Parsed, findings: &mut Findings) {
    let second = |key: &str| {
        let own = parsed.root[key].key_span();
        parsed.duplicate_keys.iter().find(|duplicate| duplicate.second == own).map(|duplicate| duplicate.second)
    };
    if let (Some(kind), Some(_)) = (second("kind"), second("metadata")) {
        let message = "two objects are written as one document, so the first is lost";
        findings.report(
            &MALFORMED_OBJECT,
            second("apiVersion").unwrap_or(kind),
            message,
            "put a line with `---` between them",
        );
    }
}

/// A job at any depth in a document that is no object, such as a playbook.
pub fn hidden_job(node: &Node, settings: &Settings) -> Option<(Span, Gap)> {
    let is_job = node["spec"].is_map() && kinds::find(node["apiVersion"].str(), node.kind(), settings).is_some();
    if is_job && node["metadata"].is_map() {
        let gap = Gap::new(
            format!("this {} is inside a document that is no object", node.kind()),
            "make it a document of its own",
        );
        return Some((node["kind"].span(), gap));
    }
    node.children().find_map(|inner| hidden_job(inner, settings))
}

/// A job that an object holds in a form which muster does not read.
pub fn held_job(root: &Node, settings: &Settings) -> Option<Gap> {
    let is_job_text = |text: &str| text.contains("apiVersion") && Signs::of([text], settings).holds_workload();
    let is_of_operator =
        || root.group().contains('.') && kinds::names(settings).any(|(group, _)| group == root.group());
    if root.kind() == "ConfigMap" && root["data"].entries().iter().any(|(_, value)| is_job_text(value.str())) {
        Some(Gap::new("a ConfigMap in it holds a job as text", "pipe that text into `muster check -`"))
    } else if root["spec"]["jobTemplate"].is_map() && is_of_operator() {
        let cause = format!("muster does not read the `jobTemplate` of a {}", words::excerpt(root.kind()));
        Some(Gap::new(cause, "declare the kind under `[[workloads]]`"))
    } else {
        None
    }
}
