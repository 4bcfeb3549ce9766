//! One copy of each value that Pods repeat. The replicas of a workload have the same labels, and all have the same keys.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, HashSet};

use crate::k8s::keep::Keep;
use crate::yaml::{Node, Text, Value};

#[derive(Default)]
pub struct Interner {
    texts: HashSet<Text>,
    /// The trees seen so far, by hash.
    trees: HashMap<u64, Node>,
}

impl Interner {
    pub fn text(&mut self, text: &mut Text) {
        if !text.is_heap_allocated() {
            return;
        }
        match self.texts.get(text) {
            Some(known) => *text = known.clone(),
            None => drop(self.texts.insert(text.clone())),
        }
    }

    /// Replaces `tree` with what `keep` keeps of it.
    pub fn tree(&mut self, tree: &mut Node, keep: Keep) {
        if tree.is_empty() {
            *tree = Node::NULL;
            return;
        }
        let hash = {
            let mut hasher = self.trees.hasher().build_hasher();
            hash(tree, &mut hasher);
            hasher.finish()
        };
        if let Some(known) = self.trees.get(&hash).filter(|known| *known == tree) {
            *tree = known.clone();
            return;
        }
        *tree = keep.prune(tree);
        if tree.is_map() {
            tree.entry_list().shrink_to_fit();
            tree.entry_list().iter_mut().for_each(|(key, _)| self.text(key));
        }
        self.trees.insert(hash, tree.clone());
    }
}

/// Equal trees have equal strings, and those tell nearly all others apart.
fn hash(node: &Node, hasher: &mut impl Hasher) {
    match node.value() {
        Value::Str(text) => text.hash(hasher),
        Value::List(items) => items.iter().for_each(|item| hash(item, hasher)),
        Value::Map(entries) => entries.iter().for_each(|(_, value)| hash(value, hasher)),
        _ => {}
    }
}
