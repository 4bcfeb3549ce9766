//! Filling parameters into the strings of a template, so that each part of the result knows where it came from.

use std::cell::RefCell;
use std::sync::Arc;

use super::go_template::{self, MissingKeys, Output, TemplateFault};
use crate::apps::objects;
use crate::base::source::{Location, Making, Piece, Pieces, Source};
use crate::input::BuildError;
use crate::k8s::document::Document;
use crate::yaml::Node;

pub struct Renderer<'a> {
    set: &'a Document,
    /// The texts that the results point into.
    texts: RefCell<Vec<Arc<Source>>>,
}

impl<'a> Renderer<'a> {
    pub fn of(set: &'a Document) -> Self {
        Self { set, texts: RefCell::default() }
    }

    pub fn is_go(&self) -> bool {
        self.set.root["spec"]["goTemplate"].is_true()
    }

    pub fn keep(&self, text: Arc<Source>) -> Arc<Source> {
        self.texts.borrow_mut().push(text.clone());
        text
    }

    pub fn into_texts(self) -> Vec<Arc<Source>> {
        self.texts.into_inner()
    }

    /// Only strings and keys are templates. A null in a map is dropped.
    pub fn tree(&self, template: &Node, parameters: &Node) -> Result<Node, BuildError> {
        if parameters.is_empty() {
            return Ok(template.clone());
        }
        if template.str().contains("{{") {
            let text = self.text(template, parameters)?;
            return Ok(Node::from(text.text()).located(if text.text().is_empty() {
                template.value_span()
            } else {
                text.whole()
            }));
        }
        let mut tree = template.clone();
        for item in tree.items_mut() {
            *item = self.tree(item, parameters)?;
        }
        if tree.is_map() {
            tree.entry_list().clear();
        }
        for (key, value) in template.entries() {
            let key = self.tree(&Node::from(key).located(value.key_span()), parameters)?;
            tree.set(key.str(), self.tree(value, parameters)?);
        }
        Ok(tree)
    }

    /// Fills the parameters of the first generator of a matrix into the second. An entry of its `values` that needs another
    /// parameter is left as it is, to be filled in with those of the second.
    pub fn generator(&self, generator: &Node, parameters: &Node) -> Result<Node, BuildError> {
        let mut bare = generator.clone();
        let own_values = bare.get_mut("git").and_then(|git| git.remove("values"));
        let mut filled = self.tree(&bare, parameters)?;
        for (key, value) in own_values.iter().flat_map(Node::entries) {
            let text = self.render(value, parameters, MissingKeys::Fail);
            filled["git"]["values"]
                .set(key, text.map_or_else(|_| value.clone(), |text| Node::from(text.text()).located(text.whole())));
        }
        Ok(filled)
    }

    pub fn text(&self, template: &Node, parameters: &Node) -> Result<Arc<Source>, BuildError> {
        let is_strict =
            self.set.root["spec"]["goTemplateOptions"].items().iter().any(|it| it.str() == "missingkey=error");
        self.render(template, parameters, if is_strict { MissingKeys::Fail } else { MissingKeys::Pass })
    }

    fn render(&self, template: &Node, parameters: &Node, missing: MissingKeys) -> Result<Arc<Source>, BuildError> {
        let written = objects::embedded(template, self.set.headline());
        let output = if self.is_go() {
            go_template::render(written.text(), parameters, missing)
        } else {
            Ok(replace_names(written.text(), parameters))
        };
        let output = output.map_err(|(range, fault)| match fault {
            TemplateFault::Fails(cause) => {
                let help = "until this is mended, Argo CD changes no Application of the set";
                BuildError::certain(written.location(range).traced(), format!("this template fails: {cause}"), help)
            }
            TemplateFault::Unsupported(what) => {
                let help = "write it another way, or check the Applications that Argo CD makes";
                BuildError::unknown(written.location(range).traced(), format!("muster does not have {what}"), help)
            }
        })?;
        let (mut text, mut pieces) = (String::new(), Vec::new());
        for Output { text: part, range, value } in output.into_iter().filter(|output| !output.text.is_empty()) {
            let making = if value.is_some() { Making::Computed } else { Making::Copied };
            let written = value.and_then(Location::of).unwrap_or_else(|| written.location(range));
            pieces.push(Piece { start: text.len(), written, making });
            text.push_str(&part);
        }
        Ok(self.keep(Source::built(self.set.source.path(), text, Pieces(pieces))))
    }
}

/// The form without `goTemplate`. A name that is unknown, or whose value is no string, stays as it is written.
fn replace_names(template: &str, parameters: &Node) -> Vec<Output> {
    let copied = |range: std::ops::Range<usize>| Output { text: template[range.clone()].into(), range, value: None };
    let (mut output, mut copied_to, mut from) = (Vec::new(), 0, 0);
    while let Some(start) = template[from..].find("{{").map(|at| from + at) {
        let Some(end) = template[start + 2..].find("}}").map(|at| start + at + 4) else { break };
        let value = &parameters[template[start + 2..end - 2].trim()];
        if let Some(text) = value.as_str() {
            output.push(copied(copied_to..start));
            output.push(Output { text: text.into(), range: start..end, value: Some(value.value_span()) });
            copied_to = end;
        }
        from = end;
    }
    output.push(copied(copied_to..template.len()));
    output
}
