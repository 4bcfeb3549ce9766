//! Volume claims that several Pods share and that only one node can attach.

use crate::base::diagnostic::{Findings, Severity, rules};
use crate::cluster::selector::{self, clash};
use crate::cluster::{HostPort, Resource};
use crate::k8s::pod::REQUIRED;
use crate::k8s::resources::Resources;
use crate::rules::{RolePod, Subject};
use crate::yaml::Node;

rules! {
    /// Several Pods mount a claim that only one node can attach.
    ///
    /// A `ReadWriteOnce` volume serves the Pods of one node. The others stay in `ContainerCreating` while the rest
    /// of the gang holds its GPUs. This is an error if the Pods cannot share a node, and a warning if they only
    /// might not. Use a `ReadWriteMany` claim, or mount it in one Pod.
    SHARED_SINGLE_NODE_CLAIM = "shared-single-node-claim", Cluster, Error;
}

const HOSTNAME: &str = "kubernetes.io/hostname";

pub fn check(subject: &Subject, findings: &mut Findings) {
    let mut made = subject.objects.iter().map(|object| object.node.kind());
    if !subject.inventory.knows_any(Resource::CLAIM) && !made.any(|kind| kind == Resource::CLAIM.kind) {
        return;
    }
    let mut seen = Vec::new();
    for name in subject.role_pods().flat_map(claim_names) {
        if seen.contains(&name) {
            continue;
        }
        seen.push(name);
        let Some(claim) = find(subject, name.str()) else { continue };
        let modes = claim["status"]["accessModes"].or(&claim["spec"]["accessModes"]).items();
        let has = |mode: &str| modes.iter().any(|own| own.str() == mode);
        // A StatefulSet gives each Pod a claim of its own.
        let is_own = subject.simulation.objects.iter().any(|made| made.is_indirect && made.node.name() == name.str());
        if is_own || modes.is_empty() || has("ReadWriteMany") || has("ReadOnlyMany") {
            continue;
        }
        let sharers: Vec<_> = subject.role_pods().filter(|it| claim_names(*it).any(|own| own == name)).collect();
        let pods: u64 = sharers.iter().map(|sharer| u64::from(sharer.role.pods())).sum();
        let (mode, consequence, severity) = if pods < 2 {
            continue;
        } else if has("ReadWriteOncePod") {
            ("ReadWriteOncePod", "only one of them ever starts", Severity::Error)
        } else if need_several_nodes(&sharers, subject) {
            ("ReadWriteOnce", "they cannot share one node, so some never start", Severity::Error)
        } else if stay_together(&sharers, subject) {
            continue;
        } else {
            ("ReadWriteOnce", "those that land on a second node never start", Severity::Warning)
        };
        let message = format!("{pods} Pods mount the {mode} claim `{}`, and {consequence}", name.str());
        let help = "use a claim whose `accessModes` has `ReadWriteMany`, or mount it in one Pod only";
        findings.report(&SHARED_SINGLE_NODE_CLAIM, name, message, help).severity(severity);
    }
}

fn claim_names(role_pod: RolePod<'_>) -> impl Iterator<Item = &Node> {
    let volumes = role_pod.pod["spec"]["volumes"].items().iter();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].non_empty())
}

/// Among the claims that the job makes, then those of the repo and the cluster.
fn find<'a>(subject: &Subject<'a>, name: &str) -> Option<&'a Node> {
    let mut made = subject.objects.iter().map(|object| &object.node);
    made.find(|object| object.kind() == Resource::CLAIM.kind && object.name() == name)
        .or_else(|| subject.inventory.find(Resource::CLAIM, subject.job.namespace_or_default(), name).found())
}

/// Whether a required term of `from` on this side ties it to, or keeps it from, the node of `to`.
fn has_node_term(from: &RolePod, side: &str, to: &RolePod) -> bool {
    let mut terms = from.spec()["affinity"][side][REQUIRED].items().iter();
    terms
        .any(|term| term["topologyKey"].str() == HOSTNAME && selector::selects(&term["labelSelector"], to.pod.labels()))
}

fn need_several_nodes(sharers: &[RolePod], subject: &Subject) -> bool {
    let repels = |one: &RolePod, other: &RolePod| {
        let (ports, other_ports) = (HostPort::of_pod(one.spec()), HostPort::of_pod(other.spec()));
        let are_two = one.role.name != other.role.name || one.role.pods() > 1;
        are_two && (has_node_term(one, "podAntiAffinity", other) || clash(&ports, &other_ports))
    };
    if sharers.iter().any(|one| sharers.iter().any(|other| repels(one, other))) {
        return true;
    }
    let Some(snapshot) = &subject.inventory.snapshot else { return false };
    let mut total = Resources::default();
    for sharer in sharers {
        total.add_times(&Resources::of_pod(sharer.spec()), sharer.role.pods());
    }
    let holds_all =
        |offer: &Resources| total.iter().all(|(name, amount)| amount <= offer.get(name).unwrap_or_default());
    !snapshot.nodes.iter().any(|node| holds_all(&node.allocatable))
        && !subject.settings.pools.iter().any(|pool| holds_all(&Resources::read(&pool.allocatable.0)))
}

fn stay_together(sharers: &[RolePod], subject: &Subject) -> bool {
    let named_node = |it: &RolePod| it.spec()["nodeName"].or(&it.spec()["nodeSelector"][HOSTNAME]).non_empty().cloned();
    let gathers = |centre: &RolePod| {
        let is_alone = |it: &RolePod| it.role.name == centre.role.name && it.role.pods() == 1;
        let shares_name = |it: &RolePod| named_node(it).is_some_and(|node| Some(node) == named_node(centre));
        sharers.iter().all(|it| is_alone(it) || shares_name(it) || has_node_term(it, "podAffinity", centre))
    };
    let has_one_node = subject.inventory.snapshot.as_ref().is_some_and(|snapshot| snapshot.nodes.len() == 1);
    sharers.iter().any(gathers) || has_one_node && subject.settings.pools.is_empty()
}
