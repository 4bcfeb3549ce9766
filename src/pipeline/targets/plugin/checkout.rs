//! The files that Argo CD has sent. The sidecar also holds other teams' repos, so nothing outside this one may be read.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use crate::base::diagnostic::Failure;
use crate::base::paths;
use crate::base::source::io_cause;
use crate::config::{BuildSource, FILE_NAME, Settings, SettingsFile};
use crate::input::{Files, Selection, kustomize};

/// Folders are absolute and free of symbolic links.
pub struct PluginCheckout {
    /// The app's folder, from the working directory.
    pub relative_app: PathBuf,
    pub app: PathBuf,
    pub settings_folder: PathBuf,
    /// `muster.toml`, from the working directory.
    pub settings_file: PathBuf,
    root: PathBuf,
}

impl PluginCheckout {
    /// `source_path` is the app's path in its repo.
    pub fn find(relative_app: &Path, source_path: Option<&str>) -> Result<Self, Failure> {
        let app = fs::canonicalize(relative_app).map_err(|error| {
            Failure::new(format!("cannot read the app's folder: {}", io_cause(&error)), "check the app's path")
        })?;
        let root = repo_root(&app, source_path);
        let in_repo = app.ancestors().take_while(|folder| root.is_none_or(|root| folder.starts_with(root)));
        let (levels, settings_folder) =
            in_repo.enumerate().find(|(_, folder)| folder.join(FILE_NAME).exists()).ok_or_else(no_settings)?;
        let checkout = Self {
            relative_app: relative_app.into(),
            settings_file: paths::without_dots(&relative_app.join(paths::up(levels)).join(FILE_NAME)),
            settings_folder: settings_folder.into(),
            root: root.unwrap_or(settings_folder).into(),
            app: app.clone(),
        };
        checkout.confine(&checkout.settings_file)?;
        Ok(checkout)
    }

    /// A path in a parameter, which starts at the app's folder.
    pub fn parameter_path(&self, written: &str) -> Result<PathBuf, String> {
        let path = self.relative_app.join(written);
        // One answer for both faults, so that it tells nothing of what exists outside.
        let is_inside = fs::canonicalize(&path).is_ok_and(|real| real.starts_with(&self.settings_folder));
        if Path::new(written).is_relative() && is_inside {
            Ok(path)
        } else {
            Err(format!("`{written}` does not exist or is outside the folder of {FILE_NAME}"))
        }
    }

    /// These are read before anything else, while the flags are laid over the settings.
    pub fn confine_variable_files(&self, settings: &Settings) -> Result<(), Failure> {
        settings.var_files.iter().try_for_each(|path| self.confine(path))
    }

    /// Fails if anything that a render of `paths` would read is outside the repo.
    pub fn confine_reads(&self, paths: &[PathBuf], settings: &Settings) -> Result<(), Failure> {
        let mut inputs = Selection { named: paths.into(), ..Selection::default() }.roots(settings);
        inputs.extend(settings.sources.iter().flat_map(paths_read_by));
        let lock = self.settings_file.with_extension("lock");
        for source in &settings.sources {
            if let BuildSource::Chart(chart) = source {
                inputs.extend(chart.folder_of_each().map(|folder| settings.root().join(folder)));
            }
        }
        for path in
            inputs.iter().chain(&settings.crds).chain(&settings.policies).chain(&settings.snapshot).chain([&lock])
        {
            self.confine(path)?;
            let mut walk = WalkBuilder::new(path);
            walk.standard_filters(false).follow_links(true).filter_entry(|entry| entry.file_name() != ".git");
            // What cannot be walked is the pipeline's to report.
            let mut links = walk.build().flatten().filter(ignore::DirEntry::path_is_symlink);
            links.try_for_each(|link| self.confine(link.path()))?;
        }
        Ok(())
    }

    /// Fails if any link in the repo, or any path of any env, leads outside it.
    pub fn confine_all(&self) -> Result<(), Failure> {
        let file = SettingsFile::read(Some(&self.settings_file))?;
        self.confine_reads(std::slice::from_ref(&self.root), &Settings::default())?;
        file.envs().map(|(name, _)| Some(name)).chain([None]).try_for_each(|env| {
            let settings = file.settings(env)?;
            self.confine_variable_files(&settings)?;
            self.confine_reads(&[], &settings)
        })
    }

    fn confine(&self, path: &Path) -> Result<(), Failure> {
        let nearest_real = path.ancestors().find_map(|known| fs::canonicalize(known).ok());
        if nearest_real.is_none_or(|real| real.starts_with(&self.root)) {
            return Ok(());
        }
        Err(Failure::new(format!("{} leads outside the repo", path.display()), "commit the file itself to the repo"))
    }
}

/// There may be no `.git`, and only a subtree may have been sent. So the root is as far up as the names of
/// the folders match the end of the app's path.
fn repo_root<'a>(app: &'a Path, source_path: Option<&str>) -> Option<&'a Path> {
    let by_path = source_path.and_then(|source_path| {
        let names = source_path.rsplit('/').filter(|name| !matches!(*name, "" | ".")).map(OsStr::new);
        let levels = app.iter().rev().zip(names).take_while(|(folder, name)| folder == name).count();
        app.ancestors().nth(levels)
    });
    by_path.or_else(|| paths::repo_root(app))
}

fn paths_read_by(source: &BuildSource) -> Vec<PathBuf> {
    let mut paths = vec![source.folder().to_owned()];
    match source {
        BuildSource::Chart(chart) => paths.extend_from_slice(&chart.values),
        BuildSource::Kustomization(folder) => {
            let kustomization = kustomize::KustomizationReader::new(Files::WorkTree).read(folder);
            let inputs = kustomization.iter().flat_map(|it| it.all_inputs());
            paths.extend(inputs.map(|input| Path::new(".").join(&input.path)));
        }
    }
    paths
}

fn no_settings() -> Failure {
    Failure::new(
        format!("there is no {FILE_NAME} in or above the app's folder, and other settings could restart every job"),
        "commit one, even if it is empty; if the app has a `manifest-generate-paths` annotation, list it there",
    )
}
