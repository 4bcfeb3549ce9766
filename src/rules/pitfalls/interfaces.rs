//! Settings of NCCL and Gloo with which Pods cannot reach each other.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, Fix, rules};
use crate::job::command::Word;

rules! {
    /// NCCL, Gloo or Open MPI is told to use a network over which the job's Pods cannot reach each other.
    ///
    /// The loopback interface leads only to the Pod itself, and a Pod has none of its node's interfaces unless it is
    /// on the host network: its own is `eth0`. Gloo takes whole names, with none of NCCL's `^` and `=`. A list of
    /// exclusions replaces NCCL's own, so it must hold `lo`.
    UNUSABLE_INTERFACE = "unusable-interface", Pitfall, Warning;
}

const NCCL: &str = "NCCL_SOCKET_IFNAME";
const GLOO: &str = "GLOO_SOCKET_IFNAME";
const OPEN_MPI: [&str; 2] = ["OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_oob_tcp_if_include"];

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let mut report = |word: &Word, problem: &str, help: &str, fix: Option<Fix>| {
        findings.report(&UNUSABLE_INTERFACE, word, format!("{word} {problem}"), help).fix(fix);
    };
    let (nccl, gloo) = (role.for_ranks(NCCL), role.for_ranks(GLOO));
    if let Some(list) = gloo.as_ref().filter(|list| list.text.starts_with(['^', '='])) {
        report(
            list,
            "is NCCL's syntax, which Gloo takes for the name of an interface and fails",
            "name one, such as `eth0`",
            None,
        );
    }
    let mpi: Vec<_> =
        OPEN_MPI.iter().filter_map(|name| role.for_ranks(name).or_else(|| parameter(role, name))).collect();
    let is_off = role.for_ranks("NCCL_IB_DISABLE").is_some_and(|flag| flag.text == "1");
    if nccl.is_none() && gloo.is_none() && mpi.is_empty() && !is_off || !job.spans_pods(role) {
        return;
    }
    let hosts: Vec<_> = if job.mpi.is_some() { job.mpi_hosts().collect() } else { vec![role] };
    let has_only_eth0 = job.facts().is_expanded()
        && hosts.iter().all(|host| !host.spec.host_network().is_true() && !may_have_other_interfaces(host));
    for list in nccl.iter().chain(gloo.iter().filter(|list| !list.text.starts_with(['^', '=']))).chain(&mpi) {
        let names = || list.text.trim_start_matches(['^', '=']).split(',');
        let excludes = list.text.starts_with('^');
        if !excludes && names().all(|name| name == "lo") {
            report(
                list,
                "keeps all traffic inside each Pod, so the Pods never reach each other",
                "use `eth0`, or remove it",
                None,
            );
        } else if has_only_eth0 && excludes && names().any(|name| !name.is_empty() && "eth0".starts_with(name)) {
            report(
                list,
                "excludes `eth0`, the only interface that leads out of these Pods",
                "use `eth0`, or remove it",
                None,
            );
        } else if excludes && !names().any(|name| !name.is_empty() && "lo".starts_with(name)) {
            let fix = advice::set_value(list, format!("{},lo", list.text)).guess("exclude `lo` too");
            report(list, "does not exclude `lo`, which NCCL then picks, so the Pods never meet", "add `lo` to it", fix);
        } else if has_only_eth0 && !excludes && !names().any(may_exist) {
            report(
                list,
                "names an interface that these Pods lack: they have only `eth0`",
                "use `eth0`, or the host network",
                None,
            );
        }
    }
    if let Some(network) = role.for_ranks("NCCL_NET").filter(|network| is_off && network.text == "IB") {
        report(
            &network,
            "allows only the network that `NCCL_IB_DISABLE=1` turns off, so NCCL fails",
            "remove one of them",
            None,
        );
    }
}

/// NCCL takes the start of a name, and Open MPI also a subnet. Multus, which a webhook may bring in, names its own `net1`.
fn may_exist(name: &str) -> bool {
    "eth0".starts_with(name) || name.starts_with("net") || name.contains(['/', '$', '"', '\'']) || name.trim() != name
}

/// The value of `--mca NAME VALUE` on the launcher's line.
fn parameter(role: &PodFacts, variable: &str) -> Option<Word> {
    let (name, words) = (variable.trim_start_matches("OMPI_MCA_"), &role.work()?.words);
    let [_, value] = words.windows(2).find(|pair| pair[0].text == name)? else { return None };
    value.is_known().then(|| value.value_of(name, &value.text))
}

/// A further network comes from an annotation, a claim or a device. EFA's devices bring no interface.
fn may_have_other_interfaces(role: &PodFacts) -> bool {
    let is_device = |name: &str| name.contains('/') && name != role.gpu_name && name != "vpc.amazonaws.com/efa";
    let is_about_networks = |key: &str| ["network", "interfaces", "cni"].iter().any(|word| key.contains(word));
    role.container.limits().entries().iter().any(|(name, _)| is_device(name))
        || role.annotations.entries().iter().any(|(key, _)| is_about_networks(key))
        || role.spec.has_claims()
}
