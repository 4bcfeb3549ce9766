//! The StatefulSets and Services of a LeaderWorkerSet, and its Pods as the webhook leaves them.

use super::{
    EXCLUSIVE_TOPOLOGY, GROUP_LABEL, LeaderWorkerSet, NAME_LABEL, PodPosition, SUBGROUP_TOPOLOGY, WORKER_LABEL, tpu,
};
use crate::job::{Expansion, Job};
use crate::k8s::pod::{self, REQUIRED, env_var};
use crate::kinds::{sha1_hex, stateful_set};
use crate::yaml::{Node, Text, list, map, text};

const GROUP_KEY: &str = "leaderworkerset.sigs.k8s.io/group-key";
const SUBGROUP_KEY: &str = "leaderworkerset.sigs.k8s.io/subgroup-key";
const SUBGROUP_LABEL: &str = "leaderworkerset.sigs.k8s.io/subgroup-index";
/// `hash` stands for the hash of the templates.
const REVISION: (&str, &str) = ("leaderworkerset.sigs.k8s.io/template-revision-hash", "hash");

impl LeaderWorkerSet<'_> {
    pub(super) fn add_objects(self, job: &Job, out: &mut Expansion) {
        let Some(leaders) = job.roles.first() else { return };
        if !self.has_subdomain_per_group() {
            out.add(headless_service(job, &job.name, map! { NAME_LABEL => job.named(&job.name) }));
        }
        let leader_set = self.leader_set(job);
        out.add_for_role(leaders, leader_set.clone());
        for group in out.indices_below(self.groups()) {
            if self.has_subdomain_per_group() {
                let mut selector = group_labels(job, group);
                selector.remove(GROUP_KEY);
                out.add_numbered(group, headless_service(job, &leader_name(job, group), selector));
            }
            if self.size() > 1 {
                let mut set = self.worker_set(job, group);
                // The controller pins the workers to the domain in which their leader has landed.
                if let Some(key) = self.root.annotations()[EXCLUSIVE_TOPOLOGY].non_empty() {
                    set["spec"]["template"]["spec"]["nodeSelector"].set(key.str(), "zzzzz");
                }
                out.add_numbered(group, set);
            }
        }
        let mut first_worker = 0;
        for role in &job.roles {
            for index in out.indices_below(role.pods()) {
                let (group, worker) = (index / role.pods_per_replica, first_worker + index % role.pods_per_replica);
                let set = if worker == 0 { leader_set.clone() } else { self.worker_set(job, group) };
                self.pod(job, &set, group, worker).for_each(|object| out.add_indirect(role, index, object));
            }
            first_worker += role.pods_per_replica;
        }
    }

    fn leader_set(self, job: &Job) -> Node {
        let selector = map! { NAME_LABEL => job.named(&job.name), WORKER_LABEL => "0" };
        let mut set = self.stateful_set(job, &job.name, self.leader_template(), &selector);
        set["metadata"]["labels"].set(WORKER_LABEL, &self.root.labels()[WORKER_LABEL]);
        set.set_annotation("leaderworkerset.sigs.k8s.io/replicas", text!("{}", self.groups()));
        set["spec"].set("replicas", self.groups());
        if let Some(partition) = self.rollout().get("partition") {
            let strategy = map! { "type" => "RollingUpdate", "rollingUpdate" => map! { "partition" => partition } };
            set["spec"].set("updateStrategy", strategy);
        }
        if self.has_subdomain_per_group() {
            set["spec"]["template"].set_annotation("leaderworkerset.sigs.k8s.io/subdomainPolicy", "UniquePerReplica");
        }
        set
    }

    fn worker_set(self, job: &Job, group: u32) -> Node {
        let leader = &leader_name(job, group);
        let mut set = self.stateful_set(job, leader, self.worker_template(), &group_labels(job, group));
        set["spec"].merge(&map! { "replicas" => self.size() - 1, "ordinals" => map! { "start" => 1 } });
        if self.has_subdomain_per_group() {
            set["spec"].set("serviceName", job.named(leader));
        }
        let template = &mut set["spec"]["template"];
        template.set_annotation("leaderworkerset.sigs.k8s.io/leader-name", leader);
        if tpu::is_requested(self.leader_template()) {
            template.set_annotation("leaderworkerset.sigs.k8s.io/leader-requests-tpus", "true");
        }
        set
    }

    fn stateful_set(self, job: &Job, name: &str, template: &Node, selector: &Node) -> Node {
        let (mut set, mut template) = (job.object("apps/v1", "StatefulSet", name), template.clone());
        let annotations = self.root.annotations();
        set["metadata"].merge(&map! { "labels" => self.root.labels(), "annotations" => annotations });
        for labelled in [&mut set, &mut template] {
            labelled["metadata"]["labels"].merge(selector);
            labelled.set_label(REVISION.0, REVISION.1);
        }
        let subgroups = self.subgroup_size();
        let subgroup_type = if self.excludes_leader() { "LeaderExcluded" } else { "LeaderWorker" };
        template["metadata"]["annotations"].merge(&map! {
            "leaderworkerset.sigs.k8s.io/size" => text!("{}", self.size()),
            EXCLUSIVE_TOPOLOGY => annotations[EXCLUSIVE_TOPOLOGY].non_empty(),
            "leaderworkerset.sigs.k8s.io/subgroup-policy-type" => subgroups.and(Some(subgroup_type)),
            "leaderworkerset.sigs.k8s.io/subgroup-size" => subgroups.map(|size| text!("{size}")),
            SUBGROUP_TOPOLOGY => subgroups.and(annotations[SUBGROUP_TOPOLOGY].non_empty()),
        });
        let claims = self.claim_templates().iter().map(|claim| {
            let kept =
                ["accessModes", "storageClassName", "volumeMode", "resources"].map(|key| (key, &claim["spec"][key]));
            let metadata = map! { "name" => &claim["metadata"]["name"], "namespace" => job.namespace.as_ref() };
            map! { "metadata" => metadata, "spec" => Node::from_entries(kept).located(&claim["spec"]) }.located(claim)
        });
        let spec = map! {
            "serviceName" => job.named(&job.name),
            "podManagementPolicy" => "Parallel",
            "selector" => map! { "matchLabels" => selector },
            "template" => template,
            "volumeClaimTemplates" => Node::from_items(claims).non_empty(),
            "persistentVolumeClaimRetentionPolicy" => &self.group()["persistentVolumeClaimRetentionPolicy"],
        };
        set.set("spec", spec);
        set
    }

    /// The claims of one Pod of the StatefulSet `set`, and then the Pod.
    fn pod(self, job: &Job, set: &Node, group: u32, worker: u32) -> impl Iterator<Item = Node> {
        let ordinal = if worker == 0 { group } else { worker };
        let leader = leader_name(job, group);
        let subdomain = if self.has_subdomain_per_group() { leader.clone() } else { job.name.clone() };
        let place = PodPosition { leader, subdomain, worker, subgroup: self.subgroup_of(worker) };
        let (mut pod, claims) = stateful_set::pod(job, set, ordinal);
        pod["spec"].set("subdomain", &place.subdomain);
        pod["metadata"]["labels"].merge(&group_labels(job, group));
        pod.set_label(WORKER_LABEL, text!("{worker}"));
        if worker == 0 {
            keep_together(&mut pod, EXCLUSIVE_TOPOLOGY, GROUP_KEY);
        }
        if let Some(subgroup) = place.subgroup {
            pod.set_label(SUBGROUP_LABEL, text!("{subgroup}"));
            pod.set_label(SUBGROUP_KEY, sha1_hex(&format!("{}/{subgroup}", place.leader)));
            keep_together(&mut pod, SUBGROUP_TOPOLOGY, SUBGROUP_KEY);
        }
        tpu::add_variables(self, &place, &mut pod["spec"]);
        let address = format!("{}.{}.{}", place.leader, place.subdomain, job.namespace_or_default());
        let first = [
            env_var("LWS_LEADER_ADDRESS", address),
            env_var("LWS_GROUP_SIZE", text!("{}", self.size())),
            env_var("LWS_WORKER_INDEX", text!("{worker}")),
        ];
        for container in pod::all_containers_mut(&mut pod["spec"]) {
            let env = container["env"].item_list();
            env.retain(|entry| first.iter().all(|own| own["name"] != entry["name"]));
            env.splice(..0, first.clone());
        }
        claims.into_iter().chain([pod])
    }

    fn subgroup_of(self, worker: u32) -> Option<u32> {
        let part = self.subgroup_size()?;
        match worker {
            0 if self.excludes_leader() => None,
            0 => Some(0),
            // If the subgroups divide only the workers evenly, the leader is one more Pod in the first.
            _ if !self.size().is_multiple_of(part) => Some((worker - 1) / part),
            _ => Some(worker / part),
        }
    }
}

fn leader_name(job: &Job, group: u32) -> Text {
    text!("{}-{group}", job.name)
}

fn group_labels(job: &Job, group: u32) -> Node {
    let key = sha1_hex(&format!("{}/{}", job.namespace_or_default(), leader_name(job, group)));
    map! { NAME_LABEL => job.named(&job.name), GROUP_LABEL => text!("{group}"), GROUP_KEY => key }
}

fn headless_service(job: &Job, name: &str, selector: Node) -> Node {
    let mut service = job.object("v1", "Service", name);
    service.set_label(NAME_LABEL, job.named(&job.name));
    service.set("spec", map! { "selector" => selector, "clusterIP" => "None", "publishNotReadyAddresses" => true });
    service
}

/// Draws the Pod to those with the same value of `label`, and keeps it from those with another, within the topology
/// that the Pod's `annotation` names.
fn keep_together(pod: &mut Node, annotation: &str, label: &str) {
    let Some(topology) = pod.annotations().get(annotation).cloned() else { return };
    let values = list![&pod.labels()[label]];
    let has_term =
        |side: &str| pod["spec"]["affinity"][side][REQUIRED].items().iter().any(|term| term["topologyKey"] == topology);
    if has_term("podAffinity") && has_term("podAntiAffinity") {
        return;
    }
    let test =
        |operator: &str, values: Option<&Node>| map! { "key" => label, "operator" => operator, "values" => values };
    let term =
        |tests: Node| map! { "labelSelector" => map! { "matchExpressions" => tests }, "topologyKey" => &topology };
    let affinity = &mut pod["spec"]["affinity"];
    affinity["podAffinity"][REQUIRED].push(term(list![test("In", Some(&values))]));
    affinity["podAntiAffinity"][REQUIRED].push(term(list![test("Exists", None), test("NotIn", Some(&values))]));
}
