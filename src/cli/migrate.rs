//! `muster migrate`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use super::{CommandResult, Exit, invocation, output};
use crate::base::diagnostic::{Diagnostic, Failure, Severity};
use crate::base::source::{Saved, decode};
use crate::base::{files, paths, words};
use crate::config::SettingsFile;
use crate::input::Files;
use crate::job::{self, Job};
use crate::k8s::digest;
use crate::migrate::{self, Difference, KINDS, MentionIndex, Migration};
use crate::pipeline::flags::Input;
use crate::pipeline::{self, Analysis, Invocation, Request, Scope};
use crate::report;

#[derive(clap::Args)]
#[command(
    mut_arg("paths", |paths| paths.value_name("JOB").help("Jobs, as [KIND/][NAMESPACE/]NAME, or their files and folders [default: all]")),
    after_help = "A PyTorchJob, MPIJob, JAXJob or XGBoostJob becomes a TrainJob. The manifests go to standard output, and what \
        differs for the processes to standard error. If something is lost, the exit status is 1."
)]
pub struct MigrateArgs {
    /// Use this runtime of the repo or the snapshot, and write none
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// Replace each job in its file, unless something is lost
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    input: Input,
}

/// The bytes of each file before and after.
type FileEdits = BTreeMap<PathBuf, [Vec<u8>; 2]>;

pub fn run(mut args: MigrateArgs) -> CommandResult {
    let is_name = |path: &mut PathBuf| {
        !path.exists() && path != Path::new("-") && path.extension().is_none_or(|it| it != "yaml" && it != "yml")
    };
    let names: Vec<_> =
        args.input.paths.extract_if(.., is_name).map(|name| name.to_string_lossy().into_owned()).collect();
    let invocation = invocation::start(args.input)?;
    let request = Request::new(&invocation, Scope::Everything);
    let before = ManuallyDrop::new(pipeline::run(&request)?);
    let chosen = chosen(&before, &names).inspect_err(|_| output::diagnostics(&before))?;
    let mut migrations = Vec::new();
    for (target, jobs) in before.targets.iter().zip(&chosen).filter(|(_, jobs)| !jobs.is_empty()) {
        migrations.extend(migrate::migrate(jobs, args.runtime.as_deref(), &target.inventory, &target.settings)?);
    }
    add_dependents(&mut migrations, &before);
    // An overlay's patches would no longer find a job that changed its kind beneath them.
    let mut bases = bases_of(&before);
    if args.write && !invocation.input.paths.is_empty() {
        bases.extend(bases_in_whole_repo(&invocation)?);
    }
    let is_base = |job: &Job| bases.contains(&paths::absolute(job.document.source.path()));
    migrations.iter_mut().filter(|it| is_base(it.old)).for_each(|it| it.range = None);
    let edits = edits(&mut migrations);
    let texts: HashMap<_, _> =
        edits.iter().filter_map(|(path, [_, after])| Some((path.clone(), decode(after).ok()?))).collect();
    add_refusals(&mut migrations, &before);
    if !texts.is_empty() {
        let after = pipeline::run(&Request { files: Files::Fixed(&texts), keeps_jobs: false, ..request.clone() })?;
        add_new_errors(&mut migrations, &before, &after);
    }

    let is_written = args.write && !migrations.iter().any(Migration::has_loss);
    if is_written {
        write(&edits)?;
    }
    let printed = migrations.iter().filter(|it| !is_written || it.range.is_none());
    output::data(&printed.map(|it| format!("---\n{}", it.text)).collect::<String>())?;
    output::stderr(&before.report.confidential.conceal(&report::migration::human(&migrations, args.write)));
    Ok(Exit::faults_if(migrations.iter().any(Migration::has_loss)))
}

/// A field that cannot be read is in neither simulation, so the comparison would not miss it.
fn add_refusals(migrations: &mut [Migration], before: &Analysis) {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for found in before.report.diagnostics.iter().filter(|found| found.is_refusal()) {
        if let Some(object) = found.object.as_deref() {
            by_name.entry(object.name.as_str()).or_default().push((object, found));
        }
    }
    for Migration { old, range, differences, .. } in migrations {
        let own = old.root().reference();
        for &(object, found) in by_name.get(own.name.as_str()).into_iter().flatten() {
            if *object == own && (range.is_none() || found.location.source.path() == old.document.source.path()) {
                let text = format!("the old job is invalid: {} ({}: {})", found.message, found.rule.name, found.help);
                differences.insert(0, Difference::loss("check", text));
            }
        }
    }
}

/// Counts each error that only the migrated repo has as a loss of the nearest migration.
fn add_new_errors(migrations: &mut [Migration], before: &Analysis, after: &Analysis) {
    fn errors(analysis: &Analysis) -> impl Iterator<Item = &Diagnostic> {
        analysis.report.diagnostics.iter().filter(|found| found.severity == Severity::Error)
    }
    // A finding's key has the object's kind and the field, and a migration changes both.
    let subject = |found: &Diagnostic| {
        (found.rule.name, found.object.as_ref().map(|object| (object.namespace.clone(), object.name.clone())))
    };
    let mut known = HashMap::<_, usize>::new();
    errors(before).for_each(|found| *known.entry(subject(found)).or_default() += 1);
    // The first migration of each file and name, of each name, and of each file.
    let mut nearest = HashMap::new();
    for (at, old) in migrations.iter().map(|migration| migration.old).enumerate() {
        for key in by_nearness(old.document.source.path(), Some(old.name.as_str())) {
            nearest.entry(key).or_insert(at);
        }
    }
    for found in errors(after) {
        if let Some(left) = known.get_mut(&subject(found)).filter(|left| **left > 0) {
            *left -= 1;
            continue;
        }
        let keys = by_nearness(found.location.source.path(), found.object.as_ref().map(|object| object.name.as_str()));
        let at = keys.iter().find_map(|key| nearest.get(key)).copied().unwrap_or_default();
        let text = format!("{} ({}: {})", found.message, found.rule.name, found.help);
        migrations[at].differences.insert(0, Difference::loss("check", text));
    }
}

fn by_nearness<'a>(file: &'a Path, name: Option<&'a str>) -> [(Option<&'a Path>, Option<&'a str>); 3] {
    [(Some(file), name), (None, name), (Some(file), None)]
}

/// The comparison sees neither other jobs, nor other targets, nor the app that syncs the job.
fn add_dependents(migrations: &mut [Migration], analysis: &Analysis) {
    let (mut jobs, mut others) = (Vec::new(), Vec::new());
    for target in &analysis.targets {
        jobs.extend(target.jobs.iter().map(Job::root));
        others.extend(target.inventory.repo.iter().map(|document| &document.root));
        others.extend(target.spec.app.iter().chain(&target.spec.parent).map(|app| &app.definition.root));
    }
    // Many apps may have one parent.
    let mut seen = HashSet::new();
    others.retain(|&object| seen.insert(std::ptr::from_ref(object)));
    let (jobs, others) = (MentionIndex::new(jobs), MentionIndex::new(others));
    for Migration { old, differences, .. } in migrations {
        let other_jobs = jobs.near(old).into_iter().filter(|job| job.name() != old.root().name());
        for difference in migrate::dependents(old, &other_jobs.chain(others.near(old)).collect::<Vec<_>>()) {
            if !differences.contains(&difference) {
                differences.insert(0, difference);
            }
        }
    }
}

/// A file that is named on the command line is read without the overlays that use it, so this reads the whole repo.
fn bases_in_whole_repo(invocation: &Invocation) -> Result<HashSet<PathBuf>, Failure> {
    let input = Input { paths: Vec::new(), target: None, ..invocation.input.clone() };
    let file = SettingsFile::read(input.flags.config.config.as_deref())?;
    let analysis = pipeline::run(&Request::new(&Invocation::new(input, file, None), Scope::Everything));
    Ok(analysis.as_ref().map(bases_of).unwrap_or_default())
}

/// The files from which a job is built.
fn bases_of(analysis: &Analysis) -> HashSet<PathBuf> {
    let built = analysis.targets.iter().flat_map(|target| &target.jobs).filter(|job| job.document.source.is_built());
    built.map(|job| paths::absolute(job.document.location(&job.root()["kind"]).traced().source.path())).collect()
}

/// The jobs to migrate, for each target. One that several targets share counts for the first.
fn chosen<'a>(analysis: &'a Analysis, names: &[String]) -> Result<Vec<Vec<&'a Job>>, Failure> {
    let all: Vec<_> = analysis.targets.iter().flat_map(|target| &target.jobs).collect();
    let kinds = words::series(KINDS, "or");
    let mut wanted = Vec::new();
    for name in names {
        let found = job::find(&all, name)?;
        if !KINDS.contains(&found.kind.id) {
            return Err(Failure::new(format!("{found} cannot be migrated"), format!("name a {kinds}")));
        }
        wanted.push(found.id());
    }
    let mut seen = HashSet::new();
    let mut is_chosen = |job: &&Job| {
        let place = job.document.headline();
        KINDS.contains(&job.kind.id)
            && (names.is_empty() || wanted.contains(&job.id()))
            && seen.insert((
                place.source.path().to_owned(),
                place.range(),
                job.document.source.is_built().then(|| digest::of(job.root())),
            ))
    };
    let chosen: Vec<Vec<_>> =
        analysis.targets.iter().map(|target| target.jobs.iter().filter(&mut is_chosen).collect()).collect();
    if chosen.iter().all(Vec::is_empty) {
        return Err(Failure::new(format!("there is no {kinds} that can be read"), "`muster plan` lists the jobs"));
    }
    Ok(chosen)
}

/// A job whose text is no file on the disk, such as standard input, loses its range.
fn edits(migrations: &mut [Migration]) -> FileEdits {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for migration in migrations.iter_mut().filter(|it| it.range.is_some()) {
        by_file.entry(migration.old.document.source.path()).or_default().push(migration);
    }
    let edit = |(path, mut migrations): (&Path, Vec<&mut Migration>)| {
        let text = migrations.first()?.old.document.source.text();
        let Some(saved) = std::fs::read(path).ok().and_then(|bytes| Saved::new(bytes, text)) else {
            migrations.iter_mut().for_each(|it| it.range = None);
            return None;
        };
        migrations.sort_by_key(|it| it.range.as_ref().map(|range| range.start));
        let parts = migrations.iter().filter_map(|it| Some((it.range.clone()?, it.text.strip_suffix('\n')?)));
        Some((path.to_owned(), [saved.bytes().to_vec(), saved.edited(parts)]))
    };
    by_file.into_iter().filter_map(edit).collect()
}

fn write(edits: &FileEdits) -> Result<(), Failure> {
    if let Some((path, _)) =
        edits.iter().find(|(path, [before, _])| !std::fs::read(path).is_ok_and(|now| now == *before))
    {
        return Err(Failure::new(
            format!("{} changed meanwhile, so no file was written", path.display()),
            "run the command again",
        ));
    }
    edits.iter().try_for_each(|(path, [_, after])| files::replace(path, after))
}
