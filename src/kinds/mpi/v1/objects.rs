//! The ConfigMap and the Pods.

use super::{TrainingOperator, access};
use crate::job::{Expansion, Job, Role};
use crate::k8s::pod::env_var;
use crate::kinds::mpi::config::{self, DISCOVER_HOSTS, HOSTFILE, HOSTFILE_PATH};
use crate::kinds::mpi::roles::{LAUNCHER, WORKER, launcher_name, worker_count, worker_name};
use crate::kinds::mpi::{INDEX_LABEL, JOB_ROLE_LABEL, edit_first_container, hidden_gpus};
use crate::yaml::{Node, Text, list, map, text};

const KUBEXEC: &str = "kubexec.sh";
const KUBEXEC_PATH: &str = "/etc/mpi/kubexec.sh";
const KUBECTL_VOLUME: &str = "mpi-job-kubectl";
const KUBECTL_FOLDER: &str = "/opt/kube";

impl TrainingOperator {
    pub(super) fn add_objects(&self, job: &Job, out: &mut Expansion) {
        let Some(launcher) = job.role(LAUNCHER) else { return };
        let worker_pods: Vec<_> =
            (0..worker_count(job)).map(|index| out.final_name(&worker_name(job, index))).collect();
        access::add_objects(job, launcher, &worker_pods, out);
        out.add(self.config_map(job, &worker_pods));
        if let Some(workers) = job.role(WORKER) {
            let template = self.worker_template(job, workers);
            for index in out.indices(workers) {
                let mut pod = job.pod(worker_name(job, index), &template);
                pod.set_label(INDEX_LABEL, text!("{index}"));
                out.add_for_replica(workers, index, pod);
            }
        }
        out.add_for_role(launcher, self.launcher_pod(job, launcher));
    }

    fn config_map(&self, job: &Job, worker_pods: &[Text]) -> Node {
        // `mpirun` knows its own line by the host name, which stays the operator's when the Pod is renamed.
        let launcher = self.hosts.include_launcher.then(|| launcher_name(job));
        let slots = self.hosts.slots.value;
        let exec = [("job", job.name.as_str()), ("container", self.main_container.as_ref().map_or("", |name| name))];
        let discovery = [
            ("job", job.name.as_str()),
            ("launcher", launcher.as_deref().unwrap_or_default()),
            ("slots", &text!("{slots}")),
            ("workers", &worker_pods.join("\n")),
        ];
        let data = map! {
            HOSTFILE => config::hostfile(launcher.iter().chain(worker_pods), " slots=", slots),
            KUBEXEC => config::script(include_str!("kubexec.sh"), &exec),
            DISCOVER_HOSTS => config::script(include_str!("discover-hosts.sh"), &discovery),
        };
        config::config_map(job, data)
    }

    fn template(&self, job: &Job, role: &Role, role_label: &str) -> Node {
        let mut template = role.template.clone();
        template["metadata"]["labels"].merge(&job.facts().pod_labels);
        template.set_label("training.kubeflow.org/replica-type", role_label);
        template
    }

    fn worker_template(&self, job: &Job, workers: &Role) -> Node {
        let mut template = self.template(job, workers, "worker");
        template["spec"]["volumes"].push(config::volume(job, &[KUBEXEC]));
        edit_first_container(&mut template["spec"], |container| {
            if container["command"].is_empty() {
                container.set("command", list!["sleep"]);
                container.set("args", list!["365d"]);
            }
            container["volumeMounts"].push(config::mount());
        });
        template
    }

    fn launcher_pod(&self, job: &Job, launcher: &Role) -> Node {
        let name = launcher_name(job);
        let mut pod = job.pod(&name, &self.template(job, launcher, "launcher"));
        pod.set_label(JOB_ROLE_LABEL, "master");
        let mounts = [map! { "name" => KUBECTL_VOLUME, "mountPath" => KUBECTL_FOLDER }, config::mount()];
        let spec = &mut pod["spec"];
        spec.set_default("serviceAccountName", job.named(name));
        spec["initContainers"].push(self.kubectl_delivery(job, &mounts));
        spec["volumes"].push(map! { "name" => KUBECTL_VOLUME, "emptyDir" => Node::empty_map() });
        spec["volumes"].push(config::volume(job, &[KUBEXEC, HOSTFILE, DISCOVER_HOSTS]));
        edit_first_container(spec, |container| {
            self.add_launcher_env(&mut container["env"]);
            container["volumeMounts"].extend(mounts);
        });
        pod
    }

    fn add_launcher_env(&self, env: &mut Node) {
        env.push(env_var("OMPI_MCA_plm_rsh_agent", KUBEXEC_PATH));
        env.push(env_var("OMPI_MCA_orte_default_hostfile", HOSTFILE_PATH));
        if !self.hosts.include_launcher {
            env.extend(hidden_gpus());
        }
        for (name, value) in [("I_MPI_HYDRA_BOOTSTRAP", "rsh"), ("I_MPI_HYDRA_BOOTSTRAP_EXEC", KUBEXEC_PATH)] {
            if env.named(name).is_none() {
                env.push(env_var(name, value));
            }
        }
    }

    /// Copies kubectl into the launcher, then waits until every Pod in the hostfile is ready.
    fn kubectl_delivery(&self, job: &Job, mounts: &[Node]) -> Node {
        let namespace = match &job.namespace {
            Some(namespace) => env_var("NAMESPACE", namespace),
            None => {
                let own = map! { "fieldRef" => map! { "fieldPath" => "metadata.namespace" } };
                map! { "name" => "NAMESPACE", "valueFrom" => own }
            }
        };
        let amounts = map! { "cpu" => "100m", "memory" => "512Mi", "ephemeral-storage" => "5Gi" };
        map! {
            "name" => "kubectl-delivery",
            "image" => &self.kubectl_image,
            "imagePullPolicy" => "IfNotPresent",
            "env" => list![env_var("TARGET_DIR", KUBECTL_FOLDER), namespace],
            "volumeMounts" => Node::from_items(mounts),
            "resources" => map! { "limits" => &amounts, "requests" => amounts },
        }
    }
}
