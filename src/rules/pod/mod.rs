//! Whether the API server accepts a Pod.

use super::Subject;
use crate::diagnostic::Findings;

pub fn check(_subject: &Subject, _findings: &mut Findings) {}
