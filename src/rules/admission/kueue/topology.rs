//! The annotations with which a Pod template asks Kueue for a topology.

use std::collections::{BTreeMap, HashSet};

use super::refuse;
use crate::base::diagnostic::Findings;
use crate::base::words::{self, excerpt};
use crate::job::{Job, Role};
use crate::k8s::names::Syntax::QualifiedName;
use crate::k8s::names::parse_bool;
use crate::yaml::Node;

const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
const UNCONSTRAINED: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
const SLICE_LEVEL: &str = "kueue.x-k8s.io/podset-slice-required-topology";
const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
const LAYERS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
const GROUP: &str = "kueue.x-k8s.io/podset-group-name";
pub const KEYS: [&str; 7] = [REQUIRED, PREFERRED, UNCONSTRAINED, SLICE_LEVEL, SLICE_SIZE, LAYERS, GROUP];

const CONFLICTS: [(&str, &str); 8] = [
    (REQUIRED, PREFERRED),
    (REQUIRED, UNCONSTRAINED),
    (PREFERRED, UNCONSTRAINED),
    (GROUP, SLICE_LEVEL),
    (GROUP, SLICE_SIZE),
    (GROUP, LAYERS),
    (LAYERS, SLICE_LEVEL),
    (LAYERS, SLICE_SIZE),
];

fn short(key: &str) -> &str {
    key.trim_start_matches("kueue.x-k8s.io/")
}

pub fn check(job: &Job, is_elastic: bool, findings: &mut Findings) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for role in job.roles.iter().filter(|role| !role.template.annotations().is_empty()) {
        let annotations = role.template.annotations();
        // A LeaderWorkerSet is queued one group at a time.
        let pods = if job.root().kind() == "LeaderWorkerSet" { role.pods_per_replica } else { role.pods() };
        check_template(annotations, pods, findings);
        if let Some(level) = annotations.get(REQUIRED).or(annotations.get(PREFERRED)) {
            if is_elastic && job.root().group() == "batch" {
                refuse(findings, level, "an elastic Job asks for a topology", "remove one of the two annotations");
            }
            if let Some(name) = annotations.get(GROUP) {
                groups.entry(name.str()).or_default().push(role);
            }
        }
    }
    if matches!(job.root().kind(), "JobSet" | "LeaderWorkerSet" | "MPIJob") || job.root().group() == "ray.io" {
        groups.values().for_each(|roles| check_group(roles, job.root().kind(), findings));
    }
}

fn check_template(annotations: &Node, pods: u32, findings: &mut Findings) {
    let has = |key: &str| annotations[key].exists();
    if let Some((first, second)) = CONFLICTS.into_iter().find(|&(first, second)| has(first) && has(second)) {
        let cause = format!("`{}` and `{}` are both set", short(first), short(second));
        return refuse(findings, annotations[second].key_span(), cause, "keep one");
    }
    for (key, needs) in
        [(SLICE_LEVEL, &[SLICE_SIZE][..]), (SLICE_SIZE, &[SLICE_LEVEL]), (GROUP, &[REQUIRED, PREFERRED])]
    {
        if has(key) && !needs.iter().any(|need| has(need)) {
            let cause = format!("`{}` is set with no `{}`", short(key), short(needs[0]));
            refuse(findings, annotations[key].key_span(), cause, format!("add {}", words::one_of(needs)));
        }
    }
    for level in [REQUIRED, PREFERRED, SLICE_LEVEL].into_iter().filter_map(|key| annotations.get(key)) {
        if let Some(fault) = QualifiedName.fault(level.str()) {
            refuse(
                findings,
                level,
                format!("the level `{}` {fault}", excerpt(level.str())),
                "name a label of the nodes",
            );
        }
    }
    if has(UNCONSTRAINED) && parse_bool(annotations[UNCONSTRAINED].str()).is_none() {
        refuse(findings, &annotations[UNCONSTRAINED], "this is not a boolean", "use \"true\" or \"false\"");
    }
    if annotations[GROUP].str().parse::<u64>().is_ok() {
        refuse(findings, &annotations[GROUP], "the name of the group is a number", "use a word");
    }
    let (size, role) = (&annotations[SLICE_SIZE], words::count(pods, "Pod"));
    if size.exists() && !size.str().parse().is_ok_and(|size: u32| (1..=pods).contains(&size)) {
        let cause = format!("a slice cannot have `{}` of the role's {role}", excerpt(size.str()));
        refuse(findings, size, cause, format!("use a whole number from 1 to {pods}"));
    }
    if has(LAYERS) && !are_layers(annotations[LAYERS].str(), pods) {
        let help = "give 1 to 3 different levels as `[{\"topology\": \"rack\", \"size\": 4}]`, where each size divides the one before";
        refuse(
            findings,
            &annotations[LAYERS],
            format!("these levels do not divide the role's {role} into slices"),
            help,
        );
    }
}

fn are_layers(json: &str, pods: u32) -> bool {
    let layers: Node = serde_json::from_str(json).unwrap_or_default();
    let sizes: Vec<_> = layers.items().iter().map(|layer| layer["size"].as_int().unwrap_or(0)).collect();
    let mut seen = HashSet::new();
    (1..=3).contains(&sizes.len())
        && sizes.iter().all(|size| (1..=pods.into()).contains(size))
        && sizes.windows(2).all(|pair| pair[0] % pair[1] == 0)
        && layers
            .items()
            .iter()
            .map(|layer| layer["topology"].str())
            .all(|level| QualifiedName.accepts(level) && seen.insert(level))
}

fn check_group(roles: &[&Role], kind: &str, findings: &mut Findings) {
    let level = |role: &Role| [REQUIRED, PREFERRED].map(|key| role.template.annotations()[key].clone());
    // A LeaderWorkerSet is queued one group at a time, and each has one leader.
    let cause = match roles {
        [first, second] if first.pods() != 1 && second.pods() != 1 && kind != "LeaderWorkerSet" => {
            "neither role of the group is one Pod"
        }
        [first, second] if level(first) != level(second) => "the roles of the group ask for different topologies",
        [_, _] => return,
        _ => "the group does not have exactly two roles",
    };
    let help = "give the name to a leader of one Pod and to its workers, with the same topology";
    refuse(findings, &roles[0].template.annotations()[GROUP], cause, help);
}
