//! What no report may show: the values of Secrets, and whatever came from the command line or an untracked file.

mod excerpts;
mod places;
mod published;
mod untracked;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub use self::excerpts::Excerpts;
pub use self::places::holds_secret;
use self::untracked::Untracked;
use super::stages::Judged;
use super::targets::Loaded;
use crate::base::source::{Source, read_text};
use crate::base::words::{self, SHORTEST_TELLING};
use crate::pipeline::Env;
use crate::yaml::{self, Node};

/// What one run has learnt must stay out of its reports.
#[derive(Default)]
pub struct Confidential {
    /// The values that are not in Git.
    private: Vec<String>,
    /// Each spelling of those that a report might have, longest first.
    hidden: Vec<String>,
    /// The values of Secrets and of what generates them. They may be common words, so they are hidden only where a
    /// text may well be quoting them.
    in_secrets: Vec<String>,
}

impl Confidential {
    /// Also reports each Secret that would bring a private value into an output folder.
    pub fn learn(loaded: &[Loaded], judged: &mut [Judged]) -> Self {
        let (mut known, untracked, mut seen) = (Self::default(), Untracked::default(), HashSet::new());
        for Loaded { spec, builds, .. } in loaded {
            if seen.insert(Arc::as_ptr(&spec.settings).addr()) {
                known.learn_settings(&spec.env, &untracked);
            }
            for source in builds.iter().flat_map(|build| &build.inputs).filter(|it| seen.insert(Arc::as_ptr(it).addr()))
            {
                known.learn_input(source, &untracked);
            }
        }
        for (loaded, Judged { target, tally }) in loaded.iter().zip(judged) {
            let found_before = tally.diagnostics.len();
            for secret in target.inventory.repo.iter().filter(|document| document.root.kind() == "Secret") {
                for value in values_of(&secret.root) {
                    // Flux may fill it into any other object. So long a value is no common word.
                    if value.len() >= 2 * SHORTEST_TELLING && !value.contains(char::is_whitespace) {
                        known.hidden.extend(spellings(&value));
                    }
                    known.in_secrets.push(value);
                }
                tally.diagnostics.extend(published::check(secret, target, &known.private, &untracked));
            }
            if tally.diagnostics.len() == found_before {
                tally.diagnostics.extend(published::check_variables(loaded));
            }
        }
        known.hidden.extend(known.private.iter().flat_map(|value| spellings(value)));
        known.hidden.sort_by(|left, right| (Reverse(left.len()), left).cmp(&(Reverse(right.len()), right)));
        known.hidden.dedup();
        known
    }

    fn learn_settings(&mut self, Env { settings, given_values, .. }: &Env, untracked: &Untracked) {
        // Even a short value is hidden if it was given as such. In a file it is as likely a count as a secret.
        self.hidden.extend_from_slice(given_values);
        self.private.extend_from_slice(given_values);
        for text in settings.var_files.iter().filter(|path| untracked.has(path)).filter_map(|path| read_text(path).ok())
        {
            let names = text.lines().filter_map(|line| line.split_once('=')?.0.split_whitespace().last());
            self.private.extend(names.filter_map(|name| settings.vars[name].as_str()).map(String::from));
            self.private.extend(assigned_values(&text));
        }
        settings.values_files.iter().for_each(|source| self.learn_input(source, untracked));
    }

    fn learn_input(&mut self, source: &Source, untracked: &Untracked) {
        let (text, folder) = (source.text(), source.path().parent().unwrap_or(Path::new("")));
        // A template holds only the names of values, and a complaint about it needs those.
        if text.contains("{{") {
            return;
        }
        self.in_secrets.extend(
            places::of_secrets(source).into_iter().map(|range| text[range].trim().trim_matches(['"', '\'']).into()),
        );
        // A chart's own files are public, and are untracked whenever the chart was fetched.
        let is_values = !text.contains("apiVersion") && !is_kustomization(source);
        let is_private = is_values
            && source.path().extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|own| it == *own))
            && !(source.path().ends_with("values.yaml") && folder.join("Chart.yaml").exists())
            && untracked.has(source.path());
        let has_generator = is_kustomization(source) && text.contains("Generator");
        if !is_private && !has_generator {
            return;
        }
        let parsed = yaml::parse(source);
        if is_private && parsed.is_err() {
            self.private.extend(places::values_by_line(text, 0..text.len()).map(|range| text[range].trim().into()));
        }
        for yaml::Parsed { root, .. } in parsed.unwrap_or_default() {
            if is_private {
                places::visit_scalars(&root, &mut |value| self.private.extend(value.as_str().map(String::from)));
            }
            self.learn_generators(&root["secretGenerator"], folder, true, untracked);
            self.learn_generators(&root["configMapGenerator"], folder, false, untracked);
        }
    }

    fn learn_generators(&mut self, generators: &Node, folder: &Path, is_secret: bool, untracked: &Untracked) {
        for generator in generators.items() {
            let envs = generator["envs"].items().iter().chain(generator.get("env")).map(|entry| (entry, true));
            for (entry, is_env) in envs.chain(generator["files"].items().iter().map(|entry| (entry, false))) {
                let path = folder.join(entry.str().rsplit('=').next().unwrap_or_default());
                let is_private = untracked.has(&path);
                let Some(text) = (is_private || is_secret).then(|| read_text(&path).ok()).flatten() else { continue };
                let values: Vec<_> = if is_env { assigned_values(&text).collect() } else { vec![text] };
                self.in_secrets.extend(values.iter().filter(|_| is_secret).cloned());
                self.private.extend(values.into_iter().filter(|_| is_private));
            }
        }
    }

    /// `text` with stars for each private value.
    pub fn conceal(&self, text: &str) -> String {
        self.hidden.iter().fold(text.into(), |text, secret| words::conceal(&text, secret))
    }

    /// The same for a unified diff of manifests. What a private value replaces was most likely one too.
    pub fn conceal_diff(&self, diff: &str) -> String {
        let concealed = self.conceal(diff);
        let key = |line: &str| Some(line.get(1..)?.split_once(": ")?.0.to_owned());
        let mut shown = String::new();
        for hunk in concealed.split_inclusive("\n@@") {
            let starred: HashSet<_> =
                hunk.lines().filter(|it| it.starts_with('+') && it.contains("***")).filter_map(key).collect();
            // An argument or a line of a script has no key, so the text before the stars tells it.
            let leads: HashSet<_> =
                hunk.lines().filter_map(|it| Some(it.strip_prefix('+')?.split_once("***")?.0)).collect();
            let lead_of = |line: &str| {
                let removed = line.strip_prefix('-')?;
                leads.iter().copied().filter(|lead| removed.starts_with(*lead)).min_by_key(|lead| lead.len())
            };
            let mut is_token = false;
            for line in hunk.split_inclusive('\n') {
                let (own, value) = line.split_once(": ").unwrap_or_default();
                is_token = if own.ends_with(" name") {
                    is_named_as_secret(value.trim())
                } else {
                    is_token && own.ends_with(" value")
                };
                let was_private = line.starts_with('-')
                    && !line.contains("***")
                    && key(line).is_some_and(|key| starred.contains(&key));
                let has_token_key = is_named_as_secret(own) && !matches!(value.trim(), "true" | "false");
                if was_private || has_token_key || is_token && own.ends_with(" value") {
                    shown.extend([own, ": ***\n"]);
                } else if let Some(lead) = lead_of(line) {
                    shown.extend(["-", lead, "***\n"]);
                } else {
                    shown += line;
                }
            }
        }
        shown
    }

    /// The same for a whole value, which is hidden even if it is short.
    pub fn conceal_value(&self, value: &str) -> String {
        let is_whole = !value.is_empty() && self.hidden.iter().any(|secret| secret == value);
        if is_whole { "***".into() } else { self.conceal(value) }
    }

    /// The same for what another program has said, which may quote any of its input.
    pub fn conceal_complaint(&self, text: &str) -> String {
        let words = self.in_secrets.iter().flat_map(|value| value.split(is_separator).chain(value.rsplit('=').next()));
        let mut parts: Vec<_> =
            words.filter(|word| word.len() >= SHORTEST_TELLING && !word.ends_with(':') && *word != "Secret").collect();
        parts.sort_by_key(|part| Reverse(part.len()));
        parts.into_iter().fold(self.conceal(text), |text, secret| words::conceal(&text, secret))
    }

    fn is_part_of_secret(&self, word: &str) -> bool {
        self.in_secrets.iter().any(|value| value == word || word.len() >= SHORTEST_TELLING && value.contains(word))
    }
}

/// Whether a variable or a key is called `HF_TOKEN`, `dbPassword` or the like.
pub fn is_named_as_secret(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["token", "password", "passwd", "apikey", "accesskey", "secretkey", "privatekey", "clientsecret"];
    let name = name.to_lowercase().replace(['_', '-'], "");
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '"' | '\'' | '\\' | ',' | '{' | '}' | '[' | ']')
}

fn is_kustomization(source: &Source) -> bool {
    source.path().file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
}

/// What follows the `=` of each line, or the whole of a line that has none.
fn assigned_values(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once('=').map_or(line, |(_, value)| value).trim_matches(['"', '\'']).into())
}

/// YAML and JSON write a line break, a quote or a backslash in their own ways, so the parts between those count too.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let parts = value.split(|letter: char| letter.is_control() || matches!(letter, '"' | '\'' | '\\')).map(str::trim);
    let recased = [value.to_uppercase(), value.to_lowercase(), BASE64_STANDARD.encode(value)];
    let all =
        parts.chain([value]).map(String::from).chain(recased.into_iter().filter(|_| value.len() >= SHORTEST_TELLING));
    all.filter(|part| part.len() >= SHORTEST_TELLING)
}

/// Each value of a Secret, as its Pods get it.
fn values_of(secret: &Node) -> impl Iterator<Item = String> {
    let decoded = secret["data"].entries().iter().filter_map(|(_, value)| {
        let bytes = BASE64_STANDARD.decode(value.str().split_whitespace().collect::<String>()).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    });
    let plain = secret["stringData"].entries().iter().filter_map(|(_, value)| Some(value.scalar_text()?.into()));
    decoded.chain(plain)
}
