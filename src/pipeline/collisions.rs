//! Objects that two places in the repo would both create.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::{Diagnostic, rules};
use crate::document::{DEFAULT_NAMESPACE, Document};
use crate::job::{Job, Object};
use crate::yaml::{Node, Text, text};

rules! {
    /// Two jobs, or a job and another document, make the same object.
    ///
    /// One would overwrite the other, and Flux refuses the whole tree. Jobs of different kinds clash too when
    /// they share a name and a role. Rename one, or move it to another namespace.
    DUPLICATE_OBJECT = "duplicate-object", Invalid, Error;
}

pub const SHARED_KIND: &str = "ServiceAccount";

/// A name, or a run of names that differ in a final index, so that replicas need not be listed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    family: Family,
    indices: Option<(u32, u32)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Family {
    stem: Text,
    namespace: Text,
    kind: Text,
    group: Text,
}

impl Claim {
    fn of(object: &Node, namespace: &str) -> Self {
        let name = object.name();
        let numbered = name.rsplit_once('-').and_then(|(stem, digits)| {
            Some((stem, digits.parse::<u32>().ok().filter(|index| index.to_string() == digits)?))
        });
        let namespace = if namespace.is_empty() { DEFAULT_NAMESPACE } else { namespace };
        let stem = numbered.map_or(name, |(stem, _)| stem).into();
        let family =
            Family { stem, namespace: namespace.into(), kind: object.kind().into(), group: object.group().into() };
        Self { family, indices: numbered.map(|(_, index)| (index, index)) }
    }

    fn name(&self) -> Text {
        self.indices.map_or_else(|| self.family.stem.clone(), |(first, _)| text!("{}-{first}", self.family.stem))
    }

    /// From the objects of a job's first and last replicas.
    pub fn all_of(objects: &[Object]) -> Vec<Self> {
        let claim = |object: &Object| {
            let mut claim = Self::of(&object.node, object.node.namespace());
            if let (Some((first, _)), Some(_)) = (&mut claim.indices, object.replica) {
                *first = 0;
            }
            claim
        };
        objects.iter().map(claim).collect()
    }
}

/// An operator makes a ServiceAccount only if it is missing, so several jobs and the repo may name one.
/// Takes those claims out of `made`, and returns the names that each job must leave to an earlier maker.
pub fn share_accounts<'a>(made: impl Iterator<Item = &'a mut Vec<Claim>>, others: &[Document]) -> Vec<Vec<Text>> {
    let written = others.iter().map(|document| &document.root).filter(|root| root.kind() == SHARED_KIND);
    let mut taken: BTreeSet<_> = written.map(|root| Claim::of(root, root.namespace())).collect();
    let yielded = |claims: &mut Vec<Claim>| {
        let accounts = claims.extract_if(.., |claim| claim.family.kind == SHARED_KIND);
        accounts.filter_map(|claim| taken.replace(claim)).map(|claim| claim.name()).collect()
    };
    made.map(yielded).collect()
}

/// `made` has the claims of each job.
pub fn check(jobs: &[Job], made: impl Iterator<Item = Vec<Claim>>, others: &[Document]) -> Vec<Diagnostic> {
    let owners: Vec<&Document> = jobs.iter().map(|job| &job.document).chain(others).collect();
    let namespace = |at: usize| jobs.get(at).map_or(owners[at].root.namespace(), Job::namespace_or_default);
    let is_named = |at: &usize| !owners[*at].root.name().is_empty();
    let written = (0..owners.len()).filter(is_named).map(|at| (Claim::of(&owners[at].root, namespace(at)), at));
    let made = made.enumerate().filter(|(at, _)| is_named(at));
    let mut claims: Vec<_> =
        written.chain(made.flat_map(|(at, claims)| claims.into_iter().map(move |claim| (claim, at)))).collect();
    claims.sort_unstable();

    // For each later document, the clash that says the most: that of the documents themselves, if they do.
    let mut clashes = BTreeMap::new();
    for family in claims.chunk_by(|(left, _), (right, _)| {
        left.family == right.family && left.indices.is_some() == right.indices.is_some()
    }) {
        let Some((mut widest, rest)) = family.split_first() else { continue };
        for entry @ (claim, owner) in rest {
            let end = |claim: &Claim| claim.indices.map(|(_, last)| last);
            if *owner != widest.1 && claim.indices.map(|(first, _)| first) <= end(&widest.0) {
                let (first, second) = (widest.1.min(*owner), widest.1.max(*owner));
                if !clashes.contains_key(&second) || claim.family.kind == owners[second].root.kind() {
                    clashes.insert(second, (first, claim));
                }
            }
            if end(claim) > end(&widest.0) {
                widest = entry;
            }
        }
    }
    clashes.into_iter().map(|(second, (first, claim))| report(claim, owners[first], owners[second])).collect()
}

fn report(claim: &Claim, first: &Document, second: &Document) -> Diagnostic {
    let (kind, name) = (&claim.family.kind, claim.name());
    let message = if [first, second].iter().all(|document| document.root.kind() == kind) {
        format!("the {kind} `{name}` is defined twice")
    } else {
        format!(
            "this {} and the {} `{}` both make the {kind} `{name}`",
            second.root.kind(),
            first.root.kind(),
            first.root.name()
        )
    };
    let mut found =
        Diagnostic::new(&DUPLICATE_OBJECT, second.headline(), message, "rename one, or move it to another namespace");
    found.related.push((first.headline(), "the other".into()));
    found
}
