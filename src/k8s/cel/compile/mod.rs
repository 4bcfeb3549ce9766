//! From an expression's text to its terms, with what the API server's type checker refuses.
//!
//! The fields of a CRD's `self` have types there, and pass as any type here.

mod calls;
mod macros;
mod members;
mod scope;

use std::fmt::Display;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, operators};

use self::macros::Macro;
use self::scope::{dotted_name, variable_name};
use super::term::{CelTerm, Element};
use super::{CelProgram, CelValue, CompileError, Declarations, StaticType, Type, library};
use crate::base::words::excerpt;
use crate::yaml::Text;

/// The parser takes more stack for each level of nesting than a worker thread has to spare. This is address space, of
/// which only the pages that an expression needs are ever touched.
const STACK_BYTES: usize = 256 << 20;
/// The API server's limits.
const MOST_NESTING: u16 = 250;
const MOST_CHARACTERS: usize = 100_000;

type Typed = Result<(CelTerm, StaticType), CompileError>;

struct Compiler<'a> {
    declarations: &'a Declarations,
    /// The variables of the macros that are open, with the innermost last.
    locals: Vec<(&'a str, StaticType)>,
    /// These three are gathered for the [`CelProgram`].
    youngest: Option<(&'static str, u32)>,
    variables: Vec<usize>,
    words: Option<Vec<Text>>,
    /// The list that `format` takes may hold values of several types.
    is_in_format: bool,
}

pub fn compile(source: &str, declarations: &Declarations) -> Result<CelProgram, CompileError> {
    let too_large = || CompileError::new("it is too large", "split it into several expressions");
    if source.chars().count() > MOST_CHARACTERS {
        return Err(too_large());
    }
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let compiled =
        std::thread::scope(|scope| thread.spawn_scoped(scope, || parse(source, declarations)).ok()?.join().ok());
    compiled.unwrap_or_else(|| Err(too_large()))
}

fn parse(source: &str, declarations: &Declarations) -> Result<CelProgram, CompileError> {
    // This environment has no macros, so they stay calls.
    let parser = cel::Env::default().parser().max_recursion_depth(MOST_NESTING - 1);
    let tree = parser.parse(source).map_err(|failure| {
        let reason = failure.errors.first().map(|error| excerpt(&error.msg)).unwrap_or_default();
        CompileError::new(format!("it does not parse ({reason})"), "correct the expression")
    })?;
    let (locals, variables, words) = (Vec::new(), Vec::new(), Some(Vec::new()));
    let mut compiler = Compiler { declarations, locals, youngest: None, variables, words, is_in_format: false };
    let (root, result) = compiler.term(&tree)?;
    let Compiler { youngest, variables, words, .. } = compiler;
    Ok(CelProgram { root, result, youngest, variables, words })
}

fn constant(value: impl Into<CelValue<'static>>) -> Typed {
    let value = value.into();
    let own = match value {
        CelValue::Type(named) => StaticType::of(Type::Type, [named.into()]),
        _ => value.type_of().into(),
    };
    Ok((CelTerm::Constant(value), own))
}

fn expect(found: &StaticType, wanted: Type, what: &str) -> Result<(), CompileError> {
    if found.base.fits(wanted) { Ok(()) } else { Err(wrong_type(what, found, wanted)) }
}

fn wrong_type(what: &str, found: &StaticType, wanted: impl Display) -> CompileError {
    CompileError::new(format!("{what} has the type {found}"), format!("give it one of type {wanted}"))
}

impl<'a> Compiler<'a> {
    fn term(&mut self, expression: &'a IdedExpr) -> Typed {
        match &expression.expr {
            Expr::Literal(literal) => self.literal(literal),
            Expr::Ident(name) => self.identifier(name.trim_start_matches('.')),
            Expr::Select(select) => match dotted_name(expression).as_deref().and_then(Type::named) {
                Some(named) => constant(named),
                None => self.select(&select.operand, &select.field, false),
            },
            Expr::Call(call) => self.call(call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            _ => Err(CompileError::new("it builds an object, which it may not", "use a map")),
        }
    }

    fn list(&mut self, list: &'a ListExpr) -> Typed {
        let optional = |at| list.optional_indices.contains(&at);
        let (items, item) = self.elements(list.elements.iter().enumerate().map(|(at, item)| (item, optional(at))))?;
        let values = items.iter().map(|item| match &item.term {
            CelTerm::Constant(value) if !item.is_optional => Some(value),
            _ => None,
        });
        let known = values.collect::<Option<Vec<_>>>().map(CelValue::list);
        Ok((known.map_or(CelTerm::List(items), CelTerm::Constant), StaticType::of(Type::List, [item])))
    }

    fn map(&mut self, map: &'a MapExpr) -> Typed {
        let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => Some(entry),
            EntryExpr::StructField(_) => None,
        });
        let (keys, key) = self.elements(entries.clone().map(|entry| (&entry.key, false)))?;
        let (values, value) = self.elements(entries.map(|entry| (&entry.value, entry.optional)))?;
        let entries = keys.into_iter().map(|key| key.term).zip(values).collect();
        Ok((CelTerm::Map(entries), StaticType::of(Type::Map, [key, value])))
    }

    fn literal(&mut self, literal: &LiteralValue) -> Typed {
        match literal {
            LiteralValue::Boolean(flag) => constant(*flag.inner()),
            LiteralValue::Bytes(bytes) => constant(bytes.inner().to_vec()),
            LiteralValue::Double(number) => constant(*number.inner()),
            LiteralValue::Int(number) => constant(*number.inner()),
            LiteralValue::Null => constant(CelValue::Null),
            LiteralValue::String(text) => constant(self.word(text.inner())),
            LiteralValue::UInt(number) => constant(*number.inner()),
        }
    }

    fn word(&mut self, word: &str) -> Text {
        if let Some(words) = &mut self.words {
            words.push(word.into());
        }
        word.into()
    }

    /// The members of a literal, each with whether it is optional, and the type that they must all have.
    fn elements(
        &mut self,
        all: impl Iterator<Item = (&'a IdedExpr, bool)>,
    ) -> Result<(Vec<Element>, StaticType), CompileError> {
        let (mut elements, mut common) = (Vec::new(), StaticType::from(Type::Any));
        for (expression, is_optional) in all {
            let (term, own) =
                if is_optional { self.optional(expression, "what follows `?`")? } else { self.term(expression)? };
            if matches!(common.base, Type::Any | Type::Unbound) {
                common = own;
            } else if !own.is_like(&common) && !self.is_in_format {
                let cause = format!("a list or a map mixes the types {common} and {own}");
                return Err(CompileError::new(cause, "convert them to one, as with `string(a)` or `dyn(a)`"));
            }
            elements.push(Element { term, is_optional });
        }
        Ok((elements, common))
    }

    fn condition(&mut self, expression: &'a IdedExpr) -> Result<CelTerm, CompileError> {
        let (term, own) = self.term(expression)?;
        expect(&own, Type::Bool, "a condition").map(|()| term)
    }

    fn call(&mut self, call: &'a CallExpr) -> Typed {
        let (name, target, arguments) = (call.func_name.as_str(), call.target.as_deref(), call.args.as_slice());
        let namespace = target.and_then(dotted_name).filter(|namespace| self.local(namespace).is_none());
        let qualified = namespace.map(|namespace| format!("{namespace}.{name}")).unwrap_or_default();
        match (name, target, arguments) {
            _ if library::named(&qualified).next().is_some() => self.function(&qualified, None, arguments),
            (_, _, [variable, value, body]) if qualified == "cel.bind" && self.declarations.has_bind => {
                let (value, own) = self.term(value)?;
                let (body, result) = self.within(&[(variable_name(variable)?, own)], |this| this.term(body))?;
                Ok((CelTerm::Bind([value, body].into()), result))
            }
            (operators::HAS, None, [IdedExpr { expr: Expr::Select(select), .. }]) => self.has(select),
            (operators::HAS, None, _) => {
                Err(CompileError::new("`has` takes only a field", "write `has(a.b)`, or `'b' in a`"))
            }
            (operators::LOGICAL_AND | operators::LOGICAL_OR, None, _) => {
                let operands = arguments.iter().map(|operand| self.condition(operand)).collect::<Result<_, _>>()?;
                Ok((CelTerm::Logic { decisive: name == operators::LOGICAL_OR, operands }, Type::Bool.into()))
            }
            (operators::CONDITIONAL, None, [condition, yes, no]) => self.conditional(condition, yes, no),
            (
                operators::OPT_SELECT,
                None,
                [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }],
            ) => self.select(operand, field.inner(), true),
            (operators::INDEX | operators::OPT_INDEX, None, [operand, key]) => {
                self.index(operand, key, name == operators::OPT_INDEX)
            }
            ("or" | "orValue", Some(target), [other]) => self.fallback(name, target, other),
            ("optMap" | "optFlatMap", Some(target), [variable, body]) => {
                let (operand, held) = self.optional(target, &format!("what `{name}` is called on"))?;
                let wraps = name == "optMap";
                let (body, result) = self.within(&[(variable_name(variable)?, held)], |this| this.term(body))?;
                let result = if wraps { result.optional() } else { result };
                expect(&result, Type::Optional, &format!("the body of `{name}`"))?;
                Ok((CelTerm::MapOptional { operands: [operand, body].into(), wraps }, result))
            }
            _ => match target.zip(Macro::of(name, arguments.len())) {
                Some((range, shape)) => self.fold(shape, range, arguments),
                None => self.function(name, target, arguments),
            },
        }
    }

    /// An expression that must give an optional, with the type of what that holds.
    fn optional(&mut self, expression: &'a IdedExpr, what: &str) -> Typed {
        let (term, own) = self.term(expression)?;
        expect(&own, Type::Optional, what).map(|()| (term, own.parameter(0)))
    }

    fn fallback(&mut self, name: &str, target: &'a IdedExpr, other: &'a IdedExpr) -> Typed {
        let (first, held) = self.optional(target, &format!("what `{name}` is called on"))?;
        let ((second, given), unwraps) = (self.term(other)?, name == "orValue");
        let wanted = if unwraps { held } else { held.optional() };
        let Some(joined) = wanted.join(&given) else {
            return Err(wrong_type(&format!("the argument of `{name}`"), &given, &wanted));
        };
        // `or` gives an optional even if its argument is `dyn`.
        let own = if unwraps || joined.base.is_known() { joined } else { wanted };
        Ok((CelTerm::Fallback { operands: [first, second].into(), unwraps }, own))
    }

    fn conditional(&mut self, condition: &'a IdedExpr, yes: &'a IdedExpr, no: &'a IdedExpr) -> Typed {
        let (condition, (yes, first), (no, second)) = (self.condition(condition)?, self.term(yes)?, self.term(no)?);
        let own = first.join(&second).ok_or_else(|| wrong_type("what follows `:`", &second, &first))?;
        Ok((CelTerm::Conditional([condition, yes, no].into()), own))
    }

    fn note_age(&mut self, name: &'static str, since: u32) {
        if since > self.youngest.map_or(0, |(_, minor)| minor) {
            self.youngest = Some((name, since));
        }
    }
}
