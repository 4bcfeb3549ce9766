//! `*.yaml.j2` files, rendered to text by minijinja before they are read as YAML.

mod filters;
mod guard;
mod traps;
mod values;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, OutputSpan, OutputSpanKind, Template, UndefinedBehavior, Value,
};

pub use values::{apply_flags, lay_over};

use crate::base::diagnostic::{Diagnostic, OVER_LIMIT, rules};
use crate::base::limits;
use crate::base::source::{Location, Making, Origins, Piece, Pieces, Source, read_text};
use crate::config::Settings;

rules! {
    /// A template cannot be rendered.
    ///
    /// A value that is not defined is an error, never an empty string. Set it under `[values]` in `muster.toml`
    /// or with `--set`, or give it a fallback with `| default(...)`. Includes must stay inside the repo.
    pub(super) TEMPLATE_ERROR = "template-error", Invalid, Error;
}

pub fn is_template(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "j2")
}

/// A template whose name starts with `_` is only for including.
pub fn is_partial(path: &Path) -> bool {
    is_template(path) && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"))
}

pub struct Rendered {
    /// It remembers where each part of it came from.
    pub source: Arc<Source>,
    pub warnings: Vec<Diagnostic>,
    /// The other templates that were read.
    pub included: Vec<PathBuf>,
}

#[derive(Debug)]
struct TemplateOrigins {
    pieces: Pieces,
    included: Vec<PathBuf>,
}

impl Origins for TemplateOrigins {
    fn origin(&self, built: &Source, range: Range<usize>) -> Location {
        self.pieces.origin(built, range)
    }

    fn pieces(&self, range: Range<usize>) -> &[Piece] {
        self.pieces.pieces(range)
    }

    fn included(&self) -> &[PathBuf] {
        &self.included
    }
}

/// `path` is where the template is on the disk.
pub fn render(template: Arc<Source>, path: &Path, settings: &Settings) -> Result<Rendered, Box<Diagnostic>> {
    let (loaded, included) = mpsc::channel();
    let environment = environment(settings.root(), loaded.clone(), str::to_owned);
    let values = Value::from(Serde(settings.values.non_empty().cloned().unwrap_or_else(crate::yaml::Node::empty_map)));
    let name = path.to_string_lossy().into_owned();
    let mut sources = Sources(HashMap::from([(name.clone(), template.clone())]));
    if let Some(error) = trial_run(&name, template.text(), &values, settings.root(), loaded) {
        return Err(Box::new(explain(&error, &template, &mut sources)));
    }
    let rendered = environment.template_from_named_str(&name, template.text()).and_then(|compiled| {
        // Recording origins has no limit on output, so a run that has one goes first.
        compiled.render_captured_to(values.clone(), Budget(limits::FILE_BYTES))?;
        compiled.render_with_spans(values)
    });
    let (text, spans) = rendered.map_err(|error| Box::new(explain(&error, &template, &mut sources)))?;
    let included: BTreeSet<_> = included.try_iter().collect();
    let all = included.iter().filter_map(|path| sources.get(&path.to_string_lossy()));
    if let Some(found) = std::iter::once(template.clone()).chain(all).find_map(|source| traps::shell_comment(&source)) {
        return Err(Box::new(found));
    }
    let pieces: Vec<_> = spans.iter().filter_map(|span| sources.origin(span)).collect();
    let warnings = traps::surprises(&text, &pieces, &settings.values);
    let origins = TemplateOrigins { pieces: Pieces(pieces), included: included.iter().cloned().collect() };
    Ok(Rendered {
        source: Source::built(template.path(), text, origins),
        warnings,
        included: included.into_iter().collect(),
    })
}

/// The error if a value grows without bound. Any other is left to the real run, whose places are exact.
fn trial_run(name: &str, text: &str, values: &Value, root: &Path, loaded: mpsc::Sender<PathBuf>) -> Option<Error> {
    if !["set", "macro", "include", "import", "extends"].iter().any(|word| text.contains(word)) {
        return None;
    }
    let mut guarded = environment(root, loaded, guard::with_checks);
    guard::register(&mut guarded);
    let text = guard::with_checks(text);
    let run = |compiled: Template| compiled.render_captured_to(values.clone(), Budget(limits::FILE_BYTES)).map(drop);
    let error = guarded.template_from_named_str(name, &text).and_then(run).err()?;
    guard::is_refusal(innermost(&error)).then_some(error)
}

/// `loaded` is told of each template that is included, and `prepare` may rewrite its text.
fn environment(root: &Path, loaded: mpsc::Sender<PathBuf>, prepare: fn(&str) -> String) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_debug(true);
    environment.set_fuel(Some(limits::TEMPLATE_STEPS));
    environment.set_recursion_limit(limits::TEMPLATE_RECURSION);
    // A tag on a line of its own leaves no line behind, which keeps YAML's indentation as it looks.
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true)
            .build()
            .unwrap_or_default(),
    );
    filters::register(&mut environment);
    let (repo, for_joining) = (root.to_owned(), root.to_owned());
    environment.set_path_join_callback(move |name, parent| {
        locate(name, parent, &for_joining).to_string_lossy().into_owned().into()
    });
    environment.set_loader(move |name| {
        let _ = loaded.send(name.into());
        Ok(load(Path::new(name), &repo)?.as_deref().map(prepare))
    });
    environment
}

/// Beside the including template if it is there, else from the root of the repo.
fn locate(name: &str, parent: &str, root: &Path) -> PathBuf {
    let beside = Path::new(parent).with_file_name(name);
    crate::base::paths::without_dots(&if beside.exists() { beside } else { root.join(name) })
}

fn load(path: &Path, root: &Path) -> Result<Option<String>, Error> {
    let refuse =
        |cause: String| Error::new(ErrorKind::InvalidOperation, format!("cannot include {}: {cause}", path.display()));
    let Ok(real) = path.canonicalize() else { return Ok(None) };
    // A checkout's credentials are in .git.
    let inner = root.canonicalize().ok().and_then(|root| Some(real.strip_prefix(root).ok()?.to_owned()));
    if inner.is_none_or(|inner| inner.iter().any(|part| part == ".git")) {
        return Err(refuse("it is outside the repo".into()));
    }
    read_text(path).map(Some).map_err(|error| refuse(error.cause()))
}

/// Counts bytes, and keeps none.
struct Budget(u64);

impl io::Write for Budget {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Templates by the name that minijinja knows them by, which is their path.
struct Sources(HashMap<String, Arc<Source>>);

impl Sources {
    fn get(&mut self, name: &str) -> Option<Arc<Source>> {
        if !self.0.contains_key(name) {
            self.0.insert(name.into(), Source::read(Path::new(name)).ok()?);
        }
        self.0.get(name).cloned()
    }

    fn origin(&mut self, span: &OutputSpan) -> Option<Piece> {
        let making = if span.kind() == OutputSpanKind::Raw { Making::Copied } else { Making::Computed };
        let written = self.get(span.name())?.location(span.source_range());
        Some(Piece { start: span.output_range().start, written, making })
    }
}

fn innermost(outer: &Error) -> &Error {
    std::iter::successors(Some(outer), |&error| std::error::Error::source(error)?.downcast_ref())
        .last()
        .unwrap_or(outer)
}

fn explain(outer: &Error, template: &Arc<Source>, sources: &mut Sources) -> Diagnostic {
    let error = innermost(outer);
    let source = error.name().and_then(|name| sources.get(name)).unwrap_or_else(|| template.clone());
    let line = error.line().map(|line| source.line_range(line));
    let range = match (error.range(), line) {
        // The trial run has another text, in which only the lines are the same.
        (Some(range), Some(line)) if !guard::is_refusal(error) => Some(range.start..range.end.min(line.end)),
        (_, line) => line,
    };
    let location = range.map_or_else(|| source.clone().into(), |range| source.location(range));
    let detail = error.detail().map_or_else(|| error.kind().to_string(), String::from);
    let over = |limit: String, help| (&OVER_LIMIT, format!("the template is over the {limit}"), help);
    let (rule, message, help) = match error.kind() {
        ErrorKind::OutOfFuel => {
            over(format!("template step limit of {}", limits::TEMPLATE_STEPS), "look for a loop that is far too long")
        }
        ErrorKind::WriteFailure => {
            over(format!("template output limit of {} MiB", limits::FILE_BYTES >> 20), "split it, or shorten its loops")
        }
        _ if guard::is_refusal(error) => {
            (&OVER_LIMIT, detail, "look for a loop that doubles a value, or puts it into itself")
        }
        _ if detail.contains("recursion limit") => over(
            format!("template recursion limit of {}", limits::TEMPLATE_RECURSION),
            "look for a macro or an include that uses itself",
        ),
        ErrorKind::UndefinedError => {
            let message =
                format!("`{}` uses a value that is not defined", crate::base::words::excerpt(location.text()));
            (&TEMPLATE_ERROR, message, "set it under [values] in muster.toml or with --set, or add `| default(...)`")
        }
        ErrorKind::SyntaxError => (
            &TEMPLATE_ERROR,
            format!("the template cannot be parsed: {detail}"),
            "put text such as `${#list}` between `{% raw %}` and `{% endraw %}`",
        ),
        ErrorKind::TemplateNotFound => {
            (&TEMPLATE_ERROR, detail, "give its path from this template or from the root of the repo")
        }
        _ => (&TEMPLATE_ERROR, detail, "correct the template here"),
    };
    Diagnostic::new(rule, location, message, help)
}
