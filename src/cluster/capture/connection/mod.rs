//! Which cluster to read, and as whom.

mod kubeconfig;
pub(super) mod plugin;
mod proxy;

use std::path::PathBuf;
use std::time::Duration;

use kube::Config;

use crate::base::diagnostic::Failure;

// How to reach a cluster. A doc comment here would open the help of each command that has these flags.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// How long to wait for each answer of the API server [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    request_timeout: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().filter(|duration| duration.is_positive());
    parsed.map(|duration| duration.unsigned_abs()).ok_or("write a time such as 30s or 2m")
}

impl Connection {
    pub(super) fn timeout(&self) -> Duration {
        self.request_timeout.unwrap_or(Duration::from_secs(60))
    }

    /// Only with no kubeconfig at all does the Pod's service account count: a broken one must not lead elsewhere.
    pub(super) fn config(&self) -> Result<Config, Failure> {
        let names_none = self.context.is_none()
            && self.kubeconfig.is_none()
            && std::env::var_os("KUBECONFIG").is_none_or(|list| list.is_empty());
        match kubeconfig::read(self.kubeconfig.as_deref()) {
            Ok(kubeconfig) => kubeconfig::config(&kubeconfig, self.context.as_deref()),
            Err(error) if names_none && kubeconfig::is_missing(&error) => Config::incluster().map_err(|_| {
                Failure::new(
                    "there is no kubeconfig, and muster is not in a Pod with a service account",
                    "pass --kubeconfig FILE, or set KUBECONFIG",
                )
            }),
            Err(error) => Err(kubeconfig::unusable(&error)),
        }
    }
}
