//! A group of Pods that should join a rendezvous, and how to report what keeps it from the others.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::job::command::launch::{Isolation, Names, Tool};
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

pub struct Meeting<'m> {
    pub job: &'m JobFacts<'m>,
    pub world: &'m World<'m>,
    pub member: &'m Member<'m>,
}

/// Whether the operator tells the role's Pods where to meet.
pub fn is_wired(role: &PodFacts) -> bool {
    ["MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT"].iter().any(|name| role.injected(name).is_some())
}

impl Meeting<'_> {
    /// Makes a finding about `word` a warning if it rests on an assumption.
    pub fn weigh<'d>(&self, word: &Word, found: &'d mut Diagnostic) -> &'d mut Diagnostic {
        advice::downgrade_if_unsure(
            self.member.launch,
            [word].into_iter().chain(self.member.peers.nodes.word()),
            found,
        );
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

    /// LLaMA-Factory and torchtune start no torchrun for one GPU, and their one process then reads the operator's variables.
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
                let Names { nodes, node_rank, address, .. } = names;
                let pods = self.job.processes.pod_count();
                let count = if peers.nodes.is_unset() { format!("set `{nodes}` to {pods}, ") } else { String::new() };
                format!("{count}give each Pod its own `{node_rank}` from 0, and the first one's name as `{address}`")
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
