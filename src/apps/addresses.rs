//! Which Git addresses mean this repo.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path};

use super::Repo;
use crate::yaml::Node;

pub struct Addresses {
    known: HashSet<String>,
    /// Whether no app names a known address, as in a fork. An address then counts if the paths read from it exist here.
    goes_by_paths: bool,
    /// Whether some address has been recognised in that way.
    has_proof: bool,
}

impl Addresses {
    /// `objects` are the definitions and sources, as their files have them.
    pub fn new<'a>(repo: &Repo, objects: impl Iterator<Item = &'a Node> + Clone) -> Self {
        let given = if repo.urls.is_empty() { repo.remotes } else { repo.urls };
        let mut known: HashSet<_> = given.iter().map(|url| normalized(url)).collect();
        let mut uses = Vec::new();
        objects.clone().for_each(|object| named_paths(object, &mut uses));
        let mut paths_by_source = HashMap::<_, Vec<_>>::new();
        for spec in objects.clone().flat_map(|user| [&user["spec"], &user["spec"]["chart"]["spec"]]) {
            if let Some(source) = spec["sourceRef"]["name"].as_str() {
                paths_by_source.entry(source).or_default().push(spec["path"].or(&spec["chart"]).str());
            }
        }
        for source in objects.filter(|object| object.kind() == "GitRepository") {
            let paths = paths_by_source.get(source.name()).into_iter().flatten().copied().chain([""]);
            uses.extend(paths.map(|path| (source["spec"]["url"].str(), path)));
        }
        let goes_by_paths = repo.urls.is_empty() && !uses.iter().any(|(url, _)| known.contains(&normalized(url)));
        let proven: Vec<_> = uses.iter().filter(|(_, path)| goes_by_paths && is_proof(repo.root, path)).collect();
        known.extend(proven.iter().map(|(url, _)| normalized(url)));
        Self { known, goes_by_paths, has_proof: !proven.is_empty() }
    }

    /// Whether `url`, of which an app reads `path`, is this repo.
    pub fn is_here(&self, url: &str, root: &Path, path: &str) -> bool {
        self.known.contains(&normalized(url))
            || self.goes_by_paths && (is_proof(root, path) || !self.has_proof && !names_something(path))
    }
}

/// Adds each address in a tree of Argo CD's, with the path that is read from it.
fn named_paths<'a>(node: &'a Node, uses: &mut Vec<(&'a str, &'a str)>) {
    if let Some(url) = node["repoURL"].as_str()
        && !node["chart"].exists()
    {
        uses.push((url, node["path"].or(&node["directories"][0]["path"]).or(&node["files"][0]["path"]).str()));
    }
    node.children().for_each(|inner| named_paths(inner, uses));
}

/// Whether a path is more than `.` or `/`.
fn names_something(path: &str) -> bool {
    Path::new(path).components().any(|part| matches!(part, Component::Normal(_)))
}

/// Whether the path exists here. Every repo has `.`, so that proves nothing. A pattern counts up to its first wildcard.
fn is_proof(root: &Path, path: &str) -> bool {
    let plain =
        path.find(['*', '?', '[', '{']).map_or(path, |at| path[..at].rsplit_once('/').map_or("", |(head, _)| head));
    names_something(plain) && root.join(plain.trim_start_matches('/')).exists()
}

/// The host and the path, which are the same over HTTPS and over SSH.
fn normalized(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let (has_scheme, rest) = url.split_once("://").map_or((false, &*url), |(_, rest)| (true, rest));
    let (authority, path) =
        rest.split_once(if has_scheme || !rest.contains(':') { '/' } else { ':' }).unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    format!("{host}/{}", path.trim_matches('/').trim_end_matches(".git"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_an_address_is_the_same() {
        for url in ["https://u:p@Example.com/ml/a.git/", "git@example.com:ml/a.git", "ssh://git@example.com:22/ml/a"] {
            assert_eq!(super::normalized(url), "example.com/ml/a", "{url}");
        }
    }
}
