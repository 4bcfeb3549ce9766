//! CEL's values.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::Arc;

use regex::Regex;

use super::data::Data;
use super::library::{Amount, CelTimestamp, Cidr, NamedFormat, Semver, Url};
use super::{CelResult, Halt, Type};
use crate::yaml::Text;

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
    Timestamp(CelTimestamp),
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
            (Self::Timestamp(left), Self::Timestamp(right)) => Some(left.since_epoch().cmp(&right.since_epoch())),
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
    Vec<u8> => Bytes, CelTimestamp => Timestamp, Type => Type, Amount => Quantity, Semver => Semver, Url => Url,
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
