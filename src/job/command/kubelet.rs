//! The env and the arguments of a container, as the kubelet builds them for one Pod.

use std::collections::HashMap;
use std::ops::Range;

use super::Surroundings;
use super::word::{Excerpt, Origin, Word};
use crate::k8s::batch::INDEX_LABEL;
use crate::k8s::pod::Container;
use crate::yaml::{Node, Text};

/// The Job controller adds this variable to the Pods of an Indexed Job, so no template shows it.
pub const COMPLETION_INDEX: &str = "JOB_COMPLETION_INDEX";
const LONGEST_SEARCH: usize = 64;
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

pub struct Env<'a> {
    pub container: Container<'a>,
    pub pod: PodIdentity,
    /// The positions in `env` of each name, if that list is too long to search.
    positions: Option<HashMap<&'a str, Vec<usize>>>,
    /// The data of the ConfigMaps that the env refers to, as far as the files have them.
    config_maps: HashMap<&'a str, &'a Node>,
}

impl<'a> Env<'a> {
    pub fn of(container: Container<'a>, around: &Surroundings<'a, '_>) -> Self {
        let entries = container.env().items();
        let positions = (entries.len() > LONGEST_SEARCH).then(|| {
            let mut positions = HashMap::<_, Vec<_>>::new();
            for (at, entry) in entries.iter().enumerate() {
                positions.entry(entry["name"].str()).or_default().push(at);
            }
            positions
        });
        let whole = container.env_from().items().iter().map(|source| &source["configMapRef"]);
        let keys = entries.iter().map(|entry| &entry["valueFrom"]["configMapKeyRef"]);
        let names = whole.chain(keys).filter_map(|reference| reference["name"].as_str());
        let config_maps = names.filter_map(|name| Some((name, (around.config_map)(name)?.get("data")?))).collect();
        Self { container, pod: around.pod.clone(), positions, config_maps }
    }

    /// It gives `None` if only the image could set the variable.
    pub fn get(&self, name: &str) -> Option<Word> {
        self.among(self.container.env().items(), name, &mut { MOST_REFERENCES })
    }

    /// The position of the last entry of this name among the first `entries` of `env`.
    pub fn position(&self, entries: &[Node], name: &str) -> Option<usize> {
        let Some(positions) = &self.positions else {
            return entries.iter().rposition(|entry| entry["name"].str() == name);
        };
        let own = positions.get(name)?;
        own[..own.partition_point(|&at| at < entries.len())].last().copied()
    }

    /// A value of `env` can refer only to the entries before it.
    fn among(&self, entries: &[Node], name: &str, references_left: &mut usize) -> Option<Word> {
        let Some(at) = self.position(entries, name) else {
            let word = if name == COMPLETION_INDEX { self.field(INDEX_LABEL) } else { self.in_sources(name)? };
            return Some(Word { name: name.into(), ..word });
        };
        let (entry, earlier) = (&entries[at], &entries[..at]);
        let mut word = if entry["valueFrom"].exists() {
            Word { written: Excerpt::whole(&entry["name"]), ..self.value_from(&entry["valueFrom"]) }
        } else {
            let value_of = |name: &str| {
                *references_left = references_left.checked_sub(1)?;
                self.among(earlier, name, references_left)
            };
            substitute(&entry["value"], value_of, Undefined::Unknown).0
        };
        word.injected |= !entry["name"].is_written();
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
        value.map_or_else(|| self.field(source["fieldRef"]["fieldPath"].str()), Word::plain)
    }

    fn field(&self, path: &str) -> Word {
        let pod = &self.pod;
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

    pub fn hostname(&self) -> Word {
        Word::unknown(Origin::OwnPod).derive(self.pod.hostname.as_ref())
    }

    /// An item of `command` or `args` after the kubelet has replaced each `$(NAME)`.
    pub fn argument(&self, argument: &Node) -> Word {
        substitute(argument, |name| self.get(name), Undefined::Unknown).0
    }

    /// The same for an item that a shell will read, and so will run what the kubelet leaves.
    pub fn script(&self, argument: &Node) -> (Word, Vec<Splice>) {
        let is_variable = |name: &str| {
            self.position(self.container.env().items(), name).is_some()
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
                splice(range.start..end, Word::unknown(Origin::Other), &mut done);
            }
        }
    }
    (word, splices)
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(is_name_character)
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether operators and schedulers use this name to tell a Pod its place in a job. No image can know such a value.
pub fn is_wiring(name: &str) -> bool {
    const NAMES: [&str; 9] = [
        "RANK",
        "NODE_RANK",
        "GROUP_RANK",
        "LOCAL_RANK",
        "WORLD_SIZE",
        "NNODES",
        "MASTER_ADDR",
        "MASTER_PORT",
        "MPI_HOST",
    ];
    NAMES.contains(&name) || ["PET_", "VC_", "VK_", "SLURM_", "OMPI_COMM_WORLD_"].iter().any(|it| name.starts_with(it))
}
