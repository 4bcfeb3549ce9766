//! What an Application selects when it names muster as its plugin.

mod checkout;
mod parameters;
pub mod releases;

use std::path::{Path, PathBuf};

use self::checkout::PluginCheckout;
pub use self::parameters::announcement;
use crate::apps::{App, PluginSource};
use crate::base::diagnostic::Failure;
use crate::base::paths::relative_to;
use crate::config::{KubernetesVersion, Settings, SettingsFile};
use crate::pipeline::Invocation;
use crate::pipeline::flags::Input;

/// What Argo CD tells the plugin about an app.
pub struct PluginCall {
    /// The name of the Application, without its namespace.
    pub name: Option<String>,
    /// The app's folder, from the working directory.
    pub folder: PathBuf,
    /// The app's path in its repo.
    pub source_path: Option<String>,
    /// The parameters of the Application, as JSON.
    pub parameters: Option<String>,
    /// The namespace of the app's destination.
    pub namespace: Option<String>,
    pub kubernetes_version: Option<KubernetesVersion>,
}

impl PluginCall {
    /// The call that Argo CD will make for one source of an app of the repo at `root`.
    pub fn of(app: &App, source: &PluginSource, root: &Path) -> Self {
        Self {
            name: Some(app.definition.root.name().into()),
            folder: Path::new(".").join(&source.folder),
            source_path: Some(relative_to(root, &source.folder)),
            parameters: serde_json::to_string(&source.parameters).ok(),
            namespace: app.namespace.as_deref().map(String::from),
            kubernetes_version: None,
        }
    }
}

/// The flags of `render` that an app stands for, and the settings with those laid over them.
pub struct Selected {
    pub input: Input,
    pub file: SettingsFile,
    pub settings: Settings,
    /// Whether its folder may hold no job, as one that the settings name may once the last job is removed.
    pub allows_empty: bool,
}

pub fn select(call: &PluginCall) -> Result<Selected, Failure> {
    let checkout = PluginCheckout::find(&call.folder, call.source_path.as_deref())?;
    let mut input = parameters::read(call.parameters.as_deref(), &checkout)?;
    input.flags.kubernetes_version = call.kubernetes_version;

    let file = SettingsFile::read(Some(&checkout.settings_file))?;
    let mut settings = file.settings(input.flags.config.env.as_deref())?;
    // As in Argo CD itself, the destination is only for objects that would have no namespace.
    settings.namespace = settings.namespace.take().or_else(|| call.namespace.clone());
    // The parameter `locked` alone decides, whatever the file says.
    settings.locked = false;
    checkout.confine_variable_files(&settings)?;
    settings.out = None;
    let mut settings = input.flags.lay_over(settings)?;
    let mut allows_empty = false;
    if input.paths.is_empty() {
        input.paths = app_paths(&checkout, &file, &mut settings)?;
        allows_empty = settings.names_its_input();
    }
    checkout.confine_reads(&input.paths, &settings)?;
    call.name.iter().try_for_each(|app| releases::name_after(app, &mut settings))?;
    Ok(Selected { input, file, settings, allows_empty })
}

/// What `check --target APP` would be given in the app's repo. It fails if that could read anything outside the repo.
pub fn check_of_app(call: &PluginCall) -> Result<Invocation, Failure> {
    let checkout = PluginCheckout::find(&call.folder, call.source_path.as_deref())?;
    checkout.confine_all()?;
    let file = SettingsFile::read(Some(&checkout.settings_file))?;
    Ok(Invocation::new(Input { target: call.name.clone(), ..Input::default() }, file, None))
}

/// An app below `muster.toml` gets only the jobs under its own folder, or two apps would own each other's.
fn app_paths(checkout: &PluginCheckout, file: &SettingsFile, settings: &mut Settings) -> Result<Vec<PathBuf>, Failure> {
    const HELP: &str =
        "point the app at the folder of muster.toml or at a folder of jobs, or set the parameter `paths`";
    let (app, had_input) = (&checkout.app, settings.names_its_input());
    if *app == checkout.settings_folder {
        return Ok(Vec::new());
    }
    let holds_app = |path: &PathBuf| path.canonicalize().is_ok_and(|real| app.starts_with(real));
    if file.outputs().chain(&settings.crds).chain(&settings.policies).any(holds_app) {
        return Err(Failure::new("the app's path is in a folder that muster never reads jobs from", HELP));
    }
    // A source is built only if it lies under the app, so that the app of a base does not get its overlays.
    settings.sources.retain(|source| source.folder().canonicalize().is_ok_and(|real| real.starts_with(app)));
    if !settings.sources.is_empty() {
        let mut inside = configured_inside(app, settings);
        inside.extend(settings.sources.iter().map(|source| source.folder().into()));
        return Ok(if settings.paths.iter().any(holds_app) { vec![checkout.relative_app.clone()] } else { inside });
    }
    if !had_input || settings.paths.iter().any(holds_app) {
        return Ok(vec![checkout.relative_app.clone()]);
    }
    let inside = configured_inside(app, settings);
    if inside.is_empty() {
        return Err(Failure::new("the app's path holds none of the `paths` or `sources` of muster.toml", HELP));
    }
    Ok(inside)
}

/// A path that is missing stays in, to fail as it does for `render`.
fn configured_inside(app: &Path, settings: &Settings) -> Vec<PathBuf> {
    let is_elsewhere = |path: &PathBuf| path.canonicalize().is_ok_and(|real| !real.starts_with(app));
    settings.paths.iter().filter(|path| !is_elsewhere(path)).cloned().collect()
}
