//! A launcher's count of nodes, against the Pods that run it.

use super::counts::{self, CountSuits};
use super::member::{Meeting, NO_RENDEZVOUS};
use super::{PodFacts, advice};
use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::base::words;
use crate::job::command::Word;
use crate::job::command::launch::Tool;
use crate::simulation::{Destination, Member, Miss, PodRange};

rules! {
    /// A count of nodes, such as torchrun's `--nnodes`, disagrees with the number of Pods that train.
    ///
    /// With too few Pods the launcher waits for the missing nodes until it times out. With too many, the extra ones
    /// fail or stay out of training. In a PyTorchJob, leave torchrun's flag out: the operator sets `PET_NNODES`.
    pub(super) NNODES_DIFFERS_FROM_PODS = "nnodes-differs-from-pods", Pitfall, Error;
}

pub fn check(it: &Meeting, findings: &mut Findings) {
    let (job, Member { pods, launch, peers, dials, .. }) = (it.job, *it.member);
    let (role, nodes) = (pods.last, it.world.nodes());
    let Some((least, most)) = peers.wanted_nodes() else { return };
    let Some(count) = peers.nodes.known() else {
        if nodes > 1 && !it.member.dials_itself() && !it.may_run_plainly() {
            let (tool, flag) = (launch.tool, peers.names.nodes);
            let message = format!(
                "{tool} has no `{flag}` and takes itself for the only node, so the other Pods find no rendezvous to join"
            );
            it.weigh(&launch.name, findings.report(&NO_RENDEZVOUS, &launch.name, message, it.how_to_wire()));
        }
        return;
    };
    let is_plain = it.member.is_plain();
    // Pods whose commands cannot be read may join, unless the operator wires only this role.
    let is_outside =
        |other: &PodRange| other.last.joins().is_none_or(|(launch, _)| launch.tool == Tool::Plain && !is_plain);
    let is_expected = |other: &PodRange| job.rendezvous(other.last).is_some() || job.rendezvous(role).is_none();
    let outside = job.processes.ranges().filter(|it| is_outside(it) || !it.is_regular).filter(is_expected);
    let runs_plainly = |pod: &PodFacts| !is_plain && pod.is_one_process() && !pod.container.command().is_empty();
    let (absent, unread): (Vec<_>, Vec<_>) =
        outside.partition(|it| it.is_regular && (it.last.is_idle() || runs_plainly(it.last)));
    let [absent_count, unread] = [&absent, &unread].map(|ranges| ranges.iter().map(PodRange::count).sum::<u64>());
    if nodes + unread < least
        && least <= nodes + unread + absent_count
        && let Some(absent) = absent.first()
    {
        return report_absent(it, count, absent.last, findings);
    }
    // Each role or batch Job may be a world of its own, at an address that is not known.
    let is_a_part = !matches!(dials, Destination::Pod(_) | Destination::Itself)
        && job.rendezvous(role).is_none()
        && job.auto_size.is_none()
        && [role.pods(), role.pods_per_replica].iter().any(|&part| (least..=most).contains(&part.into()));
    // The operator's own count is right, or has a rule of the kind's.
    let is_operators = count.injected && count.name == "PET_NNODES" && job.worlds.len() == 1;
    let is_vague = it.world.members.iter().any(|it| !it.pods.is_regular && it.dials == Destination::Unknown);
    if is_a_part || is_operators || is_vague {
        return;
    }
    if is_plain {
        return check_plain(it, count, least, unread, findings);
    }
    let suits = |nodes: u64| least <= nodes + unread && nodes <= most;
    let (is_given, has_default) =
        (role.injected("PET_NNODES").is_some(), launch.tool == Tool::Torchrun && count.name.starts_with('-'));
    let follow = match (is_given, has_default) {
        (true, true) => format!("remove `{}`, and torchrun takes the count from the operator", count.name),
        (true, false) => "take the count from `PET_NNODES`, which the operator sets".into(),
        (false, _) => "take the count from a variable that follows the job's size".into(),
    };
    let mut roles: Vec<_> = it.world.members.iter().map(|member| member.pods.last).collect();
    roles.dedup();
    if counts::cannot_follow_size(job, &roles, count, CountSuits { runs: &suits, fills: &suits }, &follow, findings)
        || suits(nodes)
    {
        return;
    }
    // Where nothing names these Pods, or they dial something else, the other nodes may be those of another job.
    let is_elsewhere = peers.host().is_some()
        && !peers.meets_in_etcd()
        && matches!(dials, Destination::Unknown | Destination::Nowhere(Miss::NoSuchName));
    let is_closed = !is_elsewhere
        && (job.made("Service").next().is_some()
            || job.rendezvous(role).is_some()
            || peers.host().is_some_and(|it| it.starts_with(job.name.as_str())));
    let completions = super::units(&role.object["spec"]["completions"]);
    let is_in_waves = completions > role.pods().into() && (least..=most).contains(&completions);
    let (outcome, severity) = match (nodes > most, least == most) {
        (false, _) if !is_closed && !is_in_waves && nodes < 2 => return,
        (false, _) => ("it waits for the missing nodes until it times out", Severity::Error),
        // Since PyTorch 2.13, one node that is told no port meets nobody.
        (true, _) if peers.is_static() && most == 1 && peers.meeting_port().is_none() => {
            ("the other Pods fail, or train alone", Severity::Error)
        }
        (true, _) if peers.is_static() => ("the extra nodes fail", Severity::Error),
        (true, true) => ("the extra nodes wait, and then fail", Severity::Error),
        (true, false) => ("the extra nodes take no part in the training", Severity::Warning),
    };
    let has = match nodes == job.processes.pod_count() {
        true if is_in_waves => format!("the Job runs {} at a time", words::count(nodes, "Pod")),
        true if job.facts().groups.is_some() => format!("each group has {}", words::count(nodes, "Pod")),
        true => format!("the job has {}", counts::describe(job, &roles, "Pod")),
        false => format!("only {nodes} of the job's {} Pods meet there", job.processes.pod_count()),
    };
    let message = format!("{} has {count} and {has}, so {outcome}", launch.tool);
    let (help, fix) = if is_in_waves {
        let parallelism = &role.object["spec"]["parallelism"];
        (format!("set `parallelism` to {completions}"), advice::set_number(parallelism, completions))
    } else if is_given && has_default {
        (follow, advice::remove_flag(role.container, count).guess(format!("remove `{}`", count.name)))
    } else if !is_given && job.auto_size.is_none() {
        (format!("set `{}` to {nodes}", count.name), if unread == 0 { advice::set_count(count, nodes) } else { None })
    } else {
        (follow, None)
    };
    let found =
        it.weigh(count, findings.report(&NNODES_DIFFERS_FROM_PODS, count, message, help).severity(severity).fix(fix));
    if nodes < least && !is_closed && !is_in_waves && found.severity == Severity::Error {
        advice::assume("no other job's Pods join", found);
    }
    weigh_unseen_pods(it, found);
}

/// A count of Pods is not certain if a test may single out some, unless even all of the job's Pods are too few.
fn weigh_unseen_pods(it: &Meeting, found: &mut Diagnostic) {
    let processes = &it.job.processes;
    let are_enough = it.member.peers.wanted_nodes().is_some_and(|(least, _)| least <= processes.pod_count());
    if processes.may_hide_pods && are_enough && found.severity == Severity::Error {
        advice::assume("the script's tests single out none of the Pods that muster did not evaluate", found);
    }
}

fn report_absent(it: &Meeting, count: &Word, absent: &PodFacts, findings: &mut Findings) {
    let tool = it.member.launch.tool;
    let does = if absent.is_idle() { "only idles" } else { "runs plain Python" };
    let others_join = it.world.members.iter().any(|member| member.pods.last == absent);
    let who = format!("{}`{}`", if others_join { "a Pod of " } else { "" }, absent.name);
    let message = format!("{tool} has {count} and {who} {does}, so it waits for the missing nodes until it times out");
    let help = "start it in every Pod, since it starts nothing in the others";
    let found = findings.report(&NNODES_DIFFERS_FROM_PODS, absent.container.command(), message, help);
    match absent.is_idle() {
        true => weigh_unseen_pods(it, it.weigh(count, found)),
        false => advice::assume("the script starts no launcher itself", found),
    }
}

/// The size counts Pods in some scripts and processes in others.
fn check_plain(it: &Meeting, count: &Word, size: u64, unread: u64, findings: &mut Findings) {
    let (role, nodes) = (it.member.pods.last, it.world.nodes());
    let gpus: u64 = it.world.members.iter().map(|it| it.pods.last.gpus * it.pods.count()).sum();
    let given = role.injected("WORLD_SIZE");
    let found = if given.is_some_and(|given| count.injected && given.str() == count.text) {
        let may_spawn = !role.is_one_process() || !it.member.launch.program().devices().is_unset();
        if size <= it.job.pod_count().into() || may_spawn {
            return;
        }
        let message = format!(
            "`{}` makes `WORLD_SIZE` {size}, and plain Python is one rank in each of {nodes} Pods, so they wait for the rest",
            it.job.facts().field_names.processes,
        );
        findings.report(&NO_RENDEZVOUS, role.injected("PET_NPROC_PER_NODE"), message, "start the script with torchrun")
    } else if (nodes..=nodes + unread).contains(&size)
        || size == gpus
        || gpus == 0 && size.is_multiple_of(nodes)
        || nodes < 2 && !role.spec.subdomain().exists()
    {
        return;
    } else {
        let outcome = if size > nodes { "they wait for the missing ranks" } else { "the extra ones fail" };
        let message = format!("the script has {count} and the job has {}, so {outcome}", words::count(nodes, "Pod"));
        let help =
            if given.is_some() { "use the operator's `WORLD_SIZE`".into() } else { format!("set it to {nodes}") };
        findings.report(&NNODES_DIFFERS_FROM_PODS, count, message, help)
    };
    weigh_unseen_pods(it, it.weigh(count, found));
}
