//! Kueue's objects.

use super::QueueKind;
use super::shapes::*;
use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain, LabelValue, QualifiedName};
use crate::k8s::quantity::Quantity;
use crate::rules::constraint::Constraint::{ExactlyOne, Fields, Is, Needs, OneOf, Unique, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::{metadata, placement};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const OLD: &str = "v1beta1";

const fn kind(kind: &'static str, shape: fn(&str) -> Node, rules: Table) -> QueueKind {
    QueueKind { group: "kueue.x-k8s.io", kind, versions: &["v1beta2", OLD], shape, rules }
}

pub static KINDS: &[QueueKind] = &[
    kind("AdmissionCheck", admission_check, &[("spec", Fields(&[("parameters", Fields(PARAMETERS))]))]),
    kind("ClusterQueue", cluster_queue, &[("spec", Fields(CLUSTER_QUEUE))]),
    kind("Cohort", cohort, &[("spec", Fields(&[("parentName", Is(DnsSubdomain)), (WHOLE, Fields(QUOTAS))]))]),
    kind("LocalQueue", local_queue, &[("spec", Fields(&[("clusterQueue", Is(DnsSubdomain))]))]),
    kind("MultiKueueCluster", worker_cluster, &[("spec", Fields(&[("clusterSource", ExactlyOne(SOURCES))]))]),
    kind("MultiKueueConfig", worker_clusters, &[]),
    kind(
        "ProvisioningRequestConfig",
        provisioning,
        &[("spec", Fields(&[("provisioningClassName", Is(DnsSubdomain))]))],
    ),
    kind("ResourceFlavor", flavor, &[("spec", Fields(FLAVOR))]),
    kind("Topology", topology, &[("spec", Fields(LEVELS))]),
    kind("WorkloadPriorityClass", priority_class, &[]),
];

const SOURCES: &[&str] = &["kubeConfig", "clusterProfileRef"];
const PARAMETERS: Table = &[("apiGroup", Is(DnsSubdomain)), ("name", Is(DnsLabel))];

const QUOTAS: Table = &[
    ("fairSharing", Fields(&[("weight", With(weight))])),
    (
        "resourceGroups",
        Fields(&[("coveredResources", Is(QualifiedName)), ("flavors", Fields(&[("name", Is(DnsSubdomain))]))]),
    ),
    (WHOLE, With(resource_groups)),
];

const CLUSTER_QUEUE: Table = &[
    ("cohort", Is(DnsSubdomain)),
    ("cohortName", Is(DnsSubdomain)),
    ("namespaceSelector", Fields(metadata::LABEL_SELECTOR)),
    ("preemption", With(preemption)),
    ("flavorFungibility", With(fungibility)),
    (WHOLE, Fields(QUOTAS)),
    (WHOLE, With(checked_flavors)),
];

const TAINT: Table = &[
    ("key", Is(QualifiedName)),
    ("value", Is(LabelValue)),
    ("effect", OneOf(&["NoSchedule", "PreferNoSchedule", "NoExecute"])),
];

const FLAVOR: Table = &[
    ("topologyName", Is(DnsSubdomain)),
    ("nodeLabels", With(metadata::labels)),
    ("nodeTaints", Fields(TAINT)),
    ("tolerations", Fields(placement::TOLERATION)),
    (WHOLE, With(flavor_as_a_whole)),
];

pub const LEVELS: Table = &[
    ("levels", Unique("nodeLabel")),
    ("levels", Fields(&[("nodeLabel", Needs(QualifiedName))])),
    (WHOLE, With(host_is_last)),
];

fn with_spec(spec: Node) -> Node {
    object! { "spec" => spec }
}

fn fair_sharing() -> Node {
    object! { "weight" => with(quantity(), "default", 1) }
}

fn stop_policy() -> Node {
    with(one_of(&["None", "Hold", "HoldAndDrain"]), "default", "None")
}

fn quota_groups() -> Node {
    let quota = object! { "name!" => text(), "nominalQuota!" => quantity(), "borrowingLimit" => quantity(), "lendingLimit" => quantity() };
    let flavor = object! { "name!" => text(), "resources!" => sized_list(quota, 1, 64) };
    sized_list(
        object! { "coveredResources!" => sized_list(text(), 1, 64), "flavors!" => sized_list(flavor, 1, 64) },
        0,
        16,
    )
}

fn cluster_queue(version: &str) -> Node {
    let is_old = version == OLD;
    let search = |old_word| {
        if is_old {
            one_of(&["MayStopSearch", "TryNextFlavor", old_word])
        } else {
            one_of(&["MayStopSearch", "TryNextFlavor"])
        }
    };
    let check = object! { "name!" => text_up_to(316), "onFlavors" => list_of(text()) };
    let checks = if is_old {
        object! { "admissionChecks" => list_of(check) }
    } else {
        object! { "admissionChecks!" => with(sized_list(check, 1, 64), "x-kubernetes-list-map-keys", vec![Node::from("name")]) }
    };
    let modes = if is_old { text() } else { one_of(&["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]) };
    let migration = object! {
        "mode!" => one_of(&["TryPreferredFlavors", "RetainFirstAdmission"]),
        "constraints" => object! { "lastAcceptableFlavorName" => text() },
    };
    let fungibility = object! {
        "preference" => one_of(&["BorrowingOverPreemption", "PreemptionOverBorrowing"]),
        "whenCanBorrow" => with(search("Borrow"), "default", "MayStopSearch"),
        "whenCanPreempt" => with(search("Preempt"), "default", "TryNextFlavor"),
    };
    let victims = |choices: &[&str]| with(one_of(choices), "default", "Never");
    let borrowing = object! { "maxPriorityThreshold" => integer(), "policy" => victims(&["Never", "LowerPriority"]) };
    let preemption = object! {
        "borrowWithinCohort" => with(borrowing, "default", Node::empty_map()),
        "reclaimWithinCohort" => victims(&["Never", "LowerPriority", "Any"]),
        "withinClusterQueue" => victims(&["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
    };
    with_spec(object! {
        "admissionChecks" => is_old.then(|| list_of(text_up_to(316))),
        "admissionChecksStrategy" => checks,
        "admissionScope" => object! { "admissionMode!" => modes },
        "cohort" => is_old.then(text),
        "cohortName" => (!is_old).then(text),
        "concurrentAdmissionPolicy" => (!is_old).then(|| object! { "migration!" => migration }),
        "fairSharing" => fair_sharing(),
        "flavorFungibility" => with(fungibility, "default", Node::empty_map()),
        "namespaceSelector" => label_selector(),
        "preemption" => with(preemption, "default", Node::empty_map()),
        "queueingStrategy" => with(one_of(&["StrictFIFO", "BestEffortFIFO"]), "default", "BestEffortFIFO"),
        "resourceGroups" => quota_groups(),
        "stopPolicy" => stop_policy(),
    })
}

fn cohort(_: &str) -> Node {
    with_spec(object! { "fairSharing" => fair_sharing(), "parentName" => text(), "resourceGroups" => quota_groups() })
}

fn local_queue(_: &str) -> Node {
    with_spec(object! { "clusterQueue" => text(), "fairSharing" => fair_sharing(), "stopPolicy" => stop_policy() })
}

fn flavor(_: &str) -> Node {
    let taint = object! { "key!" => text(), "effect!" => text(), "value" => text(), "timeAdded" => text() };
    let toleration = object! { "key" => text(), "operator" => text(), "value" => text(), "effect" => text(), "tolerationSeconds" => integer() };
    with_spec(object! {
        "nodeLabels" => with(map_of(text()), "maxProperties", 8),
        "nodeTaints" => sized_list(taint, 0, 8),
        "tolerations" => sized_list(toleration, 0, 8),
        "topologyName" => text(),
    })
}

fn topology(_: &str) -> Node {
    with_spec(object! { "levels!" => sized_list(object! { "nodeLabel!" => text() }, 1, 16) })
}

fn priority_class(version: &str) -> Node {
    object! { "value!" => integer(), "description" => if version == OLD { text() } else { text_up_to(2048) } }
}

fn admission_check(version: &str) -> Node {
    with_spec(object! {
        "controllerName!" => text(),
        "parameters" => object! { "apiGroup!" => text(), "kind!" => text_up_to(63), "name!" => text() },
        "retryDelayMinutes" => (version == OLD).then(integer),
    })
}

fn provisioning(_: &str) -> Node {
    let selector = object! { "key!" => text(), "valueFromProvisioningClassDetail!" => text() };
    with_spec(object! {
        "provisioningClassName!" => text(),
        "managedResources" => with(sized_list(text(), 0, 100), "x-kubernetes-list-type", "set"),
        "parameters" => with(map_of(text_up_to(255)), "maxProperties", 100),
        "podSetMergePolicy" => one_of(&["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"]),
        "podSetUpdates" => object! { "nodeSelector" => sized_list(selector, 0, 8) },
        "retryStrategy" => object! { "backoffBaseSeconds" => integer(), "backoffLimitCount" => integer(), "backoffMaxSeconds" => integer() },
    })
}

fn worker_cluster(version: &str) -> Node {
    let (config, profile) = (
        object! { "location!" => text(), "locationType" => one_of(&["Secret", "Path"]) },
        object! { "name!" => text() },
    );
    with_spec(if version == OLD {
        object! { "kubeConfig!" => config, "clusterProfileRef" => profile }
    } else {
        object! { "clusterSource!" => object! { "kubeConfig" => config, "clusterProfileRef" => profile } }
    })
}

fn worker_clusters(version: &str) -> Node {
    with_spec(object! {
        "clusters!" => with(sized_list(text(), 1, 20), "x-kubernetes-list-type", "set"),
        "quotaManagement" => (version != OLD).then(|| one_of(&["Manual", "Automated"])),
    })
}

fn weight(validator: &mut Validator, written: &Node) {
    if written.as_quantity().is_some_and(|weight| weight < Quantity::ZERO || weight.nanos() == 1) {
        validator.refuse(written, "the weight is negative, or too close to 0", "use 0, or a number such as 1");
    }
}

fn flavors(spec: &Node) -> impl Iterator<Item = &Node> + Clone {
    spec["resourceGroups"].items().iter().flat_map(|group| group["flavors"].items())
}

fn resource_groups(validator: &mut Validator, spec: &Node) {
    const MOST_IN_ALL: usize = 256;
    const MOST_QUOTAS_IN_GROUP: usize = 512;
    let groups = &spec["resourceGroups"];
    let covered = groups.items().iter().flat_map(|group| group["coveredResources"].items());
    let names = flavors(spec).map(|flavor| &flavor["name"]);
    validator.repeats(covered.clone().map(|name| (name.str(), name)), |name| {
        format!("`{}` is covered twice", excerpt(name))
    });
    validator.repeats(names.clone().map(|name| (name.str(), name)), |name| {
        format!("the flavor `{}` is listed twice", excerpt(name))
    });
    if covered.count().max(names.count()) > MOST_IN_ALL {
        validator.refuse(
            groups,
            format!("there are over {MOST_IN_ALL} flavors or covered resources"),
            "split the queue",
        );
    }
    for group in groups.items() {
        let wanted = group["coveredResources"].items();
        if wanted.len() * group["flavors"].items().len() > MOST_QUOTAS_IN_GROUP {
            validator.refuse(group, format!("the group has over {MOST_QUOTAS_IN_GROUP} quotas"), "split the group");
        }
        for quotas in group["flavors"].items().iter().map(|flavor| &flavor["resources"]) {
            if !quotas.items().iter().map(|quota| &quota["name"]).eq(wanted) {
                let order = words::series(wanted.iter().map(|name| format!("`{}`", excerpt(name.str()))), "and");
                let cause = "these are not the group's `coveredResources` in the same order";
                validator.refuse(
                    quotas,
                    cause,
                    format!("list {order}, with `nominalQuota: 0` for any that the flavor lacks"),
                );
            }
            quotas.items().iter().for_each(|own| quota(validator, spec, own));
        }
    }
}

fn quota(validator: &mut Validator, spec: &Node, quota: &Node) {
    let is_queue = validator.object.kind() == "ClusterQueue";
    let parent = match validator.object.version() {
        _ if !is_queue => "parentName",
        OLD => "cohort",
        _ => "cohortName",
    };
    for (field, amount) in quota.entries().iter().filter(|(field, _)| field != "name") {
        if amount.as_quantity() < Some(Quantity::ZERO) {
            validator.refuse(amount, format!("`{field}` is negative"), "use 0 or more");
        } else if field != "nominalQuota" && spec[parent].is_empty() {
            validator.refuse(
                amount.key_span(),
                format!("`{field}` is set with no `{parent}`"),
                format!("remove it, or set `{parent}`"),
            );
        } else if field == "lendingLimit" && is_queue && amount.as_quantity() > quota["nominalQuota"].as_quantity() {
            validator.refuse(amount, "`lendingLimit` is above `nominalQuota`", "lend at most the nominal quota");
        }
    }
}

fn preemption(validator: &mut Validator, preemption: &Node) {
    let policy = &preemption["borrowWithinCohort"]["policy"];
    if matches!(preemption["reclaimWithinCohort"].str(), "" | "Never") && !matches!(policy.str(), "" | "Never") {
        let cause = "the queue preempts in order to borrow, and `reclaimWithinCohort` is `Never`";
        validator.refuse(policy, cause, "set `reclaimWithinCohort` to `LowerPriority` or `Any`");
    }
}

fn fungibility(validator: &mut Validator, fungibility: &Node) {
    let tries_all = fungibility["whenCanBorrow"].str() == "TryNextFlavor"
        && matches!(fungibility["whenCanPreempt"].str(), "" | "TryNextFlavor");
    if fungibility["preference"].exists() && !tries_all {
        let help = "set `whenCanBorrow` and `whenCanPreempt` to `TryNextFlavor`, or remove it";
        validator.refuse(&fungibility["preference"], "there is a `preference`, and the search may stop early", help);
    }
}

fn checked_flavors(validator: &mut Validator, spec: &Node) {
    let checks = spec["admissionChecksStrategy"]["admissionChecks"].items();
    let own = flavors(spec).map(|flavor| flavor["name"].str());
    for name in checks.iter().flat_map(|check| check["onFlavors"].items()) {
        if !own.clone().any(|flavor| flavor == name.str()) {
            let cause = format!("the queue has no flavor `{}`", excerpt(name.str()));
            validator.refuse(name, cause, "list it under `resourceGroups`, or take it out here");
        }
    }
}

fn flavor_as_a_whole(validator: &mut Validator, spec: &Node) {
    let taints =
        spec["nodeTaints"].items().iter().map(|taint| ((taint["key"].str(), taint["effect"].str()), &taint["key"]));
    validator.repeats(taints, |(key, effect)| {
        format!("two taints have the key `{}` and the effect `{effect}`", excerpt(key))
    });
    if spec["topologyName"].exists() && spec["nodeLabels"].is_empty() {
        validator.refuse(
            &spec["topologyName"],
            "the flavor has a topology and no `nodeLabels`",
            "add a label that its nodes have",
        );
    }
    // The CRD asks whether these are there at all, so even an empty one counts.
    for toleration in spec["tolerations"].items() {
        let is_blank = |field: &&str| toleration[*field].as_str() == Some("");
        let fields =
            ["operator", "effect"].into_iter().chain((toleration["operator"].str() == "Exists").then_some("value"));
        fields
            .filter(is_blank)
            .for_each(|field| validator.refuse_field(&toleration[field], format!("`{field}` is empty")));
    }
}

fn host_is_last(validator: &mut Validator, spec: &Node) {
    let upper = spec["levels"].items().iter().rev().skip(1).map(|level| &level["nodeLabel"]);
    for label in upper.filter(|label| label.str() == "kubernetes.io/hostname") {
        validator.refuse(label, "the host name is not the last level", "list the levels from the widest to the host");
    }
}
