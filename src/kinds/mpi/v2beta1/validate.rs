//! What mpi-operator refuses. It has no webhook, so such a job is stored and nothing ever runs.

use super::MpiOperator;
use crate::base::diagnostic::Findings;
use crate::base::words;
use crate::job::Job;
use crate::k8s::names::{LABEL_LENGTH, Syntax};
use crate::k8s::schema::INVALID_VALUE;
use crate::kinds::mpi::roles::{LAUNCHER, WORKER, worker_count, worker_name, written_worker_count};
use crate::kinds::{INVALID_JOB_NAME, INVALID_REPLICAS, check_job_name, respell};
use crate::yaml::{At, Node};

impl MpiOperator {
    pub(super) fn validate(&self, root: &Node, findings: &mut Findings) {
        check_job_name(root, Syntax::ServiceName, findings);
        let policy = &self.run_policy;
        let limits = ["ttlSecondsAfterFinished", "activeDeadlineSeconds", "backoffLimit"]
            .map(|field| (field, &root["spec"]["runPolicy"][field]));
        for (field, number) in limits.into_iter().chain([("slotsPerWorker", &root["spec"]["slotsPerWorker"])]) {
            if number.as_int().is_some_and(i64::is_negative) {
                let message = format!("`{field}` cannot be negative, so the operator starts nothing");
                findings.report(&INVALID_VALUE, number, message, "use 0 or more, or leave it out");
            }
        }
        require_choice("cleanPodPolicy", policy.clean_pod_policy.as_ref(), &["Running", "All", "None"], findings);
        for spec in [LAUNCHER, WORKER].into_iter().filter_map(|role| self.specs.get(role)) {
            let written = spec.restart_policy.as_ref().filter(|policy| !policy.is_empty());
            require_choice("restartPolicy", written, &["Never", "OnFailure"], findings);
        }
    }

    pub(super) fn validate_counts(&self, job: &Job, findings: &mut Findings) {
        let written = written_worker_count(job);
        // A negative count was reported when it was read.
        let reported = written.as_int().is_some_and(i64::is_negative);
        if let Some(workers) = job.role(WORKER).filter(|workers| workers.replicas == 0 && !reported) {
            let (message, help) = if written.exists() {
                ("the operator refuses a role with zero replicas", "use at least 1, or leave the role out")
            } else {
                ("`replicas` defaults to 0 for a Worker, which the operator refuses", "add `replicas`")
            };
            findings.report(&INVALID_REPLICAS, job.count_span(workers), message, help);
        }
        // The workers of a job that runs are judged as Pods. The operator checks the name of one that does not.
        let longest = worker_name(job, worker_count(job).saturating_sub(1));
        if longest.len() > LABEL_LENGTH && job.is_dormant() && Syntax::ServiceName.accepts(&job.name) {
            findings.report(
                &INVALID_JOB_NAME,
                job.document.headline().span,
                format!("the host name `{longest}` has {} characters, over the limit of {LABEL_LENGTH}", longest.len()),
                format!("shorten the job's name by {}", words::count(longest.len() - LABEL_LENGTH, "character")),
            );
        }
        self.check_countable(job, findings);
    }
}

fn require_choice(field: &str, written: Option<&At<String>>, allowed: &[&str], findings: &mut Findings) {
    if let Some(written) = written.filter(|written| !allowed.contains(&written.as_str())) {
        let message = format!("`{field}` cannot be `{}`, so the operator starts nothing", words::excerpt(written));
        findings
            .report(&INVALID_VALUE, written, message, words::suggest(written, allowed.iter().copied()))
            .fix(respell(written, allowed.iter().copied()));
    }
}
