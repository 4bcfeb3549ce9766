//! The batch Jobs that Argo CD and Flux made of small repos.

use serde_json::Value;

use super::compare::differences;
use crate::support::{Repo, files_under, project};

pub fn replay() {
    let cases = files_under(&project("fixtures/recorded/apps"));
    let of_case =
        |name: &String| complaints(name).into_iter().map(|text| format!("{name}: {text}")).collect::<Vec<_>>();
    super::assert_none(&cases.iter().flat_map(of_case).collect::<Vec<_>>(), cases.len());
}

fn complaints(name: &str) -> Vec<String> {
    let (case, repo) = (super::read(&format!("apps/{name}")).unwrap(), Repo::new());
    let (files, answer) = case.split_once("==> answer by ").unwrap();
    for (path, text) in files.split("==> ").filter_map(|file| file.split_once('\n')) {
        repo.write(path, text);
    }
    repo.git("init --quiet");
    repo.git("remote add origin https://git.example.com/ml/platform.git");
    if name.ends_with("-fails.case") {
        let run = repo.muster("check");
        return if run.code == 1 { Vec::new() } else { vec![format!("the controller fails, and muster gives {run}")] };
    }
    let targets = repo.muster("targets --format json").exits(0).json()["targets"].take();
    let synced =
        targets.as_array().unwrap().iter().filter(|it| it["appliedBy"] == "argocd" || it["appliedBy"] == "flux");
    let render = |target: &Value| {
        repo.objects(&format!("--target {} --allow pitfall --allow delivery", target["name"].as_str().unwrap()))
    };
    let mut made: Vec<_> = synced.flat_map(render).filter(|object| object["kind"] == "Job").collect();
    let mut recorded: Vec<Value> = answer.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    let title = |job: &Value| format!("{}/{}", job["metadata"]["namespace"], job["metadata"]["name"]);
    let [ours, theirs] = [&mut made, &mut recorded].map(|jobs| {
        jobs.sort_by_key(title);
        jobs.iter().map(title).collect::<Vec<_>>()
    });
    if ours != theirs {
        return vec![format!("muster gives {ours:?}, and the controller {theirs:?}")];
    }
    recorded.iter().zip(&made).flat_map(|(recorded, made)| differences(recorded, made, false)).collect()
}
