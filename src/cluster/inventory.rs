//! The cluster as it will be after a sync: the snapshot, and the repo's objects over it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::lent::{LentObjects, key};
use super::policy::BoundPolicy;
use super::services::ServicesBySelector;
use super::{Resource, Snapshot};
use crate::base::memo::Memo;
use crate::config::KubernetesVersion;
use crate::k8s::cel::CelEnvironment;
use crate::k8s::document::Document;
use crate::k8s::resource::{Lookup, References};
use crate::kinds::SELECTABLE;
use crate::yaml::{Node, Text};

/// Objects by namespace and name.
type ByName = BTreeMap<(Text, Text), Node>;

pub struct Inventory {
    pub snapshot: Option<Arc<Snapshot>>,
    /// The target's own objects that are no jobs, with the namespace of the settings filled in.
    pub repo: Vec<Document>,
    /// The Argo CD or Flux object that syncs the target, or null.
    pub app: Node,
    /// The hash of each object in `repo` that jobs restart on, by its kind, namespace and name. Many jobs may name one.
    pub content_hashes: Memo<[Text; 3], Text>,
    /// It compiles the selectors of devices. A run shares it with the policies and the rules of CRDs.
    pub environment: Arc<CelEnvironment>,
    /// Every object, by resource and then by namespace and name. Objects with no namespace of their own have `""`.
    index: Arc<BTreeMap<Resource, ByName>>,
    /// The Services that the repo puts on the cluster, by namespace and name. No snapshot has any.
    services: Arc<BTreeMap<(Text, Text), Node>>,
    /// This covers only the Services in `repo`, and is made when it is first needed.
    by_selector: OnceLock<ServicesBySelector>,
    policies: Arc<[BoundPolicy]>,
    /// They count where the cluster's own targets have no such object. `list` leaves them out.
    lent: LentObjects,
}

impl References for Inventory {
    fn find(&self, resource: Resource, namespace: &str, name: &str) -> Lookup<'_> {
        self.find(resource, namespace, name)
    }

    fn all(&self, resource: Resource) -> Vec<&Node> {
        let own = self.index.get(&resource).into_iter().flatten();
        self.lent.all(resource).chain(own).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

impl Inventory {
    pub fn new(snapshot: Option<Arc<Snapshot>>, repo: Vec<Document>) -> Self {
        Self::after_sync(snapshot, &[], &[], LentObjects::default(), repo)
    }

    /// The sync deletes the `pruned` objects, which the snapshot still shows. `applied` are the Namespaces as the last
    /// sync applied them.
    pub fn after_sync(
        snapshot: Option<Arc<Snapshot>>,
        pruned: &[&Node],
        applied: &[&Node],
        lent: LentObjects,
        repo: Vec<Document>,
    ) -> Self {
        let mut index = BTreeMap::<_, BTreeMap<_, Node>>::new();
        let captured = snapshot.iter().flat_map(|snapshot| &snapshot.objects);
        let captured = captured.flat_map(|(resource, objects)| objects.iter().map(|object| (*resource, object)));
        let captured = captured.filter(|&(resource, object)| {
            lent.get(resource, &key(resource, object.namespace_or_default(), object.name())).is_none()
        });
        let resource = |object| {
            Resource::of(object)
                .or_else(|| [Resource::SERVICE, SELECTABLE].into_iter().find(|it| it.is_kind_of(object)))
        };
        let applied: BTreeMap<_, _> = applied.iter().map(|namespace| (namespace.name(), *namespace)).collect();
        let written = repo.iter().filter_map(|document| Some((resource(&document.root)?, &document.root)));
        for (resource, object) in captured.chain(written) {
            let namespace = object.namespace_or_default();
            let entry = index.entry(resource).or_default().entry(key(resource, namespace, object.name())).or_default();
            // Applying an object leaves its status as it is.
            let status = entry.remove("status");
            let before = std::mem::replace(entry, object.clone());
            if resource == Resource::NAMESPACE {
                keep_foreign_labels(&before, applied.get(object.name()).copied(), entry);
            }
            entry.set_default("status", status);
        }
        for (resource, object) in pruned.iter().filter_map(|object| Some((Resource::of(object)?, object))) {
            if let Some(objects) = index.get_mut(&resource) {
                objects.remove(&key(resource, object.namespace_or_default(), object.name()));
            }
        }
        let services = repo.iter().map(|it| &it.root).filter(|it| it.kind() == "Service" && it.group().is_empty());
        let services =
            Arc::new(services.map(|it| ((it.namespace_or_default().into(), it.name().into()), it.clone())).collect());
        let mut inventory = Self {
            snapshot,
            repo,
            app: Node::NULL,
            content_hashes: Memo::default(),
            environment: Arc::default(),
            services,
            by_selector: OnceLock::new(),
            index: index.into(),
            policies: Arc::default(),
            lent,
        };
        inventory.policies = BoundPolicy::all(&inventory).into();
        inventory
    }

    /// The same cluster, for a target whose own objects are `repo`.
    pub fn for_target(&self, repo: Vec<Document>, app: Node) -> Self {
        Self {
            snapshot: self.snapshot.clone(),
            repo,
            app,
            content_hashes: Memo::default(),
            environment: self.environment.clone(),
            services: self.services.clone(),
            by_selector: OnceLock::new(),
            index: self.index.clone(),
            policies: self.policies.clone(),
            lent: self.lent.clone(),
        }
    }

    /// The admission policies that are bound.
    pub fn policies(&self) -> &[BoundPolicy] {
        &self.policies
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&Node> {
        self.services.get(&(namespace.into(), name.into()))
    }

    /// Those of the target's own Services that may select a Pod whose labels have these values.
    pub fn services_near<'v>(&self, namespace: &str, values: impl Iterator<Item = &'v str>) -> Vec<&Node> {
        let index = self.by_selector.get_or_init(|| ServicesBySelector::of(&self.repo));
        index.candidates(namespace, values).into_iter().map(|at| &self.repo[at].root).collect()
    }

    /// `namespace` is ignored for a cluster-wide resource.
    pub fn find(&self, resource: Resource, namespace: &str, name: &str) -> Lookup<'_> {
        let key = key(resource, namespace, name);
        match self.index.get(&resource).and_then(|objects| objects.get(&key)).or_else(|| self.lent.get(resource, &key))
        {
            Some(object) => Lookup::Found(object),
            None if self.knows_all(resource) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }

    /// The objects known in a namespace, or those of a cluster-wide resource.
    pub fn list(&self, resource: Resource, namespace: &str) -> impl Iterator<Item = &Node> + use<'_> {
        let first = key(resource, namespace, "");
        let scope = first.0.clone();
        let from_first = self.index.get(&resource).map(|objects| objects.range(first..));
        from_first.into_iter().flatten().take_while(move |((own, _), _)| *own == scope).map(|(_, object)| object)
    }

    /// Whether an object that is not found does not exist.
    pub fn knows_all(&self, resource: Resource) -> bool {
        self.snapshot.as_ref().is_some_and(|snapshot| snapshot.objects.contains_key(&resource))
    }

    /// Whether the snapshot lists the resource, or the repo has an object of it.
    pub fn knows_any(&self, resource: Resource) -> bool {
        self.index.contains_key(&resource) || self.knows_all(resource)
    }

    /// Whether nothing is known of the cluster.
    pub fn is_empty(&self) -> bool {
        self.snapshot.is_none() && self.index.is_empty() && self.lent.is_empty()
    }

    /// A namespace's labels, with the one that the API server gives to all.
    pub fn namespace_labels(&self, name: &str) -> Node {
        let mut labels = Node::from(self.find(Resource::NAMESPACE, "", name).found().map(Node::labels));
        labels.set("kubernetes.io/metadata.name", name);
        labels
    }

    /// The version to judge Pods by, unless one is `chosen`.
    pub fn version(&self, chosen: Option<KubernetesVersion>) -> KubernetesVersion {
        chosen.or_else(|| self.snapshot.as_ref()?.version).unwrap_or_default()
    }
}

/// An apply removes the labels that the last one set, and keeps those that someone else has set.
fn keep_foreign_labels(live: &Node, last_applied: Option<&Node>, namespace: &mut Node) {
    for (label, value) in live.labels().entries() {
        let has_it = |object: &Node| object.labels().get(label).is_some();
        if !has_it(namespace) && !last_applied.is_some_and(has_it) {
            namespace["metadata"]["labels"].set_entry(label, value);
        }
    }
}
