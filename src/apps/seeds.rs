//! Seeds: the files, kustomizations and charts that somebody may have applied by hand, to start a tree of apps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::addresses::Addresses;
use super::listing::{FileListing, slashed};
use super::reading::AppReader;
use super::{AppCluster, AppKind, Repo, argocd, flux, objects};
use crate::base::paths::absolute;
use crate::base::source::{Location, Source};
use crate::input::helm::{self, Blanks, Capabilities, Release};
use crate::input::kustomize::{self, InputContent, InputRole, Kustomization};
use crate::k8s::document::Document;
use crate::yaml::Node;

pub struct Seed {
    /// Its file, `kustomization.yaml` or `Chart.yaml`, on the disk.
    pub head: PathBuf,
    pub form: SeedForm,
    /// The objects of its files that bear on apps, before any build.
    pub written: Vec<Document>,
    /// Whether it lies in the folder of an app that another seed defines, and so is likely to be a child.
    pub is_inner: bool,
}

pub enum SeedForm {
    File(Arc<Source>),
    Kustomization(Arc<Kustomization>),
    Chart,
}

/// Outer seeds come first, and charts last.
pub fn gather<'a>(repo: &'a Repo<'a>, paths: &[PathBuf]) -> (Vec<Seed>, AppReader<'a>) {
    let (mut charts, mut files) = (BTreeSet::new(), BTreeMap::new());
    for path in paths {
        match helm::chart_of(path) {
            Some(chart) => drop(charts.insert(chart.join(helm::CHART_FILE))),
            None => files.extend(repo.files.read(path).ok().map(|text| (absolute(path), (written_in(&text), text)))),
        }
    }
    let addresses = Addresses::new(repo, files.values().flat_map(|(written, _)| written).map(|it| &it.root));
    let build_options = files.values().find_map(|(_, text)| argocd::build_options_in(text.text()));

    let (listing, mut reader) =
        (FileListing::of(repo.root, repo.files), kustomize::KustomizationReader::new(repo.files));
    let heads = listing.files.iter().map(|file| repo.root.join(file)).filter(|path| kustomize::is_kustomization(path));
    let all: Vec<_> = heads.filter_map(|head| Some((reader.read(head.parent()?)?, head))).collect();
    let inputs = || all.iter().flat_map(|(kustomization, _)| &kustomization.inputs);
    let mut included = HashSet::new();
    for input in inputs() {
        if let InputContent::Kustomization(inner) = &input.content {
            included.insert(Arc::as_ptr(inner));
        }
    }
    let mut seeds = Vec::new();
    for (kustomization, head) in all.iter().filter(|(it, _)| !included.contains(&Arc::as_ptr(it)) && !it.is_component())
    {
        let resources = kustomization.all_inputs().filter(|input| input.role == InputRole::Resource);
        let written: Vec<_> =
            resources.filter_map(|input| files.get(&absolute(&input.path))).flat_map(|(it, _)| it.clone()).collect();
        if !written.is_empty() {
            let form = SeedForm::Kustomization(kustomization.clone());
            seeds.push(Seed { head: absolute(head), form, written, is_inner: false });
        }
    }
    let taken: HashSet<_> = inputs().map(|input| absolute(&input.path)).collect();
    for (head, (written, text)) in files {
        // A broken file gives its kustomization no app, so it is a seed itself, and its error is reported.
        let stands_alone = !taken.contains(&head) || written.is_empty() && objects::documents(&text).is_err();
        if stands_alone && !kustomize::is_kustomization(&head) {
            seeds.push(Seed { head, form: SeedForm::File(text), written, is_inner: false });
        }
    }
    mark_inner(&mut seeds, repo.root);
    seeds.sort_by(|left, right| left.order().cmp(&right.order()));
    let chart =
        |head: PathBuf| Seed { head: absolute(&head), form: SeedForm::Chart, written: Vec::new(), is_inner: true };
    seeds.extend(charts.into_iter().map(chart));
    let listings = HashMap::from([(repo.root.into(), listing.into())]);
    (
        seeds,
        AppReader {
            repo,
            addresses,
            kustomizations: reader,
            build_options,
            charts: HashMap::new(),
            listings,
            follows_pins: false,
        },
    )
}

/// The definitions of apps, and Flux's sources, in a text.
fn written_in(text: &Arc<Source>) -> Vec<Document> {
    let bears_on_apps = |object: &Node| {
        AppKind::of(object).is_some() || object.group().starts_with("source.") && object.group().ends_with(".fluxcd.io")
    };
    let all = objects::objects(text).unwrap_or_default().into_iter();
    let documents = all.map(|root| Document { source: text.clone(), root });
    documents.flat_map(flux::unfolded).filter(|it| bears_on_apps(&it.root)).collect()
}

/// Sets [`Seed::is_inner`].
fn mark_inner(seeds: &mut [Seed], root: &Path) {
    let mut owners: HashMap<PathBuf, Vec<usize>> = HashMap::new();
    for (at, seed) in seeds.iter().enumerate() {
        let specs = seed.written.iter().flat_map(|it| [&it.root["spec"], &it.root["spec"]["template"]["spec"]]);
        let sources = specs.flat_map(|spec| [spec, &spec["source"]].into_iter().chain(spec["sources"].items()));
        for path in sources.filter_map(|source| source["path"].as_str()) {
            owners.entry(absolute(&root.join(path.trim_start_matches('/')))).or_default().push(at);
        }
    }
    for (at, seed) in seeds.iter_mut().enumerate() {
        seed.is_inner =
            seed.head.ancestors().filter_map(|folder| owners.get(folder)).flatten().any(|owner| *owner != at);
    }
}

impl Seed {
    fn order(&self) -> (bool, Option<&Path>, &Path) {
        (self.is_inner, self.head.parent(), &self.head)
    }

    pub fn folder(&self) -> &Path {
        self.head.parent().unwrap_or(&self.head)
    }

    /// The cluster that it is applied to, which is named after its folder.
    ///
    /// Flux's own folder belongs to the cluster's folder above it. The FluxInstances of several clusters may share a
    /// folder, so each goes by the one that it syncs.
    pub fn cluster(&self, repo: &Repo) -> AppCluster {
        let synced = match self.form {
            SeedForm::File(_) => self.written.iter().find_map(|it| flux::instance_path(&it.root)),
            SeedForm::Kustomization(_) | SeedForm::Chart => None,
        };
        let synced = synced.map(|path| absolute(&repo.root.join(path.trim_start_matches('/'))));
        let folder = synced.as_deref().unwrap_or(self.folder());
        let folder = if folder.ends_with("flux-system") { folder.parent().unwrap_or(folder) } else { folder };
        let inside = slashed(folder.strip_prefix(absolute(repo.root)).unwrap_or(folder));
        AppCluster::Unnamed { root: if inside.is_empty() { ".".into() } else { inside } }
    }

    /// Its objects. If it does not build, those of its files stand in, since most builds change no app.
    pub fn objects(&self, reading: &mut AppReader) -> Vec<Document> {
        let builder = reading.repo.builder;
        let texts = match &self.form {
            SeedForm::File(text) => Some(vec![text.clone()]),
            SeedForm::Kustomization(kustomization) => kustomize::unchanged_files(kustomization)
                .or_else(|| kustomize::build(kustomization, builder).ok().map(|text| vec![text])),
            SeedForm::Chart => {
                // Reports name the chart's files by the path that it is read from.
                let root = reading.repo.root;
                let inside = self.folder().strip_prefix(absolute(root)).unwrap_or(self.folder());
                let chart = reading.chart(&root.join(inside), &Location::of_path(&self.head)).ok();
                let release = Release::declared(&Default::default(), None, None);
                let built = |chart: helm::Chart| {
                    Arc::new(chart).build(&release, &Capabilities::default(), Blanks::Kept, builder).ok()
                };
                chart.and_then(built).map(|text| vec![text])
            }
        };
        texts.map_or_else(|| self.written.clone(), |texts| objects::documents_of(&texts))
    }
}
