//! muster's answers on random clusters, put to a real kube-scheduler.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::random::{Case, START_DAYS};
use super::*;
use crate::support::control_plane::ControlPlane;
use crate::support::setting;

const CASES_PER_SERVER: u64 = 40;

/// A job as muster planned and rendered it with `--live`.
struct Answer {
    entry: Value,
    pods: Vec<Value>,
}

/// Runs `judge` on a server for each unit of `MUSTER_TEST_EFFORT`. Its scheduler has not started.
fn on_random_clusters(
    objects: fn(&mut Case) -> Vec<Value>,
    job: fn(&mut Case) -> Value,
    judge: fn(ControlPlane, Vec<Answer>),
) {
    for round in 0..setting("MUSTER_TEST_EFFORT", 1) {
        let first = (setting("MUSTER_TEST_SEED", 1) - 1) * 1_000_000 + round * CASES_PER_SERVER;
        let mut cases: Vec<_> = (first..first + CASES_PER_SERVER).map(Case::new).collect();
        let plane = cluster(cases.iter_mut().flat_map(objects).collect());
        let repo = Repo::new();
        write_jobs(&repo, &cases.iter_mut().map(job).collect::<Vec<_>>());
        let flags =
            format!("--live --kubeconfig {} --allow cluster,pitfall,delivery", plane.kubeconfig("admin").display());
        let entries = repo.muster(&format!("plan --format json {flags}")).exits(0).json()["jobs"].take();
        let objects = repo.objects(&flags);
        let sized = entries.as_array().unwrap().iter().map(|entry| {
            let is_own =
                |object: &&Value| object["kind"] == "Pod" && object["metadata"]["namespace"] == entry["namespace"];
            Answer { entry: entry.clone(), pods: objects.iter().filter(is_own).cloned().collect() }
        });
        judge(plane, sized.collect());
    }
}

fn cluster(objects: Vec<Value>) -> ControlPlane {
    let plane = ControlPlane::start();
    let class = object("node.k8s.io/v1", "RuntimeClass", "heavy").set("handler", "heavy");
    plane.create(&[class.set("overhead podFixed cpu", "1500m"), super::dra::gpu_class()]);
    let classes = [("scavenger", -10), ("low", 10), ("mid", 500), ("high", 1000)]
        .map(|(name, value)| priority_class(name, value));
    plane.create(&[&classes[..], &[priority_class("patient", 2000).set("preemptionPolicy", "Never")]].concat());
    plane.create(&objects);
    for day in 1..=START_DAYS {
        let started: Vec<_> = objects
            .iter()
            .filter(|it| it["metadata"]["labels"]["started"].as_str() == Some(&day.to_string()))
            .cloned()
            .collect();
        let patch = json!({ "status": { "startTime": format!("2026-01-{day:02}T00:00:00Z") } });
        if !started.is_empty() {
            plane.kubectl(&format!("patch -f - --subresource status --type merge -p {patch}"), &list(started)).exits(0);
        }
    }
    let claims: Vec<_> = objects.iter().filter(|object| object["kind"] == "ResourceClaim").cloned().collect();
    if !claims.is_empty() {
        plane.kubectl("apply --server-side --subresource status -f -", &list(claims)).exits(0);
    }
    let ending: Vec<_> = objects.into_iter().filter(|object| object["metadata"]["labels"]["fate"] == "ends").collect();
    if !ending.is_empty() {
        let patch = r#"patch -f - --subresource status --type merge -p {"status":{"phase":"Failed"}}"#;
        plane.kubectl(patch, &list(ending)).exits(0);
    }
    // With no kubelet, they never go.
    plane.kubectl("delete pods -A -l fate=terminates --wait=false", "").exits(0);
    plane
}

fn is_bound(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string()
}

/// The jobs' Pods once the scheduler has `settled` them all, or as they are when patience runs out.
fn schedule(plane: &mut ControlPlane, pods: &[Value], settled: fn(&Value) -> bool) -> Vec<Value> {
    plane.create(pods);
    plane.start_scheduler();
    settle(plane, settled)
}

fn settle(plane: &ControlPlane, settled: fn(&Value) -> bool) -> Vec<Value> {
    let start = Instant::now();
    loop {
        std::thread::sleep(Duration::from_secs(2));
        let pods = plane.list("pods -A -l muster/job");
        if pods.iter().all(settled) || start.elapsed() > Duration::from_secs(180) {
            return pods;
        }
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn all_identical_pods_are_bound_and_one_more_is_not() {
    on_random_clusters(Case::cluster, Case::uniform_job, binds_all_and_no_more);
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl"]
fn all_pods_with_claims_are_bound_and_one_more_is_not() {
    on_random_clusters(Case::cluster_with_devices, Case::claiming_job, |plane, jobs| {
        assert!(jobs.iter().all(|job| job.entry["fit"] != "unknown"));
        binds_all_and_no_more(plane.with_controllers("resource-claim-controller"), jobs);
    });
}

/// The namespaces in which the scheduler gave one device to two claims. Before 1.34.4 it can, in a race of its own
/// (kubernetes/kubernetes#136269), and its count there is then no reference.
fn with_a_device_given_twice(plane: &ControlPlane) -> Vec<Value> {
    let (mut given, mut namespaces) = (HashSet::new(), Vec::new());
    for claim in plane.list("resourceclaims -A") {
        let results = claim["status"]["allocation"]["devices"]["results"].as_array();
        if !results.into_iter().flatten().all(|result| given.insert((result["pool"].clone(), result["device"].clone())))
        {
            namespaces.push(claim["metadata"]["namespace"].clone());
        }
    }
    namespaces
}

fn binds_all_and_no_more(mut plane: ControlPlane, jobs: Vec<Answer>) {
    // A job with no room renders one Pod, which is the one too many.
    let one_more = |job: &Answer| (room(&job.entry) > 0).then(|| job.pods[0].clone().set("metadata name", "one-more"));
    let pods: Vec<_> = jobs.iter().flat_map(|job| job.pods.iter().cloned().chain(one_more(job))).collect();
    let is_judged = |pod: &Value| is_bound(pod) || pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    let pods = schedule(&mut plane, &pods, is_judged);
    assert!(pods.iter().all(is_judged));
    let spoilt = with_a_device_given_twice(&plane);
    assert!(spoilt.len() * 4 < jobs.len(), "{spoilt:?}");
    for Answer { entry, .. } in &jobs {
        if spoilt.contains(&entry["namespace"]) {
            eprintln!("SKIPPED: {}, where the scheduler gave a device twice", entry["namespace"]);
            continue;
        }
        let own = || pods.iter().filter(|pod| pod["metadata"]["namespace"] == entry["namespace"]);
        let bound = own().filter(|pod| is_bound(pod)).count() as u64;
        assert_eq!(bound, room(entry), "{entry}\n{}", own().next_back().unwrap());
    }
    let (roomy, bound) = (jobs.iter().filter(|job| room(&job.entry) > 0).count(), pods.len() - jobs.len());
    assert!(roomy * 2 > jobs.len(), "only {roomy} jobs had room");
    eprintln!("{} jobs, {roomy} with room, {bound} Pods bound", jobs.len());
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn the_placement_of_a_mixed_gang_is_feasible() {
    on_random_clusters(Case::cluster, Case::mixed_job, |mut plane, mut jobs| {
        jobs.retain(|job| room(&job.entry) > 0);
        assert!(jobs.len() as u64 * 4 > CASES_PER_SERVER, "only {} jobs had room", jobs.len());
        let pods: Vec<_> = jobs.iter().flat_map(pinned).collect();
        let pods = schedule(&mut plane, &pods, is_bound);
        let waiting: Vec<_> = pods.iter().filter(|pod| !is_bound(pod)).map(Value::to_string).collect();
        assert!(waiting.is_empty(), "{}", waiting.join("\n"));
        eprintln!("{} gangs with room, {} Pods bound", jobs.len(), pods.len());
    });
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn a_job_with_a_priority_starts_and_evicts_as_planned() {
    on_random_clusters(Case::cluster_with_priorities, Case::urgent_job, |mut plane, jobs| {
        let others =
            |plane: &ControlPlane| -> HashSet<_> { plane.list("pods -A -l started").iter().map(place_of).collect() };
        let is_judged = |pod: &Value| {
            let has_no_hope =
                pod["status"]["conditions"][0]["message"].as_str().is_some_and(|it| it.contains("preemption:"));
            is_bound(pod) || has_no_hope && pod["status"]["nominatedNodeName"].is_null()
        };
        let (before, mut pods) = (others(&plane), Vec::new());
        plane.start_scheduler();
        // Pods that preempt at the same time race for each other's victims, so each job gets one Pod at a time.
        for round in 0..jobs.iter().map(|job| job.pods.len()).max().unwrap() {
            plane.create(&jobs.iter().filter_map(|job| job.pods.get(round)).cloned().collect::<Vec<_>>());
            pods = settle(&plane, is_judged);
            assert!(pods.iter().all(is_judged));
        }
        let evicted = &before - &others(&plane);
        let (mut evicting, mut tied) = (0, 0);
        for Answer { entry, .. } in &jobs {
            let starts = pods.iter().filter(|pod| pod["metadata"]["namespace"] == entry["namespace"]).all(is_bound);
            assert!(entry["fit"] != "unknown" && starts == (entry["fit"] == "fits"), "{entry}");
            let real: HashSet<_> =
                evicted.iter().filter(|(namespace, _)| *namespace == entry["namespace"]).cloned().collect();
            let (ties, sure): (Vec<_>, Vec<_>) =
                entry["evicts"].as_array().unwrap().iter().partition(|it| it["isTie"] == true);
            let sure: HashSet<_> = sure.into_iter().map(|it| (it["namespace"].clone(), it["name"].clone())).collect();
            assert!(if ties.is_empty() { sure == real } else { sure.is_subset(&real) }, "{real:?}\n{entry}");
            (evicting, tied) = (evicting + usize::from(!real.is_empty()), tied + usize::from(!ties.is_empty()));
        }
        assert!(evicting * 3 > jobs.len() && tied * 2 < evicting, "{evicting} jobs evicted, {tied} by a tie");
        eprintln!("{} jobs, {evicting} that evict, {tied} by a tie, {} Pods evicted", jobs.len(), evicted.len());
    });
}

fn place_of(pod: &Value) -> (Value, Value) {
    (pod["metadata"]["namespace"].clone(), pod["metadata"]["name"].clone())
}

/// Each Pod selects its planned node, so that it must still pass every filter there.
fn pinned(job: &Answer) -> Vec<Value> {
    let mut seats = job.entry["placement"].as_array().unwrap().clone();
    let pin = |pod: &Value| {
        let role = pod["metadata"]["labels"]["training.kubeflow.org/replica-type"].as_str().unwrap();
        let is_free =
            |seat: &&mut Value| seat["role"].as_str().unwrap().eq_ignore_ascii_case(role) && seat["pods"] != 0;
        let seat = seats.iter_mut().find(is_free).unwrap();
        seat["pods"] = (seat["pods"].as_u64().unwrap() - 1).into();
        pod.clone().set(&format!("spec nodeSelector {HOST}"), seat["node"].clone())
    };
    job.pods.iter().map(pin).collect()
}
