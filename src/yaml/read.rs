//! Parser events into trees, with anchors, merge keys and duplicate keys handled as kubectl does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use super::{Author, Node, Text, Value, scalar};
use crate::base::limits;
use crate::base::source::{Source, Span};

/// One document of a file.
#[derive(Debug)]
pub struct Parsed {
    pub root: Node,
    pub duplicate_keys: Vec<DuplicateKey>,
}

#[derive(Debug)]
pub struct DuplicateKey {
    pub key: Text,
    pub first: Span,
    pub second: Span,
    pub is_same_value: bool,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub span: Span,
    pub cause: String,
    pub fix: &'static str,
    /// The text is over one of the [`limits`], and may well be valid YAML.
    pub over_limit: bool,
}

impl SyntaxError {
    /// The cause as a sentence of its own.
    pub fn message(&self) -> String {
        if self.over_limit { self.cause.clone() } else { format!("this is not valid YAML: {}", self.cause) }
    }

    fn new(span: Span, cause: impl Into<String>, fix: &'static str) -> Self {
        Self { span, cause: cause.into(), fix, over_limit: false }
    }

    fn limit(span: Span, cause: String, fix: &'static str) -> Self {
        Self { span, cause, fix, over_limit: true }
    }

    fn too_deep(span: Span) -> Self {
        let cause = format!("the document is over the nesting limit of {} levels", limits::NESTING);
        Self::limit(span, cause, "flatten it")
    }

    fn from_scan(error: &ScanError, text: &str, whole: Span) -> Self {
        let start = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
        let span = whole.part(start..text.ceil_char_boundary(start + 1));
        let fix = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return Self::too_deep(span),
            _ if has_no_break_space(text, start) => {
                "this line or the one above has a no-break space (U+00A0): replace it with a plain one"
            }
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
            | ErrorKind::TabAtBlockScalarStart => "indent with spaces, not tabs",
            ErrorKind::MappingValueNotAllowed => {
                "line this key up with its neighbours, or quote the value if it holds `: `"
            }
            ErrorKind::UnclosedQuotedScalar | ErrorKind::InvalidQuotedScalarIndent => "close the quote",
            ErrorKind::UnclosedFlowCollection { .. } | ErrorKind::MismatchedFlowCollectionEnd { .. } => {
                "close the bracket"
            }
            ErrorKind::UnknownAnchor => "define the anchor above its first use, or quote a value that starts with `*`",
            ErrorKind::UnknownQuotedScalarEscape => "double the backslash, or use single quotes",
            ErrorKind::CommentNotSeparated => "put a space before the `#`",
            _ => "check the indentation, quotes and brackets here and on the line above",
        };
        Self::new(span, error.info(), fix)
    }
}

/// In the line of `at` or the one above. Text that is pasted from a web page has them, and they look like any space.
fn has_no_break_space(text: &str, at: usize) -> bool {
    let line_end = text[at..].find('\n').map_or(text.len(), |length| at + length);
    text[..line_end].rsplit('\n').take(2).any(|line| line.contains('\u{a0}'))
}

/// Reads every document. Empty ones are left out.
pub fn parse(source: &Source) -> Result<Vec<Parsed>, SyntaxError> {
    parse_within(source.text(), source.whole())
}

/// Reads a range of a file that is YAML in itself, such as a patch in a block scalar.
pub fn parse_part(source: &Source, range: std::ops::Range<usize>) -> Result<Vec<Parsed>, SyntaxError> {
    let span = source.whole().part(range);
    parse_within(source.slice(span), span)
}

/// Reads a text that is no file. Its spans are parts of [`Span::SCRATCH`].
pub fn parse_scratch(text: &str) -> Result<Vec<Parsed>, SyntaxError> {
    parse_within(text, Span::SCRATCH)
}

fn parse_within(text: &str, whole: Span) -> Result<Vec<Parsed>, SyntaxError> {
    let result = match build(text, whole, &[]) {
        Err(ReadStop::Scan(error)) if matches!(error.kind(), ErrorKind::PlainScalarStartsWithDashFlowIndicator) => {
            let dashes = lone_dashes(text);
            build(&masked(text, &dashes), whole, &dashes)
        }
        result => result,
    };
    result.map_err(|stop| match stop {
        ReadStop::Scan(error) => SyntaxError::from_scan(&error, text, whole),
        ReadStop::Refused(error) => error,
    })
}

/// The offsets of items such as the last one of `[apply, -f, -]`, which kubectl reads and YAML 1.2
/// forbids. A trial run with every suspect masked tells those from dashes inside strings.
fn lone_dashes(text: &str) -> Vec<usize> {
    let before_flow_mark = |at: &usize| text[at + 1..].starts_with([',', ']', '}']);
    let suspects: Vec<_> = text.match_indices('-').map(|(at, _)| at).filter(before_flow_mark).collect();
    let trial = masked(text, &suspects);
    let scalars = Parser::new_from_str(&trial).map_while(Result::ok).filter(|(event, _)| event.scalar().is_some());
    let single_bytes = scalars.filter_map(|(_, span)| span.byte_range()).filter(|range| range.len() == 1);
    single_bytes.map(|range| range.start).filter(|at| suspects.binary_search(at).is_ok()).collect()
}

fn masked(text: &str, dashes: &[usize]) -> String {
    text.char_indices().map(|(at, c)| if c == '-' && dashes.binary_search(&at).is_ok() { 'x' } else { c }).collect()
}

enum ReadStop {
    Scan(ScanError),
    Refused(SyntaxError),
}

fn build(text: &str, whole: Span, masked_dashes: &[usize]) -> Result<Vec<Parsed>, ReadStop> {
    let mut builder = TreeBuilder::default();
    let mut parser = Parser::new_from_str(text);
    // An event is large, so it is read where it lies.
    while let Some(event) = &parser.next() {
        let (event, span) = event.as_ref().map_err(|error| ReadStop::Scan(error.clone()))?;
        let range = span.byte_range().unwrap_or_default();
        let masked = masked_dashes.binary_search(&range.start).is_ok();
        let span = whole.part(range);
        match *event {
            Event::Scalar { ref value, style, anchor_id, ref tag, .. } => {
                builder.scalar(if masked { "-" } else { value }, style, tag.as_deref(), anchor_id, span)
            }
            Event::SequenceStart { anchor_id, .. } => builder.open(Children::Items(Vec::new()), anchor_id, span),
            Event::MappingStart { anchor_id, .. } => {
                let list = builder.spare_lists.pop().unwrap_or_default();
                builder.open(Children::Entries(Entries { list, ..Entries::default() }), anchor_id, span)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => builder.close(span),
            Event::Alias { anchor_id, .. } => builder.alias(anchor_id, span),
            _ => Ok(()),
        }
        .map_err(ReadStop::Refused)?;
    }
    Ok(builder.documents)
}

/// What a node would take once its aliases are written out.
#[derive(Clone, Copy, Default)]
struct Weight {
    values: u64,
    bytes: u64,
    depth: usize,
}

impl Weight {
    fn absorb(&mut self, child: Self) {
        self.values += child.values;
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

#[derive(Default)]
struct TreeBuilder {
    documents: Vec<Parsed>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Weight)>,
    aliased: Weight,
    duplicate_keys: Vec<DuplicateKey>,
    last_token: Span,
    /// Maps grow in these and are copied out, so that each takes one allocation of its exact size.
    spare_lists: Vec<Vec<(Text, Node)>>,
}

struct Open {
    children: Children,
    anchor: usize,
    span: Span,
    weight: Weight,
}

enum Children {
    Items(Vec<Node>),
    Entries(Entries),
}

#[derive(Default)]
struct Entries {
    list: Vec<(Text, Node)>,
    pending: Option<PendingKey>,
    /// Kept only for long maps, where a scan for each key would be quadratic.
    positions: BTreeMap<Text, usize>,
    /// The positions that `<<` filled. Overriding one is what merging is for, and no duplicate.
    merged: BTreeSet<usize>,
}

enum PendingKey {
    Plain(Text, Span),
    Merge(Span),
}

impl TreeBuilder {
    fn scalar(
        &mut self,
        word: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        anchor: usize,
        span: Span,
    ) -> Result<(), SyntaxError> {
        if span.len() > 0 {
            self.last_token = span;
        }
        let bare = match tag {
            Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
            None => matches!(style, ScalarStyle::Plain { .. }),
        };
        let weight = Weight { values: 1, bytes: word.len() as u64, depth: 0 };
        if let Some(Open { children: Children::Entries(entries), weight: whole, .. }) = self.open.last_mut()
            && entries.pending.is_none()
        {
            if bare && word == "<<" {
                entries.pending = Some(PendingKey::Merge(span));
                return Ok(());
            }
            // Most scalars are such keys, which need no node.
            if anchor == 0 && scalar::is_surely_text(word) {
                entries.pending = Some(PendingKey::Plain(word.into(), span));
                whole.absorb(weight);
                return Ok(());
            }
        }
        let not_finite = |_| SyntaxError::new(span, format!("`{word}` is a number that JSON cannot hold"), "quote it");
        let node = if bare { scalar::resolve(word).map_err(not_finite)? } else { word.into() };
        self.add(Node::written(node.value, span), anchor, weight)
    }

    fn open(&mut self, children: Children, anchor: usize, span: Span) -> Result<(), SyntaxError> {
        if self.open.len() >= limits::NESTING {
            return Err(SyntaxError::too_deep(span));
        }
        self.open.push(Open { children, anchor, span, weight: Weight { values: 1, ..Weight::default() } });
        Ok(())
    }

    /// `end` is the closing bracket. A block has none, and ends with its last value.
    fn close(&mut self, end: Span) -> Result<(), SyntaxError> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let (first_key, value) = match open.children {
            Children::Items(mut items) => {
                items.shrink_to_fit();
                (None, Value::List(Arc::new(items)))
            }
            Children::Entries(Entries { list: mut spare, .. }) => {
                let mut list = Vec::with_capacity(spare.len());
                list.append(&mut spare);
                self.spare_lists.push(spare);
                let own_keys = list.iter().map(|(_, value)| Span::from(value.key_span)).filter(|key| *key >= open.span);
                (own_keys.min(), Value::Map(Arc::new(list)))
            }
        };
        let last = if end.len() == 0 { self.last_token } else { end };
        self.last_token = last;
        let node = Node { key_span: first_key.unwrap_or(open.span).into(), ..Node::written(value, open.span.to(last)) };
        self.add(node, open.anchor, open.weight)
    }

    fn alias(&mut self, anchor: usize, span: Span) -> Result<(), SyntaxError> {
        let Some((node, weight)) = self.anchors.get(&anchor).cloned() else {
            return Err(SyntaxError::new(
                span,
                "this alias is inside its own anchor",
                "move the anchor to a smaller part",
            ));
        };
        self.last_token = span;
        self.aliased.absorb(weight);
        if self.aliased.values > limits::ALIASED_VALUES || self.aliased.bytes > limits::ALIASED_BYTES {
            let (values, mebibytes) = (limits::ALIASED_VALUES, limits::ALIASED_BYTES >> 20);
            let cause = format!("aliases are over the alias expansion limit of {values} values or {mebibytes} MiB");
            return Err(SyntaxError::limit(span, cause, "use fewer aliases of aliases"));
        }
        if self.open.len() + weight.depth > limits::NESTING {
            return Err(SyntaxError::too_deep(span));
        }
        self.add(node, 0, weight)
    }

    fn add(&mut self, node: Node, anchor: usize, weight: Weight) -> Result<(), SyntaxError> {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        let Some(parent) = self.open.last_mut() else {
            let duplicate_keys = std::mem::take(&mut self.duplicate_keys);
            self.documents.extend(node.exists().then_some(Parsed { root: node, duplicate_keys }));
            return Ok(());
        };
        parent.weight.absorb(weight);
        match &mut parent.children {
            Children::Items(items) => items.push(node),
            Children::Entries(entries) => match entries.pending.take() {
                None => entries.pending = Some(key_of(&node)?),
                Some(PendingKey::Merge(span)) => entries.merge(&node, span)?,
                Some(PendingKey::Plain(key, key_span)) => {
                    let (at, replaced) = entries.put(key, Node { key_span: key_span.into(), ..node });
                    if let Some(first) = replaced
                        && !entries.merged.remove(&at)
                    {
                        let (key, is_same_value) = (entries.list[at].0.clone(), entries.list[at].1 == first);
                        self.duplicate_keys.push(DuplicateKey {
                            key,
                            first: first.key_span(),
                            second: key_span,
                            is_same_value,
                        });
                    }
                }
            },
        }
        Ok(())
    }
}

impl Node {
    fn written(value: Value, value_span: Span) -> Self {
        Self { value_span, author: Author::User, ..Self::new(value) }
    }
}

fn key_of(node: &Node) -> Result<PendingKey, SyntaxError> {
    let refuse = || {
        let cause = format!("this key is {}, and a key must be text", node.type_name());
        SyntaxError::new(node.key_span(), cause, "quote it")
    };
    node.scalar_text().map(|key| PendingKey::Plain(key, node.value_span)).ok_or_else(refuse)
}

impl Entries {
    const LONGEST_SCANNED: usize = 32;

    /// Sets a key, and returns its position and the value that it had.
    fn put(&mut self, key: Text, value: Node) -> (usize, Option<Node>) {
        let found = if self.list.len() <= Self::LONGEST_SCANNED {
            self.list.iter().position(|(name, _)| *name == key)
        } else {
            let unindexed = self.list.iter().enumerate().skip(self.positions.len());
            self.positions.extend(unindexed.map(|(at, (name, _))| (name.clone(), at)));
            self.positions.get(&key).copied()
        };
        if let Some(at) = found {
            return (at, Some(std::mem::replace(&mut self.list[at].1, value)));
        }
        self.list.push((key, value));
        (self.list.len() - 1, None)
    }

    /// Unlike the YAML specification, kubectl lets `<<` override the keys above it.
    fn merge(&mut self, merged: &Node, span: Span) -> Result<(), SyntaxError> {
        let maps = if merged.is_list() { merged.items() } else { std::slice::from_ref(merged) };
        if !maps.iter().all(Node::is_map) {
            return Err(SyntaxError::new(span, "`<<` merges only maps", "give it a map or a list of maps"));
        }
        for (key, value) in maps.iter().rev().flat_map(Node::entries) {
            let (at, _) = self.put(key.clone(), value.clone());
            self.merged.insert(at);
        }
        Ok(())
    }
}
