//! The report of `status`.

pub mod json;
mod nodes;
pub mod queues;

use anstyle::Style;

pub use nodes::nodes;

use super::style::{self, paint, printable};
use super::table::{WIDTH, aligned, shown_width};
use crate::base::diagnostic::Diagnostic;
use crate::base::words::count;
use crate::cluster::status::{JobPod, JobStatus, State, StatusFlag};
use crate::cluster::{ClusterPod, Snapshot, short_duration};

const NONE: &str = "-";

/// `scope` is the one namespace shown, and `elsewhere` counts the jobs outside it.
pub fn jobs(jobs: &[&JobStatus], scope: Option<&str>, elsewhere: usize, snapshot: &Snapshot) -> String {
    let whole = job_table(jobs, scope.is_none(), |_, chief| chief.into());
    // A wider list gives up the part of each chief's name that repeats the job's.
    let fits = |line| shown_width(line) <= WIDTH;
    let table = if whole.lines().all(fits) { whole } else { job_table(jobs, scope.is_none(), without_job_name) };
    let flags = jobs.iter().flat_map(|job| job.flags.iter().map(move |found| flag(found, Some(job)))).collect();
    let waits = jobs.iter().filter_map(|job| wait(job)).collect();
    let place = scope.map(|namespace| format!(" in the namespace {}", printable(namespace))).unwrap_or_default();
    let others = if elsewhere > 0 { format!("; -A shows {elsewhere} more") } else { String::new() };
    paragraphs([table, waits, flags, format!("{}{place}{}{others}\n", count(jobs.len(), "job"), as_of(snapshot))])
}

fn job_table(jobs: &[&JobStatus], has_namespaces: bool, chief_name: fn(&JobStatus, &str) -> String) -> String {
    if jobs.is_empty() {
        return String::new();
    }
    let mut rows =
        vec![heading(&["NAMESPACE", "NAME", "KIND", "STATE", "AGE", "DURATION", "GPUS", "CHIEF", "HOST IP"])];
    rows.extend(jobs.iter().map(|job| {
        vec![
            printable(job.namespace),
            paint(style::STRONG, printable(job.name)),
            printable(job.kind),
            state(job.state),
            time(job.age),
            time(job.duration),
            format!("{}/{}", gpus(job.allocated_gpus), gpus(job.requested_gpus)),
            or_none(job.chief.map(|chief| chief_name(job, &chief.pod.name)).as_deref()),
            or_none(job.chief.and_then(|chief| chief.pod.host_ip.as_deref())),
        ]
    }));
    if !has_namespaces {
        rows.iter_mut().for_each(|row| drop(row.remove(0)));
    }
    aligned("", &rows)
}

/// `…master-0` for `train-1a2b3c4d-master-0`.
fn without_job_name(job: &JobStatus, pod: &str) -> String {
    let start = format!("{}-", job.revision.unwrap_or(job.name));
    pod.split_once(&start).map_or(pod.into(), |(_, rest)| format!("…{rest}"))
}

pub fn details(jobs: &[&JobStatus], snapshot: &Snapshot) -> String {
    paragraphs(jobs.iter().flat_map(|job| {
        let [kind, namespace, name] = job.identity().map(printable);
        let title = format!("{kind} {}{}\n", paint(style::STRONG, format!("{namespace}/{name}")), as_of(snapshot));
        let flags = job.flags.iter().map(|found| flag(found, None)).collect();
        [title + &facts(job), pods(job), flags]
    }))
}

fn facts(job: &JobStatus) -> String {
    let chief = job.chief.map(|chief| match &chief.pod.host_ip {
        Some(address) => format!("{} on {address}", chief.pod.name),
        None => chief.pod.name.to_string(),
    });
    let facts = [
        ("State", Some(state(job.state))),
        ("Waiting", job.waiting.as_deref().map(printable)),
        ("Revision", job.revision.map(printable)),
        ("Age", job.age.map(short_duration)),
        ("Duration", job.duration.map(short_duration)),
        ("GPUs", Some(format!("{} allocated, {} requested", gpus(job.allocated_gpus), gpus(job.requested_gpus)))),
        ("Chief", chief.as_deref().map(printable)),
        ("Dashboard", job.dashboard.as_deref().map(printable)),
    ];
    let rows: Vec<_> =
        facts.into_iter().filter_map(|(name, value)| Some(vec![paint(style::FAINT, name), value?])).collect();
    aligned("  ", &rows)
}

fn pods(job: &JobStatus) -> String {
    let row = |member: &JobPod| {
        vec![
            printable(&member.pod.name),
            or_none(Some(member.role).filter(|role| !role.is_empty())),
            printable(&pod_state(member.pod)),
            time(member.age),
            gpus(member.gpus),
            or_none(member.pod.node_name.as_deref()),
            or_none(member.pod.host_ip.as_deref()),
        ]
    };
    let mut rows = vec![heading(&["POD", "ROLE", "STATE", "AGE", "GPUS", "NODE", "HOST IP"])];
    rows.extend(job.pods.iter().map(row));
    if job.pods.is_empty() { "  It has no Pods.\n".into() } else { aligned("  ", &rows) }
}

fn pod_state(pod: &ClusterPod) -> String {
    match &pod.reason {
        _ if pod.terminating => "Terminating".into(),
        Some(reason) => format!("{:?} ({reason})", pod.phase),
        None => format!("{:?}", pod.phase),
    }
}

/// A finding about the snapshot itself.
pub fn finding(found: Diagnostic) -> String {
    super::human::diagnostics(&[found])
}

fn wait(job: &JobStatus) -> Option<String> {
    Some(printable(&format!("{}/{} waits: {}", job.namespace, job.name, job.waiting.as_ref()?)) + "\n")
}

fn flag(flag: &StatusFlag, job: Option<&JobStatus>) -> String {
    let subject = job.map(|job| format!("{}/{}: ", job.namespace, job.name)).unwrap_or_default();
    let (level, help) = (paint(style::WARNING, "warning"), paint(style::NOTE, "help:"));
    format!("{level}: {}\n  {help} {}\n", printable(&(subject + &flag.message)), flag.help)
}

fn state(state: State) -> String {
    let style = match state {
        State::Running => style::GOOD,
        State::Failed => style::ERROR,
        State::Pending | State::Unknown => style::WARNING,
        State::Succeeded | State::Suspended | State::Stopped | State::Terminating => Style::new(),
    };
    paint(style, state.name())
}

/// Only a file needs its time told.
fn as_of(snapshot: &Snapshot) -> String {
    match (snapshot.taken, &snapshot.path) {
        (Some(taken), Some(_)) => format!(", as of {}", taken.strftime("%Y-%m-%d %H:%M UTC")),
        _ => String::new(),
    }
}

fn heading(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|title| paint(style::FAINT, title)).collect()
}

fn time(seconds: Option<i64>) -> String {
    seconds.map_or(NONE.into(), short_duration)
}

fn gpus(count: Option<i64>) -> String {
    count.map_or("?".into(), |count| count.to_string())
}

fn or_none(text: Option<&str>) -> String {
    printable(text.unwrap_or(NONE))
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
