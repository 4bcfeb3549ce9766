//! Reading a kustomization and all that it names, without running kustomize.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FILE_NAMES;
use super::graph::{InputContent, InputRole, Kustomization, KustomizeInput};
use super::remote::is_remote;
use crate::base::paths::{absolute, relative_to, without_dots};
use crate::base::source::Source;
use crate::input::helm::{CHART_FILE, Package};
use crate::input::{Files, lies_in_repo_of};
use crate::yaml::{self, Node};

/// Reads each kustomization once, however many include it.
pub struct KustomizationReader<'a> {
    files: Files<'a>,
    /// A kustomization that is still being read has `None`.
    read: HashMap<PathBuf, Option<Arc<Kustomization>>>,
}

#[derive(Clone, Copy)]
struct KustomizationFolder<'a> {
    path: &'a Path,
    /// The same with every link followed.
    real: &'a Path,
}

impl<'a> KustomizationReader<'a> {
    pub fn new(files: Files<'a>) -> Self {
        Self { files, read: HashMap::new() }
    }

    /// `None` if the folder has no kustomization. One that is not valid YAML names nothing.
    pub fn read(&mut self, folder: &Path) -> Option<Arc<Kustomization>> {
        let real = real_path(folder)?;
        if let Some(known) = self.read.get(&real) {
            return known.clone();
        }
        let source = FILE_NAMES.iter().find_map(|name| self.files.read(&without_dots(&folder.join(name))).ok())?;
        let root = yaml::parse(&source).into_iter().flatten().next().map(|parsed| parsed.root).unwrap_or_default();
        self.read.insert(real.clone(), None);
        let kustomization = Arc::new(self.assemble(KustomizationFolder { path: folder, real: &real }, source, root));
        self.read.insert(real, Some(kustomization.clone()));
        Some(kustomization)
    }

    /// The kustomization `root`, as if it lay in `folder`. `source` is blamed where no line is.
    pub fn edited(&mut self, folder: &Path, source: Arc<Source>, root: Node) -> Arc<Kustomization> {
        let real = real_path(folder).unwrap_or_else(|| absolute(folder));
        let folder = KustomizationFolder { path: folder, real: &real };
        Arc::new(Kustomization { is_edited: true, ..self.assemble(folder, source, root) })
    }

    fn assemble(&mut self, folder: KustomizationFolder, source: Arc<Source>, mut root: Node) -> Kustomization {
        respell(&mut root, 0);
        let mut inputs: Vec<_> =
            named_inputs(&root).map(|(role, (entry, written))| self.input(folder, role, entry, written)).collect();
        for (entry, written) in plugin_inputs(&root, &inputs) {
            inputs.push(self.input(folder, InputRole::Other, &entry, &written));
        }
        inputs.extend(root["helmCharts"].items().iter().map(|entry| self.chart(folder, &root, entry)));
        let (folder, real_folder) = (without_dots(folder.path), folder.real.to_owned());
        let file_names = FILE_NAMES.into_iter().filter(|name| folder.join(name).is_file()).collect();
        let shown = self.files.name(&folder);
        Kustomization { folder, shown, real_folder, file_names, source, root, is_edited: false, inputs }
    }

    fn input(&mut self, folder: KustomizationFolder, role: InputRole, entry: &Node, written: &str) -> KustomizeInput {
        let (mut path, mut home) = (folder.resolve(Path::new(written)), folder.path.to_owned());
        // What Git ignores serves both sides of a merge. A resource is no such thing: it may be made from files that changed.
        if let (Files::Commit(base), InputRole::Other) = (self.files, role)
            && !path.exists()
            && let today = base.in_work_tree(&path)
            && today.is_file()
            && base.lacks_ignored(&today)
        {
            (path, home) = (today, base.in_work_tree(&home));
        }
        let on_disk = Path::new(".").join(&path);
        let found = on_disk.metadata().ok();
        let is_file = found.as_ref().is_some_and(Metadata::is_file);
        let content = if is_remote(entry.str()) && (entry.str().contains("://") || found.is_none()) {
            InputContent::Remote
        } else if found.is_none() {
            InputContent::Missing
        } else if Path::new(written).has_root() || is_file && !is_within_reach(written, &home) {
            InputContent::Outside
        } else if is_file {
            InputContent::File(self.files.read(&path).ok())
        } else if FILE_NAMES.iter().any(|name| on_disk.join(name).is_file()) {
            self.read(&path).map_or(InputContent::Cycle, InputContent::Kustomization)
        } else {
            InputContent::Missing
        };
        KustomizeInput::new(entry.clone(), path, role, content, written.into())
    }

    fn chart(&self, folder: KustomizationFolder, root: &Node, entry: &Node) -> KustomizeInput {
        let home = Path::new(root["helmGlobals"]["chartHome"].non_empty().map_or("charts", Node::str));
        let (name, written) = (entry["name"].str(), home.join(chart_folder(entry)));
        let path = match entry["version"].scalar_text() {
            Some(version) if entry["repo"].exists() => home.join(format!("{name}-{version}")).join(name),
            _ => written.clone(),
        };
        let path = folder.resolve(&path);
        let content = match (path.join(CHART_FILE).is_file(), entry["repo"].exists()) {
            _ if written.has_root() => InputContent::Outside,
            (true, _) if !lies_in_repo_of(&path, folder.path) => InputContent::Outside,
            (true, _) => Package::of_folder(&path, self.files).map_or(InputContent::Missing, InputContent::Chart),
            (false, true) => InputContent::Remote,
            (false, false) => InputContent::Missing,
        };
        KustomizeInput::new(entry.clone(), path, InputRole::Chart, content, written)
    }
}

/// What the folder of an entry of `helmCharts` is called in a run. Each version from a repository has its own.
pub(super) fn chart_folder(entry: &Node) -> String {
    match entry["version"].scalar_text() {
        Some(version) if entry["repo"].exists() => format!("{}@{version}", entry["name"].str()),
        _ => entry["name"].str().into(),
    }
}

impl KustomizationFolder<'_> {
    /// Where `written` leads from here. kustomize follows the links in the folder's own path before it takes a `..`.
    fn resolve(self, written: &Path) -> PathBuf {
        let plain = without_dots(&self.path.join(written));
        if !without_dots(written).starts_with("..") {
            return plain;
        }
        let target = without_dots(&self.real.join(written));
        if target == absolute(&plain) {
            return plain;
        }
        // The path keeps as much of the folder's spelling as it can, since reports show it.
        let from = |above: &Path| Some(without_dots(&above.join(target.strip_prefix(real_path(above)?).ok()?)));
        let folder = without_dots(self.path);
        let nearest = folder.ancestors().find_map(from);
        nearest.unwrap_or_else(|| relative_to(Path::new("."), &target).into())
    }
}

fn real_path(path: &Path) -> Option<PathBuf> {
    Path::new(".").join(path).canonicalize().ok()
}

/// Flux lets a kustomization read any file of the repo, and Argo CD can be told to.
fn is_within_reach(written: &str, folder: &Path) -> bool {
    let path = folder.join(written);
    let is_beside = Path::new(written).components().count() == 1 && !path.is_symlink();
    is_beside || lies_in_repo_of(&path, folder)
}

/// kustomize takes a field in any case, as in `Resources`.
fn respell(node: &mut Node, depth: usize) {
    const FIELDS: &str = "resources bases components patches patchesStrategicMerge patchesJson6902 replacements \
        configurations crds transformers generators validators configMapGenerator secretGenerator openapi helmCharts \
        helmGlobals chartHome repo valuesFile additionalValuesFiles path files envs env";
    if node.is_map() {
        for (key, value) in node.entry_list() {
            let Some(field) = FIELDS.split(' ').find(|field| field.eq_ignore_ascii_case(key)) else { continue };
            *key = field.into();
            if depth == 0 {
                respell(value, 1);
            }
        }
    }
    node.items_mut().iter_mut().for_each(|item| respell(item, depth));
}

const PLUGIN_FIELDS: [&str; 3] = ["transformers", "generators", "validators"];

/// An entry that names a file or a folder, with the path in it.
type NamingEntry<'a> = (&'a Node, &'a str);

fn whole_path(entry: &Node) -> NamingEntry<'_> {
    (entry, entry.str())
}

/// Only a generator's `files` may be written `key=path`.
fn keyed_path(entry: &Node) -> NamingEntry<'_> {
    (entry, entry.str().split_once('=').map_or(entry.str(), |(_, path)| path))
}

fn named_inputs(root: &Node) -> impl Iterator<Item = (InputRole, NamingEntry<'_>)> {
    let listed = move |role, fields: &'static [&str]| {
        let entries = fields.iter().flat_map(move |&field| root[field].items());
        entries.map(move |entry| (role, whole_path(if entry.is_map() { &entry["path"] } else { entry })))
    };
    let generators = ["configMapGenerator", "secretGenerator"].into_iter().flat_map(|field| root[field].items());
    let charts = root["helmCharts"].items().iter();
    let data = generators.chain(charts).flat_map(data_files).chain([whole_path(&root["openapi"]["path"])]);
    let all = listed(InputRole::Resource, &["resources", "bases"])
        .chain(listed(InputRole::Component, &["components"]))
        .chain(listed(InputRole::Patch, &["patchesStrategicMerge", "patches", "patchesJson6902"]))
        .chain(listed(InputRole::Other, &["replacements", "configurations", "crds"]))
        .chain(listed(InputRole::Other, &PLUGIN_FIELDS))
        .chain(data.map(|entry| (InputRole::Other, entry)));
    all.filter(|(_, (entry, _))| is_path(entry))
}

/// Text that has several lines or is a map is a patch or a transformer written in place.
fn is_path(entry: &Node) -> bool {
    let text = entry.str().trim();
    !text.is_empty() && !text.contains('\n') && !text.starts_with('{')
}

fn data_files(holder: &Node) -> impl Iterator<Item = NamingEntry<'_>> {
    let lists = ["envs", "additionalValuesFiles", "paths"].into_iter().flat_map(|field| holder[field].items());
    let plain = lists.chain(["env", "valuesFile"].map(|field| &holder[field]));
    holder["files"].items().iter().map(keyed_path).chain(plain.map(whole_path))
}

/// The files that kustomize's built-in plugins load. Their paths start at the kustomization that uses the plugin.
fn plugin_inputs(root: &Node, inputs: &[KustomizeInput]) -> Vec<(Node, String)> {
    let mut configurations = Vec::new();
    for entry in PLUGIN_FIELDS.iter().flat_map(|&field| root[field].items()) {
        match inputs.iter().find(|input| input.entry == *entry) {
            Some(KustomizeInput { content: InputContent::Kustomization(inner), .. }) => {
                configurations.extend(inner.all_inputs().flat_map(KustomizeInput::documents).cloned());
                // A patch there could give a plugin any address.
                if !inner.changes_nothing() && inner.sources().any(|source| source.text().contains("://")) {
                    return vec![(Node::from("plugin://").located(entry), "plugin://".into())];
                }
            }
            Some(input) => configurations.extend_from_slice(input.documents()),
            None => configurations.extend(yaml::parse_scratch(entry.str()).into_iter().flatten().map(|it| it.root)),
        }
    }
    let named = |plugin: &Node| -> Vec<(Node, String)> {
        let replacements = plugin["replacements"].items().iter().map(|replacement| &replacement["path"]);
        let own = ["path", "targetFilePath", "repo"].map(|field| &plugin[field]);
        let all = data_files(plugin).chain(replacements.chain(own).map(whole_path));
        all.filter(|(entry, _)| is_path(entry)).map(|(entry, path)| (entry.clone(), path.to_owned())).collect()
    };
    let listed = configurations.iter().flat_map(|list| list["items"].items());
    configurations
        .iter()
        .chain(listed)
        .filter(|plugin| plugin["apiVersion"].str() == "builtin")
        .flat_map(named)
        .collect()
}
