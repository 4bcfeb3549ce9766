//! Objects that two places in the repo would both create.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::base::diagnostic::{Diagnostic, ObjectReference, rules};
use crate::base::source::Location;
use crate::config::Emit;
use crate::job::{Job, Object};
use crate::k8s::document::{DEFAULT_NAMESPACE, Document};
use crate::yaml::{Node, Text, text};

rules! {
    /// Two jobs, or a job and another document, make the same object.
    ///
    /// One would overwrite the other, and Flux refuses the whole folder. Jobs of different kinds clash too when
    /// they share a name and a role. Rename one, or move it to another namespace.
    pub DUPLICATE_OBJECT = "duplicate-object", Invalid, Error;
}

pub const SHARED_KIND: &str = "ServiceAccount";

/// A name, or a run of names that differ in a final index, so that replicas need not be listed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NameRange {
    family: NameFamily,
    indices: Option<(u32, u32)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NameFamily {
    stem: Text,
    namespace: Text,
    kind: Text,
    group: Text,
}

impl NameRange {
    fn of(object: &Node, namespace: &str) -> Self {
        let name = object.name();
        let numbered = name.rsplit_once('-').and_then(|(stem, digits)| {
            let is_as_printed = digits == "0" || !digits.starts_with(['0', '+']);
            if is_as_printed { Some((stem, digits.parse::<u32>().ok()?)) } else { None }
        });
        let namespace = if namespace.is_empty() { DEFAULT_NAMESPACE } else { namespace };
        let stem = numbered.map_or(name, |(stem, _)| stem).into();
        let family =
            NameFamily { stem, namespace: namespace.into(), kind: object.kind().into(), group: object.group().into() };
        Self { family, indices: numbered.map(|(_, index)| (index, index)) }
    }

    fn name(&self) -> Text {
        self.indices.map_or_else(|| self.family.stem.clone(), |(first, _)| text!("{}-{first}", self.family.stem))
    }
}

/// A document, and the names that it takes on the cluster.
pub struct Claimant {
    headline: Location,
    /// `None` if the server makes up its name.
    own: Option<NameRange>,
    /// The names of the objects that it becomes. `None` if it is no job.
    made: Option<Vec<NameRange>>,
}

impl Claimant {
    pub fn headline(&self) -> &Location {
        &self.headline
    }

    pub fn of_written(document: &Document) -> Self {
        Self::new(document, document.root.namespace(), None)
    }

    /// `objects` hold the last replica of each role.
    pub fn of_job(job: &Job, objects: &[Object]) -> Self {
        let claim = |object: &Object| {
            let mut claim = NameRange::of(&object.node, object.node.namespace());
            if let (Some((first, _)), Some(_)) = (&mut claim.indices, object.replica) {
                *first = 0;
            }
            claim
        };
        let yielding = if job.emit == Some(Emit::Jobs) { job.facts().yielding_kinds } else { &[] };
        let made = objects.iter().filter(|object| !object.is_indirect && !yielding.contains(&object.node.kind()));
        Self::new(&job.document, job.namespace_or_default(), Some(made.map(claim).collect()))
    }

    fn new(document: &Document, namespace: &str, made: Option<Vec<NameRange>>) -> Self {
        let own = (!document.root.name().is_empty()).then(|| NameRange::of(&document.root, namespace));
        Self { headline: document.headline(), own, made }
    }
}

/// An operator makes a ServiceAccount only if it is missing, so several jobs and the repo may name one.
/// Returns, for each job among the `claimants`, the names that it must leave to an earlier maker.
pub fn yielded_accounts(claimants: &[&Claimant]) -> Vec<Vec<Text>> {
    let is_account = |claim: &&NameRange| claim.family.kind == SHARED_KIND;
    let mut taken: BTreeSet<_> = claimants.iter().flat_map(|claimant| &claimant.own).filter(is_account).collect();
    let made = claimants.iter().filter_map(|claimant| claimant.made.as_ref());
    made.map(|claims| {
        claims.iter().filter(is_account).filter(|claim| !taken.insert(claim)).map(NameRange::name).collect()
    })
    .collect()
}

/// Reports each document that takes a name which an earlier one has taken.
pub fn check(claimants: &[&Claimant]) -> Vec<Diagnostic> {
    let mut owners: Vec<_> =
        claimants.iter().filter_map(|&claimant| Some((claimant, claimant.own.as_ref()?))).collect();
    owners.sort_by_key(|(Claimant { headline, .. }, _)| (headline.source.path().as_os_str(), headline.span));
    let mut claims = Vec::new();
    for (at, &(claimant, own)) in owners.iter().enumerate() {
        let made = claimant.made.iter().flatten().filter(|claim| claim.family.kind != SHARED_KIND);
        claims.extend(made.chain([own]).map(|claim| (claim, at)));
    }
    claims.par_sort_unstable();

    // Each document is reported once. A clash of the documents themselves wins over one of the objects that they make.
    let mut clashes = BTreeMap::new();
    for family in claims.chunk_by(|(left, _), (right, _)| {
        left.family == right.family && left.indices.is_some() == right.indices.is_some()
    }) {
        let Some((mut widest, rest)) = family.split_first() else { continue };
        for entry @ (claim, owner) in rest {
            let end = |claim: &NameRange| claim.indices.map(|(_, last)| last);
            if *owner != widest.1 && claim.indices.map(|(first, _)| first) <= end(widest.0) {
                let (first, second) = (widest.1.min(*owner), widest.1.max(*owner));
                if !clashes.contains_key(&second) || claim.family.kind == owners[second].1.family.kind {
                    clashes.insert(second, (first, claim));
                }
            }
            if end(claim) > end(widest.0) {
                widest = entry;
            }
        }
    }
    clashes.into_iter().map(|(second, (first, claim))| report(claim, owners[first], owners[second])).collect()
}

/// A claimant, with its claim on its own name.
type NameOwner<'a> = (&'a Claimant, &'a NameRange);

fn report(claim: &NameRange, (first, first_own): NameOwner, (second, second_own): NameOwner) -> Diagnostic {
    let (kind, name) = (&claim.family.kind, claim.name());
    let (first_kind, second_kind) = (&first_own.family.kind, &second_own.family.kind);
    let message = if first_kind == kind && second_kind == kind {
        format!("the {kind} `{name}` is defined twice")
    } else {
        format!("this {second_kind} and the {first_kind} `{}` both make the {kind} `{name}`", first_own.name())
    };
    let is_across_files = first.headline.source.path() != second.headline.source.path();
    let alternatives =
        if is_across_files { "; if the files are alternatives, check them with --each-file" } else { "" };
    let help = format!("rename one, or move it to another namespace{alternatives}");
    let mut found = Diagnostic::new(&DUPLICATE_OBJECT, second.headline.clone(), message, help);
    let (kind, namespace) = (second_kind.clone(), second_own.family.namespace.clone());
    found.object = Some(ObjectReference { kind, namespace, name: second_own.name() }.into());
    found.related.push((first.headline.clone(), "the other".into()));
    found
}
