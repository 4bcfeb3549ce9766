//! Runs programs on one set of variables.

use std::collections::HashSet;

use super::cost::{Meter, Price, too_large};
use super::library::{self, Overload};
use super::term::{CelTerm, Element, Fold, Loop};
use super::{CelProgram, CelResult, CelValue, Halt, Type};
use crate::base::words::excerpt;
use crate::yaml::{Node, Text, text};

/// Terms that are being evaluated at once, through all the variables that they wait for.
const MOST_DEPTH: u32 = 300;

pub enum Binding<'a> {
    Ready(CelResult<'a>),
    /// A policy's variable, which is evaluated when it is first read.
    Lazy(&'a CelProgram),
}

pub struct Evaluator<'a> {
    /// Each comes with the value of the judged object that it read last.
    variables: Vec<(Binding<'a>, Option<&'a Node>)>,
    locals: Vec<CelValue<'a>>,
    meter: Meter,
    depth: u32,
    last_read: Option<&'a Node>,
}

impl<'a> Evaluator<'a> {
    /// `bindings` are in the order of the programs' declarations.
    pub fn new(bindings: impl IntoIterator<Item = Binding<'a>>) -> Self {
        let bindings = bindings.into_iter();
        let mut variables = Vec::with_capacity(bindings.size_hint().0);
        bindings.for_each(|binding| variables.push((binding, None)));
        Self { variables, locals: Vec::new(), meter: Meter::default(), depth: 0, last_read: None }
    }

    /// Gives a variable a new value. The budget goes on.
    pub fn rebind(&mut self, position: usize, value: CelResult<'a>) {
        self.variables[position] = (Binding::Ready(value), None);
    }

    pub fn run(&mut self, program: &CelProgram) -> CelResult<'a> {
        self.last_read = None;
        let outer = self.meter.start;
        self.meter.start = self.meter.spent();
        let outcome = self.evaluate(&program.root);
        self.meter.start = outer;
        outcome
    }

    pub fn holds(&mut self, program: &CelProgram) -> Result<bool, Halt> {
        truth(self.run(program))
    }

    /// What a rule says when it fails: its computed message if that is one line, else its fixed one, else its own text.
    pub fn message(&mut self, computed: Option<&CelProgram>, fixed: &Node, rule: &Node) -> String {
        const MOST_BYTES: usize = 5 << 10;
        let is_usable = |text: &str| (1..=MOST_BYTES).contains(&text.len()) && !text.contains('\n');
        match computed.map(|program| self.run(program)) {
            Some(Ok(CelValue::String(text))) if is_usable(text.trim()) => text.trim().into(),
            _ if !fixed.is_empty() => fixed.str().trim().into(),
            _ => format!("`{}` is false", excerpt(&rule.str().split_whitespace().collect::<Vec<_>>().join(" "))),
        }
    }

    /// The value of the judged object that the last program read last. As CEL stops once it has its answer, that is
    /// mostly the value that decided.
    pub fn last_read(&self) -> Option<&'a Node> {
        self.last_read
    }

    fn evaluate(&mut self, term: &CelTerm) -> CelResult<'a> {
        if self.depth == MOST_DEPTH {
            return Err(too_large());
        }
        self.depth += 1;
        let outcome = match term {
            CelTerm::Constant(value) => Ok(value.clone()),
            CelTerm::Variable(position) => self.variable(*position),
            CelTerm::Local(back) => self.meter.charge(1).map(|()| self.locals[self.locals.len() - 1 - back].clone()),
            CelTerm::Member { operand, key, is_optional } => self.member(operand, key, *is_optional),
            CelTerm::Has { operand, field } => self.has(operand, field),
            CelTerm::Logic { decisive, operands } => {
                decide(*decisive, operands.iter().map(|operand| truth(self.evaluate(operand))))
            }
            CelTerm::Conditional(terms) => {
                truth(self.evaluate(&terms[0])).and_then(|holds| self.evaluate(&terms[if holds { 1 } else { 2 }]))
            }
            CelTerm::Fallback { operands, unwraps } => self.fall_back(operands, *unwraps),
            CelTerm::Call { overloads, arguments, price } => self.call(overloads, arguments, *price),
            CelTerm::Pattern(source, patterns) => self.evaluate(source).and_then(|source| patterns.compile(&source)),
            CelTerm::List(elements) => self.list(elements),
            CelTerm::Map(entries) => self.map(entries),
            CelTerm::Loop(each) => self.fold(each),
            CelTerm::Bind(terms) => self.evaluate(&terms[0]).and_then(|value| self.with_local(value, &terms[1])),
            CelTerm::MapOptional { operands, wraps } => self.map_optional(operands, *wraps),
        };
        self.depth -= 1;
        outcome
    }

    fn variable(&mut self, position: usize) -> CelResult<'a> {
        self.meter.charge(1)?;
        let outcome = match &self.variables[position] {
            (Binding::Ready(outcome), read) => {
                self.last_read = read.or(self.last_read);
                return outcome.clone();
            }
            (Binding::Lazy(program), _) => {
                let (program, before) = (*program, self.last_read);
                let (spent, outcome) = (self.meter.spent(), self.run(program));
                // A variable has a limit of its own.
                self.meter.start += self.meter.spent() - spent;
                self.variables[position].1 = self.last_read;
                self.last_read = self.last_read.or(before);
                outcome
            }
        };
        self.variables[position].0 = Binding::Ready(outcome.clone());
        outcome
    }

    /// Once one step of a path is optional, so are all that follow it.
    fn member(&mut self, operand: &CelTerm, key: &CelTerm, is_optional: bool) -> CelResult<'a> {
        let operand = self.evaluate(operand)?;
        let computed;
        let key = match key {
            CelTerm::Constant(key) => key,
            _ => {
                computed = self.evaluate(key)?;
                &computed
            }
        };
        self.meter.charge(1)?;
        match operand {
            CelValue::Optional(None) => Ok(CelValue::Optional(None)),
            CelValue::Optional(Some(inner)) => Ok(self.find(&inner, key)?.into()),
            _ if is_optional => Ok(self.find(&operand, key)?.into()),
            _ => self.find(&operand, key)?.ok_or_else(|| match (operand.type_of(), key) {
                (_, CelValue::String(name)) => Halt::NoSuchKey(name.clone()),
                (Type::List, _) => Halt::error("index out of bounds"),
                _ => Halt::error("no such key"),
            }),
        }
    }

    fn has(&mut self, operand: &CelTerm, field: &CelValue<'a>) -> CelResult<'a> {
        let operand = match self.evaluate(operand)? {
            CelValue::Optional(inner) => inner.map_or(CelValue::Null, |inner| CelValue::clone(&inner)),
            plain => plain,
        };
        match self.find(&operand, field) {
            Err(Halt::Unknown(_)) => Ok(true.into()),
            found => Ok(found?.is_some().into()),
        }
    }

    fn find(&mut self, operand: &CelValue<'a>, key: &CelValue<'a>) -> Result<Option<CelValue<'a>>, Halt> {
        if let CelValue::Data(data) = operand
            && let (CelValue::String(name), true) = (key, data.node.is_map())
        {
            let field = data.field(name);
            if data.is_judged {
                self.last_read = Some(field.unwrap_or(*data).node);
            }
            return field.map(|field| field.value(name)).transpose();
        }
        match operand.type_of() {
            Type::List => {
                let at = match *key {
                    CelValue::Double(number) if number.fract() == 0.0 => number as i128,
                    _ => key.whole().ok_or_else(|| Halt::error("a list is indexed with a number"))?,
                };
                usize::try_from(at).ok().and_then(|at| self.item(operand, at)).transpose()
            }
            Type::Map => {
                self.meter.work(operand.length() as u64)?;
                let empty = matches!(operand, CelValue::Domains(_)).then(|| Ok(CelValue::map::<Text>([])));
                operand.get(key).or(empty).transpose()
            }
            _ => Ok(None),
        }
    }

    fn item(&mut self, list: &CelValue<'a>, at: usize) -> Option<CelResult<'a>> {
        if let CelValue::Data(data) = list
            && data.is_judged
        {
            self.last_read = data.node.items().get(at).or(self.last_read);
        }
        list.item(at)
    }

    fn fall_back(&mut self, [first, second]: &[CelTerm; 2], unwraps: bool) -> CelResult<'a> {
        match self.evaluate(first)? {
            CelValue::Optional(Some(inner)) if unwraps => Ok(CelValue::clone(&inner)),
            CelValue::Optional(None) => self.evaluate(second),
            present @ CelValue::Optional(_) => Ok(present),
            _ => Err(Halt::no_overload()),
        }
    }

    fn map_optional(&mut self, [operand, body]: &[CelTerm; 2], wraps: bool) -> CelResult<'a> {
        match self.evaluate(operand)? {
            CelValue::Optional(Some(inner)) => {
                let result = self.with_local(CelValue::clone(&inner), body)?;
                self.meter.admit(if wraps { Some(result).into() } else { result })
            }
            empty @ CelValue::Optional(None) => Ok(empty),
            _ => Err(Halt::no_overload()),
        }
    }

    fn with_local(&mut self, value: CelValue<'a>, body: &CelTerm) -> CelResult<'a> {
        self.locals.push(value);
        let outcome = self.evaluate(body);
        self.locals.pop();
        outcome
    }

    fn call(&mut self, overloads: &[&Overload], arguments: &[CelTerm], price: Price) -> CelResult<'a> {
        let mut values = [const { CelValue::Null }; library::MOST_ARGUMENTS];
        for (value, argument) in values.iter_mut().zip(arguments) {
            *value = self.evaluate(argument)?;
        }
        let values = &values[..arguments.len()];
        self.meter.charge_call(price, values)?;
        let result = library::call(overloads, values)?;
        self.meter.admit(result)
    }

    fn element(&mut self, element: &Element) -> Result<Option<CelValue<'a>>, Halt> {
        match self.evaluate(&element.term)? {
            value if !element.is_optional => Ok(Some(value)),
            CelValue::Optional(inner) => Ok(inner.map(|inner| CelValue::clone(&inner))),
            _ => Err(Halt::no_overload()),
        }
    }

    fn list(&mut self, elements: &[Element]) -> CelResult<'a> {
        let items = elements.iter().filter_map(|element| self.element(element).transpose());
        let list = CelValue::list(items.collect::<Result<Vec<_>, _>>()?);
        self.meter.admit(list)
    }

    fn map(&mut self, entries: &[(CelTerm, Element)]) -> CelResult<'a> {
        let mut built: Vec<(CelValue, CelValue)> = Vec::new();
        for (key, element) in entries {
            let (key, value) = (self.evaluate(key)?, self.element(element)?);
            self.meter.work(built.len() as u64)?;
            built.retain(|(own, _)| own.equals(&key) != Ok(true));
            built.extend(value.map(|value| (key, value)));
        }
        self.meter.admit(CelValue::map(built))
    }

    fn fold(&mut self, each: &Loop) -> CelResult<'a> {
        let range = self.evaluate(&each.range)?;
        if !matches!(range.type_of(), Type::List | Type::Map) {
            return Err(Halt::error(format!("a macro cannot run over a value of type {}", range.type_of())));
        }
        let steps = (0..range.length()).filter_map(|at| self.step(each, &range, at).transpose());
        if let Fold::All | Fold::Exists = each.fold {
            return decide(each.fold == Fold::Exists, steps.map(|step| truth(step.map(|(_, result)| result))));
        }
        let steps = steps.collect::<Result<Vec<_>, _>>()?;
        let folded = match each.fold {
            Fold::List => CelValue::list(steps.into_iter().map(|(_, result)| result)),
            Fold::Map => CelValue::map(steps),
            Fold::MapEntries => merge(steps.iter().map(|(_, entries)| entries))?,
            Fold::SortBy => library::sort_by_key(steps.into_iter().map(|(item, key)| (key, item)).collect())?,
            _ => {
                let truths = steps.into_iter().map(|(_, result)| truth(Ok(result)));
                (truths.collect::<Result<Vec<_>, _>>()?.into_iter().filter(|&holds| holds).count() == 1).into()
            }
        };
        self.meter.admit(folded)
    }

    /// Gives the first variable and the result of the body, unless the filter drops the member.
    fn step(
        &mut self,
        each: &Loop,
        range: &CelValue<'a>,
        at: usize,
    ) -> Result<Option<(CelValue<'a>, CelValue<'a>)>, Halt> {
        // The server also reads its accumulator, and for these two tests it and negates or joins it.
        self.meter.charge(if matches!(each.fold, Fold::All | Fold::Exists) { 3 } else { 1 })?;
        let (first, second) = match (range.key(at), each.has_pairs) {
            (Some(key), true) => (key.clone(), self.find(range, &key)?),
            (Some(key), false) => (key, None),
            (None, true) => (at.into(), self.item(range, at).transpose()?),
            (None, false) => (self.item(range, at).transpose()?.unwrap_or(CelValue::Null), None),
        };
        let outer = self.locals.len();
        self.locals.push(first.clone());
        self.locals.extend(each.has_pairs.then(|| second.unwrap_or(CelValue::Null)));
        let is_kept = each.filter.as_ref().map_or(Ok(true), |filter| truth(self.evaluate(filter)));
        let result = is_kept.and_then(|is_kept| is_kept.then(|| self.evaluate(&each.body)).transpose());
        self.locals.truncate(outer);
        result?.map(|result| Ok((first, self.meter.admit(result)?))).transpose()
    }
}

fn truth(outcome: CelResult) -> Result<bool, Halt> {
    match outcome? {
        CelValue::Bool(flag) => Ok(flag),
        other => Err(Halt::Error(text!("it gives a value of type {}, not a boolean", other.type_of()))),
    }
}

/// One decisive operand outweighs any error. Failing that, an unknown one might have been decisive.
fn decide<'a>(decisive: bool, operands: impl Iterator<Item = Result<bool, Halt>>) -> CelResult<'a> {
    let mut halt = None;
    for operand in operands {
        match operand {
            Ok(flag) if flag == decisive => return Ok(decisive.into()),
            Ok(_) => {}
            Err(Halt::OverCost) => return Err(Halt::OverCost),
            Err(unknown @ Halt::Unknown(_)) => halt = Some(unknown),
            Err(error) => halt = halt.or(Some(error)),
        }
    }
    halt.map_or(Ok((!decisive).into()), Err)
}

fn merge<'v, 'a: 'v>(maps: impl Iterator<Item = &'v CelValue<'a>>) -> CelResult<'a> {
    let (mut merged, mut keys) = (Vec::new(), HashSet::new());
    for map in maps {
        if map.type_of() != Type::Map {
            return Err(Halt::no_overload());
        }
        for (key, value) in map.entries()? {
            if !keys.insert((key.type_of() == Type::String, library::to_text(&key)?)) {
                return Err(Halt::error("insert failed: the key already exists"));
            }
            merged.push((key, value));
        }
    }
    Ok(CelValue::map(merged))
}
