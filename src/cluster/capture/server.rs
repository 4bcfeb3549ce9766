//! Questions about single objects: the CRD of a kind, and what admission makes of a dry run. None changes the cluster.

use std::cell::RefCell;
use std::collections::HashMap;

use http::{Method, StatusCode};

use super::api::{Api, JSON, Reply};
use super::discovery::{self, Served};
use super::{Connection, escaped, without_bookkeeping};
use crate::base::diagnostic::Failure;
use crate::yaml::{Node, Text};

pub struct ApiServer {
    api: Api,
    /// What discovery has said, by `apiVersion` and kind.
    served: RefCell<HashMap<(Text, Text), Option<Served>>>,
}

pub enum DryRunAnswer {
    /// It comes with the server's warnings.
    Admitted(Vec<String>),
    Refused(String),
    /// The dry run did not get as far as a verdict, for this reason.
    Undecided(String),
}

impl ApiServer {
    pub fn connect(connection: &Connection) -> Result<Self, Failure> {
        Ok(Self { api: Api::new(connection.config()?, connection.timeout())?, served: RefCell::default() })
    }

    fn find(&self, object: &Node) -> Result<Option<Served>, Failure> {
        let key = (object["apiVersion"].str().into(), object.kind().into());
        if let Some(known) = self.served.borrow().get(&key) {
            return Ok(known.clone());
        }
        let found = discovery::find(&self.api, object)?;
        self.served.borrow_mut().insert(key, found.clone());
        Ok(found)
    }

    /// The CRD of an object's kind, if the cluster has one.
    pub fn definition(&self, object: &Node) -> Result<Option<Node>, Failure> {
        let Some(name) = self.find(object)?.map(|served| served.name()) else { return Ok(None) };
        let reply = self
            .api
            .get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", escaped(&name)), JSON)?;
        match reply.status {
            StatusCode::OK => {
                let crd = reply.json().filter(|crd| crd.name() == name);
                let mut crd = without_bookkeeping(&crd.ok_or_else(|| self.api.nonsense(&name, "it is not that CRD"))?);
                crd.remove("status");
                // Its certificate is renewed all the time, and muster converts nothing.
                crd["spec"].remove("conversion");
                Ok(Some(crd))
            }
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(self.api.refusal(&format!("get the CRD {name}"), &reply)),
        }
    }

    /// Applies the object as a sync would, so that it is an update if the object exists.
    pub fn try_applying(&self, object: &Node) -> Result<DryRunAnswer, Failure> {
        if object.name().is_empty() {
            return self.try_creating(object);
        }
        let rest = format!("/{}?dryRun=All&fieldManager=muster&force=true", escaped(object.name()));
        self.dry_run(Method::PATCH, &rest, "application/apply-patch+yaml", object)
    }

    pub fn try_creating(&self, object: &Node) -> Result<DryRunAnswer, Failure> {
        self.dry_run(Method::POST, "?dryRun=All&fieldManager=muster", JSON, object)
    }

    fn dry_run(&self, method: Method, rest: &str, content_type: &str, object: &Node) -> Result<DryRunAnswer, Failure> {
        let Some(served) = self.find(object)? else {
            return Ok(DryRunAnswer::Undecided(format!("the cluster serves no {} yet", object.kind())));
        };
        let path = served.path_in(Some(&escaped(object.namespace_or_default()))) + rest;
        let body = serde_json::to_vec(object).unwrap_or_default();
        let reply = self.api.request(method, &path, &[("accept", JSON), ("content-type", content_type)], &body)?;
        match reply.status {
            StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS => Err(self.api.refusal("send a dry run", &reply)),
            _ => Ok(DryRunAnswer::of(reply)),
        }
    }
}

impl DryRunAnswer {
    fn of(reply: Reply) -> Self {
        /// What a refusal says if it is about the user, the webhook, or an object that the same sync may bring.
        const BESIDE_THE_POINT: [&str; 6] = [
            "cannot create resource",
            "cannot patch resource",
            "does not support dry run",
            "error looking up service account",
            "no PriorityClass with name",
            "pod rejected: RuntimeClass",
        ];
        if reply.status.is_success() {
            return Self::Admitted(reply.warnings);
        }
        let message = reply.message();
        let is_denial = message.contains("denied the request") || message.contains("denied request");
        match reply.status {
            _ if is_denial => Self::Refused(message),
            // A taken name and a full quota are found only after all else has passed, and sizing judges the quota.
            StatusCode::CONFLICT => Self::Admitted(reply.warnings),
            _ if message.contains("exceeded quota") => Self::Admitted(reply.warnings),
            StatusCode::NOT_FOUND => Self::Undecided(message),
            status if status.is_server_error() || BESIDE_THE_POINT.iter().any(|words| message.contains(words)) => {
                Self::Undecided(message)
            }
            _ => Self::Refused(message),
        }
    }
}
