//! The launcher of an MPI job, when it starts no rank on the workers or starts the wrong thing there.

use super::member::NO_RENDEZVOUS;
use super::node_count::NNODES_DIFFERS_FROM_PODS;
use super::{JobFacts, PodFacts, advice, pod_count};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::command::launch::{DEEPSPEED_HOSTFILE, Hosts, Launch, Layout, Remote, Tool};
use crate::simulation::Destination;

rules! {
    /// A launcher is told of no host, so every rank starts in its own Pod.
    ///
    /// The workers idle until the job ends. mpirun finds the hostfile of an MPIJob by itself, but horovodrun and
    /// deepspeed need `--hostfile`, a Volcano job needs `--host`, and plain Python starts nothing elsewhere.
    MPIRUN_WITHOUT_HOSTS = "mpirun-without-hosts", Pitfall, Warning;

    /// mpirun or torchrun starts another launcher as each of its ranks.
    ///
    /// Every copy then starts a process for each GPU of its Pod and trains on its own, and the copies in one Pod
    /// fight over its GPUs and one port. Use one launcher: let mpirun start Python, or give deepspeed the hostfile.
    NESTED_LAUNCHERS = "nested-launchers", Pitfall, Warning;

    /// mpirun has a flag of another MPI than the one that the operator prepares for.
    ///
    /// The operator names the hostfile in a variable that only the chosen implementation reads, and writes it in that
    /// one's format. Another finds no hosts, and the chosen one refuses the flag. Set `mpiImplementation`.
    WRONG_MPI_IMPLEMENTATION = "wrong-mpi-implementation", Pitfall, Warning;

    /// Open MPI is started as root, and lacks `--allow-run-as-root`.
    ///
    /// mpirun exits at once. Pass the flag, set both `OMPI_ALLOW_RUN_AS_ROOT` and `OMPI_ALLOW_RUN_AS_ROOT_CONFIRM`
    /// to 1, or run the launcher as another user.
    MPIRUN_AS_ROOT = "mpirun-as-root", Pitfall, Error;

    /// An MPIJob `v1` has more hosts than Open MPI starts by itself.
    ///
    /// mpirun starts its helpers on 64 hosts, and leaves the rest to those. This operator reaches a host with
    /// `kubectl exec`, which only the launcher can run. Pass `-mca plm_rsh_no_tree_spawn 1`.
    TREE_SPAWN_WITHOUT_SSH = "tree-spawn-without-ssh", Pitfall, Warning;
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    if let Some((launch, _)) = role.launches.peers()
        && let (outer, Some(inner)) = (launch.tool, launch.inner())
        && let tool @ (Tool::Torchrun | Tool::Deepspeed) = inner.tool
    {
        let message = format!("{tool} is a launcher itself, so each copy that {outer} starts has a world of its own");
        findings.report(&NESTED_LAUNCHERS, &inner.name, message, "use only one of them");
    }
    if job.mpi_launcher() != Some(role) {
        return;
    }
    let workers = pod_count(job.mpi_hosts().filter(|host| *host != role));
    let Some((launch, run)) = role.launches.remote() else { return check_starts_ranks(job, role, workers, findings) };
    let tool = launch.tool;
    if matches!(run.hosts, Hosts::Nowhere) && workers > 0 && !may_have_default_hostfile(role, launch) {
        let help = match &run.operators_hostfile {
            Some(file) => format!("pass `--hostfile {file}`, and name no other host"),
            None => "pass `--host \"$MPI_HOST\"`".into(),
        };
        let idle = words::count(workers, "worker");
        let message = format!("{tool} is told of no other host, so every rank starts here and leaves {idle} idle");
        advice::downgrade_if_unsure(launch, None, findings.report(&MPIRUN_WITHOUT_HOSTS, &launch.name, message, help));
    }
    if let Some((flag, owner)) = &run.foreign_flag {
        let name = if flag.name.starts_with('-') { &flag.name } else { flag.written.text() };
        let message = format!("`{name}` belongs to {owner}, and the operator prepares the hostfile for another MPI");
        findings.report(&WRONG_MPI_IMPLEMENTATION, flag, message, "set `mpiImplementation` to the one in the image");
    }
    let user = role.container.security_context()["runAsUser"].or(&role.spec.security_context()["runAsUser"]);
    if run.refuses_root && user.as_int() == Some(0) {
        let (message, help) = ("Open MPI refuses to run as root", "pass `--allow-run-as-root`");
        let found = findings.report(&MPIRUN_AS_ROOT, &launch.name, message, help);
        advice::downgrade_if_unsure(launch, None, found.related(user, "the user"));
    }
    if let Some(address) = role.for_ranks("MASTER_ADDR")
        && job.spans_pods(role)
        && !launch.program().may_spawn()
        && job.processes.dns().resolve(&address.text, role) == Destination::Itself
    {
        let message =
            format!("{address} is each Pod's own rendezvous, so the ranks wait for each other until they time out");
        let found = findings.report(&NO_RENDEZVOUS, &address, message, "name the first worker");
        advice::assume("the script dials it", found);
    }
    check_host_count(job, launch, run, findings);
    check_nested(job, launch, run, findings);
    check_tree(role, launch, run, workers, findings);
}

fn check_tree(role: &PodFacts, launch: &Launch, run: &Remote, workers: u64, findings: &mut Findings) {
    const RADIX: u64 = 64;
    let uses_kubectl = role.injected("OMPI_MCA_plm_rsh_agent").is_some() && launch.tool == Tool::Mpirun;

    if workers > RADIX
        && uses_kubectl
        && matches!(run.hosts, Hosts::Operators)
        && run.ranks.number().is_none_or(|(ranks, _)| ranks > RADIX)
        && run.parameter("*no_tree_spawn routed* *_agent").is_none()
        && !role.script.names("mca-params.conf")
    {
        let left = workers - RADIX;
        let message =
            format!("mpirun leaves {left} of the {workers} hosts for other workers to start, and they have no kubectl");
        let help = "pass `-mca plm_rsh_no_tree_spawn 1`";
        advice::downgrade_if_unsure(
            launch,
            None,
            findings.report(&TREE_SPAWN_WITHOUT_SSH, &launch.name, message, help),
        );
    }
}

/// Whether deepspeed may find a hostfile where it looks by default.
pub fn may_have_default_hostfile(role: &PodFacts, launch: &Launch) -> bool {
    let covers = |mount: &crate::yaml::Node| DEEPSPEED_HOSTFILE.starts_with(mount["mountPath"].str());
    launch.tool == Tool::Deepspeed
        && (role.script.names("/job") || role.container.volume_mounts().items().iter().any(covers))
}

fn check_starts_ranks(job: &JobFacts, role: &PodFacts, workers: u64, findings: &mut Findings) {
    let is_alone = role.launches.peers().is_some_and(|(_, peers)| peers.nodes.is_unset())
        || role.is_one_process() && role.script.commands.len() == 1 && !role.container.command().is_empty();
    // A program that is given the hosts may start ranks there by itself.
    let names_hosts =
        role.script.names("*hostfile *hosts* --host* /etc/mpi /etc/volcano") || role.script.reads("MPI_HOST");
    let workers_wait = job.mpi_hosts().any(|host| host != role && host.gpus > 0 && host.work().is_none());
    if is_alone
        && workers_wait
        && !names_hosts
        && let Some(name) = role.work().map(|work| &work.words[0])
    {
        let idle = words::count(workers, "worker");
        let message = format!("{name} runs only on the launcher, and with no mpirun it leaves {idle} idle");
        findings.report(&MPIRUN_WITHOUT_HOSTS, name, message, "start the script with `mpirun`");
    }
}

/// deepspeed takes the first `--num_nodes` hosts of its hostfile.
fn check_host_count(job: &JobFacts, launch: &Launch, run: &Remote, findings: &mut Findings) {
    let hosts = pod_count(job.mpi_hosts());
    if let (Some((count, word)), Hosts::Operators) = (run.host_count.number(), &run.hosts)
        && (1..hosts).contains(&count)
    {
        let message =
            format!("deepspeed has {word} and the job has {hosts} hosts, so it leaves {} idle", hosts - count);
        let found =
            findings.report(&NNODES_DIFFERS_FROM_PODS, word, message, "remove the flag, and deepspeed uses every host");
        advice::downgrade_if_unsure(launch, None, found.severity(Severity::Warning));
    }
}

fn check_nested(job: &JobFacts, launch: &Launch, run: &Remote, findings: &mut Findings) {
    let Some(inner) = launch.inner().filter(|inner| inner.doubt().is_none()) else { return };
    let hosts = pod_count(job.mpi_hosts());
    let slots = job.mpi.and_then(|world| world.slots_per_host).map(u64::from);
    let per_host = run.per_host.as_ref().map(|(count, _)| *count).or(if run.ranks.is_unset() { slots } else { None });
    let shares_pods =
        per_host.is_some_and(|count| count > 1) || run.ranks.number().is_some_and(|(count, _)| count > hosts);
    let trains_alone = hosts > 1
        && match &inner.layout {
            Layout::Remote(inner) => !matches!(inner.hosts, Hosts::Other),
            Layout::Peers(inner) => inner.nodes.is_unset(),
        };
    // With one process, accelerate only passes on what mpirun has set.
    if (shares_pods || trains_alone) && !matches!(inner.tool, Tool::Accelerate | Tool::Server(_)) {
        let (tool, outer) = (inner.tool, launch.tool);
        let message = format!(
            "{tool} is a launcher itself, so each copy that {outer} starts trains on its own, with all the GPUs of its Pod"
        );
        let help = match (&run.operators_hostfile, inner.tool) {
            (Some(file), Tool::Deepspeed) => {
                format!("run `deepspeed --hostfile {file}` with no mpirun, or let mpirun start `python`")
            }
            _ => format!("let {outer} start `python`"),
        };
        findings.report(&NESTED_LAUNCHERS, &inner.name, message, help);
    }
}
