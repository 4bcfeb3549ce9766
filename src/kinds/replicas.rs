//! The Pods of a job while its operator wires them to each other.

use std::ptr;

use crate::job::Role;
use crate::yaml::Node;

pub struct Replica<'a> {
    pub role: &'a Role,
    pub index: u32,
    pub pod: Node,
}

/// Lets `edit` change one list in the `spec` of each Pod, in a way that does not depend on the Pod's index. The Pods
/// of a role that share the list are edited once, and go on sharing it.
pub fn edit_shared_list(replicas: &mut [Replica], field: &str, edit: impl Fn(&Role, &mut Node)) {
    let share_it = |left: &Replica, right: &Replica| {
        ptr::eq(left.role, right.role) && ptr::eq(left.pod["spec"][field].items(), right.pod["spec"][field].items())
    };
    for (first, others) in replicas.chunk_by_mut(share_it).filter_map(<[_]>::split_first_mut) {
        edit(first.role, &mut first.pod["spec"]);
        if let Some(list) = first.pod["spec"].get(field) {
            others.iter_mut().for_each(|other| other.pod["spec"].set(field, list));
        }
    }
}

/// Edits each container and init container of each Pod, in a way that does not depend on the Pod's index.
pub fn edit_all_containers(replicas: &mut [Replica], edit: impl Fn(&Role, &mut Node)) {
    for field in ["initContainers", "containers"] {
        edit_shared_list(replicas, field, |role, spec| {
            spec.items_mut_at(field).iter_mut().for_each(|container| edit(role, container));
        });
    }
}
