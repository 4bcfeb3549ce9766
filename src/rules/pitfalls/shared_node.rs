//! What goes wrong when a Pod does not have its node to itself.

use super::gpus::VISIBLE_TO_CONTAINER;
use super::{JobFacts, PodFacts};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::cluster::ClusterNode;
use crate::job::command::launch::Argv;
use crate::k8s::pod::REQUIRED;
use crate::k8s::resources::Resources;

rules! {
    /// A Pod on the host network runs sshd on a port that another sshd on its node may have.
    ///
    /// Only one can listen on a node's port, and 22 is usually taken by the node's own. The scheduler keeps Pods apart by the ports
    /// that they declare, so declare sshd's as a container port.
    HOST_PORT_CLASH = "host-port-clash", Pitfall, Warning;

    /// A container reserves some of a node's GPUs and sees all of them.
    ///
    /// A privileged container gets every device of its node, and `NVIDIA_VISIBLE_DEVICES` replaces the device plugin's
    /// choice. Its processes then count from the node's first GPU, on top of other jobs. For RDMA, the capability
    /// `IPC_LOCK` is enough.
    SEES_OTHERS_GPUS = "sees-others-gpus", Pitfall, Warning;
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    check_node_sshd(role, findings);
    let Some(snapshot) = &job.subject.inventory.snapshot else { return };
    check_sshd(role, &snapshot.nodes, findings);
    check_devices(role, &snapshot.nodes, findings);
}

fn check_node_sshd(role: &PodFacts, findings: &mut Findings) {
    if role.spec.host_network().is_true()
        && let Some(sshd) = role.script.commands.iter().find(|command| command.program() == "sshd")
        && let Some((22, port)) = Argv(&sshd.words).setting("p").number()
    {
        let message = "on the host network, port 22 is that of the node's own sshd, so this one cannot listen";
        findings.report(&HOST_PORT_CLASH, port, message, "use another port, here and for the launcher's ssh");
    }
}

/// The nodes that have room for `pods` of the role's Pods when they are empty.
fn with_room<'n>(role: &PodFacts, nodes: &'n [ClusterNode], pods: u32) -> Vec<&'n ClusterNode> {
    let mut needs = Resources::default();
    needs.add_times(&Resources::of_pod(role.spec.0), pods);
    let is_selected = |node: &ClusterNode| {
        role.spec.node_selector().entries().iter().all(|(key, value)| node.labels[key.as_str()] == *value)
    };
    let has_room = |node: &ClusterNode| {
        needs.iter().all(|(name, amount)| amount <= node.allocatable.get(name).unwrap_or_default())
    };
    nodes.iter().filter(|node| is_selected(node) && has_room(node)).collect()
}

fn check_sshd(role: &PodFacts, nodes: &[ClusterNode], findings: &mut Findings) {
    let spec = role.spec;
    if !spec.host_network().is_true() || role.pods() < 2 || !role.script.names("sshd") || spec.has_claims() {
        return;
    }
    let is_kept_apart = spec.containers().any(|container| !container.ports().is_empty())
        || !spec.affinity()["podAntiAffinity"][REQUIRED].is_empty()
        || !spec.topology_spread().is_empty();
    // Taints and affinity may rule out any node, so the Pods must be able to share every one.
    let hosts = with_room(role, nodes, 1).len();
    if !is_kept_apart && hosts > 0 && with_room(role, nodes, 2).len() == hosts {
        let message = format!(
            "a node has room for several Pods of `{}`, and on the host network only one sshd can listen there",
            role.name
        );
        let help = "declare sshd's port under the container's `ports`";
        findings.report(&HOST_PORT_CLASH, spec.host_network(), message, help);
    }
}

fn check_devices(role: &PodFacts, nodes: &[ClusterNode], findings: &mut Findings) {
    let chosen = role.script.env.get(VISIBLE_TO_CONTAINER);
    let by_index = |list: &str| list.split(',').all(|index| index.trim().parse::<u32>().is_ok());
    let of_node = chosen.known().filter(|list| !list.injected && (list.text == "all" || by_index(&list.text)));
    let privileged = role.container.privileged();
    let (at, cause, reach, help) = match of_node {
        _ if role.gpus == 0 || role.sets("CUDA_VISIBLE_DEVICES") => return,
        _ if privileged.is_true() => {
            (privileged.span(), "a privileged container".into(), "sees", "remove `privileged`, or reserve whole nodes")
        }
        Some(list) => {
            let reach = if list.text == "all" { "sees" } else { "picks among" };
            let help = "remove the variable, which the device plugin sets";
            (list.span(), format!("with {list} the container"), reach, help)
        }
        None => return,
    };
    let gpus_of = |node: &&ClusterNode| node.allocatable.get(&role.gpu_name).unwrap_or_default().units().unsigned_abs();
    if let Some(fewest) = with_room(role, nodes, 1).iter().map(gpus_of).min().filter(|&fewest| fewest > role.gpus) {
        let message = format!(
            "{cause} reserves {} and {reach} all {fewest} of its node, so it may train on those of other jobs",
            words::count(role.gpus, "GPU")
        );
        findings.report(&SEES_OTHERS_GPUS, at, message, help).related(role.gpu_limit, "its own GPUs");
    }
}
