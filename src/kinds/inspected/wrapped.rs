//! The roles of the whole objects that a wrapper holds.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::parts::Assembly;
use super::roles::{add_volumes, count, role_of};
use crate::base::limits::REPLICAS_PER_JOB;
use crate::base::source::{Located, Location};
use crate::config::FieldPath;
use crate::job::{Extent, Job, Kind, Reading, Role};
use crate::k8s::document::Document;
use crate::k8s::schema::{Schema, Validity, built_in};
use crate::kinds;
use crate::yaml::{Node, map};

pub fn read(components: &Node, reading: &mut Reading) -> Assembly {
    let mut wrapped = Assembly::default();
    for component in components.items() {
        let object = &component["template"];
        let roles = match kinds::find(object["apiVersion"].str(), object.kind(), reading.settings) {
            Some(kind) => roles_of(kind, object, reading),
            None => Ok(of_pod_sets(component, reading)),
        };
        match roles {
            Ok(roles) => wrapped.roles.extend(roles),
            Err(reason) => wrapped.unknown_pods = Some(reason),
        }
    }
    wrapped
}

/// The roles of a job inside another object, or why its Pods are not known.
pub fn roles_of(kind: &'static Kind, object: &Node, reading: &mut Reading) -> Result<Vec<Role>, String> {
    let Some(job) = read_job(kind, object, reading) else { return Ok(Vec::new()) };
    match job.facts().unknown_pods() {
        Some(reason) => Err(reason.into()),
        None => Ok(of_job(job, reading)),
    }
}

fn read_job(kind: &'static Kind, object: &Node, reading: &mut Reading) -> Option<Job> {
    let mut root = object.clone();
    if !kind.slug.is_empty() && schema_of(kind).check(&mut root, reading.findings) == Validity::Unusable {
        return None;
    }
    root["metadata"].set_default("namespace", &reading.root["metadata"]["namespace"]);
    let document = Document { source: Location::of(object.span())?.source, root };
    Job::read(kind, document, reading.settings, reading.references, reading.findings)
}

/// The roles of a wrapped job get the Pods that its own operator makes.
fn of_job(job: Job, reading: &mut Reading) -> Vec<Role> {
    // The wrapper is refused for its size later, and expanding it would build lists of that many hosts.
    if job.pod_count() > REPLICAS_PER_JOB {
        return job.roles;
    }
    job.operator.check(&job, reading.findings);
    reading.referenced_inputs.merge(&job.referenced_inputs);
    let objects = job.expand(Extent::Last, None);
    let mut roles = job.roles;
    for object in objects {
        let Some((role, pod)) = object.role.and_then(|at| roles.get_mut(at)).zip(object.pod()) else { continue };
        role.template = map! { "metadata" => map! { "labels" => pod.labels(), "annotations" => pod.annotations() }, "spec" => &pod["spec"] };
        add_volumes(&mut role.template, claim_templates(&object.node));
    }
    roles.into_iter().map(|role| Role { replicas_path: None, ..role }).collect()
}

fn schema_of(kind: &'static Kind) -> Arc<Schema> {
    static MADE: Mutex<BTreeMap<&str, Arc<Schema>>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let make = || match built_in::position(&kind.api_version(), kind.name) {
        Some(at) => Schema::of_built_in(&built_in::VALIDATED[at]),
        None => Schema::of_kind(kind.spec_schema),
    };
    made.entry(kind.slug).or_insert_with(|| make().into()).clone()
}

/// Any other object has the templates that its component declares, else those of a Pod or a Deployment.
fn of_pod_sets(component: &Node, reading: &mut Reading) -> Vec<Role> {
    let object = &component["template"];
    let declared = component["podSets"].items().iter();
    let mut pod_sets: Vec<_> =
        declared.map(|set| (FieldPath(set["path"].str().into()).find(component), &set["replicas"])).collect();
    if pod_sets.is_empty() {
        let usual = [object, &object["spec"]["template"]].into_iter().find(|pod| pod["spec"]["containers"].exists());
        pod_sets.extend(usual.map(|template| (template, &object["spec"]["replicas"])));
    }
    let role = |(pod, replicas): (&Node, &Node)| {
        let metadata = map! { "labels" => pod.labels(), "annotations" => pod.annotations() };
        let template = map! { "metadata" => metadata, "spec" => pod.get("spec")? }.located(pod);
        let mut role = role_of(object.name(), &template, reading.findings)?;
        role.replicas = if replicas.exists() { count(replicas, reading.findings)? } else { 1 };
        add_volumes(&mut role.template, claim_templates(object));
        Some(role)
    };
    pod_sets.into_iter().filter_map(role).collect()
}

fn claim_templates(workload: &Node) -> impl Iterator<Item = &str> {
    workload["spec"]["volumeClaimTemplates"].items().iter().map(Node::name)
}
