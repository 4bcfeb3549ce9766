//! What holds each automatic job at its size.

use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Failure, rules};
use crate::job::{self, Job};
use crate::lock::{Lock, Locked};
use crate::sizing::Pin;

rules! {
    /// With `--locked`, an automatic job has no current entry in `muster.lock`.
    ///
    /// Its size would depend on when the render runs. An entry goes stale when the job's bounds, requests or
    /// placement change. Run `muster lock` with a snapshot, and commit the result.
    STALE_LOCK = "stale-lock", Invalid, Error;
}

/// The jobs to fit afresh, whatever the lock and the running Pods say.
#[derive(Clone, Copy, Default)]
pub enum Resize<'a> {
    #[default]
    Nothing,
    All,
    /// Each is `[KIND/]NAME`.
    Named(&'a [String]),
}

/// One for each job. With `--locked`, a job that the lock does not hold is also reported.
pub fn pins(
    jobs: &[Job],
    lock: &Lock,
    resize: Resize,
    settings: &Settings,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Vec<Pin>, Failure> {
    let names = if let Resize::Named(names) = resize { names } else { &[] };
    let released: Vec<_> = names.iter().map(|name| job::find(jobs, name)).collect::<Result<_, _>>()?;
    if let Some(fixed) = released.iter().find(|job| job.auto_size.is_none()) {
        return Err(Failure::new(
            format!("{fixed} has fixed counts, so there is nothing to resize"),
            "edit its `replicas`, or add `muster/max-replicas`",
        ));
    }
    let mut pin = |job: &Job| match lock.find(job, settings) {
        _ if matches!(resize, Resize::All) || released.iter().any(|other| std::ptr::eq(*other, job)) => Pin::Released,
        Some(Locked::Size(size)) => Pin::Locked(size),
        Some(state) if settings.locked => {
            let message = match state {
                Locked::Stale => "the job's bounds, requests or placement have changed since its size was locked",
                _ => "muster.lock has no entry for this job",
            };
            let env = settings.env_name.as_ref().map(|env| format!(" --env {env}")).unwrap_or_default();
            let location = job.document.location(job.auto_size.as_ref().map(|auto| auto.span));
            diagnostics.push(Diagnostic::new(
                &STALE_LOCK,
                location,
                message,
                format!("run `muster lock{env}` with a snapshot, and commit muster.lock"),
            ));
            Pin::Running
        }
        _ => Pin::Running,
    };
    Ok(jobs.iter().map(&mut pin).collect())
}
