//! A value that was kept out of Git, and that the output folder would put there.

use std::path::Path;

use super::private::{PrivateFile, is_template_or_default};
use super::tokens::is_named_as_secret;
use super::untracked::Untracked;
use super::{places, wording};
use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::redact::{self, SHORTEST_TELLING};
use crate::base::source::{Location, Source};
use crate::base::words;
use crate::k8s::document::Document;
use crate::pipeline::targets::Loaded;
use crate::pipeline::{Delivery, Target};
use crate::yaml::Node;

rules! {
    /// A value that is not in Git would get into the output folder, which is meant to be committed.
    ///
    /// In a Secret, any value from an untracked file or the command line counts. Elsewhere it counts if Git ignores its
    /// file, if that file is outside the repo, or if it has a name such as `HF_TOKEN`. Use a SealedSecret, an
    /// ExternalSecret or SOPS, or create the Secret on the cluster. If the value may be in Git, add its file.
    UNTRACKED_SECRET = "untracked-secret", Delivery, Error;
}

const KEEP_OUT: &str =
    "take it from a Secret with `secretKeyRef`; if it may be in Git, put it there or allow this rule";

/// `files` are those that the target is made from.
pub fn check(loaded: &Loaded, target: &Target, files: &[&PrivateFile], untracked: &Untracked) -> Vec<Diagnostic> {
    if target.delivery != Delivery::Rendered || target.settings.out.is_none() {
        return Vec::new();
    }
    let in_files = files.iter().flat_map(|file| &file.values).map(|(_, value)| value);
    let private: Vec<_> = in_files.chain(&target.env.given_values).map(|value| value.trim()).collect();
    let secrets = target.inventory.repo.iter().filter(|document| document.root.kind() == "Secret");
    let mut found: Vec<_> = secrets.flat_map(|secret| check_secret(secret, &private, untracked)).collect();
    // Any further finding would most likely be about the same value.
    if found.is_empty() {
        found.extend(files.iter().filter_map(|file| check_file(file, loaded, untracked)));
        found.extend(check_flags(loaded));
        found.extend(loaded.files.iter().filter_map(|file| check_includes(&file.source, untracked)));
    }
    found
}

fn check_secret(secret: &Document, private: &[&str], untracked: &Untracked) -> Vec<Diagnostic> {
    let is_encrypted = |value: &str| secret.root["sops"].exists() && value.starts_with("ENC[");
    let has_values = places::values_of(&secret.root).any(|value| !value.is_empty() && !is_encrypted(&value));
    let is_private = |value: &str| {
        private.iter().any(|part| value.trim() == *part || part.len() >= SHORTEST_TELLING && value.contains(part))
    };
    // A tag on the command line may happen to be a word of a value that is in Git anyway.
    let mut filled = secret.root.clone();
    for key in ["data", "stringData"] {
        if let Some(map) = filled.get_mut(key) {
            map.entry_list().retain(|(_, value)| !is_written_in_git(value, untracked));
        }
    }
    let (file, mut findings) = (secret.location(&secret.root["kind"]).traced().source, secret.findings());
    // A template that is about to be committed has only the names of values. A plain Secret may have braces too.
    let is_new_template = || {
        file.text().contains("{{")
            && is_template_or_default(file.path(), untracked)
            && !untracked.is_ignored(file.path())
    };
    let origin = if places::values_of(&filled).any(|value| !value.is_empty() && is_private(&value)) {
        "a value from an untracked file or the command line".into()
    } else if has_values && !is_new_template() && !is_in_dependency(file.path()) && untracked.has(file.path()) {
        format!("the content of {}, which Git does not track", file.name())
    } else {
        return Vec::new();
    };
    let message = format!("the output folder would get the Secret `{}`, with {origin}", secret.root.name());
    let help = "seal it, or create it on the cluster; if it may be in Git, `git add` its file";
    findings.report(&UNTRACKED_SECRET, &secret.root["metadata"]["name"], message, help);
    secret.conclude(findings)
}

/// Whether the file is of a chart that another depends on. Most repos have Git ignore those, since anyone can fetch them.
fn is_in_dependency(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with("charts") && folder.with_file_name("Chart.yaml").exists())
}

/// Whether the value comes from a tracked file that has each of its lines as they are.
fn is_written_in_git(value: &Node, untracked: &Untracked) -> bool {
    let (Some(text), Some(place)) = (value.scalar_text(), Location::of(value.value_span())) else { return false };
    let written = place.traced();
    let rest = written.range().and_then(|range| written.source.text().get(range.start..)).unwrap_or_default();
    let own_text = if text.contains('\n') { rest } else { written.text() };
    text.lines().all(|line| own_text.contains(line.trim())) && !untracked.has(written.source.path())
}

fn check_file(file: &PrivateFile, loaded: &Loaded, untracked: &Untracked) -> Option<Diagnostic> {
    let holds_variables = loaded.spec.settings.var_files.contains(&file.path);
    let is_kept_out = untracked.is_ignored(&file.path) || untracked.is_outside_repo(&file.path);
    let mut values = file.values.iter().filter(|(key, it)| !it.is_empty() && (is_kept_out || is_named_as_secret(key)));
    values.find_map(|(key, value)| {
        let place = if holds_variables {
            use_of_variable(key, loaded)?
        } else {
            is_printed(value, loaded).then(|| Location::of_path(&file.path))?
        };
        Some(report(key, place))
    })
}

/// A template may do anything with what it imports, so no search for the values would be sure to find them.
fn check_includes(rendered: &Source, untracked: &Untracked) -> Option<Diagnostic> {
    let is_private = |path: &Path| {
        untracked.is_ignored(path)
            || untracked.has(path) && !untracked.is_outside_repo(path) && super::holds_secret(rendered.text())
    };
    let path = rendered.included().iter().find(|path| is_private(path))?;
    let name = path.file_name()?.to_string_lossy();
    rendered.text().contains("apiVersion").then(|| {
        let message =
            format!("the output folder would get what this template takes from `{name}`, which is not in Git");
        Diagnostic::new(&UNTRACKED_SECRET, Location::of_path(rendered.path()), message, KEEP_OUT)
    })
}

/// The values of `--var` and `--set`. Most are tags and counts, so only their names can tell.
fn check_flags(loaded: &Loaded) -> Vec<Diagnostic> {
    let (settings, given) = (&loaded.spec.settings, &loaded.spec.env.given_values);
    let (mut variables, mut values) = (Vec::new(), Vec::new());
    find_tokens(&settings.vars, given, &mut variables);
    find_tokens(&settings.values, given, &mut values);
    let of_variables = variables.into_iter().filter_map(|(name, _)| Some(report(name, use_of_variable(name, loaded)?)));
    let printed = values.into_iter().filter(|(_, value)| is_printed(value, loaded));
    of_variables.chain(printed.map(|(key, _)| report(key, Location::of_path(crate::config::FILE_NAME)))).collect()
}

/// Collects each key that is named like a token, with its value, if that is among the `given` ones.
fn find_tokens<'a>(values: &'a Node, given: &[String], found: &mut Vec<(&'a str, &'a str)>) {
    for (key, value) in values.entries() {
        if !value.str().is_empty() && given.iter().any(|given| given == value.str()) && is_named_as_secret(key) {
            found.push((key.as_str(), value.str()));
        }
        find_tokens(value, given, found);
    }
}

fn report(name: &str, place: Location) -> Diagnostic {
    let name = words::excerpt(name);
    let message = format!("the output folder would get the value of `{name}`, which is kept out of Git");
    Diagnostic::new(&UNTRACKED_SECRET, place, message, KEEP_OUT)
}

/// The first `$NAME` or `${NAME}` in the target's texts.
fn use_of_variable(name: &str, loaded: &Loaded) -> Option<Location> {
    loaded.files.iter().find_map(|file| {
        let text = file.source.text();
        let (at, _) = text.match_indices(name).find(|(at, _)| {
            let before = text[..*at].trim_end_matches('{');
            let is_whole = !name.is_empty()
                && !text[at + name.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
            is_whole && before.ends_with('$') && !before.ends_with("$$")
        })?;
        Some(file.source.location(at..at + name.len()))
    })
}

/// Whether a template, a chart or a kustomization of the target has printed the value.
fn is_printed(value: &str, loaded: &Loaded) -> bool {
    let spellings = redact::spellings(value);
    loaded.files.iter().filter(|file| file.source.is_built()).any(|file| {
        let text = file.source.text();
        match &spellings[..] {
            [] => wording::words(text).any(|word| word.rsplit([':', '/']).next() == Some(value)),
            spellings => spellings.iter().any(|spelling| text.contains(spelling.as_str())),
        }
    })
}
