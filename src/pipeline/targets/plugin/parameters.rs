//! The parameters of an Application, which stand for flags of `render`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use serde::Deserialize;
use serde_json::{Value, json};

use super::checkout::PluginCheckout;
use crate::base::diagnostic::Failure;
use crate::base::words;
use crate::pipeline::flags::Input;

const WHERE_TO_MEND: &str = "correct `spec.source.plugin.parameters` in the Application";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Collection {
    String,
    Array,
    Map,
}

struct Parameter {
    name: &'static str,
    collection: Collection,
    tooltip: &'static str,
    /// Takes one value. An error may give the fix after `; `.
    apply: fn(&mut Input, &str, &PluginCheckout) -> Result<(), String>,
}

const PARAMETERS: &[Parameter] = &[
    Parameter {
        name: "env",
        collection: Collection::String,
        tooltip: "The [env.NAME] of muster.toml to lay over the other settings",
        apply: |input, name, _| store(&mut input.flags.config.env, name.into()),
    },
    Parameter {
        name: "paths",
        collection: Collection::Array,
        tooltip: "The files and folders of jobs, from the app's folder",
        apply: |input, path, checkout| add_path(&mut input.paths, path, checkout),
    },
    Parameter {
        name: "namespace",
        collection: Collection::String,
        tooltip: "The namespace of objects that name none",
        apply: |input, name, _| store(&mut input.flags.namespace, name.into()),
    },
    Parameter {
        name: "gang",
        collection: Collection::String,
        tooltip: "The gang scheduling back end: none, volcano, scheduler-plugins, kueue, kubernetes or pdb",
        apply: |input, name, _| store(&mut input.flags.gang, choice(name)?),
    },
    Parameter {
        name: "emit",
        collection: Collection::String,
        tooltip: "pods, or jobs for a cluster that runs the operators",
        apply: |input, name, _| store(&mut input.flags.emit, choice(name)?),
    },
    Parameter {
        name: "snapshot",
        collection: Collection::String,
        tooltip: "A committed cluster snapshot, from the app's folder",
        apply: |input, path, checkout| store(&mut input.flags.cluster.snapshot, checkout.parameter_path(path)?),
    },
    Parameter {
        name: "locked",
        collection: Collection::String,
        tooltip: "false lets the snapshot size jobs that muster.lock lacks, so a new snapshot may restart them",
        apply: |input, text, _| text.parse().map(|locked| input.flags.locked = locked).map_err(|_| not_a_flag(text)),
    },
    Parameter {
        name: "allow",
        collection: Collection::Array,
        tooltip: "Rules and rule groups to silence",
        apply: |input, names, _| {
            names.split(',').try_for_each(|name| name.trim().parse().map(|rule| input.flags.allow.push(rule)))
        },
    },
    Parameter {
        name: "crd",
        collection: Collection::Array,
        tooltip: "CustomResourceDefinitions to validate against, from the app's folder",
        apply: |input, path, checkout| add_path(&mut input.flags.crd, path, checkout),
    },
    Parameter {
        name: "values",
        collection: Collection::Array,
        tooltip: "Files of template values, from the app's folder",
        apply: |input, path, checkout| add_path(&mut input.flags.values, path, checkout),
    },
    Parameter {
        name: "set",
        collection: Collection::Map,
        tooltip: "Template values; a key may be dotted",
        apply: |input, pair, _| {
            input.flags.set.push(pair.into());
            Ok(())
        },
    },
    Parameter {
        name: "var",
        collection: Collection::Map,
        tooltip: "Values for $NAME and ${NAME}",
        apply: |input, pair, _| {
            input.flags.sources.var.push(pair.into());
            Ok(())
        },
    },
    Parameter {
        name: "var-file",
        collection: Collection::Array,
        tooltip: "Files of NAME=value lines, from the app's folder",
        apply: |input, path, checkout| add_path(&mut input.flags.sources.var_file, path, checkout),
    },
];

/// One entry of `ARGOCD_APP_PARAMETERS`.
#[derive(Deserialize)]
struct Given {
    name: String,
    string: Option<String>,
    array: Option<Vec<String>>,
    map: Option<BTreeMap<String, String>>,
}

pub fn announcement() -> Vec<Value> {
    let announce = |Parameter { name, collection, tooltip, .. }: &Parameter| {
        let mut entry = json!({ "name": name, "title": name, "tooltip": tooltip, "collectionType": collection.name() });
        if *name == "locked" {
            entry["string"] = "true".into();
        }
        entry
    };
    PARAMETERS.iter().map(announce).collect()
}

/// `text` is absent when the app has no plugin block, and `null` when that has no parameters.
pub fn read(text: Option<&str>, checkout: &PluginCheckout) -> Result<Input, Failure> {
    let all: Option<Vec<Given>> = serde_json::from_str(text.unwrap_or("null")).map_err(|error| {
        Failure::new(format!("ARGOCD_APP_PARAMETERS is not a list of parameters: {error}"), WHERE_TO_MEND)
    })?;
    let mut input = Input::default();
    (input.flags.locked, input.flags.are_parameters) = (true, true);
    for given in all.into_iter().flatten() {
        let name = given.name.clone();
        let parameter = PARAMETERS.iter().find(|known| known.name == name).ok_or_else(|| {
            let names = PARAMETERS.iter().map(|known| known.name);
            Failure::new(format!("there is no parameter `{name}`"), words::suggest(&name, names))
        })?;
        let values = given.values(parameter.collection);
        values
            .and_then(|values| values.iter().try_for_each(|value| (parameter.apply)(&mut input, value, checkout)))
            .map_err(|problem| {
                let (message, help) = problem.rsplit_once("; ").unwrap_or((&problem, WHERE_TO_MEND));
                Failure::new(format!("in the parameter `{name}`, {message}"), help)
            })?;
    }
    Ok(input)
}

impl Given {
    /// A string also serves as an array of one, and `KEY=VALUE` strings as a map.
    fn values(self, wanted: Collection) -> Result<Vec<String>, String> {
        let (array, map) = (self.array.unwrap_or_default(), self.map.unwrap_or_default());
        if wanted == Collection::String && !array.is_empty() || wanted != Collection::Map && !map.is_empty() {
            return Err(format!("the value has the wrong form; give it under `{}`", wanted.name()));
        }
        let pairs = map.into_iter().map(|(key, value)| format!("{key}={value}"));
        // A field that was cleared in Argo CD's interface arrives as an empty string.
        Ok(self.string.into_iter().chain(array).chain(pairs).filter(|value| !value.is_empty()).collect())
    }
}

impl Collection {
    fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Array => "array",
            Self::Map => "map",
        }
    }
}

fn store<T>(slot: &mut Option<T>, value: T) -> Result<(), String> {
    slot.replace(value).map_or(Ok(()), |_| Err("there are two values; remove one".into()))
}

fn add_path(paths: &mut Vec<PathBuf>, written: &str, checkout: &PluginCheckout) -> Result<(), String> {
    checkout.parameter_path(written).map(|path| paths.push(path))
}

fn choice<T: ValueEnum>(written: &str) -> Result<T, String> {
    T::from_str(written, false).map_err(|_| {
        let choices: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        format!("`{written}` is unknown; {}", words::suggest(written, choices.iter().map(|known| known.get_name())))
    })
}

fn not_a_flag(written: &str) -> String {
    format!("`{written}` is unknown; use `true` or `false`")
}
