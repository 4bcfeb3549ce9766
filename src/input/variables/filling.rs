//! What becomes of one placeholder.

use super::ambiguity::Ambiguity;
use super::exemption::Exemption;
use super::expression::Substitution;
use super::own::OwnValue;
use super::scan::{self, Form, Placeholder};
use super::slot::PlaceholderSlot;
use super::stand_in::StandIns;
use crate::base::source::Making;
use crate::yaml::Node;

/// By default the placeholder stays, and is somebody else's to fill in.
#[derive(Default)]
pub struct Filling {
    pub replacement: Option<(String, Making)>,
    pub ambiguity: Option<Ambiguity>,
    /// Whether it has no value, and nobody else will give it one.
    pub is_unfilled: bool,
}

impl Filling {
    fn computed(text: Option<String>) -> Self {
        Self { replacement: text.map(|text| (text, Making::Computed)), ..Self::default() }
    }

    /// `written` is the text of the placeholder. It has no slot in a comment, or in a text that is no YAML.
    pub fn with_value(placeholder: &Placeholder, written: &str, slot: Option<&PlaceholderSlot>, values: &Node) -> Self {
        let own_value = slot.map_or(OwnValue::Unset, |slot| slot.own_value);
        let is_in_script = slot.is_some_and(|slot| slot.is_program_text() && slot.is_in_spec());
        let value = values[placeholder.name].str();
        let text = match placeholder.form {
            Form::Escaped => return Self::computed(Some(written[1..].into())),
            Form::Computed if own_value != OwnValue::Unset => {
                return Self::computed(with_inner_values(written, values));
            }
            Form::Computed if is_in_script => {
                let ambiguity = Some(Ambiguity::Computed);
                return Self { ambiguity, ..Self::computed(with_inner_values(written, values)) };
            }
            Form::Computed => return Self::computed(evaluate(written, values)),
            Form::Braced(Some(default)) if value.is_empty() => default,
            _ => value,
        };
        let ambiguity = (own_value == OwnValue::Other).then_some(Ambiguity::SetByScript);
        Self { ambiguity, ..Self::computed(Some(text.into())) }
    }

    pub fn without_value(
        placeholder: &Placeholder,
        written: &str,
        slot: &PlaceholderSlot,
        values: &Node,
        stand_ins: Option<StandIns>,
    ) -> Self {
        let computed = match placeholder.form {
            Form::Capitals if !slot.refuses_capitals() => return Self::default(),
            Form::Escaped => return Self::unescaped(written, slot, values),
            Form::Computed if slot.is_program_text() => with_inner_values(written, values),
            Form::Computed => evaluate(written, values),
            Form::Braced(Some(default)) if !slot.is_program_text() => Some(default.into()),
            _ => None,
        };
        if computed.is_some() {
            return Self::computed(computed);
        }
        let replacement = stand_ins.and_then(|choice| stand_in(placeholder, written, slot, choice));
        Self { replacement, ambiguity: None, is_unfilled: slot.needs_value(placeholder) }
    }

    /// As in Flux, `$$` is an escape only where there are variables. The kubelet undoes it in the fields that it reads.
    fn unescaped(written: &str, slot: &PlaceholderSlot, values: &Node) -> Self {
        if values.is_empty() || slot.is_read_by_kubelet() {
            Self::default()
        } else if slot.is_in_spec() {
            Self { ambiguity: Some(Ambiguity::NeedlessEscape), ..Self::default() }
        } else {
            Self::computed(Some(written[1..].into()))
        }
    }

    /// The placeholder stays after all. Where filling it in would have changed what runs, that is reported.
    pub fn under_exemption(self, exemption: Exemption, slot: Option<&PlaceholderSlot>) -> Self {
        let decides_what_runs = slot.is_some_and(|slot| slot.is_in_spec() || slot.key().starts_with("muster/"));
        let would_be_filled = matches!(self.replacement, Some((_, Making::Computed)));
        let ambiguity = match exemption {
            Exemption::Quoted if would_be_filled && decides_what_runs => Some(Ambiguity::QuotedExemption),
            Exemption::Commented if would_be_filled => Some(Ambiguity::CommentedExemption),
            _ => None,
        };
        Self { ambiguity, ..Self::default() }
    }
}

fn stand_in(
    placeholder: &Placeholder,
    written: &str,
    slot: &PlaceholderSlot,
    choice: StandIns,
) -> Option<(String, Making)> {
    if !slot.is_program_text() {
        let making = Making::StandIn { affects_fit: slot.affects_fit() };
        return slot.needs_value(placeholder).then(|| (slot.stand_in(placeholder.name, choice), making));
    }
    // In a script it stays a variable, for the rules that read scripts. Braces would break YAML's flow style.
    let text = match placeholder.form {
        Form::Computed => return None,
        _ if slot.is_argument() => slot.stand_in(placeholder.name, choice),
        Form::Foreign if written.starts_with('<') && !slot.is_plain => return None,
        Form::Foreign => "$UNKNOWN".into(),
        _ if slot.is_plain => format!("${}", placeholder.name),
        _ => written.into(),
    };
    Some((text, Making::StandIn { affects_fit: false }))
}

fn evaluate(written: &str, values: &Node) -> Option<String> {
    if let Some(substitution) = Substitution::parse(written) {
        return substitution.evaluate(&|name| values[name].as_str()).ok();
    }
    // What is left are the operators that only a shell has: `-`, `+` and `?`.
    let inside = written.strip_prefix("${")?.strip_suffix('}')?;
    let name = scan::name_at(inside)?;
    let value = values[name].as_str()?;
    Some(inside[name.len()..].strip_prefix('+').unwrap_or(value).into())
}

/// An expression that is left for the shell, with values for the names inside it, as for `B` in `${A:-${B}}`.
pub fn with_inner_values(written: &str, values: &Node) -> Option<String> {
    let (mut text, inside) = (written.to_owned(), &written[1..]);
    for inner in scan::placeholders(inside).iter().rev() {
        let own = &inside[inner.range.clone()];
        let value = match (inner.form, values[inner.name].as_str()) {
            (Form::Bare | Form::Braced(_), Some(value)) => evaluate(own, values).or_else(|| Some(value.into())),
            (Form::Escaped, Some(_)) => Some(own[1..].into()),
            (Form::Computed, _) => with_inner_values(own, values),
            _ => None,
        };
        if let Some(value) = value {
            text.replace_range(inner.range.start + 1..inner.range.end + 1, &value);
        }
    }
    (text != written).then_some(text)
}
