//! The chart of an app, built for the app's cluster.

use std::sync::Arc;

use super::objects::{self, HELM_HOOK};
use super::{App, AppBuild, Repo, SyncController};
use crate::input::BuildError;
use crate::input::helm::{Blanks, Capabilities, Chart, Release};
use crate::yaml::Node;

pub struct ChartPart {
    pub chart: Arc<Chart>,
    pub release: Release,
    /// Those that the app itself sets.
    pub capabilities: Capabilities,
}

impl ChartPart {
    pub fn build(&self, app: &App, repo: &Repo, built: &mut AppBuild) -> Result<(), BuildError> {
        let Self { chart, release, capabilities: own } = self;
        let mut cluster = (repo.capabilities)(app);
        cluster.kube_version = own.kube_version.clone().or(cluster.kube_version);
        if !own.api_versions.is_empty() {
            cluster.api_versions.clone_from(&own.api_versions);
        }
        let text = chart.build(release, &cluster, Blanks::Kept, repo.builder).map_err(|error| {
            if !error.is_from_helm {
                return error;
            }
            // A chart may insist on an object, a kind or a version that the real cluster has.
            let is_certain = !chart.depends_on_cluster(cluster.api_versions.is_empty());
            let help = format!("correct the chart, or the values that {} gives it", app.definition.root.title());
            BuildError { help, is_certain, ..error }
        })?;
        // Flux keeps what it built until an input changes, and Argo CD builds every commit afresh.
        if app.kind.controller() == SyncController::ArgoCd && text.text().contains("Job") {
            let places = chart.unrepeated(&text, release, &cluster, Blanks::Kept, repo.builder);
            let all = if places.is_empty() { Vec::new() } else { objects::documents(&text)? };
            let is_job = |object: &Node| object.kind().contains("Job") && !object.annotations()[HELM_HOOK].exists();
            let in_job = places
                .into_iter()
                .find(|place| all.iter().rfind(|it| it.value_span() <= place.span).is_some_and(is_job));
            let cause = "this is different at each build, so every merge changes the job";
            built.errors.extend(in_job.map(|place| BuildError::unknown(place, cause, "set it in a values file")));
        }
        built.texts.push(text);
        Ok(())
    }
}
