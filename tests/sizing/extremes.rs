//! Huge counts and senseless snapshots still get an answer.

use super::*;

const HUGE: &str = "9223372036854775807";

#[test]
fn the_largest_bound_is_searched_and_a_larger_one_refused() {
    let job = |most: &str| annotated(automatic("train", template(1)), "max-replicas", most);
    assert_eq!(room(&plan(&job("50000"), &nodes([8, 8]))), 16);
    for most in ["50001", "4294967295", HUGE] {
        assert_eq!(verdicts(&scene(&[job(most)], &nodes([8]))), ["error invalid-annotation"]);
    }
    let written = fixed("train", 2_000_000_000, template(0)).set("spec runPolicy schedulingPolicy minAvailable", 1);
    assert_eq!(verdicts(&scene(&[written], &nodes([8]))), ["error over-limit"]);
}

#[test]
fn amounts_at_the_ends_of_the_range_do_not_overflow() {
    let offering = |name: &str, amount: &str| {
        gpu_node(name, 0).set("status allocatable", json!({ "cpu": amount, "pods": amount, GPU: amount }))
    };
    let holding = |name: &str, amount: &str| {
        resident(name, "n0", requesting(requesting(template(0), GPU, amount), "cpu", amount))
    };
    let job = with_role(automatic("train", template(1)), "PS", 2, requesting(template(0), "cpu", "1"));
    for (cluster, expected) in [
        (vec![offering("n0", HUGE), offering("n1", "1e99")], 64),
        (vec![offering("n0", "-8")], 0),
        (vec![offering("n0", "8"), holding("a", HUGE), holding("b", HUGE), holding("c", HUGE)], 0),
        (vec![offering("n0", "8"), holding("a", "-100")], 5),
        (vec![offering("n0", HUGE), quota(json!({ "pods": "-1" }))], 0),
        (vec![], 0),
    ] {
        let repo = scene(
            std::slice::from_ref(&job),
            &[&cluster[..], &[gpu_node("off", 0).set("spec unschedulable", true)]].concat(),
        );
        assert_eq!(room(&planned(&repo)[0]), expected, "{cluster:?}");
        repo.muster("plan --allow cluster").exits(0).says("Planned 1 job");
    }
}

#[test]
fn queues_that_are_each_others_parents_are_read_once() {
    let queue = |name, parent: &str| volcano_queue(name, json!({ "parent": parent, "capability": { GPU: "3" } }));
    let cluster = [gpu_node("n0", 8), queue("leaf", "a"), queue("a", "b"), queue("b", "a")];
    assert_eq!(room(&plan(&in_volcano_queue(automatic("train", template(1)), "leaf"), &cluster)), 3);
}

#[test]
fn a_recorded_size_outside_the_bounds_is_ignored() {
    let repo = scene(&[automatic("train", template(1))], &nodes([2]));
    let pods = as_running(&repo);
    for recorded in ["0", "-1", "4000000000", "many"] {
        let pods = pods.iter().map(|pod| pod.clone().set("metadata annotations muster/replicas", recorded));
        repo.write("cluster.json", list(pods.chain(nodes([3]))));
        assert_eq!(room(&planned(&repo)[0]), 3, "{recorded}");
    }
}

#[test]
fn a_job_of_hundreds_of_roles_is_packed() {
    let task = |at: u32| json!({ "name": format!("t{at}"), "replicas": 1, "template": template(at % 2 + 1) });
    let job =
        object("batch.volcano.sh/v1alpha1", "Job", "train").set("spec tasks", (0..200).map(task).collect::<Value>());
    assert_eq!([149, 150].map(|gpus| plan(&job, &nodes([gpus, 150]))["fit"].take()), ["never", "fits"]);
}
