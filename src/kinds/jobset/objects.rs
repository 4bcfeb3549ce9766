//! What JobSet's controller makes: a batch Job for each replica, a headless Service, and claims.

use std::collections::HashMap;

use super::{JobSet, ReplicatedJob};
use crate::base::source::Located;
use crate::job::{Expansion, Job, add_entries};
use crate::kinds::sha1_hex;
use crate::yaml::{Node, map, text};

pub const NAME_LABEL: &str = "jobset.sigs.k8s.io/jobset-name";
pub const ROLE_LABEL: &str = "jobset.sigs.k8s.io/replicatedjob-name";
pub const EXCLUSIVE_TOPOLOGY: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
pub const BY_NODE_SELECTOR: &str = "alpha.jobset.sigs.k8s.io/node-selector";

/// Where one Job stands among some of the set's.
#[derive(Clone, Copy, Default)]
struct JobPosition {
    index: u64,
    total: u64,
}

impl JobPosition {
    fn after(self, steps: u32) -> Self {
        Self { index: self.index + u64::from(steps), ..self }
    }
}

impl JobSet<'_> {
    /// The roles of `job` are the set's replicated jobs, in the same order.
    pub fn add_objects(self, job: &Job, out: &mut Expansion) {
        self.claim_templates().for_each(|template| out.add(self.claim(job, template)));
        if self.has_host_names() {
            out.add(self.service(job));
        }
        let (mut in_set, mut in_groups) = (JobPosition::default(), HashMap::<_, JobPosition>::new());
        for replicated in self.jobs() {
            in_set.total += u64::from(replicated.replicas());
            in_groups.entry(replicated.group()).or_default().total += u64::from(replicated.replicas());
        }
        let is_suspended = job.is_dormant();
        for (replicated, role) in self.jobs().zip(&job.roles) {
            let in_group = in_groups.entry(replicated.group()).or_default();
            let is_held_back = is_suspended && !replicated.dependencies().is_empty();
            let created = if is_held_back { 0 } else { replicated.replicas() };
            for index in out.indices_below(created) {
                let marks = self.marks(job, replicated, index, in_set.after(index), in_group.after(index));
                out.add_for_replica(role, index, self.batch_job(job, replicated, index, &marks));
            }
            (in_set, *in_group) = (in_set.after(replicated.replicas()), in_group.after(replicated.replicas()));
        }
    }

    fn claim(self, job: &Job, template: &Node) -> Node {
        let mut claim = job.object("v1", "PersistentVolumeClaim", self.claim_name(template));
        claim["metadata"].set("labels", template.labels().non_empty());
        claim["metadata"].set("annotations", template.annotations().non_empty());
        claim.set_label(NAME_LABEL, job.named(self.name));
        claim.set("spec", template.get("spec").cloned().unwrap_or_else(|| Node::empty_map().located(template)));
        claim
    }

    fn service(self, job: &Job) -> Node {
        let mut service = job.object("v1", "Service", self.subdomain());
        let publishes = self.spec()["network"]["publishNotReadyAddresses"].as_bool().unwrap_or(true);
        let selector = map! { NAME_LABEL => job.named(self.name) };
        service.set(
            "spec",
            map! { "clusterIP" => "None", "selector" => selector, "publishNotReadyAddresses" => publishes },
        );
        service
    }

    /// What a Job and its Pods get both as labels and as annotations.
    fn marks(
        self,
        job: &Job,
        replicated: ReplicatedJob,
        index: u32,
        in_set: JobPosition,
        in_group: JobPosition,
    ) -> Node {
        let key = sha1_hex(&format!("{}/{}", job.namespace_or_default(), self.job_name(replicated.name(), index)));
        map! {
            NAME_LABEL => job.named(self.name),
            ROLE_LABEL => &replicated.0["name"],
            "jobset.sigs.k8s.io/replicatedjob-replicas" => text!("{}", replicated.replicas()),
            "jobset.sigs.k8s.io/job-index" => text!("{index}"),
            "jobset.sigs.k8s.io/job-key" => key,
            "jobset.sigs.k8s.io/global-replicas" => text!("{}", in_set.total),
            "jobset.sigs.k8s.io/job-global-index" => text!("{}", in_set.index),
            "jobset.sigs.k8s.io/group-name" => replicated.group(),
            "jobset.sigs.k8s.io/group-replicas" => text!("{}", in_group.total),
            "jobset.sigs.k8s.io/job-group-index" => text!("{}", in_group.index),
            "jobset.sigs.k8s.io/restart-attempt" => "0",
            "jobset.sigs.k8s.io/coordinator" => self.coordinator_address().map(|address| job.named(address)),
        }
    }

    fn batch_job(self, job: &Job, replicated: ReplicatedJob, index: u32, marks: &Node) -> Node {
        let name = self.job_name(replicated.name(), index);
        let mut object = job.object("batch/v1", "Job", &name);
        object["metadata"].set("labels", replicated.template().labels().non_empty());
        object["metadata"].set("annotations", replicated.template().annotations().non_empty());
        let mut pod = self.pod_template(replicated);
        for marked in [&mut object, &mut pod] {
            add_entries(&mut marked["metadata"]["labels"], marks);
            add_entries(&mut marked["metadata"]["annotations"], marks);
            // What the Job template says of exclusive placement wins over what the set says.
            for source in [self.root, replicated.template()].map(Node::annotations) {
                let keys = [EXCLUSIVE_TOPOLOGY, BY_NODE_SELECTOR].into_iter();
                for key in keys.filter(|key| source[EXCLUSIVE_TOPOLOGY].exists() && source[*key].exists()) {
                    marked["metadata"]["annotations"].set(key, &source[key]);
                }
            }
        }
        if self.has_host_names() {
            pod["spec"].set("subdomain", job.named(self.subdomain()));
        }
        if [EXCLUSIVE_TOPOLOGY, BY_NODE_SELECTOR].iter().all(|key| object.annotations()[*key].exists()) {
            select_own_nodes(&mut pod["spec"], job.named(text!("{}_{name}", job.namespace_or_default())));
        }
        let mut spec = replicated.spec().0.clone();
        spec.set_default("completionMode", Node::from("Indexed").located(replicated.spec().0["parallelism"].span()));
        spec.set("suspend", self.spec()["suspend"].is_true().then_some(true));
        spec.set("template", pod);
        object.set("spec", spec);
        object
    }
}

/// Sends the Pods to the nodes that an administrator has labelled and tainted for their Job.
fn select_own_nodes(spec: &mut Node, namespaced_job: Node) {
    spec["nodeSelector"].set("alpha.jobset.sigs.k8s.io/namespaced-job", namespaced_job);
    let key = "alpha.jobset.sigs.k8s.io/no-schedule";
    spec["tolerations"].push(map! { "key" => key, "operator" => "Exists", "effect" => "NoSchedule" });
}
