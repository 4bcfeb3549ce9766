//! Nodes that wait for peers who never come, or that never look for any.

use super::meeting::Meeting;
use super::{JobFacts, RoleFacts, advice, node_count};
use crate::base::diagnostic::{Findings, rules};
use crate::job::Library;
use crate::job::command::Origin;
use crate::job::command::launch::{Hosts, Launch, Peers, Tool};

rules! {
    /// The nodes of a job have no way to meet.
    ///
    /// They need one address and port, and either a rank each or a rendezvous back end such as `c10d`. A PyTorchJob
    /// gets these from a `Master` role or an `elasticPolicy`, and with neither gets nothing. torchrun reads
    /// `PET_MASTER_ADDR` and `PET_NODE_RANK`, not `MASTER_ADDR` and `RANK`, and other launchers have their own flags.
    pub(super) NO_RENDEZVOUS = "no-rendezvous", Pitfall, Warning;
}

pub fn check(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    if !job.facts().is_expanded() {
        return;
    }
    let Some((launch, peers)) = role.launches.peers() else { return check_without_peers(job, role, findings) };
    let nodes: Vec<_> = job.active_roles.iter().filter(|other| !other.launches.is_empty()).collect();
    // Where the operator gives the Pods no names, the other nodes may be those of another job.
    let is_own_address = peers.address.known().is_some_and(|address| address.text.starts_with(job.name.as_str()));
    let is_whole_world = job.made("Service").next().is_some() || job.rendezvous(role).is_some() || is_own_address;
    if is_whole_world && node_count::check(job, role, (launch, peers), &nodes, findings) {
        return;
    }
    match peers.node_range() {
        Some((least, ..)) if least > 1 && job.pod_count() > 1 => Meeting { role, launch, peers, nodes }.check(findings),
        Some((1, 1, _)) if peers.is_static() => check_only_rank(launch, peers, findings),
        None if peers.nodes.is_unset() && !peers.is_standalone => check_not_alone(job, role, launch, peers, findings),
        _ => {}
    }
}

fn check_only_rank(launch: &Launch, peers: &Peers, findings: &mut Findings) {
    if let Some((_, rank)) = peers.node_rank.number().filter(|(rank, word)| *rank > 0 && !word.injected) {
        let message =
            format!("{rank} on the only node leaves no rank 0 to open the rendezvous, so it waits until it times out");
        advice::allow_for(
            launch,
            findings.report(&NO_RENDEZVOUS, rank, message, "set it to 0").fix(advice::set_count(rank, 0)),
        );
    }
}

/// Whether the operator has set up a world for PyTorch that has more than this Pod.
pub fn has_torch_peers(job: &JobFacts, role: &RoleFacts) -> bool {
    job.pod_count() > 1 && job.rendezvous(role).is_some_and(|rendezvous| rendezvous.library == Library::Torch)
}

/// The flags or variables that hand a launcher what the operator has set.
pub fn pass_on(role: &RoleFacts, peers: &Peers) -> String {
    let given = |names: [&'static str; 2]| names.into_iter().find(|name| role.injected(name).is_some());
    let wiring = [
        (peers.names.nodes, given(["PET_NNODES", "WORLD_SIZE"])),
        (peers.names.node_rank, given(["RANK", "PET_NODE_RANK"])),
        (peers.names.address, given(["MASTER_ADDR", "PET_MASTER_ADDR"])),
        (peers.names.port, given(["MASTER_PORT", "PET_MASTER_PORT"])),
    ];
    let pair = |(name, variable): (&str, Option<&str>)| {
        variable.filter(|it| *it != name && !name.is_empty()).map(|it| format!("{name}=$({it})"))
    };
    format!("pass `{}`", wiring.into_iter().filter_map(pair).collect::<Vec<_>>().join(" "))
}

/// A launcher defaults to one node, and replaces the `WORLD_SIZE` that it finds with its own.
fn check_not_alone(job: &JobFacts, role: &RoleFacts, launch: &Launch, peers: &Peers, findings: &mut Findings) {
    // These start no torchrun for one GPU, and their one process then reads the operator's variables.
    let may_run_plainly = matches!(launch.tool, Tool::LlamaFactory | Tool::Accelerate | Tool::Tune) && role.gpus < 2;
    let is_told_of_peers =
        role.pods() > 1 && peers.node_rank.word().is_some_and(|rank| rank.origin == Origin::PodIndex);
    if (has_torch_peers(job, role) || is_told_of_peers) && !may_run_plainly {
        let message = format!(
            "{} has no `{}` and takes itself for the only node, so each Pod trains alone, with no rendezvous",
            launch.tool, peers.names.nodes
        );
        let help = if is_told_of_peers {
            format!("set `{}` to {}", peers.names.nodes, job.pod_count())
        } else {
            pass_on(role, peers)
        };
        advice::allow_for(launch, findings.report(&NO_RENDEZVOUS, &launch.name, message, help));
    }
}

fn check_without_peers(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    if let Some((launch, run)) = role.launches.remote().filter(|_| has_torch_peers(job, role))
        && matches!(run.hosts, Hosts::Nowhere)
        && !super::launcher::may_have_default_hostfile(role, launch)
    {
        let message =
            format!("{} has no hostfile and starts ranks only in its own Pod, so each Pod trains alone", launch.tool);
        let help = "start the script with torchrun, which takes its rendezvous from the operator";
        advice::allow_for(launch, findings.report(&NO_RENDEZVOUS, &launch.name, message, help));
    }
}
