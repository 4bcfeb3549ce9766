//! Making every field that names a renamed object name it by its new name.

use super::naming::{Naming, takes_revision};
use crate::base::source::Located;
use crate::job::Object;
use crate::simulation::gang::{
    COSCHEDULING_GROUP_LABEL, KAI_GROUP_ANNOTATION, KUEUE_GROUP_LABEL, VOLCANO_GROUP_ANNOTATION,
};
use crate::yaml::{Node, Text};

/// Stands for each item of a list.
const EACH: &str = "*";

/// The kind of object that each path in a Pod or a Pod template names.
const POD_REFERENCES: &[(&str, &[&str])] = &[
    ("ConfigMap", &["spec", "volumes", EACH, "configMap", "name"]),
    ("ConfigMap", &["spec", "volumes", EACH, "projected", "sources", EACH, "configMap", "name"]),
    ("ConfigMap", &["spec", "containers", EACH, "env", EACH, "valueFrom", "configMapKeyRef", "name"]),
    ("ConfigMap", &["spec", "containers", EACH, "envFrom", EACH, "configMapRef", "name"]),
    ("ConfigMap", &["spec", "initContainers", EACH, "env", EACH, "valueFrom", "configMapKeyRef", "name"]),
    ("ConfigMap", &["spec", "initContainers", EACH, "envFrom", EACH, "configMapRef", "name"]),
    ("PodGroup", &["metadata", "annotations", VOLCANO_GROUP_ANNOTATION]),
    ("PodGroup", &["metadata", "annotations", "scheduling.volcano.sh/group-name"]),
    ("PodGroup", &["metadata", "annotations", KAI_GROUP_ANNOTATION]),
    ("PodGroup", &["metadata", "labels", COSCHEDULING_GROUP_LABEL]),
    ("PodGroup", &["spec", "schedulingGroup", "podGroupName"]),
    (KUEUE_GROUP, &["metadata", "labels", KUEUE_GROUP_LABEL]),
];

/// A Kueue Pod group has no object, and takes the name of its job.
const KUEUE_GROUP: &str = "Kueue group";

/// The kinds and the verbatim names of the objects that Pods may refer to, and that get a new name.
pub struct RenamedObjects(Vec<(Text, Text)>);

impl RenamedObjects {
    pub fn among(objects: &[Object], naming: &Naming) -> Self {
        let shared = objects.iter().filter(|object| object.replica.is_none() && takes_revision(object.node.kind()));
        let named = shared.map(|object| (object.node.kind().into(), object.node.name().into()));
        Self(named.chain([(KUEUE_GROUP.into(), naming.job.into())]).collect())
    }

    /// Makes `object` refer to them by their new names.
    pub fn follow(&self, object: &mut Object, naming: &Naming) {
        let update = |node: &mut Node, kind: &str, path: &[&str]| {
            if self.0.iter().all(|(own_kind, _)| own_kind != kind) {
                return;
            }
            let is_renamed =
                |name: &Node| self.0.iter().any(|(own_kind, own_name)| own_kind == kind && own_name == name.str());
            if any_at(node, path, &is_renamed) {
                rewrite(node, path, &is_renamed, &|name| {
                    Node::from(naming.name(kind, name.str())).located(name.span())
                });
            }
        };
        if let Some(pod) = object.pod_mut() {
            POD_REFERENCES.iter().for_each(|(kind, path)| update(pod, kind, path));
        }
        let target = Text::from(object.node["spec"]["scaleTargetRef"].kind());
        update(&mut object.node, &target, &["spec", "scaleTargetRef", "name"]);
    }
}

/// `node` has a match at `path`. Items with none are not touched, so that replicas go on sharing them.
fn rewrite(node: &mut Node, path: &[&str], matches: &dyn Fn(&Node) -> bool, replacement: &dyn Fn(&Node) -> Node) {
    match path.split_first() {
        None => *node = replacement(node),
        Some((&EACH, rest)) => {
            for item in node.items_mut().iter_mut().filter(|item| any_at(item, rest, matches)) {
                rewrite(item, rest, matches, replacement);
            }
        }
        Some((key, rest)) => rewrite(&mut node[*key], rest, matches, replacement),
    }
}

fn any_at(node: &Node, path: &[&str], matches: &dyn Fn(&Node) -> bool) -> bool {
    match path.split_first() {
        None => matches(node),
        Some((&EACH, rest)) => node.items().iter().any(|item| any_at(item, rest, matches)),
        Some((key, rest)) => node.get(key).is_some_and(|value| any_at(value, rest, matches)),
    }
}
