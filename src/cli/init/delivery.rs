//! The settings with which muster sizes, names and renders the jobs that nothing applies yet.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{create, toml_list};
use crate::base::diagnostic::Failure;
use crate::base::files;
use crate::base::paths::{absolute, relative_to};
use crate::base::source::read_text;
use crate::base::words::{one_of, series};
use crate::cli::progress;
use crate::config::{BuildSource, Emit, SettingsFile};
use crate::pipeline::{Analysis, AppliedBy, Delivery, Fate, Invocation, Request, Scope};

/// With more overlays and charts than this, the repo is a collection and they are no clusters of one team.
const MOST_ENVS: usize = 8;
const OUTPUT_FOLDER: &str = "rendered";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Controller {
    /// Argo CD runs muster as a plugin
    Argocd,
    /// Flux applies a folder that `muster render` writes
    Flux,
}

pub fn emit_key(emit: Emit) -> String {
    let emit = if emit == Emit::Jobs { "jobs" } else { "pods" };
    format!(
        "# What to deliver: \"pods\" needs no operator, and \"jobs\" is for a cluster that runs the operators.\nemit = \"{emit}\"\n\n"
    )
}

/// Adds to the settings, and returns what the user has to do next. `None` if they already say what to deliver, since
/// other settings could restart the jobs.
pub fn set_up(file: &Path, controller: Controller, emit: Option<Emit>) -> Result<Option<Vec<String>>, Failure> {
    let before = invocation(file)?;
    let settings = before.settings(None)?;
    if settings.names_its_input() || settings.out.is_some() || before.file.envs().next().is_some() {
        return Ok(None);
    }
    let root = file.parent().unwrap_or(Path::new(""));
    let analysis = progress::run(&Request { allows_empty: true, ..Request::new(&before, Scope::Everything) })?;
    let mut sources = unused_sources(&analysis);
    let mut next = Vec::new();
    if sources.len() > MOST_ENVS {
        next.push(format!("Of the {} overlays and charts, list those to deliver under [[sources]].", sources.len()));
        sources.clear();
    }
    let mut paths = plain_paths(&analysis, root);
    if paths.is_empty() && sources.is_empty() {
        create(&root.join("jobs/.gitkeep"), "")?;
        paths.insert("jobs".into());
        next.push("Put the jobs that muster is to deliver in jobs/.".into());
    }

    let text = read_text(file).map_err(|error| error.failure(file))?;
    let own: toml::Table = text.parse().unwrap_or_default();
    let mut keys =
        format!("# What muster delivers. A job in any other folder is left out.\npaths = {}\n\n", toml_list(&paths));
    if !own.contains_key("emit") {
        keys += &emit_key(emit.unwrap_or(Emit::Jobs));
    }
    if !own.contains_key("on-edit") {
        keys += "# An edit replaces a job that runs to an end, since most operators ignore or refuse an update.\n";
        keys += "on-edit = \"auto\"\n\n";
    }
    if controller == Controller::Flux {
        // Flux prunes by folder, so no env's folder may lie in another's.
        let out = if sources.len() > 1 { format!("{OUTPUT_FOLDER}/plain-files") } else { OUTPUT_FOLDER.into() };
        keys += &format!("# The folder that `muster render` writes, and Flux applies.\nout = \"{out}\"\n\n");
    }
    // A key belongs to the table above it, so these go before the first setting that could open one.
    let after_version =
        ["version = 1\n\n", "version = 2\n\n"].iter().find_map(|line| Some(text.find(line)? + line.len()));
    let (head, rest) = text.split_at(after_version.unwrap_or(0));
    let whole = [head, &keys, rest, &source_tables(&sources, root, controller)].concat();
    files::replace(file, whole.as_bytes())?;

    next.extend(steps(&invocation(file)?, !paths.is_empty() || sources.len() == 1, controller)?);
    Ok(Some(next))
}

fn invocation(file: &Path) -> Result<Invocation, Failure> {
    Ok(Invocation::new(Default::default(), SettingsFile::read(Some(file))?, None))
}

/// The overlays and charts that hold jobs, build, and that nothing applies.
fn unused_sources(analysis: &Analysis) -> Vec<&BuildSource> {
    let unused = analysis.targets.iter().filter(|target| target.applied_by == AppliedBy::Nobody && target.is_built());
    unused.filter(|target| !target.jobs.is_empty()).filter_map(|target| target.source.as_ref()).collect()
}

/// The largest folders that hold objects and nothing of another target, so that a job which is added there is covered.
fn plain_paths(analysis: &Analysis, root: &Path) -> BTreeSet<PathBuf> {
    let fates = analysis.report.fates.iter().map(|(path, fate)| (PathBuf::from(relative_to(root, path)), fate));
    let (built, plain): (Vec<_>, Vec<_>) =
        fates.partition(|(_, fate)| matches!(fate, Fate::Built(_) | Fate::NotBuilt(_)));
    let shared: HashSet<_> = built.iter().flat_map(|(path, _)| path.ancestors()).collect();
    let holds_objects = |(path, fate): &&(PathBuf, &Fate)| {
        matches!(fate, Fate::Read { .. } | Fate::Unchecked(_)) || path.file_stem() == Some("kustomization".as_ref())
    };
    let largest = |(path, _): &(PathBuf, &Fate)| {
        let own = path.ancestors().take_while(|folder| !shared.contains(folder));
        let top = own.filter(|folder| !folder.as_os_str().is_empty()).last()?;
        Some(if top == path && shared.is_empty() { PathBuf::from(".") } else { top.into() })
    };
    let paths: BTreeSet<_> = plain.iter().filter(holds_objects).filter_map(largest).collect();
    if paths.contains(Path::new(".")) { [".".into()].into() } else { paths }
}

/// One source is applied together with the plain files. Several are alternatives, and each gets an env.
fn source_tables(sources: &[&BuildSource], root: &Path, controller: Controller) -> String {
    if let [only] = sources {
        return format!("\n# What to build and deliver.\n[[sources]]\n{}\n", source_keys(only, root).join("\n"));
    }
    let (mut text, mut names) = (String::new(), HashSet::new());
    for source in sources {
        let last_values = if let BuildSource::Chart(chart) = source { chart.values.last() } else { None };
        let folder = absolute(source.folder());
        let own = last_values.map_or(folder.file_name(), |file| file.file_stem()).unwrap_or_default().to_string_lossy();
        let own = own.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-");
        let mut numbered = [own.clone()].into_iter().chain((2..).map(|number| format!("{own}-{number}")));
        let name = numbered.find(|name| names.insert(name.clone())).unwrap_or_default();
        text += &format!("\n[env.{name}]\npaths = []\nsources = [{{ {} }}]\n", source_keys(source, root).join(", "));
        if controller == Controller::Flux {
            text += &format!("out = \"{OUTPUT_FOLDER}/{name}\"\n");
        }
    }
    text
}

fn source_keys(source: &BuildSource, root: &Path) -> Vec<String> {
    let folder = relative_to(root, source.folder());
    let folder = toml::Value::from(if folder.is_empty() { "." } else { &folder });
    match source {
        BuildSource::Kustomization(_) => vec![format!("kustomize = {folder}")],
        BuildSource::Chart(chart) if chart.values.is_empty() => vec![format!("chart = {folder}")],
        BuildSource::Chart(chart) => {
            let values = toml_list(chart.values.iter().map(|file| relative_to(root, file)));
            vec![format!("chart = {folder}"), format!("values = {values}")]
        }
    }
}

/// Suggests a render only after a trial of it.
fn steps(invocation: &Invocation, has_top_level: bool, controller: Controller) -> Result<Vec<String>, Failure> {
    let names = has_top_level.then_some(None).into_iter().chain(invocation.file.envs().map(|(name, _)| Some(name)));
    let (mut working, mut failing) = (Vec::new(), Vec::new());
    for name in names {
        let env = invocation.env(invocation.settings(name)?, Some(Delivery::Rendered))?;
        let trial = progress::run(&Request::new(invocation, Scope::Written(vec![env.into()])));
        let command = name.map_or("muster render".into(), |name| format!("muster render --env {name}"));
        if trial.is_ok_and(|trial| !trial.has_errors()) { &mut working } else { &mut failing }.push(command);
    }
    let mut steps = vec![
        "If some of the jobs run already, set `snapshot` and run `muster lock --adopt`, so that they keep their names."
            .into(),
    ];
    if !failing.is_empty() {
        let commands = series(failing.iter().map(|command| format!("`{command}`")), "and");
        steps.push(format!("Mend the errors that {commands} would stop at, or list their files under `exclude`."));
    }
    if !working.is_empty() {
        steps.push(format!("Run {} to see what is delivered.", one_of(working)));
    }
    steps.push(match controller {
        Controller::Argocd => "Add the plugin to Argo CD, as docs/sync.md in muster's repo shows.".into(),
        Controller::Flux => {
            format!("Commit {OUTPUT_FOLDER}/ and have Flux apply it, as docs/sync.md in muster's repo shows.")
        }
    });
    Ok(steps)
}
