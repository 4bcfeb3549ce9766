//! An MPIJob becomes the two replicated jobs that Trainer's MPI policy goes by, `launcher` and `node`.

use super::difference::Difference;
use super::replicated_job::{NODE, Runtime, move_to_trainer, node_container, replicated_job};
use crate::k8s::pod::env_var;
use crate::simulation::{PodFacts, Processes};
use crate::yaml::{Node, list, map};

const ROOT_FOLDER: &str = "/root/.ssh";
const KEY_FOLDER: &str = "/etc/mpi-ssh";
/// Trainer mounts the key readable by its group, and root's ssh refuses such a key.
pub const WITH_PRIVATE_KEY: [&str; 4] =
    ["sh", "-c", "install -D -m 600 /etc/mpi-ssh/id_rsa /root/.ssh/id_rsa && exec \"$@\"", "sh"];

pub fn runtime(
    processes: &Processes,
    launcher: &PodFacts,
    runtime: Runtime,
    trainer: &mut Node,
    differences: &mut Vec<Difference>,
) -> Node {
    let old = processes.simulation.job;
    let spec = &old.root()["spec"];
    let mut lose = |text: &str| differences.push(Difference::loss("launch", text));
    if old.facts().ssh_secret.is_none() {
        lose("this MPIJob reaches its workers with `kubectl exec` and Trainer uses ssh, so their image must have sshd");
    }
    if spec["mpiImplementation"].as_str().is_some_and(|name| name != "OpenMPI") {
        lose(&format!("Trainer sets up only Open MPI, and this job uses {}", spec["mpiImplementation"].str()));
    }
    let (is_host, worker) =
        (processes.mpi_hosts().any(|host| host == launcher), processes.roles().iter().find(|pod| *pod != launcher));
    let mut jobs =
        [replicated_job("launcher", old, launcher, true), replicated_job(NODE, old, worker.unwrap_or(launcher), false)];
    let nodes: u32 = processes.mpi_hosts().map(|host| host.pods()).sum();
    // What the TrainJob has for a launcher that is a node reaches the other nodes too.
    let fields: &[&str] = if is_host { &["image", "command", "args"] } else { &["image", "command", "args", "env"] };
    move_to_trainer(node_container(&mut jobs[0]), fields, trainer);
    trainer.set("numNodes", Node::from(nodes).located(old.count_span(worker.unwrap_or(launcher))));
    let world = old.facts().mpi_world.as_ref();
    let slots = world.and_then(|world| Some(Node::from(world.slots_per_host?).located(world.slots_span)));
    trainer.set("numProcPerNode", slots);
    // Without these, a launcher in a CUDA image would see the GPUs of its whole node.
    for name in ["NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"]
        .into_iter()
        .filter(|name| launcher.injected(name).is_some())
    {
        let holder = if runtime == Runtime::Own { node_container(&mut jobs[0]) } else { &mut *trainer };
        holder["env"].push(env_var(name, ""));
    }
    let sshd = node_container(&mut jobs[1]);
    if worker.is_none() || sshd["command"].is_empty() && sshd["args"].is_empty() {
        sshd.remove("args");
        sshd.set("command", list!["/usr/sbin/sshd", "-De"]);
    }

    let mut folder = spec["sshAuthMountPath"].as_str().unwrap_or(ROOT_FOLDER);
    let user =
        launcher.container.0["securityContext"]["runAsUser"].or(&launcher.spec.0["securityContext"]["runAsUser"]);
    if folder.trim_end_matches('/') != ROOT_FOLDER || user.as_int().is_some_and(|user| user != 0) {
        // Only the key's group may read it.
        for job in &mut jobs {
            job["template"]["spec"]["template"]["spec"]["securityContext"]
                .set_default("fsGroup", user.as_int().unwrap_or(1000));
        }
    } else if launcher.container.0["securityContext"]["readOnlyRootFilesystem"].is_true() {
        lose("root's ssh refuses the key as Trainer mounts it, and a read-only launcher cannot make a private copy");
    } else if runtime == Runtime::Own
        && let Some(command) = trainer.get("command").cloned()
    {
        folder = KEY_FOLDER;
        let arguments = Node::from_items(command.items().iter().chain(trainer["args"].items()).cloned());
        trainer.remove("command");
        trainer.set("args", arguments.located(&command));
        node_container(&mut jobs[0]).set("command", Node::from_items(WITH_PRIVATE_KEY));
        node_container(&mut jobs[1])["volumeMounts"]
            .push(map! { "name" => "mpi-ssh-auth", "mountPath" => ROOT_FOLDER });
    } else if runtime == Runtime::Own {
        lose(
            "root's ssh refuses the key as Trainer mounts it; give the launcher a `command`, so that a private copy can be made first",
        );
    }
    if spec["launcherCreationPolicy"].str() == "WaitForWorkersReady" {
        jobs[0].set("dependsOn", list![map! { "name" => NODE, "status" => "Ready" }]);
    }
    // A job can depend only on an earlier one, and the hostfile follows their order.
    if jobs[0]["dependsOn"].exists() {
        jobs.reverse();
    }
    let mpi = map! { "mpiImplementation" => "OpenMPI", "sshAuthMountPath" => folder, "runLauncherAsNode" => is_host.then_some(true) };
    let set = map! {
        "successPolicy" => map! { "operator" => "All", "targetReplicatedJobs" => list!["launcher"] },
        "replicatedJobs" => Node::from_items(jobs),
    };
    map! { "mlPolicy" => map! { "numNodes" => 1, "mpi" => mpi }, "template" => map! { "spec" => set } }
}
