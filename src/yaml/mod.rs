//! One tree for everything that muster reads and writes, with the place of each written value.

mod convert;
mod node;
mod path;
mod read;
mod scalar;
mod typed;
mod write;

pub use node::{Node, Text, Value};
pub(crate) use node::{list, map, text};
pub use path::{Path, Step};
pub use read::{Parsed, SyntaxError, parse};
pub use typed::{At, Tree};
pub use write::{write, write_flow};
