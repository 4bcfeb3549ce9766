//! A value of the wrong type, and an amount that is no quantity.

use super::fault::{INVALID_QUANTITY, WRONG_TYPE};
use super::repair::Patch;
use super::view::SchemaView;
use crate::base::diagnostic::{Findings, Fix};
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::k8s::quantity::Quantity;
use crate::yaml::{self, Node, Value, edit, map};

/// What to do about a value, in words, in muster's copy of the object, and in its file.
struct Remedy {
    help: String,
    patch: Patch,
    fix: Option<Fix>,
}

impl Remedy {
    fn in_words(help: impl Into<String>) -> Self {
        Self { help: help.into(), patch: Patch::Remove, fix: None }
    }
}

pub fn report(subject: &str, node: &Node, view: SchemaView, is_secret: bool, findings: &mut Findings) -> Patch {
    let types = view.types();
    let is_scalar = node.scalar_text().is_some();
    let Remedy { help, patch, fix } = match (is_secret && is_scalar, types.contains(&"string")) {
        (true, true) => Remedy::in_words("put it in quotes"),
        (true, false) => Remedy::in_words(format!("write {} here", type_names(&types))),
        (false, _) => remedy(node, view),
    };
    let is_fraction = matches!(node.value(), Value::Float(_)) && types.contains(&"integer");
    let found = if is_fraction { "a fraction or too large" } else { node.type_name() };
    let message = format!("{subject} must be {}, but is {found}", type_names(&types));
    findings.report(&WRONG_TYPE, node, message, help).fix(fix);
    patch
}

fn remedy(node: &Node, view: SchemaView) -> Remedy {
    let types = view.types();
    let wants = |name| types.contains(&name);
    let unquoted = node.as_str().and_then(|text| Some(yaml::parse_scratch(text).ok()?.pop()?.root));
    let is_wanted =
        |bare: &Node| wants("integer") && bare.as_int().is_some() || wants("boolean") && bare.as_bool().is_some();
    match node.value() {
        Value::Bool(_) | Value::Int(_) | Value::Float(_) if wants("string") => {
            let written = node.span().text();
            Remedy {
                help: format!("quote it: \"{written}\""),
                patch: Patch::Replace(Node::from(&written).located(node)),
                fix: edit::quote(node).safe("quote the value"),
            }
        }
        Value::Str(_) if let Some(bare) = unquoted.filter(is_wanted) => Remedy {
            help: "remove the quotes".into(),
            fix: edit::replace(node, &bare).safe("remove the quotes"),
            patch: Patch::Replace(bare.located(node)),
        },
        Value::Map(_) if wants("string") => {
            Remedy::in_words("if this is one string, quote it: a colon and a space start a map")
        }
        Value::Map(_) if wants("array") => Remedy::in_words("start each item with `- `"),
        Value::List(_) if wants("object") => Remedy::in_words("write `key: value` lines with no `- ` before them"),
        Value::Null => Remedy::in_words("fill it in or remove it"),
        Value::Str(text) if wants("array") => Remedy {
            fix: split_into_list(node, view),
            ..Remedy::in_words(format!("write a list, one item to a value: [{}]", excerpt(text).replace(' ', ", ")))
        },
        Value::Str(text) if view.field("name").is_some() => Remedy {
            // Most maps need more than a name.
            fix: (view.fields().count() == 1)
                .then(|| edit::replace(node, map! { "name" => text }).safe("add `name:`"))
                .flatten(),
            ..Remedy::in_words(format!("write `name: {}`", excerpt(text)))
        },
        _ => Remedy::in_words(format!("write {} here", type_names(&types))),
    }
}

/// A text with quotes or other syntax of a shell cannot be split at its spaces.
fn split_into_list(node: &Node, list: SchemaView) -> Option<Fix> {
    let is_plain = |c: char| c.is_alphanumeric() || " -_./:=".contains(c);
    let words: Vec<_> = node.str().split_whitespace().collect();
    if !list.items()?.types().contains(&"string") || !node.str().chars().all(is_plain) || words.is_empty() {
        return None;
    }
    let change = edit::replace(node, Node::from_items(words.iter().copied()));
    if words.len() == 1 { change.safe("make it a list") } else { change.guess("make a list of its words") }
}

pub fn report_quantity(node: &Node, findings: &mut Findings) {
    let written = node.scalar_text().unwrap_or_default();
    if let (Value::Float(_), Some(amount)) = (node.value(), node.as_quantity()) {
        let message = format!("the bare fraction {written} is not a quantity in a custom resource");
        let fix = edit::replace(node, amount).safe(format!("write `{amount}`"));
        findings.report(&INVALID_QUANTITY, node, message, format!("write {amount}, or quote it")).fix(fix);
        return;
    }
    let shown = if written.is_empty() { node.type_name().into() } else { format!("`{}`", excerpt(&written)) };
    let (help, fix) = match meant_size(&written) {
        Some(meant) => {
            let (change, order) = (edit::replace(node, &meant), format!("write `{meant}`"));
            // `4GiB` can only be `4Gi`, but `4GB` may as well be `4G`.
            let fix = if written.contains(['i', 'I']) { change.safe(order) } else { change.guess(order) };
            (format!("did you mean `{meant}`?"), fix)
        }
        None => ("write a number with an optional suffix, such as 2, 500m or 16Gi".into(), None),
    };
    findings.report(&INVALID_QUANTITY, node, format!("{shown} is not a quantity"), help).fix(fix);
}

/// Reads `4GB`, `4g` and `4 GiB` as `4Gi`.
fn meant_size(written: &str) -> Option<String> {
    let (number, unit) = written.split_at(written.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit = unit.trim().to_ascii_uppercase();
    let (prefix, rest) = unit.split_at_checked(1)?;
    let meant = format!("{number}{prefix}i");
    (matches!(rest, "" | "B" | "I" | "IB") && Quantity::parse(&meant).is_some()).then_some(meant)
}

fn type_names(types: &[&str]) -> String {
    let names = types.iter().filter_map(|&name| match name {
        "string" => Some("a string"),
        "integer" => Some("a whole number"),
        "number" => Some("a number"),
        "boolean" => Some("true or false"),
        "array" => Some("a list"),
        "object" => Some("a map"),
        _ => None,
    });
    words::series(names, "or")
}
