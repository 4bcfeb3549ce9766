//! The published schemas are current, and agree with the upstream CRDs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::support::jobs::TRAIN;
use crate::support::{Repo, assert_current, files_under, muster_in, project, upstream_crds};

/// Each schema that has a current operator, and the file of its CRD.
const UPSTREAM: [(&str, &str); 13] = [
    ("flinkcluster-v1beta1", "flinkoperator.k8s.io_flinkclusters.yaml"),
    ("jaxjob-v1", "kubeflow.org_jaxjobs.yaml"),
    ("mpijob-v1", "kubeflow.org_mpijobs_v1.yaml"),
    ("mpijob-v2beta1", "kubeflow.org_mpijobs_v2beta1.yaml"),
    ("paddlejob-v1", "kubeflow.org_paddlejobs.yaml"),
    ("pytorchjob-v1", "kubeflow.org_pytorchjobs.yaml"),
    ("tfjob-v1", "kubeflow.org_tfjobs.yaml"),
    ("volcanojob-v1alpha1", "batch.volcano.sh_jobs.yaml"),
    ("xgboostjob-v1", "kubeflow.org_xgboostjobs.yaml"),
    // These lie beside that folder, since the test server installs all that is in it.
    ("leaderworkerset-v1", "../crds-ray/leaderworkerset.x-k8s.io_leaderworkersets.yaml"),
    ("raycluster-v1", "../crds-ray/ray.io_rayclusters.yaml"),
    ("rayjob-v1", "../crds-ray/ray.io_rayjobs.yaml"),
    ("rayservice-v1", "../crds-ray/ray.io_rayservices.yaml"),
];

/// The ends of the differences that are meant.
const DELIBERATE: &[&str] = &[
    // The webhook writes these before the schema is applied, so a file may leave them out.
    "spec.flinkVersion: required is false, upstream true",
    "spec.batchScheduler.name: required is false, upstream true",
    "spec.networkConfig.subdomainPolicy: required is false, upstream true",
    // muster asks every kind for its `spec` after the schema, with a message of its own.
    "flinkcluster-v1beta1 spec: required is false, upstream true",
    // A quantity. A bare fraction is left to `invalid-quantity`, which can say how to write it.
    r#"type is ["number","string"], upstream ["integer","string"]"#,
    // One Pod template serves every kind. `field-too-new` warns of these two, which only some CRDs have.
    "template.spec.schedulingGroup: only here",
    "emplate.spec.workloadRef: only here",
    // Kubernetes 1.37 added these, and muster refuses them for an older cluster.
    "spec.evictionResponders: only here",
    "emptyDir.mode: only here",
    ".defaultUser: only here",
    "items[].user: only here",
    "serviceAccountToken.user: only here",
    "clusterTrustBundle.user: only here",
    "podCertificate.user: only here",
    ".bindMountOptions: only here",
    "grpc.mode: only here",
    "httpGet.protocol: only here",
    // Kubernetes 1.37 added this to the status of a claim, which nobody writes.
    "status.healthStatus: only here",
    // Nor does anybody write the status of a Service.
    r#"Service.status.conditions[].status: enum is [], upstream ["False","True","Unknown"]"#,
    "Service.status.loadBalancer.ingress[].ports[].error: required is false, upstream true",
];

#[test]
fn the_schemas_folder_is_current() {
    let names = muster_in(&project("."), "schema").exits(0).stdout;
    for name in names.lines() {
        assert_current(
            &format!("schemas/{name}.json"),
            &muster_in(&project("."), &format!("schema {name} --brief")).exits(0).stdout,
        );
    }
    assert_eq!(files_under(&project("schemas")).len(), names.lines().count(), "schemas/ holds a stray file");
}

#[test]
fn every_field_of_a_kind_is_described_and_only_the_full_schema_quotes_kubernetes() {
    let schema = |arguments: &str| muster_in(&project("."), &format!("schema {arguments}")).exits(0);
    let mut bare = BTreeSet::new();
    for name in schema("").stdout.lines().filter(|name| name.contains('-')) {
        for (type_name, definition) in schema(&format!("{name} --brief")).json()["$defs"].as_object().unwrap() {
            for (field, inner) in definition["properties"].as_object().into_iter().flatten() {
                if inner["description"].is_string() == type_name.starts_with("io.k8s.") {
                    bare.insert(format!("{type_name}.{field}"));
                }
            }
        }
    }
    assert!(bare.is_empty(), "describe these in src/k8s/schema/field_docs.txt: {bare:?}");
    assert!(
        schema("TFJob").json()["$defs"]["io.k8s.api.core.v1.Container"]["properties"]["image"]["description"]
            .is_string()
    );
}

#[test]
fn the_schemas_offer_the_annotations_that_muster_reads() {
    let schema = muster_in(&project("."), "schema TFJob --brief").json();
    let metadata = &schema["$defs"]["io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"];
    let offered: BTreeSet<_> =
        metadata["properties"]["annotations"]["properties"].as_object().unwrap().keys().map(String::as_str).collect();
    // The help for an unknown annotation lists the known ones.
    let mut job = Repo::with_job(TRAIN).objects("--emit jobs").remove(0);
    job["metadata"]["annotations"] = json!({ "muster/nothing-like-it": "1" });
    let report = Repo::with_job(&job.to_string()).muster("check --format json").json();
    let known: BTreeSet<_> = report["diagnostics"][0]["help"].as_str().unwrap().split('`').skip(1).step_by(2).collect();
    assert_eq!(offered, known);
}

/// A schema, and the document that holds its definitions.
#[derive(Clone, Copy)]
struct Field<'a> {
    schema: &'a Value,
    root: &'a Value,
    required: bool,
}

impl<'a> Field<'a> {
    fn spec_of(root: &'a Value) -> Self {
        Self { schema: root, root, required: true }.children()[".spec"]
    }

    /// Follows references, and drops the choice of null.
    fn at(self, schema: &'a Value, required: bool) -> Self {
        let required = required && schema.get("default").is_none();
        match schema["$ref"].as_str() {
            Some(reference) => self.at(self.root.pointer(&reference[1..]).unwrap(), required),
            None if schema["anyOf"][1]["type"] == "null" => self.at(&schema["anyOf"][0], required),
            None => Self { schema, required, ..self },
        }
    }

    /// By what each adds to the path.
    fn children(self) -> BTreeMap<String, Self> {
        let required = words(&self.schema["required"]);
        let named = self.schema["properties"].as_object().into_iter().flatten();
        let named =
            named.map(|(name, schema)| (format!(".{name}"), self.at(schema, required.contains(&name.as_str()))));
        let unnamed = [("[]", &self.schema["items"]), (".*", &self.schema["additionalProperties"])];
        let unnamed = unnamed.into_iter().filter(|(_, schema)| schema.is_object());
        named.chain(unnamed.map(|(step, schema)| (step.into(), self.at(schema, false)))).collect()
    }

    fn facts(self) -> [(&'static str, Value); 3] {
        let is_either = self.schema["x-kubernetes-int-or-string"] == true;
        let mut types = if is_either { vec!["integer", "string"] } else { words(&self.schema["type"]) };
        types.retain(|&name| name != "null");
        [("type", json!(types)), ("enum", json!(words(&self.schema["enum"]))), ("required", json!(self.required))]
    }
}

/// A string, or the strings of a list, sorted.
fn words(value: &Value) -> Vec<&str> {
    let mut words: Vec<_> = value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str).collect();
    words.sort_unstable();
    words
}

fn compare(path: &str, ours: Field, theirs: Field, differences: &mut Vec<String>) {
    let unequal = ours.facts().into_iter().zip(theirs.facts()).filter(|(own, other)| own != other);
    differences.extend(unequal.map(|((fact, own), (_, other))| format!("{path}: {fact} is {own}, upstream {other}")));
    let mut upstream = theirs.children();
    for (step, own) in ours.children() {
        match upstream.remove(&step) {
            Some(other) => compare(&format!("{path}{step}"), own, other, differences),
            None => differences.push(format!("{path}{step}: only here")),
        }
    }
    differences.extend(upstream.keys().map(|step| format!("{path}{step}: only upstream")));
}

fn differences(slug: &str, crd_file: &str) -> Vec<String> {
    let folder = upstream_crds().expect("set MUSTER_UPSTREAM_CRDS to the folder of the operators' CRDs");
    // `render` passes a CRD through, and so turns it into JSON.
    let objects =
        Repo::with_job(TRAIN).write("crd.yaml", fs::read(folder.join(crd_file)).unwrap()).objects("--verbatim");
    let mut versions = objects.iter().filter_map(|object| object["spec"]["versions"].as_array()).flatten();
    let version = versions.find(|version| version["name"].as_str() == slug.rsplit('-').next()).unwrap();
    let ours = muster_in(&project("."), &format!("schema {slug} --brief")).json();
    let (theirs, mut found) = (&version["schema"]["openAPIV3Schema"], Vec::new());
    compare(&format!("{slug} spec"), Field::spec_of(&ours), Field::spec_of(theirs), &mut found);
    found
}

#[test]
#[ignore = "needs MUSTER_UPSTREAM_CRDS"]
fn fields_types_enums_and_required_lists_are_those_of_the_upstream_crds() {
    let mut found: Vec<_> = UPSTREAM.par_iter().flat_map(|(slug, file)| differences(slug, file)).collect();
    for ending in DELIBERATE {
        let before = found.len();
        found.retain(|difference| !difference.ends_with(ending));
        assert!(found.len() < before, "this is no longer a difference: {ending}");
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}
