//! A rendered launcher on this machine: its files in a scratch folder, and its environment pointed at them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use super::{launcher_spec, name, only};
use crate::support::Repo;

pub struct Launcher {
    pub files: Repo,
    container: Value,
}

impl Launcher {
    pub fn new(objects: &[Value]) -> Self {
        let (spec, config) = (launcher_spec(objects), only(objects, "ConfigMap"));
        let launcher = Self { files: Repo::new(), container: spec["containers"][0].clone() };
        let mut sources = spec["volumes"].as_array().unwrap().iter().map(|volume| &volume["configMap"]);
        for item in sources.find(|source| source["name"] == name(config)).unwrap()["items"].as_array().unwrap() {
            let text = launcher.relocated(config["data"][item["key"].as_str().unwrap()].as_str().unwrap());
            let mode = item["mode"].as_u64().unwrap().try_into().unwrap();
            launcher.install(&format!("etc/mpi/{}", item["path"].as_str().unwrap()), &text, mode);
        }
        launcher
    }

    fn relocated(&self, text: &str) -> String {
        let root = self.files.root().display();
        text.replace("/etc/mpi", &format!("{root}/etc/mpi")).replace("/opt/kube", &format!("{root}/opt/kube"))
    }

    /// A child process writes the file. Were it open here, another test's fork could keep it from being run.
    pub fn install(&self, path: &str, text: &str, mode: u32) {
        let draft = format!("{path}.draft");
        let (draft, path) = (self.files.write(&draft, text).path(&draft), self.files.path(path));
        assert!(Command::new("cp").arg(draft).arg(&path).status().unwrap().success());
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    /// Puts a shell script in place of a program.
    pub fn stub(&self, path: &str, body: &str) {
        self.install(path, &format!("#!/bin/sh\n{body}\n"), 0o755);
    }

    /// A program with the container's environment. Stubs in `bin` come first on its path.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.relocated(program));
        let path = format!("{}:{}", self.files.path("bin").display(), std::env::var("PATH").unwrap());
        command.env_clear().env("PATH", path).env("HOME", self.files.root()).current_dir(self.files.root());
        for entry in self.container["env"].as_array().unwrap() {
            command.env(entry["name"].as_str().unwrap(), self.relocated(entry["value"].as_str().unwrap_or_default()));
        }
        command
    }

    /// The container's own command.
    pub fn start(&self) -> Command {
        let mut words = self.container["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        let mut command = self.command(words.next().unwrap());
        command.args(words);
        command
    }
}
