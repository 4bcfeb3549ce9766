//! The ConfigMap with the hostfile and the scripts, which Pods see as `/etc/mpi`.

use crate::job::Job;
use crate::yaml::{Node, Text, map, text};

pub const HOSTFILE: &str = "hostfile";
pub const HOSTFILE_PATH: &str = "/etc/mpi/hostfile";
pub const DISCOVER_HOSTS: &str = "discover_hosts.sh";
const VOLUME: &str = "mpi-job-config";

fn name(job: &Job) -> Text {
    text!("{}-config", job.name)
}

pub fn config_map(job: &Job, data: Node) -> Node {
    let mut config_map = super::labelled(job, "v1", "ConfigMap", name(job));
    config_map.set("data", data);
    config_map
}

pub fn volume(job: &Job, files: &[&str]) -> Node {
    let mode = |file| if file == HOSTFILE { 0o444 } else { 0o555 };
    let items = files.iter().map(|&file| map! { "key" => file, "path" => file, "mode" => mode(file) });
    map! { "name" => VOLUME, "configMap" => map! { "name" => name(job), "items" => Node::from_items(items) } }
}

pub fn mount() -> Node {
    map! { "name" => VOLUME, "mountPath" => "/etc/mpi" }
}

/// A line for each host: its name, `separator` and its slots.
pub fn hostfile<'a, H: AsRef<str> + 'a>(hosts: impl IntoIterator<Item = &'a H>, separator: &str, slots: i32) -> String {
    let ending = text!("{separator}{slots}\n");
    hosts.into_iter().flat_map(|host| [host.as_ref(), &ending]).collect()
}

/// `source` with shell variables set after its `#!` line.
pub fn script(source: &str, variables: &[(&str, &str)]) -> String {
    let (interpreter, body) = source.split_once('\n').unwrap_or_default();
    let mut script = [interpreter, "\n"].concat();
    for &(name, value) in variables {
        script.extend([name, "='", &value.replace('\'', r"'\''"), "'\n"]);
    }
    script + body
}
