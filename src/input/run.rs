//! One run of Helm or kustomize. It sees only the files that it is given, so they and its arguments decide what it prints.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::program::{self, RunError, private_folder};
use crate::base::source::{Source, decode, io_cause};

pub type Bytes = Arc<[u8]>;

/// Stands for the folder of the run's files, in an argument and in a complaint. No real one can hold this character.
pub const HERE: &str = "\0";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BuildTool {
    Helm,
    Kustomize,
    /// kustomize, which runs Helm for its `helmCharts`.
    KustomizeWithHelm,
}

#[derive(Clone)]
pub struct ToolRun {
    pub tool: BuildTool,
    pub arguments: Vec<String>,
    /// By their paths from [`HERE`].
    pub files: BTreeMap<PathBuf, Bytes>,
}

impl ToolRun {
    pub fn new(tool: BuildTool) -> Self {
        Self { tool, arguments: Vec::new(), files: BTreeMap::new() }
    }

    pub fn digest(&self) -> [u8; 32] {
        let mut hasher = Sha256::new();
        let mut add = |bytes: &[u8]| {
            hasher.update(bytes.len().to_le_bytes());
            hasher.update(bytes);
        };
        add(&[self.tool as u8]);
        add(&self.arguments.len().to_le_bytes());
        self.arguments.iter().for_each(|argument| add(argument.as_bytes()));
        for (path, bytes) in &self.files {
            add(path.as_os_str().as_encoded_bytes());
            add(bytes);
        }
        hasher.finalize().into()
    }

    pub fn execute(&self) -> Result<Arc<str>, RunError> {
        let no_room = |error: io::Error| RunError::Trouble(format!("cannot write scratch files: {}", io_cause(&error)));
        let scratch = private_folder().map_err(no_room)?;
        let root = scratch.path().canonicalize().map_err(no_room)?;
        self.write_files(&root).map_err(no_room)?;
        let start = |program: &str, verb: &str| {
            // Version managers choose the program by the working directory, so that stays as it is.
            let arguments = self.arguments.iter().map(|argument| match argument.split_once(HERE) {
                Some((flag, path)) => format!("{flag}{}", root.join(path).display()),
                None => argument.clone(),
            });
            let helm_flag = (self.tool == BuildTool::KustomizeWithHelm).then_some("--enable-helm");
            program::output(program::command(program).arg(verb).args(helm_flag).args(arguments))
        };
        let result = match self.tool {
            BuildTool::Helm => start("helm", "template"),
            BuildTool::Kustomize | BuildTool::KustomizeWithHelm => match start("kustomize", "build") {
                Err(RunError::NotInstalled) => start("kubectl", "kustomize"),
                result => result,
            },
        };
        result.map(Arc::from).map_err(|error| match error {
            RunError::Complaint(text) => RunError::Complaint(text.replace(&*root.to_string_lossy(), HERE)),
            other => other,
        })
    }

    fn write_files(&self, root: &Path) -> io::Result<()> {
        let mut last_folder = Path::new("");
        for (path, bytes) in &self.files {
            if !stays_inside(path) {
                return Err(io::Error::other(format!("{} leads out of the build", path.display())));
            }
            if let Some(folder) = path.parent()
                && !last_folder.starts_with(folder)
            {
                fs::create_dir_all(root.join(folder))?;
                last_folder = folder;
            }
            fs::write(root.join(path), bytes)?;
        }
        Ok(())
    }
}

/// Whether a path, joined to any folder, names something in that folder.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// The bytes of a file on disk, since line ends change a generator's hash. If `source` has unsaved edits, they win.
pub fn saved_bytes(path: &Path, source: Option<&Arc<Source>>) -> Bytes {
    // Opening a FIFO would block for ever.
    let saved = if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
    match source.map(|source| source.text()) {
        Some(text) if saved != text.as_bytes() && decode(&saved).ok().as_deref() != Some(text) => {
            text.as_bytes().into()
        }
        _ => saved.into(),
    }
}
