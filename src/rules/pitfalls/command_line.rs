//! Command lines that are split or spelt differently from what their program needs.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::BAD_LAUNCHER_ARGUMENT;
use crate::job::command::launch::{Launch, Launches, Mistake, MistakeKind, Tool, spelling};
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
const IN_ONE_ITEM: &str = "put `sh` and `-c` first, and the whole line in one item";
const SHELL_SIGNS: [&str; 7] = ["&&", "||", "|", ">", ">>", "2>&1", "\\"];

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    for script in role.scripts().filter(|script| !script.container.command().is_empty()) {
        // An operator that muster does not follow may hand the items to a shell, as KubeRay does.
        if job.facts().is_expanded() {
            check_split(script.container, findings);
        }
        check_without_shell(script, findings);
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
        findings.report(&MISSPLIT_COMMAND, program, message, IN_ONE_ITEM);
    } else if let Some((at, false)) = command::shell_operand(arguments.clone().map(Node::str))
        && let Some(file) = arguments.clone().nth(at).filter(|file| file.is_written() && is_several_words(file.str()))
    {
        let message =
            format!("without `-c` the shell looks for a file named `{}`, and fails", words::excerpt(file.str()));
        findings.report(&MISSPLIT_COMMAND, file, message, "put `-c` before this item");
    } else if let Some(at) = command::script_position(arguments.clone().map(Node::str))
        && let Some(script) = arguments.nth(at).filter(|script| script.is_written())
        && let Some(lost) = arguments.next().filter(|lost| lost.is_written())
        && !reads_parameters(script.str())
        && (lost.str().starts_with('-') && lost.str() != "--"
            || lost.str().trim().contains(' ')
            || !script.str().trim().contains(char::is_whitespace))
    {
        let [script, shown] = [script, lost].map(|item| words::excerpt(item.str()));
        let message = format!("the shell runs only `{script}`, so `{shown}` and the items after it are lost");
        findings.report(&MISSPLIT_COMMAND, lost, message, "join them into the one item after `-c`");
    }
}

/// Whether any part of a script, even one that this Pod does not run, may look at `$0`, `$1` and so on.
fn reads_parameters(script: &str) -> bool {
    let names_one =
        |after: &str| after.trim_start_matches('{').starts_with(|c: char| c.is_ascii_digit() || "@*#".contains(c));
    script.split('$').skip(1).any(names_one) || script.contains("getopts")
}

/// A path may have a space in it, but a name that is looked up on the PATH has none before its first slash.
fn is_several_words(item: &str) -> bool {
    if item.bytes().all(|byte| byte.is_ascii_graphic()) {
        return false;
    }
    let first_part = item.trim().split('/').next().unwrap_or_default();
    first_part.contains(char::is_whitespace) || item.contains(" -") || item.trim().contains('\n')
}

fn needs_a_shell(program: &str) -> bool {
    matches!(program, "cd" | "export" | "source" | "set" | "ulimit")
        || program.split_once('=').is_some_and(|(name, _)| command::is_name(name))
}

/// Judges the items that reach Python or a launcher as they are.
fn check_without_shell(script: &Script, findings: &mut Findings) {
    let Some(only) = script.bare_command() else { return };
    let may_be_wrong = |item: &Node| SHELL_SIGNS.contains(&item.str()) || joined_flag(item.str()).is_some();
    if !script.container.arguments().any(may_be_wrong) {
        return;
    }
    let launches = Launches::of(&script.commands);
    if !only.is_python() && launches.is_empty() {
        return;
    }
    let mut previous = "";
    let mut items = script.container.arguments().peekable();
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
            findings.report(&MISSPLIT_COMMAND, item, message, IN_ONE_ITEM);
            return;
        }
        if item.is_written()
            && !holds_flags
            && let Some(flag) = joined_flag(item.str())
        {
            let message = format!("`{shown}` is one item, so the program gets one argument and finds no `{flag}`");
            let found = findings.report(&MISSPLIT_COMMAND, item, message, "give each word its own item");
            if item.str().split_whitespace().count() == 2 {
                let blank = Excerpt::new(item, flag.len()..flag.len() + 1);
                found.fix(advice::replace(&blank, "=").guess("join them with `=`"));
            }
            // A launcher surely stops at it, while the script may split it again.
            if launches.all.iter().all(|it| it.mistakes().is_empty()) {
                found.severity(Severity::Warning);
            }
        }
    }
}

/// The flag of an item such as `--epochs 10`.
fn joined_flag(item: &str) -> Option<&str> {
    let (name, value) = item.strip_prefix("--")?.split_once(' ')?;
    let flag = &item[.."--".len() + name.len()];
    (command::is_name(&name.replace(['-', '.'], "_")) && !value.trim().is_empty()).then_some(flag)
}

/// Reports the first mistake on the line of each launcher.
pub fn check_launchers(pod: &PodFacts, findings: &mut Findings) {
    for launch in &pod.launches.all {
        let is_well_known = has_stable_flags(launch) || launch.remote().is_some_and(|run| run.is_open_mpi);
        match (launch.mistakes().first(), launch.unknown_flag()) {
            // An entrypoint may split the `args` again.
            (Some(mistake), _) if mistake.kind == MistakeKind::Joined && pod.container.command().is_empty() => {}
            (Some(mistake), _) => report_mistake(launch, mistake, findings),
            (None, Some((flag, message))) if is_well_known => {
                let help = "put the script's own flags after the script";
                let found = findings.report(&BAD_LAUNCHER_ARGUMENT, flag, message, help);
                advice::assume("the image has no newer version that knows it", found);
            }
            _ => {}
        }
    }
}

/// The flags of the other launchers differ from version to version.
fn has_stable_flags(launch: &Launch) -> bool {
    matches!(launch.tool, Tool::Torchrun | Tool::Accelerate)
}

fn report_mistake(launch: &Launch, Mistake { at, kind, message, help }: &Mistake, findings: &mut Findings) {
    let rule = if *kind == MistakeKind::Joined { &MISSPLIT_COMMAND } else { &BAD_LAUNCHER_ARGUMENT };
    let (found, flag) = (findings.report(rule, at, message, help), at.written.part(0..spelling(at).len()));
    if let MistakeKind::LacksDashes(meant) | MistakeKind::Misspelt(meant) = kind
        && flag.text() == spelling(at)
    {
        found.fix(advice::respell(&flag, meant));
    }
    match kind {
        MistakeKind::Misspelt(_) if has_stable_flags(launch) && !launch.conditional => {}
        MistakeKind::Misspelt(_) => _ = found.severity(Severity::Warning),
        MistakeKind::Assuming(assumption) => advice::assume(assumption, found),
        _ if launch.conditional => advice::assume("this command is reached", found),
        _ => advice::downgrade_if_unsure(launch, [at], found),
    }
}
