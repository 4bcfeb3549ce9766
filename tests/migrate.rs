//! `muster migrate`, and the same comparison in `plan --base`.

use std::process::Command;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::delivery::committed;
use crate::support::{Repo, Run, files_under, project, replaced};

const TORCHRUN: &str = "\
# Trains the ranker.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
  namespace: ml
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  runPolicy: {activeDeadlineSeconds: 3600, backoffLimit: 2}
  pytorchReplicaSpecs:
    # The master trains too.
    Master:
      replicas: 1
      template: &pod
        spec:
          # Only this pool has the data.
          nodeSelector: {pool: a100}
          containers:
            - name: pytorch
              image: example.com/train:1 # Pinned for the paper.
              command: [torchrun, train.py]
              resources: {limits: {nvidia.com/gpu: 1}}
              volumeMounts: [{name: checkpoints, mountPath: /out}]
          volumes:
            - name: checkpoints
              persistentVolumeClaim: {claimName: checkpoints}
    Worker: {replicas: 1, template: *pod}
";

const MPI: &str = "\
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: train, namespace: ml}
spec:
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: example.com/train:1
              command: [mpirun, --allow-run-as-root, --bind-to, none, python, /workspace/train.py]
    Worker:
      replicas: 2
      template:
        spec:
          containers: [{name: worker, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 1}}}]
";

fn plain() -> String {
    replaced(TORCHRUN, "[torchrun, train.py]", "[python, train.py]")
}

/// The job and its runtime after `--write`.
fn migrated(job: &str) -> (Repo, Run) {
    let repo = Repo::with_job(job);
    let run = repo.muster("migrate --write").exits(0);
    (repo, run)
}

fn losses(run: &Run) -> Vec<&str> {
    run.stderr.lines().filter_map(|line| line.strip_prefix("  lost")).map(str::trim).collect()
}

#[test]
fn a_new_error_is_listed_under_the_job_that_has_it() {
    let long = replaced(TORCHRUN, "name: train\n", &format!("name: {}\n", "a".repeat(50)));
    let repo = Repo::with_job(&replaced(&long, "namespace: ml", "namespace: ab"));
    repo.write("a.yaml", TORCHRUN).write("z.yaml", &long);
    let run = repo.muster("migrate").exits(1);
    let last = run.stderr.split("(z.yaml)").nth(1).unwrap();
    assert!(last.contains("(invalid-job-name: "), "{run}");
}

#[test]
fn a_job_becomes_a_short_train_job_with_its_comments() {
    let (repo, run) = migrated(TORCHRUN);
    insta::assert_snapshot!(format!("{}\n{}", repo.read("job.yaml"), run.stderr));
    assert_eq!(repo.findings(""), [""; 0]);
}

#[test]
fn a_fixed_world_size_is_a_loss_for_an_automatic_job() {
    let job = replaced(&plain(), "  labels:", "  annotations: {muster/max-replicas: '7'}\n  labels:");
    migrated(&job);
    let job = job.replace("PyTorch", "XGBoost").replace("pytorchReplica", "xgbReplica").replace("pytorch", "xgboost");
    Repo::with_job(&job).muster("migrate").exits(1).says("`WORLD_SIZE` now has a fixed value");
}

#[test]
fn only_the_job_changes_in_its_file() {
    let (before, after) =
        ("# First.\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: a}\r\n---\r\n", "\r\n# Last.\r\n");
    let (repo, _) = migrated(&format!("\u{feff}{before}{}{after}", TORCHRUN.replace('\n', "\r\n")));
    let text = repo.read("job.yaml");
    assert!(text.starts_with(&format!("\u{feff}{before}# Trains")) && text.ends_with(after), "{text}");
    assert!(text.contains("kind: TrainJob\r\n") && !text.replace("\r\n", "").contains('\n'), "{text}");
}

#[test]
#[ignore = "needs kustomize"]
fn the_base_of_an_overlay_is_not_written_when_it_is_named() {
    let repo = Repo::new();
    repo.write("base/job.yaml", TORCHRUN).write("base/kustomization.yaml", "resources: [job.yaml]\n");
    repo.write("prod/kustomization.yaml", "resources: [../base]\nnamePrefix: prod-\n");
    repo.muster("migrate base/job.yaml --write").exits(0).says("Put the printed text in its place");
    assert_eq!(repo.read("base/job.yaml"), TORCHRUN);
}

#[test]
fn a_program_that_reads_the_old_variables_gets_them_at_any_size() {
    let (repo, _) = migrated(&plain());
    repo.edit("job.yaml", "numNodes: 2", "numNodes: 5");
    repo.muster("plan --ranks").exits(0).says("train-node-0-0.train:23456");
    assert_eq!(repo.findings(""), [""; 0]);
    assert!(!migrated(TORCHRUN).0.read("job.yaml").contains("WORLD_SIZE"));
    assert!(migrated(&replaced(TORCHRUN, "train.py]", "train.py, $(RANK)]")).0.read("job.yaml").contains("name: RANK"));
}

#[test]
fn a_variable_that_changes_through_a_reference_is_listed() {
    let env = "env: [{name: MASTER_PORT, value: '1234'}, {name: URL, value: 'x:$(MASTER_PORT)'}]";
    let (_, run) = migrated(&replaced(&plain(), "command: [python", &format!("{env}\n              command: [python")));
    run.says("`URL` has another value");
}

#[test]
fn jobs_with_the_same_pods_share_a_runtime() {
    let other =
        |name: &str| TORCHRUN.replace("name: train\n", &format!("name: {name}\n")).replace("train.py", "tune.py");
    let repo = Repo::with_job(TORCHRUN);
    repo.write("later.yaml", other("later")).write("tune.yaml", other("tune"));
    repo.write("far.yaml", other("far").replace("a100", "h100"));
    repo.muster("migrate train tune far --write").exits(0);
    repo.muster("migrate --write")
        .exits(0)
        .says("later (later.yaml) becomes a TrainJob with the TrainingRuntime train-runtime");
    let runtimes = |file: &str| repo.read(file).matches("\nkind: TrainingRuntime").count();
    assert_eq!(["job.yaml", "tune.yaml", "later.yaml", "far.yaml"].map(runtimes), [1, 0, 0, 1]);
    repo.muster("check").exits(0);
}

#[test]
fn a_document_that_follows_three_dots_is_kept() {
    let text = format!("{TORCHRUN}...\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\n");
    assert_eq!(migrated(&text).0.read("job.yaml"), text);
}

#[test]
fn a_runtime_in_another_folder_is_not_shared() {
    let (repo, _) = migrated(TORCHRUN);
    repo.write("team/tune.yaml", replaced(TORCHRUN, "name: train\n", "name: tune\n"));
    repo.muster("migrate --write").exits(0).says("with the TrainingRuntime tune-runtime");
}

#[test]
fn the_bounds_of_an_automatic_job_come_to_count_every_node() {
    let job = replaced(TORCHRUN, "  namespace: ml\n", "  namespace: ml\n  annotations: {muster/max-replicas: '7'}\n");
    let text = migrated(&job).0.read("job.yaml");
    assert!(text.contains("muster/max-replicas: \"8\"") && text.contains("muster/min-replicas: \"2\""), "{text}");
}

#[test]
fn a_shared_runtime_stands_before_every_job_of_its_file() {
    let (repo, _) = migrated(&format!("{TORCHRUN}---\n{}", replaced(TORCHRUN, "name: train\n", "name: adapt\n")));
    let text = repo.read("job.yaml");
    let kinds: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("kind: ")).collect();
    assert_eq!(kinds, ["TrainingRuntime", "TrainJob", "TrainJob"]);
}

#[test]
fn a_reference_to_the_container_follows_its_new_name() {
    let env = "env: [{name: CPUS, valueFrom: {resourceFieldRef: {containerName: pytorch, resource: limits.cpu}}}]";
    let (repo, _) =
        migrated(&replaced(TORCHRUN, "command: [torchrun", &format!("{env}\n              command: [torchrun")));
    assert!(repo.read("job.yaml").contains("containerName: node"));
}

#[test]
fn a_field_that_cannot_be_read_is_not_dropped() {
    for (from, to) in [("backoffLimit", "backofLimit"), ("Worker: {replicas: 1", "Worker: {replicas: two")] {
        let job = replaced(TORCHRUN, from, to);
        let repo = Repo::with_job(&job);
        repo.muster("migrate --write").exits(1).says("the old job is invalid");
        assert_eq!(repo.read("job.yaml"), job);
    }
}

#[test]
fn a_suspended_job_stays_so() {
    let job = replaced(&replaced(TORCHRUN, "backoffLimit: 2", "suspend: true"), "kueue.x-k8s.io/queue-name", "team");
    assert!(migrated(&job).0.read("job.yaml").contains("\n  suspend: true\n"));
}

#[test]
fn an_object_that_refers_to_the_old_kind_is_a_loss() {
    let scaler = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: grow, namespace: ml}\n\
        spec: {maxReplicas: 4, scaleTargetRef: {apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: train}}\n";
    let repo = Repo::with_job(TORCHRUN);
    repo.write("scaler.yaml", scaler).muster("migrate").exits(1).says("`grow` refers to it as a PyTorchJob");
    repo.write("scaler.yaml", replaced(scaler, "name: train", "name: other")).muster("migrate").exits(0);
}

#[test]
fn a_loss_is_named_and_nothing_is_written() {
    let own_worker =
        "template: {spec: {containers: [{name: pytorch, image: example.com/train:1, command: [torchrun, train.py]}]}}";
    for (from, to, loss) in [
        ("backoffLimit: 2", "ttlSecondsAfterFinished: 60", "clean-up: `ttlSecondsAfterFinished` is gone"),
        ("  runPolicy", "  elasticPolicy: {minReplicas: 1, maxReplicas: 3}\n  runPolicy", "elastic from 1 to 3 nodes"),
        ("template: *pod", own_worker, "mounts: in Master, `/out` had"),
        ("train.py]", "train.py, --board=train-master-0]", "names a host `train-master-…`"),
        (
            "[torchrun, train.py]",
            "[bash, -c, 'case $HOSTNAME in *master*) ./prepare;; esac; torchrun train.py']",
            "no longer runs `./prepare`",
        ),
        (
            "template: *pod}\n",
            "template: *pod}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: board, namespace: ml}\n\
             spec: {selector: {training.kubeflow.org/job-name: train}, ports: [{port: 6006}]}\n",
            "the Service `board` selects",
        ),
        ("backoffLimit: 2", "schedulingPolicy: {queue: a}", "pass --gang"),
    ] {
        let job = replaced(TORCHRUN, from, to);
        let repo = Repo::with_job(&job);
        let run = repo.muster("migrate --write").exits(1);
        assert!(losses(&run).iter().any(|line| line.contains(loss)) && run.stdout.contains("kind: TrainJob"), "{run}");
        assert_eq!(repo.read("job.yaml"), job);
    }
}

#[test]
fn a_priority_that_kueue_took_from_the_policy_is_not_dropped() {
    let job = replaced(TORCHRUN, "backoffLimit: 2", "schedulingPolicy: {priorityClass: high}");
    Repo::with_job(&job).muster("migrate --gang kueue").exits(1).says("the priority `high`");
    let job = replaced(&job, "nodeSelector: {pool: a100}", "priorityClassName: high");
    Repo::with_job(&job).muster("migrate --gang kueue").exits(0);
}

#[test]
fn a_gang_keeps_its_queue() {
    let job = replaced(
        &replaced(TORCHRUN, "backoffLimit: 2", "schedulingPolicy: {queue: a}"),
        "kueue.x-k8s.io/queue-name",
        "team",
    );
    let repo = Repo::with_job(&job);
    repo.muster("migrate --write --gang volcano").exits(0);
    let objects = repo.objects("--verbatim");
    let group = objects.iter().find(|object| object["kind"] == "PodGroup").unwrap();
    assert_eq!([&group["spec"]["queue"], &group["spec"]["minMember"]], [&json!("a"), &json!(2)]);
}

#[test]
fn an_object_that_names_an_old_host_is_a_loss() {
    let map =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: peers, namespace: ml}\ndata: {STORE: 'train-master-0:80'}\n";
    let repo = Repo::with_job(TORCHRUN);
    repo.write("peers.yaml", map)
        .muster("migrate")
        .exits(1)
        .says("the ConfigMap `peers` names a host `train-master-…`");
    repo.write("peers.yaml", replaced(map, "master-0", "worker-$i")).muster("migrate").exits(1);
    repo.write("peers.yaml", replaced(map, "train-", "pre-train-")).muster("migrate").exits(0);
}

#[test]
fn a_variable_of_the_job_does_not_change_where_it_meets() {
    let env = "env: [{name: JOBSET_NAME, value: q}]";
    let (repo, _) =
        migrated(&replaced(&plain(), "command: [python", &format!("{env}\n              command: [python")));
    repo.muster("plan --ranks").exits(0).says("train-node-0-0.train:23456");
    assert!(repo.read("job.yaml").contains("{name: JOBSET_NAME, value: q}"));
}

#[test]
fn a_runtime_is_named_after_the_prefix_of_a_generated_name() {
    let run = Repo::with_job(&replaced(TORCHRUN, "name: train\n", "generateName: train-\n")).muster("migrate");
    assert!(run.stdout.contains("name: train-runtime\n") && !run.stdout.contains("xxxxx"), "{run}");
}

#[test]
fn the_comment_that_names_the_old_schema_is_taken_out() {
    let (repo, run) = migrated(&format!("# yaml-language-server: $schema=.schemas/pytorchjob.json\n{TORCHRUN}"));
    run.says("these have no place in the new text: `# yaml-language-server");
    assert_eq!(repo.read("job.yaml"), migrated(TORCHRUN).0.read("job.yaml"));
}

#[test]
#[ignore = "needs kustomize"]
fn the_text_of_an_overlay_is_said_to_be_as_that_builds_it() {
    let repo = Repo::new();
    repo.write("base/job.yaml", TORCHRUN).write("base/kustomization.yaml", "resources: [job.yaml]\n");
    repo.write("a/kustomization.yaml", "resources: [../base]\nnamePrefix: a-\n");
    repo.write("b/kustomization.yaml", "resources: [../base]\nnamePrefix: b-\n");
    repo.muster("migrate").exits(0).says("as a/kustomization.yaml builds it").says("as b/kustomization.yaml builds it");
}

#[test]
fn another_job_that_names_an_old_host_is_a_loss() {
    let other = replaced(TORCHRUN, "name: train\n", "name: tune\n");
    let repo = Repo::with_job(TORCHRUN);
    repo.write("tune.yaml", replaced(&other, "train.py]", "train.py, --store=train-master-0]"));
    repo.muster("migrate train").exits(1).says("the PyTorchJob `tune` names a host `train-master-…`");
    repo.write("tune.yaml", other).muster("migrate train").exits(0);
}

#[test]
fn a_health_check_on_the_old_kind_is_a_loss() {
    let app = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n\
        metadata: {name: jobs, namespace: flux-system}\nspec:\n  interval: 5m\n  prune: true\n  path: ./jobs\n  \
        sourceRef: {kind: GitRepository, name: flux-system}\n  \
        healthChecks: [{apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: train, namespace: ml}]\n";
    let repo = Repo::new();
    repo.write("flux.yaml", app).write("jobs/job.yaml", TORCHRUN);
    repo.muster("migrate train").exits(1).says("the Kustomization `jobs` refers to it as a PyTorchJob");
}

#[test]
fn a_named_runtime_is_patched() {
    let repo = Repo::with_job(&plain());
    repo.muster("migrate --runtime torch").exits(2).says("there is no runtime `torch`");
    let example = std::fs::read_to_string(project("fixtures/rules/migration-loses/good.yaml")).unwrap();
    let runtime = example.split("---").next().unwrap().replace("kind: Training", "kind: ClusterTraining");
    repo.write("runtime.yaml", &runtime);
    assert_eq!(losses(&repo.muster("migrate --runtime torch").exits(1)).len(), 1);
    repo.write("runtime.yaml", runtime.replace("backoffLimit: 0", "backoffLimit: 2"));
    repo.muster("migrate --runtime torch --write").exits(0);
    let job = repo.objects("--verbatim").into_iter().find(|object| object["kind"] == "Job").unwrap();
    assert_eq!(job["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], "checkpoints");
}

#[test]
fn an_error_that_the_old_job_had_too_is_no_loss() {
    let (repo, _) = migrated(&replaced(TORCHRUN, "[torchrun, train.py]", "[bash, -c, torchrun train.py, a b]"));
    repo.muster("check").exits(1).says("missplit-command");
}

#[test]
fn a_job_that_a_sync_applies_before_its_runtime_is_not_written() {
    let in_wave = |wave: &str| {
        let annotations = format!("  annotations: {{argocd.argoproj.io/sync-wave: '{wave}'}}\n  labels:");
        Repo::with_job(&replaced(TORCHRUN, "  labels:", &annotations)).muster("migrate --write")
    };
    in_wave("-1").exits(1).says("before its runtime");
    in_wave("1").exits(0);
}

#[test]
fn a_job_that_is_built_is_only_printed() {
    let job = replaced(TORCHRUN, "train:1", "train:${TAG}");
    let repo = Repo::with_job(&job);
    let run = repo.muster("migrate --write --var TAG=7").exits(0).says("Put the printed text in its place in job.yaml");
    assert!(run.stdout.contains("kind: TrainJob") && repo.read("job.yaml") == job, "{run}");
}

#[test]
fn a_word_that_only_contains_an_old_host_is_no_loss() {
    migrated(&replaced(TORCHRUN, "train.py]", "train.py, --out=/out/pretrain-worker-0, --log=train-worker-logs]"));
}

#[test]
fn a_finalizer_that_is_left_out_is_listed() {
    let (_, run) = migrated(&replaced(TORCHRUN, "  labels:", "  finalizers: [example.com/archive]\n  labels:"));
    run.says("`finalizers` is left out");
}

#[test]
fn a_migration_by_hand_is_compared_in_the_plan() {
    let repo = Repo::with_job(&plain());
    committed(&repo).muster("migrate --write").exits(0);
    let careful = repo.read("job.yaml");
    assert!(!repo.muster("plan --base main").exits(0).stderr.contains("migration-loses"));
    repo.write(
        "job.yaml",
        replaced(&careful, "  trainer:\n", "  trainer:\n    env: [{name: NCCL_DEBUG, value: INFO}]\n"),
    );
    repo.muster("plan --base main").says("`NCCL_DEBUG`");
    for (from, to, loss) in [
        ("numNodes: 2", "numNodes: 1", "Pods: it had 2, and now has 1"),
        ("mountPath: /out", "mountPath: /data", "`/out` had"),
        ("name: WORLD_SIZE", "name: SIZE", "nothing sets `WORLD_SIZE` now"),
    ] {
        repo.write("job.yaml", replaced(&careful, from, to));
        let run = repo.muster("plan --base main").says("warning[migration-loses]");
        assert!(run.stderr.split_whitespace().collect::<Vec<_>>().join(" ").contains(loss), "{run}");
    }
}

#[test]
fn the_namespace_that_an_app_gives_is_not_written() {
    let app = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: a, namespace: argocd}\nspec:\n  \
        project: default\n  source: {repoURL: 'https://example.com/r.git', path: jobs}\n  \
        destination: {server: 'https://kubernetes.default.svc', namespace: ml}\n";
    let repo = Repo::new();
    repo.write("app.yaml", app).write("jobs/job.yaml", replaced(TORCHRUN, "  namespace: ml\n", ""));
    repo.muster("migrate --write").exits(0);
    let text = repo.read("jobs/job.yaml");
    assert!(text.contains("kind: TrainJob") && !text.contains("namespace"), "{text}");
}

#[test]
fn every_recorded_job_migrates_or_has_its_loss_named() {
    let folder = project("fixtures/recorded/operators");
    let is_old = |name: &String| ["pytorchjob", "mpijob", "jaxjob", "xgboostjob"].iter().any(|it| name.starts_with(it));
    let is_migrated = |name: String| {
        let repo = Repo::with_job(&std::fs::read_to_string(folder.join(&name)).unwrap());
        (repo.muster("check --allow pitfall").code == 0).then(|| {
            let run = repo.muster("migrate --write --allow pitfall");
            assert!(run.code == i32::from(!losses(&run).is_empty()), "{name}: {run}");
            repo.muster("check --allow pitfall").exits(0);
            run.code == 0
        })
    };
    let names = files_under(&folder).into_par_iter().filter(|name| is_old(name) && name.ends_with(".yaml"));
    let (migrated, refused): (Vec<_>, Vec<_>) = names.filter_map(is_migrated).partition(|&is_migrated| is_migrated);
    assert!(migrated.len() > 15 && refused.len() > 5, "{} and {}", migrated.len(), refused.len());
}

/// Each rank that has finished, with its local rank and the size of its world.
fn rehearse(repo: &Repo) -> Vec<[Value; 3]> {
    let mut command = Command::new(project("fixtures/rehearsal/rehearse"));
    command.arg(repo.path("job.yaml")).env("MUSTER", env!("CARGO_BIN_EXE_muster"));
    let report = Run::of(&mut command, "").exits(0).json();
    assert_eq!(report["outcome"], "runs", "{report}");
    let ranks = report["ranks"].as_array().unwrap().iter();
    ranks.map(|rank| ["rank", "local_rank", "size"].map(|key| rank[key].clone())).collect()
}

#[test]
#[ignore = "needs torch, Open MPI 4, sshd and leave to make namespaces"]
fn rehearsal_gives_the_same_ranks_before_and_after() {
    for job in [TORCHRUN.into(), plain(), MPI.into()] {
        let [before, after] = std::thread::scope(|scope| {
            let runs = [Repo::with_job(&job), migrated(&job).0].map(|repo| scope.spawn(move || rehearse(&repo)));
            runs.map(|run| run.join().unwrap())
        });
        assert!(before.len() == 2 && before == after, "{before:?} and {after:?} for:\n{job}");
    }
}
