//! What the Pods of one run say about it.

use std::collections::HashMap;

use jiff::Timestamp;

use super::job_pod::{self, JobPod};
use super::{State, Timeline};
use crate::cluster::Phase;

/// The Pods of a job's newest revision, or all that its operator made.
pub struct JobRun<'a> {
    pub revision: Option<&'a str>,
    pub members: Vec<JobPod<'a>>,
    present: Vec<JobPod<'a>>,
}

impl<'a> JobRun<'a> {
    pub fn newest(members: &[JobPod<'a>]) -> Self {
        let newest = members.iter().max_by_key(|member| (!member.pod.terminating, member.pod.created));
        let revision = newest.and_then(JobPod::revision);
        let members: Vec<_> = members.iter().filter(|member| member.revision() == revision).copied().collect();
        let mut last_tries = HashMap::new();
        for member in &members {
            let created = last_tries.entry(member.replica()).or_default();
            *created = member.pod.created.max(*created);
        }
        let is_retried = |member: &JobPod<'a>| last_tries[&member.replica()] > member.pod.created;
        let is_past = |member: &JobPod<'a>| member.pod.terminating || member.is(Phase::Failed) && is_retried(member);
        let present = members.iter().filter(|member| !is_past(member)).copied().collect();
        Self { revision, members, present }
    }

    /// Leaves out the Pods on their way out, and the failed tries of those that have been started again.
    pub fn present(&self) -> impl Iterator<Item = &JobPod<'a>> + Clone {
        self.present.iter()
    }

    /// The leader, else worker 0. If the job `has_leader` and that Pod is gone, no worker takes its place.
    pub fn chief(&self, has_leader: bool) -> Option<JobPod<'a>> {
        let stands_in = |member: &JobPod| !has_leader && member.index == Some(0) && !member.is_helper();
        let eligible = self.members.iter().filter(|member| job_pod::leads(member.role) || stands_in(member));
        let role = eligible.clone().min_by_key(|member| member.rank())?.role;
        let tries = eligible.filter(|member| member.role == role);
        let newest = tries.clone().max_by_key(|member| member.pod.created)?;
        // The one that failed has the logs; its replacement has none yet.
        let failed = tries.filter(|member| member.is(Phase::Failed)).max_by_key(|member| member.pod.created);
        Some(*if newest.is(Phase::Pending) { failed.unwrap_or(newest) } else { newest })
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.members.iter().filter_map(|member| member.pod.started).min()
    }

    pub fn timeline(&self) -> Timeline {
        let state = self.state();
        let changes =
            |phase| self.present().filter(move |member| member.is(phase)).filter_map(|member| member.pod.changed);
        let ended = if state == State::Failed { changes(Phase::Failed).min() } else { changes(Phase::Succeeded).max() };
        Timeline { state, started: self.started(), ended }
    }

    fn state(&self) -> State {
        let any = |phase| self.present().any(|member| member.is(phase));
        let has_decider = self.present().any(JobPod::decides);
        let succeeded = if has_decider {
            self.present().any(|member| member.decides() && member.is(Phase::Succeeded))
        } else {
            any(Phase::Succeeded) && self.present().all(|member| member.is_helper() || member.is(Phase::Succeeded))
        };
        match self.present().next() {
            None if self.members.is_empty() => State::Pending,
            None => State::Terminating,
            _ if succeeded => State::Succeeded,
            _ if any(Phase::Failed) => State::Failed,
            _ if any(Phase::Pending) => State::Pending,
            _ if any(Phase::Running) => State::Running,
            _ => State::Unknown,
        }
    }
}
