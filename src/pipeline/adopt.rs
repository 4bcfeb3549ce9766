//! Holding jobs to the names under which they already run. It has a step before sizing and one after,
//! since an adopted job keeps its size, and its revision covers the counts.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;

use super::AppliedBy;
use super::context::StageContext;
use super::deliver::job_file_name;
use super::resolve::Resolved;
use crate::base::diagnostic::{Diagnostic, Failure, Findings};
use crate::base::words;
use crate::config::Emit;
use crate::deliver::sightings::{self, Sighting};
use crate::deliver::{check_committed, check_sighted, committed};
use crate::input::tracked;
use crate::job::{self, Adoption, Job};
use crate::yaml::Text;

/// What the snapshot shows of one job.
#[derive(Default)]
pub struct Seen<'a> {
    sightings: Vec<Sighting<'a>>,
    /// Whether `lock --adopt` asks for this job.
    is_wanted: bool,
    /// The size that it runs at, if it is automatic and is being adopted.
    pub size: Option<u32>,
}

/// Gives each job its adoption from the lock, and looks for it in the snapshot.
pub fn look<'a>(resolved: &mut [Resolved], context: &StageContext<'a>) -> Result<Vec<Seen<'a>>, Failure> {
    if context.target.applied_by != AppliedBy::Muster {
        return Ok(resolved.iter().map(|_| Seen::default()).collect());
    }
    let wanted = context.request.adopt;
    for Resolved { job, .. } in &mut *resolved {
        job.adoption = context.lock.adoption(job, &context.target.settings).cloned();
    }
    let jobs: Vec<_> = resolved.iter().map(|resolved| &resolved.job).collect();
    let sightings_of = |job: &Job| match context.inventory.snapshot.as_deref() {
        Some(snapshot) if wanted.is_some() || job.adoption.is_some() || is_delivered(job, context) => {
            sightings::of(job, snapshot)
        }
        _ => Vec::new(),
    };
    let named: Vec<_> =
        wanted.unwrap_or_default().iter().map(|name| job::find(&jobs, name)).collect::<Result<_, _>>()?;
    let see = |job: &Job| {
        let is_named = named.iter().any(|other| std::ptr::eq(*other, job));
        // A job that was edited since its adoption is not taken back unasked.
        let is_wanted = is_named || wanted.is_some_and(<[_]>::is_empty) && job.adoption.is_none();
        let mut seen = Seen { sightings: sightings_of(job), is_wanted, size: None };
        match seen.to_adopt(job)? {
            Some(sighting) if job.auto_size.is_some() => {
                seen.size = Some(sighting.size(job).ok_or_else(|| unsizable(job))?)
            }
            None if is_named => {
                let message = format!("the snapshot does not show {job} in the form that it is delivered in");
                return Err(Failure::new(message, "take a fresh snapshot, and compare the namespace and `emit`"));
            }
            _ => {}
        }
        Ok(seen)
    };
    jobs.iter().copied().map(see).collect()
}

fn unsizable(job: &Job) -> Failure {
    let message = format!("{job} runs with counts that its file does not allow, so adopting it would resize it");
    Failure::new(message, "make its bounds and its other counts agree with the running job")
}

fn is_delivered(job: &Job, context: &StageContext) -> bool {
    super::deliver::is_delivered(job, &context.target.settings, context.target.delivery)
}

impl<'a> Seen<'a> {
    /// The sighting to adopt, if that is wanted. One that has not finished goes before one that has.
    fn to_adopt(&self, job: &Job) -> Result<Option<&Sighting<'a>>, Failure> {
        if !self.is_wanted {
            return Ok(None);
        }
        let is_bare = job.emit != Some(Emit::Jobs);
        let same_form = self.sightings.iter().filter(|seen| seen.is_bare == is_bare);
        let (finished, unfinished): (Vec<_>, Vec<_>) = same_form.partition(|seen| seen.has_finished());
        match &(if unfinished.is_empty() { finished } else { unfinished })[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            several => {
                let names = words::series(several.iter().map(|seen| format!("`{}`", seen.name)), "and");
                let help = "delete all but one, and take a new snapshot; or name the other jobs to adopt";
                Err(Failure::new(format!("the snapshot shows {job} as {names}"), help))
            }
        }
    }
}

/// Adopts the jobs that are wanted, now that they have their counts, and reports each that would be renamed.
pub fn settle(resolved: &mut [Resolved], seen: &[Seen], context: &StageContext) -> Result<Vec<Diagnostic>, Failure> {
    let (mut diagnostics, tracked) = (Vec::new(), OnceCell::new());
    for (Resolved { job, is_sound }, seen) in resolved.iter_mut().zip(seen) {
        let mut findings = job.document.findings();
        if *is_sound && seen.sightings.is_empty() && context.request.adopt.is_none() && is_delivered(job, context) {
            check_output_folder(job, context, &tracked, &mut findings);
        }
        let is_shown = |name: &Text| seen.sightings.iter().any(|sighting| sighting.name == *name);
        if let Some(Sighting { name, .. }) = seen.to_adopt(job)? {
            job.adoption = None;
            if job.delivered_name() != *name {
                job.adoption = Some(Adoption { name: name.clone(), revision: job.revision_of_inputs() });
            }
        } else if context.inventory.snapshot.is_some() && job.adopted_name().is_none() {
            // An adoption that has ended stays for as long as its job is seen, to say that stopping it is meant.
            job.adoption.take_if(|adoption| !is_shown(&adoption.name));
        }
        if *is_sound && !seen.sightings.is_empty() && is_delivered(job, context) {
            check_sighted(job, &seen.sightings, &context.target.settings, &mut findings);
        }
        diagnostics.extend(job.document.conclude(findings).into_iter().filter(|found| !job.ignores(found.rule)));
    }
    Ok(diagnostics)
}

/// `tracked` keeps the files of the folder that Git tracks. One that was never committed has reached no cluster.
fn check_output_folder(
    job: &Job,
    context: &StageContext,
    tracked: &OnceCell<HashSet<PathBuf>>,
    findings: &mut Findings,
) {
    let settings = &context.target.settings;
    let Some(folder) = &settings.out else { return };
    let name = PathBuf::from(job_file_name(job));
    let list = || tracked::files(folder).into_iter().flatten().map(|file| file.path).collect();
    if let Some(former) = committed::sighting(job, &folder.join(&name))
        && tracked.get_or_init(list).contains(&name)
    {
        check_committed(job, &former, settings, findings);
    }
}
