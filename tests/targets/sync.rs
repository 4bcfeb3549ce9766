//! The plan is the sync: over random commits, `plan --base` names exactly the jobs that the delivered bytes replace.
//!
//! The sync is worked out here. An app with the plugin applies what `muster argocd` prints in its folder, another applies
//! its files, and each prunes what has left it. So a job keeps its uid while it has the same app and the same name.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{app, commit, with_plugin};
use crate::support::jobs::{annotated, for_all, gpu_node, list, named};
use crate::support::{Repo, Run, muster_command};

/// The last has no app.
const FOLDERS: [&str; 3] = ["east", "west", "drafts"];
const JOBS: usize = 4;

#[derive(Clone, Debug)]
enum Step {
    Edit(usize),
    Reformat(usize),
    /// This adds the job if it is not there.
    Move(usize, usize),
    Remove(usize),
    TogglePlugin(usize),
    ToggleOnEdit(usize),
    NewSnapshot(u32),
    /// It is planned, and then undone.
    Break(usize),
}

#[derive(Clone, Default)]
struct JobFile {
    folder: usize,
    tag: u32,
    comments: usize,
    keeps_name: bool,
}

struct Model {
    jobs: BTreeMap<usize, JobFile>,
    has_plugin: [bool; 2],
    gpus: u32,
}

impl Model {
    fn take(&mut self, step: &Step) {
        match *step {
            Step::Edit(job) => drop(self.jobs.entry(job).and_modify(|file| file.tag += 1)),
            Step::Reformat(job) => drop(self.jobs.entry(job).and_modify(|file| file.comments += 1)),
            Step::ToggleOnEdit(job) => drop(self.jobs.entry(job).and_modify(|file| file.keeps_name ^= true)),
            Step::Move(job, folder) => self.jobs.entry(job).or_default().folder = folder,
            Step::Remove(job) => drop(self.jobs.remove(&job)),
            Step::TogglePlugin(folder) => self.has_plugin[folder] ^= true,
            Step::NewSnapshot(gpus) => self.gpus = gpus,
            Step::Break(_) => {}
        }
    }

    fn write(&self, repo: &Repo) {
        for folder in FOLDERS {
            let _ = std::fs::remove_dir_all(repo.path(folder));
            repo.write(&format!("{folder}/.gitkeep"), "");
        }
        for (folder, has_plugin) in FOLDERS.into_iter().zip(self.has_plugin) {
            repo.write(
                &format!("apps/{folder}.yaml"),
                app(folder, folder, if has_plugin { with_plugin } else { |_: &mut _| {} }),
            );
        }
        for (job, file) in &self.jobs {
            let text = named(&format!("job{job}")).replace("train:1", &format!("train:{}", file.tag));
            let text = if file.keeps_name { annotated(&text, "muster/on-edit: update") } else { text };
            repo.write(&format!("{}/job{job}.yaml", FOLDERS[file.folder]), "# A note.\n".repeat(file.comments) + &text);
        }
        repo.write("cluster.json", list([gpu_node("n", self.gpus)]));
    }

    /// The app and the delivered name of each job that a sync leaves on the cluster.
    fn synced(&self, repo: &Repo) -> BTreeMap<String, (usize, String)> {
        let mut cluster = BTreeMap::new();
        for (folder, has_plugin) in self.has_plugin.into_iter().enumerate() {
            let names: Vec<String> = if has_plugin {
                let mut plugin = muster_command(&repo.path(FOLDERS[folder]), "argocd");
                let printed = Run::of(plugin.env("ARGOCD_APP_NAMESPACE", "team-a"), "").exits(0).stdout;
                printed.lines().filter_map(|line| line.strip_prefix("  name: ")).map(String::from).collect()
            } else {
                self.jobs.iter().filter(|(_, file)| file.folder == folder).map(|(job, _)| format!("job{job}")).collect()
            };
            cluster.extend(names.into_iter().map(|name| (name[.."job0".len()].to_owned(), (folder, name))));
        }
        cluster
    }
}

fn steps() -> impl Strategy<Value = Vec<Vec<Step>>> {
    let step = prop_oneof![
        3 => (0..JOBS).prop_map(Step::Edit),
        1 => (0..JOBS).prop_map(Step::Reformat),
        4 => (0..JOBS, 0..FOLDERS.len()).prop_map(|(job, folder)| Step::Move(job, folder)),
        1 => (0..JOBS).prop_map(Step::Remove),
        3 => (0..2_usize).prop_map(Step::TogglePlugin),
        1 => (0..JOBS).prop_map(Step::ToggleOnEdit),
        1 => (2..9_u32).prop_map(Step::NewSnapshot),
        1 => (0..JOBS).prop_map(Step::Break),
    ];
    prop::collection::vec(prop::collection::vec(step, 1..4), 5)
}

/// The jobs that the plan says start, stop or restart.
fn planned(run: &Run) -> Vec<String> {
    let plan = run.json();
    let changes = plan["base"]["changes"].as_array().unwrap().iter();
    let synced = changes.filter(|change| change["appliedBy"] != "nobody");
    let text = |change: &serde_json::Value| ["action", "name"].map(|key| change[key].as_str().unwrap()).join(" ");
    let mut named: Vec<_> =
        synced.map(text).filter(|it| !it.starts_with("leave") && !it.starts_with("update")).collect();
    named.sort();
    named
}

#[test]
fn the_plan_names_exactly_the_jobs_that_a_sync_starts_stops_or_restarts() {
    for_all(5, steps(), |commits| {
        let repo = Repo::new();
        repo.write("muster.toml", "emit = 'jobs'\non-edit = 'replace'\nsnapshot = 'cluster.json'\nallow = ['cluster']");
        // Some app always holds a job, so the drafts never become the only thing that muster could deliver.
        let jobs = (0..3).map(|job| (job, JobFile { folder: job, ..JobFile::default() }));
        let anchors = (0..2).map(|folder| (JOBS + folder, JobFile { folder, ..JobFile::default() }));
        let mut model = Model { jobs: jobs.chain(anchors).collect(), has_plugin: [true, false], gpus: 8 };
        model.write(&repo);
        repo.git("init -q");
        let mut before = model.synced(&repo);
        for steps in &commits {
            commit(&repo);
            for step in steps {
                if let Step::Break(job) = step
                    && let Some(file) = model.jobs.get(job).filter(|file| file.folder < 2)
                {
                    repo.write(
                        &format!("{}/job{job}.yaml", FOLDERS[file.folder]),
                        "apiVersion: v1\nkind: {\nmetadata:\n",
                    );
                    assert_eq!(planned(&repo.muster("plan --base main --format json").exits(1)), [""; 0]);
                    model.write(&repo);
                }
            }
            steps.iter().for_each(|step| model.take(step));
            model.write(&repo);
            let after = model.synced(&repo);
            let action = |name: String| match (before.get(&name), after.get(&name)) {
                (Some(old), Some(new)) => (old != new).then(|| format!("restart {name}")),
                (Some(_), None) => Some(format!("remove {name}")),
                (None, new) => new.map(|_| format!("add {name}")),
            };
            let mut happened: Vec<_> = (0..JOBS + 2).filter_map(|job| action(format!("job{job}"))).collect();
            happened.sort();
            assert_eq!(planned(&repo.muster("plan --base main --format json")), happened, "{steps:?}");
            before = after;
        }
    });
}
