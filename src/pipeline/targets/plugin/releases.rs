//! The release name of a chart source that sets none. Under Argo CD it is the name of the app.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{PluginCall, select};
use crate::apps::App;
use crate::base::diagnostic::Failure;
use crate::base::paths::absolute;
use crate::config::{BuildSource, ChartSource, Settings};
use crate::input::{Files, helm};

/// muster 0.1 called every such release `release-name`, and nothing tells the plugin whether that one has synced the
/// app. So under settings that it could read, either name might rename what runs.
pub(super) fn name_after(app: &str, settings: &mut Settings) -> Result<(), Failure> {
    let is_version_1 = settings.is_version_1();
    for source in &mut settings.sources {
        match source {
            BuildSource::Chart(chart) if chart.is_unnamed() && !is_version_1 => chart.release = Some(app.into()),
            BuildSource::Chart(chart) if chart.is_unnamed() && prints_release_name(chart, Files::WorkTree) => {
                let message = format!("the chart {} prints its release name, and has none", chart.folder.display());
                let help = format!(
                    "set `version = 2` in muster.toml to call it `{app}`, as Argo CD would; \
                     if muster 0.1 has synced it, keep its names with `release = \"release-name\"` in its source"
                );
                return Err(Failure::new(message, help));
            }
            _ => {}
        }
    }
    Ok(())
}

fn prints_release_name(chart: &ChartSource, files: Files) -> bool {
    // A template can also reach the name through `with .Release`, or through a variable.
    let is_name = |rest: &str| !rest.starts_with('.') || rest.starts_with(".Name") && !rest.starts_with(".Namespace");
    let may_print = |text: &str| text.split(".Release").skip(1).any(is_name);
    helm::Chart::read(chart, files).is_ok_and(|chart| chart.sources().any(|file| may_print(file.text())))
}

/// The plugin apps of the repo that render each unnamed chart of an env, by the folder of the chart. `render` and `lock`
/// use their names too, or the lock would hold other jobs than the plugin asks for.
#[derive(Default)]
pub struct AppReleases(HashMap<PathBuf, BTreeSet<String>>);

impl AppReleases {
    pub fn find(settings: &Settings, apps: &[Arc<App>], root: &Path) -> Self {
        let mut found = Self::default();
        // What is in an output folder must not be renamed by an edit to an app.
        if settings.is_version_1() || settings.out.is_some() || !charts(settings).any(ChartSource::is_unnamed) {
            return found;
        }
        for (app, source) in apps.iter().flat_map(|app| app.plugins.iter().map(move |source| (app, source))) {
            let Ok(selected) = select(&PluginCall::of(app, source, root)) else { continue };
            let name = app.definition.root.name();
            if selected.settings.env_name == settings.env_name {
                for chart in charts(&selected.settings).filter(|chart| chart.release.as_deref() == Some(name)) {
                    found.0.entry(absolute(&chart.folder)).or_default().insert(name.into());
                }
            }
        }
        found
    }

    /// One release for each app that renders the chart. `None` if the names of the apps play no part in it.
    pub fn of(&self, chart: &ChartSource, files: Files) -> Option<Vec<ChartSource>> {
        let names = self.0.get(&absolute(&chart.folder))?;
        let release = |name: &String| ChartSource { release: Some(name.clone()), ..chart.clone() };
        (chart.is_unnamed() && prints_release_name(chart, files)).then(|| names.iter().map(release).collect())
    }
}

fn charts(settings: &Settings) -> impl Iterator<Item = &ChartSource> {
    settings.sources.iter().filter_map(|source| match source {
        BuildSource::Chart(chart) => Some(chart),
        BuildSource::Kustomization(_) => None,
    })
}
