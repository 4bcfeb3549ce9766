//! From an expression's text to its terms, with what the API server's type checker refuses.
//!
//! The fields of a CRD's `self` have types there, and pass as any type here.

use std::fmt::Display;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators};

use super::calls::{self, check_format, pattern};
use super::cost::Price;
use super::library::{self, CallStyle};
use super::macros::Macro;
use super::term::{CelTerm, Element, Fold, Loop};
use super::types::TypeVariables;
use super::{CelProgram, CelValue, CompileError, Declarations, StaticType, Type};
use crate::base::words::{self, excerpt};
use crate::yaml::Text;

/// The parser takes more stack for each level of nesting than a worker thread has to spare. This is address space, of
/// which only the pages that an expression needs are ever touched.
const STACK_BYTES: usize = 256 << 20;
/// The API server's limits.
const MOST_NESTING: u16 = 250;
const MOST_CHARACTERS: usize = 100_000;
/// The server converts a literal at once, and so refuses one that does not convert.
const CONVERSIONS: [&str; 9] = ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "uint"];

type Typed = Result<(CelTerm, StaticType), CompileError>;

struct Compiler<'a> {
    declarations: &'a Declarations,
    locals: Vec<(&'a str, StaticType)>,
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

/// `a.b.c`, if the expression is only that.
fn dotted_name(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').into()),
        Expr::Select(select) => Some(format!("{}.{}", dotted_name(&select.operand)?, select.field)),
        _ => None,
    }
}

fn variable_name(expression: &IdedExpr) -> Result<&str, CompileError> {
    match &expression.expr {
        Expr::Ident(name) => Ok(name),
        _ => Err(CompileError::new(
            "a macro needs the name of a variable first",
            "write it as in `list.all(item, item > 0)`",
        )),
    }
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
            Expr::List(list) => {
                let optional = |at| list.optional_indices.contains(&at);
                let (items, item) =
                    self.elements(list.elements.iter().enumerate().map(|(at, item)| (item, optional(at))))?;
                let values = items.iter().map(|item| match &item.term {
                    CelTerm::Constant(value) if !item.is_optional => Some(value),
                    _ => None,
                });
                let known = values.collect::<Option<Vec<_>>>().map(CelValue::list);
                Ok((known.map_or(CelTerm::List(items), CelTerm::Constant), StaticType::of(Type::List, [item])))
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some(entry),
                    EntryExpr::StructField(_) => None,
                });
                let (keys, key) = self.elements(entries.clone().map(|entry| (&entry.key, false)))?;
                let (values, value) = self.elements(entries.map(|entry| (&entry.value, entry.optional)))?;
                Ok((
                    CelTerm::Map(keys.into_iter().map(|key| key.term).zip(values).collect()),
                    StaticType::of(Type::Map, [key, value]),
                ))
            }
            _ => Err(CompileError::new("it builds an object, which it may not", "use a map")),
        }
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

    fn local(&self, name: &str) -> Option<(CelTerm, StaticType)> {
        let (back, (_, own)) = self.locals.iter().rev().enumerate().find(|(_, (own, _))| *own == name)?;
        Some((CelTerm::Local(back), own.clone()))
    }

    fn declared(&mut self, name: &str) -> Option<(CelTerm, StaticType)> {
        let position = self.declarations.variables.iter().rposition(|(own, _)| own == name)?;
        self.variables.push(position);
        Some((CelTerm::Variable(position), self.declarations.variables[position].1.clone()))
    }

    fn identifier(&mut self, name: &str) -> Typed {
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
    fn declared_field(&mut self, operand: &IdedExpr, field: &str) -> Option<Typed> {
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
    fn type_of_field(&self, operand: &IdedExpr, field: &str) -> Result<Option<StaticType>, CompileError> {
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

    fn select(&mut self, operand: &'a IdedExpr, field: &str, is_optional: bool) -> Typed {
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
                    None => calls::field_type(&holder, is_optional)?,
                };
                Ok((term, own))
            }
        }
    }

    fn index(&mut self, operand: &'a IdedExpr, key: &'a IdedExpr, is_optional: bool) -> Typed {
        let ((operand, holder), (key, key_type)) = (self.term(operand)?, self.term(key)?);
        if !matches!(key, CelTerm::Constant(_)) {
            self.words = None;
        }
        let term = CelTerm::Member { operand: operand.into(), key: key.into(), is_optional };
        Ok((term, calls::item_type(&holder, &key_type, is_optional)?))
    }

    fn has(&mut self, select: &'a SelectExpr) -> Typed {
        self.type_of_field(&select.operand, &select.field)?;
        if self.declared_field(&select.operand, &select.field).transpose()?.is_some() {
            return constant(true);
        }
        let (field, (operand, holder)) = (self.word(&select.field).into(), self.term(&select.operand)?);
        calls::field_type(&holder, false)?;
        Ok((CelTerm::Has { operand: operand.into(), field }, Type::Bool.into()))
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
        let ((first, held), (second, given)) =
            (self.optional(target, &format!("what `{name}` is called on"))?, self.term(other)?);
        let unwraps = name == "orValue";
        let wanted = if unwraps { held } else { held.optional() };
        let own =
            wanted.join(&given).ok_or_else(|| wrong_type(&format!("the argument of `{name}`"), &given, &wanted))?;
        Ok((
            CelTerm::Fallback { operands: [first, second].into(), unwraps },
            if unwraps || own.base.is_known() { own } else { wanted },
        ))
    }

    fn conditional(&mut self, condition: &'a IdedExpr, yes: &'a IdedExpr, no: &'a IdedExpr) -> Typed {
        let (condition, (yes, first), (no, second)) = (self.condition(condition)?, self.term(yes)?, self.term(no)?);
        let own = first.join(&second).ok_or_else(|| wrong_type("what follows `:`", &second, &first))?;
        Ok((CelTerm::Conditional([condition, yes, no].into()), own))
    }

    fn within<T>(&mut self, locals: &[(&'a str, StaticType)], compile: impl FnOnce(&mut Self) -> T) -> T {
        self.locals.extend_from_slice(locals);
        let compiled = compile(self);
        self.locals.truncate(self.locals.len() - locals.len());
        compiled
    }

    fn fold(&mut self, shape: Macro, range: &'a IdedExpr, arguments: &'a [IdedExpr]) -> Typed {
        let Macro { name, fold, variables, since } = shape;
        let (range, holder) = self.term(range)?;
        let [key, value] =
            holder.members().ok_or_else(|| wrong_type(&format!("what `{name}` runs over"), &holder, "list or map"))?;
        if !matches!(range, CelTerm::Constant(_)) {
            self.words = None;
        }
        self.note_age(name, since);
        let (names, rest) = arguments.split_at(variables);
        // A lone variable runs over the items of a list, and over the keys of a map.
        let first = if variables == 1 && holder.base == Type::List { value.clone() } else { key };
        let locals = names.iter().zip([first.clone(), value]).map(|(name, own)| Ok((variable_name(name)?, own)));
        let gives_truth = matches!(fold, Fold::All | Fold::Exists | Fold::ExistsOne);
        let (filter, (body, result)) = self.within(&locals.collect::<Result<Vec<_>, _>>()?, |this| match rest {
            [filter] if name == "filter" => Ok((Some(this.condition(filter)?), (CelTerm::Local(0), first.clone()))),
            [filter, body] => Ok((Some(this.condition(filter)?), this.term(body)?)),
            _ if gives_truth => Ok((None, (this.condition(&rest[0])?, Type::Bool.into()))),
            _ => Ok((None, this.term(&rest[0])?)),
        })?;
        let own = match fold {
            Fold::All | Fold::Exists | Fold::ExistsOne => result,
            Fold::List => StaticType::of(Type::List, [result]),
            Fold::SortBy => StaticType::of(Type::List, [first]),
            Fold::Map => StaticType::of(Type::Map, [first, result]),
            Fold::MapEntries => {
                expect(&result, Type::Map, &format!("the body of `{name}`"))?;
                StaticType::of(Type::Map, [result.parameter(0), result.parameter(1)])
            }
        };
        Ok((CelTerm::Loop(Box::new(Loop { fold, range, has_pairs: variables == 2, filter, body })), own))
    }

    fn note_age(&mut self, name: &'static str, since: u32) {
        if since > self.youngest.map_or(0, |(_, minor)| minor) {
            self.youngest = Some((name, since));
        }
    }

    fn function(&mut self, name: &str, target: Option<&'a IdedExpr>, arguments: &'a [IdedExpr]) -> Typed {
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
            calls::resolve(name, if target.is_some() { CallStyle::Member } else { CallStyle::Global }, &types)?;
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
