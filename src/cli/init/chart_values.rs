//! Finding values files for a chart that does not build with its defaults.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::source::Source;
use crate::config;
use crate::input::{Files, helm};
use crate::yaml::{self, Node};

/// A base, an environment and a size are as many layers as people keep.
const MOST_LAYERS: usize = 3;

/// A file of the repo that may hold values for a chart.
pub struct ValuesFile {
    path: PathBuf,
    values: Node,
}

impl ValuesFile {
    pub fn read(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str().filter(|name| name.ends_with(".yaml") || name.ends_with(".yml"))?;
        let is_sample =
            path.parent().is_some_and(|folder| ["ci", "examples", "values"].iter().any(|it| folder.ends_with(it)));
        let source = (name.contains("values") || is_sample).then(|| Source::read(path).ok())??;
        let values = yaml::parse(&source).ok()?.pop()?.root;
        (values.is_map() && values.kind().is_empty()).then(|| Self { path: path.into(), values })
    }

    fn sets(&self, path: &str) -> bool {
        path.split('.').fold(&self.values, |map, key| &map[key]).exists()
    }

    /// Whether the chart uses nearly all of its top-level keys. Even a short file may keep one key that is out of use.
    fn suits(&self, used: &BTreeSet<&str>) -> bool {
        let is_used = |key: &str| used.iter().any(|path| path.split('.').next() == Some(key));
        let unused = self.values.entries().iter().filter(|(key, _)| !is_used(key)).count();
        let kept = self.values.entries().len() - unused;
        unused * 4 <= kept || (unused == 1 && kept > 1)
    }
}

/// Adds the file that sets the most of what is still missing, and of those the nearest, until the chart builds.
pub fn find(folder: &Path, candidates: &[ValuesFile]) -> Option<Vec<PathBuf>> {
    let mut declared = config::ChartSource { folder: folder.into(), ..config::ChartSource::default() };
    let chart = helm::Chart::read(&declared, Files::WorkTree).ok()?;
    let used = chart.used_values();
    let defaults = ValuesFile::read(&folder.join("values.yaml"));
    let mut missing: Vec<_> = used.iter().filter(|path| !defaults.as_ref().is_some_and(|own| own.sets(path))).collect();
    let suited: Vec<_> = candidates.iter().filter(|candidate| candidate.suits(&used)).collect();
    for _ in 0..MOST_LAYERS {
        let gain = |candidate: &ValuesFile| missing.iter().filter(|path| candidate.sets(path)).count();
        let nearness =
            |candidate: &ValuesFile| candidate.path.iter().zip(folder).take_while(|(its, own)| its == own).count();
        let useful = suited.iter().rev().filter(|candidate| gain(candidate) > 0);
        let best = useful.max_by_key(|candidate| (gain(candidate), nearness(candidate)))?;
        missing.retain(|path| !best.sets(path));
        declared.values.push(best.path.clone());
        let layered = Arc::new(helm::Chart::read(&declared, Files::WorkTree).ok()?);
        let release = helm::Release::declared(&declared, None, None);
        if layered.build(&release, &Default::default(), helm::Blanks::Marked, &Default::default()).is_ok() {
            return Some(declared.values);
        }
    }
    None
}
