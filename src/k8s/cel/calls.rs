//! What the API server demands of a call before it runs it, and the type that it gives the result.

use super::library::{self, CallStyle, Overload};
use super::term::{CelTerm, Patterns};
use super::{CelValue, CompileError, Halt, StaticType, Type};
use crate::base::words::{self, excerpt};

/// The server holds a format that is written out against its values, as far as those are.
pub fn check_format(terms: &[CelTerm]) -> Result<(), CompileError> {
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

pub fn pattern(source: CelTerm) -> Result<CelTerm, CompileError> {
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
pub fn resolve(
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
    } else if arguments.iter().any(|own| matches!(own.base, Type::Any | Type::Unbound)) {
        Type::Any.into()
    } else {
        Type::Dyn.into()
    };
    Ok((overloads, result))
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

/// The type of `operand.field`, or of `operand.?field`.
pub fn field_type(operand: &StaticType, is_optional: bool) -> Result<StaticType, CompileError> {
    if operand.base == Type::Optional {
        return field_type(&operand.parameter(0), true);
    }
    match operand.members() {
        Some([_, value]) if operand.base != Type::List => Ok(if is_optional { value.optional() } else { value }),
        _ => Err(CompileError::new(
            format!("a value of type {operand} has no fields"),
            "use a function or an index on it",
        )),
    }
}

/// The type of `operand[key]`, or of `operand[?key]`.
pub fn item_type(operand: &StaticType, key: &StaticType, is_optional: bool) -> Result<StaticType, CompileError> {
    match operand.base {
        // The server finds several overloads here, whose results differ.
        Type::Any | Type::Dyn => Ok(operand.clone()),
        Type::Optional if !operand.parameter(0).base.is_known() => Ok(Type::Any.into()),
        Type::Optional => item_type(&operand.parameter(0), key, true),
        _ => match operand.members() {
            Some([own, value]) if own.join(key).is_some() => Ok(if is_optional { value.optional() } else { value }),
            _ => Err(CompileError::new(
                format!("a value of type {operand} has no item at a key of type {key}"),
                "correct the index",
            )),
        },
    }
}
