//! What a repo holds, and the settings that cover it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::chart_values::{self, Candidate};
use crate::base::diagnostic::Failure;
use crate::base::source::read_text;
use crate::base::words::{count, series};
use crate::config::{Placeholders, Settings};
use crate::input::Filter;
use crate::input::helm::CHART_FILE;
use crate::kinds;
use crate::pipeline::{self, CheckReport, Fate, Invocation, Request, Scope};

/// With more overlays and charts than this, the repo is a collection and they are no clusters of one team.
const MOST_ENVS: usize = 8;

type ChartValues = BTreeMap<PathBuf, Vec<PathBuf>>;

pub struct Survey {
    report: CheckReport,
    /// The top folders that hold jobs, or what jobs are built from.
    paths: BTreeSet<String>,
    include: BTreeSet<String>,
    chart_values: ChartValues,
    /// The folders of the kustomizations and charts that hold jobs and build.
    sources: BTreeSet<String>,
    plain_files: usize,
    variables: BTreeSet<String>,
    has_alternatives: bool,
}

impl Survey {
    pub fn take() -> Result<Self, Failure> {
        let first = check(&BTreeSet::new(), &ChartValues::new())?;
        let filter = Filter::new(&Default::default(), &Settings::default())?;
        let unread =
            first.fates.iter().filter(|(path, fate)| matches!(fate, Fate::Unchecked(_)) && !filter.includes(path));
        let include: BTreeSet<_> = unread.filter_map(|(path, _)| template_pattern(path)).collect();
        let chart_values = values_for_unbuilt_charts(&first);
        let report =
            if include.is_empty() && chart_values.is_empty() { first } else { check(&include, &chart_values)? };

        let (mut paths, mut sources, mut variables, mut plain_files) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new(), 0);
        for (path, fate) in &report.fates {
            match fate {
                Fate::Read { jobs: 0, .. } | Fate::NoJob(_)
                    if filter.includes(path) && holds_referenced_object(path) => {}
                Fate::Read { jobs: 0, .. } => continue,
                Fate::Read { jobs, unknown, .. } => {
                    plain_files += usize::from(*jobs > 0);
                    variables.extend(unknown.iter().cloned());
                }
                Fate::Built(source) => sources.extend([source.clone()]),
                Fate::Unchecked(_) | Fate::NotBuilt(_) if path.is_file() => {}
                _ => continue,
            }
            paths.insert(top_folder(path));
        }
        let has_alternatives = report.diagnostics.iter().any(|found| {
            found.rule.name == "duplicate-object"
                && found.related.iter().any(|(other, _)| other.source.path() != found.location.source.path())
        });
        Ok(Self { report, paths, include, chart_values, sources, plain_files, variables, has_alternatives })
    }

    pub fn found_nothing(&self) -> bool {
        self.report.summary.jobs == 0 && self.report.summary.unchecked == 0
    }

    fn has_placeholders(&self) -> bool {
        self.report.summary.with_placeholders > 0
    }

    /// A collection has too many overlays and charts to deliver, so its settings declare none.
    pub fn is_collection(&self) -> bool {
        self.sources.len() > MOST_ENVS
    }

    /// The first env that the settings get, if they get any.
    pub fn first_env(&self) -> Option<String> {
        let has_envs = self.only_source().is_none() && !self.is_collection();
        self.sources.first().filter(|_| has_envs).map(|source| self.env_name(source))
    }

    /// What will go on being reported as unchecked.
    pub fn unchecked(&self) -> Vec<String> {
        let is_covered =
            |file: &str| self.paths.contains(".") || self.paths.iter().any(|top| Path::new(file).starts_with(top));
        let covered = self.report.unchecked.iter().filter(|it| is_covered(&it.file) || self.paths.is_empty());
        covered.map(|it| format!("{}: {}", it.file, it.reason)).collect()
    }

    /// The one source, if the repo is simple enough for it to be applied together with the plain files.
    fn only_source(&self) -> Option<&String> {
        self.sources
            .first()
            .filter(|_| self.sources.len() == 1 && !self.has_alternatives && self.report.unchecked.is_empty())
    }

    /// The settings that say what to read. They stand before any table.
    pub fn keys(&self) -> String {
        let list = |items: &BTreeSet<String>| toml::Value::from(Vec::from_iter(items.iter().cloned())).to_string();
        let paths = match self.paths.contains(".") {
            _ if self.found_nothing() => "[\"jobs\"]".into(),
            _ if self.only_source().is_some() && self.plain_files == 0 => "[]".into(),
            true => "[\".\"]".into(),
            false => list(&self.paths),
        };
        let parts = [
            Some(format!("# The folders to read. A job in any other folder is not checked, unless a source builds it.\npaths = {paths}\n")),
            (!self.include.is_empty()).then(|| format!("# Files to read that do not end in .yaml.\ninclude = {}\n", list(&self.include))),
            self.has_alternatives.then(|| "# Several files use the same names, so each is checked alone.\neach-file = true\n".into()),
            self.has_placeholders().then(|| {
                "# Check what does not depend on a placeholder. `render` needs a value for each: see [vars].\nplaceholders = \"unknown\"\n".into()
            }),
        ];
        parts.into_iter().flatten().map(|part: String| part + "\n").collect()
    }

    /// The tables, which must come last.
    pub fn tables(&self) -> String {
        let mut text = String::new();
        if !self.variables.is_empty() {
            text += "\n# Values for placeholders. `var-files` reads them from files of NAME=value lines.\n[vars]\n";
            text.extend(self.variables.iter().take(40).map(|name| format!("# {name} = \"\"\n")));
        }
        if let Some(source) = self.only_source() {
            text += &format!("\n# What to build and deliver.\n[[sources]]\n{}\n", self.source_keys(source).join("\n"));
            return text;
        }
        if !self.chart_values.is_empty() {
            text += "\n# These charts do not build with their defaults, so `check` and `plan` give them these files.\n";
            text += "[chart-values]\n";
            for (chart, files) in &self.chart_values {
                text += &format!("{} = {}\n", toml::Value::from(&*chart.to_string_lossy()), path_list(files));
            }
        }
        if self.first_env().is_some() {
            text += "\n# `check` and `plan` build each overlay and chart. `render --env NAME` delivers one.\n";
            for source in &self.sources {
                text += &format!(
                    "[env.{}]\npaths = []\nsources = [{{ {} }}]\n\n",
                    self.env_name(source),
                    self.source_keys(source).join(", ")
                );
            }
            text.pop();
        }
        text
    }

    fn source_keys(&self, source: &str) -> Vec<String> {
        let folder =
            format!("{} = {}", if is_chart(source) { "chart" } else { "kustomize" }, toml::Value::from(source));
        let values = self.chart_values.get(Path::new(source)).map(|files| format!("values = {}", path_list(files)));
        [folder].into_iter().chain(values).collect()
    }

    /// The folder's own name, or its whole path if another has the same name.
    fn env_name(&self, source: &str) -> String {
        let last = |path: &str| path.rsplit('/').next().map(String::from);
        let is_unique = self.sources.iter().filter(|other| last(other) == last(source)).count() == 1;
        let name = last(source).filter(|_| is_unique).unwrap_or(source.into()).replace('/', "-");
        let is_bare_key = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if is_bare_key { name } else { toml::Value::from(if name == "." { "root" } else { &name }).to_string() }
    }

    /// One line for each sort of thing that was found.
    pub fn findings(&self) -> Vec<String> {
        let (charts, overlays): (Vec<_>, Vec<_>) = self.sources.iter().partition(|source| is_chart(source));
        let named = |sources: Vec<&String>, noun| {
            (!sources.is_empty()).then(|| format!("{}: {}", count(sources.len(), noun), few(&sources)))
        };
        let variables: Vec<_> = self.variables.iter().collect();
        let placeholders = count(self.report.summary.with_placeholders, "file") + " with placeholders";
        let lines = [
            Some(format!("{}, under {}", count(self.report.summary.jobs, "job"), few(&Vec::from_iter(&self.paths)))),
            named(overlays, "kustomization"),
            named(charts, "chart"),
            (!self.chart_values.is_empty()).then(|| {
                format!(
                    "values files for {}; see that they are the right ones",
                    count(self.chart_values.len(), "chart")
                )
            }),
            self.has_placeholders().then(|| {
                if variables.is_empty() { placeholders } else { format!("{placeholders}: {}", few(&variables)) }
            }),
            self.has_alternatives.then(|| "files that use the same names, which are taken for alternatives".into()),
        ];
        lines.into_iter().flatten().collect()
    }
}

fn values_for_unbuilt_charts(report: &CheckReport) -> ChartValues {
    let unbuilt =
        report.fates.iter().filter_map(|(_, fate)| if let Fate::NotBuilt(source) = fate { Some(source) } else { None });
    let charts: BTreeSet<_> = unbuilt.filter(|source| is_chart(source)).map(PathBuf::from).collect();
    let files = report.fates.par_iter().filter(|_| !charts.is_empty());
    let candidates: Vec<_> = files.filter_map(|(path, _)| Candidate::read(path)).collect();
    charts
        .into_par_iter()
        .filter_map(|chart| chart_values::find(&chart, &candidates).map(|files| (chart, files)))
        .collect()
}

fn check(include: &BTreeSet<String>, chart_values: &ChartValues) -> Result<CheckReport, Failure> {
    let mut settings = Settings::default();
    settings.placeholders = Placeholders::Unknown;
    (settings.include, settings.chart_values) = (include.iter().cloned().collect(), chart_values.clone());
    let invocation = Invocation::new(Default::default(), Default::default(), None);
    let request = Request::new(&invocation, Scope::Env(invocation.env(settings, None)?.into()));
    Ok(pipeline::run(&Request { allows_empty: true, ..request })?.report)
}

/// `*.yaml-template` for a name that says that the file is filled in. A backup gets none.
fn template_pattern(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let ending = &name[name.find(".yaml").or(name.find(".yml")).or(name.rfind('.'))?..];
    ["template", "tmpl", "tpl", ".in", "envsubst"]
        .iter()
        .any(|sign| ending.contains(sign))
        .then(|| format!("*{ending}"))
}

fn holds_referenced_object(path: &Path) -> bool {
    read_text(path).is_ok_and(|text| kinds::referenced().any(|it| text.contains(&format!("\nkind: {}", it.kind))))
}

/// A job that is added beside today's is then covered too.
fn top_folder(file: &Path) -> String {
    let folder = file.iter().next().filter(|_| file.iter().count() > 1);
    folder.map_or(".".into(), |folder| folder.to_string_lossy().into_owned())
}

fn is_chart(source: &str) -> bool {
    PathBuf::from(source).join(CHART_FILE).exists()
}

fn path_list(paths: &[PathBuf]) -> toml::Value {
    Vec::from_iter(paths.iter().map(|path| path.to_string_lossy().into_owned())).into()
}

fn few(names: &[&String]) -> String {
    const SHOWN: usize = 5;
    let rest = (names.len() > SHOWN).then(|| format!("{} more", names.len() - SHOWN));
    series(names.iter().copied().take(SHOWN).chain(&rest), "and")
}
