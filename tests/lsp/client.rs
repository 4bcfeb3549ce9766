//! A client of the language server that a test drives.

use std::io::BufReader;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

use crate::support::{Repo, muster_command};

pub struct Client<'a> {
    repo: &'a Repo,
    server: Child,
    input: ChildStdin,
    output: Receiver<Message>,
    /// The notifications that came while an answer was awaited.
    heard: Vec<Notification>,
    version: i32,
    pub introduction: Value,
}

impl<'a> Client<'a> {
    pub fn start(repo: &'a Repo, capabilities: Value) -> Self {
        // It starts elsewhere, as an editor's does.
        let mut command = muster_command(&std::env::temp_dir(), "lsp");
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, mut pipe) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            while let Ok(Some(message)) = Message::read(&mut pipe) {
                let _ = sender.send(message);
            }
        });
        let mut client = Self { repo, server, input, output, heard: Vec::new(), version: 0, introduction: Value::Null };
        let root = format!("file://{}", repo.root().display());
        client.introduction = client.ask("initialize", json!({ "rootUri": root, "capabilities": capabilities }));
        client.tell("initialized", json!({}));
        client
    }

    pub fn uri(&self, name: &str) -> String {
        format!("file://{}", self.repo.path(name).display()).replace(' ', "%20")
    }

    pub fn tell(&mut self, method: &str, params: Value) {
        Message::from(Notification::new(method.into(), params)).write(&mut self.input).unwrap();
    }

    fn next(&self) -> Message {
        self.output.recv_timeout(Duration::from_secs(40)).expect("the server says nothing")
    }

    /// An error comes back as its code.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        Message::from(Request::new(1.into(), method.into(), params)).write(&mut self.input).unwrap();
        loop {
            match self.next() {
                Message::Response(answer) => return answer.response_result.unwrap_or_else(|error| error.code.into()),
                Message::Notification(note) => self.heard.push(note),
                Message::Request(_) => {}
            }
        }
    }

    pub fn open(&mut self, name: &str) {
        let document =
            json!({ "uri": self.uri(name), "languageId": "yaml", "version": 0, "text": self.repo.read(name) });
        self.tell("textDocument/didOpen", json!({ "textDocument": document }));
    }

    pub fn type_in(&mut self, name: &str, text: &str) {
        self.version += 1;
        let document = json!({ "uri": self.uri(name), "version": self.version });
        self.tell("textDocument/didChange", json!({ "textDocument": document, "contentChanges": [{ "text": text }] }));
    }

    /// Waits until the file's findings are of these rules, and returns them.
    pub fn shown(&mut self, name: &str, rules: &[&str]) -> Vec<Value> {
        loop {
            let note = if self.heard.is_empty() { self.next() } else { self.heard.remove(0).into() };
            let Message::Notification(Notification { params, .. }) = note else { continue };
            let found = params["diagnostics"].as_array().cloned().unwrap_or_default();
            let codes: Vec<_> = found.iter().map(|found| found["code"].as_str().unwrap_or_default()).collect();
            eprintln!("{} has {codes:?}", params["uri"]);
            if params["uri"] == self.uri(name) && codes == rules {
                return found;
            }
        }
    }

    pub fn hover(&mut self, name: &str, line: u32, character: u32) -> String {
        let place =
            json!({ "textDocument": { "uri": self.uri(name) }, "position": { "line": line, "character": character } });
        self.ask("textDocument/hover", place)["contents"]["value"].as_str().unwrap_or_default().into()
    }

    pub fn actions(&mut self, name: &str, range: &Value) -> Value {
        let params =
            json!({ "textDocument": { "uri": self.uri(name) }, "range": range, "context": { "diagnostics": [] } });
        self.ask("textDocument/codeAction", params)
    }

    /// Returns the server's exit code.
    pub fn leave(mut self) -> i32 {
        self.tell("exit", Value::Null);
        self.server.wait().unwrap().code().unwrap()
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
