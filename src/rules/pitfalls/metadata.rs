//! Keys of Kueue that stand where Kueue does not look for them.

use super::JobFacts;
use crate::base::diagnostic::{Findings, rules};
use crate::job::{KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL};
use crate::yaml::edit;

rules! {
    /// A key of Kueue is an annotation where it must be a label, or the reverse.
    ///
    /// Kueue reads the queue and the priority class from the job's labels, and a topology from the annotations of a
    /// Pod template. Anywhere else it passes over them without a word, and the job runs as if they were not there.
    MISPLACED_KUEUE_KEY = "misplaced-kueue-key", Pitfall, Warning;
}

const TOPOLOGY_KEYS: [&str; 2] =
    ["kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology"];

pub fn check(job: &JobFacts, findings: &mut Findings) {
    let root = job.root();
    let (labels, annotations) = (root.labels(), root.annotations());
    for key in [KUEUE_QUEUE_LABEL, KUEUE_PRIORITY_LABEL] {
        if let Some(annotation) = annotations.get(key)
            && !labels[key].exists()
        {
            let message = format!("Kueue reads `{key}` only from a label, so this annotation has no effect");
            let fix = edit::move_to(annotation, root, &["metadata", "labels", key]).guess("make it a label");
            findings
                .report(&MISPLACED_KUEUE_KEY, annotation.key_span(), message, "move it to `metadata.labels`")
                .fix(fix);
        }
    }
    for key in TOPOLOGY_KEYS {
        let templates = job.active_roles.iter().map(|role| role.written_template.labels());
        let mut elsewhere = [annotations, labels].into_iter().chain(templates);
        if let Some(misplaced) = elsewhere.find_map(|keys| keys.get(key))
            && job.active_roles.iter().all(|role| !role.annotations[key].exists())
        {
            let message =
                format!("Kueue reads `{key}` only from a Pod template's annotations, so the Pods may land anywhere");
            let help = "move it to the annotations of each Pod template";
            findings.report(&MISPLACED_KUEUE_KEY, misplaced.key_span(), message, help);
        }
    }
}
