//! The job plugins, which wire Pods to each other.

mod commands;
mod env;
mod flags;
mod hcclrank;
mod misread;
mod mpi;
mod parts;
mod pytorch;
mod ray;
mod ssh;
mod svc;
mod tensorflow;

use self::flags::{Flags, KnownFlags};
use super::spec::PluginArguments;
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::{Expansion, Job, Rendezvous, Role};
use crate::kinds::replicas::{Replica, edit_all_containers, edit_shared_list};
use crate::yaml::{At, Node, map};

rules! {
    /// A Volcano Job names a plugin that does not exist.
    ///
    /// The webhook refuses the job. The plugins are env, svc, ssh, mpi, pytorch, tensorflow, ray and hcclrank.
    UNKNOWN_PLUGIN = "unknown-plugin", Invalid, Error;
}

pub trait VolcanoPlugin {
    /// Sets the duty of each role that the plugin knows.
    fn assign_duties(&self, _roles: &mut [Role]) {}

    /// Reports the faults that need no counts.
    fn admit(&self, _roles: &[Role], _findings: &mut Findings) {}

    /// Changes the Pods, and adds the plugin's own objects.
    fn apply(&self, job: &Job, replicas: &mut [Replica], out: &mut Expansion);

    fn rendezvous(&self, _job: &Job, _role: &Role) -> Option<Rendezvous> {
        None
    }

    /// Reports the pitfalls of a job that is admitted.
    fn check(&self, _job: &Job, _findings: &mut Findings) {}
}

trait FromFlags {
    const NAME: &str;
    const FLAGS: KnownFlags;
    /// The plugins for which the webhook adds this one.
    const IMPLIED_BY: &[&str] = &[];

    fn from_flags(flags: &Flags) -> Self;
}

pub struct Plugins {
    env: Option<env::EnvPlugin>,
    pub svc: Option<svc::Svc>,
    pub ssh: Option<ssh::Ssh>,
    pub mpi: Option<mpi::Mpi>,
    tensorflow: Option<tensorflow::TensorFlowPlugin>,
    ray: Option<ray::Ray>,
    pytorch: Option<pytorch::PyTorchPlugin>,
    hcclrank: Option<hcclrank::HcclRank>,
}

struct Loader<'a> {
    written: &'a PluginArguments,
    offered: Vec<&'static str>,
    findings: &'a mut Findings,
}

impl Loader<'_> {
    fn load<P: FromFlags>(&mut self) -> Option<P> {
        self.offered.push(P::NAME);
        let Some(arguments) = self.written.get(P::NAME) else {
            let is_implied = P::IMPLIED_BY.iter().any(|other| self.written.contains_key(*other));
            return is_implied.then(|| P::from_flags(&Flags::default()));
        };
        let flags = Flags::parse(arguments, P::FLAGS);
        misread::check(P::NAME, P::FLAGS, arguments, &flags, self.findings);
        Some(P::from_flags(&flags))
    }
}

impl Plugins {
    pub fn read(written: &PluginArguments, findings: &mut Findings) -> Self {
        let mut loader = Loader { written, offered: Vec::new(), findings };
        let plugins = Self {
            env: loader.load(),
            svc: loader.load(),
            ssh: loader.load(),
            mpi: loader.load(),
            tensorflow: loader.load(),
            ray: loader.load(),
            pytorch: loader.load(),
            hcclrank: loader.load(),
        };
        for (name, arguments) in written.iter().filter(|(name, _)| !loader.offered.contains(&name.as_str())) {
            let message = format!("Volcano has no plugin `{}`", words::excerpt(name));
            let help = words::suggest(name, loader.offered.iter().copied());
            loader.findings.report(&UNKNOWN_PLUGIN, arguments, message, help);
        }
        plugins
    }

    /// Volcano runs them in random order. In this one, pytorch's init container gets no mounts, and hcclrank
    /// sees pytorch's `RANK`.
    pub fn all(&self) -> impl Iterator<Item = &dyn VolcanoPlugin> {
        fn erased(plugin: &Option<impl VolcanoPlugin>) -> Option<&dyn VolcanoPlugin> {
            plugin.as_ref().map(|plugin| plugin as _)
        }
        let Self { env, svc, ssh, mpi, tensorflow, ray, pytorch, hcclrank } = self;
        let network = [erased(env), erased(svc), erased(ssh)];
        let frameworks = [erased(mpi), erased(tensorflow), erased(ray), erased(pytorch), erased(hcclrank)];
        network.into_iter().chain(frameworks).flatten()
    }

    pub fn check(&self, job: &Job, findings: &mut Findings) {
        for plugin in self.all() {
            plugin.check(job, findings);
        }
        if let Some((mpi, ssh)) = self.mpi.as_ref().zip(self.ssh.as_ref()) {
            mpi.check_port(job, ssh.port(), findings);
        }
    }

    /// Whether the role's Pods are meant to run until they are stopped.
    pub fn serves(&self, role: &Role) -> bool {
        role.never_exits || self.ray.as_ref().is_some_and(|ray| ray.runs(role))
    }
}

/// A port as Go writes it into an object, cut to 32 bits.
fn port_number(port: At<i64>) -> Node {
    Node::from(port.value as i32).located(port)
}

fn declared_port(container: &Node, port: At<i64>) -> Option<&Node> {
    container["ports"].items().iter().find(|declared| declared["containerPort"] == port_number(port))
}

/// Declares a port, unless the container has that number under any name.
fn open_port(container: &mut Node, name: &str, port: At<i64>) {
    if declared_port(container, port).is_none() {
        container["ports"].push(map! { "name" => name, "containerPort" => port_number(port) });
    }
}

/// Adds a volume, and mounts it in every container and init container.
fn mount_everywhere(replicas: &mut [Replica], volume: &Node, mount: &Node) {
    edit_shared_list(replicas, "volumes", |_, spec| spec["volumes"].push(volume));
    edit_all_containers(replicas, |_, container| container["volumeMounts"].push(mount));
}
