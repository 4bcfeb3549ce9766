//! The variables that the old operator set, and that Trainer does not.

use super::replicated_job::Runtime;
use crate::job::command::launch::Tool;
use crate::job::command::{Command, Ending};
use crate::k8s::pod::env_var;
use crate::simulation::{PodFacts, Processes};
use crate::yaml::{Node, map, text};

const FROM_TRAINER: [&str; 5] =
    ["PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"];
/// These only told the old operator's own parts apart, or are Trainer's to choose.
const OF_OPERATOR: [&str; 5] = [
    "K_MPI_JOB_ROLE",
    "OMPI_MCA_plm_rsh_agent",
    "OMPI_MCA_plm_rsh_args",
    "I_MPI_HYDRA_BOOTSTRAP",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC",
];
/// Their values name the hosts and the port of one operator.
pub const ADDRESSES: [&str; 7] = [
    "MASTER_ADDR",
    "MASTER_PORT",
    "PET_MASTER_ADDR",
    "PET_MASTER_PORT",
    "PET_RDZV_ENDPOINT",
    "COORDINATOR_ADDRESS",
    "WORKER_ADDRS",
];
/// Through this, a host name follows the job if muster gives that a new name.
pub const SET_NAME: &str = "JOBSET_NAME";
/// Where Trainer puts the number of nodes, for torch and for JAX.
pub const NODE_COUNTS: [&str; 2] = ["PET_NNODES", "JAX_NUM_PROCESSES"];
const MOST_HOSTS: u32 = 64;

/// Whether the processes of a Pod may depend on a variable of their operator's.
pub fn may_read(pod: &PodFacts, name: &str) -> bool {
    let is_read = pod.script.ending != Ending::Unknown && pod.variables().unread().is_none();
    let may_train = |it: &&Command| it.is_python() || it.program().ends_with(".sh") || it.program() == "torchrun";
    // torchrun gives its processes these itself.
    let is_replaced = matches!(name, "RANK" | "WORLD_SIZE" | "MASTER_ADDR" | "MASTER_PORT")
        && is_read
        && pod.launches.main().is_some_and(|launch| launch.tool == Tool::Torchrun)
        && pod.script.commands.iter().filter(may_train).count() == 1;
    pod.script.occurrences(name) > 0 || pod.script.reads(name) || !is_replaced && !OF_OPERATOR.contains(&name)
}

/// What does not depend on the job goes into the runtime, if that is the job's to write.
pub fn supply(processes: &Processes, pod: &PodFacts, runtime: Runtime, container: &mut Node, trainer: &mut Node) {
    let old = processes.simulation.job;
    let field = |name: &str, path: &str| map! { "name" => name, "valueFrom" => map! { "fieldRef" => map! { "fieldPath" => path } } };
    // The job's own variable of that name would win, and send the processes to a host that does not exist.
    let is_free = |name: &String| {
        pod.script.env.entry(name.as_str()).is_none() && pod.script.env.get(name.as_str()).known().is_none()
    };
    let numbered = (2..100).map(|number| format!("{SET_NAME}_{number}"));
    let set_name = [SET_NAME.to_owned()].into_iter().chain(numbered).find(is_free);
    let set_name = set_name.as_deref().unwrap_or(SET_NAME);
    let host = |index: u32| format!("$({set_name})-node-0-{index}.$({set_name})");
    let (pods, own_prefix) = (old.pod_count(), format!("{}-worker-", old.name));
    let count = NODE_COUNTS[usize::from(old.kind.id == "JAXJob")];
    let (mut shared, mut own) = (Vec::new(), Vec::new());
    for name in
        pod.container.env().items().iter().map(|entry| &entry["name"]).filter(|name| !name.is_written()).map(Node::str)
    {
        let Some(value) = pod.injected(name).map(Node::str) else { continue };
        if !may_read(pod, name) || FROM_TRAINER.contains(&name) {
            continue;
        }
        let follows_nodes = value == text!("{pods}") && runtime == Runtime::Own && old.kind.id != "XGBoostJob";
        match name {
            "RANK" | "PROCESS_ID" => {
                shared.push(field(name, "metadata.annotations['batch.kubernetes.io/job-completion-index']"))
            }
            "MASTER_ADDR" | "COORDINATOR_ADDRESS" => shared.push(env_var(name, host(0))),
            "PET_RDZV_ENDPOINT" if value.starts_with(&own_prefix) => {
                shared.push(env_var(name, format!("{}:{}", host(0), value.rsplit(':').next().unwrap_or_default())));
            }
            // Trainer fills in an entry of its own name where it stands, so the next one can refer to it.
            "WORLD_SIZE" | "NUM_PROCESSES" if follows_nodes => {
                shared.extend([map! { "name" => count }, env_var(name, text!("$({count})"))])
            }
            "WORLD_SIZE" | "NUM_PROCESSES" => own.push(env_var(name, value)),
            "WORKER_ADDRS" if pods > MOST_HOSTS => {}
            "WORKER_ADDRS" => own.push(env_var(name, (1..pods).map(host).collect::<Vec<_>>().join(","))),
            _ => shared.push(env_var(name, value)),
        }
    }
    if shared.iter().chain(&own).any(|entry| entry["value"].str().contains(set_name)) {
        shared.insert(0, field(set_name, "metadata.labels['jobset.sigs.k8s.io/jobset-name']"));
    }
    if runtime == Runtime::Named {
        own.splice(0..0, std::mem::take(&mut shared));
    }
    for (holder, entries) in [(container, shared), (trainer, own)] {
        entries.into_iter().for_each(|entry| holder["env"].push(entry));
    }
}
