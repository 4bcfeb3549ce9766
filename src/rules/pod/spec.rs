//! The remaining fields of a Pod, and those that admission fills in from a class.

use super::metadata::INVALID_METADATA;
use crate::base::diagnostic::rules;
use crate::base::words::excerpt;
use crate::cluster::{Inventory, Resource};
use crate::k8s::names::Syntax::{DnsSubdomain, QualifiedName};
use crate::k8s::resources::Resources;
use crate::rules::constraint::Constraint::{Beside, Between, Fields, IfSet, Is, OneOf, Unique, With};
use crate::rules::constraint::{MAX_INT32, RuleTable};
use crate::rules::validator::Validator;
use crate::yaml::Node;

rules! {
    /// A setting of the Pod as a whole is one that the API server refuses.
    ///
    /// This covers the restart policy, the deadline, gates and the names of classes and accounts. `priority`,
    /// `preemptionPolicy` and `overhead` come from a PriorityClass or a RuntimeClass, and a Pod may not differ from it.
    pub INVALID_POD_SPEC = "invalid-pod-spec", Invalid, Error;
}

pub const TABLE: RuleTable = (
    &INVALID_POD_SPEC,
    &[
        ("restartPolicy", OneOf(&["", "Always", "OnFailure", "Never"])),
        ("activeDeadlineSeconds", Between(1, MAX_INT32)),
        ("serviceAccountName", IfSet(DnsSubdomain)),
        ("serviceAccount", With(old_account_field)),
        ("nodeName", IfSet(DnsSubdomain)),
        ("priorityClassName", IfSet(DnsSubdomain)),
        ("runtimeClassName", Is(DnsSubdomain)),
        ("preemptionPolicy", OneOf(&["PreemptLowerPriority", "Never"])),
        ("readinessGates", Fields(&[("conditionType", Is(QualifiedName))])),
        ("schedulingGates", Fields(&[("name", Is(QualifiedName))])),
        ("schedulingGates", Unique("name")),
        ("schedulingGates", Beside(gated_node)),
    ],
);

/// The annotations that the API server reads.
pub const ANNOTATIONS: RuleTable = (
    &INVALID_METADATA,
    &[(
        "metadata",
        Fields(&[(
            "annotations",
            Fields(&[
                ("controller.kubernetes.io/pod-deletion-cost", With(deletion_cost)),
                ("kubernetes.io/config.mirror", With(mirror)),
                ("scheduler.alpha.kubernetes.io/tolerations", With(old_tolerations)),
            ]),
        )]),
    )],
);

fn old_account_field(validator: &mut Validator, name: &Node) {
    if validator.spec()["serviceAccountName"].is_empty() {
        validator.enforce("serviceAccount", name, IfSet(DnsSubdomain));
    }
}

fn gated_node(validator: &mut Validator, spec: &Node) {
    validator.exclusive(spec, |key, value| matches!(key, "nodeName" | "schedulingGates") && !value.is_empty());
}

fn deletion_cost(validator: &mut Validator, cost: &Node) {
    let text = cost.str();
    if text.parse::<i32>().is_err() || text.starts_with(['+', '0']) && text != "0" {
        validator.refuse(cost, "the deletion cost is not a plain 32-bit number", "use a number such as \"100\"");
    }
}

fn mirror(validator: &mut Validator, mark: &Node) {
    if validator.spec()["nodeName"].is_empty() || crate::k8s::pod::has_claims(validator.spec()) {
        validator.refuse(mark.key_span(), "this annotation is for the static Pods of a node", "remove it");
    }
}

fn old_tolerations(validator: &mut Validator, json: &Node) {
    type Tolerations = Option<Vec<serde_json::Map<String, serde_json::Value>>>;
    match serde_json::from_str::<Tolerations>(json.non_empty().map_or("[]", Node::str)) {
        Ok(tolerations) => {
            for fields in tolerations.iter().flatten() {
                let scalar =
                    |value: &serde_json::Value| value.as_i64().map_or_else(|| value.as_str().into(), Node::from);
                let entries = fields.iter().map(|(key, value)| (key, scalar(value).located(json)));
                validator.fields(
                    "tolerations",
                    &Node::from_entries(entries).located(json),
                    super::placement::TOLERATION,
                );
            }
        }
        Err(_) => {
            validator.refuse(json, "this annotation is not a JSON list of maps", "use the Pod's `tolerations` instead")
        }
    }
}

/// Reports what the admission plugins for classes refuse. A class that is not known here may say anything.
pub fn check_classes(validator: &mut Validator, inventory: &Inventory) {
    let (spec, validator) = (validator.spec(), &mut validator.under(&INVALID_POD_SPEC));
    // A Pod that names no class is held against an empty one.
    let unnamed = Node::NULL;
    if spec["priority"].exists() || spec["preemptionPolicy"].exists() {
        let name = spec["priorityClassName"].non_empty().map(Node::str).or(inventory.default_priority_class());
        if let Some(class) =
            name.map_or(Some(&unnamed), |name| inventory.find(Resource::PRIORITY_CLASS, "", name).found())
        {
            priority(validator, class);
        }
    }
    let class = match spec.get("runtimeClassName") {
        Some(name) => inventory.find(Resource::RUNTIME_CLASS, "", name.str()).found(),
        None => spec["overhead"].exists().then_some(&unnamed),
    };
    if let Some(class) = class {
        runtime(validator, class);
    }
}

fn priority(validator: &mut Validator, class: &Node) {
    let defaults = [Node::from(0), Node::from("PreemptLowerPriority")];
    for ((key, class_key), default) in
        [("priority", "value"), ("preemptionPolicy", "preemptionPolicy")].iter().zip(&defaults)
    {
        if let Some(own) = validator.spec().get(key).filter(|&own| own != class[*class_key].or(default)) {
            let help = "remove it, and name a class that has it in `priorityClassName`";
            validator.refuse(own, format!("`{key}` differs from what the Pod's PriorityClass gives it"), help);
        }
    }
}

fn runtime(validator: &mut Validator, class: &Node) {
    let spec = validator.spec();
    if let Some(own) = spec["overhead"].non_empty()
        && Resources::read(own) != Resources::read(&class["overhead"]["podFixed"])
    {
        validator.refuse(own, "`overhead` differs from what the Pod's RuntimeClass gives it", "remove it");
    }
    for (key, value) in class["scheduling"]["nodeSelector"].entries() {
        if let Some(own) = spec["nodeSelector"].get(key).filter(|&own| own != value) {
            let message = format!("the RuntimeClass `{}` selects `{key}: {}`", class.name(), excerpt(value.str()));
            validator.refuse(own, message, "remove this entry, or use another class");
        }
    }
}
