//! A Secret that was kept out of Git, and that the output folder would put there.

use super::untracked::Untracked;
use super::{is_named_as_secret, values_of};
use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::source::read_text;
use crate::base::words::SHORTEST_TELLING;
use crate::input::tracked;
use crate::k8s::document::Document;
use crate::pipeline::targets::Loaded;
use crate::pipeline::{Delivery, Target, TargetSpec};
use crate::yaml::{Node, Text};

rules! {
    /// A Secret or a variable has a value that is not in Git, and the output folder would commit it.
    ///
    /// The value comes from an untracked file or from the command line, and the folder is meant to be committed. Use a
    /// SealedSecret, an ExternalSecret or SOPS, or create the Secret on the cluster. If it may be in Git, add its file.
    UNTRACKED_SECRET = "untracked-secret", Delivery, Error;
}

pub fn check(secret: &Document, target: &Target, private: &[String], untracked: &Untracked) -> Vec<Diagnostic> {
    if !is_committed(target) {
        return Vec::new();
    }
    let holds = |value: &str, part: &String| {
        value.trim() == part.trim() || part.len() >= SHORTEST_TELLING && value.contains(part.trim())
    };
    let (file, mut findings) = (secret.location(&secret.root["kind"]).traced().source, secret.findings());
    let origin = if values_of(&secret.root)
        .any(|value| !value.is_empty() && private.iter().any(|part| holds(&value, part)))
    {
        "a value from an untracked file or the command line".into()
    } else if values_of(&secret.root).next().is_some() && !file.text().contains("{{") && untracked.has(file.path()) {
        format!("the content of {}, which Git does not track", file.name())
    } else {
        return Vec::new();
    };
    let message = format!("the output folder would get the Secret `{}`, with {origin}", secret.root.name());
    let help = "seal it, or create it on the cluster; if it may be in Git, `git add` its file";
    findings.report(&UNTRACKED_SECRET, &secret.root["metadata"]["name"], message, help);
    secret.conclude(findings)
}

fn is_committed(target: &TargetSpec) -> bool {
    target.delivery == Delivery::Rendered && target.settings.out.is_some()
}

/// Outside a Secret, a value counts if Git is told to ignore its file, or if it was given under a name such as `TOKEN`.
pub fn check_variables(Loaded { spec, files, .. }: &Loaded) -> Vec<Diagnostic> {
    if !is_committed(spec) || spec.settings.vars.is_empty() {
        return Vec::new();
    }
    let ignored = spec.settings.var_files.iter().filter(|path| tracked::is_ignored(path));
    let ignored: Vec<_> = ignored.filter_map(|path| read_text(path).ok()).collect();
    let is_private = |name: &str, value: &str| {
        let sets_it =
            |line: &str| line.split_once('=').and_then(|(set, _)| set.split_whitespace().last()) == Some(name);
        ignored.iter().any(|text| text.lines().any(sets_it))
            || is_named_as_secret(name) && spec.env.given_values.iter().any(|given| given == value)
    };
    let names =
        spec.settings.vars.entries().iter().filter(|(name, value)| !value.is_empty() && is_private(name, value.str()));
    let first_use = |(name, _): &(Text, Node)| {
        let place = files.iter().find_map(|file| {
            let text = file.source.text();
            let (at, _) = text.match_indices(name.as_str()).find(|(at, _)| {
                let before = text[..*at].trim_end_matches('{');
                let is_whole = !text[at + name.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
                is_whole && before.ends_with('$') && !before.ends_with("$$")
            })?;
            Some(file.source.location(at..at + name.len()))
        })?;
        let message = format!("the output folder would get the value of `{name}`, which is kept out of Git");
        let help =
            "take it from a Secret with `secretKeyRef`; if it may be in Git, set it under `[vars]`, or allow this rule";
        Some(Diagnostic::new(&UNTRACKED_SECRET, place, message, help))
    };
    names.filter_map(first_use).collect()
}
