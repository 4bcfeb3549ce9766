//! The Ray cluster that each of the three kinds comes down to, and its groups.

use crate::base::source::Located;
use crate::job::{Duty, Role};
use crate::k8s::pod::{Container, PodSpec};
use crate::kinds::count;
use crate::yaml::{Node, Path, Text, text};

pub const CLUSTER_LABEL: &str = "ray.io/cluster";
pub const NODE_TYPE_LABEL: &str = "ray.io/node-type";
pub const GROUP_LABEL: &str = "ray.io/group";
pub const IDENTIFIER_LABEL: &str = "ray.io/identifier";
pub const OWNER_LABEL: &str = "ray.io/originated-from-cr-name";
pub const OWNER_KIND_LABEL: &str = "ray.io/originated-from-crd";
pub const SERVE_LABEL: &str = "ray.io/serve";
pub const APPLICATION: (&str, &str) = ("app.kubernetes.io/name", "kuberay");
pub const CREATOR: (&str, &str) = ("app.kubernetes.io/created-by", "kuberay-operator");
pub const FAULT_TOLERANCE_ANNOTATION: &str = "ray.io/ft-enabled";
pub const STORAGE_NAMESPACE_ANNOTATION: &str = "ray.io/external-storage-namespace";
pub const OVERWRITE_ANNOTATION: &str = "ray.io/overwrite-container-cmd";
pub const AUTOSCALER_V2: &str = "RAY_enable_autoscaler_v2";
pub const OPERATOR_VERSION: &str = "v1.7.0";
/// Stands for the random end of the name of a RayJob's or a RayService's cluster.
const GENERATED: &str = "xxxxx";

/// The kind of object that the user wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RayKind {
    Cluster,
    Job,
    Service,
}

impl RayKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "RayCluster",
            Self::Job => "RayJob",
            Self::Service => "RayService",
        }
    }

    /// The keys that lead from the object to its cluster's spec.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Cluster => &["spec"],
            Self::Job => &["spec", "rayClusterSpec"],
            Self::Service => &["spec", "rayClusterConfig"],
        }
    }
}

#[derive(Clone, Copy)]
pub struct RayCluster<'a> {
    pub owner: RayKind,
    /// The object that the user wrote. Its annotations reach the cluster.
    pub root: &'a Node,
    pub spec: &'a Node,
}

impl<'a> RayCluster<'a> {
    pub fn of(owner: RayKind, root: &'a Node) -> Self {
        Self { owner, root, spec: owner.keys().iter().fold(root, |node, key| &node[*key]) }
    }

    /// The name of the RayCluster object, when the user's own is called `name`.
    pub fn name(self, name: &str) -> Text {
        if self.owner == RayKind::Cluster { name.into() } else { text!("{name}-{GENERATED}") }
    }

    pub fn head(self) -> RayGroup<'a> {
        RayGroup(&self.spec["headGroupSpec"])
    }

    pub fn workers(self) -> impl Iterator<Item = RayGroup<'a>> + Clone {
        self.spec["workerGroupSpecs"].items().iter().map(RayGroup)
    }

    /// The head, then the workers, as the roles stand.
    pub fn groups(self) -> impl Iterator<Item = RayGroup<'a>> + Clone {
        [self.head()].into_iter().chain(self.workers())
    }

    pub fn autoscales(self) -> bool {
        self.spec["enableInTreeAutoscaling"].is_true()
    }

    /// It is empty if the cluster leaves the choice to Ray.
    pub fn autoscaler_version(self) -> &'a str {
        self.spec["autoscalerOptions"]["version"].str()
    }

    pub fn is_fault_tolerant(self) -> bool {
        is_on(&self.root.annotations()[FAULT_TOLERANCE_ANNOTATION]) || self.spec["gcsFaultToleranceOptions"].exists()
    }

    pub fn wants_token(self) -> bool {
        self.spec["authOptions"]["mode"].str() == "token"
    }

    pub fn wants_kubernetes_token(self) -> bool {
        self.spec["authOptions"]["enableK8sTokenAuth"].is_true()
    }

    /// The major and minor number of `rayVersion`, if it starts with them.
    pub fn version(self) -> Option<(u32, u32)> {
        let (major, rest) = self.spec["rayVersion"].str().trim().trim_start_matches('v').split_once('.')?;
        let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    }

    /// Whether KubeRay leaves the command of this group's Ray container as it is.
    pub fn keeps_command(self, group: RayGroup) -> bool {
        [self.root, group.template()].iter().any(|owner| is_on(&owner.annotations()[OVERWRITE_ANNOTATION]))
            || group.joined_command().contains("ray start")
    }

    pub fn roles(self) -> Vec<Role> {
        let role = |name: &str, duty, group: RayGroup| Role {
            written_template: group.template().clone(),
            ..Role::single(name, group.template().span(), duty, group.template().clone())
        };
        let workers = self.workers().enumerate().map(|(at, group)| Role {
            replicas: group.replicas(),
            pods_per_replica: group.hosts(),
            replicas_path: Some(Path::of(self.owner.keys()).key("workerGroupSpecs").index(at).key("replicas")),
            // The autoscaler removes idle workers down to their group's minimum.
            never_exits: !self.autoscales() || group.least() > 0,
            ..role(group.name().str(), Duty::Worker, group)
        });
        [Role { never_exits: true, ..role("head", Duty::Leader, self.head()) }].into_iter().chain(workers).collect()
    }
}

/// The `headGroupSpec`, or an item of `workerGroupSpecs`.
#[derive(Clone, Copy)]
pub struct RayGroup<'a>(pub &'a Node);

impl<'a> RayGroup<'a> {
    pub fn is_head(self) -> bool {
        !self.name().exists()
    }

    /// It is null for the head.
    pub fn name(self) -> &'a Node {
        &self.0["groupName"]
    }

    pub fn template(self) -> &'a Node {
        &self.0["template"]
    }

    /// KubeRay takes the first container for Ray's.
    pub fn container(self) -> Container<'a> {
        PodSpec::of(self.template()).container(0)
    }

    pub fn parameters(self) -> &'a Node {
        &self.0["rayStartParams"]
    }

    pub fn least(self) -> u32 {
        count(&self.0["minReplicas"], 0)
    }

    pub fn most(self) -> u32 {
        count(&self.0["maxReplicas"], u32::MAX)
    }

    pub fn replicas(self) -> u32 {
        if self.0["suspend"].is_true() { 0 } else { count(&self.0["replicas"], 0).min(self.most()).max(self.least()) }
    }

    pub fn hosts(self) -> u32 {
        count(&self.0["numOfHosts"], 1)
    }

    /// The container's `command` and `args` as one line, with no quotes around any of them.
    pub fn joined_command(self) -> String {
        self.container().arguments().flat_map(|word| [" ", word.str(), " "]).collect()
    }
}

fn is_on(annotation: &Node) -> bool {
    annotation.str().eq_ignore_ascii_case("true")
}

/// The name that KubeRay gives a helper object: the last 50 characters, made to start with a letter.
pub fn shortened(name: &str) -> Text {
    let end = name.get(name.len().saturating_sub(50)..).unwrap_or(name);
    match end.strip_prefix(|first: char| first.is_ascii_digit() || first.is_ascii_punctuation()) {
        Some(rest) => text!("r{rest}"),
        None => end.into(),
    }
}
