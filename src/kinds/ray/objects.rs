//! What a Ray cluster has beside its Pods: Services, an Ingress, and the autoscaler's permissions.

use std::collections::BTreeMap;

use super::ObjectMaker;
use super::cluster::{
    APPLICATION, CLUSTER_LABEL, CREATOR, IDENTIFIER_LABEL, NODE_TYPE_LABEL, OPERATOR_VERSION, OWNER_KIND_LABEL,
    OWNER_LABEL, RayCluster, RayKind, SERVE_LABEL, shortened,
};
use super::start::{DASHBOARD_PORT, GCS_PORT, METRICS_PORT};
use crate::job::Expansion;
use crate::yaml::{Node, Text, list, map, text};

pub const SERVE_ANNOTATION: &str = "ray.io/enable-serve-service";
pub const INCREMENTAL: &str = "NewClusterWithIncrementalUpgrade";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl RayCluster<'_> {
    /// The ports of the head's Service, by name. Any port that the head declares replaces all of the defaults.
    pub fn ports(self) -> BTreeMap<Text, Node> {
        let declared = self.head().container().ports().items().iter().map(|port| {
            let number = &port["containerPort"];
            let unnamed = || text!("{}-port", number.as_int().unwrap_or_default());
            (port["name"].non_empty().map_or_else(unnamed, |name| name.str().into()), number.clone())
        });
        let mut ports: BTreeMap<_, _> = declared.collect();
        if ports.is_empty() {
            let defaults =
                [("client", 10001), ("gcs-server", GCS_PORT), ("dashboard", DASHBOARD_PORT), ("serve", 8000)];
            ports.extend(defaults.map(|(name, number)| (name.into(), number.into())));
        }
        ports.entry("metrics".into()).or_insert(METRICS_PORT.into());
        ports
    }

    pub fn serve_ports(self) -> impl Iterator<Item = (Text, Node)> {
        self.ports().into_iter().filter(|(name, _)| name == "serve" || name.starts_with("serve-"))
    }

    /// The port at which the operator and the submitter call the dashboard.
    pub fn dashboard_port(self) -> Option<Node> {
        let own = self.head().0["headService"]["spec"]["ports"].named("dashboard");
        own.map(|port| port["port"].clone()).or_else(|| self.ports().remove("dashboard"))
    }

    /// Whether the head's Service has no address of its own, so that it passes every port.
    pub fn has_headless_service(self) -> bool {
        match self.head().0.get("headService") {
            Some(own) => own["spec"]["clusterIP"].str() == "None",
            None => matches!(self.head().0["serviceType"].str(), "" | "ClusterIP"),
        }
    }

    pub fn upgrades_incrementally(self) -> bool {
        self.owner == RayKind::Service && self.root["spec"]["upgradeStrategy"]["type"].str() == INCREMENTAL
    }
}

impl ObjectMaker<'_> {
    /// Adds the objects other than Pods, which a suspended cluster keeps.
    pub fn add_services_and_access(&self, out: &mut Expansion) {
        let (cluster, head) = (self.cluster, self.cluster.head());
        if cluster.autoscales() {
            self.add_permissions(out);
        }
        if head.0["enableIngress"].is_true() {
            out.add(self.ingress());
        }
        let selector = self.own_head_selector();
        let mut service = self.head_service(self.head_service_name(), &selector);
        service["metadata"]["labels"].merge(&selector);
        for (key, value) in cluster.spec["headServiceAnnotations"].entries() {
            service["metadata"]["annotations"].set(key, value);
        }
        out.add(service);
        if cluster.workers().any(|group| group.hosts() > 1) {
            let mut service = self.job.object("v1", "Service", text!("{}-headless", self.name));
            service.set_label("ray.io/headless-worker-svc", &self.name);
            let selector = map! { CLUSTER_LABEL => &self.name, NODE_TYPE_LABEL => "worker" };
            service.set(
                "spec",
                map! { "selector" => selector, "clusterIP" => "None", "publishNotReadyAddresses" => true },
            );
            out.add(service);
        }
        if cluster.root.annotations()[SERVE_ANNOTATION].str() == "true" && !cluster.upgrades_incrementally() {
            out.add(self.serve_service(&self.name, RayKind::Cluster, &Node::NULL));
        }
    }

    pub fn head_service_name(&self) -> Node {
        let named = self.cluster.head().0["headService"]["metadata"]["name"].non_empty();
        named.map_or_else(|| text!("{}-head-svc", self.name).into(), Node::clone)
    }

    pub fn head_address(&self) -> Text {
        text!("{}.{}.svc.{}", self.head_service_name().str(), self.job.namespace_or_default(), self.domain)
    }

    /// The Service of a RayJob or a RayService, whose name does not change with its cluster's.
    pub fn lasting_head_service(&self) -> Node {
        let name = &self.job.name;
        let mut service = self.head_service(text!("{name}-head-svc").into(), &self.head_selector());
        let labels = map! {
            OWNER_LABEL => name,
            OWNER_KIND_LABEL => self.cluster.owner.name(),
            NODE_TYPE_LABEL => "head",
            IDENTIFIER_LABEL => text!("{name}-head"),
        };
        service["metadata"].set("labels", labels);
        service
    }

    /// `own` is the user's template for it, or null.
    pub fn serve_service(&self, name: &str, owner: RayKind, own: &Node) -> Node {
        let named = own["metadata"]["name"].non_empty();
        let mut service = self.service(named.map_or_else(|| text!("{name}-serve-svc").into(), Node::clone), own);
        let labels =
            map! { OWNER_LABEL => name, OWNER_KIND_LABEL => owner.name(), SERVE_LABEL => text!("{name}-serve") };
        service["metadata"]["labels"].merge(&labels);
        let is_serving = (owner == RayKind::Service).then_some("true");
        service["spec"].set("selector", map! { CLUSTER_LABEL => &self.name, SERVE_LABEL => is_serving });
        let port = |(name, number): (Text, Node)| {
            own["spec"]["ports"].named(&name).cloned().unwrap_or_else(|| map! { "name" => name, "port" => number })
        };
        if let Some(ports) = Node::from_items(self.cluster.serve_ports().map(port)).non_empty() {
            service["spec"].set("ports", ports);
        }
        service
    }

    /// The cluster's own Service takes this one label of its selector from the head's template.
    pub fn own_head_selector(&self) -> Node {
        let mut selector = self.head_selector();
        selector.merge(&map! { APPLICATION.0 => &self.cluster.head().template().labels()[APPLICATION.0] });
        selector
    }

    fn head_selector(&self) -> Node {
        map! {
            CLUSTER_LABEL => &self.name,
            NODE_TYPE_LABEL => "head",
            IDENTIFIER_LABEL => text!("{}-head", self.name),
            APPLICATION.0 => APPLICATION.1,
            CREATOR.0 => CREATOR.1,
        }
    }

    fn head_service(&self, name: Node, selector: &Node) -> Node {
        let own = &self.cluster.head().0["headService"];
        let mut service = self.service(name, own);
        let port = |(name, number): (Text, Node)| {
            map! { "name" => name, "appProtocol" => "tcp", "port" => &number }.located(&number)
        };
        service["spec"]["ports"].extend(self.cluster.ports().into_iter().map(port));
        service["spec"].set("selector", selector);
        if !own.exists() && self.cluster.has_headless_service() {
            service["spec"].merge(&map! { "clusterIP" => "None", "publishNotReadyAddresses" => true });
        }
        service
    }

    fn service(&self, name: Node, own: &Node) -> Node {
        let mut service = self.job.object("v1", "Service", name);
        for key in ["labels", "annotations", "finalizers"] {
            service["metadata"].set(key, own["metadata"][key].non_empty());
        }
        service.set("spec", &own["spec"]);
        service["spec"].set_default("type", self.cluster.head().0["serviceType"].non_empty());
        service
    }

    fn helper(&self, api_version: &str, kind: &str, name: impl Into<Node>) -> Node {
        let mut object = self.job.object(api_version, kind, name);
        let labels = map! { CLUSTER_LABEL => &self.name, APPLICATION.0 => APPLICATION.1, CREATOR.0 => CREATOR.1 };
        object["metadata"].set("labels", labels);
        object
    }

    fn add_permissions(&self, out: &mut Expansion) {
        let (name, account) = (shortened(&self.name), self.account());
        if self.cluster.head().template()["spec"]["serviceAccountName"].is_empty() {
            out.add(self.helper("v1", "ServiceAccount", &account));
        }
        let rule = |group: &str, resource: &str, verbs: Node| {
            map! { "apiGroups" => list![group], "resources" => list![resource], "verbs" => verbs }
        };
        let mut role = self.helper(RBAC, "Role", &name);
        role["rules"].extend([
            rule("", "pods", list!["get", "list", "watch", "patch"]),
            rule("", "pods/resize", list!["patch"]),
            rule("ray.io", "rayclusters", list!["get", "patch"]),
        ]);
        out.add(role);
        let mut binding = self.helper(RBAC, "RoleBinding", &name);
        let namespace = self.job.namespace_or_default();
        binding["subjects"].push(map! { "kind" => "ServiceAccount", "name" => account, "namespace" => namespace });
        binding.set("roleRef", map! { "apiGroup" => "rbac.authorization.k8s.io", "kind" => "Role", "name" => name });
        out.add(binding);
    }

    fn ingress(&self) -> Node {
        let (cluster, options) = (self.cluster, &self.cluster.head().0["ingressOptions"]);
        let name = shortened(&format!("{}-head-ingress", self.name));
        let mut ingress = self.helper("networking.k8s.io/v1", "Ingress", name);
        ingress.set_label(IDENTIFIER_LABEL, text!("{}-head", self.name));
        let mut annotations = cluster.root.annotations().clone();
        let class = annotations.remove("kubernetes.io/ingress.class");
        if cluster.owner == RayKind::Service {
            annotations.merge(&map! {
                "ray.io/hash-without-replicas-and-workers-to-delete" => "hash",
                "ray.io/num-worker-groups" => text!("{}", cluster.workers().count()),
                "ray.io/kuberay-version" => OPERATOR_VERSION,
            });
        } else if cluster.root["spec"]["submissionMode"].str() == "SidecarMode" {
            annotations.set("ray.io/disable-provisioned-head-restart", "true");
        }
        ingress["metadata"].set("annotations", annotations.non_empty());
        let port = map! { "number" => cluster.ports().remove("dashboard").unwrap_or(DASHBOARD_PORT.into()) };
        let path = map! {
            "path" => options.get("path").map_or("/".into(), Node::clone),
            "pathType" => options.get("pathType").map_or("Prefix".into(), Node::clone),
            "backend" => map! { "service" => map! { "name" => self.head_service_name(), "port" => port } },
        };
        let rule = map! { "host" => &options["host"], "http" => map! { "paths" => list![path] } };
        let spec = map! { "ingressClassName" => class, "tls" => options["tls"].non_empty(), "rules" => list![rule] };
        ingress.set("spec", spec);
        ingress
    }
}
