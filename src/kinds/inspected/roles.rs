//! Reading roles by the paths of a [`WorkloadKind`].

use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::base::words::excerpt;
use crate::config::{FieldPath, WorkloadKind, WorkloadRole};
use crate::job::{Duty, Role};
use crate::k8s::pod;
use crate::k8s::schema::{MISSING_FIELD, Schema, Validity};
use crate::kinds::INVALID_REPLICAS;
use crate::yaml::{Node, map};

const SHARED_MEMORY: &str = "/dev/shm";

pub fn read(workload: &WorkloadKind, root: &Node, findings: &mut Findings) -> Vec<Role> {
    let mut roles = Vec::new();
    for declared in &workload.roles {
        for (key, item) in items(declared, root) {
            roles.extend(read_item(declared, key, item, findings));
        }
    }
    let claims = workload.claim_templates.iter().flat_map(|path| path.find(root).items()).map(Node::name);
    let added: Vec<_> = claims.chain(workload.added_volumes.iter().map(String::as_str)).collect();
    for role in &mut roles {
        add_volumes(&mut role.template, added.iter().copied());
    }
    roles
}

pub fn templates<'a>(workload: &'a WorkloadKind, root: &'a Node) -> impl Iterator<Item = &'a Node> {
    workload.roles.iter().flat_map(move |role| items(role, root).into_iter().map(|(_, item)| role.template.find(item)))
}

/// The parts of the object that each hold one role, with their keys if they are in a map.
fn items<'a>(declared: &WorkloadRole, root: &'a Node) -> Vec<(Option<&'a str>, &'a Node)> {
    let Some(many) = declared.each.as_ref().map(|path| path.find(root)) else { return vec![(None, root)] };
    let in_map = many.entries().iter().map(|(key, item)| (Some(key.as_str()), item));
    in_map.chain(many.items().iter().map(|item| (None, item))).collect()
}

/// Gives the role, and before it that of its leaders if they have a template of their own.
fn read_item(declared: &WorkloadRole, key: Option<&str>, item: &Node, findings: &mut Findings) -> Vec<Role> {
    let field = |path: &Option<FieldPath>| path.as_ref().map(|path| path.find(item)).filter(|value| value.exists());
    let written_name = field(&declared.name_from).and_then(Node::as_str);
    let name = written_name.or(declared.name.as_deref()).or(key).unwrap_or("worker");
    let Some(role) = role_of(name, declared.template.find(item), findings) else { return Vec::new() };

    let mut count_at = |path| field(path).and_then(|value| count(value, findings));
    let wanted = count_at(&declared.replicas).or(declared.default_replicas).unwrap_or(1);
    let bounded = wanted
        .min(count_at(&declared.max_replicas).unwrap_or(u32::MAX))
        .max(count_at(&declared.min_replicas).unwrap_or(0));
    let replicas = if field(&declared.suspend).is_some_and(Node::is_true) { 0 } else { bounded };
    let size = count_at(&declared.pods_per_replica).unwrap_or(1);
    let duty = if declared.replicas.is_some() { Duty::Worker } else { Duty::Other };

    let leaders = field(&declared.leader_template).and_then(|template| role_of("leader", template, findings));
    let workers = Role { duty, replicas, pods_per_replica: size.saturating_sub(leaders.is_some().into()), ..role };
    leaders.map(|leaders| Role { replicas, ..leaders }).into_iter().chain([workers]).collect()
}

pub fn count(value: &Node, findings: &mut Findings) -> Option<u32> {
    let count = value.as_int().and_then(|count| u32::try_from(count).ok());
    if count.is_none() {
        let written = value.scalar_text().map_or(value.type_name().into(), |text| format!("`{}`", excerpt(&text)));
        findings.report(
            &INVALID_REPLICAS,
            value,
            format!("a count cannot be {written}"),
            "use a whole number with no quotes",
        );
    }
    count
}

/// The count that is written, else `default`.
pub fn count_or(value: &Node, default: u32, findings: &mut Findings) -> u32 {
    if value.exists() { count(value, findings).unwrap_or(default) } else { default }
}

/// A role of one Pod. Gives `None` if there is no template, or after reporting why no Pod can be made of it.
pub fn role_of(name: &str, template: &Node, findings: &mut Findings) -> Option<Role> {
    let mut checked = template.clone();
    // A whole Pod may stand for its own template.
    if template.kind() == "Pod" {
        checked = map! { "metadata" => &template["metadata"], "spec" => &template["spec"] }.located(template);
    }
    if !template.exists() || Schema::of_pod_template().check(&mut checked, findings) == Validity::Unusable {
        return None;
    }
    if checked["spec"]["containers"].is_empty() {
        let message = format!("the Pod template of `{}` has no container", excerpt(name));
        findings.report(&MISSING_FIELD, template, message, "add one under `spec.containers`");
        return None;
    }
    Some(Role::single(name, template.span(), Duty::Other, checked))
}

/// Gives the Pod a volume for each name that it has none for, as its operator will.
pub fn add_volumes<'a>(template: &mut Node, names: impl Iterator<Item = &'a str>) {
    for name in names {
        if template["spec"]["volumes"].named(name).is_none() {
            template["spec"]["volumes"].push(map! { "name" => name, "emptyDir" => Node::empty_map() });
        }
    }
}

pub fn add_shared_memory(template: &mut Node) {
    const VOLUME: &str = "shared-mem";
    let Some(main) = pod::containers_mut(&mut template["spec"]).first_mut() else { return };
    if main["volumeMounts"].items().iter().all(|mount| mount["mountPath"].str() != SHARED_MEMORY) {
        main["volumeMounts"].push(map! { "name" => VOLUME, "mountPath" => SHARED_MEMORY });
        add_volumes(template, [VOLUME].into_iter());
    }
}
