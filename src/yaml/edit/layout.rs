//! How a file is written: where each value lies, in which style, and whether an alias shares it.
//!
//! Trees keep none of this, since only a file with something to fix needs it. Such a file is parsed once more.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::reader;
use super::written::{ValueShape, ValueStyle, WrittenValue};
use crate::base::source::{Source, Span};
use crate::yaml::{Author, Node, Text, Value, scalar};

pub struct FileLayout {
    source: Arc<Source>,
    pub whole: Span,
    values: Vec<WrittenValue>,
    by_start: HashMap<(usize, ValueShape), usize>,
    by_key_start: HashMap<usize, usize>,
    by_key: HashMap<(usize, Text), usize>,
}

/// A value with the file that it is in.
#[derive(Clone, Copy)]
pub struct FileValue<'a> {
    pub layout: &'a FileLayout,
    id: usize,
}

thread_local! {
    /// A file may have thousands of findings, and must not be parsed for each.
    static RECENT: RefCell<Vec<Rc<FileLayout>>> = RefCell::default();
}

/// Lets go of the files that this thread has made fixes for.
pub fn forget_layouts() {
    RECENT.take();
}

/// The layout of the file that `span` lies in, unless that text was built.
pub fn of(span: Span) -> Option<Rc<FileLayout>> {
    const FILES_KEPT: usize = 4;
    RECENT.with_borrow_mut(|recent| {
        let layout = match recent.iter().position(|layout| layout.whole.contains(span)) {
            Some(at) => recent.remove(at),
            None => Rc::new(FileLayout::read(span.source().filter(|source| !source.is_built())?)),
        };
        recent.insert(0, layout.clone());
        recent.truncate(FILES_KEPT);
        Some(layout)
    })
}

impl FileLayout {
    fn read(source: Arc<Source>) -> Self {
        let values = reader::read(source.text()).unwrap_or_default();
        let (mut by_start, mut by_key_start, mut by_key) = (HashMap::new(), HashMap::new(), HashMap::new());
        for (id, value) in values.iter().enumerate() {
            if !value.range.is_empty() {
                by_start.insert((value.range.start, value.shape), id);
            }
            if let Some(((key, range), map)) = value.key.as_ref().zip(value.parent) {
                by_key_start.insert(range.start, id);
                by_key.insert((map, key.clone()), id);
            }
        }
        Self { whole: source.whole(), source, values, by_start, by_key_start, by_key }
    }

    pub fn text(&self) -> &str {
        self.source.text()
    }

    /// Where `node` is written. It is `None` for a value that an operator has only derived from what is written.
    pub fn find(&self, node: &Node) -> Option<FileValue<'_>> {
        // What a job refers to is shared with other jobs, which a fix for this one could break.
        if node.author() != Author::User {
            return None;
        }
        let key_start = node.key_span().range_in(self.whole)?.start;
        let at_key = self.by_key_start.get(&key_start).map(|&id| self.part(id));
        let found = match node.value() {
            Value::Null => return at_key.filter(|part| part.is_null() || part.shape() == ValueShape::Alias),
            Value::List(_) => self.starting(node.value_span(), ValueShape::List),
            Value::Map(_) => self.starting(node.value_span(), ValueShape::Map),
            _ => self.scalar_at(node.value_span()).filter(|part| part.says(node)),
        }?;
        // A node that came through an alias has the alias's key and the anchor's value.
        let alias = at_key.filter(|part| part.shape() == ValueShape::Alias && !found.range().contains(&key_start));
        Some(alias.unwrap_or(found))
    }

    pub fn scalar_at(&self, span: Span) -> Option<FileValue<'_>> {
        self.starting(span, ValueShape::Scalar).filter(|part| part.range().len() <= span.len())
    }

    fn starting(&self, span: Span, shape: ValueShape) -> Option<FileValue<'_>> {
        self.by_start.get(&(span.range_in(self.whole)?.start, shape)).map(|&id| self.part(id))
    }

    fn part(&self, id: usize) -> FileValue<'_> {
        FileValue { layout: self, id }
    }
}

impl<'a> FileValue<'a> {
    fn written(self) -> &'a WrittenValue {
        &self.layout.values[self.id]
    }

    pub fn id(self) -> usize {
        self.id
    }

    pub fn shape(self) -> ValueShape {
        self.written().shape
    }

    pub fn style(self) -> ValueStyle {
        self.written().style
    }

    /// The value without its key. An empty value has an empty range, right after its colon or dash.
    pub fn range(self) -> Range<usize> {
        self.written().range.clone()
    }

    pub fn raw(self) -> &'a str {
        &self.layout.text()[self.range()]
    }

    pub fn word(self) -> &'a str {
        &self.written().word
    }

    pub fn key_range(self) -> Option<Range<usize>> {
        self.written().key.as_ref().map(|(_, range)| range.clone())
    }

    pub fn key(self) -> Option<&'a str> {
        self.written().key.as_ref().map(|(key, _)| key.as_str())
    }

    pub fn has_prefix(self) -> bool {
        self.written().has_prefix
    }

    pub fn parent(self) -> Option<Self> {
        self.written().parent.map(|id| self.layout.part(id))
    }

    /// This value, and then each one that holds it.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |part| part.parent())
    }

    pub fn children(self) -> impl DoubleEndedIterator<Item = Self> {
        self.written().children.iter().map(move |&id| self.layout.part(id))
    }

    /// The entries or items before and after this one.
    pub fn neighbours(self) -> (Option<Self>, Option<Self>) {
        let siblings = self.parent().map_or(&[][..], |parent| &parent.written().children);
        let at = siblings.partition_point(|&id| id < self.id);
        let part = |id: &usize| self.layout.part(*id);
        (siblings[..at].last().map(part), siblings.get(at + 1).map(part))
    }

    pub fn entry(self, key: &str) -> Option<Self> {
        self.layout.by_key.get(&(self.id, key.into())).map(|&id| self.layout.part(id))
    }

    pub fn has_merge_key(self) -> bool {
        self.entry("<<").is_some()
    }

    pub fn is_null(self) -> bool {
        self.shape() == ValueShape::Scalar && self.value().is_some_and(|value| !value.exists())
    }

    /// Whether a change inside this value changes nothing else.
    pub fn is_editable(self) -> bool {
        !self.ancestors().any(|part| part.written().is_frozen)
    }

    /// Whether no alias would miss this value, or anything in it, if it went.
    pub fn is_removable(self) -> bool {
        self.is_editable() && !self.written().holds_frozen
    }

    /// The value as data, unless it holds an alias.
    pub fn value(self) -> Option<Node> {
        match self.shape() {
            ValueShape::Alias => None,
            ValueShape::Scalar if self.style() == ValueStyle::Plain => scalar::resolve(self.word()).ok(),
            ValueShape::Scalar => Some(self.word().into()),
            ValueShape::List => self.children().map(Self::value).collect::<Option<Vec<_>>>().map(Node::from),
            ValueShape::Map => {
                let entries = self.children().map(|entry| Some((entry.key()?.into(), entry.value()?)));
                Some(Node::new(Value::Map(Arc::new(entries.collect::<Option<_>>()?))))
            }
        }
    }

    fn says(self, node: &Node) -> bool {
        node.scalar_text().is_some_and(|text| text == self.word()) || self.value().as_ref() == Some(node)
    }
}
