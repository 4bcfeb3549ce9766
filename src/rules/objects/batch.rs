//! Batch Jobs, apart from their Pods.

use super::names::{INVALID_NAME, NAME_TOO_LONG};
use super::workloads::selects_own_pods;
use crate::base::words::{self, excerpt};
use crate::k8s::batch::is_indexed;
use crate::k8s::names::Syntax::QualifiedName;
use crate::k8s::names::{LABEL_LENGTH, is_domain_prefixed_path};
use crate::k8s::pod::all_containers;
use crate::rules::constraint::Constraint::{AtMostItems, Between, Fields, Needs, OneOf, Required, With};
use crate::rules::constraint::{NOT_NEGATIVE, Table, WHOLE};
use crate::rules::pod::metadata::LABEL_SELECTOR;
use crate::rules::validator::Validator;
use crate::yaml::{Node, edit};

const MOST_INDEXES: i64 = 100_000;
const MOST_RULES: usize = 20;

const EXIT_CODES: Table = &[("operator", OneOf(&["In", "NotIn"])), ("values", Required), ("values", AtMostItems(255))];

const FAILURE_RULE: Table = &[
    ("action", OneOf(&["FailJob", "FailIndex", "Ignore", "Count"])),
    ("onExitCodes", Fields(EXIT_CODES)),
    ("onExitCodes", With(exit_codes)),
    ("onPodConditions", AtMostItems(MOST_RULES)),
    (
        "onPodConditions",
        Fields(&[("type", Needs(QualifiedName)), ("status", OneOf(&["", "True", "False", "Unknown"]))]),
    ),
];

/// These hold for a Job and for a CronJob's template of one.
pub const SPEC: Table = &[
    ("parallelism", NOT_NEGATIVE),
    ("completions", NOT_NEGATIVE),
    ("backoffLimit", NOT_NEGATIVE),
    ("backoffLimitPerIndex", NOT_NEGATIVE),
    ("maxFailedIndexes", Between(0, MOST_INDEXES)),
    ("activeDeadlineSeconds", NOT_NEGATIVE),
    ("ttlSecondsAfterFinished", NOT_NEGATIVE),
    ("completionMode", OneOf(&["NonIndexed", "Indexed"])),
    ("podReplacementPolicy", OneOf(&["TerminatingOrFailed", "Failed"])),
    ("managedBy", With(manager)),
    ("podFailurePolicy", Fields(&[("rules", AtMostItems(MOST_RULES)), ("rules", Fields(FAILURE_RULE))])),
    ("successPolicy", Fields(&[("rules", Required), ("rules", AtMostItems(MOST_RULES))])),
    (WHOLE, With(indexes)),
    (WHOLE, With(failure_policy)),
    (WHOLE, With(success_policy)),
];

pub const JOB: Table =
    &[(WHOLE, Fields(SPEC)), ("selector", Fields(LABEL_SELECTOR)), (WHOLE, With(selector)), (WHOLE, With(host_names))];

/// A Job with neither count gets 1 for both, and a template of a Job gets no default.
fn completions(validator: &Validator, spec: &Node) -> Option<i64> {
    let is_defaulted = validator.object.kind() == "Job" && !spec["parallelism"].exists();
    spec["completions"].as_int().or(is_defaulted.then_some(1))
}

fn manager(validator: &mut Validator, name: &Node) {
    if !is_domain_prefixed_path(name.str()) {
        let help = "use a domain and a path of up to 63 characters, as in `kueue.x-k8s.io/multikueue`";
        validator.refuse(name, format!("`{}` is not the name of a controller", excerpt(name.str())), help);
    }
}

fn indexes(validator: &mut Validator, spec: &Node) {
    let (per_index, most_failed) = (&spec["backoffLimitPerIndex"], &spec["maxFailedIndexes"]);
    if !is_indexed(spec) {
        for key in
            ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"].into_iter().filter(|&key| spec[key].exists())
        {
            let help = "add `completionMode: Indexed`, or remove it";
            validator.refuse(spec[key].key_span(), format!("`{key}` is only for an Indexed Job"), help);
        }
        return;
    }
    validator.enforce("parallelism", &spec["parallelism"], Between(0, MOST_INDEXES));
    let Some(completions) = completions(validator, spec) else {
        let count = spec["parallelism"].as_int().unwrap_or(1);
        let order = format!("add `completions: {count}`");
        let fix = edit::set(spec, &["completions"], count).guess(&order);
        validator.refusal(&spec["completionMode"], "an Indexed Job has no `completions`", order).fix(fix);
        return;
    };
    if most_failed.exists() && !per_index.exists() {
        validator.refuse(most_failed, "`maxFailedIndexes` is set without `backoffLimitPerIndex`", "add that");
    }
    validator.enforce("maxFailedIndexes", most_failed, Between(0, completions));
    if completions > MOST_INDEXES && per_index.exists() {
        const BOUNDS: Table = &[
            ("maxFailedIndexes", Required),
            ("maxFailedIndexes", Between(0, 10_000)),
            ("parallelism", Between(0, 10_000)),
        ];
        validator.fields("spec", spec, BOUNDS);
    }
}

fn exit_codes(validator: &mut Validator, requirement: &Node) {
    let codes = requirement["values"].items();
    if let Some(zero) = codes.iter().find(|code| code.as_int() == Some(0) && requirement["operator"].str() == "In") {
        validator.refuse(zero, "the exit code 0 is not a failure", "remove it");
    }
    if let Some([_, late]) = codes.array_windows().find(|[first, second]| first.as_int() >= second.as_int()) {
        validator.refuse(late, "the exit codes are not in rising order", "sort them, and list each once");
    }
}

fn failure_policy(validator: &mut Validator, spec: &Node) {
    let Some(policy) = spec.get("podFailurePolicy") else { return };
    let pod = &spec["template"]["spec"];
    if pod["restartPolicy"].str() == "OnFailure" {
        let (restarts, order) = (&pod["restartPolicy"], "use `restartPolicy: Never`");
        let refusal = validator.refusal(restarts, "`OnFailure` cannot go with a `podFailurePolicy`", order);
        refusal.related(policy, "the policy").fix(edit::replace(restarts, "Never").guess(order));
    }
    if spec["podReplacementPolicy"].str() == "TerminatingOrFailed" {
        let message = "`TerminatingOrFailed` cannot go with a `podFailurePolicy`";
        validator.refuse(&spec["podReplacementPolicy"], message, "use `Failed`");
    }
    for rule in policy["rules"].items().iter().take(MOST_RULES) {
        if rule["onExitCodes"].exists() != rule["onPodConditions"].is_empty() {
            validator.refuse(
                rule,
                "a rule needs exactly one of `onExitCodes` and `onPodConditions`",
                "set one of them",
            );
        }
        if rule["action"].str() == "FailIndex" && !spec["backoffLimitPerIndex"].exists() {
            validator.refuse(&rule["action"], "`FailIndex` needs `backoffLimitPerIndex`", "add that, or use `FailJob`");
        }
        let names: Vec<_> = all_containers(pod).map(|container| container["name"].str()).collect();
        if let Some(name) = rule["onExitCodes"].get("containerName").filter(|name| !names.contains(&name.str())) {
            let message = format!("the Pod has no container `{}`", excerpt(name.str()));
            validator.refuse(name, message, words::suggest(name.str(), names));
        }
    }
}

fn success_policy(validator: &mut Validator, spec: &Node) {
    if !is_indexed(spec) {
        return;
    }
    let Some(completions) = completions(validator, spec) else { return };
    for rule in spec["successPolicy"]["rules"].items() {
        let listed = &rule["succeededIndexes"];
        let Some(candidates) = listed.as_str().map_or(Some(completions), |text| count_indexes(text, completions))
        else {
            let help = format!("list indexes below {completions} in rising order, as in `0,2-3`");
            validator.refuse(listed, format!("`{}` is not a list of this Job's indexes", excerpt(listed.str())), help);
            continue;
        };
        validator.enforce("succeededCount", &rule["succeededCount"], Between(0, candidates));
        if rule.is_empty() {
            validator.refuse(rule, "this rule is empty", "add `succeededIndexes` or `succeededCount`");
        }
    }
}

/// How many indexes a list such as `0,2-3` names, unless it is unsound.
fn count_indexes(text: &str, completions: i64) -> Option<i64> {
    if text.is_empty() {
        return Some(0);
    }
    let (mut count, mut next) = (0, 0);
    for interval in text.split(',') {
        let (first, last) = match interval.split_once('-') {
            Some((first, last)) => first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first < last)?,
            None => interval.parse::<i64>().ok().map(|only| (only, only))?,
        };
        if first < next || last >= completions {
            return None;
        }
        (count, next) = (count + last - first + 1, last + 1);
    }
    Some(count)
}

fn selector(validator: &mut Validator, spec: &Node) {
    if spec["manualSelector"].is_true() {
        if !spec["selector"].exists() {
            validator.missing("spec", spec, "selector");
        }
        return selects_own_pods(validator, spec);
    }
    let job_name = validator.object.name();
    let is_own_name = |key: &str, value: &Node| is_controller_label(key, "job-name") && value.str() == job_name;
    for (key, value) in spec["template"].labels().entries() {
        if is_controller_label(key, "controller-uid")
            || is_controller_label(key, "job-name") && !is_own_name(key, value)
        {
            let message = format!("Kubernetes sets the label `{key}` on a Job's Pods itself");
            validator.refusal(value, message, "remove it").fix(edit::remove(value).guess("remove the label"));
        }
    }
    let selector = &spec["selector"];
    let is_positive = |expression: &Node| matches!(expression["operator"].str(), "In" | "Exists");
    let wants_other_label = |own: &Node| is_positive(own) && !is_controller_label(own["key"].str(), "job-name");
    if selector["matchLabels"].entries().iter().any(|(key, value)| !is_own_name(key, value))
        || selector["matchExpressions"].items().iter().any(wants_other_label)
    {
        validator.refuse_field(selector, "Kubernetes makes a Job's `selector` itself");
    }
}

fn is_controller_label(key: &str, name: &str) -> bool {
    key.strip_prefix("batch.kubernetes.io/").unwrap_or(key) == name
}

/// The host name of an Indexed Job's Pod is the Job's name and the index.
fn host_names(validator: &mut Validator, spec: &Node) {
    let Some(count) = completions(validator, spec).filter(|&count| count > 0 && is_indexed(spec)) else { return };
    let name = &validator.object["metadata"]["name"];
    let last = format!("{}-{}", name.str(), count - 1);
    if last.len() > LABEL_LENGTH {
        let message = format!("the host name `{}` has {} characters, over the limit of 63", excerpt(&last), last.len());
        let help = format!("cut {} from the job's name", words::count(last.len() - LABEL_LENGTH, "character"));
        validator.under(&NAME_TOO_LONG).refuse(name, message, help);
    } else if last.contains('.') {
        let message = "the name of an Indexed Job starts its Pods' host names, which may have no dot";
        validator.under(&INVALID_NAME).refuse(name, message, "use a dash");
    }
}
