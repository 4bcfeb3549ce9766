//! KAI Scheduler's objects.

use super::QueueKind;
use super::kueue::LEVELS;
use super::shapes::*;
use crate::base::words::excerpt;
use crate::k8s::duration::nanoseconds;
use crate::k8s::names::Syntax::{DnsLabel, QualifiedName};
use crate::rules::constraint::Constraint::{AtMostOne, Fields, Is, Unique, With};
use crate::rules::constraint::{Constraint, Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const GROUP: &str = "scheduling.run.ai";

pub static KINDS: &[QueueKind] = &[
    QueueKind { group: GROUP, kind: "Queue", versions: &["v2"], shape: queue, rules: &[("spec", Fields(QUEUE))] },
    QueueKind {
        group: GROUP,
        kind: "PodGroup",
        versions: &["v2alpha2"],
        shape: pod_group,
        rules: &[("spec", Fields(POD_GROUP))],
    },
    QueueKind {
        group: "kai.scheduler",
        kind: "Topology",
        versions: &["v1alpha1"],
        shape: topology,
        rules: &[("spec", Fields(TOPOLOGY))],
    },
];

const QUEUE: Table = &[("preemptMinRuntime", With(duration)), ("reclaimMinRuntime", With(duration))];
const ONE_MINIMUM: Constraint = AtMostOne(&["minMember", "minSubGroup"]);
const POD_GROUP: Table = &[
    (WHOLE, ONE_MINIMUM),
    ("preemptionDelay", With(duration)),
    ("stalenessGracePeriod", With(duration)),
    ("subGroups", Unique("name")),
    ("subGroups", Fields(&[("name", Is(DnsLabel)), (WHOLE, ONE_MINIMUM)])),
    (WHOLE, With(sub_groups)),
];
const TOPOLOGY: Table =
    &[(WHOLE, Fields(LEVELS)), ("levels", Fields(&[("alias", Is(QualifiedName))])), (WHOLE, With(aliases))];

fn queue(_: &str) -> Node {
    let share = || object! { "limit" => number(), "overQuotaWeight" => number(), "quota" => number() };
    let spec = object! {
        "displayName" => text(),
        "parentQueue" => text(),
        "preemptMinRuntime" => text(),
        "priority" => integer(),
        "reclaimMinRuntime" => text(),
        // It is the webhook that demands this.
        "resources!" => object! { "cpu" => share(), "gpu" => share(), "memory" => share() },
    };
    object! { "spec!" => spec }
}

fn pod_group(_: &str) -> Node {
    let constraint =
        || object! { "preferredTopologyLevel" => text(), "requiredTopologyLevel" => text(), "topology" => text() };
    let sub_group = object! {
        "name!" => text(),
        "parent" => text(),
        "minMember" => at_least(0),
        "minSubGroup" => at_least(0),
        "topologyConstraint" => constraint(),
    };
    let spec = object! {
        "markUnschedulable" => flag(),
        "minMember" => at_least(0),
        "minSubGroup" => at_least(0),
        "preemptibility" => one_of(&["preemptible", "non-preemptible"]),
        "preemptionDelay" => text(),
        "priorityClassName" => text(),
        "queue" => text(),
        "schedulingBackoff" => integer(),
        "stalenessGracePeriod" => text(),
        "subGroups" => list_of(sub_group),
        "topologyConstraint" => constraint(),
    };
    object! { "spec" => spec }
}

fn topology(_: &str) -> Node {
    object! { "spec!" => object! { "levels!" => sized_list(object! { "nodeLabel!" => text(), "alias" => text() }, 1, 16) } }
}

fn duration(validator: &mut Validator, written: &Node) {
    if nanoseconds(written.str()).is_none() {
        validator.refuse(
            written,
            format!("`{}` is not a duration", excerpt(written.str())),
            "write it as in `90s` or `1h30m`",
        );
    }
}

fn sub_groups(validator: &mut Validator, spec: &Node) {
    let all = &spec["subGroups"];
    for group in all.items() {
        let parent_of = |group: &&Node| all.named(group["parent"].as_str()?);
        let has_children = all.items().iter().any(|other| other["parent"] == group["name"]);
        let (wanted, unwanted) = if has_children { ("minSubGroup", "minMember") } else { ("minMember", "minSubGroup") };
        if group["parent"].exists() && parent_of(&group).is_none() {
            validator.refuse(&group["parent"], "there is no such subgroup", "name one of `subGroups`");
        } else if std::iter::successors(Some(group), parent_of).nth(all.items().len()).is_some() {
            return validator.refuse(&group["parent"], "the subgroups form a cycle", "choose another parent");
        } else if group[unwanted].exists() && !group[wanted].exists() {
            let kind = if has_children { "with" } else { "with no" };
            validator.refuse(
                &group[unwanted],
                format!("a subgroup {kind} children has `{unwanted}`"),
                format!("use `{wanted}`"),
            );
        } else if !has_children && !group[wanted].exists() {
            validator.missing("subGroups", group, wanted);
        }
    }
}

fn aliases(validator: &mut Validator, spec: &Node) {
    let levels = spec["levels"].items();
    for (at, alias) in levels.iter().map(|level| &level["alias"]).enumerate().filter(|(_, alias)| alias.exists()) {
        if levels.iter().any(|level| level["nodeLabel"] == *alias)
            || levels[..at].iter().any(|level| level["alias"] == *alias)
        {
            validator.refuse(
                alias,
                format!("`{}` already names a level", excerpt(alias.str())),
                "choose another alias",
            );
        }
    }
}
