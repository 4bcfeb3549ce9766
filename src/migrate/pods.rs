//! What differs between a Pod and the one that takes its place.

use std::collections::BTreeSet;

use super::dependents::{OLD_LABELS, has_host, host_prefix};
use super::difference::{Differences, holds, shown};
use super::mpi::WITH_PRIVATE_KEY;
use super::replicated_job::{Retries, renamed};
use super::variables::{ADDRESSES, NODE_COUNTS, SET_NAME, may_read};
use crate::base::words::{self, excerpt};
use crate::job::Job;
use crate::job::command::{Command, Mounted};
use crate::k8s::pod::Container;
use crate::k8s::resources::Resources;
use crate::simulation::PodFacts;
use crate::yaml::Node;

pub fn compare_pods(pods: [&PodFacts; 2], jobs: [&Job; 2], found: &mut Differences) {
    const APART: [&str; 6] = ["containers", "initContainers", "volumes", "restartPolicy", "subdomain", "dnsConfig"];
    let ([old, new], role) = (pods, Some(pods[0]));
    let written = &old.written_template.or(&old.template)["spec"];
    let keys =
        written.entries().iter().chain(new.spec.0.entries()).map(|(key, _)| key.as_str()).collect::<BTreeSet<_>>();
    for key in keys.into_iter().filter(|key| !APART.contains(key) && *key != "hostname") {
        found.field("Pod", role, &format!("`{key}`"), pods.map(|pod| &pod.spec.0[key]));
    }
    let (host, label) = (written["hostname"].or(&written["subdomain"]), OLD_LABELS);
    if host.exists()
        && (&new.identity.hostname, &new.identity.subdomain) != (&old.identity.hostname, &old.identity.subdomain)
    {
        found.loss("address", role, format!("the host name no longer has {}", shown(host)));
    }
    found.field("Pod", role, "`dnsConfig`", [&written["dnsConfig"], &new.spec.0["dnsConfig"]]);
    for (group, own) in [("labels", &new.identity.labels), ("annotations", &new.identity.annotations)] {
        for (key, value) in carried(&old.written_template["metadata"][group], pods).entries() {
            let name = format!("the {} `{key}`", group.trim_end_matches('s'));
            found.field("Pod", role, &name, [value, &own[key.as_str()]]);
        }
    }
    if holds(new.spec.0, &|it| it.str().contains(label))
        && !new.identity.labels.entries().iter().any(|(key, _)| key.starts_with(label))
    {
        found.loss("Pod", role, format!("it refers to a `{label}` label, which the new Pods do not have"));
    }
    for other in &jobs[0].roles {
        let host = host_prefix(jobs[0], other);
        let is_named = |container: Container| {
            let mut texts = container.arguments().chain(container.env().items().iter().map(|it| &it["value"]));
            texts.any(|it| it.is_written() && has_host(it.str(), &host))
        };
        let is_in_script = new.script.commands.iter().flat_map(Command::terms).any(|term| has_host(term, &host));
        if (new.spec.all_containers().any(is_named) || is_in_script)
            && !new.identity.hostname.as_ref().is_some_and(|own| own.starts_with(&host))
        {
            found.loss("address", role, format!("it names a host `{host}…`, which no longer exists"));
        }
    }
    let missing = |pod: &PodFacts| {
        let files = pod.script.named_files.iter().filter(|it| matches!(it.found, Mounted::Missing { .. }));
        files.map(|it| it.path.text.clone()).collect::<BTreeSet<_>>()
    };
    for path in missing(new).difference(&missing(old)) {
        found.loss("mounts", role, format!("the command reads `{}`, which is no longer there", excerpt(path)));
    }
    for container in old.spec.all_containers().filter(|it| it.0["name"].is_written()) {
        let name = container.0["name"].str();
        match new.spec.all_containers().find(|it| it.0["name"].str() == name) {
            _ if container.is(old.container) => compare_containers(pods, [container, new.container], "", found),
            Some(other) => compare_containers(pods, [container, other], &format!(" of `{name}`"), found),
            None => found.loss("Pod", role, format!("the container `{name}` is gone")),
        }
    }
    let is_new = |it: &Container| old.spec.all_containers().all(|own| own.0["name"] != it.0["name"]);
    for added in new.spec.all_containers().filter(|it| !it.is(new.container) && is_new(it)) {
        found.note("Pod", role, format!("there is now a container `{}`", added.0["name"].str()));
    }
    compare_retries(pods, jobs, found);
}

fn compare_retries(pods: [&PodFacts; 2], jobs: [&Job; 2], found: &mut Differences) {
    let role = Some(pods[0]);
    let [before, after] = [0, 1].map(|side| Retries::of(jobs[side], pods[side]));
    if before.limit != after.limit || before.limit > 0 && before.is_in_place != after.is_in_place {
        let text = format!("a failure now {}; before, it {}", describe_retries(&after), describe_retries(&before));
        found.add(after.limit < before.limit, "retries", role, text);
    } else if before.goes_by_exit_code {
        let text = "`ExitCode` retried any code from 128, and `podFailurePolicy` retries those that it lists";
        found.add(!after.goes_by_exit_code, "retries", role, text.into());
    }
}

fn describe_retries(retries: &Retries) -> String {
    let action = if retries.is_in_place { "restarts the container" } else { "gets a new Pod" };
    match retries.limit {
        0 => "ends the job".into(),
        Retries::UNLIMITED.. => format!("{action} with no limit"),
        limit => format!("{action} up to {}", words::count(limit, "time")),
    }
}

/// A part of the old Pod as the new one should have it, whose main container may have another name.
fn carried(node: &Node, [old, new]: [&PodFacts; 2]) -> Node {
    renamed(node, old.container.0["name"].str(), new.container.0["name"].str())
}

/// The same script can go another way, as one that looks for `master` in its host name does.
pub fn compare_branches(pods: [&PodFacts; 2], found: &mut Differences) {
    let [old, new] = pods.map(|pod| {
        let acts = |command: &&Command| {
            command.shells > 0 && !matches!(command.program(), "echo" | "printf" | "[" | "test" | "export")
        };
        let line =
            |command: &Command| command.words.iter().map(|word| word.written.text()).collect::<Vec<_>>().join(" ");
        pod.script.commands.iter().filter(acts).map(line).collect::<BTreeSet<_>>()
    });
    let [before, after] = pods.map(|pod| pod.script.texts().collect::<Vec<_>>());
    if before == after
        && let Some(line) = old.symmetric_difference(&new).next()
    {
        let verb = if old.contains(line) { "no longer runs" } else { "now also runs" };
        let text = format!("the script goes another way, and {verb} `{}`", excerpt(line));
        found.loss("command", Some(pods[0]), text);
    }
}

/// `of` follows the name of a field in a message. It is empty for the container that trains.
fn compare_containers(pods: [&PodFacts; 2], containers: [Container; 2], of: &str, found: &mut Differences) {
    const APART: [&str; 8] =
        ["name", "command", "args", "env", "ports", "resources", "volumeMounts", "terminationMessagePath"];
    let role = Some(pods[0]);
    let keys: BTreeSet<_> = containers.iter().flat_map(|it| it.0.entries()).map(|(key, _)| key.as_str()).collect();
    for key in keys.into_iter().filter(|key| !APART.contains(key)) {
        found.field("container", role, &format!("`{key}`{of}"), containers.map(|it| &it.0[key]));
    }
    let [before, after] = containers.map(|it| it.arguments().map(Node::str).collect::<Vec<_>>());
    let is_own = containers[0].arguments().any(Node::is_written) || before.is_empty();
    if after.strip_prefix(&WITH_PRIVATE_KEY) == Some(&before) {
        let text = "it first makes a private copy of the ssh key, with `sh` and `install`";
        found.note("command", role, text.into());
    } else if before != after && is_own {
        let at = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
        let [before, after] = [before, after]
            .map(|words| words.get(at).map_or("empty".into(), |_| format!("`{}`", excerpt(&words[at..].join(" ")))));
        // A launch that is spelt anew is judged by its ranks.
        let [old, new] = pods
            .map(|pod| pod.program().map(|program| program.0.iter().map(|word| word.text.clone()).collect::<Vec<_>>()));
        let is_loss = old.is_none() || old != new || !of.is_empty();
        found.add(is_loss, "command", role, format!("its end{of} was {before} and is now {after}"));
    }
    compare_resources(role, containers, of, found);
    compare_mounts(pods, containers, of, found);
    if !of.is_empty() {
        compare_other_env(pods, containers, of, found);
    }
}

fn compare_resources(role: Option<&PodFacts>, containers: [Container; 2], of: &str, found: &mut Differences) {
    for side in ["limits", "requests"] {
        let [before, after] = containers
            .map(|it| if side == "limits" { Resources::read(it.limits()) } else { Resources::of_container(it.0) });
        for name in before.iter().chain(after.iter()).map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let [old, new] = [&before, &after].map(|amounts| amounts.get(name));
            let is_told =
                side == "requests" && containers.map(|it| it.limits()[name.as_str()].as_quantity()) == [old, new];
            if old != new && !is_told {
                let [from, to] = [old, new].map(|amount| amount.map_or("none".into(), |it| it.to_string()));
                let text = format!("the {} of `{name}`{of} was {from} and is now {to}", side.trim_end_matches('s'));
                found.add(new < old, "resources", role, text);
            }
        }
    }
    found.field("resources", role, &format!("`claims`{of}"), containers.map(|it| &it.resources()["claims"]));
}

/// A mount is what lies at its path, whatever its volume is called.
fn compare_mounts(pods: [&PodFacts; 2], containers: [Container; 2], of: &str, found: &mut Differences) {
    let mounted = |side: usize, path: &Node| {
        let mut mount = containers[side].volume_mounts().items().iter().find(|it| it["mountPath"] == *path)?.clone();
        let volume = pods[side].spec.volumes().named(mount["name"].str())?;
        mount.merge(&if side == 0 { carried(volume, pods) } else { volume.clone() });
        _ = ["name", "mountPath"].map(|key| mount.remove(key));
        Some(mount)
    };
    for side in [0, 1] {
        let is_own = |mount: &&Node| {
            mount["mountPath"].is_written()
                && pods[side].spec.volumes().named(mount["name"].str()).is_some_and(|it| it["name"].is_written())
        };
        for path in containers[side].volume_mounts().items().iter().filter(is_own).map(|mount| &mount["mountPath"]) {
            let [before, after] = [0, 1].map(|side| mounted(side, path));
            let [from, to] = [&before, &after].map(|mount| mount.as_ref().map_or("nothing".into(), shown));
            if before != after {
                let text = format!("`{}`{of} had {from} and now has {to}", path.str());
                found.add(before.is_some(), "mounts", Some(pods[0]), text);
            }
        }
    }
}

/// Compares the env of a container that does not train.
fn compare_other_env(pods: [&PodFacts; 2], [old, new]: [Container; 2], of: &str, found: &mut Differences) {
    let script = pods[0].scripts().find(|script| script.container.is(old));
    for entry in old.env().items() {
        let (name, after) = (entry["name"].str(), new.env_var(entry["name"].str()));
        let is_missed = after.is_none() && script.is_some_and(|it| it.occurrences(name) > 0 || it.reads(name));
        if is_missed || entry["name"].is_written() && after != Some(&carried(entry, pods)) {
            found.loss("env", Some(pods[0]), format!("`{name}`{of} is gone, or has another value"));
        }
    }
}

/// Only the operators' values are shown, since the user's may be secret.
pub fn compare_env([old, new]: [&PodFacts; 2], is_same_pod: bool, found: &mut Differences) {
    let (mut unread, role) = (Vec::new(), Some(old));
    let is_in_effect =
        |&entry: &&Node| old.script.env.entry(entry["name"].str()).is_some_and(|it| std::ptr::eq(it, entry));
    for entry in old.container.env().items().iter().filter(is_in_effect) {
        let name = entry["name"].str();
        let (before, after, is_written) =
            (old.script.env.get(name), new.script.env.get(name), entry["name"].is_written());
        let is_set = new.script.env.entry(name).is_some()
            || after.known().is_some()
            || new.variables().get(name).known().is_some();
        let values = before.text().zip(after.text());
        match values {
            _ if !is_set && is_written => found.loss("env", role, format!("`{name}` is gone")),
            // Python only buffers its log without it.
            _ if !is_set && (!may_read(new, name) || name == "PYTHONUNBUFFERED") => unread.push(format!("`{name}`")),
            _ if !is_set => found.loss("env", role, format!("nothing sets `{name}` now, and the command may read it")),
            _ if is_written
                && new.script.env.entry(name) != Some(&carried(entry, [old, new]))
                && values.is_none_or(|(before, after)| before != after) =>
            {
                found.loss("env", role, format!("`{name}` has another value"));
            }
            Some((before, after))
                if before != after && is_written && is_same_pod && entry["value"].str().contains("$(") =>
            {
                found.note("env", role, format!("`{name}` has another value, from a variable that it refers to"));
            }
            Some((before, after)) if before != after && !is_written && is_same_pod && !ADDRESSES.contains(&name) => {
                match before.split_once(':') {
                    Some((least, most)) if name == "PET_NNODES" && least != most => {
                        let text = format!("it was elastic from {least} to {most} nodes, which Trainer cannot express");
                        found.loss("size", None, text);
                    }
                    Some(_) if name == "PET_NNODES" => {}
                    _ => {
                        let text = format!("`{name}` was `{}` and is now `{}`", excerpt(before), excerpt(after));
                        found.add(before.parse::<u64>().is_ok() && may_read(new, name), "env", role, text);
                    }
                }
            }
            _ => {}
        }
    }
    for entry in new.container.env().items().iter().filter(|entry| entry["name"].is_written()) {
        let name = entry["name"].str();
        if old.script.env.entry(name).is_none() && !name.starts_with(SET_NAME) && !NODE_COUNTS.contains(&name) {
            found.note("env", role, format!("`{name}` is now set"));
        }
    }
    if !unread.is_empty() {
        found.note("env", role, format!("nothing sets {} now", words::series(unread, "or")));
    }
}
