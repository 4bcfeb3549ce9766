//! Seeded random clusters and jobs. Each case has its own namespace, nodes and label keys, so many share a server.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::dra::{self, DRIVER};
use super::*;

/// The Pods of a cluster with priorities started on one of this many days.
pub const START_DAYS: u32 = 9;

pub struct Case {
    random: TestRng,
    /// Also that of its namespace.
    pub name: String,
    /// The label keys that divide its nodes into hosts and into zones.
    topologies: [String; 2],
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let name = format!("case-{seed}");
        Self {
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
            topologies: ["host", "zone"].map(|key| format!("{name}-{key}")),
            name,
        }
    }

    /// The objects, in an order in which they can be created. Pods have the label `fate`, for a state that they cannot start in.
    pub fn cluster(&mut self) -> Vec<Value> {
        let mut objects = vec![object("v1", "Namespace", &self.name)];
        if self.one_in(6) {
            objects.push(self.local(limit_range(json!({ "defaultRequest": { "cpu": "2" } }))));
        }
        for at in 0..self.pick(&[2, 3, 4, 5]) {
            let name = format!("{}-n{at}", self.name);
            objects.push(self.node(&name));
            for pod in 0..self.pick(&[0, 0, 1, 2]) {
                objects.push(self.resident(&format!("other-{at}-{pod}"), &name));
            }
        }
        objects
    }

    /// Identical Pods, under no two constraints that would make their number depend on the scheduler's choices.
    pub fn uniform_job(&mut self) -> Value {
        let mut pod = self.template(&[1, 1, 2, 4]);
        pod = match self.pick(&[0, 1, 2, 3, 4, 5]) {
            0 => self.minding(pod, "podAntiAffinity", &["train", "db"]),
            1 => self.minding(pod, "podAffinity", &["db"]),
            2 | 3 => {
                let policy = self.pick(&["Honor", "Ignore"]);
                self.spreading(pod, policy)
            }
            _ => pod,
        };
        self.local(automatic("train", pod))
    }

    /// A crowded cluster. Its Pods go at once when evicted, and have the label `started`, for the day on which they did.
    pub fn cluster_with_priorities(&mut self) -> Vec<Value> {
        let mut objects = vec![object("v1", "Namespace", &self.name)];
        for at in 0..self.pick(&[2, 3, 4]) {
            let name = format!("{}-n{at}", self.name);
            let offer = json!({ "cpu": "32", "memory": "64Gi", "pods": self.pick(&["4", "12"]), GPU: "8" });
            objects.push(self.node(&name).set("status", json!({ "capacity": offer, "allocatable": offer })));
            let shares: &[u32] = self.pick(&[&[8][..], &[4, 4], &[4, 2, 2], &[2, 2, 2, 2], &[4, 2, 0], &[4, 2, 1, 1]]);
            for (pod, &gpus) in shares.iter().enumerate() {
                let mut spec = self.demands(&[gpus]).set("spec terminationGracePeriodSeconds", 0);
                if self.one_in(10) {
                    spec = self.minding(spec, "podAntiAffinity", &["train"]);
                }
                let started = self.random.random_range(1..=START_DAYS).to_string();
                let labels = json!({ "app": self.pick(&["db", "web", "web"]), "started": started });
                let pod = resident(&format!("other-{at}-{pod}"), &name, spec).set("metadata labels", labels);
                let class = self.pick(&["scavenger", "low", "low", "mid", "high"]);
                objects.push(self.local(pod.set("spec priorityClassName", class)));
            }
        }
        if self.one_in(3) {
            let spec = json!({ "maxUnavailable": 0, "selector": { "matchLabels": { "app": "db" } } });
            objects.push(self.local(object("policy/v1", "PodDisruptionBudget", "db").set("spec", spec)));
        }
        objects
    }

    pub fn urgent_job(&mut self) -> Value {
        let class = self.pick(&["low", "mid", "mid", "high", "high", "high", "patient"]);
        let mut pod = self.template(&[1, 2, 4, 4, 8]).set("spec priorityClassName", class);
        if self.one_in(4) {
            pod = self.minding(pod, "podAntiAffinity", &["train", "db"]);
        }
        let workers = self.pick(&[1, 1, 2, 3]);
        self.local(fixed("train", workers, pod))
    }

    /// A cluster whose nodes publish devices, some of them allocated, with a claim template.
    pub fn cluster_with_devices(&mut self) -> Vec<Value> {
        let mut objects = self.cluster();
        let nodes = objects.iter().filter(|object| object["kind"] == "Node");
        let names: Vec<_> = nodes.map(|node| node["metadata"]["name"].as_str().unwrap().to_string()).collect();
        for node in names {
            let count = self.pick(&[1, 2, 4, 6, 8]);
            let mut device = |at| {
                let (product, memory) =
                    self.pick(&[("H100", "80Gi"), ("H100", "80Gi"), ("A100", "40Gi"), ("L4", "24Gi")]);
                dra::gpu(at, product, memory)
            };
            objects.push(dra::slice(&node, (0..count).map(&mut device).collect()));
            if self.one_in(2) {
                let held = self.random.random_range(0..count);
                objects.push(self.local(dra::allocated(&node, &node, held..held + 1)));
            }
        }
        let template = dra::claim_template(self.claim());
        objects.push(self.local(template));
        objects
    }

    pub fn claiming_job(&mut self) -> Value {
        let pod = dra::claiming(self.template(&[0]));
        self.local(automatic("train", pod))
    }

    fn claim(&mut self) -> Value {
        let (one, other) = (self.request(), self.request());
        let devices = match self.pick(&[0, 0, 1, 1, 2]) {
            0 => dra::exactly(&[one]),
            1 => dra::exactly(&[one, other]),
            _ => {
                // The scheduler of 1.34 serves a later choice of `All` wrongly (kubernetes/kubernetes#137347).
                let other = if other["allocationMode"] == "All" { dra::gpus(2) } else { other };
                json!({ "requests": [{ "name": "r0", "firstAvailable": [one.set("name", "a"), other.set("name", "b")] }] })
            }
        };
        let attribute = self.pick(&["resource.kubernetes.io/pcieRoot", "gpu.nvidia.com/productName"]);
        // The scheduler fails, and does not just wait, when `All` meets a constraint that the devices break.
        let may_constrain = !devices.to_string().contains("\"All\"");
        if may_constrain && self.one_in(3) {
            devices.set("constraints", json!([{ "matchAttribute": attribute }]))
        } else {
            devices
        }
    }

    fn request(&mut self) -> Value {
        let request = match self.pick(&[1, 1, 1, 2, 2, 3, 0]) {
            0 => json!({ "deviceClassName": DRIVER, "allocationMode": "All" }),
            count => dra::gpus(count),
        };
        let selector = self.pick(&[
            "true",
            "true",
            "device.attributes['gpu.nvidia.com'].productName in ['H100', 'L4']",
            "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) >= 0",
        ]);
        dra::selecting(request, selector)
    }

    pub fn mixed_job(&mut self) -> Value {
        let mut worker = self.template(&[1, 2, 4]);
        worker = match self.pick(&[0, 1, 2, 3, 4, 5]) {
            0 => self.minding(worker, "podAntiAffinity", &["train", "PS"]),
            1 => self.minding(worker, "podAffinity", &["train", "Chief"]),
            // The test pins each Pod to a node, which must not narrow the domains.
            2 => self.spreading(worker, "Ignore"),
            _ => worker,
        };
        let mut job = automatic("train", worker);
        for (role, replicas) in [("Chief", 1), ("PS", self.pick(&[1, 2]))] {
            let pod = self.template(&[0, 0, 1]).set("metadata labels app", role);
            job = with_role(job, role, replicas, pod);
        }
        self.local(job)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())]
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.random.random_range(0..odds) == 0
    }

    fn local(&self, object: Value) -> Value {
        object.set("metadata namespace", &*self.name)
    }

    fn node(&mut self, name: &str) -> Value {
        let offer = json!({
            "cpu": self.pick(&["7900m", "16", "32"]),
            "memory": self.pick(&["30G", "64Gi"]),
            "pods": self.pick(&["4", "12", "12"]),
            GPU: self.pick(&["0", "2", "4", "8", "8"]),
        });
        let [host, zone] = self.topologies.clone();
        let labels = json!({ "case": self.name, HOST: name, host: name, "generation": self.pick(&["1", "2", "3"]) });
        let mut node = gpu_node(name, 0).set("metadata labels", labels).set("spec unschedulable", self.one_in(10));
        if !self.one_in(8) {
            node = node.set(&format!("metadata labels {zone}"), self.pick(&["a", "b", "c"]));
        }
        if self.one_in(4) {
            node = tainted(node, "team", self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]));
        }
        node.set("status", json!({ "capacity": offer, "allocatable": offer }))
    }

    fn resident(&mut self, name: &str, node: &str) -> Value {
        let mut pod = self.demands(&[0, 0, 1, 3]);
        if self.one_in(8) {
            pod = self.minding(pod, "podAntiAffinity", &["train"]);
        }
        let fate = self.pick(&["runs", "runs", "runs", "ends", "terminates"]);
        let labels = json!({ "app": self.pick(&["db", "db", "web", "train"]), "fate": fate });
        self.local(resident(name, node, pod).set("metadata labels", labels))
    }

    fn demands(&mut self, gpus: &[u32]) -> Value {
        let mut pod = requesting(template(self.pick(gpus)), "memory", self.pick(&["1Gi", "4G", "10Gi"]));
        if !self.one_in(4) {
            pod = requesting(pod, "cpu", self.pick(&["100m", "1", "2600m", "4"]));
        }
        let mut inits = Vec::new();
        for at in 0..self.pick(&[0, 0, 0, 1, 2]) {
            let init = json!({ "name": format!("init-{at}"), "image": "example.com/init:1" });
            let init = init.set("resources requests cpu", self.pick(&["500m", "3"]));
            inits.push(if self.one_in(2) { init.set("restartPolicy", "Always") } else { init });
        }
        if self.one_in(8) {
            let port = json!({ "name": "metrics", "containerPort": 9000, "hostPort": 9000, "protocol": self.pick(&["TCP", "TCP", "UDP"]) });
            pod = pod.set("spec containers 0 ports", [port]);
        }
        if self.one_in(8) {
            pod = pod.set("spec runtimeClassName", "heavy");
        }
        if self.one_in(16) {
            pod = pod.set("spec resources requests cpu", "10");
        }
        pod.set("spec initContainers", inits)
    }

    fn template(&mut self, gpus: &[u32]) -> Value {
        let mut pod = self.demands(gpus).set("spec nodeSelector case", &*self.name);
        if self.one_in(2) {
            let (key, effect) = (self.pick(&["team", "team", ""]), self.pick(&["", "NoSchedule"]));
            pod = pod.set("spec tolerations", json!([{ "key": key, "operator": "Exists", "effect": effect }]));
        }
        if self.one_in(5) {
            let test =
                json!({ "key": "generation", "operator": self.pick(&["In", "NotIn", "Gt", "Lt"]), "values": ["2"] });
            let terms = json!([{ "matchExpressions": [test] }]);
            pod = pod.set(&format!("spec affinity nodeAffinity {REQUIRED} nodeSelectorTerms"), terms);
        }
        pod
    }

    fn topology(&mut self) -> String {
        let at = self.pick(&[0, 1]);
        self.topologies[at].clone()
    }

    fn minding(&mut self, pod: Value, side: &str, apps: &[&str]) -> Value {
        minding(pod, side, self.pick(apps), &self.topology())
    }

    fn spreading(&mut self, pod: Value, affinity_policy: &str) -> Value {
        let constraint = json!({
            "maxSkew": self.pick(&[1, 1, 2]),
            "minDomains": self.pick(&[1, 1, 3]),
            "topologyKey": self.topology(),
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeAffinityPolicy": affinity_policy,
            "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"]),
            "labelSelector": { "matchLabels": { "app": "train" } },
        });
        pod.set("spec topologySpreadConstraints", [constraint])
    }
}
