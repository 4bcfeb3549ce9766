//! The kinds of object that define apps.

use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncController {
    ArgoCd,
    Flux,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AppKind {
    Application,
    ApplicationSet,
    Kustomization,
    HelmRelease,
}

impl AppKind {
    pub fn of(object: &Node) -> Option<Self> {
        match (object.group(), object.kind()) {
            ("argoproj.io", "Application") => Some(Self::Application),
            ("argoproj.io", "ApplicationSet") => Some(Self::ApplicationSet),
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Some(Self::Kustomization),
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Some(Self::HelmRelease),
            _ => None,
        }
    }

    pub fn controller(self) -> SyncController {
        match self {
            Self::Application | Self::ApplicationSet => SyncController::ArgoCd,
            Self::Kustomization | Self::HelmRelease => SyncController::Flux,
        }
    }
}
