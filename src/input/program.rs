//! Running kustomize and Helm: with a time limit, and with none of the user's settings, plugins or credentials.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;
use wait_timeout::ChildExt;

use super::traced;
use crate::base::files::repo_root;
use crate::base::limits::{BUILD_TIME, FILE_BYTES};
use crate::base::source::{Location, Source, io_cause, read_text_from};
use crate::yaml;

/// Why a kustomization, a chart or an app gave no objects.
#[derive(Clone, Debug)]
pub struct BuildError {
    pub location: Location,
    pub cause: String,
    pub help: String,
    /// Whether it fails anywhere. Otherwise only muster cannot build it, for want of a program or of something remote.
    pub is_certain: bool,
    /// Whether Helm ran and refused the chart with these values, which it might take on another cluster.
    pub is_from_helm: bool,
}

impl BuildError {
    pub fn certain(location: Location, cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { location, cause: cause.into(), help: help.into(), is_certain: true, is_from_helm: false }
    }

    pub fn unknown(location: Location, cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { is_certain: false, ..Self::certain(location, cause, help) }
    }

    pub(super) fn of_trouble(location: Location, program: &str, cause: &str) -> Self {
        Self::unknown(location, format!("{program} did not finish: {cause}"), "try again, and check TMPDIR and PATH")
    }

    /// Each of the `copies` is a scratch folder, paired with the place that names its repo. An error in one moves to that
    /// place, and gives its paths from the top of the repo.
    pub fn move_out_of(&mut self, copies: &[(PathBuf, Location)]) {
        self.location = traced::outside_of(copies, &self.location);
        for root in copies.iter().map(|(root, _)| root.to_string_lossy()) {
            for text in [&mut self.cause, &mut self.help] {
                *text = text.replace(&format!("{root}/"), "").replace(&*root, ".");
            }
        }
    }

    /// The first of the files that is not valid YAML. muster's own parser names the line, which the programs do not.
    pub fn of_syntax<'s>(sources: impl IntoIterator<Item = &'s Arc<Source>>) -> Option<Self> {
        sources.into_iter().find_map(|source| {
            let error = yaml::parse(source).err()?;
            let location = Location { source: source.clone(), span: error.span };
            Some(Self::certain(location.traced(), format!("this is not valid YAML: {}", error.cause), error.fix))
        })
    }
}

/// Whether `path`, with its links followed, is in the repo that holds `folder`. With no Git, that is the working directory.
pub fn lies_in_repo_of(path: &Path, folder: &Path) -> bool {
    let real = |path: &Path| Path::new(".").join(path).canonicalize().ok();
    let (Some(path), Some(folder)) = (real(path), real(folder)) else { return false };
    let by_settings = || folder.ancestors().filter(|above| above.join(crate::config::FILE_NAME).is_file()).last();
    let root = repo_root(&folder).or_else(by_settings).map(Path::to_owned).or_else(|| real(Path::new(".")));
    path.starts_with(&folder) || root.is_some_and(|root| path.starts_with(root))
}

#[derive(Clone, PartialEq)]
pub enum RunError {
    NotInstalled,
    /// Something other than its input stopped it.
    Trouble(String),
    /// The program failed, and said this.
    Complaint(String),
}

/// What version managers and Windows need in order to start a program, and where Helm may write.
const KEPT_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "TMPDIR", "SYSTEMROOT", "TEMP", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"];

/// A scratch folder that no other user can read, since a repo's files may hold Secrets.
pub fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.tempdir()
}

pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.envs([("GIT_ALLOW_PROTOCOL", "none"), ("HELM_NO_PLUGINS", "1"), ("KUBECONFIG", "/dev/null")]);
    // These are Go programs that end at once, and by default they spend a fifth of their time on collecting garbage.
    command.env("GOGC", "400");
    command
}

/// Returns what the command printed.
pub fn output(command: &mut Command) -> Result<String, RunError> {
    let trouble = |error: io::Error| RunError::Trouble(format!("it cannot be run: {}", io_cause(&error)));
    // Files never fill up as pipes do, so nothing has to read while the program runs.
    let (mut stdout, mut stderr) = (tempfile::tempfile().map_err(trouble)?, tempfile::tempfile().map_err(trouble)?);
    command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone().map_err(trouble)?)
        .stderr(stderr.try_clone().map_err(trouble)?);
    let mut child = command.spawn().map_err(|error| {
        if error.kind() == io::ErrorKind::NotFound { RunError::NotInstalled } else { trouble(error) }
    })?;
    let Some(status) = child.wait_timeout(BUILD_TIME).map_err(trouble)? else {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(RunError::Trouble(format!("it is over the build time limit of {} s", BUILD_TIME.as_secs())));
    };
    if !status.success() {
        return Err(complaint(&mut stderr)
            .map_or_else(|| RunError::Trouble(format!("it ended with {status}")), RunError::Complaint));
    }
    stdout.rewind().map_err(trouble)?;
    read_text_from(stdout, 0)
        .map_err(|error| RunError::Trouble(format!("its output cannot be read: {}", error.cause())))
}

/// The error on one line, without the warnings before it and the advice on flags after it.
fn complaint(stderr: &mut File) -> Option<String> {
    let mut bytes = Vec::new();
    stderr.rewind().and_then(|()| stderr.take(FILE_BYTES).read_to_end(&mut bytes)).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let error = ["Error: ", "error: "].iter().find_map(|lead| text.split_once(lead)).map_or(&*text, |(_, error)| error);
    let mut lines: Vec<&str> = error.split("Use --debug flag").next()?.lines().map(str::trim).collect();
    // Helm lists what a values schema refuses in another order each time.
    for faults in lines.split_mut(|line| !line.starts_with("- at '")) {
        faults.sort_unstable();
    }
    let words: Vec<_> = lines.into_iter().flat_map(str::split_whitespace).collect();
    (!words.is_empty()).then(|| words.join(" "))
}
