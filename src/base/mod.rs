//! What every other module needs: text with positions, findings, limits, paths and safe writes.

pub mod crash;
pub mod diagnostic;
pub mod files;
pub mod limits;
pub mod memo;
pub mod paths;
pub mod programs;
pub mod redact;
pub mod source;
pub mod words;
