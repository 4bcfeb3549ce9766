//! The placeholders that are still in an object when it is about to be delivered.

use super::field::Field;
use super::scan::{self, Form};
use super::{SUBSTITUTE_KEY, lacks_value};
use crate::base::source::Location;
use crate::yaml::{Node, Text};

/// The place of each `$NAME` and `${NAME}` that nothing on the cluster will fill in. If it is not `known` which
/// fields the object's operator reads as programs, only an image counts.
pub fn leftovers(object: &Node, known: bool) -> Vec<Location> {
    let is_exempt = [object.labels(), object.annotations()].iter().any(|map| map[SUBSTITUTE_KEY].str() == "disabled");
    let mut search = Search { images_only: is_exempt || !known, keys: Vec::new(), found: Vec::new() };
    search.visit(object);
    search.found
}

struct Search {
    images_only: bool,
    keys: Vec<Text>,
    found: Vec<Location>,
}

impl Search {
    fn visit(&mut self, node: &Node) {
        for (key, value) in node.entries() {
            self.keys.push(key.clone());
            self.visit(value);
            self.keys.pop();
        }
        node.items().iter().for_each(|item| self.visit(item));
        if node.str().contains('$') && (!self.images_only || self.keys.last().is_some_and(|key| key == "image")) {
            self.search_text(node);
        }
    }

    fn search_text(&mut self, node: &Node) {
        let Some(place) = Location::of(node.value_span()) else { return };
        for placeholder in scan::placeholders(place.text()) {
            let field = Field::of_value(&self.keys, place.text(), &placeholder);
            let is_variable = matches!(placeholder.form, Form::Bare | Form::Braced(_) | Form::Computed);
            if !is_variable || !lacks_value(&placeholder, &field) {
                continue;
            }
            let place = Location { span: place.span.part(placeholder.range), ..place.clone() };
            if !place.traced().text().starts_with("$$") {
                self.found.push(place);
            }
        }
    }
}
