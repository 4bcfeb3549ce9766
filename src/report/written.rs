//! What `render --out` and `lock` did to the repo.

use std::path::Path;

use crate::base::words::count;
use crate::config::Settings;
use crate::deliver::output_dir::FileChange;
use crate::pipeline::Target;
use crate::report::style::{self, paint, printable};
use crate::report::table;
use crate::sizing::lock::{Lock, Locked};

pub fn output_dir(folder: &Path, changes: &[FileChange<()>], lock: Option<&Path>, jobs: usize) -> String {
    let row = |change: &FileChange<()>| {
        let verb = match (change.existed, change.wanted) {
            (_, None) => paint(style::ERROR, "removed"),
            (false, _) => paint(style::GOOD, "added"),
            (true, _) => paint(style::WARNING, "changed"),
        };
        vec![verb, shown(&folder.join(&change.name))]
    };
    let rows: Vec<_> =
        changes.iter().map(row).chain(lock.map(|path| vec![paint(style::WARNING, "locked"), shown(path)])).collect();
    let outcome =
        if rows.is_empty() { "nothing changed".into() } else { format!("{} changed", count(rows.len(), "file")) };
    format!("{}Rendered {} to {}: {outcome}\n", table::aligned("  ", &rows), count(jobs, "job"), shown(folder))
}

pub fn drift(folder: &Path, diff: &str) -> String {
    let verdict =
        if diff.is_empty() { "is up to date" } else { "is out of date: render without --check, and commit the result" };
    format!("{}{} {verdict}\n", super::fixes::painted(diff), shown(folder))
}

/// `before` is what the lock held, if it has changed.
pub fn lock(target: &Target, before: Option<&Lock>, settings: &Settings) -> String {
    let rows = target.planned().filter_map(|(job, outcome)| {
        let counts = job
            .auto_size
            .as_ref()?
            .sized_roles()
            .map(|at| format!("{} {}", job.roles[at].name, job.roles[at].replicas));
        let change = match before.and_then(|lock| lock.find(job, settings)) {
            Some(Locked::Missing) => paint(style::GOOD, "new"),
            Some(Locked::Stale) => paint(style::WARNING, "sized again after an edit"),
            Some(Locked::Size(old)) if Some(old) != outcome.size => {
                paint(style::WARNING, format_args!("was {old}, so it will restart"))
            }
            _ => paint(style::FAINT, "unchanged"),
        };
        Some(vec![printable(&job.to_string()), printable(&counts.collect::<Vec<_>>().join(", ")), change])
    });
    let adopted = target.jobs.iter().filter_map(|job| {
        let name = format!("adopted as {}", job.adopted_name()?);
        let is_new = before.is_some_and(|lock| lock.adoption(job, settings) != job.adoption.as_ref());
        let change = if is_new { paint(style::GOOD, "new") } else { paint(style::FAINT, "unchanged") };
        Some(vec![printable(&job.to_string()), printable(&name), change])
    });
    let rows: Vec<_> = rows.chain(adopted).collect();
    let pinned = target.jobs.iter().filter(|job| job.auto_size.is_some() || job.adopted_name().is_some()).count();
    let verb = if before.is_some() { "now pins" } else { "already pins" };
    let summary = if rows.is_empty() {
        "No job is automatic or adopted, so there is nothing to pin".into()
    } else {
        format!("{} {verb} {}", shown(&Lock::path(settings)), count(pinned, "job"))
    };
    format!("{}{summary}\n", table::aligned("  ", &rows))
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
