//! What a kustomization is made of, read without running kustomize.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::FILE_NAMES;
use super::remote::is_remote;
use crate::base::files::without_dots;
use crate::base::source::{Located, Location, Source};
use crate::input::helm::{CHART_FILE, Package};
use crate::input::{BuildError, Files, lies_in_repo_of};
use crate::yaml::{self, Node};

#[derive(Debug)]
pub struct Kustomization {
    pub folder: PathBuf,
    /// Its folder as reports show it.
    pub(super) shown: PathBuf,
    pub source: Arc<Source>,
    pub root: Node,
    /// Whether an app has changed `root`, or made it up.
    pub(super) is_edited: bool,
    /// In the order in which kustomize applies them.
    pub inputs: Vec<KustomizeInput>,
}

/// One file or folder that a kustomization names.
#[derive(Debug)]
pub struct KustomizeInput {
    /// Where it is named.
    pub entry: Node,
    pub path: PathBuf,
    pub role: InputRole,
    pub content: InputContent,
    /// The way to it from the kustomization.
    written: PathBuf,
    documents: OnceLock<Vec<Node>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputRole {
    Resource,
    Component,
    Patch,
    /// An entry of `helmCharts`.
    Chart,
    /// A generator's data, or the configuration of a transformer.
    Other,
}

#[derive(Debug)]
pub enum InputContent {
    Kustomization(Arc<Kustomization>),
    /// It has no text if it is binary, as a generator's file may be.
    File(Option<Arc<Source>>),
    Chart(Package),
    Remote,
    Missing,
    /// It lies outside the repo.
    Outside,
    /// It includes the kustomization that names it.
    Cycle,
}

/// Reads each kustomization once, however many include it.
pub struct KustomizationReader<'a> {
    files: Files<'a>,
    /// A kustomization that is still being read has `None`.
    read: HashMap<PathBuf, Option<Arc<Kustomization>>>,
}

impl<'a> KustomizationReader<'a> {
    pub fn new(files: Files<'a>) -> Self {
        Self { files, read: HashMap::new() }
    }

    /// `None` if the folder has no kustomization. One that is not valid YAML names nothing.
    pub fn read(&mut self, folder: &Path) -> Option<Arc<Kustomization>> {
        let real = Path::new(".").join(folder).canonicalize().ok()?;
        if let Some(known) = self.read.get(&real) {
            return known.clone();
        }
        let source = FILE_NAMES.iter().find_map(|name| self.files.read(&without_dots(&folder.join(name))).ok())?;
        let root = yaml::parse(&source).into_iter().flatten().next().map(|parsed| parsed.root).unwrap_or_default();
        self.read.insert(real.clone(), None);
        let kustomization = Arc::new(self.assemble(folder, source, root));
        self.read.insert(real, Some(kustomization.clone()));
        Some(kustomization)
    }

    /// The kustomization `root`, as if it lay in `folder`. `source` is blamed where no line is.
    pub fn edited(&mut self, folder: &Path, source: Arc<Source>, root: Node) -> Arc<Kustomization> {
        Arc::new(Kustomization { is_edited: true, ..self.assemble(folder, source, root) })
    }

    fn assemble(&mut self, folder: &Path, source: Arc<Source>, mut root: Node) -> Kustomization {
        respell(&mut root, 0);
        let mut inputs: Vec<_> = named_inputs(&root).map(|(role, entry)| self.input(folder, role, entry)).collect();
        for entry in plugin_inputs(&root, &inputs) {
            inputs.push(self.input(folder, InputRole::Other, &entry));
        }
        inputs.extend(root["helmCharts"].items().iter().map(|entry| self.chart(folder, &root, entry)));
        let folder = without_dots(folder);
        Kustomization { shown: self.files.name(&folder), folder, source, root, is_edited: false, inputs }
    }

    fn input(&mut self, folder: &Path, role: InputRole, entry: &Node) -> KustomizeInput {
        // A generator's file may be written `key=path`.
        let written = match entry.str().split_once('=') {
            Some((_, path)) if role == InputRole::Other => path,
            _ => entry.str(),
        };
        let path = without_dots(&folder.join(written));
        let on_disk = Path::new(".").join(&path);
        let content = if is_remote(entry.str()) && (entry.str().contains("://") || !on_disk.exists()) {
            InputContent::Remote
        } else if !on_disk.exists() {
            InputContent::Missing
        } else if Path::new(written).has_root() || on_disk.is_file() && !is_within_reach(written, folder) {
            InputContent::Outside
        } else if on_disk.is_file() {
            InputContent::File(self.files.read(&path).ok())
        } else if FILE_NAMES.iter().any(|name| on_disk.join(name).is_file()) {
            self.read(&path).map_or(InputContent::Cycle, InputContent::Kustomization)
        } else {
            InputContent::Missing
        };
        KustomizeInput {
            entry: entry.clone(),
            path,
            role,
            content,
            written: written.into(),
            documents: OnceLock::new(),
        }
    }

    fn chart(&self, folder: &Path, root: &Node, entry: &Node) -> KustomizeInput {
        let home = Path::new(root["helmGlobals"]["chartHome"].non_empty().map_or("charts", Node::str));
        let (name, written) = (entry["name"].str(), home.join(entry["name"].str()));
        let path = match entry["version"].scalar_text() {
            Some(version) if entry["repo"].exists() => folder.join(home).join(format!("{name}-{version}")).join(name),
            _ => folder.join(&written),
        };
        let path = without_dots(&path);
        let content = match (path.join(CHART_FILE).is_file(), entry["repo"].exists()) {
            _ if written.has_root() => InputContent::Outside,
            (true, _) if !lies_in_repo_of(&path, folder) => InputContent::Outside,
            (true, _) => Package::of_folder(&path, self.files).map_or(InputContent::Missing, InputContent::Chart),
            (false, true) => InputContent::Remote,
            (false, false) => InputContent::Missing,
        };
        KustomizeInput {
            entry: entry.clone(),
            path,
            role: InputRole::Chart,
            content,
            written,
            documents: OnceLock::new(),
        }
    }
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

fn named_inputs(root: &Node) -> impl Iterator<Item = (InputRole, &Node)> {
    let listed = move |role, fields: &'static [&str]| {
        let entries = fields.iter().flat_map(move |&field| root[field].items());
        entries.map(move |entry| (role, if entry.is_map() { &entry["path"] } else { entry }))
    };
    let generators = ["configMapGenerator", "secretGenerator"].into_iter().flat_map(|field| root[field].items());
    let charts = root["helmCharts"].items().iter();
    let data = generators.chain(charts).flat_map(data_files).chain([&root["openapi"]["path"]]);
    let all = listed(InputRole::Resource, &["resources", "bases"])
        .chain(listed(InputRole::Component, &["components"]))
        .chain(listed(InputRole::Patch, &["patchesStrategicMerge", "patches", "patchesJson6902"]))
        .chain(listed(InputRole::Other, &["replacements", "configurations", "crds"]))
        .chain(listed(InputRole::Other, &PLUGIN_FIELDS))
        .chain(data.map(|entry| (InputRole::Other, entry)));
    all.filter(|(_, entry)| is_path(entry))
}

/// Text that has several lines or is a map is a patch or a transformer written in place.
fn is_path(entry: &Node) -> bool {
    let text = entry.str().trim();
    !text.is_empty() && !text.contains('\n') && !text.starts_with('{')
}

fn data_files(holder: &Node) -> impl Iterator<Item = &Node> {
    let lists = ["files", "envs", "additionalValuesFiles", "paths"].into_iter().flat_map(|field| holder[field].items());
    lists.chain(["env", "valuesFile"].map(|field| &holder[field]))
}

/// The files that kustomize's built-in plugins load. Their paths start at the kustomization that uses the plugin.
fn plugin_inputs(root: &Node, inputs: &[KustomizeInput]) -> Vec<Node> {
    let mut configurations = Vec::new();
    for entry in PLUGIN_FIELDS.iter().flat_map(|&field| root[field].items()) {
        match inputs.iter().find(|input| input.entry == *entry) {
            Some(KustomizeInput { content: InputContent::Kustomization(inner), .. }) => {
                configurations.extend(inner.all_inputs().flat_map(KustomizeInput::documents).cloned());
                // A patch there could give a plugin any address.
                if !inner.changes_nothing() && inner.sources().any(|source| source.text().contains("://")) {
                    return vec![Node::from("plugin://").located(entry)];
                }
            }
            Some(input) => configurations.extend_from_slice(input.documents()),
            None => configurations.extend(yaml::parse_scratch(entry.str()).into_iter().flatten().map(|it| it.root)),
        }
    }
    let named = |plugin: &Node| -> Vec<Node> {
        let replacements = plugin["replacements"].items().iter().map(|replacement| &replacement["path"]);
        let own = ["path", "targetFilePath", "repo"].map(|field| &plugin[field]);
        data_files(plugin).chain(replacements).chain(own).filter(|entry| is_path(entry)).cloned().collect()
    };
    let listed = configurations.iter().flat_map(|list| list["items"].items());
    configurations
        .iter()
        .chain(listed)
        .filter(|plugin| plugin["apiVersion"].str() == "builtin")
        .flat_map(named)
        .collect()
}

impl Kustomization {
    /// One that changes a text which no file holds, as a post-renderer does.
    pub fn over(text: Arc<Source>, source: Arc<Source>, mut root: Node) -> Self {
        let entry = Node::from("built.yaml");
        root.set("resources", vec![entry.clone()]);
        let (written, content) = (entry.str().into(), InputContent::File(Some(text)));
        let input = KustomizeInput {
            entry,
            path: PathBuf::new(),
            role: InputRole::Resource,
            content,
            written,
            documents: OnceLock::new(),
        };
        Self { folder: PathBuf::new(), shown: PathBuf::new(), source, root, is_edited: true, inputs: vec![input] }
    }

    pub(super) fn location(&self, entry: &Node) -> Location {
        Location::of(entry.span()).unwrap_or_else(|| self.source.clone().into()).traced()
    }

    /// This one and all that it includes, each once.
    pub fn closure(&self) -> Vec<&Self> {
        let (mut all, mut seen) = (vec![self], std::collections::HashSet::new());
        let mut next = 0;
        while let Some(&current) = all.get(next) {
            for input in &current.inputs {
                if let InputContent::Kustomization(inner) = &input.content
                    && seen.insert(Arc::as_ptr(inner))
                {
                    all.push(inner);
                }
            }
            next += 1;
        }
        all
    }

    /// Every input of the closure.
    pub fn all_inputs(&self) -> impl Iterator<Item = &KustomizeInput> {
        self.closure().into_iter().flat_map(|kustomization| &kustomization.inputs)
    }

    /// The text of every file that goes into the build, the kustomizations' own included.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        let own = self.closure().into_iter().map(|kustomization| &kustomization.source);
        let charts = self
            .all_inputs()
            .filter_map(|it| if let InputContent::Chart(chart) = &it.content { Some(chart) } else { None });
        let in_charts = charts.flat_map(|chart| chart.files.values().filter_map(|file| file.source.as_ref()));
        own.chain(self.all_inputs().filter_map(KustomizeInput::source)).chain(in_charts)
    }

    pub fn is_component(&self) -> bool {
        self.root.kind() == "Component"
    }

    /// The first field by which it makes its resources differ from their files.
    pub fn first_change(&self) -> Option<&Node> {
        const HARMLESS: [&str; 7] =
            ["apiVersion", "kind", "metadata", "resources", "bases", "sortOptions", "generatorOptions"];
        let mut fields = self.root.entries().iter().filter(|(_, value)| !value.is_empty());
        fields.find(|(key, _)| !HARMLESS.contains(&key.as_str())).map(|(_, value)| value)
    }

    pub fn changes_nothing(&self) -> bool {
        self.closure().iter().all(|kustomization| kustomization.first_change().is_none())
    }

    /// What would make kustomize fail.
    pub fn obstacle(&self) -> Option<BuildError> {
        let unparsed = self.closure().into_iter().filter(|inner| !inner.root.exists());
        if let Some(error) = BuildError::of_syntax(unparsed.map(|inner| &inner.source)) {
            return Some(error);
        }
        let owned = self.closure().into_iter().flat_map(|owner| owner.inputs.iter().map(move |input| (owner, input)));
        owned.into_iter().find_map(|(owner, input)| {
            let name = input.entry.str();
            let (cause, help) = match input.content {
                InputContent::Outside => ("this lies outside the repo".into(), "copy it into the repo"),
                InputContent::Missing if Path::new(".").join(&input.path).is_dir() => {
                    (format!("the folder `{name}` has no kustomization"), "add one, or name its files")
                }
                InputContent::Missing => (
                    format!("{} does not exist", input.path.file_name().unwrap_or_default().display()),
                    "correct the path; if a script makes the file, run that first",
                ),
                InputContent::Cycle => (format!("`{name}` includes this kustomization in turn"), "break the cycle"),
                InputContent::Kustomization(_)
                | InputContent::File(_)
                | InputContent::Chart(_)
                | InputContent::Remote => return None,
            };
            Some(BuildError::certain(owner.location(&input.entry), cause, help))
        })
    }

    /// Its folder as reports show it.
    pub fn shown_folder(&self) -> String {
        self.shown.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}

impl KustomizeInput {
    pub fn written(&self) -> &Path {
        &self.written
    }

    /// It has none if it is no file, or no valid YAML.
    pub fn documents(&self) -> &[Node] {
        self.documents.get_or_init(|| {
            let parsed = self.source().and_then(|source| yaml::parse(source).ok());
            parsed.into_iter().flatten().map(|parsed| parsed.root).collect()
        })
    }

    pub fn source(&self) -> Option<&Arc<Source>> {
        if let InputContent::File(source) = &self.content { source.as_ref() } else { None }
    }
}
