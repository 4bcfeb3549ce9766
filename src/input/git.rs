//! Running Git, in a way that changes nothing in the repo.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::base::source::io_cause;

pub struct Git {
    folder: PathBuf,
    /// Variables of Git's own, such as `GIT_INDEX_FILE`.
    variables: Vec<(&'static str, PathBuf)>,
}

/// A command that runs until its output is asked for. Starting Git takes longer than most commands do, so those that do
/// not depend on each other are started together.
#[must_use]
pub struct GitProcess(io::Result<Child>);

impl Git {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: Vec::new() }
    }

    pub fn with(mut self, variable: &'static str, path: impl Into<PathBuf>) -> Self {
        self.variables.push((variable, path.into()));
        self
    }

    pub fn start(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> GitProcess {
        GitProcess(self.command(arguments).stdin(Stdio::null()).spawn())
    }

    pub fn line(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String, String> {
        self.start(arguments).line()
    }

    /// Returns its output, or the first line of its complaint.
    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Vec<u8>, String> {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn();
        std::thread::scope(|scope| {
            // Waiting for the output closes a pipe that is not taken here.
            if !input.is_empty()
                && let Some(mut pipe) = child.as_mut().ok().and_then(|child| child.stdin.take())
            {
                scope.spawn(move || pipe.write_all(input));
            }
            GitProcess(child).output()
        })
    }

    fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new("git");
        // A split index or a hook would write into the repo.
        for setting in ["core.splitIndex=false", "core.hooksPath=/dev/null", "core.fsmonitor=false"] {
            command.args(["-c", setting]);
        }
        command.current_dir(&self.folder).args(arguments).envs(self.variables.clone()).env("GIT_LFS_SKIP_SMUDGE", "1");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl GitProcess {
    /// Returns its output, or the first line of its complaint.
    pub fn output(self) -> Result<Vec<u8>, String> {
        let output = self.0.and_then(Child::wait_with_output).map_err(|error| io_cause(&error))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(complaint.lines().next().unwrap_or_default().trim_start_matches("fatal: ").into())
    }

    /// Returns its output as text, without the last line break.
    pub fn line(self) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.output()?).trim_end_matches(['\n', '\r']).into())
    }
}

/// The addresses of the remotes of the repo that holds a folder.
pub fn remote_urls(folder: &Path) -> Vec<String> {
    let listing = Git::new(folder).line(["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
    listing.lines().filter_map(|line| Some(line.split_once(' ')?.1.into())).collect()
}

/// A path as Git prints it with `-z`, which need not be UTF-8.
pub fn path_of(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// What Git LFS leaves in the place of a file that it has not fetched.
pub struct LfsPointer<'a> {
    pub id: &'a str,
    pub size: u64,
}

impl<'a> LfsPointer<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let fields = text.strip_prefix("version https://git-lfs.")?;
        let field = |name: &str| fields.lines().find_map(|line| line.strip_prefix(name));
        let id = field("oid sha256:").filter(|id| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        Some(Self { id, size: field("size ")?.parse().ok()? })
    }
}
