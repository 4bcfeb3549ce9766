//! What a container runs, as far as the files can tell. Its script is parsed and evaluated, and never run. Each value
//! is known, with its place, or unknown, with the reason.
//!
//! `kubelet` builds the container's env and arguments, `syntax` parses its script, and `shell` evaluates that into a
//! [`Script`]: a list of [`Command`]s made of [`Word`]s. `launch` then reads the launchers among those commands.

#[cfg(all(test, unix))]
mod differential;
mod kubelet;
pub mod launch;
mod mounts;
mod names;
mod reuse;
mod script;
mod shell;
mod slips;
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
