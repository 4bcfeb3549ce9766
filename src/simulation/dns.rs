//! Where a host name leads, from one of the job's Pods.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use super::pod::{PodFacts, PodId, identity};
use super::{RolePod, Simulation};
use crate::cluster::selector;
use crate::job::command::PodIdentity;
use crate::yaml::{Node, Text};

#[derive(Clone, Copy, PartialEq)]
pub enum Destination<'a> {
    /// Each Pod that dials it reaches itself.
    Itself,
    Pod(PodId),
    /// A Service with an IP address of its own, or a headless one that has several of the job's Pods or none.
    Service(&'a Node),
    Nowhere(Miss<'a>),
    Unknown,
}

/// Why an address leads to no Pod.
#[derive(Clone, Copy, PartialEq)]
pub enum Miss<'a> {
    HasPort,
    FixedIp,
    /// It names a batch Job, as opposed to one of its Pods.
    LacksIndex,
    /// It starts with the host name of a Pod, and the rest is not that Pod's domain.
    WrongDomain,
    /// The Service of the Pod's subdomain does not select it.
    NotSelected(&'a Node),
    /// muster was given no Service for the Pod's subdomain.
    NoService,
    /// muster was given nothing of that name, which only the cluster's own DNS could know.
    NoSuchName,
}

/// Names that differ only in their indices, such as `train-0-0` to `train-1-3`.
#[derive(Default)]
struct Series {
    /// The parts that they all start with, each with the `-` after it.
    prefix: Text,
    /// Each further part of the last name, and the indices that stand there in the others.
    parts: Vec<(Text, Option<RangeInclusive<u32>>)>,
}

impl Series {
    fn between(first: &str, last: &str) -> Self {
        let part = |(first, last): (&str, &str)| {
            let indices = first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first < last);
            (Text::from(last), indices.map(|(first, last)| first..=last))
        };
        let shared = first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count();
        let length = first.as_bytes()[..shared].iter().rposition(|&byte| byte == b'-').map_or(0, |dash| dash + 1);
        let parts = first[length..].split('-').zip(last[length..].split('-')).map(part).collect();
        Self { prefix: first[..length].into(), parts }
    }

    fn ordinal(&self, name: &str) -> Option<u32> {
        let mut parts = name.strip_prefix(self.prefix.as_str())?.split('-');
        let ordinal = self.parts.iter().try_fold(0_u32, |ordinal, (text, indices)| {
            let part = parts.next()?;
            let Some(indices) = indices else { return (text == part).then_some(ordinal) };
            let index = part.parse().ok().filter(|index| indices.contains(index))?;
            ordinal.checked_mul(indices.end() - indices.start() + 1)?.checked_add(index - indices.start())
        })?;
        parts.next().is_none().then_some(ordinal)
    }

    fn name(&self, mut ordinal: u32) -> String {
        let mut part = |(text, indices): &(Text, Option<RangeInclusive<u32>>)| {
            let Some(indices) = indices else { return text.to_string() };
            let count = (indices.end() - indices.start()).saturating_add(1);
            let index = indices.start() + ordinal % count;
            ordinal /= count;
            index.to_string()
        };
        let mut parts: Vec<_> = self.parts.iter().rev().map(&mut part).collect();
        parts.reverse();
        format!("{}{}", self.prefix, parts.join("-"))
    }
}

/// The names of one role's Pods.
pub(super) struct RoleNames {
    role: usize,
    last_ordinal: u32,
    ends: [PodIdentity; 2],
    hosts: Series,
    /// The Services that each Pod has to itself.
    services: Series,
    batch_jobs: Series,
}

#[derive(Clone, Copy)]
pub struct Dns<'a> {
    pub(super) simulation: &'a Simulation<'a>,
    pub(super) roles: &'a [RoleNames],
}

impl<'a> Dns<'a> {
    /// `pods` are those that have been evaluated.
    pub(super) fn names(simulation: &Simulation, pods: &[PodFacts]) -> Vec<RoleNames> {
        let names = |it: RolePod| {
            let last_ordinal = it.count().saturating_sub(1);
            let ends = [0, last_ordinal].map(|ordinal| {
                match pods.iter().find(|pod| pod.id() == PodId { role: it.position, ordinal }) {
                    Some(pod) => pod.identity.clone(),
                    None => identity(it, it.object_of(ordinal).unwrap_or(it.object), ordinal),
                }
            });
            let series = |kind: &str| {
                let all = simulation.lowered.ends.iter();
                let mut own = all.filter(|object| object.role == Some(it.position) && object.node.kind() == kind);
                let Some(first) = own.find(|object| kind == "Job" || object.replica.is_some()) else {
                    return Series::default();
                };
                Series::between(first.node.name(), own.next_back().unwrap_or(first).node.name())
            };
            let hosts = ends[0].hostname.as_ref().zip(ends[1].hostname.as_ref());
            let hosts = hosts.map(|(first, last)| Series::between(first, last)).unwrap_or_default();
            let (services, batch_jobs) = (series("Service"), series("Job"));
            RoleNames { role: it.position, last_ordinal, hosts, services, batch_jobs, ends }
        };
        simulation.role_pods().map(names).collect()
    }

    pub fn resolve(&self, host: &str, from: &PodFacts) -> Destination<'a> {
        let (host, is_on_node) = (&host.to_ascii_lowercase(), from.spec.host_network().is_true());
        let address = host.parse::<Ipv4Addr>().ok();
        if matches!(host.as_str(), "localhost" | "::1")
            || address.is_some_and(|it| it.is_loopback() || it.is_unspecified())
        {
            return Destination::Itself;
        }

        match host.bytes().filter(|&byte| byte == b':').count() {
            _ if !self.simulation.job.facts().is_expanded() || from.has_own_hosts() => return Destination::Unknown,
            0 if address.is_none() && !host.contains('$') => {}
            0 if address.is_some() && !is_on_node && !from.may_have_devices_besides(&[]) => {
                return Destination::Nowhere(Miss::FixedIp);
            }
            1 => return Destination::Nowhere(Miss::HasPort),
            _ => return Destination::Unknown,
        }
        if from.identity.hostname.as_deref() == Some(host) && !is_on_node {
            return Destination::Pod(from.id());
        }
        let searches = from.spec.dns_searches().items().iter();
        let completed = searches.map(|domain| self.look_up(&format!("{host}.{}", domain.str())));
        let mut found = completed.filter(|it| matches!(it, Destination::Pod(_) | Destination::Service(_)));
        found.next().unwrap_or_else(|| self.look_up(host))
    }

    fn look_up(&self, host: &str) -> Destination<'a> {
        let labels: Vec<_> = host.trim_end_matches('.').split('.').collect();
        let (name, namespace) = (labels[0], self.simulation.job.namespace.as_deref());
        let pod = self.find(|role| &role.hosts, name);
        let subdomain = pod.and_then(|(role, _)| role.ends[0].subdomain.as_deref());
        let is_here = |rest: &[&str]| match rest {
            [] => true,
            [own] | [own, "svc", ..] => namespace.is_none_or(|namespace| namespace == *own),
            _ => false,
        };
        if let Some((role, id)) = pod
            && subdomain.is_some()
            && labels.get(1).copied() == subdomain
        {
            return match self.service(labels[1]) {
                _ if !is_here(&labels[2..]) => Destination::Nowhere(Miss::WrongDomain),
                None => Destination::Nowhere(Miss::NoService),
                Some(service) if role.is_selected(id.ordinal, service) => Destination::Pod(id),
                Some(service) => Destination::Nowhere(Miss::NotSelected(service)),
            };
        }
        if is_here(&labels[1..]) {
            if let Some((_, id)) = self.find(|role| &role.services, name) {
                return Destination::Pod(id);
            }
            if let Some(service) = self.service(name) {
                let is_headless = service["spec"]["clusterIP"].str() == "None";
                return match self.selected(service) {
                    (1, Some(only)) if is_headless => Destination::Pod(only),
                    _ if service["spec"]["selector"].is_empty() => Destination::Unknown,
                    _ => Destination::Service(service),
                };
            }
        }
        let is_in_cluster = labels.len() == 1
            || labels.contains(&"svc")
            || labels.len() == 2 && (Some(labels[1]) == namespace || self.service(labels[1]).is_some());
        let is_in_subdomain = labels.get(1).is_some_and(|label| self.is_subdomain(label));
        Destination::Nowhere(match pod {
            Some(_) => Miss::WrongDomain,
            None if is_in_subdomain && self.find(|role| &role.batch_jobs, name).is_some() => Miss::LacksIndex,
            None if is_in_cluster || is_in_subdomain => Miss::NoSuchName,
            None => return Destination::Unknown,
        })
    }

    fn is_subdomain(&self, label: &str) -> bool {
        self.roles.iter().any(|role| role.ends[0].subdomain.as_deref() == Some(label))
    }

    fn find(&self, series: fn(&RoleNames) -> &Series, name: &str) -> Option<(&RoleNames, PodId)> {
        self.roles.iter().find_map(|role| Some((role, PodId { role: role.role, ordinal: series(role).ordinal(name)? })))
    }

    /// The Service of this name that the operator makes, else the repo's.
    pub fn service(&self, name: &str) -> Option<&'a Node> {
        let Simulation { job, inventory, .. } = self.simulation;
        let mut made = self.simulation.made("Service").map(|made| &made.node);
        made.find(|made| made.name() == name).or_else(|| inventory.service(job.namespace_or_default(), name))
    }

    /// How many of the job's Pods a Service selects, and the first of them.
    pub fn selected(&self, service: &Node) -> (u64, Option<PodId>) {
        let (mut count, mut first) = (0, None);
        for role in self.roles {
            let (low, high) = match role.ends.each_ref().map(|pod| selects(service, pod)) {
                [true, true] => (0, role.last_ordinal),
                [true, false] => (0, 0),
                [false, true] => (role.last_ordinal, role.last_ordinal),
                [false, false] => continue,
            };
            count += u64::from(high - low) + 1;
            first.get_or_insert(PodId { role: role.role, ordinal: low });
        }
        (count, first)
    }

    pub fn host_name(&self, pod: PodId) -> Option<String> {
        let role = self.roles.iter().find(|role| role.role == pod.role && !role.hosts.parts.is_empty())?;
        Some(role.hosts.name(pod.ordinal))
    }

    /// The name by which other Pods can look one up.
    pub fn address(&self, pod: PodId) -> Option<String> {
        let role = self.roles.iter().find(|role| role.role == pod.role)?;
        if role.services.parts.is_empty() {
            return Some(format!("{}.{}", self.host_name(pod)?, role.ends[0].subdomain.as_ref()?));
        }
        Some(role.services.name(pod.ordinal))
    }

    /// The address that is most like `host`, among those of each role's first Pod.
    pub fn nearest(&self, host: &str) -> Option<String> {
        let first_label = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
        let firsts = self.roles.iter().filter_map(|role| self.address(PodId { role: role.role, ordinal: 0 }));
        firsts.min_by_key(|name| strsim::osa_distance(&first_label(name), &first_label(host)))
    }
}

impl RoleNames {
    /// A Pod between the ends may have whatever index the Service asks for.
    fn is_selected(&self, ordinal: u32, service: &Node) -> bool {
        let [first, last] = &self.ends;
        let may_have = |(key, _): &(Text, Node)| first.labels.get(key) != last.labels.get(key);
        let selector = &service["spec"]["selector"];
        match ordinal {
            _ if selector.is_empty() => true,
            0 => selects(service, first),
            _ => selects(service, last) || ordinal < self.last_ordinal && selector.entries().iter().any(may_have),
        }
    }
}

fn selects(service: &Node, pod: &PodIdentity) -> bool {
    !service["spec"]["selector"].is_empty() && selector::includes(&pod.labels, &service["spec"]["selector"])
}
