//! A job as bare Pods: the objects that its operator would make, with the revision in their names.

use super::naming::{self, Naming};
use super::{duplicates, marks, references};
use crate::job::{Extent, JOB_LABEL, Job, Object, REPLICAS_ANNOTATION, REVISION_LABEL, SIZING_ANNOTATION};
use crate::k8s::names::Syntax;
use crate::simulation::{self, Simulation};
use crate::sizing::fingerprint;
use crate::yaml::{Node, map, text};

/// The operator's objects, changed to run without it. `size` is what an automatic job was sized to.
pub fn bare_pods(simulation: &Simulation, size: Option<u32>, extent: Extent) -> Vec<Object> {
    let job = simulation.job;
    let revision = job.revision();
    let renamed = job.facts().hosts_follow_name.then(|| job.with_revision_in_name(&revision));
    let naming = Naming { job: &job.name, revision, is_in_job_name: renamed.is_some() };
    let mut objects = if renamed.is_some() || simulation.lowered.depends_on_delivery {
        let rename = |name: &str| naming.name("Pod", name);
        simulation::lower(renamed.as_ref().unwrap_or(job), extent, Some(&rename), simulation.inventory)
    } else {
        simulation.objects_of(extent)
    };
    objects.retain(|object| object.node["spec"]["scaleTargetRef"].kind() != job.kind.name);
    references::follow(&mut objects, &naming);

    let auto = job.auto_size.as_ref().zip(size);
    let pod_annotations = map! {
        "muster/kind" => job.kind.id,
        "muster/pods" => text!("{}", job.pod_count()),
        REPLICAS_ANNOTATION => auto.map(|(_, size)| text!("{size}")),
        SIZING_ANNOTATION => auto.map(|(auto, _)| fingerprint(job, auto)),
    };
    for object in &mut objects {
        if let Some(pod) = object.pod_mut() {
            pod.set_label(JOB_LABEL, job.named(&job.name));
            pod.set_label(REVISION_LABEL, &naming.revision);
            pod["metadata"]["annotations"].merge(&pod_annotations);
            duplicates::collapse(pod);
        }
        adapt(&mut object.node, job, &naming);
        mark(&mut object.node, job, &naming);
    }
    objects
}

/// Gives each kind of object what it needs. The object still has the name that the operator would give it.
fn adapt(object: &mut Node, job: &Job, naming: &Naming) {
    match object.kind() {
        "Pod" if Syntax::DnsLabel.accepts(object.name()) => {
            let name = object["metadata"]["name"].clone();
            object["spec"].set_default("hostname", name);
        }
        // Running Pods keep their labels, so no release may ever add another key here.
        "Service" if !object["spec"]["selector"].is_empty() => {
            object["spec"]["selector"].set(REVISION_LABEL, &naming.revision)
        }
        "StatefulSet" | "Deployment" => object["spec"]["selector"]["matchLabels"].set(REVISION_LABEL, &naming.revision),
        // A Job that deletes itself would be created again, and so run for ever.
        "Job" => drop(object["spec"].remove("ttlSecondsAfterFinished")),
        // An account that the user named may be on the cluster already, and in use by others.
        "ServiceAccount" if is_named_by_user(object.name(), job) => marks::keep_from_pruning(object),
        "PersistentVolumeClaim" => marks::keep_from_pruning(object),
        "PodGroup" if object.annotations().exists() => {
            let steers_sync = |key: &str| {
                ["argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "kubectl.kubernetes.io/", "muster/"]
                    .iter()
                    .any(|prefix| key.starts_with(prefix))
            };
            object["metadata"]["annotations"].entry_list().retain(|(key, _)| !steers_sync(key));
        }
        _ => {}
    }
}

fn is_named_by_user(account: &str, job: &Job) -> bool {
    let mut named = job.roles.iter().map(|role| &role.template["spec"]["serviceAccountName"]);
    named.any(|name| name.is_written() && name.str() == account)
}

fn mark(object: &mut Node, job: &Job, naming: &Naming) {
    object.set_label(JOB_LABEL, job.named(&job.name));
    object.set_label("app.kubernetes.io/managed-by", "muster");
    marks::keep_from_substitution(object);
    if naming::takes_revision(object.kind()) {
        marks::make_create_only(object);
        let name = naming.name(object.kind(), object.name());
        object["metadata"].set("name", job.named(name));
    }
}
