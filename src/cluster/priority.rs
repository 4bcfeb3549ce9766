//! The priority that the API server gives a Pod.

use super::{Inventory, Resource};
use crate::yaml::Node;

impl Inventory {
    /// The class of the Pods that name none.
    pub fn default_priority_class(&self) -> Option<&str> {
        let defaults = self.list(Resource::PRIORITY_CLASS, "").filter(|class| class["globalDefault"].is_true());
        defaults.min_by_key(|class| class["value"].as_int()).map(Node::name)
    }

    pub fn priority(&self, class: &str) -> Option<i64> {
        self.find(Resource::PRIORITY_CLASS, "", class).found()?["value"].as_int()
    }

    /// The priority of a Pod that names this class, or none. `None` if the class is not known.
    pub fn priority_of_pod(&self, class: &str) -> Option<i64> {
        match class {
            "" => Some(self.default_priority_class().and_then(|class| self.priority(class)).unwrap_or(0)),
            _ => self.priority(class),
        }
    }

    /// Whether the scheduler evicts other Pods for one with this class.
    pub fn may_preempt(&self, class: &str) -> bool {
        let found = self.find(Resource::PRIORITY_CLASS, "", class).found();
        found.is_none_or(|class| class["preemptionPolicy"].str() != "Never")
    }

    /// No Pod has a lower priority than this.
    pub fn lowest_priority(&self) -> i64 {
        self.list(Resource::PRIORITY_CLASS, "").filter_map(|class| class["value"].as_int()).fold(0, i64::min)
    }
}
