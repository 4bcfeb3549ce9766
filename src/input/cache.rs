//! What Helm and kustomize have printed, kept between runs. A fault in the cache only ever costs a build.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Once;
use std::time::SystemTime;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;
use sha2::{Digest, Sha256};

use super::fetch::{cache_folder, hex};
use crate::base::files::stage;
use crate::base::limits::{BUILD_CACHE_BYTES, FILE_BYTES};

/// A build may print Secrets. So each entry is encrypted with a key that only the build's own inputs give.
pub struct BuildCache {
    folder: PathBuf,
    trimmed: Once,
}

impl BuildCache {
    pub fn of_user() -> Option<Self> {
        Some(Self { folder: cache_folder()?.join("builds"), trimmed: Once::new() })
    }

    pub fn get(&self, inputs: &[u8; 32]) -> Option<String> {
        let (file, mut bytes) = (File::open(self.path(inputs)).ok()?, Vec::new());
        (&file).take(2 * FILE_BYTES).read_to_end(&mut bytes).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = key(inputs)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?;
        let _ = file.set_modified(SystemTime::now());
        String::from_utf8(text.into()).ok()
    }

    pub fn put(&self, inputs: &[u8; 32], text: &str) -> Option<()> {
        self.trimmed.call_once(|| self.trim());
        let nonce: [u8; NONCE_LEN] = ring::rand::generate(&SystemRandom::new()).ok()?.expose();
        let mut sealed = text.as_bytes().to_vec();
        key(inputs)?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed).ok()?;
        fs::create_dir_all(&self.folder).ok()?;
        stage(&self.folder, &[&nonce[..], &sealed].concat()).ok()?.persist(self.path(inputs)).ok().map(drop)
    }

    fn path(&self, inputs: &[u8; 32]) -> PathBuf {
        self.folder.join(hex(&derived("name", inputs)[..20]))
    }

    /// Removes what has gone unused the longest, until the rest is within the limit.
    fn trim(&self) {
        const BLOCK: u64 = 4096;
        let facts = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len().max(BLOCK), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(facts).collect();
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries.into_iter().rev() {
            total += size;
            if total > BUILD_CACHE_BYTES {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// The name of an entry says nothing of its key.
fn derived(purpose: &str, inputs: &[u8; 32]) -> [u8; 32] {
    Sha256::new().chain_update(purpose).chain_update(inputs).finalize().into()
}

fn key(inputs: &[u8; 32]) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, &derived("key", inputs)).ok().map(LessSafeKey::new)
}
