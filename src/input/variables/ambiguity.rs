//! Placeholders that may be meant for muster, or for somebody else.

use super::exemption::{self, SUBSTITUTE_KEY};
use super::scan::{self, Form};
use super::site;
use crate::base::diagnostic::{Diagnostic, Findings, rules};
use crate::base::source::{Location, Making};
use crate::base::words;
use crate::config::RuleSelector;
use crate::yaml::Node;

rules! {
    /// A `${VARIABLE}` may be meant for muster, or for the shell.
    ///
    /// muster has a value of that name, and the script or its container sets the name too, or applies an operator to it,
    /// as in `${TAG:0:7}`. Write `$${TAG}` to leave it to the shell, or give muster's variable another name. It is also
    /// reported under a `substitute: "disabled"` in quotes, which muster 0.1.0 ignored, since the job would now change.
    AMBIGUOUS_VARIABLE = "ambiguous-variable", Delivery, Error;
}

#[derive(Clone, Copy)]
pub enum Ambiguity {
    /// The script or its container gives the name another value.
    SetByScript,
    /// It has an operator, which a shell knows too.
    Computed,
    /// It is escaped, although muster has no value for it and so leaves the escape as it is.
    NeedlessEscape,
    /// Its object is exempt by a mark in quotes, and may be running with the placeholder filled in.
    QuotedExemption,
    /// The mark of its object is commented out, and the object may be running with the placeholder as it is.
    CommentedExemption,
}

impl Ambiguity {
    /// `ignored_rules` is the `muster/ignore` of the object.
    pub fn report(self, place: Location, ignored_rules: &str) -> Option<Diagnostic> {
        if RuleSelector::any_covers(ignored_rules, &AMBIGUOUS_VARIABLE) {
            return None;
        }
        let (message, help) = self.words(place.text());
        Some(Diagnostic::new(&AMBIGUOUS_VARIABLE, place, message, help))
    }

    /// The message and the help.
    fn words(self, placeholder: &str) -> (String, String) {
        let written = words::excerpt(placeholder);
        let escaped =
            if written.starts_with("${") { format!("${written}") } else { format!("$${{{}}}", &written[1..]) };
        match self {
            Self::SetByScript => (
                format!("muster's value for `{written}` would replace the one that the container sets itself"),
                format!("write `{escaped}` to leave it to the shell, or give muster's variable another name"),
            ),
            Self::Computed => (
                format!("`{written}` is left to the shell, which does not have muster's value for it"),
                format!("give the result a variable of its own, or write `{escaped}` if the shell has the value"),
            ),
            Self::NeedlessEscape => (
                format!("`{written}` escapes a name that has no value, so both dollar signs stay"),
                "write one `$` in a script; elsewhere, give the name any value, so that the escape applies".into(),
            ),
            Self::QuotedExemption => (
                format!("`substitute: \"disabled\"` keeps `{written}` as it is, and muster 0.1.0 filled it in"),
                "remove that mark to keep what runs, or write `disabled` without quotes to keep this text".into(),
            ),
            Self::CommentedExemption => (
                format!("`{written}` is not filled in, because a comment says `substitute: disabled`"),
                "delete that comment to have it filled in, or make it an annotation to keep this text".into(),
            ),
        }
    }
}

/// Judges an object whose whole content enters the revision of a job, as a `spec` is judged when it is filled in.
pub fn check_quoted_exemption(object: &Node, values: &Node, findings: &mut Findings) {
    let mark = object.annotations()[SUBSTITUTE_KEY].or(&object.labels()[SUBSTITUTE_KEY]);
    if !exemption::is_exempt(object) || !mark.value_span().text().starts_with(['"', '\'']) {
        return;
    }
    site::visit(object, &mut |site| {
        let written = site.span.text();
        if let Some(kept) = scan::placeholders(&written).into_iter().find(|it| values[it.name].exists()) {
            let (message, help) = Ambiguity::QuotedExemption.words(&written[kept.range.clone()]);
            findings.report(&AMBIGUOUS_VARIABLE, site.span.part(kept.range), message, help);
        }
    });
}

/// Reports each operator that has been applied in the `inputs` of a revision. muster 0.1.0 delivered those as they were
/// written, so the job would get another name. `computed` are the variables whose own values come from one.
pub fn check_applied_operators(inputs: &Node, computed: &[String], findings: &mut Findings) {
    site::visit(inputs, &mut |site| {
        // No Pod has ever started with a placeholder in its image.
        if site.keys.last().is_some_and(|key| key == "image") {
            return;
        }
        let Some(source) = site.span.source() else { return };
        let Some(range) = site.span.range_in(source.whole()) else { return };
        for piece in source.pieces(range).iter().filter(|piece| piece.making == Making::Computed) {
            let written = piece.written.text();
            let placeholders = scan::placeholders(written);
            let Some(placeholder) = placeholders.first().filter(|it| it.range.start == 0) else { continue };
            let is_left_to_shell = source.text().get(piece.start..).is_some_and(|rest| rest.starts_with("${"));
            let step = match placeholder.form {
                Form::Computed if !is_left_to_shell => "write `$${` in place of `${`",
                Form::Bare | Form::Braced(_) if computed.iter().any(|name| name == placeholder.name) => {
                    "put the text that the job got between single quotes in the file of variables"
                }
                _ => continue,
            };
            let message = format!(
                "`{}` gets its value from an operator that muster 0.1.0 did not apply, so the job would restart",
                words::excerpt(written)
            );
            let help = format!("to keep what runs, {step}; if the job may restart, set `version = 2` in muster.toml");
            findings.report(&AMBIGUOUS_VARIABLE, site.span, message, help);
        }
    });
}

/// Reports each file of the ConfigMap in which muster has filled in `name`. The caller knows that a container which
/// mounts it sets `name` to another value.
pub fn check_mounted_script(config_map: &Node, name: &str, values: &Node, findings: &mut Findings) {
    let value = values[name].str();
    for file in config_map["data"].entries().iter().filter_map(|(_, file)| Location::of(file.value_span())) {
        let was_placeholder = |(at, _): (usize, &str)| {
            let place = Location { span: file.span.part(at..at + value.len()), ..file.clone() };
            let written = place.traced();
            let is_it = written.text().starts_with('$') && written.text().trim_matches(['$', '{', '}']) == name;
            is_it.then_some((place, written))
        };
        if let Some((place, written)) = file.source.slice(file.span).match_indices(value).find_map(was_placeholder) {
            let (message, help) = Ambiguity::SetByScript.words(written.text());
            findings.report(&AMBIGUOUS_VARIABLE, place.span, message, help);
        }
    }
}
