//! The JobSet of a TrainJob as the API server's policies get it.

use super::train_job::{TrainJob, pod_spec_mut};
use crate::job::Job;
use crate::k8s::pod;
use crate::yaml::{Node, map};

/// It has the defaults of JobSet's CRD and webhook, since the TrainJob's author cannot write them out.
pub fn job_set(train: TrainJob, job: &Job) -> Node {
    let (lowered, mut set) = (train.job_set(), job.object("jobset.x-k8s.io/v1alpha2", "JobSet", train.name));
    set["metadata"].set("labels", lowered.labels().non_empty());
    set["metadata"].set("annotations", lowered.annotations().non_empty());
    set.set("spec", &lowered["spec"]);
    let spec = &mut set["spec"];
    spec.set_default("suspend", false);
    spec.set_default("successPolicy", map! { "operator" => "All" });
    spec.set_default("startupPolicy", map! { "startupPolicyOrder" => "AnyOrder" });
    spec["network"].set_default("enableDNSHostnames", true);
    spec["network"].set_default("publishNotReadyAddresses", true);
    if let Some(policy) = spec.get_mut("failurePolicy") {
        policy.set_default("restartStrategy", "Recreate");
    }
    for replicated in spec["replicatedJobs"].items_mut() {
        replicated.set_default("replicas", 1);
        replicated.set_default("groupName", "default");
        replicated["template"]["spec"].set_default("completionMode", "Indexed");
        let pod_spec = pod_spec_mut(replicated);
        pod_spec.set_default("restartPolicy", "OnFailure");
        pod::all_containers_mut(pod_spec).for_each(encode_resources);
    }
    set
}

/// Trainer sends what Go writes, where a container always has `resources` and each amount is a canonical string.
fn encode_resources(container: &mut Node) {
    container.set_default("resources", Node::empty_map());
    for (_, amount) in container["resources"].entries_mut().flat_map(|(_, amounts)| amounts.entries_mut()) {
        *amount = Node::from(amount.as_quantity()).located(&*amount);
    }
}
