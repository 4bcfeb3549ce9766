//! Nothing drops out in silence: each way to hide a job is counted by `check`, and stops `render`.

use std::os::unix::fs::symlink;

use rayon::prelude::*;

use crate::support::jobs::named as job;
use crate::support::{Repo, labels, setting};

const CLAIM: &str = "\
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Ti}}
";

fn repo() -> Repo {
    let repo = Repo::new();
    repo.write("muster.toml", "paths = ['jobs']\nemit = 'jobs'\n").write("jobs/a.yaml", job("a"));
    repo
}

fn commit(repo: &Repo) {
    repo.git("init --quiet");
    repo.git("add --all --force");
    repo.git("commit --quiet --message next");
}

#[test]
fn whatever_hides_a_job_is_counted_and_stops_render_until_it_is_excluded() {
    let node = "apiVersion: v1\nkind: Node\nmetadata: {name: n}\nstatus: {phase: Running}\n---\n";
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 900\n", "a".repeat(64));
    let playbook = format!(
        "- hosts: all\n  tasks:\n    - definition:\n{}",
        job("b").lines().map(|line| format!("        {line}\n")).collect::<String>()
    );
    let cases = [
        ("b.ymal", job("b")),
        ("b.yaml-template", job("b")),
        ("b", job("b")),
        ("_b.yaml.j2", job("b")),
        ("b.yaml", format!("# Written by muster.\n{}", job("b"))),
        ("b.yaml", format!("{node}{}", job("b"))),
        ("b.yaml", playbook),
        ("b.json", pointer),
    ];
    cases.par_iter().for_each(|(name, text)| {
        let (repo, file) = (repo(), format!("jobs/{name}"));
        let report = repo.write(&file, text).muster("check --format json --allow pitfall").json();
        assert_eq!(
            (&report["summary"]["unchecked"], &report["unchecked"][0]["file"]),
            (&1.into(), &file.clone().into()),
            "{text}"
        );
        assert_eq!(repo.muster("render").exits(1).says("error[left-out]").says("; 1 unchecked").stdout, "");
        repo.edit("muster.toml", "emit", &format!("exclude = ['{name}']\nemit")).muster("render").exits(0);
    });
}

#[test]
fn a_job_that_no_render_has_held_stops_check_as_it_stops_render() {
    let ignored = repo();
    commit(ignored.write("jobs/runs/b.yaml", job("b")).write(".gitignore", "runs/\n"));
    ignored.write("jobs/runs/untracked.yaml", job("c")).muster("check").exits(1).says("error[left-out]");
    ignored.muster("check --each-file").exits(0).says("Checked 2 jobs");
    ignored.muster("render").exits(1).says("`.gitignore` names it").says("1 error");
    // What Argo CD sends has no `.git`, and all of it is tracked.
    std::fs::remove_dir_all(ignored.path(".git")).unwrap();
    ignored.muster("argocd").exits(1).says("2 errors");

    let beside_chart = repo();
    beside_chart
        .write("jobs/Chart.yaml", "name: jobs\n")
        .muster("check")
        .exits(1)
        .says("it lies beside a `Chart.yaml`");
    beside_chart.muster("render").exits(1).says("it lies beside a `Chart.yaml`");
}

#[test]
fn what_is_not_on_the_disk_is_an_error_under_the_configured_paths() {
    let repo = repo();
    std::fs::create_dir(repo.path("jobs/team")).unwrap();
    repo.write(".gitmodules", "[submodule \"team\"]\n\tpath = jobs/team\n")
        .muster("check")
        .exits(1)
        .says("git submodule update");
    repo.remove(".gitmodules");
    symlink("../gone", repo.path("jobs/linked")).unwrap();
    repo.muster("render").exits(1).says("a link to something that is not there");
    repo.remove("jobs/linked").write("jobs/team/b.yaml", job("b"));
    commit(&repo);
    repo.git("update-index --skip-worktree jobs/team/b.yaml");
    repo.remove("jobs/team/b.yaml").muster("render").exits(1).says("this sparse checkout leaves it out");
    repo.git("update-index --no-skip-worktree jobs/team/b.yaml");
    repo.git("checkout jobs");
    repo.git("sparse-checkout set --no-cone /* !/jobs/team/");
    repo.muster("render").exits(1).says("this sparse checkout leaves it out");
}

#[test]
fn the_base_has_its_submodules() {
    let (repo, team) = (repo(), Repo::new());
    commit(team.write("b.yaml", job("b")));
    commit(&repo);
    repo.git(&format!("-c protocol.file.allow=always submodule add --quiet {} jobs/team", team.root().display()));
    commit(&repo);
    let actions = || {
        let changes = repo.muster("plan --base main --format json").json()["base"]["changes"].clone();
        changes
            .as_array()
            .unwrap()
            .iter()
            .map(|change| change["action"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(actions(), ["leave", "leave"]);
    repo.git("rm --quiet --force jobs/team");
    assert_eq!(actions(), ["remove", "leave"]);
}

#[test]
fn verbose_lists_every_file_with_what_became_of_it() {
    let repo = repo();
    repo.write("jobs/README.md", job("quoted")).write("jobs/data.yaml", CLAIM).write("jobs/b.yaml.tpl", job("b"));
    repo.write("jobs/old/c.yaml", job("c")).write("jobs/tool.yaml", "epochs: 3\n").edit(
        "muster.toml",
        "emit",
        "exclude = ['old']\nemit",
    );
    insta::assert_snapshot!(repo.muster("check --verbose --format concise").exits(1).stdout);
}

#[test]
fn a_maze_of_links_is_walked_once() {
    let repo = repo();
    for level in 0..40 {
        repo.write(&format!("maze/{level}/note"), "");
        ["a", "b"]
            .iter()
            .for_each(|name| symlink(format!("../{}", level + 1), repo.path(&format!("maze/{level}/{name}"))).unwrap());
    }
    repo.write("maze/40/b.yaml", job("b"));
    symlink("../maze/5", repo.path("jobs/in")).unwrap();
    repo.muster("check").exits(0).says("Checked 2 jobs");
}

/// One small slip of a person's, in a text or in a file's name.
fn slip(text: &str, random: &mut fastrand::Rng) -> String {
    let mut lines: Vec<_> = text.split('\n').map(String::from).collect();
    // What tells an object from other text is in the lines that are not indented.
    let outer: Vec<_> = (0..lines.len()).filter(|&at| !lines[at].starts_with(' ') && !lines[at].is_empty()).collect();
    let at = if random.u8(..4) == 0 { random.usize(..lines.len()) } else { outer[random.usize(..outer.len())] };
    let (line, column) = (&mut lines[at], random.usize(..));
    let column = column % line.len().max(1);
    match random.u8(..7) {
        _ if line.len() < 2 => line.push('x'),
        0 => drop(line.remove(column)),
        1 => line.insert(column, random.alphabetic()),
        2 => line[column..=column].make_ascii_uppercase(),
        3 => line.insert(0, ' '),
        4 => line.insert(0, '#'),
        5 => line.insert_str(0, "- "),
        _ => line.clear(),
    }
    lines.join("\n")
}

#[test]
fn after_any_one_slip_render_fails_or_still_holds_every_job_and_claim() {
    let volcano = "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nmetadata:\n  name: v\nspec:\n  tasks:\n    - {name: a, replicas: 1, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}\n";
    let files = [
        ("b.yaml", format!("{}---\n{CLAIM}", job("b"))),
        ("v.yaml", volcano.into()),
        ("c.yaml", CLAIM.replace("name: data", "name: more")),
    ];
    let kinds = |repo: &Repo| {
        let run = repo.muster("render --format json --allow pitfall");
        let objects = (run.code == 0).then(|| labels(run.json()["items"].as_array().unwrap()))?;
        Some(objects.iter().map(|label| label.split('/').next().unwrap().to_owned()).collect::<Vec<_>>())
    };
    let with_files = |files: &[(&str, String)]| {
        let repo = repo();
        files.iter().for_each(|(name, text)| _ = repo.write(&format!("jobs/{name}"), text));
        repo
    };
    let sorted = |mut kinds: Vec<String>| {
        kinds.sort();
        kinds
    };
    let whole = sorted(kinds(&with_files(&files)).unwrap_or_else(|| panic!("{}", with_files(&files).muster("check"))));
    assert_eq!(whole.len(), 5);
    (0..150 * setting("MUSTER_TEST_EFFORT", 1_u64)).into_par_iter().for_each(|case| {
        let mut random = fastrand::Rng::with_seed(setting("MUSTER_TEST_SEED", 1_u64) << 32 | case);
        let (mut files, chosen) = (files.clone(), random.usize(..files.len()));
        let name = slip(files[chosen].0, &mut random);
        if random.u8(..8) == 0 && !name.is_empty() {
            files[chosen].0 = &name;
        } else {
            files[chosen].1 = slip(&files[chosen].1, &mut random);
        }
        if let Some(left) = kinds(&with_files(&files)) {
            assert_eq!(sorted(left), whole, "after a slip in {}:\n{}", files[chosen].0, files[chosen].1);
        }
    });
}

#[test]
fn an_exception_to_exclude_is_read_even_if_git_ignores_nothing() {
    let repo = Repo::new();
    repo.write("old/kept.yaml", job("kept")).write("old/dropped.yaml", job("dropped"));
    repo.write("job.yaml", job("new")).write("muster.toml", "exclude = ['old/', '!old/kept.yaml']");
    repo.git("init -q");
    repo.git("add -A");
    repo.muster("check").exits(0).says("Checked 2 jobs");
}
