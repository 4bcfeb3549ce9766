//! The cache of builds, watched through programs that note each of their runs.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use super::JOB;
use super::apps::{URL, application, platform};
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

    fn run(&self, repo: &Repo, arguments: &str) -> Run {
        let path = format!("{}:{}", self.0.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = muster_command(repo.root(), arguments);
        Run::of(command.env("PATH", path).env("MUSTER_CACHE_DIR", self.0.path("cache")), "")
    }

    /// Also returns how many builds it took.
    fn muster(&self, repo: &Repo, arguments: &str) -> (Run, usize) {
        self.0.write("runs", "");
        (self.run(repo, arguments), self.0.read("runs").len())
    }

    /// How many builds the first run takes, and how many the second.
    fn cold_and_warm(&self, repo: &Repo, arguments: &str) -> [usize; 2] {
        [(); 2].map(|()| self.muster(repo, arguments).1)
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
fn entries_go_when_the_cache_is_full_or_they_are_long_unused() {
    let (machine, repo) = (Machine::new(), releases());
    let [new, older, forgotten] = ["a", "b", "c"].map(|digit| digit.repeat(40));
    for (name, megabytes, days) in [(&*new, 150, 1), (&*older, 150, 2), (&*forgotten, 0, 31), ("report.txt", 0, 31)] {
        let name = format!("cache/builds/{name}");
        let file = fs::File::create(machine.0.write(&name, "").path(&name)).unwrap();
        file.set_len(megabytes << 20).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600)).unwrap();
    }
    machine.muster(&repo, "check");
    assert_eq!(machine.entries().len(), 5);
    assert!([&*new, "report.txt"].iter().all(|name| machine.0.path("cache/builds").join(name).exists()));
    assert_eq!(fs::metadata(machine.0.path("cache/builds")).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
#[ignore = "needs helm"]
fn runs_at_the_same_time_agree_and_leave_whole_entries() {
    let (machine, repo) = (Machine::new(), releases());
    let fresh = machine.run(&repo, "plan --no-cache").to_string();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(machine.run(&repo, "plan").to_string(), fresh));
        }
    });
    let (run, builds) = machine.muster(&repo, "plan");
    assert_eq!((run.to_string(), builds, machine.entries().len()), (fresh, 0, 3));
}

fn release_that_prints(text: &str) -> Repo {
    let repo = platform();
    let data = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  a: v{text}\n");
    repo.write("apps/a.yaml", application("a", "path: train\nhelm: {values: \"stamp: '{{ now | unixEpoch }}'\"}"));
    repo.write("train/templates/data.yaml", data);
    repo
}

#[test]
#[ignore = "needs helm"]
fn a_build_is_kept_unless_it_really_varies() {
    for (text, builds) in [
        ("{{/* now, the keys */}}{{ \"now }} \\\" keys\" | len }} now", [1, 0]),
        ("{{ if false }}{{ randAlpha 9 }}{{ keys .Values }}{{ now }}{{ end }}", [1, 0]),
        ("{{ keys .Values | sortAlpha | first }}", [1, 0]),
        ("{{ default (randAlpha 9) \"set\" }}", [3, 0]),
        ("{{ randAlpha 9 }}", [3, 1]),
        ("{{ now | date \"2006\" }}", [4, 1]),
        ("{{ tpl .Values.stamp . | len }}", [2, 1]),
        ("{{ fail \"not yet\" }}{{ now }}", [2, 0]),
        ("{{ required \"set it\" .Values.absent }}", [1, 0]),
    ] {
        assert_eq!(Machine::new().cold_and_warm(&release_that_prints(text), "check"), builds, "{text}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_random_value_is_made_afresh_and_only_once_for_both_sides() {
    let (machine, repo) = (Machine::new(), release_that_prints("{{ randAlpha 20 }}"));
    let [first, second] = [(); 2].map(|()| machine.run(&repo, "render --target a").exits(0).stdout);
    assert_ne!(first, second);
    committed(&repo);
    let builds = ["plan --no-cache", "plan --no-cache --base main"].map(|it| machine.muster(&repo, it).1);
    assert_eq!(builds[0], builds[1]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn an_overlay_is_kept_with_its_chart_and_for_a_copy_of_the_repo_elsewhere() {
    let machine = Machine::new();
    let [here, elsewhere] = [(); 2].map(|()| {
        let repo = platform();
        let overlay = "{helmGlobals: {chartHome: ..}, helmCharts: [{name: train, releaseName: a}], namePrefix: a-}";
        repo.write("overlay/kustomization.yaml", overlay);
        machine.muster(&repo, "render --kustomize overlay")
    });
    assert!(here.1 > 0 && elsewhere.1 == 0);
    assert_eq!(here.0.exits(0).stdout, elsewhere.0.stdout);
}

#[test]
#[ignore = "needs kustomize"]
fn a_fault_of_an_overlay_is_kept_and_names_the_repo_at_hand() {
    let machine = Machine::new();
    for builds in [1, 0] {
        let repo = Repo::new();
        repo.write("o/a.yaml", JOB).write("o/b.yaml", JOB).write("o/kustomization.yaml", "resources: [a.yaml, b.yaml]");
        let (run, counted) = machine.muster(&repo, "check --kustomize o --format concise");
        run.exits(1).says("already registered").says(&repo.path("o/b.yaml").canonicalize().unwrap().to_string_lossy());
        assert_eq!(counted, builds);
    }
}

#[test]
fn a_failure_that_is_not_about_the_files_is_not_kept() {
    let (machine, repo) = (Machine::new(), Repo::new());
    let script = machine.0.read("bin/kustomize");
    let (noting, _) = script.split_once("PATH=").unwrap();
    machine.0.write("bin/kustomize", format!("{noting}echo 'Error: too many open files' >&2; exit 1"));
    repo.write("o/job.yaml", JOB).write("o/kustomization.yaml", "{resources: [job.yaml], namePrefix: a-}");
    assert_eq!(machine.cold_and_warm(&repo, "check --kustomize o"), [1, 1]);
}

#[test]
#[ignore = "needs helm and kustomize"]
fn cached_and_fresh_runs_print_the_same_after_any_edit() {
    let (machine, repo) = (Machine::new(), platform());
    let overlay = "{resources: [../base], patches: [{path: ../patch.yaml}], configMapGenerator: [{name: data, files: [data.txt]}]}";
    let patch = "{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: train, labels: {a: v0}}}";
    let printer = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {\
                   a: {{ .Files.Get \"notes.txt\" | quote }}, b: a{{ .Values.a }}, c: a{{ include \"c\" . }}, d: v0 }}";
    let release = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {{name: repo, namespace: ml}}\n\
         spec: {{url: '{URL}'}}\n---\n\
         apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: release, namespace: ml}}\n\
         spec: {{values: {{a: v0}}, chart: {{spec: {{chart: train, sourceRef: {{kind: GitRepository, name: repo}}}}}}}}\n"
    );
    let files = [
        ("base/job.yaml", JOB.replace("train:1", "train:v0")),
        ("base/kustomization.yaml", "{resources: [job.yaml], commonAnnotations: {a: v0}}".into()),
        ("patch.yaml", patch.into()),
        ("overlay/data.txt", "v0".into()),
        ("train/notes.txt", "v0".into()),
        ("train/templates/data.yaml", printer.into()),
        ("train/templates/_c.tpl", "{{ define \"c\" }}v0{{ if false }}{{ now }}{{ end }}{{ end }}".into()),
        ("values.yaml", "a: v0".into()),
        ("chart.yaml", application("chart", "path: train\nhelm: {releaseName: v0, valueFiles: [/values.yaml]}")),
        ("overlay.yaml", application("overlay", "path: overlay\nkustomize: {namePrefix: v0-}")),
        ("release.yaml", release),
    ];
    repo.write("overlay/kustomization.yaml", overlay);
    repo.write("argocd.yaml", "# kustomize.buildOptions: --load-restrictor LoadRestrictionsNone");
    files.iter().for_each(|(name, text)| _ = repo.write(name, text));
    committed(&repo);
    let mut random = fastrand::Rng::with_seed(setting("MUSTER_TEST_SEED", 1));
    let mut printed = HashSet::new();
    for _ in 0..12 * setting("MUSTER_TEST_EFFORT", 1) {
        let (name, text) = &files[random.usize(..files.len())];
        match random.u8(..8) {
            0 => repo.write(name, text).remove(name),
            1 => repo.write(name, text.replace("v0", "{{ [")),
            version => repo.write(name, text.replace("v0", &format!("v{}", version % 3))),
        };
        for command in
            ["render --target chart", "render --target overlay", "render --target release", "plan --base main"]
        {
            let [cached, fresh] = ["", "--no-cache"].map(|flag| machine.run(&repo, &format!("{command} {flag}")));
            assert_eq!(cached.to_string(), fresh.to_string(), "`{command}` after an edit to {name}");
            printed.insert(fresh.stdout);
        }
    }
    assert!(printed.len() > 8);
}

#[test]
#[ignore = "needs helm"]
fn a_random_value_in_escaped_text_is_not_kept() {
    let machine = Machine::new();
    let (assigned, written) =
        (release_that_prints("{{ tpl .Values.a . }}"), release_that_prints("{{ tpl .Values.a . }}"));
    assigned.remove("apps/a.yaml");
    assigned.write("muster.toml", "version = 2\n[[sources]]\nchart = 'train'\nset = { a = '{{ randAlpha 20 }}' }\n");
    written.remove("apps/a.yaml").write("muster.toml", "[[sources]]\nchart = 'train'\nvalues = ['a.yaml']\n");
    written.write("a.yaml", r#"a: "{{\nrandAlpha 20 }}""#);
    for repo in [assigned, written] {
        let [first, second] = [(); 2].map(|()| machine.run(&repo, "render").exits(0).stdout);
        assert_ne!(first, second);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_build_is_kept_only_if_the_order_of_a_map_does_not_show() {
    for (text, warm_builds) in [
        (r#"{{ range keys (dict "a" "|)" "b" 2) -}} {{ . }}{{ end }}"#, 1..usize::MAX),
        (r#"{{ dict "a" 1 "b" 2 | values | join "" }}"#, 1..usize::MAX),
        (r#"{{ len (keys (dict "a" 1 "b" 2)) }}"#, 0..1),
    ] {
        let [_, warm] = Machine::new().cold_and_warm(&release_that_prints(text), "check");
        assert!(warm_builds.contains(&warm), "{text}: {warm}");
    }
}
