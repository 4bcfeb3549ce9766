//! Files that ConfigMaps put into a container: the scripts that it runs, and the operator's lists of hosts.

use super::{JobFacts, RoleFacts, advice};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::command::Excerpt;
use crate::yaml::Node;

rules! {
    /// A command reads a file from the operator's folder, and the operator puts no such file there.
    ///
    /// The folder is a read-only ConfigMap. An MPIJob has `/etc/mpi/hostfile`. Volcano's svc plugin writes
    /// `/etc/volcano/TASK.host` for each task, with `_` for every `-` in its name.
    MISSING_HOST_FILE = "missing-host-file", Pitfall, Warning;
}

pub fn check(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    for mount in role.container.volume_mounts().items().iter().filter(|mount| !mount["mountPath"].is_written()) {
        let Some(source) = role.spec.volumes().named(mount["name"].str()).map(|volume| &volume["configMap"]) else {
            continue;
        };
        let Some(made) = job.made("ConfigMap").find(|made| made.node.name() == source["name"].str()) else { continue };
        let folder = format!("{}/", mount["mountPath"].str());
        let files = &made.node["data"];
        for argument in role.container.arguments().filter(|argument| argument.is_written()) {
            check_paths(argument, &folder, files, findings);
        }
    }
}

fn check_paths(argument: &Node, folder: &str, files: &Node, findings: &mut Findings) {
    let text = argument.str();
    let missing = text.match_indices(folder).find_map(|(at, _)| {
        let (start, is_in_name) = (at + folder.len(), |c: char| c.is_ascii_alphanumeric() || "._-".contains(c));
        let end = text[start..].find(|c| !is_in_name(c)).map_or(text.len(), |length| start + length);
        let is_whole =
            start < end && !text[end..].starts_with(['$', '*', '{', '?', '[']) && !text[..at].ends_with(is_in_name);
        (is_whole && files.get(&text[start..end]).is_none()).then(|| Excerpt::new(argument, start..end))
    });
    let Some(name) = missing else { return };
    let line = text[..name.range.start].rsplit('\n').next().unwrap_or_default();
    if line.trim_start().starts_with('#') {
        return;
    }
    let known = files.entries().iter().map(|(file, _)| file.as_str()).filter(|file| !file.starts_with("VC_"));
    let fix = words::closest(name.text(), known.clone())
        .and_then(|meant| advice::replace(&name, meant).guess(format!("write `{meant}`")));
    let message = format!("the operator makes no file `{folder}{}`, so reading it fails", words::excerpt(name.text()));
    findings.report(&MISSING_HOST_FILE, &name, message, words::suggest(name.text(), known)).fix(fix);
}
