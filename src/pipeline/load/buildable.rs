//! A kustomization or a chart: building it, and what can be wrong with a build.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::signs::{Signs, names_accelerators};
use super::{File, RepoReading};
use crate::base::diagnostic::{Diagnostic, Severity, rules};
use crate::base::source::{Located, Location, Source};
use crate::config::{self, Settings};
use crate::input::kustomize::{self, InputContent, InputRole, Kustomization};
use crate::input::{BuildError, discover, helm};
use crate::job::RESTART_ON_ANNOTATION;
use crate::kinds;
use crate::pipeline::Env;
use crate::pipeline::coverage::Gap;
use crate::yaml::{self, Node};

rules! {
    /// A kustomization or a chart that the settings or a flag name cannot be built.
    ///
    /// muster runs the real `kustomize` (or `kubectl kustomize`) and `helm`, with no plugins and no network. The
    /// message gives their complaint. A remote chart or base has to be fetched once, with `--fetch`.
    BUILD_FAILED = "build-failed", Invalid, Error;

    /// A job is read from its file, and a kustomization would have changed it.
    ///
    /// muster delivers only the sources that are declared, so the job would be delivered without the
    /// patches, names and images of this kustomization. Declare it under `[[sources]]`; that may restart the job.
    OVERLAY_NOT_APPLIED = "overlay-not-applied", Delivery, Error;

    /// A declared chart gives another text at each build.
    ///
    /// Functions such as `randAlphaNum`, `uuidv4` and `now` have a new result every time. Each render then differs from
    /// the last, so a sync restarts the job or is refused, although nobody edited it. Set the value in a values file.
    /// If the value is in no job, and in nothing that a job restarts on, this is a warning.
    UNREPEATABLE_BUILD = "unrepeatable-build", Delivery, Error;
}

pub enum Buildable {
    Kustomization(Arc<Kustomization>),
    Chart(Arc<helm::Chart>, config::ChartSource),
}

pub fn build_failed(BuildError { location, cause, help, .. }: BuildError) -> Diagnostic {
    let mut found = Diagnostic::new(&BUILD_FAILED, location, &cause, help);
    found.leaves_unchecked(cause);
    found
}

/// Says that the target `name` is unchecked, where its failure to build is no error.
pub fn not_built(name: &str, BuildError { location, cause, help, .. }: BuildError) -> Diagnostic {
    Gap::new(format!("`{name}` cannot be built: {cause}"), help).of_unchecked(location)
}

fn blanks(reading: RepoReading) -> helm::Blanks {
    if reading.env.uses_stand_ins() { helm::Blanks::Marked } else { helm::Blanks::Kept }
}

fn release(declared: &config::ChartSource, reading: RepoReading) -> helm::Release {
    helm::Release::declared(declared, None, reading.env.settings.namespace.as_deref())
}

/// A new snapshot may not change what `render` writes. The plugin is told the real version, as any chart under Argo CD is.
fn capabilities(env: &Env) -> helm::Capabilities {
    let is_open = env.delivery.is_written() && !env.selection.is_of_app && env.settings.kubernetes_version.is_none();
    if is_open { helm::Capabilities::default() } else { env.capabilities() }
}

/// The first of the places in `built` that is in a job, or in something that a job restarts on.
fn restarting_job<'a>(built: &Source, places: &'a [Location], settings: &Settings) -> Option<&'a Location> {
    let objects: Vec<_> = yaml::parse(built).into_iter().flatten().map(|parsed| parsed.root).collect();
    places.iter().find(|place| {
        let is_before = |object: &&Node| object.value_span() <= place.span;
        objects.iter().rfind(is_before).or(objects.first()).is_some_and(|changed| {
            let entry = format!("{}/{}", changed.kind(), changed.name());
            kinds::is_job_kind(changed.kind(), settings)
                || objects.iter().any(|job| job.annotations()[RESTART_ON_ANNOTATION].str().contains(&entry))
        })
    })
}

impl Buildable {
    pub fn name(&self) -> String {
        match self {
            Self::Kustomization(kustomization) => kustomization.shown_folder(),
            Self::Chart(chart, _) => chart.shown_folder(),
        }
    }

    /// Its `kustomization.yaml` or `Chart.yaml`.
    pub fn head(&self) -> &Arc<Source> {
        match self {
            Self::Kustomization(kustomization) => &kustomization.source,
            Self::Chart(chart, _) => &chart.manifest,
        }
    }

    pub fn files(&self) -> Vec<&Arc<Source>> {
        match self {
            Self::Kustomization(kustomization) => kustomization.sources().collect(),
            Self::Chart(chart, _) => chart.sources().collect(),
        }
    }

    pub fn signs(&self, settings: &Settings) -> Signs {
        Signs::of(self.files().into_iter().map(|source| source.text()), settings)
    }

    /// Whether it is a kustomization that gives no job and nothing that a job is built from, whatever it patches.
    /// A catalogue has hundreds of those, and each takes kustomize a while.
    pub fn is_irrelevant(&self, settings: &Settings) -> bool {
        let Self::Kustomization(kustomization) = self else { return false };
        let is_in_sight = |content: &InputContent| !matches!(content, InputContent::Chart(_) | InputContent::Remote);
        let bears_on_jobs = |text: &str| {
            names_accelerators(text, settings) || kinds::referenced().any(|resource| text.contains(resource.kind))
        };
        kustomization.all_inputs().all(|input| is_in_sight(&input.content))
            && !kustomization.sources().any(|source| bears_on_jobs(source.text()))
            && !self.signs(settings).may_give_job()
    }

    pub fn build(&self, reading: RepoReading) -> Result<File, BuildError> {
        let (source, namespace) = match self {
            Self::Kustomization(kustomization) => (kustomize::build(kustomization, reading.builder)?, None),
            Self::Chart(chart, declared) => (
                chart.build(
                    &release(declared, reading),
                    &capabilities(reading.env),
                    blanks(reading),
                    reading.builder,
                )?,
                declared.namespace.as_deref().map(Into::into),
            ),
        };
        Ok(File::built(source, namespace))
    }

    /// The files that a kustomization and all that it includes name in one role.
    pub fn inputs(&self, role: InputRole) -> impl Iterator<Item = &Arc<Source>> {
        let kustomization = if let Self::Kustomization(kustomization) = self { Some(kustomization) } else { None };
        let inputs = kustomization.into_iter().flat_map(|it| it.all_inputs());
        inputs.filter(move |input| input.role == role).filter_map(|input| input.source())
    }

    /// The patch files of a kustomization itself.
    pub fn own_patches(&self) -> impl Iterator<Item = &Arc<Source>> {
        let inputs = if let Self::Kustomization(kustomization) = self { &kustomization.inputs[..] } else { &[] };
        inputs.iter().filter(|input| input.role == InputRole::Patch).filter_map(|input| input.source())
    }

    /// What can be judged as it stands when the build fails.
    pub fn unbuilt_files(&self) -> Vec<File> {
        let mut seen = HashSet::new();
        let once = self.inputs(InputRole::Resource).filter(|source| seen.insert(source.path()));
        once.map(|source| File::built(source.clone(), None)).collect()
    }

    /// Reports each template that holds a job, and that the chart's values or its `.helmignore` left out of `built`.
    pub fn switched_off(&self, built: &Source, RepoReading { files, env, .. }: RepoReading) -> Vec<Diagnostic> {
        let Self::Chart(chart, declared) = self else { return Vec::new() };
        let settings = &env.settings;
        let on_disk = discover::manifests_in(&declared.folder.join("templates")).unwrap_or_default();
        let is_ignored =
            |path: &&PathBuf| path.strip_prefix(&declared.folder).is_ok_and(|inner| chart.file(inner).is_none());
        let ignored: Vec<_> = on_disk.iter().filter(is_ignored).filter_map(|path| files.read(path).ok()).collect();
        let jobs = chart
            .silent_templates(built)
            .chain(&ignored)
            .filter(|template| Signs::of([template.text()], settings).holds_workload());
        let report = |template: &Arc<Source>| {
            let gap = if ignored.iter().any(|own| Arc::ptr_eq(own, template)) {
                Gap::new("it holds a job, and `.helmignore` names it", "take it out of `.helmignore`")
            } else {
                let help =
                    "name values that switch it on in muster.toml, in the chart's source or under `chart-values`";
                Gap::new("it holds a job that the chart's values switch off", help)
            };
            gap.of_unchecked(template.clone().into())
        };
        jobs.map(report).collect()
    }

    /// Reports a chart that asks for the cluster's version, and gets whichever its Helm was built for.
    pub fn unversioned(&self, env: &Env) -> Option<Diagnostic> {
        const QUESTION: &str = ".Capabilities.KubeVersion";
        let (Self::Chart(chart, _), None) = (self, capabilities(env).kube_version) else { return None };
        let version = env.snapshot.as_ref()?.version?;
        let (template, at) =
            chart.templates().find_map(|template| Some((template, template.text().find(QUESTION)?)))?;
        let message = format!("this is the version that Helm was built for, and the cluster has {version}");
        let help = format!("set `kubernetes-version = \"{version}\"` in muster.toml");
        let found = Diagnostic::new(&UNREPEATABLE_BUILD, template.location(at..at + QUESTION.len()), message, help);
        Some(Diagnostic { severity: Severity::Warning, ..found })
    }

    /// Reports the first value that is different at each build. One that would restart a job goes before any other.
    pub fn unrepeatable(&self, built: &Arc<Source>, reading: RepoReading) -> Option<Diagnostic> {
        let places = match self {
            Self::Kustomization(kustomization) => kustomize::unrepeated(kustomization, built, reading.builder),
            Self::Chart(chart, declared) => {
                let (release, cluster) = (release(declared, reading), capabilities(reading.env));
                chart.unrepeated(built, &release, &cluster, blanks(reading), reading.builder)
            }
        };
        let first = places.first()?;
        let (place, severity, effect) = match restarting_job(built, &places, &reading.env.settings) {
            Some(place) => (place, Severity::Error, "would restart a job or be refused"),
            None => (first, Severity::Warning, "changes it"),
        };
        let message = format!("this is different at each build, so every sync {effect}");
        let found = Diagnostic::new(&UNREPEATABLE_BUILD, place.traced(), message, "set it in a values file");
        Some(Diagnostic { severity, ..found })
    }

    /// Reports a job that muster 0.1 would have built differently, since it let Helm guess the types of a `set` table.
    /// An upgrade must not rename a job in silence.
    pub fn retyped(&self, built: &Arc<Source>, reading: RepoReading) -> Option<Diagnostic> {
        let Self::Chart(chart, declared) = self else { return None };
        let untyped = release(declared, reading).untyped()?;
        let other = chart.build(&untyped, &capabilities(reading.env), blanks(reading), reading.builder).ok()?;
        let places = [helm::differences(built, other.text()), helm::differences(&other, built.text())];
        let in_either = [built, &other].into_iter().zip(&places);
        let place =
            in_either.filter_map(|(text, places)| restarting_job(text, places, &reading.env.settings)).next()?;
        let cause = "this job depends on whether a value of `set` keeps its type, and muster 0.1 dropped that";
        let help =
            "to keep the job as it ran, write `set` as a list of `KEY=VALUE`; to keep the type, use a values file";
        Some(build_failed(BuildError::certain(place.traced(), cause, help)))
    }

    /// Reports a kustomization that would change a job which is read from its file. `is_taken` tells the files that a
    /// declared source builds.
    pub fn unapplied(&self, is_taken: impl Fn(&Source) -> bool, settings: &Settings) -> Option<Diagnostic> {
        let Self::Kustomization(kustomization) = self else { return None };
        let change = Location::of(kustomization.first_change()?.span())?;
        let job = self
            .inputs(InputRole::Resource)
            .chain(self.own_patches())
            .find(|source| !is_taken(source) && Signs::of([source.text()], settings).holds_job())?;
        let message = format!("this is not applied: the job in {} is read as its file has it", job.name());
        let help = format!("to build it, add `[[sources]]` with `kustomize = \"{}\"` to muster.toml", self.name());
        Some(Diagnostic::new(&OVERLAY_NOT_APPLIED, change, message, help))
    }
}
