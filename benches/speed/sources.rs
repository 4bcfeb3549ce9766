//! Many charts or overlays, against running Helm or kustomize on each by hand: with no cache, an empty one and a full one.

use std::fs;
use std::path::Path;

use crate::measure::{Task, is_on_path, race};
use crate::{MUSTER, jobs, row};

const SOURCES: usize = 100;
const URL: &str = "https://example.com/platform";

/// A repo of [`SOURCES`] builds. Each has a file of its own under `each/`, which sets `epochs`.
struct RepoLayout {
    name: &'static str,
    program: &'static str,
    /// How a person builds the one whose file or folder follows.
    by_hand: &'static str,
    /// The files that all share, given the job.
    shared: fn(&str) -> Vec<(&'static str, String)>,
    /// The files of one, given its name.
    own: fn(&str) -> Vec<(String, String)>,
}

const LAYOUTS: [RepoLayout; 3] = [
    RepoLayout {
        name: "Argo CD releases",
        program: "helm",
        by_hand: "template chart --values",
        shared: chart,
        own: application,
    },
    RepoLayout {
        name: "HelmReleases",
        program: "helm",
        by_hand: "template chart --values",
        shared: flux_chart,
        own: helm_release,
    },
    RepoLayout { name: "overlays", program: "kustomize", by_hand: "build", shared: base, own: overlay },
];

pub fn run(folder: &Path) {
    let job = jobs::first();
    for layout in LAYOUTS {
        if is_on_path(layout.program) {
            layout.measure(&folder.join(layout.name), &job);
        } else {
            println!("| {SOURCES} {} | | | not run: {} must be on PATH |", layout.name, layout.program);
        }
    }
}

impl RepoLayout {
    fn measure(&self, folder: &Path, job: &str) {
        let (Self { name, program, by_hand, .. }, repo) = (self, folder.join("repo"));
        let shared = (self.shared)(job).into_iter().map(|(path, text)| (path.to_owned(), text));
        for (path, text) in shared.chain((0..SOURCES).flat_map(|at| (self.own)(&format!("s{at}")))) {
            fs::create_dir_all(repo.join(&path).parent().unwrap()).unwrap();
            fs::write(repo.join(path), text).unwrap();
        }
        let shell = |script: String| {
            let mut task = Task::new(&repo, "sh", "-c");
            task.arguments.push(script.into());
            task
        };
        shell("git init -qb main && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a".into())
            .run();

        // The shell's process id makes each edit, and each empty cache, a new one.
        let edits: String = (self.own)("s0")
            .iter()
            .filter(|(_, text)| text.contains(EPOCHS))
            .map(|(path, text)| format!("echo '{}' >{path}; ", text.replace(EPOCHS, "epochs: \"'$$'\"")))
            .collect();
        let cases = [("check", "kept"), ("plan --base main", "kept"), ("plan --base main", "empty-$$")];
        let own = cases
            .map(|(command, cache)| shell(format!("{edits}MUSTER_CACHE_DIR=../{cache} exec '{MUSTER}' {command}")));
        let cores = std::thread::available_parallelism().unwrap();
        let peer = shell(format!("printf '%s\\n' each/* | xargs -n 1 -P {cores} {program} {by_hand}"));
        let costs = race(&[peer].into_iter().chain(own).collect::<Vec<_>>(), 3);
        let [peer, check, plan, cold] = costs[..] else { return };

        row(&format!("`{program}` on each of {SOURCES} {name}"), peer, "");
        for (command, cost) in [("check", check), ("plan --base", plan)] {
            let comparison = format!("{:.1} times as fast", peer.seconds / cost.seconds);
            row(&format!("`{command}` after one edit"), cost, &comparison);
        }
        row("`plan --base` with an empty cache", cold, &format!("{:.2} times the time", cold.seconds / peer.seconds));
    }
}

const EPOCHS: &str = "epochs: \"3\"";

fn chart(job: &str) -> Vec<(&'static str, String)> {
    assert!(job.contains("--epochs=3"));
    let name = job.lines().find(|line| line.starts_with("  name: ")).unwrap();
    let template =
        job.replacen(name, "  name: {{ .Release.Name }}", 1).replace("--epochs=3", "--epochs={{ .Values.epochs }}");
    vec![
        ("chart/Chart.yaml", "{apiVersion: v2, name: train, version: 0.1.0}".into()),
        ("chart/templates/job.yaml", template),
    ]
}

fn application(name: &str) -> Vec<(String, String)> {
    let source = format!("{{repoURL: {URL}, path: chart, helm: {{valueFiles: [/each/{name}.yaml]}}}}");
    let spec = format!("{{project: default, destination: {{name: in-cluster, namespace: ml}}, source: {source}}}");
    let app =
        format!("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\nspec: {spec}\n");
    vec![(format!("apps/{name}.yaml"), app), (format!("each/{name}.yaml"), EPOCHS.into())]
}

fn flux_chart(job: &str) -> Vec<(&'static str, String)> {
    let repository = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {{name: repo, namespace: ml}}\n\
         spec: {{url: {URL}, interval: 1m}}\n"
    );
    chart(job).into_iter().chain([("repo.yaml", repository)]).collect()
}

fn helm_release(name: &str) -> Vec<(String, String)> {
    let chart = "{chart: chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: repo}}";
    let release = format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}, namespace: ml}}\n\
         spec: {{interval: 1m, chart: {{spec: {chart}}}, values: {{{EPOCHS}}}}}\n"
    );
    // Helm takes the whole object as values, which costs it no more than the one value would.
    vec![(format!("each/{name}.yaml"), release)]
}

fn base(job: &str) -> Vec<(&'static str, String)> {
    vec![("base/job.yaml", job.into()), ("base/kustomization.yaml", "resources: [job.yaml]\n".into())]
}

fn overlay(name: &str) -> Vec<(String, String)> {
    let text = format!("resources: [../../base]\nnamePrefix: {name}-\ncommonAnnotations: {{{EPOCHS}}}\n");
    vec![(format!("each/{name}/kustomization.yaml"), text)]
}
