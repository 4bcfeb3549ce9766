//! Who starts, who is evicted and who waits.

use super::*;
use crate::delivery::committed;

const API: &str = "kueue.x-k8s.io/v1beta2";
const QUOTA: &str = "spec resourceGroups 0 flavors 0 resources 0 nominalQuota";

/// A Workload of one Pod that waits in the queue `training`, and was made on this day of January.
fn waiting(name: &str, gpus: u32, priority: i32, day: u32) -> Value {
    let pod_set = json!({ "name": "main", "count": 1, "template": template(gpus) });
    let refusal = json!({ "type": "QuotaReserved", "status": "False", "message": "insufficient unused quota" });
    in_team(object(API, "Workload", &format!("job-{name}")))
        .set("metadata ownerReferences", json!([{ "kind": "TFJob", "name": name }]))
        .set("metadata creationTimestamp", on(day))
        .set("spec", json!({ "queueName": "training", "priority": priority, "podSets": [pod_set] }))
        .set("status conditions", [refusal])
}

fn on(day: u32) -> String {
    format!("2026-01-{day:02}T00:00:00Z")
}

/// Such a Workload with quota of `shared`, and its Pod.
fn admitted(name: &str, gpus: u32, priority: i32, day: u32, node: &str) -> [Value; 2] {
    let assignment = json!({ "name": "main", "count": 1, "flavors": { GPU: "any" }, "resourceUsage": { GPU: gpus } });
    let conditions =
        ["QuotaReserved", "Admitted"].map(|it| json!({ "type": it, "status": "True", "lastTransitionTime": on(day) }));
    let workload = waiting(name, gpus, priority, day)
        .set("status admission", json!({ "clusterQueue": "shared", "podSetAssignments": [assignment] }))
        .set("status conditions", conditions);
    [workload, pod_of(name, gpus, node).set("status startTime", on(day))]
}

/// The Pod that the operator makes for `fixed(name, 1, template(gpus))`.
fn pod_of(name: &str, gpus: u32, node: &str) -> Value {
    let labels = json!({
        "training.kubeflow.org/job-name": name,
        "training.kubeflow.org/operator-name": "tfjob-controller",
        "training.kubeflow.org/replica-type": "worker",
    });
    let owner = json!({ "apiVersion": "kubeflow.org/v1", "kind": "TFJob", "name": name });
    resident(&format!("{name}-worker-0"), node, template(gpus))
        .set("metadata labels", labels)
        .set("metadata ownerReferences", [owner])
}

/// Two nodes of 8 GPUs, and a queue with all 16 that evicts lower priorities.
fn cluster(edit: impl Fn(Value) -> Value, others: &[&[Value]]) -> Vec<Value> {
    let [local, shared] = kueue_queues(&[("any", 16)]);
    let shared = edit(shared.set("spec preemption withinClusterQueue", "LowerPriority"));
    let class = object(API, "WorkloadPriorityClass", "urgent").set("value", 1000);
    [&nodes([8, 8])[..], &[local, shared, class, object(API, "ResourceFlavor", "any")], &others.concat()].concat()
}

fn job(name: &str, workers: u32, gpus: u32) -> Value {
    annotated(in_kueue_queue(fixed(name, workers, template(gpus))), "emit", "jobs")
}

fn urgent(job: Value) -> Value {
    job.set("metadata labels kueue.x-k8s.io/priority-class", "urgent")
}

/// The verdict, and the name of each victim. A `?` marks a tie.
fn outcome(entry: &Value) -> String {
    let victims = entry["evicts"].as_array().unwrap().iter();
    let names =
        victims.map(|it| format!(" {}{}", it["name"].as_str().unwrap(), if it["isTie"] == true { "?" } else { "" }));
    entry["fit"].as_str().unwrap().to_string() + &names.collect::<String>()
}

fn outcomes(jobs: &[Value], cluster: &[Value]) -> Vec<String> {
    planned(&scene(jobs, cluster)).iter().map(outcome).collect()
}

/// Two runs that fill the cluster. `young` has run for less time.
fn full() -> Vec<Value> {
    [admitted("old", 8, 0, 1, "n0"), admitted("young", 8, 0, 2, "n1")].concat()
}

#[test]
fn no_victim_is_promised_to_two_jobs() {
    let jobs = ["a", "b", "c"].map(|name| urgent(job(name, 1, 8)));
    assert_eq!(outcomes(&jobs, &cluster(|it| it, &[&full()])), ["fits young", "fits old", "busy"]);
}

#[test]
fn a_victim_that_only_its_uid_decides_is_a_tie() {
    let twins = [admitted("a", 8, 0, 1, "n0"), admitted("b", 8, 0, 1, "n1")].concat();
    assert_eq!(outcomes(&[urgent(job("train", 1, 8))], &cluster(|it| it, &[&twins])), ["fits a?"]);
    assert_eq!(outcomes(&[urgent(job("train", 2, 8))], &cluster(|it| it, &[&twins])), ["fits a b"]);
}

#[test]
fn an_automatic_job_is_not_sized_by_evicting() {
    let train = urgent(annotated(job("train", 1, 4), "max-replicas", "4"));
    let half = plan(&train, &cluster(|it| it, &[&admitted("old", 8, 0, 1, "n0")]));
    assert_eq!((room(&half), outcome(&half)), (2, "fits".into()));
    let crowded = plan(&train, &cluster(|it| it, &[&full()]));
    assert_eq!((room(&crowded), outcome(&crowded)), (1, "fits young".into()));
}

#[test]
fn a_job_of_the_repo_that_is_evicted_does_not_fit() {
    let entries = planned(&scene(&[urgent(job("train", 1, 8)), job("young", 1, 8)], &cluster(|it| it, &[&full()])));
    assert_eq!(entries[1]["reason"], "it is evicted, since TFJob team-a/train takes its quota");
    assert_eq!(entries[1]["fit"], "busy");
}

#[test]
fn a_new_priority_protects_a_job_that_runs() {
    let mut running = full();
    running[2]["spec"]["priorityClassRef"] = json!({ "kind": "WorkloadPriorityClass", "name": "low" });
    let low = object(API, "WorkloadPriorityClass", "low").set("value", 0);
    let objects = cluster(|it| it, &[&running, std::slice::from_ref(&low)]);
    for protection in [urgent(job("young", 1, 8)), low.set("value", 2000)] {
        assert_eq!(outcomes(&[urgent(job("train", 1, 8)), protection], &objects)[0], "fits old");
    }
}

#[test]
fn a_queue_that_is_being_deleted_evicts_nobody() {
    let objects = cluster(|queue| queue.set("metadata deletionTimestamp", on(3)), &[&full()]);
    assert_eq!(outcomes(&[urgent(job("train", 1, 8))], &objects), ["busy"]);
}

#[test]
fn a_broken_tree_of_queues_admits_nothing() {
    let cohorts =
        [("a", "b"), ("b", "a")].map(|(name, parent)| object(API, "Cohort", name).set("spec parentName", parent));
    assert_eq!(
        outcomes(&[job("train", 1, 8)], &cluster(|queue| queue.set("spec cohortName", "a"), &[&cohorts])),
        ["busy"]
    );
    let orphan = kai_queue("team", -1, -1).set("spec parentQueue", "absent");
    assert_eq!(outcomes(&[in_kai_queue(fixed("train", 1, template(1)))], &[gpu_node("n0", 8), orphan]), ["never"]);
}

#[test]
fn the_victims_of_a_job_that_may_not_start_now_are_only_at_risk() {
    let prebuilt = urgent(job("train", 1, 8)).set("metadata labels kueue.x-k8s.io/prebuilt-workload-name", "absent");
    let run = urgent(in_kueue_queue(json!({ "spec": { "template": template(8).set("spec restartPolicy", "Never") } })));
    let yearly = in_team(object("batch/v1", "CronJob", "train"))
        .set("spec", json!({ "schedule": "@yearly", "jobTemplate": run }));
    for new in [prebuilt, yearly] {
        let repo = merging([&[job("young", 1, 8)], &[job("young", 1, 8), new]], &cluster(|it| it, &[&full()]));
        let plan = repo.muster("plan --base main --format json").json();
        let victim = &plan["base"]["evictions"][0];
        assert_eq!(
            (&victim["name"], &victim["isEvicted"], &plan["jobs"][1]["fit"]),
            (&json!("young"), &json!(false), &json!("fits"))
        );
    }
}

#[test]
fn kueue_counts_quota_and_not_nodes() {
    let halves = [admitted("a", 4, 0, 1, "n0"), admitted("b", 4, 0, 2, "n1")].concat();
    let kept = [admitted("c", 4, 2000, 1, "n0"), admitted("d", 4, 2000, 1, "n1")].concat();
    assert_eq!(outcomes(&[urgent(job("train", 1, 8))], &cluster(|it| it, &[&halves, &kept])), ["busy b a"]);
}

#[test]
fn in_a_topology_kueue_evicts_until_a_domain_has_room() {
    let topology = object(API, "Topology", "hosts").set("spec levels", json!([{ "nodeLabel": HOST }]));
    let halves = [admitted("a", 4, 0, 1, "n0"), admitted("b", 4, 0, 2, "n1")].concat();
    let mut objects = cluster(|it| it, &[&halves, &[topology]]);
    objects.iter_mut().find(|it| it["kind"] == "ResourceFlavor").unwrap()["spec"] = json!({ "topologyName": "hosts" });
    assert_eq!(outcomes(&[urgent(job("train", 1, 8)), job("wait", 1, 8)], &objects), ["fits b", "busy"]);
}

#[test]
fn a_job_with_a_workload_is_not_charged_twice() {
    let [workload, _] = admitted("train", 8, 0, 1, "n0");
    let objects = cluster(|it| it, &[&[workload], &admitted("old", 8, 0, 1, "n1")]);
    assert_eq!(outcomes(&[job("train", 1, 8)], &objects), ["fits"]);
}

#[test]
fn a_job_that_waits_keeps_its_place() {
    let strict = |queue: Value| queue.set("spec queueingStrategy", "StrictFIFO").set("status pendingWorkloads", 2);
    let fit = |day| {
        let line = [waiting("train", 8, 0, day), waiting("huge", 16, 0, 5)];
        plan(&job("train", 1, 8), &cluster(strict, &[&admitted("old", 8, 0, 1, "n0"), &line]))["reason"].clone()
    };
    assert_eq!(fit(4), "there is room on 1 node, in flavor `any`");
    assert_eq!(fit(6), "ClusterQueue `shared` is `StrictFIFO`, and team-a/huge waits ahead of it");
}

#[test]
fn a_new_count_sends_a_job_to_the_back_of_its_queue() {
    let objects = cluster(
        |it| it,
        &[
            &admitted("train", 8, 0, 1, "n0"),
            &[waiting("next", 16, 0, 2).set("spec podSets 0 count", 2).set("spec podSets 0 template", template(8))],
        ],
    );
    assert_eq!(outcomes(&[job("train", 1, 8)], &objects), ["fits"]);
    let entry = plan(&job("train", 2, 8), &objects);
    assert_eq!(entry["fit"], "busy");
    assert!(entry["reason"].as_str().unwrap().starts_with("the room that comes free goes to team-a/next"), "{entry}");
}

#[test]
fn a_restart_loses_its_node_to_a_pod_that_waits_for_it() {
    let repo = scene(&[fixed("train", 1, template(8))], &nodes([8]));
    let running = as_running(&repo);
    let fit = |rival: Value| {
        let rival = rival.set("spec nodeName", Value::Null).set("status phase", "Pending");
        let edited = fixed("train", 1, template(8).set("spec containers 0 image", "example.com/train:2"));
        plan(&edited, &[&nodes([8])[..], &running, &[rival]].concat())["fit"].clone()
    };
    let rival = resident("rival", "", template(8));
    assert_eq!(fit(rival.clone()), "busy");
    assert_eq!(fit(rival.clone().set("spec priority", -1)), "fits");
    assert_eq!(fit(rival.set("spec nodeSelector pool", "other")), "fits");
}

#[test]
fn what_muster_cannot_see_or_does_not_model_is_unknown_only_where_it_matters() {
    let used = |queue: Value| {
        queue.set("status flavorsReservation", json!([{ "name": "any", "resources": [{ "name": GPU, "total": 12 }] }]))
    };
    let unlisted = cluster(used, &[]);
    assert_eq!(outcomes(&[urgent(job("train", 1, 4))], &unlisted), ["fits"]);
    assert_eq!(outcomes(&[urgent(job("train", 1, 8))], &unlisted), ["unknown"]);
    assert_eq!(outcomes(&[urgent(job("train", 3, 8))], &unlisted), ["never"]);
    let fair = cluster(|queue| queue.set("status fairSharing weightedShare", 0), &[&full()]);
    assert_eq!(outcomes(&[urgent(job("train", 1, 8))], &fair), ["unknown"]);
    assert_eq!(outcomes(&[job("train", 1, 8)], &fair), ["busy"]);
}

#[test]
fn an_eviction_that_kueue_may_prefer_to_free_quota_is_unknown_without_workloads() {
    let used = |queue: Value| {
        queue.set("status flavorsReservation", json!([{ "name": "any", "resources": [{ "name": GPU, "total": 12 }] }]))
    };
    let pod = template(4).set("spec restartPolicy", "Never");
    let shrinking = urgent(in_kueue_queue(in_team(object("batch/v1", "Job", "train"))))
        .set("metadata annotations kueue.x-k8s.io/job-min-parallelism", "1")
        .set("spec", json!({ "parallelism": 2, "completions": 2, "suspend": true, "template": pod }));
    assert_eq!(outcomes(&[shrinking], &cluster(used, &[])), ["unknown"]);

    let fit = |when_can_preempt: &str| {
        let [_, two] = kueue_queues(&[("any", 16), ("spare", 8)]);
        let edit = |queue: Value| {
            used(queue)
                .set("spec resourceGroups", two["spec"]["resourceGroups"].clone())
                .set("spec flavorFungibility whenCanPreempt", when_can_preempt)
        };
        let objects = cluster(edit, &[&[object(API, "ResourceFlavor", "spare")]]);
        outcomes(&[urgent(job("train", 1, 8))], &objects).remove(0)
    };
    assert_eq!([fit("TryNextFlavor"), fit("MayStopSearch")], ["fits", "unknown"]);
}

#[test]
fn a_victim_is_a_tie_if_an_equal_node_could_have_taken_every_pod() {
    let job = fixed("train", 3, template(2).set("spec priorityClassName", "high"));
    let residents = [resident("a", "n0", template(4)), resident("b", "n1", template(8))];
    assert_eq!(
        outcomes(&[job], &[&nodes([4, 8])[..], &residents, &[priority_class("high", 1000)]].concat()),
        ["fits a? b"]
    );
}

#[test]
fn the_room_of_a_pod_that_is_evicted_in_vain_is_not_given_out_again() {
    let job = |name: &str, workers: u32| fixed(name, workers, template(8).set("spec priorityClassName", "high"));
    let residents = [resident("low", "n0", template(8)), resident("top", "n1", template(8)).set("spec priority", 2000)];
    let objects = [&nodes([8, 8])[..], &residents, &[priority_class("high", 1000)]].concat();
    assert_eq!(outcomes(&[job("a", 2), job("b", 1)], &objects), ["busy low", "busy"]);
}

#[test]
fn a_snapshot_without_priorities_leaves_preemption_unknown() {
    let fit = |class: &str| {
        let repo = scene(&[fixed("train", 1, template(8).set("spec priorityClassName", class))], &[]);
        let pod = json!({ "namespace": "a", "name": "b", "node": "n0", "phase": "Running", "requests": { GPU: "8" } });
        let classes = [priority_class("high", 1000), priority_class("plain", 0)];
        let node = json!({ "name": "n0", "allocatable": { GPU: "8" } });
        let old =
            json!({ "musterSnapshot": 1, "objects": { "PriorityClass": classes }, "nodes": [node], "pods": [pod] });
        outcome(&planned(repo.write("cluster.json", old.to_string()))[0])
    };
    assert_eq!([fit("high"), fit("plain")], ["unknown", "busy"]);
}

#[test]
fn volcano_may_preempt_and_does_not_charge_pods_that_are_leaving() {
    let group = in_team(object("scheduling.volcano.sh/v1beta1", "PodGroup", "other")).set("spec queue", "small");
    let other = resident("other", "n0", template(4)).set("metadata annotations scheduling.k8s.io/group-name", "other");
    let fit = |class: &str, other: Value| {
        let job = in_volcano_queue(fixed("train", 1, template(4).set("spec priorityClassName", class)), "small");
        let queue = volcano_queue("small", json!({ "capability": { GPU: "4" } }));
        let classes = [priority_class("high", 1000), priority_class("plain", 0)];
        outcome(&plan(&job, &[&[gpu_node("n0", 8), queue, group.clone(), other][..], &classes].concat()))
    };
    assert_eq!([fit("plain", other.clone()), fit("high", other.clone())], ["busy", "unknown"]);
    assert_eq!(fit("plain", other.set("metadata deletionTimestamp", on(1))), "fits");
}

#[test]
fn a_tainted_device_is_not_given_out() {
    let rule = object("resource.k8s.io/v1", "DeviceTaintRule", "broken").set("spec deviceSelector device", "gpu-0");
    let room = |effect: &str| {
        let slice = dra::slice("n0", (0..4).map(|at| dra::gpu(at, "H100", "80Gi")).collect());
        let claim = in_team(dra::claim_template(dra::exactly(&[dra::gpus(1)])));
        let rule = rule.clone().set("spec taint", json!({ "key": "broken", "effect": effect }));
        workers(&dra::claiming(template(0)), &[gpu_node("n0", 0), dra::gpu_class(), slice, claim, rule])
    };
    assert_eq!([room("NoSchedule"), room("None")], [3, 4]);
}

#[test]
fn a_pod_that_the_scheduler_has_yet_to_try_gets_its_node_first() {
    let pending = resident("rival", "", template(8)).set("spec nodeName", Value::Null).set("status phase", "Pending");
    let refused =
        pending.clone().set("status conditions", json!([{ "type": "PodScheduled", "reason": "Unschedulable" }]));
    assert_eq!([pending, refused].map(|pod| workers(&template(8), &[&nodes([8, 8])[..], &[pod]].concat())), [1, 2]);
}

#[test]
fn a_job_whose_object_has_ended_takes_no_room() {
    let ended = job("a", 2, 8).set("status conditions", json!([{ "type": "Succeeded", "status": "True" }]));
    assert_eq!(outcomes(&[job("a", 2, 8), job("b", 2, 8)], &cluster(|it| it, &[&[ended]])), ["fits", "fits"]);
}

#[test]
fn a_launch_must_have_room_for_the_nodes_that_it_waits_for() {
    let fit = |nnodes: &str| {
        let command = ["torchrun", nnodes, "--rdzv-backend=c10d", "--rdzv-endpoint=train-worker-0", "train.py"];
        let pod = template(8).set("spec containers 0 name", "pytorch").set("spec containers 0 command", command);
        let job = in_team(object("kubeflow.org/v1", "PyTorchJob", "train"))
            .set("spec pytorchReplicaSpecs Worker", json!({ "replicas": 4, "template": pod }))
            .set("spec elasticPolicy", json!({ "minReplicas": 1, "maxReplicas": 4 }))
            .set("spec runPolicy schedulingPolicy minAvailable", 1);
        outcome(&plan(&annotated(job, "gang", "volcano"), &nodes([8, 8])))
    };
    assert_eq!([fit("--nnodes=2:4"), fit("--nnodes=3:4")], ["fits", "never"]);
}

#[test]
fn a_volume_ties_pods_to_its_zone() {
    const ZONE: &str = "topology.kubernetes.io/zone";
    let claim = in_team(object("v1", "PersistentVolumeClaim", "data"))
        .set("spec", json!({ "volumeName": "disk", "accessModes": ["ReadWriteOnce"] }));
    let terms = json!([{ "matchExpressions": [{ "key": ZONE, "operator": "In", "values": ["b"] }] }]);
    let disk = object("v1", "PersistentVolume", "disk").set("spec nodeAffinity required nodeSelectorTerms", terms);
    let zoned = |name, gpus, zone| gpu_node(name, gpus).set(&format!("metadata labels {ZONE}"), zone);
    let cluster = [zoned("n0", 8, "a"), zoned("n1", 4, "b"), claim, disk];
    let job = |gpus| {
        fixed(
            "train",
            1,
            template(gpus)
                .set("spec volumes", json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }])),
        )
    };
    assert_eq!([4, 8].map(|gpus| outcome(&plan(&job(gpus), &cluster))), ["fits", "never"]);
    assert_eq!(outcome(&plan(&job(8), &cluster[..3])), "unknown");
}

#[test]
fn a_sidecar_or_a_quota_on_objects_is_doubted_only_where_it_could_decide() {
    let meshed = object("v1", "Namespace", "team-a").set("metadata labels istio-injection", "enabled");
    let fit = |cpu| {
        outcome(&plan(&fixed("train", 1, requesting(template(1), "cpu", cpu)), &[gpu_node("n0", 8), meshed.clone()]))
    };
    assert_eq!([fit("63"), fit("64")], ["fits", "unknown"]);
    let fit = |workers| {
        outcome(&plan(&fixed("train", workers, template(1)), &[gpu_node("n0", 8), quota(json!({ "services": "3" }))]))
    };
    assert_eq!([fit(3), fit(4)], ["fits", "unknown"]);
}

fn kai_queue(name: &str, quota: i32, limit: i32) -> Value {
    let open = json!({ "quota": -1, "limit": -1 });
    let resources = json!({ "gpu": { "quota": quota, "limit": limit }, "cpu": open, "memory": open });
    object("scheduling.run.ai/v2", "Queue", name).set("spec resources", resources)
}

fn in_kai_queue(job: Value) -> Value {
    annotated(job, "gang", "kai").set("metadata labels kai.scheduler/queue", "team")
}

#[test]
fn kai_holds_a_job_to_the_limits_of_its_queue_and_those_above() {
    let team = kai_queue("team", 2, 6).set("spec parentQueue", "department");
    let size = |class: &str, department: Value| {
        let job = in_kai_queue(automatic("train", template(1).set("spec priorityClassName", class)));
        let classes = [priority_class("train", 50), priority_class("build", 100)];
        room(&plan(&job, &[&[gpu_node("n0", 16), team.clone(), department][..], &classes].concat()))
    };
    assert_eq!(size("train", kai_queue("department", -1, -1)), 6);
    assert_eq!(size("train", kai_queue("department", -1, 8).set(&format!("status allocated {GPU}"), "5")), 3);
    assert_eq!(size("build", kai_queue("department", -1, -1)), 2);

    let fit = |gpus, other: Value| {
        outcome(&plan(
            &in_kai_queue(fixed("train", gpus, template(1))),
            &[gpu_node("n0", 16), kai_queue("team", 2, 6), other],
        ))
    };
    let wanting = kai_queue("other", 8, -1).set(&format!("status requested {GPU}"), "8");
    assert_eq!([2, 4, 7].map(|gpus| fit(gpus, wanting.clone())), ["fits", "unknown", "never"]);
}

#[test]
fn kai_may_evict_for_a_job_that_a_limit_stops() {
    let full = |queue: Value| queue.set(&format!("status allocated {GPU}"), "8");
    let fit = |class: &str, queues: &[Value]| {
        let job = in_kai_queue(fixed("train", 1, template(8).set("spec priorityClassName", class)));
        let rest = [gpu_node("n0", 16), priority_class("train", 50), priority_class("high", 90)];
        outcome(&plan(&job, &[&rest[..], queues].concat()))
    };
    let own = [full(kai_queue("team", 8, 8))];
    assert_eq!([fit("train", &own), fit("high", &own)], ["busy", "unknown"]);
    let beside = |quota: i32| {
        let below = |queue: Value| queue.set("spec parentQueue", "department");
        [
            full(kai_queue("department", 8, 8)),
            below(kai_queue("team", 8, -1)),
            below(full(kai_queue("other", quota, -1))),
        ]
    };
    assert_eq!([fit("train", &beside(8)), fit("train", &beside(0))], ["busy", "unknown"]);
}

#[test]
fn kai_gets_a_pod_group_and_the_queue_of_bare_pods() {
    let objects = scene(&[in_kai_queue(fixed("train", 2, template(1)))], &nodes([8])).objects("");
    let group = objects.iter().find(|object| object["kind"] == "PodGroup").unwrap();
    assert_eq!(
        (&group["apiVersion"], &group["spec"]),
        (&json!("scheduling.run.ai/v2alpha2"), &json!({ "minMember": 2, "queue": "team" }))
    );
    let pod = objects.iter().find(|object| object["kind"] == "Pod").unwrap();
    assert_eq!(pod["metadata"]["annotations"]["pod-group-name"], group["metadata"]["name"]);
    assert_eq!(
        (&pod["spec"]["schedulerName"], &pod["metadata"]["labels"]["kai.scheduler/queue"]),
        (&json!("kai-scheduler"), &json!("team"))
    );

    let alone = annotated(
        in_kai_queue(fixed("train", 1, template(1).set("spec schedulerName", "kai-scheduler"))),
        "gang",
        "none",
    );
    let objects = scene(&[alone], &nodes([8])).objects("");
    assert!(objects.iter().any(|it| it["kind"] == "Pod" && it["metadata"]["labels"]["kai.scheduler/queue"] == "team"));
}

#[test]
fn kai_refuses_a_fraction_that_makes_no_sense() {
    let refusals = |annotations: Value, gpus| {
        let job = in_kai_queue(fixed("train", 1, template(gpus).set("metadata annotations", annotations)));
        verdicts(&scene(&[job], &nodes([8]))).iter().filter(|it| *it == "error invalid-gpu-fraction").count()
    };
    for (annotations, gpus, expected) in [
        (json!({ "gpu-fraction": "0.5", "gpu-fraction-num-devices": "2" }), 0, 0),
        (json!({ "gpu-memory": "8192", "gpu-fraction-container-name": "tensorflow" }), 0, 0),
        (json!({ "gpu-fraction": "1.5" }), 1, 2),
        (json!({ "gpu-fraction": "0.5", "gpu-memory": "8192" }), 0, 1),
        (json!({ "gpu-memory": "8Gi" }), 0, 1),
        (json!({ "gpu-fraction-num-devices": "2" }), 0, 1),
        (json!({ "gpu-fraction": "0.5", "gpu-fraction-container-name": "other" }), 0, 1),
    ] {
        assert_eq!(refusals(annotations.clone(), gpus), expected, "{annotations}");
    }
}

/// A repo whose `main` has the first objects, and whose work tree has the second.
fn merging([before, after]: [&[Value]; 2], cluster: &[Value]) -> Repo {
    let repo = scene(before, cluster);
    committed(&repo);
    write_jobs(&repo, after);
    repo
}

/// The comment down to its first fold, without the times that change by the day.
fn top_of_comment(repo: &Repo) -> String {
    let comment = repo.muster("plan --base main --format markdown").stdout;
    let top = comment.split("<details").next().unwrap().lines().filter(|line| !line.starts_with("Checked"));
    regex::Regex::new(r"\d+d(\d+h)?(\d+m)?").unwrap().replace_all(&top.collect::<Vec<_>>().join("\n"), "TIME").into()
}

#[test]
fn a_removed_job_frees_its_room_for_whoever_is_first_in_line() {
    let fit = |line: &[Value]| {
        let repo = merging([&[job("old", 1, 8)], &[job("train", 1, 8)]], &cluster(|it| it, &[&full(), line]));
        outcome(&repo.muster("plan --base main --format json").json()["jobs"][0])
    };
    assert_eq!(
        [fit(&[]), fit(&[waiting("next", 8, 0, 3)]), fit(&[waiting("next", 8, -1, 3)])],
        ["fits", "busy", "fits"]
    );
}

#[test]
fn the_comment_starts_with_the_evictions() {
    let repo =
        merging([&[job("old", 1, 8)], &[job("old", 1, 8), urgent(job("train", 1, 8))]], &cluster(|it| it, &[&full()]));
    insta::assert_snapshot!(top_of_comment(&repo));
}

#[test]
fn a_drained_queue_and_a_cut_quota_show_their_victims() {
    let objects = cluster(|queue| queue.set("spec cohortName", "all"), &[&full()]);
    let queue = objects.iter().find(|it| it["kind"] == "ClusterQueue").unwrap();
    let comment = |edited: Value, others: &[Value]| {
        top_of_comment(&merging(
            [&[queue.clone(), job("old", 1, 8)], &[edited, job("old", 1, 8)]],
            &[&objects, others].concat(),
        ))
    };
    let [local, lender] = kueue_queues(&[("any", 8)]);
    let lender = lender
        .set("metadata name", "lender")
        .set("spec cohortName", "all")
        .set("spec preemption reclaimWithinCohort", "Any");
    let (local, cut) =
        (local.set("metadata name", "lender").set("spec clusterQueue", "lender"), queue.clone().set(QUOTA, 8));
    let claimant = waiting("claimant", 8, 0, 3).set("spec queueName", "lender");
    insta::assert_snapshot!(
        [
            comment(queue.clone().set("spec stopPolicy", "HoldAndDrain"), &[]),
            comment(cut.clone(), std::slice::from_ref(&lender)),
            comment(cut, &[lender, local, claimant]),
        ]
        .join("\n=====\n")
    );
}

/// A snapshot of 4 January, on which `old` has a day left and `young` three.
fn with_deadlines(line: &[Value]) -> Repo {
    let mut running = full();
    running[0]["spec"]["maximumExecutionTimeSeconds"] = (4 * 86_400).into();
    running[2]["spec"]["maximumExecutionTimeSeconds"] = (5 * 86_400).into();
    let used = |queue: Value| {
        queue.set("status flavorsReservation", json!([{ "name": "any", "resources": [{ "name": GPU, "total": 16 }] }]))
    };
    let repo = scene(&[], &cluster(used, &[&running, line]));
    let saved = repo.muster("snapshot --from cluster.json -o -").exits(0).json().set("takenAt", on(4));
    repo.write("cluster.json", saved.to_string())
        .write("muster.toml", "snapshot = \"cluster.json\"\nallow = [\"stale-snapshot\"]\n");
    repo
}

#[test]
fn the_latest_start_follows_from_the_deadlines_and_the_line() {
    let latest = |line: &[Value], gpus| {
        with_deadlines(line).muster(&format!("plan --gpus {gpus} --queue training --format json")).exits(0).json()["latestStart"].clone()
    };
    let next = waiting("next", 8, 0, 3);
    assert_eq!([latest(&[], 8), latest(&[], 16)], [on(5), on(7)]);
    assert_eq!(
        [latest(std::slice::from_ref(&next), 8), latest(std::slice::from_ref(&next), 16)],
        [on(7).into(), Value::Null]
    );
    assert_eq!(latest(&[next.set("spec maximumExecutionTimeSeconds", 86_400)], 8), on(6));
}

#[test]
fn gpus_are_asked_for_in_smaller_pods_if_the_largest_never_fit() {
    let ask = |cluster: &[Value], gpus: u32| {
        let said = scene(&[], cluster).muster(&format!("plan --gpus {gpus}")).stdout;
        said.lines().next().unwrap().to_string()
    };
    for (said, shape, verdict) in [
        (ask(&nodes([8, 4, 4]), 16), "(4 Pods of 4)", "could start now"),
        (ask(&nodes([8, 8]), 15), "(15 Pods of 1)", "could start now"),
        (ask(&nodes([8, 8]), 24), "(3 Pods of 8)", "never fits"),
    ] {
        assert!(said.contains(shape) && said.ends_with(verdict), "{said}");
    }
}

#[test]
fn a_job_without_gpus_is_ahead_only_in_a_strict_queue() {
    let ahead = |strategy: &str| {
        let line = [waiting("prepare", 0, 0, 3)];
        let repo = scene(&[], &cluster(|queue| queue.set("spec queueingStrategy", strategy), &[&full(), &line]));
        let answer = repo.muster("plan --gpus 8 --queue training --format json").exits(0).json();
        answer["ahead"].as_array().unwrap().len()
    };
    assert_eq!([ahead("StrictFIFO"), ahead("BestEffortFIFO")], [1, 0]);
}

#[test]
fn a_workload_in_back_off_is_not_ahead() {
    let resting =
        waiting("resting", 8, 0, 3).set("status conditions", [json!({ "type": "Requeued", "status": "False" })]);
    let repo = scene(&[], &cluster(|it| it, &[&full(), &[resting, waiting("next", 8, 0, 4)]]));
    let ahead = repo.muster("plan --gpus 8 --queue training --format json").exits(0).json()["ahead"].take();
    assert_eq!((ahead.as_array().unwrap().len(), &ahead[0]["name"]), (1, &json!("next")));
}

/// A Pod of 8 GPUs with no owner, which the scheduler has yet to place.
fn unplaced(name: &str) -> Value {
    resident(name, "", template(8).set("spec schedulerName", "default-scheduler"))
        .set("spec nodeName", Value::Null)
        .set("spec tolerations", [json!({ "operator": "Exists" })])
        .set("status phase", "Pending")
}

#[test]
fn a_pod_that_no_node_would_take_is_not_ahead() {
    let lost = unplaced("lost").set("spec nodeSelector", json!({ "pool": "gone" }));
    let repo = scene(&[], &[gpu_node("n0", 8), lost, unplaced("next")]);
    let ahead = repo.muster("plan --gpus 8 --format json").exits(0).json()["ahead"].take();
    assert_eq!((ahead.as_array().unwrap().len(), &ahead[0]["name"]), (1, &json!("next")));
}

#[test]
fn the_deadline_of_a_waiting_pod_runs_from_its_start() {
    let running = resident("old", "n0", template(8)).set("status startTime", on(4));
    let [running, next] = [running, unplaced("next")].map(|pod| pod.set("spec activeDeadlineSeconds", 86_400));
    let repo = scene(&[], &[gpu_node("n0", 8), running, next]);
    let saved = repo.muster("snapshot --from cluster.json -o -").exits(0).json().set("takenAt", on(4));
    repo.write("cluster.json", saved.to_string())
        .write("muster.toml", "snapshot = \"cluster.json\"\nallow = [\"stale-snapshot\"]\n");
    assert_eq!(repo.muster("plan --gpus 8 --format json").exits(0).json()["latestStart"], on(6));
}

#[test]
fn a_long_reason_continues_two_columns_in() {
    let refusal = json!({ "type": "QuotaReserved", "status": "False", "message": "word ".repeat(30) + "end" });
    let line = [waiting("next", 8, 0, 3).set("status conditions", [refusal])];
    let said = scene(&[], &cluster(|it| it, &[&line])).muster("status --queues").stdout;
    let indents: Vec<_> = said.lines().filter_map(|line| line.find("word")).collect();
    assert_eq!(indents, [6, 8]);
}

#[test]
fn an_unlisted_default_class_leaves_an_eviction_unknown() {
    let fit = |priority: i32| {
        let mut running = full();
        running[1]["spec"]["priority"] = priority.into();
        outcomes(&[job("train", 1, 8)], &cluster(|it| it, &[&running])).remove(0)
    };
    assert_eq!([fit(500), fit(0), fit(2_000_000_000)], ["unknown", "busy", "busy"]);
}

#[test]
fn a_question_about_gpus_is_not_answered_with_slices() {
    let sliced = gpu_node("n1", 0).set("status allocatable nvidia.com/mig-1g.10gb", "56");
    let resource = |cluster: &[Value]| {
        scene(&[], cluster).muster("plan --gpus 8 --format json").exits(0).json()["resource"].clone()
    };
    assert_eq!(resource(&[gpu_node("n0", 8), sliced.clone()]), GPU);
    assert_eq!(resource(&[sliced]), "nvidia.com/mig-1g.10gb");
}

#[test]
fn the_reports_on_queues() {
    let repo = with_deadlines(&[waiting("next", 8, 0, 3), waiting("first", 4, 10, 4)]);
    let commands = [
        "status --queues",
        "status --queues --format json",
        "plan --gpus 4 --queue shared",
        "plan --gpus 8 --queue training --priority-class urgent",
        "plan --gpus 24 --queue training",
        "plan --gpus 8 --queue traning",
        "plan --gpus 8",
    ];
    insta::assert_snapshot!(commands.map(|command| format!("$ muster {command}\n{}", repo.muster(command))).join("\n"));
}

#[test]
fn a_pod_waits_in_the_queue_that_kai_gives_it() {
    let pending = |name: &str, scheduler: &str| {
        let pod = resident(name, "", template(8).set("spec schedulerName", scheduler));
        pod.set("spec nodeName", Value::Null).set("status phase", "Pending")
    };
    let stranger = pending("stranger", "default-scheduler").set("metadata labels kai.scheduler/queue", "default-queue");
    let objects = [gpu_node("n0", 8), kai_queue("default-queue", 8, 8), pending("plain", "kai-scheduler"), stranger];
    let queue = scene(&[], &objects).muster("status --queues --format json").exits(0).json()["queues"][0].take();
    assert_eq!((&queue["pending"], &queue["waiting"][0]["name"]), (&json!(1), &json!("plain")));
}

#[test]
fn a_pod_group_without_min_resources_waits_for_the_gpus_of_its_pods() {
    let group = in_team(object("scheduling.volcano.sh/v1beta1", "PodGroup", "next"))
        .set("spec queue", "small")
        .set("status phase", "Inqueue");
    let pod = resident("next", "", template(8))
        .set("metadata annotations scheduling.k8s.io/group-name", "next")
        .set("spec nodeName", Value::Null)
        .set("status phase", "Pending");
    let objects = [gpu_node("n0", 8), volcano_queue("small", json!({ "capability": { GPU: "4" } })), group, pod];
    let report = scene(&[], &objects).muster("status --queues --format json").exits(0).json();
    assert_eq!(report["queues"][0]["waiting"][0]["gpus"], 8);
}

#[test]
fn status_gives_kueues_reason_and_knows_a_job_by_its_name_in_git() {
    let condition = json!({ "type": "Suspended", "status": "True" });
    let object = job("next-0a1b2c3d", 1, 8).set("status conditions", [condition]);
    let repo = scene(&[], &cluster(|it| it, &[&[object, waiting("next-0a1b2c3d", 8, 0, 3)]]));
    let reason = repo.muster("status next --format json").exits(0).json()["jobs"][0]["waiting"].take();
    assert_eq!(reason, "Kueue has not admitted it to the queue `training`: insufficient unused quota");
}
