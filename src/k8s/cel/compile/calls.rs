//! What the API server demands of a call before it runs it, and the type that it gives the result.

use cel::IdedExpr;
use cel::common::ast::operators;

use super::{Compiler, Typed};
use crate::base::words::{self, excerpt};
use crate::k8s::cel::cost::Price;
use crate::k8s::cel::library::{self, CallStyle, Overload};
use crate::k8s::cel::term::{CelTerm, Patterns};
use crate::k8s::cel::{CelValue, CompileError, Halt, StaticType, Type};

/// The server converts a literal at once, and so refuses one that does not convert.
const CONVERSIONS: [&str; 9] = ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "uint"];

impl<'a> Compiler<'a> {
    pub(super) fn function(&mut self, name: &str, target: Option<&'a IdedExpr>, arguments: &'a [IdedExpr]) -> Typed {
        let was_in_format = self.is_in_format;
        self.is_in_format |= name == "format";
        let typed = target.into_iter().chain(arguments).map(|argument| self.term(argument));
        let (mut terms, mut types): (Vec<_>, Vec<_>) = typed.collect::<Result<_, _>>()?;
        self.is_in_format = was_in_format;
        let takes_pattern = library::named(name).flat_map(|own| own.parameters).any(|own| own.base() == Type::Pattern);
        if takes_pattern && types.get(1).is_some_and(|own| own.base.fits(Type::String)) {
            let pattern = pattern(terms.remove(1))?;
            terms.insert(1, pattern);
            types[1] = Type::Pattern.into();
        }
        let (overloads, own) =
            resolve(name, if target.is_some() { CallStyle::Member } else { CallStyle::Global }, &types)?;
        if let Some(oldest) = overloads.iter().min_by_key(|overload| overload.since) {
            self.note_age(oldest.name, oldest.since);
        }
        let has_fixed_key =
            matches!(terms.first(), Some(CelTerm::Constant(_))) || matches!(terms.get(1), Some(CelTerm::Constant(_)));
        let compares_maps = matches!(name, operators::EQUALS | operators::NOT_EQUALS | operators::IN) && !has_fixed_key;
        if name == "size" || compares_maps {
            self.words = None;
        }
        if name == "format" {
            check_format(&terms)?;
        }
        if let ([CelTerm::Constant(value)], None) = (terms.as_slice(), target) {
            match library::call(&overloads, std::slice::from_ref(value)) {
                Ok(converted) if CONVERSIONS.contains(&name) || name == "quantity" => {
                    return Ok((CelTerm::Constant(converted), own));
                }
                Err(halt) if CONVERSIONS.contains(&name) => {
                    return Err(CompileError::new(halt.to_string(), "correct the literal"));
                }
                _ => {}
            }
        }
        Ok((CelTerm::Call { overloads, arguments: terms, price: Price::of(name) }, own))
    }
}

/// If a format and its list of values are both literals, the server checks that they suit each other.
fn check_format(terms: &[CelTerm]) -> Result<(), CompileError> {
    let refused = |cause: String| Err(CompileError::new(cause, "give one value of the right type for each `%`"));
    let (template, count) = match terms {
        [CelTerm::Constant(CelValue::String(template)), CelTerm::List(values)] => (template, values.len()),
        [CelTerm::Constant(CelValue::String(template)), CelTerm::Constant(values)] => {
            match values.items().and_then(|values| library::interpolate(template, &values)) {
                Err(halt @ Halt::Error(_)) => return refused(halt.to_string()),
                _ => (template, values.length()),
            }
        }
        _ => return Ok(()),
    };
    let clauses = template.replace("%%", "").matches('%').count();
    if clauses == count {
        Ok(())
    } else {
        refused(format!("the format has {} for {}", words::count(clauses, "clause"), words::count(count, "value")))
    }
}

fn pattern(source: CelTerm) -> Result<CelTerm, CompileError> {
    match source {
        CelTerm::Constant(text) => {
            let compiled = Patterns::default().compile(&text);
            compiled
                .map(CelTerm::Constant)
                .map_err(|halt| CompileError::new(halt.to_string(), "write it in RE2's syntax"))
        }
        _ => Ok(CelTerm::Pattern(source.into(), Patterns::default())),
    }
}

/// The functions that a call may turn out to mean, of which there is at least one, and the type of its result.
fn resolve(
    name: &str,
    style: CallStyle,
    arguments: &[StaticType],
) -> Result<(Vec<&'static Overload>, StaticType), CompileError> {
    if library::named(name).next().is_none() {
        return Err(unknown_function(name));
    }
    let of_style = library::named(name).filter(|own| own.style == style);
    let (overloads, results): (Vec<_>, Vec<_>) =
        of_style.filter_map(|own| Some((own, own.result_for(arguments)?))).unzip();
    let Some(first) = results.first() else { return Err(mismatch(name, arguments)) };
    if name.contains(['<', '>']) && !can_be_ordered(arguments) {
        return Err(mismatch(name, arguments));
    }
    let result = if results.iter().all(|other| other == first) {
        first.clone()
    } else if arguments.iter().any(is_unfollowed) {
        Type::Any.into()
    } else {
        Type::Dyn.into()
    };
    Ok((overloads, result))
}

/// Whether the server may know more of the type, or of a list's items, than muster does.
fn is_unfollowed(own: &StaticType) -> bool {
    matches!(own.base, Type::Any | Type::Unbound) || own.base == Type::List && is_unfollowed(&own.parameter(0))
}

fn can_be_ordered(operands: &[StaticType]) -> bool {
    let [left, right] = operands else { return false };
    let is_scalar = |own: Type| !own.is_known() || library::ORDERED.contains(&own);
    let (left, right) = (left.base, right.base);
    is_scalar(left) && is_scalar(right) && (left.fits(right) || left.is_number() && right.is_number())
}

/// Why no function of this name takes the arguments.
fn mismatch(name: &str, arguments: &[StaticType]) -> CompileError {
    if name.contains(['<', '>']) && arguments.iter().any(|own| matches!(own.base, Type::Quantity | Type::Semver)) {
        let cause = "CEL cannot order quantities or versions with `<` and `>`";
        return CompileError::new(cause, "write `a.compareTo(quantity('40Gi')) >= 0`");
    }
    let given = if arguments.is_empty() { "no argument".into() } else { words::series(arguments, "and") };
    CompileError::new(
        format!("`{}` cannot be called with {given}", name.trim_matches(['_', '@'])),
        "correct its arguments",
    )
}

fn unknown_function(name: &str) -> CompileError {
    let fix = match words::closest(name, library::all().map(|own| own.name)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "use one of the functions of Kubernetes' CEL libraries".into(),
    };
    CompileError::new(format!("there is no function `{}`", excerpt(name)), fix)
}
