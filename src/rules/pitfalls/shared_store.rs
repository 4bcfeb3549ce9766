//! Runs that meet in one store: jobs in an etcd under one id, or the runs of a job in one of its Pods.

use std::collections::BTreeMap;

use super::{JobFacts, advice};
use crate::base::diagnostic::{Diagnostic, Findings, ObjectReference, rules};
use crate::base::source::{Located, Location};
use crate::base::words;
use crate::job::command::Setting;
use crate::simulation::{Destination, World};

rules! {
    /// Two runs share a rendezvous store, and one can break the other.
    ///
    /// In an etcd, torchrun tells jobs apart only by their id, which is `none` unless it is set. Their nodes join each
    /// other's rendezvous, or find it closed. A `c10d` store lives in the torchrun of the endpoint's Pod, so when that
    /// Pod's own run ends, any other run there fails. Give each run an id and a `c10d` endpoint of its own.
    pub SHARED_RENDEZVOUS = "shared-rendezvous", Pitfall, Warning;
}

/// Reports several runs of one job that meet in the c10d store of a Pod which belongs to one of them.
pub(super) fn check_runs(job: &JobFacts, findings: &mut Findings) {
    let store = |world: &World| {
        let peers = world.members.first()?.peers;
        if peers.assigns_ranks() && peers.isolation.is_none() {
            Some((world.host()?, peers.port_number()))
        } else {
            None
        }
    };
    for world in &job.worlds {
        let Some((host, port)) = store(world) else { continue };
        let Some(member) = world.members.iter().find(|member| member.has_pod(host)) else { continue };
        let sharing = job.worlds.iter().filter(|other| store(other) == Some((host, port))).count();
        // Pods that could not be matched up are taken for one world, wherever they dial.
        let members = world.members.iter().filter(|other| other.dials == Destination::Pod(host)).copied().collect();
        let has_several_ids = World { members, is_each_alone: false }.has_several_ids();
        if sharing > 1
            || world.may_be_several_runs() && has_several_ids
            || world.is_each_alone && member.pods.count() > 1
        {
            let name = job.processes.dns().host_name(host).map_or("one Pod".into(), |name| format!("`{name}`"));
            let message = format!(
                "runs with different ids meet in {name}, whose store closes when its own run ends, so any longer run fails"
            );
            let help = "give each run the name of its own first Pod as `--rdzv_endpoint`";
            let found = findings.report(&SHARED_RENDEZVOUS, member.peers.run_id.word(), message, help);
            if world.may_be_several_runs() {
                advice::assume("each id has as many Pods as the launcher waits for", found);
            }
        }
    }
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
