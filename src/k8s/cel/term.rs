//! An expression with its names resolved, ready to run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex::Regex;

use super::cost::Price;
use super::library::Overload;
use super::{CelResult, CelValue, Halt};
use crate::k8s::pattern;
use crate::yaml::Text;

pub enum CelTerm {
    Constant(CelValue<'static>),
    /// A declared variable, by position.
    Variable(usize),
    /// A variable of a macro, counted from the innermost.
    Local(usize),
    /// `a.b` and `a[b]`, or with `is_optional` set `a.?b` and `a[?b]`.
    Member {
        operand: Box<CelTerm>,
        key: Box<CelTerm>,
        is_optional: bool,
    },
    Has {
        operand: Box<CelTerm>,
        field: CelValue<'static>,
    },
    /// `&&` if a false operand decides, and `||` if a true one does.
    Logic {
        decisive: bool,
        operands: Vec<CelTerm>,
    },
    Conditional(Box<[CelTerm; 3]>),
    /// `a.or(b)` and `a.orValue(b)`, which evaluate `b` only if they need it.
    Fallback {
        operands: Box<[CelTerm; 2]>,
        unwraps: bool,
    },
    Call {
        overloads: Vec<&'static Overload>,
        arguments: Vec<CelTerm>,
        price: Price,
    },
    Pattern(Box<CelTerm>, Patterns),
    List(Vec<Element>),
    Map(Vec<(CelTerm, Element)>),
    Loop(Box<Loop>),
    /// `cel.bind`, with the value and the body.
    Bind(Box<[CelTerm; 2]>),
    /// `optMap` wraps the result of its body, and `optFlatMap` does not.
    MapOptional {
        operands: Box<[CelTerm; 2]>,
        wraps: bool,
    },
}

/// A member of a list or a map. An optional one is left out if it is empty.
pub struct Element {
    pub term: CelTerm,
    pub is_optional: bool,
}

pub struct Loop {
    pub fold: Fold,
    pub range: CelTerm,
    /// Whether it has a variable for the index or key, and one for the value.
    pub has_pairs: bool,
    pub filter: Option<CelTerm>,
    pub body: CelTerm,
}

/// What a macro makes of the results of its body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    Map,
    MapEntries,
    SortBy,
}

/// The regular expressions that one call has met. They mostly come from a literal or from params, so they are few.
#[derive(Default)]
pub struct Patterns(Mutex<HashMap<Text, Result<Arc<Regex>, String>>>);

impl Patterns {
    pub fn compile(&self, pattern: &CelValue) -> CelResult<'static> {
        const MOST_KEPT: usize = 256;
        let CelValue::String(pattern) = pattern else { return Err(Halt::no_overload()) };
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() > MOST_KEPT {
            known.clear();
        }
        let compiled = known.entry(pattern.clone()).or_insert_with(|| pattern::compile(pattern).map(Arc::new));
        compiled.clone().map(CelValue::Pattern).map_err(Halt::error)
    }
}
