//! CronJobs and their schedules.

use super::batch;
use crate::base::words::{self, excerpt};
use crate::k8s::duration;
use crate::rules::constraint::Constraint::{Fields, OneOf, With};
use crate::rules::constraint::{NOT_NEGATIVE, Table, WHOLE};
use crate::rules::pod::metadata::METADATA;
use crate::rules::validator::Validator;
use crate::yaml::Node;

const JOB_TEMPLATE: Table =
    &[("metadata", Fields(METADATA)), ("spec", Fields(&[(WHOLE, Fields(batch::SPEC)), (WHOLE, With(no_selector))]))];

pub const CRON_JOB: Table = &[
    ("schedule", With(schedule)),
    ("timeZone", With(time_zone)),
    ("concurrencyPolicy", OneOf(&["", "Allow", "Forbid", "Replace"])),
    ("startingDeadlineSeconds", NOT_NEGATIVE),
    ("successfulJobsHistoryLimit", NOT_NEGATIVE),
    ("failedJobsHistoryLimit", NOT_NEGATIVE),
    ("jobTemplate", Fields(JOB_TEMPLATE)),
    ("jobTemplate", With(has_spec)),
];

const SHORTHANDS: [&str; 7] = ["@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"];

/// One of the five fields of a schedule.
struct Unit {
    noun: &'static str,
    first: u32,
    last: u32,
    /// These may stand for the numbers from `first` on.
    names: &'static [&'static str],
}

const UNITS: [Unit; 5] = [
    Unit { noun: "minute", first: 0, last: 59, names: &[] },
    Unit { noun: "hour", first: 0, last: 23, names: &[] },
    Unit { noun: "day of the month", first: 1, last: 31, names: &[] },
    Unit {
        noun: "month",
        first: 1,
        last: 12,
        names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    },
    Unit { noun: "day of the week", first: 0, last: 6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] },
];

impl Unit {
    /// Reads one item of a field's list: `*`, `5`, `1-5`, or any of them with a step such as `/2`.
    fn accepts(&self, item: &str) -> bool {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (from, to) = range.split_once('-').unwrap_or((range, range));
        let is_range = self.number(from).zip(self.number(to)).is_some_and(|(from, to)| from <= to);
        (is_range || matches!(from, "*" | "?")) && step.parse::<u32>().is_ok_and(|step| step > 0)
    }

    fn number(&self, word: &str) -> Option<u32> {
        let named = (self.first..).zip(self.names).find(|(_, name)| name.eq_ignore_ascii_case(word));
        let number = named.map(|(number, _)| number).or_else(|| word.parse().ok());
        number.filter(|number| (self.first..=self.last).contains(number))
    }
}

fn schedule(validator: &mut Validator, schedule: &Node) {
    let text = schedule.str();
    let fields: Vec<_> = text.split_whitespace().collect();
    if text.contains("TZ") {
        validator.refuse(schedule, "the schedule names a time zone", "put that in `timeZone`");
    } else if let Some(period) = text.strip_prefix("@every ") {
        if duration::nanoseconds(period).is_none() {
            validator.refuse(schedule, format!("`{}` is not a duration", excerpt(period)), "use one such as `1h30m`");
        }
    } else if text.starts_with('@') {
        if !SHORTHANDS.contains(&text) {
            validator.refuse(
                schedule,
                format!("there is no schedule `{}`", excerpt(text)),
                words::suggest(text, SHORTHANDS),
            );
        }
    } else if fields.len() != UNITS.len() {
        let message = format!("the schedule has {}, and not 5", words::count(fields.len(), "field"));
        validator.refuse(schedule, message, "give the minute, hour, day, month and weekday, as in `0 3 * * 1`");
    } else {
        for (unit, field) in UNITS.iter().zip(fields) {
            if let Some(item) = field.split(',').find(|item| !item.is_empty() && !unit.accepts(item)) {
                let help = format!("use `*`, or numbers from {} to {}", unit.first, unit.last);
                validator.refuse(schedule, format!("`{}` is no {}", excerpt(item), unit.noun), help);
            }
        }
    }
}

/// The list of zones differs from one machine to the next, so only the form of the name is checked.
fn time_zone(validator: &mut Validator, zone: &Node) {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_+".contains(c);
    let is_part = |part: &str| part.starts_with(|c: char| c.is_ascii_uppercase()) && part.chars().all(is_allowed);
    let is_offset = zone.str().starts_with("UTC") && zone.str() != "UTC";
    if zone.str() == "Local" || is_offset || !zone.str().split('/').all(is_part) {
        let message = format!("`{}` is not a time zone", excerpt(zone.str()));
        validator.refuse(zone, message, "use a name such as `Etc/UTC` or `Europe/Berlin`");
    }
}

fn has_spec(validator: &mut Validator, template: &Node) {
    if !template["spec"].exists() {
        validator.missing("jobTemplate", template, "spec");
    }
}

fn no_selector(validator: &mut Validator, spec: &Node) {
    for key in ["selector", "manualSelector"] {
        if let Some(field) = spec.get(key).filter(|field| field.as_bool() != Some(false)) {
            validator.refuse_field(field, format!("the Jobs of a CronJob cannot have `{key}`"));
        }
    }
}
