//! Pod Security, admission policies, the rules of CRDs, and the webhooks of the queueing systems.

mod differential;
mod grammar;
mod live;
mod policies;
mod queues;

use serde_json::{Value, json};

fn namespace(name: &str, labels: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } })
}

fn admission_object(kind: &str, name: &str, mut spec: Value, fields: Value) -> Value {
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// It is on new Pods, unless `fields` of its `spec` say otherwise.
fn policy(name: &str, fields: Value) -> Value {
    let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] });
    admission_object(
        "ValidatingAdmissionPolicy",
        name,
        json!({ "matchConstraints": { "resourceRules": [rule] } }),
        fields,
    )
}

/// It denies, unless `fields` of its `spec` say otherwise.
fn binding(name: &str, fields: Value) -> Value {
    admission_object(
        "ValidatingAdmissionPolicyBinding",
        name,
        json!({ "policyName": name, "validationActions": ["Deny"] }),
        fields,
    )
}
