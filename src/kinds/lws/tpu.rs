//! The variables by which the TPU hosts of a group, or of a subgroup, find each other.

use super::{LeaderWorkerSet, PodPosition};
use crate::k8s::pod::{self, effective_env, env_var};
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text, text};

const PORT: &str = "TPU_PROCESS_PORT";
const FIRST_PORT: usize = 8476;

pub fn is_requested(template: &Node) -> bool {
    pod::all_containers(&template["spec"]).any(has_tpus)
}

fn has_tpus(container: &Node) -> bool {
    Resources::of_container(container).get("google.com/tpu").is_some_and(|chips| !chips.is_zero())
}

pub(super) fn add_variables(set: LeaderWorkerSet, place: &PodPosition, spec: &mut Node) {
    let with_tpus = |list: &'static str| {
        let containers = spec[list].items().iter().enumerate();
        containers.filter(|(_, container)| has_tpus(container)).map(move |(at, _)| (list, at))
    };
    let mut holders: Vec<_> = with_tpus("containers").chain(with_tpus("initContainers")).collect();
    let is_told = |&(list, at): &(&str, usize)| {
        ["TPU_WORKER_HOSTNAMES", "TPU_WORKER_ID"].iter().any(|name| effective_env(&spec[list][at], name).is_some())
    };
    if holders.first().is_none_or(is_told) {
        return;
    }
    // A leader with no TPUs is no host, and the workers' numbers start one lower.
    let first_host = u32::from(!is_requested(set.leader_template()));
    let position = place.worker.saturating_sub(first_host);
    let (hosts, position) = match set.subgroup_size().map(|part| part.min(set.size())) {
        Some(part) => {
            holders.truncate(1);
            let subgroup = if first_host == 1 { position / part } else { place.subgroup.unwrap_or_default() };
            let start = first_host + subgroup * part;
            (start..start.saturating_add(part), position % part)
        }
        None => (first_host..set.size(), position),
    };
    let port = |(offset, &(list, at)): (usize, &(&str, usize))| match effective_env(&spec[list][at], PORT) {
        Some(entry) => Text::from(entry["value"].str()),
        None => text!("{}", FIRST_PORT + offset),
    };
    let ports: Vec<_> = holders.iter().enumerate().map(port).collect();
    let (mut names, mut addresses) = (Vec::new(), Vec::new());
    for (host, port) in hosts.flat_map(|host| ports.iter().map(move |port| (host, port))) {
        let suffix = if host == 0 { String::new() } else { format!("-{host}") };
        let name = format!("{}{suffix}.{}", place.leader, place.subdomain);
        addresses.push(format!("{name}:{port}"));
        names.push(name);
    }
    for (offset, (list, at)) in holders.into_iter().enumerate() {
        let container = &mut spec[list].items_mut()[at];
        container["env"].extend([
            env_var("TPU_WORKER_HOSTNAMES", names.join(",")),
            env_var("TPU_WORKER_ID", text!("{}", position as usize * ports.len() + offset)),
            env_var("TPU_NAME", &place.leader),
            env_var("TPU_PROCESS_ADDRESSES", addresses.join(",")),
        ]);
        if effective_env(container, PORT).is_none() {
            container["env"].push(env_var(PORT, &ports[offset]));
        }
    }
}
