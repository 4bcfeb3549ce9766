//! A trial run that stops a value from growing without bound. The step limit cannot, since one step can double a value.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};
use regex::{Captures, Regex};

use crate::base::limits::{FILE_BYTES, NESTING, TEMPLATE_STEPS, TEMPLATE_VALUES};

const TOO_LARGE: &str = "this value is too deep or too long";

pub struct ValueMeasure {
    values: usize,
    pub has_undefined: bool,
}

/// Refuses a value that holds itself, or is vast.
pub fn measure(value: &Value) -> Result<ValueMeasure, Error> {
    let (mut waiting, mut bytes) = (vec![(value.clone(), 0)], 0);
    let mut size = ValueMeasure { values: 0, has_undefined: false };
    while let Some((value, depth)) = waiting.pop() {
        size.has_undefined |= value.is_undefined();
        bytes += value.as_str().map_or(0, str::len) as u64;
        if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
            for item in value.try_iter()?.take(TEMPLATE_VALUES + 1) {
                size.values += 1;
                waiting.push((if value.kind() == ValueKind::Map { value.get_item(&item)? } else { item }, depth + 1));
            }
        }
        if depth > NESTING || size.values > TEMPLATE_VALUES || bytes > FILE_BYTES {
            return Err(too_large());
        }
    }
    Ok(size)
}

fn too_large() -> Error {
    Error::new(ErrorKind::InvalidOperation, TOO_LARGE)
}

pub fn is_refusal(error: &Error) -> bool {
    error.detail() == Some(TOO_LARGE)
}

/// The template with a check wherever a name gets a value: after each `set`, and at the start of each macro. Every
/// line keeps its number.
pub fn with_checks(template: &str) -> String {
    const SET: &str = r"set +(?<name>[A-Za-z_0-9]+)[^%=]*=";
    const MACRO: &str = r"macro +[A-Za-z_0-9]+ *\((?<parameters>[^%]*)\)";
    static BINDING: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r"(?s)\{{%[-+]?[ \n]*(?:{SET}|{MACRO}).*?%\}}")).ok());
    let checked = |binding: &Captures| {
        let bound = binding.name("name").or(binding.name("parameters")).map_or("", |names| names.as_str());
        let names = bound.split(',').filter_map(|parameter| parameter.split('=').next()).map(str::trim);
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let check = |name| format!("{{% set _ = muster_bounded({name} | default(none)) %}}");
        binding[0].to_owned() + &names.filter(is_name).map(check).collect::<String>()
    };
    BINDING.as_ref().map_or(template.into(), |binding| binding.replace_all(template, checked).into_owned())
}

/// Prepares an environment for the templates of [`with_checks`].
pub fn register(environment: &mut Environment) {
    // A list that grows by one item in a loop is measured again at each turn.
    const MOST_MEASURED: usize = 50 * TEMPLATE_VALUES;
    let measured = AtomicUsize::new(0);
    environment.set_fuel(Some(3 * TEMPLATE_STEPS));
    environment.add_function("muster_bounded", move |value: Option<Value>| {
        let values = value.as_ref().map_or(Ok(0), |value| measure(value).map(|size| size.values))?;
        if measured.fetch_add(values, Ordering::Relaxed) > MOST_MEASURED { Err(too_large()) } else { Ok(()) }
    });
}
