//! The env and the arguments of a container, as the kubelet builds them for one Pod.

use std::cell::Cell;
use std::collections::BTreeMap;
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

/// What an env has given out that another Pod of the role may not share.
#[derive(Clone, Copy, Default)]
pub struct Revealed {
    /// Whether it has given out any part of the [`PodIdentity`].
    pub identity: bool,
    /// A bit for the position of each entry of the operator's. Positions that are 64 apart share one.
    entries: u64,
}

impl Revealed {
    pub const IDENTITY: Self = Self { identity: true, entries: 0 };

    fn with_entry(self, position: usize) -> Self {
        Self { entries: self.entries | 1 << (position % 64), ..self }
    }

    pub fn may_have_entry(self, position: usize) -> bool {
        self.entries & 1 << (position % 64) != 0
    }
}

/// The length and the last bytes of a name, which tell most names apart at less cost than their texts.
fn key(name: &str) -> u64 {
    let end = name.as_bytes().last_chunk().map_or(0, |end| u32::from_le_bytes(*end));
    (name.len() as u64) << 32 | u64::from(end)
}

/// One of 128 bits, chosen by a [`key`].
fn bit(key: u64) -> u128 {
    1 << (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 57)
}

pub struct ContainerEnv<'a> {
    pub container: Container<'a>,
    pub pod: PodIdentity,
    /// The items of `env`, and those of `envFrom`.
    pub entries: &'a [Node],
    sources: &'a [Node],
    /// The [`key`], the name and the position of each entry, sorted.
    positions: Vec<(u64, &'a str, usize)>,
    /// The [`bit`] of each name. Rules mostly ask for variables that are not set, and this settles nearly all of those.
    name_bits: u128,
    /// The data of the ConfigMaps that the env refers to, as far as the files have them.
    config_maps: BTreeMap<&'a str, &'a Node>,
    pub revealed: Cell<Revealed>,
}

impl<'a> ContainerEnv<'a> {
    pub fn of(container: Container<'a>, pod: PodIdentity, config_map: &dyn Fn(&str) -> Option<&'a Node>) -> Self {
        let (entries, sources) = (container.env().items(), container.env_from().items());
        let (mut positions, mut config_maps) = (Vec::with_capacity(entries.len()), BTreeMap::new());
        let mut refer_to = |reference: &'a Node| {
            if let Some(name) = reference["name"].as_str()
                && let Some(data) = config_map(name).and_then(|found| found.get("data"))
            {
                config_maps.insert(name, data);
            }
        };
        sources.iter().for_each(|source| refer_to(&source["configMapRef"]));
        let mut name_bits = bit(key(COMPLETION_INDEX));
        for (position, entry) in entries.iter().enumerate() {
            let mut name = "";
            for (field, value) in entry.entries() {
                match field.as_str() {
                    "name" => name = value.str(),
                    "valueFrom" => refer_to(&value["configMapKeyRef"]),
                    _ => {}
                }
            }
            name_bits |= bit(key(name));
            positions.push((key(name), name, position));
        }
        positions.sort_unstable();
        Self { container, pod, entries, sources, positions, name_bits, config_maps, revealed: Cell::default() }
    }

    /// Whether [`Self::get`] gives a value. This reveals nothing of the Pod.
    pub fn has(&self, name: &str) -> bool {
        self.position(name, usize::MAX).is_some() || name == COMPLETION_INDEX || self.in_sources(name).is_some()
    }

    /// It gives `None` if only the image could set the variable.
    pub fn get(&self, name: &str) -> Option<Word> {
        if self.sources.is_empty() && !self.may_have_name(name) {
            return None;
        }
        self.among(usize::MAX, name, &mut { MOST_REFERENCES })
    }

    fn may_have_name(&self, name: &str) -> bool {
        self.name_bits & bit(key(name)) != 0
    }

    /// The position of the last entry of this name in `env`, before the position `end`.
    pub fn position(&self, name: &str, end: usize) -> Option<usize> {
        if !self.may_have_name(name) {
            return None;
        }
        let key = key(name);
        let after = self.positions.partition_point(|it| it.0 < key || it.0 == key && (it.1, it.2) < (name, end));
        let &(own_key, own, position) = self.positions[..after].last()?;
        (own_key == key && own == name).then_some(position)
    }

    /// A value of `env` can refer only to the entries before it.
    fn among(&self, end: usize, name: &str, references_left: &mut usize) -> Option<Word> {
        let mut word = match self.position(name, end) {
            Some(at) => self.of_entry(at, name, references_left),
            None if name == COMPLETION_INDEX => self.field(INDEX_LABEL),
            None => self.in_sources(name)?,
        };
        word.name = name.into();
        Some(word)
    }

    fn of_entry(&self, at: usize, name: &str, references_left: &mut usize) -> Word {
        let entry = &self.entries[at];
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
            self.revealed.set(self.revealed.get().with_entry(at));
        }
        if matches!(name, "VC_TASK_INDEX" | "VK_TASK_INDEX") {
            word.origin = Origin::PodIndex;
        }
        word
    }

    /// Of the sources of `envFrom`, the last that has the key wins.
    fn in_sources(&self, name: &str) -> Option<Word> {
        self.sources.iter().rev().find_map(|source| {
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
        self.revealed.set(Revealed { identity: true, ..self.revealed.get() });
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

/// Each `$(NAME)` that the kubelet would look up, with its range.
pub fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    replaceable(text).filter_map(|(range, name)| Some((range, name?)))
}

/// The range of each `$(NAME)` with that name, and of each `$$`, which stands for one `$`.
fn replaceable(text: &str) -> impl Iterator<Item = (Range<usize>, Option<&str>)> {
    let (mut at, mut may_close) = (0, true);
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'$', text.as_bytes().get(at..)?)?;
            at = start + 1;
            match text.as_bytes().get(at) {
                Some(b'$') => {
                    at += 1;
                    return Some((start..at, None));
                }
                Some(b'(') if may_close => match text[at + 1..].split_once(')') {
                    Some((name, _)) => {
                        at += name.len() + 2;
                        return Some((start..at, Some(name)));
                    }
                    None => may_close = false,
                },
                _ => {}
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
    for (mut written, name) in replaceable(text) {
        let value = match name.map(|name| (name, value_of(name))) {
            None => Word::plain("$"),
            Some((_, Some(value))) => value,
            Some((_, None)) if undefined == Undefined::Kept => continue,
            Some((name, None)) => {
                // An entrypoint may hand `$((2 * 4))` to a shell. That is one value, with no bracket left over.
                written.end += usize::from(name.starts_with('(') && text[written.end..].starts_with(')'));
                Word::open()
            }
        };
        word.text.push_str(&text[done..written.start]);
        let start = word.text.len();
        word.append(&value);
        done = written.end;
        splices.push(Splice { written, result: start..word.text.len(), value });
    }
    word.text = if splices.is_empty() { text.into() } else { word.text + &text[done..] };
    (word, splices)
}
