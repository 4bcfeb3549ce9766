//! The macros that run over a list or a map.

use cel::IdedExpr;

use super::scope::variable_name;
use super::{Compiler, Typed, expect, wrong_type};
use crate::k8s::cel::term::{CelTerm, Fold, Loop};
use crate::k8s::cel::{StaticType, Type};

#[derive(Clone, Copy)]
pub struct Macro {
    name: &'static str,
    fold: Fold,
    variables: usize,
    /// The minor version of Kubernetes that added it.
    since: u32,
}

impl Macro {
    pub fn of(name: &str, arguments: usize) -> Option<Self> {
        /// Each row has a name, the numbers of arguments and of variables, the fold, and the version that added it.
        const ALL: [(&str, &[usize], usize, Fold, u32); 13] = [
            ("all", &[2], 1, Fold::All, 0),
            ("exists", &[2], 1, Fold::Exists, 0),
            ("exists_one", &[2], 1, Fold::ExistsOne, 0),
            ("map", &[2, 3], 1, Fold::List, 0),
            ("filter", &[2], 1, Fold::List, 0),
            ("all", &[3], 2, Fold::All, 32),
            ("exists", &[3], 2, Fold::Exists, 32),
            ("exists_one", &[3], 2, Fold::ExistsOne, 32),
            ("existsOne", &[3], 2, Fold::ExistsOne, 32),
            ("transformList", &[3, 4], 2, Fold::List, 32),
            ("transformMap", &[3, 4], 2, Fold::Map, 32),
            ("transformMapEntry", &[3, 4], 2, Fold::MapEntries, 32),
            ("sortBy", &[2], 1, Fold::SortBy, 34),
        ];
        let (name, _, variables, fold, since) =
            ALL.into_iter().find(|row| row.0 == name && row.1.contains(&arguments))?;
        Some(Self { name, fold, variables, since })
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn fold(&mut self, shape: Macro, range: &'a IdedExpr, arguments: &'a [IdedExpr]) -> Typed {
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
}
