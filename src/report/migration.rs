//! What `muster migrate` says of each job.

use std::fmt::Write;

use super::style::{ERROR, GOOD, NOTE, STRONG, paint, printable};
use crate::base::words;
use crate::migrate::Migration;

pub fn human(migrations: &[Migration], should_write: bool) -> String {
    let mut text = String::new();
    for migration in migrations {
        let job = migration.old;
        let place = job.document.location(&job.root()["kind"]).traced();
        let file = printable(&place.source.name());
        let title = paint(STRONG, printable(&job.to_string()));
        _ = writeln!(text, "{title} ({file}) becomes a TrainJob with the {}", printable(&migration.runtime));
        for difference in &migration.differences {
            let mark = if difference.is_loss { paint(ERROR, "lost   ") } else { paint(NOTE, "differs") };
            _ = writeln!(text, "  {mark}  {}: {}", difference.topic, printable(&difference.text));
        }
        if migration.range.is_none() {
            let others = "move into it what overlays, values or variables should still set, and run `muster check`";
            _ = writeln!(
                text,
                "  This job is no document of a plain YAML file. Put the printed text in its place in {file}; {others}."
            );
        }
    }
    let lost = migrations.iter().filter(|migration| migration.has_loss()).count();
    let jobs = words::count(migrations.len(), "job");
    let in_files = migrations.iter().filter(|migration| migration.range.is_some()).count();
    let summary = match (lost, should_write) {
        (0, _) if in_files == 0 => paint(GOOD, format!("Nothing is lost in {jobs}. No file was written.")),
        (0, true) => {
            paint(GOOD, format!("Replaced {in_files} of {jobs}. The sync that applies them starts each anew."))
        }
        (0, false) => paint(GOOD, format!("Nothing is lost in {jobs}. Pass --write to edit the files.")),
        (_, true) => paint(ERROR, format!("Something is lost in {lost} of {jobs}, so no file was written.")),
        (_, false) => paint(ERROR, format!("Something is lost in {lost} of {jobs}.")),
    };
    format!("{text}{summary}\n")
}
