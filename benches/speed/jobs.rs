//! A seeded Git repo of valid jobs, a file each, in the kinds that kubeconform has schemas for too.

use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use crate::cluster::{PRODUCTS, TEAMS};

const SSHD: &str = "/usr/sbin/sshd -De";

#[derive(Clone, Copy)]
pub enum Size {
    /// Mostly small, and up to 32 workers.
    Mixed,
    Automatic,
    Workers(u32),
}

/// The first job is a PyTorchJob. Half of the jobs, that one included, start from a shell script.
pub fn write_repo(folder: &Path, jobs: usize, size: Size) {
    const KINDS: [fn(&Job) -> String; 10] =
        [pytorch, tensorflow, pytorch, mpi, volcano, pytorch, flink, mpi, pytorch, volcano];
    let mut random = Rng::with_seed(1);
    for at in 0..jobs {
        let job = Job::new(at, size, &mut random);
        let team = folder.join(format!("team-{}", job.team));
        fs::create_dir_all(&team).unwrap();
        fs::write(team.join(format!("{}.yaml", job.name)), KINDS[at % KINDS.len()](&job)).unwrap();
    }
    // Git's own files lie elsewhere, so that no program spends time walking past them.
    let store = format!("--separate-git-dir={}.git", folder.display());
    for arguments in [&["init", "--quiet", &store][..], &["add", "--all"]] {
        assert!(Command::new("git").args(arguments).current_dir(folder).status().unwrap().success());
    }
}

/// The text of the first job of every repo.
pub fn first() -> String {
    pytorch(&Job::new(0, Size::Mixed, &mut Rng::with_seed(1)))
}

struct Job {
    name: String,
    team: usize,
    workers: u32,
    is_automatic: bool,
    gpus: u32,
    product: &'static str,
    tag: u32,
    settings: usize,
    has_script: bool,
}

impl Job {
    fn new(at: usize, size: Size, random: &mut Rng) -> Self {
        let mixed = random.choice([1, 2, 2, 2, 3, 4, 4, 4, 8, 8, 16, 32]).unwrap();
        Self {
            name: format!("{}-{at}", random.choice(["pretrain", "finetune", "distil", "ranker", "embedder"]).unwrap()),
            team: random.usize(..TEAMS),
            workers: if let Size::Workers(count) = size { count } else { mixed },
            is_automatic: matches!(size, Size::Automatic),
            gpus: random.choice([1, 2, 4, 8]).unwrap(),
            product: random.choice(PRODUCTS).unwrap(),
            tag: random.u32(..),
            settings: random.usize(2..=5),
            has_script: at % 10 < 5,
        }
    }

    fn head(&self, api_version: &str, kind: &str) -> String {
        let Self { name, team, workers, .. } = self;
        let sizing = format!("  annotations:\n    muster/max-replicas: \"{}\"\n", workers * 2);
        let sizing = if self.is_automatic { sizing.as_str() } else { "" };
        format!(
            "# Owned by team {team}.\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n  \
             namespace: team-{team}\n  labels:\n    example.com/team: team-{team}\n{sizing}spec:\n"
        )
    }

    /// The fields of a container that runs `words`. No two jobs have the same script.
    fn command(&self, words: &str) -> String {
        if !self.has_script || words.starts_with(SSHD) {
            return format!("command: [{}]", words.replace(' ', ", "));
        }
        let Self { name, tag, .. } = self;
        format!(
            r#"command: [bash, -c]
        args:
          - |
            set -euo pipefail
            export NCCL_DEBUG="${{NCCL_DEBUG:-WARN}}"
            OUT=/data/runs/{name}
            mkdir -p "$OUT"
            RESUME=""
            if [ -f "$OUT/last.pt" ]; then
              RESUME="--resume $OUT/last.pt"
            fi
            echo "Starting {tag:08x} on $(hostname)"
            exec {words} --data "$DATASET" --out "$OUT" $RESUME"#
        )
    }

    /// At the depth of a role's fields.
    fn template(&self, container: &str, command: &str, gpus: u32, own_fields: &str) -> String {
        let Self { name, team, tag, product, .. } = self;
        let settings = ["LOG_LEVEL", "DATASET", "RUN_GROUP", "PRECISION", "SEED"].iter().take(self.settings);
        let env: String =
            settings.map(|key| format!("\n          - name: {key}\n            value: \"v{tag}\"")).collect();
        let command = self.command(command);
        let (cpus, memory) = (gpus.max(1) * 4, gpus.max(1) * 32);
        let limit = if gpus > 0 { format!("\n            nvidia.com/gpu: {gpus}") } else { String::new() };
        let template = format!(
            "\
template:
  spec:{own_fields}
    nodeSelector:
      nvidia.com/gpu.product: {product}
    tolerations:
      - key: nvidia.com/gpu
        operator: Exists
        effect: NoSchedule
    containers:
      - name: {container}
        image: example.com/team-{team}/{name}:{tag:08x}
        {command}
        env:{env}
        resources:
          limits:
            cpu: {cpus}
            memory: {memory}Gi{limit}
        volumeMounts:
          - name: shm
            mountPath: /dev/shm
          - name: data
            mountPath: /data
    volumes:
      - name: shm
        emptyDir:
          medium: Memory
      - name: data
        persistentVolumeClaim:
          claimName: datasets"
        );
        template.lines().map(|line| format!("      {line}\n")).collect()
    }

    fn role(&self, name: &str, replicas: u32, container: &str, command: &str, gpus: u32) -> String {
        format!("    {name}:\n      replicas: {replicas}\n{}", self.template(container, command, gpus, ""))
    }
}

fn pytorch(job: &Job) -> String {
    let role = |name, replicas| job.role(name, replicas, "pytorch", "torchrun train.py --epochs=3", job.gpus);
    let (head, roles) = (job.head("kubeflow.org/v1", "PyTorchJob"), role("Master", 1) + &role("Worker", job.workers));
    format!("{head}  nprocPerNode: \"{}\"\n  pytorchReplicaSpecs:\n{roles}", job.gpus)
}

fn tensorflow(job: &Job) -> String {
    let role = |name, replicas| job.role(name, replicas, "tensorflow", "python train.py", job.gpus);
    format!(
        "{}  tfReplicaSpecs:\n{}{}",
        job.head("kubeflow.org/v1", "TFJob"),
        role("Chief", 1),
        role("Worker", job.workers)
    )
}

fn mpi(job: &Job) -> String {
    format!(
        "{}  slotsPerWorker: {}\n  runPolicy:\n    cleanPodPolicy: Running\n  mpiReplicaSpecs:\n{}{}",
        job.head("kubeflow.org/v2beta1", "MPIJob"),
        job.gpus,
        job.role("Launcher", 1, "launcher", "mpirun --allow-run-as-root python train.py", 0),
        job.role("Worker", job.workers, "worker", SSHD, job.gpus),
    )
}

fn volcano(job: &Job) -> String {
    let task = |name, replicas| {
        let template = job.template("main", "python train.py", job.gpus, "\n    restartPolicy: OnFailure");
        format!("    - name: {name}\n      replicas: {replicas}\n{template}")
    };
    let head = job.head("batch.volcano.sh/v1alpha1", "Job");
    format!("{head}  plugins:\n    pytorch: []\n  tasks:\n{}{}", task("master", 1), task("worker", job.workers))
}

fn flink(job: &Job) -> String {
    let Job { name, team, tag, workers, .. } = job;
    job.head("flinkoperator.k8s.io/v1beta1", "FlinkCluster")
        + &format!(
            "  flinkVersion: \"1.20\"
  image:
    name: example.com/team-{team}/{name}:{tag:08x}
  jobManager:
    resources:
      limits: {{cpu: 1, memory: 2Gi}}
  taskManager:
    replicas: {workers}
    resources:
      limits: {{cpu: 4, memory: 16Gi}}
  job:
    jarFile: /opt/flink/usrlib/features.jar
    className: com.example.features.Backfill
    args: [--days, \"30\"]
    savepointsDir: s3://example-state/{name}
  flinkProperties:
    state.backend.type: rocksdb
"
        )
}
