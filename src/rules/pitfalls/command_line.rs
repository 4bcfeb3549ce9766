//! Command lines that are split or spelt other than their program needs.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::command::{self, Excerpt, Script};
use crate::k8s::pod::Container;
use crate::yaml::Node;

rules! {
    /// A container's command is split into list items in the wrong places.
    ///
    /// No shell splits `command`, so its first item is the whole name of a program, each other item is one argument,
    /// and `&&` or `>` mean nothing. And `sh -c` runs only the one item after it: the others become `$0`, `$1` and so
    /// on, and never reach the program.
    pub(super) MISSPLIT_COMMAND = "missplit-command", Pitfall, Error;
}

const USE_A_SHELL: &str = "give each word its own item, or put `sh` and `-c` first";
const SHELL_SIGNS: [&str; 7] = ["&&", "||", "|", ">", ">>", "2>&1", "\\"];

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    for (container, script) in role.scripts().filter(|(container, _)| !container.command().is_empty()) {
        // An operator that muster does not follow may hand the items to a shell, as KubeRay does.
        if job.facts().is_expanded() {
            check_split(container, findings);
        }
        check_without_shell(container, script, findings);
    }
}

fn check_split(container: Container, findings: &mut Findings) {
    let mut arguments = container.arguments();
    let program = &container.command()[0];
    if program.is_written() && is_several_words(program.str()) {
        let message = format!("no program is named `{}`, so the container cannot start", words::excerpt(program.str()));
        findings.report(&MISSPLIT_COMMAND, program, message, USE_A_SHELL);
    } else if program.is_written() && needs_a_shell(program.str()) {
        let message =
            format!("only a shell understands `{}`, so the container cannot start", words::excerpt(program.str()));
        findings.report(&MISSPLIT_COMMAND, program, message, "put `sh` and `-c` first, and the whole line in one item");
    } else if let Some((at, false)) = command::shell_operand(arguments.clone().map(Node::str))
        && let Some(file) = arguments.clone().nth(at).filter(|file| file.is_written() && is_several_words(file.str()))
    {
        let message =
            format!("without `-c` the shell looks for a file named `{}`, and fails", words::excerpt(file.str()));
        findings.report(&MISSPLIT_COMMAND, file, message, "put `-c` before this item");
    } else if let Some(at) = command::script_position(arguments.clone().map(Node::str))
        && let Some(script) = arguments.nth(at).filter(|script| script.is_written() && !reads_parameters(script.str()))
        && let Some(lost) = arguments.next().filter(|lost| lost.is_written())
        && (lost.str().starts_with('-') && lost.str() != "--"
            || lost.str().trim().contains(' ')
            || !script.str().trim().contains(char::is_whitespace))
    {
        let message = format!(
            "the shell runs only `{}`, so `{}` and the items after it are lost",
            words::excerpt(script.str()),
            words::excerpt(lost.str())
        );
        findings.report(&MISSPLIT_COMMAND, lost, message, "join them into the one item after `-c`");
    }
}

fn reads_parameters(script: &str) -> bool {
    let names_one =
        |after: &str| after.trim_start_matches('{').starts_with(|c: char| c.is_ascii_digit() || "@*#".contains(c));
    script.split('$').skip(1).any(names_one) || script.contains("getopts")
}

/// A path may have a space in it, but a name that is looked up on the PATH has none before its first slash.
fn is_several_words(item: &str) -> bool {
    let first_part = item.trim().split('/').next().unwrap_or_default();
    first_part.contains(char::is_whitespace) || item.contains(" -") || item.trim().contains('\n')
}

fn needs_a_shell(program: &str) -> bool {
    matches!(program, "cd" | "export" | "source" | "set" | "ulimit")
        || program.split_once('=').is_some_and(|(name, _)| command::is_name(name))
}

/// Judges the items that reach Python or a launcher as they are.
fn check_without_shell(container: Container, script: &Script, findings: &mut Findings) {
    let [only] = &script.commands[..] else { return };
    let may_be_wrong = |item: &Node| SHELL_SIGNS.contains(&item.str()) || joined_flag(item.str()).is_some();
    let is_launcher = || !command::launch::Launches::of(&script.commands).is_empty();
    let has_inner_shell = only.words.iter().any(|word| command::is_shell(&word.text) || word.text == "-c");
    if only.shells > 0
        || has_inner_shell
        || !container.arguments().any(may_be_wrong)
        || !only.is_python() && !is_launcher()
    {
        return;
    }
    let mut previous = "";
    let mut items = container.arguments().peekable();
    while let Some(item) = items.next() {
        // Between two flags, as in `--separator | --header`, no program follows the sign.
        let is_value = item.str() == "|"
            && previous.starts_with("--")
            && items.peek().is_none_or(|next| next.str().starts_with('-'));
        // The value of a flag such as `--mpi-args` is itself a list of flags.
        let holds_flags = std::mem::replace(&mut previous, item.str()).ends_with("args");
        let shown = words::excerpt(item.str().trim_end());
        if item.is_written() && !is_value && SHELL_SIGNS.contains(&item.str()) {
            let message = format!("no shell reads this line, so `{}` gets `{shown}` as an argument", only.program());
            findings.report(
                &MISSPLIT_COMMAND,
                item,
                message,
                "put `sh` and `-c` first, and the whole line in one item",
            );
            return;
        }
        if let Some(flag) = joined_flag(item.str()).filter(|_| item.is_written() && !holds_flags) {
            let message = format!("`{shown}` is one item, so the program gets one argument and finds no `{flag}`");
            let found = findings.report(&MISSPLIT_COMMAND, item, message, "give each word its own item");
            if item.str().split_whitespace().count() == 2 {
                found.fix(
                    advice::replace(&Excerpt::new(item, flag.len()..flag.len() + 1), "=").guess("join them with `=`"),
                );
            }
            // A launcher surely stops at it, while the script may split it again.
            if command::launch::Launches::of(&script.commands).0.iter().all(|it| it.mistakes().is_empty()) {
                found.severity(Severity::Warning);
            }
        }
    }
}

/// The flag of an item such as `--epochs 10`.
fn joined_flag(item: &str) -> Option<&str> {
    let (flag, value) = item.split_once(' ')?;
    let name = flag.strip_prefix("--")?;
    (command::is_name(&name.replace(['-', '.'], "_")) && !value.trim().is_empty()).then_some(flag)
}
