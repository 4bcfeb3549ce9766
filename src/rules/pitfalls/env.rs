//! Variables that the user sets in vain.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::command::{Excerpt, Script, references};
use crate::k8s::pod::Container;
use crate::yaml::{Node, edit};

rules! {
    /// A container sets a variable that its operator sets too.
    ///
    /// The operator appends its own entry, and the last one wins, so the process never sees the value in the
    /// file. Addresses, ranks and counts follow from the roles, and the port from the container's named port.
    ENV_OVERRIDDEN = "env-overridden", Pitfall, Warning;

    /// A variable has almost the name of one that NCCL, CUDA or torchrun reads.
    ///
    /// Nothing complains of a variable that nothing reads, so the job runs without the setting.
    MISSPELT_VARIABLE = "misspelt-variable", Pitfall, Warning;
}

/// Variables that are set often, by their first three letters. No other variable that a library reads is one letter away
/// from any of them.
fn well_known(start: &str) -> &'static [&'static str] {
    match start {
        "CUD" => &["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_LAUNCH_BLOCKING"],
        "FI_" => &["FI_PROVIDER", "FI_EFA_USE_DEVICE_RDMA"],
        "GLO" => &["GLOO_SOCKET_IFNAME"],
        "LD_" => &["LD_LIBRARY_PATH"],
        "NCC" => &[
            "NCCL_SOCKET_IFNAME",
            "NCCL_SOCKET_NTHREADS",
            "NCCL_DEBUG",
            "NCCL_DEBUG_SUBSYS",
            "NCCL_IB_DISABLE",
            "NCCL_IB_HCA",
            "NCCL_IB_GID_INDEX",
            "NCCL_IB_TIMEOUT",
            "NCCL_IB_RETRY_CNT",
            "NCCL_IB_QPS_PER_CONNECTION",
            "NCCL_P2P_DISABLE",
            "NCCL_P2P_LEVEL",
            "NCCL_SHM_DISABLE",
            "NCCL_NET_GDR_LEVEL",
            "NCCL_NET_PLUGIN",
            "NCCL_NVLS_ENABLE",
            "NCCL_CROSS_NIC",
            "NCCL_BUFFSIZE",
            "NCCL_TOPO_FILE",
            "NCCL_NSOCKS_PERTHREAD",
        ],
        "NVI" => &["NVIDIA_VISIBLE_DEVICES"],
        "OMP" => &["OMP_NUM_THREADS"],
        "PET" => &[
            "PET_NPROC_PER_NODE",
            "PET_NNODES",
            "PET_NODE_RANK",
            "PET_MASTER_ADDR",
            "PET_MASTER_PORT",
            "PET_RDZV_ENDPOINT",
            "PET_RDZV_BACKEND",
        ],
        "PYT" => &["PYTORCH_CUDA_ALLOC_CONF"],
        "TOR" => &["TORCH_NCCL_ASYNC_ERROR_HANDLING"],
        "UCX" => &["UCX_NET_DEVICES"],
        _ => &[],
    }
}

pub fn check(_: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    check_overridden(role, findings);
    check_spelling(role, findings);
}

fn check_spelling(role: &PodFacts, findings: &mut Findings) {
    let variables = role.variables();
    let on_line = role.launches.remote().map_or(&[][..], |(_, run)| &run.rank_env);
    for name in variables.written_names().chain(on_line.iter().map(|word| word.name.as_str())) {
        let in_script = || {
            let value = variables.get(name);
            let written = &on_line.iter().find(|word| word.name == name).or(value.word())?.written;
            written.text().find(name).map(|at| written.part(at..at + name.len()))
        };
        if let Some(meant) = meant_variable(name)
            && !role.script.reads(name)
            && let Some(written) = variables.entry(name).map(|entry| Excerpt::whole(&entry["name"])).or_else(in_script)
        {
            let fix = if variables.get(meant).is_unset() { advice::respell(&written, meant) } else { None };
            let message = format!("nothing reads `{name}`, so the job runs without this setting");
            findings.report(&MISSPELT_VARIABLE, &written, message, format!("did you mean `{meant}`?")).fix(fix);
        }
    }
}

/// The first letters must agree, since other vendors' libraries copy NCCL's names with another one.
fn meant_variable(name: &str) -> Option<&'static str> {
    let names = well_known(name.get(..3)?);
    if names.contains(&name) {
        return None;
    }
    let mut similar = names.iter().copied().filter(|known| known.len().abs_diff(name.len()) < 3);
    similar.find(|known| strsim::osa_distance(&name.replace('_', ""), &known.replace('_', "")) <= 1)
}

/// An entry that the operator repeats can go, unless a later one refers to it.
fn removal(container: Container, entry: &Node) -> edit::Change {
    let refers = |other: &Node| references(other["value"].str()).any(|(_, name)| name == entry["name"].str());
    let is_needed = container.env().items().iter().any(refers);
    if is_needed { edit::Change::default() } else { edit::remove(entry) }
}

fn check_overridden(role: &PodFacts, findings: &mut Findings) {
    for &Script { container, env: ref variables, .. } in role.scripts() {
        for entry in container.env().items().iter().filter(|entry| entry["name"].is_written()) {
            let name = entry["name"].str();
            let Some(last) = variables.entry(name).filter(|last| !last["name"].is_written()) else {
                continue;
            };
            let is_same = entry["value"].str() == last["value"].str() && entry["valueFrom"] == last["valueFrom"];
            // Python only asks whether this one is set.
            if is_same && !(is_index(name) && role.pods() > 1) || name == "PYTHONUNBUFFERED" {
                continue;
            }
            let is_its_source = |port: &&Node| {
                name.ends_with("_PORT") && port["containerPort"].scalar_text().as_deref() == last["value"].as_str()
            };
            let help = match container.ports().items().iter().find(is_its_source) {
                Some(port) if port["name"].exists() => {
                    format!("remove it; the operator takes the port from the container port `{}`", port["name"].str())
                }
                _ => "remove it, or give your own variable another name".into(),
            };
            let message =
                format!("the operator appends its own `{}`, so the process never sees this one", words::excerpt(name));
            findings
                .report(&ENV_OVERRIDDEN, &entry["name"], message, help)
                .fix(removal(container, entry).guess("remove it"));
        }
    }
}

/// Such a variable differs from Pod to Pod, so the user's value is wrong for some even if it suits the last.
fn is_index(name: &str) -> bool {
    name.ends_with("RANK") || name.ends_with("_INDEX") || name == "PROCESS_ID"
}
