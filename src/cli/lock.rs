//! `muster lock`.

use std::sync::Arc;

use super::{CommandResult, Exit, invocation, output, progress};
use crate::base::diagnostic::{Failure, Group};
use crate::config::RuleSelector;
use crate::pipeline::flags::Input;
use crate::pipeline::{Delivery, Env, Invocation, Request, Resize, Scope};
use crate::report::written;
use crate::sizing::lock::Lock;

#[derive(clap::Args)]
pub struct LockArgs {
    /// Size these jobs afresh, or all if none is named. A job whose count changes restarts
    #[arg(long, value_name = "JOB", num_args = 0.., conflicts_with = "locked")]
    resize: Option<Vec<String>>,
    /// Keep these jobs, or all if none is named, under the names that the snapshot shows, each until it is edited
    #[arg(long, value_name = "JOB", num_args = 0.., conflicts_with_all = ["locked", "resize"])]
    adopt: Option<Vec<String>>,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: LockArgs) -> CommandResult {
    let invocation = invocation::start(args.input)?;
    let names = invocation::written_envs(&invocation).ok_or_else(|| {
        Failure::new("the lock has the sizes of a whole env", "name the env with --env, in place of --target")
    })?;
    let envs: Vec<_> = names.into_iter().map(|name| env(&invocation, name)).collect::<Result<_, _>>()?;
    if (args.resize.is_some() || args.adopt.is_some()) && envs.iter().any(|env| env.snapshot.is_none()) {
        let action = if args.resize.is_some() { "resizing" } else { "adopting" };
        return Err(Failure::new(format!("{action} needs to see the cluster"), "pass --snapshot FILE or --live"));
    }
    let resize = match &args.resize {
        None => Resize::Nothing,
        Some(names) if names.is_empty() => Resize::All,
        Some(names) => Resize::Named(names),
    };
    let adopt = args.adopt.as_deref();
    let analysis = progress::run(&Request { resize, adopt, ..Request::new(&invocation, Scope::Written(envs)) })?;
    output::diagnostics(&analysis);
    if analysis.has_errors() {
        return Ok(Exit::Faults);
    }
    for target in &analysis.targets {
        let (settings, is_whole) = (&target.settings, target.partial_paths().is_none());
        let before = if settings.locked { None } else { Lock::write(&target.jobs, is_whole, settings)? };
        output::styled(&written::lock(target, before.as_ref(), settings))?;
    }
    Ok(Exit::Clean)
}

/// The sizes are for `render`, so they are chosen as it would choose them.
fn env(invocation: &Invocation, name: Option<&str>) -> Result<Arc<Env>, Failure> {
    let mut settings = invocation.settings(name)?;
    // `locked` in muster.toml would keep this command from bringing the lock up to date.
    settings.locked = invocation.input.flags.locked;
    // The rules about delivery depend on `emit`, which `render` may yet get as a flag.
    if settings.emit.is_none() {
        settings.allow.push(RuleSelector::Group(Group::Delivery));
    }
    Ok(invocation.env(settings, Some(Delivery::Rendered))?.into())
}
