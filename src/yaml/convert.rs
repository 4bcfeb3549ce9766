//! Rust values into nodes.

use std::sync::Arc;

use super::{Node, Text, Value};

macro_rules! node_from {
    ($($type:ty => |$input:ident| $value:expr;)+) => {$(
        impl From<$type> for Node {
            fn from($input: $type) -> Self {
                Self::new($value)
            }
        }
    )+};
}

node_from! {
    bool => |flag| Value::Bool(flag);
    i32 => |number| Value::Int(number.into());
    u32 => |number| Value::Int(number.into());
    i64 => |number| Value::Int(number);
    &str => |text| Value::Str(text.into());
    String => |text| Value::Str(text.into());
    &String => |text| Value::Str(text.into());
    Text => |text| Value::Str(text);
    &Text => |text| Value::Str(text.clone());
    Vec<Node> => |items| Value::List(Arc::new(items));
}

/// A whole number is an integer however it was written, as it is after a trip through JSON.
impl From<f64> for Node {
    fn from(number: f64) -> Self {
        let whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        Self::new(if whole { Value::Int(number as i64) } else { Value::Float(number) })
    }
}

impl From<&Node> for Node {
    fn from(node: &Node) -> Self {
        node.clone()
    }
}

impl<T: Into<Node>> From<Option<T>> for Node {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}
