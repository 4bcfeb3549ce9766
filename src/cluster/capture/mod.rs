//! Reading a live cluster. Nothing outside this folder knows kube or tokio.

mod api;
mod connection;
mod discovery;
mod params;
mod server;

use std::collections::BTreeSet;

use http::StatusCode;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use api::{Api, Reply};
pub use connection::Connection;
use discovery::Served;
pub use server::{ApiServer, DryRunAnswer};

use super::captured::DASHBOARD;
use super::read::SnapshotCollector;
use super::{Captured, Resource, Snapshot};
use crate::base::diagnostic::Failure;
use crate::yaml::{Node, text};

/// Asks for a list without the contents of its objects.
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: usize = 500;
/// How often a list is started before muster gives up on a server that expires it.
const LIST_ATTEMPTS: usize = 4;

/// Told what is being listed, and how many have arrived.
pub type OnProgress<'a> = &'a dyn Fn(&str, usize);

pub fn capture(connection: &Connection, progress: OnProgress) -> Result<Snapshot, Failure> {
    let config = connection.config()?;
    let mut snapshot = Snapshot {
        taken: Timestamp::from_second(Timestamp::now().as_second()).ok(),
        context_namespace: Some(config.default_namespace.as_str().into()),
        ..Snapshot::default()
    };
    progress("API groups", 0);
    let api = Api::new(config, connection.timeout())?;
    snapshot.version = discovery::version(&api)?;
    let custom = discovery::custom_kinds(&api)?;
    snapshot.served_kinds = custom.as_ref().map(|kinds| {
        let jobs = kinds.iter().filter(|served| matches!(served.captured(), Captured::Job(_)));
        let names = jobs.map(|served| text!("{}/{}/{}", served.group, served.version, served.kind));
        names.collect::<BTreeSet<_>>().into_iter().collect()
    });

    // Each kind is listed once, in the version that the server prefers.
    let mut listed = BTreeSet::new();
    for served in discovery::built_in().chain(custom.into_iter().flatten()) {
        if !listed.insert(served.name()) {
            continue;
        }
        match (list(&api, &served, progress)?, served.captured()) {
            (Ok(part), _) => snapshot.absorb(part, Resource::named(&served.group, &served.kind)),
            (Err(reply), Captured::Node | Captured::Pod) => return Err(essential(&api, &served, &reply)),
            (Err(reply), _) if reply.status == StatusCode::FORBIDDEN => snapshot.forbidden.push(served.name()),
            (Err(_), _) => {}
        }
    }
    params::capture(&api, &mut snapshot)?;
    snapshot.forbidden.sort();
    snapshot.forbidden.dedup();
    snapshot.note_empty_kinds();
    snapshot.put_in_order();
    Ok(snapshot)
}

/// Every object of a kind, or the reply which says that it is forbidden or absent.
fn list(api: &Api, served: &Served, progress: OnProgress) -> Result<Result<Snapshot, Reply>, Failure> {
    let name = served.name();
    let mut first_page = format!("{}?limit={PAGE_SIZE}", served.path());
    if matches!(served.captured(), Captured::Endpoints) {
        first_page += &format!("&fieldSelector={}", escaped(&format!("metadata.name={DASHBOARD}")));
    }
    let named_only = Resource::named(&served.group, &served.kind).filter(|resource| resource.is_named_only());
    'attempt: for _ in 0..LIST_ATTEMPTS {
        let (mut collector, mut page) = (SnapshotCollector::default(), first_page.clone());
        collector.named_only = named_only;
        loop {
            progress(&name, collector.snapshot.size());
            let reply = api.get(&page, if named_only.is_some() { METADATA } else { api::JSON })?;
            match reply.status {
                StatusCode::OK => {}
                // The pages so far show a moment that the server has forgotten.
                StatusCode::GONE => continue 'attempt,
                _ if reply.is_withheld() => return Ok(Err(reply)),
                _ => return Err(api.refusal(&format!("list {name}"), &reply)),
            }
            collector.read(&mut &reply.body[..]).map_err(|fault| api.nonsense(&name, &fault.cause))?;
            let (kind, metadata) = std::mem::take(&mut collector.last_list);
            if !kind.ends_with("List") {
                return Err(api.nonsense(&name, "it is not a list"));
            }
            let Some(token) = metadata["continue"].non_empty() else { return Ok(Ok(collector.snapshot)) };
            let next = format!("{first_page}&continue={}", escaped(token.str()));
            if std::mem::replace(&mut page, next) == page {
                return Err(api.nonsense(&name, "it gives the same page again"));
            }
        }
    }
    Err(Failure::new(
        format!("the list of {name} expired {LIST_ATTEMPTS} times before its last page"),
        "try again when the API server is less busy, or from closer to it",
    ))
}

fn essential(api: &Api, served: &Served, reply: &Reply) -> Failure {
    let name = served.name();
    if reply.status != StatusCode::FORBIDDEN {
        return api.refusal(&format!("list {name}"), reply);
    }
    Failure::new(
        format!("the permission to `list` `{name}` across the cluster is missing: {}", reply.message()),
        "bind the user to the ClusterRole in deploy/snapshot/rbac.yaml, or choose another --context",
    )
}

/// The object without what the server and kubectl note in its metadata, which changes with every edit.
fn without_bookkeeping(object: &Node) -> Node {
    let mut object = object.clone();
    let metadata = &mut object["metadata"];
    metadata["annotations"].remove("kubectl.kubernetes.io/last-applied-configuration");
    let is_kept = |key: &str| matches!(key, "name" | "namespace" | "labels" | "annotations");
    metadata.entry_list().retain(|(key, value)| is_kept(key) && !value.is_empty());
    object
}

/// A value for a query string.
fn escaped(value: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(value, RESERVED).to_string()
}

impl Snapshot {
    fn size(&self) -> usize {
        self.nodes.len() + self.pods.len() + self.jobs.len() + self.objects.values().map(Vec::len).sum::<usize>()
    }

    /// Adds the whole list of one kind.
    fn absorb(&mut self, mut part: Self, resource: Option<Resource>) {
        self.nodes.append(&mut part.nodes);
        self.pods.append(&mut part.pods);
        self.jobs.append(&mut part.jobs);
        self.dashboards.append(&mut part.dashboards);
        self.objects.extend(resource.map(|resource| (resource, part.objects.remove(&resource).unwrap_or_default())));
    }
}
