//! Namespaces, and the classes that Pods and claims name.

use crate::base::words::excerpt;
use crate::k8s::names::Syntax::{DnsLabel, QualifiedName};
use crate::rules::constraint::Constraint::{Between, Fields, Is, Needs, OneOf, Required, Unique, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::{metadata, placement, resources};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const HIGHEST_USER_PRIORITY: i64 = 1_000_000_000;

pub const NAMESPACE: Table = &[("finalizers", Is(QualifiedName)), (WHOLE, With(metadata::finalizers))];

pub const PRIORITY: Table = &[("preemptionPolicy", OneOf(&["PreemptLowerPriority", "Never"])), (WHOLE, With(priority))];

pub const RUNTIME: Table = &[
    ("handler", Needs(DnsLabel)),
    ("overhead", Fields(&[("podFixed", With(overhead))])),
    ("scheduling", Fields(&[("nodeSelector", With(metadata::labels)), ("tolerations", Fields(placement::TOLERATION))])),
];

const TOPOLOGY_TERM: Table = &[
    ("matchLabelExpressions", Unique("key")),
    ("matchLabelExpressions", Fields(&[("key", Is(QualifiedName)), ("values", Required)])),
];

pub const STORAGE: Table = &[
    ("provisioner", Required),
    ("provisioner", With(provisioner)),
    ("reclaimPolicy", OneOf(&["", "Delete", "Retain"])),
    ("volumeBindingMode", OneOf(&["Immediate", "WaitForFirstConsumer"])),
    ("allowedTopologies", Fields(TOPOLOGY_TERM)),
];

fn priority(validator: &mut Validator, class: &Node) {
    let own_value = match class.name() {
        "system-cluster-critical" => 2 * HIGHEST_USER_PRIORITY,
        "system-node-critical" => 2 * HIGHEST_USER_PRIORITY + 1000,
        name if name.starts_with("system-") => {
            let message = format!("the name `{}` starts with the reserved `system-`", excerpt(name));
            return validator.refuse(&class["metadata"]["name"], message, "choose another name");
        }
        _ => return validator.enforce("value", &class["value"], Between(i32::MIN.into(), HIGHEST_USER_PRIORITY)),
    };
    if class["value"].as_int() != Some(own_value) || class["globalDefault"].is_true() {
        validator.refuse(
            &class["value"],
            "this class is Kubernetes' own, and cannot be changed",
            "choose another name",
        );
    }
}

fn overhead(validator: &mut Validator, amounts: &Node) {
    for (name, amount) in amounts.entries() {
        resources::resource_name(validator, name, amount);
        resources::sound_amount(validator, name, amount);
    }
}

fn provisioner(validator: &mut Validator, name: &Node) {
    validator.text("provisioner", &name.str().to_lowercase(), name, QualifiedName);
}
