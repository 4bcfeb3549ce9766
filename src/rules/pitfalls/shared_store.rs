//! Jobs that meet in one etcd under one id.

use std::collections::BTreeMap;

use super::JobFacts;
use crate::base::diagnostic::{Diagnostic, ObjectReference, rules};
use crate::base::source::{Located, Location};
use crate::base::words;
use crate::job::command::Setting;

rules! {
    /// Two jobs have the same rendezvous id in the same etcd.
    ///
    /// torchrun tells jobs apart only by that id, which is `none` unless it is set. Their nodes join each other's
    /// rendezvous, or find it closed. Give each job an id of its own, or use `c10d`, whose store is the job's own.
    SHARED_RENDEZVOUS = "shared-rendezvous", Pitfall, Warning;
}

/// Where a job's nodes meet, if other jobs can meet there too.
pub struct StoreUser {
    endpoint: String,
    run_id: String,
    job: ObjectReference,
    location: Location,
}

impl StoreUser {
    pub(super) fn of(job: &JobFacts) -> Option<Box<Self>> {
        let mut all = job.active_roles.iter().filter_map(|role| role.launches.peers());
        let (_, peers) = all.find(|(_, peers)| peers.meets_in_etcd() && !job.ignores(&SHARED_RENDEZVOUS))?;
        let address = peers.address.known()?;
        let run_id = match &peers.run_id {
            Setting::Unset => "none".into(),
            id => id.known()?.text.clone(),
        };
        // A bare name is that of a Service in the job's own namespace.
        let scope = if address.text.contains('.') { "" } else { job.namespace_or_default() };
        let span = peers.run_id.word().span().or(peers.backend.word().span());
        Some(Box::new(Self {
            endpoint: format!("{scope}/{}", address.text),
            run_id,
            job: ObjectReference { namespace: job.namespace_or_default().into(), ..job.root().reference() },
            location: Location::of(span).unwrap_or_else(|| job.document.headline()),
        }))
    }
}

/// Reports each job that meets where an earlier one does.
pub fn check<'m>(meetings: impl Iterator<Item = &'m StoreUser>) -> Vec<Diagnostic> {
    let mut meetings: Vec<_> = meetings.collect();
    meetings.sort_by_key(|meeting| &meeting.job);
    let mut first_jobs = BTreeMap::new();
    let clash = |meeting: &'m StoreUser| {
        let first: &StoreUser = first_jobs.entry((&meeting.endpoint, &meeting.run_id)).or_insert(meeting);
        let message = format!(
            "{} has the same run id `{}` in the same etcd, so the two jobs join each other's rendezvous",
            first.job,
            words::excerpt(&meeting.run_id)
        );
        let help = "give each job its own `rdzvId` or `--rdzv_id`";
        (first.job != meeting.job).then(|| Diagnostic {
            object: Some(meeting.job.clone().into()),
            related: vec![(first.location.clone(), "the other job".into())],
            ..Diagnostic::new(&SHARED_RENDEZVOUS, meeting.location.clone(), message, help)
        })
    };
    meetings.into_iter().filter_map(clash).collect()
}
