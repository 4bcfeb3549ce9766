//! The ConfigMap that every Pod mounts: Flink's properties, its logging, and the submitter's script.

use std::collections::BTreeMap;

use super::manager::{amount, upper_bound};
use super::spec::FlinkClusterSpec;
use super::{FlinkCluster, cluster_labels, labelled, network};
use crate::job::Job;
use crate::yaml::{At, Node, Text, text};

pub const SUBMIT_SCRIPT: &str = "submit-job.sh";
const SLOTS: &str = "taskmanager.numberOfTaskSlots";
const LOG4J: &str = include_str!("files/log4j.properties");
const LOGGING: [(&str, &str); 3] = [
    ("log4j-cli.properties", LOG4J),
    ("log4j-console.properties", LOG4J),
    ("logback-console.xml", include_str!("files/logback.xml")),
];

pub fn name(job: &Job) -> Text {
    text!("{}-configmap", job.name)
}

pub fn config_map(cluster: &FlinkCluster, job: &Job, delivered: bool) -> Node {
    let spec = &cluster.spec;
    let mut properties = properties(cluster, job);
    if delivered && spec.job.is_some() {
        separate_recovery_data(spec, &job.revision(), &mut properties);
    }
    let mut data = spec.log_config.0.clone();
    for (file, content) in LOGGING.into_iter().filter(|(file, _)| !spec.log_config[*file].exists()) {
        data.set(file, Text::new_static(content));
    }
    let lines: String = properties.iter().flat_map(|(key, value)| [key.as_str(), ": ", value.as_str(), "\n"]).collect();
    data.set(if cluster.version.at_least(2, 0) { "config.yaml" } else { "flink-conf.yaml" }, lines);
    data.set(SUBMIT_SCRIPT, Text::new_static(include_str!("files/submit-job.sh")));
    let mut config_map = labelled(job, "v1", "ConfigMap", name(job), cluster_labels(job));
    config_map.set("data", data);
    config_map
}

/// The slots of one TaskManager, or `None` if the property is no number.
pub fn slots(spec: &FlinkClusterSpec) -> Option<i32> {
    match spec.flink_properties.get(SLOTS) {
        Some(written) => written.str().parse().ok(),
        None => {
            let cpus = amount(upper_bound(spec.task_manager.pod.resources(), "cpu")).units();
            i32::try_from((cpus / 2).max(1)).ok()
        }
    }
}

/// The properties that the user cannot override, each with the JobManager port that it follows.
pub fn fixed_properties(spec: &FlinkClusterSpec, job: &Job) -> [(&'static str, Text, Option<&'static str>); 5] {
    let [rpc, blob, query, ui] = spec.job_manager.own.ports.named();
    let port = |key, (name, number): (_, At<i32>)| (key, text!("{}", number.value), Some(name));
    [
        ("jobmanager.rpc.address", network::job_manager_host(job), None),
        port("jobmanager.rpc.port", rpc),
        port("blob.server.port", blob),
        port("query.server.port", query),
        port("rest.port", ui),
    ]
}

fn properties(cluster: &FlinkCluster, job: &Job) -> BTreeMap<Text, Text> {
    let spec = &cluster.spec;
    let mut properties =
        BTreeMap::from([("taskmanager.rpc.port".into(), text!("{}", spec.task_manager.own.ports.rpc()))]);
    let sizes = cluster.managers().map(|manager| manager.memory_property(cluster.version));
    properties.extend(sizes.into_iter().flatten().map(|(key, mebibytes)| (key, text!("{mebibytes}m"))));
    properties.extend(slots(spec).map(|slots| (SLOTS.into(), text!("{slots}"))));
    properties.extend(spec.flink_properties.entries().iter().map(|(key, value)| (key.clone(), value.str().into())));
    properties.extend(fixed_properties(spec, job).map(|(key, value, _)| (key.into(), value)));
    properties
}

/// The property that turns high availability on.
pub fn high_availability(spec: &FlinkClusterSpec) -> Option<&Node> {
    let mode =
        ["high-availability.type", "high-availability"].into_iter().find_map(|key| spec.flink_properties.get(key));
    mode.filter(|mode| !mode.is_empty() && !mode.str().eq_ignore_ascii_case("none"))
}

/// No operator cancels the old job on an edit. Under the same cluster id, the new JobManager would
/// recover that job and run it beside the new one.
fn separate_recovery_data(spec: &FlinkClusterSpec, revision: &str, properties: &mut BTreeMap<Text, Text>) {
    const LONGEST_ID: usize = 45;
    const ZOOKEEPER_ID: &str = "high-availability.cluster-id";
    let Some(mode) = high_availability(spec) else { return };
    if mode.str().eq_ignore_ascii_case("zookeeper") {
        properties.entry(ZOOKEEPER_ID.into()).or_insert_with(|| "/default".into());
    }
    for key in ["kubernetes.cluster-id", ZOOKEEPER_ID] {
        if let Some(id) = properties.get_mut(key) {
            let stem: String = id.trim().chars().take(LONGEST_ID - 1 - revision.len()).collect();
            *id = text!("{stem}-{revision}");
        }
    }
}
