//! The rules that hold for every kind. They see jobs only through the model and the objects made.

pub mod admission;
pub mod cluster;
mod constraint;
pub mod links;
pub mod objects;
pub mod pitfalls;
pub mod pod;
pub mod queues;
pub mod schemas;
mod validator;
pub mod written;

use crate::base::diagnostic::{Group, Rule};
use crate::cluster::Inventory;
use crate::config::{RuleSelector, Settings};
use crate::job::{Job, Object};
pub use crate::simulation::RolePod;
use crate::simulation::Simulation;
use crate::yaml::Node;

/// What the rules judge: a simulation, with its most used parts at hand.
pub struct Subject<'a> {
    pub simulation: &'a Simulation<'a>,
    pub job: &'a Job,
    pub objects: &'a [Object],
    pub inventory: &'a Inventory,
    pub settings: &'a Settings,
}

impl<'a> Subject<'a> {
    pub fn new(simulation: &'a Simulation<'a>, settings: &'a Settings) -> Self {
        let Simulation { job, inventory, objects, .. } = simulation;
        Self { simulation, job, objects, inventory, settings }
    }

    /// One for each role that has Pods, in role order.
    pub fn role_pods(&self) -> impl Iterator<Item = RolePod<'a>> + use<'a> {
        self.simulation.role_pods()
    }
}

/// Whether the object's `muster/ignore` covers the rule. What the cluster refuses as invalid cannot be silenced.
pub fn ignores(object: &Node, rule: &Rule) -> bool {
    rule.group != Group::Invalid && RuleSelector::any_covers(object.annotations()["muster/ignore"].str(), rule)
}
