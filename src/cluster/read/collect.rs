//! Objects into a snapshot, wherever they come from: a file of either format, or the API server.

use super::SnapshotFault;
use super::share::Interner;
use crate::base::source::Located;
use crate::base::words;
use crate::cluster::captured::DASHBOARD;
use crate::cluster::file::{MARK, SnapshotFile, VERSION};
use crate::cluster::{Captured, ClusterNode, ClusterPod, Resource, Snapshot};
use crate::k8s::document::DEFAULT_NAMESPACE;
use crate::k8s::keep::{Keep, Misfit};
use crate::yaml::{Node, Text, map, text};

#[derive(Default)]
pub struct SnapshotCollector {
    /// Its objects are in the order of reading.
    pub snapshot: Snapshot,
    /// The `kind` and `metadata` of the last list.
    pub last_list: (Text, Node),
    /// The kind of the items that come as metadata alone.
    pub named_only: Option<Resource>,
    pub(super) is_own_format: bool,
    /// Items with no `kind`, of a list that has not yet given its own: sorted keys put it after them.
    orphans: Vec<Node>,
    shared: Interner,
}

impl SnapshotCollector {
    pub(super) fn document(&mut self, root: &Node) -> Result<(), SnapshotFault> {
        if let Some(version) = root.get(MARK) {
            check_version(version)?;
            let file = root.deserialize_as().map_err(|error| at(root, error.to_string()))?;
            return self.own_format(file);
        }
        let is_list = root.is_list() || root.get("items").is_some();
        if !is_list {
            return self.object(root);
        }
        let items = if root.is_list() { root } else { &root["items"] };
        if items.exists() && !items.is_list() {
            return Err(at(items, format!("`items` is {}, and must be a list", items.type_name())));
        }
        let orphans = if item_kind(root).is_some() { std::mem::take(&mut self.orphans) } else { Vec::new() };
        orphans.into_iter().chain(items.items().iter().cloned()).try_for_each(|item| self.item(item, root))?;
        self.last_list = (root.kind().into(), root["metadata"].clone());
        Ok(())
    }

    /// An item of `list`, of which only a part may have been read.
    pub(super) fn item(&mut self, mut item: Node, list: &Node) -> Result<(), SnapshotFault> {
        if item.is_map() && item.kind().is_empty() {
            match item_kind(list) {
                Some(kind) => {
                    item.set("kind", kind);
                    item.set_default("apiVersion", &list["apiVersion"]);
                }
                None if list.kind().is_empty() => {
                    self.orphans.push(item);
                    return Ok(());
                }
                None => {}
            }
        }
        self.object(&item)
    }

    pub(super) fn expect_no_orphans(&self) -> Result<(), SnapshotFault> {
        self.orphans.first().map_or(Ok(()), |orphan| Err(no_kind(orphan)))
    }

    pub(super) fn node(&mut self, mut node: ClusterNode) {
        self.shared.text(&mut node.name);
        self.shared.tree(&mut node.labels, Keep::Labels);
        self.shared.tree(&mut node.taints, Keep::All);
        self.snapshot.nodes.push(node);
    }

    pub(super) fn pod(&mut self, mut pod: ClusterPod) {
        let texts = [
            &mut pod.node_name,
            &mut pod.owner,
            &mut pod.controller,
            &mut pod.workload,
            &mut pod.message,
            &mut pod.group,
        ]
        .into_iter()
        .flatten()
        .chain([&mut pod.namespace]);
        texts.for_each(|text| self.shared.text(text));
        self.shared.tree(&mut pod.labels, Keep::Labels);
        self.shared.tree(&mut pod.annotations, Keep::Labels);
        self.shared.tree(&mut pod.anti_affinity, Keep::All);
        self.shared.tree(&mut pod.placement, Keep::All);
        // A clone has no spare capacity.
        (pod.requests, pod.limits) = (pod.requests.clone(), pod.limits.clone());
        self.snapshot.pods.push(pod);
    }

    fn object(&mut self, object: &Node) -> Result<(), SnapshotFault> {
        if object.kind().is_empty() {
            return Err(no_kind(object));
        }
        let captured = Captured::of(object.group(), object.kind());
        if matches!(captured, Captured::Consulted(resource) if resource.is_named_only() && object.name().is_empty()) {
            return Ok(());
        }
        let keep = captured.keep();
        // The API server may hold any nonsense in a job, and one team's must not stop another's check.
        if matches!(captured, Captured::Node | Captured::Pod | Captured::Consulted(_)) {
            if let Some(misfit) = keep.misfit(object) {
                return Err(wrong_type(object, &misfit));
            }
            if object.name().is_empty() {
                return Err(at(object, format!("a {} has no `metadata.name`", object.kind())));
            }
        }
        match captured {
            Captured::Node => self.node(ClusterNode::from_object(&keep.prune(object))),
            Captured::Pod => self.pod(ClusterPod::from_object(object)),
            Captured::Consulted(resource) => {
                let mut kept = keep.prune(object);
                if resource == Resource::RESOURCE_SLICE {
                    self.share_device_facts(&mut kept);
                }
                if resource == Resource::WORKLOAD {
                    self.share_pod_sets(&mut kept);
                }
                self.snapshot.objects.entry(resource).or_default().push(kept);
            }
            Captured::Job(_) => self.snapshot.jobs.push(keep.prune(object)),
            Captured::Endpoints if object.name() == DASHBOARD => {
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or(DEFAULT_NAMESPACE);
                let address = object["subsets"].items().iter().find_map(first_address);
                self.snapshot.dashboards.extend(address.map(|address| (namespace.into(), address)));
            }
            Captured::Metadata => {
                if let Some(resource) = self.named_only {
                    let named =
                        map! { "apiVersion" => "v1", "kind" => resource.kind, "metadata" => &object["metadata"] };
                    self.object(&named)?;
                }
            }
            Captured::List if object.get("items").is_some() => self.document(object)?,
            Captured::Endpoints | Captured::List | Captured::Other => {}
        }
        Ok(())
    }

    /// Devices of one model differ in little more than their serial numbers.
    fn share_device_facts(&mut self, slice: &mut Node) {
        let devices = slice.get_mut("spec").and_then(|spec| spec.get_mut("devices")).map(Node::items_mut);
        for (_, facts) in devices.into_iter().flatten().flat_map(Node::entries_mut) {
            facts
                .entries_mut()
                .filter(|(_, fact)| fact.is_map())
                .for_each(|(_, fact)| self.shared.tree(fact, Keep::All));
        }
    }

    /// Most Workloads of a cluster have one of a few shapes.
    fn share_pod_sets(&mut self, workload: &mut Node) {
        for (part, field) in [("spec", "podSets"), ("status", "admission"), ("status", "resourceRequests")] {
            if let Some(tree) = workload.get_mut(part).and_then(|part| part.get_mut(field)) {
                self.shared.tree(tree, Keep::All);
            }
        }
    }

    fn own_format(&mut self, file: SnapshotFile) -> Result<(), SnapshotFault> {
        self.is_own_format = true;
        file.nodes.into_iter().for_each(|node| self.node(node));
        file.pods.into_iter().for_each(|pod| self.pod(pod));
        file.jobs.iter().chain(file.objects.values().flatten()).try_for_each(|object| self.object(object))?;
        let snapshot = &mut self.snapshot;
        for resource in Resource::all().filter(|resource| file.objects.contains_key(resource.key())) {
            snapshot.objects.entry(resource).or_default();
        }
        (snapshot.taken, snapshot.version) = (file.taken_at, file.kubernetes_version);
        (snapshot.served_kinds, snapshot.forbidden) = (file.served_kinds, file.forbidden);
        snapshot.dashboards.extend(file.dashboards);
        Ok(())
    }
}

/// `Node` for a NodeList.
pub fn item_kind(list: &Node) -> Option<&str> {
    list.kind().strip_suffix("List").filter(|kind| !kind.is_empty())
}

pub fn check_version(version: &Node) -> Result<(), SnapshotFault> {
    match version.as_int() {
        Some(VERSION) => Ok(()),
        Some(newer) if newer > VERSION => Err(SnapshotFault {
            fix: "upgrade muster, or take the snapshot again with this version",
            ..at(version, format!("it has format version {newer}, and this muster reads only version {VERSION}"))
        }),
        _ => Err(at(version, format!("`{MARK}` must be {VERSION}"))),
    }
}

fn first_address(subset: &Node) -> Option<Text> {
    let host: std::net::IpAddr = subset["addresses"][0]["ip"].as_str()?.parse().ok()?;
    let port = u16::try_from(subset["ports"][0]["port"].as_int()?).ok()?;
    Some(text!("{}", std::net::SocketAddr::new(host, port)))
}

fn at(place: &Node, cause: String) -> SnapshotFault {
    SnapshotFault { span: place.span(), ..SnapshotFault::new(cause) }
}

fn no_kind(object: &Node) -> SnapshotFault {
    match object.name() {
        "" => at(object, "this is neither a Kubernetes object nor a muster snapshot".into()),
        name => at(object, format!("`{}` has no `kind`", words::excerpt(name))),
    }
}

fn wrong_type(object: &Node, Misfit { value, keys, wanted }: &Misfit) -> SnapshotFault {
    let path = keys.iter().rev().copied().collect::<Vec<_>>().join(".");
    let found = value.scalar_text().map_or(value.type_name().into(), |text| format!("`{}`", words::excerpt(&text)));
    let name = words::excerpt(object.name());
    SnapshotFault {
        fix: "correct the value, or take the snapshot again",
        ..at(value, format!("`{path}` of the {} `{name}` is {found}, and must be {wanted}", object.kind()))
    }
}
