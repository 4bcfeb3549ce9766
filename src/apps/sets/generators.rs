//! The generators of an ApplicationSet, which give the parameters of each Application.

use std::collections::HashMap;
use std::sync::Arc;

use super::go_template::{as_json, printed};
use super::render::Renderer;
use crate::apps::objects;
use crate::apps::reading::AppReader;
use crate::base::limits;
use crate::base::source::Source;
use crate::cluster::selector::selects;
use crate::input::BuildError;
use crate::input::template::lay_over;
use crate::k8s::document::Document;
use crate::yaml::{self, Node};

#[derive(Clone)]
pub struct Parameters {
    /// A tree under `goTemplate`, and otherwise strings by dotted keys.
    pub values: Node,
    /// The files that they were read from.
    pub files: Vec<Arc<Source>>,
}

pub struct Generators<'a, 'r> {
    pub set: &'a Document,
    pub renderer: &'a Renderer<'a>,
    pub reading: &'a mut AppReader<'r>,
    /// Every file that has been read.
    pub files: Vec<Arc<Source>>,
}

pub type Generated = Result<Vec<Parameters>, BuildError>;

impl Generators<'_, '_> {
    pub fn parameters(&mut self, generator: &Node, depth: usize) -> Generated {
        let mut all = Vec::new();
        for (name, options) in generator.entries().iter().filter(|(name, _)| name != "selector") {
            all.extend(match name.as_str() {
                "matrix" | "merge" if depth > 1 => {
                    Err(self.fault(options, "Argo CD nests generators only one level deep"))
                }
                "list" => self.list(options),
                "git" => self.git(options),
                "matrix" => self.matrix(options, depth),
                "merge" => self.merge(options, depth),
                _ => {
                    let cause = format!("only Argo CD knows what the `{name}` generator gives");
                    let help = "muster reads the list, git, matrix and merge generators";
                    Err(BuildError::unknown(self.set.location(options), cause, help))
                }
            }?);
        }
        if let Some(selector) = generator["selector"].non_empty() {
            all.retain(|parameters| selects(selector, &flattened(&parameters.values)));
        }
        Ok(all)
    }

    pub(super) fn fault(&self, at: &Node, cause: impl Into<String>) -> BuildError {
        BuildError::certain(
            self.set.location(at),
            cause,
            "until this is mended, Argo CD changes no Application of the set",
        )
    }

    fn list(&mut self, options: &Node) -> Generated {
        let mut all = Vec::new();
        for element in options["elements"].items() {
            let mut values = as_json(element);
            if !self.renderer.is_go() {
                let inner = element["values"].entries();
                let outer = element.entries().iter().filter(|(key, value)| key != "values" || !value.is_map());
                if let Some((key, value)) = outer.chain(inner).find(|(_, value)| value.as_str().is_none()) {
                    let cause =
                        format!("`{key}` is {}, and without `goTemplate` it has to be a string", value.type_name());
                    return Err(BuildError { help: "put it in quotes".into(), ..self.fault(value, cause) });
                }
                values = flattened(element);
            }
            all.push(Parameters { values, files: Vec::new() });
        }
        if let Some(written) = options["elementsYaml"].non_empty() {
            let text = self.renderer.keep(objects::embedded(written, self.set.headline()));
            let elements = objects::documents(&text)?.into_iter().next().unwrap_or_default();
            if elements.exists() && !elements.is_list() {
                return Err(self.fault(written, format!("this gives {}, and has to give a list", elements.type_name())));
            }
            all.extend(
                elements.items().iter().map(|element| Parameters { values: as_json(element), files: Vec::new() }),
            );
        }
        Ok(all)
    }

    /// The second generator may use the parameters of the first.
    fn matrix(&mut self, options: &Node, depth: usize) -> Generated {
        let [first, second] = options["generators"].items() else {
            return Err(self.fault(options, "a matrix takes exactly two generators"));
        };
        let mut all = Vec::new();
        for outer in self.parameters(first, depth + 1)? {
            let filled = self.renderer.generator(second, &outer.values)?;
            for mut inner in self.parameters(&filled, depth + 1)? {
                let differs = |(key, value): &&(yaml::Text, Node)| {
                    inner.values.get(key).is_some_and(|it| printed(it) != printed(value))
                };
                if !self.renderer.is_go()
                    && let Some((key, _)) = outer.values.entries().iter().find(differs)
                {
                    return Err(self.fault(options, format!("both generators give `{key}`, with different values")));
                }
                lay_over(&mut inner.values, &outer.values);
                if !self.renderer.is_go() {
                    inner.values.entries_mut().for_each(|(_, value)| *value = as_string(value));
                }
                inner.files.extend_from_slice(&outer.files);
                all.push(inner);
            }
            if all.len() > limits::APPS {
                let cause = format!("this gives more than {} apps, which is muster's limit", limits::APPS);
                return Err(BuildError::unknown(self.set.location(options), cause, "split the set"));
            }
        }
        Ok(all)
    }

    /// Later generators only change the entries of the first.
    fn merge(&mut self, options: &Node, depth: usize) -> Generated {
        let ([first, later @ ..], keys @ [_, ..]) = (options["generators"].items(), options["mergeKeys"].items())
        else {
            return Err(self.fault(options, "a merge needs `mergeKeys`, and two generators or more"));
        };
        if later.is_empty() {
            return Err(self.fault(options, "a merge needs two generators or more"));
        }
        let positions = |all: &[Parameters], this: &Self| {
            let mut positions = HashMap::new();
            for (at, parameters) in all.iter().enumerate() {
                let mut key = String::new();
                yaml::write_flow(&Node::from_items(keys.iter().map(|key| &parameters.values[key.str()])), &mut key);
                if positions.insert(key.clone(), at).is_some() {
                    return Err(this
                        .fault(&options["mergeKeys"], format!("one generator gives two entries with the keys {key}")));
                }
            }
            Ok(positions)
        };
        let mut all = self.parameters(first, depth + 1)?;
        let own = positions(&all, self)?;
        for generator in later {
            let overrides = self.parameters(generator, depth + 1)?;
            for (key, from) in positions(&overrides, self)? {
                if let Some(&at) = own.get(&key) {
                    lay_over(&mut all[at].values, &overrides[from].values);
                    all[at].files.extend_from_slice(&overrides[from].files);
                }
            }
        }
        Ok(all)
    }
}

fn as_string(value: &Node) -> Node {
    Node::from(printed(value)).located(value)
}

/// Each scalar as a string, under its keys and positions joined by dots.
pub fn flattened(tree: &Node) -> Node {
    fn add(prefix: &str, node: &Node, flat: &mut Vec<(yaml::Text, Node)>) {
        let entries = node.entries().iter().map(|(key, value)| (key.to_string(), value));
        for (key, value) in entries.chain(node.items().iter().enumerate().map(|(at, item)| (at.to_string(), item))) {
            if value.is_map() || value.is_list() {
                add(&format!("{prefix}{key}."), value, flat);
            } else {
                flat.push((format!("{prefix}{key}").into(), as_string(value)));
            }
        }
    }
    let mut flat = Vec::new();
    add("", tree, &mut flat);
    Node::from_entry_list(flat)
}
