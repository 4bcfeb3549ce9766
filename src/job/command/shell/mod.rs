//! Walks a script's tree as a shell would, and records the commands that it comes to.
//!
//! A *way* is one path through the script. Where a test cannot be decided, the walk takes both ways, and then merges
//! their [`ShellState`]s into what holds for both. Each file here adds one part of the language to [`Shell`].

mod blocks;
mod builtins;
mod conditions;
mod expansion;
mod glob;
mod lists;
mod parameters;
mod programs;
mod simple;
mod start;
mod state;
mod text;

use std::rc::Rc;

use brush_parser::ast;

use self::state::{ShellState, Status};
use self::text::ScriptText;
use super::kubelet::{ContainerEnv, PodIdentity};
use super::mounts::PodFiles;
use super::script::{Ending, Script};
use super::slips::{self, Slip, SlipKind};
use super::syntax::range;
use super::variables::{Items, Variables};
use super::word::{Excerpt, Word};
use crate::k8s::pod::Container;

/// A script that needs more steps, or nests deeper, is not judged.
const MOST_STEPS: usize = 5000;
const DEEPEST: usize = 60;
/// How many comments are compared with the YAML file, to find one that has swallowed the next line.
const MOST_COMMENTS: usize = 20;
const STACK_PER_LEVEL: usize = 256 * 1024;

/// What surrounds the current command. [`Shell::nested`] restores it.
#[derive(Clone, Copy, Default)]
struct Context {
    /// How many shells stand between the kubelet and the command.
    shells: u8,
    /// How many scopes of local variables are open.
    calls: u8,
    /// Whether it is in a file that `source` reads.
    is_sourced: bool,
    /// Whether the status is being tested, which turns `set -e` off.
    is_in_test: bool,
    /// Whether it is in the condition of an `if` or a loop.
    is_in_condition: bool,
    /// Whether it is in a subshell whose failure the script tests for.
    is_in_tested_subshell: bool,
    is_in_background: bool,
    /// Whether standard output leads into a `$(…)`.
    is_captured: bool,
    /// Whether standard error may lead there too.
    captures_errors: bool,
    /// Whether the shell is the image's `sh`, which may be any.
    is_sh: bool,
    /// The position of the first command of the loop that is going round an unknown number of times.
    repeats_from: Option<usize>,
}

/// How a way leaves the order of the script.
#[derive(Clone, Copy)]
enum Jump {
    Exit,
    Return,
    Break,
    Continue,
    /// It waits for ever, as in `sleep infinity`.
    Hang,
}

/// For each sort of [`Jump`], the ways that have taken it. They wait for the end of their shell, function or loop.
type Jumps<'a> = [Option<ShellState<'a>>; 5];

struct Shell<'a, 's> {
    files: &'s PodFiles<'a, 's>,
    script: Script<'a>,
    state: ShellState<'a>,
    context: Context,
    source: Rc<ScriptText>,
    /// What the next command would read from standard input.
    input: Option<Word>,
    /// Whether a ConfigMap may give the container any file.
    has_mounted_files: bool,
    has_trap: bool,
    /// Whether a command in the background never ends, so that a bare `wait` hangs.
    has_endless_child: bool,
    /// The last test at which `set -e` has ended a shell for certain.
    fatal_test: Option<Excerpt>,
    jumps: Jumps<'a>,
    steps: usize,
    depth: usize,
}

impl<'a> Script<'a> {
    /// Evaluates a container. If it has no `command`, the image's entrypoint is assumed to run the `args` as they are.
    pub fn of(container: Container<'a>, pod: PodIdentity, files: &PodFiles<'a, '_>) -> Self {
        let variables = Variables::new(ContainerEnv::of(container, pod, files.config_map));
        let entrypoint = if container.command().is_empty() { container.known_entrypoint() } else { &[] };
        let mut words: Vec<_> = entrypoint.iter().map(|word| variables.env.argument(&(*word).into())).collect();
        words.extend(container.arguments().map(|argument| variables.env.argument(argument)));
        let mut shell = Shell {
            files,
            script: Script::unknown(variables.clone(), files.spec.volumes()),
            state: ShellState::new(variables),
            context: Context::default(),
            source: Rc::default(),
            input: None,
            has_mounted_files: files.mounts_config_map(container),
            has_trap: false,
            has_endless_child: false,
            fatal_test: None,
            jumps: Jumps::default(),
            steps: 0,
            depth: 0,
        };
        shell.start(words, Vec::new(), None);
        shell.check_status();
        if shell.steps > MOST_STEPS {
            return Script::unknown(shell.script.env, shell.script.volumes);
        }
        slips::keep_first_of_each_command(&mut shell.script.slips);
        let ending = match &shell.jumps[Jump::Hang as usize] {
            Some(hung) if !hung.is_conditional || shell.state.is_dead => Ending::Never,
            _ if !shell.state.is_conditional && shell.state.status.truth() == Some(false) => Ending::Fails,
            _ => Ending::Ends,
        };
        if ending == Ending::Fails
            && shell.script.slips.is_empty()
            && let Some(test) = shell.fatal_test.take()
        {
            shell.slip(SlipKind::StopsAtTest, &test);
        }
        Script { ending, revealed: shell.script.env.env.revealed.get(), ..shell.script }
    }
}

impl<'a> Shell<'a, '_> {
    /// Counts work, and says whether the script goes on.
    fn spend(&mut self, steps: usize) -> bool {
        self.steps += steps;
        self.state.is_dead |= self.steps > MOST_STEPS;
        !self.state.is_dead
    }

    /// Does work one level deeper, and then puts the context back.
    fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        if self.spend(if self.depth < DEEPEST { 1 } else { MOST_STEPS }) {
            let context = self.context;
            self.depth += 1;
            stacker::maybe_grow(STACK_PER_LEVEL, 8 * STACK_PER_LEVEL, || work(self));
            self.depth -= 1;
            self.context = context;
        }
    }

    fn slip(&mut self, kind: SlipKind, written: &Excerpt) {
        self.script.slips.push(Slip { kind, written: written.clone() });
    }

    /// Notes syntax that only bash has, if the shell is `sh`.
    fn note_bash(&mut self, written: &Excerpt) {
        if self.context.is_sh && self.script.needs_bash.is_none() {
            self.script.needs_bash = Some(written.clone());
        }
    }

    fn set_status(&mut self, status: Status) {
        (self.state.status, self.state.status_of) = (status, 0..0);
    }

    /// Marks the commands that gave the current status as checked, since something acts on it.
    fn check_status(&mut self) {
        let commands = self.script.commands.get_mut(self.state.status_of.clone()).unwrap_or_default();
        commands.iter_mut().for_each(|command| command.is_checked = true);
    }

    fn jump(&mut self, jump: Jump) {
        let state = self.state.take();
        self.leave(jump, state);
    }

    /// Lets a way wait for the place that its jump leads to.
    fn leave(&mut self, jump: Jump, state: ShellState<'a>) {
        match &mut self.jumps[jump as usize] {
            _ if state.is_dead => {}
            Some(earlier) => {
                // No variable outlives its shell, so they need no merging.
                if matches!(jump, Jump::Exit | Jump::Hang) {
                    earlier.variables = state.variables.clone();
                }
                earlier.merge(state);
            }
            none => *none = Some(state),
        }
    }

    /// Does the work, and then joins the ways that have left it by this sort of jump.
    fn catch(&mut self, jump: Jump, work: impl FnOnce(&mut Self)) {
        let (outer, was_conditional) = (self.jumps[jump as usize].take(), self.state.is_conditional);
        work(self);
        if let Some(state) = std::mem::replace(&mut self.jumps[jump as usize], outer) {
            self.state.merge(state);
            self.rejoin(was_conditional);
        }
    }

    /// Where branches meet, what follows is as certain to run as what came before them, unless a branch has jumped
    /// away. A branch that exits with an error is a mere guard, and does not count.
    fn rejoin(&mut self, was_conditional: bool) {
        let [exit, returned, others @ ..] = &self.jumps;
        let has_left = others.iter().any(Option::is_some)
            || [exit, returned].into_iter().flatten().any(|state| state.status.truth() != Some(false));
        self.state.is_conditional &= was_conditional || has_left;
    }

    /// Does the work in a process of its own, of which only the status and the output come back.
    fn subshell(&mut self, work: impl FnOnce(&mut Self)) {
        let (before, mut outer, had_trap) = (self.state.clone(), std::mem::take(&mut self.jumps), self.has_trap);
        self.nested(|shell| {
            shell.context.is_in_tested_subshell |= shell.context.is_in_test;
            shell.catch(Jump::Exit, |shell| shell.catch(Jump::Return, work));
        });
        std::mem::swap(&mut self.jumps, &mut outer);
        let [_, _, broke, continued, hung] = outer;
        [broke, continued].into_iter().flatten().for_each(|state| self.state.merge(state));
        hung.into_iter().for_each(|state| self.leave(Jump::Hang, state));
        if self.context.shells > 0 {
            let position = self.script.commands.len();
            let added = self.state.variables.added_since(&before.variables);
            self.script.left_behind.extend(added.map(|value| (position, value.clone())));
        }
        (self.state.variables, self.state.functions) = (before.variables, before.functions);
        (self.state.options, self.has_trap) = (before.options, had_trap);
    }

    /// Does work that is written in `file`, which bash then puts first in `BASH_SOURCE`.
    fn in_file(&mut self, file: &Word, work: impl FnOnce(&mut Self)) {
        let outer = self.state.variables.items("BASH_SOURCE");
        self.state
            .variables
            .assign_list("BASH_SOURCE", Items::from_iter([file].into_iter().chain(outer.iter()).cloned()));
        work(self);
        self.state.variables.assign_list("BASH_SOURCE", outer);
    }

    /// Runs a script in this shell, and says whether it could be read.
    fn read(&mut self, source: ScriptText) -> bool {
        self.spend(source.script.text.len() / 256);
        let tree = self.files.parser.parse(&source.script.text);
        if source.is_written {
            tree.slips.iter().for_each(|(kind, range)| self.slip(*kind, &source.excerpt(range.clone())));
            let comments =
                Vec::from_iter(tree.comments.iter().take(MOST_COMMENTS).map(|at| source.excerpt(at.clone())));
            self.script.slips.extend(slips::folded_comment(&comments));
        }
        let Some(program) = &tree.program else { return false };
        let outer = std::mem::replace(&mut self.source, source.into());
        self.set_status(if program.complete_commands.is_empty() { Status::SUCCESS } else { self.state.status });
        self.items(program.complete_commands.iter().flat_map(|list| &list.0));
        self.source = outer;
        true
    }

    /// An empty word at the place of this one.
    fn blank(&self, word: &ast::Word) -> Word {
        self.source.blank(word.loc.as_ref().map_or(0..0, range))
    }
}
