//! What a Volcano Job needs so that it can be applied a second time. The webhook fills in its defaults only on
//! creation, an apply replaces `tasks` and `volumes` whole, and the webhook then refuses the difference.

use super::{VolcanoController, minimums, volumes};
use crate::base::source::Located;
use crate::job::{Job, JobObject};
use crate::yaml::{Node, Path};

const DEFAULT_RETRIES: i32 = 3;

pub fn needs(volcano: &VolcanoController, job: &Job) -> JobObject {
    let mut writes = vec![(Path::of(&["spec", "minAvailable"]), minimums::of_job(volcano, job).into())];
    for (at, (task, role)) in volcano.tasks(&job.roles).enumerate() {
        let field = |name| Path::of(&["spec", "tasks"]).index(at).key(name);
        writes.push((field("name"), Node::from(&role.name)));
        writes.push((field("minAvailable"), minimums::of_task(task, role).into()));
        writes.push((field("maxRetry"), DEFAULT_RETRIES.into()));
        if role.template["spec"]["hostNetwork"].is_true() {
            writes.push((field("template").key("spec").key("dnsPolicy"), role.template["spec"]["dnsPolicy"].clone()));
        }
    }
    writes.retain(|(path, _)| job.root().at(&path.0).is_empty());

    let mut claims = Vec::new();
    for (at, claim) in volumes::claims(&volcano.spec.volumes, job) {
        let field = |name| Path::of(&["spec", "volumes"]).index(at).key(name);
        writes.extend([(field("volumeClaim"), Node::NULL), (field("volumeClaimName"), claim.name().into())]);
        claims.push(claim);
    }
    JobObject {
        writes,
        has_atomic_lists: true,
        claims,
        time_to_live: volcano.spec.ttl_seconds_after_finished.span(),
        ..JobObject::default()
    }
}
