//! What Kubernetes' own controller makes of a StatefulSet.

use crate::job::Job;
use crate::yaml::{Node, map, text};

/// The Pod with this ordinal, and its claims.
pub fn pod(job: &Job, set: &Node, ordinal: u32) -> (Node, Vec<Node>) {
    let name = text!("{}-{ordinal}", set.name());
    let mut pod = job.pod(&name, &set["spec"]["template"]);
    pod["metadata"]["labels"].merge(&map! {
        "apps.kubernetes.io/pod-index" => text!("{ordinal}"),
        "controller-revision-hash" => text!("{}-hash", set.name()),
        "statefulset.kubernetes.io/pod-name" => &name,
    });
    pod["spec"].set("hostname", &name);
    pod["spec"].set("subdomain", set["spec"]["serviceName"].non_empty());
    let (mut volumes, mut claims) = (Vec::new(), Vec::new());
    for template in set["spec"]["volumeClaimTemplates"].items() {
        let mut claim = job.object("v1", "PersistentVolumeClaim", text!("{}-{name}", template.name()));
        claim.set("spec", &template["spec"]);
        let source = map! { "claimName" => claim.name() };
        volumes.push(map! { "name" => &template["metadata"]["name"], "persistentVolumeClaim" => source });
        claims.push(claim);
    }
    if !volumes.is_empty() {
        let written = pod["spec"]["volumes"].item_list();
        written.retain(|volume| volumes.iter().all(|own| own["name"] != volume["name"]));
        written.splice(..0, volumes);
    }
    (pod, claims)
}
