//! The macros that run over a list or a map.

use super::term::Fold;

#[derive(Clone, Copy)]
pub struct Macro {
    pub name: &'static str,
    pub fold: Fold,
    pub variables: usize,
    pub since: u32,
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
