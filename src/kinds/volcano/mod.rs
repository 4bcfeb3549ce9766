//! volcano kinds.

use crate::job::Kind;

pub const KINDS: &[Kind] = &[];
