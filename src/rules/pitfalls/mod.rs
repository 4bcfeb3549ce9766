//! Mistakes that the cluster accepts, and that then make a job fail, hang or waste GPUs.

use super::Subject;
use crate::diagnostic::Findings;

pub fn check(_subject: &Subject, _findings: &mut Findings) {}
