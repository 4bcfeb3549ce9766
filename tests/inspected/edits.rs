//! What `plan --base` says of an edit, against what KubeRay and LeaderWorkerSet's controller were seen to do.

use super::others::DEPLOYMENT;
use crate::delivery::committed;
use crate::support::Repo;

const POD: &str = "{spec: {containers: [{name: a, image: 'a:1', resources: {limits: {nvidia.com/gpu: 1}}}]}}";

/// Each case is a text to replace, its replacement and the effect.
#[track_caller]
fn assert_effects(job: &str, cases: &[(&str, &str, &str)]) {
    let repo = Repo::with_job(job);
    committed(repo.write("muster.toml", "emit = 'jobs'\n"));
    for (from, to, effect) in cases {
        assert!(job.contains(from), "{from}");
        repo.write("job.yaml", job.replacen(from, to, 1));
        let plan = repo.muster("plan --base HEAD --format json").json();
        assert_eq!(
            plan["base"]["changes"][0]["fields"][0]["effect"], *effect,
            "{from} to {to}: {}",
            plan["base"]["changes"]
        );
    }
}

fn ray(kind: &str, spec: &str) -> String {
    let cluster = format!(
        "headGroupSpec: {{template: {POD}}}, workerGroupSpecs: [{{groupName: a, replicas: 1, template: {POD}}} ]"
    );
    format!(
        "apiVersion: ray.io/v1\nkind: {kind}\nmetadata: {{name: ray}}\nspec: {{{}}}\n",
        spec.replace("CLUSTER", &cluster)
    )
}

#[test]
fn each_ray_kind_takes_edits_in_its_own_way() {
    let group = format!(", {{groupName: b, template: {POD}}}]");
    let edits = |[image, count, appended]: [&'static str; 3]| {
        [("a:1", "a:2", image), ("replicas: 1", "replicas: 2", count), (" ]", group.as_str(), appended)]
    };
    assert_effects(&ray("RayCluster", "CLUSTER"), &edits(["ignored", "applied", "applied"]));
    let recreated = ray("RayCluster", "CLUSTER, upgradeStrategy: {type: Recreate}");
    assert_effects(&recreated, &edits(["restarts", "applied", "restarts"]));
    assert_effects(&ray("RayJob", "entrypoint: a, rayClusterSpec: {CLUSTER}"), &edits(["ignored"; 3]));
    assert_effects(&ray("RayService", "rayClusterConfig: {CLUSTER}"), &edits(["restarts", "ignored", "applied"]));
}

#[test]
fn a_leader_worker_set_replaces_its_groups_for_what_they_are_made_of() {
    let set = format!(
        "apiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\nmetadata: {{name: chat}}\n\
         spec: {{replicas: 1, leaderWorkerTemplate: {{size: 2, workerTemplate: {POD}}}}}\n"
    );
    let topology = "name: chat, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}";
    let cases = [
        ("size: 2", "size: 4", "restarts"),
        ("name: chat", topology, "restarts"),
        ("replicas: 1", "replicas: 2", "applied"),
        ("size: 2", "size: 2, restartPolicy: RecreateGroupOnPodRestart", "applied"),
        ("size: 2", "size: 2, subGroupPolicy: {subGroupSize: 2}", "refused"),
    ];
    assert_effects(&set, &cases);
}

#[test]
fn a_deployment_rolls_its_pods_for_a_new_template() {
    assert_effects(DEPLOYMENT, &[("server:1", "server:2", "restarts"), ("replicas: 2", "replicas: 3", "applied")]);
}

#[test]
fn a_new_minimum_replaces_the_pods_of_an_inference_service_only_under_knative() {
    for (mode, effect) in [("Knative", "restarts"), ("Standard", "applied"), ("", "unknown")] {
        let service = format!(
            "apiVersion: serving.kserve.io/v1beta1\nkind: InferenceService\n\
             metadata: {{name: chat, annotations: {{serving.kserve.io/deploymentMode: '{mode}'}}}}\n\
             spec: {{predictor: {{minReplicas: 1, containers: [{{name: a, image: 'a:1'}}]}}}}\n"
        );
        assert_effects(&service, &[("minReplicas: 1", "minReplicas: 2", effect)]);
    }
}

#[test]
fn flink_s_operator_passes_over_a_new_default_parallelism() {
    let deployment = "apiVersion: flink.apache.org/v1beta1\nkind: FlinkDeployment\nmetadata: {name: clicks}\n\
        spec: {image: 'a:1', serviceAccount: flink, flinkConfiguration: {parallelism.default: '2'}, job: {parallelism: 3}}\n";
    assert_effects(deployment, &[("'2'", "'4'", "ignored"), ("a:1", "a:2", "restarts")]);
    let switches = [
        ("image:", "mode: standalone, image:", "refused"),
        ("image:", "mode: native, image:", "restarts"),
        (", job: {parallelism: 3}", "", "refused"),
    ];
    assert_effects(deployment, &switches);
}

#[test]
fn only_a_ray_service_minds_where_a_new_group_stands() {
    let inserted = format!("workerGroupSpecs: [{{groupName: b, template: {POD}}}, ");
    let edit = |effect: &'static str| [("workerGroupSpecs: [", inserted.as_str(), effect)];
    assert_effects(&ray("RayCluster", "CLUSTER"), &edit("applied"));
    assert_effects(&ray("RayService", "rayClusterConfig: {CLUSTER}"), &edit("restarts"));
}
