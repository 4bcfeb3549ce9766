//! Which files a run reads: what the command line names, and the settings that choose files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::diagnostic::Failure;
use crate::config::Settings;

/// What the command line says about the files to read.
#[derive(Clone, Default)]
pub struct Selection {
    /// With none, the configured paths or else the root of the settings are read.
    pub named: Vec<PathBuf>,
    /// Whether the sources came from flags, and so are only a part of the repo.
    pub has_source_flags: bool,
    /// Whether an Argo CD app has made the selection, through the plugin.
    pub is_of_app: bool,
    /// Whether it may hold no job, as a configured folder may once the last job is removed.
    pub allows_empty: bool,
    /// What to call standard input.
    pub stdin_name: Option<PathBuf>,
    /// The files of `--values`.
    pub values: Vec<PathBuf>,
    /// The output folders and snapshots of every env, with no link in their paths.
    pub outputs: Arc<HashSet<PathBuf>>,
}

fn real(path: &PathBuf) -> Option<PathBuf> {
    fs::canonicalize(path).ok()
}

impl Selection {
    /// The paths that were named, else the configured ones, else the root of a repo that declares no source.
    pub fn roots(&self, settings: &Settings) -> Vec<PathBuf> {
        match [&self.named, &settings.paths].into_iter().find(|paths| !paths.is_empty()) {
            Some(paths) => paths.clone(),
            None if settings.sources.is_empty() => vec![settings.root().into()],
            None => Vec::new(),
        }
    }

    /// Whether the paths to read are just the configured ones, named or not.
    pub fn is_configured(&self, settings: &Settings) -> bool {
        let is_listed = |path| real(path).is_some() && settings.paths.iter().any(|listed| real(listed) == real(path));
        settings.names_its_input() && self.named.iter().all(is_listed)
    }

    /// Whether it takes in everything that a run with no path would read.
    pub fn covers_all(&self, settings: &Settings) -> bool {
        let named: Vec<_> = self.named.iter().filter_map(real).collect();
        let is_covered = |usual: &PathBuf| named.iter().any(|path| usual.starts_with(path));
        !self.has_source_flags && (self.named.is_empty() || usual_input(settings).iter().all(is_covered))
    }

    /// Whether it takes in anything that a run with no path would read.
    pub fn covers_some(&self, settings: &Settings) -> bool {
        let named: Vec<_> = self.named.iter().filter_map(real).collect();
        let meets = |usual: &PathBuf| named.iter().any(|path| usual.starts_with(path) || path.starts_with(usual));
        !self.has_source_flags && (self.named.is_empty() || usual_input(settings).iter().any(meets))
    }
}

fn usual_input(settings: &Settings) -> Vec<PathBuf> {
    let sources = settings.sources.iter().map(|source| source.folder().into());
    Selection::default().roots(settings).into_iter().chain(sources).filter_map(|path| real(&path)).collect()
}

/// The settings that choose files. Its methods take absolute paths.
pub struct Filter {
    excluded: Gitignore,
    included: Gitignore,
    outputs: Arc<HashSet<PathBuf>>,
    /// The other paths that are never input: values files, CRDs and policies.
    barred: Vec<PathBuf>,
}

impl Filter {
    pub fn new(selection: &Selection, settings: &Settings) -> Result<Self, Failure> {
        let root = fs::canonicalize(settings.root()).unwrap_or_default();
        let compile = |setting: &str, patterns: &[String]| {
            let mut builder = GitignoreBuilder::new(&root);
            let added = patterns.iter().try_for_each(|pattern| builder.add_line(None, pattern).map(drop));
            added.and_then(|()| builder.build()).map_err(|error| {
                Failure::new(
                    format!("`{setting}` in muster.toml has a bad pattern: {error}"),
                    "write it as in .gitignore",
                )
            })
        };
        let barred = selection
            .values
            .iter()
            .chain(&settings.crds)
            .chain(&settings.policies)
            .chain(&settings.out)
            .chain(&settings.snapshot);
        Ok(Self {
            excluded: compile("exclude", &settings.exclude)?,
            included: compile("include", &settings.include)?,
            outputs: selection.outputs.clone(),
            barred: barred.filter_map(real).collect(),
        })
    }

    pub fn includes(&self, path: &Path) -> bool {
        has_manifest_extension(path) || matches(&self.included, path, false)
    }

    pub fn excludes(&self, path: &Path, is_folder: bool) -> bool {
        matches(&self.excluded, path, is_folder)
    }

    /// Whether `exclude` has a `!` pattern, which may take back a file inside a folder that is left out.
    pub fn has_exceptions(&self) -> bool {
        self.excluded.num_whitelists() > 0
    }

    /// Whether it is a snapshot, a CRD, a policy, a values file or an output folder, or lies in a folder of those.
    pub fn is_never_input(&self, path: &Path) -> bool {
        (!self.outputs.is_empty() || !self.barred.is_empty()) && path.ancestors().any(|it| self.bars_by_name(it))
    }

    /// Whether a flag or a setting names this very path as something other than input.
    pub fn bars_by_name(&self, path: &Path) -> bool {
        self.outputs.contains(path) || self.barred.iter().any(|barred| barred == path)
    }
}

fn matches(patterns: &Gitignore, path: &Path, is_folder: bool) -> bool {
    !patterns.is_empty()
        && path.starts_with(patterns.path())
        && patterns.matched_path_or_any_parents(path, is_folder).is_ignore()
}

pub(super) fn has_manifest_extension(path: &Path) -> bool {
    const EXTENSIONS: [&str; 5] = [".yaml", ".yml", ".json", ".yaml.j2", ".yml.j2"];
    let name = path.as_os_str().as_encoded_bytes();
    EXTENSIONS
        .iter()
        .any(|end| name.len() >= end.len() && name[name.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes()))
}

/// Whether a file's name suggests YAML or JSON, even with a slip or another ending, as in `job.yaml-template`.
pub fn is_named_like_a_manifest(path: &Path) -> bool {
    const ENDINGS: [&str; 9] = ["tpl", "tmpl", "template", "j2", "jinja", "jinja2", "in", "envsubst", "txt"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let Some((_, ending)) = name.rsplit_once('.') else { return true };
    let is_slip = |meant: &str| ending.len() > 2 && strsim::osa_distance(ending, meant) <= 1;
    [".yaml", ".yml"].iter().any(|part| name.contains(part)) && !matches!(ending, "md" | "swp")
        || ENDINGS.contains(&ending)
        || ["yaml", "json"].into_iter().any(is_slip) && ending != "jsonl"
}
