//! The kinds of Kubeflow's training-operator: a Pod and a headless Service for each replica, and
//! wiring that differs by framework.

mod controller;
mod framework;
mod pytorch;
mod run_policy;
mod tensorflow;

pub(super) use framework::ReplicaSpec;
pub(super) use run_policy::RunPolicy;

use crate::job::Kind;

pub const KINDS: &[Kind] = &[pytorch::KIND, tensorflow::KIND];

const GROUPS: &[&str] = &["kubeflow.org"];
