//! CEL's own functions, and those that Kubernetes adds. The compiler and the evaluator read the same tables.

/// Declares a table of functions. A row has the style, the name, the parameters with the receiver first, the type of the
/// result, and the minor version of Kubernetes that added it, unless every cluster with policies has it.
macro_rules! functions {
    (@pattern List $name:ident) => { $name };
    (@pattern Map $name:ident) => { $name };
    (@pattern Any $name:ident) => { $name };
    (@pattern $type:ident $name:ident) => { CelValue::$type($name) };
    ($($style:ident $name:literal ($($argument:ident: $type:ident),*) -> $result:ident $(since $since:literal)? = $body:expr;)+) => {
        pub static FUNCTIONS: &[super::Overload] = &[$(super::Overload {
            name: $name,
            style: super::CallStyle::$style,
            parameters: &[$(Type::$type),*],
            result: Type::$result,
            since: 0 $(+ $since)?,
            run: |arguments| match arguments {
                [$(functions!(@pattern $type $argument)),*] => Ok(CelValue::from($body)),
                _ => Err(Halt::no_overload()),
            },
        }),+];
    };
}

mod authorizer;
mod conversions;
mod formats;
mod interpolation;
mod lists;
mod network;
mod operators;
mod optionals;
mod quantities;
mod strings;
mod time;
mod urls;
mod versions;

pub use conversions::to_text;
pub use formats::NamedFormat;
pub use interpolation::interpolate;
pub use lists::sort_by_key;
pub use network::Cidr;
pub use quantities::{Amount, quantity};
pub use time::{parse_duration, parse_timestamp};
pub use urls::Url;
pub use versions::{Semver, version};

use super::{CelResult, CelValue, Halt, Type};
use crate::base::words;

pub const MOST_ARGUMENTS: usize = 4;
/// The types that `<` and `>` take.
pub const ORDERED: [Type; 8] =
    [Type::Bool, Type::Int, Type::Uint, Type::Double, Type::String, Type::Bytes, Type::Duration, Type::Timestamp];

pub struct Overload {
    pub name: &'static str,
    pub style: CallStyle,
    pub parameters: &'static [Type],
    pub result: Type,
    pub since: u32,
    run: for<'a> fn(&[CelValue<'a>]) -> CelResult<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallStyle {
    /// It is called as `f(a, b)`, or is an operator.
    Global,
    /// It is called as `a.f(b)`.
    Member,
}

impl Overload {
    pub fn takes(&self, types: impl ExactSizeIterator<Item = Type>) -> bool {
        types.len() == self.parameters.len() && types.zip(self.parameters).all(|(given, own)| given.fits(*own))
    }
}

pub fn all() -> impl Iterator<Item = &'static Overload> {
    let tables = [
        authorizer::FUNCTIONS,
        conversions::FUNCTIONS,
        formats::FUNCTIONS,
        lists::FUNCTIONS,
        network::FUNCTIONS,
        operators::FUNCTIONS,
        optionals::FUNCTIONS,
        quantities::FUNCTIONS,
        strings::FUNCTIONS,
        time::FUNCTIONS,
        urls::FUNCTIONS,
        versions::FUNCTIONS,
    ];
    tables.into_iter().flatten()
}

pub fn named(name: &str) -> impl Iterator<Item = &'static Overload> {
    all().filter(move |function| function.name == name)
}

/// Runs the first of the overloads that takes the arguments.
pub fn call<'a>(overloads: &[&Overload], arguments: &[CelValue<'a>]) -> CelResult<'a> {
    let types = || arguments.iter().map(CelValue::type_of);
    match overloads.iter().find(|function| function.takes(types())) {
        Some(function) => (function.run)(arguments),
        None => {
            let name = overloads.first().map_or("", |function| function.name.trim_matches(['_', '@']));
            Err(Halt::error(format!("no such overload: `{name}` on {}", words::series(types(), "and"))))
        }
    }
}

/// The error of a function that cannot read its argument as `what`.
fn unreadable(text: &str, what: &str) -> Halt {
    Halt::error(format!("`{}` is no {what}", words::excerpt(text)))
}
