//! What a job becomes at one size. Sizing, the rules and delivery all read this, and none expands a job itself.

mod dns;
pub mod gang;
mod placement;
mod pod;
mod processes;
mod table;
mod world;

use std::sync::OnceLock;

pub use dns::{Destination, Miss};
pub use placement::Placement;
pub use pod::PodFacts;
pub use processes::{PodRange, Processes};
pub use table::{Row, Value};
pub use world::{Member, World, count_visible};

use crate::cluster::{Inventory, admission};
use crate::job::{Extent, Job, Object, Role};
use crate::yaml::Node;

/// The Pods of a role differ only by their index, so this holds the first and the last of each, whatever the size.
pub struct Simulation<'a> {
    pub job: &'a Job,
    pub inventory: &'a Inventory,
    /// What the operator makes, gang included. Of the objects that each replica has, these are the last replica's:
    /// it has the longest names, and is enough to judge them all.
    pub objects: Vec<Object>,
    /// The objects of the first replica of each role that has several.
    pub first_objects: Vec<Object>,
    roles: Vec<SimulatedRole>,
    /// The Pods of other replicas. They are made only if they are asked for.
    between: [OnceLock<Object>; processes::MOST_BETWEEN],
}

struct SimulatedRole {
    position: usize,
    /// Where its Pod is in `objects`.
    last: usize,
    /// Where its Pod is in `first_objects`.
    first: Option<usize>,
    admitted: OnceLock<Node>,
}

/// Everything that the operator makes for these replicas, gang included.
pub fn lower(job: &Job, extent: Extent, inventory: &Inventory) -> Vec<Object> {
    let mut objects = job.expand(extent, None);
    gang::apply(job, &mut objects, &|class| inventory.priority(class));
    objects
}

impl<'a> Simulation<'a> {
    pub fn of(job: &'a Job, inventory: &'a Inventory) -> Self {
        Self::with_objects(job, lower(job, Extent::Ends, inventory), inventory)
    }

    /// The job as `objects`, which stand in for the operator's. They are of [`Extent::Ends`] or [`Extent::Last`].
    pub fn with_objects(job: &'a Job, objects: Vec<Object>, inventory: &'a Inventory) -> Self {
        let mut last_replica = vec![None; job.roles.len()];
        for (role, replica) in objects.iter().filter_map(|object| object.role.zip(object.replica)) {
            last_replica[role] = last_replica[role].max(Some(replica));
        }
        let is_last =
            |object: &Object| object.replica.and(object.role).is_none_or(|role| object.replica == last_replica[role]);
        let (objects, first_objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_last);
        let pod_of_each_role = |objects: &[Object]| {
            let mut places = vec![None; job.roles.len()];
            for (at, object) in objects.iter().enumerate() {
                if let Some(role) = object.pod().and(object.role) {
                    places[role] = Some(at);
                }
            }
            places
        };
        let places = pod_of_each_role(&objects).into_iter().zip(pod_of_each_role(&first_objects));
        let role = |(position, (last, first)): (usize, (Option<usize>, _))| {
            Some(SimulatedRole { position, last: last?, first, admitted: OnceLock::new() })
        };
        Self {
            job,
            inventory,
            roles: places.enumerate().filter_map(role).collect(),
            objects,
            first_objects,
            between: Default::default(),
        }
    }

    /// The objects of one kind that the operator makes.
    pub fn made(&self, kind: &str) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(move |object| object.node.kind() == kind)
    }

    /// One for each role that has Pods, in role order.
    pub fn role_pods(&self) -> impl Iterator<Item = RolePod<'_>> + Clone {
        self.roles.iter().filter_map(|simulated| {
            let object = &self.objects[simulated.last];
            let pod = object.pod()?;
            Some(RolePod {
                role: &self.job.roles[simulated.position],
                position: simulated.position,
                pod,
                first: simulated.first.and_then(|at| self.first_objects[at].pod()).unwrap_or(pod),
                object,
                simulation: self,
                first_object: simulated.first.map_or(object, |at| &self.first_objects[at]),
                admitted: &simulated.admitted,
            })
        })
    }

    /// A Pod of this job, or a template for one, with what admission adds to it.
    pub fn admit(&self, pod: &Node) -> Node {
        let mut admitted = pod.clone();
        admitted.set("spec", admission::admitted(&pod["spec"], self.job.namespace_or_default(), self.inventory));
        admitted
    }
}

/// The Pod that stands for all of a role's: that of the highest index, or the template of its workload.
#[derive(Clone, Copy)]
pub struct RolePod<'a> {
    pub role: &'a Role,
    /// The position of the role in `Job::roles`.
    pub position: usize,
    /// Has `metadata` and `spec`. Values that the user wrote keep their places; the operator's have none.
    pub pod: &'a Node,
    /// The same for replica 0.
    pub first: &'a Node,
    /// The Pod, or the workload that holds the template.
    pub object: &'a Object,
    first_object: &'a Object,
    simulation: &'a Simulation<'a>,
    admitted: &'a OnceLock<Node>,
}

impl<'a> RolePod<'a> {
    pub fn spec(&self) -> &'a Node {
        &self.pod["spec"]
    }

    /// How many of the role's Pods run together. Of a job that is several like groups, only the first is worked out.
    fn count(&self) -> u32 {
        self.role.pods() / self.simulation.job.facts().groups.unwrap_or(1).max(1)
    }

    /// How many Pods come from each of the role's objects.
    fn per_object(&self) -> u32 {
        (self.role.pods() / self.object.replica.map_or(1, |last| last.saturating_add(1))).max(1)
    }

    /// The object of the role's Pod with this ordinal, unless too many have been asked for.
    fn object_of(&self, ordinal: u32) -> Option<&'a Object> {
        let replica = ordinal / self.per_object();
        let is_it = |it: &Object| it.role == Some(self.position) && it.replica.is_none_or(|own| own == replica);
        let Simulation { job, inventory, between, .. } = self.simulation;
        let mut made = [self.object, self.first_object].into_iter().chain(between.iter().filter_map(OnceLock::get));
        made.find(|it| is_it(it)).or_else(|| {
            let free = between.iter().find(|place| place.get().is_none())?;
            let object =
                lower(job, Extent::Only(replica), inventory).into_iter().rfind(|it| is_it(it) && it.pod().is_some())?;
            Some(free.get_or_init(|| object))
        })
    }

    /// The Pod as quotas, policies and the scheduler see it, with admission's defaults.
    pub fn admitted(&self) -> &'a Node {
        self.admitted.get_or_init(|| self.simulation.admit(self.pod))
    }
}
