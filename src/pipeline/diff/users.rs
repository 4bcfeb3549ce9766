//! The jobs that use each object of a cluster.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::deliver::repo;
use crate::deliver::uses::{self, Use, Uses};
use crate::job::Job;
use crate::pipeline::{Target, TargetCluster};
use crate::yaml::{Node, Text};

/// The key is a kind, a name and the job's namespace. Each job is also under the empty namespace.
#[derive(Default)]
struct Users<'a>(HashMap<[Text; 3], Vec<(&'a Job, Use)>>);

/// The users on each cluster of one side, worked out when they are first asked for.
pub struct UsersByCluster<'a>(HashMap<&'a TargetCluster, (Vec<&'a Target>, OnceLock<Users<'a>>)>);

impl<'a> UsersByCluster<'a> {
    pub fn new(targets: &'a [Target]) -> Self {
        let mut clusters = HashMap::<_, (Vec<_>, _)>::new();
        targets.iter().for_each(|target| clusters.entry(&target.cluster).or_default().0.push(target));
        Self(clusters)
    }

    pub fn of(&self, object: &Node, cluster: &TargetCluster) -> &[(&'a Job, Use)] {
        self.0.get(cluster).map_or(&[], |(targets, users)| users.get_or_init(|| Users::new(targets)).of(object))
    }
}

impl<'a> Users<'a> {
    fn new(targets: &[&'a Target]) -> Self {
        let mut users = Self::default();
        for (job, target) in targets.iter().flat_map(|target| target.jobs.iter().map(move |job| (job, target))) {
            for ((kind, name), how) in with_indirect(job, target) {
                for namespace in [job.namespace_or_default(), ""] {
                    users.0.entry([kind.clone(), name.clone(), namespace.into()]).or_default().push((job, how));
                }
            }
        }
        users
    }

    fn of(&self, object: &Node) -> &[(&'a Job, Use)] {
        let name = &object["metadata"]["name"];
        let (kind, name) = match object.kind() {
            "ResourceQuota" | "LimitRange" => ("Namespace", object.namespace()),
            "SealedSecret" => ("Secret", object["spec"]["template"]["metadata"]["name"].or(name).str()),
            "ExternalSecret" => ("Secret", object["spec"]["target"]["name"].or(name).str()),
            kind => (kind, name.str()),
        };
        self.0.get(&[kind, name, object.namespace()].map(Text::from)).map_or(&[], Vec::as_slice)
    }
}

/// A job also uses what its objects use, such as the ClusterQueue behind its LocalQueue.
fn with_indirect(job: &Job, target: &Target) -> Uses {
    let mut known = uses::of_job(job);
    let mut unread: Vec<_> = known.keys().cloned().collect();
    while let Some((kind, name)) = unread.pop() {
        // The keys of these are the user's own, and name no object.
        if kind == "ConfigMap" || kind == "Secret" {
            continue;
        }
        let Some(document) = repo::find(&target.inventory.repo, job, &kind, &name) else { continue };
        for (key, how) in uses::of_object(&document.root) {
            known.entry(key.clone()).or_insert_with(|| {
                unread.push(key);
                how
            });
        }
    }
    known
}
