//! The target of a source that an Application leaves to muster's plugin: what `muster argocd` will render for it.

use std::path::Path;
use std::sync::Arc;

use super::homes::Home;
use super::plugin::releases::AppReleases;
use super::plugin::{self, PluginCall, Selected};
use super::{AppliedBy, Delivery, Loaded, Taken, TargetCluster, TargetSpec, own};
use crate::apps::{App, PluginSource};
use crate::base::diagnostic::Failure;
use crate::input::{BuildError, Selection, discover};
use crate::pipeline::coverage::Tally;
use crate::pipeline::envs::real_outputs;
use crate::pipeline::load::{RepoReading, Texts, build_failed};
use crate::pipeline::side::RepoSide;
use crate::pipeline::{Env, Request};

pub struct PluginLoader<'a> {
    pub request: &'a Request<'a>,
    pub side: &'a RepoSide<'a>,
    pub texts: &'a Texts,
    /// The top folder of the repo.
    pub root: &'a Path,
    /// The env of a target for which the plugin fails before it has one.
    pub fallback: &'a Arc<Env>,
}

impl PluginLoader<'_> {
    /// The target, and what became of the files of its folder. `None` if the flags leave its env out.
    pub fn load(&self, app: &Arc<App>, source: &PluginSource, home: Option<&Home>) -> Option<(Loaded, Tally)> {
        let spec = |env: &Arc<Env>| TargetSpec {
            applied_by: AppliedBy::Muster,
            delivery: Delivery::Rendered,
            cluster: home.map_or_else(|| TargetCluster::OfApp(app.cluster.clone()), |home| home.cluster_of(app)),
            ..TargetSpec::of_app(env, app)
        };
        match self.read(app, source, home.filter(|home| home.is_assigned)).transpose()? {
            Ok((own, tally)) => {
                let TargetSpec { build, unread_runtimes, env, .. } = own.spec;
                Some((Loaded { spec: TargetSpec { build, unread_runtimes, ..spec(&env) }, ..own }, tally))
            }
            Err(failure) => {
                let cause = format!("the plugin would fail: {}", failure.message);
                let mut target = Loaded::new(spec(self.fallback));
                target.fail(build_failed(BuildError::certain(app.definition.headline(), cause, failure.help)));
                Some((target, Tally::default()))
            }
        }
    }

    fn read(
        &self,
        app: &App,
        source: &PluginSource,
        assigned: Option<&Home>,
    ) -> Result<Option<(Loaded, Tally)>, Failure> {
        let env = Arc::new(self.env(app, source, assigned)?);
        let chosen = self.request.invocation.input.flags.config.env.as_deref();
        if assigned.is_none() && chosen.is_some() && chosen != env.name() {
            return Ok(None);
        }
        let reading = RepoReading::new(self.request, &env, self.texts);
        let entries = discover::discover(&env.selection, &env.settings, self.request.files)?;
        let (targets, tally) = own::load(&entries, reading, Taken::default(), &AppReleases::default(), false)?;
        Ok(targets.into_iter().next().map(|own| (own, tally)))
    }

    fn env(&self, app: &App, source: &PluginSource, assigned: Option<&Home>) -> Result<Env, Failure> {
        let Selected { input, file, mut settings, allows_empty } =
            plugin::select(&PluginCall::of(app, source, self.root))?;
        let flags = &self.request.invocation.input.flags;
        settings.allow.extend(&flags.allow);
        settings.locked &= !self.side.is_base();
        let snapshot = match &flags.cluster.snapshot {
            Some(path) => self.request.invocation.snapshot(Some(path))?,
            None => self.side.snapshot(settings.snapshot.as_deref(), settings.env_name.as_deref())?,
        };
        let env = Env::new(settings, &input, real_outputs(&file));
        let selection = Selection { is_of_app: true, allows_empty, ..env.selection.clone() };
        Ok(Env { snapshot: snapshot.or_else(|| assigned?.env.snapshot.clone()), selection, ..env })
    }
}
