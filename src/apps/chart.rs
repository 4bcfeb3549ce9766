//! The chart of an app, built for the app's cluster.

use std::sync::Arc;

use super::objects::{self, HELM_HOOK};
use super::{App, AppBuild, Repo, SyncController};
use crate::base::source::{Location, Source};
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
        if app.recipe.has_commit_in_version
            && let Some(place) = self.version_in_job(&text, &cluster, app, repo)?
        {
            let cause =
                "this has the chart's version, to which Flux adds the id of the commit, so every merge changes the job";
            let help = "keep the version out of the job's `spec`, or remove `reconcileStrategy: Revision`";
            built.errors.push(BuildError::unknown(place, cause, help));
        }
        built.texts.push(text);
        Ok(())
    }

    /// The first value in the `spec` of a job that follows the version of the chart. A hook runs again anyway.
    fn version_in_job(
        &self,
        text: &Arc<Source>,
        cluster: &Capabilities,
        app: &App,
        repo: &Repo,
    ) -> Result<Option<Location>, BuildError> {
        let Some(version) = self.chart.version() else { return Ok(None) };
        let release = version.split('+').next().unwrap_or_default();
        let mut jobs = objects::documents(text)?;
        jobs.retain(|object| {
            mentions(&object["spec"], release)
                && !object.annotations()[HELM_HOOK].exists()
                && (repo.is_workload)(app, object)
        });
        if jobs.is_empty() {
            return Ok(None);
        }
        // An image's tag often equals the version without following it, so only a second build can tell.
        let other = self.chart.with_version(&format!("{release}+0123456789ab"));
        let others = objects::documents(&Arc::new(other).build(&self.release, cluster, Blanks::Kept, repo.builder)?)?;
        let value = jobs.iter().find_map(|job| {
            let other = others.iter().find(|other| objects::identity(other) == objects::identity(job));
            first_difference(&job["spec"], other.map_or(const { &Node::NULL }, |other| &other["spec"]))
        });
        Ok(value.map(|value| Location::of(value.value_span()).unwrap_or_else(|| text.clone().into())))
    }
}

fn mentions(tree: &Node, text: &str) -> bool {
    let mut children = tree.entries().iter().map(|(_, value)| value).chain(tree.items());
    tree.str().contains(text) || children.any(|child| mentions(child, text))
}

fn first_difference<'a>(own: &'a Node, other: &Node) -> Option<&'a Node> {
    if own == other {
        return None;
    }
    let entries = own.entries().iter().map(|(key, value)| (value, &other[key.as_str()]));
    let mut children = entries.chain(own.items().iter().zip(other.items()));
    children.find_map(|(own, other)| first_difference(own, other)).or(Some(own))
}
