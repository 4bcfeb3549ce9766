//! Which parts of an object some programs can read. Two objects that agree in those parts get the same answers.

use super::cost::Price;
use super::term::{CelTerm, Fold, Loop};
use super::{CelProgram, CelValue};
use crate::yaml::{Node, Text, Value};

/// Past any of these limits, more is taken to be read than may be, so that no program makes the work grow out of hand.
const MOST_FIELDS: usize = 64;
const MOST_ORIGINS: usize = 8;
const MOST_DEPTH: u32 = 100;

/// A tree of the fields and items that the programs come to. The object itself is the first of `parts`.
pub struct Reach {
    parts: Vec<ReachedPart>,
}

/// The position of a part in its [`Reach`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartId(usize);

/// The parts of the object that a value may be. It is empty for a value that was computed from what is read whole.
pub type PartIds = Vec<PartId>;

#[derive(Default)]
struct ReachedPart {
    /// Whether all that is below it may be read too.
    is_whole: bool,
    fields: Vec<(Text, PartId)>,
    /// This stands for each item. A macro that runs over a map reads that whole.
    items: Option<PartId>,
}

impl Default for Reach {
    fn default() -> Self {
        Self { parts: vec![ReachedPart::default()] }
    }
}

impl Reach {
    pub const OBJECT: PartId = PartId(0);

    /// Adds what a program reads, and gives what its result may be. `variables` says the same of each variable.
    pub fn add_program(&mut self, program: &CelProgram, variables: &[PartIds]) -> PartIds {
        ReachTracer { reach: self, variables, locals: Vec::new(), depth: 0 }.term(&program.root)
    }

    pub fn add_field(&mut self, holder: PartId, name: &str) -> PartId {
        let part = &mut self.parts[holder.0];
        if let Some(&(_, field)) = part.fields.iter().find(|(own, _)| own == name) {
            return field;
        }
        part.is_whole |= part.fields.len() == MOST_FIELDS;
        if part.is_whole {
            return holder;
        }
        let field = self.add_part();
        self.parts[holder.0].fields.push((name.into(), field));
        field
    }

    fn add_items(&mut self, holder: PartId) -> PartId {
        match self.parts[holder.0] {
            ReachedPart { is_whole: true, .. } => holder,
            ReachedPart { items: Some(items), .. } => items,
            _ => {
                let items = self.add_part();
                self.parts[holder.0].items = Some(items);
                items
            }
        }
    }

    fn add_part(&mut self) -> PartId {
        self.parts.push(ReachedPart::default());
        PartId(self.parts.len() - 1)
    }

    fn add_whole(&mut self, parts: &[PartId]) {
        parts.iter().for_each(|part| self.parts[part.0].is_whole = true);
    }

    /// Whether the field at the end of a path through maps may be read.
    pub fn includes(&self, path: &[&str]) -> bool {
        let mut part = &self.parts[Self::OBJECT.0];
        for name in path {
            match part.fields.iter().find(|(own, _)| own == name) {
                _ if part.is_whole || part.items.is_some() => break,
                Some((_, field)) => part = &self.parts[field.0],
                None => return false,
            }
        }
        true
    }

    /// Whether the two objects agree in all that may be read.
    pub fn sees_no_difference(&self, one: &Node, other: &Node) -> bool {
        self.agree(Self::OBJECT, one, other)
    }

    fn agree(&self, part: PartId, one: &Node, other: &Node) -> bool {
        let ReachedPart { is_whole, fields, items } = &self.parts[part.0];
        match (one.value(), other.value()) {
            (Value::List(own), Value::List(others)) if !is_whole => {
                let mut pairs = own.iter().zip(others.iter());
                own.len() == others.len() && items.is_none_or(|items| pairs.all(|(a, b)| self.agree(items, a, b)))
            }
            (Value::Map(_), Value::Map(_)) if !is_whole && items.is_none() => {
                let agree = |(name, field): &(Text, PartId)| match (one.get(name), other.get(name)) {
                    (Some(one), Some(other)) => self.agree(*field, one, other),
                    (one, other) => one.is_none() && other.is_none(),
                };
                // The server drops an empty map, which `has` then shows.
                one.is_empty() == other.is_empty() && fields.iter().all(agree)
            }
            _ => are_identical(one, other),
        }
    }
}

/// Whether no program can tell the two apart. Unlike `==`, this minds the order of keys, and takes one unknown for another.
pub fn are_identical(one: &Node, other: &Node) -> bool {
    match (one.value(), other.value()) {
        (Value::List(_), Value::List(_)) => {
            let (own, others) = (one.items(), other.items());
            std::ptr::eq(own, others)
                || own.len() == others.len() && own.iter().zip(others).all(|(a, b)| are_identical(a, b))
        }
        (Value::Map(_), Value::Map(_)) => {
            let (own, others) = (one.entries(), other.entries());
            std::ptr::eq(own, others)
                || own.len() == others.len()
                    && own.iter().zip(others).all(|(a, b)| a.0 == b.0 && are_identical(&a.1, &b.1))
        }
        (Value::Float(own), Value::Float(other)) => own.to_bits() == other.to_bits(),
        _ => one == other,
    }
}

/// Follows the values of one program back to the object.
struct ReachTracer<'a> {
    reach: &'a mut Reach,
    variables: &'a [PartIds],
    locals: Vec<PartIds>,
    depth: u32,
}

impl ReachTracer<'_> {
    fn term(&mut self, term: &CelTerm) -> PartIds {
        if self.depth == MOST_DEPTH {
            self.reach.add_whole(&[Reach::OBJECT]);
            return PartIds::new();
        }
        self.depth += 1;
        let mut parts = self.origins(term);
        self.depth -= 1;
        parts.sort_unstable();
        parts.dedup();
        if parts.len() > MOST_ORIGINS {
            self.reach.add_whole(&std::mem::take(&mut parts));
        }
        parts
    }

    fn origins(&mut self, term: &CelTerm) -> PartIds {
        match term {
            CelTerm::Constant(_) => PartIds::new(),
            CelTerm::Variable(position) => self.variables.get(*position).cloned().unwrap_or_default(),
            CelTerm::Local(back) => self.locals[self.locals.len() - 1 - back].clone(),
            CelTerm::Member { operand, key, .. } => match &**key {
                CelTerm::Constant(key) => self.member(operand, key),
                key => self.read_whole([&**operand, key]),
            },
            CelTerm::Has { operand, field } => {
                self.member(operand, field);
                PartIds::new()
            }
            CelTerm::Conditional(terms) => {
                self.read_whole(&terms[..1]);
                self.any_of(&terms[1..])
            }
            CelTerm::Fallback { operands, .. } => self.any_of(&operands[..]),
            // Two lists that are joined have the items of both.
            CelTerm::Call { arguments, price: Price::Concatenation, .. } => {
                let lists = self.any_of(arguments);
                self.items_of(&lists);
                lists
            }
            CelTerm::Call { arguments: terms, .. } | CelTerm::Logic { operands: terms, .. } => self.read_whole(terms),
            CelTerm::Pattern(source, _) => self.read_whole([&**source]),
            CelTerm::List(elements) => self.read_whole(elements.iter().map(|element| &element.term)),
            CelTerm::Map(entries) => self.read_whole(entries.iter().flat_map(|(key, value)| [key, &value.term])),
            CelTerm::Loop(each) => self.fold(each),
            CelTerm::Bind(operands) | CelTerm::MapOptional { operands, .. } => {
                let value = self.term(&operands[0]);
                self.locals.push(value);
                let result = self.term(&operands[1]);
                self.locals.pop();
                result
            }
        }
    }

    fn member(&mut self, operand: &CelTerm, key: &CelValue) -> PartIds {
        let holders = self.term(operand);
        match key {
            CelValue::String(name) => holders.iter().map(|&holder| self.reach.add_field(holder, name)).collect(),
            _ => self.items_of(&holders),
        }
    }

    fn items_of(&mut self, lists: &[PartId]) -> PartIds {
        lists.iter().map(|&list| self.reach.add_items(list)).collect()
    }

    fn any_of(&mut self, terms: &[CelTerm]) -> PartIds {
        terms.iter().flat_map(|term| self.term(term)).collect()
    }

    /// A function may look at any part of its arguments. What it gives is then accounted for.
    fn read_whole<'t>(&mut self, terms: impl IntoIterator<Item = &'t CelTerm>) -> PartIds {
        for term in terms {
            let parts = self.term(term);
            self.reach.add_whole(&parts);
        }
        PartIds::new()
    }

    fn fold(&mut self, each: &Loop) -> PartIds {
        let (range, outer) = (self.term(&each.range), self.locals.len());
        let items = self.items_of(&range);
        if each.has_pairs {
            self.locals.push(PartIds::new());
        }
        self.locals.push(items);
        self.read_whole(&each.filter);
        let keeps_items = each.fold == Fold::List && matches!(each.body, CelTerm::Local(0));
        if !keeps_items {
            self.read_whole([&each.body]);
        }
        self.locals.truncate(outer);
        // `filter` and `sortBy` give a list of the range's own items.
        if keeps_items || each.fold == Fold::SortBy { range } else { PartIds::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::Reach;
    use crate::k8s::cel::{CelEnvironment, Declarations, Type};
    use crate::yaml::{Node, list, map};

    /// Whether the expression can tell two objects apart that differ in a label, in an `env` value, and nowhere else.
    fn can_tell(expression: &str) -> bool {
        let object = |index: &str| -> Node {
            let container = map! { "name" => "a", "env" => list![map! { "name" => "RANK", "value" => index }] };
            map! { "labels" => map! { "team" => "a", "index" => index }, "containers" => list![container] }
        };
        let declarations = Declarations::of(&[("object", Type::Dyn)]);
        let program = CelEnvironment::default().compile(expression, &declarations).unwrap();
        let mut reach = Reach::default();
        reach.add_program(&program, &[vec![Reach::OBJECT]]);
        !reach.sees_no_difference(&object("0"), &object("1"))
    }

    #[test]
    fn what_is_not_read_may_differ() {
        for expression in [
            "object.labels.team == 'a'",
            "object.?labels[?'team'].orValue('') == 'a'",
            "(object.containers + object.?init.orValue([])).all(c, c.name != '')",
            "object.containers.filter(c, has(c.env)).all(c, c.env.exists(e, e.name == 'RANK'))",
            "object.containers[0].env.map(e, e.name) == ['RANK']",
        ] {
            assert!(!can_tell(expression), "{expression}");
        }
    }

    #[test]
    fn every_way_to_a_value_counts() {
        for expression in [
            "object.labels.index == '0'",
            "object.labels['in' + 'dex'] == '0'",
            "object.labels.all(key, key != '')",
            "object.labels.all(key, value, value != '1')",
            "object.labels == {'team': 'a'}",
            "[object.labels].all(own, own.index == '0')",
            "{'own': object.labels}.own.index == '0'",
            "(object.containers[0].name == 'a' ? object.labels : object.other).index == '0'",
            "object.?other.orValue(object.labels).index == '0'",
            "object.?labels.optMap(own, own.index) == optional.of('0')",
            "dyn(object).labels.index == '0'",
            "object.containers.all(c, c.all(key, key != ''))",
            "object.containers.all(at, c, c.env[0].value == '0')",
            "object.containers.filter(c, true)[0].env[0].value == '0'",
            "object.containers.sortBy(c, string(c.name))[0].env[0].value == '0'",
            "object.containers.map(c, c.env)[0][0].value == '0'",
            "([] + object.containers)[0].env[0].value == '0'",
        ] {
            assert!(can_tell(expression), "{expression}");
        }
    }
}
