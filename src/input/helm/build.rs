//! Running Helm on a chart, and tracing its complaints to the right file.

use std::path::Path;
use std::sync::Arc;

use super::release::{Capabilities, Release, Typing};
use super::{CHART_FILE, Chart, blanks, complaint, lines, origins};
use crate::base::source::{Location, Source};
use crate::input::program::RunError;
use crate::input::run::{BuildTool, HERE, ToolRun};
use crate::input::{BuildError, Builder};
use crate::yaml;

/// What becomes of the values that a chart leaves empty for its user.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blanks {
    Kept,
    Marked,
}

impl Chart {
    pub fn build(
        self: &Arc<Self>,
        release: &Release,
        cluster: &Capabilities,
        blanks: Blanks,
        builder: &Builder,
    ) -> Result<Arc<Source>, BuildError> {
        let chart = self.whole(builder)?;
        let text = builder.text(&chart.run(release, cluster, blanks)).map_err(|error| chart.explain(error, release))?;
        let origins = origins::Printed::new(chart.clone(), release.assignments.clone());
        Ok(Source::built(chart.manifest.path(), (*text).into(), origins))
    }

    /// The first value of each document of `built` that another build of the same chart does not repeat.
    pub fn unrepeated(
        self: &Arc<Self>,
        built: &Arc<Source>,
        release: &Release,
        cluster: &Capabilities,
        blanks: Blanks,
        builder: &Builder,
    ) -> Vec<Location> {
        let other = self.whole(builder).ok().and_then(|chart| builder.other_text(&chart.run(release, cluster, blanks)));
        other.map(|other| differences(built, &other)).unwrap_or_default()
    }

    fn whole(self: &Arc<Self>, builder: &Builder) -> Result<Arc<Self>, BuildError> {
        if self.package.is_whole() {
            return Ok(self.clone());
        }
        Ok(Arc::new(Self { package: self.package.with_dependencies(builder)?.into(), ..Self::clone(self) }))
    }

    fn run(&self, release: &Release, cluster: &Capabilities, blanks: Blanks) -> ToolRun {
        let marks = if blanks == Blanks::Marked { blanks::marked(self, &release.assignments) } else { None };
        let marks = marks.map(|marks| yaml::stream(&[marks]));
        let mut run = ToolRun::new(BuildTool::Helm);
        run.files = self.package.for_helm(Path::new("chart"), release.skips_schema || marks.is_some()).collect();
        if !release.keeps_tests {
            run.arguments.push("--skip-tests".into());
        }
        if !release.skips_crds {
            run.arguments.push("--include-crds".into());
        }
        for (at, text) in self.overrides.iter().map(|source| source.text()).chain(marks.as_deref()).enumerate() {
            run.files.insert(format!("values-{at}.yaml").into(), text.as_bytes().into());
            run.arguments.push(format!("--values={HERE}values-{at}.yaml"));
        }
        let given = [
            release.namespace.as_ref().map(|name| format!("--namespace={name}")),
            cluster.kube_version.as_ref().map(|version| format!("--kube-version={version}")),
        ];
        let served = cluster.api_versions.iter().map(|version| format!("--api-versions={version}"));
        let assignments = release.assignments.iter().map(|assignment| match assignment.typing {
            Typing::Json => format!("--set-json={}", assignment.text),
            Typing::Guessed => format!("--set={}", assignment.text),
            Typing::Text => format!("--set-string={}", assignment.text),
        });
        let given =
            given.into_iter().flatten().chain(served).chain(assignments).chain(["--".into(), release.name.clone()]);
        run.arguments.extend(given.map(|argument| argument.replace(HERE, "")));
        run.arguments.push(format!("{HERE}chart"));
        run
    }

    fn explain(&self, error: RunError, release: &Release) -> BuildError {
        let manifest = Location::from(self.manifest.clone());
        let complaint = match error {
            RunError::NotInstalled => {
                let help = "install it: https://helm.sh/docs/intro/install/";
                return BuildError::unknown(manifest, "helm is not on PATH", help);
            }
            RunError::Trouble(cause) => return BuildError::of_trouble(manifest, "helm", &cause),
            RunError::Complaint(complaint) => complaint.replace(HERE, ""),
        };
        let own = ["values.yaml", CHART_FILE].into_iter().filter_map(|name| self.file(Path::new(name)));
        if let Some(error) = BuildError::of_syntax(own.chain(&self.overrides)) {
            return error;
        }
        let places = complaint.split([' ', '(', ')', '"']).filter_map(|word| {
            let mut parts = word.split(':');
            let template = self.template(parts.next()?)?;
            let line = parts.next().and_then(|line| line.parse().ok());
            Some(line.map_or_else(|| template.clone().into(), |line| lines::whole_line(template, line)))
        });
        // The last template that Helm names with a line is the innermost.
        let place = places.max_by_key(|place| !place.span.is_none());
        let help = if complaint.starts_with("parse error") {
            "correct the template"
        } else {
            "if it needs values, name their files in muster.toml, under `chart-values` or in its source"
        };
        let cause = format!("helm says: {}", complaint::without_values(&complaint, self, &release.assignments));
        let error = BuildError::certain(place.unwrap_or(manifest).traced(), cause, help);
        BuildError { is_from_helm: true, ..error }
    }
}

/// The first value of each document of `built` that `other` does not have there.
pub fn differences(built: &Arc<Source>, other: &str) -> Vec<Location> {
    let text = built.text();
    let first = |(own, others): (std::ops::Range<usize>, std::ops::Range<usize>)| {
        let same = text[own.clone()].bytes().zip(other[others.clone()].bytes()).take_while(|(a, b)| a == b).count();
        if same == own.len() && same == others.len() {
            return None;
        }
        // A document that the other lacks differs from its heading on, which is no part of its object.
        let body = text[own.clone()].find("\nkind:").map_or(0, |at| at + 1);
        let line = built.line_range(built.position(own.start + if others.is_empty() { body } else { same }).line);
        let key_length = text[line.clone()].find(": ").map_or(0, |at| at + 2);
        Some(built.location(line.start + key_length..line.end))
    };
    let others = yaml::document_ranges(other).chain(std::iter::repeat(0..0));
    yaml::document_ranges(text).zip(others).filter_map(first).collect()
}
