//! Credentials from a kubeconfig's `exec` plugin. kube would run it three times, and so ask for three logins.

use std::io::{self, IsTerminal};
use std::process::{Command, Output, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde_json::json;

use crate::base::source::io_cause;
use crate::yaml::{self, Node};

/// Puts what the plugin gives in place of the plugin, and returns when that expires.
/// The error never holds the plugin's output, where a token may be.
pub fn resolve(user: &mut AuthInfo) -> Result<Option<Timestamp>, String> {
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let has_own = has_certificate || user.token.is_some() || user.username.is_some() || user.auth_provider.is_some();
    let Some(plugin) = user.exec.take() else { return Ok(None) };
    if has_own {
        return Ok(None);
    }
    let credential = credential(&run(&plugin)?)?;
    let field = |name: &str| credential["status"][name].as_str().filter(|text| !text.is_empty());
    user.token = field("token").map(Into::into);
    user.client_certificate_data = field("clientCertificateData").map(|pem| STANDARD.encode(pem));
    user.client_key_data = field("clientKeyData").map(|pem| STANDARD.encode(pem).into());
    if user.token.is_none() && user.client_certificate_data.is_none() {
        return Err("the credential plugin printed no ExecCredential with a token or a certificate".into());
    }
    Ok(field("expirationTimestamp").and_then(|time| time.parse().ok()))
}

fn run(plugin: &ExecConfig) -> Result<Output, String> {
    let may_ask = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let is_interactive = may_ask && io::stdin().is_terminal();
    if plugin.interactive_mode == Some(ExecInteractiveMode::Always) && !is_interactive {
        return Err("the credential plugin needs a terminal".into());
    }
    let mut spec = json!({ "interactive": is_interactive });
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = json!(cluster);
    }
    let request = json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec });

    let mut command = Command::new(plugin.command.as_ref().ok_or("the credential plugin has no `command`")?);
    command.args(plugin.args.iter().flatten());
    command.envs(plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))));
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    // With no terminal, a plugin may still print an address to log in at.
    command.stderr(if may_ask { Stdio::inherit() } else { Stdio::piped() });
    command.output().map_err(|error| {
        let hint = plugin.install_hint.as_ref().map(|hint| format!(" ({})", hint.trim())).unwrap_or_default();
        format!("the credential plugin does not start: {}{hint}", io_cause(&error))
    })
}

fn credential(output: &Output) -> Result<Node, String> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let last_words = said.trim().lines().last().map(|line| format!(": {line}")).unwrap_or_default();
        return Err(format!("the credential plugin failed ({}){last_words}", output.status));
    }
    let documents = yaml::parse_scratch(&String::from_utf8_lossy(&output.stdout)).unwrap_or_default();
    Ok(documents.into_iter().next().map(|document| document.root).unwrap_or_default())
}
