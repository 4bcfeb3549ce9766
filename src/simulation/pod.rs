//! One Pod of a job: who it is, what it holds, and what its containers run.

use std::cell::OnceCell;
use std::ops::Deref;

use super::RolePod;
use crate::base::source::{Located, Span};
use crate::cluster::Resource;
use crate::config::Accelerators;
use crate::job::command::launch::{Argv, Equipment, Launch, Launches, Peers};
use crate::job::command::{
    Command, Ending, Parser, PodFiles, PodIdentity, Script, Setting, Variables, Word, has_part, starts_work,
};
use crate::job::{Object, Role};
use crate::k8s::batch::{INDEX_LABEL, is_indexed};
use crate::k8s::pod::{Container, PodSpec};
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text, text};

/// One Pod: the position of its role in `Job::roles`, and its place among that role's Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodId {
    pub role: usize,
    pub ordinal: u32,
}

pub struct PodFacts<'a> {
    role: &'a Role,
    /// The position of its role in `Job::roles`.
    pub position: usize,
    /// Its place among the Pods of its role.
    pub ordinal: u32,
    pub identity: PodIdentity,
    /// The Pod, or the workload that holds its template.
    pub object: &'a Node,
    pub annotations: &'a Node,
    pub spec: PodSpec<'a>,
    /// The container that trains: the one with a launcher, else the one with GPUs, else the main one.
    pub container: Container<'a>,
    pub script: Script<'a>,
    pub launches: Launches<'a>,
    /// The program that joins a world by itself, if there is no launcher.
    plain: Option<Launch<'a>>,
    /// What the user's other containers run.
    other_scripts: Vec<Script<'a>>,
    /// The position of the command that does the work: the one launcher, else the last Python program or server.
    pub work_position: Option<usize>,
    /// How many GPUs the container has, of the sorts that take one process each. Zero also if that is unknown.
    pub gpus: u64,
    pub gpus_are_known: bool,
    /// The name of their resource.
    pub gpu_name: Text,
    /// Where they are asked for.
    pub gpu_limit: &'a Node,
    /// The same as `gpus` if there are any, else how many accelerators of any sort the Pod holds.
    pub accelerators: u64,
    has_own_hosts: OnceCell<bool>,
}

/// What is needed to evaluate any Pod.
#[derive(Clone, Copy)]
pub(super) struct PodReader<'r> {
    pub accelerators: &'r Accelerators,
    pub parser: &'r Parser,
}

/// What one container runs.
struct ContainerFacts<'a> {
    script: Script<'a>,
    launches: Launches<'a>,
    /// The name and the count of its GPUs. It is `None` if its claims do not tell.
    gpus: Option<(Text, u64)>,
}

impl Deref for PodFacts<'_> {
    type Target = Role;

    fn deref(&self) -> &Role {
        self.role
    }
}

impl Located for PodFacts<'_> {
    fn span(&self) -> Span {
        self.role.span
    }
}

/// Two Pods are equal if they have the same role, since the rules let one Pod stand for its role.
impl PartialEq for PodFacts<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
    }
}

/// The names and the labels that the Pod with this ordinal gets from `object` and its controller.
pub(super) fn identity(role: RolePod, object: &Object, ordinal: u32) -> PodIdentity {
    let (pod, owner, job) = (object.pod().unwrap_or(&object.node), object.node.name(), role.simulation.job);
    let (spec, written) = (PodSpec::of(pod), |field: &Node| field.non_empty().map(|name| Text::from(name.str())));
    let name = object.is_pod().then(|| Text::from(owner));
    let mut identity = PodIdentity {
        hostname: written(spec.hostname()).or_else(|| name.clone()),
        name,
        subdomain: written(spec.subdomain()),
        namespace: job.namespace.clone(),
        labels: pod.labels().clone(),
        annotations: pod.annotations().clone(),
        has_all_env: job.facts().is_expanded(),
        ..PodIdentity::default()
    };
    if object.node.kind() == "Job" {
        identity.labels.set("job-name", owner);
        identity.labels.set("batch.kubernetes.io/job-name", owner);
        if is_indexed(&object.node["spec"]) {
            let index = ordinal % role.per_object();
            // The API server ends the name with five random characters, for which these stand.
            identity.name = Some(text!("{owner}-{index}-xxxxx"));
            identity.hostname = Some(text!("{owner}-{index}"));
            identity.labels.set(INDEX_LABEL, text!("{index}"));
            identity.annotations.set(INDEX_LABEL, text!("{index}"));
        }
    }
    identity
}

impl<'a> PodFacts<'a> {
    /// It takes over what it has in common with an `earlier` Pod, of its own role or another. It gives `None` if the
    /// simulation has made all the Pods that it may.
    pub(super) fn of(role_pod: RolePod<'a>, ordinal: u32, earlier: Option<&Self>, reader: PodReader) -> Option<Self> {
        let twin = earlier.filter(|earlier| earlier.position == role_pod.position);
        let PodReader { accelerators: known, parser } = reader;
        let (simulation, role, object) = (role_pod.simulation, role_pod.role, role_pod.object_of(ordinal)?);
        let (pod, inventory, namespace) = (object.pod()?, simulation.inventory, simulation.job.namespace_or_default());
        let (spec, identity) = (PodSpec::of(pod), identity(role_pod, object, ordinal));
        let config_map = |name: &str| {
            let made = simulation.made("ConfigMap").map(|made| &made.node).find(|made| made.name() == name);
            made.or_else(|| inventory.find(Resource::CONFIG_MAP, namespace, name).found())
        };
        let files = PodFiles { spec, config_map: &config_map, parser };
        let read = |container: Container<'a>| {
            let asks_alike = |other: &&Self| {
                other.container.resources() == container.resources() && !spec.has_claims() && !other.spec.has_claims()
            };
            let gpus = match earlier.filter(asks_alike) {
                Some(other) => other.gpus_are_known.then(|| (other.gpu_name.clone(), other.gpus)),
                None => inventory
                    .accelerators_of_container(container.0, spec.0, namespace, known)
                    .map(|held| gpus_among(&held).unwrap_or_default()),
            };
            let mut pod = PodIdentity { gpus: gpus.as_ref().map(|(_, count)| *count), ..identity.clone() };
            if spec.host_network().is_true() {
                pod.hostname = None;
            }
            let equipment = Equipment { gpus: pod.gpus, file: &|path| files.file(container, path) };
            let reuse = |script: &Script<'a>| match twin {
                Some(_) => script.for_twin(container, &pod, &files),
                None => script.for_other_role(container, &pod, &files),
            };
            let reused = earlier.and_then(|earlier| earlier.scripts().find_map(reuse));
            let script = reused.unwrap_or_else(|| Script::of(container, pod, &files));
            ContainerFacts { launches: Launches::with(&script.commands, &equipment), script, gpus }
        };
        let main = spec.container(role.main_container);
        let mut trainer = read(main);
        let mut others: Vec<_> = spec.containers().filter(|it| !it.is(main)).map(read).collect();
        if let Some(at) = trainer_among(&trainer, &others) {
            let main = std::mem::replace(&mut trainer, others.remove(at));
            others.insert(0, main);
        }
        let ContainerFacts { script, mut launches, gpus: held } = trainer;
        let (container, has_other_launcher) = (script.container, others.iter().any(|it| !it.launches.is_empty()));
        let mut other_scripts = Vec::new();
        other_scripts.extend(others.into_iter().map(|other| other.script));
        other_scripts.extend(spec.init_containers().filter(|it| it.0["name"].is_written()).map(|it| read(it).script));
        for launch in &mut launches.all {
            if has_other_launcher {
                launch.assumes.get_or_insert("no other container of the Pod joins");
            } else if container.command().is_empty() {
                launch.assumes.get_or_insert("the image's entrypoint runs these `args` as they are");
            }
        }
        let work_position = match launches.is_empty() {
            true => script.commands.iter().rposition(works_alone),
            false => launches.main().map(|launch| launch.position),
        };
        let joins_alone = |&at: &usize| {
            let (command, program) = (&script.commands[at], Argv(&script.commands[at].words));
            launches.is_empty() && !command.conditional && !program.may_spawn() && program.server().is_none()
        };
        let (gpus_are_known, (gpu_name, gpus)) = (held.is_some(), held.unwrap_or_default());
        let count_accelerators = || {
            let held = inventory.accelerators_of_pod(spec.0, namespace, known);
            known.count(&held.unwrap_or_else(|| Resources::of_pod(spec.0))).unsigned_abs()
        };
        Some(Self {
            role,
            position: role_pod.position,
            ordinal,
            identity,
            object: &object.node,
            annotations: pod.annotations(),
            spec,
            container,
            plain: work_position.filter(joins_alone).and_then(|at| Launch::plain(&script.commands[at], at)),
            work_position,
            script,
            launches,
            other_scripts,
            gpus,
            gpus_are_known,
            gpu_limit: container.limits()[gpu_name.as_str()].or(container.resources()),
            gpu_name,
            accelerators: if gpus > 0 { gpus } else { twin.map_or_else(count_accelerators, |twin| twin.accelerators) },
            has_own_hosts: OnceCell::new(),
        })
    }

    pub fn id(&self) -> PodId {
        PodId { role: self.position, ordinal: self.ordinal }
    }

    /// The launcher, or else the program, with which it joins other Pods.
    pub fn joins(&self) -> Option<(&Launch<'a>, &Peers)> {
        self.launches.peers().or_else(|| self.plain.as_ref().and_then(|plain| Some((plain, plain.peers()?))))
    }

    /// Whether it surely starts nothing that could join a world.
    pub fn is_idle(&self) -> bool {
        let is_idle = |command: &Command| match command.program() {
            // With a flag that is not followed, it still starts the rest of its line.
            "env" => command.words.len() == 1,
            "trap" => !command.terms().any(starts_work),
            "sleep" | "tail" | "cat" | "echo" | "printf" | "date" | "true" | "false" | ":" | "wait" | "exit" => true,
            "set" | "export" | "cd" | "[" | "[[" | "test" | "mkdir" | "ls" | "printenv" | "hostname" => true,
            "nvidia-smi" | "pip" | "pip3" | "touch" | "ulimit" | "cp" | "ln" | "rm" | "chmod" => true,
            _ => false,
        };
        let is_read = self.script.ending != Ending::Unknown && self.variables().unread().is_none();
        is_read
            && !self.container.command().is_empty()
            && self.script.commands.iter().all(is_idle)
            && !self.container.lifecycle().exists()
    }

    /// What each of the user's containers runs.
    pub fn scripts(&self) -> impl Iterator<Item = &Script<'a>> {
        [&self.script].into_iter().chain(&self.other_scripts)
    }

    /// The value that the operator gave a variable, if the process sees that one.
    pub fn injected(&self, name: &str) -> Option<&'a Node> {
        self.script.env.entry(name).filter(|entry| !entry["name"].is_written()).map(|entry| &entry["value"])
    }

    /// The program that trains.
    pub fn program(&self) -> Option<Argv<'_>> {
        match self.launches.main() {
            Some(launch) => Some(launch.program()),
            None => self.work().filter(|work| !work.conditional).map(|work| Argv(&work.words)),
        }
    }

    pub fn work(&self) -> Option<&Command<'a>> {
        self.script.commands.get(self.work_position?)
    }

    /// The variables with which the work starts, else those with which the script ends.
    pub fn variables(&self) -> &Variables<'a> {
        let command = self.work().or(self.script.commands.last());
        command.map_or(&self.script.env, |command| &command.variables)
    }

    /// The value that the user gives a variable for the ranks: on the launcher's line, in the script or in the env.
    pub fn for_ranks(&self, name: &str) -> Option<Word> {
        let on_line = self.launches.remote().and_then(|(_, run)| run.rank_env.iter().rfind(|word| word.name == name));
        let setting = on_line.map_or_else(|| self.variables().get(name), |word| Setting::from(word.clone()));
        setting.known().filter(|word| !word.injected).cloned()
    }

    /// Whether the script gives a variable another value than the container's `env` does.
    pub fn sets(&self, name: &str) -> bool {
        let in_env = self.script.env.get(name).word().span();
        self.script.commands.iter().any(|command| command.variables.get(name).word().span() != in_env)
    }

    /// Whether the container ends by running Python directly.
    pub fn is_one_process(&self) -> bool {
        // A script or a module with such a name is likely to start processes of its own.
        let is_launcher = |word: &Word| has_part(&word.text, "launch") || has_part(&word.text, "spawn");
        let is_plain = |last: &Command| last.is_python() && !last.words.iter().any(is_launcher);
        self.launches.is_empty() && self.script.commands.last().is_some_and(is_plain)
    }

    /// Whether the container may have a device that is no GPU and not among `others`, such as a second network interface.
    pub fn may_have_devices_besides(&self, others: &[&str]) -> bool {
        let is_device = |name: &str| name.contains('/') && name != self.gpu_name && !others.contains(&name);
        let is_about_networks = |key: &str| ["network", "interfaces", "cni"].iter().any(|word| key.contains(word));
        self.container.limits().entries().iter().any(|(name, _)| is_device(name))
            || self.annotations.entries().iter().any(|(key, _)| is_about_networks(key))
            || self.spec.has_claims()
    }

    /// Whether it may resolve names in another way than by the cluster's DNS.
    pub fn has_own_hosts(&self) -> bool {
        let look = || !self.spec.host_aliases().is_empty() || self.script.names("/etc/hosts resolv.conf");
        *self.has_own_hosts.get_or_init(look)
    }
}

/// The position among `others` of the container that trains, unless the `main` one does.
fn trainer_among(main: &ContainerFacts, others: &[ContainerFacts]) -> Option<usize> {
    let launches = |it: &ContainerFacts| !it.launches.is_empty();
    let has_gpus = |it: &ContainerFacts| it.gpus.as_ref().is_some_and(|(_, count)| *count > 0);
    match others.iter().position(launches) {
        _ if launches(main) => None,
        None if !has_gpus(main) => others.iter().position(has_gpus),
        launcher => launcher,
    }
}

/// Whether a command is a Python script, a server or a test of NCCL.
fn works_alone(command: &Command) -> bool {
    let program = Argv(&command.words);
    let has_script = command.is_python() && command.arguments().any(|word| word.ends_with(".py"));
    has_script || program.server().is_some() || program.is_nccl_test()
}

/// A TPU chip, a Neuron device and a MIG slice each have their own relation to processes.
fn gpus_among(accelerators: &Resources) -> Option<(Text, u64)> {
    let is_gpu = |name: &str| !["tpu", "neuron", "/mig-"].iter().any(|sort| has_part(name, sort));
    let (name, amount) = accelerators.iter().find(|(name, amount)| is_gpu(name) && amount.units() > 0)?;
    Some((name.clone(), amount.units().min(u32::MAX.into()).unsigned_abs()))
}
