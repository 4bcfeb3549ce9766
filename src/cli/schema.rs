//! `muster schema`.

use serde_json::Value;

use super::{CommandResult, Exit, output};
use crate::base::diagnostic::Failure;
use crate::base::words;
use crate::cluster::SnapshotFile;
use crate::config::{FILE_NAME, SettingsTable};
use crate::k8s::schema;
use crate::report;
use crate::report::editor_schemas::kinds_with_schemas;

#[derive(clap::Args)]
pub struct SchemaArgs {
    /// A kind such as `PyTorchJob` or `mpijob-v2beta1`, or `config`, or `snapshot`; with none, list them
    kind: Option<String>,
    /// Leave out Kubernetes' descriptions of its own fields, which are most of the text
    #[arg(long)]
    brief: bool,
}

type Generate = fn() -> Value;

/// muster's own files.
const FILES: &[(&str, Generate)] = &[
    ("config", || schema::of_settings::<SettingsTable>("muster.toml")),
    ("snapshot", || schema::of_settings::<SnapshotFile>("muster snapshot")),
];

pub fn run(args: SchemaArgs) -> CommandResult {
    let names = kinds_with_schemas(args.brief).map(|(slug, _)| slug).chain(FILES.iter().map(|(name, _)| *name));
    let Some(wanted) = args.kind else {
        output::data(&names.flat_map(|name| [name, "\n"]).collect::<String>())?;
        return Ok(Exit::Clean);
    };
    // A bare name means the kind's first version, which is its current one.
    let is_wanted = |name: &str| {
        name.eq_ignore_ascii_case(&wanted)
            || name.split('-').next().is_some_and(|bare| bare.eq_ignore_ascii_case(&wanted))
    };
    let of_kind = kinds_with_schemas(args.brief).find(|(slug, kind)| is_wanted(slug) || is_wanted(kind.kind));
    let of_file = FILES.iter().find(|(name, _)| is_wanted(name) || *name == "config" && wanted == FILE_NAME);
    let found = match (of_kind, of_file) {
        (Some((_, kind)), _) => kind.schema(),
        (None, Some((_, generate))) => generate(),
        (None, None) => {
            return Err(Failure::new(format!("there is no schema for `{wanted}`"), words::suggest(&wanted, names)));
        }
    };
    output::data(&report::pretty_json(&found))?;
    Ok(Exit::Clean)
}
