//! The user's own Services, and which of a job's Pods they select.

use super::{JobFacts, PodFacts};
use crate::cluster::services::labels_of_roles;
use crate::yaml::Node;

/// The repo's objects in the job's namespace that are no jobs.
pub fn neighbours<'j>(job: &'j JobFacts) -> impl Iterator<Item = &'j Node> {
    let objects = job.subject.inventory.repo.iter().map(|document| &document.root);
    objects.filter(move |object| object.namespace_or_default() == job.namespace_or_default())
}

pub fn of_repo<'j>(job: &'j JobFacts) -> impl Iterator<Item = &'j Node> {
    neighbours(job).filter(|object| object.kind() == "Service" && object.group().is_empty())
}

pub fn has_cluster_ip(service: &Node) -> bool {
    service["spec"]["clusterIP"].str() != "None" && service["spec"]["type"].str() != "ExternalName"
}

/// The repo's Services that select some of the role's Pods.
pub fn selecting<'j>(job: &'j JobFacts, role: &PodFacts) -> Vec<&'j Node> {
    let labels = role.template.labels().entries().iter().chain(job.facts().pod_labels.entries());
    let values = labels.map(|(_, value)| value.str()).chain([role.object.name()]);
    let mut services = job.subject.inventory.services_near(job.namespace_or_default(), values);
    services.retain(|service| selects(service, job, role));
    services
}

/// Whether a Service selects some of the role's Pods. Any of them may have the index that it asks for.
pub fn selects(service: &Node, job: &JobFacts, role: &PodFacts) -> bool {
    let of_job = &job.facts().pod_labels;
    let has = |key: &str, value: &Node| {
        let is_job_name = key.ends_with("job-name") && value.str() == role.object.name();
        is_job_name || [role.template.labels(), of_job].iter().any(|labels| labels.get(key) == Some(value))
    };
    let mut wanted = labels_of_roles(service).peekable();
    wanted.peek().is_some() && wanted.all(|(key, value)| has(key, value))
}
