//! The cache of builds, watched through programs that note each of their runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::JOB;
use super::apps::{application, platform};
use crate::delivery::committed;
use crate::support::{Repo, Run, files_under, muster_command, setting};

struct Machine(Repo);

impl Machine {
    fn new() -> Self {
        let machine = Self(Repo::new());
        machine.install("1");
        machine
    }

    fn install(&self, version: &str) {
        let (path, log) = (std::env::var("PATH").unwrap(), self.0.write("runs", "").path("runs"));
        for program in ["helm", "kustomize"] {
            let script = format!(
                "#!/bin/sh\n[ $1 = version ] && echo {version} && exit\necho >>'{}'\nPATH='{path}' exec {program} \"$@\"\n",
                log.display()
            );
            let file = format!("bin/{program}");
            fs::set_permissions(self.0.write(&file, script).path(&file), fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    /// Also returns how many builds it took.
    fn muster(&self, repo: &Repo, arguments: &str) -> (Run, usize) {
        let path = format!("{}:{}", self.0.write("runs", "").path("bin").display(), std::env::var("PATH").unwrap());
        let run = Run::of(
            muster_command(repo.root(), arguments).env("PATH", path).env("MUSTER_CACHE_DIR", self.0.path("cache")),
            "",
        );
        (run, self.0.read("runs").len())
    }

    fn entries(&self) -> Vec<std::path::PathBuf> {
        files_under(&self.0.path("cache")).iter().map(|name| self.0.path("cache").join(name)).collect()
    }
}

/// The releases `a`, `b` and `c`.
fn releases() -> Repo {
    let repo = platform();
    for name in ["a", "b", "c"] {
        let source = format!("path: train\nhelm: {{valueFiles: [/values/{name}.yaml]}}");
        repo.write(&format!("apps/{name}.yaml"), application(name, &source))
            .write(&format!("values/{name}.yaml"), "workers: 2\n");
    }
    repo
}

#[test]
#[ignore = "needs helm"]
fn only_what_changed_is_built_again() {
    let (machine, repo) = (Machine::new(), releases());
    let builds = |arguments: &str| machine.muster(&repo, arguments).1;
    committed(&repo).write("values/a.yaml", "workers: 4\n");
    assert_eq!(builds("plan --base main --no-cache"), 4);
    assert!(!machine.0.path("cache").exists());
    assert_eq!(
        [builds("check"), builds("check"), builds("plan --base main"), builds("check --no-cache")],
        [3, 0, 1, 3]
    );
    machine.install("2");
    assert_eq!(builds("check"), 3);
}

#[test]
#[ignore = "needs helm"]
fn an_entry_shows_no_secret_and_a_damaged_one_is_built_again() {
    let (machine, repo) = (Machine::new(), releases());
    repo.write(
        "train/templates/key.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }} }, stringData: {a: sesame}}",
    );
    let fresh = machine.muster(&repo, "plan").0.to_string();
    let entries = machine.entries();
    assert_eq!(entries.len(), 3);
    assert!(entries.iter().all(|entry| !String::from_utf8_lossy(&fs::read(entry).unwrap()).contains("sesame")));
    fs::copy(&entries[2], &entries[0]).unwrap();
    fs::write(&entries[1], "short").unwrap();
    let (run, builds) = machine.muster(&repo, "plan");
    assert_eq!((run.to_string(), builds), (fresh, 2));
}

#[test]
#[ignore = "needs helm"]
fn the_oldest_entries_go_when_the_cache_is_full_and_a_random_build_is_never_kept() {
    let (machine, repo) = (Machine::new(), releases());
    let old = fs::File::create(machine.0.write("cache/builds/old", "").path("cache/builds/old")).unwrap();
    old.set_len(1 << 30).unwrap();
    machine.muster(&repo, "check");
    assert!(machine.entries().len() == 3 && !machine.0.path("cache/builds/old").exists());
    machine.muster(repo.edit("train/templates/job.yaml", "train:1", "train:{{ randAlpha 4 }}"), "check");
    assert_eq!(machine.entries().len(), 3);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn cached_and_fresh_runs_print_the_same_after_any_edit() {
    let (machine, repo) = (Machine::new(), platform());
    let overlay = "{resources: [../base], patches: [{path: ../patch.yaml}], configMapGenerator: [{name: data, files: [data.txt]}]}";
    let patch = "{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: train, labels: {a: v0}}}";
    let printer = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ .Files.Get \"notes.txt\" | quote }}, b: {{ .Values.a }} }}";
    let files = [
        ("base/job.yaml", JOB.replace("train:1", "train:v0")),
        ("base/kustomization.yaml", "{resources: [job.yaml], commonAnnotations: {a: v0}}".into()),
        ("patch.yaml", patch.into()),
        ("overlay/data.txt", "v0".into()),
        ("train/notes.txt", "v0".into()),
        ("values.yaml", "a: v0".into()),
        ("chart.yaml", application("chart", "path: train\nhelm: {releaseName: v0, valueFiles: [/values.yaml]}")),
        ("overlay.yaml", application("overlay", "path: overlay\nkustomize: {namePrefix: v0-}")),
    ];
    repo.write("overlay/kustomization.yaml", overlay).write("train/templates/data.yaml", printer);
    repo.write("argocd.yaml", "# kustomize.buildOptions: --load-restrictor LoadRestrictionsNone");
    files.iter().for_each(|(name, text)| _ = repo.write(name, text));
    let mut random = fastrand::Rng::with_seed(setting("MUSTER_TEST_SEED", 1));
    let mut seen = std::collections::HashSet::new();
    for _ in 0..12 * setting("MUSTER_TEST_EFFORT", 1) {
        let (name, text) = &files[random.usize(..files.len())];
        repo.write(name, text.replace("v0", &format!("v{}", random.u8(..3))));
        for target in ["chart", "overlay"] {
            let [cached, fresh] = ["", "--no-cache"]
                .map(|flag| machine.muster(&repo, &format!("render --target {target} {flag}")).0.exits(0).stdout);
            assert_eq!(cached, fresh, "after an edit to {name}");
            seen.insert(fresh);
        }
    }
    assert!(seen.len() > 4);
}
