//! Running kustomize and Helm: with a time limit, and with none of the user's settings, plugins or credentials.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use wait_timeout::ChildExt;

use crate::base::limits::{BUILD_TIME, FILE_BYTES};
use crate::base::source::{io_cause, read_text_from};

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
