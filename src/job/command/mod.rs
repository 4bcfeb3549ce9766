//! What a container runs, as far as the files can tell. Its script is parsed and evaluated, and never run. Each value
//! is known, with its place, or unknown, with the reason.

mod builtins;
mod conditions;
#[cfg(all(test, unix))]
mod differential;
mod expansion;
mod idle;
mod kubelet;
pub mod launch;
mod mounts;
mod parameters;
mod pattern;
mod programs;
mod shell;
mod simple;
mod slips;
mod state;
mod syntax;
#[cfg(test)]
mod tests;
mod variables;
mod word;

pub use idle::only_idles;
pub use kubelet::{COMPLETION_INDEX, PodIdentity, is_name, is_name_character, is_wiring, references};
pub use mounts::{Mounted, MountedFile, NamedFile, SSH_KEY_TOO_OPEN};
pub use slips::{Slip, SlipKind};
pub use syntax::Parser;
pub use variables::Variables;
pub use word::{Excerpt, Origin, Setting, UNKNOWN, Word};

use self::shell::Shell;
use self::state::ShellOptions;
use crate::k8s::pod::{Container, PodSpec};
use crate::yaml::{Node, Text, list, map};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ash", "zsh"];

/// What stands between a command and the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joint {
    /// A `;`, a new line or the end of the script.
    Sequence,
    And,
    Or,
    Pipe,
    Background,
}

/// One program or builtin with its arguments, less wrappers such as `exec` and `env`. It has at least one word.
#[derive(Clone)]
pub struct Command<'a> {
    pub words: Vec<Word>,
    pub variables: Variables<'a>,
    /// The files that it reads and writes with `<` and `>`.
    pub redirections: Vec<Word>,
    /// Whether it may well not run, as in a branch that the files do not decide.
    pub conditional: bool,
    /// Whether it stands in a loop of unknown length. The words are then those of its first run.
    pub repeats: bool,
    pub joint: Joint,
    pub options: ShellOptions,
    /// Whether it takes the place of its shell, so that nothing after it runs.
    pub replaces_shell: bool,
    pub in_background: bool,
    /// Whether the script waits for it to end.
    pub is_awaited: bool,
    /// Whether its failure changes what the script does, or the status with which that ends.
    pub is_checked: bool,
    /// How many shells stand between the kubelet and it.
    pub shells: u8,
}

impl Command<'_> {
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| base_name(&word.text))
    }

    pub fn is_python(&self) -> bool {
        is_python(self.program())
    }

    pub fn never_ends(&self) -> bool {
        programs::is_endless(&self.words)
    }
}

/// Whether a program is Python or one of the usual launchers.
pub fn starts_work(program: &str) -> bool {
    is_python(program) || matches!(program, "torchrun" | "mpirun" | "horovodrun" | "deepspeed" | "accelerate")
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn is_shell(program: &str) -> bool {
    SHELLS.contains(&base_name(program))
}

pub fn is_python(program: &str) -> bool {
    base_name(program).strip_prefix("python").is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// Whether any string at or below `node` holds `text`.
pub fn mentions(node: &Node, text: &str) -> bool {
    node.str().contains(text)
        || node.items().iter().any(|item| mentions(item, text))
        || node.entries().iter().any(|(_, value)| mentions(value, text))
}

/// The first word after a shell's options, and whether `-c` makes it a script as opposed to a file.
pub fn shell_operand<'w>(words: impl IntoIterator<Item = &'w str>) -> Option<(usize, bool)> {
    let mut words = words.into_iter().enumerate();
    words.next().filter(|(_, program)| is_shell(program))?;
    let mut takes_script = false;
    while let Some((at, word)) = words.next() {
        match word.strip_prefix(['-', '+']) {
            Some(letters) if !letters.starts_with('-') => {
                takes_script |= letters.contains('c');
                if letters.contains(['o', 'O']) {
                    words.next();
                }
            }
            Some(_) => {}
            None => return Some((at, takes_script)),
        }
    }
    None
}

/// The position of the script among the words of `sh -c SCRIPT`.
pub fn script_position<'w>(words: impl IntoIterator<Item = &'w str>) -> Option<usize> {
    shell_operand(words).and_then(|(at, is_script)| is_script.then_some(at))
}

/// What a container's script can find outside the container's own text.
pub struct Surroundings<'a, 's> {
    pub spec: PodSpec<'a>,
    pub pod: &'s PodIdentity,
    /// Gives the ConfigMap of this name, if the files have it or the operator makes it.
    pub config_map: &'s dyn Fn(&str) -> Option<&'a Node>,
    pub parser: &'s Parser,
}

fn with_no_surroundings<'a, T>(work: impl FnOnce(&Surroundings<'a, '_>) -> T) -> T {
    let (pod, parser) = (&PodIdentity::default(), &Parser::default());
    work(&Surroundings { spec: PodSpec(const { &Node::NULL }), pod, config_map: &|_| None, parser })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// It ends when its programs do.
    Ends,
    /// It comes to something like `sleep infinity`.
    Never,
    /// It ends with an error, whatever its programs do.
    Fails,
    /// It is too long to follow, and so has no commands.
    #[default]
    Unknown,
}

/// All that a container of one Pod runs.
#[derive(Default)]
pub struct Script<'a> {
    /// They stand in the order in which they run, with those of functions, substitutions and mounted scripts.
    pub commands: Vec<Command<'a>>,
    pub slips: Vec<Slip>,
    /// The mounted files that were read as a part of it.
    pub files: Vec<&'a Node>,
    /// Each path in a command that leads into a ConfigMap.
    pub named_files: Vec<NamedFile<'a>>,
    /// The variables that a subshell or another script has set for itself alone, with the position of the next command.
    pub left_behind: Vec<(usize, Word)>,
    /// The names of the functions that start Python or a launcher, whether or not they are called.
    pub working_functions: Vec<Word>,
    pub ending: Ending,
    /// The first part of it that `sh` is given and only bash knows.
    pub needs_bash: Option<Excerpt>,
    names_read: Vec<Text>,
}

impl<'a> Script<'a> {
    /// Where there is no `command`, the entrypoint is taken to run the `args`.
    pub fn of(container: Container<'a>, around: &Surroundings<'a, '_>) -> Self {
        let variables = Variables::within(container, around);
        let entrypoint = container.known_entrypoint().iter().map(|word| variables.env.argument(&(*word).into()));
        let words = entrypoint.chain(container.arguments().map(|argument| variables.env.argument(argument))).collect();
        Shell::run(words, variables, around)
    }

    /// Whether a shell looks at this variable.
    pub fn reads(&self, name: &str) -> bool {
        self.names_read.iter().any(|read| read == name)
    }

    /// Whether an argument or a redirection of any command holds `text`.
    pub fn holds(&self, text: &str) -> bool {
        self.commands.iter().flat_map(|it| it.words.iter().chain(&it.redirections)).any(|word| word.text.contains(text))
    }
}

/// Every command of a container, in order, as far as the container's own text shows them.
pub fn commands(container: Container<'_>) -> Vec<Command<'_>> {
    with_no_surroundings(|around| Script::of(container, around).commands)
}

/// Asks a question of the commands that a shell would run for `script`, outside any container.
pub fn with_commands<T>(script: &str, ask: impl FnOnce(&[Command]) -> T) -> T {
    let container = map! { "command" => list!["sh", "-c", script] };
    ask(&commands(Container(&container)))
}
