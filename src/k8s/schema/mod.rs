//! Schemas: generated from Rust types or taken from a CRD, and the validation of objects against them.

pub mod built_in;
mod compiled;
mod crd;
mod editors;
mod explain;
mod fault;
mod generate;
mod instance;
mod keywords;
mod misplaced;
mod mistyped;
mod repair;
mod rewrite;
mod shared;
mod spelling;
mod types;
mod unknown;
mod validate;
mod validations;
mod view;

pub use editors::{ForEditors, of_settings};
pub use explain::report_unserved;
pub use fault::{DUPLICATE_ITEM, INVALID_VALUE, MISSING_FIELD, UNAVAILABLE_API_VERSION, UNKNOWN_FIELD};
pub use generate::SpecSchema;
pub use rewrite::QUANTITY_PATTERN;
pub use shared::compile_usual_types;
pub use spelling::{correct_spelling, respell};
pub use validate::{Schema, Validity};
pub use validations::{ASK_THE_SERVER, NOT_EVALUATED};
