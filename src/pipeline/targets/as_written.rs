//! The target of an app that Argo CD or Flux builds and applies by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::homes::Home;
use super::{AppliedBy, Build, Loaded, TargetSpec};
use crate::apps::{self, App, AppBuild, AppKind, Repo, SyncController};
use crate::base::diagnostic::{Diagnostic, Severity, rules};
use crate::base::paths::absolute;
use crate::base::source::Source;
use crate::config::Settings;
use crate::deliver::output_dir;
use crate::input::{Base, discover};
use crate::pipeline::load::{File, Signs, build_failed, may_request_accelerators, not_built};
use crate::yaml;

rules! {
    /// A HelmRelease sets one value by a `targetPath`, and also under `values` or in another entry of `valuesFrom`.
    ///
    /// Flux documents that the `targetPath` wins, and muster builds the chart so. But Flux's code can let the other value
    /// win, and the job would then differ from the one that was checked. Set the value in one place.
    CONTESTED_TARGET_PATH = "contested-target-path", Delivery, Warning;
}

/// What muster cannot build is reported only if it may hold a workload, or if the app `is_asked_for` with --target.
/// `had_jobs` says that it, or an app below it, has jobs at the base of the merge.
pub fn load(app: &Arc<App>, home: &Home, repo: &Repo, is_asked_for: bool, had_jobs: bool) -> Loaded {
    let built = app.build(repo);
    let inputs = inputs(app, built, repo);
    let applied_by = match app.kind.controller() {
        SyncController::ArgoCd => AppliedBy::ArgoCd,
        SyncController::Flux => AppliedBy::Flux,
    };
    let mut target =
        Loaded::new(TargetSpec { applied_by, cluster: home.cluster_of(app), ..TargetSpec::of_app(&home.env, app) });
    let file = |source: &Arc<Source>| File::built(source.clone(), app.namespace.clone());
    target.files = built.texts.iter().filter(|text| !text.text().starts_with(output_dir::MARK)).map(file).collect();
    let matters =
        !built.errors.is_empty() && (is_asked_for || may_hold_workload(app, built, &inputs, &home.env.settings));
    for error in built.errors.iter().cloned() {
        if error.is_certain {
            let mut found = build_failed(error);
            // With nothing read, as after a slip in its path, nobody can say what it was meant to hold.
            if !matters && !had_jobs && !app.reads.is_empty() {
                (found.severity, found.unchecked) = (Severity::Warning, None);
            }
            target.fail(found);
        } else {
            target.leave_unbuilt();
            if matters {
                target.found.push(not_built(&app.name, error));
            }
        }
    }
    for (text, error) in &built.withheld {
        target.leave_unbuilt();
        let settings = &home.env.settings;
        let is_workload = Signs::of([text.text()], settings).holds_workload();
        if is_workload {
            target.files.push(File { has_hidden_values: true, ..file(text) });
        }
        if is_asked_for || !is_workload && may_request_accelerators(text.text(), settings) {
            target.found.push(not_built(&app.name, error.clone()));
        }
    }
    if !app.contested_paths.is_empty() && may_hold_workload(app, built, &inputs, &home.env.settings) {
        let message =
            "this value is set elsewhere too; Flux documents that `targetPath` wins, but its code lets the other win";
        let report = |place| Diagnostic::new(&CONTESTED_TARGET_PATH, place, message, "set it in one place");
        target.found.extend(app.contested_paths.iter().cloned().map(report));
    }
    if app.is_held_back && app.builds_as_at_base(repo) {
        (target.repeats_base, target.found) = (true, Vec::new());
    }
    target.builds.push(Build { name: app.name.clone(), inputs, has_succeeded: built.errors.is_empty() });
    target
}

/// For an app that was not built, only its texts can tell.
fn may_hold_workload(app: &App, built: &AppBuild, inputs: &[Arc<Source>], settings: &Settings) -> bool {
    let mut definition = String::new();
    yaml::write(&app.definition.root, &mut definition);
    let texts = || inputs.iter().map(|text| text.text()).chain([definition.as_str()]);
    let fails = built.errors.iter().any(|error| error.is_certain);
    let signs = Signs::of(texts(), settings);
    signs.holds_workload()
        || fails && signs.must_not_vanish()
        || texts().any(|text| may_request_accelerators(text, settings))
}

/// The files that go into an app. Nobody knows what another plugin reads, so all in its folder counts, unless that is the whole repo.
fn inputs(app: &App, built: &AppBuild, repo: &Repo) -> Vec<Arc<Source>> {
    let is_opaque = app.reads.is_empty() && app.plugins.is_empty() && app.kind == AppKind::Application;
    if !is_opaque || built.errors.iter().all(|error| error.is_certain) {
        return app.reads.clone();
    }
    let folders = app.folders.iter().filter(|folder| absolute(folder) != absolute(repo.root));
    let (files, mut paths) = (repo.files, BTreeSet::new());
    for folder in folders {
        paths.extend(discover::manifests_in(folder).unwrap_or_default());
        let mut all = apps::files_under(folder, true, files);
        all.retain(|path| !Base::is_weights_or_data(path));
        apps::drop_ignored(&mut all, folder, true, files);
        paths.extend(all);
    }
    paths.iter().filter_map(|path| files.read(path).ok()).filter(|source| !source.text().is_empty()).collect()
}
