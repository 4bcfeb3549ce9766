//! The settings that let `check` judge all of a repo. They hide no folder and change no job.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::chart_values::{self, ValuesFile};
use super::toml_list;
use crate::base::diagnostic::Failure;
use crate::base::words::{count, some_of};
use crate::cli::progress;
use crate::config::{Placeholders, Settings};
use crate::input::Filter;
use crate::input::helm::CHART_FILE;
use crate::pipeline::{Analysis, AppliedBy, CheckReport, DUPLICATE_OBJECT, Fate, Invocation, Request, Scope};

/// How many names or files a line of the summary shows.
const SHOWN: usize = 5;

type ChartValues = BTreeMap<PathBuf, Vec<PathBuf>>;

pub struct Checking {
    /// Of the repo under these settings.
    analysis: Analysis,
    settings: Additions,
}

#[derive(Default)]
struct Additions {
    include: Vec<String>,
    chart_values: ChartValues,
    each_file: bool,
}

impl Checking {
    /// Starts from the most tolerant settings, and adds what a run with those shows to be missing.
    pub fn find() -> Result<Self, Failure> {
        let invocation = Invocation::new(Default::default(), Default::default(), None);
        let run = |added: &Additions| {
            let mut settings = Settings::default();
            settings.placeholders = Placeholders::Unknown;
            (settings.include, settings.chart_values) = (added.include.clone(), added.chart_values.clone());
            let request = Request::new(&invocation, Scope::Env(invocation.env(settings, None)?.into()));
            progress::run(&Request { allows_empty: true, ..request })
        };
        let mut settings = Additions::default();
        let mut analysis = run(&settings)?;
        settings.include = template_patterns(&analysis.report)?;
        settings.chart_values = values_for_unbuilt_charts(&analysis.report);
        if !settings.include.is_empty() || !settings.chart_values.is_empty() {
            analysis = run(&settings)?;
        }
        settings.each_file = has_alternatives(&analysis);
        Ok(Self { analysis, settings })
    }

    pub fn has_manifests(&self) -> bool {
        let Analysis { report, targets, .. } = &self.analysis;
        // Manifests that another tool makes count too, or the first check would be green for the sample alone.
        let is_build_file = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            path.ends_with(CHART_FILE)
                || ["kustomization", "helmfile", "skaffold"].iter().any(|tool| name.split('.').next() == Some(*tool))
                || [".jsonnet", ".cue"].iter().any(|ending| name.ends_with(*ending))
        };
        report.fates.iter().any(|(path, fate)| !matches!(fate, Fate::NoJob(_)) || is_build_file(path))
            || targets.iter().any(|target| target.applied_by != AppliedBy::Muster)
    }

    fn has_placeholders(&self) -> bool {
        self.analysis.report.summary.with_placeholders > 0
    }

    /// The variables that have no value.
    fn variables(&self) -> BTreeSet<&String> {
        let fates = self.analysis.report.fates.iter();
        let of_jobs =
            fates.filter_map(
                |(_, fate)| if let Fate::Read { jobs: 1.., unknown, .. } = fate { Some(unknown) } else { None },
            );
        of_jobs.flatten().collect()
    }

    /// These stand before any table.
    pub fn keys(&self) -> String {
        let mut text = String::new();
        if !self.settings.include.is_empty() {
            text += &format!(
                "# Files to read that do not end in .yaml.\ninclude = {}\n\n",
                toml_list(&self.settings.include)
            );
        }
        if self.settings.each_file {
            text += "# Several files use the same names, so each is checked alone.\neach-file = true\n\n";
        }
        if self.has_placeholders() {
            text += "# Check what does not depend on a placeholder. `render` needs a value for each: see [vars].\n";
            text += "placeholders = \"unknown\"\n\n";
        }
        text
    }

    pub fn tables(&self) -> String {
        let (mut text, variables) = (String::new(), self.variables());
        if !variables.is_empty() {
            text += "\n# Values for placeholders. `var-files` reads them from files of NAME=value lines.\n[vars]\n";
            text.extend(variables.iter().take(40).map(|name| format!("# {name} = \"\"\n")));
        }
        if !self.settings.chart_values.is_empty() {
            text += "\n# These charts do not build with their defaults, so `check` and `plan` give them these files.\n";
            text += "[chart-values]\n";
            for (chart, files) in &self.settings.chart_values {
                text += &format!("{} = {}\n", toml::Value::from(&*chart.to_string_lossy()), toml_list(files));
            }
        }
        text
    }

    /// One line for each sort of thing that was found.
    pub fn found(&self) -> Vec<String> {
        let Analysis { report, targets, .. } = &self.analysis;
        let mut by_applier = BTreeMap::<_, Vec<_>>::new();
        for target in targets.iter().filter(|target| !target.jobs.is_empty()) {
            let whereabouts = match target.applied_by {
                AppliedBy::Muster => "in plain files",
                AppliedBy::ArgoCd => "that Argo CD applies",
                AppliedBy::Flux => "that Flux applies",
                AppliedBy::Nobody => "in overlays and charts that no app uses",
            };
            by_applier.entry(whereabouts).or_default().push(target);
        }
        let mut lines = Vec::new();
        for (whereabouts, targets) in by_applier {
            let jobs = count(targets.iter().map(|target| target.jobs.len()).sum::<usize>(), "job");
            let names: Vec<_> = targets.iter().map(|target| &target.name).filter(|name| !name.is_empty()).collect();
            lines.push(format!("{jobs} {whereabouts}{}", few(names)));
        }
        if lines.is_empty() {
            lines.push("no job that muster can read".into());
        }
        if !self.settings.chart_values.is_empty() {
            let charts = count(self.settings.chart_values.len(), "chart");
            lines.push(format!("values files for {charts}; see that they are the right ones"));
        }
        if self.has_placeholders() {
            let files = count(report.summary.with_placeholders, "file");
            lines.push(format!("{files} with placeholders{}", few(self.variables().into_iter().collect())));
        }
        if self.settings.each_file {
            lines.push("files that use the same names, which are taken for alternatives".into());
        }
        lines
    }

    /// What will go on being reported as unchecked.
    pub fn unchecked(&self) -> Vec<String> {
        let all = &self.analysis.report.unchecked;
        let mut lines: Vec<_> = all.iter().take(SHOWN).map(|it| format!("{}: {}", it.file, it.reason)).collect();
        if all.len() > SHOWN {
            lines.push(format!("and {} more, which `muster check --verbose` lists", all.len() - SHOWN));
        }
        lines
    }
}

/// Whether plain files define the same object. A clash within an app or an overlay is a real one.
fn has_alternatives(Analysis { report, .. }: &Analysis) -> bool {
    let mut clashes =
        report.diagnostics.iter().filter(|found| *found.rule == DUPLICATE_OBJECT && found.target.is_none());
    clashes.any(|found| found.related.iter().any(|(other, _)| other.source.path() != found.location.source.path()))
}

fn values_for_unbuilt_charts(report: &CheckReport) -> ChartValues {
    let unbuilt = report
        .fates
        .iter()
        .filter(|(path, fate)| path.ends_with(CHART_FILE) && matches!(fate, Fate::NotBuilt(_) | Fate::Unchecked(_)));
    let charts: Vec<_> = unbuilt.filter_map(|(path, _)| path.parent()).collect();
    if charts.is_empty() {
        return ChartValues::new();
    }
    let candidates: Vec<_> = report.fates.par_iter().filter_map(|(path, _)| ValuesFile::read(path)).collect();
    let with_values = |chart: &Path| {
        let folder = if chart.as_os_str().is_empty() { Path::new(".") } else { chart };
        chart_values::find(folder, &candidates).map(|files| (folder.into(), files))
    };
    charts.into_par_iter().filter_map(with_values).collect()
}

/// `*.yaml-template` and the like, for unread jobs whose names say that they are filled in. A backup gets none.
fn template_patterns(report: &CheckReport) -> Result<Vec<String>, Failure> {
    let filter = Filter::new(&Default::default(), &Settings::default())?;
    let unread =
        report.fates.iter().filter(|(path, fate)| matches!(fate, Fate::Unchecked(_)) && !filter.includes(path));
    let endings = unread.filter_map(|(path, _)| {
        let name = path.file_name()?.to_str()?;
        Some(&name[name.find(".yaml").or(name.find(".yml")).or(name.rfind('.'))?..])
    });
    let is_template =
        |ending: &&str| ["template", "tmpl", "tpl", ".in", "envsubst"].iter().any(|sign| ending.contains(sign));
    Ok(endings.filter(is_template).collect::<BTreeSet<_>>().into_iter().map(|ending| format!("*{ending}")).collect())
}

/// `: a, b and 3 more`, or nothing.
fn few(names: Vec<&String>) -> String {
    if names.is_empty() { String::new() } else { format!(": {}", some_of(names, SHOWN)) }
}
