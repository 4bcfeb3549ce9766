//! A source that Helm builds.

use std::path::PathBuf;
use std::sync::Arc;

use super::{AppSource, revision_of};
use crate::apps::listing::{PathPattern, Star};
use crate::apps::reading::{AppReader, RepoCheckout};
use crate::apps::{App, ChartPart, RecipePart, objects};
use crate::base::paths::without_dots;
use crate::base::source::{Located, Source};
use crate::input::BuildError;
use crate::input::helm::{self, Assignment, Capabilities, Chart, Release, Typing};
use crate::yaml::Node;

/// The app's own files are read even if the chart cannot be, so that an edit to them is seen.
pub fn add(
    source: &AppSource,
    chart: Result<Chart, BuildError>,
    app: &mut App,
    reading: &mut AppReader,
) -> Result<(), BuildError> {
    let options = &source.fields["helm"];
    let mut finder = FileFinder { source, chart: chart.as_ref().ok(), app, reading };
    let mut values = finder.values_files();
    let from_files: Result<Vec<_>, _> =
        options["fileParameters"].items().iter().map(|it| finder.file_parameter(it)).collect();
    if let Ok(values) = &mut values {
        if options["valuesObject"].exists() {
            values.push(objects::as_text(&options["valuesObject"], app.place(&options["valuesObject"])));
        } else if !options["values"].is_empty() {
            values.push(objects::embedded(&options["values"], app.definition.headline()));
        }
    }
    let chart = chart?;
    let (values, from_files) = (values.and_then(|values| Ok((values, from_files?))))
        .inspect_err(|_| app.reads.extend(chart.files().cloned()))?;

    let parameter = |parameter: &Node| Assignment {
        typing: if parameter["forceString"].is_true() { Typing::Text } else { Typing::Guessed },
        text: format!(
            "{}={}",
            parameter["name"].str(),
            helm::as_parameter(&source.environment.expand(&parameter["value"]))
        ),
        span: parameter["value"].span(),
    };
    let given = |field: &str| options[field].non_empty().and_then(Node::scalar_text).map(String::from);
    let release = Release {
        name: given("releaseName").unwrap_or_else(|| app.definition.root.name().into()),
        namespace: given("namespace").or_else(|| app.namespace.as_deref().map(Into::into)),
        assignments: options["parameters"].items().iter().map(parameter).chain(from_files).collect(),
        keeps_tests: !options["skipTests"].is_true(),
        skips_crds: options["skipCrds"].is_true(),
        skips_schema: options["skipSchemaValidation"].is_true(),
    };
    let api_versions = options["apiVersions"].items().iter().map(|version| version.str().into()).collect();
    let capabilities = Capabilities { kube_version: given("kubeVersion"), api_versions };
    source.environment.report_to(app);
    app.add(RecipePart::Chart(ChartPart { chart: chart.with_values(values).into(), release, capabilities }));
    Ok(())
}

struct FileFinder<'a, 'r> {
    source: &'a AppSource<'a>,
    chart: Option<&'a Chart>,
    app: &'a mut App,
    reading: &'a mut AppReader<'r>,
}

enum FilePlace {
    Repo(RepoCheckout, PathBuf),
    /// In a chart that came as an archive.
    Chart(PathBuf),
}

impl FileFinder<'_, '_> {
    /// A file counts once. One that is listed by name keeps that position, even if an earlier pattern matches it.
    fn values_files(&mut self) -> Result<Vec<Arc<Source>>, BuildError> {
        let options = &self.source.fields["helm"];
        let entries = options["valueFiles"].items();
        let places: Vec<_> = entries.iter().map(|entry| self.locate(entry)).collect::<Result<_, _>>()?;
        let named: Vec<_> = places.iter().map(|place| place.path().clone()).collect();
        let (mut texts, mut taken) = (Vec::new(), Vec::new());
        for (entry, place) in entries.iter().zip(places) {
            let may_lack = options["ignoreMissingValueFiles"].is_true();
            let mut matches = self.matches(&place);
            if matches.as_ref().is_some_and(Vec::is_empty) && !may_lack {
                return Err(BuildError::certain(self.app.place(entry), "this pattern matches no file", "correct it"));
            }
            matches.iter_mut().for_each(|matches| matches.retain(|it| !named.contains(it.path())));
            for place in matches.unwrap_or_else(|| vec![place]) {
                if !taken.contains(place.path()) {
                    taken.push(place.path().clone());
                    texts.extend(self.read(&place, entry, may_lack)?);
                }
            }
        }
        Ok(texts)
    }

    fn file_parameter(&mut self, parameter: &Node) -> Result<Assignment, BuildError> {
        let place = self.locate(&parameter["path"])?;
        let text = self.read(&place, &parameter["path"], false)?;
        let value = text.as_ref().map(|text| helm::literal(text.text())).unwrap_or_default();
        let span = text.map(|text| text.whole()).unwrap_or_default();
        Ok(Assignment { typing: Typing::Text, text: format!("{}={value}", parameter["name"].str()), span })
    }

    fn locate(&mut self, entry: &Node) -> Result<FilePlace, BuildError> {
        let named_at = self.app.place(entry);
        if entry.str().contains("://") {
            return Err(BuildError::unknown(
                named_at,
                "muster reads values only from files",
                "commit the file, and name it by its path",
            ));
        }
        let (first, rest) = entry.str().split_once('/').unwrap_or_default();
        let name = first.strip_prefix('$');
        if let Some(referenced) =
            self.source.siblings.iter().find(|other| name.is_some() && other["ref"].as_str() == name)
        {
            let path = self.source.environment.expand(&Node::from(rest).located(entry));
            let url = &referenced["repoURL"];
            let checkout = self.reading.checkout(url.str(), &revision_of(referenced), &path, self.app.place(url))?;
            checkout.note_if_foreign(self.app);
            return Ok(FilePlace::Repo(checkout.clone(), checkout.path(&checkout.root, &path, &named_at)?));
        }
        let path = self.source.environment.expand(entry);
        Ok(match &self.source.place {
            Some((checkout, folder)) => FilePlace::Repo(checkout.clone(), checkout.path(folder, &path, &named_at)?),
            None => FilePlace::Chart(without_dots(path.trim_start_matches('/').as_ref())),
        })
    }

    /// `None` if it is no pattern.
    fn matches(&mut self, place: &FilePlace) -> Option<Vec<FilePlace>> {
        let FilePlace::Repo(checkout, path) = place else { return None };
        let written = Some(checkout.shown(path)).filter(|written| written.contains(['*', '?', '[']))?;
        let (pattern, listing) = (PathPattern::new(&written, Star::DoubleCrosses), self.reading.listing(checkout));
        let mut files: Vec<_> =
            listing.near(&written).filter(|file| pattern.matches(file)).map(|file| checkout.root.join(file)).collect();
        // The files of a folder come before those of its subfolders.
        files.sort_by(|left, right| left.parent().cmp(&right.parent()));
        Some(files.into_iter().map(|file| FilePlace::Repo(checkout.clone(), file)).collect())
    }

    fn read(&mut self, place: &FilePlace, entry: &Node, may_lack: bool) -> Result<Option<Arc<Source>>, BuildError> {
        let named_at = self.app.place(entry);
        match place {
            FilePlace::Repo(checkout, path) if may_lack && !checkout.has(path)? => Ok(None),
            FilePlace::Repo(checkout, path) => {
                let text = self.reading.file(path, checkout, &named_at)?;
                self.app.reads.push(text.clone());
                Ok(Some(text))
            }
            FilePlace::Chart(path) => match self.chart.map(|chart| chart.file(path)) {
                Some(None) if !may_lack => {
                    Err(BuildError::certain(named_at, "the chart has no such file", "correct the path"))
                }
                text => Ok(text.flatten().cloned()),
            },
        }
    }
}

impl FilePlace {
    fn path(&self) -> &PathBuf {
        let (Self::Repo(_, path) | Self::Chart(path)) = self;
        path
    }
}
