//! ValidatingAdmissionPolicies with their bindings and params, and what they make of a request.

mod expressions;
mod matching;
mod params;
mod request;

use std::collections::HashMap;
use std::sync::OnceLock;

pub use expressions::{PolicyExpression, PolicyExpressions};
pub use params::{CAPTURED_PARAMS, names};
pub use request::{AdmissionRequest, Operation};

use super::{Inventory, Resource};
use crate::base::source::{Located, Span};
use crate::k8s::cel::{CelEnvironment, Evaluator, Halt};
use crate::yaml::Node;

/// A policy that some binding names.
pub struct BoundPolicy {
    object: Node,
    bindings: Vec<Node>,
    /// The objects of the repo that are of its `paramKind`.
    written_params: Vec<Node>,
    /// The same with their defaults. Those may take a CRD, which the inventory does not have.
    defaulted_params: OnceLock<Vec<Node>>,
    /// They are compiled when a request first matches.
    expressions: OnceLock<PolicyExpressions>,
}

/// What a policy has to say against a request.
pub struct Objection<'a> {
    pub policy: &'a str,
    pub effect: Effect,
    pub cause: String,
    /// The value of the object that decided, if one did.
    pub value: Option<&'a Node>,
    /// The part of the policy or the binding that it comes from.
    pub source: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Deny,
    Warn,
    /// muster cannot tell whether it objects.
    Unknown,
}

/// One policy under one of its bindings.
struct PolicyRun<'a, 'o> {
    policy: &'a BoundPolicy,
    binding: &'a Node,
    /// Whether the object or the params are a Secret, so that no text that is computed from them may be shown.
    is_confidential: bool,
    objections: &'o mut Vec<Objection<'a>>,
}

impl BoundPolicy {
    /// The inventory's `repo` must hold the objects of all the cluster's targets.
    pub(super) fn all(inventory: &Inventory) -> Vec<Self> {
        let mut bindings = HashMap::<_, Vec<_>>::new();
        for binding in inventory.list(Resource::ADMISSION_POLICY_BINDING, "") {
            bindings.entry(binding["spec"]["policyName"].str()).or_default().push(binding.clone());
        }
        let bound = |object: &Node| {
            let (bindings, kind) = (bindings.remove(object.name())?, &object["spec"]["paramKind"]);
            let candidates = if kind.exists() { &inventory.repo[..] } else { &[] };
            let roots = candidates.iter().map(|document| &document.root);
            let written_params = roots.filter(|own| params::is_of_kind(own, kind)).cloned().collect();
            Some(Self {
                object: object.clone(),
                bindings,
                written_params,
                defaulted_params: OnceLock::new(),
                expressions: OnceLock::new(),
            })
        };
        inventory.list(Resource::ADMISSION_POLICY, "").filter_map(bound).collect()
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    /// Whether any of its rules names the resource, which spares the making of a request that none would match.
    pub fn may_match(&self, group: &str, plural: &str) -> bool {
        let rules = self.object["spec"]["matchConstraints"]["resourceRules"].items();
        rules.iter().any(|rule| matching::names_resource(rule, group, plural))
    }

    /// `with_defaults` gives an object of the repo as the server would hold it.
    pub fn judge<'a>(
        &'a self,
        request: &'a AdmissionRequest,
        environment: &CelEnvironment,
        with_defaults: impl Fn(&Node) -> Node,
        objections: &mut Vec<Objection<'a>>,
    ) {
        let spec = &self.object["spec"];
        let Some(matched) = matching::of(&spec["matchConstraints"], request) else { return };
        let is_confidential = [request.object, &spec["paramKind"]].iter().any(|own| own.kind() == "Secret");
        let written = self.defaulted_params.get_or_init(|| self.written_params.iter().map(with_defaults).collect());
        for binding in &self.bindings {
            let Some(narrowed) = matching::of(&binding["spec"]["matchResources"], request) else { continue };
            let expressions = self.expressions.get_or_init(|| PolicyExpressions::compile(spec, environment));
            let (first, mut run) = (objections.len(), PolicyRun { policy: self, binding, is_confidential, objections });
            for params in params::of(self, written, binding, request) {
                match params {
                    Ok(params) => {
                        run.evaluate(expressions, request, expressions.evaluator(request, matched.version, params))
                    }
                    Err(halt) => run.fail(halt, Some(Effect::Deny), None, &binding["spec"]["paramRef"]),
                }
            }
            let doubt = if matched.needs_namespace_labels || narrowed.needs_namespace_labels {
                format!("it selects by the labels of the Namespace `{}`, which are unknown", request.namespace)
            } else if matched.needs_generated_label || narrowed.needs_generated_label {
                "it selects by a label whose value only the cluster knows".into()
            } else {
                continue;
            };
            for objection in &mut objections[first..] {
                (objection.effect, objection.cause) = (Effect::Unknown, doubt.clone());
            }
        }
    }
}

impl<'a> PolicyRun<'a, '_> {
    fn evaluate(
        &mut self,
        expressions: &'a PolicyExpressions,
        request: &'a AdmissionRequest,
        mut evaluator: Evaluator<'a>,
    ) {
        let (first, actions) = (self.objections.len(), self.binding["spec"]["validationActions"].items());
        let has = |action: &str| actions.iter().any(|own| own.str() == action);
        let effect = has("Deny").then_some(Effect::Deny).or(has("Warn").then_some(Effect::Warn));
        // One false condition outweighs the failure of another.
        let (mut failure, mut doubt) = (None, None);
        for condition in &expressions.conditions {
            match condition.holds(&mut evaluator) {
                Ok(true) => {}
                Ok(false) => return,
                Err(unknown @ Halt::Unknown(_)) => doubt = Some((unknown, &condition.source)),
                Err(halt) => failure = Some((halt, evaluator.last_read(), &condition.source)),
            }
        }
        expressions.show_namespace(request, &mut evaluator);
        match failure {
            Some((halt, value, source)) => self.fail(halt, effect, value, source),
            None => self.validate(expressions, &mut evaluator, effect),
        }
        // A condition that muster cannot decide matters only if the policy would object.
        if let Some((unknown, source)) = doubt
            && self.objections.len() > first
        {
            self.objections.truncate(first);
            self.fail(unknown, effect, None, source);
        }
    }

    fn validate(&mut self, expressions: &'a PolicyExpressions, evaluator: &mut Evaluator<'a>, effect: Option<Effect>) {
        for (validation, message) in &expressions.validations {
            let (outcome, value) = (validation.holds(evaluator), evaluator.last_read());
            match outcome {
                Ok(true) => {}
                Ok(false) => {
                    let computed = message.computed.as_ref().and_then(|own| own.compiled.as_deref().ok());
                    let computed = if self.is_confidential { None } else { computed };
                    let cause = evaluator.message(computed, &message.fixed, &validation.source);
                    self.record(effect, cause, value, &validation.source);
                }
                Err(halt) => self.fail(halt, effect, value, &validation.source),
            }
        }
        for annotation in &expressions.annotations {
            match annotation.run(evaluator) {
                Ok(_) | Err(Halt::Unknown(_)) => {}
                Err(halt) => self.fail(halt, Some(Effect::Deny), evaluator.last_read(), &annotation.source),
            }
        }
    }

    fn fail(&mut self, halt: Halt, effect: Option<Effect>, value: Option<&'a Node>, source: &Node) {
        if let Halt::Unknown(_) = halt {
            self.record(effect.map(|_| Effect::Unknown), halt.to_string(), None, source);
        } else if self.policy.object["spec"]["failurePolicy"].str() != "Ignore" {
            let detail = if self.is_confidential { String::new() } else { format!(" ({halt})") };
            self.record(effect, format!("it fails{detail}, and its `failurePolicy` is `Fail`"), value, source);
        }
    }

    /// A binding that only audits has no effect.
    fn record(&mut self, effect: Option<Effect>, cause: String, value: Option<&'a Node>, source: &Node) {
        let (policy, source) = (self.policy.object.name(), source.span());
        self.objections.extend(effect.map(|effect| Objection { policy, effect, cause, value, source }));
    }
}
