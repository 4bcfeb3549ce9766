//! What a job names or needs that the cluster and the repo lack.

use super::Subject;
use crate::diagnostic::Findings;

pub fn check(_subject: &Subject, _findings: &mut Findings) {}
