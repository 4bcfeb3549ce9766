//! One thing under the paths, and what it is by its name and place.

use std::path::PathBuf;

use crate::base::source::ReadError;

pub struct PathEntry {
    pub path: PathBuf,
    /// Whether the user named it, as opposed to a folder that holds it.
    pub is_named: bool,
    pub class: Class,
}

pub enum Class {
    Manifest,
    Kustomization,
    /// The folder of a Helm chart.
    Chart,
    /// A manifest that lies beside a `Chart.yaml`, and is none of the chart's templates.
    InChartFolder,
    /// A manifest that Git tracks although `.gitignore` names it.
    Ignored,
    /// A file whose name is not that of a manifest.
    OtherName,
    Excluded,
    /// A snapshot, a CRD or a values file.
    NeverInput,
    /// It lies in a folder for output, CRDs or policies.
    InBarredFolder,
    Absent(Absence),
    Unreadable(ReadError),
}

/// Why something that the repo has is not on the disk.
#[derive(Clone, Copy)]
pub enum Absence {
    Submodule,
    DanglingLink,
    SparseCheckout,
}
