//! Whether a job fits, and the findings and the reason that say so.

use std::collections::BTreeSet;

use super::Fit;
use super::limit::{Excess, Limit};
use super::outcome::evicts;
use super::preflight::{UncertainAbout, Uncertainty};
use super::search::Fitted;
use super::victims::Victim;
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::job::{AutoSize, Job, KUEUE_PRIORITY_LABEL};

rules! {
    /// A job could not start even on the empty cluster, with every node healthy.
    ///
    /// No node suits one of its Pods, the nodes are too few, or a quota is smaller than the gang. Its Pods would
    /// wait for good, and with no gang scheduler the others hold their GPUs meanwhile. If an autoscaler adds nodes,
    /// declare them as `[[pools]]` in `muster.toml`. For a job that is locked or running, this is a warning.
    NEVER_FITS = "never-fits", Cluster, Error;

    /// A job does not fit the cluster now, so it will wait.
    ///
    /// Other Pods, or jobs of the repo that come before it, hold the nodes or the quota that it needs. An automatic
    /// job gets its smallest size. `muster plan` shows what is in the way.
    CLUSTER_BUSY = "cluster-busy", Cluster, Warning;

    /// Starting a job evicts others that run now.
    ///
    /// Kueue or the scheduler takes their quota or their nodes for it, by priority or because they have borrowed.
    /// They lose all work since their last checkpoint. Lower the job's priority, or ask for less, to let it wait.
    EVICTS_JOBS = "evicts-jobs", Cluster, Warning;

    /// A ResourceQuota cannot hold a job's new Pods beside those that they replace.
    ///
    /// An edit makes a whole new gang, and the old one is pruned after that. Argo CD gets there on a retry, but Flux
    /// fails to apply and never prunes. Delete the old Pods when you merge, or raise the quota.
    QUOTA_BLOCKS_REPLACEMENT = "quota-blocks-replacement", Cluster, Warning;

    /// An automatic job has resource claims that muster cannot put to the cluster's devices.
    ///
    /// The snapshot lacks the classes, slices or templates, or a claim uses a feature that muster does not model.
    /// The job gets its smallest size. Take a new snapshot, or write the count that you want.
    UNSIZABLE_CLAIMS = "unsizable-claims", Cluster, Warning;

    /// An automatic job was sized, but something that muster cannot see or does not model has a say too.
    ///
    /// The size follows from all else, and may be wrong. The message names the cause. If the snapshot lacks a kind
    /// of object, take it again. Otherwise write the count that you want, or check the size and lock it.
    UNCERTAIN_SIZE = "uncertain-size", Cluster, Warning;
}

pub enum Decision {
    Finished,
    /// Every Pod that it needs has a node already.
    Running,
    Fits,
    /// The gang minimum fits, and this many Pods in all.
    Starts {
        pods: u32,
        limit: Limit,
    },
    /// `pool` could add nodes that suit it.
    Busy {
        limit: Limit,
        pool: Option<String>,
    },
    /// `pods` is the number that had to fit.
    Never {
        pods: u32,
        limit: Limit,
    },
}

/// A decision, with the facts that its messages name.
pub struct Judgement<'a> {
    /// The job, with its counts resolved.
    pub job: &'a Job,
    pub decision: &'a Decision,
    /// The Pods that have a node already, or have finished.
    pub settled: u32,
    /// The nodes of all its Pods.
    pub nodes: usize,
    /// The Kueue flavors that it gets.
    pub flavors: BTreeSet<&'a str>,
    pub evicts: &'a [Victim],
    /// The jobs that waited already, and start before it.
    pub ahead: &'a [String],
}

/// Why a fresh fit gave its size.
pub fn of_size(auto: &AutoSize, Fitted { size, next, .. }: &Fitted) -> String {
    let Some((next, limit)) = next else { return format!("{size} of {size}: the most that it may have") };
    let step = if *next > size + 1 { format!(" (the next step is {next})") } else { String::new() };
    format!("{size} of {}{step}: {}", auto.largest(), limit.summary())
}

impl Judgement<'_> {
    pub fn fit(&self) -> Fit {
        match self.decision {
            Decision::Busy { .. } => Fit::Busy,
            Decision::Never { .. } => Fit::Never,
            _ => Fit::Fits,
        }
    }

    pub fn reason(&self) -> String {
        let evicted = words::count(self.evicts.len(), "job");
        let aside = match (self.fit(), self.evicts, self.ahead) {
            (Fit::Fits, [_, ..], _) => format!("after it evicts {evicted}, "),
            (_, [_, ..], _) => format!("it evicts {evicted} and still cannot start whole; before that, "),
            (Fit::Busy, _, [_, ..]) => {
                format!("the room that comes free goes to {}, ahead of it in line; ", few(self.ahead))
            }
            _ => String::new(),
        };
        aside + &self.room()
    }

    fn room(&self) -> String {
        let (all, nodes) = (self.job.pod_count(), words::count(self.nodes, "node"));
        match self.decision {
            Decision::Finished => "it has finished, and reserves nothing".into(),
            Decision::Running => format!("it runs on {nodes}"),
            Decision::Fits if self.flavors.is_empty() => format!("there is room on {nodes}"),
            Decision::Fits => {
                let flavors = words::series(self.flavors.iter().map(|name| format!("`{name}`")), "and");
                format!("there is room on {nodes}, in flavor {flavors}")
            }
            Decision::Starts { pods, limit } => {
                format!("room for {pods} of {all} Pods, enough for the gang to start: {}", limit.summary())
            }
            Decision::Busy { limit, pool } => {
                let growth = pool.as_ref().map(|pool| format!("; pool `{pool}` can add nodes")).unwrap_or_default();
                self.shortage(limit, all, self.settled) + &growth
            }
            Decision::Never { pods, limit } => self.shortage(limit, *pods, 0),
        }
    }

    fn shortage(&self, limit: &Limit, pods: u32, settled: u32) -> String {
        match limit {
            Limit::Blocked(_) => limit.summary(),
            Limit::Budget(excess) if excess.is_min_resources => {
                format!("{}, and the `minResources` of its PodGroup ask for {}", limit.summary(), excess.needed)
            }
            Limit::Budget(excess) => {
                format!(
                    "{}, and the job needs {}{}",
                    limit.summary(),
                    excess.needed,
                    if settled > 0 { " more" } else { "" }
                )
            }
            Limit::Nodes(shortfall) if shortfall.is_homeless && settled == 0 => {
                format!("no node takes a Pod of `{}`: {}", self.job.roles[shortfall.role].name, shortfall.summary)
            }
            Limit::Nodes(shortfall) => {
                format!("room for {} of {pods} Pods: {}", shortfall.placed + settled, shortfall.summary)
            }
        }
    }

    /// The written lower bound, if the job is down to it.
    fn minimum_span(&self) -> Span {
        let auto = self.job.auto_size.as_ref().filter(|auto| self.job.roles[auto.role].replicas == auto.smallest());
        auto.map(|_| &self.job.root().annotations()["muster/min-replicas"]).span()
    }

    pub fn report_evictions(&self, may_spare: bool, findings: &mut Findings) {
        if self.evicts.is_empty() {
            return;
        }
        let names: Vec<_> =
            self.evicts.iter().map(|victim| format!("{victim} ({})", words::count(victim.gpus, "GPU"))).collect();
        let tie = if self.evicts.iter().any(|victim| victim.is_tie) { ", or others that tie with them" } else { "" };
        let classes = self.job.roles.iter().map(|role| &role.template["spec"]["priorityClassName"]);
        let class = classes
            .fold(self.job.queued_object().labels()[KUEUE_PRIORITY_LABEL].span(), |span, class| span.or(class.span()));
        findings.report(
            &EVICTS_JOBS,
            class.or(self.job.document.headline().span),
            format!("starting the job {} {}{tie}", evicts(may_spare), few(&names)),
            "tell their owners, or lower the job's priority or size so that it waits",
        );
    }

    /// A job that `is_committed` is locked or running, and must not hold up the others.
    pub fn report(&self, is_committed: bool, findings: &mut Findings) {
        let (Decision::Busy { limit, .. } | Decision::Never { limit, .. }) = self.decision else { return };
        let Some(role) = self.job.roles.get(limit.role()) else { return };
        let remedy = match limit {
            Limit::Blocked(blocker) if blocker.remedy.is_none() => return,
            Limit::Blocked(blocker) => blocker.remedy.as_deref(),
            Limit::Nodes(_) | Limit::Budget(_) => None,
        };
        let is_homeless = matches!(limit, Limit::Nodes(shortfall) if shortfall.is_homeless);
        let at = if is_homeless { role.span } else { self.minimum_span().or(self.job.count_span(role)) };
        if self.fit() == Fit::Busy {
            let message = format!("the job does not fit right now; {}", self.reason());
            findings.report(
                &CLUSTER_BUSY,
                at,
                message,
                remedy.unwrap_or("let it wait, or ask for fewer or smaller Pods"),
            );
            return;
        }
        let help = match limit {
            Limit::Blocked(_) => remedy.unwrap_or_default().into(),
            Limit::Budget(excess) if excess.is_min_resources => {
                "lower `minResources`, or list the smallest tasks first: it counts the first `minAvailable` Pods".into()
            }
            Limit::Budget(_) => "ask for less, or have the limit raised".into(),
            Limit::Nodes(shortfall) => {
                let remedy = match &shortfall.remedy {
                    Some(remedy) if is_homeless => remedy,
                    _ => "ask for fewer or smaller Pods",
                };
                format!("{remedy}; if an autoscaler adds nodes, declare them as `[[pools]]` in muster.toml")
            }
        };
        let message = format!("the job would never fit, even on the empty cluster; {}", self.reason());
        findings.report(&NEVER_FITS, at, message, help).severity(if is_committed {
            Severity::Warning
        } else {
            Severity::Error
        });
    }
}

/// The first names, and how many more there are.
pub fn few(names: &[String]) -> String {
    const MOST_NAMED: usize = 3;
    let mut names = names.to_vec();
    names.dedup();
    words::some_of(names, MOST_NAMED)
}

pub fn report_blocked_replacement(job: &Job, excess: &Excess, findings: &mut Findings) {
    let Excess { title, key, needed, left, .. } = excess;
    let message = format!(
        "{title} has {left} `{key}` left beside the job's old Pods and the new ones need {needed}, so a Flux sync never finishes"
    );
    let help = "delete the old Pods when you merge, or raise the quota; Argo CD gets through on a retry";
    findings.report(&QUOTA_BLOCKS_REPLACEMENT, job.count_span(&job.roles[excess.role]), message, help);
}

pub fn report_doubt(auto: &AutoSize, size: u32, doubt: &Uncertainty, findings: &mut Findings) {
    let (rule, outcome) = match doubt.about {
        UncertainAbout::Size => (&UNSIZABLE_CLAIMS, format!("the job gets its smallest size, {size}")),
        _ => (&UNCERTAIN_SIZE, format!("the job's size of {size} may be wrong")),
    };
    let help = "take the snapshot again if it lacks something, or else write a fixed count";
    findings.report(rule, auto.span, format!("{outcome}, since {}", doubt.reason), help);
}
