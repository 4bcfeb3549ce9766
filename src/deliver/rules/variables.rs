//! Variables in the objects beside a job, where only the job shows that they may be filled in wrongly.

use crate::base::diagnostic::Findings;
use crate::deliver::{repo, restart_on, uses};
use crate::input::variables::{check_applied_operators, check_mounted_script, check_quoted_exemption};
use crate::k8s::pod;
use crate::rules::Subject;

pub fn check(subject: &Subject, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    let may_be_filled = !settings.vars.is_empty() || job.document.source.is_built();
    if may_be_filled && settings.is_version_1() && job.is_renamed_on_edit() && job.adopted_name().is_none() {
        check_applied_operators(&job.revision_inputs(), &settings.vars.computed, findings);
    }
    if settings.vars.is_empty() {
        return;
    }
    let find = |kind: &str, name: &str| repo::find(&inventory.repo, job, kind, name).map(|document| &document.root);
    if job.is_renamed_on_edit() {
        for listed in restart_on::entries(job).filter_map(|(kind, name)| find(kind, name)) {
            check_quoted_exemption(listed, &settings.vars, findings);
        }
    }
    for spec in job.roles.iter().map(|role| &role.template["spec"]) {
        for entry in pod::all_containers(spec).flat_map(|container| container["env"].items()) {
            let name = entry["name"].str();
            if settings.vars[name].is_empty() || settings.vars[name].str() == entry["value"].str() {
                continue;
            }
            for (_, mounted) in uses::of_object(&spec["volumes"]).keys().filter(|(kind, _)| kind == "ConfigMap") {
                if let Some(config_map) = find("ConfigMap", mounted) {
                    check_mounted_script(config_map, name, &settings.vars, findings);
                }
            }
        }
    }
}
