//! Commands in sequence, joined by `;`, `&`, `&&`, `||` or `|`.

use brush_parser::ast::{self, CompoundCommand, CompoundListItem as Item};

use super::state::{ShellState, Status, hull};
use super::{Jump, Shell};
use crate::job::command::names::starts_work;
use crate::job::command::script::Joint;
use crate::job::command::slips::SlipKind;
use crate::job::command::syntax::range;
use crate::job::command::word::{Excerpt, Word};

impl Shell<'_, '_> {
    pub fn list(&mut self, list: &ast::CompoundList) {
        self.items(list.0.iter());
    }

    pub fn items<'t>(&mut self, mut items: impl Iterator<Item = &'t Item>) {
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
        // In `[ $RANK = 0 ] && exec server`, the other Pods do come to the work.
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

    /// Pipelines that are joined by `&&` and `||`.
    fn chain(&mut self, chain: &ast::AndOrList) {
        let (was_conditional, mut start) = (self.state.is_conditional, self.script.commands.len());
        self.pipeline(&chain.first, !chain.additional.is_empty());
        // The ways that skip the current pipeline.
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

    /// With `set -e`, a failure ends the shell unless the status `is_tested`.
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
}

/// The word that names the program of each simple command that starts a pipeline.
pub fn programs_of(chain: &ast::AndOrList) -> impl Iterator<Item = &ast::Word> {
    chain.iter().filter_map(|(_, pipeline)| {
        let ast::Command::Simple(simple) = pipeline.seq.first()? else { return None };
        match (simple.word_or_name.as_ref()?, simple.suffix.as_ref().and_then(|suffix| suffix.0.first())) {
            (name, Some(ast::CommandPrefixOrSuffixItem::Word(program))) if name.value == "exec" => Some(program),
            (name, _) => Some(name),
        }
    })
}
