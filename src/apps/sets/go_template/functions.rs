//! The functions for logic, numbers and encodings. Any other name goes on to `collections` and `strings`.

use std::cmp::Ordering;

use super::arguments::{Called, text, to_float, to_integer, wrong_type};
use super::print::{self, as_json, printed};
use super::{TemplateFault, collections, fails, is_true, strings};
use crate::yaml::{self, Node, Value};

pub fn call(name: &str, arguments: &[Node]) -> Called {
    let first = |wanted: bool| arguments.iter().find(|value| is_true(value) == wanted);
    let integers = || arguments.iter().map(to_integer);
    Ok(match (name, arguments) {
        ("and" | "or", [.., last]) => last.clone(),
        ("not" | "empty", [value]) => (!is_true(value)).into(),
        ("all", _) => first(false).is_none().into(),
        ("any", _) => first(true).is_some().into(),
        ("coalesce", _) => first(true).cloned().unwrap_or_default(),
        ("default", [fallback, given @ ..]) => given.first().filter(|value| is_true(value)).unwrap_or(fallback).clone(),
        ("ternary", [yes, no, condition]) => match condition.as_bool() {
            Some(holds) => if holds { yes } else { no }.clone(),
            None => return wrong_type(condition, "a boolean"),
        },
        ("fail", [cause]) => return fails(text(cause)?),
        ("eq", [left, others @ ..]) if !others.is_empty() => others
            .iter()
            .try_fold(false, |found, right| Ok::<_, TemplateFault>(found || is_equal(left, right)?))?
            .into(),
        ("ne", [left, right]) => (!is_equal(left, right)?).into(),
        ("lt", [left, right]) => compare(left, right)?.is_lt().into(),
        ("le", [left, right]) => compare(left, right)?.is_le().into(),
        ("gt", [left, right]) => compare(left, right)?.is_gt().into(),
        ("ge", [left, right]) => compare(left, right)?.is_ge().into(),
        ("deepEqual", [left, right]) => (left == right).into(),
        ("kindOf", [value]) => kind(value).into(),
        ("kindIs", [wanted, value]) => (text(wanted)? == kind(value)).into(),

        ("int" | "int64", [value]) => to_integer(value).into(),
        ("atoi", [value]) => text(value)?.parse::<i64>().unwrap_or_default().into(),
        ("float64", [value]) => float(to_float(value)),
        ("add", _) => integers().fold(0, i64::wrapping_add).into(),
        ("add1", [value]) => to_integer(value).wrapping_add(1).into(),
        ("sub", [left, right]) => to_integer(left).wrapping_sub(to_integer(right)).into(),
        ("mul", [_, ..]) => integers().fold(1, i64::wrapping_mul).into(),
        ("div" | "mod", [_, right]) if to_integer(right) == 0 => return fails("it divides by zero"),
        ("div", [left, right]) => to_integer(left).wrapping_div(to_integer(right)).into(),
        ("mod", [left, right]) => to_integer(left).wrapping_rem(to_integer(right)).into(),
        ("max" | "biggest", [_, ..]) => integers().max().into(),
        ("min", [_, ..]) => integers().min().into(),
        ("floor", [value]) => float(to_float(value).floor()),
        ("ceil", [value]) => float(to_float(value).ceil()),

        ("toString", [value]) => printed(value).into(),
        ("printf", [format, values @ ..]) => print::formatted(text(format)?, values)?.into(),
        ("print", _) => {
            let has_space = |at: usize| at > 0 && arguments[at - 1..=at].iter().all(|value| value.as_str().is_none());
            let part = |(at, value)| format!("{}{}", if has_space(at) { " " } else { "" }, printed(value));
            arguments.iter().enumerate().map(part).collect::<String>().into()
        }
        ("println", _) => (arguments.iter().map(printed).collect::<Vec<_>>().join(" ") + "\n").into(),
        ("toRawJson" | "mustToRawJson", [value]) => print::json(value).into(),
        ("toJson" | "mustToJson", [value]) => {
            print::json(value).replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").into()
        }
        ("toPrettyJson", [value]) => serde_json::to_string_pretty(&print::as_data(value)).unwrap_or_default().into(),
        ("toYaml", [value]) => print::block(value).into(),
        ("fromYaml" | "fromYamlArray" | "fromJson" | "mustFromJson", [value]) => {
            match yaml::parse_scratch(text(value)?) {
                Ok(documents) => documents.first().map(|parsed| as_json(&unplaced(&parsed.root))).unwrap_or_default(),
                Err(_) if name == "fromJson" => Node::NULL,
                Err(error) => return fails(format!("`{name}` cannot read its text: {}", error.cause)),
            }
        }
        _ => match collections::call(name, arguments)? {
            Some(result) => result,
            None => strings::call(name, arguments)?,
        },
    })
}

fn unplaced(node: &Node) -> Node {
    let mut copy = Node::new(node.value().clone());
    copy.items_mut().iter_mut().for_each(|item| *item = unplaced(item));
    copy.entries_mut().for_each(|(_, value)| *value = unplaced(value));
    copy
}

fn float(number: f64) -> Node {
    Node::new(Value::Float(number))
}

fn kind(value: &Node) -> &'static str {
    match value.value() {
        Value::Null => "invalid",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float64",
        Value::Str(_) => "string",
        Value::List(_) => "slice",
        Value::Map(_) => "map",
    }
}

fn is_equal(left: &Node, right: &Node) -> Result<bool, TemplateFault> {
    match (left.value(), right.value()) {
        (Value::Null, _) | (_, Value::Null) | (Value::Bool(_), Value::Bool(_)) => Ok(left == right),
        _ => compare(left, right).map(Ordering::is_eq),
    }
}

fn compare(left: &Node, right: &Node) -> Result<Ordering, TemplateFault> {
    match (left.value(), right.value()) {
        (Value::Int(left), Value::Int(right)) => Ok(left.cmp(right)),
        (Value::Float(left), Value::Float(right)) => Ok(left.total_cmp(right)),
        (Value::Str(left), Value::Str(right)) => Ok(left.cmp(right)),
        _ => {
            fails(format!("Go cannot compare a value of the kind {} with one of the kind {}", kind(left), kind(right)))
        }
    }
}
