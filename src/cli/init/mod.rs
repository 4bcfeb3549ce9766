//! `muster init`.

mod chart_values;
mod checking;
mod delivery;
mod layout;

use std::fs;
use std::path::{Path, PathBuf};

use self::checking::Checking;
use self::delivery::Controller;
use self::layout::RepoLayout;
use super::{CommandResult, Exit, output};
use crate::base::diagnostic::Failure;
use crate::base::files::{stage, write_failure};
use crate::config::{Emit, FILE_NAME};
use crate::report::style::{self, paint, printable};

const PLACEHOLDER: &str = concat!("OWNER/muster@v", env!("CARGO_PKG_VERSION"));
const WORKFLOW: &str = ".github/workflows/muster.yml";
const HOOKS: &str = ".pre-commit-config.yaml";

#[derive(clap::Args)]
pub struct InitArgs {
    /// Also have muster size, name and render the jobs for this controller
    #[arg(long, value_name = "CONTROLLER")]
    deliver: Option<Controller>,
    /// Deliver the job objects to a cluster that runs the operators, or their Pods to one that does not [default: jobs]
    #[arg(long, value_name = "WHAT")]
    emit: Option<Emit>,
    /// Where the workflow finds the GitHub Action; the default is a placeholder
    #[arg(long, value_name = "OWNER/REPO@REF", default_value = PLACEHOLDER)]
    action: String,
}

pub fn run(args: InitArgs) -> CommandResult {
    let layout = RepoLayout::find()?;
    let mut next = Vec::new();
    if layout.settings.is_none() {
        // With --deliver, the next step writes `emit` beside the other settings of delivery.
        write_settings(if args.deliver.is_none() { args.emit } else { None }, &mut next)?;
    }
    let settings = layout.settings.clone().unwrap_or_else(|| PathBuf::from(FILE_NAME));
    let delivery = match args.deliver {
        Some(controller) => delivery::set_up(&settings, controller, args.emit)?,
        None => None,
    };
    match (&layout.settings, &delivery) {
        (Some(_), Some(_)) => tell_written(&settings)?,
        (Some(_), None) => tell_kept(&settings)?,
        (None, _) => {}
    }

    let workflow = layout.to_root.join(WORKFLOW);
    if create(&workflow, &layout.workflow(&args.action))? && args.action == PLACEHOLDER {
        next.push(format!("In {}, replace OWNER with the account that hosts muster.", workflow.display()));
    }

    let (hooks, entry) = (layout.to_root.join(HOOKS), layout.hook_entry());
    if create(&hooks, &format!("repos:\n{entry}"))? {
        next.push("Run `pre-commit install` to check each commit.".into());
    } else if !fs::read_to_string(&hooks).is_ok_and(|text| text.contains("muster-check")) {
        next.push(format!("Add this under `repos` in {}:\n\n{entry}", hooks.display()));
    }

    next.push("Try `muster check`, `muster plan` and `muster targets`.".into());
    next.extend(delivery.into_iter().flatten().map(|step| printable(&step)));
    let steps: String = next.iter().map(|step| format!("  {step}\n")).collect();
    output::styled(&format!("\n{}\n{steps}", paint(style::STRONG, "Next")))?;
    Ok(Exit::Clean)
}

fn write_settings(emit: Option<Emit>, next: &mut Vec<String>) -> Result<(), Failure> {
    let checking = Checking::find()?;
    let is_new_repo = !checking.has_manifests();
    if !is_new_repo {
        output::styled(&(section("Found", checking.found()) + &section("Stays unchecked", checking.unchecked())))?;
    }
    let keys = checking.keys() + &emit.map(delivery::emit_key).unwrap_or_default();
    create(Path::new(FILE_NAME), &(include_str!("muster.toml.in").replace("@KEYS@", &keys) + &checking.tables()))?;
    if is_new_repo && fs::read_dir("jobs").map_or(true, |mut entries| entries.next().is_none()) {
        create(Path::new("jobs/.gitkeep"), "")?;
        create(Path::new("jobs/example.yaml"), include_str!("job.yaml.in"))?;
        next.push("Put your jobs in jobs/, or in any other folder.".into());
    }
    Ok(())
}

fn section(title: &str, lines: Vec<String>) -> String {
    let body: String = lines.iter().map(|line| format!("  {}\n", printable(line))).collect();
    if lines.is_empty() { body } else { format!("{}\n{body}\n", paint(style::STRONG, title)) }
}

fn toml_list(items: impl IntoIterator<Item = impl AsRef<Path>>) -> toml::Value {
    Vec::from_iter(items.into_iter().map(|item| item.as_ref().to_string_lossy().into_owned())).into()
}

/// Writes a whole file unless the name is taken, even by a dangling link. Returns whether it did.
fn create(path: &Path, content: &str) -> Result<bool, Failure> {
    if path.symlink_metadata().is_ok() {
        return tell_kept(path).map(|()| false);
    }
    let folder = Path::new(".").join(path.with_file_name(""));
    fs::create_dir_all(&folder)
        .and_then(|()| stage(&folder, content.as_bytes()))
        .and_then(|staged| staged.persist_noclobber(path).map_err(|failed| failed.error))
        .map_err(|error| write_failure(path, &error))?;
    tell_written(path).map(|()| true)
}

fn tell_written(path: &Path) -> Result<(), Failure> {
    output::styled(&format!("{} {}\n", paint(style::GOOD, "wrote"), printable(&path.to_string_lossy())))
}

fn tell_kept(path: &Path) -> Result<(), Failure> {
    output::styled(&format!("{}  {}, which exists\n", paint(style::NOTE, "kept"), printable(&path.to_string_lossy())))
}
