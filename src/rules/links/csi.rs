//! Volumes whose driver runs as a sidecar, which a webhook adds only to a Pod that asks for it.

use crate::base::diagnostic::{Findings, rules};
use crate::job::Sight;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A Pod mounts a volume whose CSI driver needs an annotation on the Pod, and lacks it.
    ///
    /// GKE adds the sidecar of its Cloud Storage and Parallelstore drivers only to a Pod with the driver's annotation.
    /// Without it the volume never mounts. On the job itself, or on a Job template, the annotation reaches no Pod.
    MISSING_DRIVER_ANNOTATION = "missing-driver-annotation", Pitfall, Warning;
}

/// Each driver with its annotation, and whether the newest version still needs that.
const DRIVERS: [(&str, &str, bool); 2] = [
    ("gcsfuse.csi.storage.gke.io", "gke-gcsfuse/volumes", true),
    ("parallelstore.csi.storage.gke.io", "gke-parallelstore/volumes", false),
];

pub fn check(subject: &Subject, findings: &mut Findings) {
    if subject.job.facts().sight() != Sight::Templates {
        return;
    }
    for it in subject.role_pods() {
        let volumes = it.spec()["volumes"].items();
        if volumes.iter().all(|volume| !volume["csi"].exists() && !volume["persistentVolumeClaim"].exists()) {
            continue;
        }
        for (driver, key, is_required) in DRIVERS {
            if it.pod.annotations()[key].exists() {
                continue;
            }
            let inline = volumes.iter().map(|volume| &volume["csi"]["driver"]).find(|own| own.str() == driver);
            let help = "put it under `metadata.annotations` of each Pod template that mounts the volume";
            // Another role's template may rightly have it.
            let is_on_a_pod = |found: &&Node| {
                subject.role_pods().any(|other| other.pod.annotations()[key].key_span() == found.key_span())
            };
            if let Some(misplaced) = find_key(subject.job.root(), key).filter(|found| !is_on_a_pod(found)) {
                let message = format!("`{key}` reaches no Pod from here, so the volume never mounts");
                findings
                    .report(&MISSING_DRIVER_ANNOTATION, misplaced.key_span(), message, help)
                    .related(inline, "the driver");
            } else if let Some(inline) = inline
                && is_required
            {
                let message = format!("the Pod lacks the annotation `{key}: \"true\"`, so this volume never mounts");
                findings.report(&MISSING_DRIVER_ANNOTATION, inline, message, help);
            }
        }
    }
}

/// The first label or annotation of this name on the job, or on a template that is not a Pod's.
fn find_key<'a>(node: &'a Node, key: &str) -> Option<&'a Node> {
    let mut inner =
        node.entries().iter().filter(|(name, _)| name != "containers").map(|(_, value)| value).chain(node.items());
    node.get(key).or_else(|| inner.find_map(|value| find_key(value, key)))
}
