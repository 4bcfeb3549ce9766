//! The last steps for a snapshot whose objects have all been collected.

use crate::cluster::{Resource, Snapshot, dra};
use crate::k8s::document::DEFAULT_NAMESPACE;
use crate::yaml::Node;

impl Snapshot {
    /// Some kinds are dumped together, and a dump shows no trace of an empty one. So if it has the first of such a pair,
    /// the second is known to have no objects, unless it was forbidden.
    pub(in crate::cluster) fn note_empty_kinds(&mut self) {
        let has_no_groups = self.pods.iter().all(|pod| pod.group.is_none());
        let companions = [
            Some((Resource::RESOURCE_QUOTA, Resource::LIMIT_RANGE)),
            Some((Resource::CLUSTER_QUEUE, Resource::COHORT)),
            has_no_groups.then_some((Resource::VOLCANO_QUEUE, Resource::VOLCANO_POD_GROUP)),
        ];
        for (listed, companion) in companions.into_iter().flatten() {
            let is_forbidden = self.forbidden.iter().any(|name| name.starts_with(companion.plural));
            if self.objects.contains_key(&listed) && !is_forbidden {
                self.objects.entry(companion).or_default();
            }
        }
    }

    /// Sorts, and keeps one of each object that overlapping dumps gave twice.
    pub(in crate::cluster) fn put_in_order(&mut self) {
        fn identity(object: &Node) -> (&str, &str, &str, &str) {
            (object.namespace(), object.name(), object.kind(), object.group())
        }
        self.nodes.sort_by(|left, right| left.name.cmp(&right.name));
        self.nodes.dedup_by(|left, right| left.name == right.name);
        self.pods.sort_unstable_by(|left, right| (&left.namespace, &left.name).cmp(&(&right.namespace, &right.name)));
        self.pods.dedup_by(|left, right| left.name == right.name && left.namespace == right.namespace);
        for job in self.jobs.iter_mut().filter(|job| job.namespace().is_empty()) {
            job["metadata"].set("namespace", DEFAULT_NAMESPACE);
        }
        for objects in self.objects.values_mut().chain([&mut self.jobs]) {
            objects.sort_by(|left, right| identity(left).cmp(&identity(right)));
            objects.dedup_by(|left, right| identity(left) == identity(right));
        }
        dra::note_claimed(self);
    }
}
