//! What the API server demands of a call before it runs it.

use cel::common::ast::operators;

use super::compile::refusal;
use super::library::{self, CallStyle, Overload};
use super::term::{CelTerm, Patterns};
use super::{CelValue, CompileError, Halt, Type};
use crate::base::words::{self, excerpt};

/// The server holds a format that is written out against its values, as far as those are.
pub fn check_format(terms: &[CelTerm]) -> Result<(), CompileError> {
    let refused = |cause: String| Err(refusal(cause, "give one value of the right type for each `%`"));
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
            compiled.map(CelTerm::Constant).map_err(|halt| refusal(halt.to_string(), "write it in RE2's syntax"))
        }
        _ => Ok(CelTerm::Pattern(source.into(), Patterns::default())),
    }
}

/// The functions that a call may turn out to mean. There is at least one.
pub fn overloads(name: &str, style: CallStyle, types: &[Type]) -> Result<Vec<&'static Overload>, CompileError> {
    let is_equality = matches!(name, operators::EQUALS | operators::NOT_EQUALS);
    let are_comparable = || matches!(*types, [left, right] if left.goes_with(right));
    let is_ordering = name.contains(['<', '>']);
    let are_ordered = || {
        let is_scalar = |own: &Type| !own.is_known() || library::ORDERED.contains(own);
        types.iter().all(is_scalar) && (are_comparable() || types.iter().all(|own| own.is_number()))
    };
    let fitting: Vec<_> =
        library::named(name).filter(|own| own.style == style && own.takes(types.iter().copied())).collect();
    if !fitting.is_empty() && (!is_equality || are_comparable()) && (!is_ordering || are_ordered()) {
        return Ok(fitting);
    }
    if library::named(name).next().is_none() {
        let fix = match words::closest(name, library::all().map(|own| own.name)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "use one of the functions of Kubernetes' CEL libraries".into(),
        };
        return Err(refusal(format!("there is no function `{}`", excerpt(name)), fix));
    }
    if is_ordering && types.iter().any(|own| matches!(own, Type::Quantity | Type::Semver)) {
        let cause = "CEL cannot order quantities or versions with `<` and `>`";
        return Err(refusal(cause, "write `a.compareTo(quantity('40Gi')) >= 0`"));
    }
    let given = if types.is_empty() { "no argument".into() } else { words::series(types, "and") };
    Err(refusal(format!("`{}` cannot be used so, on {given}", name.trim_matches(['_', '@'])), "correct its arguments"))
}
