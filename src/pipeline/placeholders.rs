//! Filling in variables, and what becomes of placeholders that have no value.

use std::collections::{BTreeSet, HashSet};

use super::coverage::Tally;
use super::load::{File, YAML_SYNTAX};
use super::{Delivery, TargetSpec};
use crate::base::diagnostic::{Diagnostic, Findings, Group, OVER_LIMIT, rules};
use crate::base::source::{Location, Making};
use crate::base::words;
use crate::config::{Placeholders, Settings};
use crate::input::variables::{self, Leftover, SUBSTITUTE_KEY, StandIns};
use crate::job::{Job, Lifetime};
use crate::k8s::schema::UNKNOWN_FIELD;
use crate::yaml::Node;

rules! {
    /// A `${VARIABLE}`, `{{ value }}` or `<placeholder>` was never filled in.
    ///
    /// Give a variable its value with `--var`, `--var-file` or `[vars]` in `muster.toml`. With `--placeholders unknown`,
    /// `check` and `plan` judge all that does not depend on it. `$VARIABLE` in a script is left for the shell. No shell
    /// reads an `env` value or an argument, so write `$$` there for a dollar sign that is meant.
    UNFILLED_PLACEHOLDER = "unfilled-placeholder", Invalid, Error;
}

const GIVE_A_VALUE: &str = "give it a value with `--var NAME=VALUE`, or judge the rest with `--placeholders unknown`";
/// For a run with variables, where the mark that exempts a job would keep those from being filled in too.
const GIVE_A_VALUE_OR_ESCAPE: &str = "give it a value with `--var NAME=VALUE`, or judge the rest with \
    `--placeholders unknown`; to keep the dollar sign in an `env` value or an argument, edit it to `$$`";

/// How each form opens and closes, and what to do about it.
const FORMS: [(&str, &str, &str); 4] = [
    (
        "{{",
        "}}",
        "rename the file to end in `.yaml.j2` and set the value in muster.toml, or name its chart with `--chart`",
    ),
    ("{%", "%}", "rename the file to end in `.yaml.j2`"),
    ("${", "}", GIVE_A_VALUE),
    ("<", ">", "write the value here"),
];

/// A file with its variables filled in.
pub struct FilledFile {
    pub file: File,
    /// The variables in it that have no value.
    pub unknown: BTreeSet<String>,
}

pub fn fill(file: &File, stand_ins: StandIns, target: &TargetSpec, tally: &mut Tally) -> FilledFile {
    if file.has_hidden_values {
        let filled = variables::fill(&file.source, &Node::NULL, Some(stand_ins));
        tally.with_unknowns += 1;
        return FilledFile { file: File { source: filled.source, ..file.clone() }, unknown: filled.unfilled_names };
    }
    let settings = &target.settings;
    let uses_variables = !settings.vars.is_empty() || settings.placeholders == Placeholders::Unknown;
    if target.delivery == Delivery::AsWritten || !uses_variables && !variables::has_default(file.source.text()) {
        return FilledFile { file: file.clone(), unknown: BTreeSet::new() };
    }
    let filled = variables::fill(&file.source, &settings.vars, target.env.uses_stand_ins().then_some(stand_ins));
    // Other YAML has placeholders of its own, as a workflow does.
    let holds_objects = file.source.text().contains("apiVersion");
    if holds_objects {
        tally.diagnostics.extend(filled.ambiguities);
    }
    let has_unfilled = holds_objects && !filled.unfilled.is_empty();
    if target.env.uses_stand_ins() {
        tally.with_unknowns += usize::from(has_unfilled);
    } else if uses_variables && has_unfilled {
        // The server takes `image: ${IMAGE}`, and the Pod then never starts.
        let variables = filled.unfilled.into_iter().filter(|place| place.text().starts_with('$'));
        tally.diagnostics.extend(variables.map(|place| unfilled(place.text(), place.clone(), GIVE_A_VALUE_OR_ESCAPE)));
    }
    FilledFile { file: File { source: filled.source, ..file.clone() }, unknown: filled.unfilled_names }
}

/// Reports the variables that a job would be delivered with, as when `--var` or `--env` was forgotten.
pub fn check_delivered(job: &Job, settings: &Settings, findings: &mut Findings) {
    for Leftover { place, is_in_image } in variables::leftovers(job.root(), job.facts().lifetime != Lifetime::Foreign) {
        let help = if !settings.vars.is_empty() {
            GIVE_A_VALUE_OR_ESCAPE
        } else if is_in_image {
            GIVE_A_VALUE
        } else {
            // Unlike `$$`, the annotation is no part of the revision. But it also keeps a default from being applied.
            let pieces = place.source.pieces(0..place.source.text().len());
            let has_default = pieces.iter().any(|piece| piece.making == Making::Computed);
            let first_step = if has_default { "write out the value of any `${NAME:-default}` in it, and " } else { "" };
            &format!(
                "give it a value with `--var NAME=VALUE`; to deliver all of the job's variables as they are written, \
                 {first_step}annotate it with `{SUBSTITUTE_KEY}: disabled`"
            )
        };
        let Diagnostic { message, help, .. } = unfilled(place.text(), place.clone(), help);
        findings.report(&UNFILLED_PLACEHOLDER, place.span, message, help);
    }
}

fn unfilled(placeholder: &str, place: Location, help: &str) -> Diagnostic {
    let message = format!("`{}` is a placeholder that was never filled in", words::excerpt(placeholder));
    Diagnostic::new(&UNFILLED_PLACEHOLDER, place, message, help)
}

/// Keeps the findings that a run with other stand-ins has too, since those do not depend on the stand-ins.
pub fn keep_common(first: &mut Vec<Diagnostic>, second: &[Diagnostic]) {
    let identity = |found: &Diagnostic| (found.location.traced().to_string(), found.statement());
    let confirmed: HashSet<_> = second.iter().map(identity).collect();
    first.retain(|found| confirmed.contains(&identity(found)));
}

/// Names the real cause of a refusal whose place holds a placeholder.
pub fn recognize(found: Diagnostic) -> Diagnostic {
    if found.rule.group != Group::Invalid {
        return found;
    }
    let Some(line) = found.location.line_text() else { return found };
    let has_other_cause = [&OVER_LIMIT, &UNKNOWN_FIELD, &UNFILLED_PLACEHOLDER].contains(&found.rule);
    if has_other_cause || found.unchecked.is_some() || found.object.is_none() && *found.rule != YAML_SYNTAX {
        return found;
    }
    // The parser stops inside `{{ }}`, and inside `${ }` in flow style, so for its errors the whole line counts.
    let (written, forms) = if *found.rule != YAML_SYNTAX {
        (found.location.text(), &FORMS[..])
    } else if line.split("${").next().is_some_and(|before| before.contains(['{', '['])) {
        (line, &FORMS[..3])
    } else {
        (line, &FORMS[..2])
    };
    let enclosed = forms.iter().find_map(|(open, close, help)| {
        let from_open = &written[written.find(open)?..];
        Some((&from_open[..from_open.find(close)? + close.len()], *help))
    });
    let bare_variable = || {
        let text = written.trim_matches(['"', '\'']);
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        };
        text.strip_prefix('$').is_some_and(is_name).then_some((text, GIVE_A_VALUE))
    };
    let Some((placeholder, help)) = enclosed.or_else(bare_variable) else { return found };
    let start = if placeholder.starts_with('$') { found.location.text().find(placeholder) } else { None };
    let span = start.map_or(found.location.span, |start| found.location.span.part(start..start + placeholder.len()));
    let place = Location { span, ..found.location.clone() };
    Diagnostic { object: found.object.clone(), field: found.field.clone(), ..unfilled(placeholder, place, help) }
}
