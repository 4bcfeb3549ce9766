//! Placeholders that may be meant for muster, or for somebody else.

use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::source::Location;
use crate::base::words;
use crate::config::RuleSelector;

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
    /// It is escaped, although muster has no value for it and would leave it alone.
    NeedlessEscape,
    /// Its object is exempt by a mark in quotes, and may be running with the placeholder filled in.
    QuotedExemption,
}

impl Ambiguity {
    /// `ignored_rules` is the `muster/ignore` of the object.
    pub fn report(self, place: Location, ignored_rules: &str) -> Option<Diagnostic> {
        if RuleSelector::any_covers(ignored_rules, &AMBIGUOUS_VARIABLE) {
            return None;
        }
        let written = words::excerpt(place.text());
        let escaped =
            if written.starts_with("${") { format!("${written}") } else { format!("$${{{}}}", &written[1..]) };
        let (message, help) = match self {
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
                "write one `$`, since muster leaves such a name alone".into(),
            ),
            Self::QuotedExemption => (
                format!("`substitute: \"disabled\"` keeps `{written}` as it is, and muster 0.1.0 filled it in"),
                "remove that mark to keep what runs, or write `disabled` without quotes to keep this text".into(),
            ),
        };
        Some(Diagnostic::new(&AMBIGUOUS_VARIABLE, place, message, help))
    }
}
