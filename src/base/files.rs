//! Writing files so that a crash or a full disk leaves the old one whole.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::base::diagnostic::Failure;
use crate::base::source::io_cause;

/// Starts the name of a file that is written but not yet in place.
pub const STAGED_PREFIX: &str = ".muster-staged-";

/// Replaces `path` in one step. A link is written through, and the file keeps its permissions.
pub fn replace(path: &Path, content: &[u8]) -> Result<(), Failure> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = target.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let write = || {
        let staged = stage(folder, content)?;
        if let Ok(old) = fs::metadata(&target) {
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.as_file().sync_all()?;
        staged.persist(&target).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(|error| write_failure(path, &error))
}

/// A file in `folder` that is removed again unless it is persisted.
pub fn stage(folder: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    // Opened as any other file is, since tempfile's own mode would shut out other users.
    let create = |path: &Path| fs::File::create_new(path);
    let mut staged = tempfile::Builder::new().prefix(STAGED_PREFIX).make_in(folder, create)?;
    staged.as_file_mut().write_all(content)?;
    Ok(staged)
}

pub fn write_failure(path: &Path, error: &io::Error) -> Failure {
    Failure::new(
        format!("cannot write {}: {}", path.display(), io_cause(error)),
        "check the folder, its permissions and the free space",
    )
}

/// Waits until no other muster writes in `folder`, and keeps the others out until the result is dropped.
/// On a file system that has no locks, it goes on without.
pub fn exclusive(folder: &Path) -> Option<fs::File> {
    fs::File::open(folder).ok().filter(|handle| handle.lock().is_ok())
}
