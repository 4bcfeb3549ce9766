//! What differs between the frameworks as plain facts, and the reading of roles by those facts.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::diagnostic::{Findings, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::job::{Duty, Job, Reading, Role};
use crate::k8s::schema::MISSING_FIELD;
use crate::kinds::{INVALID_REPLICAS, INVALID_ROLE, OPERATOR_STALLS, rename_role, replica_count};
use crate::yaml::edit;
use crate::yaml::{At, Node, Path, Untyped, map};

rules! {
    /// A role has no container with the name that its operator looks for.
    ///
    /// Each kind finds its ports in a container with a fixed name, such as `pytorch` or `tensorflow`, and
    /// refuses a role without one.
    pub(in crate::kinds) MISSING_MAIN_CONTAINER = "missing-main-container", Invalid, Error;
}

pub type ReplicaSpecs = BTreeMap<String, At<ReplicaSpec>>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaSpec {
    pub replicas: Option<At<i32>>,
    pub template: Option<Untyped<PodTemplateSpec>>,
    pub restart_policy: Option<At<String>>,
}

impl ReplicaSpec {
    /// The role's policy replaces the template's. The operator does the restarts of `ExitCode` itself.
    pub fn pod_restart_policy(&self, default: &str) -> Node {
        let written = self.restart_policy.as_ref().filter(|policy| !policy.is_empty());
        let policy = written.map_or(default, |policy| if policy.value == "ExitCode" { "Never" } else { policy });
        Node::from(policy).located(written.span())
    }
}

/// Where roles ask for `restartPolicy: ExitCode`.
pub fn exit_code_policies(specs: &ReplicaSpecs) -> Vec<Span> {
    let policies = specs.values().filter_map(|spec| spec.restart_policy.as_ref());
    policies.filter(|policy| policy.value == "ExitCode").map(|policy| policy.span).collect()
}

pub struct Framework {
    /// The field of `spec` that holds the roles.
    pub specs_field: &'static str,
    pub labels: PodLabels,
    pub container: &'static str,
    pub port_name: &'static str,
    pub port: i64,
    pub restart_policy: &'static str,
    pub roles: &'static [(&'static str, Duty)],
    /// Whether other role names, and other spellings of the known ones, are accepted.
    pub any_role: bool,
}

/// The labels by which a controller finds its Pods.
pub struct PodLabels {
    /// The key and the value that name the controller.
    pub controller: (&'static str, &'static str),
    pub job_name: &'static str,
    pub role: &'static str,
    pub index: &'static str,
}

impl PodLabels {
    pub const fn v1(controller: &'static str) -> Self {
        Self {
            controller: ("training.kubeflow.org/operator-name", controller),
            job_name: "training.kubeflow.org/job-name",
            role: "training.kubeflow.org/replica-type",
            index: "training.kubeflow.org/replica-index",
        }
    }
}

pub const MASTER: &str = "Master";
pub const WORKER: &str = "Worker";

impl Framework {
    /// The roles with their defaults, or `None` if one cannot be made into a Pod.
    pub fn read_roles(&self, specs: &ReplicaSpecs, reading: &mut Reading) -> Option<Vec<Role>> {
        if specs.is_empty() {
            let at = &reading.root["spec"][self.specs_field];
            reading.findings.report(&OPERATOR_STALLS, at, "the job has no role, so nothing runs", "add a `Worker`");
            return None;
        }
        if self.any_role && has_twin_roles(specs, reading.findings) {
            return None;
        }
        let roles: Vec<_> = specs
            .iter()
            .map(|(name, spec)| self.read_role(name, spec, &reading.root["spec"][self.specs_field], reading.findings))
            .collect();
        let mut roles: Vec<_> = roles.into_iter().collect::<Option<_>>()?;
        roles.sort_by_key(|role| role.duty);
        Some(roles)
    }

    fn read_role(&self, name: &str, spec: &At<ReplicaSpec>, written: &Node, findings: &mut Findings) -> Option<Role> {
        let known = self.roles.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        if !self.any_role && known.is_none_or(|(known, _)| *known != name) {
            let help = words::suggest(name, self.roles.iter().map(|(known, _)| *known));
            findings
                .report(&INVALID_ROLE, spec, format!("there is no role `{}`", words::excerpt(name)), help)
                .fix(rename_role(written, name, self.roles.iter().map(|(known, _)| *known)));
        }
        let mut template = Node::from(spec.template.as_ref());
        let main_container = findings.within(spec, |findings| self.main_container(name, &template, findings))?;
        let ports = &mut template["spec"]["containers"].items_mut().get_mut(main_container)?["ports"];
        if ports.named(self.port_name).is_none() {
            ports.push(map! { "name" => self.port_name, "containerPort" => self.port });
        }
        template["spec"].set("restartPolicy", spec.pod_restart_policy(self.restart_policy));
        let duty = known.map_or(Duty::Other, |(_, duty)| *duty);
        Some(Role {
            replicas: replica_count(spec.replicas.as_ref(), 1, findings),
            replicas_path: Some(Path::of(&["spec", self.specs_field, name, "replicas"])),
            written_template: spec.template.as_ref().into(),
            main_container,
            never_exits: duty == Duty::Server,
            ..Role::single(known.map_or(name, |(known, _)| known), spec.span, duty, template)
        })
    }

    fn main_container(&self, role: &str, template: &Node, findings: &mut Findings) -> Option<usize> {
        let containers = &template["spec"]["containers"];
        if containers.is_empty() {
            let help = format!("add a container named `{}` under `template.spec.containers`", self.container);
            findings.report(&MISSING_FIELD, containers, format!("the role `{role}` has no container"), help);
            return None;
        }
        for container in containers.items().iter().filter(|container| container["image"].is_empty()) {
            findings.report(
                &MISSING_FIELD,
                container,
                format!("the container `{}` has no `image`", container["name"].str()),
                "add one",
            );
        }
        let main = containers.items().iter().position(|container| container["name"].str() == self.container);
        if main.is_none() {
            let (rename, order) =
                (edit::replace(&containers[0]["name"], self.container), format!("call it `{}`", self.container));
            let fix = if containers.items().len() == 1 { rename.safe(order) } else { rename.guess(order) };
            let message = format!("the role `{role}` has no container named `{}`", self.container);
            findings
                .report(
                    &MISSING_MAIN_CONTAINER,
                    &containers[0]["name"],
                    message,
                    format!("name the one that trains `{}`", self.container),
                )
                .fix(fix);
        }
        Some(main.unwrap_or(0))
    }

    /// The port on which the replicas of `role` meet.
    pub fn port_of(&self, role: &Role) -> i64 {
        let ports = &role.template["spec"]["containers"][role.main_container]["ports"];
        ports.named(self.port_name).and_then(|port| port["containerPort"].as_int()).unwrap_or(self.port)
    }
}

fn has_twin_roles(specs: &ReplicaSpecs, findings: &mut Findings) -> bool {
    let mut spellings = BTreeMap::new();
    let twins = specs.iter().find_map(|(name, role)| Some((role, spellings.insert(name.to_lowercase(), role)?)));
    if let Some((role, other)) = twins {
        let message = "two roles differ only in case, so their Pods would have the same names";
        findings.report(&INVALID_ROLE, role, message, "rename or remove one").related(other, "the other");
    }
    twins.is_some()
}

/// The webhooks that ask for one Master see the job before its counts are defaulted.
pub fn check_master_count_is_written(specs: &Node, findings: &mut Findings) {
    if let Some(master) = specs.get(MASTER).filter(|master| !master["replicas"].exists()) {
        findings
            .report(&INVALID_REPLICAS, master, "a Master must say how many replicas it has", "add `replicas: 1`")
            .fix(edit::set(master, &["replicas"], 1).safe("add `replicas: 1`"));
    }
}

pub fn check_one_master(job: &Job, findings: &mut Findings) {
    if let Some(master) = job.role(MASTER).filter(|master| master.replicas != 1) {
        let message = format!("a Master is exactly 1 replica, not {}", master.replicas);
        findings.report(&INVALID_REPLICAS, job.count_span(master), message, "use 1, and give the others to `Worker`");
    }
}

/// Some frameworks need a Master, since their workers have no other place to meet.
pub fn require_master(job: &Job, specs_field: &str, findings: &mut Findings) {
    if job.role(MASTER).is_none() {
        let specs = &job.root()["spec"][specs_field];
        findings.report(
            &INVALID_ROLE,
            specs,
            "the job has no `Master` role, which its operator needs",
            "add one with `replicas: 1`",
        );
    }
}
