//! Matching two lists of things, by a key or by the identity of an object.

use std::collections::BTreeMap;

use crate::k8s::document::DEFAULT_NAMESPACE;
use crate::yaml::Node;

/// Something before and after the merge. At least one side has it.
pub type Pair<T> = [Option<T>; 2];

/// What tells an object from the others of its target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity<'a> {
    /// It is empty if whoever applies the object chooses one.
    pub namespace: &'a str,
    pub name: &'a str,
    pub kind: &'a str,
    pub group: &'a str,
}

pub fn object_identity(object: &Node) -> Identity<'_> {
    Identity { namespace: object.namespace(), name: object.name(), kind: object.kind(), group: object.group() }
}

/// An object that gets a namespace in this merge is taken to have been applied to that one all along.
pub fn objects<'a, T: Copy>(sides: [Vec<T>; 2], identity: impl Fn(T) -> Identity<'a>) -> Vec<Pair<T>> {
    let exact = by_key(sides, |object| {
        let own = identity(object);
        Identity { namespace: if own.namespace.is_empty() { DEFAULT_NAMESPACE } else { own.namespace }, ..own }
    });
    let had_none = |old, _| identity(old).namespace.is_empty();
    match_leftovers(exact, |object| Identity { namespace: "", ..identity(object) }, had_none)
}

pub fn by_key<T: Copy, K: Ord>(sides: [Vec<T>; 2], key: impl Fn(T) -> K) -> Vec<Pair<T>> {
    let mut pairs = BTreeMap::<K, Pair<T>>::new();
    for (side, items) in sides.into_iter().enumerate() {
        items.into_iter().for_each(|item| pairs.entry(key(item)).or_insert([None; 2])[side] = Some(item));
    }
    pairs.into_values().collect()
}

/// Joins a removal and an addition, if no third one has their key.
pub fn match_leftovers<T: Copy, K: Ord>(
    mut pairs: Vec<Pair<T>>,
    key: impl Fn(T) -> K,
    may_match: impl Fn(T, T) -> bool,
) -> Vec<Pair<T>> {
    let mut leftovers = BTreeMap::<K, [Vec<(usize, T)>; 2]>::new();
    for (at, pair) in pairs.iter().enumerate() {
        match *pair {
            [Some(old), None] => leftovers.entry(key(old)).or_default()[0].push((at, old)),
            [None, Some(new)] => leftovers.entry(key(new)).or_default()[1].push((at, new)),
            _ => {}
        }
    }
    for [removed, added] in leftovers.into_values() {
        if let (&[(old_at, old)], &[(new_at, new)]) = (&removed[..], &added[..])
            && may_match(old, new)
        {
            (pairs[old_at], pairs[new_at]) = ([None; 2], [Some(old), Some(new)]);
        }
    }
    pairs.retain(|[old, new]| old.is_some() || new.is_some());
    pairs
}
