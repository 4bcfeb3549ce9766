//! The Pods of a Ray cluster.

use std::collections::HashMap;

use super::ObjectMaker;
use super::cluster::{
    APPLICATION, AUTOSCALER_V2, CLUSTER_LABEL, CREATOR, FAULT_TOLERANCE_ANNOTATION, GROUP_LABEL, IDENTIFIER_LABEL,
    NODE_TYPE_LABEL, OPERATOR_VERSION, OVERWRITE_ANNOTATION, RayGroup, RayKind, SERVE_LABEL,
    STORAGE_NAMESPACE_ANNOTATION, shortened,
};
use super::start::{AGENT_PORT, DASHBOARD_PORT, GCS_PORT, METRICS_PORT, StartLine};
use crate::job::Expansion;
use crate::k8s::pod::{self, effective_env, env_var};
use crate::yaml::{Node, Text, list, map, text};

pub const SHARED_MEMORY: &str = "/dev/shm";
pub const REPLICA_INDEX_LABEL: &str = "ray.io/worker-group-replica-index";
pub const AUTOSCALER_COMMAND: &str = "KUBERAY_GEN_AUTOSCALER_START_CMD";
pub const START_COMMAND: &str = "KUBERAY_GEN_RAY_START_CMD";
const LOGS: (&str, &str) = ("ray-logs", "/tmp/ray");
const TOKEN_VOLUME: &str = "ray-token";
/// Stands for the UID of the RayCluster.
const UID: &str = "00000000-0000-0000-0000-000000000000";

impl ObjectMaker<'_> {
    /// `sidecar` is a RayJob's submitter, if that runs in the head.
    pub fn add_pods(&self, sidecar: Option<Node>, out: &mut Expansion) {
        let mut head = self.head(sidecar);
        head["metadata"].set("name", self.job.named(text!("{}-00000", pod_prefix(&self.name, "head"))));
        out.add_for_role(&self.job.roles[0], head);

        // The API server ends each name with five random characters, for which a running number stands.
        let mut taken = HashMap::<Text, u32>::new();
        for (group, role) in self.cluster.workers().zip(&self.job.roles[1..]) {
            let prefix = pod_prefix(&format!("{}-{}", self.name, group.name().str()), "worker");
            let before = taken.entry(prefix.clone()).or_default();
            let (template, hosts) = (self.worker(group), role.pods_per_replica);
            for index in out.indices_below(role.pods()) {
                let (mut pod, replica) = (template.clone(), index / hosts);
                pod["metadata"].set("name", self.job.named(text!("{prefix}-{:05}", before.saturating_add(index))));
                pod.set_label(REPLICA_INDEX_LABEL, text!("{replica}"));
                if hosts > 1 {
                    pod.set_label("ray.io/worker-group-replica-name", text!("{}-{replica:05}", group.name().str()));
                    pod.set_label("ray.io/replica-host-index", text!("{}", index % hosts));
                }
                out.add_for_replica(role, index, pod);
            }
            *before = before.saturating_add(role.pods());
        }
    }

    pub fn head(&self, sidecar: Option<Node>) -> Node {
        let (cluster, group) = (self.cluster, self.cluster.head());
        let (mut pod, mut ray) = (self.bare_pod(group), group.container().0.clone());
        if let Some(sidecar) = sidecar {
            pod["spec"]["containers"].push(sidecar);
            pod["spec"].set("restartPolicy", "Never");
        }
        if cluster.autoscales() {
            pod["spec"].set("serviceAccountName", self.account());
            if !cluster.autoscaler_version().is_empty() {
                ray["env"].push(env_var(AUTOSCALER_V2, text!("{}", cluster.autoscaler_version() == "v2")));
            }
        }
        pod.set_annotation(FAULT_TOLERANCE_ANNOTATION, text!("{}", cluster.is_fault_tolerant()));
        pod.set_annotation("ray.io/kuberay-version", OPERATOR_VERSION);
        pod.set_annotation("ray.io/upgrade-strategy-recreate-hash", "hash");
        if cluster.is_fault_tolerant() && cluster.spec["gcsFaultToleranceOptions"]["backend"].str() != "rocksdb" {
            self.connect_to_redis(&mut pod, &mut ray);
        }
        self.complete(group, pod, ray)
    }

    pub fn worker(&self, group: RayGroup) -> Node {
        let (mut pod, mut ray) = (self.bare_pod(group), group.container().0.clone());
        let wait = format!("until ray health-check --address {} >/dev/null 2>&1; do sleep 5; done", self.gcs());
        let mut waiter = map! {
            "name" => "wait-gcs-ready",
            "image" => &ray["image"],
            "imagePullPolicy" => &ray["imagePullPolicy"],
            "command" => bash("-c"),
            "args" => list![wait],
            "env" => &ray["env"],
            "resources" => fixed_resources("200m", "256Mi"),
            "volumeMounts" => &ray["volumeMounts"],
            "securityContext" => &ray["securityContext"],
        };
        self.give_token(&mut waiter);
        pod["spec"]["initContainers"].push(waiter);
        if self.cluster.is_fault_tolerant() {
            add_missing(&mut ray, "RAY_gcs_rpc_server_reconnect_timeout_s", "600");
        }
        self.complete(group, pod, ray)
    }

    /// The ServiceAccount of a head that has an autoscaler.
    pub fn account(&self) -> Node {
        match self.cluster.head().template()["spec"]["serviceAccountName"].non_empty() {
            Some(named) if shortened(named.str()) == named.str() => named.clone(),
            Some(named) => Node::from(shortened(named.str())).located(named),
            None => shortened(&self.name).into(),
        }
    }

    fn gcs_port(&self) -> Text {
        self.cluster.head().parameters()["port"].as_str().map_or_else(|| text!("{GCS_PORT}"), Text::from)
    }

    fn gcs(&self) -> Text {
        text!("{}:{}", self.head_address(), self.gcs_port())
    }

    fn bare_pod(&self, group: RayGroup) -> Node {
        let node_type = if group.is_head() { "head" } else { "worker" };
        let mut pod = self.job.pod("", group.template());
        let mut labels = map! {
            "ray.io/is-ray-node" => "yes",
            IDENTIFIER_LABEL => text!("{}-{node_type}", self.name),
            APPLICATION.0 => APPLICATION.1,
            CREATOR.0 => CREATOR.1,
        };
        labels.merge(group.template().labels());
        labels.merge(&group.0["labels"]);
        labels.set(CLUSTER_LABEL, &self.name);
        labels.set(NODE_TYPE_LABEL, node_type);
        labels.set(GROUP_LABEL, if group.is_head() { "headgroup".into() } else { group.name().clone() });
        if self.cluster.owner == RayKind::Service {
            labels.set(SERVE_LABEL, text!("{}", !group.is_head()));
        }
        pod["metadata"].set("labels", labels);
        pod["metadata"].set("finalizers", &group.template()["metadata"]["finalizers"]);
        if self.cluster.root.annotations()[OVERWRITE_ANNOTATION].str().eq_ignore_ascii_case("true") {
            pod.set_annotation(OVERWRITE_ANNOTATION, "true");
        }
        if self.cluster.autoscales() && self.cluster.autoscaler_version() == "v2" {
            pod["spec"].set("restartPolicy", "Never");
        }
        pod
    }

    fn connect_to_redis(&self, pod: &mut Node, ray: &mut Node) {
        let options = &self.cluster.spec["gcsFaultToleranceOptions"];
        let annotated = self.cluster.root.annotations().get(STORAGE_NAMESPACE_ANNOTATION);
        let namespace = options["externalStorageNamespace"].non_empty().or(annotated).map_or(UID.into(), Node::clone);
        pod.set_annotation(STORAGE_NAMESPACE_ANNOTATION, &namespace);
        add_missing(ray, "RAY_external_storage_namespace", namespace);
        if options.exists() {
            ray["env"].push(env_var("RAY_REDIS_ADDRESS", &options["redisAddress"]));
        } else if let Some(password) = self.cluster.head().parameters().get("redis-password") {
            add_missing(ray, "REDIS_PASSWORD", password);
        }
        for (name, field) in [("REDIS_USERNAME", "redisUsername"), ("REDIS_PASSWORD", "redisPassword")] {
            let entry = |it: &Node| map! { "name" => name, "value" => &it["value"], "valueFrom" => &it["valueFrom"] };
            ray["env"].extend(options.get(field).map(entry));
        }
    }

    /// Tells a container the cluster's token, if it has one.
    pub fn give_token(&self, container: &mut Node) {
        if !self.cluster.wants_token() {
            return;
        }
        add_missing(container, "RAY_AUTH_MODE", "token");
        if self.cluster.wants_kubernetes_token() {
            add_missing(container, "RAY_ENABLE_K8S_TOKEN_AUTH", "true");
            if container["volumeMounts"].named(TOKEN_VOLUME).is_none() {
                let path = "/var/run/secrets/ray.io/serviceaccount";
                container["volumeMounts"]
                    .push(map! { "name" => TOKEN_VOLUME, "mountPath" => path, "readOnly" => true });
            }
        } else if effective_env(container, "RAY_AUTH_TOKEN").is_none() {
            let named = self.cluster.spec["authOptions"]["secretName"].non_empty();
            let secret = named.map_or_else(|| shortened(&self.name).into(), Node::clone);
            let source = map! { "secretKeyRef" => map! { "name" => secret, "key" => "auth_token" } };
            container["env"].push(map! { "name" => "RAY_AUTH_TOKEN", "valueFrom" => source });
        }
    }

    /// Gives the Pod the volume that [`Self::give_token`] may have mounted.
    pub fn add_token_volume(&self, spec: &mut Node) {
        if self.cluster.wants_kubernetes_token() && spec["volumes"].named(TOKEN_VOLUME).is_none() {
            let sources = list![map! { "serviceAccountToken" => map! { "path" => "token" } }];
            spec["volumes"].push(map! { "name" => TOKEN_VOLUME, "projected" => map! { "sources" => sources } });
        }
    }

    /// Does what the head and the workers have in common, and puts the Ray container back.
    fn complete(&self, group: RayGroup, mut pod: Node, mut ray: Node) -> Node {
        let (spec, line) = (&mut pod["spec"], StartLine::of(self.cluster, group, &self.gcs()));
        if ray["ports"].named("metrics").is_none() {
            ray["ports"].push(map! { "name" => "metrics", "containerPort" => METRICS_PORT });
        }
        self.give_token(&mut ray);
        self.add_token_volume(spec);
        if !line.has("plasma-directory") {
            let memory = ray["resources"]["limits"].get("memory").or(ray["resources"]["requests"].get("memory"));
            let source = map! { "medium" => "Memory", "sizeLimit" => memory };
            mount_empty_dir(spec, &mut ray, ("shared-mem", SHARED_MEMORY), source);
        }
        if group.is_head() && self.cluster.autoscales() {
            let mut autoscaler = self.autoscaler(&ray["image"]);
            mount_empty_dir(spec, &mut ray, LOGS, Node::empty_map());
            mount_empty_dir(spec, &mut autoscaler, LOGS, Node::empty_map());
            spec["containers"].push(autoscaler);
        }
        if !self.cluster.keeps_command(group) {
            let before = group.joined_command();
            let joint = if before.is_empty() { "" } else { " && " };
            ray.set("command", bash("-c"));
            ray.set("args", list![format!("{before}{joint}ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {line}")]);
        }
        for container in spec.items_mut_at("initContainers") {
            container["env"].extend(self.head_variables());
        }
        self.add_variables(group, &line, &mut ray);
        self.add_probes(group, &line, &mut ray);
        if let Some(first) = pod::containers_mut(spec).first_mut() {
            *first = ray;
        }
        pod
    }

    fn head_variables(&self) -> [Node; 2] {
        [env_var("FQ_RAY_IP", self.head_address()), env_var("RAY_IP", self.head_service_name().str())]
    }

    fn add_variables(&self, group: RayGroup, line: &StartLine, ray: &mut Node) {
        if !group.is_head() {
            ray["env"].extend(self.head_variables());
        }
        ray["env"].extend(cluster_variables());
        ray["env"].extend([
            from_field("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
            from_field("RAY_NODE_TYPE_NAME", &format!("metadata.labels['{GROUP_LABEL}']")),
            env_var(START_COMMAND, line.to_string()),
        ]);
        add_missing(ray, "RAY_PORT", self.gcs_port());
        if self.cluster.owner == RayKind::Service {
            add_missing(ray, "RAY_timeout_ms_task_wait_for_death_info", "0");
            add_missing(ray, "RAY_gcs_server_request_timeout_seconds", "5");
            add_missing(ray, "RAY_SERVE_KV_TIMEOUT_S", "5");
        }
        let address = if group.is_head() { text!("127.0.0.1:{}", self.gcs_port()) } else { self.gcs() };
        add_missing(ray, "RAY_ADDRESS", address);
        add_missing(ray, "RAY_USAGE_STATS_KUBERAY_IN_USE", "1");
        if group.is_head() {
            let tags = format!("kuberay_version={OPERATOR_VERSION};kuberay_crd={}", self.cluster.owner.name());
            ray["env"].push(env_var("RAY_USAGE_STATS_EXTRA_TAGS", tags));
        }
        add_missing(ray, "RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE", "1");
    }

    fn add_probes(&self, group: RayGroup, line: &StartLine, ray: &mut Node) {
        let fetch = |seconds: u32, port: i64, path: &str| {
            format!("wget --tries 1 -T {seconds} -q -O- http://localhost:{port}/{path} | grep success")
        };
        let run = |checks: &[String]| map! { "exec" => map! { "command" => list!["bash", "-c", checks.join(" && ")] } };
        let timed = |mut probe: Node, delay: u32, failures: u32| {
            probe.merge(&map! {
                "initialDelaySeconds" => delay,
                "timeoutSeconds" => if group.is_head() { 5 } else { 2 },
                "periodSeconds" => 5,
                "failureThreshold" => failures,
            });
            probe
        };
        let agent = line.port("dashboard-agent-listen-port", AGENT_PORT);
        let mut checks = vec![fetch(2, agent, "api/local_raylet_healthz")];
        if group.is_head() {
            checks.push(fetch(10, line.port("dashboard-port", DASHBOARD_PORT), "api/gcs_healthz"));
        }
        let health = if self.cluster.version() >= Some((2, 53)) {
            map! { "httpGet" => map! { "path" => "/api/healthz", "port" => agent } }
        } else {
            run(&checks)
        };
        let readiness = if self.cluster.owner == RayKind::Service && !group.is_head() {
            let serve = ray["ports"].named("serve").and_then(|port| port["containerPort"].as_int());
            checks.push(fetch(10, serve.unwrap_or(8000), "-/healthz"));
            timed(run(&checks), 10, 1)
        } else {
            timed(health.clone(), 10, 10)
        };
        for (name, probe) in [("livenessProbe", timed(health, 30, 120)), ("readinessProbe", readiness)] {
            if !ray[name].exists() {
                ray.set(name, probe);
            }
        }
    }

    fn autoscaler(&self, image: &Node) -> Node {
        const COMMAND: &str =
            "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)";
        let options = &self.cluster.spec["autoscalerOptions"];
        let mut container = map! {
            "name" => "autoscaler",
            "image" => image,
            "imagePullPolicy" => "IfNotPresent",
            "command" => bash("-c"),
            "args" => list![COMMAND],
            "env" => Node::from_items(cluster_variables()),
            "resources" => fixed_resources("500m", "512Mi"),
        };
        container["env"].extend([
            from_field("RAY_HEAD_POD_NAME", "metadata.name"),
            env_var("KUBERAY_CRD_VER", "v1"),
            env_var(AUTOSCALER_COMMAND, COMMAND),
        ]);
        self.give_token(&mut container);
        for (key, value) in options.entries() {
            match key.as_str() {
                "image" | "imagePullPolicy" | "resources" | "securityContext" => container.set(key, value),
                "command" | "args" if !value.is_empty() => container.set(key, value),
                "env" | "envFrom" | "volumeMounts" => container[key.as_str()].extend(value.items()),
                _ => {}
            }
        }
        // What is said of the container is said at the field that asks for it.
        container.located(options.or(&self.cluster.spec["enableInTreeAutoscaling"]))
    }
}

/// What the name of a Pod starts with.
fn pod_prefix(owner: &str, node_type: &str) -> Text {
    text!("{}-{node_type}", owner.get(..50).unwrap_or(owner).to_lowercase())
}

pub fn bash(options: &str) -> Node {
    list!["/bin/bash", options, "--"]
}

fn fixed_resources(cpu: &str, memory: &str) -> Node {
    let amounts = map! { "cpu" => cpu, "memory" => memory };
    map! { "limits" => &amounts, "requests" => amounts }
}

fn from_field(name: &str, path: &str) -> Node {
    map! { "name" => name, "valueFrom" => map! { "fieldRef" => map! { "fieldPath" => path } } }
}

fn cluster_variables() -> [Node; 2] {
    [
        from_field("RAY_CLUSTER_NAME", &format!("metadata.labels['{CLUSTER_LABEL}']")),
        from_field("RAY_CLUSTER_NAMESPACE", "metadata.namespace"),
    ]
}

fn add_missing(container: &mut Node, name: &str, value: impl Into<Node>) {
    if effective_env(container, name).is_none() {
        container["env"].push(env_var(name, value));
    }
}

/// A container that has something at the path keeps that, and a volume of the name is used whatever it is.
fn mount_empty_dir(spec: &mut Node, container: &mut Node, (name, path): (&str, &str), source: Node) {
    if container["volumeMounts"].items().iter().any(|mount| mount["mountPath"].str() == path) {
        return;
    }
    if spec["volumes"].named(name).is_none() {
        spec["volumes"].push(map! { "name" => name, "emptyDir" => source });
    }
    container["volumeMounts"].push(map! { "name" => name, "mountPath" => path });
}
