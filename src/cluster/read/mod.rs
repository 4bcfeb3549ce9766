//! Reading a snapshot: muster's own format, or raw kubectl output. Both are streamed, since a dump can be gigabytes.

mod collect;
mod finish;
mod json;
mod share;
mod window;
mod yaml;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

pub use collect::SnapshotCollector;
use window::ReadWindow;

use super::Snapshot;
use crate::base::diagnostic::Failure;
use crate::base::source::{ReadError, Span};

const HOW_TO_TAKE: &str = "take it again with `muster snapshot`, or with `kubectl get nodes,pods -A -o json`";

/// What is wrong with a snapshot.
#[derive(Debug)]
pub struct SnapshotFault {
    pub cause: String,
    fix: &'static str,
    /// The place in the piece of YAML that was being read.
    span: Span,
    line: Option<usize>,
}

impl SnapshotFault {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: HOW_TO_TAKE, span: Span::NONE, line: None }
    }

    fn on_line(self, line: usize) -> Self {
        Self { line: self.line.or(Some(line)), ..self }
    }

    fn in_file(self, path: &Path) -> Failure {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        Failure::new(format!("cannot read the snapshot {}{line}: {}", path.display(), self.cause), self.fix)
    }
}

impl From<io::Error> for SnapshotFault {
    fn from(error: io::Error) -> Self {
        let fix = match error.kind() {
            io::ErrorKind::NotFound => "check the path, or write the file with `muster snapshot -o FILE`",
            _ => "check the path and its permissions",
        };
        Self { fix, ..Self::new(ReadError::Io(error).cause()) }
    }
}

impl Snapshot {
    /// A snapshot to size against. `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let snapshot = Self::read_partial(path)?;
        // Only muster's own file can say that a cluster has been scaled to nothing.
        if snapshot.nodes.is_empty() && snapshot.taken.is_none() {
            return Err(SnapshotFault::new("it holds no Node").in_file(path));
        }
        Ok(snapshot)
    }

    /// The same, but the Nodes may have been left out.
    pub fn read_partial(path: &Path) -> Result<Self, Failure> {
        let mut collector = SnapshotCollector::default();
        open(path).and_then(|mut reader| collector.read(&mut reader)).map_err(|fault| fault.in_file(path))?;
        let mut snapshot = Self { path: Some(path.into()), ..collector.snapshot };
        if !collector.is_own_format {
            snapshot.note_empty_kinds();
        }
        snapshot.put_in_order();
        Ok(snapshot)
    }
}

impl SnapshotCollector {
    pub fn read(&mut self, reader: &mut dyn Read) -> Result<(), SnapshotFault> {
        let mut window = ReadWindow::new(reader);
        window.fill()?;
        if window.rest().trim_start().is_empty() && !window.fill()? {
            return Err(SnapshotFault::new("it is empty"));
        }
        if json::starts(window.rest()) { json::read(&mut window, self) } else { yaml::read(&mut window, self) }?;
        self.expect_no_orphans()
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>, SnapshotFault> {
    const WAIT_FOR_WRITER: Duration = Duration::from_millis(800);
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    if fs::metadata(path)?.is_file() {
        return Ok(Box::new(File::open(path)?));
    }
    // Opening a named pipe blocks until something writes to it, which may be never.
    let (sender, receiver) = mpsc::channel();
    let pipe = path.to_owned();
    std::thread::Builder::new().spawn(move || sender.send(File::open(pipe)))?;
    let opened = receiver.recv_timeout(WAIT_FOR_WRITER).map_err(|_| SnapshotFault {
        fix: "start the writer first, or name a file",
        ..SnapshotFault::new("it is a pipe that nothing writes to")
    })?;
    Ok(Box::new(opened?))
}
