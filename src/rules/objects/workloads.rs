//! Deployments, StatefulSets, DaemonSets and disruption budgets, apart from their Pods.

use crate::base::words::excerpt;
use crate::cluster::selector;
use crate::k8s::names::Syntax::DnsLabel;
use crate::rules::constraint::Constraint::{self, AtMostOne, Fields, IfSet, OneOf, Required, With};
use crate::rules::constraint::{NOT_NEGATIVE, Table, WHOLE};
use crate::rules::pod::metadata::{LABEL_SELECTOR, METADATA};
use crate::rules::pod::storage_claim;
use crate::rules::validator::Validator;
use crate::yaml::Node;

const SHARE: Constraint = With(count_or_share);
const RETENTION: Constraint = OneOf(&["", "Retain", "Delete"]);
const NODE_BY_NODE: Constraint = OneOf(&["", "RollingUpdate", "OnDelete"]);
const DEFAULT_PROGRESS_SECONDS: i64 = 600;

pub const REPLICATED: Table = &[
    ("replicas", NOT_NEGATIVE),
    ("minReadySeconds", NOT_NEGATIVE),
    ("selector", Required),
    ("selector", Fields(LABEL_SELECTOR)),
    ("selector", With(selects_something)),
    ("template", Required),
    ("template", Fields(&[("spec", Required)])),
    (WHOLE, With(selects_own_pods)),
];

pub const DEPLOYMENT: Table = &[
    (WHOLE, Fields(REPLICATED)),
    ("revisionHistoryLimit", NOT_NEGATIVE),
    (WHOLE, With(progress_deadline)),
    (
        "strategy",
        Fields(&[
            ("type", OneOf(&["", "RollingUpdate", "Recreate"])),
            (WHOLE, With(only_if_rolling)),
            (
                "rollingUpdate",
                Fields(&[("maxUnavailable", SHARE), ("maxSurge", With(surge)), (WHOLE, With(makes_progress))]),
            ),
        ]),
    ),
];

const CLAIM_TEMPLATE: Table =
    &[("metadata", Fields(METADATA)), ("spec", Required), ("spec", Fields(storage_claim::SPEC))];

pub const STATEFUL_SET: Table = &[
    (WHOLE, Fields(REPLICATED)),
    ("serviceName", IfSet(DnsLabel)),
    ("podManagementPolicy", OneOf(&["", "OrderedReady", "Parallel"])),
    ("ordinals", Fields(&[("start", NOT_NEGATIVE)])),
    ("persistentVolumeClaimRetentionPolicy", Fields(&[("whenDeleted", RETENTION), ("whenScaled", RETENTION)])),
    ("volumeClaimTemplates", Fields(CLAIM_TEMPLATE)),
    (
        "updateStrategy",
        Fields(&[
            ("type", NODE_BY_NODE),
            (WHOLE, With(only_if_rolling)),
            ("rollingUpdate", Fields(&[("partition", NOT_NEGATIVE), ("maxUnavailable", SHARE)])),
        ]),
    ),
];

pub const DAEMON_SET: Table = &[
    (WHOLE, Fields(REPLICATED)),
    ("revisionHistoryLimit", NOT_NEGATIVE),
    ("updateStrategy", Fields(&[("type", NODE_BY_NODE), (WHOLE, With(surges_or_stops))])),
];

pub const DISRUPTION_BUDGET: Table = &[
    (WHOLE, AtMostOne(&["minAvailable", "maxUnavailable"])),
    ("minAvailable", SHARE),
    ("maxUnavailable", SHARE),
    ("selector", Fields(LABEL_SELECTOR)),
    ("unhealthyPodEvictionPolicy", OneOf(&["IfHealthyBudget", "AlwaysAllow"])),
];

fn selects_something(validator: &mut Validator, selector: &Node) {
    if selector.entries().iter().all(|(_, terms)| terms.is_empty()) {
        validator.refuse(selector, "the selector is empty", "list the labels of the Pod template under `matchLabels`");
    }
}

pub fn selects_own_pods(validator: &mut Validator, spec: &Node) {
    let labels = spec["template"].labels();
    for (key, wanted) in spec["selector"]["matchLabels"].entries() {
        let label = &labels[key.as_str()];
        if label == wanted {
            continue;
        }
        let value = excerpt(wanted.str());
        if validator.is_generated() && !wanted.is_written() {
            let message = format!("the label `{key}` is not the `{value}` that the operator selects");
            validator.refuse(label, message, "remove it");
        } else {
            let message = format!("the Pod template lacks the label `{}: {value}` of the selector", excerpt(key));
            validator.refuse_beside(wanted, message, "give both the same label", (label, "the template's"));
        }
    }
    for expression in spec["selector"]["matchExpressions"].items() {
        if !selector::holds(expression, labels[expression["key"].str()].as_str()) {
            let message = "the labels of the Pod template do not match this expression";
            validator.refuse(&expression["operator"], message, "change the labels or the expression");
        }
    }
}

fn progress_deadline(validator: &mut Validator, spec: &Node) {
    let (deadline, ready) = (&spec["progressDeadlineSeconds"], &spec["minReadySeconds"]);
    let seconds = deadline.as_int().unwrap_or(DEFAULT_PROGRESS_SECONDS);
    if seconds <= ready.as_int().unwrap_or(0) {
        let message = format!("`progressDeadlineSeconds` is {seconds}, which is not over `minReadySeconds`");
        validator.refuse(deadline.or(ready), message, "raise `progressDeadlineSeconds`");
    }
}

fn only_if_rolling(validator: &mut Validator, strategy: &Node) {
    if let (name @ ("Recreate" | "OnDelete"), Some(rolling)) = (strategy["type"].str(), strategy.get("rollingUpdate")) {
        validator.refuse_field(rolling, format!("`rollingUpdate` cannot go with `type: {name}`"));
    }
}

fn makes_progress(validator: &mut Validator, rolling: &Node) {
    if is_zero(&rolling["maxUnavailable"]) && is_zero(&rolling["maxSurge"]) {
        validator.refuse(&rolling["maxUnavailable"], "`maxUnavailable` and `maxSurge` are both 0", "raise one of them");
    }
}

/// `maxUnavailable` is 1 and `maxSurge` is 0 unless they are set.
fn surges_or_stops(validator: &mut Validator, strategy: &Node) {
    if strategy["type"].str() == "OnDelete" {
        return;
    }
    let Some(rolling) = strategy.get("rollingUpdate") else { return };
    validator.fields("rollingUpdate", rolling, &[("maxUnavailable", SHARE), ("maxSurge", SHARE)]);
    let surges = rolling["maxSurge"].exists() && !is_zero(&rolling["maxSurge"]);
    if surges != is_zero(&rolling["maxUnavailable"]) {
        let help = "set `maxUnavailable: 0` with a `maxSurge`, or `maxUnavailable` alone";
        validator.refuse(rolling, "exactly one of `maxUnavailable` and `maxSurge` must be over 0", help);
    }
}

fn percent(amount: &Node) -> Option<u64> {
    amount.str().strip_suffix('%').filter(|digits| !digits.starts_with('+'))?.parse().ok()
}

fn is_zero(amount: &Node) -> bool {
    amount.as_int() == Some(0) || percent(amount) == Some(0)
}

fn surge(validator: &mut Validator, amount: &Node) {
    if percent(amount).is_none() {
        count_or_share(validator, amount);
    }
}

fn count_or_share(validator: &mut Validator, amount: &Node) {
    if percent(amount).is_none_or(|share| share > 100) && amount.as_int().is_none_or(|count| count < 0) {
        validator.refuse(amount, "this is neither a count nor a share", "use a number with no quotes, or up to `100%`");
    }
}
