//! What the API server's admission makes of a job, of all that it becomes, and of the objects beside it.

mod blame;
mod controllers;
mod kueue;
mod limit_range;
mod pod_security;
mod policies;
mod quota;
mod stored;
mod sync;
mod usage;

pub use controllers::pod_from_template;
pub use pod_security::POD_SECURITY;
pub use policies::DENIED_BY_POLICY;
pub use sync::tracked;
pub use usage::QuotaUsage;

use super::Subject;
use super::schemas::Schemas;
use crate::base::diagnostic::Findings;
use crate::base::source::Span;
use crate::cluster::admission::admitted;
use crate::cluster::{Inventory, Resource};
use crate::config::{Emit, KubernetesVersion, Settings};
use crate::job::{Job, Object, Sight};
use crate::k8s::cel::Reach;
use crate::k8s::pod::security::SecurityLevel;
use crate::k8s::schema::NOT_EVALUATED;
use crate::yaml::Node;

/// The cluster that objects are sent to.
#[derive(Clone, Copy)]
pub struct Admission<'a> {
    inventory: &'a Inventory,
    schemas: &'a Schemas,
    version: KubernetesVersion,
}

impl<'a> Admission<'a> {
    pub fn new(inventory: &'a Inventory, schemas: &'a Schemas, settings: &Settings) -> Self {
        Self { inventory, schemas, version: inventory.version(settings.kubernetes_version) }
    }

    /// `job_object` gives the job as a sync would apply it.
    pub fn check_job(self, subject: &Subject, job_object: impl FnOnce() -> Vec<Node>, findings: &mut Findings) {
        let (job, namespace) = (subject.job, subject.job.namespace_or_default());
        kueue::check(job, findings);
        // A CRD's rules would say again what muster has said in its own words, so they come after those.
        if let Some(schema) = self.schemas.find(job.root(), None) {
            schema.check_rules(job.root(), None, self.schemas.environment(), findings);
        }
        if self.inventory.is_empty() {
            return;
        }
        // A Pod that muster has put together from parts lacks what its operator adds to satisfy such rules.
        let has_whole_pods = job.facts().sight() == Sight::Templates;
        if has_whole_pods {
            quota::check_job(subject, findings);
            for role_pod in subject.role_pods() {
                findings.within(role_pod.role, |findings| {
                    pod_security::check(self, role_pod.pod, namespace, findings);
                    limit_range::check_pod(self, namespace, || role_pod.admitted()["spec"].clone(), findings);
                });
            }
        } else {
            self.check_parts(subject, findings);
        }
        usage::check_job(self, job, findings);
        self.check_objects(subject, job_object, findings);
        if has_whole_pods && job.root().kind() != "Pod" && self.matches("", "pods") {
            self.check_pods(subject, findings);
        }
    }

    /// Judges the last and the first Pod of each role. Most of them differ only in what no policy reads.
    fn check_pods(self, subject: &Subject, findings: &mut Findings) {
        let (job, namespace) = (subject.job, subject.job.namespace_or_default());
        let mut passed = None;
        for role_pod in subject.role_pods() {
            let mut check = |pod: &Node, findings: &mut Findings| {
                let mut sent = controllers::pod_of_role(pod, role_pod.object, job);
                if role_pod.object.is_pod() && !role_pod.object.is_indirect {
                    sent = self.synced_if_emitted(sent, job);
                }
                if !passed.as_ref().is_some_and(|passed| self.judges_pods_alike(passed, &sent))
                    && findings.passes(|findings| policies::check_creation(self, &sent, namespace, findings))
                {
                    passed = Some(sent);
                }
            };
            findings.within(role_pod.role, |findings| {
                check(role_pod.pod, findings);
                if !std::ptr::eq(role_pod.first, role_pod.pod) {
                    findings.unless_reported(|findings| check(role_pod.first, findings));
                }
            });
        }
    }

    fn judges_pods_alike(self, one: &Node, other: &Node) -> bool {
        stored::get_same_defaults(one, other)
            && self.reaches("", "pods").all(|reach| reach.sees_no_difference(one, other))
    }

    /// Judges the job, and all that it becomes but its Pods.
    fn check_objects(self, subject: &Subject, job_object: impl FnOnce() -> Vec<Node>, findings: &mut Findings) {
        let (job, namespace) = (subject.job, subject.job.namespace_or_default());
        // A policy is also a house rule, so it judges the job even where only its Pods are delivered.
        if self.is_matched(job.root()) {
            for object in job_object() {
                policies::check_creation(self, &self.synced(object), namespace, findings);
            }
        }
        self.check_offspring(&self.synced(job.root().clone()), namespace, findings);
        for object in made_objects(job, subject.objects) {
            findings.within(object.role.map(|at| &job.roles[at]), |findings| {
                if !object.is_pod() && job.facts().is_expanded() {
                    let sent = || self.synced_if_emitted(controllers::owned(&object.node, job), job);
                    self.check_one(&object.node, sent, namespace, findings);
                }
                findings.unless_reported(|findings| self.check_offspring(&object.node, namespace, findings));
            });
        }
        if !self.inventory.policies().is_empty()
            && job.emit != Some(Emit::Pods)
            && let Some(object) = job.operator.intermediate(job)
        {
            self.check_one(&object, || controllers::owned(&object, job), namespace, findings);
        }
    }

    /// An object as the target's app sends it. Only a policy can tell the difference.
    fn synced(self, object: Node) -> Node {
        if self.inventory.policies().is_empty() { object } else { tracked(object, &self.inventory.app) }
    }

    /// What a job becomes is sent by the app only where there is no operator.
    fn synced_if_emitted(self, object: Node, job: &Job) -> Node {
        if job.emit == Some(Emit::Pods) { self.synced(object) } else { object }
    }

    /// `sent` gives the object as its maker sends it.
    fn check_one(self, object: &Node, sent: impl FnOnce() -> Node, namespace: &str, findings: &mut Findings) {
        if object.kind() == Resource::CLAIM.kind {
            limit_range::check_claim(self, object, namespace, findings);
        }
        if self.is_matched(object) {
            policies::check_creation(self, &sent(), namespace, findings);
        }
    }

    /// Judges what Kubernetes' own controllers make of an object, other than Pods.
    fn check_offspring(self, object: &Node, namespace: &str, findings: &mut Findings) {
        for made in controllers::claims(object).into_iter().chain(controllers::child_workload(object)) {
            self.check_one(&made, || made.clone(), namespace, findings);
        }
    }

    /// What the user wrote may break a rule by itself. Whether the whole Pod meets every rule stays open.
    fn check_parts(self, subject: &Subject, findings: &mut Findings) {
        let (job, namespace) = (subject.job, subject.job.namespace_or_default());
        if job.facts().sight() == Sight::Parts {
            subject.role_pods().for_each(|own| pod_security::check_written_values(self, own.pod, namespace, findings));
        }
        let judge = match pod_security::enforced_level(self, namespace) {
            _ if self.matches("", "pods") => "the policies on Pods are",
            Some(SecurityLevel::Restricted) => "Pod Security is",
            _ => return,
        };
        let kind = job.root().kind();
        report_unevaluated(
            &format!("{judge} not evaluated, since muster sees only parts of a {kind}'s Pods"),
            findings,
        );
    }

    /// Judges an object that is delivered as it was written, and the Pods of a built-in workload.
    pub fn check_written(self, object: &Node, findings: &mut Findings) {
        let namespace = object.namespace_or_default();
        match Resource::of(object) {
            Some(own) if own == Resource::NAMESPACE => pod_security::check_labels(object.labels(), findings),
            Some(own) if own == Resource::ADMISSION_POLICY => return policies::check_policy(self, object, findings),
            Some(own) if own == Resource::ADMISSION_POLICY_BINDING => {
                return policies::check_binding(self, object, findings);
            }
            _ => {}
        }
        kueue::check_plain_workload(object, findings);
        usage::check_written(self, object, findings);
        let sent = self.synced(object.clone());
        self.check_one(object, || sent.clone(), namespace, findings);
        self.check_offspring(&sent, namespace, findings);
        let Some(template) = controllers::template_of(object) else { return };
        findings.within(template, |findings| {
            let spec = || admitted(&template["spec"], namespace, self.inventory);
            pod_security::check(self, template, namespace, findings);
            limit_range::check_pod(self, namespace, spec, findings);
            quota::check_template(self.inventory, template, namespace, findings);
            if object.kind() != "Pod" && self.matches("", "pods") {
                policies::check_creation(self, &controllers::pod_of_workload(template, object), namespace, findings);
            }
        });
    }

    /// Judges what a CRD or a policy says only of an edit.
    pub fn check_edit(self, old: &Node, new: &Node, findings: &mut Findings) {
        if let Some(schema) = self.schemas.find(new, None) {
            schema.check_rules(new, Some(old), self.schemas.environment(), findings);
        }
        if self.is_matched(new) {
            policies::check_update(self, &self.synced(old.clone()), &self.synced(new.clone()), findings);
        }
    }

    /// Judges the pruning of an object, which is given as its app has [`tracked`] it.
    pub fn check_deletion(self, object: &Node, namespace: &str, findings: &mut Findings) {
        if self.is_matched(object) {
            policies::check_deletion(self, object, namespace, findings);
        }
    }

    fn is_matched(self, object: &Node) -> bool {
        // The server keeps policies and their bindings from every policy, so that a bad one can always be removed.
        let is_exempt =
            || object.group() == "admissionregistration.k8s.io" && object.kind().contains("AdmissionPolicy");
        !self.inventory.policies().is_empty()
            && self.matches(object.group(), &self.schemas.plural(object))
            && !is_exempt()
    }

    fn matches(self, group: &str, plural: &str) -> bool {
        self.inventory.policies().iter().any(|policy| policy.may_match(group, plural))
    }

    /// What each of the policies on a resource can read.
    fn reaches(self, group: &str, plural: &str) -> impl Iterator<Item = &'a Reach> {
        let policies = self.inventory.policies().iter().filter(move |policy| policy.may_match(group, plural));
        policies.map(move |policy| policy.reach(self.schemas.environment()))
    }
}

/// What the operator makes of a job, without what Kubernetes makes of those objects in turn.
fn made_objects<'a>(job: &Job, objects: &'a [Object]) -> impl Iterator<Item = &'a Object> + use<'a> {
    // What holds the Pods of a kind that Kubernetes runs is the job itself.
    let is_built_in = controllers::template_of(job.root()).is_some();
    objects.iter().filter(move |object| !(object.is_indirect || is_built_in && object.pod().is_some()))
}

fn report_unevaluated(reason: &str, findings: &mut Findings) {
    findings.report(&NOT_EVALUATED, Span::NONE, reason, "try it in a test namespace").leaves_unchecked(reason);
}
