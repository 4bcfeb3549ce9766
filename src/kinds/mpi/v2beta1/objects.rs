//! The Service, the ConfigMap, the worker Pods and the launcher's batch Job.

use super::{Implementation, MpiOperator, ROOT_SSH_FOLDER};
use crate::job::{Expansion, Job, Role, SshSecret, add_entries};
use crate::k8s::pod::env_var;
use crate::kinds::mpi::config::{self, DISCOVER_HOSTS, HOSTFILE, HOSTFILE_PATH};
use crate::kinds::mpi::roles::{LAUNCHER, WORKER, launcher_name, worker_count, worker_name};
use crate::kinds::mpi::{INDEX_LABEL, JOB_ROLE_LABEL, edit_first_container, hidden_gpus, labelled};
use crate::yaml::{Node, Text, list, map, text};

const SSH_VOLUME: &str = "ssh-auth";
const PRIVATE_KEY: &str = "ssh-privatekey";
const PUBLIC_KEY: &str = "ssh-publickey";

fn secret_name(job: &Job) -> Text {
    text!("{}-ssh", job.name)
}

pub fn ssh_secret(job: &Job) -> SshSecret {
    SshSecret {
        name: secret_name(job),
        secret_type: "kubernetes.io/ssh-auth",
        labels: map! { "app" => &job.name },
        private_keys: &[PRIVATE_KEY],
        public_keys: &[PUBLIC_KEY],
        verbatim_data: None,
    }
}

impl MpiOperator {
    pub(super) fn add_objects(&self, job: &Job, out: &mut Expansion) {
        out.add(self.service(job));
        out.add(self.config_map(job));
        if let Some(workers) = job.role(WORKER)
            && !self.is_suspended()
        {
            let template = self.worker_template(job, workers);
            for index in out.indices(workers) {
                let name = worker_name(job, index);
                let mut pod = job.pod(&name, &template);
                pod.set_label(INDEX_LABEL, text!("{}", index + u32::from(self.hosts.include_launcher)));
                pod["spec"].set("hostname", job.named(name));
                out.add_for_replica(workers, index, pod);
            }
        }
        if let Some(launcher) = job.role(LAUNCHER) {
            out.add_for_role(launcher, self.launcher_job(job, launcher));
        }
    }

    fn is_suspended(&self) -> bool {
        self.run_policy.suspend.is_some_and(|suspend| suspend.value)
    }

    fn service(&self, job: &Job) -> Node {
        let mut service = labelled(job, "v1", "Service", &job.name);
        let spec = map! {
            "clusterIP" => "None",
            "selector" => &job.facts().pod_labels,
            "publishNotReadyAddresses" => self.hosts.include_launcher.then_some(true),
        };
        service.set("spec", spec);
        service
    }

    fn config_map(&self, job: &Job) -> Node {
        let service = job.qualified(&job.name, self.cluster_domain.as_deref());
        let address = |host: Text| [&host, ".", &service].concat();
        let launcher = self.hosts.include_launcher.then(|| address(launcher_name(job)));
        let workers: Vec<_> = (0..worker_count(job)).map(|index| address(worker_name(job, index))).collect();
        let separator = if self.implementation.value == Implementation::OpenMpi { " slots=" } else { ":" };
        let variables = [("launcher", launcher.as_deref().unwrap_or_default()), ("workers", &workers.join("\n"))];
        let data = map! {
            HOSTFILE => config::hostfile(launcher.iter().chain(&workers), separator, self.hosts.slots.value),
            DISCOVER_HOSTS => config::script(include_str!("discover-hosts.sh"), &variables),
        };
        config::config_map(job, data)
    }

    /// What the launcher and the workers have in common. `env` follows the variable that names the role.
    fn template(&self, job: &Job, role: &Role, role_label: &str, env: Vec<Node>) -> Node {
        let written = &role.template["metadata"];
        let metadata = map! { "labels" => &written["labels"], "annotations" => written["annotations"].non_empty() };
        let mut template = map! { "metadata" => metadata, "spec" => &role.template["spec"] };
        add_entries(&mut template["metadata"]["labels"], &job.facts().pod_labels);
        template.set_label(JOB_ROLE_LABEL, role_label);
        let spec = &mut template["spec"];
        spec.set("subdomain", job.named(&job.name));
        if spec["hostNetwork"].is_true() {
            spec.set("dnsPolicy", "ClusterFirstWithHostNet");
        }
        spec["volumes"].push(self.ssh_volume(job));
        edit_first_container(spec, |container| {
            container["env"].push(env_var("K_MPI_JOB_ROLE", role_label));
            container["env"].extend(env);
            container["volumeMounts"].push(map! { "name" => SSH_VOLUME, "mountPath" => &self.ssh_folder });
        });
        template
    }

    fn ssh_volume(&self, job: &Job) -> Node {
        let files = [(PRIVATE_KEY, "id_rsa"), (PUBLIC_KEY, "id_rsa.pub"), (PUBLIC_KEY, "authorized_keys")];
        let secret = map! {
            "secretName" => secret_name(job),
            "items" => Node::from_items(files.map(|(key, path)| map! { "key" => key, "path" => path })),
            "defaultMode" => (self.ssh_folder.value == ROOT_SSH_FOLDER).then_some(0o600),
        };
        map! { "name" => SSH_VOLUME, "secret" => secret }
    }

    fn worker_template(&self, job: &Job, workers: &Role) -> Node {
        let mut template = self.template(job, workers, "worker", Vec::new());
        let spec = &mut template["spec"];
        if let Some(namespace) = &job.namespace {
            // The operator ignores its own cluster domain here.
            spec["dnsConfig"]["searches"].push(format!("{}.{namespace}.svc.cluster.local", job.name));
        }
        edit_first_container(spec, |container| {
            if container["command"].is_empty() && container["args"].is_empty() {
                container.set("command", list!["/usr/sbin/sshd", "-De"]);
            }
        });
        template
    }

    fn launcher_job(&self, job: &Job, launcher: &Role) -> Node {
        let mut template = self.template(job, launcher, "launcher", self.launcher_env());
        if self.hosts.include_launcher {
            template.set_label(INDEX_LABEL, "0");
        }
        let spec = &mut template["spec"];
        spec.set("hostname", job.named(launcher_name(job)));
        spec["volumes"].push(config::volume(job, &[HOSTFILE, DISCOVER_HOSTS]));
        edit_first_container(spec, |container| container["volumeMounts"].push(config::mount()));

        let mut batch_job = labelled(job, "batch/v1", "Job", launcher_name(job));
        let spec = map! {
            "suspend" => self.is_suspended().then_some(true),
            "backoffLimit" => self.run_policy.backoff_limit.as_ref(),
            "activeDeadlineSeconds" => self.run_policy.active_deadline_seconds.as_ref(),
            "ttlSecondsAfterFinished" => self.run_policy.ttl_seconds_after_finished.as_ref(),
            "podReplacementPolicy" => "Failed",
            "template" => template,
        };
        batch_job.set("spec", spec);
        batch_job
    }

    fn launcher_env(&self) -> Vec<Node> {
        const PATIENT_SSH: &str = "-o ConnectionAttempts=10";
        let slots = text!("{}", self.hosts.slots.value);
        let own: &[(&str, &str)] = match self.implementation.value {
            Implementation::OpenMpi => &[
                ("OMPI_MCA_orte_keep_fqdn_hostnames", "true"),
                ("OMPI_MCA_orte_default_hostfile", HOSTFILE_PATH),
                ("OMPI_MCA_plm_rsh_args", PATIENT_SSH),
                ("OMPI_MCA_orte_set_default_slots", &slots),
            ],
            Implementation::Intel => &[
                ("I_MPI_HYDRA_HOST_FILE", HOSTFILE_PATH),
                ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", PATIENT_SSH),
                ("I_MPI_PERHOST", &slots),
            ],
            Implementation::Mpich => &[("HYDRA_HOST_FILE", HOSTFILE_PATH), ("HYDRA_LAUNCH_EXTRA_ARGS", PATIENT_SSH)],
        };
        let hidden = (!self.hosts.include_launcher).then(hidden_gpus);
        own.iter().map(|&(name, value)| env_var(name, value)).chain(hidden.into_iter().flatten()).collect()
    }
}
