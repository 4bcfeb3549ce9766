//! What a container runs, as far as the files can tell. Its script is parsed and evaluated, and never run. Each value
//! is known, with its place, or unknown, with the reason.

mod builtins;
mod conditions;
#[cfg(all(test, unix))]
mod differential;
mod expansion;
mod glob;
mod kubelet;
pub mod launch;
mod mounts;
mod names;
mod parameters;
mod programs;
mod reuse;
mod script;
mod shell;
mod simple;
mod slips;
mod state;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod variables;
mod word;

pub use kubelet::{COMPLETION_INDEX, PodIdentity, references};
pub use mounts::{Mounted, MountedFile, NamedFile, PodFiles};
pub use names::*;
pub use script::{Command, Ending, Joint, Script};
pub use slips::{Slip, SlipKind};
pub use syntax::{Parser, is_in_comment};
pub use template::{only_idles, refers_to, with_commands};
pub use variables::Variables;
pub use word::{Excerpt, Origin, Setting, UNKNOWN, Word};
