//! Scripts whose lines the shell joins or splits differently from what their author meant.

use super::references::{UNDEFINED_VARIABLE, UNEXPANDED_VARIABLE};
use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::command::{self, Command, Ending, Origin, Slip, SlipKind, Word, starts_work};
use crate::k8s::pod::Container;

rules! {
    /// A command that is spread over several lines ends early, or runs on, where the shell reads it.
    ///
    /// A backslash continues a line only if it is the very last character, and a comment ends the command. The
    /// program then starts without the rest of its arguments, and the shell tries to run those as a command.
    BROKEN_CONTINUATION = "broken-continuation", Pitfall, Error;

    /// YAML has joined the lines of a script into one.
    ///
    /// Only `|` keeps line ends. With `>`, quotes or no mark at all, YAML turns them into blanks, so a comment
    /// swallows the lines after it, a backslash escapes a blank, and the next command becomes an argument.
    FOLDED_SCRIPT = "folded-script", Pitfall, Error;

    /// A script opens a quote and never closes it.
    ///
    /// The shell stops with a syntax error when it comes to that line.
    UNCLOSED_QUOTE = "unclosed-quote", Pitfall, Error;

    /// A script breaks the shell's grammar.
    ///
    /// The shell stops at a block that is never closed, and at a keyword or an `&&` with nothing before it. With blanks
    /// around its `=`, an assignment is a command, and sets nothing.
    SHELL_SYNTAX = "shell-syntax", Pitfall, Error;

    /// A script that only bash can run is given to `sh`.
    ///
    /// In images built on Debian or Ubuntu, as the usual CUDA and PyTorch images are, `sh` is dash. That has no
    /// `source`, `[[`, arrays or `${NAME/old/new}`. Name `bash` in its place.
    SCRIPT_NEEDS_BASH = "script-needs-bash", Pitfall, Warning;

    /// A script has `set -e`, and a test or a sum that is false for certain.
    ///
    /// The shell ends there with an error. `((i++))` and `let i++` are false while `i` is 0.
    SCRIPT_STOPS_EARLY = "script-stops-early", Pitfall, Error;

    /// A script has its training in a function, and never calls that.
    ///
    /// The container ends at once, and counts as succeeded. Call the function on the script's last line.
    FUNCTION_NOT_CALLED = "function-not-called", Pitfall, Warning;
}

const KEEP_LINES: &str = "write the script under `|`, which keeps its line ends";
const MOVE_COMMENT: &str = "move the comment above the command";
/// None of these starts a program that it is given.
const PREPARATIONS: [&str; 8] = ["cd", "export", "set", "ulimit", "sleep", "mkdir", "source", "unset"];

pub fn check(_: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    if role.script.slips.is_empty() {
        check_left_behind(role, findings);
        // A branch that this Pod does not take may call it, so its name must stand nowhere else.
        if let Some((name, _)) = role.script.functions.iter().find(|(_, works)| *works)
            && role.script.ending == Ending::Ends
            && role.is_idle()
            && role.script.occurrences(&name.text) == 1
        {
            let message = format!("nothing calls {name}, so the script trains nothing");
            findings.report(&FUNCTION_NOT_CALLED, name, message, "call it at the end");
        }
    }
    for script in role.scripts() {
        script.slips.iter().filter(|slip| slip.written.string.is_written()).for_each(|slip| report(slip, findings));
        if script.slips.is_empty() {
            script.commands.iter().for_each(|command| check_swallowed(command, findings));
            if let Some(written) = script.needs_bash.as_ref().filter(|written| written.string.is_written())
                && !(has_busybox(script.container) && is_known_to_busybox(written.text()))
            {
                let message =
                    format!("`sh` fails at `{}`, unless the image's `sh` is bash", words::excerpt(written.text()));
                findings.report(&SCRIPT_NEEDS_BASH, written, message, "run the script with `bash`");
            }
        }
    }
}

/// Whether the image's name says that its `sh` is BusyBox's.
fn has_busybox(container: Container) -> bool {
    let image = container.0["image"].str();
    ["alpine", "busybox", "curlimages/curl"].iter().any(|name| image.contains(name))
}

/// BusyBox's `sh` has these parts of bash, and no arrays, `<<<` or `declare`.
fn is_known_to_busybox(part: &str) -> bool {
    matches!(part, "[[" | "source" | "let") || part.contains("${")
}

fn report(Slip { kind, written }: &Slip, findings: &mut Findings) {
    // The text of the slip takes the place of `{}`.
    let (rule, message, help) = match kind {
        SlipKind::BlankAfterBackslash => (
            &BROKEN_CONTINUATION,
            "a blank follows this backslash, so the command ends here and loses the lines below",
            "remove the trailing blank",
        ),
        SlipKind::CommentAfterBackslash => (
            &BROKEN_CONTINUATION,
            "this backslash is not the last of its line, so the comment becomes arguments and the command ends here",
            MOVE_COMMENT,
        ),
        SlipKind::CommentInCommand => {
            (&BROKEN_CONTINUATION, "this comment ends the continued command, which loses the lines below", MOVE_COMMENT)
        }
        SlipKind::GluedLines => (
            &BROKEN_CONTINUATION,
            "no blank stands on either side of this backslash, so the next line's flag joins this word",
            "put a blank before the backslash",
        ),
        SlipKind::MissingBackslash => (
            &BROKEN_CONTINUATION,
            "the line above is not continued, so the shell runs `{}` as a command",
            "end the line above with a backslash; under `>`, indent every line alike",
        ),
        SlipKind::FoldedBackslash => (
            &FOLDED_SCRIPT,
            "this backslash escapes a blank and continues no line, so the next word starts with that blank",
            "write the script under `|`, which keeps its line ends, or remove the backslashes",
        ),
        SlipKind::FoldedComment => {
            (&FOLDED_SCRIPT, "YAML joins the next line to this comment, so that line never runs", KEEP_LINES)
        }
        SlipKind::UnclosedQuote => {
            (&UNCLOSED_QUOTE, "this quote is never closed, so the shell stops with a syntax error", "close it")
        }
        SlipKind::UnclosedBlock => {
            let help = "close it; `fi`, `done` and `}` each need a line of their own, or a `;` before them";
            (&SHELL_SYNTAX, "this `{}` is never closed, so the shell stops with a syntax error", help)
        }
        SlipKind::Misplaced => {
            let help = "look for a missing `;`, backslash or command before it";
            (&SHELL_SYNTAX, "the shell expects no `{}` here, and stops with a syntax error", help)
        }
        SlipKind::SpacedAssignment => (
            &SHELL_SYNTAX,
            "`{}` has a blank before its `=`, so it fails and sets nothing",
            "write `NAME=value`, with no blanks",
        ),
        SlipKind::Unbound => (
            &UNDEFINED_VARIABLE,
            "nothing gives `{}` its value, so the shell stops here with an error",
            "pass it to the script, or give it a default with `:-`",
        ),
        SlipKind::UnboundUnlessInImage => (
            &UNDEFINED_VARIABLE,
            "nothing sets the variable in `{}`, so the shell stops here, unless the image sets it",
            "define it in `env`; `muster render --verbatim` shows what the operator sets",
        ),
        SlipKind::StopsAtTest => (
            &SCRIPT_STOPS_EARLY,
            "`{}` comes out false here, so `set -e` ends the script with an error",
            "put a test in an `if`; count with `i=$((i + 1))`, since a sum of 0 is false",
        ),
        SlipKind::VariableAsCommand => (
            &UNEXPANDED_VARIABLE,
            "Kubernetes replaces no `$(NAME)` in a file, so the shell runs the name in `{}` as a command",
            "write `${NAME}`",
        ),
        // What comes before it decides which rule that is.
        SlipKind::Unreached => return,
    };
    let level = if *kind == SlipKind::UnboundUnlessInImage { Severity::Warning } else { Severity::Error };
    // Where YAML has folded a line, only the backslash itself is in the file.
    let at = if written.text().starts_with('\\') { written.part(0..1) } else { written.clone() };
    let message = message.replace("{}", &words::excerpt(written.text()));
    findings.report(rule, &at, message, help).severity(level).fix(match kind {
        SlipKind::BlankAfterBackslash => advice::replace(written, "\\").safe(help),
        SlipKind::GluedLines => advice::replace(written, " \\").safe(help),
        SlipKind::FoldedBackslash => advice::replace(&at, "").guess("remove the backslash"),
        _ => None,
    });
}

/// Reports a variable that the work needs, and that was set where the work cannot see it.
fn check_left_behind(role: &PodFacts, findings: &mut Findings) {
    let Some(work) = role.work().filter(|work| work.variables.unread().is_none()) else { return };
    let is_missed = |value: &Word| {
        let is_read = work.words.iter().any(|word| word.origin == Origin::Unset(value.name.clone()));
        let is_for_torch = role.launches.is_empty() && matches!(&*value.name, "RANK" | "WORLD_SIZE" | "MASTER_ADDR");
        is_read && !command::is_wiring(&value.name) || is_for_torch && work.variables.get(&value.name).is_unset()
    };
    if let Some((_, value)) =
        role.script.left_behind.iter().find(|(next, value)| Some(*next) <= role.work_position && is_missed(value))
    {
        let message =
            format!("`{}` is set in a shell of its own here, so `{}` never sees it", value.name, work.program());
        let help = "set it outside brackets and pipes; read another script with `source`";
        findings.report(&UNDEFINED_VARIABLE, value, message, help);
    }
}

/// Reports a line such as `cd /work python train.py`.
fn check_swallowed(command: &Command, findings: &mut Findings) {
    // `set -- python train.py` keeps the line for a later `"$@"`.
    let keeps_line = || command.program() == "set" && command.arguments().next() == Some("--");
    if command.words.len() < 4 || !PREPARATIONS.contains(&command.program()) || keeps_line() {
        return;
    }
    let is_argument = |text: &str| text.starts_with('-') || text.ends_with(".py") || text == "launch";
    let mut pairs = command.words.windows(2).skip(2);
    if let Some([lost, _]) = pairs.find(|pair| starts_work(&pair[0].text) && is_argument(&pair[1].text)) {
        let message = format!("{lost} is only an argument of `{}` here, so it never runs", command.program());
        findings.report(&FOLDED_SCRIPT, lost, message, format!("{KEEP_LINES}, or put `&&` between the commands"));
    }
}
