//! Settings of NCCL and Gloo with which Pods cannot reach each other.

use super::network::EFA;
use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, rules};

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
const USE_ETH0: &str = "use `eth0`, or remove it";

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let (nccl, mut gloo) = (role.for_ranks(NCCL), role.for_ranks(GLOO));
    if let Some(list) = gloo.take_if(|list| list.text.starts_with(['^', '='])) {
        let message = format!("{list} is NCCL's syntax, which Gloo takes for the name of an interface and fails");
        findings.report(&UNUSABLE_INTERFACE, &list, message, "name one, such as `eth0`");
    }
    if !job.spans_pods(role) {
        return;
    }
    let mpi = OPEN_MPI.map(|name| {
        let on_line = || role.launches.remote()?.1.parameter(name.strip_prefix("OMPI_MCA_")?);
        role.for_ranks(name).or_else(|| on_line().filter(|value| value.is_known()).cloned())
    });
    // EFA's devices bring no interface.
    let has_more = |pod: &PodFacts| pod.spec.host_network().is_true() || pod.may_have_devices_besides(&[EFA]);
    for list in [&nccl, &gloo].into_iter().chain(&mpi).flatten() {
        let has_only_eth0 = job.facts().is_expanded()
            && if job.mpi.is_some() { !job.mpi_hosts().any(has_more) } else { !has_more(role) };
        let names = || list.text.trim_start_matches(['^', '=']).split(',');
        let covers = |interface: &str| names().any(|name| !name.is_empty() && interface.starts_with(name));
        let (problem, help, fix) = match list.text.starts_with('^') {
            false if names().all(|name| name == "lo") => {
                ("keeps all traffic inside each Pod, so the Pods never reach each other", USE_ETH0, None)
            }
            false if has_only_eth0 && !names().any(may_exist) => (
                "names an interface that these Pods lack: they have only `eth0`",
                "use `eth0`, or the host network",
                None,
            ),
            true if has_only_eth0 && covers("eth0") => {
                ("excludes `eth0`, the only interface that leads out of these Pods", USE_ETH0, None)
            }
            true if !covers("lo") => {
                let fix = advice::set_value(list, format!("{},lo", list.text)).guess("exclude `lo` too");
                ("does not exclude `lo`, which NCCL then picks, so the Pods never meet", "add `lo` to it", fix)
            }
            _ => continue,
        };
        findings.report(&UNUSABLE_INTERFACE, list, format!("{list} {problem}"), help).fix(fix);
    }
    if let Some(network) = role.for_ranks("NCCL_NET").filter(|network| network.text == "IB")
        && role.for_ranks("NCCL_IB_DISABLE").is_some_and(|flag| flag.text == "1")
    {
        let message = format!("{network} allows only the network that `NCCL_IB_DISABLE=1` turns off, so NCCL fails");
        findings.report(&UNUSABLE_INTERFACE, &network, message, "remove one of them");
    }
}

/// NCCL takes the start of a name, and Open MPI also a subnet. Multus, which a webhook may bring in, names its own `net1`.
fn may_exist(name: &str) -> bool {
    "eth0".starts_with(name) || name.starts_with("net") || name.contains(['/', '$', '"', '\'']) || name.trim() != name
}
