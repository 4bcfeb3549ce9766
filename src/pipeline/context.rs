//! What the stages after the index know of the target that they work on.

use super::diff::Pruning;
use super::{Request, TargetSpec};
use crate::cluster::Inventory;
use crate::rules::schemas::Schemas;
use crate::sizing::lock::Lock;

#[derive(Clone, Copy)]
pub struct StageContext<'a> {
    pub request: &'a Request<'a>,
    pub target: &'a TargetSpec,
    pub schemas: &'a Schemas,
    pub inventory: &'a Inventory,
    pub lock: &'a Lock,
    pub pruning: &'a Pruning<'a>,
}
