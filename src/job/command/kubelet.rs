//! The env and the arguments of a container, as the kubelet builds them for one Pod.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use super::names::is_name;
use super::word::{Excerpt, Origin, Word};
use crate::k8s::batch::INDEX_LABEL;
use crate::k8s::pod::Container;
use crate::yaml::{Node, Text};

/// The Job controller adds this variable to the Pods of an Indexed Job, so no template shows it.
pub const COMPLETION_INDEX: &str = "JOB_COMPLETION_INDEX";

/// How many references in the values of `env` are followed for one variable.
const MOST_REFERENCES: usize = 16;

/// What tells one Pod from the others of its role. Whatever is left out is unknown.
#[derive(Clone, Default)]
pub struct PodIdentity {
    pub name: Option<Text>,
    pub hostname: Option<Text>,
    pub subdomain: Option<Text>,
    pub namespace: Option<Text>,
    pub labels: Node,
    pub annotations: Node,
    /// The GPUs of the container.
    pub gpus: Option<u64>,
    /// Whether the container shows every variable that its operator adds.
    pub has_all_env: bool,
}

/// A name after its length, which tells most names apart at less cost.
type NameKey<'a> = (usize, &'a str);

pub struct ContainerEnv<'a> {
    pub container: Container<'a>,
    pub pod: PodIdentity,
    /// The name and the position of each entry of `env`, sorted.
    positions: Vec<(NameKey<'a>, usize)>,
    /// The data of the ConfigMaps that the env refers to, as far as the files have them.
    config_maps: HashMap<&'a str, &'a Node>,
    /// Whether it has given out a value that another Pod of the role may not share.
    pub has_told_pod: Cell<bool>,
}

impl<'a> ContainerEnv<'a> {
    pub fn of(container: Container<'a>, pod: PodIdentity, config_map: &dyn Fn(&str) -> Option<&'a Node>) -> Self {
        let entries = container.env().items();
        let names = entries.iter().map(|entry| entry["name"].str());
        let mut positions: Vec<_> = names.map(|name| (name.len(), name)).zip(0..).collect();
        positions.sort_unstable();
        let whole = container.env_from().items().iter().map(|source| &source["configMapRef"]);
        let keys = entries.iter().filter_map(|entry| entry.get("valueFrom")?.get("configMapKeyRef"));
        let names = whole.chain(keys).filter_map(|reference| reference["name"].as_str());
        let config_maps = names.filter_map(|name| Some((name, config_map(name)?.get("data")?))).collect();
        Self { container, pod, positions, config_maps, has_told_pod: Cell::new(false) }
    }

    /// It gives `None` if only the image could set the variable.
    pub fn get(&self, name: &str) -> Option<Word> {
        self.among(usize::MAX, name, &mut { MOST_REFERENCES })
    }

    /// The position of the last entry of this name in `env`, before the position `end`.
    pub fn position(&self, name: &str, end: usize) -> Option<usize> {
        let key = (name.len(), name);
        let (own, at) = self.positions[..self.positions.partition_point(|entry| *entry < (key, end))].last()?;
        (*own == key).then_some(*at)
    }

    /// A value of `env` can refer only to the entries before it.
    fn among(&self, end: usize, name: &str, references_left: &mut usize) -> Option<Word> {
        let Some(at) = self.position(name, end) else {
            let word = if name == COMPLETION_INDEX { self.field(INDEX_LABEL) } else { self.in_sources(name)? };
            return Some(Word { name: name.into(), ..word });
        };
        let entry = &self.container.env().items()[at];
        let mut word = if entry["valueFrom"].exists() {
            Word { written: Excerpt::whole(&entry["name"]), ..self.value_from(&entry["valueFrom"]) }
        } else {
            let value_of = |name: &str| {
                *references_left = references_left.checked_sub(1)?;
                self.among(at, name, references_left)
            };
            substitute(&entry["value"], value_of, Undefined::Unknown).0
        };
        if !entry["name"].is_written() {
            word.injected = true;
            self.has_told_pod.set(true);
        }
        if matches!(name, "VC_TASK_INDEX" | "VK_TASK_INDEX") {
            word.origin = Origin::PodIndex;
        }
        Some(Word { name: name.into(), ..word })
    }

    /// Of the sources of `envFrom`, the last that has the key wins.
    fn in_sources(&self, name: &str) -> Option<Word> {
        self.container.env_from().items().iter().rev().find_map(|source| {
            let key = name.strip_prefix(source["prefix"].str())?;
            match self.config_maps.get(source["configMapRef"]["name"].str()) {
                Some(data) => {
                    data.get(key).map(|value| Word { written: Excerpt::whole(value), ..Word::plain(value.str()) })
                }
                None => Some(Word::unknown(Origin::Outside)),
            }
        })
    }

    fn value_from(&self, source: &Node) -> Word {
        let reference = &source["configMapKeyRef"];
        let data = self.config_maps.get(reference["name"].str());
        let value = data.and_then(|data| data[reference["key"].str()].as_str());
        match source.get("fieldRef") {
            Some(field) => self.field(field["fieldPath"].str()),
            None => value.map_or_else(|| Word::unknown(Origin::Outside), Word::plain),
        }
    }

    fn field(&self, path: &str) -> Word {
        let pod = self.own_pod();
        let key = |group: &str| path.strip_prefix(group)?.strip_suffix("']");
        let label = key("metadata.labels['").and_then(|key| pod.labels[key].as_str());
        let annotation = key("metadata.annotations['").and_then(|key| pod.annotations[key].as_str());
        let (text, origin) = match path {
            "metadata.name" => (pod.name.as_deref(), Origin::OwnPod),
            "metadata.uid" | "status.podIP" => (None, Origin::OwnPod),
            "metadata.namespace" if pod.namespace.is_some() => (pod.namespace.as_deref(), Origin::Other),
            _ if path.contains(INDEX_LABEL) => (pod.annotations[INDEX_LABEL].as_str(), Origin::PodIndex),
            _ if label.or(annotation).is_some() => (label.or(annotation), Origin::Other),
            _ => (None, Origin::Outside),
        };
        Word::unknown(origin).derive(text)
    }

    fn own_pod(&self) -> &PodIdentity {
        self.has_told_pod.set(true);
        &self.pod
    }

    pub fn hostname(&self) -> Word {
        Word::unknown(Origin::OwnPod).derive(self.own_pod().hostname.as_ref())
    }

    /// An item of `command` or `args` after the kubelet has replaced each `$(NAME)`.
    pub fn argument(&self, argument: &Node) -> Word {
        substitute(argument, |name| self.get(name), Undefined::Unknown).0
    }

    /// The same for a script, in which the shell runs each `$(…)` that the kubelet leaves.
    pub fn script(&self, argument: &Node) -> (Word, Vec<Splice>) {
        let is_variable = |name: &str| {
            self.position(name, usize::MAX).is_some()
                || is_name(name) && name.contains(|c: char| c.is_ascii_uppercase())
        };
        substitute(argument, |name| if is_variable(name) { self.get(name) } else { None }, Undefined::Kept)
    }
}

/// A place where the kubelet has changed a text.
pub struct Splice {
    pub written: Range<usize>,
    pub result: Range<usize>,
    pub value: Word,
}

/// What becomes of a reference to a variable that the container does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Undefined {
    Unknown,
    Kept,
}

/// Each `$(NAME)` that the kubelet would look up, with its range. `$$` stands for one `$`, and starts none.
pub fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text.get(at..)?.find('$')?;
            let after = &text[start + 1..];
            at = start + 1 + usize::from(after.starts_with('$'));
            if let Some(inner) = after.strip_prefix('(') {
                let (name, _) = inner.split_once(')')?;
                at += name.len() + 2;
                return Some((start..at, name));
            }
        }
    })
}

fn substitute(
    string: &Node,
    mut value_of: impl FnMut(&str) -> Option<Word>,
    undefined: Undefined,
) -> (Word, Vec<Splice>) {
    let (text, mut done, mut splices) = (string.str(), 0, Vec::new());
    let mut word = Word { written: Excerpt::whole(string), ..Word::default() };
    if !text.contains('$') {
        return (Word { text: text.into(), ..word }, splices);
    }
    for (range, name) in references(text).chain([(text.len()..text.len(), "")]) {
        let mut splice = |written: Range<usize>, value: Word, done: &mut usize| {
            word.text.push_str(&text[*done..written.start]);
            let start = word.text.len();
            word.append(&value);
            *done = written.end;
            splices.push(Splice { written, result: start..word.text.len(), value });
        };
        let gap = done..range.start;
        for (at, _) in text[gap.clone()].match_indices("$$") {
            splice(gap.start + at..gap.start + at + 2, Word::plain("$"), &mut done);
        }
        match if range.is_empty() { None } else { value_of(name) } {
            Some(value) => splice(range, value, &mut done),
            None if range.is_empty() || undefined == Undefined::Kept => {
                splice(range.end..range.end, Word::default(), &mut done);
            }
            None => {
                // An entrypoint may hand `$((2 * 4))` to a shell. That is one value, with no bracket left over.
                let end = range.end + usize::from(name.starts_with('(') && text[range.end..].starts_with(')'));
                splice(range.start..end, Word::open(), &mut done);
            }
        }
    }
    (word, splices)
}
