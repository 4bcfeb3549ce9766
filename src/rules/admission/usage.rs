//! What objects take of a ResourceQuota, alone and together. The Pods of a job are in [`super::quota`].

use std::collections::{BTreeMap, BTreeSet};

use super::quota::{OVER_QUOTA, RAISE_IT, at_its_least};
use super::{Admission, controllers, made_objects};
use crate::base::diagnostic::{Diagnostic, Findings, ObjectReference, Severity};
use crate::base::source::{Located, Location, Span};
use crate::base::words::excerpt;
use crate::cluster::admission;
use crate::cluster::dra::ClaimSpec;
use crate::cluster::quota::{Measure, ResourceQuota};
use crate::config::Emit;
use crate::job::{Extent, Job};
use crate::k8s::document::Document;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::rules::ignores;
use crate::simulation::Simulation;
use crate::yaml::{Node, Text, text};

const STORAGE: &str = "requests.storage";

/// A group of identical objects that one document brings to its namespace.
struct Counted {
    /// A Pod has its admitted spec.
    object: Node,
    copies: u32,
    /// Whether they exist for as long as the document does. The others come and go, or can wait for their turn.
    is_lasting: bool,
}

/// What one document takes under one key of one quota.
struct QuotaCharge {
    quota: Text,
    key: Text,
    hard: Quantity,
    total: Quantity,
    lasting: Quantity,
    /// The most that one Pod takes, which is zero under a key that counts no Pods.
    of_one_pod: Quantity,
    /// The amount to point at, if one is written.
    at: Span,
}

/// What is kept of a document in order to add it to the others of its cluster.
pub struct QuotaUsage {
    headline: Location,
    object: ObjectReference,
    group: Text,
    charges: Vec<QuotaCharge>,
}

impl QuotaUsage {
    /// Gives `None` if no quota counts anything that the job becomes.
    pub fn of_job(admission: Admission, job: &Job) -> Option<Self> {
        if job.ignores(&OVER_QUOTA) {
            return None;
        }
        Self::new(&job.document, job.namespace_or_default(), charges_of_job(admission, job))
    }

    pub fn of_written(admission: Admission, document: &Document) -> Option<Self> {
        if ignores(&document.root, &OVER_QUOTA) {
            return None;
        }
        Self::new(document, document.root.namespace_or_default(), charges_of_written(admission, &document.root))
    }

    fn new(document: &Document, namespace: &str, charges: Vec<QuotaCharge>) -> Option<Self> {
        (!charges.is_empty()).then(|| Self {
            headline: document.headline(),
            object: ObjectReference { namespace: namespace.into(), ..document.root.reference() },
            group: document.root.group().into(),
            charges,
        })
    }

    /// Reports each quota that the documents of one cluster exceed only together, at the one that goes over it.
    /// Each document comes with a tag, which its finding gets.
    pub fn check_together<T: Copy>(mut documents: Vec<(T, &Self)>) -> Vec<(T, Diagnostic)> {
        documents.sort_by(|(_, left), (_, right)| left.headline.order().cmp(&right.headline.order()));
        let (mut by_limit, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        // An object that two apps apply exists once. One whose name is generated is always another.
        documents.retain(|&(_, usage)| usage.object.name.is_empty() || seen.insert((&usage.group, &usage.object)));
        for (tag, usage) in documents {
            for charge in &usage.charges {
                by_limit
                    .entry((&usage.object.namespace, &charge.quota, &charge.key))
                    .or_default()
                    .push((tag, usage, charge));
            }
        }
        by_limit.values().filter_map(|sharers| report_excess(sharers)).collect()
    }
}

fn report_excess<T: Copy>(sharers: &[(T, &QuotaUsage, &QuotaCharge)]) -> Option<(T, Diagnostic)> {
    if sharers.iter().any(|(.., charge)| charge.total > charge.hard) {
        return None;
    }
    let mut running = Quantity::ZERO;
    let &(tag, usage, QuotaCharge { quota, key, hard, .. }) = sharers.iter().find(|(.., charge)| {
        running = running + charge.total;
        running > charge.hard
    })?;
    let sum = |amount: fn(&QuotaCharge) -> Quantity| {
        sharers.iter().fold(Quantity::ZERO, |sum, (.., charge)| sum + amount(charge))
    };
    let (severity, needed, when) = match sum(|charge| charge.lasting) {
        lasting if lasting > *hard => (Severity::Error, lasting, ""),
        _ => (Severity::Warning, sum(|charge| charge.total), " while they all run"),
    };
    let message = format!(
        "ResourceQuota `{quota}` allows {hard} `{key}`, and this and the other objects in namespace `{}` need {needed}{when}",
        usage.object.namespace
    );
    let found = Diagnostic::new(&OVER_QUOTA, usage.headline.clone(), message, RAISE_IT);
    Some((tag, Diagnostic { severity, object: Some(usage.object.clone().into()), ..found }))
}

pub fn check_job(admission: Admission, job: &Job, findings: &mut Findings) {
    report_alone(charges_of_job(admission, job), "job", findings);
}

pub fn check_written(admission: Admission, object: &Node, findings: &mut Findings) {
    report_alone(charges_of_written(admission, object), object.kind(), findings);
}

fn report_alone(charges: Vec<QuotaCharge>, noun: &str, findings: &mut Findings) {
    for QuotaCharge { quota, key, hard, total, of_one_pod, at, .. } in
        charges.into_iter().filter(|own| own.total > own.hard)
    {
        let noun = excerpt(noun);
        let (cause, severity) = if of_one_pod > hard {
            (format!("one Pod needs {of_one_pod}, so it is refused"), Severity::Error)
        } else if of_one_pod.is_zero() {
            (format!("the {noun} needs {total}"), Severity::Error)
        } else {
            (format!("the {noun} needs {total}, so some of its Pods are refused"), Severity::Warning)
        };
        let message = format!("ResourceQuota `{quota}` allows {hard} `{key}`, and {cause}");
        findings.report(&OVER_QUOTA, at, message, RAISE_IT).severity(severity);
    }
}

fn charges_of_job(admission: Admission, job: &Job) -> Vec<QuotaCharge> {
    let namespace = job.namespace_or_default();
    let mut limits = admission.inventory.quotas(namespace).flat_map(ResourceQuota::hard);
    if limits.all(|(key, _)| key != STORAGE && Measure::of_key(key).is_some()) {
        return Vec::new();
    }
    let (least, has_operator, mut counted) = (at_its_least(job), job.emit != Some(Emit::Pods), Vec::new());
    if has_operator {
        counted.extend(with_offspring(&least.with_sized_counts(), 1));
        counted.extend(least.operator.intermediate(&least).iter().flat_map(|object| with_offspring(object, 1)));
        counted[0].is_lasting = stays(job.root());
    }
    let objects = Simulation::of(&least, admission.inventory).objects_of(Extent::Last);
    for object in made_objects(job, &objects) {
        // A role's replicas need not be its objects: those of a TrainJob are the Pods of one Job.
        let copies = object.replica.map_or(1, |last| last.saturating_add(1));
        counted.extend(
            with_offspring(&object.node, copies)
                .map(|it| Counted { is_lasting: !has_operator && stays(job.root()), ..it }),
        );
    }
    counted.retain(|it| !matches!(it.object.kind(), "Pod" | "PodTemplate"));
    charges(admission, namespace, &counted)
}

fn charges_of_written(admission: Admission, object: &Node) -> Vec<QuotaCharge> {
    let namespace = object.namespace_or_default();
    // A quota does not hold yet when it is itself created.
    if admission.inventory.quotas(namespace).next().is_none()
        || admission.schemas.is_cluster_wide(object)
        || object.kind() == "ResourceQuota"
    {
        return Vec::new();
    }
    let lasting = with_offspring(object, 1)
        .filter(|it| it.object.kind() != "Pod")
        .map(|it| Counted { is_lasting: stays(object), ..it });
    let mut counted: Vec<_> = lasting.collect();
    if let Some(template) = controllers::template_of(object) {
        let mut pod = controllers::pod_from_template(template);
        pod.set("spec", admission::admitted(&template["spec"], namespace, admission.inventory));
        counted.push(Counted { object: pod, copies: controllers::pod_count(object), is_lasting: false });
    }
    charges(admission, namespace, &counted)
}

/// A hook may be gone before the next one is made, and a job with a time to live goes once it has finished.
fn stays(object: &Node) -> bool {
    let is_hook = ["argocd.argoproj.io/hook", "helm.sh/hook"].iter().any(|key| object.annotations()[*key].exists());
    let spec = &object["spec"];
    !is_hook && !spec["runPolicy"].or(spec)["ttlSecondsAfterFinished"].exists()
}

/// An object, and then the workload and the claims that Kubernetes makes of it.
fn with_offspring(object: &Node, copies: u32) -> impl Iterator<Item = Counted> + use<> {
    let pods = controllers::pod_count(object).saturating_mul(copies);
    let workloads = [Some(object.clone()), controllers::child_workload(object)].into_iter().flatten();
    let claims = controllers::claims(object).into_iter().map(move |claim| (claim, pods));
    let all = workloads.map(move |workload| (workload, copies)).chain(claims);
    all.map(|(object, copies)| Counted { object, copies, is_lasting: false })
}

fn charges(admission: Admission, namespace: &str, counted: &[Counted]) -> Vec<QuotaCharge> {
    let resource = |object: &Node| match (admission.schemas.plural(object), object.group()) {
        (plural, "") => plural,
        (plural, group) => text!("{plural}.{group}"),
    };
    let counted: Vec<_> = counted.iter().filter(|it| it.copies > 0).map(|it| (it, resource(&it.object))).collect();
    let mut charges = Vec::new();
    for quota in admission.inventory.quotas(namespace) {
        for (key, hard) in quota.hard() {
            let (mut total, mut lasting, mut of_one_pod, mut at) =
                (Quantity::ZERO, Quantity::ZERO, Quantity::ZERO, Span::NONE);
            for (Counted { object, copies, is_lasting }, resource) in &counted {
                let amount = amount_under(quota, key, resource, &object["spec"]);
                total = total + amount * *copies;
                if *is_lasting {
                    lasting = lasting + amount * *copies;
                }
                if resource == "pods" {
                    of_one_pod = amount;
                } else if key.ends_with(STORAGE) && !amount.is_zero() {
                    at = object["spec"]["resources"]["requests"]["storage"].span();
                }
            }
            if !total.is_zero() {
                charges.push(QuotaCharge {
                    quota: quota.name().into(),
                    key: key.clone(),
                    hard,
                    total,
                    lasting,
                    of_one_pod,
                    at,
                });
            }
        }
    }
    charges
}

/// What one object of a resource, such as `jobs.batch`, takes under a key of a quota.
fn amount_under(quota: ResourceQuota, key: &str, resource: &str, spec: &Node) -> Quantity {
    if resource == "pods" {
        return match Measure::of_key(key) {
            Some(measure) if quota.covers(spec) => {
                measure.of_pod(&Resources::of_pod(spec), &admission::limits(spec), &Resources::default())
            }
            _ => Quantity::ZERO,
        };
    }
    let key = match key.split_once(".storageclass.storage.k8s.io/") {
        Some((class, rest)) if class == spec["storageClassName"].str() => rest,
        _ => key,
    };
    match (resource, key, spec["type"].str()) {
        _ if quota.is_scoped() => Quantity::ZERO,
        ("persistentvolumeclaims", STORAGE, _) => {
            spec["resources"]["requests"]["storage"].as_quantity().unwrap_or_default()
        }
        ("resourceclaims.resource.k8s.io", ..) => ClaimSpec::read(spec).quota_usage().get(key).unwrap_or_default(),
        ("services", "services.loadbalancers", "LoadBalancer") => Quantity::whole(1),
        ("services", "services.nodeports", kind @ ("NodePort" | "LoadBalancer")) => {
            let allocates = kind == "NodePort" || spec["allocateLoadBalancerNodePorts"].as_bool() != Some(false);
            let has_node_port = |port: &Node| allocates || port["nodePort"].as_int().is_some_and(|own| own != 0);
            Quantity::whole(spec["ports"].items().iter().map(|port| i64::from(has_node_port(port))).sum())
        }
        _ => Quantity::whole((key.trim_start_matches("count/") == resource).into()),
    }
}
