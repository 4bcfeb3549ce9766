//! What a kustomization is made of.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::is_kustomization;
use crate::base::source::{Located, Location, Source};
use crate::input::BuildError;
use crate::input::helm::Package;
use crate::input::run::{Bytes, saved_bytes};
use crate::yaml::{self, Node};

#[derive(Debug)]
pub struct Kustomization {
    pub folder: PathBuf,
    /// Its folder as reports show it.
    pub(super) shown: PathBuf,
    /// Its folder with every link followed.
    pub(super) real_folder: PathBuf,
    /// Those of the names for a kustomization that a file in its folder has.
    pub(super) file_names: Vec<&'static str>,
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
    /// Its path from the kustomization's folder.
    written: PathBuf,
    documents: OnceLock<Vec<Node>>,
    bytes: OnceLock<Bytes>,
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

#[derive(Clone, Debug)]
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

impl Kustomization {
    /// The kustomization `root` with `text` as its one resource, as Helm's output is for a post-renderer.
    pub fn over(text: Arc<Source>, source: Arc<Source>, mut root: Node) -> Self {
        let entry = Node::from("built.yaml");
        root.set("resources", vec![entry.clone()]);
        let (written, content) = (entry.str().into(), InputContent::File(Some(text)));
        let input = KustomizeInput::new(entry, PathBuf::new(), InputRole::Resource, content, written);
        Self {
            folder: PathBuf::new(),
            shown: PathBuf::new(),
            real_folder: PathBuf::new(),
            file_names: Vec::new(),
            source,
            root,
            is_edited: true,
            inputs: vec![input],
        }
    }

    pub(super) fn location(&self, entry: &Node) -> Location {
        Location::of(entry.span()).unwrap_or_else(|| self.source.clone().into()).traced()
    }

    /// This one and all that it includes, each once.
    pub fn closure(&self) -> Vec<&Self> {
        let (mut all, mut seen) = (vec![self], HashSet::new());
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

    /// Whether a second kustomization lies beside this one, under another of the names that kustomize reads.
    pub(super) fn shares_its_folder(&self) -> bool {
        self.file_names.len() > 1 && is_kustomization(self.source.path())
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

    /// The first missing file, cycle or syntax error, for which kustomize would fail with a vaguer message.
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

    /// A copy in which each missing `envs` file of a ConfigMap has a placeholder for every key that a replacement reads.
    /// Gives `None` if no such file is missing.
    pub fn with_placeholders(&self) -> Option<Arc<Self>> {
        let lacks_env_file = |owner: &&Self| owner.inputs.iter().any(|input| owner.is_missing_env_file(input));
        if !self.closure().iter().any(lacks_env_file) {
            return None;
        }
        let reads = self.sources().flat_map(|source| source.text().split("fieldPath: data.").skip(1));
        let keys: BTreeSet<&str> =
            reads.filter_map(|rest| rest.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next()).collect();
        let lines: Vec<_> =
            keys.iter().filter(|key| !key.is_empty()).map(|key| format!("{key}=${{{key}}}\n")).collect();
        Some(self.with_env_files(&lines.concat(), &mut HashMap::new()))
    }

    fn is_missing_env_file(&self, input: &KustomizeInput) -> bool {
        let mut files = self.root["configMapGenerator"].items().iter().flat_map(|generator| generator["envs"].items());
        matches!(input.content, InputContent::Missing) && files.any(|entry| *entry == input.entry)
    }

    /// `copies` has those that are done, by their folders, since several may include one.
    fn with_env_files(&self, text: &str, copies: &mut HashMap<PathBuf, Arc<Self>>) -> Arc<Self> {
        if let Some(copy) = copies.get(&self.folder) {
            return copy.clone();
        }
        let mut inputs = Vec::new();
        for input in &self.inputs {
            let content = match &input.content {
                InputContent::Kustomization(inner) => InputContent::Kustomization(inner.with_env_files(text, copies)),
                _ if self.is_missing_env_file(input) => InputContent::File(Some(Source::new(&input.path, text.into()))),
                other => other.clone(),
            };
            let (entry, path, written) = (input.entry.clone(), input.path.clone(), input.written.clone());
            inputs.push(KustomizeInput::new(entry, path, input.role, content, written));
        }
        let copy = Arc::new(Self {
            folder: self.folder.clone(),
            shown: self.shown.clone(),
            real_folder: self.real_folder.clone(),
            file_names: self.file_names.clone(),
            source: self.source.clone(),
            root: self.root.clone(),
            is_edited: self.is_edited,
            inputs,
        });
        copies.insert(self.folder.clone(), copy.clone());
        copy
    }

    /// Its folder as reports show it.
    pub fn shown_folder(&self) -> String {
        self.shown.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}

impl KustomizeInput {
    pub(super) fn new(entry: Node, path: PathBuf, role: InputRole, content: InputContent, written: PathBuf) -> Self {
        Self { entry, path, role, content, written, documents: OnceLock::new(), bytes: OnceLock::new() }
    }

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

    /// The content of a file. It is read once, however many overlays are built on it.
    pub(super) fn bytes(&self) -> Bytes {
        self.bytes.get_or_init(|| saved_bytes(&self.path, self.source())).clone()
    }

    pub fn source(&self) -> Option<&Arc<Source>> {
        if let InputContent::File(source) = &self.content { source.as_ref() } else { None }
    }
}
