//! Command lines that their launcher cannot read.

use super::command_line::MISSPLIT_COMMAND;
use super::{PodFacts, advice};
use crate::base::diagnostic::{Findings, Severity};
use crate::base::words;
use crate::job::BAD_LAUNCHER_ARGUMENT;
use crate::job::command::launch::{Launch, Mistake, Tool};
use crate::job::command::{Excerpt, Word};
use crate::yaml::edit::Change;

/// Reports the first mistake of each launcher.
pub fn check(pod: &PodFacts, findings: &mut Findings) {
    for launch in &pod.launches.0 {
        match (launch.mistakes().first(), launch.unknown_flag()) {
            // An entrypoint may split the `args` again.
            (Some(Mistake::Joined(_)), _) if pod.container.command().is_empty() => {}
            (Some(mistake), _) => report(launch, mistake, findings),
            (None, Some(flag))
                if matches!(launch.tool, Tool::Torchrun | Tool::Accelerate)
                    || launch.remote().is_some_and(|run| run.is_open_mpi) =>
            {
                let message = no_such_flag(launch.tool, flag);
                let found = findings.report(
                    &BAD_LAUNCHER_ARGUMENT,
                    flag,
                    message,
                    "put the script's own flags after the script",
                );
                advice::assume("the image has no newer version that knows it", found);
            }
            _ => {}
        }
    }
}

fn flag_of(word: &Word) -> &str {
    word.text.split('=').next().unwrap_or_default()
}

fn no_such_flag(tool: Tool, flag: &Word) -> String {
    format!("{tool} has no flag `{}`, so it stops at start", words::excerpt(flag_of(flag)))
}

fn report(launch: &Launch, mistake: &Mistake, findings: &mut Findings) {
    let (tool, rule) = (launch.tool, &BAD_LAUNCHER_ARGUMENT);
    let respell = |word: &Word, new: &str| {
        let flag = Excerpt::new(
            &word.written.string,
            word.written.range.start..word.written.range.start + flag_of(word).len(),
        );
        if flag.text() == flag_of(word) { advice::replace(&flag, new) } else { Change::default() }
            .guess(format!("write `{new}`"))
    };
    let (word, found) = match mistake {
        Mistake::LacksDashes(word) => {
            let flag = format!("--{}", flag_of(word).trim_start_matches(|c: char| !c.is_ascii()));
            let message = format!("{word} lacks the dashes of a flag, so {tool} takes it for the program to start");
            (word, findings.report(rule, word, message, format!("write `{flag}`")).fix(respell(word, &flag)))
        }
        Mistake::NotANumber(word) => {
            let help = match word.text.contains('$') {
                true => "take away the single quotes, inside which no variable is replaced",
                false => "write the bare number; in a list item, quotes after `=` reach the program",
            };
            (word, findings.report(rule, word, format!("{word} is no number, so {tool} stops at start"), help))
        }
        Mistake::Joined(word) => {
            let message = format!("{word} is one argument where {tool} needs two, so it stops at start");
            (word, findings.report(&MISSPLIT_COMMAND, word, message, "give each word its own item"))
        }
        Mistake::Misspelt { flag, meant } => {
            let found = findings.report(rule, flag, no_such_flag(tool, flag), format!("did you mean `{meant}`?"));
            // The flags of the other launchers differ from version to version.
            let is_sure = matches!(tool, Tool::Torchrun | Tool::Accelerate) && !launch.conditional;
            found.severity(if is_sure { Severity::Error } else { Severity::Warning }).fix(respell(flag, meant));
            return;
        }
        Mistake::Other { at, problem, help, assumes } => {
            let found = findings.report(rule, at, format!("{tool} {problem}"), *help);
            if let Some(assumption) = assumes {
                return advice::assume(assumption, found);
            }
            (at, found)
        }
    };
    if launch.conditional {
        advice::assume("this command is reached", found);
    } else {
        advice::weigh(launch, [word], found);
    }
}
