//! What a cluster serves, of the kinds that a snapshot holds.

use http::StatusCode;

use super::api::{Api, JSON, Reply};
use super::escaped;
use crate::base::diagnostic::Failure;
use crate::cluster::{Captured, Resource};
use crate::config::KubernetesVersion;
use crate::kinds;
use crate::yaml::{Node, Text, text};

/// Every group with its resources in one answer. A server before 1.30 gives only the groups.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/// One version of one kind.
#[derive(Clone)]
pub struct Served {
    pub group: Text,
    pub version: Text,
    pub kind: Text,
    plural: Text,
}

impl Served {
    fn new(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural: plural.into() }
    }

    pub fn captured(&self) -> Captured {
        Captured::of(&self.group, &self.kind)
    }

    /// The name that kubectl and RBAC use, such as `pods`, `queues.scheduling.volcano.sh`.
    pub fn name(&self) -> Text {
        if self.group.is_empty() { self.plural.clone() } else { text!("{}.{}", self.plural, self.group) }
    }

    pub fn path(&self) -> String {
        self.path_in(None)
    }

    pub fn path_in(&self, namespace: Option<&str>) -> String {
        let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!("{}{scope}/{}", root(&self.group, &self.version), self.plural)
    }
}

fn root(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", escaped(version))
    } else {
        format!("/apis/{}/{}", escaped(group), escaped(version))
    }
}

/// The kind that `header` names with its `apiVersion` and `kind`, if the cluster serves it.
pub fn find(api: &Api, header: &Node) -> Result<Option<Served>, Failure> {
    Ok(resources_of(api, header.group(), header.version())?.into_iter().find(|served| served.kind == header.kind()))
}

/// Nodes and Pods come first, since nothing is of use without them.
pub fn built_in() -> impl Iterator<Item = Served> {
    let consulted = Resource::all().filter(|resource| !is_custom(resource.group));
    let core = [("Node", "nodes"), ("Pod", "pods"), ("Endpoints", "endpoints")];
    let core = core.map(|(kind, plural)| Served::new("", "v1", kind, plural));
    let batch =
        [("Job", "jobs"), ("CronJob", "cronjobs")].map(|(kind, plural)| Served::new("batch", "v1", kind, plural));
    let batch = batch.into_iter().filter(|served| matches!(served.captured(), Captured::Job(_)));
    core.into_iter()
        .chain(batch)
        .chain(consulted.map(|resource| Served::new(resource.group, "v1", resource.kind, resource.plural)))
}

pub fn version(api: &Api) -> Result<Option<KubernetesVersion>, Failure> {
    Ok(fetch(api, "/version", JSON)?.and_then(|answer| answer["gitVersion"].str().parse().ok()))
}

/// The job and queue kinds, each with its preferred version first. `None` if the server does not tell.
pub fn custom_kinds(api: &Api) -> Result<Option<Vec<Served>>, Failure> {
    let Some(answer) = fetch(api, "/apis", AGGREGATED)? else { return Ok(None) };
    let mut served = Vec::new();
    for group in answer["items"].items().iter().filter(|group| is_custom(group.name())) {
        for version in group["versions"].items() {
            served.extend(version["resources"].items().iter().map(|resource| {
                let (kind, plural) = (resource["responseKind"].kind(), resource["resource"].str());
                Served::new(group.name(), version["version"].str(), kind, plural)
            }));
        }
    }
    for group in answer["groups"].items().iter().filter(|group| is_custom(group["name"].str())) {
        for version in group["versions"].items() {
            served.extend(resources_of(api, group["name"].str(), version["version"].str())?);
        }
    }
    served.retain(|served| matches!(served.captured(), Captured::Job(_) | Captured::Consulted(_)));
    Ok(Some(served))
}

/// Whether only discovery can tell if the group is served, and in which version.
fn is_custom(group: &str) -> bool {
    group == Resource::RESOURCE_SLICE.group
        || kinds::all().any(|kind| kind.groups.contains(&group) && group.contains('.'))
        || group.contains('.') && !group.ends_with(".k8s.io")
}

fn resources_of(api: &Api, group: &str, version: &str) -> Result<Vec<Served>, Failure> {
    let path = root(group, version);
    let reply = api.get(&path, JSON)?;
    // Such a group belongs to an extension server that is down, and none of muster's kinds is served by one.
    if reply.status == StatusCode::SERVICE_UNAVAILABLE {
        return Ok(Vec::new());
    }
    let answer = content(api, &path, &reply)?.unwrap_or_default();
    let whole = answer["resources"].items().iter().filter(|resource| !resource["name"].str().contains('/'));
    Ok(whole.map(|resource| Served::new(group, version, resource.kind(), resource["name"].str())).collect())
}

fn fetch(api: &Api, path: &str, accept: &str) -> Result<Option<Node>, Failure> {
    content(api, path, &api.get(path, accept)?)
}

/// `None` if it is forbidden or absent.
fn content(api: &Api, path: &str, reply: &Reply) -> Result<Option<Node>, Failure> {
    match reply.status {
        StatusCode::OK => reply.json().map(Some).ok_or_else(|| api.nonsense(path, "it is not JSON")),
        _ if reply.is_withheld() => Ok(None),
        _ => Err(api.refusal(&format!("read {path}"), reply)),
    }
}
