//! Plugin arguments that Volcano drops, or reads otherwise than they look.

use super::flags::{self, FlagFault, FlagType, Flags, KnownFlags};
use crate::base::diagnostic::{Findings, Fix, rules};
use crate::base::words;
use crate::yaml::At;
use crate::yaml::edit;

rules! {
    /// Volcano drops or misreads an argument of a plugin, and says so only in its own log.
    ///
    /// Arguments are Go flags, one to a list item: `--port=22`, or `--port` and then `"22"`. Reading stops at an
    /// unknown flag, a bare word or a bad value, and the rest keep their defaults. A switch takes a value only
    /// after `=`, and a number with a leading zero is octal.
    pub PLUGIN_FLAG_DROPPED = "plugin-flag-dropped", Pitfall, Warning;
}

pub fn check(plugin: &str, known: KnownFlags, arguments: &[At<String>], flags: &Flags, findings: &mut Findings) {
    for (name, _, written) in flags.values.iter().filter(|(_, kind, _)| *kind == FlagType::Number) {
        if let (Ok(read), Ok(meant)) = (flags::integer(written), written.parse::<i64>())
            && read != meant
        {
            let message = format!("the {plugin} plugin reads `--{name}` as octal, which makes it {read}");
            findings.report(&PLUGIN_FLAG_DROPPED, written, message, format!("write `{meant}`")).fix(
                edit::replace_text(&edit::scalar_at(written), written, &meant.to_string())
                    .safe("drop the leading zero"),
            );
        }
    }
    let Some((stop, at)) = flags.stop else { return };
    let Some((argument, rest)) = arguments.get(at..).and_then(<[_]>::split_first) else { return };
    let previous = at.checked_sub(1).and_then(|before| arguments.get(before));
    let switch = previous.filter(|previous| {
        flags::split(previous).is_some_and(|(name, value)| value.is_none() && known.contains(&(name, FlagType::Switch)))
    });
    let changes_nothing = matches!(argument.as_str(), "" | "--") || (switch.is_some() && argument.value == "true");
    if stop == FlagFault::NotAFlag && changes_nothing && rest.is_empty() {
        return;
    }
    let (fault, help) = describe(stop, argument, switch, known);
    let lost = match rest.len() {
        0 => String::new(),
        1 => ", and drops the argument after it".into(),
        count => format!(", and drops the {count} arguments after it"),
    };
    let switch = if matches!(argument.as_str(), "true" | "false") { switch } else { None };
    findings
        .report(&PLUGIN_FLAG_DROPPED, argument, format!("the {plugin} plugin {fault}{lost}"), help)
        .fix(switch.map_or_else(|| mend(stop, argument, known), |switch| join(switch, argument)));
}

/// What the plugin does with the argument, and the fix. `switch` is the argument before it, if that is a switch.
fn describe(stop: FlagFault, argument: &str, switch: Option<&At<String>>, known: KnownFlags) -> (String, String) {
    let flag = argument.split('=').next().unwrap_or_default();
    let shown = words::excerpt(flag);
    let choices: Vec<_> = known.iter().map(|(name, _)| format!("--{name}")).collect();
    let suggestion = match choices.as_slice() {
        [] => "remove it; this plugin has no flags".into(),
        _ if flag.starts_with('-') && flag.contains(' ') => {
            "join a flag and its value with `=`, one flag to an item".into()
        }
        _ => words::suggest(flag, choices.iter().map(String::as_str)),
    };
    match stop {
        FlagFault::NotAFlag => match switch {
            Some(switch) => {
                (format!("reads `{} {shown}` as true", switch.value), "join a switch and its value with `=`".into())
            }
            None => (format!("ignores `{shown}`, which is not a flag"), suggestion),
        },
        FlagFault::Unknown => (format!("ignores the unknown flag `{shown}`"), suggestion),
        FlagFault::NoValue(name) => {
            (format!("ignores `--{name}`, which has no value"), format!("write `--{name}=VALUE`"))
        }
        FlagFault::BadValue(name, FlagType::Switch) => {
            (format!("cannot read the value of `--{name}`, so turns it off"), "use `true` or `false`".into())
        }
        FlagFault::BadValue(name, _) => {
            (format!("cannot read the value of `--{name}`, so loses even its default"), "use a whole number".into())
        }
    }
}

/// Mends a flag that is misspelt, lacks its dashes, or has a space before its value.
fn mend(stop: FlagFault, argument: &At<String>, known: KnownFlags) -> Option<Fix> {
    let (written, value) = argument.split_once(['=', ' '])?;
    if !matches!(stop, FlagFault::NotAFlag | FlagFault::Unknown) || value.contains(" -") {
        return None;
    }
    let meant = words::closest(written, known.iter().map(|(name, _)| *name))?;
    let mended = format!("--{meant}={}", value.trim());
    let (change, order) = (edit::replace(&edit::scalar_at(argument), &mended), format!("write `{mended}`"));
    if written.trim_start_matches('-') == meant { change.safe(order) } else { change.guess(order) }
}

fn join(switch: &At<String>, value: &At<String>) -> Option<Fix> {
    let joined = format!("{}={}", switch.value, value.value);
    let change = edit::replace(&edit::scalar_at(switch), &joined).and(edit::remove(&edit::scalar_at(value)));
    change.safe(format!("write `{joined}`"))
}
