//! The tree. Clones share their children until one is changed, so a replica costs only what differs.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use crate::base::source::{Located, ShortSpan, Span};

pub type Text = smol_str::SmolStr;

/// Formats a [`Text`].
macro_rules! text {
    ($($format:tt)*) => { smol_str::format_smolstr!($($format)*) };
}

/// Builds a map. Entries whose value is null or `None` are left out.
macro_rules! map {
    (@key $key:literal) => { $crate::yaml::Text::new_static($key) };
    (@key $key:expr) => { $crate::yaml::Text::from($key) };
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::yaml::Node::from_entry_list(vec![$(($crate::yaml::map!(@key $key), $crate::yaml::Node::from($value))),*])
    };
}

macro_rules! list {
    ($($item:expr),* $(,)?) => { $crate::yaml::Node::from_items::<$crate::yaml::Node>([$($crate::yaml::Node::from($item)),*]) };
}

pub(crate) use {list, map, text};

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Text),
    List(Arc<Vec<Node>>),
    Map(Arc<Vec<(Text, Node)>>),
}

/// Reading never fails: a missing key is null, and null has no items and no entries.
/// Writing through `node["key"]` makes the maps on the way.
#[derive(Clone, Debug)]
pub struct Node {
    pub(super) value: Value,
    /// All of the value's text.
    pub(super) value_span: Span,
    /// Its key, or the first token of a list or a map that has none.
    pub(super) key_span: ShortSpan,
    pub(super) author: Author,
}

/// Who decided a value. A value from a snapshot has an author and no place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    User,
    /// An object that the job refers to, such as its runtime.
    ReferencedObject,
    /// An operator, a webhook or a default.
    Operator,
}

impl Default for Node {
    fn default() -> Self {
        Self::NULL
    }
}

static NULL: Node = Node::NULL;

impl Node {
    pub const NULL: Self = Self::new(Value::Null);

    pub const fn new(value: Value) -> Self {
        Self { value, value_span: Span::NONE, key_span: ShortSpan::NONE, author: Author::Operator }
    }

    pub fn empty_map() -> Self {
        Self::new(Value::Map(Arc::default()))
    }

    /// A map of the entries that are not null. Keys must differ.
    pub fn from_entries<K: Into<Text>, V: Into<Self>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::from_entry_list(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// The same as [`Self::from_entries`], in the allocation of `entries`.
    pub fn from_entry_list(mut entries: Vec<(Text, Self)>) -> Self {
        entries.retain(|(_, value)| value.exists());
        Self::new(Value::Map(Arc::new(entries)))
    }

    pub fn from_items<V: Into<Self>>(items: impl IntoIterator<Item = V>) -> Self {
        Self::new(Value::List(Arc::new(items.into_iter().map(Into::into).collect())))
    }

    /// Marks a generated value as coming from the user's text, so that its faults point there.
    pub fn located(self, at: impl Located) -> Self {
        let author = if at.span().is_none() || self.is_written() { self.author } else { Author::User };
        Self { value_span: at.span(), author, ..self }
    }

    /// A copy in which every value has this author.
    pub fn authored_by(&self, author: Author) -> Self {
        let mut copy = Self { author, ..self.clone() };
        copy.items_mut().iter_mut().for_each(|item| *item = item.authored_by(author));
        copy.entries_mut().for_each(|(_, value)| *value = value.authored_by(author));
        copy
    }

    pub fn author(&self) -> Author {
        self.author
    }

    /// All of the value's text, without its key.
    pub fn value_span(&self) -> Span {
        self.value_span
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Where this value's key is written, else where the value is.
    pub fn key_span(&self) -> Span {
        Span::from(self.key_span).or(self.value_span)
    }

    /// Whether a person wrote this value, in the job or in what it refers to, as opposed to an operator or a default.
    pub fn is_written(&self) -> bool {
        self.author() != Author::Operator
    }

    pub fn exists(&self) -> bool {
        !matches!(self.value, Value::Null)
    }

    /// Null, `""`, `[]` or `{}`: what Go leaves out.
    pub fn is_empty(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::Str(text) => text.is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.is_empty(),
            _ => false,
        }
    }

    /// This node, or `other` if this one is empty.
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_empty() { other } else { self }
    }

    /// This node unless it is empty, for fields that are left out then.
    pub fn non_empty(&self) -> Option<&Self> {
        (!self.is_empty()).then_some(self)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Str(text) => Some(text),
            _ => None,
        }
    }

    /// The string, or `""` for anything else.
    pub fn str(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    pub fn as_int(&self) -> Option<i64> {
        match self.value {
            Value::Int(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.value {
            Value::Bool(flag) => Some(flag),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        self.as_bool() == Some(true)
    }

    /// Any scalar but null, as text.
    pub fn scalar_text(&self) -> Option<Text> {
        match &self.value {
            Value::Bool(flag) => Some(text!("{flag}")),
            Value::Int(number) => Some(text!("{number}")),
            Value::Float(number) => Some(text!("{number}")),
            Value::Str(text) => Some(text.clone()),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> &[(Text, Self)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The item of a list whose `name` is `name`.
    pub fn named(&self, name: &str) -> Option<&Self> {
        self.items().iter().find(|item| item["name"].as_str() == Some(name))
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let at = self.entries().iter().position(|(name, _)| name == key)?;
        self.entries_mut().nth(at).map(|(_, value)| value)
    }

    /// The values of a map, or the items of a list.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.entries().iter().map(|(_, value)| value).chain(self.items())
    }

    pub fn items_mut(&mut self) -> &mut [Self] {
        match &mut self.value {
            Value::List(items) => Arc::make_mut(items).as_mut_slice(),
            _ => &mut [],
        }
    }

    /// The items of the list under `key`. Unlike indexing, this never adds the key.
    pub fn items_mut_at(&mut self, key: &str) -> &mut [Self] {
        self.get_mut(key).map(Self::items_mut).unwrap_or_default()
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = (&Text, &mut Self)> {
        let entries = match &mut self.value {
            Value::Map(entries) => Arc::make_mut(entries).as_mut_slice(),
            _ => &mut [],
        };
        entries.iter_mut().map(|(key, value)| (&*key, value))
    }

    /// Sets a key; null or `None` removes it.
    pub fn set(&mut self, key: &str, value: impl Into<Self>) {
        self.put(key, value.into(), || key.into());
    }

    /// [`Self::set`] for a key that is a `Text` already. A long one would otherwise be allocated again for each Pod.
    pub fn set_entry(&mut self, key: &Text, value: impl Into<Self>) {
        self.put(key, value.into(), || key.clone());
    }

    fn put(&mut self, key: &str, value: Self, new_key: impl FnOnce() -> Text) {
        if value.exists() {
            *self.slot(key, new_key) = value;
        } else {
            self.remove(key);
        }
    }

    fn slot(&mut self, key: &str, new_key: impl FnOnce() -> Text) -> &mut Self {
        let entries = self.entry_list();
        match entries.iter().position(|(name, _)| name == key) {
            Some(at) => &mut entries[at].1,
            None => &mut entries.push_mut((new_key(), Self::NULL)).1,
        }
    }

    /// Sets a key that is missing or empty.
    pub fn set_default(&mut self, key: &str, value: impl Into<Self>) {
        if self[key].is_empty() {
            self.set(key, value);
        }
    }

    /// Sets every entry of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (key, value) in other.entries() {
            self.set_entry(key, value);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let at = self.entries().iter().position(|(name, _)| name == key)?;
        Some(self.entry_list().remove(at).1)
    }

    pub fn push(&mut self, item: impl Into<Self>) {
        self.item_list().push(item.into());
    }

    pub fn extend<V: Into<Self>>(&mut self, items: impl IntoIterator<Item = V>) {
        let mut items = items.into_iter().map(Into::into).peekable();
        if items.peek().is_some() {
            self.item_list().extend(items);
        }
    }

    /// The items for editing. Anything but a list becomes an empty one first.
    pub fn item_list(&mut self) -> &mut Vec<Self> {
        match self.value {
            Value::List(ref mut items) => unshared(items),
            _ => {
                self.value = Value::List(Arc::default());
                self.item_list()
            }
        }
    }

    /// The entries for editing. Anything but a map becomes an empty one first.
    pub fn entry_list(&mut self) -> &mut Vec<(Text, Self)> {
        match self.value {
            Value::Map(ref mut entries) => unshared(entries),
            _ => {
                self.value = Value::Map(Arc::default());
                self.entry_list()
            }
        }
    }

    /// Where the children of a list or a map are in memory, if another node has the very same.
    pub(super) fn shared_address(&self) -> Option<usize> {
        match &self.value {
            Value::List(items) if Arc::strong_count(items) > 1 => Some(Arc::as_ptr(items).addr()),
            Value::Map(entries) if Arc::strong_count(entries) > 1 => Some(Arc::as_ptr(entries).addr()),
            _ => None,
        }
    }

    /// Whether any map at or below this node has a null value.
    pub fn holds_null(&self) -> bool {
        self.entries().iter().any(|(_, value)| !value.exists() || value.holds_null())
            || self.items().iter().any(Self::holds_null)
    }

    /// About how long the value is when written.
    pub fn approximate_bytes(&self) -> u64 {
        const INDENT_AND_MARKS: u64 = 12;
        let entries = self.entries().iter().map(|(key, value)| key.len() as u64 + value.approximate_bytes());
        INDENT_AND_MARKS
            + self.str().len() as u64
            + entries.chain(self.items().iter().map(Self::approximate_bytes)).sum::<u64>()
    }

    /// The value's type, to follow "is" in a message.
    pub fn type_name(&self) -> &'static str {
        match self.value {
            Value::Null => "empty",
            Value::Bool(_) => "a boolean",
            Value::Int(_) | Value::Float(_) => "a number",
            Value::Str(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}

/// A copy is mostly made in order to add to it, so it gets some room to grow.
fn unshared<T: Clone>(children: &mut Arc<Vec<T>>) -> &mut Vec<T> {
    const ROOM: usize = 4;
    if Arc::strong_count(children) > 1 {
        let mut copy = Vec::with_capacity(children.len() + ROOM);
        copy.extend_from_slice(children);
        *children = Arc::new(copy);
    }
    Arc::make_mut(children)
}

/// A scalar is located at its value; a map, a list or an empty value at its key.
impl Located for Node {
    fn span(&self) -> Span {
        match self.value {
            Value::Null | Value::List(_) | Value::Map(_) => self.key_span(),
            _ => self.value_span.or(self.key_span.into()),
        }
    }
}

impl Index<&str> for Node {
    type Output = Self;

    #[inline]
    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&NULL)
    }
}

impl IndexMut<&str> for Node {
    fn index_mut(&mut self, key: &str) -> &mut Self {
        self.slot(key, || key.into())
    }
}

impl Index<usize> for Node {
    type Output = Self;

    fn index(&self, at: usize) -> &Self {
        self.items().get(at).unwrap_or(&NULL)
    }
}

/// Equal as data: neither places nor the order of keys count.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(left), Value::Bool(right)) => left == right,
            (Value::Int(left), Value::Int(right)) => left == right,
            (Value::Float(left), Value::Float(right)) => left == right,
            (Value::Str(left), Value::Str(right)) => left == right,
            (Value::List(left), Value::List(right)) => Arc::ptr_eq(left, right) || left == right,
            (Value::Map(left), Value::Map(right)) => {
                Arc::ptr_eq(left, right)
                    || left.len() == right.len() && left.iter().all(|(key, value)| other.get(key) == Some(value))
            }
            _ => false,
        }
    }
}
