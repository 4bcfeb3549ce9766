//! Ceilings on input. Each is far above real use, so that a runaway file fails fast and by name.

pub const FILE_BYTES: u64 = 16 << 20;
pub const NESTING: usize = 100;
/// Values that aliases may add to one file.
pub const ALIASED_VALUES: u64 = 1_000_000;
/// Bytes of text that aliases may add to one file.
pub const ALIASED_BYTES: u64 = 64 << 20;
pub const REPLICAS_PER_JOB: u32 = 50_000;
/// What one `render` may write.
pub const OUTPUT_BYTES: u64 = 2 << 30;
/// Instructions that one template may run.
pub const TEMPLATE_STEPS: u64 = 2_000_000;
pub const TEMPLATE_RECURSION: usize = 100;
/// The most of a snapshot that is held at once. The API server stores no object over a few MiB.
pub const SNAPSHOT_OBJECT_BYTES: usize = 64 << 20;
/// How long one run of kustomize or Helm may take.
pub const BUILD_TIME: std::time::Duration = std::time::Duration::from_secs(60);
/// What one chart may hold once it is unpacked. Helm has the same limit.
pub const CHART_BYTES: u64 = 100 << 20;
/// What the cache of builds is cut back to, whenever a run adds to it.
pub const BUILD_CACHE_BYTES: u64 = 256 << 20;
/// One remote chart or repo.
pub const FETCHED_BYTES: u64 = 1 << 30;
/// What the cache of remote charts and repos is cut back to, whenever `--fetch` adds to it.
pub const FETCH_CACHE_BYTES: u64 = 2 << 30;
/// Charts within charts.
pub const CHART_NESTING: usize = 8;
/// The apps that one repo may define.
pub const APPS: usize = 20_000;
/// Apps of apps.
pub const APP_NESTING: usize = 20;
/// The items and entries that one value of a template may hold.
pub const TEMPLATE_VALUES: usize = 100_000;
