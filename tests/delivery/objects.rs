//! What the delivery pass does to the operator's objects.

use serde_json::json;

use super::{ALL_KINDS, assert_no_dangling_reference, kind_fixtures, pods, selects, takes_revision};
use crate::support::jobs::{TRAIN, annotated, automatic, gpu_node, list};
use crate::support::{Repo, find, labels, project, replaced};

#[test]
fn the_example_repo_as_a_whole() {
    let repo = Repo::copy_of("fixtures/example");
    repo.muster("check").exits(0).says("no problems");
    insta::assert_snapshot!(repo.muster("render jobs/ranking.yaml"));
    insta::assert_snapshot!("example_objects", labels(&repo.objects("")).join("\n"));
}

#[test]
fn every_kind_is_marked_renamed_and_still_wired() {
    for (name, repo) in kind_fixtures() {
        for gang in ["none", "volcano", "scheduler-plugins", "pdb"] {
            let objects = repo.objects(&format!("{ALL_KINDS} --gang {gang}"));
            assert_no_dangling_reference(&objects);
            let revision = pods(&objects).next().unwrap()["metadata"]["labels"]["muster/revision"].as_str().unwrap();
            for object in objects.iter().filter(|object| object["metadata"]["labels"]["muster/job"].is_string()) {
                let metadata = &object["metadata"];
                let runs = ["Pod", "Job", "StatefulSet", "Deployment", "ConfigMap", "PodGroup"]
                    .contains(&object["kind"].as_str().unwrap());
                assert_eq!(
                    (takes_revision(object), metadata["name"].as_str().unwrap().contains(revision)),
                    (runs, runs),
                    "{name}: {metadata}"
                );
                assert_eq!(metadata["labels"]["app.kubernetes.io/managed-by"], "muster");
                assert_eq!(metadata["annotations"]["kustomize.toolkit.fluxcd.io/substitute"], "disabled");
                assert!(object["kind"] != "Secret" && object["spec"]["ttlSecondsAfterFinished"].is_null());
                if object["kind"] == "Service" {
                    assert_eq!(object["spec"]["selector"]["muster/revision"], revision);
                    assert!(pods(&objects).any(|pod| selects(&object["spec"]["selector"], pod)), "{name}: {metadata}");
                }
            }
        }
    }
}

#[test]
fn an_mpijob_v1_hostfile_names_the_delivered_pods() {
    let objects =
        Repo::with_job(&std::fs::read_to_string(project("fixtures/kinds/mpijob-v1.yaml")).unwrap()).objects(ALL_KINDS);
    let hostfile = objects.iter().find_map(|object| object["data"]["hostfile"].as_str()).unwrap();
    let pods: Vec<_> = hostfile.lines().map(|line| find(&objects, "Pod", line.split(' ').next().unwrap())).collect();
    assert!(pods.len() > 1);
}

#[test]
fn a_service_account_that_two_jobs_name_is_written_once_and_never_pruned() {
    let job = |name: &str| {
        let role = |extra: &str| {
            format!(
                "{{replicas: 1, template: {{spec: {{{extra}containers: [{{name: mpi, image: a, command: [run]}}]}}}}}}"
            )
        };
        format!(
            "---\napiVersion: kubeflow.org/v1\nkind: MPIJob\nmetadata: {{name: {name}}}\nspec: {{mpiReplicaSpecs: {{Launcher: {}, Worker: {}}}}}\n",
            role("serviceAccountName: shared, "),
            role("")
        )
    };
    let objects = Repo::with_job(&(job("a") + &job("b"))).objects(ALL_KINDS);
    assert_eq!(labels(&objects).iter().filter(|label| *label == "ServiceAccount/shared").count(), 1);
    assert_eq!(
        find(&objects, "ServiceAccount", "shared")["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"],
        "disabled"
    );
}

#[test]
fn duplicate_env_collapses_to_what_the_container_would_have_seen() {
    let env_after = |written: &str| {
        let objects = Repo::with_job(&format!("{TRAIN}              env: {written}\n")).objects("--allow pitfall");
        let mut env = objects[1]["spec"]["containers"][0]["env"].as_array().unwrap().clone();
        assert!(env.pop().unwrap()["value"].as_str().unwrap().contains("cluster"));
        json!(env)
    };
    assert_eq!(
        env_after("[{name: TF_CONFIG, value: mine}, {name: A, value: $$(TF_CONFIG)}]"),
        json!([{ "name": "A", "value": "$$(TF_CONFIG)" }])
    );
    assert_eq!(
        env_after("[{name: TF_CONFIG, value: mine}, {name: A, value: x$(TF_CONFIG)}]"),
        json!([{ "name": "MUSTER_OVERRIDDEN_0", "value": "mine" }, { "name": "A", "value": "x$(MUSTER_OVERRIDDEN_0)" }])
    );
}

#[test]
fn long_names_are_shortened_to_fit_and_keep_their_host_names() {
    let name = "n".repeat(54);
    let objects = Repo::with_job(&replaced(TRAIN, "name: train\n", &format!("name: {name}\n"))).objects("");
    let pod = &objects[1];
    assert_eq!(
        (pod["metadata"]["name"].as_str().unwrap().len(), &pod["spec"]["hostname"]),
        (63, &json!(format!("{name}-worker-0")))
    );
}

#[test]
fn a_kueue_group_takes_the_revision() {
    let job = TRAIN.replacen("metadata:\n", "metadata:\n  labels: {kueue.x-k8s.io/queue-name: research}\n", 1);
    let repo = Repo::with_job(&job);
    assert!(repo.muster("render").exits(1).says("bypasses-kueue").stdout.is_empty());
    let labels = &repo.objects("--gang kueue")[1]["metadata"]["labels"];
    assert_eq!(
        labels["kueue.x-k8s.io/pod-group-name"],
        format!("train-{}", labels["muster/revision"].as_str().unwrap())
    );
}

#[test]
fn a_job_can_keep_its_operator_and_gets_its_counts_filled_in() {
    let repo = Repo::with_job(TRAIN);
    repo.write(
        "kept.yaml",
        replaced(&automatic("kept"), "  annotations:\n", "  annotations:\n    muster/emit: jobs\n")
            + "              args: [\"${RANK}\"]\n",
    );
    let objects = repo.write("nodes.json", list([gpu_node("a", 7)])).objects("--snapshot nodes.json");
    let kept = find(&objects, "TFJob", "kept");
    assert_eq!((objects.len(), &kept["spec"]["tfReplicaSpecs"]["Worker"]["replicas"]), (5, &json!(5)));
    assert_eq!(kept["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/substitute"], "disabled");
}

#[test]
fn delivery_rules_reach_only_those_who_deliver_bare_pods() {
    let job = replaced(TRAIN, "\nspec:\n", "\nspec:\n  runPolicy: {backoffLimit: 2, ttlSecondsAfterFinished: 60}\n");
    let repo = Repo::with_job(&job);
    assert_eq!(repo.findings("--emit pods"), ["needs-operator"; 2]);
    repo.muster("render").exits(0).says("warning[needs-operator]");
    for quiet in ["check", "plan", "render --verbatim", "render --emit jobs"] {
        assert!(!repo.muster(quiet).exits(0).to_string().contains("needs-operator"), "{quiet}");
    }
    assert_eq!(repo.write("job.yaml", annotated(&job, "muster/emit: pods")).findings(""), ["needs-operator"; 2]);
}

#[test]
fn a_job_that_is_written_in_several_parts_loses_no_object() {
    let repo = Repo::with_job(&replaced(TRAIN, "replicas: 2", "replicas: 150"));
    let objects = repo.objects("");
    assert_eq!((objects.len(), pods(&objects).count()), (300, 150));
    assert_eq!(repo.muster("render").exits(0).stdout.matches("---\n").count(), 300);
}

#[test]
fn a_batch_job_can_be_named_as_reports_show_it() {
    let repo = Repo::with_job(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: evaluate},
        spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: 'x:1'}]}}}}",
    );
    for name in ["job/evaluate", "Job.batch/evaluate"] {
        repo.muster(&format!("ssh-key {name}")).exits(2).says("Job default/evaluate has no Pod that mounts");
    }
    repo.muster("ssh-key tfjob/evaluate").exits(2).says("there is no job");
}
