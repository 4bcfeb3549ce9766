//! The StatefulSets, the Deployment and the batch Job that run the roles.

use super::manager::Manager;
use super::spec::{FlinkClusterSpec, FlinkJob};
use super::{
    FlinkCluster, SUBMITTER, TASK_MANAGER, arguments, cluster_labels, component_labels, labelled, network, wiring,
};
use crate::job::{Expansion, Job, Role};
use crate::k8s::digest;
use crate::k8s::pod;
use crate::yaml::{Node, Text, map, text};

const JOB_ID_LABEL: &str = "flinkoperator.k8s.io/job-id";

pub fn expand(cluster: &FlinkCluster, job: &Job, out: &mut Expansion) {
    let spec = &cluster.spec;
    for (manager, role) in cluster.managers().iter().zip(&job.roles) {
        let name = text!("{}-{}", job.name, manager.component);
        let mut template = with_labels(role, component_labels(job, manager.component));
        wiring::wire_manager(spec, job, &mut template["spec"]);
        let workload = match (manager.role == TASK_MANAGER, spec.application()) {
            (true, _) if spec.task_manager.own.is_deployment() => deployment(job, name, role, manager, template),
            (false, Some(program)) => application(spec, program, job, name, template),
            _ => stateful_set(job, name, role, manager, template),
        };
        out.add_for_role(role, workload);
    }
    if let Some((program, role)) = spec.submitted().zip(job.role(SUBMITTER)) {
        out.add_for_role(role, submitter(spec, program, job, role));
    }
}

fn with_labels(role: &Role, mut labels: Node) -> Node {
    let mut template = role.template.clone();
    labels.merge(template.labels());
    template["metadata"].set("labels", labels);
    template
}

fn replicated(job: &Job, kind: &str, name: &Text, role: &Role, template: Node) -> Node {
    let labels = template.labels().clone();
    let mut workload = labelled(job, "apps/v1", kind, name, labels.clone());
    let selector = map! { "matchLabels" => labels };
    workload.set("spec", map! { "replicas" => role.replicas, "selector" => selector, "template" => template });
    workload
}

/// The operator always sends a `spec`, so a claim without one is refused for what that lacks.
fn claims(manager: &Manager) -> impl Iterator<Item = Node> {
    manager.daemon.volume_claim_templates.items().iter().map(|written| {
        let mut claim = written.clone();
        claim.set_default("spec", Node::empty_map().located(written));
        claim
    })
}

fn stateful_set(job: &Job, name: Text, role: &Role, manager: &Manager, template: Node) -> Node {
    let mut set = replicated(job, "StatefulSet", &name, role, template);
    let claims = Node::from_items(claims(manager));
    set["spec"].merge(&map! {
        "serviceName" => name,
        "podManagementPolicy" => (manager.role == TASK_MANAGER).then_some("Parallel"),
        "volumeClaimTemplates" => claims.non_empty(),
    });
    set
}

/// Each claim template becomes an ephemeral volume.
fn deployment(job: &Job, name: Text, role: &Role, manager: &Manager, mut template: Node) -> Node {
    let metadata = map! { "labels" => template.labels() };
    template["spec"]["volumes"].extend(claims(manager).map(|claim| {
        let source = map! { "metadata" => &metadata, "spec" => &claim["spec"] }.located(&claim);
        map! { "name" => &claim["metadata"]["name"], "ephemeral" => map! { "volumeClaimTemplate" => source } }
            .located(&claim)
    }));
    replicated(job, "Deployment", &name, role, template)
}

fn application(spec: &FlinkClusterSpec, program: &FlinkJob, job: &Job, name: Text, mut template: Node) -> Node {
    let job_id = digest::hex(&job.revision_inputs(), 32);
    template.set_label(JOB_ID_LABEL, &job_id);
    batch_job(job, name, template, arguments::application(spec, program, job, &job_id))
}

fn submitter(spec: &FlinkClusterSpec, program: &FlinkJob, job: &Job, role: &Role) -> Node {
    let address = text!("{}:{}", network::job_manager_host(job), spec.job_manager.own.ports.ui());
    let mut template = with_labels(role, cluster_labels(job));
    wiring::wire_submitter(spec, job, &address, &mut template["spec"]);
    batch_job(job, text!("{}-job-submitter", job.name), template, arguments::submitter(spec, program, job, &address))
}

/// It never retries: a second attempt would lose the state that the first one built up.
fn batch_job(job: &Job, name: Text, mut template: Node, args: Node) -> Node {
    if let Some(main) = pod::containers_mut(&mut template["spec"]).first_mut() {
        main.set("args", args);
    }
    let mut batch = labelled(job, "batch/v1", "Job", name, template.labels().clone());
    batch.set("spec", map! { "backoffLimit" => 0, "template" => template });
    batch
}
