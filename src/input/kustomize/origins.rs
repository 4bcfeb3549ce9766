//! Which patch, kustomization or base set a value of a built object.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Kustomization;
use super::layers::{Ancestry, Layer};
use crate::base::source::{Location, Origins, Source};
use crate::input::built::{Documents, Mark, counterpart, is_same_scalar, shared_scalars};
use crate::yaml::{Node, Step};

#[derive(Debug)]
pub struct Overlay {
    kustomization: Arc<Kustomization>,
    documents: Documents,
    /// It is made for the first finding.
    ancestry: OnceLock<Ancestry>,
}

impl Overlay {
    pub fn new(kustomization: Arc<Kustomization>) -> Self {
        Self { kustomization, documents: Documents::default(), ancestry: OnceLock::new() }
    }
}

impl Origins for Overlay {
    fn origin(&self, built: &Source, range: Range<usize>) -> Location {
        let line = self.documents.mark(built, range).and_then(|mark| {
            let layers = self.ancestry.get_or_init(|| Ancestry::of(&self.kustomization)).layers(mark.object)?;
            if mark.node.scalar_text().is_some() { of_scalar(&mark, &layers) } else { of_collection(&mark, &layers) }
        });
        line.unwrap_or_else(|| self.kustomization.source.clone().into())
    }
}

/// The last layer to set a value is the one to edit. A patch repeats a name only to find its object or item.
fn of_scalar(mark: &Mark, layers: &[Layer]) -> Option<Location> {
    // A prefix or a suffix also goes into the names of generated objects, and into every reference to them.
    let affixes = layers.iter().flat_map(|layer| match layer {
        Layer::Fields(root) => vec![&root["namePrefix"], &root["nameSuffix"]],
        _ => Vec::new(),
    });
    let mut culprits = affixes.filter(|affix| has_bad_character(affix.str()) && mark.node.str().contains(affix.str()));
    if let Some(affix) = culprits.next()
        && mark.key().to_lowercase().ends_with("name")
    {
        return Location::of(affix.value_span());
    }
    let mut setters = layers.iter().filter_map(|layer| match layer {
        Layer::Fields(root) => set_by_field(mark, root).and_then(|field| Location::of(field.value_span())),
        Layer::Generator(entry, kustomization) => set_by_generator(mark, entry, kustomization),
        _ => versions(mark, layer)
            .into_iter()
            .rfind(|written| is_same_scalar(mark.node, written))
            .and_then(|it| mark.place_in(it)),
    });
    let identifies = matches!(mark.key(), "name" | "kind" | "apiVersion");
    let setter = if identifies { setters.next() } else { setters.next_back() };
    // A prefix or a generator's hash has changed the value, and its first form is what a person wrote.
    let first_form = || {
        let mut forms = layers.iter().flat_map(|layer| versions(mark, layer));
        mark.place_in(forms.find(|written| !written.str().is_empty() && mark.node.str().contains(written.str()))?)
    };
    setter.or_else(first_form)
}

/// A map or a list belongs to the layer that gave most of it, and to the earliest of equals.
fn of_collection(mark: &Mark, layers: &[Layer]) -> Option<Location> {
    let all = layers.iter().flat_map(|layer| versions(mark, layer));
    let main = all.rev().max_by_key(|written| shared_scalars(mark.node, written));
    let generator =
        || layers.iter().find_map(|layer| if let Layer::Generator(entry, _) = layer { Some(*entry) } else { None });
    mark.place_in(main.or_else(generator)?)
}

/// What a layer has at the marked path.
fn versions<'a>(mark: &Mark, layer: &'a Layer) -> Vec<&'a Node> {
    match layer {
        Layer::Merge(root) => follow(mark, 0, root).into_iter().collect(),
        Layer::Operations(list) => {
            let value =
                |operation: &'a Node| follow(mark, pointer_length(operation["path"].str(), mark)?, &operation["value"]);
            list.items().iter().filter_map(value).collect()
        }
        Layer::Generator(..) | Layer::Fields(_) => Vec::new(),
    }
}

/// Follows the marked path into `written`, which stands for the value `depth` steps below the object.
fn follow<'a>(mark: &Mark, depth: usize, written: &'a Node) -> Option<&'a Node> {
    let mut steps = mark.path.iter().enumerate().skip(depth);
    let found = steps.try_fold(written, |written, (at, step)| match step {
        Step::Key(key) => written.get(key),
        Step::Index(index) => Some(counterpart(mark.object.at(&mark.path[..=at]), *index, written)),
    });
    found.filter(|node| node.is_written())
}

/// How many steps a JSON pointer has, if it leads towards the mark.
fn pointer_length(pointer: &str, mark: &Mark) -> Option<usize> {
    let parts: Vec<_> = pointer.split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~")).collect();
    let agrees = |(part, step): (&String, &Step)| match step {
        Step::Key(key) => key == part,
        Step::Index(index) => part == "-" || part.parse() == Ok(*index),
    };
    (parts.len() <= mark.path.len() && parts.iter().zip(&mark.path).all(agrees)).then_some(parts.len())
}

/// The field of a kustomization that gave the marked value.
fn set_by_field<'a>(mark: &Mark, root: &'a Node) -> Option<&'a Node> {
    let is_same = |written: &&Node| is_same_scalar(mark.node, written);
    let is_part = |written: &&Node| written.scalar_text().is_some_and(|text| mark.node.str().contains(text.as_str()));
    let keys: Vec<_> = mark.keys().collect();
    match keys[..] {
        ["metadata", "namespace"] => Some(&root["namespace"]).filter(is_same),
        // The name is the sum of several parts, and its longest is the likeliest to be at fault.
        ["metadata", "name"] => {
            let affixes = [&root["namePrefix"], &root["nameSuffix"]].into_iter().filter(is_part);
            affixes.into_iter().find(|affix| is_at_fault(affix.str(), mark.node.str()))
        }
        [.., "image"] => {
            let fields =
                root["images"].items().iter().flat_map(|image| [&image["digest"], &image["newTag"], &image["newName"]]);
            fields.into_iter().find(is_part)
        }
        [.., "replicas"] => {
            let own = root["replicas"].items().iter().filter(|entry| mark.object.name().contains(entry["name"].str()));
            own.map(|entry| &entry["count"]).find(is_same)
        }
        [.., "labels" | "matchLabels" | "selector", key] => {
            let maps = root["labels"].items().iter().map(|entry| &entry["pairs"]).chain([&root["commonLabels"]]);
            maps.map(|labels| &labels[key]).find(is_same)
        }
        [.., "annotations", key] => Some(&root["commonAnnotations"][key]).filter(is_same),
        _ => None,
    }
}

fn has_bad_character(affix: &str) -> bool {
    !affix.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// Whether a prefix or a suffix is the likely cause of a bad name, by how it starts or by its share of a long one.
fn is_at_fault(affix: &str, name: &str) -> bool {
    let starts_badly = name.starts_with(affix) && !affix.starts_with(|c: char| c.is_ascii_lowercase());
    starts_badly || affix.len() * 2 > name.len() && name.len() > 40
}

/// The literal, the file or the line of an env file that gave the marked key.
fn set_by_generator(mark: &Mark, entry: &Node, kustomization: &Kustomization) -> Option<Location> {
    let keys: Vec<_> = mark.keys().collect();
    let key = match keys[..] {
        ["data" | "binaryData", key] => key,
        ["metadata", "labels" | "annotations", key] => return mark.place_in(entry["options"][keys[1]].get(key)?),
        _ => return Location::of(entry["name"].value_span()),
    };
    let gives_key = |text: &str| text.split('=').next().and_then(|name| name.rsplit('/').next()) == Some(key);
    let mut listed = entry["literals"].items().iter().chain(entry["files"].items());
    let in_env_file = || {
        let mut files = kustomization.inputs.iter().filter(|input| entry["envs"].items().contains(&input.entry));
        files.find_map(|input| {
            let source = input.source()?;
            Some(source.location(source.line_range(source.text().lines().position(gives_key)? + 1)))
        })
    };
    let in_file = |item: &Node| {
        let file = kustomization.inputs.iter().find(|input| input.entry == *item)?.source()?;
        mark.part_in(file.whole())
    };
    let item = listed.find(|item| gives_key(item.str()));
    item.and_then(|item| Location::of(in_file(item).unwrap_or(item.value_span()))).or_else(in_env_file)
}
