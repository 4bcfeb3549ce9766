//! What KubeRay refuses in a cluster. It has no webhook by default, so the apply succeeds and nothing starts.

use super::cluster::{
    AUTOSCALER_V2, FAULT_TOLERANCE_ANNOTATION, RayCluster, RayGroup, RayKind, STORAGE_NAMESPACE_ANNOTATION,
};
use super::objects::SERVE_ANNOTATION;
use super::pods::AUTOSCALER_COMMAND;
use crate::base::diagnostic::{Diagnostic, Findings, rules};
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax;
use crate::k8s::schema::{INVALID_VALUE, MISSING_FIELD};
use crate::kinds::{INVALID_JOB_NAME, INVALID_REPLICAS, check_job_name, check_syntax, has_container, written_name};
use crate::yaml::{Node, edit};

rules! {
    /// KubeRay stores a RayCluster, a RayJob or a RayService, and then does not run it.
    ///
    /// The operator checks these settings only after the apply has succeeded, and says so in one event at most. A
    /// RayJob that has failed this check stays failed when you mend it: delete it, and apply it again.
    pub REFUSED_BY_KUBERAY = "refused-by-kuberay", Invalid, Error;

    /// A field needs one of the operator's feature gates, which is off by default.
    ///
    /// Without the gate the operator starts nothing. If yours has it on, allow this rule. muster does not show the
    /// containers, volumes and objects that such a feature adds.
    FEATURE_GATE_OFF = "feature-gate-off", Cluster, Error;
}

pub const CONTROLLER: &str = "ray.io/kuberay-operator";

/// Reports that KubeRay refuses `what`, such as "a negative count".
pub fn refuse<'f>(at: impl Located, what: &str, help: &str, findings: &'f mut Findings) -> &'f mut Diagnostic {
    findings.report(&REFUSED_BY_KUBERAY, at.span(), format!("KubeRay refuses {what}"), help)
}

/// Reports a number that is set and is below `least`.
pub fn check_least(holder: &Node, key: &str, least: i64, findings: &mut Findings) {
    if let Some(number) = holder[key].as_int().filter(|number| *number < least) {
        refuse(&holder[key], &format!("`{key}: {number}`"), &format!("use at least {least}"), findings);
    }
}

pub fn check_envelope(owner: RayKind, root: &Node, findings: &mut Findings) {
    // The cluster of a RayJob or a RayService gets six more characters.
    let longest = if owner == RayKind::Cluster { 53 } else { 47 };
    let (name, written) = written_name(root);
    if name.len() > longest {
        let message =
            format!("KubeRay takes a {} name of up to {longest} characters, not {}", owner.name(), name.len());
        let help = format!("cut {}", words::count(name.len() - longest, "character"));
        findings.report(&INVALID_JOB_NAME, written, message, help);
    } else {
        check_job_name(root, Syntax::ServiceName, findings);
    }
    let managers = [CONTROLLER, "kueue.x-k8s.io/multikueue"];
    let inner = (owner != RayKind::Cluster).then(|| RayCluster::of(owner, root).spec);
    for manager in [&root["spec"]].into_iter().chain(inner).filter_map(|spec| spec.get("managedBy")) {
        if !managers.contains(&manager.str()) {
            let message = format!("`managedBy` cannot be `{}`", excerpt(manager.str()));
            findings.report(&INVALID_VALUE, manager, message, format!("use {}", words::one_of(managers)));
        }
    }
}

/// Reports each Pod template of which no Pod can be made.
pub fn has_pods(cluster: RayCluster, findings: &mut Findings) -> bool {
    let spec = &cluster.root["spec"];
    let groups = cluster.groups().map(RayGroup::template).filter(|template| template.exists());
    findings.passes(|findings| {
        if !spec.exists() {
            findings.report(&MISSING_FIELD, &cluster.root["kind"], "the job has no `spec`", "add one");
        }
        for template in groups.chain(spec.get("submitterPodTemplate")) {
            has_container(template, findings);
        }
    })
}

pub fn check_cluster(cluster: RayCluster, findings: &mut Findings) {
    cluster.groups().for_each(|group| check_group(group, findings));
    cluster.workers().for_each(|group| check_workers(cluster, group, findings));
    check_fault_tolerance(cluster, findings);
    check_autoscaler(cluster, findings);
    check_authentication(cluster, findings);
    check_gates(cluster.spec, findings);
    if let Some(strategy) = cluster.spec["upgradeStrategy"].get("type")
        && cluster.owner != RayKind::Cluster
    {
        refuse(
            strategy,
            &format!("an `upgradeStrategy` in the cluster of a {}", cluster.owner.name()),
            "remove it",
            findings,
        );
    }
    if cluster.root.annotations()[SERVE_ANNOTATION].str() == "true" && cluster.serve_ports().next().is_none() {
        report_lost_port(cluster, ("serve", 8000), &format!("with `{SERVE_ANNOTATION}` no Pod starts"), findings);
    }
}

/// Reports that the ports which the head declares have replaced a default one.
pub fn report_lost_port(cluster: RayCluster, (name, number): (&str, i64), outcome: &str, findings: &mut Findings) {
    let ports = cluster.head().container().ports();
    let message = format!("these ports replace KubeRay's own, and none is named `{name}`, so {outcome}");
    let help = format!("add `{{name: {name}, containerPort: {number}}}`, or remove `ports`");
    findings.report(&REFUSED_BY_KUBERAY, ports, message, help);
}

fn check_group(group: RayGroup, findings: &mut Findings) {
    let (parameters, resources) = (group.parameters(), &group.0["resources"]);
    let twice = ["num-cpus", "num-gpus", "memory", "resources"].into_iter().find(|key| !parameters[*key].is_empty());
    if let Some(key) = twice
        && !resources.is_empty()
    {
        let what = format!("`{key}` in `rayStartParams` beside the group's `resources`");
        refuse(&parameters[key], &what, "keep one of the two", findings).related(resources, "the group's");
    }
    if let Some(labels) = parameters.get("labels") {
        refuse(labels, "`labels` in `rayStartParams`", "move them to the group's own `labels`", findings);
    }
    for (key, value) in group.0["labels"].entries() {
        let key = Node::from(key).located(value.key_span());
        check_syntax("the label key", key.non_empty(), Syntax::QualifiedName, findings);
        check_syntax("the label value", value.non_empty(), Syntax::LabelValue, findings);
    }
}

fn check_workers(cluster: RayCluster, group: RayGroup, findings: &mut Findings) {
    for key in ["minReplicas", "maxReplicas", "idleTimeoutSeconds"] {
        check_least(group.0, key, 0, findings);
    }
    if group.least() > group.most() {
        let message = format!("`minReplicas` is {}, which is above `maxReplicas`", group.least());
        findings
            .report(&INVALID_REPLICAS, &group.0["minReplicas"], message, "lower it, or raise `maxReplicas`")
            .related(&group.0["maxReplicas"], "the maximum");
    }
    let has_v2 = cluster.autoscaler_version() == "v2" || asks_for_v2(cluster).is_some();
    let priority = group.0.get("priority").filter(|priority| priority.as_int() != Some(0));
    for (key, value) in [("idleTimeoutSeconds", group.0.get("idleTimeoutSeconds")), ("priority", priority)] {
        if let Some(value) = value
            && !has_v2
        {
            let what = format!("a group's `{key}` without version 2 of the autoscaler");
            refuse(value, &what, "set `autoscalerOptions.version: v2`", findings);
        }
    }
    if let Some(priority) = priority {
        check_version(cluster, priority, "a group's `priority`", (2, 56), findings);
    }
    if cluster.autoscales() && group.0["suspend"].is_true() {
        refuse(&group.0["suspend"], "a suspended group in a cluster that autoscales", "set `maxReplicas: 0`", findings);
    }
}

/// The head's variable that turns on version 2 of the autoscaler.
fn asks_for_v2<'a>(cluster: RayCluster<'a>) -> Option<&'a Node> {
    let entry = cluster.head().container().env().named(AUTOSCALER_V2);
    entry.filter(|entry| matches!(entry["value"].str(), "1" | "true"))
}

fn check_version(cluster: RayCluster, at: &Node, feature: &str, least: (u32, u32), findings: &mut Findings) {
    if cluster.version() < Some(least) {
        let what = format!("{feature} unless `rayVersion` is {}.{}.0 or later", least.0, least.1);
        refuse(at, &what, "set `rayVersion` to the version of Ray in the image", findings);
    }
}

fn check_fault_tolerance(cluster: RayCluster, findings: &mut Findings) {
    const OPTIONS: &str = "gcsFaultToleranceOptions";
    let (head, annotations, options) = (cluster.head(), cluster.root.annotations(), &cluster.spec[OPTIONS]);
    let variable = |name| (name, head.container().env().named(name).map(|entry| &entry["name"]));
    let parameter = |name: &'static str| (name, head.parameters()[name].non_empty());
    let annotation = |name: &'static str| (name, annotations[name].non_empty());
    let mut refuse_for = |(name, at): (&str, Option<&Node>), condition: &str, field: &str| {
        if let Some(at) = at {
            refuse(at, &format!("`{name}`{condition}"), &format!("use `{OPTIONS}{field}` instead"), findings);
        }
    };
    refuse_for(variable("REDIS_USERNAME"), "", ".redisUsername");
    refuse_for(parameter("redis-username"), "", ".redisUsername");
    if !cluster.is_fault_tolerant() {
        refuse_for(variable("RAY_REDIS_ADDRESS"), " while fault tolerance is off", ".redisAddress");
    } else if options.exists() {
        let beside = format!(" beside `{OPTIONS}`");
        refuse_for(annotation(FAULT_TOLERANCE_ANNOTATION), &beside, "");
        refuse_for(annotation(STORAGE_NAMESPACE_ANNOTATION), &beside, ".externalStorageNamespace");
        refuse_for(parameter("redis-password"), &beside, ".redisPassword");
        refuse_for(variable("REDIS_PASSWORD"), &beside, ".redisPassword");
        refuse_for(variable("RAY_REDIS_ADDRESS"), &beside, ".redisAddress");
    }
    let backend = options["backend"].as_str().unwrap_or("redis");
    let is_foreign = |key: &str| key != "backend" && (key == "storage") == (backend == "redis");
    for (key, value) in options.entries().iter().filter(|(key, value)| is_foreign(key) && value.as_str() != Some("")) {
        refuse(value, &format!("`{key}` with the backend `{backend}`"), "remove it", findings);
    }
}

fn check_autoscaler(cluster: RayCluster, findings: &mut Findings) {
    let options = &cluster.spec["autoscalerOptions"];
    check_least(options, "idleTimeoutSeconds", 0, findings);
    if let Some(entry) = options["env"].named(AUTOSCALER_COMMAND) {
        refuse(
            &entry["name"],
            &format!("`{AUTOSCALER_COMMAND}` here, since it sets that itself"),
            "remove it",
            findings,
        );
    }
    if !cluster.autoscales() {
        if let Some(entry) = asks_for_v2(cluster) {
            let what = format!("`{AUTOSCALER_V2}` in a cluster that does not autoscale");
            refuse(&entry["name"], &what, "remove it, or set `enableInTreeAutoscaling: true`", findings);
        }
        return;
    }
    if let Some(entry) = cluster.head().container().env().named(AUTOSCALER_V2)
        && options["version"].exists()
    {
        let what = format!("`{AUTOSCALER_V2}` beside `autoscalerOptions.version`");
        refuse(&entry["name"], &what, "remove the variable", findings).fix(edit::remove(entry).guess("remove it"));
    }
    if cluster.autoscaler_version() == "v2" {
        cluster.groups().for_each(|group| check_never_restarts(group, "version 2 of the autoscaler", findings));
    }
}

pub fn check_never_restarts(group: RayGroup, feature: &str, findings: &mut Findings) {
    let policy = &group.template()["spec"]["restartPolicy"];
    if !matches!(policy.str(), "" | "Never") {
        let what = format!("`restartPolicy: {}` with {feature}", excerpt(policy.str()));
        refuse(policy, &what, "remove it, or use `Never`", findings).fix(edit::remove(policy).guess("remove it"));
    }
}

fn check_authentication(cluster: RayCluster, findings: &mut Findings) {
    let options = &cluster.spec["authOptions"];
    if cluster.wants_token() {
        check_version(cluster, &options["mode"], "`mode: token`", (2, 52), findings);
    }
    let Some(flag) = options.get("enableK8sTokenAuth").filter(|flag| flag.is_true()) else { return };
    if cluster.owner != RayKind::Cluster {
        refuse(flag, &format!("`enableK8sTokenAuth` in a {}", cluster.owner.name()), "remove it", findings);
    } else if !cluster.wants_token() {
        refuse(flag, "`enableK8sTokenAuth` without `mode: token`", "set `mode: token`", findings);
    } else if !options["secretName"].is_empty() {
        refuse(flag, "`enableK8sTokenAuth` beside `secretName`", "keep one of the two", findings);
    } else {
        check_version(cluster, flag, "`enableK8sTokenAuth`", (2, 55), findings);
    }
}

fn check_gates(spec: &Node, findings: &mut Findings) {
    let backend = spec["gcsFaultToleranceOptions"].get("backend").filter(|backend| backend.str() == "rocksdb");
    for (value, gate) in [
        (spec.get("networkPolicy"), "RayClusterNetworkPolicy"),
        (spec.get("tlsOptions"), "RayClusterMTLS"),
        (spec.get("historyServerOptions"), "RayClusterHistoryServer"),
        (backend, "GCSFaultToleranceEmbeddedStorage"),
    ] {
        if let Some(value) = value {
            let message = format!("KubeRay starts nothing with this unless its feature gate `{gate}` is on");
            findings.report(&FEATURE_GATE_OFF, value, message, "remove it, or turn the gate on and allow this rule");
        }
    }
}
