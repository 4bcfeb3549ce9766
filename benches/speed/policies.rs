//! What five admission policies add to the time of `check`. Every job passes them, so each is run to its end.

use std::fs;
use std::path::Path;

use crate::measure::race;
use crate::{muster, row};

/// Each row has the resources that a policy is on, and its expression.
const POLICIES: [(&str, &str); 5] = [
    (JOBS, "object.metadata.labels['example.com/team'] == request.namespace"),
    (JOBS, "object.metadata.name.matches('^[a-z]+-[0-9]+')"),
    ("pods", "(object.spec.containers + object.spec.?initContainers.orValue([])).all(c, !c.image.endsWith(':latest'))"),
    ("pods", "object.spec.containers.all(c, int(c.resources.?limits['nvidia.com/gpu'].orValue('0')) <= 8)"),
    ("pods", "object.spec.?volumes.orValue([]).all(volume, !has(volume.hostPath))"),
];
const JOBS: &str = "pytorchjobs, tfjobs, mpijobs, flinkclusters";

/// `folder` holds the 5,000 jobs in `many`.
pub fn run(folder: &Path) {
    let policy = |(at, (resources, expression)): (usize, &(&str, &str))| {
        let head = |kind: &str| {
            format!("---\napiVersion: admissionregistration.k8s.io/v1\nkind: {kind}\nmetadata: {{name: p{at}}}")
        };
        let rule = format!("{{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: [{resources}]}}");
        format!(
            "{}\nspec:\n  matchConstraints: {{resourceRules: [{rule}]}}\n  validations: [{{expression: \"{expression}\"}}]\n\
             {}\nspec: {{policyName: p{at}, validationActions: [Deny]}}\n",
            head("ValidatingAdmissionPolicy"),
            head("ValidatingAdmissionPolicyBinding"),
        )
    };
    fs::write(folder.join("policies.yaml"), POLICIES.iter().enumerate().map(policy).collect::<String>()).unwrap();
    let tasks = ["check many", "check many policies.yaml"].map(|command| muster(folder, command));
    let [plain, judged] = race(&tasks, 5)[..] else { return };
    let added = (judged.seconds / plain.seconds - 1.0) * 100.0;
    row("`check`, 5,000 jobs under five policies", judged, &format!("{added:.0}% more than with none"));
}
