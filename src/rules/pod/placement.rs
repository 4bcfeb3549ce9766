//! Node selectors, affinity, tolerations and topology spread.

use super::metadata::{LABEL_SELECTOR, labels, operands};
use crate::base::diagnostic::rules;
use crate::base::words::excerpt;
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain, LabelValue, QualifiedName};
use crate::k8s::pod::REQUIRED;
use crate::rules::constraint::Constraint::{
    self, AtMostItems, Beside, Between, Fields, IfSet, Is, Needs, OneOf, Required, With,
};
use crate::rules::constraint::{POSITIVE, RuleTable, Table, WHOLE};
use crate::rules::validator::{ValidationMode, Validator};
use crate::yaml::{Node, edit};

rules! {
    /// A node selector or an affinity term is one that the API server refuses.
    ///
    /// Keys and values follow the syntax of labels. `In` and `NotIn` need values and `Exists` takes none, a weight is
    /// from 1 to 100, and a term about other Pods needs a `topologyKey`.
    INVALID_AFFINITY = "invalid-affinity", Invalid, Error;

    /// A toleration is one that the API server refuses.
    ///
    /// The operator is `Equal`, or `Exists` with no value. Only `Exists` may go without a key, and only the effect
    /// `NoExecute` may have `tolerationSeconds`.
    INVALID_TOLERATION = "invalid-toleration", Invalid, Error;

    /// A topology spread constraint is one that the API server refuses.
    ///
    /// `maxSkew` is at least 1, and `whenUnsatisfiable` is `DoNotSchedule` or `ScheduleAnyway`. Only the first of
    /// these may have `minDomains`.
    INVALID_TOPOLOGY_SPREAD = "invalid-topology-spread", Invalid, Error;
}

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const WEIGHT: Constraint = Between(1, 100);

const NODE_TERM: Constraint = Fields(&[
    (
        "matchExpressions",
        Fields(&[
            ("key", Is(QualifiedName)),
            ("operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])),
            (WHOLE, With(operands)),
        ]),
    ),
    (
        "matchFields",
        Fields(&[
            ("key", OneOf(&["metadata.name"])),
            ("operator", OneOf(&["In", "NotIn"])),
            ("values", Needs(DnsSubdomain)),
            ("values", AtMostItems(1)),
        ]),
    ),
]);

/// Only a required term has its values checked.
const REQUIRED_NODE_TERM: Table = &[(WHOLE, NODE_TERM), ("matchExpressions", Fields(&[("values", Is(LabelValue))]))];

pub const NODE_SELECTOR: Table = &[("nodeSelectorTerms", Required), ("nodeSelectorTerms", Fields(REQUIRED_NODE_TERM))];

const NODE_AFFINITY: Table =
    &[(REQUIRED, Fields(NODE_SELECTOR)), (PREFERRED, Fields(&[("weight", WEIGHT), ("preference", NODE_TERM)]))];

const POD_TERM: Constraint = Fields(&[
    ("topologyKey", Needs(QualifiedName)),
    ("labelSelector", Fields(LABEL_SELECTOR)),
    ("namespaceSelector", Fields(LABEL_SELECTOR)),
    ("namespaces", Is(DnsLabel)),
    (WHOLE, With(label_keys)),
]);

const POD_AFFINITY: Constraint =
    Fields(&[(REQUIRED, POD_TERM), (PREFERRED, Fields(&[("weight", WEIGHT), ("podAffinityTerm", POD_TERM)]))]);

pub const AFFINITY: RuleTable = (
    &INVALID_AFFINITY,
    &[
        ("nodeSelector", With(labels)),
        (
            "affinity",
            Fields(&[
                ("nodeAffinity", Fields(NODE_AFFINITY)),
                ("podAffinity", POD_AFFINITY),
                ("podAntiAffinity", POD_AFFINITY),
            ]),
        ),
    ],
);

pub const TOLERATION: Table = &[
    ("key", IfSet(QualifiedName)),
    ("operator", OneOf(&["", "Equal", "Exists"])),
    ("effect", OneOf(&["", "NoSchedule", "PreferNoSchedule", "NoExecute"])),
    (WHOLE, With(toleration)),
    ("value", Is(LabelValue)),
];

pub const TOLERATIONS: RuleTable = (&INVALID_TOLERATION, &[("tolerations", Fields(TOLERATION))]);

const NODE_POLICY: Constraint = OneOf(&["Honor", "Ignore"]);

const CONSTRAINT: Table = &[
    ("maxSkew", POSITIVE),
    ("topologyKey", Required),
    ("whenUnsatisfiable", OneOf(&["DoNotSchedule", "ScheduleAnyway"])),
    ("minDomains", POSITIVE),
    ("nodeAffinityPolicy", NODE_POLICY),
    ("nodeTaintsPolicy", NODE_POLICY),
    ("labelSelector", Fields(LABEL_SELECTOR)),
    (WHOLE, With(label_keys)),
    (WHOLE, With(min_domains)),
];

pub const SPREAD: RuleTable = (
    &INVALID_TOPOLOGY_SPREAD,
    &[("topologySpreadConstraints", Fields(CONSTRAINT)), ("topologySpreadConstraints", Beside(distinct_spreads))],
);

fn distinct_spreads(validator: &mut Validator, spec: &Node) {
    let all = spec["topologySpreadConstraints"].items().iter();
    let keys = all.map(|own| ((own["topologyKey"].str(), own["whenUnsatisfiable"].str()), &own["topologyKey"]));
    validator.repeats(keys, |(key, action)| format!("two constraints spread by `{}` with `{action}`", excerpt(key)));
}

fn toleration(validator: &mut Validator, toleration: &Node) {
    let matches_any_value = toleration["operator"].str() == "Exists";
    if let Some(value) = toleration["value"].non_empty()
        && matches_any_value
    {
        let fix = edit::replace(&toleration["operator"], "Equal").guess("tolerate only this value");
        let help = "remove it, or use `operator: Equal`";
        validator.refusal(value, "a toleration with `Exists` cannot have a value", help).fix(fix);
    } else if toleration["key"].is_empty() && !matches_any_value {
        validator.refuse(
            toleration,
            "this toleration has no `key`",
            "add one, or use `operator: Exists` to match every taint",
        );
    }
    if let Some(seconds) = toleration.get("tolerationSeconds")
        && toleration["effect"].str() != "NoExecute"
    {
        validator.refuse_field(seconds, "`tolerationSeconds` is only for `effect: NoExecute`");
    }
}

fn min_domains(validator: &mut Validator, constraint: &Node) {
    if let Some(least) = constraint.get("minDomains")
        && constraint["whenUnsatisfiable"].str() == "ScheduleAnyway"
    {
        validator.refuse_field(least, "`minDomains` is only for `DoNotSchedule`");
    }
}

fn label_keys(validator: &mut Validator, term: &Node) {
    let (selector, matched, mismatched) = (&term["labelSelector"], &term["matchLabelKeys"], &term["mismatchLabelKeys"]);
    for key in matched.items().iter().chain(mismatched.items()) {
        validator.text("label key", key.str(), key, QualifiedName);
        if !selector.exists() {
            validator.refuse(
                key,
                "label keys are given with no `labelSelector` to add them to",
                "add `labelSelector: {}`",
            );
        }
    }
    for key in matched.items() {
        let times = |list: &Node| list.items().iter().filter(|item| item["key"].or(item) == key).count();
        let selected = usize::from(selector["matchLabels"][key.str()].exists()) + times(&selector["matchExpressions"]);
        // The server adds the Pod's own label to the selector, and then refuses a key that is there twice.
        // A webhook refuses a spread constraint whose selector names the key at all.
        let added = match validator.mode {
            ValidationMode::Webhook => usize::from(term["maxSkew"].exists()),
            _ if validator.object.labels()[key.str()].exists() => times(matched),
            _ => 0,
        };
        if selected + added > 1 || times(mismatched) > 0 {
            let message =
                format!("the label `{}` is both in `matchLabelKeys` and elsewhere in the term", excerpt(key.str()));
            validator.refuse(key, message, "name it in one place");
        }
    }
}
