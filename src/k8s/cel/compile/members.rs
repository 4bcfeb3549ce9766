//! Fields and items: `a.b`, `a[b]`, their optional forms, and `has`.

use cel::IdedExpr;
use cel::common::ast::SelectExpr;

use super::{Compiler, Typed, constant};
use crate::k8s::cel::cost::Price;
use crate::k8s::cel::term::CelTerm;
use crate::k8s::cel::{CompileError, StaticType, Type, library};

impl<'a> Compiler<'a> {
    pub(super) fn select(&mut self, operand: &'a IdedExpr, field: &str, is_optional: bool) -> Typed {
        let declared = self.type_of_field(operand, field)?;
        match self.declared_field(operand, field) {
            Some(found) if !is_optional => found,
            Some(found) => {
                let ((variable, own), overloads) = (found?, library::named("optional.of").collect());
                Ok((CelTerm::Call { overloads, arguments: vec![variable], price: Price::Flat }, own.optional()))
            }
            None => {
                let (key, (operand, holder)) = (CelTerm::Constant(self.word(field).into()), self.term(operand)?);
                let term = CelTerm::Member { operand: operand.into(), key: key.into(), is_optional };
                let own = match declared {
                    Some(own) if is_optional => own.optional(),
                    Some(own) => own,
                    None => field_type(&holder, is_optional)?,
                };
                Ok((term, own))
            }
        }
    }

    pub(super) fn index(&mut self, operand: &'a IdedExpr, key: &'a IdedExpr, is_optional: bool) -> Typed {
        let ((operand, holder), (key, key_type)) = (self.term(operand)?, self.term(key)?);
        if !matches!(key, CelTerm::Constant(_)) {
            self.words = None;
        }
        let term = CelTerm::Member { operand: operand.into(), key: key.into(), is_optional };
        Ok((term, item_type(&holder, &key_type, is_optional)?))
    }

    pub(super) fn has(&mut self, select: &'a SelectExpr) -> Typed {
        self.type_of_field(&select.operand, &select.field)?;
        if self.declared_field(&select.operand, &select.field).transpose()?.is_some() {
            return constant(true);
        }
        let (field, (operand, holder)) = (self.word(&select.field).into(), self.term(&select.operand)?);
        field_type(&holder, false)?;
        Ok((CelTerm::Has { operand: operand.into(), field }, Type::Bool.into()))
    }
}

/// The type of `operand.field`, or of `operand.?field`.
fn field_type(operand: &StaticType, is_optional: bool) -> Result<StaticType, CompileError> {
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
fn item_type(operand: &StaticType, key: &StaticType, is_optional: bool) -> Result<StaticType, CompileError> {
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
