//! The wall time and peak memory of whole processes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

pub struct Task {
    folder: PathBuf,
    program: &'static str,
    pub arguments: Vec<OsString>,
    /// A run that ends otherwise did other work than was meant, and stops the benchmark.
    pub exit_code: i32,
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

impl Task {
    /// `arguments` are split at spaces.
    pub fn new(folder: &Path, program: &'static str, arguments: &str) -> Self {
        Self {
            folder: folder.into(),
            program,
            arguments: arguments.split(' ').map(OsString::from).collect(),
            exit_code: 0,
        }
    }

    pub fn run(&self) -> Cost {
        let mut command = Command::new(self.program);
        command.args(&self.arguments).current_dir(&self.folder).stdout(Stdio::null()).stderr(Stdio::null());
        let start = Instant::now();
        let usage = command.spawn().unwrap().wait4().unwrap();
        let seconds = start.elapsed().as_secs_f64();
        assert_eq!(usage.status.code(), Some(self.exit_code), "{command:?}");
        Cost { seconds, megabytes: usage.rusage.maxrss as f64 / 1e6 }
    }
}

/// The median cost of each task. They take turns, after one round to warm up, so that noise hits all alike.
pub fn race(tasks: &[Task], rounds: usize) -> Vec<Cost> {
    let rounds: Vec<Vec<_>> = (0..=rounds).map(|_| tasks.iter().map(Task::run).collect()).collect();
    let median = |task: usize, figure: fn(Cost) -> f64| {
        let mut figures: Vec<_> = rounds[1..].iter().map(|round| figure(round[task])).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    let cost =
        |task| Cost { seconds: median(task, |cost| cost.seconds), megabytes: median(task, |cost| cost.megabytes) };
    (0..tasks.len()).map(cost).collect()
}

pub fn is_on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}
