//! What muster keeps between commands. Every entry is encrypted, since a build or a private repo may hold Secrets.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::base::files::{STAGED_PREFIX, stage};
use crate::base::limits::{BUILD_CACHE_BYTES, FETCH_CACHE_BYTES, FILE_BYTES};

/// What an entry counts for at least. This bounds their number, and so the time that a trim takes.
const LEAST_ENTRY_BYTES: u64 = 16 << 10;
/// How much of a digest the name of an entry shows.
const NAME_BYTES: usize = 20;
const HOUR: Duration = Duration::from_secs(3600);

/// A folder of entries, of which those go first that have gone unused the longest.
pub struct Cache {
    pub folder: PathBuf,
    most_bytes: u64,
    longest_unused: Duration,
    /// What this command may add before it has to trim.
    room: Mutex<u64>,
}

/// A digest of all that decides an entry. It gives the entry's name, and the key that encrypts it.
#[derive(Clone, Copy)]
pub struct CacheKey(pub [u8; 32]);

impl Cache {
    /// What Helm and kustomize have printed. A fault here only ever costs a build.
    pub fn of_builds() -> Option<Self> {
        Self::of_user("builds", BUILD_CACHE_BYTES, 30 * 24 * HOUR)
    }

    /// What `--fetch` has got. It does not expire, since a command without that flag cannot get it again.
    pub fn of_fetched() -> Option<Self> {
        Self::of_user("fetched", FETCH_CACHE_BYTES, Duration::MAX)
    }

    fn of_user(name: &str, most_bytes: u64, longest_unused: Duration) -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared = || {
            variable("XDG_CACHE_HOME")
                .or_else(|| Some(variable("HOME")?.join(".cache")))
                .or_else(|| variable("LOCALAPPDATA"))
        };
        let top = variable("MUSTER_CACHE_DIR").or_else(|| Some(shared()?.join("muster")))?;
        Some(Self {
            folder: std::path::absolute(top).ok()?.join(name),
            most_bytes,
            longest_unused,
            room: Mutex::new(0),
        })
    }

    pub fn get<T: DeserializeOwned>(&self, key: &CacheKey) -> Option<T> {
        let (file, length) = self.open(key)?;
        let mut sealed = vec![0; length.min(2 * FILE_BYTES) as usize];
        (&file).read_exact(&mut sealed).ok()?;
        serde_json::from_slice(&key.unseal(sealed)?).ok()
    }

    pub fn put(&self, key: &CacheKey, entry: &impl Serialize) {
        let _ = self.add(key, |file| file.write_all(&key.seal(serde_json::to_vec(entry)?)?));
    }

    /// The file of an entry, with its length.
    pub fn open(&self, key: &CacheKey) -> Option<(File, u64)> {
        let file = File::open(self.folder.join(key.file_name())).ok()?;
        let metadata = file.metadata().ok()?;
        // The time says when it was last used. To the hour is exact enough, and spares most commands a write.
        if unused_for(&metadata) > HOUR {
            let _ = file.set_modified(SystemTime::now());
        }
        Some((file, metadata.len()))
    }

    /// `write` must seal what it writes. The entry appears in one step, so another command finds all of it or nothing.
    pub fn add(&self, key: &CacheKey, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut staged = stage(&self.folder, b"")?;
        write(staged.as_file_mut())?;
        self.make_room(staged.as_file().metadata()?.len().max(LEAST_ENTRY_BYTES));
        staged.persist(self.folder.join(key.file_name())).map(drop).map_err(|failed| failed.error)
    }

    /// `bytes` have just been written, so a trim counts them.
    fn make_room(&self, bytes: u64) {
        let mut room = self.room.lock().unwrap_or_else(PoisonError::into_inner);
        *room = room.checked_sub(bytes).unwrap_or_else(|| {
            // This fails only if the folder is another user's.
            #[cfg(unix)]
            let _ = fs::set_permissions(&self.folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
            // An eighth is left free, so that many entries can be added before the next trim.
            let headroom = self.most_bytes / 8;
            self.trim(self.most_bytes - headroom);
            headroom
        });
    }

    fn trim(&self, most_bytes: u64) {
        let facts = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((
                metadata.modified().ok()?,
                unused_for(&metadata),
                metadata.len().max(LEAST_ENTRY_BYTES),
                entry.path(),
            ))
        };
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut entries: Vec<_> = files.filter(is_entry).filter_map(facts).collect();
        entries.sort();
        let mut total = 0_u64;
        for (_, unused, size, path) in entries.into_iter().rev() {
            if total.saturating_add(size) > most_bytes || unused > self.longest_unused {
                let _ = fs::remove_file(path);
            } else {
                total += size;
            }
        }
    }
}

/// Whether muster wrote the file. The user chooses the cache's folder, so it may hold files of theirs.
fn is_entry(file: &fs::DirEntry) -> bool {
    let is_of_key = |name: &str| name.len() == 2 * NAME_BYTES && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    file.file_name().to_str().is_some_and(|name| is_of_key(name) || name.starts_with(STAGED_PREFIX))
}

fn unused_for(entry: &fs::Metadata) -> Duration {
    entry.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

impl CacheKey {
    /// The encrypted bytes, followed by their tag and their nonce.
    pub fn seal(&self, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut seal = || {
            let nonce: [u8; NONCE_LEN] = ring::rand::generate(&SystemRandom::new()).ok()?.expose();
            self.cipher()?
                .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
                .ok()?;
            Some(nonce)
        };
        let nonce = seal().ok_or_else(|| io::Error::other("it cannot be encrypted"))?;
        bytes.extend(nonce);
        Ok(bytes)
    }

    /// It is `None` if the bytes are damaged, or were sealed with another key.
    pub fn unseal(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let (sealed, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
        let length =
            self.cipher()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?.len();
        bytes.truncate(length);
        Some(bytes)
    }

    fn file_name(&self) -> String {
        hex(&self.derived("name")[..NAME_BYTES])
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.derived("key")).ok().map(LessSafeKey::new)
    }

    /// Each purpose gets bytes of its own, so that the name of an entry does not give its key away.
    fn derived(&self, purpose: &str) -> [u8; 32] {
        Sha256::new().chain_update(purpose).chain_update(self.0).finalize().into()
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
