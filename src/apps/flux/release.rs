//! A HelmRelease: its chart, its values and its post-renderers.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::artifact::Artifact;
use super::{FluxScope, set_common_metadata, values};
use crate::apps::marks::is_helm_hook;
use crate::apps::merge::{GivenValues, PackagedChart, PackagedFiles};
use crate::apps::objects::{self, HELM_HOOK, listed, runs_with_release};
use crate::apps::reading::AppReader;
use crate::apps::{App, AppBuild, ChartPart, RecipePart, Repo, Revision};
use crate::base::paths::without_dots;
use crate::input::helm::{CHART_FILE, Capabilities, Chart, Release};
use crate::input::kustomize::{self, Kustomization};
use crate::input::template::lay_over;
use crate::input::{BuildError, RemoteSource, hex};
use crate::yaml::{Node, map};

pub fn read(scope: &FluxScope, app: &mut App, reading: &mut AppReader) -> Result<(), BuildError> {
    let (root, spec) = (scope.root, &scope.root["spec"]);
    (app.prunes, app.deletes_with_app) = (true, true);
    app.namespace =
        spec["targetNamespace"].or(&root["metadata"]["namespace"]).non_empty().map(|name| name.str().into());
    let mut release = Release {
        name: release_name(root),
        namespace: app.namespace.as_deref().map(Into::into),
        assignments: Vec::new(),
        keeps_tests: true,
        skips_crds: spec["install"]["crds"].str() == "Skip" || spec["install"]["skipCRDs"].is_true(),
        skips_schema: ["install", "upgrade"].iter().any(|&action| spec[action]["disableSchemaValidation"].is_true()),
    };
    let values = values::read(scope, app);
    let chart = chart(scope, app, reading)?;
    let values = values.inspect_err(|_| app.reads.extend(chart.files().cloned()))?;
    if let Some(packaged) = &mut app.recipe.packaged {
        // A value may be a template too.
        let texts = chart.sources().chain(&values.files).map(|file| file.text());
        let mut texts = texts.chain(values.assignments.iter().map(|it| it.text.as_str()));
        packaged.files.has_data = texts.any(|text| text.contains(".Files") || text.contains("\"Files\""));
    }
    app.recipe.values = GivenValues {
        files: values.files.clone(),
        assignments: values.assignments.iter().map(|it| (it.typing, it.text.clone())).collect(),
    };
    release.assignments = values.assignments;
    let namespace = |field: &str| spec[field].non_empty().map_or(root.namespace_or_default(), Node::str).to_owned();
    app.release = Some(format!(
        "release {}/{} of the chart {}, stored in {}",
        namespace("targetNamespace"),
        release.name,
        manifest_of(&chart)["name"].str(),
        namespace("storageNamespace"),
    ));
    app.add(RecipePart::Chart(ChartPart {
        chart: chart.with_values(values.files).into(),
        release,
        capabilities: Capabilities::default(),
    }));
    Ok(())
}

fn manifest_of(chart: &Chart) -> Node {
    chart.file(Path::new(CHART_FILE)).and_then(|text| objects::documents(text).ok()?.pop()).unwrap_or_default()
}

fn release_name(root: &Node) -> String {
    const LONGEST: usize = 53;
    let name = match (root["spec"]["releaseName"].str(), root["spec"]["targetNamespace"].str()) {
        ("", "") => root.name().into(),
        ("", namespace) => format!("{namespace}-{}", root.name()),
        (name, _) => name.into(),
    };
    if name.len() <= LONGEST {
        return name;
    }
    format!("{}-{}", &name[..name.floor_char_boundary(LONGEST - 13)], hex(&Sha256::digest(&name)[..6]))
}

fn chart(scope: &FluxScope, app: &mut App, reading: &mut AppReader) -> Result<Chart, BuildError> {
    let spec = &scope.root["spec"];
    let find = |reference: &Node, app: &App| scope.find(reference).ok_or_else(|| scope.undefined(reference, app));
    let template = match spec["chartRef"].non_empty() {
        None => &spec["chart"]["spec"],
        Some(reference) if reference.kind() == "HelmChart" => {
            let found = find(reference, app)?;
            app.recipe.kept.push([found.source.clone()].into());
            &found.root["spec"]
        }
        Some(reference) if reference.kind() == "ExternalArtifact" => {
            &map! { "chart" => Node::from(".").located(&reference["name"]), "sourceRef" => reference, "reconcileStrategy" => "Revision" }
        }
        Some(reference) => {
            let source = &find(reference, app)?.root["spec"];
            let address = address_of(source);
            let (repository, name) = address.rsplit_once('/').unwrap_or_default();
            let version = source["ref"]["digest"].or(&source["ref"]["semver"]).or(&source["ref"]["tag"]);
            let version = version.scalar_text().filter(|tag| tag != "latest").unwrap_or_default().into();
            let remote = RemoteSource::Chart { repository: repository.into(), name: name.into(), version };
            return reading.remote_chart(&remote, &app.place(&reference["name"]));
        }
    };
    let (name, reference, named_at) = (template["chart"].str(), &template["sourceRef"], app.place(&template["chart"]));
    let mut is_partial = false;
    let (chart, artifact) = if reference.kind() == "HelmRepository" {
        let repository = address_of(&find(reference, app)?.root["spec"]);
        let version = template["version"].scalar_text().unwrap_or_default().into();
        (reading.remote_chart(&RemoteSource::Chart { repository, name: name.into(), version }, &named_at)?, None)
    } else {
        let artifact = Artifact::of(scope, reference, name, app, reading)?;
        let folder = artifact.checkout.source(&artifact.path, &named_at, app)?;
        let mut chart = reading.chart(&folder, &named_at)?;
        if folder.is_dir() {
            let reads = |_: &BuildError| app.reads.extend(chart.files().cloned());
            artifact.require(&folder.join(CHART_FILE), || named_at.clone()).inspect_err(reads)?;
            let count = |chart: &Chart| chart.files().filter(|file| !file.path().ends_with("README.md")).count();
            let whole = count(&chart);
            chart = chart.with_only(|inner| !folder.join(inner).exists() || artifact.has(&folder.join(inner)));
            is_partial = count(&chart) < whole;
        }
        (chart, Some(artifact))
    };
    let own = chart.files().map(|file| file.path().into()).collect();
    let mut files = PackagedFiles { own, values: Vec::new(), has_data: true, is_partial };
    let chart = with_values_files(chart, template, artifact.as_ref(), app, reading)?;
    let Some(Artifact { checkout, .. }) = artifact else { return Ok(chart) };
    if !checkout.is_here || template["reconcileStrategy"].str() == "Revision" {
        app.recipe.has_commit_in_version =
            checkout.is_here && reference.kind() == "GitRepository" && !matches!(app.revision, Revision::Pinned(_));
        return Ok(chart);
    }
    for entry in template["valuesFiles"].items() {
        files.values.push(reading.repo.files.name(&checkout.path(&checkout.root, entry.str(), &named_at)?));
    }
    let mut chart_spec = template.clone();
    chart_spec.set_default("interval", &spec["interval"]);
    let holder = spec["chartRef"].non_empty().and_then(|it| scope.find(it)).map_or(scope.root, |found| &found.root);
    Ok(as_packaged(chart, files, chart_spec, scope.store.owners_of(scope.host, holder), app, reading))
}

/// Flux takes up an edit to a chart's files only with a new version, another HelmChart, or a new `spec` of that. Until
/// then it upgrades the release, as for new values, with the chart that it has. A HelmChart that gets other `owners`
/// may be pruned and made again, and so counts as another.
fn as_packaged(
    chart: Chart,
    files: PackagedFiles,
    spec: Node,
    owners: Node,
    app: &mut App,
    reading: &AppReader,
) -> Chart {
    let manifest = manifest_of(&chart);
    app.chart_version = chart.version();
    let identity = map! {
        "chartRef" => &app.definition.root["spec"]["chartRef"],
        "owners" => owners,
        "spec" => spec,
        "name" => &manifest["name"],
        "version" => &manifest["version"],
    };
    let packaged = PackagedChart { chart: chart.clone(), files, identity };
    let stale = reading.repo.base_apps.stale_chart(app, &packaged);
    app.recipe.packaged = Some(packaged);
    let Some(stale) = stale else { return chart };
    let version = app.chart_version.as_deref().unwrap_or_default();
    app.merge_caveat =
        Some(format!("stays at the version {version} of its chart, so the edits to the chart are not applied"));
    app.reads.extend(chart.files().cloned());
    app.is_held_back = true;
    stale
}

/// The `valuesFiles` of a HelmChart's `spec` take the place of the chart's own values.
fn with_values_files(
    chart: Chart,
    template: &Node,
    artifact: Option<&Artifact>,
    app: &mut App,
    reading: &AppReader,
) -> Result<Chart, BuildError> {
    let (mut defaults, may_lack) = (Node::NULL, template["ignoreMissingValuesFiles"].is_true());
    for entry in template["valuesFiles"].items() {
        let named_at = app.place(entry);
        let text = match artifact {
            Some(artifact @ Artifact { checkout, .. }) => {
                match checkout.path(&checkout.root, entry.str(), &named_at)? {
                    path if path.exists() && artifact.has(&path) => Some(reading.file(&path, checkout, &named_at)?),
                    _ => None,
                }
            }
            None => chart.file(&without_dots(entry.str().as_ref())).cloned(),
        };
        if text.is_none() && !may_lack {
            app.reads.extend(chart.files().cloned());
            let help = "name it from the root of its source, which for a Git repo is not the chart's folder";
            return Err(BuildError::certain(named_at, "there is no such values file", help));
        }
        for text in text.iter() {
            app.reads.push(text.clone());
            objects::documents(text)?.first().into_iter().for_each(|values| lay_over(&mut defaults, values));
        }
    }
    if defaults.is_empty() {
        return Ok(chart);
    }
    Ok(chart.with_defaults(objects::as_text(&defaults, app.place(&template["valuesFiles"]))))
}

/// The address of a HelmRepository or an OCIRepository. `insecure` says that a registry speaks plain HTTP.
fn address_of(source: &Node) -> String {
    match source["url"].str().strip_prefix("oci://") {
        Some(rest) if source["insecure"].is_true() => format!("{}{rest}", RemoteSource::PLAIN_OCI),
        _ => source["url"].str().into(),
    }
}

pub fn finish(app: &App, built: &mut AppBuild, repo: &Repo) -> Result<(), BuildError> {
    let spec = &app.definition.root["spec"];
    let runs_hooks = !["install", "upgrade"].iter().all(|&action| spec[action]["disableHooks"].is_true());
    let is_applied =
        |object: &Node| !is_helm_hook(object) || runs_hooks && runs_with_release(&listed(object, HELM_HOOK));
    let spares_hooks = spec["postRenderStrategy"].str() == "nohooks";
    for printed in std::mem::take(&mut built.texts) {
        let before = objects::objects(&printed)?;
        let applied = before.iter().filter(|object| is_applied(object)).cloned();
        let (spared, rendered): (Vec<_>, Vec<_>) = applied.partition(|object| spares_hooks && is_helm_hook(object));
        built.texts.extend(objects::rewritten(&printed, &before, spared));
        let Some(mut text) = objects::rewritten(&printed, &before, rendered) else { continue };
        for renderer in spec["postRenderers"].items().iter().filter_map(|it| it["kustomize"].non_empty()) {
            let root = map! { "patches" => &renderer["patches"], "images" => &renderer["images"] };
            let kustomization = Kustomization::over(text, app.definition.source.clone(), root);
            text = kustomize::build(&kustomization.into(), repo.builder)
                .map_err(|error| BuildError { help: "correct `postRenderers`".into(), ..error })?;
        }
        let before = objects::objects(&text)?;
        let mut after = before.clone();
        after.iter_mut().for_each(|object| set_common_metadata(object, spec));
        built.texts.extend(objects::rewritten(&text, &before, after));
    }
    Ok(())
}
