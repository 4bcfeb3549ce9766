//! The bounds that a namespace sets on each container and Pod.

use crate::base::diagnostic::{Findings, rules};
use crate::cluster::admission::{self, limit_ranges};
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A container or a Pod is outside the bounds of its namespace's LimitRange.
    ///
    /// The job is stored, and then the API server refuses each of its Pods. A request above the LimitRange's
    /// default limit is refused too, unless the container sets a limit of its own.
    OUTSIDE_LIMIT_RANGE = "outside-limit-range", Cluster, Error;
}

pub fn check(subject: &Subject, findings: &mut Findings) {
    let namespace = subject.job.namespace_or_default();
    if limit_ranges(subject.inventory, namespace).next().is_none() {
        return;
    }
    for role_pod in subject.role_pods() {
        let spec = &role_pod.admitted()["spec"];
        let written = || pod::all_containers(role_pod.spec()).filter(|container| container["name"].is_written());
        let containers = pod::all_containers(spec).filter(|own| written().any(|it| it["name"] == own["name"]));
        findings.within(role_pod.role, |findings| {
            for container in containers {
                check_container(container, subject, findings);
            }
            for (name, range) in limit_ranges(subject.inventory, namespace) {
                if range["type"].str() == "Pod" {
                    let amounts = [Resources::of_pod(spec), admission::limits(spec)];
                    check_bounds("Pod", &Node::NULL, &amounts, (name, range), findings);
                }
            }
        });
    }
}

fn check_container(container: &Node, subject: &Subject, findings: &mut Findings) {
    let resources = &container["resources"];
    let amounts = [Resources::of_container(container), Resources::read(&resources["limits"])];
    let ranges = limit_ranges(subject.inventory, subject.job.namespace_or_default());
    let is_within_bounds = findings.passes(|findings| {
        for range in ranges.filter(|(_, range)| range["type"].str() == "Container") {
            check_bounds("container", resources, &amounts, range, findings);
        }
    });
    let [requests, limits] = &amounts;
    for (name, request) in requests.iter().filter(|_| is_within_bounds) {
        let is_default = !resources["limits"][name.as_str()].is_written();
        if let Some(limit) = limits.get(name).filter(|&limit| is_default && limit < request) {
            let message = format!(
                "this request is above the namespace's default `{name}` limit of {limit}, so the Pod is refused"
            );
            let help = format!("set `limits.{name}` to at least {request}");
            findings.report(&OUTSIDE_LIMIT_RANGE, &resources["requests"][name.as_str()], message, help);
        }
    }
}

fn check_bounds(
    what: &str,
    resources: &Node,
    [requests, limits]: &[Resources; 2],
    (range_name, range): (&str, &Node),
    findings: &mut Findings,
) {
    for (field, amounts) in [("limits", limits), ("requests", requests)] {
        for (name, amount) in amounts.iter() {
            let bound = |side: &str| range[side][name.as_str()].as_quantity();
            let broken = match (bound("min"), bound("max")) {
                (Some(min), _) if amount < min => format!("at least {min}"),
                (_, Some(max)) if amount > max => format!("at most {max}"),
                _ => continue,
            };
            let message = format!("LimitRange `{range_name}` allows a {what} {broken} `{name}`, so the Pod is refused");
            findings.report(&OUTSIDE_LIMIT_RANGE, &resources[field][name.as_str()], message, format!("use {broken}"));
        }
    }
}
