//! `muster argocd`: `render`, steered by the environment that Argo CD gives a plugin.

use std::env;
use std::mem::ManuallyDrop;

use super::{Exit, Outcome, output, render};
use crate::pipeline::plugin::{self, Call, Selected};
use crate::pipeline::{self, Delivery, Invocation, Request, Scope};
use crate::report::{self, manifests};

#[derive(clap::Args)]
pub struct Args {
    /// List the parameters that an Application can set, for Argo CD's interface
    #[arg(long)]
    announce: bool,
}

pub fn run(args: Args) -> Outcome {
    if args.announce {
        output::data(&report::pretty_json(&plugin::announcement()))?;
        return Ok(Exit::Clean);
    }
    let Selected { input, file, settings, allows_empty } = plugin::select(&Call {
        name: variable("ARGOCD_APP_NAME"),
        folder: ".".into(),
        source_path: variable("ARGOCD_APP_SOURCE_PATH"),
        parameters: variable("ARGOCD_APP_PARAMETERS"),
        namespace: variable("ARGOCD_APP_NAMESPACE"),
        kubernetes_version: variable("KUBE_VERSION").and_then(|version| version.parse().ok()),
    })?;
    let invocation = Invocation::new(input, file, None);
    let api_versions = variable("KUBE_API_VERSIONS").iter().flat_map(|all| all.split(',')).map(String::from).collect();
    let mut env = invocation.env(settings, Some(Delivery::Rendered))?;
    (env.api_versions, env.selection.is_of_app, env.selection.allows_empty) = (api_versions, true, allows_empty);
    let scope = Scope::Written(vec![env.into()]);
    let mut analysis = ManuallyDrop::new(pipeline::run(&Request::new(&invocation, scope))?);
    // Argo CD shows only the start of what a plugin says.
    analysis.report.diagnostics.sort_by_key(|found| std::cmp::Reverse(found.severity));
    render::print(&analysis, manifests::Format::Yaml)
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}
