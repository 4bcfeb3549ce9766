//! How many ranks the operator wires a job for.

use crate::config::Settings;
use crate::job::{Job, Rendezvous};
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::pipeline::Target;
use crate::simulation::{RolePod, Simulation};

/// The slots of an MPI hostfile, else the processes of all members. `None` if there is no such world, or if the
/// job's own command decides its size.
pub fn ranks(job: &Job, target: &Target) -> Option<u64> {
    if let Some(world) = job.facts().mpi_world.clone() {
        let hosts: u64 = world.hosts.iter().map(|&role| u64::from(job.roles[role].pods())).sum();
        return hosts.checked_mul(world.slots_per_host?.into());
    }
    let (simulation, settings) = (Simulation::of(job, &target.inventory), &target.settings);
    let is_member = |it: &RolePod| job.rendezvous(it.role).is_some_and(Rendezvous::counts_ranks);
    let of_role = |sum: u64, member: RolePod| {
        sum.checked_add(processes(&member, settings)?.checked_mul(member.role.pods().into())?)
    };
    simulation.role_pods().filter(is_member).try_fold(0, of_role).filter(|&ranks| ranks > 0)
}

/// How many processes each Pod of the role starts.
fn processes(member: &RolePod, settings: &Settings) -> Option<u64> {
    let container = member.main_container();
    let mentions = |text: &str| pod::Container(container).arguments().any(|word| word.str().contains(text));
    let gpus = settings.accelerators.count(&Resources::of_container(container)).unsigned_abs();
    let setting = pod::effective_env(container, "PET_NPROC_PER_NODE").map(|entry| entry["value"].str());
    match setting {
        _ if mentions("nproc") => None,
        Some("auto" | "gpu") if mentions("torchrun") => Some(gpus).filter(|&gpus| gpus > 0),
        // Any script may start a process for each GPU.
        Some("auto" | "gpu") | None => (gpus <= 1 && !pod::has_claims(member.spec())).then_some(1),
        Some(number) => number.parse().ok(),
    }
}
