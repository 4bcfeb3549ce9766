//! `spec.volumes`: claims that every task mounts. Volcano names them at random; muster goes by position.

use super::spec::{Volume, given};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::Job;
use crate::k8s::names::Syntax;
use crate::k8s::pod;
use crate::k8s::schema::{DUPLICATE_ITEM, INVALID_VALUE, MISSING_FIELD};
use crate::kinds::{CONFLICTING_FIELDS, check_syntax};
use crate::yaml::{At, Node, map, text};

rules! {
    /// A Volcano Job lists one claim under two mount paths.
    ///
    /// The controller mounts a claim once and passes over the later entry, so what is written to that path stays in
    /// the container and is lost with it. Mount the claim in the Pod template, where it can have several paths.
    CLAIM_LISTED_TWICE = "claim-listed-twice", Pitfall, Warning;
}

pub fn check(volumes: &[At<Volume>], findings: &mut Findings) {
    for (at, volume) in volumes.iter().enumerate() {
        let (path, claim) = (&volume.mount_path, given(&volume.volume_claim_name));
        if path.contains(':') {
            findings.report(&INVALID_VALUE, path, "the `mountPath` of a job volume may not contain `:`", "remove it");
        }
        if let Some(first) = volumes.iter().take(at).find(|first| first.mount_path.value == path.value) {
            let message = format!("two volumes are mounted at `{}`", words::excerpt(path));
            findings.report(&DUPLICATE_ITEM, path, message, "move one").related(&first.mount_path, "the other");
        } else if let Some(first) = earlier_use(volumes, at) {
            let message = format!("Volcano mounts a claim only once, so `{}` gets no volume", words::excerpt(path));
            let help = "mount the claim in the Pod template, with one `volumeMounts` entry for each path";
            findings.report(&CLAIM_LISTED_TWICE, claim, message, help).related(first, "mounted here");
        }
        check_syntax("the claim name", claim, Syntax::DnsSubdomain, findings);
        let help = "use `volumeClaimName` for a claim that exists, or `volumeClaim` for a new one";
        if claim.is_some() && volume.volume_claim.exists() {
            findings.report(&CONFLICTING_FIELDS, claim, "`volumeClaimName` and `volumeClaim` exclude each other", help);
        } else if claim.is_none() && !volume.volume_claim.exists() {
            findings.report(&MISSING_FIELD, volume, "this volume has no claim", help);
        }
    }
}

/// Where the claim of the volume at `at` is named before.
fn earlier_use(volumes: &[At<Volume>], at: usize) -> Option<&At<String>> {
    let claim = given(&volumes.get(at)?.volume_claim_name)?;
    volumes.iter().take(at).filter_map(|volume| given(&volume.volume_claim_name)).find(|name| name.value == claim.value)
}

fn claim_name(job: &Job, at: usize, volume: &Volume) -> Node {
    given(&volume.volume_claim_name).map_or_else(|| job.named(text!("{}-pvc-{at}", job.name)), Node::from)
}

/// The claims that the controller makes, each with the position of its volume.
pub fn claims(volumes: &[At<Volume>], job: &Job) -> Vec<(usize, Node)> {
    let is_new =
        |(_, volume): &(_, &At<Volume>)| volume.volume_claim.exists() && given(&volume.volume_claim_name).is_none();
    let claim = |(at, volume): (usize, &At<Volume>)| {
        let mut claim = job.object("v1", "PersistentVolumeClaim", claim_name(job, at, volume));
        claim.set("spec", &volume.volume_claim);
        (at, claim)
    };
    volumes.iter().enumerate().filter(is_new).map(claim).collect()
}

/// Init containers get no mount.
pub fn mount(volumes: &[At<Volume>], job: &Job, pod_spec: &mut Node) {
    for (at, volume) in volumes.iter().enumerate().filter(|(at, _)| earlier_use(volumes, *at).is_none()) {
        let name = job.named(text!("{}-volume-{at}", job.name));
        let source = map! { "claimName" => claim_name(job, at, volume) };
        pod_spec["volumes"].push(map! { "name" => &name, "persistentVolumeClaim" => source }.located(volume.span()));
        for container in pod::containers_mut(pod_spec) {
            container["volumeMounts"].push(map! { "name" => &name, "mountPath" => &volume.mount_path });
        }
    }
}
