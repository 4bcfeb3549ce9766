//! A keystroke in `muster lsp`, beside a whole `check`.

use std::fs;
use std::io::BufReader;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

use crate::measure::{Cost, race};
use crate::{JOBS, MUSTER, jobs, muster, row};

const EDITS: usize = 10_000;

pub fn run(folder: &Path) {
    let folder = &folder.join("repo");
    jobs::write_repo(folder, JOBS, jobs::Size::Mixed);
    let whole = race(&[muster(folder, "check")], 5)[0];
    let file =
        ignore::WalkBuilder::new(folder).standard_filters(false).hidden(true).sort_by_file_path(Ord::cmp).build();
    let file = file.map(|entry| entry.unwrap().into_path()).find(|path| path.is_file()).unwrap();
    let (uri, text) = (format!("file://{}", file.display()), fs::read_to_string(&file).unwrap());

    let mut command = Command::new(MUSTER);
    let mut server =
        command.arg("lsp").current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    Message::from(Request::new(1.into(), "initialize".into(), json!({ "capabilities": {} })))
        .write(&mut input)
        .unwrap();
    let mut tell = |method: &str, params: Value| {
        Message::from(Notification::new(method.into(), params)).write(&mut input).unwrap()
    };
    let mut await_findings = |version: usize| loop {
        match Message::read(&mut output).unwrap().unwrap() {
            Message::Notification(note) if note.params["uri"] == uri && note.params["version"] == version => return,
            _ => {}
        }
    };
    tell("initialized", json!({}));
    tell(
        "textDocument/didOpen",
        json!({ "textDocument": { "uri": uri, "languageId": "yaml", "version": 0, "text": text } }),
    );
    await_findings(0);

    let (mut waits, mut early) = (Vec::new(), 0.0);
    for version in 1..=EDITS {
        let changes = [json!({ "text": text.replacen("image: ", &format!("image: v{version}."), 1) })];
        let start = Instant::now();
        tell(
            "textDocument/didChange",
            json!({ "textDocument": { "uri": uri, "version": version }, "contentChanges": changes }),
        );
        await_findings(version);
        waits.push(start.elapsed().as_secs_f64());
        if version == EDITS / 10 {
            early = megabytes(server.id());
        }
    }
    waits.sort_by(f64::total_cmp);
    let cost = Cost { seconds: waits[EDITS / 2], megabytes: megabytes(server.id()) };
    server.kill().unwrap();
    server.wait().unwrap();
    row("`check`, 5,000 jobs", whole, "");
    let (share, growth) = (whole.seconds / cost.seconds, cost.megabytes / early);
    let comparison = format!("1/{share:.0} of the time; after 10,000 edits {growth:.2} times the memory of 1,000");
    row("a keystroke in `lsp`", cost, &comparison);
}

fn megabytes(process: u32) -> f64 {
    let listed = Command::new("ps").args(["-o", "rss=", "-p", &process.to_string()]).output().unwrap();
    String::from_utf8_lossy(&listed.stdout).trim().parse::<f64>().unwrap() / 1024.0
}
