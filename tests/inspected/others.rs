//! GPU Deployments, the kinds whose Pods are put together from parts, and those that are found by their shape.

use serde_json::json;

use super::{assert_needs_gpus, planned};
use crate::support::Repo;

const NONE: [&str; 0] = [];

pub const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat}
spec:
  replicas: 2
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      containers:
        - name: server
          image: example.com/server:1
          command: [vllm, serve, /model, --tensor-parallel-size, '1']
          resources: {limits: {nvidia.com/gpu: 1}}
";

const FLINK: &str = "\
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata: {name: clicks}
spec:
  image: example.com/stream:1
  flinkVersion: v1_18
  serviceAccount: flink
  flinkConfiguration: {taskmanager: {numberOfTaskSlots: 2}}
  podTemplate: {spec: {containers: [{name: flink-main-container, env: [{name: A, value: b}]}]}}
  jobManager: {resource: {cpu: 1, memory: 2048m}}
  taskManager:
    resource: {cpu: 0.5, memory: 4Gi}
    podTemplate: {spec: {containers: [{name: flink-main-container, resources: {limits: {nvidia.com/gpu: 1}}}]}}
  job: {jarURI: 'local:///opt/stream.jar', parallelism: 5}
";

const SPARK: &str = "\
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: rollup}
spec:
  type: Python
  image: example.com/spark:1
  driver: {cores: 1, memory: 2g}
  executor: {instances: 3, cores: 4, memory: 10g, gpu: {name: nvidia.com/gpu, quantity: 1}}
";

const INFERENCE: &str = "\
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: chat}
spec:
  predictor:
    minReplicas: 2
    model: {modelFormat: {name: huggingface}, name: '', resources: {limits: {nvidia.com/gpu: 2}}}
";

const WORKFLOW: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: tune}
spec:
  templates:
    - name: train
      container:
        image: '{{ inputs.parameters.image }}'
        command: [python, train.py]
        resources: {limits: {nvidia.com/gpu: 1, cpu: '{{inputs.parameters.cpus}}'}}
        volumeMounts: [{name: data, mountPath: /data}]
";

fn findings(text: &str) -> Vec<String> {
    Repo::with_job(text).findings("--allow not-checked --allow judged-by-shape")
}

#[test]
fn a_deployment_is_a_job_only_with_accelerators() {
    assert_eq!(planned(&Repo::with_job(DEPLOYMENT), 2, &[])["gpus"], 2);
    let plain = Repo::with_job(&DEPLOYMENT.replace("nvidia.com/gpu", "cpu"));
    assert_eq!(plain.muster("check --format json").json()["summary"]["jobs"], 0);
    assert_eq!(findings(DEPLOYMENT), NONE);
    assert_eq!(findings(&DEPLOYMENT.replace("'1']", "'2']")), ["parallelism-does-not-fit"]);
    let copies = |flags: &str| findings(&DEPLOYMENT.replace("'1']", &format!("'1', --data-parallel-size=2{flags}]")));
    assert_eq!(copies(""), ["parallelism-does-not-fit"]);
    assert_eq!(copies(", --data-parallel-size-local=1, --data-parallel-address=head"), NONE);
    let by_image = DEPLOYMENT.replace("command: [vllm, serve, ", "args: [").replace("'1']", "'2']");
    assert_eq!(findings(&by_image), NONE);
    assert_eq!(findings(&by_image.replace("example.com/server", "vllm/vllm-openai")), ["parallelism-does-not-fit"]);
}

#[test]
fn a_renamed_gpu_counts_and_a_network_adapter_does_not() {
    let is_job = |resource: &str| {
        let repo = Repo::with_job(&DEPLOYMENT.replace("nvidia.com/gpu", &format!("nvidia.com/{resource}")));
        repo.muster("check --format json").json()["summary"]["jobs"] == 1
    };
    assert_eq!(["a100", "gpu-h100", "L4.shared", "GA102GL_A10", "gpumem"].map(is_job), [true; 5]);
    assert_eq!(["hostdev", "mlnxnics", "rdma_a100", "p0"].map(is_job), [false; 4]);
}

#[test]
fn flink_has_enough_task_managers_for_its_slots() {
    assert_needs_gpus(&Repo::with_job(FLINK), 3);
    assert_eq!(findings(FLINK), NONE);
    for (from, to, rule) in [
        ("memory: 4Gi", "memory: 512m", "flink-memory-too-small"),
        ("numberOfTaskSlots: 2", "numberOfTaskSlots: 2, memory.flink.size: 6g", "flink-memory-over-limit"),
        ("local://", "s3://jars", "flink-remote-jar"),
        ("parallelism: 5", "upgradeMode: savepoint", "flink-no-savepoints-dir"),
        ("parallelism: 5", "upgradeMode: last-state", "flink-no-savepoints-dir"),
        ("    resource: {cpu: 0.5", "    replicas: 1\n    resource: {cpu: 0.5", "flink-setting-ignored"),
    ] {
        assert_eq!(findings(&FLINK.replace(from, to)), [rule], "{to}");
    }
}

#[test]
fn spark_needs_a_driver_and_an_executor_with_its_overhead() {
    let repo = Repo::with_job(SPARK);
    assert_eq!((findings(SPARK), planned(&repo, 3, &[])["gpus"].take()), (vec![], json!(3)));
    let by_property =
        "sparkConf: {spark.executor.resource.gpu.amount: '2', spark.executor.resource.gpu.vendor: amd.com}";
    let configured =
        SPARK.replace(", gpu: {name: nvidia.com/gpu, quantity: 1}", "").replace("type: Python", by_property);
    assert_eq!(planned(&Repo::with_job(&configured), 3, &[])["gpus"], 6);
    let node = |memory: &str| {
        let amounts = json!({ "cpu": "64", "memory": memory, "pods": "10", "nvidia.com/gpu": "8" });
        json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "a" }, "status": { "allocatable": amounts } })
    };
    let fit = |memory| {
        repo.write("cluster.dump", crate::support::jobs::list([node(memory)]));
        repo.muster("plan --snapshot cluster.dump --format json").json()["jobs"][0]["fit"].take()
    };
    assert_eq!([fit("64Gi"), fit("13Gi")], ["fits", "never"]);
}

#[test]
fn kserve_services_count_their_replicas_and_workers() {
    assert_eq!((findings(INFERENCE), planned(&Repo::with_job(INFERENCE), 4, &[])["gpus"].take()), (vec![], json!(4)));
    let split = INFERENCE.replace("name: '',", "args: [--tensor_parallel_size=4],");
    assert_eq!(findings(&split), ["parallelism-does-not-fit"]);
    let pod = "{containers: [{name: main, resources: {limits: {nvidia.com/gpu: 8}}}]}";
    let llm = format!(
        "apiVersion: serving.kserve.io/v1alpha2\nkind: LLMInferenceService\nmetadata: {{name: chat}}\n\
         spec: {{parallelism: {{data: 24, dataLocal: 8}}, template: {pod}, worker: {pod}}}\n"
    );
    assert_needs_gpus(&Repo::with_job(&llm), 24);
}

#[test]
fn a_container_in_an_unknown_kind_is_judged_around_its_placeholders() {
    let repo = Repo::with_job(WORKFLOW);
    assert_eq!(repo.findings(""), ["judged-by-shape"]);
    assert_eq!(planned(&repo, 8, &[])["fit"], "unknown");
    assert_eq!(Repo::with_job(&WORKFLOW.replace("resources:", "computeResources:")).findings(""), ["judged-by-shape"]);
    repo.edit("job.yaml", "{limits: {nvidia.com/gpu: 1, ", "{requests: {nvidia.com/gpu: 1}, limits: {");
    repo.muster("check").exits(0).says("warning[invalid-resources]");
}

#[test]
fn a_job_is_found_inside_another_kind_and_inside_its_text() {
    let job = crate::support::jobs::TRAIN.replace("name: tensorflow", "name: main");
    let indented: String = job.lines().map(|line| format!("    {line}\n")).collect();
    for holder in ["trial:", "manifest: |"] {
        let text =
            format!("apiVersion: example.com/v1\nkind: Study\nmetadata: {{name: a}}\nspec:\n  {holder}\n{indented}");
        assert_eq!(findings(&text), ["missing-main-container"], "{holder}");
    }
}

#[test]
fn each_is_rendered_as_it_was_written_under_any_setting() {
    let of_cluster = WORKFLOW.replace("WorkflowTemplate", "ClusterWorkflowTemplate");
    for text in [DEPLOYMENT, FLINK, SPARK, INFERENCE, WORKFLOW, &of_cluster] {
        let repo = Repo::with_job(text);
        let written = repo.objects("");
        repo.write("muster.toml", "emit = 'jobs'\non-edit = 'replace'\n");
        assert_eq!([repo.objects(""), repo.objects("--verbatim")], [written.clone(), written]);
        let is_placed = repo.objects("--namespace team-a")[0]["metadata"]["namespace"] == "team-a";
        assert_eq!(is_placed, text != of_cluster);
    }
}

#[test]
fn kserve_refuses_a_dot_in_a_name_and_a_minimum_above_the_maximum() {
    assert_eq!(findings(&INFERENCE.replace("name: chat", "name: llama-3.1")), ["invalid-job-name"]);
    let up_to = |most: u8| INFERENCE.replace("minReplicas: 2", &format!("minReplicas: 2\n    maxReplicas: {most}"));
    assert_eq!(findings(&up_to(1)), ["invalid-replicas"]);
    assert_eq!(findings(&up_to(0)), NONE);
    assert_eq!(findings(&up_to(2)), NONE);
}

#[test]
fn spark_refuses_a_dot_in_a_name_and_node_selectors_at_two_levels() {
    assert_eq!(findings(&SPARK.replace("name: rollup", "name: rollup-1.2")), ["invalid-job-name"]);
    let shared = SPARK.replace("type: Python", "type: Python\n  nodeSelector: {pool: a}");
    assert_eq!(findings(&shared), NONE);
    assert_eq!(findings(&shared.replace("cores: 1,", "nodeSelector: {zone: b},")), ["conflicting-fields"]);
}

#[test]
fn flink_s_operator_refuses_a_long_name_its_own_keys_and_no_service_account() {
    assert_eq!(findings(&FLINK.replace("clicks", &"a".repeat(45))), NONE);
    assert_eq!(findings(&FLINK.replace("clicks", &"a".repeat(46))), ["invalid-job-name"]);
    assert_eq!(findings(&FLINK.replace("  serviceAccount: flink\n", "")), ["missing-field"]);
    assert_eq!(findings(&FLINK.replace("serviceAccount: flink", "executionRoleArn: role")), NONE);
    assert_eq!(findings(&FLINK.replace("{taskmanager:", "{kubernetes.cluster-id: a, taskmanager:")), ["invalid-value"]);
}

#[test]
fn spark_s_own_property_sets_the_cpu_request_of_a_pod() {
    let limited = SPARK.replace("cores: 4,", "cores: 4, coreLimit: '2',");
    assert_eq!(findings(&limited), ["invalid-resources"]);
    let property = "sparkConf: {spark.kubernetes.executor.request.cores: 1500m}";
    assert_eq!(findings(&limited.replace("type: Python", property)), NONE);
}

#[test]
fn an_llm_service_s_workers_need_one_whole_kind_of_parallelism() {
    let with = |parallelism: &str| {
        findings(&format!(
            "apiVersion: serving.kserve.io/v1alpha2\nkind: LLMInferenceService\nmetadata: {{name: chat}}\n\
             spec: {{parallelism: {{{parallelism}}}, worker: {{containers: [{{name: main}}]}}}}\n"
        ))
    };
    assert_eq!(with("pipeline: 2"), NONE);
    assert_eq!(with("tensor: 8"), ["missing-field"]);
    assert_eq!(with("data: 2"), ["missing-field"]);
    assert_eq!(with("data: 2, dataLocal: 1, pipeline: 2"), ["conflicting-fields"]);
}
