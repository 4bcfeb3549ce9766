//! Jobs that a cluster accepted or refused, and the objects that it made of them. Many cases share one run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{assert_none, compare, read, read_json};
use crate::support::{Repo, labels};

/// The cluster held these while it was recorded.
const PRIORITY_CLASSES: &str = "
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
";

struct Case {
    name: String,
    text: String,
    is_accepted: bool,
    /// `objects`, and where they apply `anyOrder`, `beside` and `snapshot`. It is null if there is only a verdict.
    recording: Value,
}

pub fn replay(suite: &str) {
    let verdicts = read_json(&format!("{suite}/verdicts.json")).unwrap();
    let case = |(name, verdict): (&String, &Value)| Case {
        name: name.clone(),
        text: read(&format!("{suite}/{name}.yaml")).unwrap(),
        is_accepted: verdict == "accept",
        recording: read_json(&format!("{suite}/{name}.json")).unwrap_or_default(),
    };
    let cases: Vec<_> = verdicts.as_object().unwrap().iter().map(case).collect();
    let (repo, mut by_flags) = (Repo::new(), BTreeMap::<_, Vec<_>>::new());
    for case in &cases {
        // A CRD holds for all the files of a run.
        let apart = case.text.contains("CustomResourceDefinition").then_some(&case.name);
        by_flags.entry((case.prepare(&repo), apart)).or_default().push(case);
    }
    let mut complaints = Vec::new();
    for ((flags, _), cases) in by_flags {
        let to_render = check(&repo, &flags, &cases, &mut complaints);
        for batch in batches(to_render) {
            complaints.extend(render(&repo, &flags, &batch));
        }
    }
    assert_none(&complaints, cases.len());
}

impl Case {
    /// Writes its files, and returns the flags that stand for its cluster. An accepted job may still be a bad idea.
    fn prepare(&self, repo: &Repo) -> String {
        repo.write(&format!("alone/{}.yaml", self.name), self.text.clone() + PRIORITY_CLASSES);
        repo.write(&format!("{}.yaml", self.name), &self.text).write("classes.yaml", PRIORITY_CLASSES);
        let gang = self.text.lines().find_map(|line| line.strip_prefix("# gang: ")).unwrap_or("none");
        let mut flags = format!("--allow pitfall --namespace team-a --gang {gang}");
        if let Some(snapshot) = self.recording.get("snapshot") {
            repo.write(&format!("{}.json", self.name), snapshot.to_string());
            flags += &format!(" --snapshot {}.json", self.name);
        }
        flags
    }

    fn objects(&self) -> &[Value] {
        self.recording["objects"].as_array().map_or(&[], Vec::as_slice)
    }

    /// `Kind/name` of the objects that its file holds beside the job, which pass through.
    fn beside(&self) -> impl Iterator<Item = String> {
        self.recording["beside"].as_array().into_iter().flatten().map(|label| label.as_str().unwrap().into())
    }
}

/// Returns the cases that passed and have objects.
fn check<'a>(repo: &Repo, flags: &str, cases: &[&'a Case], complaints: &mut Vec<String>) -> Vec<&'a Case> {
    let file = |case: &Case| format!("alone/{}.yaml", case.name);
    let files: Vec<_> = cases.iter().map(|case| file(case)).collect();
    let report = repo.muster(&format!("check --each-file --format json {flags} {}", files.join(" "))).json();
    let errors = report["diagnostics"].as_array().unwrap().iter().filter(|found| found["severity"] == "error");
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    errors.for_each(|found| by_file.entry(found["file"].as_str().unwrap()).or_default().push(found));
    let mut passed = Vec::new();
    for &case in cases {
        match (case.is_accepted, by_file.remove(file(case).as_str()).unwrap_or_default()) {
            (true, errors) if errors.is_empty() => passed.extend(case.recording.get("objects").map(|_| case)),
            (true, errors) => complaints.push(format!("{}: accepted, but muster says {}", case.name, errors[0])),
            (false, errors) if errors.iter().any(|found| found["line"].is_number()) => {}
            (false, _) => complaints.push(format!("{}: refused, but muster has no error with a line", case.name)),
        }
    }
    complaints.extend(by_file.into_values().map(|errors| format!("an error in no case: {}", errors[0])));
    passed
}

/// Cases can be rendered together if they make no object of the same name.
fn batches(cases: Vec<&Case>) -> Vec<Vec<&Case>> {
    let mut batches: Vec<(BTreeSet<String>, Vec<&Case>)> = Vec::new();
    for case in cases {
        let own: BTreeSet<_> = labels(case.objects()).into_iter().chain(case.beside()).collect();
        match batches.iter_mut().find(|(taken, _)| taken.is_disjoint(&own)) {
            Some((taken, batch)) => {
                taken.extend(own);
                batch.push(case);
            }
            None => batches.push((own, vec![case])),
        }
    }
    batches.into_iter().map(|(_, batch)| batch).collect()
}

fn render(repo: &Repo, flags: &str, batch: &[&Case]) -> Vec<String> {
    let files: Vec<_> = batch.iter().map(|case| format!("{}.yaml", case.name)).collect();
    let objects = repo.objects(&format!("--verbatim {flags} classes.yaml {}", files.join(" ")));
    let mut made: BTreeMap<_, _> = labels(&objects).into_iter().zip(&objects).collect();
    assert_eq!(made.len(), objects.len(), "an object is made twice from {files:?}");
    let mut complaints = Vec::new();
    for case in batch {
        for (label, recorded) in labels(case.objects()).into_iter().zip(case.objects()) {
            let differences = match made.remove(&label) {
                Some(object) => compare::differences(recorded, object, case.recording["anyOrder"] == true),
                None => vec!["muster does not make it".into()],
            };
            complaints.extend(differences.iter().map(|difference| format!("{}: {label}: {difference}", case.name)));
        }
        case.beside().for_each(|label| _ = made.remove(&label));
    }
    let extra = made.into_keys().filter(|label| !["PriorityClass/low", "PriorityClass/high"].contains(&label.as_str()));
    complaints.into_iter().chain(extra.map(|label| format!("{label}: no operator made it"))).collect()
}
