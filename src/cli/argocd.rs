//! `muster argocd`: `render`, steered by the environment that Argo CD gives a plugin.

use std::env;
use std::mem::ManuallyDrop;

use super::{CommandResult, Exit, output, render};
use crate::base::diagnostic::{Failure, Group, Severity};
use crate::config::RuleSelector;
use crate::pipeline::plugin::{self, PluginCall, Selected};
use crate::pipeline::{self, Analysis, Delivery, Invocation, Request, Scope};
use crate::report::{self, manifests};

#[derive(clap::Args)]
pub struct ArgocdArgs {
    /// List the parameters that an Application can set, for Argo CD's interface
    #[arg(long)]
    announce: bool,
}

pub fn run(args: ArgocdArgs) -> CommandResult {
    if args.announce {
        output::data(&report::pretty_json(&plugin::announcement()))?;
        return Ok(Exit::Clean);
    }
    let call = PluginCall {
        // An Application outside Argo CD's own namespace is called `NAMESPACE_NAME`.
        name: variable("ARGOCD_APP_NAME").and_then(|name| name.rsplit('_').next().map(String::from)),
        folder: ".".into(),
        source_path: variable("ARGOCD_APP_SOURCE_PATH"),
        parameters: variable("ARGOCD_APP_PARAMETERS"),
        namespace: variable("ARGOCD_APP_NAMESPACE"),
        kubernetes_version: variable("KUBE_VERSION").and_then(|version| version.parse().ok()),
    };
    let mut analysis = analyze(&call, None)?;
    // A queue or a class that the snapshot lacks may come from another app of the repo, which the plugin has not read.
    let mut errors = analysis.report.diagnostics.iter().filter(|found| found.severity == Severity::Error);
    if analysis.has_errors() && errors.all(|found| found.rule.group == Group::Cluster) && passes_in_its_repo(&call) {
        analysis = analyze(&call, Some(RuleSelector::Group(Group::Cluster)))?;
    }
    // Argo CD shows only the start of what a plugin says.
    analysis.report.diagnostics.sort_by_key(|found| std::cmp::Reverse(found.severity));
    render::print(&analysis, manifests::Format::Yaml)
}

/// Whether the repo defines the app, and `check --target` passes it with the other apps of its cluster in view.
fn passes_in_its_repo(call: &PluginCall) -> bool {
    let check = || {
        let invocation = plugin::check_of_app(call)?;
        pipeline::run(&Request { keeps_jobs: false, ..Request::new(&invocation, Scope::Everything) })
    };
    let passes =
        |analysis: Analysis| !analysis.has_errors() && analysis.targets.iter().all(|it| it.env.selection.is_of_app);
    call.name.is_some() && check().is_ok_and(passes)
}

/// The process ends with the command, so the result is never freed.
fn analyze(call: &PluginCall, allowed: Option<RuleSelector>) -> Result<ManuallyDrop<Analysis>, Failure> {
    let Selected { input, file, mut settings, allows_empty } = plugin::select(call)?;
    settings.allow.extend(allowed);
    let invocation = Invocation::new(input, file, None);
    let api_versions = variable("KUBE_API_VERSIONS").iter().flat_map(|all| all.split(',')).map(String::from).collect();
    let mut env = invocation.env(settings, Some(Delivery::Rendered))?;
    (env.api_versions, env.selection.is_of_app, env.selection.allows_empty) = (api_versions, true, allows_empty);
    let scope = Scope::Written(vec![env.into()]);
    pipeline::run(&Request::new(&invocation, scope)).map(ManuallyDrop::new)
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}
