//! The `ray start` line that KubeRay writes for a group.

use std::collections::BTreeMap;

use super::cluster::{RayCluster, RayGroup};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text, text};

pub const METRICS_PORT: i64 = 8080;
pub const DASHBOARD_PORT: i64 = 8265;
pub const GCS_PORT: i64 = 6379;
pub const AGENT_PORT: i64 = 52365;
/// The devices that Ray counts as resources of their own, with its names for them.
const OWN_RESOURCES: [(&str, &str); 2] = [("aws.amazon.com/neuroncore", "neuron_cores"), ("google.com/tpu", "TPU")];
/// These take `true` or `false` as a value. Any other parameter with such a value is a bare flag, or is left out.
const TAKE_BOOLEANS: [&str; 3] = ["log-color", "include-dashboard", "include-log-monitor"];

pub struct StartLine {
    is_head: bool,
    parameters: BTreeMap<Text, Text>,
}

impl StartLine {
    /// `gcs` is the address at which a worker finds the head.
    pub fn of(cluster: RayCluster, group: RayGroup, gcs: &str) -> Self {
        let written = group.parameters().entries().iter().map(|(key, value)| (key.clone(), value.str().into()));
        let mut line = Self { is_head: group.is_head(), parameters: written.collect() };
        line.take_group_resources(&group.0["resources"]);
        let labels: BTreeMap<_, _> =
            group.0["labels"].entries().iter().map(|(key, value)| (key, value.str())).collect();
        if !labels.is_empty() {
            let pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            line.set("labels", pairs.join(","));
        }
        if group.is_head() {
            line.set_default("dashboard-host", "0.0.0.0");
            if cluster.autoscales() {
                line.set("no-monitor", true);
            }
            let store = &cluster.spec["gcsFaultToleranceOptions"];
            if store["redisUsername"].exists() {
                line.set("redis-username", "$REDIS_USERNAME");
            }
            if store["redisPassword"].exists() {
                line.set("redis-password", "$REDIS_PASSWORD");
            }
        } else {
            line.set_default("address", gcs);
        }
        line.set_default("metrics-export-port", METRICS_PORT);
        line.set_default("dashboard-agent-listen-port", AGENT_PORT);
        line.set("block", true);
        line.take_container_resources(group.container().resources());
        line
    }

    pub fn has(&self, key: &str) -> bool {
        self.parameters.contains_key(key)
    }

    pub fn port(&self, key: &str, default: i64) -> i64 {
        self.parameters.get(key).and_then(|port| port.parse::<i32>().ok()).map_or(default, i64::from)
    }

    fn set(&mut self, key: &str, value: impl std::fmt::Display) {
        self.parameters.insert(key.into(), text!("{value}"));
    }

    fn set_default(&mut self, key: &str, value: impl std::fmt::Display) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    fn take_group_resources(&mut self, resources: &Node) {
        let mut own = BTreeMap::new();
        for (name, amount) in Resources::read(resources).iter() {
            match name.to_lowercase().as_str() {
                "cpu" => self.set("num-cpus", amount.units()),
                "memory" => self.set("memory", amount.units()),
                lower if counts_as_gpu(lower) => self.set("num-gpus", amount.units()),
                _ => drop(own.insert(name.to_string(), as_float(amount))),
            }
        }
        if !own.is_empty() {
            self.set_resources(own);
        }
    }

    fn take_container_resources(&mut self, resources: &Node) {
        let (limits, requests) = (Resources::read(&resources["limits"]), Resources::read(&resources["requests"]));
        let amount = |side: &Resources, name| side.get(name).filter(|amount| !amount.is_zero());
        if let Some(cpus) = amount(&limits, "cpu").or_else(|| amount(&requests, "cpu")) {
            self.set_default("num-cpus", cpus.units());
        }
        if let Some(memory) = amount(&limits, "memory") {
            self.set_default("memory", memory.units());
        }
        // KubeRay gives up on GPUs too when it cannot read the user's `resources`.
        let Some(mut own) = self.written_resources() else { return };
        if let Some((_, gpus)) = limits.iter().find(|(name, amount)| counts_as_gpu(name) && !amount.is_zero()) {
            self.set_default("num-gpus", gpus.units());
        }
        let held = OWN_RESOURCES.iter().find_map(|(device, name)| Some((name, amount(&limits, device)?)));
        if let Some((name, amount)) = held
            && OWN_RESOURCES.iter().all(|(_, name)| !own.contains_key(*name))
        {
            own.insert(name.to_string(), as_float(amount));
            self.set_resources(own);
        }
    }

    fn written_resources(&self) -> Option<BTreeMap<String, f64>> {
        match self.parameters.get("resources") {
            Some(json) => serde_json::from_str(json.trim_matches(['\'', '"', '`', ' '])).ok(),
            None => Some(BTreeMap::new()),
        }
    }

    fn set_resources(&mut self, resources: BTreeMap<String, f64>) {
        self.set("resources", text!("'{}'", go_json(&Node::from_entries(resources))));
    }
}

impl std::fmt::Display for StartLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.is_head { "ray start --head " } else { "ray start " })?;
        for (key, value) in &self.parameters {
            let switch = if TAKE_BOOLEANS.contains(&key.as_str()) { None } else { value.to_lowercase().parse().ok() };
            match switch {
                Some(true) => write!(f, " --{key} ")?,
                Some(false) => {}
                None => write!(f, " --{key}={value} ")?,
            }
        }
        Ok(())
    }
}

/// KubeRay counts any name that ends in `gpu`, and a MIG profile such as `nvidia.com/mig-2g.20gb`.
fn counts_as_gpu(resource: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let profile = resource.strip_prefix("nvidia.com/mig-").and_then(|rest| rest.strip_suffix("gb")?.split_once("g."));
    resource.ends_with("gpu") || profile.is_some_and(|(slices, memory)| is_number(slices) && is_number(memory))
}

fn as_float(amount: Quantity) -> f64 {
    amount.nanos() as f64 / 1e9
}

/// JSON as Go writes it: keys are sorted, and the characters of HTML are escaped.
pub fn go_json(value: &Node) -> String {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    json.sort_all_objects();
    json.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}
