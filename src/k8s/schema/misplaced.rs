//! Where an unknown field was meant to go.

use super::view::SchemaView;
use crate::yaml::{Node, Path, Step};

/// How many levels up and down a slip of indentation or memory plausibly moves a field.
const FARTHEST: usize = 4;

/// The nearest place, and its distance, that has a field `key` for this value and has not set it.
pub fn home(root: &Node, schema: SchemaView, parent: &Path, key: &str) -> Option<(usize, Path)> {
    let value = &root.at(&parent.0)[key];
    let mut found = Vec::new();
    for kept in (0..=parent.0.len()).rev() {
        let climbed = parent.0[kept..].iter().filter(|step| matches!(step, Step::Key(_))).count();
        let start = Path(parent.0[..kept].to_vec());
        if let Some(view) = schema.at(&start.0)
            && climbed <= FARTHEST
        {
            HomeSearch { root, key, value, found: &mut found }.descend(view, start, climbed);
        }
    }
    found.into_iter().min_by_key(|(distance, _)| *distance)
}

/// A key such as `state.backend` is no field's name. It belongs in a free map such as `flinkProperties`, if one is near.
pub fn map_of_properties(schema: SchemaView, parent: &Path, key: &str) -> Option<Path> {
    if !key.contains(['.', '-']) || key.contains('/') {
        return None;
    }
    (0..=parent.0.len()).rev().take(2).find_map(|kept| {
        let mut fields = schema.at(&parent.0[..kept])?.fields();
        let (name, _) = fields.find(|(name, field)| name.ends_with("Properties") && field.map_values().is_some())?;
        Some(Path(parent.0[..kept].to_vec()).key(name))
    })
}

struct HomeSearch<'a> {
    root: &'a Node,
    key: &'a str,
    value: &'a Node,
    found: &'a mut Vec<(usize, Path)>,
}

impl HomeSearch<'_> {
    fn descend(&mut self, view: SchemaView, path: Path, distance: usize) {
        let here = self.root.at(&path.0);
        if let Some(item) = view.items() {
            if !here.is_empty() {
                self.descend(item, path.index(0), distance);
            }
            return;
        }
        if view.field(self.key).is_some_and(|field| field.has_shape_of(self.value)) && here.get(self.key).is_none() {
            self.found.push((distance, path.clone()));
        }
        if distance >= FARTHEST || !(here.exists() || distance == 0) {
            return;
        }
        for (name, field) in view.fields() {
            self.descend(field, path.clone().key(name), distance + 1);
        }
        if let (Some(values), Some((first, _))) = (view.map_values(), here.entries().first()) {
            self.descend(values, path.key(first), distance);
        }
    }
}
