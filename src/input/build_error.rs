//! What stops a build.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::traced;
use crate::base::paths::repo_root;
use crate::base::source::{Location, Source};
use crate::yaml;

/// Why a kustomization, a chart or an app gave no objects.
#[derive(Clone, Debug)]
pub struct BuildError {
    pub location: Location,
    pub cause: String,
    pub help: String,
    /// Whether it fails anywhere. Otherwise only muster cannot build it, for want of a program or of something remote.
    pub is_certain: bool,
    /// Whether Helm ran and refused the chart with these values, which it might take on another cluster.
    pub is_from_helm: bool,
}

impl BuildError {
    pub fn certain(location: Location, cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { location, cause: cause.into(), help: help.into(), is_certain: true, is_from_helm: false }
    }

    pub fn unknown(location: Location, cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { is_certain: false, ..Self::certain(location, cause, help) }
    }

    pub(super) fn of_trouble(location: Location, program: &str, cause: &str) -> Self {
        Self::unknown(location, format!("{program} did not finish: {cause}"), "try again, and check TMPDIR and PATH")
    }

    /// Each of the `copies` is a scratch folder, paired with the place that names its repo. An error in one moves to that
    /// place, and gives its paths from the top of the repo.
    pub fn move_out_of(&mut self, copies: &[(PathBuf, Location)]) {
        self.location = traced::outside_of(copies, &self.location);
        for root in copies.iter().map(|(root, _)| root.to_string_lossy()) {
            for text in [&mut self.cause, &mut self.help] {
                *text = text.replace(&format!("{root}/"), "").replace(&*root, ".");
            }
        }
    }

    /// The first of the files that is not valid YAML. muster's own parser names the line, which the programs do not.
    pub fn of_syntax<'s>(sources: impl IntoIterator<Item = &'s Arc<Source>>) -> Option<Self> {
        sources.into_iter().find_map(|source| {
            let error = yaml::parse(source).err()?;
            let location = Location { source: source.clone(), span: error.span };
            Some(Self::certain(location.traced(), error.message(), error.fix))
        })
    }
}

/// Whether `path`, with its links followed, is in the repo that holds `folder`. A build that reads anything else is refused.
/// With no Git, the repo starts at the outermost settings, or else at the working directory.
pub fn lies_in_repo_of(path: &Path, folder: &Path) -> bool {
    let real = |path: &Path| Path::new(".").join(path).canonicalize().ok();
    let (Some(path), Some(folder)) = (real(path), real(folder)) else { return false };
    let by_settings = || folder.ancestors().filter(|above| above.join(crate::config::FILE_NAME).is_file()).last();
    let root = repo_root(&folder).or_else(by_settings).map(Path::to_owned).or_else(|| real(Path::new(".")));
    path.starts_with(&folder) || root.is_some_and(|root| path.starts_with(root))
}
