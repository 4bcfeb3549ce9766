//! What a shell remembers from one command to the next, along one way through its script.

use std::ops::Range;
use std::rc::Rc;

use brush_parser::ast;

use super::text::ScriptText;
use crate::job::command::script::ShellOptions;
use crate::job::command::variables::Variables;
use crate::job::command::word::{Origin, Word};

/// The exit status of the last command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Is(u8),
    /// Some status other than 0.
    Failed,
    /// A program that is there to do something, and so is expected to succeed.
    Presumed,
    /// Either outcome is plausible, as for `grep` or a test of an unknown value.
    Open,
}

impl Status {
    pub const SUCCESS: Self = Self::Is(0);

    pub fn of(truth: Option<bool>) -> Self {
        truth.map_or(Self::Open, |is_true| Self::Is((!is_true).into()))
    }

    pub fn truth(self) -> Option<bool> {
        match self {
            Self::Is(code) => Some(code == 0),
            Self::Failed => Some(false),
            Self::Presumed | Self::Open => None,
        }
    }
}

pub struct Function {
    pub name: String,
    pub body: ast::FunctionBody,
    pub source: Rc<ScriptText>,
    /// The path of the file that defines it.
    pub file: Word,
}

impl Function {
    /// The variable in which bash hands an exported function to the programs that it starts.
    pub fn variable(name: &str) -> String {
        format!("BASH_FUNC_{name}%%")
    }
}

#[derive(Clone)]
pub struct ShellState<'a> {
    pub variables: Variables<'a>,
    pub functions: Rc<Vec<Rc<Function>>>,
    pub options: ShellOptions,
    pub status: Status,
    /// The positions of the commands whose failure the status would show.
    pub status_of: Range<usize>,
    /// What has been printed inside `$(…)`.
    pub output: Word,
    /// Whether it is uncertain that the script comes this way.
    pub is_conditional: bool,
    /// Whether no way leads here, as after `exit`.
    pub is_dead: bool,
}

impl<'a> ShellState<'a> {
    pub fn new(variables: Variables<'a>) -> Self {
        Self {
            variables,
            functions: Rc::default(),
            options: ShellOptions::default(),
            status: Status::SUCCESS,
            status_of: 0..0,
            output: Word::default(),
            is_conditional: false,
            is_dead: false,
        }
    }

    /// Goes on as if the last command had succeeded, and gives the state in which it has failed.
    pub fn split(&mut self) -> Self {
        let mut failed = self.clone();
        match self.status.truth() {
            Some(true) => failed.is_dead = true,
            Some(false) => self.is_dead = true,
            None => {
                self.is_conditional |= self.status == Status::Open;
                (self.status, failed.status, failed.is_conditional) = (Status::SUCCESS, Status::Failed, true);
            }
        }
        failed
    }

    /// Ends this way here, and gives its state, so that it can go on elsewhere.
    pub fn take(&mut self) -> Self {
        let taken = self.clone();
        self.is_dead = true;
        taken
    }

    /// Keeps what holds whether the script came this way or the `other`.
    pub fn merge(&mut self, other: Self) {
        if other.is_dead {
            return;
        }
        if self.is_dead {
            *self = other;
            return;
        }
        self.variables.merge(&other.variables);
        if self.options != other.options {
            self.variables.note_unread("set");
        }
        for function in other.functions.iter() {
            match self.functions.iter().find(|own| own.name == function.name) {
                Some(own) if !Rc::ptr_eq(own, function) => self.variables.note_unread(&function.name),
                Some(_) => {}
                None => Rc::make_mut(&mut self.functions).push(function.clone()),
            }
        }
        let is_expected =
            |state: &Self| !state.is_conditional && matches!(state.status, Status::Is(0) | Status::Presumed);
        self.status = match (self.status, other.status) {
            (ours, theirs) if ours == theirs => ours,
            (ours, theirs) if ours.truth() == Some(false) && theirs.truth() == Some(false) => Status::Failed,
            (Status::Is(0), Status::Presumed) | (Status::Presumed, Status::Is(0)) => Status::Presumed,
            _ if is_expected(self) || is_expected(&other) => Status::Presumed,
            _ => Status::Open,
        };
        self.status_of = hull(&self.status_of, &other.status_of);
        if !self.output.is_same(&other.output) {
            self.output = Word::unknown(Origin::Branch);
        }
        self.is_conditional &= other.is_conditional;
    }
}

/// The smallest range that holds both.
pub fn hull(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}
