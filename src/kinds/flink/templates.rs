//! The roles and their Pod templates, as far as they depend on neither the name nor the counts.

use super::manager::Manager;
use super::spec::{FlinkClusterSpec, PodSettings, TaskManager};
use super::{FlinkCluster, SUBMITTER};
use crate::base::diagnostic::{Findings, rules};
use crate::job::{Duty, Role};
use crate::kinds::replica_count;
use crate::yaml::{Node, Path, list, map};

rules! {
    /// A probe of a Flink JobManager or TaskManager is not a TCP probe.
    ///
    /// The operator merges your probe into its own `tcpSocket` one, so the result has two handlers, and the API
    /// server refuses the workload. Set only `tcpSocket` and the timings.
    FLINK_PROBE_NOT_TCP = "flink-probe-not-tcp", Invalid, Error;
}

pub fn roles(cluster: &FlinkCluster, findings: &mut Findings) -> Vec<Role> {
    let spec = &cluster.spec;
    let [job_manager, task_manager] = cluster.managers();
    let mut leader =
        Role::single(job_manager.role, job_manager.span, Duty::Leader, manager_template(spec, &job_manager, findings));
    match spec.application() {
        Some(_) => leader.template["spec"].set("restartPolicy", "Never"),
        None => leader.never_exits = true,
    }
    let workers = Role {
        replicas: replica_count(spec.task_manager.own.replicas.as_ref(), TaskManager::DEFAULT_REPLICAS, findings),
        replicas_path: Some(Path::of(&["spec", "taskManager", "replicas"])),
        never_exits: true,
        ..Role::single(
            task_manager.role,
            task_manager.span,
            Duty::Worker,
            manager_template(spec, &task_manager, findings),
        )
    };
    let submitter = spec.submitted().map(|job| {
        let mut template = template(spec, &job.pod, main_container(spec, "main", &job.pod));
        template["spec"].set("restartPolicy", "Never");
        Role::single(SUBMITTER, job.span, Duty::Launcher, template)
    });
    [leader, workers].into_iter().chain(submitter).collect()
}

fn main_container(spec: &FlinkClusterSpec, name: &str, pod: &PodSettings) -> Node {
    map! {
        "name" => name,
        "image" => &spec.image.name,
        "imagePullPolicy" => spec.image.pull_policy.or(&"Always".into()),
        "env" => spec.env_vars.non_empty(),
        "envFrom" => spec.env_from.non_empty(),
        "resources" => pod.resources().non_empty(),
        "volumeMounts" => pod.volume_mounts.non_empty(),
    }
}

fn template(spec: &FlinkClusterSpec, pod: &PodSettings, main: Node) -> Node {
    let scheduler = if spec.uses_volcano() { spec.scheduler_block() } else { None };
    map! {
        "metadata" => map! { "labels" => pod.pod_labels.non_empty(), "annotations" => pod.pod_annotations.non_empty() },
        "spec" => map! {
            "initContainers" => pod.init_containers.non_empty(),
            "containers" => list![main],
            "volumes" => pod.volumes.non_empty(),
            "affinity" => pod.affinity.non_empty(),
            "nodeSelector" => pod.node_selector.non_empty(),
            "tolerations" => pod.tolerations.non_empty(),
            "imagePullSecrets" => spec.image.pull_secrets.non_empty(),
            "securityContext" => pod.security_context.non_empty(),
            "hostAliases" => pod.host_aliases.non_empty(),
            "serviceAccountName" => spec.service_account_name.non_empty(),
            "priorityClassName" => scheduler.and_then(|scheduler| scheduler.priority_class_name.non_empty()),
        },
    }
}

fn manager_template(spec: &FlinkClusterSpec, manager: &Manager, findings: &mut Findings) -> Node {
    let mut main = main_container(spec, manager.component, manager.pod);
    main.set("args", list![manager.component]);
    main.set("ports", container_ports(manager));
    let rpc = manager.ports.iter().find(|(name, _)| *name == "rpc").map(|(_, port)| port.value);
    let probes = [
        ("livenessProbe", &manager.daemon.liveness_probe, 60, 5),
        ("readinessProbe", &manager.daemon.readiness_probe, 5, 60),
    ];
    for (field, written, period, failures) in probes {
        let default = map! {
            "tcpSocket" => map! { "port" => rpc },
            "initialDelaySeconds" => 5,
            "timeoutSeconds" => 10,
            "periodSeconds" => period,
            "failureThreshold" => failures,
        };
        main.set(field, merged_probe(field, default, written, findings));
    }
    main["lifecycle"]["preStop"]["exec"].set("command", list!["sleep", "30"]);
    let mut template = template(spec, manager.pod, main);
    template["spec"]["containers"].extend(manager.daemon.sidecars.items());
    template["spec"].set("terminationGracePeriodSeconds", 60);
    template
}

/// An extra port that clashes is reported by the webhook's rules, and left out so that it is reported once.
fn container_ports(manager: &Manager) -> Node {
    let mut ports = Node::NULL;
    let own = manager.ports.iter().map(|(name, port)| map! { "name" => *name, "containerPort" => port });
    for port in own.chain(manager.daemon.extra_ports.items().iter().cloned()) {
        let clashes = |other: &Node| {
            other["containerPort"] == port["containerPort"]
                || (!port["name"].is_empty() && other["name"] == port["name"])
        };
        if !ports.items().iter().any(clashes) {
            ports.push(port);
        }
    }
    ports
}

/// Field by field, and a zero keeps the default.
fn merged_probe(name: &str, mut probe: Node, written: &Node, findings: &mut Findings) -> Node {
    let is_set = |value: &Node| !value.is_empty() && value.as_int() != Some(0);
    for (field, value) in written.entries() {
        match field.as_str() {
            "httpGet" | "exec" | "grpc" => {
                findings.report(
                    &FLINK_PROBE_NOT_TCP,
                    value,
                    format!("the operator adds `tcpSocket` to this `{name}`, and a probe with two handlers is refused"),
                    format!("replace `{field}` with `tcpSocket`, or set only the timings"),
                );
            }
            "tcpSocket" => {
                for (key, part) in value.entries().iter().filter(|(_, part)| is_set(part)) {
                    probe["tcpSocket"].set(key, part);
                }
            }
            _ if is_set(value) || field == "terminationGracePeriodSeconds" => probe.set(field, value),
            _ => {}
        }
    }
    probe
}
