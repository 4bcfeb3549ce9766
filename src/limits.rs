//! Ceilings on input. Each is far above real use, so that a runaway file fails fast and by name.

pub const FILE_BYTES: u64 = 16 << 20;
pub const NESTING: usize = 100;
/// Values that aliases may add to one file.
pub const ALIASED_VALUES: u64 = 1_000_000;
/// Bytes of text that aliases may add to one file.
pub const ALIASED_BYTES: u64 = 64 << 20;
pub const REPLICAS_PER_JOB: u32 = 50_000;
