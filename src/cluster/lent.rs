//! Objects that one target of the repo defines and any other may refer to, such as runtimes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Resource;
use crate::k8s::document::Document;
use crate::yaml::{Node, Text};

/// A namespace, which is empty for a cluster-wide object, and a name.
type NamespacedName = (Text, Text);

/// All targets share the one index, so that a repo of many costs each of them nothing.
#[derive(Clone, Default)]
pub struct LentObjects {
    /// By resource, and then by namespace and name. Several files may define one object.
    index: Arc<BTreeMap<Resource, BTreeMap<NamespacedName, Vec<Document>>>>,
    /// The file of the target that borrows them.
    borrower: PathBuf,
}

impl LentObjects {
    pub fn new<'a>(documents: impl Iterator<Item = &'a Document>) -> Self {
        let mut index = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for document in documents {
            let object = &document.root;
            if let Some(resource) = Resource::of(object) {
                let key = key(resource, object.namespace_or_default(), object.name());
                index.entry(resource).or_default().entry(key).or_default().push(document.clone());
            }
        }
        Self { index: index.into(), borrower: PathBuf::new() }
    }

    pub fn lent_to(&self, file: &str) -> Self {
        Self { index: self.index.clone(), borrower: file.into() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    pub(super) fn get(&self, resource: Resource, key: &NamespacedName) -> Option<&Node> {
        self.nearest(self.index.get(&resource)?.get(key)?)
    }

    pub(super) fn all(&self, resource: Resource) -> impl Iterator<Item = (&NamespacedName, &Node)> {
        let all = self.index.get(&resource).into_iter().flatten();
        all.filter_map(|(key, namesakes)| Some((key, self.nearest(namesakes)?)))
    }

    /// The one whose file shares the most folders with the borrower's, and the last of equals.
    fn nearest<'a>(&self, namesakes: &'a [Document]) -> Option<&'a Node> {
        let shared = |it: &&Document| it.source.path().iter().zip(&self.borrower).take_while(|(a, b)| a == b).count();
        namesakes.iter().max_by_key(shared).map(|document| &document.root)
    }
}

/// What tells an object from the others of its resource.
pub(super) fn key(resource: Resource, namespace: &str, name: &str) -> NamespacedName {
    (if resource.namespaced { namespace.into() } else { Text::default() }, name.into())
}
