//! Remote charts, Git repos and files. Only `--fetch` gets them, into a cache that later runs read offline.

mod pack;
mod remote;

use std::sync::{Arc, OnceLock};

use self::pack::{DAMAGED, Pack};
pub use self::remote::RemoteSource;
use super::BuildError;
use super::cache::Cache;
use super::copy::RepoCopy;
use super::program::private_folder;
use crate::base::memo::Memo;
use crate::base::source::{Location, io_cause};

#[derive(Default)]
pub struct Fetcher {
    may_fetch: bool,
    cache: OnceLock<Option<Cache>>,
    packs: Memo<RemoteSource, Result<Arc<Pack>, FetchError>>,
    copies: Memo<RemoteSource, Result<Arc<RepoCopy>, FetchError>>,
}

#[derive(Clone)]
enum FetchError {
    NotFetched,
    /// The cache has it, and it cannot be read from there.
    Unreadable(String),
    Failed(String),
}

impl Fetcher {
    pub(super) fn new(may_fetch: bool) -> Self {
        Self { may_fetch, ..Self::default() }
    }

    /// The archive of a chart, or the file of manifests. `named_at` is blamed for a failure.
    pub fn file(&self, remote: &RemoteSource, named_at: &Location) -> Result<Vec<u8>, BuildError> {
        let file =
            self.pack(remote).and_then(|pack| pack.only_file().ok_or_else(|| FetchError::Unreadable(DAMAGED.into())));
        file.map_err(|error| error.explained(remote, named_at))
    }

    pub fn repo(&self, remote: &RemoteSource, named_at: &Location) -> Result<Arc<RepoCopy>, BuildError> {
        let copy = self.copies.get(remote.clone(), || {
            let pack = self.pack(remote)?;
            let copy = private_folder().and_then(|scratch| RepoCopy::new(pack, scratch));
            copy.map(Arc::new).map_err(|error| FetchError::Unreadable(no_scratch(&error)))
        });
        copy.map_err(|error| error.explained(remote, named_at))
    }

    fn pack(&self, remote: &RemoteSource) -> Result<Arc<Pack>, FetchError> {
        self.packs.get(remote.clone(), || {
            let cache = self.cache.get_or_init(Cache::of_fetched).as_ref();
            let pack = match cache.and_then(|cache| Pack::open(cache, remote.cache_key())) {
                Some(kept) if !self.may_fetch || remote.is_pinned() && kept.is_intact() => kept,
                None if !self.may_fetch => return Err(FetchError::NotFetched),
                _ => fetch(remote, cache).map_err(FetchError::Failed)?,
            };
            Ok(Arc::new(pack))
        })
    }
}

fn fetch(remote: &RemoteSource, cache: Option<&Cache>) -> Result<Pack, String> {
    let (cache, key) = (cache.ok_or("there is no cache; set MUSTER_CACHE_DIR")?, remote.cache_key());
    // It arrives outside the cache, so that not even a crash leaves it there in the clear.
    let scratch = private_folder().map_err(|error| no_scratch(&error))?;
    let fetched = remote.download(scratch.path())?;
    let added = cache.add(&key, |file| Pack::create(&fetched, &key, file));
    added.map_err(|error| format!("cannot keep it in {}: {}", cache.folder.display(), io_cause(&error)))?;
    Pack::open(cache, key).ok_or_else(|| DAMAGED.into())
}

fn no_scratch(error: &std::io::Error) -> String {
    format!("cannot make a scratch folder: {}", io_cause(error))
}

impl FetchError {
    fn explained(self, remote: &RemoteSource, named_at: &Location) -> BuildError {
        let title = remote.title();
        let (cause, help) = match self {
            Self::NotFetched => (
                format!("{title} is remote, and has not been fetched"),
                "run muster once with `--fetch`; later runs use its cache",
            ),
            Self::Unreadable(cause) => {
                (format!("cannot read {title}: {cause}"), "check TMPDIR, and run muster with `--fetch`")
            }
            Self::Failed(cause) => (
                format!("cannot fetch {title}: {}", remote.without_login(&cause)),
                "check its address and version, and that Helm or Git can log in there",
            ),
        };
        BuildError::unknown(named_at.clone(), cause, help)
    }
}
