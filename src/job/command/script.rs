//! All that a container of one Pod runs.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::kubelet::{Revealed, references};
use super::mounts::NamedFile;
use super::names::{base_name, has_part, is_name_character, is_python, is_shell, is_term_among, terms};
use super::slips::Slip;
use super::variables::Variables;
use super::word::{Excerpt, Word};
use crate::k8s::pod::Container;
use crate::yaml::{Node, Text};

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

/// The options of `set` that decide what a failure does and who sees a variable.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ShellOptions {
    pub errexit: bool,
    pub pipefail: bool,
    pub(super) nounset: bool,
    pub(super) allexport: bool,
}

impl ShellOptions {
    /// Takes in the options at the start of the arguments of `set`, or of the shell itself, and counts them.
    pub(super) fn set<'w>(&mut self, arguments: impl IntoIterator<Item = &'w str>) -> usize {
        let (mut arguments, mut count) = (arguments.into_iter(), 0);
        while let Some(flag) = arguments.next().filter(|flag| flag.starts_with(['-', '+'])) {
            count += 1;
            if flag == "--" {
                break;
            }
            if flag.starts_with("--") {
                continue;
            }
            for letter in flag.chars() {
                let name = if matches!(letter, 'o' | 'O') { arguments.next().inspect(|_| count += 1) } else { None };
                let option = match (letter, name) {
                    ('e', _) | (_, Some("errexit")) => &mut self.errexit,
                    ('u', _) | (_, Some("nounset")) => &mut self.nounset,
                    ('a', _) | (_, Some("allexport")) => &mut self.allexport,
                    (_, Some("pipefail")) => &mut self.pipefail,
                    _ => continue,
                };
                *option = flag.starts_with('-');
            }
        }
        count
    }
}

/// One program or builtin with its arguments, less wrappers such as `exec` and `env`. It has at least one word.
#[derive(Clone)]
pub struct Command<'a> {
    pub words: Rc<[Word]>,
    pub variables: Variables<'a>,
    /// The files that it reads and writes with `<` and `>`.
    pub redirections: Vec<Word>,
    /// Whether it may not run, as in a branch that the files do not decide.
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

    pub fn arguments(&self) -> impl Iterator<Item = &str> + Clone {
        self.words.iter().skip(1).map(|word| word.text.as_str())
    }

    pub fn terms(&self) -> impl Iterator<Item = &str> + Clone {
        self.words.iter().chain(&self.redirections).flat_map(|word| terms(&word.text))
    }

    pub fn is_python(&self) -> bool {
        is_python(self.program())
    }

    pub fn never_ends(&self) -> bool {
        let has = |is_it: fn(&str) -> bool| self.arguments().any(is_it);
        match self.program() {
            "sleep" => has(|time| matches!(time, "infinity" | "inf")),
            "tail" => has(|flag| matches!(flag, "-f" | "-F")) && !has(|flag| flag.starts_with("--pid")),
            "sshd" => has(|flag| flag.starts_with('-') && !flag.starts_with("-o") && flag.contains('D')),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It ends when its programs do.
    Ends,
    /// It comes to something like `sleep infinity`.
    Never,
    /// It ends with an error, whatever its programs do.
    Fails,
    /// It is too long to follow, and so has no commands.
    Unknown,
}

/// A variable that a shell has looked at.
#[derive(Clone)]
pub(super) struct VariableUse {
    pub name: Text,
    /// Whether it was looked at before the script had set it.
    pub is_inherited: bool,
    /// Whether the script asks if it is set, or gives it a default.
    pub is_optional: bool,
}

#[derive(Clone)]
pub struct Script<'a> {
    pub container: Container<'a>,
    /// The volumes of its Pod.
    pub(super) volumes: &'a Node,
    /// The variables with which the container starts.
    pub env: Variables<'a>,
    /// Its commands in the order in which they run, with those of functions, substitutions and mounted scripts.
    pub commands: Vec<Command<'a>>,
    pub slips: Vec<Slip>,
    /// The mounted files that were read as a part of it.
    pub files: Vec<&'a Node>,
    /// Each path in a command that leads into a ConfigMap.
    pub named_files: Vec<NamedFile<'a>>,
    /// The variables that a subshell or another script has set for itself alone, with the position of the next command.
    pub left_behind: Vec<(usize, Word)>,
    /// The name of each function that it defines, and whether that starts Python or a launcher.
    pub functions: Vec<(Word, bool)>,
    pub ending: Ending,
    /// The first part of it that `sh` is given and only bash knows.
    pub needs_bash: Option<Excerpt>,
    /// What it has read that may make it do something else in another Pod of its role, other than print.
    pub(super) revealed: Revealed,
    /// Whether a test in it looks at a value that the operator gives, such as the Pod's rank.
    pub tests_pod: bool,
    /// For each such test, the value, and the distance to the Pod in which the test comes out differently if that value
    /// counts up with the Pods' index. They are 4 and 20 for `[ $RANK = 24 ]` in rank 4.
    pub turns: BTreeSet<(i64, i32)>,
    /// The variables that it has read, the latest last.
    pub(super) uses: Vec<VariableUse>,
}

impl<'a> Script<'a> {
    pub(super) fn unknown(env: Variables<'a>, volumes: &'a Node) -> Self {
        Self {
            container: env.env.container,
            volumes,
            env,
            commands: Vec::new(),
            slips: Vec::new(),
            files: Vec::new(),
            named_files: Vec::new(),
            left_behind: Vec::new(),
            functions: Vec::new(),
            ending: Ending::Unknown,
            needs_bash: None,
            revealed: Revealed::IDENTITY,
            tests_pod: false,
            turns: BTreeSet::new(),
            uses: Vec::new(),
        }
    }

    /// The container's `command`, if its items reach a program that hands none of them to a shell.
    pub fn bare_command(&self) -> Option<&Command<'a>> {
        let [only] = &self.commands[..] else { return None };
        let has_shell = only.shells > 0 || only.words.iter().any(|word| is_shell(&word.text) || word.text == "-c");
        (!has_shell && !self.container.command().is_empty()).then_some(only)
    }

    /// Whether a shell or the kubelet puts the value of this variable into a command.
    pub fn reads(&self, name: &str) -> bool {
        self.uses.iter().any(|used| used.name == name)
            || self.container.arguments().any(|it| references(it.str()).any(|(_, used)| used == name))
    }

    /// Whether a shell counts on getting this variable from the container.
    pub fn needs(&self, name: &str) -> bool {
        self.uses.iter().any(|used| used.name == name && used.is_inherited && !used.is_optional)
    }

    /// Whether it assigns or unsets this variable for any command.
    pub fn assigns(&self, name: &str) -> bool {
        self.commands.iter().any(|command| command.variables.find(name).is_some_and(|it| it.items.is_some()))
    }

    /// Whether a command has a term of the list, as [`is_term_among`] reads that. Comments do not count, and nor do
    /// branches that this Pod never takes.
    pub fn names(&self, list: &str) -> bool {
        list.split_ascii_whitespace().any(|entry| {
            // Few words are worth taking apart.
            let stem = entry.split('*').find(|part| !part.is_empty()).unwrap_or_default();
            let has_it =
                |word: &Word| has_part(&word.text, stem) && terms(&word.text).any(|term| is_term_among(entry, term));
            self.commands.iter().any(|it| it.words.iter().any(has_it) || it.redirections.iter().any(has_it))
        })
    }

    /// How often the name of a variable or a function is written in it, whether or not that part runs.
    pub fn occurrences(&self, name: &str) -> usize {
        let is_whole = |text: &str, at: usize| {
            !text[..at].ends_with(is_name_character) && !text[at + name.len()..].starts_with(is_name_character)
        };
        let count = |text: &str| text.match_indices(name).filter(|(at, _)| is_whole(text, *at)).count();
        self.texts().map(|text| count(text.str())).sum()
    }

    /// The items of `command` and `args`, and then the mounted scripts.
    pub fn texts(&self) -> impl Iterator<Item = &'a Node> {
        self.container.arguments().chain(self.files.iter().copied())
    }
}
