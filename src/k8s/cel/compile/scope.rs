//! What the names in an expression stand for.

use cel::IdedExpr;
use cel::common::ast::Expr;

use super::{Compiler, Typed, constant};
use crate::base::words::{self, excerpt};
use crate::k8s::cel::term::CelTerm;
use crate::k8s::cel::types::TypeVariables;
use crate::k8s::cel::{CompileError, StaticType, Type};

/// `a.b.c`, if the expression is only that.
pub fn dotted_name(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').into()),
        Expr::Select(select) => Some(format!("{}.{}", dotted_name(&select.operand)?, select.field)),
        _ => None,
    }
}

pub fn variable_name(expression: &IdedExpr) -> Result<&str, CompileError> {
    match &expression.expr {
        Expr::Ident(name) => Ok(name),
        _ => Err(CompileError::new(
            "a macro needs the name of a variable first",
            "write it as in `list.all(item, item > 0)`",
        )),
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn local(&self, name: &str) -> Option<(CelTerm, StaticType)> {
        let (back, (_, own)) = self.locals.iter().rev().enumerate().find(|(_, (own, _))| *own == name)?;
        Some((CelTerm::Local(back), own.clone()))
    }

    fn declared(&mut self, name: &str) -> Option<(CelTerm, StaticType)> {
        let position = self.declarations.variables.iter().rposition(|(own, _)| own == name)?;
        self.variables.push(position);
        Some((CelTerm::Variable(position), self.declarations.variables[position].1.clone()))
    }

    pub(super) fn identifier(&mut self, name: &str) -> Typed {
        if let Some(found) = self.local(name).or_else(|| self.declared(name)) {
            return Ok(found);
        }
        Type::named(name).map(constant).unwrap_or_else(|| {
            let names = self.declarations.variables.iter().map(|(own, _)| own.as_str());
            let fix = match names.clone().find(|own| own.split_once('.').is_some_and(|(_, field)| field == name)) {
                Some(meant) => format!("write `{meant}`"),
                None => words::suggest(name, names.filter(|own| !own.contains('.'))),
            };
            Err(CompileError::new(format!("there is no variable `{}`", excerpt(name)), fix))
        })
    }

    /// The field of a variable whose fields are declared.
    pub(super) fn declared_field(&mut self, operand: &IdedExpr, field: &str) -> Option<Typed> {
        let Expr::Ident(owner) = &operand.expr else { return None };
        let dotted = self.declarations.variables.iter().filter_map(|(own, _)| own.split_once('.'));
        let fields = dotted.filter(|(own, _)| own == owner).map(|(_, field)| field);
        if self.local(owner).is_some() || fields.clone().next().is_none() {
            return None;
        }
        let lacks =
            || CompileError::new(format!("`{owner}` has no field `{}`", excerpt(field)), words::suggest(field, fields));
        Some(self.declared(&format!("{owner}.{field}")).ok_or_else(lacks))
    }

    /// The type of a field of one of the declared objects, or `None` if the operand is something else.
    pub(super) fn type_of_field(&self, operand: &IdedExpr, field: &str) -> Result<Option<StaticType>, CompileError> {
        let Some(path) = dotted_name(operand) else { return Ok(None) };
        let Some(&(_, groups)) = self.declarations.objects.iter().find(|own| own.0 == path) else { return Ok(None) };
        if self.local(path.split('.').next().unwrap_or_default()).is_some() {
            return Ok(None);
        }
        let fields = groups.iter().flat_map(|&(names, own)| names.split(' ').map(move |name| (name, own)));
        // A reserved word may also be written as in `__namespace__`.
        match fields.clone().find(|&(name, _)| name == field.trim_matches('_')) {
            Some((_, own)) => Ok(Some(TypeVariables::default().resolve(own))),
            None => {
                let cause = format!("`{path}` has no field `{}`", excerpt(field));
                Err(CompileError::new(cause, words::suggest(field, fields.map(|(name, _)| name))))
            }
        }
    }

    /// Compiles with the variables of a macro in scope.
    pub(super) fn within<T>(&mut self, locals: &[(&'a str, StaticType)], compile: impl FnOnce(&mut Self) -> T) -> T {
        self.locals.extend_from_slice(locals);
        let compiled = compile(self);
        self.locals.truncate(self.locals.len() - locals.len());
        compiled
    }
}
