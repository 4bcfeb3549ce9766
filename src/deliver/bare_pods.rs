//! A job as bare Pods: the objects that its operator would make, with the revision in their names.

use super::naming::{self, Naming};
use super::references::RenamedObjects;
use super::{duplicates, marks};
use crate::cluster::Inventory;
use crate::job::{Extent, JOB_LABEL, Job, Object, REPLICAS_ANNOTATION, REVISION_LABEL, SIZING_ANNOTATION, add_entries};
use crate::k8s::names::Syntax;
use crate::simulation::{self, Simulation};
use crate::sizing::fingerprint;
use crate::yaml::{Node, map, text};

/// The operator's objects, changed to run without it. `size` is what an automatic job was sized to.
/// Each is changed only when it is asked for, since it then shares less with the others.
pub fn bare_pods(job: &Job, inventory: &Inventory, size: Option<u32>, extent: Extent) -> impl Iterator<Item = Object> {
    let revision = job.revision();
    let renamed = job.facts().hosts_follow_name.then(|| job.with_revision_in_name(&revision));
    let naming = Naming { job: &job.name, revision, is_in_job_name: renamed.is_some() };
    let simulation = || Simulation::of(job, inventory);
    let mut objects = if extent == Extent::Whole || renamed.is_some() || simulation().lowered.depends_on_delivery {
        let rename = |name: &str| naming.name("Pod", name);
        simulation::lower(renamed.as_ref().unwrap_or(job), extent, Some(&rename), inventory)
    } else {
        simulation().objects_of(extent)
    };
    objects.retain(|object| object.node["spec"]["scaleTargetRef"].kind() != job.kind.name);

    let (renamed_objects, added) = (RenamedObjects::among(&objects, &naming), AddedMetadata::of(job, &naming, size));
    objects.into_iter().map(move |mut object| {
        renamed_objects.follow(&mut object, &naming);
        if let Some(pod) = object.pod_mut() {
            add_metadata(pod, &added.to_pods);
            duplicates::collapse(pod);
        }
        let node = &mut object.node;
        adapt(node, job, &naming);
        if naming::takes_revision(node.kind()) {
            add_metadata(node, &added.to_renamed);
            let name = naming.name(node.kind(), node.name());
            node["metadata"].set("name", job.named(name));
        } else {
            add_metadata(node, &added.to_others);
        }
        object
    })
}

/// Each is an object with nothing but the labels and the annotations that muster adds.
struct AddedMetadata {
    /// These go to Pods and to Pod templates.
    to_pods: Node,
    /// These go to the objects that take the revision into their names.
    to_renamed: Node,
    to_others: Node,
}

impl AddedMetadata {
    fn of(job: &Job, naming: &Naming, size: Option<u32>) -> Self {
        let auto = job.auto_size.as_ref().zip(size);
        let of_pods = map! {
            "labels" => map! { JOB_LABEL => job.named(&job.name), REVISION_LABEL => &naming.revision },
            "annotations" => map! {
                "muster/kind" => job.kind.id,
                "muster/pods" => text!("{}", job.pod_count()),
                REPLICAS_ANNOTATION => auto.map(|(_, size)| text!("{size}")),
                SIZING_ANNOTATION => auto.map(|(auto, _)| fingerprint(job, auto)),
            },
        };
        let mut to_others = Node::NULL;
        to_others.set_label(JOB_LABEL, job.named(&job.name));
        marks::make_part_of_bare_pods(&mut to_others);
        marks::keep_from_substitution(&mut to_others);
        let mut to_renamed = to_others.clone();
        marks::make_create_only(&mut to_renamed);
        Self { to_pods: map! { "metadata" => of_pods }, to_renamed, to_others }
    }
}

fn add_metadata(object: &mut Node, added: &Node) {
    let metadata = &mut object["metadata"];
    for (key, entries) in added["metadata"].entries() {
        add_entries(&mut metadata[key.as_str()], entries);
    }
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
