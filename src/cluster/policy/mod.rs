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

use self::matching::MatchCriteria;
use super::{Inventory, Resource};
use crate::base::source::{Located, Span};
use crate::k8s::cel::{CelEnvironment, Evaluator, Halt, Reach};
use crate::yaml::Node;

/// A policy that some binding names.
pub struct BoundPolicy {
    object: Node,
    criteria: MatchCriteria,
    param_kind: Node,
    bindings: Vec<PolicyBinding>,
    /// The objects of the repo that are of its `paramKind`.
    written_params: Vec<Node>,
    /// The same with their defaults. Those may take a CRD, which the inventory does not have.
    defaulted_params: OnceLock<Vec<Node>>,
    /// They are compiled when a request first matches.
    expressions: OnceLock<PolicyExpressions>,
    reach: OnceLock<Reach>,
}

struct PolicyBinding {
    object: Node,
    criteria: MatchCriteria,
    /// A binding that only audits has none.
    effect: Option<Effect>,
}

impl PolicyBinding {
    fn read(object: &Node) -> Self {
        let spec = &object["spec"];
        let has = |action: &str| spec["validationActions"].items().iter().any(|own| own.str() == action);
        let effect = has("Deny").then_some(Effect::Deny).or(has("Warn").then_some(Effect::Warn));
        Self { object: object.clone(), criteria: MatchCriteria::read(&spec["matchResources"]), effect }
    }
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
    binding: &'a PolicyBinding,
    /// Whether the object or the params are a Secret, so that no text that is computed from them may be shown.
    is_confidential: bool,
    objections: &'o mut Vec<Objection<'a>>,
}

impl BoundPolicy {
    /// The inventory's `repo` must hold the objects of all the cluster's targets.
    pub(super) fn all(inventory: &Inventory) -> Vec<Self> {
        let mut bindings = HashMap::<_, Vec<_>>::new();
        for binding in inventory.list(Resource::ADMISSION_POLICY_BINDING, "") {
            bindings.entry(binding["spec"]["policyName"].str()).or_default().push(PolicyBinding::read(binding));
        }
        let bound = |object: &Node| {
            let (bindings, kind) = (bindings.remove(object.name())?, &object["spec"]["paramKind"]);
            let candidates = if kind.exists() { &inventory.repo[..] } else { &[] };
            let roots = candidates.iter().map(|document| &document.root);
            let written_params = roots.filter(|own| params::is_of_kind(own, kind)).cloned().collect();
            Some(Self {
                object: object.clone(),
                criteria: MatchCriteria::read(&object["spec"]["matchConstraints"]),
                param_kind: kind.clone(),
                bindings,
                written_params,
                defaulted_params: OnceLock::new(),
                expressions: OnceLock::new(),
                reach: OnceLock::new(),
            })
        };
        inventory.list(Resource::ADMISSION_POLICY, "").filter_map(bound).collect()
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    /// Whether any of its rules names the resource, which spares the making of a request that none would match.
    pub fn may_match(&self, group: &str, plural: &str) -> bool {
        self.criteria.names_resource(group, plural)
    }

    /// The parts of an object on which the policy's answer can depend.
    pub fn reach(&self, environment: &CelEnvironment) -> &Reach {
        self.reach.get_or_init(|| {
            let mut reach = self.expressions(environment).reach();
            self.criteria.add_to(&mut reach);
            self.bindings.iter().for_each(|binding| binding.criteria.add_to(&mut reach));
            reach
        })
    }

    fn expressions(&self, environment: &CelEnvironment) -> &PolicyExpressions {
        self.expressions.get_or_init(|| PolicyExpressions::compile(&self.object["spec"], environment))
    }

    /// `with_defaults` gives an object of the repo as the server would hold it.
    pub fn judge<'a>(
        &'a self,
        request: &'a AdmissionRequest,
        environment: &CelEnvironment,
        with_defaults: impl Fn(&Node) -> Node,
        objections: &mut Vec<Objection<'a>>,
    ) {
        let Some(matched) = self.criteria.pick(request) else { return };
        let is_confidential = request.object.kind() == "Secret" || self.param_kind.kind() == "Secret";
        for binding in &self.bindings {
            let Some(narrowed) = binding.criteria.pick(request) else { continue };
            let expressions = self.expressions(environment);
            let evaluator = |params| expressions.evaluator(request, matched.version, params);
            let (first, mut run) = (objections.len(), PolicyRun { policy: self, binding, is_confidential, objections });
            if self.param_kind.exists()
                && let Some(reference) = binding.object["spec"].get("paramRef").filter(|own| own.exists())
            {
                let written =
                    self.defaulted_params.get_or_init(|| self.written_params.iter().map(&with_defaults).collect());
                for params in params::of(&self.param_kind, written, &binding.object, request) {
                    match params {
                        Ok(params) => run.evaluate(expressions, request, evaluator(Some(params))),
                        Err(halt) => run.fail(halt, Some(Effect::Deny), None, reference),
                    }
                }
            } else {
                run.evaluate(expressions, request, evaluator(None));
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
        let (first, effect) = (self.objections.len(), self.binding.effect);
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

    fn record(&mut self, effect: Option<Effect>, cause: String, value: Option<&'a Node>, source: &Node) {
        let (policy, source) = (self.policy.object.name(), source.span());
        self.objections.extend(effect.map(|effect| Objection { policy, effect, cause, value, source }));
    }
}
