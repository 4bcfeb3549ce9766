//! What Helm and kustomize have printed, kept between commands. A fault in the cache only ever costs a build.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::fetch::{cache_folder, hex};
use super::program::keep_private;
use crate::base::files::stage;
use crate::base::limits::{BUILD_CACHE_BYTES, FILE_BYTES};

/// What a trim leaves free, so that many entries can be added before the next.
const HEADROOM: u64 = BUILD_CACHE_BYTES / 8;
/// What an entry counts for at least. This bounds their number, and so the time that a trim takes.
const LEAST_ENTRY_BYTES: u64 = 16 << 10;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct BuildCache {
    folder: PathBuf,
    /// What this command may add before it has to trim.
    room: Mutex<u64>,
}

/// A digest of all that decides an entry. A build may print Secrets, so this also gives the key that encrypts the entry.
pub struct CacheKey(pub [u8; 32]);

impl BuildCache {
    pub fn of_user() -> Option<Self> {
        Some(Self { folder: cache_folder()?.join("builds"), room: Mutex::new(0) })
    }

    pub fn get<T: DeserializeOwned>(&self, key: &CacheKey) -> Option<T> {
        let (file, mut bytes) = (File::open(self.folder.join(key.file_name())).ok()?, Vec::new());
        (&file).take(2 * FILE_BYTES).read_to_end(&mut bytes).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let json = key.cipher()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?;
        let _ = file.set_modified(SystemTime::now());
        serde_json::from_slice(json).ok()
    }

    /// The entry appears in one step, so a command that runs meanwhile finds all of it or nothing.
    pub fn put(&self, key: &CacheKey, entry: &impl Serialize) {
        let Some(sealed) = key.seal(entry) else { return };
        self.make_room(sealed.len() as u64);
        let _ = stage(&self.folder, &sealed).map(|staged| staged.persist(self.folder.join(key.file_name())));
    }

    fn make_room(&self, bytes: u64) {
        let (mut room, bytes) =
            (self.room.lock().unwrap_or_else(PoisonError::into_inner), bytes.max(LEAST_ENTRY_BYTES));
        if *room < bytes {
            let _ = fs::create_dir_all(&self.folder).and_then(|()| keep_private(&self.folder));
            self.trim();
            *room = HEADROOM;
        }
        *room = room.saturating_sub(bytes);
    }

    /// Removes what has gone unused the longest.
    fn trim(&self) {
        let facts = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            let unused = metadata.modified().ok()?.elapsed().unwrap_or_default();
            Some((unused, metadata.len().max(LEAST_ENTRY_BYTES), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(facts).collect();
        entries.sort();
        let mut total = HEADROOM;
        for (unused, size, path) in entries {
            if total.saturating_add(size) > BUILD_CACHE_BYTES || unused > LONGEST_UNUSED {
                let _ = fs::remove_file(path);
            } else {
                total += size;
            }
        }
    }
}

impl CacheKey {
    fn file_name(&self) -> String {
        hex(&self.derived("name")[..20])
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.derived("key")).ok().map(LessSafeKey::new)
    }

    /// Each purpose gets bytes of its own, so that the name of an entry does not give its key away.
    fn derived(&self, purpose: &str) -> [u8; 32] {
        Sha256::new().chain_update(purpose).chain_update(self.0).finalize().into()
    }

    fn seal(&self, entry: &impl Serialize) -> Option<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = ring::rand::generate(&SystemRandom::new()).ok()?.expose();
        let mut sealed = serde_json::to_vec(entry).ok()?;
        self.cipher()?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed).ok()?;
        Some([&nonce[..], &sealed].concat())
    }
}
