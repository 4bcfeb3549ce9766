//! A runtime that an env renders, and that one of its plugin apps does not read.

use std::sync::Arc;

use super::{Loaded, Taken, TargetSpec};
use crate::base::diagnostic::{Findings, rules};
use crate::cluster::Resource;
use crate::input::Selection;
use crate::input::discover::{self, Class};
use crate::job::Job;
use crate::k8s::document::Document;
use crate::pipeline::load::{self, RepoReading};
use crate::{deliver, kinds, yaml};

rules! {
    /// A job's runtime lies under `paths`, and outside the folder of the job's Argo CD app.
    ///
    /// A runtime that muster delivers is part of the job's revision. The plugin reads only its app's folder, so it would
    /// give the job another name than `render` and `lock` do. Move the runtime out of `paths`, which keeps the name that
    /// runs, or into the app's folder.
    RUNTIME_OUTSIDE_APP = "runtime-outside-app", Delivery, Error;
}

/// The runtimes under the configured paths that the target of a plugin app has not read.
pub fn unread(own: &Loaded, RepoReading { files, env, .. }: RepoReading) -> Arc<[Document]> {
    let may_refer = own.files.iter().any(|file| file.source.text().contains("runtimeRef"));
    if !env.selection.is_of_app || env.selection.named.is_empty() || !may_refer {
        return Arc::default();
    }
    let mut read = Taken::default();
    read.add(own.inputs());
    let whole = Selection { named: Vec::new(), ..env.selection.clone() };
    let mut runtimes = Vec::new();
    for entry in discover::discover(&whole, &env.settings, files).unwrap_or_default() {
        if matches!(entry.class, Class::Manifest)
            && !read.has(&files.name(&entry.path))
            && let Ok(source) = files.read(&entry.path)
            && kinds::referenced().any(|resource| source.text().contains(resource.kind))
        {
            for parsed in yaml::parse(&source).unwrap_or_default() {
                let is_runtime =
                    |root: &&yaml::Node| kinds::referenced().any(|known| Resource::of(root) == Some(known));
                let roots = load::objects(&parsed.root).into_iter().filter(is_runtime);
                runtimes.extend(roots.map(|root| Document { source: source.clone(), root: root.clone() }));
            }
        }
    }
    runtimes.into()
}

pub fn check(job: &Job, target: &TargetSpec, findings: &mut Findings) {
    if target.unread_runtimes.is_empty() || !job.has_revision_in_name() {
        return;
    }
    let uses = deliver::uses::of_job(job);
    let is_used = |runtime: &&Document| {
        uses.keys().any(|(kind, name)| kind == runtime.root.kind() && name == runtime.root.name())
    };
    if let Some(runtime) = target.unread_runtimes.iter().find(is_used) {
        let message = format!(
            "the runtime `{}` in {} is outside this app's folder, so the app and `render` would name the job differently",
            runtime.root.name(),
            runtime.source.name()
        );
        let help = "move it out of `paths`, which keeps the name that runs, or into the app's folder";
        findings.report(&RUNTIME_OUTSIDE_APP, &job.root()["spec"]["runtimeRef"], message, help);
    }
}
