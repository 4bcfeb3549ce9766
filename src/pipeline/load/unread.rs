//! Looking for a job behind each reason for which a file is not read.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::RepoReading;
use super::signs::{Signs, requests_accelerators};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::source::{Location, as_utf8};
use crate::config::Settings;
use crate::deliver::output_dir;
use crate::input::discover::{Absence, Class, PathEntry};
use crate::input::{is_named_like_a_manifest, template};
use crate::pipeline::coverage::Gap;

pub fn holds_workload(entry: &PathEntry, reading: RepoReading) -> bool {
    reading.files.text(&entry.path).is_ok_and(|text| Signs::of([text.as_str()], &reading.env.settings).holds_workload())
}

/// Reports an entry that was not read, if it holds a job or may hold one. `included` are the files that templates have read.
pub fn gap(entry: &PathEntry, included: &HashSet<PathBuf>, reading: RepoReading) -> Option<Diagnostic> {
    let (path, settings, delivery) = (&entry.path, &reading.env.settings, reading.env.delivery);
    let location = || Location::of_path(reading.files.name(path));
    let (cause, help) = match entry.class {
        Class::Absent(absence) => return Some(of_absence(absence).of_left_out(location(), delivery)),
        Class::Ignored => ("`.gitignore` names it", "Git tracks it all the same: take it out of `.gitignore`".into()),
        Class::InChartFolder => (
            "it lies beside a `Chart.yaml`",
            "move it into the chart's `templates` or out of its folder, or remove a stray `Chart.yaml`".into(),
        ),
        Class::OtherName if is_named_like_a_manifest(path) || starts_like_an_object(path) => {
            let name = path.file_name()?.to_string_lossy();
            let ending = name.find(".yaml").or(name.find(".yml")).or(name.rfind('.'));
            let pattern = ending.map_or(name.to_string(), |at| format!("*{}", &name[at..]));
            (
                "its name does not end in .yaml, .yml or .json",
                format!("rename it, or add `include = [\"{pattern}\"]` to muster.toml"),
            )
        }
        Class::InBarredFolder => {
            ("it lies in a folder for output, CRDs or policies", "move it to the folder of the jobs".into())
        }
        Class::Manifest if template::is_partial(path) => {
            ("a name that starts with `_` is only for including", "rename it".into())
        }
        _ => return None,
    };
    let text = reading.files.text(path).ok().filter(|text| !text.starts_with(output_dir::MARK))?;
    if included.contains(&reading.files.name(path)) {
        return None;
    }
    // Values that a chart has taken do not come here.
    if matches!(entry.class, Class::InChartFolder) && !delivery.is_written() && !text.contains("apiVersion") {
        return unknown_request(&text, location(), settings);
    }
    let is_for_including =
        template::is_template(path) && (text.contains("{%") || template::is_partial(path) && text.contains("{{"));
    if is_for_including {
        return None;
    }
    let signs = Signs::of([text.as_str()], settings);
    let gap = Gap::new(format!("it holds {}, but {cause}", signs.noun()), help);
    let is_missed = match entry.class {
        _ if delivery.is_written() => signs.must_not_vanish(),
        // These have been read.
        Class::Ignored | Class::InChartFolder => false,
        _ => signs.holds_workload(),
    };
    match entry.class {
        _ if is_missed => Some(gap.of_left_out(location(), delivery)),
        Class::OtherName if !delivery.is_written() => unknown_request(&text, location(), settings),
        _ => None,
    }
}

/// Names a text that asks for accelerators and gives no object, as the values of a chart from elsewhere do.
pub fn unknown_request(text: &str, location: Location, settings: &Settings) -> Option<Diagnostic> {
    if !requests_accelerators(text, settings) {
        return None;
    }
    let gap = Gap::new(
        "it asks for accelerators, and is neither an object nor the values of a chart in this repo",
        "pipe what is made from it into `muster check -`",
    );
    Some(Diagnostic { severity: Severity::Note, ..gap.of_unchecked(location) })
}

/// Only a file whose ending names no format is opened, since a repo has thousands of others.
fn starts_like_an_object(path: &Path) -> bool {
    const LONGEST_FORMAT: usize = 5;
    const HEAD_BYTES: u64 = 4096;
    let head = || {
        let mut bytes = Vec::new();
        as_utf8(File::open(path).ok()?).take(HEAD_BYTES).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end);
        lines.find(|line| !matches!(*line, "" | "---") && !line.starts_with('#')).map(String::from)
    };
    path.extension().is_some_and(|ending| ending.len() > LONGEST_FORMAT)
        && path.is_file()
        && head().is_some_and(|line| line.starts_with("apiVersion:") || line.starts_with("kind:"))
}

fn of_absence(absence: Absence) -> Gap {
    match absence {
        Absence::Submodule => Gap::new(
            "it is a submodule that is not checked out",
            "run `git submodule update --init`, or give actions/checkout `submodules: true`",
        ),
        Absence::DanglingLink => Gap::new("it is a link to something that is not there", "fix or remove the link"),
        Absence::SparseCheckout => {
            Gap::new("this sparse checkout leaves it out", "add it with `git sparse-checkout add`")
        }
    }
}
