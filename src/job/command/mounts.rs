//! The files that ConfigMaps put into a container.

use super::names::is_within;
use super::syntax::Parser;
use super::word::Word;
use crate::k8s::pod::{Container, PodSpec};
use crate::yaml::Node;

/// What a container's script can find outside the container's own text.
pub struct PodFiles<'a, 's> {
    pub spec: PodSpec<'a>,
    /// Gives the ConfigMap of this name, if the files have it or the operator makes it.
    pub config_map: &'s dyn Fn(&str) -> Option<&'a Node>,
    pub parser: &'s Parser,
}

#[derive(Clone)]
pub struct NamedFile<'a> {
    /// The position of the command, and that of the path among its words and then its redirections.
    pub command: usize,
    pub position: usize,
    pub path: Word,
    pub found: Mounted<'a>,
}

#[derive(Clone)]
pub enum Mounted<'a> {
    File(MountedFile<'a>),
    /// The path lies in a volume whose files are all known, and is none of them.
    Missing {
        folder: &'a Node,
        names: Vec<&'a str>,
    },
}

#[derive(Clone)]
pub struct MountedFile<'a> {
    /// It is null for a key of `binaryData`.
    pub text: &'a Node,
    /// The item's `mode` or the volume's `defaultMode`, if either is set.
    pub mode: &'a Node,
    /// The volume's `configMap` or `projected`.
    pub volume: &'a Node,
}

impl MountedFile<'_> {
    /// Even root runs no file that lacks every execute bit, and the default mode is 0644.
    pub fn is_executable(&self) -> bool {
        self.mode.exists() && self.mode.as_int().is_none_or(|mode| mode & 0o111 != 0)
    }
}

impl<'a> PodFiles<'a, '_> {
    pub(super) fn mounts_config_map(&self, container: Container) -> bool {
        let has_files = |volume: &&Node| volume["configMap"].or(&volume["projected"]).exists();
        let mut volumes = self.spec.volumes().items().iter().filter(has_files);
        volumes.any(|volume| container.volume_mounts().named(volume["name"].str()).is_some())
    }

    /// The text of the file at `path`, if it comes from a ConfigMap that the files have.
    pub fn file(&self, container: Container<'a>, path: &str) -> Option<&'a Node> {
        match self.mounted(container, path)? {
            Mounted::File(file) if file.text.exists() => Some(file.text),
            _ => None,
        }
    }

    /// It gives `None` for a path that lies in no such ConfigMap.
    pub(super) fn mounted(&self, container: Container<'a>, path: &str) -> Option<Mounted<'a>> {
        let folder = |mount: &'a Node| mount["mountPath"].str().trim_end_matches('/');

        let mounts = container.volume_mounts().items();
        let mount =
            mounts.iter().filter(|mount| is_within(path, folder(mount))).max_by_key(|mount| folder(mount).len())?;
        let name = [mount["subPath"].str(), &path[folder(mount).len()..]].concat();
        let name = name.trim_start_matches('/');
        let volume = self.spec.volumes().named(mount["name"].str())?;
        let sources: Vec<_> = match volume.get("configMap") {
            Some(source) => vec![source],
            None => volume.get("projected")?["sources"].items().iter().map(|source| &source["configMap"]).collect(),
        };
        let volume = volume["configMap"].or(&volume["projected"]);
        let (mut names, mut is_complete) = (Vec::new(), !mount["subPathExpr"].exists());
        for source in sources {
            let found = source["name"].as_str().and_then(self.config_map).unwrap_or(const { &Node::NULL });
            let keys = found["data"].entries().iter().chain(found["binaryData"].entries()).map(|(key, _)| key.as_str());
            let listed =
                source["items"].items().iter().map(|item| (item["path"].str(), item["key"].str(), &item["mode"]));
            let mut files: Vec<_> = listed.collect();
            if files.is_empty() {
                files.extend(keys.map(|key| (key, key, const { &Node::NULL })));
            }
            if let Some((_, key, mode)) = files.iter().find(|(path, ..)| path.trim_start_matches("./") == name) {
                let mode = mode.or(&volume["defaultMode"]);
                return Some(Mounted::File(MountedFile { text: &found["data"][*key], mode, volume }));
            }
            is_complete &= !files.is_empty();
            names.extend(files.iter().map(|(path, ..)| path.trim_start_matches("./")));
        }
        let is_inside = |file: &str, folder: &str| file != folder && is_within(file, folder);
        let is_folder = name.is_empty()
            || name.starts_with("..")
            || names.iter().any(|file| is_inside(file, name))
            || mounts.iter().any(|other| is_inside(folder(other), path));
        (is_complete && !is_folder).then(|| Mounted::Missing { folder: &mount["mountPath"], names })
    }
}
