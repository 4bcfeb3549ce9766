//! Charts, built by the real Helm.

mod actions;
mod blanks;
mod build;
mod complaint;
mod lines;
mod origins;
mod package;
mod release;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::build::{Blanks, differences};
pub use self::package::{Package, dependency_folders, listed_dependencies, local_dependencies};
pub use self::release::{Assignment, Capabilities, Release, Typing, as_parameter, literal};
use super::{BuildError, Files};
use crate::base::source::{Location, Source};
use crate::config;
use crate::yaml::{self, Text};

pub const CHART_FILE: &str = "Chart.yaml";
/// The folders of a chart that only Helm reads.
const INNER_FOLDERS: [&str; 3] = ["templates", "charts", "crds"];

/// A chart with its subcharts.
#[derive(Clone, Debug)]
pub struct Chart {
    package: Arc<Package>,
    /// The files that the user laid over the chart's own values.
    overrides: Vec<Arc<Source>>,
    /// Where to point when no other file is to blame.
    pub manifest: Arc<Source>,
}

pub fn is_inner_folder(path: &Path) -> bool {
    INNER_FOLDERS.iter().any(|name| path.ends_with(name)) && path.with_file_name(CHART_FILE).is_file()
}

/// The folder of the chart whose templates, subcharts or `Chart.yaml` a path names.
pub fn chart_of(path: &Path) -> Option<PathBuf> {
    let inner = path.ancestors().filter(|folder| is_inner_folder(folder)).last();
    inner.or(path.ends_with(CHART_FILE).then_some(path))?.parent().map(|folder| Path::new(".").join(folder))
}

impl Chart {
    pub fn read(declared: &config::ChartSource, files: Files) -> Result<Self, BuildError> {
        let manifest = read(&declared.folder.join(CHART_FILE), files)?;
        let package = Package::of_folder(&declared.folder, files)?;
        let manifest = package.source(Path::new(CHART_FILE)).cloned().unwrap_or(manifest);
        Self { package: package.into(), overrides: Vec::new(), manifest }.with_values_files(&declared.values, files)
    }

    /// Another release of the chart, whose own files need not be read again.
    pub fn with_values_files(&self, paths: &[PathBuf], files: Files) -> Result<Self, BuildError> {
        Ok(self.with_values(paths.iter().map(|path| read(path, files)).collect::<Result<_, _>>()?))
    }

    /// `named_at` is blamed for all that is in the archive.
    pub fn unpack(archive: &[u8], named_at: &Location) -> Result<Self, BuildError> {
        let package = Package::of_archive(archive, named_at)?;
        let lacking = || BuildError::certain(named_at.clone(), "this archive is no chart", "package it with Helm");
        let manifest = package.source(Path::new(CHART_FILE)).ok_or_else(lacking)?.clone();
        Ok(Self { package: package.into(), overrides: Vec::new(), manifest })
    }

    /// With these values over its own, in place of any that it had. A later one wins over an earlier one.
    pub fn with_values(&self, overrides: Vec<Arc<Source>>) -> Self {
        Self { overrides, ..self.clone() }
    }

    /// `is_kept` is given each file's path from the chart's folder.
    pub fn with_only(self, is_kept: impl Fn(&Path) -> bool) -> Self {
        let mut package = Package::clone(&self.package);
        package.files.retain(|path, _| is_kept(path));
        Self { package: package.into(), ..self }
    }

    /// With another text in place of its own `values.yaml`.
    pub fn with_defaults(&self, values: Arc<Source>) -> Self {
        let mut package = Package::clone(&self.package);
        let file = package::PackedFile::new(values.text().as_bytes().into(), Some(values));
        package.files.insert("values.yaml".into(), file);
        Self { package: package.into(), ..self.clone() }
    }

    pub fn version(&self) -> Option<Text> {
        self.package.document(Path::new(CHART_FILE))["version"].scalar_text()
    }

    pub fn with_version(&self, version: &str) -> Self {
        let mut manifest = self.package.document(Path::new(CHART_FILE)).clone();
        manifest.set("version", version);
        let mut package = Package::clone(&self.package);
        let file = package::PackedFile::new(yaml::stream(&[manifest]).as_bytes().into(), Some(self.manifest.clone()));
        package.files.insert(CHART_FILE.into(), file);
        Self { package: package.into(), ..self.clone() }
    }

    /// Every text of it that a template may read, without the values that are laid over it.
    pub fn files(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.package.files.values().filter_map(|file| file.source.as_ref())
    }

    /// The files that make its objects, by their paths from its folder. Any other is only data that a template may read.
    fn texts(&self) -> impl Iterator<Item = (&PathBuf, &Arc<Source>)> {
        const OWN: [&str; 3] = [CHART_FILE, "values.yaml", "values.schema.json"];
        let is_own = |path: &Path| OWN.iter().chain(&INNER_FOLDERS).any(|name| path.starts_with(name));
        let own = self.package.files.iter().filter(move |(path, _)| is_own(path));
        own.filter_map(|(path, file)| Some((path, file.source.as_ref()?)))
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.texts().map(|(_, source)| source).chain(&self.overrides)
    }

    pub fn templates(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.texts().filter(|(path, _)| path.iter().any(|part| part == "templates")).map(|(_, source)| source)
    }

    fn helpers(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.texts().filter(|(path, _)| is_helper(path)).map(|(_, source)| source)
    }

    /// A file of the chart, by its path from the chart's folder.
    pub fn file(&self, path: &Path) -> Option<&Arc<Source>> {
        self.package.source(path)
    }

    /// A library chart only lends its templates to others.
    pub fn is_library(&self) -> bool {
        self.package.document(Path::new(CHART_FILE))["type"].str() == "library"
    }

    /// Its folder as reports show it.
    pub fn shown_folder(&self) -> String {
        self.manifest.name().rsplit_once('/').map_or(".", |(folder, _)| folder).into()
    }

    /// The subcharts of the chart at `folder`, each with every name that it goes by and its own folder.
    fn subcharts(&self, folder: &Path) -> Vec<(String, PathBuf)> {
        let dependencies = &self.package.document(&folder.join(CHART_FILE))["dependencies"];
        let manifests = self.package.files.keys().filter(|path| path.ends_with(CHART_FILE));
        let mut subcharts = Vec::new();
        for path in manifests.filter(|path| path.ancestors().nth(2) == Some(&folder.join("charts"))) {
            let name = self.package.document(path)["name"].clone();
            let aliases = dependencies.items().iter().filter(|it| it["name"] == name).filter_map(|it| it.get("alias"));
            subcharts.extend(aliases.chain([&name]).map(|name| (name.str().into(), path.with_file_name(""))));
        }
        subcharts
    }

    /// The file that Helm calls `NAME/templates/job.yaml` or `NAME/charts/SUBCHART/templates/job.yaml`.
    fn template(&self, name: &str) -> Option<&Arc<Source>> {
        let (mut folder, mut rest) = (PathBuf::new(), name.split_once('/')?.1);
        while let Some((subchart, inner)) = rest.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
            folder = self.subcharts(&folder).into_iter().find(|(name, _)| name == subchart)?.1;
            rest = inner;
        }
        self.file(&folder.join(rest))
    }

    /// The chart's own templates that printed nothing in `built`. Its tests never do.
    pub fn silent_templates<'a>(&'a self, built: &'a Source) -> impl Iterator<Item = &'a Arc<Source>> {
        let names = built.text().split(origins::HEADING).skip(1).filter_map(|rest| rest.lines().next());
        let printers: Vec<_> = names.filter_map(|name| self.template(name)).collect();
        let is_own = |path: &Path| path.starts_with("templates") && !path.starts_with("templates/tests");
        let own = self.texts().filter(move |(path, _)| is_own(path) && !is_helper(path)).map(|(_, source)| source);
        own.filter(move |source| !printers.iter().any(|printer| Arc::ptr_eq(printer, source)))
    }
}

fn read(path: &Path, files: Files) -> Result<Arc<Source>, BuildError> {
    files.read(path).map_err(|error| {
        let cause = format!("cannot read this: {}", error.cause());
        BuildError::certain(Location::of_path(files.name(path)), cause, error.fix())
    })
}

/// A helper only defines text for other templates to print.
fn is_helper(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"))
}
