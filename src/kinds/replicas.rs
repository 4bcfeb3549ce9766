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

#[cfg(test)]
mod tests {
    use super::{Replica, edit_all_containers};
    use crate::base::source::Span;
    use crate::job::{Duty, Role};
    use crate::yaml::{Node, list, map};

    #[test]
    fn only_the_pods_of_one_role_that_shared_a_list_share_the_edited_one() {
        let pod = |name: &str| map! { "spec" => map! { "containers" => list![map! { "name" => name }] } };
        let [master, worker] = ["master", "worker"].map(|name| Role::single(name, Span::NONE, Duty::Other, Node::NULL));
        let shared = pod("a");
        let mut replicas = [(&master, &shared), (&worker, &shared), (&worker, &shared), (&worker, &pod("b"))]
            .map(|(role, pod)| Replica { role, index: 0, pod: pod.clone() });
        edit_all_containers(&mut replicas, |role, container| container["args"].push(&role.name));

        let containers = replicas.each_ref().map(|replica| &replica.pod["spec"]["containers"]);
        let shown = containers.map(|list| format!("{} {}", list[0]["name"].str(), list[0]["args"][0].str()));
        assert_eq!(shown, ["a master", "a worker", "a worker", "b worker"]);
        assert!(std::ptr::eq(containers[1].items(), containers[2].items()));
        assert!(replicas.iter().all(|replica| replica.pod["spec"].get("initContainers").is_none()));
    }
}
