//! Walks a script's tree as a shell would. Where a test cannot be decided it goes both ways, and keeps what they share.

use std::rc::Rc;

use brush_parser::ast::{self, CompoundCommand, CompoundListItem as Item};

use super::kubelet::{ContainerEnv, PodIdentity};
use super::mounts::PodFiles;
use super::names::starts_work;
use super::script::{Ending, Joint, Script};
use super::slips::{self, Slip, SlipKind};
use super::state::{Function, ShellState, Status, hull};
use super::syntax::{ScriptText, range};
use super::variables::{Items, Variables};
use super::word::{Excerpt, Word};
use crate::k8s::pod::Container;

/// A script that needs more is given up.
const MOST_STEPS: usize = 5000;
const DEEPEST: usize = 60;
/// Only so many comments are held against the lines of the file.
const MOST_COMMENTS: usize = 20;
/// A loop that has not ended after so many rounds counts as one of unknown length.
const MOST_ROUNDS: usize = 64;
const STACK_PER_LEVEL: usize = 256 * 1024;

/// Where in the script the shell is. Whatever changes it puts it back.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub shells: u8,
    /// How many scopes of local variables are open.
    pub calls: u8,
    /// Whether it is in a file that `source` reads.
    pub is_sourced: bool,
    /// Whether the status is being tested, which turns `set -e` off.
    pub is_in_test: bool,
    /// Whether it is in the condition of an `if` or a loop.
    pub is_in_condition: bool,
    /// Whether it is in a subshell whose failure the script tests for.
    pub is_in_tested_subshell: bool,
    pub is_in_background: bool,
    /// Whether standard output leads into a `$(…)`.
    pub is_captured: bool,
    /// Whether standard error may lead there too.
    pub captures_errors: bool,
    /// Whether the shell is the image's `sh`, which may be any.
    pub is_sh: bool,
    /// The position of the first command of the loop that is going round an unknown number of times.
    pub repeats_from: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Jump {
    Exit,
    Return,
    Break,
    Continue,
    /// The way never goes on.
    Hang,
}

/// The ways that have left the script's order, each waiting for the end of its shell, function or loop.
type Jumps<'a> = [Option<ShellState<'a>>; 5];

pub struct Shell<'a, 's> {
    pub files: &'s PodFiles<'a, 's>,
    pub script: Script<'a>,
    pub state: ShellState<'a>,
    pub context: Context,
    pub source: Rc<ScriptText>,
    /// What the next command would read from standard input.
    pub input: Option<Word>,
    /// Whether a ConfigMap may give the container any file.
    pub has_mounted_files: bool,
    pub has_trap: bool,
    pub has_endless_child: bool,
    /// The last test at which `set -e` has ended a shell for certain.
    fatal_test: Option<Excerpt>,
    jumps: Jumps<'a>,
    steps: usize,
    depth: usize,
}

impl<'a> Script<'a> {
    /// Where there is no `command`, the entrypoint is taken to run the `args`.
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
    pub fn spend(&mut self, steps: usize) -> bool {
        self.steps += steps;
        self.state.is_dead |= self.steps > MOST_STEPS;
        !self.state.is_dead
    }

    /// Does work one level deeper, and then puts the context back.
    pub fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        if self.spend(if self.depth < DEEPEST { 1 } else { MOST_STEPS }) {
            let context = self.context;
            self.depth += 1;
            stacker::maybe_grow(STACK_PER_LEVEL, 8 * STACK_PER_LEVEL, || work(self));
            self.depth -= 1;
            self.context = context;
        }
    }

    pub fn slip(&mut self, kind: SlipKind, written: &Excerpt) {
        self.script.slips.push(Slip { kind, written: written.clone() });
    }

    pub fn note_bash(&mut self, written: &Excerpt) {
        if self.context.is_sh && self.script.needs_bash.is_none() {
            self.script.needs_bash = Some(written.clone());
        }
    }

    pub fn set_status(&mut self, status: Status) {
        (self.state.status, self.state.status_of) = (status, 0..0);
    }

    /// Notes that something acts on the status.
    pub fn check_status(&mut self) {
        let commands = self.script.commands.get_mut(self.state.status_of.clone()).unwrap_or_default();
        commands.iter_mut().for_each(|command| command.is_checked = true);
    }

    pub fn jump(&mut self, jump: Jump) {
        let state = self.state.take();
        self.leave(jump, state);
    }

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
    pub fn catch(&mut self, jump: Jump, work: impl FnOnce(&mut Self)) {
        let (outer, was_conditional) = (self.jumps[jump as usize].take(), self.state.is_conditional);
        work(self);
        if let Some(state) = std::mem::replace(&mut self.jumps[jump as usize], outer) {
            self.state.merge(state);
            self.rejoin(was_conditional);
        }
    }

    /// After the branches meet, what follows is as sure as before, unless one has left. One that fails is only a guard.
    fn rejoin(&mut self, was_conditional: bool) {
        let [exit, returned, others @ ..] = &self.jumps;
        let has_left = others.iter().any(Option::is_some)
            || [exit, returned].into_iter().flatten().any(|state| state.status.truth() != Some(false));
        self.state.is_conditional &= was_conditional || has_left;
    }

    /// Does the work in a process of its own, of which only the status and the output come back.
    pub fn subshell(&mut self, work: impl FnOnce(&mut Self)) {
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
    pub fn in_file(&mut self, file: &Word, work: impl FnOnce(&mut Self)) {
        let outer = self.state.variables.items("BASH_SOURCE");
        self.state
            .variables
            .assign_list("BASH_SOURCE", Items::from_iter([file].into_iter().chain(outer.iter()).cloned()));
        work(self);
        self.state.variables.assign_list("BASH_SOURCE", outer);
    }

    /// Runs a script in this shell, and says whether it could be read.
    pub fn read(&mut self, source: ScriptText) -> bool {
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

    pub fn list(&mut self, list: &ast::CompoundList) {
        self.items(list.0.iter());
    }

    fn items<'t>(&mut self, mut items: impl Iterator<Item = &'t Item>) {
        while !self.state.is_dead
            && let Some(item) = items.next()
        {
            match item.1 {
                ast::SeparatorOperator::Sequence => self.chain(&item.0),
                ast::SeparatorOperator::Async => self.in_background(&item.0),
            }
            if self.state.is_dead {
                self.look_for_unreached(item, items.by_ref());
            }
        }
    }

    /// Notes work that stands after `item`, if that has ended the script with an `exec` or a wait for ever.
    fn look_for_unreached<'t>(&mut self, item: &'t Item, later: impl Iterator<Item = &'t Item>) {
        let Some(last) = self.script.commands.last().filter(|last| !last.conditional) else { return };
        let is_replaced = last.replaces_shell && last.words[0].is_known();
        // A branch may be meant for some Pods alone, so only a command of this very list counts, and none after a test.
        let is_branch = self.script.tests_pod && !item.0.additional.is_empty();
        if !is_replaced && !last.never_ends()
            || is_branch
            || self.script.commands.iter().rev().any(|it| starts_work(it.program()))
        {
            return;
        }
        let own = last.words[0].written.range.start;
        let names = [item].into_iter().chain(later).flat_map(|item| programs_of(&item.0));
        let mut names = names.skip_while(|name| self.blank(name).written.range.start != own);
        if let Some(lost) = names.find(|name| starts_work(&name.value)) {
            self.slip(SlipKind::Unreached, &self.blank(lost).written);
        }
    }

    pub fn blank(&self, word: &ast::Word) -> Word {
        self.source.blank(word.loc.as_ref().map_or(0..0, range))
    }

    /// Gives the last command, if there is one at or after `start`, the sign that follows it.
    fn join(&mut self, start: usize, joint: Joint) {
        if let Some(last) = self.script.commands.get_mut(start..).and_then(<[_]>::last_mut) {
            last.joint = joint;
        }
    }

    fn in_background(&mut self, chain: &ast::AndOrList) {
        let (before, start) = (self.state.clone(), self.script.commands.len());
        let hung = self.jumps[Jump::Hang as usize].take();
        self.subshell(|shell| {
            shell.context.is_in_background = true;
            shell.chain(chain);
        });
        self.has_endless_child |= self.state.is_dead && !before.is_conditional;
        self.join(start, Joint::Background);
        let output = if self.state.output.is_same(&before.output) { before.output.clone() } else { Word::open() };
        (self.state, self.jumps[Jump::Hang as usize]) = (ShellState { output, ..before }, hung);
        self.set_status(Status::SUCCESS);
    }

    fn chain(&mut self, chain: &ast::AndOrList) {
        let (was_conditional, mut start) = (self.state.is_conditional, self.script.commands.len());
        self.pipeline(&chain.first, !chain.additional.is_empty());
        let mut skipping: Option<ShellState> = None;
        for (at, next) in chain.additional.iter().enumerate() {
            let (pipeline, joint) = match next {
                ast::AndOr::And(pipeline) => (pipeline, Joint::And),
                ast::AndOr::Or(pipeline) => (pipeline, Joint::Or),
            };
            self.join(start, joint);
            self.check_status();
            let mut failed = self.state.split();
            if let Some(skipped) = skipping.take() {
                if skipped.status == Status::SUCCESS { self.state.merge(skipped) } else { failed.merge(skipped) }
            }
            skipping = Some(if joint == Joint::And { failed } else { std::mem::replace(&mut self.state, failed) });
            start = self.script.commands.len();
            self.pipeline(pipeline, at + 1 < chain.additional.len());
        }
        skipping.into_iter().for_each(|skipped| self.state.merge(skipped));
        self.rejoin(was_conditional);
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline, is_tested: bool) {
        self.nested(|shell| {
            shell.context.is_in_test |= is_tested || pipeline.bang;
            match &pipeline.seq[..] {
                [command] => shell.command(command),
                commands => shell.pipe(commands),
            }
            let is_block = matches!(&pipeline.seq[..], [ast::Command::Compound(block, _)]
                if !matches!(block, CompoundCommand::Subshell(_) | CompoundCommand::Arithmetic(_)));
            if pipeline.bang {
                shell.check_status();
                shell.state.status = Status::of(shell.state.status.truth().map(|is_true| !is_true));
            } else if shell.state.options.errexit && !shell.context.is_in_test && !is_block && !shell.state.is_dead {
                shell.check_status();
                if shell.state.status == Status::SUCCESS {
                    return;
                }
                let was_conditional = shell.state.is_conditional;
                let is_certain = !was_conditional && shell.state.variables.unread().is_none();
                if is_certain && shell.state.status.truth() == Some(false) {
                    shell.fatal_test = shell.test_in(pipeline).or(shell.fatal_test.take());
                }
                let failed = shell.state.split();
                shell.leave(Jump::Exit, failed);
                shell.state.is_conditional = was_conditional;
            }
        });
    }

    /// The place of a pipeline that is nothing but a test or a sum.
    fn test_in(&self, pipeline: &ast::Pipeline) -> Option<Excerpt> {
        let place = match &pipeline.seq[..] {
            [ast::Command::Compound(CompoundCommand::Arithmetic(sum), _)] => &sum.loc,
            [ast::Command::ExtendedTest(test, _)] => &test.loc,
            [ast::Command::Simple(ast::SimpleCommand { word_or_name: Some(name), .. })] => {
                matches!(&*name.value, "let" | "[" | "test").then_some(name.loc.as_ref()?)?
            }
            _ => return None,
        };
        Some(self.source.excerpt(range(place)))
    }

    fn pipe(&mut self, commands: &[ast::Command]) {
        let (before, mut status, mut status_of) = (self.state.clone(), Status::SUCCESS, 0..0);
        for (at, command) in commands.iter().enumerate() {
            let (start, is_last) = (self.script.commands.len(), at + 1 == commands.len());
            self.state = ShellState { output: Word::default(), ..before.clone() };
            self.subshell(|shell| shell.command(command));
            if !is_last {
                self.join(start, Joint::Pipe);
                // The reader of a pipe waits for each program that still writes to it.
                if !self.context.is_in_background {
                    let writers = self.script.commands[start..].iter_mut().filter(|it| it.redirections.is_empty());
                    writers.for_each(|writer| writer.is_awaited = true);
                }
                let output = std::mem::take(&mut self.state.output);
                self.input = (self.context.is_captured && !self.state.is_dead).then_some(output);
            }
            if !before.options.pipefail {
                (status, status_of) = (Status::SUCCESS, 0..0);
            }
            status = match (status, self.state.status) {
                (earlier, Status::Is(0)) | (earlier @ Status::Open, Status::Presumed) => earlier,
                (earlier, later) if earlier.truth() == Some(false) && later.truth().is_none() => Status::Failed,
                (_, later) => later,
            };
            status_of = hull(&status_of, &self.state.status_of);
        }
        let output = std::mem::replace(&mut self.state.output, before.output);
        self.state.output.append(&output);
        (self.state.status, self.state.status_of) = (status, status_of);
    }

    fn command(&mut self, command: &ast::Command) {
        let input = self.input.take();
        match command {
            ast::Command::Simple(simple) => self.simple(simple, input),
            ast::Command::Compound(block, redirections) => self.block(block, redirections.as_ref()),
            ast::Command::ExtendedTest(test, _) => {
                let start = test.loc.start.index;
                self.note_bash(&self.source.excerpt(start..start + 2));
                let truth = self.extended_test(&test.expr);
                self.set_status(Status::of(truth));
            }
            ast::Command::Function(definition) => self.define(definition),
        }
    }

    fn define(&mut self, ast::FunctionDefinition { fname, body }: &ast::FunctionDefinition) {
        let works = matches!(&body.0, CompoundCommand::BraceGroup(group)
            if group.list.0.iter().flat_map(|item| programs_of(&item.0)).any(|name| starts_work(&name.value)));
        self.script.functions.push((self.blank(fname).derive(Some(&fname.value)), works));
        let file = self.state.variables.items("BASH_SOURCE").first().cloned().unwrap_or_else(Word::open);
        let (functions, name) = (Rc::make_mut(&mut self.state.functions), fname.value.clone());
        functions.retain(|other| other.name != name);
        functions.push(Rc::new(Function { name, body: body.clone(), source: self.source.clone(), file }));
        if self.state.options.allexport {
            self.assign(&Function::variable(&fname.value), Word::default());
        }
        self.set_status(Status::SUCCESS);
    }

    pub fn block(&mut self, block: &CompoundCommand, redirections: Option<&ast::RedirectList>) {
        let (was_conditional, start) = (self.state.is_conditional, self.script.commands.len());
        let targets: Vec<_> =
            redirections.iter().flat_map(|list| &list.0).filter_map(|it| self.redirect(it, &mut None)).collect();
        match block {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(group) => self.subshell(|shell| shell.list(&group.list)),
            CompoundCommand::Arithmetic(sum) => self.test_sum(&sum.expr.value, &self.source.blank(range(&sum.loc))),
            CompoundCommand::IfClause(clause) => self.branch(clause),
            CompoundCommand::CaseClause(clause) => self.case(clause),
            CompoundCommand::ForClause(clause) => self.for_each(clause),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => self.repeat(|shell, _| {
                let mut other = shell.condition(&clause.0);
                if matches!(block, CompoundCommand::UntilClause(_)) {
                    std::mem::swap(&mut shell.state, &mut other);
                }
                shell.leave(Jump::Break, ShellState { status: Status::Presumed, ..other });
                shell.catch(Jump::Continue, |shell| shell.list(&clause.1.list));
                false
            }),
            CompoundCommand::ArithmeticForClause(clause) => self.repeat(|shell, round| {
                let at = shell.source.blank(range(&clause.loc));
                for sum in [if round == 0 { &clause.initializer } else { &clause.updater }, &clause.condition] {
                    let sum = sum.as_ref().filter(|it| !it.value.is_empty());
                    shell.test_sum(sum.map_or("1", |it| &it.value), &at);
                }
                let ended = shell.state.split();
                shell.leave(Jump::Break, ShellState { status: Status::Presumed, ..ended });
                shell.catch(Jump::Continue, |shell| shell.list(&clause.body.list));
                false
            }),
            CompoundCommand::Coprocess(_) => self.state.variables.note_unread("coproc"),
        }
        if let Some(first) = self.script.commands.get_mut(start) {
            first.redirections.extend(targets);
        }
        self.rejoin(was_conditional);
    }

    /// Goes on as if the list had succeeded, and gives the state in which it has failed.
    fn condition(&mut self, list: &ast::CompoundList) -> ShellState<'a> {
        self.nested(|shell| {
            (shell.context.is_in_test, shell.context.is_in_condition) = (true, true);
            shell.list(list);
        });
        self.check_status();
        if self.state.status == Status::Presumed {
            self.state.status = Status::Open;
        }
        self.state.split()
    }

    fn branch(&mut self, clause: &ast::IfClauseCommand) {
        let others = clause.elses.iter().flatten().map(|other| (other.condition.as_ref(), &other.body));
        let mut done = ShellState { is_dead: true, ..self.state.clone() };
        for (condition, body) in [(Some(&clause.condition), &clause.then)].into_iter().chain(others) {
            let failed = condition.map(|condition| self.condition(condition));
            self.list(body);
            done.merge(self.state.take());
            failed.into_iter().for_each(|failed| self.state = failed);
        }
        self.set_status(Status::SUCCESS);
        self.state.merge(done);
    }

    fn case(&mut self, clause: &ast::CaseClauseCommand) {
        let value = self.whole(&clause.value.value, &self.blank(&clause.value));
        let mut done = ShellState { is_dead: true, ..self.state.clone() };
        let mut falling = done.clone();
        for item in &clause.cases {
            let answers: Vec<_> = item.patterns.iter().map(|pattern| self.matches(&value, pattern)).collect();
            let is_met = answers.contains(&Some(true));
            self.set_status(Status::of((is_met || !answers.contains(&None)).then_some(is_met)));
            let mut unmatched = self.state.split();
            self.state.merge(falling.take());
            item.cmd.iter().for_each(|body| self.list(body));
            match item.post_action {
                ast::CaseItemPostAction::ExitCase => done.merge(self.state.take()),
                ast::CaseItemPostAction::UnconditionallyExecuteNextCaseItem => falling = self.state.take(),
                ast::CaseItemPostAction::ContinueEvaluatingCases => unmatched.merge(self.state.take()),
            }
            self.state = unmatched;
        }
        self.set_status(Status::SUCCESS);
        [done, falling].into_iter().for_each(|state| self.state.merge(state));
    }

    fn for_each(&mut self, clause: &ast::ForClauseCommand) {
        // The parser gives `for x in; do` and `for x; do` the same tree.
        let head = self.source.script.text.get(clause.loc.start.index..clause.body.loc.start.index);
        let has_list = head.is_some_and(|head| head.split([' ', ';', '\n']).any(|word| word == "in"));
        let mut items = Vec::new();
        match &clause.values {
            Some(words) => words.iter().for_each(|word| self.fields(&word.value, self.blank(word), &mut items)),
            None if has_list => {}
            None => items.extend_from_slice(&self.state.variables.items("@")),
        }
        if let Some(open) = items.iter().find(|item| item.may_split) {
            items = vec![Word::unknown_list(open.origin.clone())];
        } else if items.len() > MOST_ROUNDS {
            items = Word::open_list();
        }
        self.set_status(Status::SUCCESS);
        self.repeat(|shell, round| {
            let is_open = items.first().is_some_and(|item| item.may_split);
            let Some(item) = items.get(if is_open { 0 } else { round }) else {
                shell.jump(Jump::Break);
                return true;
            };
            if is_open {
                shell.state.is_conditional = true;
                shell.leave(Jump::Break, shell.state.clone());
            }
            shell.assign(&clause.variable_name, item.clone());
            shell.catch(Jump::Continue, |shell| shell.list(&clause.body.list));
            !is_open
        });
    }

    /// Goes round until no way is left in the loop, or until a round brings nothing new. A round says whether it is
    /// one of a known number.
    fn repeat(&mut self, mut round: impl FnMut(&mut Self, usize) -> bool) {
        let (start, outer) = (self.script.commands.len(), self.context);
        self.catch(Jump::Break, |shell| {
            for count in 0.. {
                let before = shell.state.clone();
                let is_counted = round(shell, count);
                if !shell.spend(1) {
                    return;
                }
                let may_have_left =
                    shell.state.is_conditional && !before.is_conditional || shell.jumps[Jump::Break as usize].is_some();
                let is_stuck = !is_counted && shell.state.variables.is_same(&before.variables);
                if !may_have_left && !is_stuck && count < MOST_ROUNDS {
                    continue;
                }
                shell.context.repeats_from.get_or_insert(start);
                shell.script.commands[start..].iter_mut().for_each(|command| command.repeats = true);
                if !is_counted && count > 0 {
                    let is_conditional = shell.state.is_conditional || !is_stuck;
                    shell.state.merge(before.clone());
                    shell.state.is_conditional = is_conditional;
                    if shell.state.variables.is_same(&before.variables) && shell.state.output.is_same(&before.output) {
                        let can_end = shell.jumps[Jump::Break as usize].is_some();
                        return if can_end { shell.state.is_dead = true } else { shell.jump(Jump::Hang) };
                    }
                }
            }
        });
        self.context = outer;
    }
}

/// The word that names the program of each simple command that starts a pipeline.
fn programs_of(chain: &ast::AndOrList) -> impl Iterator<Item = &ast::Word> {
    chain.iter().filter_map(|(_, pipeline)| {
        let ast::Command::Simple(simple) = pipeline.seq.first()? else { return None };
        match (simple.word_or_name.as_ref()?, simple.suffix.as_ref().and_then(|suffix| suffix.0.first())) {
            (name, Some(ast::CommandPrefixOrSuffixItem::Word(program))) if name.value == "exec" => Some(program),
            (name, _) => Some(name),
        }
    })
}
