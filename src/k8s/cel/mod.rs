//! CEL as Kubernetes sets it up, for admission policies, the rules of CRDs and device selectors.
//!
//! The `cel` crate parses. Evaluation is done here, since it must read muster's trees in place, count its cost, tell
//! what is false from what cannot be known, and remember which of the user's values it read last.

mod compile;
mod cost;
mod data;
mod evaluate;
mod library;
mod reach;
mod term;
mod types;
mod value;

use std::fmt;
use std::sync::Arc;

pub use data::{Data, unknown};
pub use evaluate::{Binding, Evaluator};
pub use library::{quantity, version};
pub use reach::{PartIds, Reach, are_identical};
pub use types::{DeclaredType, StaticType, Type};
pub use value::CelValue;

use crate::base::memo::Memo;
use crate::yaml::Text;

/// Compiles each expression once, however many policies, targets or devices it serves.
#[derive(Default)]
pub struct CelEnvironment {
    programs: Memo<(Text, Declarations), Compilation>,
}

pub type Compilation = Result<Arc<CelProgram>, CompileError>;

/// The fields of an object, in groups of one type. The names of a group are separated by spaces.
pub type DeclaredFields = &'static [(&'static str, DeclaredType)];

/// What an expression may name.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Declarations {
    /// They are in the order of the evaluator's bindings. `a.b` declares the field `b` of `a`, which then has no other.
    pub variables: Vec<(Text, StaticType)>,
    /// The values that have only certain fields, each by its path.
    pub objects: &'static [(&'static str, DeclaredFields)],
    /// Only device selectors have `cel.bind`.
    pub has_bind: bool,
}

pub struct CelProgram {
    root: term::CelTerm,
    /// The type of its result, as far as it is known before it runs.
    pub result: StaticType,
    /// The youngest function that it calls, with the minor version of Kubernetes that added it.
    pub youngest: Option<(&'static str, u32)>,
    /// The positions of the variables that it reads.
    variables: Vec<usize>,
    /// Every field name and string in it. It is `None` if the program may reach a field without naming it, as a macro does.
    words: Option<Vec<Text>>,
}

/// Why the API server does not compile an expression.
#[derive(Clone, Debug)]
pub struct CompileError {
    pub cause: String,
    pub fix: String,
}

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    NoSuchKey(Text),
    /// Any other error that the API server meets too.
    Error(Text),
    OverCost,
    /// Only the cluster can tell. This completes "it ...".
    Unknown(Text),
}

pub type CelResult<'a> = Result<CelValue<'a>, Halt>;

impl CelEnvironment {
    pub fn compile(&self, source: &str, declarations: &Declarations) -> Compilation {
        let key = (source.into(), declarations.clone());
        self.programs.get(key, || compile::compile(source, declarations).map(Arc::new))
    }
}

impl CompileError {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

impl Declarations {
    pub fn of(variables: &[(&str, Type)]) -> Self {
        Self { variables: variables.iter().map(|&(name, own)| (name.into(), own.into())).collect(), ..Self::default() }
    }
}

impl CelProgram {
    pub fn reads_variable(&self, position: usize) -> bool {
        self.variables.contains(&position)
    }

    /// Whether a field or a key of this name can change the result.
    pub fn may_read(&self, name: &str) -> bool {
        self.words.as_ref().is_none_or(|words| words.iter().any(|word| word == name))
    }
}

impl Halt {
    fn error(cause: impl fmt::Display) -> Self {
        Self::Error(cause.to_string().into())
    }

    fn no_overload() -> Self {
        Self::error("no such overload")
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchKey(key) => write!(f, "no such key: {key}"),
            Self::Error(cause) => f.write_str(cause),
            Self::OverCost => f.write_str("it is over the cost limit"),
            Self::Unknown(reason) => write!(f, "it {reason}"),
        }
    }
}
