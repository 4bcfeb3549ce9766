//! The variables of a Kustomization's `postBuild`, and what becomes of objects when only the cluster knows some.

use std::sync::Arc;

use super::{FluxScope, store};
use crate::apps::kind::AppKind;
use crate::apps::{App, AppBuild};
use crate::base::source::{Located, Location, Making, Piece, Pieces, Source};
use crate::input::BuildError;
use crate::input::variables::substitute_as_flux;
use crate::k8s::document::Document;
use crate::yaml::{self, Node, Text};

pub struct PostBuild {
    values: Node,
    /// A ConfigMap or a Secret that may set more, and that muster cannot read.
    unread: Option<Node>,
    /// Whether such an object surely exists on the cluster, so that Flux has variables even if muster knows none.
    has_hidden: bool,
    /// Whether Flux substitutes even with no variable.
    is_always: bool,
}

impl PostBuild {
    pub(super) fn read(scope: &FluxScope, app: &mut App) -> Result<Option<Self>, BuildError> {
        let post_build = &scope.root["spec"]["postBuild"];
        let is_always = post_build["substituteStrategy"].str() == "Always";
        let mut variables = Self { values: Node::empty_map(), unread: None, has_hidden: false, is_always };
        for reference in post_build["substituteFrom"].items() {
            let found = scope.find(reference);
            match found.and_then(|document| store::data(&document.root)) {
                // No finding should quote a Secret.
                Some(data) if reference.kind() == "Secret" => {
                    data.entries().iter().for_each(|(name, value)| variables.values.set(name, value.str()));
                }
                Some(data) => {
                    variables.values.merge(&data);
                    app.recipe.kept.push(found.iter().map(|document| document.source.clone()).collect());
                }
                None => {
                    variables.has_hidden |= found.is_some() || !reference["optional"].is_true();
                    variables.unread = Some(reference.clone());
                }
            }
        }
        variables.values.merge(&post_build["substitute"]);
        let is_name = |name: &str| {
            !name.starts_with(|c: char| c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        for (name, value) in variables.values.entries() {
            let (cause, help) = match value.as_str() {
                None => (
                    format!("the variable `{name}` is {}, and Flux takes only strings", value.type_name()),
                    "put it in quotes",
                ),
                Some(_) if !is_name(name) => {
                    (format!("Flux refuses `{name}` as the name of a variable"), "use letters, digits and `_`")
                }
                Some(_) => continue,
            };
            return Err(BuildError::certain(app.definition.location(value), cause, help));
        }
        Ok((variables.has_hidden || is_always || !variables.values.is_empty()).then_some(variables))
    }

    /// An object that needs a variable which only the cluster may have is withheld.
    pub(super) fn fill(&self, built: &mut AppBuild) -> Result<(), BuildError> {
        let mut values = self.values.clone();
        if self.has_hidden || self.is_always {
            // Flux skips substitution if it has no variable. This one turns it on, and no text can name it.
            values.set("-", "");
        }
        for text in std::mem::take(&mut built.texts) {
            let Some(unread) = &self.unread else {
                built.texts.push(substitute_as_flux(&text, &values).map_err(refusal)?);
                continue;
            };
            for range in yaml::document_ranges(text.text()) {
                let piece = Piece { start: 0, written: text.location(range.clone()), making: Making::Copied };
                let document = Source::built(text.path(), text.text()[range].into(), Pieces(vec![piece]));
                match substitute_as_flux(&document, &values) {
                    Ok(filled) => built.texts.push(filled),
                    Err((place, _)) => {
                        // What still fails once every variable has a value fails on the cluster too.
                        let known =
                            substitute_as_flux(&document, &with_unknowns(&document, &values)).map_err(refusal)?;
                        let (kind, name) = (unread.kind(), unread["name"].str());
                        let cause =
                            format!("only the {kind} `{name}` can set `{}`, and muster cannot read that", place.text());
                        let help = "set it in a ConfigMap of this repo, or give it a default as in `${NAME:=value}`";
                        built.withheld.push((known, BuildError::unknown(place, cause, help)));
                    }
                }
            }
        }
        Ok(())
    }
}

/// kustomize drops the quotes of `"${EPOCHS}"` before Flux fills it in, so the usual advice to add them is no help.
pub(super) fn retyped(object: &Node, text: &Arc<Source>) -> Option<BuildError> {
    fn container_strings<'a>(node: &'a Node, found: &mut Vec<&'a Node>) {
        for container in node["containers"].items().iter().chain(node["initContainers"].items()) {
            found.extend(container["env"].items().iter().map(|entry| &entry["value"]));
            found.extend(container["args"].items().iter().chain(container["command"].items()));
        }
        node.children().for_each(|it| container_strings(it, found));
    }
    let mut strings = Vec::new();
    // The values of a chart may look like a Pod, and still take any type.
    if AppKind::of(object).is_none() {
        container_strings(object, &mut strings);
    }
    strings.into_iter().find_map(|value| {
        let range = value.value_span().range_in(text.whole())?;
        let is_retyped = value.scalar_text().is_some() && value.as_str().is_none();
        let cause = format!("this becomes {} in {}, which needs a string there", value.type_name(), object.title());
        let help = "kustomize drops the quotes around `${NAME}`; set a variable `q: '\"'`, and write `${q}${NAME}${q}`";
        let is_filled = text.makings(range.clone()).any(|making| making == Making::Computed);
        (is_retyped && is_filled).then(|| BuildError::certain(text.location(range), cause, help))
    })
}

fn refusal((place, cause): (Location, String)) -> BuildError {
    let help = "if it is meant for a shell, write `$${NAME}` or `$NAME`; if not, set it under `postBuild`";
    BuildError::certain(place, format!("{cause}, so it applies nothing of this Kustomization"), help)
}

/// Each variable that has no value stands for itself.
fn with_unknowns(text: &Source, values: &Node) -> Node {
    let mut all = values.clone();
    names_in(text.text()).for_each(|name| all.set_default(name, format!("${{{name}}}")));
    all
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let opened = text.split("${").skip(1).map(|rest| rest.trim_start_matches('#'));
    opened.filter_map(|rest| Some(&rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?]))
}

/// Why a definition cannot be built, if its parent left a variable in it for want of a value.
pub fn unknown_variable(parent: &App, definition: &Document) -> Option<BuildError> {
    let built = parent.built.get()?;
    built.withheld.iter().find(|(text, _)| Arc::ptr_eq(text, &definition.source))?;
    let name = Text::from(names_in(definition.source.text()).next()?);
    let cause = format!("it needs the variable `{name}`, which only the cluster has");
    Some(BuildError::unknown(
        definition.location(definition.root["spec"].span()),
        cause,
        "set it in a ConfigMap of this repo",
    ))
}
