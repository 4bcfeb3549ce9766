//! What breaks when the revision goes into a job's own name.

use std::collections::BTreeSet;

use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::base::words::excerpt;
use crate::job::Job;
use crate::k8s::names::LABEL_LENGTH;
use crate::rules::{self, Subject};
use crate::simulation::Simulation;
use crate::yaml::Node;

rules! {
    /// A job writes out one of its own host names, and that name changes with the revision.
    ///
    /// Under `on-edit = "replace"`, and for a TrainJob or JobSet with `muster/emit: pods`, the job is delivered as
    /// `NAME-REVISION`, and its Services and Pods follow. The written name never resolves, so the job hangs. Use the address
    /// that the operator puts into the environment, such as `$MASTER_ADDR`. It is a warning if the job's own annotation asks
    /// for the new name.
    WRITTEN_HOST_NAME = "written-host-name", Delivery, Error;

    /// A job is replaced on each edit, and its new name loses its state or cuts off something that names it.
    ///
    /// A Flink cluster takes no savepoint when it is pruned, and claims that are named after a job start empty. A Service,
    /// an autoscaler, a route or another job goes on looking for the plain name. Annotate the job with
    /// `muster/on-edit: update`, or with `muster/on-edit: replace` if the loss is meant.
    pub UNSAFE_RENAME = "unsafe-rename", Delivery, Error;

    /// A job's name is too long to take its revision.
    ///
    /// The job is delivered as `NAME-REVISION`, which is nine characters longer, and the cluster would refuse that name or
    /// one that is made from it. Shorten the name.
    NO_ROOM_FOR_REVISION = "no-room-for-revision", Delivery, Error;
}

/// No kind refuses a name of this length, and checking a second expansion takes time.
const ALWAYS_SHORT_ENOUGH: usize = 30;

/// `subject` holds the operator's objects, under the job's own name.
pub fn check_renamed(subject: &Subject, findings: &mut Findings) {
    let job = subject.job;
    let names = subject.objects.iter().map(|object| object.node.name()).chain([&*job.name]);
    if names.map(str::len).max() > Some(ALWAYS_SHORT_ENOUGH) {
        check_length(subject, findings);
    }
    OwnHosts::of(subject).check(&job.root()["spec"], findings);
    if job.is_replaced_on_edit() && !job.asks_to_be_replaced() {
        check_state(job, findings);
    }
}

pub const KEEP_NAME: &str = "annotate the job with `muster/on-edit: update`; if it already runs under a name with a \
    revision, also run `muster lock --adopt`, or keep replacing it with `muster/on-edit: replace`";

fn check_state(job: &Job, findings: &mut Findings) {
    let spec = &job.root()["spec"];
    let mut holders = spec.entries().iter().map(|(_, inner)| inner).chain([spec]);
    let has_claims = holders.any(|holder| !holder["volumeClaimTemplates"].is_empty());
    if let Some(state) = job.operator.job_object(job).state.or(has_claims.then_some("the data in its claims")) {
        let message = format!("each edit replaces the {} under a new name, so it loses {state}", job.kind.name);
        findings.report(&UNSAFE_RENAME, job.document.headline().span, message, KEEP_NAME);
    }
}

fn check_length(subject: &Subject, findings: &mut Findings) {
    let renamed = subject.job.with_revision_in_name(&subject.job.revision());
    let mut refusals = renamed.document.findings();
    Job::read(renamed.kind, renamed.document.clone(), subject.settings, subject.inventory, &mut refusals);
    renamed.operator.check(&renamed, &mut refusals);
    let simulation = Simulation::of(&renamed, subject.inventory);
    rules::objects::check_made(&Subject::new(&simulation, subject.settings), &mut refusals);
    let refusal = refusals.into_diagnostics().into_iter().find(Diagnostic::is_refusal).map(|found| found.message);
    let too_long = || (renamed.name.len() > LABEL_LENGTH).then(|| format!("it is over {LABEL_LENGTH} characters long"));
    if let Some(cause) = refusal.or_else(too_long) {
        let message = format!("the job is delivered as `{}`, and then {cause}", renamed.name);
        findings.report(&NO_ROOM_FOR_REVISION, renamed.document.headline().span, message, "shorten the job's name");
    }
}

/// The names by which a job's Pods reach each other.
struct OwnHosts<'a> {
    job: &'a Job,
    /// The names of Services, Pods and their owners, without any index at the end.
    stems: BTreeSet<&'a str>,
    services: BTreeSet<&'a str>,
}

impl<'a> OwnHosts<'a> {
    fn of(subject: &Subject<'a>) -> Self {
        let job = subject.job;
        let own = subject.objects.iter().filter(|object| object.node.name().starts_with(&*job.name));
        let hosts =
            own.filter(|object| object.pod().is_some() || object.node.kind() == "Service").map(|object| &object.node);
        let services = hosts.clone().filter(|object| object.kind() == "Service").map(Node::name).collect();
        Self { job, stems: hosts.map(|object| without_indices(object.name(), &job.name)).collect(), services }
    }

    fn check(&self, node: &Node, findings: &mut Findings) {
        if let Some(host) = self.find(node.str()) {
            let is_asked = self.job.asks_to_be_replaced() || !self.job.is_replaced_on_edit();
            let (host, name) = (excerpt(host), &self.job.name);
            let message = format!("`{host}` will not resolve, since the job is delivered as `{name}-REVISION`");
            let severity = if is_asked { Severity::Warning } else { Severity::Error };
            findings.report(&WRITTEN_HOST_NAME, node, message, self.advice()).severity(severity);
        }
        // These name other things, which may well be called after the job.
        let may_hold_address =
            |key: &str| !(key.ends_with("Name") || ["name", "image", "metadata", "volumes"].contains(&key));
        let values = node.entries().iter().filter(|(key, _)| may_hold_address(key)).map(|(_, value)| value);
        values.chain(node.items()).for_each(|value| self.check(value, findings));
    }

    fn advice(&self) -> &'static str {
        if self.job.is_replaced_on_edit() {
            "take the address from the operator's variables, such as `$MASTER_ADDR`, or set `muster/on-edit: update`"
        } else {
            "take the address from the operator's variables, or build it from the Pod's own labels"
        }
    }

    /// The first of these names that `text` uses as an address.
    fn find<'t>(&self, text: &'t str) -> Option<&'t str> {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        text.match_indices(&*self.job.name).find_map(|(at, _)| {
            let (before, rest) = text.split_at(at);
            if before.ends_with(is_in_name) || starts_path_part(before) {
                return None;
            }
            let (word, after) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
            self.is_address(word, after).then_some(word)
        })
    }

    /// `after` is the text that follows `word`.
    fn is_address(&self, word: &str, after: &str) -> bool {
        let (name, stem) = (&*self.job.name, without_indices(word, &self.job.name));
        let domain = after
            .strip_prefix('.')
            .and_then(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next());
        let is_qualified =
            domain.is_some_and(|label| label == self.job.namespace_or_default() || self.services.contains(label));
        // `train.py` and `train-worker-0.log` are files.
        let is_file = domain.is_some_and(|label| !label.is_empty()) && !is_qualified && !after.contains(".svc");
        // A stem with no index is no Pod's name, and may be that of a Service which keeps its own.
        let is_own = self.services.contains(word) || word != stem && self.stems.contains(stem);
        is_own && if stem == name { is_qualified } else { !is_file }
    }
}

/// Whether a word after `before` is a folder or a bucket, and so no host.
pub fn starts_path_part(before: &str) -> bool {
    const STORES: [&str; 9] = ["az", "cos", "file", "gs", "hf", "oss", "pvc", "s3", "s3a"];
    match before.strip_suffix("://") {
        Some(rest) => rest.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().is_some_and(|it| STORES.contains(&it)),
        None => before.ends_with('/'),
    }
}

/// `train-worker` for `train-worker-0-1`, and for the `train-worker-` of `train-worker-$RANK`.
fn without_indices<'a>(name: &'a str, job: &str) -> &'a str {
    let mut stem = name;
    while let Some((before, last)) = stem.rsplit_once('-')
        && before.len() >= job.len()
        && last.bytes().all(|byte| byte.is_ascii_digit())
    {
        stem = before;
    }
    stem
}
