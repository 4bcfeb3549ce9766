//! What each operator makes.

use serde_json::json;

use super::{Fill, V1, V2, hostfile, job, launcher_spec, name, of_kind, only, workers};
use crate::support::{Repo, env_value, labels, muster_in, project};

const VERBATIM: &str = "--verbatim -n team-a --allow pitfall";

#[test]
fn the_examples_render_whole_and_without_a_finding() {
    for slug in ["mpijob-v2beta1", "mpijob-v1"] {
        let run = muster_in(&project("fixtures/kinds"), &format!("render --verbatim -n team-a {slug}.yaml")).exits(0);
        assert_eq!(run.stderr, "");
        insta::assert_snapshot!(slug, run.stdout);
    }
}

#[test]
fn each_implementation_gets_its_own_hostfile_form_and_variables() {
    for (implementation, line, variable) in [
        ("OpenMPI", "solve-worker-0.solve.team-a.svc slots=2", "OMPI_MCA_orte_default_hostfile"),
        ("Intel", "solve-worker-0.solve.team-a.svc:2", "I_MPI_HYDRA_HOST_FILE"),
        ("MPICH", "solve-worker-0.solve.team-a.svc:2", "HYDRA_HOST_FILE"),
    ] {
        let objects = job(V2).fill("spec", &format!("mpiImplementation: {implementation}")).objects(VERBATIM);
        let container = &launcher_spec(&objects)["containers"][0];
        assert_eq!(hostfile(&objects).lines().next(), Some(line));
        assert_eq!(env_value(container, variable), Some("/etc/mpi/hostfile"));
        assert_eq!(env_value(container, "I_MPI_PERHOST"), (implementation == "Intel").then_some("2"));
    }
}

#[test]
fn a_launcher_that_is_a_worker_comes_first_and_shifts_the_indices() {
    let objects = job(V2).fill("spec", "runLauncherAsWorker: true").objects(VERBATIM);
    assert_eq!(hostfile(&objects).lines().next(), Some("solve-launcher.solve.team-a.svc slots=2"));
    assert_eq!(workers(&objects)[0]["metadata"]["labels"]["training.kubeflow.org/replica-index"], "1");
    assert_eq!(only(&objects, "Service")["spec"]["publishNotReadyAddresses"], true);
    assert!(!launcher_spec(&objects).to_string().contains("NVIDIA_VISIBLE_DEVICES"));
}

#[test]
fn any_gpu_limit_puts_a_v1_launcher_in_the_hostfile() {
    let repo = job(V1).fill("launcher-container", "resources: {limits: {example.com/gpu-memory: 4}}");
    let expected = "solve-launcher slots=2\nsolve-worker-0 slots=2\nsolve-worker-1 slots=2\n";
    assert_eq!(hostfile(&repo.objects(VERBATIM)), expected);
}

#[test]
fn with_no_namespace_nothing_names_one() {
    let objects = job(V2).objects("--verbatim");
    assert_eq!(hostfile(&objects), "solve-worker-0.solve slots=2\nsolve-worker-1.solve slots=2\n");
    assert_eq!(workers(&objects)[0]["spec"].get("dnsConfig"), None);

    let objects = job(V1).objects("--verbatim");
    let namespace = &launcher_spec(&objects)["initContainers"][0]["env"][1];
    assert_eq!(namespace["valueFrom"], json!({ "fieldRef": { "fieldPath": "metadata.namespace" } }));
    assert_eq!(only(&objects, "RoleBinding")["subjects"][0].get("namespace"), None);
}

#[test]
fn operator_settings_reach_the_objects() {
    let settings = "[operator]\ncluster-domain = 'gpu.example'\nkubectl-image = 'example.com/kubectl:1'\n";
    let objects = job(V2).write("muster.toml", settings).objects(VERBATIM);
    assert_eq!(hostfile(&objects).lines().next(), Some("solve-worker-0.solve.team-a.svc.gpu.example slots=2"));
    assert_eq!(workers(&objects)[0]["spec"]["dnsConfig"]["searches"], json!(["solve.team-a.svc.cluster.local"]));

    let objects = job(V1).write("muster.toml", settings).objects(VERBATIM);
    assert_eq!(launcher_spec(&objects)["initContainers"][0]["image"], "example.com/kubectl:1");
}

#[test]
fn a_suspended_v2beta1_job_keeps_a_suspended_launcher_and_no_group() {
    let objects = job(V2).fill("run-policy", "suspend: true").objects(&format!("{VERBATIM} --gang volcano"));
    assert_eq!(labels(&objects), ["Service/solve", "ConfigMap/solve-config", "Job/solve-launcher"]);
    assert_eq!(only(&objects, "Job")["spec"]["suspend"], true);
    assert_eq!(launcher_spec(&objects)["schedulerName"], "volcano");
}

#[test]
fn other_dormant_jobs_make_nothing() {
    let multikueue = "managedBy: kueue.x-k8s.io/multikueue";
    for (version, policy) in [(V1, "suspend: true"), (V1, multikueue), (V2, multikueue), (V2, "managedBy: a.b/c")] {
        let objects = job(version).fill("run-policy", policy).objects(&format!("{VERBATIM} --gang volcano"));
        assert_eq!(labels(&objects), [""; 0], "{version} {policy}");
    }
}

#[test]
fn hosts_and_the_gang_follow_an_automatic_count() {
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": { "name": "a" },
        "status": {
            "allocatable": { "cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110", "nvidia.com/gpu": "5" },
            "conditions": [{ "type": "Ready", "status": "True" }],
        },
    });
    let cluster = Repo::new();
    cluster.write("nodes.json", json!({ "apiVersion": "v1", "kind": "List", "items": [node] }).to_string());
    for version in [V1, V2] {
        let repo = (job(version).change("      replicas: 2\n", ""))
            .fill("metadata", "annotations: {muster/max-replicas: '8'}")
            .fill("worker-container", "resources: {limits: {nvidia.com/gpu: 1}}");
        let snapshot = cluster.path("nodes.json");
        let objects = repo.objects(&format!("{VERBATIM} --gang volcano --snapshot {}", snapshot.display()));
        assert_eq!((workers(&objects).len(), hostfile(&objects).lines().count()), (5, 5));
        assert_eq!(only(&objects, "PodGroup")["spec"]["minMember"], 6);
    }
}

#[test]
fn a_delivered_v1_job_reaches_its_workers_by_their_new_names() {
    let objects = job(V1).objects("-n team-a");
    let pods: Vec<_> = workers(&objects).into_iter().map(name).collect();
    assert_ne!(pods[0], "solve-worker-0");
    assert_eq!(hostfile(&objects), format!("{} slots=2\n{} slots=2\n", pods[0], pods[1]));
    assert_eq!(only(&objects, "Role")["rules"][1]["resourceNames"], json!(pods));
}

#[test]
fn a_delivered_v1_launcher_knows_itself_in_the_hostfile() {
    let repo = job(V1).fill("launcher-container", "resources: {limits: {nvidia.com/gpu: 1}}");
    let objects = repo.objects("-n team-a --allow pitfall");
    assert_eq!(hostfile(&objects).split(' ').next(), launcher_spec(&objects)["hostname"].as_str());
}

#[test]
fn only_the_operator_lets_a_launcher_with_no_workers_exec_in_every_pod() {
    let repo = job(V1).change("replicas: 2", "replicas: 0");
    let rules = |arguments| only(&repo.objects(arguments), "Role")["rules"].as_array().unwrap().clone();
    assert_eq!(rules(VERBATIM)[1], json!({ "apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"] }));
    assert_eq!(rules("--allow pitfall").len(), 1);
}

#[test]
fn two_v1_jobs_may_share_an_account() {
    let repo = job(V1).fill("launcher-pod", "serviceAccountName: runner");
    repo.write("other.yaml", repo.read("job.yaml").replace("name: solve", "name: other"));
    assert_eq!(repo.findings(""), [""; 0]);
    let objects = repo.objects("");
    assert_eq!(name(only(&objects, "ServiceAccount")), "runner");
    let bound: Vec<_> = of_kind(&objects, "RoleBinding").map(|binding| &binding["subjects"][0]["name"]).collect();
    assert_eq!(bound, ["runner", "runner"]);
}
