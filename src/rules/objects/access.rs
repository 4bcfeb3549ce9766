//! Roles and their bindings.

use crate::k8s::names::Syntax::{DnsSubdomain, PathSegment};
use crate::rules::constraint::Constraint::{Fields, IfSet, Needs, OneOf, Required, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::metadata::LABEL_SELECTOR;
use crate::rules::validator::Validator;
use crate::yaml::Node;

const GROUP: &str = "rbac.authorization.k8s.io";

pub const ROLE: Table = &[
    ("rules", Fields(&[("verbs", Required), (WHOLE, With(targets))])),
    (
        "aggregationRule",
        Fields(&[("clusterRoleSelectors", Required), ("clusterRoleSelectors", Fields(LABEL_SELECTOR))]),
    ),
];

pub const BINDING: Table = &[
    ("roleRef", Fields(&[("apiGroup", OneOf(&["", GROUP])), ("kind", With(role_kind)), ("name", Needs(PathSegment))])),
    (
        "subjects",
        Fields(&[("kind", OneOf(&["ServiceAccount", "User", "Group"])), ("name", Required), (WHOLE, With(subject))]),
    ),
];

fn is_cluster_wide(validator: &Validator) -> bool {
    validator.object.kind().starts_with("Cluster")
}

fn targets(validator: &mut Validator, rule: &Node) {
    let Some(urls) = rule["nonResourceURLs"].non_empty() else {
        if rule["apiGroups"].is_empty() {
            let help = "add `apiGroups: [\"\"]` for core resources such as Pods, or name their group";
            validator.refuse(rule, "this rule has no `apiGroups`", help);
        }
        return validator.fields("rules", rule, &[("resources", Required)]);
    };
    if !is_cluster_wide(validator) {
        validator.refuse(urls, "only a ClusterRole can have `nonResourceURLs`", "move this rule to a ClusterRole");
    } else if ["apiGroups", "resources", "resourceNames"].iter().any(|&key| !rule[key].is_empty()) {
        validator.refuse(urls, "this rule has both resources and `nonResourceURLs`", "split it into two rules");
    }
}

fn role_kind(validator: &mut Validator, kind: &Node) {
    let kinds: &[&str] = if is_cluster_wide(validator) { &["ClusterRole"] } else { &["Role", "ClusterRole"] };
    validator.enforce("kind", kind, OneOf(kinds));
}

fn subject(validator: &mut Validator, subject: &Node) {
    if subject["kind"].str() != "ServiceAccount" {
        return validator.fields("subjects", subject, &[("apiGroup", OneOf(&["", GROUP]))]);
    }
    validator.fields("subjects", subject, &[("name", IfSet(DnsSubdomain))]);
    if let Some(group) = subject["apiGroup"].non_empty() {
        validator.refuse_field(group, "a ServiceAccount has no `apiGroup`");
    }
    if is_cluster_wide(validator) {
        validator.fields("subjects", subject, &[("namespace", Required)]);
    }
}
