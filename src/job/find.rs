//! Naming a job on the command line.

use super::Job;
use crate::diagnostic::Failure;
use crate::words;

/// The one job that `[KIND/]NAME` means. A namespace may stand before the name, as in `tfjob/team-a/train`.
pub fn find<'a>(jobs: &'a [Job], wanted: &str) -> Result<&'a Job, Failure> {
    let (qualifiers, name) = wanted.rsplit_once('/').unwrap_or(("", wanted));
    let qualifies = |job: &Job, part: &str| {
        part.is_empty() || job.kind.name.eq_ignore_ascii_case(part) || job.namespace_or_default() == part
    };
    let found: Vec<_> =
        jobs.iter().filter(|job| job.name == name && qualifiers.split('/').all(|part| qualifies(job, part))).collect();
    match found[..] {
        [job] => Ok(job),
        [] => {
            let meant = words::closest(name, jobs.iter().map(|job| job.name.as_str()));
            let help = meant.map_or("`muster plan` lists the jobs".into(), |meant| format!("did you mean `{meant}`?"));
            Err(Failure::new(format!("there is no job `{wanted}`"), help))
        }
        _ => {
            let choices =
                found.iter().map(|job| format!("{}/{}/{}", job.kind.name, job.namespace_or_default(), job.name));
            Err(Failure::new(
                format!("`{wanted}` could mean {} jobs", found.len()),
                format!("write {}", words::one_of(choices)),
            ))
        }
    }
}
