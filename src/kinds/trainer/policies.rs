//! The env by which the nodes of a torch, JAX or XGBoost runtime find each other.

use super::torchtune;
use super::train_job::{MlFramework, NODE, PORT, TrainJob, container_mut, pod_spec_mut, set_env};
use crate::base::source::Located;
use crate::k8s::pod::{self, env_var};
use crate::kinds::jobset::ReplicatedJob;
use crate::yaml::{Node, map, text};

pub const TORCH_ENV: [&str; 5] =
    ["PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"];
pub const XGBOOST_ENV: [&str; 4] = ["DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER"];

impl TrainJob<'_> {
    fn torch_env(self, nodes: u32) -> [Node; 5] {
        let processes = self.processes().map_or("auto".into(), |count| text!("{count}"));
        let [count, per_node, rank, address, port] = TORCH_ENV;
        [
            env_var(count, text!("{nodes}")),
            env_var(per_node, Node::from(processes).located(self.trainer()["numProcPerNode"].span())),
            own_index(rank),
            env_var(address, self.first_node()),
            env_var(port, text!("{PORT}")),
        ]
    }

    fn jax_env(self, nodes: u32) -> [Node; 3] {
        [
            env_var("JAX_NUM_PROCESSES", text!("{nodes}")),
            own_index("JAX_PROCESS_ID"),
            env_var("JAX_COORDINATOR_ADDRESS", text!("{}:{PORT}", self.first_node())),
        ]
    }

    fn xgboost_env(self, nodes: u32) -> [Node; 4] {
        let [address, port, task, workers] = XGBOOST_ENV;
        [
            env_var(address, self.first_node()),
            env_var(port, text!("{PORT}")),
            own_index(task),
            env_var(workers, text!("{}", self.gpus().max(1).saturating_mul(nodes.into()))),
        ]
    }
}

pub fn wire(train: TrainJob, set: &mut Node) {
    let counted = train.counted_job(set);
    let jobs = set["spec"]["replicatedJobs"].items_mut();
    let nodes = counted.map_or(1, |at| ReplicatedJob(&jobs[at]).spec().pods());
    if train.trainer().exists()
        && let Some(policy) = train.policy()
        && let Some(container) = counted.and_then(|at| container_mut(&mut jobs[at], NODE))
    {
        match policy {
            MlFramework::Torch => {
                set_env(container, train.trainer()["env"].items().iter().cloned());
                // torchtune is given its rendezvous on the command line.
                let is_wanted = |entry: &Node| !(torchtune::is_used(train) && entry["name"].str().contains("MASTER"));
                set_env(container, train.torch_env(nodes).into_iter().filter(is_wanted));
            }
            MlFramework::Jax => set_env(container, train.jax_env(nodes)),
            MlFramework::XGBoost => set_env(container, train.xgboost_env(nodes)),
            MlFramework::Mpi | MlFramework::Flux => return,
        }
        open_port(container);
    }
    for target in train.ml_policy()["torch"]["envInjection"]["targets"].items() {
        let Some(job) = jobs.iter_mut().find(|job| job["name"] == target["jobName"]) else { continue };
        let containers = pod::all_containers_mut(pod_spec_mut(job));
        for container in containers.filter(|container| target["containerNames"].items().contains(&container["name"])) {
            set_env(container, train.torch_env(nodes));
        }
    }
}

fn own_index(name: &str) -> Node {
    let field = map! { "fieldPath" => "metadata.annotations['batch.kubernetes.io/job-completion-index']" };
    map! { "name" => name, "valueFrom" => map! { "fieldRef" => field } }
}

/// The port has no name, and Trainer treats all ports with no name as one.
fn open_port(container: &mut Node) {
    let (ports, port) = (&mut container["ports"], map! { "containerPort" => PORT });
    match ports.items().iter().position(|own| own["containerPort"].as_int() == Some(PORT) || own["name"].is_empty()) {
        Some(at) => ports.items_mut()[at] = port,
        None => ports.push(port),
    }
}
