//! Whether the API server accepts an object, apart from the Pod spec that it may hold.

use super::Subject;
use crate::diagnostic::Findings;
use crate::schema::MISSING_FIELD;
use crate::yaml::Node;

/// The objects that a job makes.
pub fn check_made(subject: &Subject, findings: &mut Findings) {
    for service in subject.objects.iter().filter(|object| object.node.kind() == "Service") {
        let ports = service.node["spec"]["ports"].items();
        for port in ports.iter().filter(|port| ports.len() > 1 && port["name"].is_empty()) {
            findings.report(
                &MISSING_FIELD,
                port,
                "this port has no name, so its Service is refused",
                "give it a `name`",
            );
        }
    }
}

/// An object as the user wrote it: a job, or one that passes through.
pub fn check_written(_object: &Node, _findings: &mut Findings) {}
