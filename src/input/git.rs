//! Running Git, in a way that changes nothing in the repo.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::source::io_cause;

pub struct Git<'a> {
    folder: &'a Path,
    /// Variables of Git's own, such as `GIT_INDEX_FILE`.
    variables: Vec<(&'static str, PathBuf)>,
}

impl<'a> Git<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, variables: Vec::new() }
    }

    pub fn with(mut self, variable: &'static str, path: impl Into<PathBuf>) -> Self {
        self.variables.push((variable, path.into()));
        self
    }

    /// Returns the one line that a command prints.
    pub fn line(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, b"")?).trim_end_matches(['\n', '\r']).into())
    }

    /// Returns its output, or the first line of its complaint.
    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Vec<u8>, String> {
        let mut command = Command::new("git");
        // A split index or a hook would write into the repo.
        for setting in ["core.splitIndex=false", "core.hooksPath=/dev/null", "core.fsmonitor=false"] {
            command.args(["-c", setting]);
        }
        command.current_dir(self.folder).args(arguments).envs(self.variables.clone()).env("GIT_LFS_SKIP_SMUDGE", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| io_cause(&error))?;
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.map(|mut pipe| pipe.write_all(input)));
            child.wait_with_output().map_err(|error| io_cause(&error))
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(complaint.lines().next().unwrap_or_default().trim_start_matches("fatal: ").into())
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
