//! `$NAME` and `${NAME}`, filled in where that is surely meant, and stand-ins for those that have no value.

mod branches;
mod expression;
mod field;
mod file;
mod flux;
mod leftovers;
mod own;
mod scan;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use self::expression::Expression;
use self::field::{Field, OwnValue};
pub use self::file::gather;
pub use self::flux::substitute_as_flux;
pub use self::leftovers::leftovers;
use self::scan::{Form, Placeholder};
use crate::base::source::{Location, Making, Piece, Pieces, Source};
use crate::yaml::{self, Node};

/// With the value `disabled` in this annotation or label, an object tells Flux to leave its text alone.
const SUBSTITUTE_KEY: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// A job with unknown values is judged with two sets of stand-ins. What both runs find does not depend on them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StandIns {
    First,
    Second,
}

pub struct Filled {
    pub source: Arc<Source>,
    /// The placeholders that have no value, other than those that a shell may be meant to fill in.
    pub unfilled: Vec<Location>,
    pub unfilled_names: BTreeSet<String>,
    pub doubts: Vec<(Location, Doubt)>,
}

/// Why a placeholder may be meant for muster, or for the shell.
#[derive(Clone, Copy)]
pub enum Doubt {
    /// The script or its container gives the name another value.
    SetByScript,
    /// It has an operator, which a shell knows too.
    Computed,
    /// It is escaped, although muster has no value for it and would leave it alone.
    NeedlessEscape,
}

/// Whether `text` has a placeholder with a default, which needs no value to be filled in.
pub fn has_default(text: &str) -> bool {
    let mut opened = text.split('$').skip(1).filter_map(|rest| rest.strip_prefix('{'));
    opened.any(|rest| scan::name_at(rest).is_some_and(|name| rest[name.len()..].starts_with(':')))
}

pub fn fill(source: &Arc<Source>, values: &Node, stand_ins: Option<StandIns>) -> Filled {
    let dropped = stand_ins.map(|_| branches::alternatives(source.text())).unwrap_or_default();
    let dropped: Vec<_> = dropped.into_iter().map(|range| (range, String::new(), Making::Computed)).collect();
    let source = &if dropped.is_empty() { source.clone() } else { splice(source, dropped) };
    let text = source.text();
    let exempt = exempt_documents(text);
    let mut placeholders = scan::placeholders(text);
    placeholders.retain(|it| it.form != Form::Capitals || stand_ins.is_some());
    placeholders.retain(|it| !exempt.iter().any(|document| document.contains(&it.range.start)));
    let fields = if placeholders.is_empty() { None } else { field::fields(text, &placeholders, values) };

    let filled =
        Filled { source: source.clone(), unfilled: Vec::new(), unfilled_names: BTreeSet::new(), doubts: Vec::new() };
    let mut filling = Filling { values, stand_ins, filled };
    let mut replacements = Vec::new();
    for (at, placeholder) in placeholders.iter().enumerate() {
        let (written, field) =
            (source.location(placeholder.range.clone()), fields.as_ref().and_then(|all| all[at].as_ref()));
        let has_value =
            !matches!(placeholder.form, Form::Foreign | Form::Capitals) && values[placeholder.name].exists();
        let replacement = match field {
            _ if has_value => filling.with_value(placeholder, field, written).map(|text| (text, Making::Computed)),
            Some(field) => filling.without_value(placeholder, field, written),
            // Whole lines of YAML would go here, and the rest can be judged without them.
            None if fields.is_some() && stand_ins.is_some() && field::is_own_line(text, &placeholder.range) => {
                filling.filled.unfilled.push(written);
                Some((String::new(), Making::StandIn { affects_fit: true }))
            }
            None => None,
        };
        replacements.extend(replacement.map(|(text, making)| (placeholder.range.clone(), text, making)));
    }
    if !replacements.is_empty() {
        filling.filled.source = splice(source, replacements);
    }
    filling.filled
}

/// The text may be no YAML until it is filled in, so the mark is looked for in the text.
fn exempt_documents(text: &str) -> Vec<Range<usize>> {
    let is_exempt = |document: &str| {
        let mut after_key = document.split(SUBSTITUTE_KEY).skip(1);
        after_key.any(|rest| rest.trim_start_matches(['"', '\'', ':', ' ']).starts_with("disabled"))
    };
    if !is_exempt(text) {
        return Vec::new();
    }
    yaml::document_ranges(text).filter(|range| is_exempt(&text[range.clone()])).collect()
}

/// Whether it is surely a placeholder, and no shell or program will fill it in.
fn lacks_value(placeholder: &Placeholder, field: &Field) -> bool {
    // `$name` in lower case is as likely to be a part of a pattern or a path, and `${env:HOME}` is for a program.
    let is_in_capitals = !placeholder.name.contains(char::is_lowercase);
    match placeholder.form {
        Form::Braced(_) | Form::Computed if field.is_whole_env_value() || field.is_final_argument => is_in_capitals,
        _ if field.is_program_text() => false,
        Form::Bare | Form::Computed => is_in_capitals,
        Form::Braced(_) | Form::Foreign | Form::Capitals => true,
        Form::Escaped => false,
    }
}

struct Filling<'a> {
    values: &'a Node,
    stand_ins: Option<StandIns>,
    filled: Filled,
}

impl Filling<'_> {
    fn evaluate(&self, written: &str) -> Option<String> {
        if let Some(expression) = Expression::parse(written) {
            return expression.evaluate(&|name| self.values[name].as_str()).ok();
        }
        // What is left are the operators that only a shell has.
        let inside = written.strip_prefix("${")?.strip_suffix('}')?;
        let name = scan::name_at(inside)?;
        let value = self.values[name].as_str()?;
        Some(inside[name.len()..].strip_prefix('+').unwrap_or(value).into())
    }

    fn with_value(&mut self, placeholder: &Placeholder, field: Option<&Field>, written: Location) -> Option<String> {
        let own_value = field.map_or(OwnValue::Unset, |field| field.own_value);
        let is_for_shell =
            own_value != OwnValue::Unset || field.is_some_and(|it| it.is_program_text() && it.is_in_spec());
        let value = self.values[placeholder.name].str();
        match placeholder.form {
            Form::Escaped => Some(written.text()[1..].into()),
            Form::Computed if is_for_shell => {
                if own_value == OwnValue::Unset {
                    self.filled.doubts.push((written.clone(), Doubt::Computed));
                }
                self.with_inner_values(written.text())
            }
            Form::Computed => self.evaluate(written.text()),
            form => {
                if own_value == OwnValue::Other {
                    self.filled.doubts.push((written, Doubt::SetByScript));
                }
                Some(if let (Form::Braced(Some(default)), "") = (form, value) { default } else { value }.into())
            }
        }
    }

    /// An expression that is left for the shell, with values for the names inside it, as for `B` in `${A:-${B}}`.
    fn with_inner_values(&self, written: &str) -> Option<String> {
        let (mut text, inside) = (written.to_owned(), &written[1..]);
        for inner in
            scan::placeholders(inside).iter().rev().filter(|it| matches!(it.form, Form::Bare | Form::Braced(_)))
        {
            if let Some(value) = self.values[inner.name].as_str() {
                let value = self.evaluate(&inside[inner.range.clone()]).unwrap_or_else(|| value.into());
                text.replace_range(inner.range.start + 1..inner.range.end + 1, &value);
            }
        }
        (text != written).then_some(text)
    }

    fn without_value(
        &mut self,
        placeholder: &Placeholder,
        field: &Field,
        written: Location,
    ) -> Option<(String, Making)> {
        let (form, text) = (placeholder.form, written.text());
        let computed = match form {
            Form::Capitals if !field.refuses_capitals() => return None,
            Form::Escaped => return self.unescaped(field, written).map(|text| (text, Making::Computed)),
            Form::Computed if field.is_program_text() => self.with_inner_values(text),
            Form::Braced(Some(default)) if !field.is_program_text() => Some(default.into()),
            Form::Computed => self.evaluate(text),
            _ => None,
        };
        if let Some(computed) = computed {
            return Some((computed, Making::Computed));
        }
        let is_unfilled = lacks_value(placeholder, field);
        if is_unfilled {
            self.filled.unfilled.push(written.clone());
            if !matches!(form, Form::Foreign | Form::Capitals) {
                self.filled.unfilled_names.insert(placeholder.name.into());
            }
        }
        let choice = self.stand_ins?;
        if !field.is_program_text() {
            let making = Making::StandIn { affects_fit: field.affects_fit() };
            return is_unfilled.then(|| (field.stand_in(placeholder.name, choice), making));
        }
        // Unless it is an argument, it stays a variable for the rules that read scripts, in a form that is text in
        // YAML's flow style too.
        let stand_in = match form {
            Form::Computed => return None,
            _ if field.is_argument() => field.stand_in(placeholder.name, choice),
            Form::Foreign if text.starts_with('<') && !field.is_plain => return None,
            Form::Foreign => "$UNKNOWN".into(),
            _ if field.is_plain => format!("${}", placeholder.name),
            _ => text.into(),
        };
        Some((stand_in, Making::StandIn { affects_fit: false }))
    }

    /// As in Flux, `$$` is an escape only where there are variables. The kubelet undoes it in the fields that it reads.
    fn unescaped(&mut self, field: &Field, written: Location) -> Option<String> {
        if self.values.is_empty() || field.is_read_by_kubelet() {
            return None;
        }
        if field.is_in_spec() {
            self.filled.doubts.push((written, Doubt::NeedlessEscape));
            return None;
        }
        Some(written.text()[1..].into())
    }
}

fn splice(source: &Arc<Source>, replacements: Vec<(Range<usize>, String, Making)>) -> Arc<Source> {
    splice_from(source, replacements, |range| source.location(range))
}

/// `origin` says what to blame for the text that replaces a range.
fn splice_from(
    source: &Arc<Source>,
    replacements: Vec<(Range<usize>, String, Making)>,
    origin: impl Fn(Range<usize>) -> Location,
) -> Arc<Source> {
    let (mut text, mut pieces, mut copied_to) = (String::new(), Vec::new(), 0);
    let mut add = |part: &str, written, making| {
        pieces.push(Piece { start: text.len(), written, making });
        text.push_str(part);
    };
    for (range, replacement, making) in replacements {
        add(&source.text()[copied_to..range.start], source.location(copied_to..range.start), Making::Copied);
        copied_to = range.end;
        add(&replacement, origin(range), making);
    }
    add(&source.text()[copied_to..], source.location(copied_to..source.text().len()), Making::Copied);
    Source::built(source.path(), text, Pieces(pieces))
}
