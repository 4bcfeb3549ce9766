//! Where a job's Pods may land, against what the objects beside it need. Both rules need a snapshot.

use std::collections::HashMap;

use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::cluster::{ClusterNode, Resource, selector};
use crate::k8s::pod::REQUIRED;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// The Pods of a job share a ComputeDomain, and nothing keeps them within one NVLink domain.
    ///
    /// Multi-node NVLink works only among nodes with the same `nvidia.com/gpu.clique`, and the scheduler does not know
    /// that. Pods that land in two cliques fail, or fall back to the slower network.
    PODS_SPAN_CLIQUES = "pods-span-cliques", Cluster, Warning;

    /// A job's anti-affinity also matches another workload, and leaves it no node.
    ///
    /// A required anti-affinity works both ways: no Pod that it selects may join the job's Pods on a node. Narrow the
    /// selector to a label that only the job's own Pods have.
    ANTI_AFFINITY_TOO_WIDE = "anti-affinity-too-wide", Cluster, Warning;
}

const CLIQUE: &str = "nvidia.com/gpu.clique";

pub fn check(subject: &Subject, findings: &mut Findings) {
    if let Some(snapshot) = &subject.inventory.snapshot {
        check_cliques(subject, &snapshot.nodes, findings);
        check_anti_affinity(subject, &snapshot.nodes, findings);
    }
}

fn check_cliques(subject: &Subject, nodes: &[ClusterNode], findings: &mut Findings) {
    let job = subject.job;
    let is_channel = |template: &&Node| {
        let mut domains = subject.inventory.list(Resource::COMPUTE_DOMAIN, job.namespace_or_default());
        template.exists()
            && domains.any(|domain| domain["spec"]["channel"]["resourceClaimTemplate"]["name"] == **template)
    };
    let members: Vec<_> = subject
        .role_pods()
        .filter_map(|it| {
            let claims = it.spec()["resourceClaims"].items().iter();
            Some((it, claims.map(|claim| &claim["resourceClaimTemplateName"]).find(is_channel)?))
        })
        .collect();
    let Some((first, channel)) = members.first() else { return };
    let pods = members.iter().map(|(it, _)| it.role.pods()).sum::<u32>() / job.facts().groups.unwrap_or(1).max(1);
    let mut cliques = HashMap::<&str, u32>::new();
    for node in nodes.iter().filter(|node| selector::includes(&node.labels, &first.spec()["nodeSelector"])) {
        if let Some(clique) = node.labels[CLIQUE].as_str() {
            *cliques.entry(clique).or_default() += 1;
        }
    }
    // Any required topology is taken for a clique or a part of one.
    let is_confined = |holder: &Node| {
        let mut keys = holder.annotations().entries().iter();
        keys.any(|(key, _)| key.contains("topology"))
            || !holder["spec"]["affinity"]["podAffinity"][REQUIRED].is_empty()
            || holder["spec"]["networkTopology"].exists()
            || names_clique(&holder["spec"]["affinity"]["nodeAffinity"])
    };
    // A job that is larger than any clique is meant to span them.
    if pods > 1
        && cliques.len() > 1
        && cliques.values().any(|nodes| *nodes >= pods)
        && !members.iter().map(|(it, _)| it.pod).chain([job.root()]).any(is_confined)
    {
        let message = format!(
            "these {pods} Pods share a ComputeDomain, and may land in any of the cluster's {} NVLink cliques",
            cliques.len()
        );
        let help = format!("give them a required `podAffinity` to each other, with `topologyKey: {CLIQUE}`");
        findings.report(&PODS_SPAN_CLIQUES, *channel, message, help);
    }
}

fn check_anti_affinity(subject: &Subject, nodes: &[ClusterNode], findings: &mut Findings) {
    let per_node = |spec: &'_ Node| -> Vec<Node> {
        let terms = spec["affinity"]["podAntiAffinity"][REQUIRED].items().iter();
        let is_plain =
            |term: &&Node| term.entries().iter().all(|(key, _)| key == "topologyKey" || key == "labelSelector");
        let own = terms.filter(is_plain).filter(|term| term["topologyKey"].str() == "kubernetes.io/hostname");
        own.map(|term| term["labelSelector"].clone()).collect()
    };
    // Only Pods that also avoid each other take a node each.
    let spread = subject.role_pods().map(|it| (it, per_node(it.spec())));
    let spread: Vec<_> =
        spread.filter(|(it, own)| own.iter().any(|term| selector::selects(term, it.pod.labels()))).collect();
    let open = nodes.iter().filter(|node| !node.cordoned).count() as u64;
    if open == 0 || spread.iter().map(|(it, _)| u64::from(it.role.pods())).sum::<u64>() < open {
        return;
    }
    let namespace = subject.job.namespace_or_default();
    let others = subject.inventory.repo.iter().map(|document| &document.root);
    for other in others.filter(|other| other.group() == "apps" && other.namespace_or_default() == namespace) {
        let labels = other["spec"]["template"].labels();
        let selecting = spread.iter().map(|(_, own)| own.iter().find(|term| selector::selects(term, labels)));
        if let Some([term, ..]) = selecting.collect::<Option<Vec<_>>>().as_deref() {
            let message = format!(
                "this anti-affinity also selects the {} `{}`, and the job has a Pod on each of the cluster's {}",
                other.kind(),
                other.name(),
                words::count(open, "node")
            );
            let help = "select a label that only the job's own Pods have";
            findings.report(&ANTI_AFFINITY_TOO_WIDE, *term, message, help).related(labels, "its labels");
        }
    }
}

fn names_clique(affinity: &Node) -> bool {
    affinity["key"].str() == CLIQUE || affinity.children().any(names_clique)
}
