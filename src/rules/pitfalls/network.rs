//! Pods that cannot find each other, or that talk over a slower network than they were set up for.

use super::{JobFacts, PodFacts, advice, pod_count};
use crate::base::diagnostic::{Findings, rules};
use crate::k8s::pod::PodSpec;
use crate::yaml::{Node, edit, map};

rules! {
    /// The Pods of a job use the node's resolver, which does not know the job's Services.
    ///
    /// That is what `dnsPolicy: Default` means, and what `ClusterFirst` falls back to on the host network. The
    /// Pods never find each other, and hold their GPUs while they try.
    NO_CLUSTER_DNS = "no-cluster-dns", Pitfall, Warning;

    /// On the host network, torchrun listens on a port that its Pod does not declare.
    ///
    /// The scheduler keeps Pods apart by the host ports that they declare. This one claims a port that it does
    /// not use, and may land beside another that uses the same port as it does.
    UNDECLARED_HOST_PORT = "undeclared-host-port", Pitfall, Warning;

    /// A job selects the EFA fabric, and its Pods ask for no EFA device.
    ///
    /// A container gets the device only through the resource `vpc.amazonaws.com/efa`. Without it, traffic between
    /// nodes falls back to TCP, and the GPUs spend their time waiting.
    EFA_NOT_REQUESTED = "efa-not-requested", Pitfall, Warning;

    /// A job sets NCCL up for InfiniBand or RoCE, and its Pods ask for no such device.
    ///
    /// A container gets the adapters only through a resource such as `rdma/hca`, a claim or a mount of
    /// `/dev/infiniband`. Without them NCCL falls back to TCP, or fails if `NCCL_NET` allows nothing else.
    RDMA_NOT_REQUESTED = "rdma-not-requested", Pitfall, Warning;
}

pub const EFA: &str = "vpc.amazonaws.com/efa";

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    if job.pod_count() > 1 {
        check_resolver(job, role.spec, findings);
        check_host_port(role, findings);
        check_efa(job, role, findings);
        check_infiniband(job, role, findings);
    }
}

fn check_resolver(job: &JobFacts, spec: PodSpec, findings: &mut Findings) {
    let (policy, host_network) = (spec.dns_policy(), spec.host_network());
    let (at, cause, help) = match (policy.str(), host_network.is_true()) {
        ("" | "ClusterFirst" | "Default", true) => {
            (policy.or(host_network), "on the host network", "set `dnsPolicy: ClusterFirstWithHostNet`")
        }
        ("Default", false) => (policy, "with `dnsPolicy: Default`", "remove it, and they get `ClusterFirst`"),
        _ => return,
    };
    let has_service = job.made("Service").next().is_some() || !spec.subdomain().is_empty();
    if has_service && spec.nameservers().is_empty() {
        let message = format!("{cause} these Pods use the node's resolver, so they never find the job's other Pods");
        let fix = if host_network.is_true() {
            edit::set(spec.0, &["dnsPolicy"], "ClusterFirstWithHostNet").guess(help)
        } else {
            edit::remove(policy).guess("remove `dnsPolicy`")
        };
        findings.report(&NO_CLUSTER_DNS, at, message, help).fix(fix);
    }
}

fn check_host_port(role: &PodFacts, findings: &mut Findings) {
    let (Some((launch, peers)), true) = (role.launches.peers(), role.spec.host_network().is_true()) else { return };
    let Some((port, word)) = peers.meeting_port().filter(|(_, word)| !word.injected) else { return };
    let declared = || role.spec.containers().flat_map(|container| container.ports().items());
    let is = |entry: &Node, port: u64| entry["containerPort"].as_int().map(i64::unsigned_abs) == Some(port);
    let operators = ["MASTER_PORT", "PET_RDZV_ENDPOINT"].iter().find_map(|name| role.injected(name));
    let operators = operators.and_then(|value| value.str().rsplit(':').next()?.parse().ok());
    let Some(claimed) = operators.and_then(|port| declared().find(|entry| is(entry, port))) else { return };
    if !declared().any(|entry| is(entry, port)) {
        let message = format!(
            "{word} moves {} to a host port that nothing reserves, while the Pod still claims {}",
            launch.tool,
            operators.unwrap_or_default()
        );
        let help = format!("set the container port `{}` to {port}, and drop the flag", claimed["name"].str());
        let change = match claimed["containerPort"].is_written() {
            true => advice::replace_number(&claimed["containerPort"], port),
            false => {
                let entry = map! { "name" => claimed["name"].str(), "containerPort" => i64::try_from(port).ok() };
                edit::append(role.container.0, &["ports"], entry)
            }
        };
        findings.report(&UNDECLARED_HOST_PORT, word, message, help).fix(change.guess(format!("declare port {port}")));
    }
}

fn check_efa(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let Some(choice) = role.for_ranks("FI_PROVIDER").filter(|it| it.text.eq_ignore_ascii_case("efa")) else { return };
    // The fabric carries only what passes between nodes.
    let trainers = job.active_roles.iter().filter(|other| trains(job, other));
    let stays_on_one_node = match role.launches.peers().and_then(|(_, peers)| peers.node_range()) {
        Some((_, most, _)) => most < 2,
        None => job.mpi.is_none() && pod_count(trainers) < 2,
    };
    if !stays_on_one_node && let Some(lacking) = ranks_of(job, role).into_iter().find(|host| lacks_efa(host)) {
        let message = format!(
            "`FI_PROVIDER` selects EFA, but `{}` asks for no EFA device, so traffic falls back to TCP",
            lacking.name
        );
        findings
            .report(&EFA_NOT_REQUESTED, &choice, message, format!("add `{EFA}` to its limits"))
            .related(lacking.gpu_limit, "its limits")
            .fix(edit::set(lacking.container.0, &["resources", "limits", EFA], 1).guess("ask for one EFA device"));
    }
}

fn check_infiniband(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let network = || role.for_ranks("NCCL_NET").filter(|network| network.text == "IB");
    let adapters = || {
        role.for_ranks("NCCL_IB_HCA").filter(|list| ["mlx", "=mlx", "ib"].iter().any(|it| list.text.starts_with(it)))
    };
    let Some(choice) = job.spans_pods(role).then(|| network().or_else(adapters)).flatten() else { return };
    let is_off = role.for_ranks("NCCL_IB_DISABLE").is_some_and(|flag| flag.text == "1");
    let lacks_device =
        |host: &&PodFacts| host.gpus > 0 && !host.may_have_devices_besides(&[]) && !sees_node_devices(host);
    if !is_off && let Some(lacking) = ranks_of(job, role).into_iter().find(lacks_device) {
        let message =
            format!("{choice} selects RDMA, but `{}` asks for no such device, so NCCL cannot use it", lacking.name);
        findings
            .report(&RDMA_NOT_REQUESTED, &choice, message, "add your cluster's RDMA resource to its limits")
            .related(lacking.gpu_limit, "its limits");
    }
}

/// The roles whose ranks talk across Pods with the settings of this one.
fn ranks_of<'j, 'a>(job: &'j JobFacts<'a>, role: &'j PodFacts<'a>) -> Vec<&'j PodFacts<'a>> {
    if job.mpi.is_none() {
        return Vec::from_iter(trains(job, role).then_some(role));
    }
    let (is_launcher, are_several) = (job.mpi_launcher() == Some(role), pod_count(job.mpi_hosts()) > 1);
    job.mpi_hosts().filter(|host| are_several && (is_launcher || *host == role)).collect()
}

/// A role with no accelerator, beside others that have some, only steers them.
fn trains(job: &JobFacts, role: &PodFacts) -> bool {
    role.accelerators > 0 || job.active_roles.iter().all(|other| other.accelerators == 0)
}

fn lacks_efa(role: &PodFacts) -> bool {
    super::units(&role.container.limits()[EFA]) == 0 && !role.spec.has_claims() && !sees_node_devices(role)
}

fn sees_node_devices(role: &PodFacts) -> bool {
    let mounts_device = |volume: &Node| volume["hostPath"]["path"].str().starts_with("/dev/infiniband");
    role.container.privileged().is_true() || role.spec.volumes().items().iter().any(mounts_device)
}
