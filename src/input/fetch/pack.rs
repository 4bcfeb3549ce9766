//! What was fetched, as one entry of the cache. Each file is sealed by itself, so that it can be read without the others.
//!
//! The entry holds the files, then their sealed index, and last the position of that index in eight bytes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};

use crate::base::limits::FETCHED_BYTES;
use crate::base::source::io_cause;
use crate::input::cache::{Cache, CacheKey};
use crate::input::commit::EntryKind;
use crate::input::copy::FileStore;

pub const DAMAGED: &str = "its entry in the cache is damaged";

pub struct Pack {
    /// It stays open, so another command may replace or remove the entry meanwhile.
    file: Mutex<File>,
    key: CacheKey,
    index: Vec<PackEntry>,
}

#[derive(Serialize, Deserialize)]
struct PackEntry {
    /// It is empty if this one file is all that was fetched.
    path: String,
    kind: EntryKind,
    /// Where the pack has the content of a file, or the target of a link.
    range: Range<u64>,
}

impl Pack {
    /// Packs a file, or a folder without its `.git`, which holds the history and may hold a login.
    pub fn create(top: &Path, key: &CacheKey, file: &mut File) -> io::Result<()> {
        let (mut out, mut index, mut end) = (BufWriter::new(file), Vec::new(), 0);
        let mut walk = WalkBuilder::new(top);
        for entry in walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").build() {
            let path = entry.map_err(io::Error::other)?.into_path();
            let metadata = path.symlink_metadata()?;
            if end + metadata.len() > FETCHED_BYTES {
                return Err(io::Error::other(format!("it is over the limit of {} MiB", FETCHED_BYTES >> 20)));
            }
            let (kind, content) = if metadata.is_symlink() {
                (EntryKind::Link, fs::read_link(&path)?.into_os_string().into_encoded_bytes())
            } else if metadata.is_dir() {
                (EntryKind::Folder, Vec::new())
            } else {
                (EntryKind::File, fs::read(&path)?)
            };
            let (sealed, start) = (key.seal(content)?, end);
            out.write_all(&sealed)?;
            end += sealed.len() as u64;
            let path = path.strip_prefix(top).unwrap_or(&path).to_string_lossy().into_owned();
            index.push(PackEntry { path, kind, range: start..end });
        }
        out.write_all(&key.seal(serde_json::to_vec(&index)?)?)?;
        out.write_all(&end.to_le_bytes())?;
        out.flush()
    }

    /// It is `None` if the cache has no such entry, or its index is damaged.
    pub fn open(cache: &Cache, key: CacheKey) -> Option<Self> {
        let (file, length) = cache.open(&key)?;
        let (pack, end) = (Self { file: Mutex::new(file), key, index: Vec::new() }, length.checked_sub(8)?);
        let start = u64::from_le_bytes(pack.bytes_at(end..length)?.try_into().ok()?);
        let index = serde_json::from_slice(&key.unseal(pack.bytes_at(start..end)?)?).ok()?;
        Some(Self { index, ..pack })
    }

    pub fn is_intact(&self) -> bool {
        self.index.iter().all(|entry| self.content(entry).is_some())
    }

    /// The content of a pack that was made of one file.
    pub fn only_file(&self) -> Option<Vec<u8>> {
        self.content(self.index.first()?)
    }

    fn content(&self, entry: &PackEntry) -> Option<Vec<u8>> {
        self.key.unseal(self.bytes_at(entry.range.clone())?)
    }

    fn bytes_at(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(range.end.checked_sub(range.start)?).ok()?];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
        Some(bytes)
    }
}

impl FileStore for Pack {
    fn entries(&self) -> Vec<(PathBuf, EntryKind)> {
        self.index.iter().map(|entry| (PathBuf::from(&entry.path), entry.kind)).collect()
    }

    fn write(&self, positions: &[usize], root: &Path) -> Result<(), String> {
        for entry in positions.iter().map(|&at| &self.index[at]) {
            let content = self.content(entry).ok_or(DAMAGED)?;
            write_entry(&root.join(&entry.path), entry.kind, &content).map_err(|error| io_cause(&error))?;
        }
        Ok(())
    }
}

fn write_entry(path: &Path, kind: EntryKind, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    match kind {
        EntryKind::Folder | EntryKind::Submodule => fs::create_dir_all(path),
        #[cfg(unix)]
        EntryKind::Link => std::os::unix::fs::symlink(crate::input::git::path_of(content), path),
        _ => fs::write(path, content),
    }
}
