//! JobSets that are accepted, and then end too early or never.

use std::collections::BTreeSet;

use super::objects::{BY_NODE_SELECTOR, EXCLUSIVE_TOPOLOGY};
use super::{JobSet, ReplicatedJob};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::config::Emit;
use crate::job::{Job, OperatorOnlyFeature};
use crate::kinds::training::pitfalls::JOB_NEVER_FINISHES;
use crate::kinds::{CANNOT_EXPAND, DEPENDS_ON_DEADLOCK};
use crate::yaml::edit;
use crate::yaml::{Node, list};

rules! {
    /// A JobSet's `successPolicy` is met before a job that waits for another has started.
    ///
    /// `Any` with no targets is met by the first Job to finish. The set is then Completed, and whatever depends on
    /// that Job is never created. Name the last job in `targetReplicatedJobs`.
    SUCCEEDS_TOO_EARLY = "succeeds-too-early", Pitfall, Error;
}

impl JobSet<'_> {
    pub fn check(self, job: &Job, findings: &mut Findings) {
        if let Some(ordering) = self.ordering()
            && job.emit == Some(Emit::Pods)
        {
            let message = "with no JobSet controller every Job would start at once, and this order would be lost";
            findings.report(&CANNOT_EXPAND, ordering, message, "remove `muster/emit: pods` from the job");
        }
        if findings.has_invalid() {
            return;
        }
        let endless = job.roles.iter().filter(|role| role.never_exits && role.pods() > 0);
        let endless: BTreeSet<_> = endless.map(|role| role.name.as_str()).collect();
        if findings.passes(|findings| self.check_dependencies_are_met(&endless, findings)) {
            self.check_ends_late_enough(findings);
            self.check_ends(&endless, findings);
        }
    }

    fn check_dependencies_are_met(self, endless: &BTreeSet<&str>, findings: &mut Findings) {
        for job in self.jobs() {
            for dependency in job.dependencies() {
                let (name, status) = (&dependency["name"], &dependency["status"]);
                if name.str() == job.name() {
                    let message = format!("`{}` waits for itself, so it is never created", job.name());
                    findings.report(&DEPENDS_ON_DEADLOCK, name, message, "name an earlier job");
                } else if status.str() == "Complete" && endless.contains(name.str()) {
                    let message = format!("`{}` never exits, so `{}` is never created", name.str(), job.name());
                    findings.report(&DEPENDS_ON_DEADLOCK, status, message, "use `status: Ready`");
                }
            }
        }
    }

    /// The names of the jobs whose end counts towards success, and whether any one of them is enough.
    fn success_targets(&self) -> (BTreeSet<&str>, bool) {
        let policy = &self.spec()["successPolicy"];
        let targets = match policy["targetReplicatedJobs"].items() {
            [] => self.jobs().map(ReplicatedJob::name).collect(),
            named => named.iter().map(Node::str).collect(),
        };
        (targets, policy["operator"].str() == "Any")
    }

    fn check_ends_late_enough(self, findings: &mut Findings) {
        let (targets, any_is_enough) = self.success_targets();
        for job in self.jobs() {
            let awaited = job.awaits_end_of().map(|dependency| dependency["name"].str());
            let awaited: Vec<_> = awaited.filter(|name| targets.contains(name)).collect();
            if !awaited.is_empty() && (any_is_enough || awaited.len() == targets.len()) {
                let message = format!(
                    "this `successPolicy` is met when `{}` finishes, so `{}` is never created",
                    awaited[0],
                    job.name()
                );
                let last = self.jobs().last().unwrap_or(job).name();
                findings
                    .report(
                        &SUCCEEDS_TOO_EARLY,
                        &self.spec()["successPolicy"],
                        message,
                        format!("set `targetReplicatedJobs: [{last}]`"),
                    )
                    .related(&job.0["dependsOn"], "waits for it")
                    .fix(
                        edit::set(&self.spec()["successPolicy"], &["targetReplicatedJobs"], list![last])
                            .guess(format!("wait for `{last}`")),
                    );
                return;
            }
        }
    }

    /// A set in which nothing exits is taken for a server or a sandbox.
    fn check_ends(self, endless: &BTreeSet<&str>, findings: &mut Findings) {
        let (targets, any_is_enough) = self.success_targets();
        let earlier = self.earlier_stages();
        let ending =
            self.jobs().map(ReplicatedJob::name).filter(|name| !endless.contains(name) && !earlier.contains(name));
        let ending: Vec<_> = ending.collect();
        let Some(stuck) = targets.intersection(endless).next().and_then(|name| self.job(name)) else { return };
        if ending.is_empty() || any_is_enough && !targets.is_subset(endless) {
            return;
        }
        let message = format!(
            "`{}` never exits and must finish for the job to succeed, so it keeps its resources after {} has ended",
            stuck.name(),
            words::one_of(&ending)
        );
        let help = format!("set `successPolicy: {{operator: All, targetReplicatedJobs: [{}]}}`", ending.join(", "));
        findings.report(&JOB_NEVER_FINISHES, stuck, message, help).related(&self.spec()["successPolicy"], "the policy");
    }

    pub fn operator_only_features(self) -> Vec<OperatorOnlyFeature> {
        let spec = self.spec();
        let success = self.success_targets().1.then(|| {
            let loss = "nothing stops the other Jobs when the first one has finished";
            OperatorOnlyFeature::new(&spec["successPolicy"], loss, "remove the job from Git when it has finished")
        });
        let failure = spec["failurePolicy"].non_empty().map(|policy| {
            let loss = "nothing restarts or stops the whole set when one Job fails";
            OperatorOnlyFeature::new(policy, loss, "rerun with `muster/run`")
        });
        let annotations = self.jobs().map(ReplicatedJob::template).chain([self.root]).map(Node::annotations);
        let by_webhook = annotations.filter(|annotations| !annotations[BY_NODE_SELECTOR].exists());
        let exclusive = by_webhook.filter_map(|annotations| annotations.get(EXCLUSIVE_TOPOLOGY)).map(|topology| {
            let loss = "only JobSet's webhook gives each Job a domain of its own";
            OperatorOnlyFeature::new(topology, loss, "use Pod affinity")
        });
        let time_to_live = spec.get("ttlSecondsAfterFinished").map(OperatorOnlyFeature::time_to_live);
        [success, failure, time_to_live].into_iter().flatten().chain(exclusive).collect()
    }
}
