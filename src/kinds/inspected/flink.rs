//! Apache's FlinkDeployment, as of the Flink Kubernetes Operator 1.15.

use super::parts::{Assembler, Assembly, main_container, pick, role_of_parts};
use super::roles::count_or;
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::base::words::excerpt;
use crate::job::{Dormant, Duty, Role, Update};
use crate::k8s::names::Syntax;
use crate::k8s::schema::{INVALID_VALUE, MISSING_FIELD};
use crate::kinds::flink::memory::{self, Model};
use crate::kinds::flink::pitfalls::{FLINK_NO_SAVEPOINTS_DIR, FLINK_REMOTE_JAR, FLINK_SETTING_IGNORED};
use crate::kinds::{INVALID_JOB_NAME, check_job_name, written_name};
use crate::yaml::{Node, Text, map, text};

pub const DEPLOYMENT: Assembler = Assembler { refuses_update, ..Assembler::new(read, on_update) };

const SLOTS: &str = "taskmanager.numberOfTaskSlots";

/// The operator stops the job and starts it again for any change that Flink itself would see.
fn on_update(keys: &[&str]) -> Update {
    let is_for_operator = |key: &str| ["kubernetes.operator.", "job.autoscaler."].iter().any(|it| key.starts_with(it));
    match keys {
        [_, "flinkConfiguration", key @ ..] if is_for_operator(&key.join(".")) => Update::Applied,
        [_, "flinkConfiguration", key @ ..] if key.join(".") == "parallelism.default" => Update::Ignored,
        [_, "job", "state" | "upgradeMode" | "allowNonRestoredState" | "initialSavepointPath"] => Update::Applied,
        [_, "job", "savepointTriggerNonce" | "checkpointTriggerNonce" | "autoscalerResetNonce"] => Update::Applied,
        _ => Update::Restarts,
    }
}

/// The operator refuses a switch between native and standalone mode, and between a job and a session cluster.
fn refuses_update([old, new]: [&Node; 2], keys: &[&str]) -> bool {
    let is_standalone = |root: &Node| root["spec"]["mode"].str() == "standalone";
    match keys {
        ["spec", "mode"] => is_standalone(old) != is_standalone(new),
        ["spec", "job", ..] => old["spec"]["job"].exists() != new["spec"]["job"].exists(),
        _ => false,
    }
}

struct Deployment<'a> {
    spec: &'a Node,
    /// `flinkConfiguration` with dotted keys, and a string for each value.
    properties: Node,
}

fn read(root: &Node, findings: &mut Findings) -> Assembly {
    let spec = &root["spec"];
    let mut properties = Vec::new();
    flatten("", &spec["flinkConfiguration"], &mut properties);
    let deployment = Deployment { spec, properties: Node::from_entry_list(properties) };
    deployment.admit(root, findings);
    let job_managers = count_or(&spec["jobManager"]["replicas"], 1, findings);
    let managers =
        [("jobManager", Duty::Leader, job_managers), ("taskManager", Duty::Worker, deployment.task_managers(findings))];
    let roles = managers.into_iter().filter_map(|(key, duty, replicas)| {
        Some(Role { duty, replicas, never_exits: true, ..deployment.role(key, findings)? })
    });
    let roles = roles.collect();
    deployment.check_job(findings);
    let state = &spec["job"]["state"];
    let suspended = || Dormant { span: state.span(), reason: "is suspended".into(), keeps_gang: false };
    Assembly { roles, dormant: (state.str() == "suspended").then(suspended), ..Assembly::default() }
}

fn flatten(key: &str, node: &Node, properties: &mut Vec<(Text, Node)>) {
    for (inner, value) in node.entries() {
        flatten(&if key.is_empty() { inner.clone() } else { text!("{key}.{inner}") }, value, properties);
    }
    match node.as_str() {
        Some(_) => properties.push((key.into(), node.clone())),
        None => properties.extend(node.scalar_text().map(|text| (key.into(), Node::from(text).located(node)))),
    }
}

/// Lays `over` on `base` as the operator does, for which the items of lists pair up by position or by name.
fn overlay(base: &mut Node, over: &Node, pairs_by_name: bool) {
    if base.is_map() && over.is_map() {
        for (key, value) in over.entries() {
            overlay(&mut base[key.as_str()], value, pairs_by_name);
        }
    } else if base.is_list() && over.is_list() {
        let is_named = pairs_by_name && base.items().iter().chain(over.items()).all(|item| item["name"].exists());
        for (position, item) in over.items().iter().enumerate() {
            let at =
                if is_named { base.items().iter().position(|own| own["name"] == item["name"]) } else { Some(position) };
            match at.and_then(|at| base.items_mut().get_mut(at)) {
                Some(own) => overlay(own, item, pairs_by_name),
                None => base.push(item),
            }
        }
    } else if over.exists() {
        *base = over.clone();
    }
}

impl Deployment<'_> {
    /// Reports what the operator refuses whatever its own defaults are.
    fn admit(&self, root: &Node, findings: &mut Findings) {
        const LONGEST_NAME: usize = 45;
        let (name, written) = written_name(root);
        if name.len() > LONGEST_NAME {
            let message = format!("the operator takes a name of up to {LONGEST_NAME} characters, not {}", name.len());
            findings.report(&INVALID_JOB_NAME, written, message, "shorten it");
        } else {
            check_job_name(root, Syntax::ServiceName, findings);
        }
        // A canary has no `spec`, and Amazon EMR's operator makes an account for the role.
        if self.spec.exists() && !self.spec["serviceAccount"].or(&self.spec["executionRoleArn"]).exists() {
            let message = "the operator refuses a FlinkDeployment with no `serviceAccount`";
            findings.report(&MISSING_FIELD, &root["kind"], message, "add one; the operator's chart makes `flink`");
        }
        for key in ["kubernetes.namespace", "kubernetes.cluster-id", "high-availability.cluster-id"] {
            if let Some(value) = self.properties.get(key) {
                let message = format!("the operator refuses `{key}`, which it sets itself");
                findings.report(&INVALID_VALUE, value, message, "remove it");
            }
        }
    }

    fn number(&self, property: &str) -> Option<u32> {
        self.properties[property].str().trim().parse().ok()
    }

    fn slots(&self) -> u32 {
        self.number(SLOTS).unwrap_or(1).max(1)
    }

    /// A native session cluster has none until a job asks for them.
    fn task_managers(&self, findings: &mut Findings) -> u32 {
        let for_job = match self.spec.get("job") {
            Some(job) => {
                let parallelism = Some(count_or(&job["parallelism"], 0, findings)).filter(|written| *written > 0);
                parallelism.or(self.number("parallelism.default")).unwrap_or(1).div_ceil(self.slots())
            }
            None if self.spec["mode"].str() == "standalone" => 1,
            None => return 0,
        };
        count_or(&self.spec["taskManager"]["replicas"], for_job, findings)
    }

    fn role(&self, key: &str, findings: &mut Findings) -> Option<Role> {
        let (own, component) = (&self.spec[key], key.to_lowercase());
        let mut template = self.spec["podTemplate"].clone();
        let pairs_by_name = self.properties["kubernetes.operator.pod-template.merge-arrays-by-name"].str() == "true";
        overlay(&mut template, &own["podTemplate"], pairs_by_name);
        let mut spec = template.remove("spec").unwrap_or_default();
        spec.merge(&map! { "serviceAccountName" => &self.spec["serviceAccount"] });
        let main = main_container(&mut spec, "flink-main-container");
        main.merge(&map! { "image" => &self.spec["image"] });

        let cpu = own["resource"]["cpu"].or(&self.properties[&*format!("kubernetes.{component}.cpu.amount")]);
        let usual_cpu = if key == "taskManager" { self.slots() } else { 1 };
        let mut amounts = map! {
            "cpu" => cpu.scalar_text().map_or(usual_cpu.into(), |amount| Node::from(amount).located(cpu)),
            "memory" => self.check_memory(key, findings).map(|size| text!("{}Mi", size as u32)),
        };
        let devices = if key == "taskManager" { self.properties["external-resources"].str() } else { "" };
        for device in devices.split_terminator(';') {
            let property = |name: &str| &self.properties[&*format!("external-resource.{}.{name}", device.trim())];
            if let Some(resource) = property("kubernetes.config-key").as_str() {
                amounts.set(resource, property("amount"));
            }
        }
        for side in ["requests", "limits"] {
            main["resources"][side].merge(&amounts);
        }
        role_of_parts(&component, own.or(self.spec), pick(&template["metadata"], "labels annotations"), spec, findings)
    }

    /// Gives the size of the process in MiB, which is also that of its container.
    fn check_memory(&self, key: &str, findings: &mut Findings) -> Option<f64> {
        let component = key.to_lowercase();
        let model = Model { component: &component, properties: &self.properties };
        let (field, property) = (&self.spec[key]["resource"]["memory"], model.property("memory.process.size"));
        let written = field.non_empty().or(property)?;
        let as_quantity = || Some(written.as_quantity()?.units() as f64 / memory::MEBIBYTE);
        let process = memory::size(written.str()).or_else(as_quantity)?;
        if let Some(property) = property.filter(|property| memory::size(property.str()) != Some(process)) {
            let message = format!("this is ignored, since `{key}.resource.memory` sets the size of the process");
            findings.report(&FLINK_SETTING_IGNORED, property, message, "remove it");
        }
        model.check_parts(process, written, |enough| format!("use at least {enough}m"), findings);
        Some(process)
    }

    /// An upgrade that keeps the job's state needs somewhere to keep it.
    fn check_folders(&self, mode: &Node, findings: &mut Findings) {
        let lacks = |keys: [&str; 2]| keys.iter().all(|key| self.properties[*key].str().trim().is_empty());
        let lacks_savepoints = lacks(["state.savepoints.dir", "execution.checkpointing.savepoint-dir"]);
        let lacks_checkpoints = lacks(["state.checkpoints.dir", "execution.checkpointing.dir"]);
        let (what, keys) = match (mode.str(), lacks_savepoints, lacks_checkpoints) {
            ("savepoint", true, true) => {
                ("savepoints or checkpoints", "`state.savepoints.dir` and `state.checkpoints.dir`")
            }
            ("savepoint", true, false) => ("savepoints", "`state.savepoints.dir`"),
            ("savepoint" | "last-state", _, true) => ("checkpoints", "`state.checkpoints.dir`"),
            _ => return,
        };
        let message =
            format!("with no folder for {what}, the operator refuses this mode unless its own defaults name one");
        findings.report(&FLINK_NO_SAVEPOINTS_DIR, mode, message, format!("set {keys} under `flinkConfiguration`"));
    }

    fn check_job(&self, findings: &mut Findings) {
        let job = &self.spec["job"];
        let replicas = self.spec["taskManager"]["replicas"].as_int();
        let slots = replicas.map(|replicas| replicas.saturating_mul(self.slots().into()));
        if let Some((wanted, slots)) =
            job["parallelism"].as_int().zip(slots).filter(|(wanted, slots)| *wanted > 0 && wanted != slots)
        {
            let message = format!(
                "`taskManager.replicas` is set, so the job's parallelism is its {slots} slots and not {wanted}"
            );
            findings.report(&FLINK_SETTING_IGNORED, &job["parallelism"], message, "remove one of the two");
        }
        self.check_folders(&job["upgradeMode"], findings);
        let fetches_jar =
            !matches!(self.spec["flinkVersion"].str(), "v1_13" | "v1_14" | "v1_15" | "v1_16" | "v1_17" | "v1_18");
        let scheme = job["jarURI"].str().split_once("://").map(|(scheme, _)| scheme);
        if let Some(scheme) =
            scheme.filter(|scheme| *scheme != "local" && !fetches_jar && self.spec["mode"].str() != "standalone")
        {
            let message =
                format!("before 1.19, Flink cannot start an application from a JAR at `{}://`", excerpt(scheme));
            let help = "put it into the image or fetch it with an init container, and write `local://`";
            findings.report(&FLINK_REMOTE_JAR, &job["jarURI"], message, help);
        }
    }
}
