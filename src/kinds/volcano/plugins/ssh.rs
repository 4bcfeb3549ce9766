//! ssh: one key pair and a client config in every container.

use super::flags::FlagType;
use super::misread::PLUGIN_FLAG_DROPPED;
use super::{Flags, FromFlags, KnownFlags, VolcanoPlugin, commands, mount_everywhere};
use crate::base::diagnostic::Findings;
use crate::job::{Expansion, Job, OperatorOnlyFeature, Role, SshSecret};
use crate::kinds::replicas::Replica;
use crate::kinds::volcano::pods;
use crate::yaml::{At, Node, Text, list, map, text};

pub const DEFAULT_PORT: i64 = 22;
const ROOT_FOLDER: &str = "/root/.ssh";
const PRIVATE_KEYS: &[&str] = &["id_rsa"];
const PUBLIC_KEYS: &[&str] = &["id_rsa.pub", "authorized_keys"];
const CONFIG: &str = "config";

pub struct Ssh {
    folder: At<Text>,
    written_port: At<i64>,
    /// Whether the arguments hold a private key. The key itself is not kept.
    has_own_key: At<bool>,
}

impl FromFlags for Ssh {
    const NAME: &str = "ssh";
    const FLAGS: KnownFlags = &[
        ("ssh-key-file-path", FlagType::Text),
        ("ssh-private-key", FlagType::Text),
        ("ssh-public-key", FlagType::Text),
        ("ssh-port", FlagType::Number),
    ];
    const IMPLIED_BY: &[&str] = &["mpi"];

    fn from_flags(flags: &Flags) -> Self {
        let key = flags.text("ssh-private-key", "");
        Self {
            folder: flags.text("ssh-key-file-path", ROOT_FOLDER),
            written_port: flags.number("ssh-port", DEFAULT_PORT),
            // The plugin's line is pointed at, since reports quote the line.
            has_own_key: At { value: !key.is_empty(), span: flags.span.unwrap_or(key.span) },
        }
    }
}

impl VolcanoPlugin for Ssh {
    fn assign_duties(&self, roles: &mut [Role]) {
        for role in roles {
            let arguments = commands::final_sshd_arguments(role).unwrap_or_default();
            role.never_exits |= arguments.iter().any(|word| word.starts_with('-') && word.contains('D'));
        }
    }

    fn apply(&self, job: &Job, replicas: &mut [Replica], out: &mut Expansion) {
        let name = job.named(secret_name(job));
        let mode = if self.folder.value == ROOT_FOLDER { 0o600 } else { 0o644 };
        let item = |key: &&str| map! { "key" => *key, "path" => text!(".ssh/{key}") };
        let mut items = Node::from_items(PRIVATE_KEYS.iter().chain(PUBLIC_KEYS).map(item));
        let volume = if out.is_delivered() {
            // The config lists every host, so it changes with the job, and a sealed Secret must not.
            let mut config = job.object("v1", "ConfigMap", text!("{}-ssh-config", job.name));
            config.set("data", Self::config(job, self.port()));
            let sources = list![
                map! { "secret" => map! { "name" => &name, "items" => items } },
                map! { "configMap" => map! { "name" => config.name(), "items" => list![item(&CONFIG)] } },
            ];
            out.add(config);
            map! { "name" => &name, "projected" => map! { "sources" => sources, "defaultMode" => mode } }
        } else {
            items.push(item(&CONFIG));
            map! { "name" => &name, "secret" => map! { "secretName" => &name, "items" => items, "defaultMode" => mode } }
        };
        mount_everywhere(replicas, &volume, &map! { "name" => name, "mountPath" => &self.folder, "subPath" => ".ssh" });
    }

    fn admit(&self, _: &[Role], findings: &mut Findings) {
        if self.port() != self.written_port.value {
            let message = format!("the ssh plugin cannot use this `--ssh-port`, and falls back to {DEFAULT_PORT}");
            findings
                .report(&PLUGIN_FLAG_DROPPED, self.written_port, message, "use a port from 1 to 65535")
                .unless_reported();
        }
    }
}

impl Ssh {
    /// The port in the client config.
    pub fn port(&self) -> i64 {
        if (1..=65535).contains(&self.written_port.value) { self.written_port.value } else { DEFAULT_PORT }
    }

    pub fn secret(&self, job: &Job) -> SshSecret {
        let port = self.port();
        SshSecret {
            name: secret_name(job),
            secret_type: "Opaque",
            labels: Node::NULL,
            private_keys: PRIVATE_KEYS,
            public_keys: PUBLIC_KEYS,
            verbatim_data: Some(std::sync::Arc::new(move |job| Self::config(job, port))),
        }
    }

    pub fn operator_only_features(&self) -> Option<OperatorOnlyFeature> {
        let loss = "the key in `--ssh-private-key` is never rendered, so the Pods do not get it";
        let remedy = "take it out of Git, and seal the Secret that `muster ssh-key` prints";
        self.has_own_key.then(|| OperatorOnlyFeature::new(self.has_own_key, loss, remedy))
    }

    fn config(job: &Job, port: i64) -> Node {
        let mut config = String::from("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n");
        for role in &job.roles {
            config.extend(pods::listed(role).map(|index| {
                let (host, address) = (pods::hostname(job, role, index), pods::address(job, role, index));
                format!("Host {host}\n  HostName {address}\n  Port {port}\n")
            }));
        }
        map! { CONFIG => config }
    }
}

fn secret_name(job: &Job) -> Text {
    text!("{}-ssh", job.name)
}
