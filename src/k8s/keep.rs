//! Keep-lists: the parts of an object that muster holds on to. What is not named never reaches a snapshot.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::yaml::{Node, Text, Value};

#[derive(Clone, Copy, Debug)]
pub enum Keep {
    All,
    /// A map of quantities.
    Amounts,
    /// A map of strings.
    Labels,
    /// A name that ends in `*` is a prefix.
    Fields(&'static [(&'static str, Keep)]),
    Each(&'static Keep),
}

/// `fields!["a", "b": inner]` keeps all of `a`, and of `b` what `inner` does.
macro_rules! fields {
    ($($name:literal $(: $inner:expr)?),* $(,)?) => { Keep::Fields(&[$(($name, fields!(@or_all $($inner)?))),*]) };
    (@or_all) => { Keep::All };
    (@or_all $inner:expr) => { $inner };
}
pub(crate) use fields;

/// The keep-list of an object whose name and labels are all that matters of its metadata.
macro_rules! object {
    ($($rest:tt)*) => {
        const { fields!["apiVersion", "kind", "metadata": fields!["name", "namespace", "labels": Keep::Labels], $($rest)*] }
    };
}
pub(crate) use object;

/// The `resources` of a container or a Pod.
pub const RESOURCES: Keep = fields!["requests": Keep::Amounts, "limits": Keep::Amounts];

/// A value of the wrong type.
pub struct Misfit<'a> {
    pub value: &'a Node,
    /// The keys above it, innermost first.
    pub keys: Vec<&'a str>,
    pub wanted: &'static str,
}

impl Keep {
    pub const NOTHING: Self = Self::Fields(&[]);

    pub fn field(self, key: &str) -> Option<Self> {
        let Self::Fields(fields) = self else { return Some(Self::All) };
        let names = |name: &str| name == key || name.strip_suffix('*').is_some_and(|prefix| key.starts_with(prefix));
        fields.iter().find(|(name, _)| names(name)).map(|(_, inner)| *inner)
    }

    fn item(self) -> Self {
        if let Self::Each(inner) = self { *inner } else { Self::All }
    }

    /// A copy of what is kept. It has no places, since it outlives the text that it was read from.
    pub fn prune(self, node: &Node) -> Node {
        match (self, node.value()) {
            (Self::Labels, Value::Map(entries)) => {
                Node::from_entries(entries.iter().map(|(key, value)| (key.clone(), value.scalar_text())))
            }
            (Self::All | Self::Amounts | Self::Fields(_), Value::Map(entries)) => {
                Node::from_entries(entries.iter().filter_map(|(key, value)| {
                    let inner = self.field(key)?;
                    let kept = inner.prune(value);
                    // An empty selector, which is kept whole, differs from none.
                    (matches!(inner, Self::All) || !kept.is_empty()).then(|| (key.clone(), kept))
                }))
            }
            (Self::All | Self::Each(_), Value::List(items)) => {
                Node::from_items(items.iter().map(|item| self.item().prune(item)))
            }
            (Self::All, scalar) => Node::new(scalar.clone()),
            _ => Node::NULL,
        }
    }

    /// The first kept value that has another type than the list expects.
    pub fn misfit(self, node: &Node) -> Option<Misfit<'_>> {
        let refuse = |value, wanted| Some(Misfit { value, keys: Vec::new(), wanted });
        match (self, node.value()) {
            (Self::All, _) | (_, Value::Null) => None,
            (Self::Each(inner), Value::List(items)) => items.iter().find_map(|item| inner.misfit(item)),
            (Self::Each(_), _) => refuse(node, "a list"),
            (_, Value::Map(entries)) => entries.iter().find_map(|(key, value)| {
                let mut misfit = match self {
                    Self::Amounts if value.as_quantity().is_none() => refuse(value, "a quantity such as 4 or 16Gi"),
                    Self::Labels if value.is_map() || value.is_list() => refuse(value, "a string"),
                    _ => self.field(key)?.misfit(value),
                }?;
                misfit.keys.push(key);
                Some(misfit)
            }),
            _ => refuse(node, "a map"),
        }
    }
}

/// Reads what is kept, and passes over the rest without building it.
impl<'de> DeserializeSeed<'de> for Keep {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        match self {
            Self::Fields(_) | Self::Each(_) => deserializer.deserialize_any(self),
            _ => Node::deserialize(deserializer),
        }
    }
}

/// A scalar in the place of a map or a list is kept, for [`Keep::misfit`] to find.
impl<'de> Visitor<'de> for Keep {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(field) = access.next_key_seed(KeptKey(self))? {
            entries.extend(next_entry(&mut access, field)?);
        }
        Ok(Node::new(Value::Map(entries.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| access.next_element_seed(self.item()).transpose());
        items.collect::<Result<Vec<_>, _>>().map(Node::from)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::NULL)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Node, E> {
        Ok(flag.into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Node, E> {
        Ok(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Node, E> {
        self.visit_f64(number as f64)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Node, E> {
        Ok(number.into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        Ok(text.into())
    }
}

/// Reads the value of a key that [`KeptKey`] has read.
pub fn next_entry<'de, A: MapAccess<'de>>(
    access: &mut A,
    field: Option<(Text, Keep)>,
) -> Result<Option<(Text, Node)>, A::Error> {
    match field {
        Some((key, keep)) => Ok(Some((key, access.next_value_seed(keep)?))),
        None => access.next_value::<IgnoredAny>().map(|_| None),
    }
}

/// Reads a key of a map, and gives it with its keep-list if it is kept.
pub struct KeptKey(pub Keep);

impl<'de> DeserializeSeed<'de> for KeptKey {
    type Value = Option<(Text, Keep)>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeptKey {
    type Value = Option<(Text, Keep)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.field(key).map(|inner| (key.into(), inner)))
    }
}
