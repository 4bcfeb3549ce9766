//! Reading a snapshot file.

use std::path::Path;

use super::{ClusterNode, ClusterPod, Resource, Snapshot};
use crate::diagnostic::Failure;
use crate::source::Source;
use crate::yaml;

const HOW_TO_TAKE: &str = "write it with `kubectl get nodes,pods -A -o json`";

impl Snapshot {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let failure =
            |cause: String| Failure::new(format!("cannot read the snapshot {}: {cause}", path.display()), HOW_TO_TAKE);
        let source = Source::read(path).map_err(|error| failure(error.cause()))?;
        let documents = yaml::parse(source.text()).map_err(|error| failure(error.cause))?;
        let mut snapshot = Self::default();
        for root in documents.iter().map(|document| &document.root) {
            for object in root.get("items").map_or(std::slice::from_ref(root), |items| items.items()) {
                match (object.kind(), Resource::of(object)) {
                    ("Node", _) => snapshot.nodes.push(ClusterNode::from_object(object)),
                    ("Pod", _) => snapshot.pods.push(ClusterPod::from_object(object)),
                    (_, Some(resource)) => snapshot.objects.entry(resource).or_default().push(object.clone()),
                    _ => {}
                }
            }
        }
        if snapshot.nodes.is_empty() {
            return Err(failure("it holds no Node".into()));
        }
        if snapshot.objects.contains_key(&Resource::RESOURCE_QUOTA) {
            snapshot.objects.entry(Resource::LIMIT_RANGE).or_default();
        }
        snapshot.nodes.sort_by(|left, right| left.name.cmp(&right.name));
        snapshot.pods.sort_by(|left, right| (&left.namespace, &left.name).cmp(&(&right.namespace, &right.name)));
        Ok(snapshot)
    }
}
