//! RayJobs, and the GPUs that a Ray node announces.

use super::QUIET;
use crate::training::builder::*;

const NEVER_RUNS: &str = "ray-job-never-runs";
const REFUSED: &str = "refused-by-kuberay";
const SHUTDOWN: &str = "shutdownAfterJobFinishes: true";

/// `cluster` and `group` are more fields for the cluster and for its workers, which have two GPUs each.
fn ray_job(spec: &str, cluster: &str, group: &str) -> String {
    let template = |more: &str| format!("template: {{spec: {{containers: [{{name: ray, image: ray:1, {more}}}]}}}}");
    let [head, worker] =
        ["", "nvidia.com/gpu: 2"].map(|gpus| template(&format!("resources: {{limits: {{cpu: 2, {gpus}}}}}")));
    let entrypoint = if spec.contains("entrypoint") { "" } else { "entrypoint: python train.py, " };
    format!(
        "apiVersion: ray.io/v1\nkind: RayJob\nmetadata: {{name: train}}\nspec: {{{entrypoint}rayClusterSpec: {{\
         headGroupSpec: {{{head}}}, workerGroupSpecs: [{{groupName: gpu, replicas: 1, {worker}, {group}}}], \
         {cluster}}}, {spec}}}\n"
    )
}

#[test]
fn a_cluster_that_stays_by_default_keeps_its_gpus() {
    let scales = "enableInTreeAutoscaling: true";
    let cases = [
        (ray_job("", "", ""), "gpus-outlive-job"),
        (ray_job(SHUTDOWN, "", ""), QUIET),
        (ray_job("shutdownAfterJobFinishes: false", "", ""), QUIET),
        (
            ray_job(
                "deletionStrategy: {deletionRules: [{policy: DeleteCluster, condition: {jobStatus: FAILED}}]}",
                "",
                "",
            ),
            QUIET,
        ),
        (ray_job("", scales, "minReplicas: 0"), QUIET),
        (ray_job("", scales, "minReplicas: 1"), "gpus-outlive-job"),
    ];
    assert_findings("", cases);
}

#[test]
fn kuberay_refuses_some_jobs_only_after_they_are_stored() {
    let with = |fields: &str| ray_job(&format!("{SHUTDOWN}, {fields}"), "", "");
    let submitter =
        |pod: &str| with(&format!("submitterPodTemplate: {{spec: {{containers: [{{name: a, image: a:1}}], {pod}}}}}"));
    let cases = [
        (ray_job("ttlSecondsAfterFinished: 60", "", ""), REFUSED),
        (ray_job("suspend: true", "", ""), REFUSED),
        (with("ttlSecondsAfterFinished: 60"), QUIET),
        (submitter(""), "invalid-pod-spec"),
        (submitter("restartPolicy: Always"), "invalid-pod-spec"),
        (submitter("restartPolicy: OnFailure"), QUIET),
        (with("runtimeEnvYAML: 'pip: [torch'"), REFUSED),
        (with("runtimeEnvYAML: 'pip: [torch]'"), QUIET),
    ];
    assert_findings("--allow dormant-job", cases);
}

#[test]
fn a_submitter_that_only_submits_needs_no_gpu() {
    let job = |spec: &str, gpus: u32, more: &str| {
        let container = format!("{{name: a, image: a:1, resources: {{limits: {{nvidia.com/gpu: {gpus}}}}}, {more}}}");
        let template = format!("submitterPodTemplate: {{spec: {{restartPolicy: Never, containers: [{container}]}}}}");
        ray_job(&format!("{SHUTDOWN}, {template}, {spec}"), "", "")
    };
    let cases = [
        (job("", 1, ""), "launcher-holds-gpus"),
        (job("", 0, ""), QUIET),
        (job("", 1, "command: [./evaluate]"), QUIET),
        (job("submissionMode: HTTPMode", 1, ""), QUIET),
    ];
    assert_findings("", cases);
}

#[test]
fn a_node_announces_the_gpus_that_it_has_or_none() {
    const DIFFER: &str = "processes-differ-from-gpus";
    let group = |count: u32| ray_job(SHUTDOWN, "", &format!("rayStartParams: {{num-gpus: '{count}'}}"));
    let by_hand = |script: &str| VOLCANO.job("", &[role("node", 1).pod("restartPolicy: Never").gpus(1).script(script)]);
    let cases = [
        (group(0), QUIET),
        (group(1), DIFFER),
        (group(2), QUIET),
        (by_hand("ray start --head --block --num-gpus=8"), DIFFER),
        (by_hand("ray start --head --block --num-gpus $(count)"), QUIET),
    ];
    assert_findings("", cases);
}

#[test]
fn only_the_first_command_of_an_entrypoint_reaches_ray() {
    let with = |line: &str, more: &str| ray_job(&format!("{SHUTDOWN}, entrypoint: \"{line}\", {more}"), "", "");
    let cases = [
        (with("pip install a && python train.py", ""), NEVER_RUNS),
        (with("cd /src; torchrun train.py", "submissionMode: SidecarMode"), NEVER_RUNS),
        (with("cd /src; python train.py", "submissionMode: HTTPMode"), QUIET),
        (with("bash -c 'cd /src && python train.py'", ""), QUIET),
        (with("python -c 'import a; a.train()' | tee log", ""), QUIET),
        (with("python train.py --seed $(python seed.py)", ""), QUIET),
    ];
    assert_findings("", cases);
}

#[test]
fn json_in_a_start_parameter_is_quoted_for_the_shell() {
    let with = |value: &str| ray_job(SHUTDOWN, "", &format!("rayStartParams: {{resources: '{value}'}}"));
    let cases = [
        (with(r#"{"disk": 1}"#), "bad-launcher-argument"),
        (with(r#"''{"disk": 1}''"#), QUIET),
        (with(r#""{\"disk\": 1}""#), QUIET),
    ];
    assert_findings("", cases);
}

#[test]
fn the_start_line_follows_the_containers_own_command() {
    const NEVER_JOINS: &str = "ray-node-never-joins";
    let with =
        |fields: &str| ray_job(SHUTDOWN, "", "").replacen("image: ray:1,", &format!("image: ray:1, {fields},"), 1);
    let cases = [
        (with("args: [pip install a]"), QUIET),
        (with("command: [sh, -c, pip install a]"), NEVER_JOINS),
        (with(r#"args: ["pip install a\n"]"#), NEVER_JOINS),
        (with("command: [sleep, infinity]"), NEVER_JOINS),
        (with("command: [sh, -c, ray start --head --block]"), QUIET),
        (with("command: [sh, -c, 'pip install a; $KUBERAY_GEN_RAY_START_CMD']"), QUIET),
    ];
    assert_findings("", cases);
}

#[test]
fn a_start_parameter_can_use_only_the_variables_of_its_container() {
    let with = |value: &str| ray_job(SHUTDOWN, "", &format!("rayStartParams: {{node-ip-address: '{value}'}}"));
    assert_findings("", [(with("$MY_POD_IP"), "bad-launcher-argument"), (with("$RAY_IP"), QUIET)]);
}

#[test]
fn refusals_of_the_operator_beyond_the_recordings() {
    let job = |spec: &str| ray_job(&format!("{SHUTDOWN}, {spec}"), "", "");
    let cluster = |fields: &str| ray_job(SHUTDOWN, fields, "");
    let rules = |rules: &str| ray_job(&format!("deletionStrategy: {{deletionRules: [{rules}]}}"), "", "");
    let after = |policy: &str, seconds: u32| {
        format!("{{policy: {policy}, condition: {{jobStatus: FAILED, ttlSeconds: {seconds}}}}},")
    };
    let cases = [
        (job("activeDeadlineSeconds: 0"), REFUSED),
        (job("submissionMode: K8sJob"), REFUSED),
        (job("submissionMode: InteractiveMode, backoffLimit: 1"), REFUSED),
        (job("submissionMode: SidecarMode, submitterConfig: {}"), REFUSED),
        (job("deletionStrategy: {onSuccess: {policy: DeleteCluster}}"), REFUSED),
        (rules(&(after("DeleteWorkers", 10) + &after("DeleteCluster", 20))), QUIET),
        (rules(&(after("DeleteWorkers", 20) + &after("DeleteCluster", 10))), REFUSED),
        (cluster("authOptions: {mode: token}, rayVersion: 2.52.0"), QUIET),
        (cluster("authOptions: {mode: token}, rayVersion: 2.9.3"), REFUSED),
        (cluster("upgradeStrategy: {type: Recreate}"), REFUSED),
        (cluster("tlsOptions: {enabled: true}"), "feature-gate-off"),
        (ray_job(SHUTDOWN, "", "idleTimeoutSeconds: 60"), REFUSED),
        (ray_job(SHUTDOWN, "enableInTreeAutoscaling: true", "suspend: true"), REFUSED),
    ];
    assert_findings("", cases);
}

#[test]
fn one_worker_needs_no_fabric() {
    let job =
        ray_job(SHUTDOWN, "", "").replace("image: ray:1,", "image: ray:1, env: [{name: FI_PROVIDER, value: efa}],");
    let with_two = job.replace("replicas: 1", "replicas: 2");
    assert_findings(super::ANY_MEMORY, [(job, QUIET), (with_two, "efa-not-requested")]);
}
