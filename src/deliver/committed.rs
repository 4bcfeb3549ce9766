//! The name and the form that a job has in the output folder. With no snapshot, only that says what runs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::marks::is_part_of_bare_pods;
use super::sightings::Sighting;
use crate::base::source::read_text;
use crate::config::Emit;
use crate::job::Job;
use crate::yaml;

/// The job as its `file` has it. It may be `None` if that is just how the job would be delivered now.
pub fn sighting(job: &Job, file: &Path) -> Option<Sighting<'static>> {
    const ENOUGH_FOR_METADATA: u64 = 4096;
    // Nearly every file is current, and its first lines show that without any parsing.
    let mut start = Vec::new();
    File::open(file).ok()?.take(ENOUGH_FOR_METADATA).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let looks_bare = start.contains("\n    app.kubernetes.io/managed-by: muster\n");
    let is_current = match job.emit {
        Some(Emit::Jobs) => !looks_bare && start.contains(&format!("\n  name: {}\n", job.delivered_name())),
        _ => looks_bare,
    };
    if is_current {
        return None;
    }
    let objects = yaml::parse_scratch(&read_text(file).ok()?).ok()?;
    // A job object comes after its claims.
    let last = &objects.last()?.root;
    Some(Sighting { name: last.name().into(), is_bare: is_part_of_bare_pods(last), ..Sighting::default() })
}
