//! One input, from its bytes to its documents.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::discover::{self, Input, STDIN};
use super::{schemas, skip};
use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Location, OVER_LIMIT, rules};
use crate::document::Document;
use crate::source::{ReadError, Source};
use crate::yaml::{self, Node, Parsed};
use crate::{kinds, template, tree};

rules! {
    /// A file or folder cannot be read as text.
    ///
    /// It may hold a job, and rendering without that job would prune it. Mend the file, or list it under
    /// `exclude` in `muster.toml`.
    UNREADABLE_FILE = "unreadable-file", Invalid, Error;

    /// A file is not valid YAML.
    ///
    /// kubectl would refuse it too. The fault is at the marked place or, with an unclosed quote or bracket,
    /// somewhat before it.
    YAML_SYNTAX = "yaml-syntax", Invalid, Error;
}

pub struct File {
    pub input: Input,
    pub source: Arc<Source>,
    /// `None` for a file of jobs alone, on which no other file depends, until its turn comes.
    content: Option<Content>,
}

pub enum Content {
    Documents(Vec<Parsed>),
    /// With the reason, to follow "it".
    Skipped(&'static str),
    Broken(Box<Diagnostic>),
}

impl File {
    pub fn read(input: Input, settings: &Settings) -> Self {
        let path = discover::display_path(&input.path);
        let read = if input.path == Path::new(STDIN) {
            Source::read_from(&path, io::stdin().lock(), 0)
        } else {
            Source::read(&path)
        };
        // Repos keep data sets, editor settings and lock files in JSON, often huge or with comments.
        let is_stray_json = !input.named && path.extension().is_some_and(|extension| extension == "json");
        let text = match read {
            Err(ReadError::TooLarge) if is_stray_json => Err(Content::Skipped("is data")),
            Err(error) => Err(Content::Broken(Box::new(unreadable(&path, &error)))),
            Ok(source) if is_stray_json && !source.text().contains("\"kind\"") => Err(Content::Skipped("is data")),
            Ok(source) if source.text().starts_with(tree::MARK) => Err(Content::Skipped("was written by muster")),
            Ok(_) if template::is_partial(&path) => Err(Content::Skipped("is a part of other templates")),
            Ok(source) if template::is_template(&path) => {
                template::render(Arc::new(source), settings).map_err(Content::Broken)
            }
            Ok(source) => Ok(source),
        };
        match text.map(Arc::new) {
            Ok(source) => {
                Self { input, content: (!names_only_job_kinds(source.text())).then(|| parse(&source)), source }
            }
            Err(content) => Self { input, content: Some(content), source: Arc::new(Source::new(path, String::new())) },
        }
    }

    pub fn roots(&self) -> impl Iterator<Item = &Node> {
        let documents = if let Some(Content::Documents(documents)) = &self.content { &documents[..] } else { &[] };
        documents.iter().flat_map(|document| objects(&document.root))
    }

    pub fn crds(&self) -> impl Iterator<Item = Document> {
        self.roots()
            .filter(|root| schemas::is_crd(root))
            .map(|root| Document { source: self.source.clone(), root: root.clone() })
    }

    pub fn holds_only_jobs(&self) -> bool {
        self.content.is_none()
    }

    pub fn into_content(self) -> Content {
        self.content.unwrap_or_else(|| parse(&self.source))
    }
}

/// Errs on the side of `false`, which costs only memory: the word `kind` in a comment is enough.
fn names_only_job_kinds(text: &str) -> bool {
    let is_job_kind = |rest: &str| {
        let word = rest.split(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty());
        kinds::all().any(|kind| Some(kind.name) == word)
    };
    let mut values = text.match_indices('k').filter_map(|(at, _)| text[at..].strip_prefix("kind")).peekable();
    values.peek().is_some() && values.all(is_job_kind)
}

pub fn unreadable(path: &Path, error: &ReadError) -> Diagnostic {
    let rule = if matches!(error, ReadError::TooLarge) { &OVER_LIMIT } else { &UNREADABLE_FILE };
    Diagnostic::new(rule, Location::of_path(path), format!("cannot read this: {}", error.cause()), error.fix())
}

/// The objects of a document: itself, or the items of a `List`.
pub fn objects(root: &Node) -> Vec<&Node> {
    if root.kind().ends_with("List") && root["items"].is_list() {
        root["items"].items().iter().flat_map(objects).collect()
    } else {
        vec![root]
    }
}

fn parse(source: &Arc<Source>) -> Content {
    match yaml::parse(source.text()) {
        Ok(documents) if documents.is_empty() => Content::Skipped("holds no document"),
        Ok(documents)
            if documents.iter().flat_map(|document| objects(&document.root)).any(skip::is_from_cluster_dump) =>
        {
            Content::Skipped("is a snapshot of a cluster")
        }
        Ok(documents) => Content::Documents(documents),
        Err(error) => {
            let (rule, lead) =
                if error.over_limit { (&OVER_LIMIT, "") } else { (&YAML_SYNTAX, "this is not valid YAML: ") };
            let location = Location { source: source.clone(), span: error.span };
            Content::Broken(Box::new(Diagnostic::new(rule, location, format!("{lead}{}", error.cause), error.fix)))
        }
    }
}
