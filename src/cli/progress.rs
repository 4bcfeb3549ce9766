//! The line of progress that a terminal gets during a long run.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::base::diagnostic::Failure;
use crate::base::words::count;
use crate::pipeline::{self, Analysis, Invocation, Request};

const SILENCE: Duration = Duration::from_millis(1500);
const INTERVAL: Duration = Duration::from_millis(200);

pub fn run(request: &Request) -> Result<Analysis, Failure> {
    during(request.invocation, || pipeline::run(request))
}

/// Shows the line while `work` runs, and erases it afterwards.
pub fn during<T>(invocation: &Invocation, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (is_working, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut wait, mut width) = (Instant::now(), SILENCE, 0);
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let line = line(invocation, start.elapsed());
                (wait, width) = (INTERVAL, line.len().max(width));
                draw(&format!("\r{line:width$}"));
            }
            if width > 0 {
                draw(&format!("\r{:width$}\r", ""));
            }
        });
        let _is_working = is_working;
        work()
    })
}

fn line(invocation: &Invocation, elapsed: Duration) -> String {
    let done = match invocation.progress() {
        (0, 0) => "reading".into(),
        (builds, 0) => format!("{} of overlays and charts", count(builds, "build")),
        (_, jobs) => format!("{} checked", count(jobs, "job")),
    };
    format!("muster: {done}, {} s", elapsed.as_secs())
}

fn draw(text: &str) {
    // A terminal that has gone needs no progress.
    let _ = io::stderr().write_all(text.as_bytes());
}
