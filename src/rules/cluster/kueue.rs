//! The Kueue queues of a job.

use super::{CLOSED_QUEUE, UNKNOWN_QUEUE, existing};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::cluster::Resource;
use crate::cluster::kueue::{self, KueueRefusal, Route};
use crate::k8s::resources::Resources;
use crate::rules::Subject;

rules! {
    /// A Pod asks for a resource that its Kueue ClusterQueue has no quota for.
    ///
    /// Kueue admits a job only if `coveredResources` lists all that it requests, so the job waits for good. For
    /// anything but CPU, memory and GPUs this is a warning, since Kueue can be set to leave resources out.
    QUEUE_LACKS_RESOURCE = "queue-lacks-resource", Cluster, Error;
}

pub fn check(subject: &Subject, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    let Some(route) = Route::of(job, inventory) else { return };
    let (namespace, label) = (job.namespace_or_default(), job.kueue_queue());
    let mut requests = Resources::default();
    for it in subject.role_pods() {
        requests.raise_to(&kueue::charge(kueue::judged_pod(job, it.role, it.pod), namespace, inventory));
    }
    for refusal in route.refusals(namespace, &requests, inventory, &settings.accelerators) {
        let (rule, help) = match refusal {
            KueueRefusal::NoLocalQueue { name, .. } => {
                (&UNKNOWN_QUEUE, existing(inventory, Resource::LOCAL_QUEUE, namespace, name))
            }
            KueueRefusal::NoClusterQueue { .. } => {
                (&UNKNOWN_QUEUE, "use another queue, or add the ClusterQueue to the repo".into())
            }
            KueueRefusal::OnHold { .. } => {
                (&CLOSED_QUEUE, "use another queue, or have its `stopPolicy` set to `None`".into())
            }
            KueueRefusal::NoNamespaceSelector { .. } => {
                (&CLOSED_QUEUE, "give it `namespaceSelector: {}`, which selects every namespace".into())
            }
            KueueRefusal::NamespaceNotSelected { .. } => {
                (&CLOSED_QUEUE, "use another queue, or label the namespace to suit its `namespaceSelector`".into())
            }
            KueueRefusal::Uncovered { .. } => {
                (&QUEUE_LACKS_RESOURCE, "use a queue whose `coveredResources` lists all that the Pods request".into())
            }
        };
        let is_held = matches!(refusal, KueueRefusal::OnHold { .. });
        let consequence = if is_held { "the job waits" } else { "Kueue never admits the job" };
        let way_in = if label.is_empty() { "the job goes to the LocalQueue `default`, and " } else { "" };
        let found = findings.report(rule, label, format!("{way_in}{refusal}, so {consequence}"), help);
        // Only Kueue's own configuration tells which kinds it takes with no label.
        if is_held || label.is_empty() || matches!(refusal, KueueRefusal::Uncovered { is_certain: false, .. }) {
            found.severity(Severity::Warning);
        }
    }
}
