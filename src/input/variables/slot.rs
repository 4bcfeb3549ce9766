//! The field that a placeholder stands in, and who else may fill it in there.

use std::collections::HashMap;
use std::ops::Range;

use super::own::{OwnValue, OwnValues};
use super::scan::{Form, Placeholder};
use super::site::{self, Site};
use crate::base::source::Span;
use crate::yaml::{self, Node, Text};

#[derive(Clone)]
pub struct PlaceholderSlot {
    /// The keys that lead to the field.
    pub keys: Vec<Text>,
    pub is_key: bool,
    /// Whether the placeholder is all of the key or value, apart from quotes.
    pub is_whole: bool,
    /// Whether the value has neither quotes nor a block of its own.
    pub is_plain: bool,
    /// Whether the value has no space in it.
    is_word: bool,
    is_env_value: bool,
    /// Whether the program that reads the field fills the placeholder in.
    is_for_reader: bool,
    /// Whether the placeholder is in an `env` value or an argument, and would reach the program as it is.
    reaches_program: bool,
    pub own_value: OwnValue,
    /// The `muster/ignore` of the object.
    pub ignored_rules: Text,
}

/// The slot of each placeholder, or `None` for one in a comment. There are none at all if the text is no YAML.
pub fn slots(text: &str, placeholders: &[Placeholder], values: &Node) -> Option<Vec<Option<PlaceholderSlot>>> {
    let parse = |blanks_lines| yaml::parse_scratch(&masked(text, placeholders, blanks_lines));
    let mut slots = vec![None; placeholders.len()];
    for document in parse(false).or_else(|_| parse(true)).ok()? {
        site::visit(&document.root, &mut |site| {
            let Some(range) = site.span.range_in(Span::SCRATCH) else { return };
            let written = text.get(range.clone()).unwrap_or_default();
            let first = placeholders.partition_point(|placeholder| placeholder.range.start < range.start);
            let inside = placeholders[first..].iter().take_while(|placeholder| placeholder.range.end <= range.end);
            let mut own_values = HashMap::new();
            for (at, placeholder) in (first..).zip(inside) {
                let (name, offset) = (placeholder.name, placeholder.range.start - range.start);
                let mut slot = PlaceholderSlot::new(site, written, offset, placeholder, !values.is_empty());
                if values[name].exists() && slot.is_program_text() && (!slot.is_word || site.is_script()) {
                    let find = || OwnValues::new(written, name, values[name].str(), site.env_value(name, text));
                    slot.own_value = own_values.entry(name).or_insert_with(find).at(offset);
                }
                slots[at].get_or_insert(slot);
            }
        });
    }
    Some(slots)
}

/// The text with a word in the place of each placeholder, since braces may not parse. Every offset stays the same.
fn masked(text: &str, placeholders: &[Placeholder], blanks_lines: bool) -> String {
    let mut masked = text.to_owned();
    for (at, Placeholder { range, name, form }) in placeholders.iter().enumerate() {
        let length = range.len();
        // A variable keeps its name, so that a script still shows what it reads. The number keeps two keys apart.
        let word = || match form {
            Form::Foreign | Form::Capitals => format!("x{at}{}", "x".repeat(length)),
            _ => format!("${name}.{at}{}", "x".repeat(length)),
        };
        let mask = if blanks_lines && is_own_line(text, range) { " ".repeat(length) } else { word() };
        masked.replace_range(range.clone(), &mask[..length]);
    }
    masked
}

pub fn is_own_line(text: &str, range: &Range<usize>) -> bool {
    let before = text[..range.start].trim_end_matches(' ');
    (before.is_empty() || before.ends_with('\n')) && text[range.end..].trim_start_matches(' ').starts_with('\n')
}

/// `written` without an escaped line break at its end, which joins two lines between double quotes.
fn before_line_continuation(written: &str) -> &str {
    written.trim_end_matches(' ').strip_suffix("\\\n").unwrap_or(written)
}

impl PlaceholderSlot {
    /// `written` is the whole key or value as the file has it, and the placeholder starts at `offset` in that. A run
    /// that `has_variables` is more likely to have forgotten one.
    pub fn new(site: &Site, written: &str, offset: usize, placeholder: &Placeholder, has_variables: bool) -> Self {
        let own_text = &written[offset..offset + placeholder.range.len()];
        let mut slot = Self {
            keys: site.keys.into(),
            is_key: site.is_key,
            is_whole: written.trim_matches(['"', '\'']).len() == placeholder.range.len(),
            is_plain: !written.starts_with(['"', '\'']) && !written.contains('\n'),
            // The parsed text may have a mask in place of `{{ name }}`.
            is_word: !site.text().contains(char::is_whitespace) && !own_text.contains(' '),
            is_env_value: site.env_name().is_some(),
            is_for_reader: site.is_expanded_by_reader(placeholder, own_text),
            reaches_program: false,
            own_value: OwnValue::Unset,
            ignored_rules: site.object.annotations()["muster/ignore"].str().into(),
        };
        let (name, is_bare) = (placeholder.name, placeholder.form == Form::Bare);
        // A password or a hash may have a dollar sign between its letters.
        let may_be_text = is_bare
            && before_line_continuation(&written[..offset]).ends_with(|c: char| c.is_alphanumeric() || c == '\\');
        let is_unexpanded = if slot.is_env_value {
            slot.is_word || has_variables && !site.may_run_as_script()
        } else {
            // A block of one line is a script for the image's own entrypoint, unless it is an option.
            let may_be_script =
                || site.starts_shell() || site.value.str().ends_with('\n') && !site.text().starts_with('-');
            slot.is_argument() && (site.starts_known_program() || has_variables && !may_be_script())
        };
        // The rule `unexpanded-variable` speaks of the container's own names, and says how to have them filled in.
        slot.reaches_program = slot.is_env_value && slot.is_whole && !is_bare
            || is_unexpanded && (has_variables || !may_be_text) && !site.is_set_in_container(name, written);
        slot
    }

    /// Whether the text is surely a placeholder, and no shell or program will fill it in.
    pub fn needs_value(&self, placeholder: &Placeholder) -> bool {
        // `$name` in lower case is as likely to be a part of a pattern or a path, and `${env:HOME}` is for a program.
        let is_in_capitals = !placeholder.name.contains(char::is_lowercase);
        match placeholder.form {
            _ if self.is_for_reader => false,
            Form::Bare | Form::Braced(_) | Form::Computed if self.reaches_program => is_in_capitals,
            _ if self.is_program_text() => false,
            Form::Bare | Form::Computed => is_in_capitals,
            Form::Braced(_) | Form::Foreign | Form::Capitals => true,
            Form::Escaped => false,
        }
    }

    /// The key of the field itself.
    pub fn key(&self) -> &str {
        self.keys.last().map_or("", Text::as_str)
    }

    /// Whether a change to it may restart Pods.
    pub fn is_in_spec(&self) -> bool {
        self.keys.first().is_some_and(|key| key == "spec")
    }

    /// Whether the kubelet reads it, and turns `$$` into `$`.
    pub fn is_read_by_kubelet(&self) -> bool {
        self.is_env_value || matches!(self.key(), "command" | "args")
    }

    /// Whether a shell or a program reads the text, so that `$NAME` in it may be meant for them.
    pub fn is_program_text(&self) -> bool {
        const HOLDERS: [&str; 9] = [
            "command",
            "args",
            "data",
            "stringData",
            "annotations",
            "entrypoint",
            "flinkProperties",
            "logConfig",
            "rayStartParams",
        ];
        let key = self.key();
        let is_script =
            ["script", "Command", "YAML", "hostFormat", "source", "manifest"].iter().any(|end| key.ends_with(end));
        !key.starts_with("muster/")
            && (self.is_env_value || is_script || self.keys.iter().any(|key| HOLDERS.contains(&key.as_str())))
    }

    /// Whether it is one argument of a program, where no shell would fill it in.
    pub fn is_argument(&self) -> bool {
        self.is_word && matches!(self.key(), "command" | "args")
    }
}
