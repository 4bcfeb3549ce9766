//! What KAI Scheduler refuses: a queue that takes no job, and a request for part of a GPU that makes no sense.

use super::{PARENT_QUEUE, UNKNOWN_QUEUE, existing};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words::{self, excerpt};
use crate::cluster::kai::{self, FRACTION, FRACTION_DEVICES, FRACTION_MEMORY, KaiQueue};
use crate::cluster::{Lookup, Resource};
use crate::k8s::pod::all_containers;
use crate::k8s::quantity::Quantity;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A Pod asks KAI Scheduler for part of a GPU in a way that its webhook refuses.
    ///
    /// A Pod has either `gpu-fraction`, above 0 and below 1, or `gpu-memory`, in whole MiB, or whole GPUs. The other
    /// annotations about sharing need one of the first two.
    INVALID_GPU_FRACTION = "invalid-gpu-fraction", Invalid, Error;
}

const FRACTION_CONTAINER: &str = "gpu-fraction-container-name";

pub fn check_fractions(subject: &Subject, findings: &mut Findings) {
    for pod in subject.role_pods().filter(|it| it.pod["spec"]["schedulerName"].str() == kai::SCHEDULER) {
        findings.within(pod.role, |findings| check_pod(pod.pod, findings));
    }
}

fn check_pod(pod: &Node, findings: &mut Findings) {
    let annotation = |key: &str| pod.annotations().get(key);
    let mut refuse = |at: &Node, message: String, help: &str| {
        findings.report(&INVALID_GPU_FRACTION, at, format!("KAI refuses {message}"), help);
    };
    let Some(part) = annotation(FRACTION).or(annotation(FRACTION_MEMORY)) else {
        let idle = [
            (FRACTION_DEVICES, annotation(FRACTION_DEVICES)),
            ("mps", annotation("mps").filter(|it| it.str() == "true")),
        ];
        for (key, value) in idle.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            refuse(
                value,
                format!("`{key}` on a Pod that asks for no part of a GPU"),
                "add `gpu-fraction` or `gpu-memory`",
            );
        }
        return;
    };
    if let Some(limit) = all_containers(&pod["spec"]).find_map(|it| it["resources"]["limits"].get("nvidia.com/gpu")) {
        refuse(limit, "a limit on whole GPUs beside a request for part of one".into(), "remove one of the two");
    }
    if let (Some(_), Some(memory)) = (annotation(FRACTION), annotation(FRACTION_MEMORY)) {
        refuse(memory, format!("`{FRACTION_MEMORY}` beside `{FRACTION}`"), "remove one of the two");
    }
    let is_fraction =
        |text: &str| text.parse().is_ok_and(|it: f64| it > 0.0 && it < 1.0) && Quantity::parse(text).is_some();
    if annotation(FRACTION).is_some() && !is_fraction(part.str()) {
        let help = "write a number above 0 and below 1, such as \"0.5\", or ask for whole GPUs";
        refuse(part, format!("a `{FRACTION}` of `{}`", excerpt(part.str())), help);
    }
    for (key, help) in [
        (FRACTION_MEMORY, "write whole MiB with no unit, such as \"8192\""),
        (FRACTION_DEVICES, "write a whole number above 0"),
    ] {
        let is_count = |text: &str| !text.starts_with('+') && text.parse().is_ok_and(|count: u64| count > 0);
        if let Some(value) = annotation(key).filter(|value| !is_count(value.str())) {
            refuse(value, format!("a `{key}` of `{}`", excerpt(value.str())), help);
        }
    }
    let names: Vec<_> = all_containers(&pod["spec"]).map(|container| container["name"].str()).collect();
    if let Some(name) = annotation(FRACTION_CONTAINER).filter(|name| !names.contains(&name.str())) {
        let message =
            format!("a `{FRACTION_CONTAINER}` of `{}`, since the Pod has no such container", excerpt(name.str()));
        refuse(name, message, &words::suggest(name.str(), names));
    }
}

pub fn check_queue(subject: &Subject, findings: &mut Findings) {
    let inventory = subject.inventory;
    let Some(written) = kai::queue_name(subject.job) else { return };
    let name = written.str();
    match inventory.find(Resource::KAI_QUEUE, "", name) {
        Lookup::Absent => {
            let message = format!("KAI has no queue `{}`, so the job waits for good", excerpt(name));
            findings.report(&UNKNOWN_QUEUE, &written, message, existing(inventory, Resource::KAI_QUEUE, "", name));
        }
        Lookup::Found(_) => {
            let children: Vec<_> =
                kai::queues(inventory).filter(|it| it.parent() == name).map(KaiQueue::name).collect();
            if !children.is_empty() {
                let message = format!("queue `{name}` is a parent, and KAI takes jobs only in a leaf queue");
                findings.report(&PARENT_QUEUE, &written, message, format!("use its child {}", words::one_of(children)));
            }
        }
        Lookup::Unknown => {}
    }
}
