//! The resource, patches and kustomizations that went into one built object, in the order in which they apply.

use std::collections::{BTreeMap, HashMap};
use std::slice;
use std::sync::Arc;

use regex::Regex;

use super::graph::{InputContent, InputRole, Kustomization};
use crate::base::source::Span;
use crate::input::built::shared_scalars;
use crate::yaml::{self, Node, Text};

pub enum Layer<'a> {
    /// The object as a file has it, or a strategic merge patch.
    Merge(&'a Node),
    /// A list of JSON patch operations.
    Operations(&'a Node),
    /// An entry of `configMapGenerator` or `secretGenerator`, and the kustomization that has it.
    Generator(&'a Node, &'a Kustomization),
    /// The fields of a kustomization that change every object, such as `images` and `namespace`.
    Fields(&'a Node),
}

const GENERATORS: [(&str, &str); 2] = [("ConfigMap", "configMapGenerator"), ("Secret", "secretGenerator")];

/// Every object that goes into a build, by its kind and by its name after all prefixes and suffixes.
#[derive(Debug, Default)]
pub struct Ancestry(HashMap<Text, HashMap<String, Vec<Ancestor>>>);

/// An object as a file or a generator gives it.
#[derive(Debug)]
struct Ancestor {
    written: Node,
    /// The kustomization that has `written` as an entry of a generator.
    generated_by: Option<Arc<Kustomization>>,
    /// The first pass that it goes through, which leads to the later ones.
    pass: Arc<Pass>,
    /// Its position in the order of reading.
    position: usize,
}

/// What one kustomization or component does to the objects that reach it.
#[derive(Debug)]
struct Pass {
    kustomization: Arc<Kustomization>,
    patches: Vec<TargetedPatch>,
    next: Option<Arc<Pass>>,
}

#[derive(Debug)]
struct TargetedPatch {
    body: Node,
    kind: NamePattern,
    name: NamePattern,
}

#[derive(Debug)]
enum NamePattern {
    Any,
    Exactly(Text),
    /// An invalid pattern is `None`, and matches nothing.
    Matching(Option<Regex>),
}

impl Ancestry {
    pub fn of(kustomization: &Arc<Kustomization>) -> Self {
        let mut ancestry = Self::default();
        ancestry.gather(kustomization, &Pass::of(kustomization, None), &mut 0);
        ancestry
    }

    /// The layers of the likeliest ancestor.
    pub fn layers(&self, object: &Node) -> Option<Vec<Layer<'_>>> {
        let (by_name, name) = (self.0.get(object.kind())?, object.name());
        let without_hash = || by_name.get(name.rsplit_once('-')?.0);
        let candidates: Vec<_> = match by_name.get(name).or_else(without_hash) {
            Some(namesakes) => namesakes.iter().collect(),
            // A patch or a replacement has renamed it.
            None => by_name.values().flatten().collect(),
        };
        let likeness = |ancestor: &&Ancestor| {
            let kept_of_name = name.contains(ancestor.name()).then_some(ancestor.name().len());
            (kept_of_name, shared_scalars(object, &ancestor.written), ancestor.position)
        };
        Some(candidates.into_iter().max_by_key(likeness)?.layers(object.kind()))
    }

    fn gather(&mut self, kustomization: &Arc<Kustomization>, pass: &Arc<Pass>, count: &mut usize) {
        let add = |all: &mut Self, kind: &str, written: &Node, generated_by, count: &mut usize| {
            *count += 1;
            let ancestor = Ancestor { written: written.clone(), generated_by, pass: pass.clone(), position: *count };
            let name = ancestor.passes().fold(ancestor.name().to_owned(), |name, pass| pass.renamed(&name));
            all.0.entry(kind.into()).or_default().entry(name).or_default().push(ancestor);
        };
        for (kind, field) in GENERATORS {
            let creates = |entry: &&Node| matches!(entry["behavior"].str(), "" | "create");
            for entry in kustomization.root[field].items().iter().filter(creates) {
                add(self, kind, entry, Some(kustomization.clone()), count);
            }
        }
        for input in &kustomization.inputs {
            match (&input.content, input.role) {
                (InputContent::Kustomization(base), InputRole::Resource) => {
                    self.gather(base, &Pass::of(base, Some(pass.clone())), count);
                }
                (InputContent::Kustomization(component), InputRole::Component) => self.gather(component, pass, count),
                (_, InputRole::Resource) => {
                    for root in input.documents() {
                        let objects =
                            if root["items"].is_list() { root["items"].items() } else { slice::from_ref(root) };
                        objects.iter().for_each(|object| add(self, object.kind(), object, None, count));
                    }
                }
                _ => {}
            }
        }
    }
}

impl Ancestor {
    fn name(&self) -> &str {
        if self.generated_by.is_some() { self.written["name"].str() } else { self.written.name() }
    }

    fn passes(&self) -> impl Iterator<Item = &Pass> {
        std::iter::successors(Some(&*self.pass), |pass| pass.next.as_deref())
    }

    fn layers(&self, kind: &str) -> Vec<Layer<'_>> {
        let first = match &self.generated_by {
            Some(kustomization) => Layer::Generator(&self.written, kustomization),
            None => Layer::Merge(&self.written),
        };
        // A patch may use any name that the object has had.
        let (mut layers, mut names) = (vec![first], vec![self.name().to_owned()]);
        for pass in self.passes() {
            let root = &pass.kustomization.root;
            let generators =
                GENERATORS.iter().filter(|(own, _)| *own == kind).flat_map(|(_, field)| root[*field].items());
            let overrides =
                |entry: &&Node| entry["behavior"].exists() && names.iter().any(|it| it == entry["name"].str());
            layers.extend(generators.filter(overrides).map(|entry| Layer::Generator(entry, &pass.kustomization)));
            for TargetedPatch { body, kind: of_kind, name } in &pass.patches {
                if of_kind.matches(kind) && names.iter().any(|own| name.matches(own)) {
                    layers.push(if body.is_list() { Layer::Operations(body) } else { Layer::Merge(body) });
                }
            }
            layers.push(Layer::Fields(root));
            names.push(pass.renamed(names.last().map_or("", String::as_str)));
        }
        layers
    }
}

impl Pass {
    /// Returns the first of the passes of a kustomization, since its components come before its own fields.
    fn of(kustomization: &Arc<Kustomization>, next: Option<Arc<Self>>) -> Arc<Self> {
        let patches = patches(kustomization).into_iter().map(|(entry, body)| TargetedPatch::new(entry, body)).collect();
        let own = Arc::new(Self { kustomization: kustomization.clone(), patches, next });
        kustomization.inputs.iter().rev().fold(own, |later, input| match (&input.content, input.role) {
            (InputContent::Kustomization(component), InputRole::Component) => Self::of(component, Some(later)),
            _ => later,
        })
    }

    fn renamed(&self, name: &str) -> String {
        let root = &self.kustomization.root;
        [root["namePrefix"].str(), name, root["nameSuffix"].str()].concat()
    }
}

impl TargetedPatch {
    /// Selectors are not looked at. A patch that was for another object seldom holds this one's value at the same path.
    fn new(entry: &Node, body: Node) -> Self {
        let [kind, name] = match entry.get("target") {
            Some(target) => ["kind", "name"].map(|field| NamePattern::new(target[field].str())),
            None => [body.kind(), body.name()].map(|text| NamePattern::Exactly(text.into())),
        };
        Self { body, kind, name }
    }
}

impl NamePattern {
    fn new(pattern: &str) -> Self {
        match pattern {
            "" => Self::Any,
            _ if pattern.chars().all(|c| c.is_alphanumeric() || c == '-') => Self::Exactly(pattern.into()),
            _ => Self::Matching(Regex::new(&format!("^(?:{pattern})$")).ok()),
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exactly(own) => own == text,
            Self::Matching(regex) => regex.as_ref().is_some_and(|whole| whole.is_match(text)),
        }
    }
}

/// Each patch of a kustomization, with the entry that names or holds it.
fn patches(kustomization: &Kustomization) -> Vec<(&Node, Node)> {
    let files: BTreeMap<_, _> = kustomization.inputs.iter().map(|input| (input.entry.value_span(), input)).collect();
    let mut all = Vec::new();
    for field in ["patchesStrategicMerge", "patches", "patchesJson6902"] {
        for entry in kustomization.root[field].items() {
            let text = if entry.is_map() { entry["path"].or(&entry["patch"]) } else { entry };
            let bodies = match files.get(&text.value_span()) {
                Some(input) => input.documents().to_vec(),
                None => written_in_place(text),
            };
            all.extend(bodies.into_iter().map(|body| (entry, body)));
        }
    }
    all
}

/// The entry of the patch that a complaint of kustomize's is about, going by its target's name or a path in it.
pub fn patch_named_in(kustomization: &Kustomization, complaint: &str) -> Option<Span> {
    let is_named = |text: &&Node| !text.str().is_empty() && complaint.contains(text.str());
    patches(kustomization).iter().find_map(|(_, patch)| {
        let mut names = patch.items().iter().map(|operation| &operation["path"]).chain([&patch["metadata"]["name"]]);
        names.find(is_named).map(Node::value_span)
    })
}

/// The lines of a block scalar are YAML as they stand in the file, so its values get their own places.
fn written_in_place(text: &Node) -> Vec<Node> {
    let Some(source) = text.value_span().source() else { return Vec::new() };
    let Some(range) = text.value_span().range_in(source.whole()) else { return Vec::new() };
    let first_line = source.line_range(source.position(range.start).line);
    let raw = &source.text()[range.clone()];
    let inner = match raw.chars().next() {
        Some('|' | '>') => first_line.end.min(range.end)..range.end,
        Some('\'') => range.start + 1..range.end - 1,
        _ => first_line.start..range.end,
    };
    yaml::parse_part(&source, inner).into_iter().flatten().map(|parsed| parsed.root).collect()
}
