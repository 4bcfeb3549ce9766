//! What several rules need to know of a job, worked out once.

use std::ops::Deref;

use crate::base::source::{Located, Span};
use crate::cluster::Resource;
use crate::job::command::launch::{Launches, Program};
use crate::job::command::{Command, Parser, PodIdentity, Script, Setting, Surroundings, Variables, Word};
use crate::job::{Job, MpiWorld, Object, Role};
use crate::k8s::pod::{Container, PodSpec};
use crate::k8s::resources::Resources;
use crate::rules::{RolePod, Subject};
use crate::yaml::{Node, Text};

pub struct JobFacts<'a> {
    pub subject: &'a Subject<'a>,
    /// The roles that have Pods.
    pub active_roles: Vec<RoleFacts<'a>>,
    pub mpi: Option<MpiWorld>,
}

impl Deref for JobFacts<'_> {
    type Target = Job;

    fn deref(&self) -> &Job {
        self.subject.job
    }
}

impl<'a> JobFacts<'a> {
    pub fn new(subject: &'a Subject<'a>) -> Self {
        let active_roles = subject.role_pods().map(|role_pod| RoleFacts::new(role_pod, subject)).collect();
        Self { subject, active_roles, mpi: subject.job.facts().mpi_world.clone() }
    }

    /// The role at a position in `Job::roles`, unless it has no Pod.
    pub fn role_at(&self, position: usize) -> Option<&RoleFacts<'a>> {
        let name = &self.roles.get(position)?.name;
        self.active_roles.iter().find(|role| role.name == *name)
    }

    /// The roles that `mpirun` may start ranks on.
    pub fn mpi_hosts(&self) -> impl Iterator<Item = &RoleFacts<'a>> + Clone {
        self.mpi.iter().flat_map(|world| &world.hosts).filter_map(|&role| self.role_at(role))
    }

    pub fn mpi_launcher(&self) -> Option<&RoleFacts<'a>> {
        self.role_at(self.mpi.as_ref()?.launcher)
    }

    /// The objects of one kind that the operator makes.
    pub fn made(&self, kind: &str) -> impl Iterator<Item = &'a Object> {
        self.subject.objects.iter().filter(move |object| object.node.kind() == kind)
    }

    /// Whether the processes of a role train together with those of other Pods.
    pub fn spans_pods(&self, role: &RoleFacts) -> bool {
        match role.launches.peers().and_then(|(_, peers)| peers.node_range()) {
            Some((_, most, _)) => most > 1,
            None if self.mpi.is_some() => pod_count(self.mpi_hosts()) > 1,
            None => self.pod_count() > 1 && self.rendezvous(role).is_some(),
        }
    }
}

pub fn pod_count<'a>(roles: impl IntoIterator<Item = &'a RoleFacts<'a>>) -> u64 {
    roles.into_iter().map(|role| u64::from(role.pods())).sum()
}

/// A role that has Pods.
pub struct RoleFacts<'a> {
    role: &'a Role,
    /// The Pod, or the workload that holds its template.
    pub object: &'a Node,
    pub annotations: &'a Node,
    pub spec: PodSpec<'a>,
    /// The container that trains: the one with a launcher, else the one with GPUs, else the main one.
    pub container: Container<'a>,
    pub script: Script<'a>,
    pub launches: Launches<'a>,
    /// What the user's other containers run.
    other_scripts: Vec<(Container<'a>, Script<'a>)>,
    /// How many GPUs the container has, of the sorts that take one process each. Zero also if that is unknown.
    pub gpus: u64,
    pub gpus_are_known: bool,
    /// The name of their resource.
    pub gpu_name: Text,
    /// Where they are asked for.
    pub gpu_limit: &'a Node,
    /// How many accelerators of any sort the Pod holds.
    pub accelerators: u64,
}

impl Deref for RoleFacts<'_> {
    type Target = Role;

    fn deref(&self) -> &Role {
        self.role
    }
}

impl Located for RoleFacts<'_> {
    fn span(&self) -> Span {
        self.role.span
    }
}

impl PartialEq for RoleFacts<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<'a> RoleFacts<'a> {
    fn new(role_pod: RolePod<'a>, subject: &'a Subject<'a>) -> Self {
        let (role, spec) = (role_pod.role, PodSpec::of(role_pod.pod));
        let (known, namespace) = (&subject.settings.accelerators, subject.job.namespace_or_default());
        let held =
            |container: Container| subject.inventory.accelerators_of_container(container.0, spec.0, namespace, known);
        let config_map = &|name: &str| subject.inventory.find(Resource::CONFIG_MAP, namespace, name).found();
        let pod = &PodIdentity { has_all_env: subject.job.facts().is_expanded(), ..PodIdentity::default() };
        let around = Surroundings { spec, pod, config_map, parser: &Parser::default() };
        let read = |container| (container, Script::of(container, &around));

        let main = spec.container(role.main_container);
        let mut scripts: Vec<_> =
            [main].into_iter().chain(spec.containers().filter(|it| !it.is(main))).map(read).collect();
        let has_gpus = |(container, _): &(Container, Script)| held(*container).as_ref().and_then(gpus_among).is_some();
        let has_launcher = |(_, script): &(Container, Script)| !Launches::of(&script.commands).is_empty();
        let trainer = match scripts.len() {
            1 => 0,
            _ => scripts.iter().position(has_launcher).or_else(|| scripts.iter().position(has_gpus)).unwrap_or(0),
        };
        let (container, script) = scripts.remove(trainer);
        scripts.extend(spec.init_containers().filter(|container| container.0["name"].is_written()).map(read));

        let held = held(container);
        let (gpu_name, gpus) = held.as_ref().and_then(gpus_among).unwrap_or_default();
        let of_pod = subject.inventory.accelerators_of_pod(spec.0, namespace, known);
        Self {
            role,
            object: &role_pod.object.node,
            annotations: role_pod.pod.annotations(),
            spec,
            container,
            launches: Launches::of(&script.commands),
            script,
            other_scripts: scripts,
            gpus,
            gpus_are_known: held.is_some(),
            gpu_limit: container.limits()[gpu_name.as_str()].or(container.resources()),
            gpu_name,
            accelerators: known.count(&of_pod.unwrap_or_else(|| Resources::of_pod(spec.0))).unsigned_abs(),
        }
    }

    /// Each of the user's containers, with what it runs.
    pub fn scripts(&self) -> impl Iterator<Item = (Container<'a>, &Script<'a>)> {
        let others = self.other_scripts.iter().map(|(container, script)| (*container, script));
        [(self.container, &self.script)].into_iter().chain(others)
    }

    /// The value that the operator gave a variable, if the process sees that one.
    pub fn injected(&self, name: &str) -> Option<&'a Node> {
        self.container.env_var(name).filter(|entry| !entry["name"].is_written()).map(|entry| &entry["value"])
    }

    /// The position of the command that does the work: the one launcher, else the last Python program or server.
    pub fn work_position(&self) -> Option<usize> {
        if !self.launches.is_empty() {
            return self.launches.main().map(|launch| launch.position);
        }
        let works = |command: &Command| {
            let program = Program(&command.words);
            let has_script = command.is_python() && command.words.iter().any(|word| word.text.ends_with(".py"));
            has_script || program.server().is_some() || program.is_nccl_test()
        };
        self.script.commands.iter().rposition(works)
    }

    /// The program that trains.
    pub fn program(&self) -> Option<Program<'_>> {
        match self.launches.main() {
            Some(launch) => Some(launch.program()),
            None => self.work().filter(|work| !work.conditional).map(|work| Program(&work.words)),
        }
    }

    pub fn work(&self) -> Option<&Command<'a>> {
        self.script.commands.get(self.work_position()?)
    }

    /// The variables with which the work starts, else those with which the script ends.
    pub fn variables(&self) -> Variables<'a> {
        let command = self.work().or(self.script.commands.last());
        command.map_or_else(|| Variables::of(self.container), |command| command.variables.clone())
    }

    /// The value that the user gives a variable for the ranks: on the launcher's line, in the script or in the env.
    pub fn for_ranks(&self, name: &str) -> Option<Word> {
        let on_line = self.launches.remote().and_then(|(_, run)| run.rank_env.iter().rfind(|word| word.name == name));
        let setting = on_line.map_or_else(|| self.variables().get(name), |word| Setting::from(word.clone()));
        setting.known().filter(|word| !word.injected).cloned()
    }

    /// Whether the container's command line, or a mounted script that it runs, holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.container.arguments().chain(self.script.files.iter().copied()).any(|it| it.str().contains(text))
    }

    /// Whether the container ends by running Python directly.
    pub fn is_one_process(&self) -> bool {
        let is_launcher = |word: &Word| word.text.contains("launch") || word.text.contains("spawn");
        let is_plain = |last: &Command| last.is_python() && !last.words.iter().any(is_launcher);
        self.launches.is_empty() && self.script.commands.last().is_some_and(is_plain)
    }

    /// Whether the container may have a device that is no GPU, such as a second network interface.
    pub fn may_have_other_devices(&self) -> bool {
        let is_device = |name: &str| name.contains('/') && name != self.gpu_name;
        let is_about_networks = |key: &str| ["network", "interfaces", "cni"].iter().any(|word| key.contains(word));
        self.container.limits().entries().iter().any(|(name, _)| is_device(name))
            || self.annotations.entries().iter().any(|(key, _)| is_about_networks(key))
            || self.spec.has_claims()
    }
}

/// A TPU chip, a Neuron device and a MIG slice each have their own relation to processes.
fn gpus_among(accelerators: &Resources) -> Option<(Text, u64)> {
    let is_gpu = |name: &str| !["tpu", "neuron", "/mig-"].iter().any(|sort| name.contains(sort));
    let (name, amount) = accelerators.iter().find(|(name, amount)| is_gpu(name) && amount.units() > 0)?;
    Some((name.clone(), capped(amount.units())))
}

pub fn units(amount: &Node) -> u64 {
    amount.as_quantity().map_or(0, |amount| capped(amount.units()))
}

/// Sums and products of such counts cannot overflow.
fn capped(count: i64) -> u64 {
    count.clamp(0, u32::MAX.into()).unsigned_abs()
}
