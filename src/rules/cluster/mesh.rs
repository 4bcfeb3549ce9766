//! Service meshes that add a proxy to every Pod of a namespace.

use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::cluster::Resource;
use crate::cluster::sidecars::MESHES;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// The job's namespace injects a service mesh sidecar, and its Pods do not opt out.
    ///
    /// The proxy sits between the ranks, which talk on ports that no Service declares, and it can keep a finished
    /// Pod alive. Opt out in each Pod template: a label on the job itself does not reach its Pods. A template that
    /// opts in is taken at its word.
    SIDECAR_INJECTED = "sidecar-injected", Cluster, Warning;
}

pub fn check(subject: &Subject, findings: &mut Findings) {
    let name = subject.job.namespace_or_default();
    let Some(namespace) = subject.inventory.find(Resource::NAMESPACE, "", name).found() else { return };
    for mesh in MESHES.iter().filter(|mesh| (mesh.injects_into)(namespace)) {
        let decides = |pod: &Node| pod.labels()[mesh.switch].exists() || pod.annotations()[mesh.switch].exists();
        let injected = subject.role_pods().filter(|it| !decides(it.pod) && !it.spec()["hostNetwork"].is_true());
        let roles: Vec<_> = injected.map(|role_pod| role_pod.role).collect();
        let Some(first) = roles.first() else { continue };
        let message = format!(
            "namespace `{name}` injects {} sidecar, which gets between the ranks and can keep finished Pods alive",
            mesh.name
        );
        let names = words::series(roles.iter().map(|role| &role.name), "and");
        findings.report(
            &SIDECAR_INJECTED,
            first,
            message,
            format!("add {} to the Pod template of {names}", mesh.opt_out),
        );
    }
}
