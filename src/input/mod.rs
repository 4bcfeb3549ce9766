//! From a repo to text: which files there are, and what templates, variables, kustomize and Helm make of them.

mod base;
mod build_error;
mod builder;
mod built;
mod cache;
mod checkout;
mod commit;
mod copy;
pub mod discover;
mod fetch;
mod git;
pub mod helm;
mod history;
pub mod kustomize;
mod pins;
mod program;
mod provider;
mod run;
mod selection;
pub mod template;
pub mod traced;
pub mod tracked;
pub mod variables;
mod volatile;

pub use base::Base;
pub use build_error::{BuildError, lies_in_repo_of};
pub use builder::Builder;
pub use cache::hex;
pub use checkout::BaseCommit;
pub use copy::RepoCopy;
pub use fetch::RemoteSource;
pub use git::{LfsPointer, remote_urls};
pub use history::ChartHistory;
pub use provider::{Files, STDIN, display_path};
pub use selection::{Filter, Selection, is_named_like_a_manifest};
