//! The sentence that says what limits a job.

use super::*;

#[track_caller]
fn reason(job: &Value, cluster: &[Value]) -> Value {
    plan(job, cluster)["reason"].take()
}

#[test]
fn a_job_that_fills_an_empty_cluster_is_told_its_size() {
    assert_eq!(
        reason(&automatic("train", template(4)), &nodes([8, 8, 0])),
        "4 of 64: the 2 nodes that suit it have 16 GPUs in all"
    );
}

#[test]
fn the_jobs_that_hold_the_gpus_are_named() {
    let [n0, n1] = nodes([8, 8]);
    let repo = scene(
        &[fixed("first", 1, template(4)), fixed("second", 3, template(4))],
        &[n0, n1, resident("notebook", "n0", template(1))],
    );
    assert_eq!(
        planned(&repo)[1]["reason"],
        "room for 2 of 3 Pods: the 2 nodes that suit it have 11 of 16 GPUs free, 3 of them stranded in lots too small \
         for a Pod; GPUs there are held by team-a/first (4) and team-a/notebook (1)"
    );
}

#[test]
fn a_label_that_no_node_has_is_named_with_the_nearest() {
    let node = |name: &str, product: &str| gpu_node(name, 8).set("metadata labels gpu-model", product);
    let cluster = [node("n0", "NVIDIA-H100-80GB"), node("n1", "L4")];
    for (key, value, expected) in [
        ("gpu-model", "h100", "no node has the label `gpu-model=h100`; the nearest is `gpu-model=NVIDIA-H100-80GB`"),
        ("gpu-modle", "L4", "no node has the label `gpu-modle=L4`; the nearest is `gpu-model`"),
        ("zone", "a", "no node has the label `zone`"),
    ] {
        let job = fixed("train", 1, template(1).set(&format!("spec nodeSelector {key}"), value));
        assert_eq!(reason(&job, &cluster), format!("no node takes a Pod of `Worker`: {expected}"));
    }
}

#[test]
fn another_scheduler_makes_the_fit_unknown() {
    let entry = plan(&fixed("train", 1, template(1).set("spec schedulerName", "yunikorn")), &nodes([8]));
    assert_eq!(entry["fit"], "unknown");
    assert_eq!(entry["reason"], "its Pods use the scheduler `yunikorn`, which muster does not model");
}

#[test]
fn a_resource_that_measures_part_of_a_card_is_no_card() {
    let gpus = |limits: Value| {
        plan(&fixed("train", 2, template(0).set("spec containers 0 resources limits", limits)), &nodes([8]))["gpus"]
            .take()
    };
    assert_eq!(gpus(json!({ "huawei.com/Ascend310P": 1, "huawei.com/Ascend310P-memory": 4096 })), 2);
    for name in ["nvidia.com/gpu.shared", "amd.com/cpx_nps4", "volcano.sh/vgpu-number"] {
        assert_eq!(gpus(json!({ name: 1 })), 2, "{name}");
    }
}

#[test]
fn a_plain_job_with_no_gpu_is_not_listed() {
    let job = |name: &str, gpus| {
        in_team(object("batch/v1", "Job", name)).set("spec template", template(gpus).set("spec restartPolicy", "Never"))
    };
    let repo = scene(&[job("migrate", 0), job("train", 1)], &nodes([8]));
    assert_eq!(planned(&repo).iter().map(|entry| &entry["name"]).collect::<Vec<_>>(), ["train"]);
    assert!(!repo.muster("plan").exits(0).says("(and 1 plain Job with no GPU)").stdout.contains("migrate"));
}
