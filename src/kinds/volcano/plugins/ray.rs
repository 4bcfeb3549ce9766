//! ray: the commands that start a Ray cluster, and a Service for its head.

use super::flags::FlagType;
use super::parts::{NamedTask, PLUGIN_TARGET_MISSING};
use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin, commands, declared_port, open_port, port_number};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::{Duty, Expansion, Job, Role};
use crate::k8s::pod;
use crate::kinds::OPERATOR_STALLS;
use crate::kinds::replicas::Replica;
use crate::kinds::volcano::pods;
use crate::yaml::{At, Node, Text, list, map, text};

rules! {
    /// Volcano's ray plugin replaces a container's `command`.
    ///
    /// The container runs `ray start --block`, and what you wrote never runs. Submit the work to the head's
    /// Service from a task of its own.
    RAY_COMMAND_REPLACED = "ray-command-replaced", Pitfall, Warning;

    /// A Ray head declares one of Ray's ports under a name that its Service does not target.
    ///
    /// Volcano's ray plugin adds the ports `gcs`, `dashboard` and `client-server` only where their numbers are not
    /// declared, and its Service finds them by those names. Use the name, or remove the port.
    RAY_PORT_MISNAMED = "ray-port-misnamed", Pitfall, Warning;
}

/// A task, and the container in it that runs Ray.
struct RayNode {
    part: NamedTask,
    container: At<Text>,
}

pub struct Ray {
    head: RayNode,
    worker: RayNode,
    ports: [(&'static str, At<i64>); 3],
}

impl FromFlags for Ray {
    const NAME: &str = "ray";
    const FLAGS: KnownFlags = &[
        ("head", FlagType::Text),
        ("headContainer", FlagType::Text),
        ("worker", FlagType::Text),
        ("workerContainer", FlagType::Text),
        ("port", FlagType::Number),
        ("dashboardPort", FlagType::Number),
        ("clientPort", FlagType::Number),
    ];

    fn from_flags(flags: &Flags) -> Self {
        let member = |task, container| RayNode {
            part: NamedTask::new(Self::NAME, task, flags),
            container: flags.text(container, task),
        };
        Self {
            head: member("head", "headContainer"),
            worker: member("worker", "workerContainer"),
            ports: [
                ("gcs", flags.number("port", 6379)),
                ("dashboard", flags.number("dashboardPort", 8265)),
                ("client-server", flags.number("clientPort", 10001)),
            ],
        }
    }
}

impl VolcanoPlugin for Ray {
    fn assign_duties(&self, roles: &mut [Role]) {
        // A cluster with no other task is a service, which is meant to run for ever.
        let has_driver = roles.iter().any(|role| !self.runs(role) && !commands::starts_ray(role));
        for (member, duty) in [(&self.head, Duty::Leader), (&self.worker, Duty::Worker)] {
            if let Some(role) = member.part.assign_duty(roles, duty) {
                let containers = role.template["spec"]["containers"].items();
                role.main_container = containers.iter().position(|container| member.is(container)).unwrap_or(0);
                role.never_exits = has_driver;
            }
        }
    }

    fn admit(&self, roles: &[Role], findings: &mut Findings) {
        if self.head.part.find(roles).is_none() {
            let meant = NamedTask::first_without(roles, &[&self.worker.part]);
            self.head.part.report_missing(&OPERATOR_STALLS, meant, "the job never gets a Pod", findings);
        }
    }

    fn apply(&self, job: &Job, replicas: &mut [Replica], out: &mut Expansion) {
        let Some(head) = self.head.part.find(&job.roles) else { return };
        let [gcs, dashboard, client] = self.ports.map(|(_, port)| port.value);
        let start_head = text!(
            "ray start --head --block --dashboard-host=0.0.0.0 --port={gcs} --dashboard-port={dashboard} \
             --ray-client-server-port={client}"
        );
        let start_worker = text!("ray start --block --address={}:{gcs}", pods::address(job, head, 0));
        for Replica { role, pod, .. } in replicas {
            for container in pod::containers_mut(&mut pod["spec"]) {
                if self.head.part.is(role) && self.head.is(container) {
                    for (name, port) in self.ports {
                        open_port(container, name, port);
                    }
                    container.set("command", list!["sh", "-c", &start_head]);
                }
                if self.worker.part.is(role) && self.worker.is(container) {
                    container.set("command", list!["sh", "-c", &start_worker]);
                }
            }
        }
        out.add(self.head_service(job));
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        let unstarted = self.worker.part.meant(&job.roles, &[&self.head.part]);
        if unstarted.is_some_and(|role| role.template["spec"]["containers"][0]["command"].is_empty()) {
            self.worker.part.report_missing(&PLUGIN_TARGET_MISSING, unstarted, "no worker joins the head", findings);
        }
        self.worker.check(job, findings);
        let Some(head) = self.head.check(job, findings) else { return };
        for (name, port) in self.ports {
            if let Some(declared) = declared_port(head, port)
                && head["ports"].named(name).is_none()
            {
                let message =
                    format!("the head's Service looks for port {} as `{name}`, and will not find it", port.value);
                let at = declared["name"].or(&declared["containerPort"]);
                findings.report(&RAY_PORT_MISNAMED, at, message, format!("name it `{name}`, or remove it"));
            }
        }
    }
}

impl Ray {
    pub fn runs(&self, role: &Role) -> bool {
        self.head.part.is(role) || self.worker.part.is(role)
    }

    fn head_service(&self, job: &Job) -> Node {
        let mut selector = pods::selector(job);
        selector.set(pods::TASK_NAME, self.head.part.task());
        let port = |(name, port): (&str, At<i64>)| {
            map! { "name" => name, "port" => port_number(port), "targetPort" => name, "protocol" => "TCP" }
        };
        let mut service = job.object("v1", "Service", text!("{}-head-svc", job.name));
        service["spec"] = map! { "selector" => selector, "ports" => Node::from_items(self.ports.map(port)) };
        service
    }
}

impl RayNode {
    fn is(&self, container: &Node) -> bool {
        container["name"].str() == self.container.value
    }

    /// Gives the container that the plugin changes, if there is one.
    fn check<'a>(&self, job: &'a Job, findings: &mut Findings) -> Option<&'a Node> {
        let role = self.part.find(&job.roles).filter(|role| role.replicas > 0)?;
        let containers = &role.template["spec"]["containers"];
        let starts_ray = commands::starts_ray(role);
        let container = containers.named(&self.container);
        if container.is_none() && !starts_ray {
            let (first, wanted) = (&containers[0]["name"], words::excerpt(&self.container));
            let message = format!("the ray plugin finds no container named `{wanted}`, so it does not start Ray here");
            let flag = format!("--{}Container={}", self.part.flag, words::excerpt(first.str()));
            findings.report(
                &PLUGIN_TARGET_MISSING,
                first,
                message,
                format!("give the plugin `{flag}`, or rename the container"),
            );
        }
        if let Some(command) = container?["command"].non_empty() {
            let message = "the ray plugin replaces this `command` with its own `ray start`, so it never runs";
            findings.report(&RAY_COMMAND_REPLACED, command, message, "remove it, or run it in a task of its own");
        }
        container
    }
}
