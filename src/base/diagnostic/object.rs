//! The Kubernetes object that a finding is about.

use std::fmt;

use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectReference {
    pub kind: SmolStr,
    /// It is empty if the object names none.
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl ObjectReference {
    pub fn is_secret(&self) -> bool {
        self.kind == "Secret"
    }
}

/// `Service team-a/api`, or `Namespace team-a` if it names no namespace.
impl fmt::Display for ObjectReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}
