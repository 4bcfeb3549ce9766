//! One request at a time, with a time limit and with patience for a busy server.

use std::cell::RefCell;
use std::error::Error;
use std::time::Duration;

use http::{Method, Request, StatusCode, Uri, header};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::client::{AuthError, Body};
use kube::{Client, Config};
use tokio::runtime::{self, Runtime};

use super::connection::plugin;
use crate::base::diagnostic::Failure;
use crate::base::source::io_cause;
use crate::yaml::Node;

pub const JSON: &str = "application/json";

/// client-go gives up after as many tries.
const TRIES_WHEN_ASKED_TO_WAIT: u32 = 10;
const TRIES_AFTER_A_FAULT: u32 = 3;
const PAUSE_AFTER_A_FAULT: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Api {
    config: Config,
    /// The client, and when its credentials expire.
    session: RefCell<Option<(Client, Option<Timestamp>)>>,
    runtime: Runtime,
    /// `host:port` and any proxy, for messages.
    server: String,
    timeout: Duration,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    pub warnings: Vec<String>,
    retry_after: Option<Duration>,
}

impl Reply {
    /// Whether what was asked for is forbidden or absent.
    pub fn is_withheld(&self) -> bool {
        matches!(self.status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)
    }

    pub fn json(&self) -> Option<Node> {
        serde_json::from_slice(&self.body).ok()
    }

    /// What the server says of a failure. Proxies and the rate limiter answer in plain text.
    pub fn message(&self) -> String {
        match self.json() {
            Some(status) => status["message"].str().into(),
            None => crate::base::words::excerpt(String::from_utf8_lossy(&self.body).trim()),
        }
    }

    /// How long to wait before try number `tries + 1`, if there is to be one.
    fn pause(&self, tries: u32) -> Option<Duration> {
        let asked = match self.status {
            StatusCode::TOO_MANY_REQUESTS => self.retry_after.or(Some(Duration::from_secs(1))),
            status if status.is_server_error() => self.retry_after,
            _ => return None,
        };
        match asked {
            Some(pause) => (tries < TRIES_WHEN_ASKED_TO_WAIT && pause <= LONGEST_PAUSE).then_some(pause),
            None => pause_after_fault(tries),
        }
    }
}

fn pause_after_fault(tries: u32) -> Option<Duration> {
    (tries < TRIES_AFTER_A_FAULT).then(|| PAUSE_AFTER_A_FAULT * tries)
}

impl Api {
    pub fn new(mut config: Config, timeout: Duration) -> Result<Self, Failure> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(|error| {
            Failure::new(format!("cannot start the client: {}", io_cause(&error)), "raise the limit on open files")
        })?;
        let proxy = config.proxy_url.as_ref().map(|proxy| format!(" (through the proxy {})", address(proxy)));
        let server = format!("{}{}", address(&config.cluster_url), proxy.unwrap_or_default());
        // kube's own retries would go on for minutes.
        config.default_retry = false;
        Ok(Self { config, session: RefCell::default(), runtime, server, timeout })
    }

    /// Logs in the first time, and again once the credentials have expired.
    fn client(&self) -> Result<Client, Failure> {
        if let Some((client, expiry)) = &*self.session.borrow()
            && expiry.is_none_or(|expiry| Timestamp::now() < expiry)
        {
            return Ok(client.clone());
        }
        let mut config = self.config.clone();
        let expiry = plugin::resolve(&mut config.auth_info).map_err(|cause| no_credentials(&self.server, &cause))?;
        let client = self.runtime.block_on(async { Client::try_from(config) });
        let client =
            client.map_err(|error| old_certificate(&error).unwrap_or_else(|| unreachable(&self.server, &error)))?;
        self.session.replace(Some((client.clone(), expiry)));
        Ok(client)
    }

    pub fn get(&self, path: &str, accept: &str) -> Result<Reply, Failure> {
        self.request(Method::GET, path, &[("accept", accept)], &[])
    }

    /// The request may be sent several times, so it must change nothing.
    pub fn request(&self, method: Method, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Reply, Failure> {
        let mut tries = 0;
        loop {
            tries += 1;
            let client = self.client()?;
            let start = Request::builder().method(&method).uri(path);
            let request = headers.iter().fold(start, |request, &(name, value)| request.header(name, value));
            let limited = async { tokio::time::timeout(self.timeout, Self::send(&client, request, body)).await };
            let outcome = self.runtime.block_on(limited).map_err(|_| self.stalled(path))?;
            let pause = match &outcome {
                Ok(reply) => reply.pause(tries),
                Err(kube::Error::Auth(_)) => None,
                Err(_) => pause_after_fault(tries),
            };
            match pause {
                Some(pause) => std::thread::sleep(pause),
                None => return outcome.map_err(|error| unreachable(&self.server, &error)),
            }
        }
    }

    async fn send(client: &Client, request: http::request::Builder, body: &[u8]) -> Result<Reply, kube::Error> {
        let request = request.header(header::USER_AGENT, concat!("muster/", env!("CARGO_PKG_VERSION")));
        let request = request.body(Body::from(body.to_vec())).map_err(kube::Error::HttpError)?;
        let (head, body) = client.send(request).await?.into_parts();
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = body.collect().await?.to_bytes().into();
        // A warning is written as `299 - "text"`.
        let text = |value: &http::HeaderValue| serde_json::from_slice(value.as_bytes().strip_prefix(b"299 - ")?).ok();
        let warnings = head.headers.get_all(header::WARNING).iter().filter_map(text).collect();
        Ok(Reply { status: head.status, body, warnings, retry_after: seconds.map(Duration::from_secs) })
    }

    /// The failure for a request that the server refused. `action` follows "cannot".
    pub fn refusal(&self, action: &str, reply: &Reply) -> Failure {
        let help = match reply.status {
            StatusCode::UNAUTHORIZED => "log in again, or choose another --context",
            StatusCode::TOO_MANY_REQUESTS => "try again when the API server is less busy",
            _ => "see whether kubectl gets the same answer, and try again",
        };
        let said =
            Some(reply.message()).filter(|said| !said.is_empty() && Some(&**said) != reply.status.canonical_reason());
        let said = said.map(|said| format!(": {said}")).unwrap_or_default();
        Failure::new(format!("cannot {action}: {} answers {}{said}", self.server, reply.status), help)
    }

    pub fn nonsense(&self, subject: &str, cause: &str) -> Failure {
        Failure::new(
            format!("cannot read what {} gives for {subject}: {cause}", self.server),
            "check that the kubeconfig names an API server, and that no proxy answers in its place",
        )
    }

    fn stalled(&self, path: &str) -> Failure {
        let path = path.split('?').next().unwrap_or_default();
        Failure::new(
            format!("{} did not answer for {path} within {:?}", self.server, self.timeout),
            "check the network, or raise --request-timeout",
        )
    }
}

/// The host and port of a URL, without any user name and password.
fn address(url: &Uri) -> &str {
    url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

fn unreachable(server: &str, error: &kube::Error) -> Failure {
    let chain = || std::iter::successors(Some::<&(dyn Error + 'static)>(error), |&error| error.source());
    if let Some(error) = chain().find_map(|error| error.downcast_ref::<AuthError>()) {
        return no_credentials(server, &credentials_cause(error));
    }
    let root = chain().last().unwrap_or(error);
    let cause = root.downcast_ref().map_or_else(|| root.to_string(), io_cause);
    Failure::new(format!("cannot talk to {server}: {cause}"), "check the network, any proxy, and the --context")
}

/// rustls reads no certificate of X.509 version 1, and would blame the server.
fn old_certificate(error: &kube::Error) -> Option<Failure> {
    error.to_string().contains("UnsupportedCertVersion").then(|| {
        Failure::new(
            "the client certificate in the kubeconfig is X.509 version 1, and muster needs version 3",
            "sign it again with an extension, such as `extendedKeyUsage=clientAuth` in `openssl x509 -extfile`; or \
             save `kubectl get nodes,pods -A -o json`, and pass that as --snapshot",
        )
    })
}

fn no_credentials(server: &str, cause: &str) -> Failure {
    let help = "see whether `kubectl version` works with this context";
    Failure::new(format!("cannot get credentials for {server}: {cause}"), help)
}

/// kube's own words would show what the command of an `auth-provider` printed, which can hold a token.
fn credentials_cause(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { out, .. } => format!("the command of the auth provider failed ({})", out.status),
        _ => error.to_string(),
    }
}
