//! The Action's steps one by one, against a mock of GitHub.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::github_mock::{BOT_TOKEN, GitHub, READING_TOKEN, USER_TOKEN};
use super::hooks::repo_with_overlay_and_chart;
use super::{bad_job, commit, configured_repo, job, path_with};
use crate::support::{MUSTER, Repo, Run, files_under, project};

struct Runner {
    workspace: Repo,
    temp: Repo,
    github: GitHub,
}

impl Runner {
    fn new(workspace: Repo) -> Self {
        Self { workspace, temp: Repo::new(), github: GitHub::start() }
    }

    fn step(&self, name: &str, variables: &[(&str, &str)]) -> Run {
        self.script(&project(&format!("action/{name}.sh")), variables)
    }

    /// `tools/` of the temporary folder is first on PATH.
    fn script(&self, path: &Path, variables: &[(&str, &str)]) -> Run {
        self.temp.write("output", "").write("summary", "");
        let mut bash = Command::new("bash");
        bash.arg(path).current_dir(self.workspace.root()).env_clear();
        bash.env("PATH", path_with(&self.temp.path("tools"))).env("MUSTER", MUSTER);
        bash.env("GITHUB_WORKSPACE", self.workspace.root()).env("RUNNER_TEMP", self.temp.root());
        let files = [("GITHUB_OUTPUT", "output"), ("GITHUB_STEP_SUMMARY", "summary"), ("GITHUB_PATH", "path")];
        bash.envs(files.map(|(variable, file)| (variable, self.temp.path(file))));
        bash.env("GITHUB_SERVER_URL", &self.github.url).env("GITHUB_API_URL", &self.github.url);
        bash.env("GITHUB_REPOSITORY", "example/training").env("ACTION_REPOSITORY", "OWNER/muster");
        Run::of(bash.envs(variables.iter().copied()), "")
    }

    /// An output of the last step.
    fn output(&self, name: &str) -> Option<String> {
        let outputs = self.temp.read("output");
        outputs.lines().skip_while(|line| !line.starts_with(&format!("{name}<<"))).nth(1).map(String::from)
    }

    /// Runs a step after the one that finds the base.
    fn step_with_base(&self, name: &str, variables: &[(&str, &str)]) -> Run {
        assert_eq!(self.step("base", variables).exits(0).stdout, "");
        let base = self.output("base").unwrap();
        self.step(name, &[variables, &[("BASE", &base)]].concat())
    }

    fn in_shallow_clone_of(origin: &Repo) -> Self {
        let runner = Self::new(Repo::new());
        runner.workspace.git(&format!("clone --quiet --depth 1 --no-tags file://{} .", origin.root().display()));
        runner
    }

    fn comment(&self, token: &str, key: &str, plan: &str) -> Run {
        let file = self.temp.write("plan.md", plan).path("plan.md");
        let plan_file = ("PLAN_FILE", file.to_str().unwrap());
        self.step("comment", &[plan_file, ("PULL_REQUEST", "7"), ("INPUT_TOKEN", token), ("COMMENT_KEY", key)]).exits(0)
    }
}

/// The lines that a runner would obey, as it reads a log.
fn commands(run: &Run) -> Vec<&str> {
    let (mut obeyed, mut resume) = (Vec::new(), None);
    for line in run.stdout.lines().chain(run.stderr.lines()) {
        if resume.is_some() {
            resume.take_if(|token| line == format!("::{token}::"));
        } else if let Some(token) = line.strip_prefix("::stop-commands::") {
            resume = Some(token);
        } else if line.trim_start().starts_with("::") || line.contains("##[") {
            obeyed.push(line.split([' ', ':']).find(|word| !word.is_empty()).unwrap());
        }
    }
    assert_eq!(resume, None);
    obeyed
}

#[test]
#[ignore = "needs bash and curl"]
fn a_release_is_installed_only_with_the_right_checksum() {
    let runner = Runner::new(Repo::new());
    let sum = runner.github.publish();
    runner.step("install", &[]).exits(0);
    Run::of(Command::new(runner.output("binary").unwrap()).arg("--version"), "").exits(0).says("muster ");
    assert_eq!(runner.output("build-key"), None);
    runner.step("install", &[("INPUT_SHA256", &sum)]).exits(0);
    runner.step("install", &[("INPUT_SHA256", &"0".repeat(64))]).exits(1).says("has the SHA-256");

    runner
        .github
        .state()
        .release
        .iter_mut()
        .filter(|(name, _)| name.ends_with(".gz"))
        .for_each(|(_, bytes)| bytes.push(0));
    runner.step("install", &[]).exits(1).says("has the SHA-256");
    runner.github.state().release.remove("SHA256SUMS");
    runner.step("install", &[]).exits(1).says("none is listed");
    assert!(!runner.temp.path("muster/bin/muster").exists());
}

#[test]
#[ignore = "needs bash and curl"]
fn with_no_release_it_builds_unless_a_version_was_asked_for() {
    let runner = Runner::new(Repo::new());
    for variable in [("INPUT_VERSION", ""), ("INPUT_VERSION", "source"), ("ACTION_REPOSITORY", "")] {
        runner.step("install", &[variable]).exits(0);
        assert!(runner.output("build-key").unwrap().len() > 64);
    }
    runner.step("install", &[("INPUT_VERSION", "v9.9.9")]).exits(1).says("cannot download muster 9.9.9");
    runner.step("install", &[("INPUT_VERSION", "latest")]).exits(1).says("must be a release");
    runner.step("install", &[("INPUT_BINARY", "./absent")]).exits(1).says("names no program");
}

#[test]
#[ignore = "needs bash and cargo, and makes a release build"]
fn the_action_builds_from_source() {
    let runner = Runner::new(Repo::new());
    let binary = runner.temp.path("built");
    let inherited: Vec<_> = std::env::vars().filter(|(name, _)| !name.starts_with("GITHUB_")).collect();
    let variables = inherited.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    runner.step("build", &variables.chain([("MUSTER", binary.to_str().unwrap())]).collect::<Vec<_>>()).exits(0);
    Run::of(Command::new(binary).arg("--version"), "").exits(0).says("muster ");
}

#[test]
#[ignore = "needs bash"]
fn the_text_of_the_repo_never_acts_as_a_command() {
    let runner = Runner::new(configured_repo());
    let text = bad_job("typo").replace("replicsa: 1", "replicas: 1\n      '##[warning]a': 1 # ##[warning]b");
    runner.workspace.write("jobs/\n::warning::##[warning]c.yaml", text);
    assert_eq!(commands(&runner.step("check", &[]).exits(0).says(r"##\[warning]b")), ["error", "group", "endgroup"]);
    assert_eq!(commands(&runner.step("plan", &[]).exits(0)), [""; 0]);
    assert_eq!(commands(&runner.step("drift", &[("INPUT_OUT", "##[warning]d")]).exits(1)), ["error"]);
    runner.workspace.write("muster.toml", "'##[warning]e' = 1");
    assert_eq!(commands(&runner.step("check", &[]).exits(2)), ["error"]);
}

#[test]
#[ignore = "needs bash"]
fn inputs_are_split_into_words_and_never_run() {
    let runner = Runner::new(configured_repo());
    runner
        .workspace
        .write("my jobs/a.yaml", bad_job("a"))
        .write("$(false)/b.yaml", job("b"))
        .write("-c.yaml", job("c"));
    let paths = ("INPUT_PATHS", "'my jobs' $(false)\n-c.yaml\n");
    runner.step("check", &[paths, ("INPUT_ARGS", "--gang \"volcano\""), ("INPUT_SARIF_FILE", "out/a.sarif")]).exits(0);
    assert_eq!(["status", "jobs", "errors", "warnings"].map(|name| runner.output(name).unwrap()), ["1", "3", "1", "0"]);
    assert!(runner.workspace.read("out/a.sarif").contains("my%20jobs/a.yaml"));
    runner.step("check", &[("INPUT_PATHS", "it's")]).exits(1).says("unclosed quote");
}

#[test]
#[ignore = "needs bash"]
fn a_shallow_merge_is_planned_against_its_first_parent() {
    let origin = configured_repo();
    let stale_base = commit(&origin);
    origin.git("switch --quiet --create topic");
    let head = commit(origin.write("jobs/ours.yaml", job("ours")));
    origin.git("switch --quiet main");
    let base = commit(origin.write("jobs/theirs.yaml", job("theirs")));
    origin.git("switch --quiet --create merged");
    origin.git("merge --quiet --no-edit topic");
    let expected = origin.muster(&format!("plan --format markdown --base {base}")).exits(0).stdout;

    let runner = Runner::in_shallow_clone_of(&origin);
    assert_eq!(
        runner.step_with_base("plan", &[("EVENT_BASE", &stale_base), ("EVENT_HEAD", &head)]).exits(0).stdout,
        ""
    );
    assert_eq!(runner.temp.read("summary"), expected);

    runner
        .step_with_base("plan", &[("INPUT_BASE", "absent")])
        .exits(0)
        .says("::warning title=muster::cannot compare with absent");
    assert_eq!(runner.temp.read("summary"), origin.muster("plan --format markdown").stdout);
}

#[test]
#[ignore = "needs bash"]
fn a_shallow_checkout_finds_a_branch_a_tag_or_an_ancestor() {
    let origin = configured_repo();
    let [first, second] = [(); 2].map(|()| commit(&origin));
    origin.git("tag --annotate --message v1 v1 HEAD~1");
    origin.git("switch --quiet --create topic");
    let [third, _] = ["a", "b"].map(|name| commit(origin.write(&format!("jobs/{name}.yaml"), job(name))));
    let revisions =
        [("main", &second), ("origin/main~1", &first), ("v1", &first), ("HEAD~1", &third), ("HEAD~3", &first)];
    for (revision, expected) in revisions {
        let runner = Runner::in_shallow_clone_of(&origin);
        runner.step("base", &[("INPUT_BASE", revision)]).exits(0);
        assert_eq!(runner.output("base").as_ref(), Some(expected), "{revision}");
    }
}

#[test]
#[ignore = "needs bash"]
fn only_new_findings_fail_unless_there_is_no_base() {
    let origin = configured_repo();
    commit(origin.write("jobs/old.yaml", bad_job("old")));
    origin.git("switch --quiet --create topic");
    commit(origin.write("jobs/good.yaml", job("good")));
    let runner = Runner::in_shallow_clone_of(&origin);
    let check = |base| {
        let run = runner.step_with_base("check", &[("INPUT_ONLY_NEW", "true"), ("INPUT_BASE", base)]).exits(0);
        (["status", "errors"].map(|name| runner.output(name).unwrap()), run)
    };
    assert_eq!(check("main").0, ["0", "0"]);
    runner.workspace.write("jobs/new.yaml", bad_job("new"));
    let (outputs, run) = check("main");
    assert!(outputs == ["1", "1"] && !run.says("::error file=jobs/new.yaml").stdout.contains("old.yaml"));
    assert_eq!(check("").0, ["1", "2"]);
    check("absent").1.says("the old findings are reported too").says("::error file=jobs/old.yaml");
}

#[test]
#[ignore = "needs bash"]
fn only_a_repo_with_something_to_build_uses_the_cache() {
    let folder = |repo: Repo, arguments: &str| {
        commit(&repo);
        let runner = Runner::new(repo);
        runner.step("builds", &[("HOME", "/home/a"), ("INPUT_ARGS", arguments)]).exits(0);
        runner.output("folder")
    };
    assert_eq!(folder(repo_with_overlay_and_chart(), "").unwrap(), "/home/a/.cache/muster/builds");
    assert_eq!([folder(repo_with_overlay_and_chart(), "--no-cache"), folder(configured_repo(), "")], [None, None]);
}

#[test]
#[ignore = "needs bash, kustomize and helm"]
fn all_envs_annotates_the_patch_of_one_and_the_values_of_another() {
    let runner = Runner::new(repo_with_overlay_and_chart());
    let all_envs = [("INPUT_ALL_ENVS", "true"), ("INPUT_BASE", &commit(&runner.workspace))];
    runner.workspace.edit("overlay/image.yaml", "train:2", "train:3").edit("chart/values.yaml", "train:1", "train:4");
    runner.step_with_base("plan", &all_envs).exits(0);
    let summary = runner.temp.read("summary");
    assert!(summary.contains("train:3") && summary.contains("train:4"), "{summary}");

    runner.workspace.edit("overlay/image.yaml", "Always", "Often").edit("chart/values.yaml", "Always", "Often");
    let run = runner.step("check", &all_envs).exits(0);
    run.says("::error file=overlay/image.yaml,line=").says("::error file=chart/values.yaml,line=2,");
    assert_eq!(["jobs", "errors", "unchecked"].map(|name| runner.output(name).unwrap()), ["2", "2", "0"]);
    runner.step("drift", &all_envs).exits(1).says("output folder");
}

#[test]
#[ignore = "needs bash"]
fn a_copy_in_a_subfolder_of_a_repo_asks_for_a_build() {
    let runner = Runner::new(Repo::new());
    let scripts = files_under(&project("action")).into_iter().map(|file| format!("action/{file}"));
    for file in scripts.chain(["Cargo.toml", "Cargo.lock", "build.rs", "src/main.rs"].map(String::from)) {
        runner.workspace.write(&format!("copy/{file}"), std::fs::read(project(&file)).unwrap());
    }
    commit(runner.workspace.write("copy/fixtures/rules/a/bad.yaml", ""));
    let key = || {
        runner.script(&runner.workspace.path("copy/action/install.sh"), &[("INPUT_VERSION", "source")]).exits(0);
        runner.output("build-key").unwrap()
    };
    let before = key();
    runner.workspace.write("copy/src/main.rs", "");
    assert_ne!(key(), before);
}

#[test]
#[ignore = "needs bash, curl and jq"]
fn one_comment_is_kept_up_to_date() {
    for token in [BOT_TOKEN, USER_TOKEN] {
        let runner = Runner::new(Repo::new());
        runner.comment(token, "prod", "first").says("Posted");
        let marked = runner.github.comment_bodies().remove(0);
        // A full page by someone else, who has pasted the marker.
        let pasted = |id| json!({ "id": id, "user": { "login": "other", "type": "User" }, "body": marked });
        runner.github.state().comments = (0..100).map(pasted).collect();

        runner.comment(token, "prod", "second").says("Posted");
        runner.comment(token, "test", &"é".repeat(65_530)).says("Posted");
        runner.comment(token, "prod", "\"third\" \\ $HOME\n").says("Updated");
        let bodies = runner.github.comment_bodies();
        assert_eq!((bodies.len(), &bodies[0]), (102, &marked));
        assert_eq!(bodies[100], marked.replace("first", "\"third\" \\ $HOME\n"));
    }
}

#[test]
#[ignore = "needs bash, curl and jq"]
fn a_fork_passes_with_no_comment() {
    let runner = Runner::new(Repo::new());
    runner.comment("", "", "plan").says("::notice title=muster::no comment was posted, since there is no token");
    runner.comment(READING_TOKEN, "", "plan").says("::notice").says("HTTP 403");
    assert_eq!(runner.github.comment_bodies(), [""; 0]);
}
