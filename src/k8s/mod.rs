//! What Kubernetes itself defines: objects, names, quantities, Pods and schemas.

pub mod batch;
pub mod cel;
pub mod defaults;
pub mod digest;
pub mod document;
pub mod duration;
pub mod formats;
pub mod keep;
pub mod names;
pub mod pattern;
pub mod pod;
pub mod quantity;
pub mod resource;
pub mod resources;
pub mod schema;
