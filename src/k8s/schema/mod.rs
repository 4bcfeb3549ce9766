//! Schemas: generated from Rust types or taken from a CRD, and the validation of objects against them.

pub mod built_in;
mod compiled;
mod crd;
mod editors;
mod explain;
mod formats;
mod generate;
mod instance;
mod keywords;
mod misplaced;
mod mistyped;
mod pattern;
mod repair;
mod shared;
mod types;
mod unknown;
mod validate;
mod validations;
mod view;

pub use editors::{ForEditors, of_settings};
pub use explain::{
    DUPLICATE_ITEM, INVALID_VALUE, MISSING_FIELD, UNAVAILABLE_API_VERSION, UNKNOWN_FIELD, correct_spelling,
    report_unserved, respell,
};
pub use formats::{decode_base64, has_format};
pub use generate::{QUANTITY_PATTERN, SpecSchema};
pub use pattern::compile as compile_pattern;
pub use shared::compile_usual_types;
pub use validate::{Schema, Validity};
pub use validations::{ASK_THE_SERVER, NOT_EVALUATED};
