//! What the webhook refuses in a LeaderWorkerSet, and what it accepts that is a mistake.

use super::{LeaderWorkerSet, SUBGROUP_TOPOLOGY};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words::excerpt;
use crate::job::Role;
use crate::job::command::launch::Argv;
use crate::job::command::{Script, refers_to};
use crate::k8s::names::Syntax;
use crate::k8s::pod::PodSpec;
use crate::k8s::schema::{INVALID_VALUE, MISSING_FIELD};
use crate::kinds::{INVALID_REPLICAS, check_job_name};
use crate::yaml::{Node, edit};

rules! {
    /// The Pods of a LeaderWorkerSet's group form one server, and do not restart together.
    ///
    /// With `restartPolicy: None`, a Pod that restarts waits for peers that still hold the old connection, so the group
    /// never serves again. The default, `RecreateGroupOnPodRestart`, replaces the whole group.
    GROUP_RESTARTS_IN_PART = "group-restarts-in-part", Pitfall, Warning;

    /// The operator drops a field when it makes its objects.
    ///
    /// A LeaderWorkerSet copies only the access modes, the class, the volume mode and the size of a claim template. A
    /// claim that should be a clone or a restored snapshot comes up empty.
    FIELD_DROPPED = "field-dropped", Pitfall, Warning;
}

impl LeaderWorkerSet<'_> {
    pub(super) fn admit(self, roles: &[Role], findings: &mut Findings) {
        check_job_name(self.root, Syntax::ServiceName, findings);
        if let Some(size) = self.group()["size"].as_int().filter(|size| *size < 1) {
            let help = "use at least 1, since the leader counts";
            findings.report(&INVALID_REPLICAS, &self.group()["size"], format!("a group cannot have {size} Pods"), help);
        }
        for role in roles.iter().filter(|role| role.pods_per_replica > 0) {
            check_for_stateful_set(&role.template["spec"], findings);
        }
        self.admit_rollout(findings);
        self.admit_subgroups(findings);
        let volumes = [self.leader_template(), self.worker_template()].map(|it| PodSpec::of(it).volumes().items());
        let ephemeral = volumes.into_iter().flatten().map(|volume| &volume["ephemeral"]["volumeClaimTemplate"]);
        for claim in self.claim_templates().iter().chain(ephemeral) {
            for key in ["dataSource", "dataSourceRef"] {
                if let Some(source) = claim["spec"].get(key).filter(|source| !source["apiGroup"].exists()) {
                    let message = format!("the webhook gives this `{key}` a null `apiGroup`, which the schema refuses");
                    findings.report(&MISSING_FIELD, source, message, "write `apiGroup: \"\"`");
                }
            }
        }
    }

    fn admit_rollout(self, findings: &mut Findings) {
        let (rollout, groups) = (self.rollout(), i64::from(self.groups()));
        if let Some(partition) = rollout["partition"].as_int().filter(|partition| *partition < 0) {
            let message = format!("`partition` cannot be {partition}");
            findings.report(&INVALID_VALUE, &rollout["partition"], message, "use at least 0");
        }
        // A percentage of surge is rounded up, and one of unavailable groups down.
        let [unavailable, surge] = [("maxUnavailable", 1, 0), ("maxSurge", 0, 99)].map(|(key, default, rounding)| {
            let Some(value) = rollout.get(key) else { return Some(default) };
            let digits = value.str().strip_suffix('%').filter(|digits| digits.bytes().all(|it| it.is_ascii_digit()));
            let percent = digits.and_then(|digits| digits.parse::<i64>().ok()).filter(|percent| *percent <= 100);
            let count = value.as_int().filter(|count| *count >= 0).or(percent.map(|it| (it * groups + rounding) / 100));
            if count.is_none() {
                let message = format!("`{key}` cannot be `{}`", excerpt(&value.scalar_text().unwrap_or_default()));
                findings.report(
                    &INVALID_VALUE,
                    value,
                    message,
                    "use a number with no quotes, or a percentage up to `100%`",
                );
            }
            count
        });
        if (unavailable, surge) == (Some(0), Some(0)) && groups > 0 {
            let message = "`maxUnavailable` comes to no group, and so does `maxSurge`, so no update could start";
            findings.report(&INVALID_VALUE, &rollout["maxUnavailable"], message, "set one of them to at least 1");
        }
    }

    fn admit_subgroups(self, findings: &mut Findings) {
        let Some(policy) = self.group().get("subGroupPolicy") else {
            if let Some(topology) = self.root.annotations().get(SUBGROUP_TOPOLOGY) {
                let help = "add `subGroupPolicy.subGroupSize`, or remove the annotation";
                findings.report(&MISSING_FIELD, topology, "this annotation needs a `subGroupPolicy`", help);
            }
            return;
        };
        let (written, size) = (&policy["subGroupSize"], self.size());
        let Some(part) = self.subgroup_size() else {
            let message = "a `subGroupPolicy` needs a `subGroupSize` of at least 1";
            findings.report(&INVALID_VALUE, written.or(policy), message, "set it, or remove the policy");
            return;
        };
        let workers = size.saturating_sub(1);
        let fault = if part > size {
            format!("is more than the group's {size}")
        } else if self.excludes_leader() && !workers.is_multiple_of(part) {
            format!("does not divide the {workers} Pods that `LeaderExcluded` leaves")
        } else if !size.is_multiple_of(part) && !workers.is_multiple_of(part) {
            format!("divides neither the group's {size} Pods nor its {workers} workers")
        } else {
            return;
        };
        findings.report(&INVALID_VALUE, written, format!("a subgroup of {part} {fault}"), "change it, or `size`");
    }

    pub(super) fn check_pitfalls(self, findings: &mut Findings) {
        for claim in self.claim_templates() {
            for key in ["dataSource", "dataSourceRef", "selector", "volumeName"] {
                if let Some(value) = claim["spec"].get(key) {
                    let message = format!("the controller drops `{key}`, so each Pod gets a new and empty volume");
                    findings.report(&FIELD_DROPPED, value, message, "use an `ephemeral` volume in the Pod template");
                }
            }
        }
        let policy = &self.group()["restartPolicy"];
        if matches!(policy.str(), "None" | "Default") && self.size() > 1 && joins_leader(self.worker_template()) {
            let message =
                "the group is one server, and with this `restartPolicy` a Pod that restarts cannot join it again";
            let help = "use `RecreateGroupOnPodRestart`";
            let fix = edit::replace(policy, "RecreateGroupOnPodRestart").guess(help);
            findings.report(&GROUP_RESTARTS_IN_PART, policy, message, help).fix(fix);
        }
    }
}

/// The API server refuses these only when the controller makes its StatefulSets.
fn check_for_stateful_set(spec: &Node, findings: &mut Findings) {
    let policy = spec["restartPolicy"].non_empty().filter(|policy| policy.str() != "Always");
    for (key, value) in [("restartPolicy", policy), ("activeDeadlineSeconds", spec.get("activeDeadlineSeconds"))] {
        if let Some(value) = value {
            let written = excerpt(&value.scalar_text().unwrap_or_default());
            let message = format!("these Pods belong to a StatefulSet, so they cannot have `{key}: {written}`");
            findings.report(&INVALID_VALUE, value, message, "remove it").fix(edit::remove(value).guess("remove it"));
        }
    }
}

/// Whether the Pod runs a part of an inference server whose first part is the leader.
fn joins_leader(template: &Node) -> bool {
    PodSpec::of(template).containers().any(|container| {
        refers_to(container.0, "LWS_LEADER_ADDRESS")
            && Script::alone(container).commands.iter().any(|command| Argv(&command.words).server().is_some())
    })
}
