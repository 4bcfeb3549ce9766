//! What JobSet's webhook refuses. It does not look into the Job, Pod and claim templates.

use std::collections::{BTreeMap, BTreeSet};

use super::{JobSet, ReplicatedJob};
use crate::base::diagnostic::{Findings, OVER_LIMIT};
use crate::base::limits::REPLICAS_PER_JOB;
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::k8s::names::{LABEL_LENGTH, Syntax};
use crate::k8s::schema::{DUPLICATE_ITEM, INVALID_VALUE, MISSING_FIELD};
use crate::kinds::{
    CONFLICTING_FIELDS, INVALID_DEPENDENCY, INVALID_JOB_NAME, INVALID_REPLICAS, INVALID_ROLE, OPERATOR_STALLS,
    check_domain_path, check_syntax, respell,
};
use crate::yaml::Node;

const FAILURE_REASONS: [&str; 5] =
    ["BackoffLimitExceeded", "DeadlineExceeded", "FailedIndexes", "MaxFailedIndexesExceeded", "PodFailurePolicy"];
const LONGEST_RULE_NAME: usize = 128;
/// The Job controller ends a Pod's name with a dash and five random characters.
const POD_SUFFIX: &str = "-xxxxx";

impl JobSet<'_> {
    /// Says whether every replicated job can be made into Pods, and reports why not.
    pub fn has_pods(self, findings: &mut Findings) -> bool {
        findings.passes(|findings| {
            if self.jobs().next().is_none() {
                let help = "add `replicatedJobs`, each with a `name` and a Job `template`";
                findings.report(&OPERATOR_STALLS, self.spec(), "there is no replicated job, so nothing runs", help);
            }
            for job in self.jobs().filter(|job| job.pod_spec()["containers"].is_empty()) {
                let message = format!("the replicated job `{}` has no container", excerpt(job.name()));
                findings.report(&MISSING_FIELD, job, message, "add one under `template.spec.template.spec.containers`");
            }
            if let Some(job) = self.jobs().find(|job| job.replicas() > REPLICAS_PER_JOB) {
                let message = format!("{} Jobs are over the replica limit of {REPLICAS_PER_JOB}", job.replicas());
                findings.report(&OVER_LIMIT, &job.0["replicas"], message, "lower the count");
            }
        })
    }

    /// Reports the faults that do not depend on counts.
    pub fn admit(self, findings: &mut Findings) {
        let spec = self.spec();
        check_syntax("the subdomain", spec["network"]["subdomain"].non_empty(), Syntax::ServiceName, findings);
        check_domain_path("managedBy", &spec["managedBy"], findings);
        for job in self.jobs() {
            check_syntax("the group name", job.0["groupName"].non_empty(), Syntax::ServiceName, findings);
            if let Some(count) = job.0["replicas"].as_int().filter(|count| *count < 0) {
                let message = format!("a replicated job cannot have {count} replicas");
                findings.report(&INVALID_REPLICAS, &job.0["replicas"], message, "use at least 1");
            }
        }
        self.check_dependencies(findings);
        let names: BTreeSet<_> = self.jobs().map(ReplicatedJob::name).collect();
        let policies = spec["failurePolicy"]["rules"].items().iter().chain([&spec["successPolicy"]]);
        let targets = policies.flat_map(|policy| policy["targetReplicatedJobs"].items());
        for target in targets.chain(spec["coordinator"].get("replicatedJob")) {
            if !names.contains(target.str()) {
                let message = format!("there is no replicated job `{}`", excerpt(target.str()));
                findings
                    .report(&INVALID_ROLE, target, message, words::suggest(target.str(), names.iter().copied()))
                    .fix(respell(target, names.iter().copied()));
            }
        }
        check_failure_policy(&spec["failurePolicy"], findings);
        self.check_claims(findings);
    }

    /// Reports the faults that depend on counts. `name` is where the job's name is written.
    pub fn admit_counts(self, name: &Node, findings: &mut Findings) {
        self.check_generated_names(name, findings);
        self.check_coordinator(findings);
    }

    fn check_generated_names(self, name: &Node, findings: &mut Findings) {
        if !Syntax::ServiceName.accepts(self.name) {
            return check_name_of_set(self.name, name, findings);
        }
        let mut longest = String::new();
        for job in self.jobs() {
            let mut made = self.job_name(job.name(), i64::from(job.replicas()) - 1).to_string();
            if let Some(completions) = job.spec().completions()
                && job.is_indexed()
            {
                made += &format!("-{}{POD_SUFFIX}", i64::from(completions) - 1);
            }
            if !job.name().bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
                let message = format!("the name `{}` cannot be part of a host name", excerpt(job.name()));
                findings.report(&INVALID_ROLE, job, message, "use lower-case letters, digits and dashes");
            }
            longest = std::cmp::max_by_key(longest, made, String::len);
        }
        // The job's name is also the default subdomain, so the coordinator's address may hold it twice.
        let in_address = if self.spec()["network"]["subdomain"].is_empty() { 2 } else { 1 };
        let address = self.coordinator_address().map(|address| (String::from(address), in_address));
        let claims = self.claim_templates().map(|template| (self.claim_name(template).into(), 1));
        let names = address.into_iter().chain(claims).chain([(longest, 1)]);
        let cuts = names.map(|(made, times)| (made.len().saturating_sub(LABEL_LENGTH).div_ceil(times), made));
        if let Some((cut @ 1.., made)) = cuts.max_by_key(|(cut, _)| *cut) {
            let message = format!(
                "the name `{made}` has {} characters, over the limit of {LABEL_LENGTH}, so the JobSet is refused",
                made.len()
            );
            let help = format!("cut {} from the job's name", words::count(cut, "character"));
            findings.report(&INVALID_JOB_NAME, name, message, help);
        }
    }

    fn check_dependencies(self, findings: &mut Findings) {
        let mut earlier = BTreeSet::new();
        for job in self.jobs() {
            for name in job.dependencies().iter().map(|dependency| &dependency["name"]) {
                // The webhook lets a later job name itself, which is a pitfall.
                if earlier.contains(name.str()) || name.str() == job.name() && !earlier.is_empty() {
                    continue;
                }
                let message = format!("`{}` can depend only on a job that is listed before it", excerpt(job.name()));
                let help = match words::closest(name.str(), earlier.iter().copied()) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => format!("put `{}` above it", excerpt(name.str())),
                };
                findings.report(&INVALID_DEPENDENCY, name, message, help).fix(respell(name, earlier.iter().copied()));
            }
            earlier.insert(job.name());
        }
        if let Some((order, dependency)) = self.in_order().zip(self.jobs().find_map(|job| job.0.get("dependsOn"))) {
            findings
                .report(
                    &CONFLICTING_FIELDS,
                    order,
                    "`InOrder` and `dependsOn` exclude each other",
                    "remove `startupPolicy`",
                )
                .related(dependency, "the other");
        }
    }

    fn check_coordinator(self, findings: &mut Findings) {
        let coordinator = &self.spec()["coordinator"];
        let Some(job) = coordinator["replicatedJob"].as_str().and_then(|name| self.job(name)) else { return };
        let (Some(completions), true) = (job.spec().completions(), job.is_indexed()) else {
            let message = format!("the coordinator needs `{}` to be Indexed and to have `completions`", job.name());
            findings.report(&INVALID_VALUE, coordinator, message, "set `completions` in its Job template");
            return;
        };
        for (field, count, noun) in [("jobIndex", job.replicas(), "Job"), ("podIndex", completions, "Pod")] {
            let index = coordinator[field].as_int().unwrap_or(0);
            if !(0..count.into()).contains(&index) {
                let message =
                    format!("`{}` has {}, so none has the index {index}", job.name(), words::count(count, noun));
                let at = coordinator[field].span().or(coordinator.span());
                findings.report(&INVALID_VALUE, at, message, "count from 0");
            }
        }
    }

    fn check_claims(self, findings: &mut Findings) {
        let mut seen = BTreeMap::new();
        for template in self.claim_templates() {
            let (name, namespace) = (&template["metadata"]["name"], &template["metadata"]["namespace"]);
            if name.is_empty() {
                findings.report(&MISSING_FIELD, template, "this claim template has no name", "add `metadata.name`");
                continue;
            }
            check_syntax("the claim's name", name, Syntax::DnsSubdomain, findings);
            if !namespace.is_empty() {
                findings.report(&INVALID_VALUE, namespace, "a claim template cannot have a namespace", "remove it");
            }
            let volume = self.jobs().find_map(|job| job.pod_spec()["volumes"].named(name.str()));
            if let Some(other) = seen.insert(name.str(), name).or(volume.map(|volume| &volume["name"])) {
                let message = format!("a volume or another claim template is also called `{}`", excerpt(name.str()));
                let help = "rename or remove one; a Job that mounts a template gets its volume from the controller";
                findings.report(&DUPLICATE_ITEM, name, message, help).related(other, "the other");
            } else if !self.jobs().any(|job| job.mounts(name.str())) {
                let message = format!("no container mounts the claim `{}`", excerpt(name.str()));
                findings.report(&INVALID_VALUE, name, message, "add it to a container's `volumeMounts`, or remove it");
            }
        }
    }
}

fn check_name_of_set(completed: &str, written: &Node, findings: &mut Findings) {
    let fault = Syntax::ServiceName.fault(completed).unwrap_or_default();
    let message = format!("the job name `{}` {fault}", excerpt(written.str()));
    findings.report(&INVALID_JOB_NAME, written, message, Syntax::ServiceName.fix());
}

fn check_failure_policy(policy: &Node, findings: &mut Findings) {
    let actions = policy["rules"].items().iter().map(|rule| &rule["action"]);
    for choice in actions.chain([&policy["restartStrategy"]]) {
        let (gate, instead) = match choice.str() {
            "InPlaceRestart" => ("InPlaceRestart", "Recreate"),
            "RestartJob" => ("RestartJob", "RestartJobSet"),
            "RestartJobAndIgnoreMaxRestarts" => ("RestartJob", "RestartJobSetAndIgnoreMaxRestarts"),
            _ => continue,
        };
        let message = format!("`{}` needs the feature gate {gate}, which is off by default", choice.str());
        findings.report(&INVALID_VALUE, choice, message, format!("use `{instead}`"));
    }
    let mut seen = BTreeMap::new();
    for rule in policy["rules"].items() {
        if let Some(name) = rule["name"].non_empty() {
            if !is_rule_name(name.str()) {
                let message = format!("a failure rule cannot be called `{}`", excerpt(name.str()));
                let help = format!("use up to {LONGEST_RULE_NAME} letters, digits and `_`, starting with a letter");
                findings.report(&INVALID_VALUE, name, message, help);
            } else if let Some(first) = seen.insert(name.str(), name) {
                let message = format!("two failure rules are called `{}`", name.str());
                findings.report(&DUPLICATE_ITEM, name, message, "rename one").related(first, "the first");
            }
        }
        for reason in rule["onJobFailureReasons"].items().iter().filter(|it| !FAILURE_REASONS.contains(&it.str())) {
            let message = format!("a Job never fails for the reason `{}`", excerpt(reason.str()));
            findings
                .report(&INVALID_VALUE, reason, message, words::suggest(reason.str(), FAILURE_REASONS))
                .fix(respell(reason, FAILURE_REASONS));
        }
    }
}

fn is_rule_name(name: &str) -> bool {
    name.len() <= LONGEST_RULE_NAME
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.ends_with([',', ':'])
        && name.chars().all(|any| any.is_ascii_alphanumeric() || matches!(any, '_' | ',' | ':'))
}
