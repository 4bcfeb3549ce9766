//! LeaderWorkerSet `leaderworkerset.x-k8s.io/v1`, as lws v0.10.0 runs it. Each replica of a role is one group. The
//! leaders are a role of their own only if they have their own template.

mod admission;
mod objects;
mod schema;
mod tpu;

use std::sync::Arc;

use schemars::SchemaGenerator;

use super::batch::OWNED_METADATA;
use super::{count, gang_of, has_container, refuse_expansion, refuse_sizing};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::{
    Arena, Blueprint, Duty, Expansion, Facts, Gang, Job, Kind, Lifetime, NamedJob, Operator, Priorities, Progress,
    Reading, Role, State, Stored, StoredRole, Update,
};
use crate::k8s::keep::{Keep, fields};
use crate::yaml::{Node, Path, Text, map};

pub const KINDS: &[Kind] = &[Kind {
    id: "LeaderWorkerSet",
    name: "LeaderWorkerSet",
    groups: &["leaderworkerset.x-k8s.io"],
    version: "v1",
    slug: "leaderworkerset-v1",
    spec_schema: SchemaGenerator::subschema_for::<schema::LeaderWorkerSetSpec>,
    read,
    stored: Some(&STORED),
    passes_through: true,
}];

const NAME_LABEL: &str = "leaderworkerset.sigs.k8s.io/name";
const GROUP_LABEL: &str = "leaderworkerset.sigs.k8s.io/group-index";
const WORKER_LABEL: &str = "leaderworkerset.sigs.k8s.io/worker-index";
const EXCLUSIVE_TOPOLOGY: &str = "leaderworkerset.sigs.k8s.io/exclusive-topology";
const SUBGROUP_TOPOLOGY: &str = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology";

const STORED: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": OWNED_METADATA,
        "spec": fields![
            "replicas",
            "leaderWorkerTemplate": fields!["size", "leaderTemplate": Stored::TEMPLATE, "workerTemplate": Stored::TEMPLATE],
        ],
        "status": fields!["readyReplicas", "conditions": Stored::CONDITIONS],
    ],
    roles: |root| {
        let set = LeaderWorkerSet { root };
        let role = |name, each: u32, template: &Node| StoredRole {
            name,
            pods: set.groups().saturating_mul(each).into(),
            pod_spec: template["spec"].clone(),
        };
        vec![role("leader", 1, set.leader_template()), role("worker", set.size() - 1, set.worker_template())]
    },
    progress: |root| {
        let status = root.get("status")?;
        let state = if status["readyReplicas"].as_int() > Some(0) { State::Running } else { State::Pending };
        Some(Progress::new(state, status))
    },
    job_of_pod: |_, labels| labels[NAME_LABEL].as_str().map(NamedJob::Certain),
    role_of_pod: |labels| labels.get(WORKER_LABEL).map(|index| if index.str() == "0" { "leader" } else { "worker" }),
    index_labels: &[WORKER_LABEL],
    arena: Arena::Nothing,
};

#[derive(Clone, Copy)]
struct LeaderWorkerSet<'a> {
    root: &'a Node,
}

impl<'a> LeaderWorkerSet<'a> {
    fn group(self) -> &'a Node {
        &self.root["spec"]["leaderWorkerTemplate"]
    }

    fn groups(self) -> u32 {
        count(&self.root["spec"]["replicas"], 1)
    }

    /// The number of Pods in a group, its leader among them.
    fn size(self) -> u32 {
        count(&self.group()["size"], 1).max(1)
    }

    fn leader_template(self) -> &'a Node {
        self.group().get("leaderTemplate").unwrap_or(self.worker_template())
    }

    fn worker_template(self) -> &'a Node {
        &self.group()["workerTemplate"]
    }

    fn claim_templates(self) -> &'a [Node] {
        self.group()["volumeClaimTemplates"].items()
    }

    fn rollout(self) -> &'a Node {
        &self.root["spec"]["rolloutStrategy"]["rollingUpdateConfiguration"]
    }

    fn subgroup_size(self) -> Option<u32> {
        Some(count(&self.group()["subGroupPolicy"]["subGroupSize"], 0)).filter(|size| *size > 0)
    }

    fn excludes_leader(self) -> bool {
        self.group()["subGroupPolicy"]["subGroupPolicyType"].str() == "LeaderExcluded"
    }

    fn has_subdomain_per_group(self) -> bool {
        self.root["spec"]["networkConfig"]["subdomainPolicy"].str() == "UniquePerReplica"
    }

    fn roles(self) -> Vec<Role> {
        let role = |name, duty, pods_per_replica, template: &Node| Role {
            replicas: self.groups(),
            pods_per_replica,
            replicas_path: Some(Path::of(&["spec", "replicas"])),
            written_template: template.clone(),
            never_exits: true,
            ..Role::single(name, template.span(), duty, template.clone())
        };
        let leaders = self.group().get("leaderTemplate").map(|template| role("leader", Duty::Leader, 1, template));
        let workers = role("worker", Duty::Worker, self.size() - u32::from(leaders.is_some()), self.worker_template());
        leaders.into_iter().chain([workers]).collect()
    }
}

struct LwsController;

/// A Pod's place in its set.
struct PodPosition {
    leader: Text,
    subdomain: Text,
    /// The leader is 0.
    worker: u32,
    /// It is `None` if the set has no subgroups, or this Pod is in none.
    subgroup: Option<u32>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let (set, findings) = (LeaderWorkerSet { root: reading.root }, &mut *reading.findings);
    let roles = set.roles();
    let mut used = roles.iter().filter(|role| role.pods_per_replica > 0);
    if !used.all(|role| has_container(&role.template, findings)) || refuse_sizing(set.root, findings) {
        return None;
    }
    set.admit(&roles, findings);
    Some(Blueprint { roles, operator: Arc::new(LwsController) })
}

impl Operator for LwsController {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        LeaderWorkerSet { root: job.root() }.add_objects(job, out);
    }

    /// Each group serves without the others.
    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        gang_of(job, job.roles.iter().map(|role| role.pods().min(role.pods_per_replica)).collect())
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            pod_labels: map! { NAME_LABEL => job.named(&job.name) },
            groups: job.roles.first().map(|role| role.replicas),
            lifetime: Lifetime::Lasts,
            is_untouched: true,
            yielding_kinds: &["Service"],
            defaults: map! {
                "spec" => map! {
                    "leaderWorkerTemplate" => map! {
                        "size" => 1,
                        "restartPolicy" => "RecreateGroupOnPodRestart",
                        "subGroupPolicy" => map! { "subGroupPolicyType" => "LeaderWorker" },
                    },
                    "networkConfig" => map! { "subdomainPolicy" => "Shared" },
                },
            },
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        refuse_expansion(job, "a LeaderWorkerSet needs its controller and its webhook to run", findings);
        LeaderWorkerSet { root: job.root() }.check_pitfalls(findings);
    }

    fn on_update(&self, path: &Path) -> Update {
        match path.keys().as_slice() {
            [_, _, "subGroupPolicy"] | [_, _, "subGroupPolicy", "subGroupSize"] => Update::Refused,
            // The API server then refuses the controller's update of its StatefulSet, and nothing says so.
            [_, _, "volumeClaimTemplates", ..] => Update::Ignored,
            [_, "leaderWorkerTemplate" | "networkConfig", ..] => Update::Restarts,
            _ => Update::Applied,
        }
    }

    fn restarts_for_metadata(&self, map: &str, key: &str) -> bool {
        map == "annotations" && [EXCLUSIVE_TOPOLOGY, SUBGROUP_TOPOLOGY].contains(&key)
    }

    /// The object is delivered as it is written.
    fn write_count(&self, _: &Role, _: &mut Node) {}
}
