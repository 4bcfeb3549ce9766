//! KServe's InferenceService and LLMInferenceService, as of KServe v0.20.0. A serving runtime or a preset supplies
//! whatever they leave out.

use super::parts::{Assembler, Assembly, CONTAINER_FIELDS, POD_FIELDS, main_container, pick, role_of_parts};
use super::roles::count_or;
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::{Dormant, Duty, Role, Update};
use crate::k8s::names::Syntax;
use crate::k8s::schema::MISSING_FIELD;
use crate::kinds::{CONFLICTING_FIELDS, INVALID_REPLICAS, check_job_name};
use crate::yaml::{Node, list, map};

pub const SERVICE: Assembler =
    Assembler { restarts_for_metadata: service_copies_to_pods, ..Assembler::new(read_service, on_update) };
pub const LLM_SERVICE: Assembler =
    Assembler { restarts_for_metadata: llm_service_copies_to_pods, ..Assembler::new(read_llm_service, on_update) };

/// The fields of a predictor or an explainer that each stand for its main container.
const SERVERS: &str = "model huggingface lightgbm onnx paddle pmml pytorch sklearn tensorflow triton xgboost art";

fn on_update(keys: &[&str]) -> Update {
    const IN_PLACE: [&str; 9] = [
        "replicas",
        "minReplicas",
        "maxReplicas",
        "scaling",
        "autoScaling",
        "scaleMetric",
        "scaleTarget",
        "canaryTrafficPercent",
        "deploymentStrategy",
    ];
    match keys {
        [_, "router", ..] => Update::Applied,
        [_, field, ..] | [_, _, field, ..] if IN_PLACE.contains(field) => Update::Applied,
        _ => Update::Restarts,
    }
}

/// Knative keeps the bounds of its autoscaler in the revision, so it replaces the Pods when one changes.
fn on_update_in_mode(mode: &str) -> Option<fn(&[&str]) -> Update> {
    fn with_bounds(keys: &[&str], effect: Update) -> Update {
        match keys {
            [_, _, "minReplicas" | "maxReplicas" | "scaleMetric" | "scaleTarget"] => effect,
            _ => on_update(keys),
        }
    }
    fn under_knative(keys: &[&str]) -> Update {
        with_bounds(keys, Update::Restarts)
    }
    fn in_default_mode(keys: &[&str]) -> Update {
        with_bounds(keys, Update::Unknown)
    }
    match mode {
        "Knative" | "Serverless" => Some(under_knative),
        // The cluster's settings choose the mode.
        "" => Some(in_default_mode),
        _ => None,
    }
}

fn service_copies_to_pods(_map: &str, key: &str) -> bool {
    const NOT_COPIED: [&str; 7] = [
        "autoscaling.knative.dev/min-scale",
        "autoscaling.knative.dev/max-scale",
        "internal.serving.kserve.io/storage-initializer-sourceuri",
        "kubectl.kubernetes.io/last-applied-configuration",
        "modelFormat",
        "networking.knative.dev/visibility",
        // This one stops or starts the service, which is planned as such.
        "serving.kserve.io/stop",
    ];
    !NOT_COPIED.contains(&key)
}

fn llm_service_copies_to_pods(map: &str, key: &str) -> bool {
    key.starts_with("kueue.x-k8s.io")
        || map == "annotations" && ["k8s.v1.cni.cncf.io", "prometheus.io"].iter().any(|it| key.starts_with(it))
}

fn stopped(root: &Node) -> Option<Dormant> {
    let flag = &root.annotations()["serving.kserve.io/stop"];
    let dormant = || Dormant { span: flag.span(), reason: "is stopped".into(), keeps_gang: false };
    flag.str().eq_ignore_ascii_case("true").then(dormant)
}

fn read_service(root: &Node, findings: &mut Findings) -> Assembly {
    check_job_name(root, Syntax::ServiceName, findings);
    let mut roles = Vec::new();
    for name in ["predictor", "transformer", "explainer"] {
        let Some(component) = root["spec"].get(name) else { continue };
        let mut spec = pick(component, POD_FIELDS);
        if let Some(server) = SERVERS.split(' ').find_map(|key| component.get(key)) {
            let mut container = pick(server, CONTAINER_FIELDS);
            container.remove("name");
            // These runtimes hand their arguments to vLLM. With workers, a server has more GPUs than are in sight.
            let format = server["modelFormat"]["name"].str().to_lowercase();
            if matches!(format.as_str(), "huggingface" | "vllm") && !component["workerSpec"].exists() {
                container.set_default("command", list!["vllm", "serve"]);
            }
            main_container(&mut spec, "kserve-container").merge(&container);
        }
        let replicas = count_or(&component["minReplicas"], 1, findings);
        // A maximum of 0 means that there is none.
        if component["maxReplicas"].as_int().is_some_and(|most| most > 0 && most < i64::from(replicas)) {
            let message = format!("`minReplicas` is {replicas}, which is above `maxReplicas`");
            findings
                .report(&INVALID_REPLICAS, &component["minReplicas"], message, "lower it, or raise `maxReplicas`")
                .related(&component["maxReplicas"], "the maximum");
        }
        if !spec["containers"].is_empty() {
            let role = role_of_parts(name, component, pick(component, "labels annotations"), spec, findings);
            roles.extend(role.map(|role| Role { duty: Duty::Worker, replicas, never_exits: true, ..role }));
        }
    }
    let spans_nodes = root["spec"]["predictor"]["workerSpec"].exists();
    let unknown_pods = spans_nodes.then(|| "its serving runtime decides how many workers it has".into());
    let mode = root.annotations()["serving.kserve.io/deploymentMode"].str();
    Assembly { roles, unknown_pods, dormant: stopped(root), on_update: on_update_in_mode(mode) }
}

fn read_llm_service(root: &Node, findings: &mut Findings) -> Assembly {
    let mut roles = Vec::new();
    for (name, stage) in [("decode", &root["spec"]), ("prefill", &root["spec"]["prefill"])] {
        if !stage.exists() {
            continue;
        }
        check_parallelism(stage, findings);
        let replicas = count_or(stage["replicas"].or(&stage["scaling"]["minReplicas"]), 1, findings);
        let workers = if stage["worker"].exists() { group_size(&stage["parallelism"], findings) - 1 } else { 0 };
        for (key, suffix, pods_per_replica) in [("template", "", 1), ("worker", "-worker", workers)] {
            let (written, mut spec) = (&stage[key], pick(&stage[key], POD_FIELDS));
            main_container(&mut spec, "main");
            if pods_per_replica > 0 {
                let metadata = map! { "labels" => &stage["labels"], "annotations" => &stage["annotations"] };
                let role = role_of_parts(&format!("{name}{suffix}"), written.or(stage), metadata, spec, findings);
                let counted = |role| Role { duty: Duty::Worker, replicas, pods_per_replica, never_exits: true, ..role };
                roles.extend(role.map(counted));
            }
        }
    }
    let has_presets = !root["spec"]["baseRefs"].is_empty() && !root["spec"]["template"].exists();
    let unknown_pods = has_presets.then(|| "its Pods come from the presets under `baseRefs`".into());
    Assembly { roles, unknown_pods, dormant: stopped(root), on_update: None }
}

/// KServe's webhook judges the service as it is written, whatever its presets add.
fn check_parallelism(stage: &Node, findings: &mut Findings) {
    let [data, local, pipeline] = ["data", "dataLocal", "pipeline"].map(|key| &stage["parallelism"][key]);
    let by_data = data.or(local);
    if stage["worker"].exists() && !by_data.exists() && !pipeline.exists() {
        let message = "KServe refuses a `worker` with no data or pipeline parallelism";
        let help = "set `parallelism.pipeline`, or `parallelism.data` and `dataLocal`";
        findings.report(&MISSING_FIELD, stage["worker"].key_span(), message, help);
    } else if by_data.exists() && pipeline.exists() {
        let message = "KServe refuses pipeline parallelism beside data parallelism";
        findings.report(&CONFLICTING_FIELDS, pipeline, message, "keep one of the two").related(by_data, "the other");
    } else if data.exists() != local.exists() {
        findings.report(&MISSING_FIELD, by_data, "KServe takes `data` and `dataLocal` only together", "set both");
    }
}

/// The number of Pods that hold one copy of the model.
fn group_size(parallelism: &Node, findings: &mut Findings) -> u32 {
    let [data, local, stages] =
        ["data", "dataLocal", "pipeline"].map(|key| count_or(&parallelism[key], 1, findings).max(1));
    if parallelism["data"].exists() || parallelism["dataLocal"].exists() { (data / local).max(1) } else { stages }
}

#[cfg(test)]
mod tests {
    use super::{LLM_SERVICE, SERVICE};

    #[test]
    fn most_labels_of_a_service_are_copied_to_its_pods_and_few_of_an_llm_service() {
        let is_copied = |key| [SERVICE, LLM_SERVICE].map(|kind| (kind.restarts_for_metadata)("labels", key));
        assert_eq!(is_copied("team"), [true, false]);
        assert_eq!(is_copied("kueue.x-k8s.io/queue-name"), [true, true]);
        assert_eq!(is_copied("networking.knative.dev/visibility"), [false, false]);
    }
}
