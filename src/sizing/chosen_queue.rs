//! The queue that `plan --gpus` submits its job to.

use crate::base::diagnostic::Failure;
use crate::base::words;
use crate::cluster::kueue::{QuotaHolder, Route};
use crate::cluster::{Inventory, Resource, kai, volcano};
use crate::job::{KAI_QUEUE_LABEL, KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL};
use crate::k8s::resource::References;
use crate::yaml::Node;

#[derive(Clone, Copy)]
pub enum ChosenQueue<'a> {
    Kueue { local: &'a Node, queue: Option<QuotaHolder<'a>> },
    Volcano(&'a str),
    Kai(&'a str),
    None,
}

impl<'a> ChosenQueue<'a> {
    /// A LocalQueue of the namespace comes first, then one elsewhere, then a ClusterQueue, then Volcano's and KAI's.
    pub fn find(name: Option<&str>, home: &str, inventory: &'a Inventory) -> Result<Self, Failure> {
        let through = |local: &'a Node| {
            let route = Route::named(Some(local.name()), local.namespace_or_default(), inventory);
            Self::Kueue { local, queue: route.and_then(|route| route.queue) }
        };
        let Some(name) = name else {
            return Ok(inventory.find(Resource::LOCAL_QUEUE, home, "default").found().map_or(Self::None, through));
        };
        let mut locals = inventory.all(Resource::LOCAL_QUEUE);
        locals.sort_by_key(|local| local.namespace_or_default() != home);
        let named: Vec<_> = locals.iter().copied().filter(|local| local.name() == name).collect();
        let feeds = |local: &Node| local["spec"]["clusterQueue"].scalar_text();
        if named.first().is_some_and(|first| {
            first.namespace_or_default() != home && named.iter().any(|it| feeds(it) != feeds(first))
        }) {
            let help =
                format!("add --namespace with {}", words::one_of(named.iter().map(|it| it.namespace_or_default())));
            return Err(Failure::new(format!("several namespaces have a LocalQueue `{name}`"), help));
        }
        let local = named.first().or_else(|| locals.iter().find(|local| local["spec"]["clusterQueue"].str() == name));
        let other = |resource| inventory.find(resource, "", name).found().map(Node::name);
        let found = local.map(|local| through(local)).or(other(Resource::VOLCANO_QUEUE).map(Self::Volcano));
        found.or(other(Resource::KAI_QUEUE).map(Self::Kai)).ok_or_else(|| {
            let resources =
                [Resource::LOCAL_QUEUE, Resource::CLUSTER_QUEUE, Resource::VOLCANO_QUEUE, Resource::KAI_QUEUE];
            let meant = words::closest(name, resources.into_iter().flat_map(|it| inventory.all(it)).map(Node::name));
            let help = match meant {
                Some(meant) if meant == name => "add a LocalQueue that feeds this ClusterQueue".into(),
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "`muster status --queues` lists the queues".into(),
            };
            Failure::new(format!("the snapshot has no queue `{}` that takes jobs", words::excerpt(name)), help)
        })
    }

    /// Its system and its name, as `status --queues` has them.
    pub fn id(self) -> Option<(&'static str, &'a str)> {
        match self {
            Self::Kueue { local, .. } => Some(("Kueue", local["spec"]["clusterQueue"].str())),
            Self::Volcano(name) => Some(("Volcano", name)),
            Self::Kai(name) => Some(("KAI", name)),
            Self::None => None,
        }
    }

    /// Submits the job to it.
    pub fn mark(self, job: &mut Node) {
        match self {
            Self::Kueue { local, .. } => {
                job["metadata"].set("namespace", local.namespace_or_default());
                job.set_label(KUEUE_QUEUE_LABEL, local.name());
            }
            Self::Volcano(name) => {
                job.set_annotation(volcano::QUEUE_ANNOTATION, name);
                job["spec"]["template"]["spec"].set("schedulerName", "volcano");
            }
            Self::Kai(name) => {
                job.set_label(KAI_QUEUE_LABEL, name);
                job["spec"]["template"]["spec"].set("schedulerName", kai::SCHEDULER);
            }
            Self::None => {}
        }
    }

    /// Gives the job its class, and says what priority that is.
    pub fn prioritize(self, job: &mut Node, class: Option<&str>, inventory: &Inventory) -> Result<i64, Failure> {
        let Some(class) = class else { return Ok(inventory.priority_of_pod("").unwrap_or(0)) };
        let of_workload = inventory.find(Resource::WORKLOAD_PRIORITY_CLASS, "", class).found();
        if let (Some(found), Self::Kueue { .. }) = (of_workload, self) {
            job.set_label(KUEUE_PRIORITY_LABEL, class);
            return Ok(found["value"].as_int().unwrap_or(0));
        }
        job["spec"]["template"]["spec"].set("priorityClassName", class);
        inventory.priority(class).ok_or_else(|| {
            let help = "name a PriorityClass, or with a Kueue queue a WorkloadPriorityClass";
            Failure::new(format!("the snapshot has no priority class `{}`", words::excerpt(class)), help)
        })
    }
}
