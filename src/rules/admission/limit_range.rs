//! The bounds that a namespace sets on each container, Pod and claim.

use super::Admission;
use super::blame::Blame;
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Span;
use crate::cluster::admission::{self, limit_ranges};
use crate::k8s::pod;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::Node;

rules! {
    /// A container, a Pod or a volume claim is outside the bounds of its namespace's LimitRange.
    ///
    /// The job is stored, and then the API server refuses each of its Pods. A maximum demands a limit, and a minimum a
    /// request. A request above the LimitRange's default limit is refused too, unless the container has a limit of its own.
    OUTSIDE_LIMIT_RANGE = "outside-limit-range", Cluster, Error;
}

/// What one container, Pod or claim asks for.
struct Requirements<'a> {
    /// The `type` of the ranges that bound it.
    kind: &'static str,
    /// The container, the spec of the Pod, or that of the claim.
    holder: &'a Node,
    requests: Resources,
    limits: Resources,
}

/// A bound that is broken.
struct Breach<'a> {
    /// It is `requests` or `limits`.
    field: &'static str,
    resource: &'a str,
    /// What the range allows, as in "at most 4 `cpu`".
    allowed: String,
    help: String,
}

/// `spec` gives the Pod's spec with the namespace's defaults.
pub fn check_pod(admission: Admission, namespace: &str, spec: impl FnOnce() -> Node, findings: &mut Findings) {
    if limit_ranges(admission.inventory, namespace).next().is_none() {
        return;
    }
    let spec = &spec();
    for holder in pod::all_containers(spec) {
        let (requests, limits) = (Resources::of_container(holder), Resources::read(&holder["resources"]["limits"]));
        let own = Requirements { kind: "Container", holder, requests, limits };
        if findings.passes(|findings| own.check(admission, namespace, spec, findings)) {
            own.check_default_limits(findings);
        }
    }
    let (requests, limits) = (Resources::of_pod(spec), admission::limits(spec));
    Requirements { kind: "Pod", holder: spec, requests, limits }.check(admission, namespace, spec, findings);
}

pub fn check_claim(admission: Admission, claim: &Node, namespace: &str, findings: &mut Findings) {
    let requests = Resources::read(&claim["spec"]["resources"]["requests"]);
    let own =
        Requirements { kind: "PersistentVolumeClaim", holder: &claim["spec"], limits: requests.clone(), requests };
    own.check(admission, namespace, claim, findings);
}

impl Requirements<'_> {
    /// `whole` is the object that the holder is a part of.
    fn check(&self, admission: Admission, namespace: &str, whole: &Node, findings: &mut Findings) {
        let (noun, refused) = match self.kind {
            "Container" => ("container", "Pod"),
            "Pod" => ("Pod", "Pod"),
            _ => ("claim", "claim"),
        };
        let ranges = limit_ranges(admission.inventory, namespace).filter(|(_, range)| range["type"].str() == self.kind);
        for (range_name, range) in ranges {
            for Breach { field, resource, allowed, help } in self.breaches(range) {
                let resources = &self.holder["resources"];
                let at = resources[field][resource].or(&resources["requests"][resource]).or(resources).or(self.holder);
                let blame = Blame::of(at, whole);
                let (excess, help) = match blame.operator_note() {
                    Some((container, help)) => (format!(", which {container} breaks"), help.into()),
                    None => (String::new(), help),
                };
                let message =
                    format!("LimitRange `{range_name}` allows a {noun} {allowed}{excess}, so the {refused} is refused");
                let span = if self.kind == "Pod" { Span::NONE } else { blame.span };
                findings.report(&OUTSIDE_LIMIT_RANGE, span, message, help);
            }
        }
    }

    fn breaches<'r>(&self, range: &'r Node) -> Vec<Breach<'r>> {
        let bounds = |side: &str| {
            range[side].entries().iter().filter_map(|(name, bound)| Some((name.as_str(), bound.as_quantity()?)))
        };
        let amounts = |name| [("limits", self.limits.get(name)), ("requests", self.requests.get(name))];
        let mut breaches = Vec::new();
        for (side, needed, words) in [("min", "requests", "at least"), ("max", "limits", "at most")] {
            for (name, bound) in bounds(side) {
                let is_outside = |amount: Quantity| if side == "min" { amount < bound } else { amount > bound };
                breaches.extend(amounts(name).into_iter().find_map(|(field, amount)| {
                    let help = match amount {
                        Some(amount) if is_outside(amount) => format!("use {words} {bound}"),
                        None if field == needed => format!("it demands `{field}.{name}`, so set that"),
                        _ => return None,
                    };
                    Some(Breach { field, resource: name, allowed: format!("{words} {bound} `{name}`"), help })
                }));
            }
        }
        for (name, ratio) in bounds("maxLimitRequestRatio") {
            let [limit, request] = amounts(name).map(|(_, amount)| i128::from(amount.unwrap_or_default().millis()));
            if limit == 0 || request == 0 || limit * 1000 > request * i128::from(ratio.millis()) {
                let allowed =
                    format!("a `{name}` limit of at most {} times its request", ratio.millis() as f64 / 1000.0);
                let help = "set both, and closer together".into();
                breaches.push(Breach { field: "limits", resource: name, allowed, help });
            }
        }
        breaches
    }

    fn check_default_limits(&self, findings: &mut Findings) {
        let resources = &self.holder["resources"];
        for (name, request) in self.requests.iter() {
            let is_default = !resources["limits"][name.as_str()].is_written();
            if let Some(limit) = self.limits.get(name).filter(|&limit| is_default && limit < request) {
                let message = format!(
                    "this request is above the namespace's default `{name}` limit of {limit}, so the Pod is refused"
                );
                let help = format!("set `limits.{name}` to at least {request}");
                findings.report(&OUTSIDE_LIMIT_RANGE, &resources["requests"][name.as_str()], message, help);
            }
        }
    }
}
