//! Finding the value that a place in built text belongs to, and the same place in what a person wrote.

use std::ops::Range;
use std::sync::OnceLock;

use crate::base::source::{Location, Source, Span};
use crate::yaml::{self, Node, Step};

/// The documents of a built text. They are parsed again only when a finding needs them.
#[derive(Debug, Default)]
pub struct Documents(OnceLock<Vec<Node>>);

/// A marked place in a built object.
pub struct Mark<'a> {
    pub object: &'a Node,
    /// Which document of the text that is.
    pub position: usize,
    pub path: Vec<Step>,
    pub node: &'a Node,
    /// Whether the key is marked, as opposed to the value.
    pub is_key: bool,
    /// The marked text, if it is only a part of the value.
    part: Option<(&'a str, Range<usize>)>,
}

impl Documents {
    pub fn mark<'a>(&'a self, built: &'a Source, range: Range<usize>) -> Option<Mark<'a>> {
        let roots = self.0.get_or_init(|| yaml::parse(built).into_iter().flatten().map(|parsed| parsed.root).collect());
        let span = built.whole().part(range);
        let start = span.part(0..0);
        let position = roots.partition_point(|root| root.value_span().part(0..0) <= start).checked_sub(1)?;
        let object = &roots[position];
        let (mut node, mut path) = (object, Vec::new());
        let holds = |child: &Node| child.key_span().contains(span) || child.value_span().contains(start);
        loop {
            let is_entry = matches!(path.last(), Some(Step::Key(_)));
            let is_key = is_entry && node.key_span().contains(span);
            let entry = node
                .entries()
                .iter()
                .find(|(_, value)| holds(value))
                .map(|(key, value)| (Step::Key(key.clone()), value));
            let item = || node.items().iter().position(holds).map(|at| (Step::Index(at), &node[at]));
            let Some((step, child)) = (if is_key { None } else { entry.or_else(item) }) else {
                let is_part = !is_key && start != node.value_span().part(0..0);
                let within = if is_part { span.range_in(node.value_span()) } else { None };
                let part = within.map(|range| (built.slice(node.value_span()), range));
                return Some(Mark { object, position, path, node, is_key, part });
            };
            path.push(step);
            node = child;
        }
    }
}

impl Mark<'_> {
    /// The same place in `written`, which is where the marked value came from.
    pub fn place_in(&self, written: &Node) -> Option<Location> {
        let is_scalar = written.scalar_text().is_some();
        let whole: Span = if self.is_key || !is_scalar { written.key_span() } else { written.value_span() };
        Location::of(self.part_in(whole).unwrap_or(whole))
    }

    /// Where the marked part of a value stands in the text that the value was made of.
    pub fn part_in(&self, written: Span) -> Option<Span> {
        let (value, range) = self.part.clone()?;
        let part = value.get(range.clone())?;
        same_line_in(value, range, written)
            .or_else(|| written.text().find(part).map(|at| written.part(at..at + part.len())))
    }

    /// The last key of the path.
    pub fn key(&self) -> &str {
        self.keys().next_back().unwrap_or_default()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.path.iter().filter_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
    }
}

/// Where `range` of `text` stands in `written`, which has the same lines with another indentation or in quotes.
pub fn same_line_in(text: &str, range: Range<usize>, written: Span) -> Option<Span> {
    let start = text.get(..range.start)?.rfind('\n').map_or(0, |at| at + 1);
    let padded = text[start..].lines().next()?;
    let (line, indent) = (padded.trim(), padded.len() - padded.trim_start().len());
    let earlier = text[..start].matches(line).count();
    let at = written.text().match_indices(line).nth(earlier).filter(|(_, found)| !found.is_empty())?.0;
    let offset = |of: usize| at + of.saturating_sub(start + indent).min(line.len());
    Some(written.part(offset(range.start)..offset(range.end)))
}

/// How many scalars of `built` stand at the same place in `written`.
pub fn shared_scalars(built: &Node, written: &Node) -> usize {
    let of_entries = built.entries().iter().map(|(key, value)| shared_scalars(value, &written[key.as_str()]));
    let of_items =
        built.items().iter().enumerate().map(|(at, item)| shared_scalars(item, counterpart(item, at, written)));
    of_entries.chain(of_items).sum::<usize>() + usize::from(is_same_scalar(built, written))
}

/// A program may quote a value, or drop its quotes.
pub fn is_same_scalar(built: &Node, written: &Node) -> bool {
    built.scalar_text().is_some_and(|text| Some(text) == written.scalar_text())
}

/// The item of the list `written` that became `item`, which is at position `at` of the built list.
pub fn counterpart<'a>(item: &Node, at: usize, written: &'a Node) -> &'a Node {
    const MERGE_KEYS: [&str; 3] = ["mountPath", "name", "containerPort"];
    let same_position = &written[at];
    let mut candidates = std::iter::once(same_position).chain(written.items());
    match MERGE_KEYS.into_iter().find(|&key| item[key].exists()) {
        Some(key) => candidates.find(|other| other[key] == item[key]).unwrap_or(&written[usize::MAX]),
        None => candidates.find(|other| *other == item).unwrap_or(same_position),
    }
}
