//! `$NAME` and `${NAME}`, filled in where that is surely meant, and stand-ins for those that have no value.

mod ambiguity;
mod branches;
mod evaluation;
mod exemption;
mod expression;
mod file;
mod filling;
mod flux;
mod outline;
mod own;
mod reader;
mod scan;
mod site;
mod slot;
mod splice;
mod stand_in;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::ambiguity::{check_applied_operators, check_mounted_script, check_quoted_exemption};
pub use self::exemption::SUBSTITUTE_KEY;
use self::exemption::{Exemption, Exemptions};
pub use self::file::gather;
use self::filling::Filling;
pub use self::flux::substitute_as_flux;
use self::scan::Form;
use self::slot::PlaceholderSlot;
use self::splice::splice;
pub use self::stand_in::StandIns;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::{Location, Making, Source};
use crate::yaml::Node;

pub struct FilledText {
    pub source: Arc<Source>,
    /// The placeholders that have no value, other than those that a shell may be meant to fill in.
    pub unfilled: Vec<Location>,
    pub unfilled_names: BTreeSet<String>,
    pub ambiguities: Vec<Diagnostic>,
}

/// Whether `text` may have a default that applies, which needs no value to be filled in.
pub fn has_default(text: &str) -> bool {
    let has_one = |text: &str| {
        let mut opened = memchr::memchr_iter(b'$', text.as_bytes()).filter_map(|at| text[at + 1..].strip_prefix('{'));
        opened.any(|rest| scan::name_at(rest).is_some_and(|name| rest[name.len()..].starts_with(':')))
    };
    has_one(text) && !outline::is_all_program_text(text, has_one)
}

/// Whether every dollar sign is for a shell, and `text` has none of the names that have a value.
fn is_all_for_shell(text: &str, values: &Node) -> bool {
    let has_name = || values.entries().iter().any(|(name, _)| text.contains(name.as_str()));
    !text.contains('$') || !has_name() && outline::is_all_in_scripts(text)
}

/// Fills in the `values`. With `stand_ins`, a placeholder that needs a value and has none gets a made-up one.
pub fn fill(source: &Arc<Source>, values: &Node, stand_ins: Option<StandIns>) -> FilledText {
    let source = &if stand_ins.is_some() { branches::first_only(source) } else { source.clone() };
    let (text, exemptions) = (source.text(), Exemptions::of(source.text()));
    let is_idle = stand_ins.is_none() && is_all_for_shell(text, values);
    let mut placeholders = if is_idle { Vec::new() } else { scan::placeholders(text) };
    placeholders.retain(|it| it.form != Form::Capitals || stand_ins.is_some());
    placeholders.retain(|it| exemptions.at(it.range.start) != Some(Exemption::Plain));
    let slots = if placeholders.is_empty() { None } else { slot::slots(text, &placeholders, values) };

    let (mut unfilled, mut unfilled_names) = (Vec::new(), BTreeSet::new());
    let (mut replacements, mut ambiguities) = (Vec::new(), Vec::new());
    for (at, placeholder) in placeholders.iter().enumerate() {
        let (place, slot) = (source.location(placeholder.range.clone()), slots.as_ref().and_then(|it| it[at].as_ref()));
        let is_variable = !matches!(placeholder.form, Form::Foreign | Form::Capitals);
        let mut filling = match slot {
            _ if is_variable && values[placeholder.name].exists() => {
                Filling::with_value(placeholder, place.text(), slot, values)
            }
            Some(slot) => Filling::without_value(placeholder, place.text(), slot, values, stand_ins),
            // Whole lines of YAML would go here, and the rest can be judged without them.
            None if slots.is_some() && stand_ins.is_some() && slot::is_own_line(text, &placeholder.range) => {
                let replacement = Some((String::new(), Making::StandIn { affects_fit: true }));
                Filling { replacement, ambiguity: None, is_unfilled: true }
            }
            None => continue,
        };
        if let Some(exemption) = exemptions.at(placeholder.range.start) {
            filling = filling.under_exemption(exemption, slot);
        }
        if let Some((ambiguity, slot)) = filling.ambiguity.zip(slot) {
            ambiguities.extend(ambiguity.report(place.clone(), &slot.ignored_rules));
        }
        if filling.is_unfilled {
            unfilled.push(place);
            if is_variable && slot.is_some() {
                unfilled_names.insert(placeholder.name.into());
            }
        }
        replacements.extend(filling.replacement.map(|(text, making)| (placeholder.range.clone(), text, making)));
    }
    let source = splice(source, replacements, |range| source.location(range));
    FilledText { source, unfilled, unfilled_names, ambiguities }
}

/// A variable that an object would be delivered with.
pub struct Leftover {
    pub place: Location,
    /// No mark exempts an image, since no Pod starts with a variable there.
    pub is_in_image: bool,
}

/// The variables that are still in an object when it is about to be delivered, and that nothing on the cluster will
/// fill in. Unless muster `knows_fields` that the operator reads as programs, only an image counts.
pub fn leftovers(object: &Node, knows_fields: bool) -> Vec<Leftover> {
    let (images_only, mut found) = (exemption::is_exempt(object) || !knows_fields, Vec::new());
    site::visit(object, &mut |site| {
        let is_in_image = site.keys.last().is_some_and(|key| key == "image");
        if !site.text().contains('$') || !is_in_image && (images_only || site.may_be_file()) {
            return;
        }
        let Some(whole) = Location::of(site.span) else { return };
        let written = whole.source.slice(whole.span).trim_end();
        for placeholder in scan::placeholders(written) {
            let slot = PlaceholderSlot::new(site, written, placeholder.range.start, &placeholder, false);
            let place = Location { span: whole.span.part(placeholder.range.clone()), ..whole.clone() };
            if matches!(placeholder.form, Form::Bare | Form::Braced(_) | Form::Computed)
                && slot.needs_value(&placeholder)
                && !place.traced().text().starts_with("$$")
            {
                found.push(Leftover { place, is_in_image });
            }
        }
    });
    found
}
