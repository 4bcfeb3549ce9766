//! How the fields of nodes and Pods are written in a snapshot.

use std::collections::BTreeMap;

/// Stands for a map of strings in the schema.
pub type LabelSchema = BTreeMap<String, String>;

pub fn is_false(flag: &bool) -> bool {
    !flag
}

/// [`Resources`](crate::k8s::resources::Resources) as a map of quantities.
pub mod amounts {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use crate::k8s::resources::Resources;
    use crate::yaml::Node;

    pub fn serialize<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
        Node::from(resources).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
        let map = Node::deserialize(deserializer)?;
        let resources = Resources::read(&map);
        if map.is_map() && resources.iter().count() == map.entries().len() {
            Ok(resources)
        } else {
            Err(de::Error::custom("expected a map of quantities such as 4 or 16Gi"))
        }
    }
}
