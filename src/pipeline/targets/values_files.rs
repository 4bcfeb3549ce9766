//! Values files that each make a release of a chart: those that `each` names, and those that lie ready for `helm install -f`.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use rayon::prelude::*;

use super::Taken;
use crate::base::diagnostic::{Diagnostic, Failure, Severity};
use crate::base::paths::{absolute, relative_to};
use crate::base::source::{Location, Source};
use crate::config;
use crate::input::discover::{self, Class, PathEntry};
use crate::input::{Files, helm};
use crate::pipeline::load::{Buildable, RepoReading, requests_accelerators};
use crate::pipeline::summary::NO_JOBS;
use crate::yaml::{self, Node};

/// A chart that makes Pods, with the top-level keys of the values that it reads.
struct JobChart<'a> {
    chart: &'a helm::Chart,
    declared: &'a config::ChartSource,
    folder: PathBuf,
    keys: BTreeSet<&'a str>,
    /// If not, only values that ask for accelerators make a workload of it.
    holds_workload: bool,
}

/// A values file that no target uses, over the values of each chart that it may be meant for.
pub struct ValuesRelease {
    pub file: PathBuf,
    pub likeliest: Buildable,
    /// The charts that are as near and fit less well, the best first.
    pub runners_up: Vec<Buildable>,
}

/// Each file that no target uses and that suits one of the charts.
pub fn releases(
    sources: &[&Buildable],
    entries: &[PathEntry],
    reading: RepoReading,
    taken: &Taken,
) -> Vec<ValuesRelease> {
    const MOST_CHARTS: usize = 3;
    let readers: Vec<_> = sources.iter().filter_map(|source| JobChart::of(source, reading)).collect();
    if readers.is_empty() {
        return Vec::new();
    }
    let mut by_key = HashMap::<&str, Vec<&JobChart>>::new();
    for reader in &readers {
        reader.keys.iter().for_each(|key| by_key.entry(key).or_default().push(reader));
    }
    let in_use: HashSet<_> = sources.iter().flat_map(|source| source.files()).map(|it| absolute(it.path())).collect();
    let release = |entry: &PathEntry| {
        let name = reading.files.name(&entry.path);
        let is_yaml = name.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
        let is_hidden = name.iter().any(|part| part != ".." && part.as_encoded_bytes().starts_with(b"."));
        let is_free = !taken.has(&name) && !in_use.contains(&absolute(&name));
        if !matches!(entry.class, Class::Manifest | Class::InChartFolder) || !is_yaml || is_hidden || !is_free {
            return None;
        }
        let source = reading.files.read(&entry.path).ok()?;
        let values = values_in(&source)?;
        let has_request = requests_accelerators(source.text(), &reading.env.settings);
        let (path, is_in_chart) = (absolute(&entry.path), matches!(entry.class, Class::InChartFolder));
        // A file may keep one key that is out of use, so the chart reads its first or its second.
        let candidates = values.entries().iter().take(2).filter_map(|(key, _)| by_key.get(key.as_str())).flatten();
        let suited = candidates
            .filter(|reader| (reader.holds_workload || has_request) && reader.takes(&values, &path, is_in_chart));
        let nearness = |reader: &JobChart| path.iter().zip(&reader.folder).take_while(|(its, own)| its == own).count();
        // Of two charts that are as near, the file is for the one that it leaves the least unsaid about.
        let fit = |reader: &JobChart| {
            let is_set = |key: &&&str| values[**key].exists();
            let set = reader.keys.iter().filter(is_set).count();
            (nearness(reader), set, Reverse(reader.keys.len() - set))
        };
        let mut ranked: Vec<&JobChart> = suited.copied().collect();
        ranked.sort_by_cached_key(|reader| (fit(reader), reader.folder.clone()));
        ranked.dedup_by(|left, right| left.folder == right.folder);
        let nearest = nearness(ranked.last()?);
        ranked.retain(|reader| nearness(reader) == nearest);
        let mut charts = ranked.iter().rev().take(MOST_CHARTS).filter_map(|reader| {
            let mut declared = reader.declared.clone();
            declared.values.push(entry.path.clone());
            let chart = reader.chart.with_values_files(&declared.values, reading.files).ok()?;
            Some(Buildable::Chart(chart.into(), declared))
        });
        let likeliest = charts.next()?;
        let runners_up = charts.collect();
        Some(ValuesRelease { file: name, likeliest, runners_up })
    };
    entries.par_iter().filter_map(release).collect()
}

/// The release `base` with the last values file of `top` over it.
pub fn layered(base: &Buildable, top: &Buildable, reading: RepoReading) -> Option<Buildable> {
    let (Buildable::Chart(chart, base), Buildable::Chart(_, top)) = (base, top) else { return None };
    let mut declared = base.clone();
    declared.values.push(top.values.last()?.clone());
    Some(Buildable::Chart(chart.with_values_files(&declared.values, reading.files).ok()?.into(), declared))
}

/// The releases of a declared chart: itself, or with `each` one for every file that matches, named after it.
pub fn each(
    chart: &config::ChartSource,
    RepoReading { files, env, .. }: RepoReading,
) -> Result<Vec<config::ChartSource>, Failure> {
    let Some(pattern) = chart.each.as_deref().map(|pattern| pattern.trim_start_matches("./")) else {
        return Ok(vec![chart.clone()]);
    };
    let glob = GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| {
        Failure::new(format!("`each` in muster.toml has a bad pattern: {error}"), "write it like `experiments/*.yaml`")
    })?;
    let (glob, root) = (glob.compile_matcher(), env.settings.root());
    let folder = root.join(chart.folder_of_each().unwrap_or_default());
    // A slip in the folder's name must not pass for the removal of every release.
    if !folder.is_dir() && !matches!(files, Files::Commit(_)) {
        let message = format!("`each` in muster.toml names {}, which is no folder", files.name(&folder).display());
        return Err(Failure::new(message, "correct it, or keep the empty folder in Git with a `.gitkeep`"));
    }
    let mut paths = discover::manifests_in(&folder).unwrap_or_default();
    paths.extend(files.only_in_memory(&folder));
    let release = |path: PathBuf| {
        let mut release = config::ChartSource {
            release: Some(path.file_stem()?.to_string_lossy().into()),
            each: None,
            ..chart.clone()
        };
        release.values.insert(chart.own_values, path);
        Some(release)
    };
    Ok(paths.into_iter().filter(|path| glob.is_match(relative_to(root, path))).filter_map(release).collect())
}

/// Warns of an `each` that has made no release. A folder with nothing in it is fine, since its last release may have gone.
pub fn unmatched(chart: &config::ChartSource, RepoReading { files, env, .. }: RepoReading) -> Option<Diagnostic> {
    let (pattern, folder) = (chart.each.as_deref()?, env.settings.root().join(chart.folder_of_each()?));
    fs::read_dir(&folder).ok()?.flatten().find(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))?;
    let message = format!("`each = \"{pattern}\"` in muster.toml matches no values file, so its chart has no release");
    let help = "correct the pattern; it takes only files whose names end in .yaml, .yml or .json";
    let found = Diagnostic::new(&NO_JOBS, Location::of_path(files.name(&folder)), message, help);
    Some(Diagnostic { severity: Severity::Warning, ..found })
}

/// `None` for a file that holds objects, or anything but one map.
fn values_in(source: &Source) -> Option<Node> {
    if source.text().lines().any(|line| line.starts_with("apiVersion:")) {
        return None;
    }
    let [document] = <[_; 1]>::try_from(yaml::parse(source).ok()?).ok()?;
    (document.root.is_map() && !document.root["apiVersion"].exists()).then_some(document.root)
}

impl<'a> JobChart<'a> {
    fn of(source: &'a Buildable, reading: RepoReading) -> Option<Self> {
        let Buildable::Chart(chart, declared) = source else { return None };
        let keys = || chart.used_values().into_iter().filter_map(|path| path.split('.').next()).collect();
        let signs = source.signs(&reading.env.settings);
        let holds_workload = signs.holds_workload();
        signs.holds_pods().then(|| Self {
            chart,
            declared,
            folder: absolute(&declared.folder),
            keys: keys(),
            holds_workload,
        })
    }

    /// Whether the chart reads nearly all of the file's keys. Far from the chart, a single key may match by chance.
    fn takes(&self, values: &Node, path: &Path, is_in_chart: bool) -> bool {
        let read = values.entries().iter().filter(|(key, _)| self.keys.contains(key.as_str())).count();
        let unread = values.entries().len() - read;
        let is_inside = path.starts_with(&self.folder);
        let is_named_so = path.iter().rev().take(2).any(|part| part.to_string_lossy().contains("values"));
        (unread * 4 <= read || unread == 1 && read > 1) && (is_inside || !is_in_chart && (read > 1 || is_named_so))
    }
}
