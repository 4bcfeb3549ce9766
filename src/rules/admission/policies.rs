//! What ValidatingAdmissionPolicies say of an object, and whether the server takes the policies themselves.

use super::blame::Blame;
use super::{Admission, stored};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::{Located, Span};
use crate::base::words::excerpt;
use crate::cluster::policy::{AdmissionRequest, Effect, Objection, Operation, PolicyExpression, PolicyExpressions};
use crate::cluster::{Lookup, Resource};
use crate::k8s::schema::{ASK_THE_SERVER, NOT_EVALUATED};
use crate::yaml::Node;

rules! {
    /// A ValidatingAdmissionPolicy denies a job, an object that the job becomes, or an object beside it.
    ///
    /// The sync fails, or the operator cannot make the job's Pods. If the sync replaces a job, the old one may be pruned
    /// first. `plan --base` also sends each edit and each prune to the policies on `UPDATE` and `DELETE`. The message is
    /// the policy's own. Under a binding whose action is `Warn`, this is a warning.
    pub DENIED_BY_POLICY = "denied-by-policy", Cluster, Error;

    /// A ValidatingAdmissionPolicy has an expression that the API server does not compile.
    ///
    /// The sync fails, and the policy guards nothing. Every field of `object` and `params` has the type `dyn`, so a
    /// condition must compare one, as in `object.spec.suspend == true`.
    INVALID_EXPRESSION = "invalid-expression", Invalid, Error;
}

pub fn check_creation(admission: Admission, object: &Node, namespace: &str, findings: &mut Findings) {
    check(admission, &stored::created(admission, object, namespace), Operation::Create, findings);
}

pub fn check_update(admission: Admission, old: &Node, new: &Node, findings: &mut Findings) {
    let [old, new] = [old, new].map(|side| stored::running(admission, side, new.namespace_or_default()));
    check(admission, &new, Operation::Update { old: &old }, findings);
}

pub fn check_deletion(admission: Admission, object: &Node, namespace: &str, findings: &mut Findings) {
    check(admission, &stored::running(admission, object, namespace), Operation::Delete, findings);
}

fn check(
    Admission { inventory, schemas, .. }: Admission,
    object: &Node,
    operation: Operation,
    findings: &mut Findings,
) {
    let plural = schemas.plural(object);
    let request = AdmissionRequest::new(object, operation, &plural, schemas.other_versions(object), inventory);
    let mut objections = Vec::new();
    for policy in inventory.policies() {
        policy.judge(&request, schemas.environment(), |params| stored::with_defaults(params, schemas), &mut objections);
    }
    for objection in objections {
        report(objection, &request, findings);
    }
}

fn report(
    Objection { policy, effect, cause, value, source }: Objection,
    request: &AdmissionRequest,
    findings: &mut Findings,
) {
    const MEET_IT: &str = "change it to meet the policy, or ask the policy's owner for an exception";
    let (policy, kind) = (excerpt(policy), request.object.kind());
    let (what, help) = match request.operation {
        Operation::Create => (format!("the {kind}"), MEET_IT),
        Operation::Update { .. } => (format!("this edit of the {kind}"), MEET_IT),
        Operation::Delete => (
            format!("the pruning of the {kind}"),
            "meet the policy in an earlier merge, or ask its owner for an exception",
        ),
    };
    if effect == Effect::Unknown {
        let reason = format!("policy `{policy}` is not evaluated");
        let note = findings.report(&NOT_EVALUATED, Span::NONE, format!("{reason} for {what}: {cause}"), ASK_THE_SERVER);
        note.related(source, "the policy").leaves_unchecked(reason).unless_reported();
        return;
    }
    let blame = Blame::of(value.unwrap_or(request.object), request.object);
    let (severity, verb) =
        if effect == Effect::Deny { (Severity::Error, "denies") } else { (Severity::Warning, "warns of") };
    let (what, help) = match blame.operator_note() {
        Some((container, help)) => (format!("{what} for {container}"), help),
        None => (what, help),
    };
    // A finding about the object as a whole goes to its name, or to its role.
    let span = if blame.span == request.object.span() { Span::NONE } else { blame.span };
    let found = findings.report(&DENIED_BY_POLICY, span, format!("policy `{policy}` {verb} {what}: {cause}"), help);
    found.severity(severity).related(source, "the policy");
}

pub fn check_policy(admission: Admission, policy: &Node, findings: &mut Findings) {
    if !admission.inventory.policies().iter().any(|bound| bound.name() == policy.name()) {
        let message = "muster knows no binding of this policy, so no job is checked against it";
        findings.report(&NOT_EVALUATED, Span::NONE, message, "add a ValidatingAdmissionPolicyBinding that names it");
    }
    for expression in PolicyExpressions::compile(&policy["spec"], admission.schemas.environment()).iter() {
        if let Some((cause, help)) = fault(expression, admission) {
            let message = format!("the API server refuses this expression: {cause}");
            findings.report(&INVALID_EXPRESSION, &expression.source, message, help);
        }
    }
}

fn fault(PolicyExpression { compiled, .. }: &PolicyExpression, admission: Admission) -> Option<(String, String)> {
    let program = match compiled {
        Ok(program) => program,
        Err(refusal) => return Some((refusal.cause.clone(), refusal.fix.clone())),
    };
    // A new policy may use only what the version before has too, so that the cluster can be rolled back.
    let (function, since) = program.youngest.filter(|&(_, since)| since >= admission.version.0)?;
    let cause = format!("`{function}` needs Kubernetes 1.{}, and the cluster is at {}", since + 1, admission.version);
    Some((cause, "do without it, or give your cluster's version with `--kubernetes-version`".into()))
}

/// The server passes over a binding whose policy does not exist.
pub fn check_binding(admission: Admission, binding: &Node, findings: &mut Findings) {
    let name = &binding["spec"]["policyName"];
    let policy = format!("policy `{}`", excerpt(name.str()));
    match admission.inventory.find(Resource::ADMISSION_POLICY, "", name.str()) {
        Lookup::Found(_) => {}
        Lookup::Absent => {
            let message = format!("the cluster has no {policy}, so this binding does nothing");
            findings.report(&NOT_EVALUATED, name, message, "name a policy that exists").severity(Severity::Warning);
        }
        Lookup::Unknown => {
            let reason = format!("{policy} is not in the repo, so it is not evaluated");
            let help = "add it to the repo or to a folder of `policies`, or pass a snapshot";
            findings.report(&NOT_EVALUATED, name, &reason, help).leaves_unchecked(reason);
        }
    }
}
