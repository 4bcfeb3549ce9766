//! CEL's values and their types.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use regex::Regex;

use super::data::Data;
use super::library::{Amount, Cidr, NamedFormat, Semver, Url};
use super::{CelResult, Halt};
use crate::yaml::Text;

/// A type, without its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::enum_variant_names, reason = "CEL has a type that is called `type`")]
pub enum Type {
    /// muster does not follow the type, so it lets it pass as any.
    Any,
    /// The API server does not know the type either until the expression runs.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List,
    Map,
    Optional,
    Type,
    Quantity,
    Semver,
    Url,
    Ip,
    Cidr,
    Format,
    /// A string that is used as a regular expression.
    Pattern,
}

#[derive(Clone)]
pub enum CelValue<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text),
    Bytes(Arc<[u8]>),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(Timestamp),
    List(Arc<Members<CelValue<'a>>>),
    Map(Arc<Members<(CelValue<'a>, CelValue<'a>)>>),
    /// A map that gives an empty map for any key that it lacks, as the domains of a device do.
    Domains(Arc<Members<(CelValue<'a>, CelValue<'a>)>>),
    /// A list or a map of an object.
    Data(Data<'a>),
    Optional(Option<Arc<CelValue<'a>>>),
    Type(Type),
    Quantity(Arc<Amount>),
    Semver(Arc<Semver>),
    Url(Arc<Url>),
    Ip(IpAddr),
    Cidr(Cidr),
    Format(&'static NamedFormat),
    Pattern(Arc<Regex>),
}

/// The members of a list or a map that an expression has built.
pub struct Members<T> {
    members: Vec<T>,
    bulk: Bulk,
}

/// How large a value is when the parts that it shares are counted each time. It bounds the work of walking it.
#[derive(Clone, Copy, Default)]
pub struct Bulk {
    pub size: u64,
    pub depth: u32,
}

impl Type {
    pub fn is_known(self) -> bool {
        !matches!(self, Self::Any | Self::Dyn)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    pub fn fits(self, other: Self) -> bool {
        self == other || !self.is_known() || !other.is_known()
    }

    /// Whether `==` and `? :` take the two together.
    pub fn goes_with(self, other: Self) -> bool {
        let is_plain = |own: Self| {
            own.is_number() || matches!(own, Self::Bool | Self::String | Self::Bytes | Self::List | Self::Map)
        };
        self.fits(other) || [self, other].contains(&Self::Null) && !is_plain(self) && !is_plain(other)
    }

    /// The type that an expression names with this word.
    pub fn named(name: &str) -> Option<Self> {
        let scalars = [Self::Null, Self::Bool, Self::Int, Self::Uint, Self::Double, Self::String, Self::Bytes];
        let others = [Self::Duration, Self::Timestamp, Self::List, Self::Map, Self::Optional, Self::Type];
        let opaque = [Self::Quantity, Self::Semver, Self::Url, Self::Ip, Self::Cidr];
        scalars.into_iter().chain(others).chain(opaque).find(|own| own.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Any | Self::Dyn => "dyn",
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String | Self::Pattern => "string",
            Self::Bytes => "bytes",
            Self::Duration => "google.protobuf.Duration",
            Self::Timestamp => "google.protobuf.Timestamp",
            Self::List => "list",
            Self::Map => "map",
            Self::Optional => "optional_type",
            Self::Type => "type",
            Self::Quantity => "kubernetes.Quantity",
            Self::Semver => "kubernetes.Semver",
            Self::Url => "kubernetes.URL",
            Self::Ip => "net.IP",
            Self::Cidr => "net.CIDR",
            Self::Format => "kubernetes.NamedFormat",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Bulk {
    fn around(parts: impl Iterator<Item = Self>) -> Self {
        parts.fold(Self { size: 1, depth: 1 }, |whole, part| Self {
            size: whole.size.saturating_add(part.size),
            depth: whole.depth.max(part.depth + 1),
        })
    }
}

impl<'a> CelValue<'a> {
    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        let members: Vec<Self> = items.into_iter().map(Into::into).collect();
        Self::List(Arc::new(Members { bulk: Bulk::around(members.iter().map(Self::bulk)), members }))
    }

    /// The keys must differ.
    pub fn map<K: Into<Self>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Map(Self::built_entries(entries))
    }

    pub fn domains<K: Into<Self>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Domains(Self::built_entries(entries))
    }

    fn built_entries<K: Into<Self>>(entries: impl IntoIterator<Item = (K, Self)>) -> Arc<Members<(Self, Self)>> {
        let members: Vec<(Self, Self)> = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let bulk = Bulk::around(members.iter().flat_map(|(key, value)| [key.bulk(), value.bulk()]));
        Arc::new(Members { members, bulk })
    }

    pub fn type_of(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Uint(_) => Type::Uint,
            Self::Double(_) => Type::Double,
            Self::String(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::Duration(_) => Type::Duration,
            Self::Timestamp(_) => Type::Timestamp,
            Self::List(_) => Type::List,
            Self::Data(data) if data.node.is_list() => Type::List,
            Self::Map(_) | Self::Domains(_) | Self::Data(_) => Type::Map,
            Self::Optional(_) => Type::Optional,
            Self::Type(_) => Type::Type,
            Self::Quantity(_) => Type::Quantity,
            Self::Semver(_) => Type::Semver,
            Self::Url(_) => Type::Url,
            Self::Ip(_) => Type::Ip,
            Self::Cidr(_) => Type::Cidr,
            Self::Format(_) => Type::Format,
            Self::Pattern(_) => Type::Pattern,
        }
    }

    pub(super) fn bulk(&self) -> Bulk {
        let flat = |size: usize| Bulk { size: 1 + size as u64, depth: 0 };
        match self {
            Self::String(_) | Self::Bytes(_) => flat(self.length() / 16),
            Self::List(list) => list.bulk,
            Self::Map(map) | Self::Domains(map) => map.bulk,
            Self::Optional(Some(inner)) => Bulk::around([inner.bulk()].into_iter()),
            _ => flat(self.length()),
        }
    }

    /// The number of its members or bytes.
    pub(super) fn length(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(list) => list.members.len(),
            Self::Map(map) | Self::Domains(map) => map.members.len(),
            Self::Data(data) => data.node.items().len() + data.node.entries().len(),
            _ => 0,
        }
    }

    pub(super) fn item(&self, at: usize) -> Option<CelResult<'a>> {
        match self {
            Self::List(list) => list.members.get(at).cloned().map(Ok),
            Self::Data(data) => data.item(at).map(|item| item.value("an item")),
            _ => None,
        }
    }

    pub(super) fn items(&self) -> Result<Cow<'_, [Self]>, Halt> {
        match self {
            Self::List(list) => Ok(Cow::Borrowed(&list.members)),
            Self::Data(data) if data.node.is_list() => (0..).map_while(|at| self.item(at)).collect(),
            _ => Err(Halt::no_overload()),
        }
    }

    pub(super) fn key(&self, at: usize) -> Option<Self> {
        match self {
            Self::Map(map) | Self::Domains(map) => Some(map.members.get(at)?.0.clone()),
            Self::Data(data) => Some(Self::String(data.node.entries().get(at)?.0.clone())),
            _ => None,
        }
    }

    pub(super) fn entries(&self) -> Result<Vec<(Self, Self)>, Halt> {
        let keys = (0..).map_while(|at| self.key(at));
        keys.filter_map(|key| Some(self.get(&key)?.map(|value| (key, value)))).collect()
    }

    /// The value that a map has for a key.
    pub(super) fn get(&self, key: &Self) -> Option<CelResult<'a>> {
        match (self, key) {
            (Self::Map(map) | Self::Domains(map), _) => {
                let entry = map.members.iter().find(|(own, _)| own.equals(key) == Ok(true));
                entry.map(|(_, value)| Ok(value.clone()))
            }
            (Self::Data(data), Self::String(name)) => data.field(name).map(|field| field.value(name)),
            _ => None,
        }
    }

    pub(super) fn equals(&self, other: &Self) -> Result<bool, Halt> {
        Ok(match (self, other) {
            (Self::String(left), Self::String(right)) => left == right,
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Optional(Some(left)), Self::Optional(Some(right))) => left.equals(right)?,
            (Self::Type(left), Self::Type(right)) => left == right,
            (Self::Quantity(left), Self::Quantity(right)) => left.quantity == right.quantity,
            (Self::Semver(left), Self::Semver(right)) => left == right,
            (Self::Url(left), Self::Url(right)) => left == right,
            (Self::Ip(left), Self::Ip(right)) => left == right,
            (Self::Cidr(left), Self::Cidr(right)) => left == right,
            (Self::Format(left), Self::Format(right)) => std::ptr::eq(*left, *right),
            _ => match (self.type_of(), other.type_of()) {
                (_, Type::Null) => false,
                (Type::Quantity | Type::Semver | Type::Url | Type::Ip | Type::Cidr, _) => {
                    return Err(Halt::no_overload());
                }
                (Type::List, Type::List) => self.length() == other.length() && self.has_items_of(other)?,
                (Type::Map, Type::Map) => self.length() == other.length() && self.has_entries_of(other)?,
                _ => self.compare(other) == Some(Ordering::Equal),
            },
        })
    }

    fn has_items_of(&self, other: &Self) -> Result<bool, Halt> {
        let is_unordered = matches!(self, Self::Data(data) if data.is_unordered());
        let own = self.items()?;
        for (at, item) in other.items()?.iter().enumerate() {
            let candidates = if is_unordered { &own[..] } else { &own[at..=at] };
            if item.position_in(candidates)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn has_entries_of(&self, other: &Self) -> Result<bool, Halt> {
        for (key, value) in other.entries()? {
            if !self.get(&key).map_or(Ok(false), |own| own?.equals(&value))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn position_in(&self, items: &[Self]) -> Result<Option<usize>, Halt> {
        for (at, item) in items.iter().enumerate() {
            if item.equals(self)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Numbers compare across their types.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => Some(left.cmp(right)),
            (Self::String(left), Self::String(right)) => Some(left.cmp(right)),
            (Self::Bytes(left), Self::Bytes(right)) => Some(left.cmp(right)),
            (Self::Duration(left), Self::Duration(right)) => Some(left.cmp(right)),
            (Self::Timestamp(left), Self::Timestamp(right)) => Some(left.cmp(right)),
            (Self::Double(left), Self::Double(right)) => left.partial_cmp(right),
            (Self::Double(left), _) => left.partial_cmp(&(other.whole()? as f64)),
            (_, Self::Double(right)) => (self.whole()? as f64).partial_cmp(right),
            _ => Some(self.whole()?.cmp(&other.whole()?)),
        }
    }

    pub(super) fn whole(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            _ => None,
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for CelValue<'_> {
            fn from(inner: $type) -> Self {
                Self::$variant(inner.into())
            }
        }
    )+};
}

value_from! {
    bool => Bool, i64 => Int, u64 => Uint, f64 => Double, &str => String, String => String, Text => String,
    Vec<u8> => Bytes, Timestamp => Timestamp, Type => Type, Amount => Quantity, Semver => Semver, Url => Url,
    IpAddr => Ip, Cidr => Cidr, &'static NamedFormat => Format
}

impl From<usize> for CelValue<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }
}

impl<'a> From<&CelValue<'a>> for CelValue<'a> {
    fn from(value: &Self) -> Self {
        value.clone()
    }
}

impl<'a, T: Into<CelValue<'a>>> From<Option<T>> for CelValue<'a> {
    fn from(inner: Option<T>) -> Self {
        Self::Optional(inner.map(|inner| Arc::new(inner.into())))
    }
}
