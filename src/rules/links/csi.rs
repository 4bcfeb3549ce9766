//! Volumes whose driver runs as a sidecar, which a webhook adds only to a Pod that asks for it.

use std::cell::OnceCell;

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
    let written = OnceCell::new();
    for it in subject.role_pods() {
        let volumes = it.spec()["volumes"].items();
        if volumes.iter().all(|volume| !volume["csi"].exists() && !volume["persistentVolumeClaim"].exists()) {
            continue;
        }
        let written = written.get_or_init(|| {
            let mut written = [None; DRIVERS.len()];
            find_annotations(subject.job.root(), &mut written);
            written
        });
        for ((driver, key, is_required), written) in DRIVERS.into_iter().zip(written) {
            if it.pod.annotations()[key].exists() {
                continue;
            }
            let inline = volumes.iter().map(|volume| &volume["csi"]["driver"]).find(|own| own.str() == driver);
            let help = "put it under `metadata.annotations` of each Pod template that mounts the volume";
            // Another role's template may rightly have it.
            let is_on_a_pod = |found: &&Node| {
                subject.role_pods().any(|other| other.pod.annotations()[key].key_span() == found.key_span())
            };
            if let Some(misplaced) = written.filter(|found| !is_on_a_pod(found)) {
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

/// Finds the first place outside the containers where each driver's annotation is written.
fn find_annotations<'a>(node: &'a Node, written: &mut [Option<&'a Node>; DRIVERS.len()]) {
    for (key, value) in node.entries() {
        if value.is_map() || value.is_list() && key != "containers" {
            find_annotations(value, written);
        } else if let Some(at) = DRIVERS.iter().position(|(_, annotation, _)| key == annotation) {
            written[at].get_or_insert(value);
        }
    }
    node.items().iter().for_each(|item| find_annotations(item, written));
}
