//! The objects beside the jobs, which are delivered as they were written.

mod device_selectors;
mod served;

use super::objects::{check_envelope, check_rules_of_kind, data, pod_of, rule_of_kind};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words::excerpt;
use crate::cluster::Inventory;
use crate::config::Settings;
use crate::k8s::schema::{Validity, built_in};
use crate::kinds;
use crate::rules::admission::Admission;
use crate::rules::pod::{self, ClusterFacts, versions};
use crate::rules::schemas::Schemas;
use crate::rules::validator::Validator;
use crate::rules::{ignores, queues};
use crate::yaml::Node;

rules! {
    /// An object passes through with less checking than a job gets.
    ///
    /// muster has no schema for its kind, or it asks for GPUs and is no job that muster knows. Pass the kind's CRD with
    /// `--crd` to have its fields checked. Declare the kind under `[[workloads]]` to have its Pods checked and its GPUs
    /// counted when other jobs are sized.
    pub NOT_CHECKED = "not-checked", Pitfall, Note;
}

pub fn check(object: &Node, schemas: &Schemas, inventory: &Inventory, settings: &Settings, findings: &mut Findings) {
    let first = findings.count();
    judge(object, schemas, inventory, settings, findings);
    findings.revise(first, |found| !ignores(object, found.rule));
}

fn judge(object: &Node, schemas: &Schemas, inventory: &Inventory, settings: &Settings, findings: &mut Findings) {
    let cluster = ClusterFacts { inventory, version: inventory.version(settings.kubernetes_version) };
    if data::is_encrypted(object) {
        let message = format!("this {} is encrypted, so it is not checked", excerpt(object.kind()));
        findings
            .report(&NOT_CHECKED, &object["kind"], message, "run `muster check` on a decrypted copy")
            .once_per_kind();
        return;
    }
    let is_served = served::check(object, schemas, cluster.version, findings);
    let schema = if is_served { schemas.find(object, None) } else { None };
    let is_built_in = built_in::position(object["apiVersion"].str(), object.kind()).is_some();
    let mut decoded = data::without_placeholders(object);
    let validity = schema.map(|schema| schema.check(&mut decoded, findings));
    check_envelope(&mut Validator::new(object, object.kind(), None, findings).for_version(cluster.version));
    // A value that the schema refuses is gone from `decoded`, so these rules would report it again as missing.
    if is_built_in && validity == Some(Validity::Valid) {
        check_built_in(&mut decoded, cluster, schemas, findings);
    }
    let referenced = kinds::referenced_kind(object);
    if validity == Some(Validity::Valid) {
        if let Some(kind) = referenced {
            (kind.check)(&decoded, findings);
        }
        queues::check(&decoded, inventory, findings);
    }
    // A CRD's rules would say again what muster has said in its own words.
    if let Some(schema) = schema
        && !findings.has_invalid()
    {
        schema.check_rules(&decoded, None, schemas.environment(), findings);
    }
    if findings.has_invalid() {
        return;
    }
    Admission::new(inventory, schemas, settings).check_written(&decoded, findings);
    // The Pods of a runtime are checked and counted with each job that uses it.
    if referenced.is_none() {
        note_what_is_left(object, schema.is_some(), settings, findings);
    }
}

fn check_built_in(object: &mut Node, cluster: ClusterFacts, schemas: &Schemas, findings: &mut Findings) {
    versions::check_object(object, cluster.version, findings);
    let validator = &mut Validator::new(object, object.kind(), None, findings).for_version(cluster.version);
    check_rules_of_kind(validator);
    if object.group() == "resource.k8s.io" {
        device_selectors::check(
            &mut validator.under(rule_of_kind(object.kind())),
            &object["spec"],
            schemas.environment(),
        );
    }
    if let Some(pod) = pod_of(object) {
        findings.within(pod, |findings| pod::check_one(pod, object, None, cluster, findings));
    }
}

fn note_what_is_left(object: &Node, has_schema: bool, settings: &Settings, findings: &mut Findings) {
    let (at, kind) = (&object["kind"], excerpt(object.kind()));
    let declare = "if it is a job, declare its kind under `[[workloads]]` in muster.toml";
    if has_uncounted_gpus(object, settings) {
        let message = format!("muster does not take a {kind} for a job, so its GPUs are not counted");
        let reason = format!("its {kind} asks for GPUs, and is no job that muster knows");
        findings.report(&NOT_CHECKED, at, message, declare).leaves_unchecked(reason);
    } else if !has_schema {
        let help = if served::is_built_in_group(object.group()) {
            "`kubectl apply --dry-run=server` checks it"
        } else {
            "pass its CRD with --crd"
        };
        findings.report(&NOT_CHECKED, at, format!("muster has no schema for {kind}"), help).once_per_kind();
    }
}

/// Whether an object that is no job asks for accelerators all the same.
pub fn has_uncounted_gpus(object: &Node, settings: &Settings) -> bool {
    // A CRD describes Pods without holding any.
    object.kind() != "CustomResourceDefinition"
        && (asks_for_accelerators(object, settings) || counts_gpus(&object["spec"]))
}

/// Whether `resources` anywhere in `node` has a plain `gpu` count, as the kinds of several serving operators do.
fn counts_gpus(node: &Node) -> bool {
    let resources = &node["resources"];
    let is_count = |amount: &Node| amount.as_quantity().is_some_and(|it| !it.is_zero());
    let has_count = |side: &&Node| is_count(&side["gpu"]) || is_count(&side["gpus"]);
    // A chart's values and a generator's parameters are judged by what is built from them.
    let is_input = |key: &str| matches!(key, "values" | "valuesObject" | "generators");
    [resources, &resources["limits"], &resources["requests"]].iter().any(has_count)
        || node.entries().iter().any(|(key, value)| !is_input(key.as_str()) && counts_gpus(value))
        || node.items().iter().any(counts_gpus)
}

/// Whether there is a Pod spec with accelerators or device claims anywhere in `node`.
fn asks_for_accelerators(node: &Node, settings: &Settings) -> bool {
    if node["containers"].is_list() {
        return settings.accelerators.of_pod(node).is_none_or(|held| !held.is_empty());
    }
    node.children().any(|value| asks_for_accelerators(value, settings))
}
