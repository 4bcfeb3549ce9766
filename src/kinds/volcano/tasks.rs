//! Tasks into roles, with the defaults of the webhook and the controller.

use super::VolcanoController;
use super::spec::{Task, given};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::base::words;
use crate::job::{Duty, Reading, Role};
use crate::k8s::schema::MISSING_FIELD;
use crate::kinds::replica_count;
use crate::yaml::{At, Node, Path, text};

pub const DEFAULT_SCHEDULER: &str = "volcano";

/// One role for each task, in order, or `None` if a task cannot be made into a Pod.
pub fn roles(volcano: &VolcanoController, reading: &mut Reading) -> Option<Vec<Role>> {
    let tasks = &volcano.spec.tasks;
    if tasks.is_empty() {
        let help = "add `tasks`, each with a `name`, `replicas` and a `template`";
        reading.findings.report(&MISSING_FIELD, &reading.root["spec"], "the job has no task", help);
        return None;
    }
    let roles: Vec<_> = tasks.iter().enumerate().map(|(at, task)| role(volcano, at, task, reading.findings)).collect();
    let mut roles: Vec<_> = roles.into_iter().collect::<Option<_>>()?;
    for plugin in volcano.plugins.all() {
        plugin.assign_duties(&mut roles);
    }
    choose_worker(&mut roles);
    Some(roles)
}

fn role(volcano: &VolcanoController, at: usize, task: &At<Task>, findings: &mut Findings) -> Option<Role> {
    let name = given(&task.name).map_or_else(|| text!("default{at}"), |name| name.as_str().into());
    let span = task.name.span().or(task.span);
    let mut template = Node::from(&task.template);
    let spec = &mut template["spec"];
    if spec["containers"].is_empty() {
        let message = format!("the task `{}` has no container", words::excerpt(&name));
        findings.report(&MISSING_FIELD, span, message, "add one under `template.spec.containers`");
        return None;
    }
    if spec["hostNetwork"].is_true() {
        spec.set_default("dnsPolicy", "ClusterFirstWithHostNet");
    }
    spec.set_default("schedulerName", given(&volcano.spec.scheduler_name).map_or(DEFAULT_SCHEDULER.into(), Node::from));
    spec.set_default("priorityClassName", given(&volcano.spec.priority_class_name));
    Some(Role {
        replicas: replica_count(task.replicas.as_ref(), 0, findings),
        replicas_path: Some(Path::of(&["spec", "tasks"]).index(at).key("replicas")),
        written_template: Node::from(&task.template),
        ..Role::single(&name, span, Duty::Other, template)
    })
}

/// Where no plugin names a worker, it is the task called `worker`, else the only task.
fn choose_worker(roles: &mut [Role]) {
    if roles.iter().any(|role| role.duty == Duty::Worker) {
        return;
    }
    let is_alone = roles.len() == 1;
    if let Some(role) = roles.iter_mut().find(|role| is_alone || (role.name == "worker" && role.duty == Duty::Other)) {
        role.duty = Duty::Worker;
    }
}
