//! Runaway input is refused by the name of the limit. The benchmark measures how fast.

use std::process::Command;

use crate::support::jobs::TRAIN;
use crate::support::{Repo, Run, replaced};

#[track_caller]
fn refused(name: &str, content: impl AsRef<[u8]>, complaint: &str) {
    let repo = Repo::new();
    assert!(repo.write(name, content).muster("render").exits(1).says(complaint).stdout.is_empty());
}

#[test]
fn yaml_that_is_too_big_too_deep_or_explosive() {
    refused("a.yaml", vec![b'#'; (16 << 20) + 1], "file size limit");
    refused("a.yaml", "[".repeat(100_000), "nesting limit");
    refused("a.yaml", "- ".repeat(100_000), "nesting limit");
    let tower: String =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9))).collect();
    refused("a.yaml", format!("a0: &a0 x\n{tower}"), "alias expansion limit");
    refused("a.yaml", format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(1000)), "alias expansion limit");
    let chain: String = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    refused("a.yaml", format!("a0: &a0 x\n{chain}"), "nesting limit");
    refused("a.yaml", "a: &a [*a]", "inside its own anchor");
}

#[test]
fn too_many_replicas_or_too_much_output() {
    refused("a.yaml", replaced(TRAIN, "replicas: 2", "replicas: 2000000000"), "replica limit");
    let wordy = format!(
        "{}              args: [{}]\n",
        replaced(TRAIN, "replicas: 2", "replicas: 2000"),
        format!("{}, ", "x".repeat(100_000)).repeat(11)
    );
    refused("a.yaml", wordy, "total output limit");
}

#[test]
fn templates_that_never_end() {
    refused(
        "a.yaml.j2",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "template step limit",
    );
    refused("a.yaml.j2", "{% for a in range(99999) %}{{ 'x' * 9999 }}{% endfor %}", "template output limit");
    refused("a.yaml.j2", "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "template recursion limit");
    refused("a.yaml.j2", "{% include 'a.yaml.j2' %}", "template recursion limit");
}

#[test]
fn things_that_are_no_text_file() {
    refused("a.yaml", [0x7f, b'E', b'L', b'F', 0, 0, 1], "binary file");
    let repo = Repo::with_job(TRAIN);
    Run::of(Command::new("mkfifo").arg(repo.path("pipe.yaml")), "").exits(0);
    repo.muster("check").exits(1).says("not a regular file");
    repo.remove("pipe.yaml");
    std::os::unix::fs::symlink(".", repo.path("again")).unwrap();
    repo.muster("check").exits(1).says("makes a cycle");
}

#[test]
fn an_unreadable_folder() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    let repo = Repo::with_job(TRAIN);
    repo.write("closed/a.yaml", "");
    let set_mode = |name, mode| std::fs::set_permissions(repo.path(name), PermissionsExt::from_mode(mode)).unwrap();
    let mut command = crate::support::muster_command(repo.root(), "check");
    // Root reads everything, and another user may not reach the build folder.
    if repo.root().metadata().unwrap().uid() == 0 {
        Run::of(Command::new("cp").arg(crate::support::MUSTER).arg(repo.root()), "").exits(0);
        set_mode("", 0o755);
        command = Command::new(repo.path("muster"));
        command.arg("check").current_dir(repo.root()).uid(65534);
    }
    set_mode("closed", 0);
    let run = Run::of(&mut command, "");
    set_mode("closed", 0o755);
    run.exits(1).says("closed").says("permission denied");
}
