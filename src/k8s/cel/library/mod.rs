//! CEL's own functions, and those that Kubernetes adds. The compiler and the evaluator read the same tables.

/// Declares a table of functions. A row has the style, the name, the parameters with the receiver first, the type of the
/// result, and the minor version of Kubernetes that added it, unless every cluster with policies has it.
///
/// `A` and `B` are type variables. `Ordered` and `Printable` are `A` with a limit on what it stands for.
macro_rules! functions {
    (@pattern $name:ident: List) => { $name };
    (@pattern $name:ident: Map) => { $name };
    (@pattern $name:ident: Any) => { $name };
    (@pattern $name:ident: A) => { $name };
    (@pattern $name:ident: Printable) => { $name };
    (@pattern $name:ident: $type:ident) => { CelValue::$type($name) };
    (@type A) => { super::DeclaredType::Variable(0, &[]) };
    (@type B) => { super::DeclaredType::Variable(1, &[]) };
    (@type Ordered) => { super::DeclaredType::Variable(0, super::ORDERED) };
    (@type Printable) => { super::DeclaredType::Variable(0, super::PRINTABLE) };
    (@type $type:ident $([$($inner:ident $([$($deeper:tt)+])?),+])?) => {
        super::DeclaredType::Of(Type::$type, &[$($(functions!(@type $inner $([$($deeper)+])?)),+)?])
    };
    ($(
        $style:ident $name:literal ($($argument:ident: $type:ident $([$($of_type:tt)+])?),*)
            -> $result:ident $([$($of_result:tt)+])? $(since $since:literal)? = $body:expr;
    )+) => {
        pub static FUNCTIONS: &[super::Overload] = &[$(super::Overload {
            name: $name,
            style: super::CallStyle::$style,
            parameters: &[$(functions!(@type $type $([$($of_type)+])?)),*],
            result: functions!(@type $result $([$($of_result)+])?),
            since: 0 $(+ $since)?,
            run: |arguments| match arguments {
                [$(functions!(@pattern $argument: $type)),*] => Ok(CelValue::from($body)),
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
pub use time::{CelTimestamp, parse_duration, parse_timestamp};
pub use urls::Url;
pub use versions::{Semver, version};

use super::types::{DeclaredType, TypeVariables};
use super::{CelResult, CelValue, Halt, StaticType, Type};
use crate::base::words;

pub const MOST_ARGUMENTS: usize = 4;
/// The types that `<` and `>` take.
pub const ORDERED: &[Type] =
    &[Type::Bool, Type::Int, Type::Uint, Type::Double, Type::String, Type::Bytes, Type::Duration, Type::Timestamp];
/// The types that `string` takes.
const PRINTABLE: &[Type] = &[
    Type::Bool,
    Type::Int,
    Type::Uint,
    Type::Double,
    Type::String,
    Type::Bytes,
    Type::Duration,
    Type::Timestamp,
    Type::Ip,
    Type::Cidr,
];

pub struct Overload {
    pub name: &'static str,
    pub style: CallStyle,
    pub parameters: &'static [DeclaredType],
    result: DeclaredType,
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
    /// The type of its result, if it takes such arguments.
    pub fn result_for(&self, arguments: &[StaticType]) -> Option<StaticType> {
        let (mut variables, mut pairs) = (TypeVariables::default(), self.parameters.iter().zip(arguments));
        let fits = arguments.len() == self.parameters.len() && pairs.all(|(&own, given)| variables.bind(own, given));
        fits.then(|| variables.resolve(self.result))
    }

    fn takes(&self, arguments: &[CelValue]) -> bool {
        self.parameters.iter().zip(arguments).all(|(own, given)| own.base().fits(given.type_of()))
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
    match overloads.iter().find(|function| function.takes(arguments)) {
        Some(function) => (function.run)(arguments),
        None => {
            let name = overloads.first().map_or("", |function| function.name.trim_matches(['_', '@']));
            let types = words::series(arguments.iter().map(CelValue::type_of), "and");
            Err(Halt::error(format!("no such overload: `{name}` on {types}")))
        }
    }
}

/// The error of a function that cannot read its argument as `what`.
fn unreadable(text: &str, what: &str) -> Halt {
    Halt::error(format!("`{}` is not a valid {what}", words::excerpt(text)))
}
