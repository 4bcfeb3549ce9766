//! An env's own input: its declared sources and the plain files under its paths, with an account of every file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::plugin::releases::AppReleases;
use super::unused::Unused;
use super::{Build, Loaded, Taken, TargetSpec, runtimes, values_files};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::base::paths::absolute;
use crate::base::source::Source;
use crate::config::{self, BuildSource};
use crate::input::discover::{Class, PathEntry};
use crate::input::{helm, kustomize};
use crate::pipeline::coverage::{Gap, Tally};
use crate::pipeline::load::{self, Buildable, RepoReading, Signs, build_failed};

/// Returns the env's own target, which is there even if it is empty, and then those that nobody applies.
/// Other targets have the `taken` files. With no `builds_unused`, what nobody applies is only accounted for.
pub fn load(
    entries: &[PathEntry],
    reading: RepoReading,
    mut taken: Taken,
    releases: &AppReleases,
    builds_unused: bool,
) -> Result<(Vec<Loaded>, Tally), Failure> {
    let RepoReading { files, env, .. } = reading;
    let (mut own, mut tally) = (Loaded::new(TargetSpec::of_env(env)), Tally::default());
    let mut reader = kustomize::KustomizationReader::new(files);
    let mut declared = declared(&mut reader, releases, reading, &mut own)?;
    declared.retain(|source| !taken.has(source.head().path()));
    build(&declared, reading, &mut own);
    own.found.extend(jobs_as_data(&declared, entries, reading));
    taken.add(declared.iter().flat_map(Buildable::files));

    let unused = Unused::find(entries, &mut reader, reading, &taken, &mut tally);
    let (mut targets, elsewhere) = unused.settle(reading, &taken, builds_unused, &mut tally);
    let mut plain = Vec::new();
    for entry in entries {
        let name = files.name(&entry.path);
        // A file that the user named is judged as it stands, unless something really applies it.
        let is_judged_alone = entry.is_named && !matches!(entry.class, Class::Kustomization);
        if taken.has(&name) {
            continue;
        } else if elsewhere.patches.has(&name) && !is_judged_alone {
            tally.skip_path(name, "is a patch", false);
        } else if !elsewhere.built.has(&name) || is_judged_alone {
            plain.push(entry);
        }
    }
    let plain = load::read_all(&plain, reading, &mut tally);
    // What muster delivers as a plain file has to be whole as it stands.
    if !env.delivery.is_written() {
        own.component_files = unused.component_files().into();
    }
    if env.settings.each_file && !env.delivery.is_written() {
        targets.extend(plain.into_iter().map(|file| {
            let spec = TargetSpec::of_unused(env, file.source.name(), file.source.name());
            Loaded { files: vec![file], component_files: own.component_files.clone(), ..Loaded::new(spec) }
        }));
    } else {
        own.files.extend(plain);
    }
    own.spec.unread_runtimes = runtimes::unread(&own, reading);
    targets.insert(0, own);
    Ok((targets, tally))
}

/// The declared sources. With paths on the command line, only those that read something under them.
fn declared(
    reader: &mut kustomize::KustomizationReader,
    releases: &AppReleases,
    reading: RepoReading,
    own: &mut Loaded,
) -> Result<Vec<Buildable>, Failure> {
    let RepoReading { files, env, .. } = reading;
    let (mut sources, mut charts) = (Vec::new(), HashMap::new());
    for source in &env.settings.sources {
        let missing = |what: &str| {
            let message = format!("there is no {what} in {}", files.name(source.folder()).display());
            Failure::new(message, "correct the flag, or `[[sources]]` in muster.toml")
        };
        match source {
            BuildSource::Kustomization(folder) => {
                sources.push(Buildable::Kustomization(reader.read(folder).ok_or_else(|| missing("kustomization"))?));
            }
            BuildSource::Chart(chart) if !chart.folder.join(helm::CHART_FILE).exists() => {
                return Err(missing(helm::CHART_FILE));
            }
            BuildSource::Chart(chart) => {
                let of_chart = releases.of(chart, files).map_or_else(|| values_files::each(chart, reading), Ok)?;
                if of_chart.is_empty() {
                    own.found.extend(values_files::unmatched(chart, reading));
                }
                for release in of_chart {
                    let bare = config::ChartSource { folder: release.folder.clone(), ..config::ChartSource::default() };
                    let shared =
                        charts.entry(release.folder.clone()).or_insert_with(|| helm::Chart::read(&bare, files));
                    match shared.clone().and_then(|shared| shared.with_values_files(&release.values, files)) {
                        Ok(read) => sources.push(Buildable::Chart(read.into(), release)),
                        Err(error) => own.fail(build_failed(error)),
                    }
                }
            }
        }
    }
    if !env.selection.named.is_empty() && !env.selection.has_source_flags {
        let named: Vec<_> = env.selection.named.iter().map(|path| absolute(&files.name(path))).collect();
        let is_named = |file: &&Arc<Source>| named.iter().any(|path| absolute(file.path()).starts_with(path));
        sources.retain(|source| source.files().iter().any(is_named));
    }
    Ok(sources)
}

fn build(declared: &[Buildable], reading: RepoReading, own: &mut Loaded) {
    let build_one = |source: &Buildable| {
        let file = source.build(reading)?;
        let mut found = source.switched_off(&file.source, reading);
        let retyped = || if reading.env.settings.is_version_1() { source.retyped(&file.source, reading) } else { None };
        found.extend(source.unrepeatable(&file.source, reading).or_else(retyped));
        found.extend(source.unversioned(reading.env));
        Ok((file, found))
    };
    let results: Vec<_> = declared.par_iter().with_max_len(1).map(build_one).collect();
    for (source, result) in declared.iter().zip(results) {
        own.builds.push(Build::of(source, source.name(), result.is_ok()));
        match result {
            Ok((file, found)) => {
                own.files.push(file);
                own.found.extend(found);
            }
            Err(error) => own.fail(build_failed(error)),
        }
    }
}

/// Reports each job under the paths that a kustomization takes only as a generator's data, so that it is not delivered.
fn jobs_as_data(
    declared: &[Buildable],
    entries: &[PathEntry],
    RepoReading { files, env, .. }: RepoReading,
) -> Vec<Diagnostic> {
    let mut data = HashMap::<PathBuf, &Arc<Source>>::new();
    for source in declared.iter().flat_map(|source| source.inputs(kustomize::InputRole::Other)) {
        data.insert(absolute(source.path()), source);
    }
    if data.is_empty() || !env.delivery.is_written() {
        return Vec::new();
    }
    for source in declared.iter().flat_map(|source| source.inputs(kustomize::InputRole::Resource)) {
        data.remove(&absolute(source.path()));
    }
    let manifests = entries.iter().filter(|entry| matches!(entry.class, Class::Manifest));
    let walked = manifests.filter_map(|entry| data.get(&absolute(&files.name(&entry.path))));
    let report = |source: &&Arc<Source>| {
        let gap = Gap::new("it holds a job, which a kustomization takes only as data", "list it under `resources` too");
        gap.of_unchecked(Arc::clone(source).into())
    };
    walked.filter(|source| Signs::of([source.text()], &env.settings).holds_job()).map(report).collect()
}
