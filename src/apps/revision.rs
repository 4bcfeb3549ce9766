//! The branch, tag or commit of this repo that an app tracks.

use super::App;

/// An app that has been built from its tag or commit counts as `Head`, since its build is then what it will apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revision {
    Head,
    Branch(String),
    /// A tag, a commit or a range of versions.
    Pinned(String),
}

impl Revision {
    /// Argo CD has one field for all three, so only the spelling tells a tag from a branch.
    pub(super) fn of(written: &str) -> Self {
        if matches!(written, "" | "HEAD") {
            Self::Head
        } else if let Some(tag) = written.strip_prefix("refs/tags/") {
            Self::Pinned(tag.into())
        } else if is_commit(written) || is_version(written) {
            Self::Pinned(written.into())
        } else {
            Self::Branch(written.trim_start_matches("refs/heads/").into())
        }
    }

    /// Whether it surely does not follow `branch`, which is `None` if unknown. A branch may be spelt like a version.
    pub(super) fn is_other_than(&self, branch: Option<&str>) -> bool {
        match self {
            Self::Head => false,
            Self::Branch(name) => branch.is_some_and(|branch| branch != name),
            Self::Pinned(name) => branch != Some(name.as_str()),
        }
    }

    /// It is empty for `Head`.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Head => "",
            Self::Branch(name) | Self::Pinned(name) => name,
        }
    }
}

impl App {
    /// Whether a commit to `branch` of this repo gives its source a new revision.
    pub fn follows(&self, branch: Option<&str>) -> bool {
        !self.folders.is_empty() && !self.is_built_from_pin && !self.revision.is_other_than(branch)
    }
}

fn is_commit(written: &str) -> bool {
    written.len() >= 7 && written.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Such as `v2`, `1.4.0` or `>=1.2`.
fn is_version(written: &str) -> bool {
    let is_major = written.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
    let starts_so = written.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit() || "*^~<>=".contains(c));
    is_major || starts_so && written.contains(['.', '*']) && !written.contains('/')
}
