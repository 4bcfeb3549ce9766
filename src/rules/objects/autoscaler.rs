//! HorizontalPodAutoscalers, whose bounds and metrics come straight from the job.

use crate::k8s::names::Syntax::{DnsLabel, PathSegment};
use crate::k8s::quantity::Quantity;
use crate::rules::constraint::Constraint::{
    self, AtMostOne, Between, ExactlyOne, Fields, Needs, OneOf, Required, With,
};
use crate::rules::constraint::{NOT_NEGATIVE, POSITIVE, Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const TYPES: [&str; 5] = ["Resource", "ContainerResource", "Pods", "Object", "External"];
const SOURCES: [&str; 5] = ["resource", "containerResource", "pods", "object", "external"];
const NAMED: Constraint = Fields(&[("name", Needs(PathSegment))]);

const TARGET: Constraint = Fields(&[
    ("type", OneOf(&["Utilization", "Value", "AverageValue"])),
    ("value", With(positive_amount)),
    ("averageValue", With(positive_amount)),
    ("averageUtilization", POSITIVE),
]);

const OF_RESOURCE: Constraint =
    Fields(&[("name", Required), ("target", TARGET), ("target", ExactlyOne(&["averageUtilization", "averageValue"]))]);
const OF_METRIC: Constraint = Fields(&[("metric", NAMED), ("target", TARGET)]);

const METRIC: Table = &[
    ("type", OneOf(&TYPES)),
    (WHOLE, With(has_source)),
    (WHOLE, AtMostOne(&SOURCES)),
    ("resource", OF_RESOURCE),
    ("containerResource", Fields(&[(WHOLE, OF_RESOURCE), ("container", Needs(DnsLabel))])),
    ("pods", Fields(&[(WHOLE, OF_METRIC), ("target", Fields(&[("averageValue", Required)]))])),
    ("object", Fields(&[(WHOLE, OF_METRIC), ("describedObject", NAMED), ("target", With(has_value))])),
    ("external", Fields(&[(WHOLE, OF_METRIC), ("target", ExactlyOne(&["value", "averageValue"]))])),
];

const SCALING: Constraint = Fields(&[
    ("stabilizationWindowSeconds", Between(0, 3600)),
    ("selectPolicy", OneOf(&["Max", "Min", "Disabled"])),
    (
        "policies",
        Fields(&[("type", OneOf(&["Pods", "Percent"])), ("value", POSITIVE), ("periodSeconds", Between(1, 1800))]),
    ),
]);

pub const SPEC: Table = &[
    ("scaleTargetRef", Fields(&[("kind", Needs(PathSegment)), (WHOLE, NAMED), (WHOLE, With(target_group))])),
    ("targetCPUUtilizationPercentage", POSITIVE),
    ("minReplicas", With(least_replicas)),
    ("maxReplicas", POSITIVE),
    (WHOLE, With(ordered_bounds)),
    ("metrics", Fields(METRIC)),
    ("behavior", Fields(&[("scaleUp", SCALING), ("scaleDown", SCALING)])),
];

fn target_group(validator: &mut Validator, target: &Node) {
    if target.group().is_empty() && target.kind() != "ReplicationController" {
        let help = "give the target's `apiVersion`, such as `apps/v1`";
        validator.refuse(target["apiVersion"].or(target), "the target has no API group", help);
    }
}

/// From Kubernetes 1.37, a metric that needs no running Pod can scale a workload up from none.
fn least_replicas(validator: &mut Validator, least: &Node) {
    let needs_no_pod = |metric: &Node| matches!(metric["type"].str(), "Object" | "External");
    let may_be_zero = validator.is_since(37) && validator.spec()["metrics"].items().iter().any(needs_no_pod);
    validator.enforce("minReplicas", least, if may_be_zero { NOT_NEGATIVE } else { POSITIVE });
}

fn ordered_bounds(validator: &mut Validator, spec: &Node) {
    let (least, most) = (&spec["minReplicas"], &spec["maxReplicas"]);
    if least.as_int().zip(most.as_int()).is_some_and(|(least, most)| least > most) {
        validator.refuse_beside(most, "`maxReplicas` is below `minReplicas`", "raise it", (least, "the minimum"));
    }
}

fn has_source(validator: &mut Validator, metric: &Node) {
    let own = TYPES.iter().zip(SOURCES).find(|(name, _)| metric["type"].str() == **name);
    if let Some((_, source)) = own.filter(|(_, source)| !metric[*source].exists()) {
        validator.missing("metrics", metric, source);
    }
}

fn has_value(validator: &mut Validator, target: &Node) {
    if !target["averageValue"].exists() && !target["value"].exists() {
        validator.missing("target", target, "value");
    }
}

fn positive_amount(validator: &mut Validator, amount: &Node) {
    if amount.as_quantity().is_some_and(|amount| amount <= Quantity::ZERO) {
        validator.refuse(amount, "the target is not positive", "use more than 0");
    }
}
