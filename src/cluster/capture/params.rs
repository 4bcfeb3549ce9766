//! The params that the bindings of admission policies name.

use http::StatusCode;

use super::api::{Api, JSON};
use super::{discovery, escaped, without_bookkeeping};
use crate::base::diagnostic::Failure;
use crate::cluster::policy::{CAPTURED_PARAMS, names};
use crate::cluster::{Resource, Snapshot};
use crate::k8s::names::Syntax::DnsLabel;
use crate::yaml::{Node, map};

/// Puts each binding's params into its `status`. A binding that gets none there has params that are unknown.
pub fn capture(api: &Api, snapshot: &mut Snapshot) -> Result<(), Failure> {
    let policies = snapshot.objects.get(&Resource::ADMISSION_POLICY).cloned().unwrap_or_default();
    for binding in snapshot.objects.get_mut(&Resource::ADMISSION_POLICY_BINDING).into_iter().flatten() {
        let Some(spec) = binding.get("spec") else { continue };
        let policy = policies.iter().find(|policy| policy.name() == spec["policyName"].str());
        let (Some(kind), Some(reference)) = (policy.and_then(|own| own["spec"].get("paramKind")), spec.get("paramRef"))
        else {
            continue;
        };
        // A snapshot is kept in Git.
        if kind.kind() == "Secret" {
            continue;
        }
        let Some(served) = discovery::find(api, kind)? else { continue };
        let namespace = reference["namespace"].as_str().filter(|name| DnsLabel.accepts(name));
        let reply = api.get(&format!("{}?{}", served.path_in(namespace), query(reference)), JSON)?;
        match reply.status {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => snapshot.forbidden.push(served.name()),
            StatusCode::NOT_FOUND => {}
            _ => return Err(api.refusal(&format!("list {}", served.name()), &reply)),
        }
        let Some(list) = reply.json().filter(|list| list["items"].is_list()) else { continue };
        let whole = |item: &Node| {
            let mut object = kind.clone();
            object.merge(&without_bookkeeping(item));
            object
        };
        let params = Node::from_items(list["items"].items().iter().filter(|item| names(reference, item)).map(whole));
        binding.set("status", map! { "paramKind" => kind, "paramRef" => reference, CAPTURED_PARAMS => params });
    }
    Ok(())
}

/// It narrows the list at the server, so that little else is sent.
fn query(reference: &Node) -> String {
    if let Some(name) = reference["name"].non_empty() {
        return format!("fieldSelector={}", escaped(&format!("metadata.name={}", name.str())));
    }
    let labels =
        reference["selector"]["matchLabels"].entries().iter().map(|(key, value)| format!("{key}={}", value.str()));
    format!("labelSelector={}", escaped(&labels.collect::<Vec<_>>().join(",")))
}
