//! The chart of an app, built for the app's cluster.

use std::sync::Arc;

use super::marks::is_helm_hook;
use super::{App, AppBuild, Repo, SyncController, objects};
use crate::base::source::Source;
use crate::input::BuildError;
use crate::input::helm::{Blanks, Capabilities, Chart, Release};
use crate::k8s::document::Document;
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
            let is_job = |object: &Node| object.kind().contains("Job") && !is_helm_hook(object);
            let in_job = places
                .into_iter()
                .find(|place| all.iter().rfind(|it| it.value_span() <= place.span).is_some_and(is_job));
            let cause = "this is different at each build, so every merge changes the job";
            built.errors.extend(in_job.map(|place| BuildError::unknown(place, cause, "set it in a values file")));
        }
        // Only the plan of a merge needs to know.
        let old = repo.base_apps.version_of(app);
        if old.is_some_and(|old| old.recipe.has_commit_in_version || app.recipe.has_commit_in_version) {
            built.versioned_jobs = self.versioned_jobs(&text, &cluster, app, repo).unwrap_or_default();
        }
        built.texts.push(text);
        Ok(())
    }

    /// The jobs that mention the version of the chart, each as it is built and as it is with a commit in that version.
    fn versioned_jobs(
        &self,
        text: &Arc<Source>,
        cluster: &Capabilities,
        app: &App,
        repo: &Repo,
    ) -> Option<Vec<[Document; 2]>> {
        let version = self.chart.version()?;
        let release = version.split('+').next()?;
        let is_versioned = |Document { root, .. }: &Document| {
            (mentions(&root["spec"], release) || root.name().contains(release))
                && !is_helm_hook(root)
                && (repo.is_workload)(app, root)
        };
        let own = objects::documents_of([text]);
        if !own.iter().any(is_versioned) {
            return None;
        }
        // An image's tag often equals the version without following it, so only a second build can tell.
        let chart = Arc::new(self.chart.with_version(&format!("{release}+COMMIT")));
        let others = objects::documents_of([&chart.build(&self.release, cluster, Blanks::Kept, repo.builder).ok()?]);
        Some(own.into_iter().zip(others).filter(|(job, _)| is_versioned(job)).map(<[Document; 2]>::from).collect())
    }
}

impl App {
    /// Whether the merge takes the commit out of a chart's version that a job mentions.
    pub fn loses_commit_in_version(&self) -> bool {
        !self.recipe.has_commit_in_version && self.built.get().is_some_and(|built| !built.versioned_jobs.is_empty())
    }

    /// A job as the chart makes it now and with a commit in its version, if the job mentions that version.
    pub fn across_commits(&self, job: &Node) -> Option<[&Node; 2]> {
        let mut all = self.built.get()?.versioned_jobs.iter().map(|[own, other]| [&own.root, &other.root]);
        all.find(|[own, _]| own.kind() == job.kind() && own.name() == job.name())
    }
}

fn mentions(tree: &Node, text: &str) -> bool {
    tree.str().contains(text) || tree.children().any(|child| mentions(child, text))
}
