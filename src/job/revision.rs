//! The revision of a job. It is in the name of every running Pod, so a change to what goes into it
//! restarts every job of every user.

use super::edits::REVISION_LENGTH;
use super::{Blueprint, Job, KAI_QUEUE_LABEL, KUEUE_PRIORITY_LABEL, RUN_ANNOTATION};
use crate::config::Backend;
use crate::k8s::digest;
use crate::yaml::{Node, Text, map};

impl Job {
    /// Everything that restarts the job when it changes. Only input counts, never what muster makes of it.
    pub fn revision_inputs(&self) -> Node {
        if let Some(alone) = self.operator.without_borrowed(self) {
            return alone.revision_inputs();
        }
        let referenced =
            self.referenced_inputs.entries().iter().filter(|(entry, _)| !self.borrowed_inputs.contains(entry));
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
            "referenced" => Node::from_entries(referenced.cloned()).non_empty(),
        }
    }

    /// The job runs under this, unless it is [adopted](super::Adoption) under another.
    pub fn revision_of_inputs(&self) -> Text {
        digest::hex(&self.revision_inputs(), REVISION_LENGTH)
    }

    /// The job that `read` gives for this one's document, with the sized counts written into that.
    pub fn read_again(&self, read: impl FnOnce(&Node) -> Blueprint) -> Self {
        let mut job = Self { facts: Default::default(), ..self.clone() };
        job.document.root = self.with_sized_counts();
        Blueprint { roles: job.roles, operator: job.operator } = read(&job.document.root);
        if job.group_backend() != Backend::SchedulerPlugins {
            job.used_settings.0.remove("scheduler-name");
        }
        job
    }
}
