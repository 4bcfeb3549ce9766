//! Naming a job on the command line.

use std::collections::BTreeSet;

use super::Job;
use crate::base::diagnostic::Failure;
use crate::base::words;

/// The one job that `[KIND/]NAME` means. A namespace may stand before the name, as in `tfjob/team-a/train`.
pub fn find<'a>(jobs: &[&'a Job], wanted: &str) -> Result<&'a Job, Failure> {
    let identities = jobs.iter().map(|job| [job.kind.id, job.namespace_or_default(), job.name.as_str()]);
    Ok(jobs[identify(&identities.collect::<Vec<_>>(), wanted, "muster plan")?])
}

/// The first position of the one kind, namespace and name that `wanted` means. `lister` is the command that shows all.
pub fn identify(identities: &[[&str; 3]], wanted: &str, lister: &str) -> Result<usize, Failure> {
    let (qualifiers, name) = wanted.rsplit_once('/').unwrap_or(("", wanted));
    let fits = |[kind, namespace, own]: [&str; 3]| {
        let qualifies = |part: &str| part.is_empty() || kind.eq_ignore_ascii_case(part) || namespace == part;
        own == name && qualifiers.split('/').all(qualifies)
    };
    // Reports show `Job.batch` as `Job`. That is also the whole id of Volcano's kind, which goes first.
    let has_exact = identities.iter().copied().any(fits);
    let is_meant = |&[kind, namespace, own]: &[&str; 3]| {
        fits([if has_exact { kind } else { kind.split('.').next().unwrap_or(kind) }, namespace, own])
    };
    let Some(first) = identities.iter().position(is_meant) else {
        let meant = words::closest(name, identities.iter().map(|[.., own]| *own)).filter(|meant| *meant != name);
        let help = meant.map_or(format!("`{lister}` lists the jobs"), |meant| format!("did you mean `{meant}`?"));
        return Err(Failure::new(format!("there is no job `{wanted}`"), help));
    };
    let choices: BTreeSet<_> = identities.iter().filter(|it| is_meant(it)).map(|it| it.join("/")).collect();
    match choices.len() {
        1 => Ok(first),
        many => {
            Err(Failure::new(format!("`{wanted}` could mean {many} jobs"), format!("write {}", words::one_of(choices))))
        }
    }
}
