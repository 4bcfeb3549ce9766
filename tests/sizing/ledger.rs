//! Steps and bounds, the order of jobs at the one ledger, and the verdicts busy and never.

use super::*;

fn rooms(jobs: &[Value], cluster: &[Value]) -> Vec<u64> {
    planned(&scene(jobs, cluster)).iter().map(room).collect()
}

fn up_to(name: &str, most: &str) -> Value {
    annotated(automatic(name, template(1)), "max-replicas", most)
}

#[test]
fn a_size_keeps_to_its_bounds_and_step() {
    for (key, value, reason) in [
        ("max-replicas", "5", "5 of 5: the most that it may have"),
        ("replica-step", "3", "12 of 63 (the next step is 15): the 2 nodes that suit it have 14 GPUs in all"),
        ("replica-step", "power-of-two", "8 of 64 (the next step is 16): the 2 nodes that suit it have 14 GPUs in all"),
        ("min-replicas", "14", "14 of 64: the 2 nodes that suit it have 14 GPUs in all"),
    ] {
        assert_eq!(plan(&annotated(automatic("train", template(1)), key, value), &nodes([8, 6]))["reason"], reason);
    }
}

#[test]
fn another_role_can_be_the_sized_one() {
    let job = with_role(annotated(automatic("train", template(1)), "role", "ps"), "PS", 1, template(2));
    let entry = plan(&job, &nodes([8]));
    assert_eq!([&entry["roles"][0]["replicas"], &entry["roles"][1]["replicas"]], [3, 1], "{entry}");
}

#[test]
fn fixed_jobs_come_first_and_then_automatic_ones_by_name() {
    let entries = planned(&scene(&[up_to("b", "8"), fixed("z", 2, template(1)), up_to("a", "4")], &nodes([8])));
    assert_eq!(entries.iter().map(|entry| entry["gpus"].as_u64().unwrap()).collect::<Vec<_>>(), [4, 2, 2]);
    assert!(entries.iter().all(|entry| entry["fit"] == "fits"));
}

#[test]
fn priority_beats_namespace_which_beats_name() {
    let cluster = [gpu_node("n0", 8), priority_class("high", 1000)];
    let urgent = up_to("b", "6").set("spec tfReplicaSpecs Worker template spec priorityClassName", "high");
    assert_eq!(rooms(&[up_to("a", "6"), urgent], &cluster), [2, 6]);
    let entries = planned(&scene(&[up_to("a", "6"), up_to("b", "6").set("metadata namespace", "alpha")], &cluster));
    assert_eq!((&entries[0]["name"], room(&entries[0]), room(&entries[1])), (&json!("b"), 6, 2));
}

#[test]
fn a_later_job_sees_the_planned_pods_as_neighbours() {
    let loner = minding(template(1), "podAntiAffinity", "train", HOST).set("metadata labels app", "loner");
    let entries = planned(&scene(&[fixed("a", 1, loner), automatic("b", template(1))], &nodes([4, 8])));
    assert_eq!(room(&entries[1]), 8);
}

#[test]
fn jobs_of_one_shape_see_what_was_taken_between_their_turns() {
    let on_n5 = template(3).set("spec nodeSelector", json!({ HOST: "n5" }));
    let jobs =
        [fixed("a", 32, template(1)), fixed("b", 1, on_n5), fixed("c", 1, template(1)), fixed("d", 32, template(1))];
    let cluster = [&nodes([4; 8])[..], &[resident("other", "n0", template(1))]].concat();
    let entries = planned(&scene(&jobs, &cluster));
    assert_eq!(entries[2]["placement"][0]["node"], "n5", "the fullest node comes first");
    assert_eq!(
        entries[3]["reason"],
        "room for 27 of 32 Pods: the 8 nodes that suit it have 27 of 32 GPUs free; \
         GPUs there are held by team-a/b (3), team-a/other (1) and team-a/c (1)"
    );
}

#[test]
fn a_suspended_job_and_one_that_must_wait_reserve_nothing() {
    let suspended = fixed("a", 4, template(1)).set("spec runPolicy suspend", true);
    let cluster = [gpu_node("n0", 8), resident("other", "n0", template(1))];
    let entries = planned(&scene(&[suspended, fixed("b", 8, template(1)), up_to("c", "8")], &cluster));
    assert_eq!([&entries[0]["presence"], &entries[1]["fit"]], ["dormant", "busy"]);
    assert_eq!(room(&entries[2]), 7);
}

#[test]
fn a_busy_cluster_gives_the_minimum_and_a_warning_that_points_at_it() {
    let job = annotated(automatic("train", template(1)), "min-replicas", "2");
    let repo = scene(&[job], &[gpu_node("n0", 4), resident("other", "n0", template(3))]);
    assert_eq!(verdicts(&repo), ["warning cluster-busy"]);
    let column = repo.muster("check --format json").json()["diagnostics"][0]["column"].as_u64().unwrap() as usize;
    assert!(repo.read("jobs.yaml").lines().nth(1).unwrap()[..column - 1].ends_with("\"muster/min-replicas\":"));
    assert_eq!(repo.objects("").iter().filter(|object| object["kind"] == "Pod").count(), 2);
}

#[test]
fn a_passing_state_makes_a_job_wait_and_a_lasting_one_stops_it() {
    for (node, expected) in [
        (gpu_node("n0", 4).set("spec unschedulable", true), "warning cluster-busy"),
        (tainted(gpu_node("n0", 4), "node.kubernetes.io/not-ready", "NoSchedule"), "warning cluster-busy"),
        (tainted(gpu_node("n0", 4), "team", "NoSchedule"), "error never-fits"),
        (gpu_node("n0", 3), "error never-fits"),
    ] {
        assert_eq!(verdicts(&scene(&[fixed("train", 2, template(2))], &[node])), [expected]);
    }
}

#[test]
fn a_gang_starts_in_part_if_its_minimum_fits() {
    let with_minimum = |job: Value, pods: u32| {
        annotated(job, "gang", "volcano").set("spec runPolicy schedulingPolicy minAvailable", pods)
    };
    // Workers that all-reduce wait for each other, whatever the gang says.
    assert_eq!(plan(&with_minimum(fixed("train", 8, template(1)), 4), &nodes([6]))["fit"], "never");
    let needing = |pods| with_minimum(with_role(fixed("train", 7, template(1)), "PS", 1, template(1)), pods);
    let entry = plan(&needing(4), &nodes([6]));
    assert_eq!(
        entry["reason"],
        "room for 6 of 8 Pods, enough for the gang to start: the one node that suits it has 6 GPUs in all"
    );
    assert_eq!((&entry["fit"], &entry["gangMinimum"]), (&json!("fits"), &json!(4)));
    assert_eq!(plan(&needing(7), &nodes([6]))["fit"], "never");
}

#[test]
fn a_pool_turns_never_into_busy_up_to_its_size() {
    let pool = "[[pools]]\nname = \"h100\"\nmax-nodes = 2\nallocatable = { \"nvidia.com/gpu\" = \"8\" }\nlabels = { pool = \"h100\" }\n";
    let with_pool = |job: Value, node: Value| {
        let repo = scene(&[job], &[node]);
        planned(repo.write("muster.toml", repo.read("muster.toml") + pool)).remove(0)
    };
    let member = || gpu_node("n0", 8).set("metadata labels pool", "h100");
    let from_zero = with_pool(fixed("train", 2, template(8)), gpu_node("n0", 0));
    assert_eq!(from_zero["fit"], "busy");
    assert!(from_zero["reason"].as_str().unwrap().ends_with("; pool `h100` can add nodes"), "{from_zero}");
    assert_eq!(with_pool(fixed("train", 3, template(8)), member())["fit"], "never");
    assert_eq!(room(&with_pool(automatic("train", template(8)), member())), 1);
}

#[test]
fn resource_claims_make_the_fit_and_the_gpus_unknown() {
    let claims = json!([{ "name": "gpu", "resourceClaimTemplateName": "one-gpu" }]);
    let entry = plan(&automatic("train", template(0).set("spec resourceClaims", claims)), &nodes([8]));
    assert_eq!((&entry["fit"], &entry["gpus"]), (&json!("unknown"), &Value::Null));
    assert_eq!(entry["roles"], json!([{ "name": "Worker", "replicas": 1, "pods": 1, "accelerators": null }]));
}
