//! Running muster in a scratch folder, and reading what it prints.

pub mod control_plane;
pub mod dry_run;
pub mod jobs;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;

use serde_json::Value;
use tempfile::TempDir;

pub const MUSTER: &str = env!("CARGO_BIN_EXE_muster");

/// A path in the checkout.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A number from the environment, such as `MUSTER_TEST_SEED`.
pub fn setting<T: FromStr<Err: std::fmt::Debug>>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The upstream CRDs, if `MUSTER_UPSTREAM_CRDS` names their folder.
pub fn upstream_crds() -> Option<PathBuf> {
    std::env::var_os("MUSTER_UPSTREAM_CRDS").map(PathBuf::from)
}

/// muster with no environment. `arguments` are split at spaces.
pub fn muster_command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(MUSTER);
    command.current_dir(folder).args(arguments.split_whitespace()).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

pub fn muster_in(folder: &Path, arguments: &str) -> Run {
    Run::of(&mut muster_command(folder, arguments), "")
}

/// A scratch folder that is removed with the value.
pub struct Repo(TempDir);

impl Repo {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With one file, `job.yaml`.
    pub fn with_job(text: &str) -> Self {
        let repo = Self::new();
        repo.write("job.yaml", text);
        repo
    }

    /// With a copy of a folder of the checkout.
    pub fn copy_of(folder: &str) -> Self {
        let (repo, from) = (Self::new(), project(folder));
        for file in files_under(&from) {
            repo.write(&file, fs::read(from.join(&file)).unwrap());
        }
        repo
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        self.write(name, replaced(&self.read(name), from, to))
    }

    pub fn remove(&self, name: &str) -> &Self {
        fs::remove_file(self.path(name)).unwrap();
        self
    }

    pub fn muster(&self, arguments: &str) -> Run {
        muster_in(self.root(), arguments)
    }

    /// The names of the rules that `check` reports, in order.
    #[track_caller]
    pub fn findings(&self, arguments: &str) -> Vec<String> {
        let report = self.muster(&format!("check --format json {arguments}")).json();
        report["diagnostics"].as_array().unwrap().iter().map(|found| found["rule"].as_str().unwrap().into()).collect()
    }

    /// What `render` gives, which must succeed.
    #[track_caller]
    pub fn objects(&self, arguments: &str) -> Vec<Value> {
        self.muster(&format!("render --format json {arguments}")).exits(0).json()["items"].as_array().unwrap().clone()
    }

    /// Runs Git, which must succeed, with no settings of the machine.
    #[track_caller]
    pub fn git(&self, arguments: &str) -> Run {
        let mut git = Command::new("git");
        git.current_dir(self.root()).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"]);
        Run::of(git.args(arguments.split_whitespace()), "").exits(0)
    }
}

/// `text` with every `from` replaced, of which there must be one.
#[track_caller]
pub fn replaced(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no {from:?} in:\n{text}");
    text.replace(from, to)
}

/// Relative paths, sorted.
pub fn files_under(folder: &Path) -> Vec<String> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).sort_by_file_path(Ord::cmp).build();
    let files = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    files.map(|path| path.strip_prefix(folder).unwrap().to_str().unwrap().into()).collect()
}

#[track_caller]
pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind}/{name} among {:?}", labels(objects)))
}

/// `Kind/name` of each object.
pub fn labels(objects: &[Value]) -> Vec<String> {
    objects
        .iter()
        .map(|object| format!("{}/{}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap()))
        .collect()
}

/// The value that the process in a container would see.
pub fn env_value<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    container["env"].as_array()?.iter().rfind(|entry| entry["name"] == name)?["value"].as_str()
}

/// Compares a generated file of the checkout, or rewrites it when `MUSTER_UPDATE` is set.
#[track_caller]
pub fn assert_current(path: &str, generated: &str) {
    if std::env::var_os("MUSTER_UPDATE").is_some() {
        fs::write(project(path), generated).unwrap();
    }
    let committed = fs::read_to_string(project(path)).unwrap_or_default();
    assert!(committed == generated, "{path} is out of date: run `MUSTER_UPDATE=1 cargo test`");
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command, stdin: &str) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let mut pipe = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || pipe.write_all(stdin.as_bytes()));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in:\n{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }
}

/// The form that snapshots keep.
impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "exit {}", self.code)?;
        let streams = [("stdout", &self.stdout), ("stderr", &self.stderr)];
        streams.iter().filter(|(_, text)| !text.is_empty()).try_for_each(|(name, text)| write!(f, "--- {name}\n{text}"))
    }
}
