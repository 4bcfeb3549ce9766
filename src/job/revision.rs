//! The revision of a job. It is in the name of every running Pod, so a change to what goes into it
//! restarts every job of every user.

use super::{Job, KAI_QUEUE_LABEL, KUEUE_PRIORITY_LABEL, RUN_ANNOTATION};
use crate::config::Backend;
use crate::k8s::digest;
use crate::yaml::{Node, Text, map};

pub const REVISION_LENGTH: usize = 8;

impl Job {
    /// Everything that restarts the job when it changes. Only input counts, never what muster makes of it.
    pub fn revision_inputs(&self) -> Node {
        let backend = self.group_backend();
        let for_kueue = |label: &Node| (backend == Backend::Kueue).then(|| label.clone());
        map! {
            "kind" => self.kind.id,
            "version" => self.kind.version,
            "name" => &self.name,
            "spec" => &self.with_counts(|_| true)["spec"],
            "gang" => backend.name(),
            "queue" => match backend {
                Backend::Kai => Some(self.root().labels()[KAI_QUEUE_LABEL].clone()),
                _ => for_kueue(self.kueue_queue()),
            },
            "priority" => for_kueue(&self.root().labels()[KUEUE_PRIORITY_LABEL]),
            "settings" => Node::from_entries(self.used_settings.0.clone()),
            "run" => self.root().annotations()[RUN_ANNOTATION].non_empty(),
            "referenced" => self.referenced_inputs.non_empty(),
        }
    }

    /// The job's counts must be resolved first, since they are part of it.
    pub fn revision(&self) -> Text {
        digest::hex(&self.revision_inputs(), REVISION_LENGTH)
    }
}
