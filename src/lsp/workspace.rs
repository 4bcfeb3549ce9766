//! The repo with the editor's unsaved text over it, and what is known of it now.
//!
//! A keystroke is answered by judging its file alone. After a pause the whole repo is judged on another thread, which
//! adds what an edit does to other files, and runs Helm and kustomize.

use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use ls_types::Uri;

use crate::base::diagnostic::{Diagnostic, Failure, Fix};
use crate::base::paths::{absolute, relative_to};
use crate::base::source::{Source, normalize, read_text};
use crate::config::SettingsFile;
use crate::input::Files;
use crate::pipeline::flags::Input;
use crate::pipeline::{Analysis, Invocation, Recollection, Request, Scope, fix};

/// How long after the last edit the whole repo is judged.
const PAUSE: Duration = Duration::from_millis(400);

pub struct Workspace {
    input: Input,
    buffers: HashMap<PathBuf, Buffer>,
    /// The text of each buffer, in the form that the stages read.
    texts: HashMap<PathBuf, String>,
    whole: Option<RepoAnalysis>,
    /// What has stopped the last run of the whole repo.
    failure: Option<Failure>,
    /// When the next such run is to start.
    due: Option<Instant>,
    is_running: bool,
    /// Whether the client tells of every change on the disk.
    is_watched: bool,
    /// Threads of its own, so that a keystroke never waits behind the whole repo.
    pool: rayon::ThreadPool,
    finished: Sender<FinishedRun>,
}

pub struct Buffer {
    uri: Uri,
    pub version: i32,
    /// Whether it has the text that the run of the whole repo has read from the disk.
    is_unedited: bool,
    /// The analysis of this file alone, if it has been edited since the whole repo was read.
    alone: Option<Analysis>,
}

struct RepoAnalysis {
    invocation: Invocation,
    recollection: Recollection,
    analysis: Analysis,
}

/// A run of the whole repo, with the unsaved texts that it has read.
pub struct FinishedRun {
    texts: HashMap<PathBuf, String>,
    result: Result<RepoAnalysis, Failure>,
}

/// What reports call the file. `None` for a buffer that is no file.
pub fn name_of(uri: &Uri) -> Option<PathBuf> {
    if !uri.scheme().as_str().eq_ignore_ascii_case("file") {
        return None;
    }
    let path = uri.to_file_path()?;
    // The editor may have come through a link, and the working directory has none in it.
    let folder = path.ancestors().skip(1).find_map(|folder| Some((folder, folder.canonicalize().ok()?)));
    let real = folder.and_then(|(written, real)| Some(real.join(path.strip_prefix(written).ok()?)))?;
    Some(relative_to(Path::new("."), &real).into())
}

impl Workspace {
    pub fn new(input: Input, is_watched: bool) -> Result<(Self, Receiver<FinishedRun>), Failure> {
        let pool = rayon::ThreadPoolBuilder::new().build();
        let pool = pool.map_err(|error| Failure::new(format!("cannot start a thread: {error}"), "try again"))?;
        let (finished, receiver) = crossbeam_channel::unbounded();
        let (buffers, texts, due) = (HashMap::new(), HashMap::new(), Some(Instant::now()));
        Ok((
            Self {
                input,
                buffers,
                texts,
                whole: None,
                failure: None,
                due,
                is_running: false,
                is_watched,
                pool,
                finished,
            },
            receiver,
        ))
    }

    /// A file that is only looked at needs no new run, unless the disk may have changed unseen since the last.
    pub fn open(&mut self, name: PathBuf, uri: Uri, version: i32, text: String) {
        let is_starting = self.whole.is_none() && self.failure.is_none();
        let is_shown = |saved: &str| normalize(text.clone().into_bytes()).is_ok_and(|shown| shown == saved);
        match read_text(&name) {
            Ok(saved) if (self.is_watched || is_starting) && is_shown(&saved) => {
                self.texts.insert(name.clone(), saved);
                self.buffers.insert(name, Buffer { uri, version, is_unedited: true, alone: None });
            }
            _ => self.edit(name, uri, version, text),
        }
    }

    pub fn edit(&mut self, name: PathBuf, uri: Uri, version: i32, text: String) {
        self.texts.insert(name.clone(), normalize(text.into_bytes()).unwrap_or_default());
        self.buffers.insert(name, Buffer { uri, version, is_unedited: false, alone: None });
        self.due = Some(Instant::now() + PAUSE);
    }

    pub fn close(&mut self, name: &Path) {
        self.buffers.remove(name);
        self.texts.remove(name);
        self.outdate();
    }

    /// Has the whole repo judged again at once, since something on the disk has changed.
    pub fn outdate(&mut self) {
        self.due = Some(Instant::now());
    }

    /// Receives a message when the next run of the whole repo is due.
    pub fn alarm(&self) -> Receiver<Instant> {
        match self.due {
            Some(due) if !self.is_running => crossbeam_channel::at(due),
            _ => crossbeam_channel::never(),
        }
    }

    pub fn start_whole_run(&mut self) {
        (self.due, self.is_running) = (None, true);
        let (input, texts, finished) = (self.input.clone(), self.texts.clone(), self.finished.clone());
        self.pool.spawn(move || {
            let result = surviving(|| {
                let file = SettingsFile::read(input.flags.config.config.as_deref())?;
                let invocation = Invocation::new(input, file, None);
                let (recollection, analysis) = Recollection::with_run(&request(&invocation, &texts))?;
                Ok(RepoAnalysis { invocation, recollection, analysis })
            });
            // The server may have ended meanwhile.
            let _ = finished.send(FinishedRun { texts, result });
        });
    }

    pub fn adopt(&mut self, FinishedRun { texts, result }: FinishedRun) {
        self.is_running = false;
        (self.whole, self.failure) = match result {
            Ok(whole) => (Some(whole), None),
            Err(failure) => (None, Some(failure)),
        };
        self.buffers.values_mut().for_each(|buffer| buffer.alone = None);
        let edited = self.texts.iter().filter(|(name, text)| texts.get(*name) != Some(text));
        for name in Vec::from_iter(edited.map(|(name, _)| name.clone())) {
            self.recheck(&name);
        }
    }

    /// Judges an edited file alone, and returns whether its findings are now current.
    pub fn recheck(&mut self, name: &Path) -> bool {
        let Some((whole, buffer)) = self.whole.as_ref().zip(self.buffers.get_mut(name)) else { return false };
        if buffer.is_unedited {
            return true;
        }
        let run = || whole.recollection.recheck(name, &request(&whole.invocation, &self.texts)).transpose();
        // Whatever stops this run stops the next whole one too, which reports it.
        buffer.alone = surviving(run).ok().flatten();
        buffer.alone.is_some()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub fn buffer(&self, name: &Path) -> Option<&Buffer> {
        self.buffers.get(name)
    }

    pub fn text(&self, name: &Path) -> Option<&str> {
        self.texts.get(name).map(String::as_str)
    }

    /// The newest analysis that covers the file.
    pub fn analysis(&self, name: &Path) -> Option<&Analysis> {
        let alone = self.buffers.get(name).and_then(|buffer| buffer.alone.as_ref());
        alone.or(self.whole.as_ref().map(|whole| &whole.analysis))
    }

    pub fn findings(&self, name: &Path) -> &[Diagnostic] {
        // They are sorted by file.
        let all = self.analysis(name).map_or(&[][..], |analysis| &analysis.report.diagnostics);
        let from = &all[all.partition_point(|found| found.location.source.path() < name)..];
        &from[..from.partition_point(|found| found.location.source.path() == name)]
    }

    /// The files that are open or have a finding.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let found = self.whole.iter().flat_map(|whole| &whole.analysis.report.diagnostics).map(|found| &found.location);
        let places = found.chain(self.failure.iter().flat_map(|failure| &failure.location));
        places.map(|place| place.source.path()).chain(self.buffers.keys().map(|name| &**name))
    }

    /// For an open file it is the client's own spelling, by which alone it may know the file.
    pub fn uri_of(&self, name: &Path) -> Option<Uri> {
        self.buffers.get(name).map(|buffer| buffer.uri.clone()).or_else(|| Uri::from_file_path(absolute(name)))
    }

    /// The finding's fix with the text that it edits, unless that has changed since it was judged.
    pub fn current_fix<'a>(&self, found: &'a Diagnostic) -> Option<(&'a Fix, Arc<Source>)> {
        let (fix, source) = fix::of_written_text(found)?;
        (self.text(source.path()) == Some(source.text())).then_some((fix, source))
    }
}

fn request<'a>(invocation: &'a Invocation, texts: &'a HashMap<PathBuf, String>) -> Request<'a> {
    Request { files: Files::Fixed(texts), allows_empty: true, ..Request::new(invocation, Scope::Everything) }
}

/// A bug that one text meets must not take the server down while the user goes on typing.
fn surviving<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let crashed = |_| Failure::new("muster crashed, which is a bug", "please report it, with the server's log");
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(crashed)?
}
