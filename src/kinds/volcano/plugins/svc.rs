//! svc: a DNS name for each Pod, lists of those names, and a NetworkPolicy that keeps other Pods out.

use super::flags::FlagType;
use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin, mount_everywhere};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::{Expansion, Job};
use crate::kinds::replicas::{Replica, edit_all_containers};
use crate::kinds::volcano::pods;
use crate::yaml::edit;
use crate::yaml::{Node, list, map, text};

rules! {
    /// The replicas of a Volcano task share the `hostname` of their template.
    ///
    /// The plugins list that name once in `MPI_HOST`, the host files and the ssh config, or repeat it in
    /// `TF_CONFIG`, so the replicas cannot be told apart and all but one stay idle. Without `hostname`, each Pod
    /// gets its own.
    SHARED_HOSTNAME = "shared-hostname", Pitfall, Warning;
}

pub struct Svc {
    publishes_unready: bool,
    isolates: bool,
}

impl FromFlags for Svc {
    const NAME: &str = "svc";
    const FLAGS: KnownFlags =
        &[("publish-not-ready-addresses", FlagType::Switch), ("disable-network-policy", FlagType::Switch)];
    const IMPLIED_BY: &[&str] = &["mpi", "pytorch", "tensorflow", "ray"];

    fn from_flags(flags: &Flags) -> Self {
        Self {
            publishes_unready: flags.switch("publish-not-ready-addresses"),
            isolates: !flags.switch("disable-network-policy"),
        }
    }
}

impl VolcanoPlugin for Svc {
    fn apply(&self, job: &Job, replicas: &mut [Replica], out: &mut Expansion) {
        let name = job.named(text!("{}-svc", job.name));
        let mut config_map = job.object("v1", "ConfigMap", &name);
        config_map.set("data", host_lists(job));
        let variables = config_map["data"].entries().iter().filter(|(key, _)| !key.ends_with(".host"));
        let reference = |key| map! { "configMapKeyRef" => map! { "name" => &name, "key" => key } };
        let env: Vec<_> = variables.map(|(key, _)| map! { "name" => key, "valueFrom" => reference(key) }).collect();

        for Replica { pod, .. } in replicas.iter_mut() {
            let pod_name = pod["metadata"]["name"].clone();
            let spec = &mut pod["spec"];
            spec.set_default("hostname", pod_name);
            spec.set_default("subdomain", job.named(&job.name));
        }
        edit_all_containers(replicas, |_, container| container["env"].extend(&env));
        let volume = map! { "name" => &name, "configMap" => map! { "name" => &name } };
        mount_everywhere(replicas, &volume, &map! { "name" => &name, "mountPath" => "/etc/volcano" });

        out.add(config_map);
        out.add(self.service(job));
        if self.isolates {
            out.add(network_policy(job));
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        for role in job.roles.iter().filter(|role| role.replicas > 1) {
            if let Some(hostname) = role.template["spec"]["hostname"].non_empty() {
                let message = format!(
                    "all {} replicas of `{}` get this `hostname`, so their peers see only one host",
                    role.replicas,
                    words::excerpt(&role.name)
                );
                findings
                    .report(&SHARED_HOSTNAME, hostname, message, "remove it, and each Pod gets a name of its own")
                    .fix(edit::remove(hostname).guess("remove it"));
            }
        }
    }
}

impl Svc {
    fn service(&self, job: &Job) -> Node {
        let mut service = job.object("v1", "Service", &job.name);
        service["spec"] = map! {
            "clusterIP" => "None",
            "selector" => pods::selector(job),
            "publishNotReadyAddresses" => self.publishes_unready.then_some(true),
        };
        service
    }
}

/// Each task gets a file and two variables.
fn host_lists(job: &Job) -> Node {
    let mut data = Node::empty_map();
    for role in &job.roles {
        let hosts = pods::addresses(job, role);
        let task = role.name.replace('-', "_");
        let upper = task.to_uppercase();
        data.set(&text!("VC_{upper}_HOSTS"), Node::from(hosts.join(",")).located(job.count_span(role)));
        data.set(&text!("VC_{upper}_NUM"), text!("{}", hosts.len()));
        data.set(&text!("{task}.host"), hosts.join("\n"));
    }
    data
}

fn network_policy(job: &Job) -> Node {
    let own_pods = map! { "matchLabels" => pods::selector(job) };
    let mut policy = job.object("networking.k8s.io/v1", "NetworkPolicy", &job.name);
    policy["spec"] = map! {
        "podSelector" => &own_pods,
        "ingress" => list![map! { "from" => list![map! { "podSelector" => &own_pods }] }],
        "policyTypes" => list!["Ingress"],
    };
    policy
}
