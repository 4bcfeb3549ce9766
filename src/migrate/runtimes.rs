//! The runtime that each migrated job gets: the one that the user names, one that fits it already, or a new one.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::convert::{API_VERSION, NAMESPACED};
use crate::base::diagnostic::Failure;
use crate::cluster::Inventory;
use crate::job::Job;
use crate::k8s::digest;
use crate::k8s::document::Document;
use crate::kinds;
use crate::yaml::{Node, Text, map, text};

pub struct RuntimeStock<'a> {
    inventory: &'a Inventory,
    shareable: HashMap<SharingKey, Node>,
    new_names: HashSet<Text>,
}

/// What a runtime must have in common with a job to serve it.
#[derive(PartialEq, Eq, Hash)]
struct SharingKey {
    /// Folders may be applied apart.
    folder: Option<PathBuf>,
    is_built: bool,
    namespace: Text,
    spec: [u8; 32],
}

impl SharingKey {
    fn new(Document { source, root }: &Document, spec: &Node) -> Self {
        let folder = source.path().parent().map(PathBuf::from);
        Self { folder, is_built: source.is_built(), namespace: root.namespace().into(), spec: digest::of(spec) }
    }
}

impl<'a> RuntimeStock<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let mut shareable = HashMap::new();
        for document in inventory.repo.iter().filter(|it| it.root.kind() == NAMESPACED) {
            shareable.entry(SharingKey::new(document, &document.root["spec"])).or_insert_with(|| document.root.clone());
        }
        Self { inventory, shareable, new_names: HashSet::new() }
    }

    /// The runtime of this name that the job could use. One in its namespace wins over one of the cluster.
    pub fn named(&self, name: &str, job: &Job) -> Result<Node, Failure> {
        self.find(name, job).ok_or_else(|| {
            let help =
                "keep it in the repo or pass --snapshot, so that the Pods can be compared; or leave out --runtime";
            Failure::new(format!("there is no runtime `{name}` for {job}"), help)
        })
    }

    fn find(&self, name: &str, job: &Job) -> Option<Node> {
        let existing =
            kinds::referenced().flat_map(|resource| self.inventory.list(resource, job.namespace_or_default()));
        existing.filter(|runtime| runtime.name() == name).last().cloned()
    }

    /// A runtime with this `spec` that may serve the job.
    pub fn shared(&self, job: &Job, spec: &Node) -> Option<Node> {
        self.shareable.get(&SharingKey::new(&job.document, spec)).cloned()
    }

    /// Makes a runtime that is named after the job. Later jobs may share it.
    pub fn add(&mut self, job: &Job, spec: Node) -> Node {
        let given = &job.root()["metadata"];
        // `job.name` would end in a stand-in for the random characters of a `generateName`.
        let stem = given["name"].or(&given["generateName"]).str().trim_end_matches(['-', '.']);
        let numbered = (2..).map(|number| text!("{stem}-runtime-{number}"));
        let is_free = |name: &Text| !self.new_names.contains(name) && self.find(name, job).is_none();
        let name = [text!("{stem}-runtime")].into_iter().chain(numbered).find(is_free).unwrap_or_default();

        let key = SharingKey::new(&job.document, &spec);
        let metadata = map! { "name" => &name, "namespace" => given.get("namespace") };
        let runtime =
            map! { "apiVersion" => API_VERSION, "kind" => NAMESPACED, "metadata" => metadata, "spec" => spec };
        self.new_names.insert(name);
        self.shareable.insert(key, runtime.clone());
        runtime
    }
}
