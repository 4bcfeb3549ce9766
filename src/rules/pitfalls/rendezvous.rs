//! Whether the Pods that start their own processes form one world. Of the faults of a world only the first is reported,
//! since the others may follow from it.

use super::meeting::{check_address, check_agreement, check_rank, check_variables};
use super::{JobFacts, PodFacts, advice, node_count};
use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::job::command::launch::{Hosts, Isolation, Tool};
use crate::job::command::{Setting, Word};
use crate::simulation::{Member, World};

rules! {
    /// The nodes of a job have no way to meet.
    ///
    /// They need one address and port, and either a rank each or a rendezvous back end such as `c10d`. A PyTorchJob
    /// gets these from a `Master` role or an `elasticPolicy`, and with neither gets nothing. torchrun reads
    /// `PET_MASTER_ADDR` and `PET_NODE_RANK`, not `MASTER_ADDR` and `RANK`, and other launchers have their own flags.
    /// It is a warning where each Pod trains alone, or where it depends on the image or the script.
    pub(super) NO_RENDEZVOUS = "no-rendezvous", Pitfall, Error;
}

/// One member of a world, under judgement.
pub struct Meeting<'m> {
    pub job: &'m JobFacts<'m>,
    pub world: &'m World<'m>,
    pub member: &'m Member<'m>,
}

/// `is_explained` is whether the job's kind has found something that may be why its Pods are not told of each other.
pub fn check(job: &JobFacts, is_explained: bool, findings: &mut Findings) {
    let alone = job.worlds.iter().filter(|world| world.is_each_alone).flat_map(|world| &world.members);
    // Pods whose programs get arguments of their own are taken for a sweep.
    let arguments = |pod: &PodFacts| pod.program().map(|it| Vec::from_iter(it.0.iter().map(|word| word.text.clone())));
    let is_sweep = alone.clone().any(|member| arguments(member.pods.first) != arguments(member.pods.last));
    let are_several_alone = alone.map(|member| member.pods.count()).sum::<u64>() > 1 && !is_sweep;
    let check_alone = |it: &Meeting, findings: &mut Findings| {
        if !(are_several_alone && it.check_meant_to_be_alone(is_explained, findings)) {
            check_rank(it, findings);
        }
    };
    type Check<'a> = &'a dyn Fn(&Meeting, &mut Findings);
    for world in &job.worlds {
        let checks: &[Check] = match world.is_each_alone {
            true => &[&check_alone],
            false if world.may_be_several_runs() => &[&check_variables, &check_address],
            false => &[&node_count::check, &check_variables, &check_address, &check_rank, &check_agreement],
        };
        checks.iter().all(|check| {
            findings.passes(|findings| {
                for member in &world.members {
                    findings.within(member.pods.last, |findings| check(&Meeting { job, world, member }, findings));
                }
            })
        });
    }
    for role in job.active_roles.iter().filter(|role| job.pod_count() > 1 && is_wired(role)) {
        check_joins(role, findings);
    }
}

/// Reports Pods that the operator tells where to meet, and that start nothing which goes there.
fn check_joins(role: &PodFacts, findings: &mut Findings) {
    let help = "start the script with torchrun, which takes its rendezvous from the operator";
    if let Some((launch, run)) = role.launches.remote()
        && matches!(run.hosts, Hosts::Nowhere)
        && !super::launcher::may_have_default_hostfile(role, launch)
    {
        let message =
            format!("{} has no hostfile and starts ranks only in its own Pod, so each Pod trains alone", launch.tool);
        advice::allow_for(
            launch,
            findings.report(&NO_RENDEZVOUS, &launch.name, message, help).severity(Severity::Warning),
        );
    } else if let Some(work) = role.work()
        && role.is_one_process()
        && role.joins().is_none()
        && role.pods() > 1
        && !role.container.command().is_empty()
        && work.words.iter().all(|word| !word.injected && word.is_known())
        && ["RANK", "NODE_RANK", "MASTER_ADDR"].iter().all(|name| work.variables.get(name).is_unset())
    {
        let message =
            "the operator sets only torchrun's `PET_` variables and no `RANK`, so plain Python finds no rendezvous";
        advice::assume(
            "the script does not read them itself",
            findings.report(&NO_RENDEZVOUS, work.words.first(), message, help),
        );
    }
}

/// Whether the operator tells the role's Pods where to meet.
fn is_wired(role: &PodFacts) -> bool {
    ["MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT"].iter().any(|name| role.injected(name).is_some())
}

impl Meeting<'_> {
    /// Makes a finding about `word` a warning if it rests on an assumption.
    pub fn weigh<'d>(&self, word: &Word, found: &'d mut Diagnostic) -> &'d mut Diagnostic {
        advice::weigh(self.member.launch, [word].into_iter().chain(self.member.peers.nodes.word()), found);
        found
    }

    pub fn report<'f>(
        &self,
        at: Option<&Word>,
        message: String,
        help: String,
        findings: &'f mut Findings,
    ) -> &'f mut Diagnostic {
        let word = at.unwrap_or(&self.member.launch.name);
        let at = if word.written.string.is_written() { word } else { &self.member.launch.name };
        self.weigh(word, findings.report(&NO_RENDEZVOUS, at, message, help))
    }

    /// Reports a `problem` that keeps the nodes from meeting, with what follows from it.
    pub fn report_apart<'f>(
        &self,
        at: Option<&Word>,
        problem: &str,
        help: String,
        findings: &'f mut Findings,
    ) -> &'f mut Diagnostic {
        let Member { pods, peers, .. } = self.member;
        let is_own = self.member.dials_itself() || self.member.has_own_ids();
        let goes_on = is_own && matches!(peers.wanted_nodes(), Some((1, 2..)));
        let outcome =
            if goes_on { "each Pod trains alone" } else { "the nodes wait for each other until they time out" };
        let found = self.report(at, format!("{problem}, so {outcome}"), help, findings);
        if goes_on {
            found.severity(Severity::Warning);
        } else if matches!(peers.nodes, Setting::Unknown(_)) {
            advice::assume("the launcher waits for several nodes", found);
        } else if self.member.dials_itself() && pods.last.spec.host_network().is_true() && self.world.nodes() > 1 {
            advice::assume("the Pods land on different nodes", found);
        }
        found
    }

    /// Says whether it reported.
    fn check_meant_to_be_alone(&self, is_explained: bool, findings: &mut Findings) -> bool {
        let Member { pods, launch, peers, ranks, .. } = *self.member;
        let is_chosen = !peers.nodes.is_unset() || peers.isolation == Some(Isolation::Standalone);
        let is_told_of_peers = ranks.is_some_and(|(_, last)| last > 0) && !is_chosen
            || launch.variables.get("WORLD_SIZE").number().is_some_and(|(size, _)| size > 1);
        let subdomain = pods.last.spec.subdomain();
        let has_names = pods.count() > 1 && !is_explained && subdomain.exists() && !is_chosen;
        if self.member.is_plain() || self.may_run_plainly() || !(is_wired(pods.last) || is_told_of_peers || has_names) {
            return false;
        }
        let cause = match (peers.isolation, peers.nodes.word()) {
            (Some(isolation), _) => why_isolated(isolation).into(),
            (None, Some(nodes)) => format!("{} has {nodes}", launch.tool),
            (None, None) => {
                format!("{} has no `{}` and takes itself for the only node", launch.tool, peers.names.nodes)
            }
        };
        let message = format!("{cause}, so each Pod trains alone, with no rendezvous");
        self.report(peers.nodes.word(), message, self.how_to_wire(), findings).severity(Severity::Warning);
        true
    }

    /// These start no torchrun for one GPU, and their one process then reads the operator's variables.
    pub fn may_run_plainly(&self) -> bool {
        let Member { pods, launch, peers, .. } = self.member;
        matches!(launch.tool, Tool::LlamaFactory | Tool::Tune) && pods.last.gpus < 2 && peers.nodes.is_unset()
    }

    pub fn how_to_wire(&self) -> String {
        let Member { pods, launch, peers, .. } = self.member;
        let (role, names) = (pods.last, peers.names);
        let given = |names: [&'static str; 2]| names.into_iter().find(|name| role.injected(name).is_some());
        let wiring = [
            (names.nodes, given(["PET_NNODES", "WORLD_SIZE"])),
            (names.node_rank, given(["RANK", "PET_NODE_RANK"])),
            (names.address, given(["MASTER_ADDR", "PET_MASTER_ADDR"])),
            (names.port, given(["MASTER_PORT", "PET_MASTER_PORT"])),
        ];
        let pair = |(name, variable): (&str, Option<&str>)| {
            variable.filter(|it| *it != name && !name.is_empty()).map(|it| format!("{name}=$({it})"))
        };
        let reads_operators =
            matches!(launch.tool, Tool::Torchrun | Tool::Tune) && role.injected("PET_NNODES").is_some();
        match (peers.isolation, reads_operators, is_wired(role)) {
            (Some(Isolation::NoEndpoint), ..) => "pass the first Pod's name and a port as `--rdzv_endpoint`".into(),
            (Some(Isolation::NoTorchrun), ..) => "pass `--multi_gpu`".into(),
            (.., true) if self.member.is_plain() => {
                "use the `RANK`, `WORLD_SIZE` and `MASTER_ADDR` that the operator sets".into()
            }
            (_, true, true) => "remove torchrun's own rendezvous flags, and it takes the operator's".into(),
            (_, true, false) => "add a `Master` role or an `elasticPolicy`".into(),
            (_, false, true) => format!("pass `{}`", wiring.into_iter().filter_map(pair).collect::<Vec<_>>().join(" ")),
            (_, false, false) => {
                let count = if peers.nodes.is_unset() {
                    format!("set `{}` to {}, ", names.nodes, self.job.processes.pod_count())
                } else {
                    String::new()
                };
                format!(
                    "{count}give each Pod its own `{}` from 0, and the first one's name as `{}`",
                    names.node_rank, names.address
                )
            }
        }
    }
}

pub fn why_isolated(isolation: Isolation) -> &'static str {
    match isolation {
        Isolation::Standalone => "`--standalone` gives each Pod a rendezvous of its own",
        Isolation::NoEndpoint => "tune gives each Pod a rendezvous of its own unless it has `--rdzv_endpoint`",
        Isolation::NoTorchrun => {
            "accelerate starts one process with no rank unless it has several GPUs or `--multi_gpu`"
        }
    }
}
