//! A walk that builds many charts or overlays, against running Helm or kustomize on each by hand.

use std::fs;
use std::path::Path;

use crate::measure::{Task, is_on_path, race};
use crate::{MUSTER, jobs, muster, row};

const SOURCES: usize = 100;

pub fn run(folder: &Path) {
    jobs::write_repo(&folder.join("job"), 1, jobs::Size::Mixed);
    let team = fs::read_dir(folder.join("job")).unwrap().next().unwrap().unwrap().path();
    let job = fs::read_to_string(fs::read_dir(team).unwrap().next().unwrap().unwrap().path()).unwrap();
    let write = |path: String, text: &str| {
        fs::create_dir_all(folder.join(&path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), text).unwrap();
    };
    write("overlays/base/job.yaml".into(), &job);
    write("overlays/base/kustomization.yaml".into(), "resources: [job.yaml]\n");
    for at in 0..SOURCES {
        write(format!("overlays/s{at}/kustomization.yaml"), &format!("resources: [../base]\nnamePrefix: s{at}-\n"));
        write(format!("charts/s{at}/Chart.yaml"), &format!("apiVersion: v2\nname: s{at}\nversion: 0.1.0\n"));
        write(format!("charts/s{at}/values.yaml"), "epochs: 3\n");
        write(format!("charts/s{at}/templates/job.yaml"), &job.replace("--epochs=3", "--epochs={{ .Values.epochs }}"));
    }

    let cores = std::thread::available_parallelism().unwrap();
    for (name, program, verb) in [("overlays", "kustomize", "build"), ("charts", "helm", "template")] {
        if !is_on_path(program) {
            println!("| {SOURCES} {name} | | | not run: {program} must be on PATH |");
            continue;
        }
        let repo = folder.join(name);
        let mut by_hand = Task::new(&repo, "sh", "-c");
        by_hand.arguments.push(format!("printf './%s\\n' s* | xargs -n 1 -P {cores} {program} {verb}").into());
        let [own, peer] = race(&[muster(&repo, "check --no-cache"), by_hand], 3)[..] else { continue };
        let comparison = format!("{:.2} times the time of `{program} {verb}` on each", own.seconds / peer.seconds);
        row(&format!("`check --no-cache`, {SOURCES} {name}"), own, &comparison);
    }
    if is_on_path("helm") {
        releases(&folder.join("releases"), &job, cores.get());
    }
}

/// Releases of one chart, of which one is edited before each run.
fn releases(repo: &Path, job: &str, cores: usize) {
    let template = job.replace("--epochs=3", "--epochs={{ .Values.epochs }}");
    let mut files = vec![
        ("chart/Chart.yaml".to_owned(), "{apiVersion: v2, name: train, version: 0.1.0}".to_owned()),
        ("chart/templates/job.yaml".into(), template),
    ];
    for at in 0..SOURCES {
        let source = format!("{{repoURL: example.com/a, path: chart, helm: {{valueFiles: [/values/s{at}.yaml]}}}}");
        let spec = format!("{{destination: {{name: s{at}, namespace: a}}, source: {source}}}");
        let app =
            format!("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: s{at}}}\nspec: {spec}");
        files.extend([(format!("apps/s{at}.yaml"), app), (format!("values/s{at}.yaml"), "epochs: 3".into())]);
    }
    for (path, text) in files {
        fs::create_dir_all(repo.join(&path).parent().unwrap()).unwrap();
        fs::write(repo.join(path), text).unwrap();
    }
    let shell = |script: String| {
        let mut task = Task::new(repo, "sh", "-c");
        task.arguments.push(script.into());
        task
    };
    shell("git init -qb main && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a".into())
        .run();
    let commands = ["check", "plan --base main", "plan --base main --no-cache"];
    let after_edit = |command: &str| {
        shell(format!("echo \"epochs: $$\" >values/s0.yaml && MUSTER_CACHE_DIR=../cache exec '{MUSTER}' {command}"))
    };
    let by_hand = shell(format!("ls values/* | xargs -n 1 -P {cores} helm template chart --values"));
    let costs = race(&[by_hand].into_iter().chain(commands.map(after_edit)).collect::<Vec<_>>(), 3);
    for (command, own) in commands.into_iter().zip(&costs[1..]) {
        let comparison = format!("{:.1} times as fast as `helm template` on each", costs[0].seconds / own.seconds);
        row(&format!("`{command}`, {SOURCES} releases with one edit"), *own, &comparison);
    }
}
