//! Scripts whose lines the shell joins or parts other than their author thought.

use super::references::{UNDEFINED_VARIABLE, UNEXPANDED_VARIABLE};
use super::{RoleFacts, advice};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::command::{self, Command, Slip, SlipKind, starts_work};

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
}

const KEEP_LINES: &str = "write the script under `|`, which keeps its line ends";
/// None of these starts a program that it is given.
const PREPARATIONS: [&str; 8] = ["cd", "export", "set", "ulimit", "sleep", "mkdir", "source", "unset"];

pub fn check(role: &RoleFacts, findings: &mut Findings) {
    for (_, script) in role.scripts() {
        script.slips.iter().filter(|slip| slip.written.string.is_written()).for_each(|slip| report(slip, findings));
        if script.slips.is_empty() {
            script.commands.iter().for_each(|command| check_swallowed(command, findings));
            if let Some(written) = script.needs_bash.as_ref().filter(|written| written.string.is_written()) {
                let message =
                    format!("`sh` fails at `{}`, unless the image's `sh` is bash", words::excerpt(written.text()));
                findings.report(&SCRIPT_NEEDS_BASH, written, message, "run the script with `bash`");
            }
        }
    }
}

fn report(Slip { kind, written }: &Slip, findings: &mut Findings) {
    let shown = words::excerpt(written.text());
    let (rule, message, help) = match kind {
        SlipKind::BlankAfterBackslash => (
            &BROKEN_CONTINUATION,
            "a blank follows this backslash, so the command ends here and loses the lines below".into(),
            "remove the trailing blank",
        ),
        SlipKind::CommentAfterBackslash => (
            &BROKEN_CONTINUATION,
            "this backslash is not the last of its line, so the comment becomes arguments and the command ends here"
                .into(),
            "move the comment above the command",
        ),
        SlipKind::CommentInCommand => (
            &BROKEN_CONTINUATION,
            "this comment ends the continued command, which loses the lines below".into(),
            "move the comment above the command",
        ),
        SlipKind::GluedLines => (
            &BROKEN_CONTINUATION,
            "no blank stands on either side of this backslash, so the next line's flag joins this word".into(),
            "put a blank before the backslash",
        ),
        SlipKind::MissingBackslash => (
            &BROKEN_CONTINUATION,
            format!("the line above is not continued, so the shell runs `{shown}` as a command"),
            "end the line above with a backslash; under `>`, indent every line alike",
        ),
        SlipKind::FoldedBackslash => (
            &FOLDED_SCRIPT,
            "this backslash escapes a blank and continues no line, so the next word starts with that blank".into(),
            "write the script under `|`, which keeps its line ends, or remove the backslashes",
        ),
        SlipKind::FoldedComment => {
            (&FOLDED_SCRIPT, "YAML joins the next line to this comment, so that line never runs".into(), KEEP_LINES)
        }
        SlipKind::UnclosedQuote => {
            (&UNCLOSED_QUOTE, "this quote is never closed, so the shell stops with a syntax error".into(), "close it")
        }
        SlipKind::UnclosedBlock => {
            let help = "close it; `fi`, `done` and `}` each need a line of their own, or a `;` before them";
            (&SHELL_SYNTAX, format!("this `{shown}` is never closed, so the shell stops with a syntax error"), help)
        }
        SlipKind::Misplaced => {
            let help = "look for a missing `;`, backslash or command before it";
            (&SHELL_SYNTAX, format!("the shell expects no `{shown}` here, and stops with a syntax error"), help)
        }
        SlipKind::SpacedAssignment => (
            &SHELL_SYNTAX,
            format!("`{shown}` has a blank before its `=`, so it fails and sets nothing"),
            "write `NAME=value`, with no blanks",
        ),
        SlipKind::Unbound => (
            &UNDEFINED_VARIABLE,
            format!("nothing sets the variable that `{shown}` needs, so the shell stops here with an error"),
            "define it in `env`; `muster render --verbatim` shows what the operator sets",
        ),
        SlipKind::VariableAsCommand => (
            &UNEXPANDED_VARIABLE,
            format!("Kubernetes replaces no `$(NAME)` in a file, so the shell runs the name in `{shown}` as a command"),
            "write `${NAME}`",
        ),
        // What comes before it decides which rule that is.
        SlipKind::Unreached => return,
    };
    // Where YAML has folded a line, only the backslash itself is in the file.
    let backslash = || command::Excerpt::new(&written.string, written.range.start..written.range.start + 1);
    let at = if written.text().starts_with('\\') { backslash() } else { written.clone() };
    findings.report(rule, &at, message, help).severity(Severity::Error).fix(match kind {
        SlipKind::BlankAfterBackslash => advice::replace(written, "\\").safe(help),
        SlipKind::GluedLines => advice::replace(written, " \\").safe(help),
        SlipKind::FoldedBackslash => advice::replace(&at, "").guess("remove the backslash"),
        _ => None,
    });
}

/// Reports a line such as `cd /work python train.py`.
fn check_swallowed(command: &Command, findings: &mut Findings) {
    if !PREPARATIONS.contains(&command.program()) {
        return;
    }
    let is_argument = |text: &str| text.starts_with('-') || text.ends_with(".py") || text == "launch";
    let mut pairs = command.words.windows(2).skip(2);
    if let Some([lost, _]) = pairs.find(|pair| starts_work(&pair[0].text) && is_argument(&pair[1].text)) {
        let message = format!("{lost} is only an argument of `{}` here, so it never runs", command.program());
        findings.report(&FOLDED_SCRIPT, lost, message, format!("{KEEP_LINES}, or put `&&` between the commands"));
    }
}
