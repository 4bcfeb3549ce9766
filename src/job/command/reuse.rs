//! Gives a container the script that was evaluated for another, if evaluating its own would give the same.

use std::rc::Rc;

use foldhash::HashMap;

use super::kubelet::{ContainerEnv, PodIdentity};
use super::mounts::PodFiles;
use super::script::Script;
use super::variables::Variables;
use super::word::{Excerpt, SharedString, Word};
use crate::base::source::Span;
use crate::k8s::pod::Container;
use crate::yaml::Node;

impl<'a> Script<'a> {
    /// This script in the same container of another Pod of its role.
    pub fn for_twin(&self, container: Container<'a>, pod: &PodIdentity, files: &PodFiles<'a, '_>) -> Option<Self> {
        let is_namesake = self.container.0["name"] == container.0["name"];
        (is_namesake && self.holds_for(container, pod, files)).then(|| self.with_env_of(container, pod, files))
    }

    /// This script in a container of another role, with each word at that container's place in the file.
    pub fn for_other_role(
        &self,
        container: Container<'a>,
        pod: &PodIdentity,
        files: &PodFiles<'a, '_>,
    ) -> Option<Self> {
        if !self.slips.is_empty() || !self.named_files.is_empty() || !self.holds_for(container, pod, files) {
            return None;
        }
        let entries = self.env.env.entries.iter().zip(container.env().items()).enumerate();
        let entries = entries.filter(|(at, (own, _))| self.may_have_read(*at, own)).map(|(_, both)| both);
        let in_env = entries.flat_map(|(own, other)| ["name", "value"].map(|field| (&own[field], &other[field])));
        let places = Counterparts::of(self.container.arguments().zip(container.arguments()).chain(in_env))?;
        let relocate = |word: &mut Word| places.relocate(&mut word.written);

        let (mut script, mut variables) = (self.with_env_of(container, pod, files), HashMap::default());
        for command in &mut script.commands {
            Rc::make_mut(&mut command.words).iter_mut().chain(&mut command.redirections).for_each(relocate);
            command.variables.change_values(&mut variables, relocate);
        }
        script.left_behind.iter_mut().for_each(|(_, value)| relocate(value));
        script.functions.iter_mut().for_each(|(name, _)| relocate(name));
        script.needs_bash.iter_mut().for_each(|written| places.relocate(written));
        Some(script)
    }

    /// Whether everything that the evaluation has read is the same for `other`. It is false for a container with no
    /// shell, which costs less to evaluate than to compare.
    fn holds_for(&self, other: Container, pod: &PodIdentity, files: &PodFiles) -> bool {
        let is_alike = |(at, (own, other)): (usize, (&Node, &Node))| match self.may_have_read(at, own) {
            true => own == other && own["name"].is_written() == other["name"].is_written(),
            false => own["name"] == other["name"] && !other["name"].is_written(),
        };
        let (own, env) = (self.container, &self.env.env);
        !self.revealed.identity
            && self.commands.iter().any(|command| command.shells > 0)
            && env.pod.gpus == pod.gpus
            && ["args", "command", "image", "workingDir", "envFrom", "volumeMounts"]
                .into_iter()
                .all(|field| own.0[field] == other.0[field])
            && self.volumes == files.spec.volumes()
            && env.entries.len() == other.env().items().len()
            && env.entries.iter().zip(other.env().items()).enumerate().all(is_alike)
    }

    /// Whether the evaluation may have read the entry at this position of `env`. Only the operator's are kept track of.
    fn may_have_read(&self, position: usize, entry: &Node) -> bool {
        self.revealed.may_have_entry(position) || entry["name"].is_written()
    }

    fn with_env_of(&self, container: Container<'a>, pod: &PodIdentity, files: &PodFiles<'a, '_>) -> Self {
        let env = Variables::new(ContainerEnv::of(container, pod.clone(), files.config_map));
        let mut script = Self { container, env, ..self.clone() };
        script.commands.iter_mut().for_each(|command| command.variables.env = script.env.env.clone());
        script
    }
}

/// For each string of one container, the equal string of another.
struct Counterparts(HashMap<(Span, usize), SharedString>);

impl Counterparts {
    /// A string is known by its place, and by its length, since an operator's value may point at a field of the user's.
    fn key(string: &Node) -> (Span, usize) {
        (string.value_span(), string.str().len())
    }

    /// It gives `None` if a string has no one counterpart, or one in which a shell may find other slips.
    fn of<'n>(pairs: impl Iterator<Item = (&'n Node, &'n Node)>) -> Option<Self> {
        let mut counterparts = HashMap::default();
        for (own, other) in pairs {
            let (span, other_span) = (own.value_span(), other.value_span());
            // Whether a comment swallows a line depends on how the YAML is written.
            let is_written_alike = !own.str().contains('#') || span.text() == other_span.text();
            if own.author() != other.author() || span.is_none() != other_span.is_none() || !is_written_alike {
                return None;
            }
            if !span.is_none()
                && let Some(earlier) = counterparts.insert(Self::key(own), SharedString::of(other))
                && earlier.value_span() != other_span
            {
                return None;
            }
        }
        Some(Self(counterparts))
    }

    fn relocate(&self, excerpt: &mut Excerpt) {
        if let Some(string) = self.0.get(&Self::key(&excerpt.string)) {
            excerpt.string = string.clone();
        }
    }
}
