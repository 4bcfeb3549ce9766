//! `muster render`.

use rayon::prelude::*;

use super::input::Input;
use super::{Exit, Outcome, output};
use crate::pipeline::{Analysis, Purpose};
use crate::report::manifests::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// Stop at the operator's own objects, without the pass that makes them safe to sync
    #[arg(long)]
    verbatim: bool,
    /// The form of the manifests
    #[arg(long, default_value = "yaml")]
    format: Format,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> Outcome {
    let settings = args.input.flags.settings()?;
    let analysis =
        args.input.analyze(&settings, if args.verbatim { Purpose::RenderVerbatim } else { Purpose::Deliver })?;
    print(&analysis, args.format)
}

/// Prints the diagnostics, and then every object or, after any error, none.
pub fn print(analysis: &Analysis, format: Format) -> Outcome {
    output::diagnostics(analysis);
    if analysis.summary.errors > 0 {
        return Ok(Exit::Faults);
    }
    let others: Vec<_> = analysis.inventory.repo.iter().map(|document| document.root.clone()).collect();
    let mut stream = manifests::Stream::new(format);
    output::data(&stream.part(format.encode(&others)))?;
    // Nothing can fail from here on, so jobs go out in batches and are never all in memory.
    let positions: Vec<_> = (0..analysis.jobs.len()).collect();
    for batch in positions.chunks(64) {
        let parts: Vec<_> = batch.par_iter().map(|&at| format.encode(&analysis.objects(at))).collect();
        parts.into_iter().try_for_each(|part| output::data(&stream.part(part)))?;
    }
    output::data(&stream.end())?;
    Ok(Exit::Clean)
}
