//! ResourceQuotas.

use super::*;

/// The reason for the size of a job on a node of 32 GPUs.
fn reason(job: Value, limits: &[Value]) -> Value {
    plan(&job, &[limits, &nodes([32])].concat())["reason"].take()
}

fn gpu_quota(gpus: &str) -> Value {
    quota(json!({ "requests.nvidia.com/gpu": gpus }))
}

#[test]
fn a_quota_counts_the_more_of_its_status_and_the_pods() {
    let left = |used: &str| {
        let limits =
            [gpu_quota("10").set("status used requests.nvidia.com/gpu", used), resident("other", "n0", template(3))];
        reason(automatic("train", template(1)), &limits)
    };
    assert_eq!(left("0"), "7 of 64: ResourceQuota `team` has 7 of 10 `requests.nvidia.com/gpu` left");
    assert_eq!(left("6"), "4 of 64: ResourceQuota `team` has 4 of 10 `requests.nvidia.com/gpu` left");
}

#[test]
fn a_quota_counts_pods_and_the_defaults_of_a_limit_range() {
    let defaults = limit_range(json!({ "default": { "cpu": "4" }, "defaultRequest": { "cpu": "2" } }));
    for (key, expected) in
        [("pods", 12), ("requests.cpu", 6), ("cpu", 6), ("limits.cpu", 3), ("count/deployments.apps", 32)]
    {
        let cluster = [gpu_node("n0", 32), defaults.clone(), quota(json!({ key: "12" }))];
        assert_eq!(workers(&template(1), &cluster), expected, "{key}");
    }
}

#[test]
fn a_quota_binds_only_its_namespace_and_scope() {
    let urgent = template(1).set("spec priorityClassName", "high");
    let scope = json!([{ "scopeName": "PriorityClass", "operator": "In", "values": ["high"] }]);
    let cluster = [
        gpu_node("n0", 8),
        gpu_quota("2").set("spec scopeSelector matchExpressions", scope),
        gpu_quota("1").set("metadata namespace", "team-b"),
    ];
    assert_eq!([workers(&template(1), &cluster), workers(&urgent, &cluster)], [8, 2]);
}

#[test]
fn a_quota_in_the_repo_replaces_the_clusters_and_is_shared() {
    let objects = [fixed("a", 2, template(1)), automatic("b", template(1)), gpu_quota("6")];
    assert_eq!(room(&planned(&scene(&objects, &[gpu_node("n0", 8), gpu_quota("3")]))[1]), 4);
}

#[test]
fn a_spent_quota_is_busy_and_a_small_one_never() {
    let cluster = [gpu_node("n0", 8), gpu_quota("4"), resident("other", "n0", template(1))];
    assert_eq!([4, 5].map(|pods| plan(&fixed("train", pods, template(1)), &cluster)["fit"].take()), ["busy", "never"]);
}
