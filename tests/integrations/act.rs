//! The whole Action, run by act on the host.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::github_mock::{BOT_TOKEN, GitHub};
use super::hooks::repo_with_overlay_and_chart;
use super::{bad_job, commit, configured_repo, job};
use crate::support::{MUSTER, Repo, Run, files_under, project};

const WORKFLOW: &str = ".github/workflows/muster.yml";

/// Runs the calling test again where loopback is the only network, since act looks for a route out.
fn offline(test: impl FnOnce()) {
    const MARK: &str = "MUSTER_TEST_IS_OFFLINE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"]).env(MARK, "1");
    unshare.arg(std::env::current_exe().unwrap()).args([
        "--ignored",
        "--exact",
        std::thread::current().name().unwrap(),
    ]);
    Run::of(&mut unshare, "").exits(0).says("1 passed");
}

/// Runs the workflow of `repo` for pull request 7.
fn act(repo: &Repo, github: &GitHub, base: &str, token: &str) -> Run {
    let (home, action) = (Repo::new(), fs::read_to_string(project("action.yml")).unwrap());
    let scripts = files_under(&project("action")).into_iter().map(|file| format!("action/{file}"));
    for file in scripts.chain(["action.yml", "Cargo.toml"].map(String::from)) {
        home.write(&format!("muster/{file}"), fs::read(project(&file)).unwrap());
    }
    // act fetches the cache's actions even for steps that it skips.
    let cache_ref = action.split("actions/cache/save@").nth(1).unwrap().split(' ').next().unwrap();
    // These stand-ins keep the last folder that was saved, with its key.
    let store = repo.path(".git/actions-cache").display().to_string();
    let restore = "[ -d $STORE ] || exit 0; mkdir -p $FOLDER; cp -p $STORE/files/* $FOLDER; \
                   echo key=$(cat $STORE/key) >>$GITHUB_OUTPUT";
    let save = "rm -rf $STORE; mkdir $STORE; cp -rp $FOLDER $STORE/files; echo $KEY >$STORE/key; echo Saved $KEY";
    for (part, script) in [("restore", restore), ("save", save)] {
        let env = json!({ "STORE": store, "KEY": "${{ inputs.key }}", "FOLDER": "${{ inputs.path }}" });
        let action = json!({
            "inputs": { "key": {}, "path": {}, "restore-keys": {} },
            "outputs": { "cache-matched-key": { "value": "${{ steps.only.outputs.key }}" } },
            "runs": { "using": "composite", "steps": [{ "id": "only", "shell": "bash", "run": script, "env": env }] },
        });
        home.write(&format!("cache/{part}/action.yml"), action.to_string());
    }
    home.write("event.json", json!({ "pull_request": { "number": 7, "base": { "sha": base } } }).to_string());

    let (folder, url, version) = (home.root().display(), &github.url, env!("CARGO_PKG_VERSION"));
    let arguments = format!(
        "pull_request -P ubuntu-latest=-self-hosted --eventpath {folder}/event.json --secret GITHUB_TOKEN={token} \
         --no-cache-server --container-daemon-socket - --env GITHUB_REPOSITORY=example/training \
         --env GITHUB_SERVER_URL={url} --env GITHUB_API_URL={url} \
         --local-repository OWNER/muster@v{version}={folder}/muster --local-repository actions/cache@{cache_ref}={folder}/cache"
    );
    let mut act = Command::new("act");
    act.args(arguments.split_whitespace())
        .current_dir(repo.root())
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    act.env("HOME", home.root())
        .env("ACT_DISABLE_VERSION_CHECK", "1")
        .env("DOCKER_HOST", format!("unix://{folder}/none"));
    Run::of(&mut act, "")
}

fn workflow(inputs: &str) -> String {
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "on: pull_request
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - id: muster
        uses: OWNER/muster@v{version}
        with: {{binary: '{MUSTER}', {inputs}}}
      - if: always()
        run: |
          echo \"jobs=$JOBS errors=$ERRORS drift=$DRIFT $(muster --version)\"
          cat \"$PLAN\" $SARIF
        env:
          JOBS: ${{{{ steps.muster.outputs.jobs }}}}
          ERRORS: ${{{{ steps.muster.outputs.errors }}}}
          DRIFT: ${{{{ steps.muster.outputs.drift }}}}
          PLAN: ${{{{ steps.muster.outputs.plan-file }}}}
          SARIF: ${{{{ steps.muster.outputs.sarif-file }}}}
"
    )
}

#[test]
#[ignore = "needs act, unshare and ip"]
fn a_good_repo_passes_and_a_bad_one_is_annotated_with_no_token() {
    offline(|| {
        let (repo, github) = (Repo::new(), GitHub::start());
        repo.write("ml/train.yaml", job("train"));
        let base = commit(repo.write(WORKFLOW, workflow("working-directory: ml, comment: true, sarif-file: a.sarif")));
        commit(repo.write("ml/tune.yaml", job("tune")));
        act(&repo, &github, &base, "").exits(0).says("jobs=2 errors=0 drift= muster ").says("there is no token");

        commit(repo.write("ml/tune.yaml", bad_job("tune")));
        let run = act(&repo, &github, &base, "").exits(1).says("jobs=2 errors=1");
        run.says("::error file=ml/tune.yaml,line=8,").says("\"uri\": \"ml/tune.yaml\"");
    });
}

#[test]
#[ignore = "needs act, unshare and ip"]
fn drift_fails_the_run() {
    offline(|| {
        let (repo, github) = (configured_repo(), GitHub::start());
        repo.write(WORKFLOW, workflow("fail-on-drift: true, out: rendered")).muster("render --out rendered").exits(0);
        let base = commit(&repo);
        act(&repo, &github, &base, "").exits(0).says("drift=false");
        commit(repo.edit("jobs/train.yaml", "train:1.0", "train:2.0"));
        act(&repo, &github, &base, "").exits(1).says("drift=true").says("run 'muster render --out rendered'");
    });
}

#[test]
#[ignore = "needs act, unshare, ip, curl and jq"]
fn the_workflow_that_init_writes_downloads_a_release_and_comments() {
    offline(|| {
        let (repo, github) = (Repo::new(), GitHub::start());
        github.publish();
        repo.muster("init").exits(0);
        let base = commit(&repo);
        for (text, code) in [(bad_job("tune"), 1), (job("tune"), 0)] {
            commit(repo.write("jobs/tune.yaml", text));
            act(&repo, &github, &base, BOT_TOKEN).exits(code);
            let plan = repo.muster(&format!("plan --format markdown --base {base}")).exits(code).stdout;
            let bodies = github.comment_bodies();
            assert_eq!(bodies.iter().map(|body| body.split_once("\n\n").unwrap().1).collect::<Vec<_>>(), [plan]);
        }
    });
}

#[test]
#[ignore = "needs act, unshare, ip, helm and kustomize"]
fn builds_are_kept_between_runs_and_saved_only_when_one_is_new() {
    offline(|| {
        let (repo, github) = (repo_with_overlay_and_chart(), GitHub::start());
        let base = commit(repo.write(WORKFLOW, workflow("all-envs: true")));
        let saves = || act(&repo, &github, &base, "").exits(0).stdout.contains("Saved muster-builds-");
        let kept = || files_under(&repo.path(".git/actions-cache/files")).len();
        assert!(saves() && !saves());
        let before = kept();
        commit(repo.edit("chart/values.yaml", "train:1", "train:4"));
        assert!(saves());
        assert_eq!(kept(), before + 1);
    });
}
