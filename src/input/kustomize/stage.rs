//! The files that kustomize is given. What is remote comes from the cache, so kustomize has no address to open.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::graph::{InputContent, InputRole, Kustomization, KustomizeInput};
use super::reader::{KustomizationReader, chart_folder};
use super::{FILE_NAMES, remote};
use crate::base::paths::{absolute, relative_to, without_dots};
use crate::base::source::Location;
use crate::input::helm::Package;
use crate::input::run::{BuildTool, HERE, ToolRun, stays_inside};
use crate::input::{BuildError, Builder, Files, RemoteSource};
use crate::yaml::{self, Node};

/// The run of kustomize for one kustomization.
pub struct Staged {
    pub run: ToolRun,
    /// The folder of the work tree that the run's stands for.
    folder: PathBuf,
}

struct Stage<'a> {
    /// Until the end, its files have their whole paths.
    run: ToolRun,
    /// The highest folder that any path leads through. From there, the run is the same wherever the repo is checked out.
    folder: PathBuf,
    builder: &'a Builder,
    done: HashSet<PathBuf>,
    /// The kustomizations that differ from their files. A generator that reads one must not bring its addresses back.
    rewritten: HashSet<PathBuf>,
}

impl Staged {
    pub fn of(kustomization: &Kustomization, builder: &Builder) -> Result<Self, BuildError> {
        let (place, run) = (place_of(kustomization), ToolRun::new(BuildTool::Kustomize));
        let mut stage = Stage { run, folder: place.clone(), builder, done: HashSet::new(), rewritten: HashSet::new() };
        stage.add(kustomization, &place, 0)?;
        let Stage { run: ToolRun { tool, files, .. }, folder, .. } = stage;
        let inside = |path: &Path| path.strip_prefix(&folder).unwrap_or(path).to_owned();
        // muster has already kept every file inside the repo, which is Flux's rule.
        let arguments =
            vec!["--load-restrictor=LoadRestrictionsNone".into(), format!("{HERE}{}", inside(&place).display())];
        let files = files.into_iter().map(|(path, bytes)| (inside(&path), bytes)).collect();
        Ok(Self { run: ToolRun { tool, arguments, files }, folder })
    }

    /// The complaint as kustomize would have made it of the files in the work tree.
    pub fn with_real_paths(&self, complaint: &str) -> String {
        complaint.replace(HERE, format!("/{}", self.folder.display()).trim_end_matches('/'))
    }
}

/// Where the work tree has it, which is what kustomize's complaints should name.
pub fn place_of(kustomization: &Kustomization) -> PathBuf {
    absolute(&kustomization.shown).components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

impl Stage<'_> {
    /// `hops` counts the remote repos on the way here.
    fn add(&mut self, kustomization: &Kustomization, place: &Path, hops: usize) -> Result<(), BuildError> {
        if !self.done.insert(place.into()) {
            return Ok(());
        }
        let mut edited = kustomization.is_edited.then(|| kustomization.root.clone());
        for input in &kustomization.inputs {
            let way = way_past_links(kustomization, input);
            if let Some(way) = &way {
                replace(edited.get_or_insert_with(|| kustomization.root.clone()), &input.entry, way);
            }
            let written = way.as_deref().map_or(input.written(), Path::new);
            let inner = without_dots(&place.join(written));
            self.widen_folder(place, written);
            match &input.content {
                InputContent::Kustomization(included) => self.add(included, &inner, hops)?,
                InputContent::File(_) if self.rewritten.contains(&inner) => {}
                InputContent::File(_) => drop(self.run.files.insert(inner, input.bytes())),
                InputContent::Chart(package) => self.add_chart(&package.with_dependencies(self.builder)?, &inner),
                InputContent::Remote if input.role == InputRole::Chart => {
                    self.add_remote_chart(kustomization, input, &inner)?
                }
                InputContent::Remote => {
                    let local = self.add_remote(kustomization, input, place, hops)?;
                    replace(edited.get_or_insert_with(|| kustomization.root.clone()), &input.entry, &local);
                }
                InputContent::Missing | InputContent::Cycle | InputContent::Outside => {}
            }
        }
        if let Some(old) = kustomization.root.get("helmChartInflationGenerator") {
            let cause = "muster does not build this old form, which would fetch its chart";
            return Err(BuildError::unknown(kustomization.location(old), cause, "use `helmCharts`"));
        }
        // With no repository to turn to, kustomize uses the chart that it is given.
        if kustomization.root["helmCharts"].is_list() {
            let root = edited.get_or_insert_with(|| kustomization.root.clone());
            for chart in root["helmCharts"].items_mut() {
                let folder = chart_folder(chart);
                if chart.remove("repo").is_some() {
                    chart.set("name", folder.as_str());
                }
            }
        }
        // It keeps its name, since a generator may read it by that.
        let name = kustomization.file_names.first().copied().unwrap_or(FILE_NAMES[0]);
        if edited.is_some() {
            self.rewritten.insert(place.join(name));
        }
        let text = edited.map_or_else(|| kustomization.source.text().into(), |root| yaml::stream(&[root]));
        self.run.files.insert(place.join(name), text.into_bytes().into());
        // kustomize refuses a folder with two kustomizations, so it has to see that there is a second.
        if kustomization.shares_its_folder() {
            let second = if name == FILE_NAMES[0] { FILE_NAMES[1] } else { FILE_NAMES[0] };
            self.run.files.insert(place.join(second), Vec::<u8>::new().into());
        }
        Ok(())
    }

    /// Makes the run's folder hold the highest folder that the path `written` passes on its way from `place`.
    fn widen_folder(&mut self, place: &Path, written: &Path) {
        let levels = without_dots(written).components().take_while(|part| *part == Component::ParentDir).count();
        let highest = place.ancestors().nth(levels).unwrap_or(Path::new(""));
        while !highest.starts_with(&self.folder) && self.folder.pop() {}
    }

    fn add_chart(&mut self, package: &Package, place: &Path) {
        self.run.files.extend(package.for_helm(place, false));
        self.run.tool = BuildTool::KustomizeWithHelm;
    }

    fn add_remote_chart(
        &mut self,
        owner: &Kustomization,
        input: &KustomizeInput,
        place: &Path,
    ) -> Result<(), BuildError> {
        let field = |name: &str| input.entry[name].scalar_text().unwrap_or_default().to_string();
        let remote = RemoteSource::Chart { repository: field("repo"), name: field("name"), version: field("version") };
        let named_at = owner.location(&input.entry);
        self.add_chart(&Package::of_archive(&self.builder.fetcher.file(&remote, &named_at)?, &named_at)?, place);
        Ok(())
    }

    /// Returns the path that stands for the address.
    fn add_remote(
        &mut self,
        owner: &Kustomization,
        input: &KustomizeInput,
        place: &Path,
        hops: usize,
    ) -> Result<String, BuildError> {
        const MOST_HOPS: usize = 10;
        let named_at = owner.location(&input.entry);
        let is_listed = matches!(input.role, InputRole::Resource | InputRole::Component) && hops < MOST_HOPS;
        let Some((remote, inner)) =
            remote::parse(input.entry.str()).filter(|(_, inner)| is_listed && stays_inside(inner))
        else {
            let cause = "this is remote, and muster fetches only resources, components and charts";
            return Err(BuildError::unknown(named_at, cause, "commit the file, and name it by its path"));
        };
        let name = remote.file_name();
        if matches!(remote, RemoteSource::Manifests { .. }) {
            self.run.files.insert(place.join(&name), self.builder.fetcher.file(&remote, &named_at)?.into());
            return Ok(name);
        }
        let copy = self.builder.fetcher.repo(&remote, &named_at)?;
        let (folder, local) = (copy.root.join(without_dots(&inner)), Path::new(&name).join(&inner));
        copy.bring(&folder, &named_at)?;
        let in_remote = |cause: String| BuildError::unknown(named_at.clone(), cause, "correct the address");
        let base: Arc<Kustomization> = KustomizationReader::new(Files::WorkTree)
            .read(&folder)
            .ok_or_else(|| in_remote(format!("that repo has no kustomization in `{}`", inner.display())))?;
        let added = base.obstacle().map_or_else(|| self.add(&base, &place.join(&local), hops + 1), Err);
        added.map_err(|error| BuildError { location: Location::clone(&named_at), ..error })?;
        Ok(local.to_string_lossy().into())
    }
}

/// The path from `owner` to a kustomization that it names through a link. The run has no links, and the paths in that
/// kustomization start where it really lies.
fn way_past_links(owner: &Kustomization, input: &KustomizeInput) -> Option<String> {
    let InputContent::Kustomization(included) = &input.content else { return None };
    let (from, to) = (&owner.real_folder, &included.real_folder);
    (without_dots(&from.join(input.written())) != *to).then(|| relative_to(from, to))
}

fn replace(root: &mut Node, entry: &Node, path: &str) {
    for (_, list) in root.entries_mut() {
        list.items_mut().iter_mut().filter(|item| *item == entry).for_each(|item| *item = path.into());
    }
}
