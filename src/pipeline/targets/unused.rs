//! The overlays and charts under an env's paths that nothing declares or applies.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::values_files::ValuesRelease;
use super::{Build, Loaded, Taken, TargetSpec, values_files};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::paths::absolute;
use crate::config;
use crate::deliver::output_dir;
use crate::input::discover::{Class, PathEntry};
use crate::input::kustomize::{self, InputContent, InputRole};
use crate::input::{BuildError, helm};
use crate::pipeline::coverage::{Gap, Tally};
use crate::pipeline::load::{Buildable, File, RepoReading, build_failed, not_built};

pub struct Unused<'a> {
    entries: &'a [PathEntry],
    sources: Vec<Buildable>,
    /// Other targets build these, and the repo may have further values for them.
    charts_in_use: Vec<Buildable>,
}

/// The files that are not to be read by themselves.
#[derive(Default)]
pub struct Elsewhere {
    pub built: Taken,
    /// A patch looks like a job, and is only a part of one.
    pub patches: Taken,
}

impl<'a> Unused<'a> {
    pub fn find(
        entries: &'a [PathEntry],
        reader: &mut kustomize::KustomizationReader,
        reading: RepoReading,
        taken: &Taken,
        tally: &mut Tally,
    ) -> Self {
        let read = |entry: &PathEntry| match entry.class {
            Class::Kustomization if !taken.has(&reading.files.name(&entry.path)) => {
                let kustomization = reader.read(entry.path.parent()?)?;
                let is_output = kustomization.source.text().starts_with(output_dir::MARK);
                (!is_output).then_some(Buildable::Kustomization(kustomization))
            }
            Class::Chart => {
                let mut given = reading.env.settings.chart_values.iter();
                let values = given.find(|(folder, _)| absolute(folder) == absolute(&entry.path));
                let values = values.map(|(_, files)| files.clone()).unwrap_or_default();
                let chart =
                    config::ChartSource { folder: entry.path.clone(), values, ..config::ChartSource::default() };
                let read = helm::Chart::read(&chart, reading.files);
                let read = read.map_err(|error| tally.diagnostics.push(build_failed(error))).ok()?;
                (!read.is_library()).then(|| Buildable::Chart(read.into(), chart))
            }
            _ => None,
        };
        let (charts_in_use, sources) = entries.iter().filter_map(read).partition(|it| taken.has(it.head().path()));
        Self { entries, sources, charts_in_use }
    }

    /// The resources of each Component, which cannot be built alone.
    pub fn component_files(&self) -> Taken {
        let mut files = Taken::default();
        for source in self.sources.iter().filter(|it| matches!(it, Buildable::Kustomization(it) if it.is_component())) {
            files.add(source.inputs(InputRole::Resource));
        }
        files
    }

    /// Reports what stands in the way of a delivery, and with `builds` makes a target of each of the others.
    pub fn settle(
        &self,
        reading: RepoReading,
        taken: &Taken,
        builds: bool,
        tally: &mut Tally,
    ) -> (Vec<Loaded>, Elsewhere) {
        let (env, mut elsewhere) = (reading.env, Elsewhere::default());
        let is_written = env.delivery.is_written();
        let mut unapplied = HashSet::new();
        for source in &self.sources {
            elsewhere.patches.add(source.own_patches());
            if is_written && let Some(found) = source.unapplied(|file| taken.has(file.path()), &env.settings) {
                tally.diagnostics.push(found);
                unapplied.insert(source.head().path());
            }
        }
        let mut wanted = Vec::new();
        for source in outermost(&self.sources) {
            let is_read_as_plain_files = match source {
                Buildable::Chart(chart, _) if is_written => !pass_over(chart, source, reading, builds, tally),
                // `render` reads the files of a kustomization that is not declared, and so must every command.
                Buildable::Kustomization(_) if is_written => {
                    source.inputs(InputRole::Resource).all(|file| !taken.has(file.path()))
                        || unapplied.contains(source.head().path())
                }
                _ => false,
            };
            if builds && !is_read_as_plain_files {
                wanted.push(source);
            }
        }
        if !builds {
            return (Vec::new(), elsewhere);
        }

        let charts: Vec<_> = wanted.iter().copied().chain(&self.charts_in_use).collect();
        let releases = values_files::releases(&charts, self.entries, reading, taken);
        let (mut targets, chosen): (Vec<_>, Vec<_>) = build_releases(&releases, reading).into_iter().unzip();
        // A chart that is meant for values files need not build without them, nor hold a job.
        let with_values: HashSet<_> = chosen.iter().map(|source| source.head().path()).collect();
        // One build at a time, since a single one that the cache lacks outlasts all those that it has.
        let by_default = wanted.par_iter().with_max_len(1).filter_map(|source| {
            let mut target = build(source, None, reading);
            if with_values.contains(source.head().path()) {
                target.found.clear();
                return target.spec.is_built().then_some(target);
            }
            Some(target)
        });
        targets.par_extend(by_default);
        targets.sort_by(|left, right| left.spec.name.cmp(&right.spec.name));
        if is_written {
            elsewhere.built.add(wanted.iter().map(|source| source.head()));
        } else {
            elsewhere.built.add(targets.iter().flat_map(Loaded::inputs));
        }
        (targets, elsewhere)
    }
}

/// A values file that does not build alone may be a layer, so it is tried over the first of its chart's that does.
/// Failing that, it may be for another chart. Each target comes with the chart that it was left with.
fn build_releases<'a>(releases: &'a [ValuesRelease], reading: RepoReading) -> Vec<(Loaded, &'a Buildable)> {
    let mut targets: Vec<_> = releases
        .par_iter()
        .with_max_len(1)
        .map(|it| (build(&it.likeliest, Some(&it.file), reading), &it.likeliest))
        .collect();
    let mut bases = HashMap::new();
    for (release, _) in releases.iter().zip(&targets).filter(|(_, (target, _))| target.spec.is_built()) {
        bases.entry(release.likeliest.head().path()).or_insert(&release.likeliest);
    }
    targets.par_iter_mut().zip(releases).for_each(|((target, chart), release)| {
        if target.spec.is_built() {
            return;
        }
        let attempt = |source: &Buildable| {
            let retried = build(source, Some(&release.file), reading);
            retried.spec.is_built().then_some(retried)
        };
        if let Some(base) = bases.get(release.likeliest.head().path())
            && let Some(layered) = values_files::layered(base, &release.likeliest, reading)
            && let Some(retried) = attempt(&layered)
        {
            *target = retried;
        } else if let Some((retried, other)) = release.runners_up.iter().find_map(|it| Some((attempt(it)?, it))) {
            *target = retried;
            *chart = other;
        }
    });
    targets
}

/// `values` is the file that makes this release of a chart differ from the others.
fn build(source: &Buildable, values: Option<&PathBuf>, reading: RepoReading) -> Loaded {
    let shown = values.map(|file| file.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
    let name = shown.as_ref().map_or_else(|| source.name(), |file| format!("{} with {file}", source.name()));
    let file = shown.unwrap_or_else(|| source.head().name());
    let mut target = Loaded::new(TargetSpec::of_unused(reading.env, name.clone(), file));
    target.spec.source = Some(match source {
        Buildable::Kustomization(_) => config::BuildSource::Kustomization(source.name().into()),
        Buildable::Chart(_, declared) => config::BuildSource::Chart(declared.clone()),
    });
    let settings = &reading.env.settings;
    let is_needed = reading.needs_all_builds || !source.is_irrelevant(settings);
    match is_needed.then(|| source.build(reading)) {
        Some(Ok(file)) => {
            // A chart with several kinds of job has a values file for each.
            if values.is_none() {
                target.found = source.switched_off(&file.source, reading);
            }
            target.files.push(file);
        }
        Some(Err(error)) if source.signs(settings).may_hold_workload() || values.is_some() => {
            match build_with_placeholders(source, reading) {
                Some(Ok(file)) => {
                    let gap =
                        Gap::new(format!("`{name}` is built with placeholders, since {}", error.cause), error.help);
                    target.found.push(Diagnostic { severity: Severity::Note, ..gap.of_unchecked(error.location) });
                    target.files.push(file);
                }
                // What placeholders cannot get past is what the user must mend.
                second_try => {
                    let error = second_try.and_then(Result::err).unwrap_or(error);
                    target.found.push(not_built(&name, error));
                    target.files = source.unbuilt_files();
                    target.leave_unbuilt();
                }
            }
        }
        Some(Err(_)) | None => target.files = source.unbuilt_files(),
    }
    target.builds.push(Build::of(source, name, target.spec.is_built()));
    target
}

/// A script often writes the `.env` files of an overlay, whose values are then unknown like any other placeholder's.
fn build_with_placeholders(source: &Buildable, reading: RepoReading) -> Option<Result<File, BuildError>> {
    let Buildable::Kustomization(kustomization) = source else { return None };
    // What is compared or printed must be the real thing.
    if !reading.env.uses_stand_ins() || reading.needs_all_builds {
        return None;
    }
    Some(Buildable::Kustomization(kustomization.with_placeholders()?).build(reading))
}

/// Those that no other one includes, and that can be built alone.
fn outermost(found: &[Buildable]) -> impl Iterator<Item = &Buildable> {
    let inputs = found.iter().flat_map(|source| match source {
        Buildable::Kustomization(kustomization) => &kustomization.inputs[..],
        Buildable::Chart(..) => &[],
    });
    let included: HashSet<_> = inputs
        .filter_map(|input| {
            if let InputContent::Kustomization(inner) = &input.content { Some(Arc::as_ptr(inner)) } else { None }
        })
        .collect();
    found.iter().filter(move |source| match source {
        Buildable::Kustomization(it) => !included.contains(&Arc::as_ptr(it)) && !it.is_component(),
        Buildable::Chart(..) => true,
    })
}

/// Accounts for a chart among delivered files that is not declared, and returns whether it is a real chart.
fn pass_over(chart: &helm::Chart, source: &Buildable, reading: RepoReading, is_built: bool, tally: &mut Tally) -> bool {
    // A real chart was never delivered. Plain files that a stray `Chart.yaml` has made into one may have been.
    let is_real = chart.templates().any(|template| template.text().contains("{{"));
    let holds_job = source.signs(&reading.env.settings).holds_job();
    let help = format!("declare it in muster.toml with `[[sources]]` and `chart = \"{}\"`", chart.shown_folder());
    let gap = Gap::new("this chart holds a job, and is not among the declared sources", help);
    let location = chart.manifest.clone().into();
    match (holds_job, is_real, is_built) {
        (true, false, _) => tally.diagnostics.push(gap.of_left_out(location, reading.env.delivery)),
        (true, true, false) => tally.diagnostics.push(gap.of_unchecked(location)),
        (false, _, false) => tally.skip_path(chart.shown_folder().into(), "is a chart that is not declared", false),
        (_, _, true) => {}
    }
    is_real || !holds_job
}
