//! Views of a JobSet, whether a person wrote it or a TrainJob made it.

use std::collections::BTreeSet;

use crate::base::source::{Located, Span};
use crate::job::command::{Joint, Script};
use crate::job::{Duty, Role};
use crate::k8s::pod::{self, Container};
use crate::kinds::batch::JobSpec;
use crate::kinds::count;
use crate::yaml::{Node, Text, map, text};

#[derive(Clone, Copy)]
pub struct JobSet<'a> {
    pub name: &'a str,
    /// The object, of which only `metadata` and `spec` are read.
    pub root: &'a Node,
}

#[derive(Clone, Copy)]
pub struct ReplicatedJob<'a>(pub &'a Node);

impl<'a> JobSet<'a> {
    pub fn spec(self) -> &'a Node {
        &self.root["spec"]
    }

    pub fn jobs(self) -> impl Iterator<Item = ReplicatedJob<'a>> + Clone {
        self.spec()["replicatedJobs"].items().iter().map(ReplicatedJob)
    }

    pub fn job(self, name: &str) -> Option<ReplicatedJob<'a>> {
        self.spec()["replicatedJobs"].named(name).map(ReplicatedJob)
    }

    pub fn subdomain(self) -> &'a str {
        self.spec()["network"]["subdomain"].non_empty().map_or(self.name, Node::str)
    }

    pub fn has_host_names(self) -> bool {
        self.spec()["network"]["enableDNSHostnames"].as_bool() != Some(false)
    }

    /// The field that makes each job wait until the one before it is ready, if it is set.
    pub fn in_order(self) -> Option<&'a Node> {
        Some(&self.spec()["startupPolicy"]["startupPolicyOrder"]).filter(|order| order.str() == "InOrder")
    }

    /// The first field that holds some of the Jobs back.
    pub fn ordering(self) -> Option<&'a Node> {
        let dependency = self.jobs().find_map(|job| job.0["dependsOn"].non_empty());
        if self.jobs().count() > 1 { dependency.or(self.in_order()) } else { dependency }
    }

    /// The jobs that another waits to see finished, so that the two never run at once.
    pub fn earlier_stages(self) -> BTreeSet<&'a str> {
        self.jobs().flat_map(ReplicatedJob::awaits_end_of).map(|awaited| awaited["name"].str()).collect()
    }

    pub fn job_name(self, job: &str, index: impl std::fmt::Display) -> Text {
        text!("{}-{job}-{index}", self.name)
    }

    pub fn address(self, job: &str, job_index: u32, pod_index: u32) -> Text {
        text!("{}-{pod_index}.{}", self.job_name(job, job_index), self.subdomain())
    }

    pub fn coordinator_address(self) -> Option<Text> {
        let wanted = self.spec().get("coordinator")?;
        Some(self.address(wanted["replicatedJob"].str(), count(&wanted["jobIndex"], 0), count(&wanted["podIndex"], 0)))
    }

    pub fn claim_templates(self) -> impl Iterator<Item = &'a Node> {
        self.spec()["volumeClaimPolicies"].items().iter().flat_map(|policy| policy["templates"].items())
    }

    /// The templates of the claims that go when the set does.
    pub fn deleted_claims(self) -> Vec<Node> {
        let policies = self.spec()["volumeClaimPolicies"].items().iter();
        let deleting = policies.filter(|policy| policy["retentionPolicy"]["whenDeleted"].str() != "Retain");
        deleting.flat_map(|policy| policy["templates"].items()).cloned().collect()
    }

    pub fn claim_name(self, template: &Node) -> Text {
        text!("{}-{}", template.name(), self.name)
    }

    /// The Pod template of `job`, with the webhook's default and a volume for each claim that it mounts.
    pub fn pod_template(self, job: ReplicatedJob) -> Node {
        let mut template = job.spec().template().clone();
        template["spec"].set_default("restartPolicy", "OnFailure");
        let volume = |claim: &Node| {
            let source = map! { "claimName" => self.claim_name(claim) };
            map! { "name" => &claim["metadata"]["name"], "persistentVolumeClaim" => source }
        };
        for claim in self.claim_templates().filter(|claim| job.mounts(claim.name())) {
            template["spec"]["volumes"].push(volume(claim));
        }
        template
    }

    /// A role whose replicas are the Jobs of `job`.
    pub fn role(self, job: ReplicatedJob) -> Role {
        let containers = job.pod_spec()["containers"].items();
        Role {
            replicas: job.replicas(),
            pods_per_replica: job.spec().pods(),
            written_template: job.spec().template().clone(),
            never_exits: containers.iter().any(never_exits),
            ..Role::single(job.name(), job.span(), Duty::Other, self.pod_template(job))
        }
    }
}

impl<'a> ReplicatedJob<'a> {
    pub fn name(self) -> &'a str {
        self.0["name"].str()
    }

    pub fn group(self) -> &'a str {
        self.0["groupName"].non_empty().map_or("default", Node::str)
    }

    pub fn replicas(self) -> u32 {
        count(&self.0["replicas"], 1)
    }

    /// The Job template, which has `metadata` and `spec`.
    pub fn template(self) -> &'a Node {
        &self.0["template"]
    }

    pub fn spec(self) -> JobSpec<'a> {
        JobSpec(&self.template()["spec"])
    }

    pub fn pod_spec(self) -> &'a Node {
        &self.spec().template()["spec"]
    }

    /// Here, unlike in a Job of its own, that is the default.
    pub fn is_indexed(self) -> bool {
        self.spec().is_indexed() || !self.spec().0["completionMode"].exists()
    }

    pub fn dependencies(self) -> &'a [Node] {
        self.0["dependsOn"].items()
    }

    pub fn awaits_end_of(self) -> impl Iterator<Item = &'a Node> {
        self.dependencies().iter().filter(|dependency| dependency["status"].str() == "Complete")
    }

    pub fn mounts(self, volume: &str) -> bool {
        pod::all_containers(self.pod_spec()).any(|container| container["volumeMounts"].named(volume).is_some())
    }
}

impl Located for ReplicatedJob<'_> {
    fn span(&self) -> Span {
        self.0["name"].span()
    }
}

/// Whether the last thing that the container does is to wait for ever, or to run sshd in the foreground.
fn never_exits(container: &Node) -> bool {
    // This is asked of every role whenever a job is read, and most scripts are not worth evaluating for it.
    let may_wait = |item: &Node| ["sleep", "tail", "sshd"].iter().any(|program| item.str().contains(program));
    if !Container(container).arguments().any(may_wait) {
        return false;
    }
    let commands = Script::alone(Container(container)).commands;
    let Some(last) = commands.last().filter(|last| !last.conditional && !matches!(last.joint, Joint::Background))
    else {
        return false;
    };
    let has = |is_meant: fn(&str) -> bool| last.words.iter().any(|word| is_meant(&word.text));
    match last.program() {
        "sleep" => has(|word| matches!(word, "inf" | "infinity")),
        "tail" => has(|word| word == "-f") && has(|word| word == "/dev/null"),
        "sshd" => has(|word| word.starts_with("-D")),
        _ => false,
    }
}
