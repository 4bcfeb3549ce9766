//! What ValidatingAdmissionPolicies say of an object, and whether the server takes the policies themselves.

use super::blame::Blame;
use super::{Admission, requests};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::Span;
use crate::base::words::excerpt;
use crate::cluster::policy::{AdmissionRequest, Effect, Objection, PolicyExpression, PolicyExpressions};
use crate::cluster::{Lookup, Resource};
use crate::k8s::schema::{ASK_THE_SERVER, NOT_EVALUATED};
use crate::yaml::Node;

rules! {
    /// A ValidatingAdmissionPolicy denies a job, an object that the job becomes, or an object beside it.
    ///
    /// The sync fails, or the operator cannot make the job's Pods. If the sync replaces a job, the old one may be pruned
    /// first. The message is the policy's own. Under a binding whose action is `Warn`, this is a warning.
    pub DENIED_BY_POLICY = "denied-by-policy", Cluster, Error;

    /// A ValidatingAdmissionPolicy has an expression that the API server does not compile.
    ///
    /// The sync fails, and the policy guards nothing. Every field of `object` and `params` has the type `dyn`, so a
    /// condition must compare one, as in `object.spec.suspend == true`.
    INVALID_EXPRESSION = "invalid-expression", Invalid, Error;
}

/// `old` is the object that an update replaces.
pub fn check(admission: Admission, object: &Node, old: Option<&Node>, namespace: &str, findings: &mut Findings) {
    let stored = match old {
        Some(_) => requests::running(admission, object, namespace),
        None => requests::stored(admission, object, namespace),
    };
    let old = old.map(|old| requests::running(admission, old, namespace));
    let plural = requests::plural(object, admission.schemas);
    let mut request = AdmissionRequest::new(&stored, &plural, admission.inventory);
    (request.old, request.other_versions) = (old.as_ref(), requests::other_versions(object, admission.schemas));
    let mut objections = Vec::new();
    for policy in admission.inventory.policies() {
        policy.judge(
            &request,
            admission.schemas.environment(),
            |params| requests::with_crd_defaults(params, admission.schemas),
            &mut objections,
        );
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
    let (policy, kind) = (excerpt(policy), request.object.kind());
    let what = if request.old.is_some() { format!("this edit of the {kind}") } else { format!("the {kind}") };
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
        None => (what, "change it to meet the policy, or ask the policy's owner for an exception"),
    };
    let span = if value.is_some() { blame.span } else { Span::NONE };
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
