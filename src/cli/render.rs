//! `muster render`.

use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::{CommandResult, Exit, invocation, output, progress};
use crate::base::diagnostic::Failure;
use crate::base::paths::absolute;
use crate::config::Settings;
use crate::deliver::output_dir::{self, Rendering};
use crate::pipeline::flags::Input;
use crate::pipeline::partial::{self, Reconciled};
use crate::pipeline::{Analysis, Confidential, Delivery, Env, Invocation, Request, Scope, Target};
use crate::report::manifests::{self, Format};
use crate::report::written;
use crate::sizing::lock::Lock;
use crate::yaml::Node;

#[derive(clap::Args)]
pub struct RenderArgs {
    /// Write a file for each job into this folder, or to standard output for `-` [default: `out` in muster.toml, else `-`]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write nothing: show how the folder and the lock would change, and exit with 1 if they would
    #[arg(long)]
    check: bool,
    /// Write the folder, and exit with 1 if that changed a file
    #[arg(long, conflicts_with = "check")]
    fail_on_change: bool,
    /// Print exactly what the operator would make; for reading, not for syncing
    #[arg(long)]
    verbatim: bool,
    /// The form of standard output; JSON is one `v1` List [default: yaml]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    input: Input,
}

impl RenderArgs {
    /// With --format or --verbatim the output is for reading, so it never goes to the configured folder.
    fn folder(&self, settings: &Settings) -> Option<PathBuf> {
        let configured = if self.format.is_none() && !self.verbatim { settings.out.clone() } else { None };
        self.out.clone().or(configured).filter(|folder| folder != Path::new("-"))
    }

    /// The envs that a check for drift covers if it names no folder and no env: all that have a folder of their own.
    fn envs_to_compare(&self, invocation: &Invocation) -> Vec<Option<String>> {
        let names_its_own = self.out.is_some() || self.input.target.is_some() || self.input.all_envs;
        if names_its_own || !self.check && !self.fail_on_change {
            return Vec::new();
        }
        let mut envs = invocation.covered_envs();
        envs.retain(|env| invocation.file.layer(env.as_deref()).is_some_and(|layer| layer.out.is_some()));
        envs
    }
}

/// Where one env goes.
struct OutputFolder {
    folder: PathBuf,
    /// Whether it is the configured folder, which holds all of the env's input.
    is_configured: bool,
}

pub fn run(args: RenderArgs) -> CommandResult {
    let invocation = invocation::start(args.input.clone())?;
    let Some(names) = invocation::written_envs(&invocation) else { return print_target(&args, &invocation) };
    let compared = args.envs_to_compare(&invocation);
    let names = if compared.is_empty() { names } else { compared.iter().map(Option::as_deref).collect() };
    let prepared: Vec<_> = names.iter().map(|name| prepare(&args, &invocation, *name)).collect::<Result<_, _>>()?;
    let (envs, destinations): (Vec<_>, Vec<_>) = prepared.into_iter().unzip();
    let folders: BTreeSet<_> = destinations.iter().flatten().map(|it| absolute(&it.folder)).collect();
    if args.input.all_envs && names != [None] && (folders.len() < envs.len() || args.out.is_some()) {
        let help = "give each [env.NAME] its own `out`, and drop --out, --format and --verbatim";
        return Err(Failure::new("--all-envs writes one folder for each env", help));
    }
    let mut analysis = ManuallyDrop::new(progress::run(&Request::new(&invocation, Scope::Written(envs)))?);
    if folders.is_empty() || analysis.has_errors() {
        return print(&analysis, args.format.unwrap_or(Format::Yaml));
    }
    let destinations: Vec<_> = destinations.into_iter().flatten().collect();
    let mut moved = Vec::new();
    for (target, OutputFolder { folder, is_configured }) in analysis.targets.iter_mut().zip(&destinations) {
        match partial::reconcile(target, folder, *is_configured, &invocation)? {
            Reconciled::MovedAway(files) => moved.push(files),
            Reconciled::Clashes(clashes) => {
                output::diagnostics(&clashes);
                return Ok(Exit::Faults);
            }
        }
    }
    output::diagnostics(&analysis);
    let parts = analysis.targets.iter().zip(&destinations).zip(moved).map(|((target, destination), moved_away)| {
        let rendering = Rendering { moved_away, ..target.rendering(|objects| Format::Yaml.encode(objects)) };
        (destination.folder.as_path(), rendering, target)
    });
    update_folders(&args, &parts.collect::<Vec<_>>(), &analysis.report.confidential)
}

fn prepare(
    args: &RenderArgs,
    invocation: &Invocation,
    name: Option<&str>,
) -> Result<(Arc<Env>, Option<OutputFolder>), Failure> {
    let mut settings = invocation.settings(name)?;
    let folder = args.folder(&settings);
    if folder.is_none() && (args.check || args.fail_on_change) {
        return Err(Failure::new(
            "there is no output folder to compare with",
            "pass --out DIR, or set `out` in muster.toml",
        ));
    }
    if folder.is_some() && args.format == Some(Format::Json) {
        return Err(Failure::new("an output folder is always YAML", "drop --format, or write to standard output"));
    }
    let is_configured = folder.is_some() && folder == settings.out;
    if is_configured {
        partial::check_folder_is_own(invocation, name)?;
    }
    settings.out = folder.clone().or(settings.out.take());
    let env = invocation.env(settings, Some(if args.verbatim { Delivery::Verbatim } else { Delivery::Rendered }))?;
    Ok((env.into(), folder.map(|folder| OutputFolder { folder, is_configured })))
}

/// Prints what would be applied for a target that is no env's own input.
fn print_target(args: &RenderArgs, invocation: &Invocation) -> CommandResult {
    let has_folder = args.out.as_ref().is_some_and(|folder| folder != Path::new("-"));
    if has_folder || args.check || args.fail_on_change || args.verbatim {
        let help = "drop --out, --check, --fail-on-change and --verbatim, or pipe the output into `muster render -`";
        return Err(Failure::new("only an env's own paths and sources can be kept in a folder or expanded", help));
    }
    let analysis = ManuallyDrop::new(progress::run(&Request::new(invocation, Scope::Everything))?);
    if !analysis.has_errors() && analysis.targets.iter().any(|target| !target.is_built()) {
        output::diagnostics(&analysis);
        return Ok(Exit::Faults);
    }
    print(&analysis, args.format.unwrap_or(Format::Yaml))
}

fn update_folders(
    args: &RenderArgs,
    parts: &[(&Path, Rendering, &Target)],
    confidential: &Confidential,
) -> CommandResult {
    // No folder is written unless all can be.
    if parts.len() > 1 && !args.check {
        parts.iter().try_for_each(|(folder, rendering, _)| output_dir::check_writable(folder, rendering))?;
    }
    let mut has_faults = false;
    for (folder, rendering, target) in parts {
        has_faults |= if args.check {
            compare(folder, rendering, target, confidential)? == Exit::Faults
        } else {
            write(folder, rendering, target)? && args.fail_on_change
        };
    }
    Ok(Exit::faults_if(has_faults))
}

/// Returns whether any file has changed.
fn write(folder: &Path, rendering: &Rendering, target: &Target) -> Result<bool, Failure> {
    let (settings, jobs) = (&target.settings, &target.jobs);
    let write_folder = || output_dir::write(folder, rendering);
    let (changes, has_lock_changed) = if settings.locked {
        (write_folder()?, false)
    } else {
        Lock::write_around(jobs, rendering.scope.is_none(), settings, write_folder)?
    };
    let lock = has_lock_changed.then(|| Lock::path(settings));
    output::styled(&written::output_dir(folder, &changes, lock.as_deref(), jobs.len()))?;
    Ok(has_lock_changed || !changes.is_empty())
}

fn compare(folder: &Path, rendering: &Rendering, target: &Target, confidential: &Confidential) -> CommandResult {
    let (settings, jobs) = (&target.settings, &target.jobs);
    let mut diff = output_dir::diff(folder, rendering, |path, old, new| confidential.diff(path, old, new))?;
    let lock = Lock::read(settings)?;
    let wanted = lock.updated(jobs, rendering.scope.is_none(), settings);
    if !settings.locked && wanted != lock {
        diff += &confidential.diff(&Lock::path(settings), &lock.to_text(), &wanted.to_text());
    }
    output::styled(&written::drift(folder, &diff))?;
    Ok(Exit::faults_if(!diff.is_empty()))
}

/// Prints the diagnostics, and then every object or, after any error, none.
pub fn print(analysis: &Analysis, format: Format) -> CommandResult {
    const JOBS_PER_BATCH: usize = 256;
    output::diagnostics(analysis);
    if analysis.has_errors() {
        return Ok(Exit::Faults);
    }
    let mut stream = manifests::Stream::new(format);
    // Nothing can fail from here on, so jobs go out in batches and are never all in memory.
    for target in &analysis.targets {
        for batch in target.items().chunks(JOBS_PER_BATCH) {
            let encode = |objects: &[Node]| format.encode(objects);
            let parts: Vec<String> = batch.par_iter().flat_map_iter(|&item| target.encoded(item, encode)).collect();
            parts.into_iter().try_for_each(|part| output::data(&stream.part(part)))?;
        }
    }
    output::data(&stream.end())?;
    Ok(Exit::Clean)
}
