//! A name that the lock holds a job to, so that a job which already runs under it goes on running.

use super::split_revision;
use crate::config::Emit;
use crate::job::Job;
use crate::yaml::{Text, text};

#[derive(Clone, PartialEq)]
pub struct Adoption {
    /// The job's plain name, or that name with some revision.
    pub name: Text,
    /// What the job's inputs hashed to when it was adopted.
    pub revision: Text,
}

impl Job {
    /// Whether an edit gives what runs a new name.
    pub fn is_renamed_on_edit(&self) -> bool {
        self.emit != Some(Emit::Jobs) || self.is_replaced_on_edit()
    }

    /// An adoption ends with the first edit that would have renamed the job anyway.
    pub fn adopted_name(&self) -> Option<&Text> {
        let adoption = self.adoption.as_ref()?;
        (!self.is_renamed_on_edit() || adoption.revision == self.revision_of_inputs()).then_some(&adoption.name)
    }

    /// The revision that the job runs under. The job's counts must be resolved first, since they are part of it.
    pub fn revision(&self) -> Text {
        let adopted = self.adopted_name().filter(|name| **name != self.name).and_then(|name| split_revision(name));
        adopted.map_or_else(|| self.revision_of_inputs(), |(_, revision)| revision.into())
    }

    /// The name of the job object on the cluster. For bare Pods, it is what their names start with.
    pub fn delivered_name(&self) -> Text {
        if self.emit != Some(Emit::Jobs) || self.has_revision_in_name() {
            text!("{}-{}", self.name, self.revision())
        } else {
            self.name.clone()
        }
    }
}
