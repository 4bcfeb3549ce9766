//! The account with which the launcher runs `kubectl exec` in its workers.

use crate::job::{Expansion, Job, Role};
use crate::kinds::mpi::labelled;
use crate::kinds::mpi::roles::launcher_name;
use crate::yaml::{Node, Text, list, map};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";

pub fn add_objects(job: &Job, launcher: &Role, worker_pods: &[Text], out: &mut Expansion) {
    let name = launcher_name(job);
    let account = launcher.template["spec"]["serviceAccountName"].or(&job.named(&name)).clone();
    out.add(labelled(job, "v1", "ServiceAccount", &account));

    let rule = |resource, verbs| map! { "apiGroups" => list![""], "resources" => list![resource], "verbs" => verbs };
    let mut role = labelled(job, RBAC_VERSION, "Role", &name);
    role["rules"].push(rule("pods", list!["get", "list", "watch"]));
    // A rule that names no Pod allows them all, which only the operator's own objects need to do.
    if !worker_pods.is_empty() || !out.is_delivered() {
        let mut exec = rule("pods/exec", list!["create"]);
        exec.set("resourceNames", Node::from_items(worker_pods).non_empty());
        role["rules"].push(exec);
    }
    out.add(role);

    let mut binding = labelled(job, RBAC_VERSION, "RoleBinding", &name);
    let subject = map! { "kind" => "ServiceAccount", "name" => account, "namespace" => job.namespace.as_ref() };
    binding.set("subjects", list![subject]);
    binding.set("roleRef", map! { "apiGroup" => RBAC_GROUP, "kind" => "Role", "name" => name });
    out.add(binding);
}
