//! The two Services and the Ingress.

use super::spec::{AccessScope, FlinkClusterSpec, Ingress};
use super::{FlinkCluster, component_labels, labelled};
use crate::job::{Expansion, Job};
use crate::yaml::{Node, Text, list, map, text};

pub fn job_manager_host(job: &Job) -> Text {
    text!("{}-jobmanager", job.name)
}

pub fn expand(cluster: &FlinkCluster, job: &Job, out: &mut Expansion) {
    let spec = &cluster.spec;
    out.add(job_manager_service(spec, job));
    let ports = spec.task_manager.own.ports.named().map(|(name, port)| map! { "name" => name, "port" => &port });
    let mut headless = service(job, "taskmanager", Node::from_items(ports));
    headless["spec"].set("clusterIP", "None");
    out.add(headless);
    if let Some(settings) = &spec.job_manager.own.ingress {
        out.add(ingress(settings, job));
    }
}

fn service(job: &Job, component: &str, ports: Node) -> Node {
    let labels = component_labels(job, component);
    let mut service = labelled(job, "v1", "Service", text!("{}-{component}", job.name), labels.clone());
    service.set("spec", map! { "type" => "ClusterIP", "selector" => labels, "ports" => ports });
    service
}

fn job_manager_service(spec: &FlinkClusterSpec, job: &Job) -> Node {
    let own = &spec.job_manager.own;
    let ports = own.ports.named().map(|(name, port)| map! { "name" => name, "port" => &port, "targetPort" => name });
    let mut service = service(job, "jobmanager", Node::from_items(ports));
    service["metadata"]["labels"].merge(&own.service_labels);
    service["metadata"].set("annotations", own.service_annotations.non_empty());
    match own.access_scope {
        AccessScope::Cluster => {}
        AccessScope::Headless => service["spec"].set("clusterIP", "None"),
        AccessScope::NodePort => service["spec"].set("type", "NodePort"),
        AccessScope::External | AccessScope::Vpc => service["spec"].set("type", "LoadBalancer"),
    }
    if own.access_scope == AccessScope::Vpc {
        service.set_annotation("networking.gke.io/load-balancer-type", "Internal");
        service.set_annotation("networking.gke.io/internal-load-balancer-allow-global-access", "true");
    }
    service
}

fn ingress(settings: &Ingress, job: &Job) -> Node {
    let name = job_manager_host(job);
    // A finding about the host lands on the key. On the value, the operator's `{{ }}` would look like a placeholder.
    let host = Node::from(host(settings, job)).located(settings.host_format.key_span());
    let backend = map! { "service" => map! { "name" => &name, "port" => map! { "name" => "ui" } } };
    let paths = list![map! { "path" => "/", "pathType" => "Prefix", "backend" => backend }];
    let tls = map! {
        "hosts" => host.non_empty().map(|host| list![host]),
        "secretName" => settings.tls_secret_name.non_empty(),
    };
    let mut ingress = labelled(job, "networking.k8s.io/v1", "Ingress", name, component_labels(job, "jobmanager"));
    ingress["metadata"].set("annotations", settings.annotations.non_empty());
    ingress["spec"].set("tls", (settings.use_tls && !tls.is_empty()).then(|| list![tls]));
    ingress["spec"].set("rules", list![map! { "host" => host.non_empty(), "http" => map! { "paths" => paths } }]);
    ingress
}

/// `hostFormat` with each `{{$clusterName}}` filled in.
fn host(settings: &Ingress, job: &Job) -> String {
    let mut pieces = settings.host_format.str().split("{{");
    let mut host = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once("}}").filter(|(name, _)| name.trim_ascii() == "$clusterName") {
            Some((_, rest)) => host.extend([job.name.as_str(), rest]),
            None => host.extend(["{{", piece]),
        }
    }
    host
}
