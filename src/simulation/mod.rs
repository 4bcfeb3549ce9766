//! What a job becomes at one size. Sizing, the rules, the plan and delivery all read this.

mod dns;
pub mod gang;
mod placement;
mod pod;
mod processes;
mod table;
mod world;

use std::sync::OnceLock;

pub use dns::{Destination, Miss};
pub use placement::RankPlacement;
pub use pod::PodFacts;
pub use processes::{PodRange, Processes};
pub use world::{Member, World, count_visible};

use crate::cluster::{Inventory, admission};
use crate::config::Accelerators;
use crate::job::{Extent, Job, Lowered, Object, ProcessRow, Rename, Role};
use crate::yaml::Node;

/// A job with what it has become, in the light of the objects around it.
#[derive(Clone, Copy)]
pub struct Simulation<'a> {
    pub job: &'a Job,
    pub inventory: &'a Inventory,
    /// What the operator makes, gang included. Of the objects that each replica has, these are the last replica's.
    pub objects: &'a [Object],
    pub lowered: &'a Lowered,
}

/// Everything that the operator makes for these replicas, gang included.
pub fn lower(job: &Job, extent: Extent, rename: Option<Rename>, inventory: &Inventory) -> Vec<Object> {
    let mut objects = job.expand(extent, rename);
    gang::apply(job, &mut objects, &|class| inventory.priority(class));
    objects
}

impl<'a> Simulation<'a> {
    /// Only the first call for a job does any work. To see a job on another cluster, simulate a copy of it.
    pub fn of(job: &'a Job, inventory: &'a Inventory) -> Self {
        let lowered = job.lowered(|objects| gang::apply(job, objects, &|class| inventory.priority(class)));
        Self { job, inventory, objects: &lowered.objects, lowered }
    }

    /// The same job as other objects than its operator's, such as its bare Pods.
    pub fn with(self, lowered: &'a Lowered) -> Self {
        Self { objects: &lowered.objects, lowered, ..self }
    }

    /// The objects of these replicas. The job is expanded again only for those between its ends.
    pub fn objects_of(&self, extent: Extent) -> Vec<Object> {
        match extent {
            Extent::Whole if self.lowered.is_whole => self.lowered.ends.clone(),
            Extent::Ends => self.lowered.ends.clone(),
            Extent::Last => {
                let number = |object: &Object| if object.role.is_none() { object.replica } else { None };
                let last = self.objects.iter().filter_map(number).max();
                self.objects.iter().filter(|it| number(it).is_none() || number(it) == last).cloned().collect()
            }
            Extent::Whole | Extent::Only(_) => lower(self.job, extent, None, self.inventory),
        }
    }

    /// The table of the job's processes.
    pub fn table(&self, accelerators: &Accelerators) -> &'a [ProcessRow] {
        self.lowered.table.get_or_init(|| Processes::of(self, accelerators).rows())
    }

    /// The objects of one kind that the operator makes.
    pub fn made<'k>(&self, kind: &'k str) -> impl Iterator<Item = &'a Object> + use<'a, 'k> {
        self.objects.iter().filter(move |object| object.node.kind() == kind)
    }

    /// One for each role that has Pods, in role order.
    pub fn role_pods(&self) -> impl Iterator<Item = RolePod<'a>> + Clone + use<'a> {
        let simulation = *self;
        self.lowered.roles.iter().filter_map(move |role| {
            let [first_object, object] = [role.first, role.last].map(|at| &simulation.lowered.ends[at]);
            Some(RolePod {
                role: &simulation.job.roles[role.position],
                position: role.position,
                pod: object.pod()?,
                first: first_object.pod()?,
                object,
                first_object,
                simulation,
                admitted: &role.admitted,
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
    simulation: Simulation<'a>,
    admitted: &'a OnceLock<Node>,
}

impl<'a> RolePod<'a> {
    pub fn spec(&self) -> &'a Node {
        &self.pod["spec"]
    }

    /// How many of the role's Pods run together. Of a job that is several identical groups, only the first counts.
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
        [self.object, self.first_object].into_iter().find(|it| is_it(it)).or_else(|| {
            let between = self.simulation.lowered.between.get_or_init(Box::default);
            let place = between.iter().find(|place| place.get().is_none_or(&is_it))?;
            if place.get().is_none() {
                let mut objects = self.simulation.objects_of(Extent::Only(replica)).into_iter();
                _ = place.set(objects.rfind(|it| is_it(it) && it.pod().is_some())?);
            }
            place.get()
        })
    }

    /// The Pod as quotas, policies and the scheduler see it, with admission's defaults.
    pub fn admitted(&self) -> &'a Node {
        self.admitted.get_or_init(|| self.simulation.admit(self.pod))
    }
}
