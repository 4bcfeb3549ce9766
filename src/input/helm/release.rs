//! What a chart is told when it is built, beside its values files.

use serde_json::Value;

use crate::base::source::Span;
use crate::config;

#[derive(Clone, Debug, Default)]
pub struct Release {
    pub name: String,
    pub namespace: Option<String>,
    pub assignments: Vec<Assignment>,
    pub keeps_tests: bool,
    pub skips_crds: bool,
    pub skips_schema: bool,
}

/// `KEY=VALUE` in the syntax of Helm's `--set`.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub typing: Typing,
    pub text: String,
    /// Where the value is written, if a file holds it.
    pub span: Span,
}

/// In the order in which Helm applies them, whatever the order of its flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Typing {
    Json,
    /// Helm makes a number, a boolean or a null of what looks like one.
    Guessed,
    Text,
}

/// What a chart sees of the cluster. Helm has defaults for both.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

impl Release {
    pub fn declared(chart: &config::ChartSource, default_name: Option<&str>, default_namespace: Option<&str>) -> Self {
        let mut assignments = Vec::new();
        chart.table.iter().for_each(|(key, value)| flatten(key, value, &mut assignments));
        for text in &chart.set {
            // Helm would let a text of the table win over a later `--set`.
            let key = text.split('=').next();
            assignments.retain(|earlier| earlier.typing != Typing::Text || earlier.text.split('=').next() != key);
            assignments.push(Assignment { typing: Typing::Guessed, text: text.clone(), span: Span::NONE });
        }
        Self {
            name: chart.release.as_deref().or(default_name).unwrap_or("release-name").into(),
            namespace: chart.namespace.as_deref().or(default_namespace).map(Into::into),
            assignments,
            ..Self::default()
        }
    }

    /// The same with no types but those that Helm guesses, as muster 0.1 passed a `set` table. `None` if that is no change.
    pub fn untyped(&self) -> Option<Self> {
        let is_typed = |Assignment { typing, text, .. }: &Assignment| {
            let value = text.split_once('=').map_or("", |(_, value)| value).to_lowercase();
            let is_guessed = ["true", "false", "null"].contains(&value.as_str()) || value.parse::<i64>().is_ok();
            *typing == Typing::Json || *typing == Typing::Text && (is_guessed || value.starts_with("\\{"))
        };
        let is_empty = |it: &&Assignment| it.typing == Typing::Json && it.text.ends_with([']', '}']);
        let guessed =
            |it: &Assignment| Assignment { typing: Typing::Guessed, text: it.text.replacen("=\\{", "={", 1), ..*it };
        let assignments = self.assignments.iter().filter(|it| !is_empty(it)).map(guessed).collect();
        self.assignments.iter().any(is_typed).then(|| Self { assignments, ..self.clone() })
    }
}

/// A values file would turn whole numbers into floats, which print as `2e+06`.
fn flatten(key: &str, value: &Value, all: &mut Vec<Assignment>) {
    let mut assign =
        |typing, text: String| all.push(Assignment { typing, text: format!("{key}={text}"), span: Span::NONE });
    match value {
        Value::Object(inner) => inner.iter().for_each(|(name, value)| flatten(&format!("{key}.{name}"), value, all)),
        Value::Array(items) => {
            assign(Typing::Json, "[]".into());
            items.iter().enumerate().for_each(|(at, item)| match item {
                Value::Object(inner) if inner.is_empty() => {
                    all.push(Assignment { typing: Typing::Json, text: format!("{key}[{at}]={{}}"), span: Span::NONE });
                }
                _ => flatten(&format!("{key}[{at}]"), item, all),
            });
        }
        Value::String(text) => assign(Typing::Text, literal(text)),
        Value::Number(number) if number.is_f64() => assign(Typing::Json, number.to_string()),
        other => assign(Typing::Guessed, other.to_string()),
    }
}

/// A value of an assignment that Helm reads back as exactly this text.
pub fn literal(text: &str) -> String {
    text.replace('\\', "\\\\").replace(',', "\\,").replace('{', "\\{")
}

/// A parameter as Argo CD hands it to Helm: a comma is text, except in a list such as `{a,b}`.
pub fn as_parameter(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        value.into()
    } else {
        value.replace("\\,", ",").replace(',', "\\,")
    }
}
