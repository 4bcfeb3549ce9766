//! muster installs as a user would install it, and then needs nothing of the checkout.

use std::path::Path;
use std::process::Command;

use crate::support::{Repo, Run, project};

/// Every call shares one target folder, so that the dependencies build once.
fn cargo(folder: &Path, arguments: &str) -> Run {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("install"));
    Run::of(cargo.current_dir(folder).args(arguments.split_whitespace()), "").exits(0)
}

fn assert_installs(arguments: &str) {
    let (root, example) = (Repo::new(), Repo::copy_of("fixtures/example"));
    cargo(root.root(), &format!("install --debug --root . {arguments}"));
    for arguments in ["render", "plan", "explain no-shared-memory", "schema pytorchjob"] {
        let mut installed = Command::new(root.path("bin/muster"));
        let run = Run::of(installed.args(arguments.split(' ')).current_dir(example.root()), "").exits(0);
        assert_eq!(run.stdout, example.muster(arguments).stdout, "{arguments}");
    }
}

/// `cargo install --git` looks in every folder that is not hidden, and refuses to choose between packages.
#[test]
fn cargo_finds_one_package_in_the_repo() {
    let paths = ignore::Walk::new(project("")).map(|entry| entry.unwrap().into_path());
    let manifests: Vec<_> = paths.filter(|path| path.ends_with("Cargo.toml")).collect();
    assert_eq!(manifests, [project("Cargo.toml")]);
}

#[test]
#[ignore = "builds muster"]
fn the_package_installs() {
    cargo(&project("."), "package --allow-dirty --no-verify");
    let name = concat!(env!("CARGO_PKG_NAME"), "-", env!("CARGO_PKG_VERSION"));
    let (archive, unpacked) = (format!("{}/install/package/{name}.crate", env!("CARGO_TARGET_TMPDIR")), Repo::new());
    Run::of(Command::new("tar").args(["-xzf", &archive]).current_dir(unpacked.root()), "").exits(0);
    assert_installs(&format!("--locked --path {}", unpacked.path(name).display()));
}

#[test]
#[ignore = "builds muster as it is committed"]
fn the_git_repo_installs() {
    assert_installs(&format!("--locked --git file://{}", env!("CARGO_MANIFEST_DIR")));
}

#[test]
#[ignore = "builds muster with whatever versions of its dependencies are the newest"]
fn muster_installs_from_source_without_its_lock() {
    assert_installs(&format!("--path {}", env!("CARGO_MANIFEST_DIR")));
}
