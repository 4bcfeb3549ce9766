//! Patching over a fault in muster's own copy of an object, so that the later checks can run.

use crate::yaml::{Node, Path, Step, Text};

/// What the user most likely meant.
pub struct Repair {
    pub path: Path,
    pub patch: Patch,
}

pub enum Patch {
    Rename(Text),
    Replace(Node),
    Remove,
}

impl Repair {
    pub fn apply(self, root: &mut Node) {
        let Some((last, above)) = self.path.0.split_last() else { return };
        let Some(parent) = root.at_mut(above) else { return };
        match (self.patch, last) {
            (Patch::Replace(value), _) => {
                if let Some(old) = parent.at_mut(std::slice::from_ref(last)) {
                    *old = value;
                }
            }
            (Patch::Rename(meant), Step::Key(key)) => {
                let value = parent.remove(key);
                parent.set(&meant, value);
            }
            (_, Step::Key(key)) => drop(parent.remove(key)),
            (_, &Step::Index(index)) if index < parent.items().len() => drop(parent.item_list().remove(index)),
            _ => {}
        }
    }
}
