//! Finding and reading `muster.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::{Table, Value};

use super::{BuildSource, Settings, SettingsTable};
use crate::base::diagnostic::Failure;
use crate::base::source::{Source, read_text};
use crate::base::{paths, words};

pub const FILE_NAME: &str = "muster.toml";
const FORMAT_VERSION: i64 = 2;

/// `muster.toml`, read once however many envs it has. With no file, every setting has its default.
#[derive(Default)]
pub struct SettingsFile {
    source: Option<Arc<Source>>,
    /// The top level, without the envs.
    top: Table,
    overlays: Table,
    /// What each env sets by itself, and under `None` the top level. Paths start at the working directory.
    layers: BTreeMap<Option<String>, SettingsTable>,
}

impl SettingsFile {
    /// Reads `file`, or else the nearest `muster.toml` above the working directory.
    pub fn read(file: Option<&Path>) -> Result<Self, Failure> {
        let Some(file) = file.map(Path::to_owned).or_else(nearest) else { return Ok(Self::default()) };
        Self::read_in_place_of(&file, &file)
    }

    /// Reads `version` as if it lay at `file`, so that its paths start there.
    pub fn read_in_place_of(file: &Path, version: &Path) -> Result<Self, Failure> {
        let source = Source::new(file, read_text(version).map_err(|error| error.failure(version))?);
        let failure = |error| toml_failure(&error, &source);
        let whole = |message: String, help: &str| Failure::new(message, help).at(source.clone());

        let mut top: Table = source.text().parse().map_err(failure)?;
        if let Some(version) = top.get("version").and_then(Value::as_integer).filter(|&it| it > FORMAT_VERSION) {
            return Err(whole(format!("format version {version} is newer than this muster reads"), "upgrade muster"));
        }
        // The types are checked before any env is laid over the top level, since only the text has lines to point at.
        let mut settings: SettingsTable = toml::from_str(source.text()).map_err(failure)?;
        let envs = std::mem::take(&mut settings.env);
        if let Some((name, _)) = envs.iter().find(|(_, overlay)| overlay.version.is_some() || !overlay.env.is_empty()) {
            return Err(whole(format!("[env.{name}] sets `version` or `env`"), "move it to the top level"));
        }
        let named = envs.into_iter().map(|(name, layer)| (Some(name), layer));
        let mut layers: BTreeMap<_, _> = named.chain([(None, settings)]).collect();
        layers.values_mut().for_each(|layer| layer.anchor_paths(folder_of(file)));
        let overlays = if let Some(Value::Table(overlays)) = top.remove("env") { overlays } else { Table::new() };
        Ok(Self { source: Some(source), top, overlays, layers })
    }

    pub fn path(&self) -> Option<&Path> {
        self.source.as_deref().map(Source::path)
    }

    /// The folder of the file, else the working directory.
    pub fn root(&self) -> &Path {
        self.path().map(folder_of).filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// The top level with `env` laid over it. Paths in the result start at the working directory.
    pub fn settings(&self, env: Option<&str>) -> Result<Settings, Failure> {
        let Some(source) = &self.source else {
            let missing = |env| {
                Failure::new(
                    format!("there is no {FILE_NAME} to define the env `{env}`"),
                    "run muster inside the repo, or pass --config",
                )
            };
            return env.map_or_else(|| Ok(Settings::default()), |env| Err(missing(env)));
        };
        let failure = |error| toml_failure(&error, source);
        let mut table = self.top.clone();
        if let Some(env) = env {
            let Some(Value::Table(overlay)) = self.overlays.get(env).cloned() else {
                let known = self.envs().map(|(name, _)| name);
                let help = if self.overlays.is_empty() { "add that table".into() } else { words::suggest(env, known) };
                return Err(Failure::new(format!("there is no [env.{env}]"), help).at(source.clone()));
            };
            lay_over(&mut table, overlay);
        }
        let (mut table, root): (SettingsTable, _) = (table.try_into().map_err(failure)?, folder_of(source.path()));
        table.anchor_paths(root);
        Ok(Settings { table, root: root.into(), env_name: env.map(String::from) })
    }

    /// Each env's name, with what its own table sets.
    pub fn envs(&self) -> impl Iterator<Item = (&str, &SettingsTable)> + Clone {
        self.layers.iter().filter_map(|(name, layer)| Some((name.as_deref()?, layer)))
    }

    /// What the table of one env sets, or the top level.
    pub fn layer(&self, env: Option<&str>) -> Option<&SettingsTable> {
        self.layers.get(&env.map(String::from))
    }

    /// The output folders and snapshots of every env, which are never input.
    pub fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.layers.values().flat_map(|layer| [&layer.out, &layer.snapshot]).flatten()
    }
}

fn nearest() -> Option<PathBuf> {
    Some(paths::up(levels_to_settings(&std::env::current_dir().ok()?)?).join(FILE_NAME))
}

/// How many folders above `folder` the nearest `muster.toml` is. The search ends at the root of the Git repo, so that a
/// checkout never borrows a stranger's settings.
pub fn levels_to_settings(folder: &Path) -> Option<usize> {
    let levels = paths::levels_up_to(folder, FILE_NAME)?;
    paths::levels_to_repo_root(folder).is_none_or(|root| levels <= root).then_some(levels)
}

/// Tables merge key by key; anything else, a list included, is replaced.
fn lay_over(base: &mut Table, overlay: Table) {
    for (key, value) in overlay {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(value)) => lay_over(inner, value),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

impl SettingsTable {
    fn anchor_paths(&mut self, root: &Path) {
        self.move_paths(|path| root.join(path));
    }

    pub fn move_paths(&mut self, moved: impl Fn(&Path) -> PathBuf) {
        let lists = [&mut self.paths, &mut self.crds, &mut self.policies, &mut self.apps, &mut self.var_files];
        let of_sources = self.sources.iter_mut().flat_map(BuildSource::paths_mut);
        for path in lists.into_iter().flatten().chain(of_sources).chain(&mut self.out).chain(&mut self.snapshot) {
            *path = moved(path);
        }
        let anchored =
            |(chart, files): (&PathBuf, &Vec<PathBuf>)| (moved(chart), files.iter().map(|file| moved(file)).collect());
        self.chart_values = self.chart_values.iter().map(anchored).collect();
    }

    /// The files and folders that shape or judge the jobs, and hold none.
    pub fn given_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let of_sources = self.sources.iter_mut().filter_map(|source| match source {
            BuildSource::Chart(chart) => Some(&mut chart.values),
            BuildSource::Kustomization(_) => None,
        });
        let lists = [&mut self.crds, &mut self.policies, &mut self.var_files];
        lists.into_iter().chain(of_sources).chain(self.chart_values.values_mut()).flatten()
    }
}

pub fn toml_failure(error: &toml::de::Error, source: &Arc<Source>) -> Failure {
    // serde's form is "unknown field `a`, expected one of `b`, `c`".
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let failure = match (error.message().split(" `").next(), quoted.next(), error.message().split_once("; ")) {
        (Some("unknown field"), Some(key), _) => {
            Failure::new(format!("unknown setting `{key}`"), words::suggest(key, quoted))
        }
        (Some("unknown variant"), Some(value), _) => {
            Failure::new(format!("unknown value `{value}`"), words::suggest(value, quoted))
        }
        (_, _, Some((message, help))) => Failure::new(message, help),
        _ => Failure::new(error.message(), "correct this line"),
    };
    let shown = Source::new(source.path(), without_values(source.text()));
    failure.at(error.span().map_or_else(|| shown.clone().into(), |range| shown.location(range)))
}

/// The text with stars over what it gives to variables, templates and charts, since any of that may be a token. It goes
/// by lines, as the text may be broken, and every offset stays the same.
fn without_values(text: &str) -> String {
    let gives_values = |keys: &str| {
        keys.split(['.', '[', ']', ' ', '\t', '\n', '"', '\'']).any(|key| matches!(key, "vars" | "values" | "set"))
    };
    let (mut shown, mut is_in_table) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        let is_header = line.trim_start().starts_with('[');
        if is_header {
            is_in_table = gives_values(line);
        }
        let (key, value) = line.split_at(line.find('=').map_or(0, |at| at + 1));
        if is_header || !is_in_table && !gives_values(key.trim_end_matches('=')) {
            shown.push_str(line);
            continue;
        }
        shown.push_str(key);
        let is_syntax = |byte: u8| byte.is_ascii_whitespace() || b"\"'=,[]{}".contains(&byte);
        shown.extend(value.bytes().map(|byte| if is_syntax(byte) { char::from(byte) } else { '*' }));
    }
    shown
}
