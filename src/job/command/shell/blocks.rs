//! Definitions of functions, groups, branches and loops.

use std::rc::Rc;

use brush_parser::ast::{self, CompoundCommand};

use super::lists::programs_of;
use super::state::{Function, ShellState, Status};
use super::{Jump, Shell};
use crate::job::command::names::starts_work;
use crate::job::command::syntax::range;
use crate::job::command::word::Word;

/// A loop that has not ended after so many rounds counts as one of unknown length.
const MOST_ROUNDS: usize = 64;

impl<'a> Shell<'a, '_> {
    pub fn define(&mut self, ast::FunctionDefinition { fname, body }: &ast::FunctionDefinition) {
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

    /// Runs a loop until no way is left in it, or until a round changes nothing. `round` runs the body once, and
    /// returns whether the number of rounds is known, as it is in `for x in a b`.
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
