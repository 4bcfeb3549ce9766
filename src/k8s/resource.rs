//! Kinds of object that a job refers to by name, and the looking up of one.

use std::cmp::Ordering;

use super::keep::Keep;
use crate::yaml::Node;

/// A kind as the API serves it.
#[derive(Clone, Copy, Debug)]
pub struct Resource {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    /// What a snapshot keeps of each object.
    pub keep: Keep,
}

impl Resource {
    pub fn is_kind_of(self, object: &Node) -> bool {
        object.kind() == self.kind && object.group() == self.group
    }
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Resource {}

impl PartialOrd for Resource {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Resource {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.group, self.kind).cmp(&(other.group, other.kind))
    }
}

pub enum Lookup<'a> {
    Found(&'a Node),
    Absent,
    /// Neither the repo nor a snapshot can say. A rule stays silent.
    Unknown,
}

impl<'a> Lookup<'a> {
    pub fn found(self) -> Option<&'a Node> {
        match self {
            Self::Found(object) => Some(object),
            _ => None,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

/// The objects of the repo and the snapshot that a job may be built from.
pub trait References: Sync {
    /// `namespace` is ignored for a cluster-wide resource.
    fn find(&self, resource: Resource, namespace: &str, name: &str) -> Lookup<'_>;

    /// Every known object of a resource, in any namespace.
    fn all(&self, resource: Resource) -> Vec<&Node>;
}
