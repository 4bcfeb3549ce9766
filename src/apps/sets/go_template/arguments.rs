//! The arguments of functions, with the types that Go demands or converts to.

use super::{TemplateFault, fails};
use crate::yaml::{Node, Value};

pub type Called = Result<Node, TemplateFault>;

pub fn wrong_type<T>(value: &Node, wanted: &str) -> Result<T, TemplateFault> {
    let is_float = matches!(value.value(), Value::Float(_));
    fails(format!(
        "a function needs {wanted}, and its argument is {}",
        if is_float { "a float" } else { value.type_name() }
    ))
}

pub fn text(value: &Node) -> Result<&str, TemplateFault> {
    value.as_str().map_or_else(|| wrong_type(value, "a string"), Ok)
}

/// A number from the parameters is a float, which Go refuses where a function takes an integer.
pub fn integer(value: &Node) -> Result<i64, TemplateFault> {
    value.as_int().map_or_else(|| wrong_type(value, "an integer"), Ok)
}

pub fn to_float(value: &Node) -> f64 {
    match value.value() {
        Value::Int(number) => *number as f64,
        Value::Float(number) => *number,
        Value::Bool(flag) => u8::from(*flag).into(),
        _ => value.str().parse().unwrap_or_default(),
    }
}

pub fn to_integer(value: &Node) -> i64 {
    value.as_int().or_else(|| value.str().parse().ok()).unwrap_or_else(|| to_float(value) as i64)
}
