//! Mistakes in a Ray cluster that KubeRay accepts.

use std::collections::HashSet;

use super::ObjectMaker;
use super::cluster::{RayCluster, RayGroup, RayKind};
use super::pods::{SHARED_MEMORY, START_COMMAND};
use super::start::{DASHBOARD_PORT, GCS_PORT, StartLine};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words::{self, excerpt};
use crate::job::command::{is_name, is_name_character, only_idles, script_position};
use crate::job::{BAD_LAUNCHER_ARGUMENT, report_announced_gpus};
use crate::k8s::pod::{Container, PodSpec};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::{Resources, is_gpu};
use crate::yaml::{Node, edit, text};

rules! {
    /// A Ray node does not start, or does not join its cluster.
    ///
    /// KubeRay joins the container's `command` and `args` with no quotes, adds `&& ray start` with the group's
    /// parameters, and hands that line to bash. It points the workers at the head's Service, whose ports and selector
    /// follow neither `rayStartParams` nor the head's own labels.
    RAY_NODE_NEVER_JOINS = "ray-node-never-joins", Pitfall, Warning;

    /// A Ray cluster does not get the workers that it asks for.
    ///
    /// KubeRay keeps `replicas` within the group's bounds in silence, and tells groups apart by name alone. Ray's
    /// autoscaler stops at a group whose CPUs it cannot count.
    RAY_GROUP_MISSIZED = "ray-group-missized", Pitfall, Warning;

    /// Ray's object store is larger than `/dev/shm`.
    ///
    /// Ray then keeps the store on disk, which is much slower, and refuses to start if the store is over 10 GB.
    OBJECT_STORE_TOO_LARGE = "object-store-too-large", Pitfall, Warning;
}

impl ObjectMaker<'_> {
    pub fn check_pitfalls(&self, findings: &mut Findings) {
        let cluster = self.cluster;
        for group in cluster.groups() {
            let pod = if group.is_head() { self.head(None) } else { self.worker(group) };
            let line = StartLine::of(cluster, group, "");
            if cluster.autoscales() && !line.has("num-cpus") {
                let message = "the autoscaler crashes on a group with no CPU limit, CPU request or `num-cpus`";
                let at = group.container().resources().or(group.container().0);
                findings.report(&RAY_GROUP_MISSIZED, at, message, "give the Ray container a CPU limit");
            }
            if group.is_head() {
                self.check_selected(pod.labels(), findings);
            }
            if !cluster.keeps_command(group) {
                check_command(group.container(), findings);
                check_parameters(group, &line, PodSpec::of(&pod).container(0), findings);
                check_announced(group, findings);
                check_object_store(group, PodSpec::of(&pod), findings);
            }
        }
        check_groups(cluster, findings);
        check_moved_ports(cluster, findings);
    }

    fn check_selected(&self, labels: &Node, findings: &mut Findings) {
        let selector = self.own_head_selector();
        for (key, _) in selector.entries().iter().filter(|(key, wanted)| labels[key.as_str()] != *wanted) {
            let message = format!("with this `{key}` the head's Service does not select it, so nothing finds the head");
            findings.report(&RAY_NODE_NEVER_JOINS, &labels[key.as_str()], message, "remove the label");
        }
    }
}

fn check_groups(cluster: RayCluster, findings: &mut Findings) {
    let mut names = HashSet::new();
    for group in cluster.workers() {
        if !names.insert(group.name().str()) {
            let message =
                format!("two groups are named `{}`, so each counts the other's Pods", excerpt(group.name().str()));
            findings.report(&RAY_GROUP_MISSIZED, group.name(), message, "rename one");
        }
        if let Some(wanted) = group.0["replicas"].as_int().filter(|wanted| *wanted > group.most().into()) {
            let message = format!("the group gets {}, not {wanted}", words::count(group.most(), "replica"));
            findings
                .report(&RAY_GROUP_MISSIZED, &group.0["replicas"], message, "raise `maxReplicas`, or lower this")
                .related(&group.0["maxReplicas"], "the maximum");
        }
    }
}

fn check_moved_ports(cluster: RayCluster, findings: &mut Findings) {
    let head = cluster.head();
    let moved = |key: &str, usual: i64| {
        let value = &head.parameters()[key];
        Some((value, value.str().parse::<i64>().ok().filter(|port| *port != usual)?))
    };
    let mut report = |(at, port): (&Node, i64), name: &str, outcome: &str| {
        let message = format!("the head's Service does not follow this port, so {outcome}");
        let help = format!("list `{{name: {name}, containerPort: {port}}}` among the head's `ports`");
        findings.report(&RAY_NODE_NEVER_JOINS, at, message, help);
    };
    if cluster.keeps_command(head) || head.0["headService"]["spec"]["ports"].exists() {
        return;
    }
    if let Some(gcs) = moved("port", GCS_PORT)
        && !cluster.has_headless_service()
        && cluster.ports().values().all(|port| port.as_int() != Some(gcs.1))
    {
        report(gcs, "gcs-server", "no worker reaches the head");
    }
    if let Some(dashboard) = moved("dashboard-port", DASHBOARD_PORT)
        && cluster.owner != RayKind::Cluster
        && cluster.dashboard_port().and_then(|port| port.as_int()) != Some(dashboard.1)
    {
        report(dashboard, "dashboard", "KubeRay never reaches the dashboard");
    }
}

/// The container's own command runs first, on the same line as `ray start`.
fn check_command(container: Container, findings: &mut Findings) {
    const KEEP: &str = "or start Ray yourself under the annotation `ray.io/overwrite-container-cmd: \"true\"`";
    let words: Vec<_> = container.arguments().collect();
    let Some(last) = words.last() else { return };
    if words.iter().any(|word| word.str().contains(START_COMMAND)) {
        return;
    }
    let script = script_position(words.iter().map(|word| word.str())).and_then(|at| words.get(at));
    let first_command =
        |script: &Node| script.str().trim().split([';', '&', '|', '\n']).next().map(|it| it.trim().to_owned());
    if last.str().trim_end_matches([' ', '\t']).ends_with(['\n', ';', '&']) {
        let message = "KubeRay adds `&& ray start` after this text, where bash takes it for a syntax error";
        let help = "end the text with a command, with no `;`, `&` or new line after it (in YAML, `|-` drops the last)";
        findings.report(&RAY_NODE_NEVER_JOINS, *last, message, help);
    } else if let Some((script, first)) = script.and_then(|script| Some((script, first_command(script)?)))
        && let Some((program, _)) = first.split_once(' ')
        && !first.starts_with(['"', '\'', '#'])
        && !["set", "echo", "export", "ulimit"].contains(&program)
    {
        let message =
            format!("KubeRay drops the quotes around this script, so `{}` runs with no arguments", excerpt(program));
        let help = format!("remove the shell and its `-c`, since bash reads the line anyway, {KEEP}");
        findings.report(&RAY_NODE_NEVER_JOINS, *script, message, help);
    } else if only_idles(words.iter().copied()) {
        let message = "KubeRay starts Ray only after this command has ended";
        findings.report(&RAY_NODE_NEVER_JOINS, *last, message, format!("remove it, {KEEP}"));
    }
}

/// Each parameter is pasted into a line for bash. `container` has the variables that KubeRay adds.
fn check_parameters(group: RayGroup, line: &StartLine, container: Container, findings: &mut Findings) {
    let line = line.to_string();
    for (name, value) in group.parameters().entries() {
        let text = value.str().trim();
        let is_bare_json = text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
        // KubeRay writes `resources` anew when it adds to them.
        if is_bare_json && !text.contains('\'') && line.contains(&format!("--{name}={} ", value.str())) {
            let message = format!("a shell strips the quotes from this JSON, so `ray start` cannot read `--{name}`");
            findings
                .report(&BAD_LAUNCHER_ARGUMENT, value, message, "put single quotes around it, inside the YAML string")
                .fix(edit::set(group.parameters(), &[name], format!("'{text}'")).guess("quote it for the shell"));
        }
        let variable = text.strip_prefix('$').map(|rest| rest.trim_matches(['{', '}', '(', ')']));
        let is_variable =
            |name: &&str| is_name(name) && name.chars().all(|c| is_name_character(c) && !c.is_lowercase());
        if let Some(variable) = variable.filter(is_variable)
            && !["HOSTNAME", "HOME", "PWD", "RANDOM"].contains(&variable)
            && container.env_var(variable).is_none()
            && container.env_from().is_empty()
            && !group.joined_command().contains(variable)
        {
            let message = format!("unless the image sets `{variable}`, `ray start` gets an empty `--{name}`");
            let help = format!("add `{variable}` to the `env` of the group's first container");
            findings.report(&BAD_LAUNCHER_ARGUMENT, value, message, help).severity(Severity::Warning);
        }
    }
}

fn check_announced(group: RayGroup, findings: &mut Findings) {
    let (container, written) = (group.container(), &group.parameters()["num-gpus"]);
    if let Some((name, held)) = Resources::read(container.limits()).iter().find(|(name, _)| is_gpu(name))
        && let Ok(told) = written.str().parse()
        && !container.privileged().is_true()
        && let Some(found) = report_announced_gpus(written, told, held.units().unsigned_abs(), findings)
    {
        let fix = edit::replace(written, text!("{}", held.units())).guess(format!("set it to {}", held.units()));
        found.related(&container.limits()[name.as_str()], "the GPUs").fix(fix);
    }
}

fn check_object_store(group: RayGroup, spec: PodSpec, findings: &mut Findings) {
    const REFUSED_ABOVE: i64 = 10_000_000_000;
    let (container, written) = (spec.container(0), &group.parameters()["object-store-memory"]);
    let mount = container.volume_mounts().items().iter().find(|mount| mount["mountPath"].str() == SHARED_MEMORY);
    let Some(volume) = mount.and_then(|mount| spec.volumes().named(mount["name"].str())) else { return };
    let limit = &volume["emptyDir"]["sizeLimit"];
    if let Some((store, room)) = written.str().parse::<i64>().ok().zip(limit.as_quantity())
        && Quantity::whole(store) > room
        && volume["emptyDir"]["medium"].str() == "Memory"
        && !group.parameters()["plasma-directory"].exists()
        && container.env_var("RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE").is_none()
    {
        let outcome = if store > REFUSED_ABOVE { "refuses to start" } else { "keeps it on disk" };
        let message = format!("the object store is larger than the {room} of `{SHARED_MEMORY}`, so Ray {outcome}");
        findings
            .report(&OBJECT_STORE_TOO_LARGE, written, message, "lower `object-store-memory`, or raise that limit")
            .related(limit, "the limit");
    }
}
