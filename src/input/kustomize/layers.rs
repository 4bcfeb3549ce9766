//! The resource, patches and kustomizations that went into one built object, in the order of their turns.

use std::collections::HashMap;

use super::graph::{InputContent, KustomizeInput, Kustomization, InputRole};
use crate::base::source::Span;
use crate::input::built::shared_scalars;
use crate::yaml::{self, Node};

#[derive(Clone)]
pub enum Layer<'a> {
    /// The object as a file has it, or a strategic merge patch.
    Merge(Node),
    /// A list of JSON patch operations.
    Operations(Node),
    /// An entry of `configMapGenerator` or `secretGenerator`, and the kustomization that has it.
    Generator(&'a Node, &'a Kustomization),
    /// The fields of a kustomization that change every object, such as `images` and `namespace`.
    Fields(&'a Node),
}

/// One way in which an object may have come about.
#[derive(Clone)]
pub struct Lineage<'a> {
    pub layers: Vec<Layer<'a>>,
    /// Each name that the object has had, the newest last. A patch may use any of them.
    names: Vec<String>,
    likeness: usize,
}

/// The lineages that have been worked out for one object, so that a base which many include is searched once.
type Known<'a> = HashMap<*const Kustomization, Option<Lineage<'a>>>;

pub fn of<'a>(object: &Node, kustomization: &'a Kustomization) -> Option<Lineage<'a>> {
    search(object, kustomization, &mut Known::new())
}

fn search<'a>(object: &Node, kustomization: &'a Kustomization, known: &mut Known<'a>) -> Option<Lineage<'a>> {
    if let Some(lineage) = known.get(&std::ptr::from_ref(kustomization)) {
        return lineage.clone();
    }
    let mut candidates = generated(object, kustomization);
    for input in kustomization.inputs.iter().filter(|input| matches!(input.role, InputRole::Resource | InputRole::Component)) {
        match &input.content {
            InputContent::Kustomization(inner) => candidates.extend(search(object, inner, known)),
            _ => candidates.extend(written(object, input)),
        }
    }
    let rank = |lineage: &Lineage| {
        let name = lineage.names.last().map_or("", String::as_str);
        (object.name().contains(name).then_some(name.len()), lineage.likeness)
    };
    let mut best = candidates.into_iter().max_by_key(rank);
    if let Some(lineage) = &mut best {
        lineage.pass_through(kustomization, object);
    }
    known.insert(kustomization, best.clone());
    best
}

fn written<'a>(object: &Node, input: &KustomizeInput) -> Vec<Lineage<'a>> {
    let objects = input.documents().iter().cloned();
    let objects =
        objects.flat_map(|root| if root["items"].is_list() { root["items"].items().to_vec() } else { vec![root] });
    let lineage = |root: Node| Lineage {
        names: vec![root.name().into()],
        likeness: shared_scalars(object, &root),
        layers: vec![Layer::Merge(root)],
    };
    objects.filter(|root| root.kind() == object.kind()).map(lineage).collect()
}

fn generated<'a>(object: &Node, kustomization: &'a Kustomization) -> Vec<Lineage<'a>> {
    let creates = |entry: &&Node| matches!(entry["behavior"].str(), "" | "create");
    let lineage = |entry: &'a Node| Lineage {
        layers: vec![Layer::Generator(entry, kustomization)],
        names: vec![entry["name"].str().into()],
        likeness: 0,
    };
    generators(object, kustomization).iter().filter(creates).map(lineage).collect()
}

fn generators<'a>(object: &Node, kustomization: &'a Kustomization) -> &'a [Node] {
    match object.kind() {
        "ConfigMap" => kustomization.root["configMapGenerator"].items(),
        "Secret" => kustomization.root["secretGenerator"].items(),
        _ => &[],
    }
}

impl<'a> Lineage<'a> {
    fn pass_through(&mut self, kustomization: &'a Kustomization, object: &Node) {
        let root = &kustomization.root;
        for input in kustomization.inputs.iter().filter(|input| input.role == InputRole::Component) {
            if let InputContent::Kustomization(component) = &input.content {
                self.pass_through(component, object);
            }
        }
        let overrides = generators(object, kustomization).iter().filter(|entry| entry["behavior"].exists());
        let overrides: Vec<_> = overrides.filter(|entry| self.had_name(entry["name"].str())).collect();
        self.layers.extend(overrides.into_iter().map(|entry| Layer::Generator(entry, kustomization)));
        for (entry, patch) in patches(kustomization) {
            if self.is_target(entry, &patch, object) {
                self.layers.push(if patch.is_list() { Layer::Operations(patch) } else { Layer::Merge(patch) });
            }
        }
        self.layers.push(Layer::Fields(root));
        let name = self.names.last().map_or("", String::as_str);
        self.names.push([root["namePrefix"].str(), name, root["nameSuffix"].str()].concat());
    }

    fn had_name(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// Selectors are not looked at. A patch that was for another object seldom holds this one's value at the same path.
    fn is_target(&self, entry: &Node, patch: &Node, object: &Node) -> bool {
        let Some(target) = entry.get("target") else {
            return patch.kind() == object.kind() && self.had_name(patch.name());
        };
        let matches = |field: &str, text: &str| {
            let pattern = target[field].str();
            pattern.is_empty() || regex::Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|whole| whole.is_match(text))
        };
        matches("kind", object.kind()) && self.names.iter().any(|name| matches("name", name))
    }
}

/// Each patch of a kustomization, with the entry that names or holds it.
fn patches(kustomization: &Kustomization) -> Vec<(&Node, Node)> {
    let fields = ["patchesStrategicMerge", "patches", "patchesJson6902"];
    let of_entry = |entry| {
        let entry: &Node = entry;
        let text = if entry.is_map() { entry["path"].or(&entry["patch"]) } else { entry };
        let file = kustomization.inputs.iter().find(|input| input.entry.value_span() == text.value_span());
        let patches = match file {
            Some(input) => input.documents().to_vec(),
            None => written_in_place(text),
        };
        patches.into_iter().map(move |patch| (entry, patch))
    };
    fields.into_iter().flat_map(|field| kustomization.root[field].items()).flat_map(of_entry).collect()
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
