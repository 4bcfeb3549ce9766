//! SparkApplication and ScheduledSparkApplication, as of Kubeflow's Spark operator v2.5.2. Spark gives each Pod the
//! JVM's memory and an overhead.

use super::parts::{Assembler, Assembly, main_container, pick, role_of_parts};
use super::roles::count_or;
use crate::base::diagnostic::Findings;
use crate::job::{Duty, Role, Update, temper};
use crate::k8s::names::Syntax;
use crate::kinds::{CONFLICTING_FIELDS, check_job_name};
use crate::yaml::{Node, Text, map, text};

pub const APPLICATION: Assembler = Assembler::new(read_application, on_update);
pub const SCHEDULED: Assembler =
    Assembler::new(|root, findings| read(&root["spec"]["template"], findings), |_| Update::Applied);

const LEAST_OVERHEAD: f64 = 384.0;

/// The operator submits the application anew after any other change.
fn on_update(keys: &[&str]) -> Update {
    if matches!(keys, [_, "suspend" | "timeToLiveSeconds"]) { Update::Applied } else { Update::Restarts }
}

fn read_application(root: &Node, findings: &mut Findings) -> Assembly {
    admit(root, findings);
    read(&root["spec"], findings)
}

/// Reports what the operator's webhook refuses in a SparkApplication.
fn admit(root: &Node, findings: &mut Findings) {
    check_job_name(root, Syntax::ServiceName, findings);
    let shared = &root["spec"]["nodeSelector"];
    for name in ["driver", "executor"] {
        let own = &root["spec"][name]["nodeSelector"];
        if shared.is_map() && own.is_map() {
            let message = format!("the operator refuses a `nodeSelector` in both the application and its {name}");
            findings
                .report(&CONFLICTING_FIELDS, own, message, "give the driver and the executor one each")
                .related(shared, "the application's");
        }
    }
}

fn read(application: &Node, findings: &mut Findings) -> Assembly {
    let dynamic = &application["dynamicAllocation"];
    let is_dynamic =
        dynamic["enabled"].is_true() || application["sparkConf"]["spark.dynamicAllocation.enabled"].str() == "true";
    let mut asked = |written: &Node, property: &str| match written.exists() {
        true => Some(count_or(written, 0, findings)),
        false => application["sparkConf"][property].str().parse().ok(),
    };
    let mut executors = asked(&application["executor"]["instances"], "spark.executor.instances");
    if is_dynamic {
        for key in ["initialExecutors", "minExecutors"] {
            executors = executors.max(asked(&dynamic[key], &format!("spark.dynamicAllocation.{key}")));
        }
    }
    let executors = executors.unwrap_or(u32::from(!is_dynamic));
    let driver = role(application, "driver", findings).map(|role| Role { duty: Duty::Leader, ..role });
    let executors =
        role(application, "executor", findings).map(|role| Role { duty: Duty::Worker, replicas: executors, ..role });
    Assembly { roles: driver.into_iter().chain(executors).collect(), ..Assembly::default() }
}

fn role(application: &Node, name: &str, findings: &mut Findings) -> Option<Role> {
    let own = application.get(name)?;
    let (mut metadata, mut spec) =
        (pick(&own["template"]["metadata"], "labels annotations"), own["template"]["spec"].clone());
    for key in ["labels", "annotations"] {
        own[key].entries().iter().for_each(|(entry, value)| metadata[key].set_entry(entry, value));
    }
    spec.merge(&pick(own, "affinity tolerations schedulerName priorityClassName hostNetwork hostAliases dnsConfig"));
    spec.merge(
        &map! { "serviceAccountName" => &own["serviceAccount"], "securityContext" => &own["podSecurityContext"] },
    );
    for (key, value) in [application, own].into_iter().flat_map(|holder| holder["nodeSelector"].entries()) {
        spec["nodeSelector"].set_entry(key, value);
    }
    let is_mounted = |volume: &&Node| {
        let others = own["sidecars"].items().iter().chain(own["initContainers"].items());
        others.chain([own]).any(|holder| holder["volumeMounts"].named(volume["name"].str()).is_some())
    };
    spec["volumes"].extend(application["volumes"].items().iter().filter(is_mounted));
    spec["initContainers"].extend(own["initContainers"].items());

    let main = main_container(&mut spec, &format!("spark-kubernetes-{name}"));
    main.merge(
        &map! { "image" => own["image"].or(&application["image"]), "securityContext" => &own["securityContext"] },
    );
    for key in ["env", "envFrom", "volumeMounts"] {
        main[key].extend(own[key].items());
    }
    set_resources(application, name, &mut main["resources"]);
    spec["containers"].extend(own["sidecars"].items());
    spec.entry_list().retain(|(_, value)| value.exists());
    let before = findings.count();
    let role = role_of_parts(name, own, metadata, spec, findings);
    // The CRD takes anything under `template`, and the operator drops what it cannot read.
    if own["template"].exists() {
        temper(findings, before);
    }
    role
}

fn set_resources(application: &Node, name: &str, resources: &mut Node) {
    let (own, properties) = (&application[name], &application["sparkConf"]);
    let setting = |key: &str| own[key].or(&properties[&*format!("spark.{name}.{key}")]);
    let of_pod = |side: &str| &properties[&*format!("spark.kubernetes.{name}.{side}.cores")];
    let cores = own["coreRequest"].or(of_pod("request")).or(setting("cores"));
    resources["requests"].set("cpu", cores.non_empty().map_or(1.into(), Node::clone));
    resources["limits"].set("cpu", own["coreLimit"].or(of_pod("limit")).non_empty());
    let is_jvm = matches!(application["type"].str(), "Java" | "Scala");
    let factor = application["memoryOverheadFactor"].str().parse().unwrap_or(if is_jvm { 0.1 } else { 0.4 });
    if let Some(heap) = setting("memory").non_empty().map_or(Some(1024.0), mebibytes) {
        let overhead = mebibytes(setting("memoryOverhead")).unwrap_or((heap * factor).floor().max(LEAST_OVERHEAD));
        let total: Text = text!("{}Mi", (heap + overhead) as u32);
        resources["requests"].set("memory", &total);
        resources["limits"].set(
            "memory",
            mebibytes(&own["memoryLimit"]).map_or(total, |most| text!("{}Mi", most.max(heap + overhead) as u32)),
        );
    }
    if let Some(device) = own["gpu"]["name"].as_str() {
        resources["limits"].set(device, &own["gpu"]["quantity"]);
    } else if let Some(vendor) = setting("resource.gpu.vendor").as_str() {
        resources["limits"].set(&format!("{vendor}/gpu"), setting("resource.gpu.amount"));
    }
}

/// Reads a size as the JVM does, where `512m` is 512 MiB. A bare number is MiB too.
fn mebibytes(size: &Node) -> Option<f64> {
    let text = size.scalar_text()?.to_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = match unit.trim_end_matches(['b', 'i']) {
        "k" => -1,
        "" | "m" => 0,
        "g" => 1,
        "t" => 2,
        _ => return None,
    };
    Some(number.parse::<f64>().ok()? * 1024_f64.powi(power))
}
