//! Finding the secrets of a run in its settings, in the inputs of its builds and in its Secrets.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use globset::GlobBuilder;
use ignore::WalkBuilder;

use super::list::{SecretList, SecretWord};
use super::private::{self, PrivateFile};
use super::untracked::Untracked;
use super::wording::is_in_name;
use super::{Confidential, places, published, tokens};
use crate::base::redact::{SHORTEST_TELLING, spellings};
use crate::base::source::{Source, read_text};
use crate::input::Files;
use crate::pipeline::targets::{Build, Loaded};
use crate::pipeline::{Env, Judged};
use crate::yaml::{self, Node};

/// What has been found so far. The fields are those of [`Confidential`].
#[derive(Default)]
struct Learnt {
    hidden: Vec<String>,
    secret_words: Vec<SecretWord>,
    untracked: Untracked,
}

impl Confidential {
    /// Also reports each private value that would get into an output folder.
    pub fn learn(loaded: &[Loaded], judged: &mut [Judged], side: Files) -> Self {
        let mut known = Learnt::default();
        // Many targets share their settings and their inputs, so each is read once, and is known by its address.
        let mut private_files = HashMap::new();
        for (loaded, Judged { target, tally }) in loaded.iter().zip(&mut *judged) {
            let mut inputs = vec![Arc::as_ptr(&loaded.spec.settings).addr()];
            private_files.entry(inputs[0]).or_insert_with(|| known.learn_settings(&loaded.spec.env, side));
            for build in &loaded.builds {
                for value in values_for_secrets(build).into_iter().chain(tokens_of_failed(build)) {
                    known.secret_words.extend(SecretWord::all_of(&value, true));
                }
                for source in &build.inputs {
                    let address = Arc::as_ptr(source).addr();
                    private_files.entry(address).or_insert_with(|| known.learn_input(source, !build.has_succeeded));
                    inputs.push(address);
                }
            }
            let files: Vec<_> = inputs.iter().flat_map(|address| &private_files[address]).collect();
            tally.diagnostics.extend(published::check(loaded, target, &files, &known.untracked));
        }
        let private_values = private_files.values().flatten().flat_map(|file| &file.values);
        known.hidden.extend(private_values.flat_map(|(_, value)| spellings(value)));
        known.learn_includes(loaded);
        known.learn_secrets(judged);
        let hidden = SecretList::new(known.hidden.into_iter().map(SecretWord::always_hidden).collect());
        let secret_words = SecretList::new(known.secret_words);
        let path_parts = if hidden.is_empty() && secret_words.is_empty() { HashSet::new() } else { path_parts(loaded) };
        let broken_values = loaded.iter().flat_map(|target| &target.builds).flat_map(broken_values).collect();
        Self { hidden, secret_words, broken_values, path_parts, untracked: known.untracked }
    }
}

impl Learnt {
    fn learn_settings(&mut self, Env { settings, given_values, .. }: &Env, side: Files) -> Vec<PrivateFile> {
        // Even a short value is hidden if it was given as such. In a file it is as likely a count as a secret.
        self.hidden.extend_from_slice(given_values);
        self.hidden.extend(given_values.iter().flat_map(|value| spellings(value)));
        let untracked = &self.untracked;
        let of_variables =
            settings.var_files.iter().filter_map(|path| PrivateFile::of_variables(path, &settings.vars, untracked));
        let of_values = settings.values.files.iter().filter_map(|source| PrivateFile::of_input(source, untracked));
        // The copy of a commit lies outside the repo, and all of it is in Git.
        let is_of_commit = |path: &Path| matches!(side, Files::Commit(base) if base.in_work_tree(path) != path);
        of_variables.chain(of_values).filter(|file| !is_of_commit(&file.path)).collect()
    }

    fn learn_input(&mut self, source: &Source, has_failed: bool) -> Vec<PrivateFile> {
        let text = source.text();
        // A template holds only the names of values, and a complaint about it needs those.
        if !text.contains("{{") {
            for range in places::of_secrets(source) {
                self.secret_words.extend(SecretWord::all_of(text[range].trim().trim_matches(['"', '\'']), has_failed));
            }
        }
        // A file outside the repo was fetched, and is public. One that a flag names is learnt with the settings.
        let is_fetched = self.untracked.is_outside_repo(source.path());
        let mut files = Vec::from_iter(if is_fetched { None } else { PrivateFile::of_input(source, &self.untracked) });
        files.extend(read_by_template(source, &self.untracked));
        if private::is_kustomization(source) && text.contains("Generator") {
            let folder = source.path().parent().unwrap_or(Path::new(""));
            for yaml::Parsed { root, .. } in yaml::parse(source).unwrap_or_default() {
                for file in generated_from(&root["secretGenerator"], folder, |_| true) {
                    let words = file.values.iter().flat_map(|(_, value)| SecretWord::all_of(value, has_failed));
                    self.secret_words.extend(words);
                    files.extend(self.untracked.has(&file.path).then_some(file));
                }
                files.extend(generated_from(&root["configMapGenerator"], folder, |path| self.untracked.has(path)));
            }
        }
        files
    }

    /// Hides the strings of the files that templates include and that Git ignores.
    fn learn_includes(&mut self, loaded: &[Loaded]) {
        let files = loaded.iter().flat_map(|target| &target.files);
        let included: HashSet<_> = files.flat_map(|file| file.source.included()).collect();
        for path in included {
            if self.untracked.is_ignored(path)
                && let Ok(text) = read_text(path)
            {
                let strings = text.lines().flat_map(|line| line.split(['"', '\'']).skip(1).step_by(2));
                self.hidden.extend(strings.flat_map(spellings));
            }
        }
    }

    fn learn_secrets(&mut self, judged: &[Judged]) {
        let objects = || judged.iter().flat_map(|it| it.target.inventory.repo.iter()).map(|document| &document.root);
        let values: HashSet<_> = objects().filter(|it| it.kind() == "Secret").flat_map(places::values_of).collect();
        if values.is_empty() {
            return;
        }
        // A Secret often names a namespace or a Service, and every report shows those.
        let names: HashSet<_> = objects().flat_map(|object| [object.name(), object.namespace()]).collect();
        for value in values.iter().filter(|value| !names.contains(value.as_str())) {
            // Flux may fill it into any other object, and a value this long is not there by chance.
            if value.len() >= 2 * SHORTEST_TELLING && !value.contains(char::is_whitespace) {
                self.hidden.extend(spellings(value));
            }
            self.secret_words.extend(SecretWord::all_of(value, false));
        }
    }
}

/// The values that the templates of a chart would have put into Secrets, had its build not failed. A finding of
/// another release may show the lines around them.
fn values_for_secrets(build: &Build) -> Vec<String> {
    if build.has_succeeded {
        return Vec::new();
    }
    let documents = build.inputs.iter().flat_map(|source| source.text().split("\n---"));
    let secrets = documents.filter(|text| text.lines().any(places::names_secret));
    let contents = secrets.filter_map(|text| text.split_once("\nstringData:").or_else(|| text.split_once("\ndata:")));
    let uses = contents.flat_map(|(_, content)| content.split(".Values.").skip(1));
    let paths: Vec<_> = uses.filter_map(|rest| rest.split(|letter: char| !is_in_name(letter)).next()).collect();
    let mut values = Vec::new();
    if paths.is_empty() {
        return values;
    }
    for source in build.inputs.iter().filter(|source| !private::is_manifest(source)) {
        for yaml::Parsed { root, .. } in yaml::parse(source).unwrap_or_default() {
            let found = paths.iter().filter_map(|path| path.split('.').try_fold(&root, |node, key| node.get(key)));
            values.extend(found.filter_map(Node::as_str).map(String::from));
        }
    }
    values
}

/// The tokens in the inputs of a build that has failed. Its program may have printed any of them.
fn tokens_of_failed(build: &Build) -> Vec<String> {
    let mut values = Vec::new();
    if !build.has_succeeded {
        for source in &build.inputs {
            for range in tokens::in_fields(source, &yaml::parse(source).unwrap_or_default()) {
                values.push(source.text()[range].trim().trim_matches(['"', '\'']).to_owned());
            }
        }
    }
    values
}

/// The files of values that are no YAML, if the build would make a Secret.
fn broken_values(build: &Build) -> Vec<PathBuf> {
    if build.has_succeeded || !build.inputs.iter().any(|source| source.text().lines().any(places::names_secret)) {
        return Vec::new();
    }
    let is_template = |source: &Source| source.path().iter().any(|part| part == "templates");
    let is_broken =
        |source: &Source| !private::is_manifest(source) && !is_template(source) && yaml::parse(source).is_err();
    build.inputs.iter().filter(|source| is_broken(source)).map(|source| source.path().to_owned()).collect()
}

/// The untracked files that a template of a tracked chart names in `.Files.Get`, `.Files.Lines` or `.Files.Glob`.
fn read_by_template(template: &Source, untracked: &Untracked) -> Vec<PrivateFile> {
    let mut files = Vec::new();
    for call in template.text().split(".Files.").skip(1) {
        let Some(name) = call.split("}}").next().and_then(|action| action.split('"').nth(1)) else { continue };
        let Some(chart) = template.path().ancestors().find(|folder| folder.join("Chart.yaml").is_file()) else { break };
        if untracked.has(&chart.join("Chart.yaml")) {
            break;
        }
        let names = if call.starts_with("Glob") { matching(chart, name) } else { vec![PathBuf::from(name)] };
        for name in names {
            let path = chart.join(&name);
            if name.components().all(|part| matches!(part, Component::Normal(_)))
                && untracked.has(&path)
                && let Ok(text) = read_text(&path)
            {
                files.push(PrivateFile { path, values: vec![(name.to_string_lossy().into_owned(), text)] });
            }
        }
    }
    files
}

/// The paths, from the folder of a chart, that match a pattern. Helm takes one that it cannot read for `**`.
fn matching(chart: &Path, pattern: &str) -> Vec<PathBuf> {
    let matcher = GlobBuilder::new(pattern).literal_separator(!pattern.contains("**")).build().ok();
    let (matcher, folder) = (matcher.map(|glob| glob.compile_matcher()), Path::new(".").join(chart));
    let entries = WalkBuilder::new(&folder).standard_filters(false).build().flatten();
    let paths = entries.filter_map(|entry| entry.path().strip_prefix(&folder).ok().map(Path::to_owned));
    paths.filter(|path| !path.starts_with(".git") && matcher.as_ref().is_none_or(|it| it.is_match(path))).collect()
}

/// The files that a kustomization's generators read, of those that are `wanted`.
fn generated_from(generators: &Node, folder: &Path, wanted: impl Fn(&Path) -> bool) -> Vec<PrivateFile> {
    let mut files = Vec::new();
    for generator in generators.items() {
        let envs = generator["envs"].items().iter().chain(generator.get("env")).map(|entry| (entry, true));
        for (entry, is_env) in envs.chain(generator["files"].items().iter().map(|entry| (entry, false))) {
            let keyed = if is_env { None } else { entry.str().split_once('=') };
            let (key, name) = keyed.unwrap_or((entry.str(), entry.str()));
            let path = folder.join(name);
            if wanted(&path)
                && let Ok(text) = read_text(&path)
            {
                let values = if is_env { private::assignments(&text) } else { vec![(key.into(), text)] };
                files.push(PrivateFile { path, values });
            }
        }
    }
    files
}

fn path_parts(loaded: &[Loaded]) -> HashSet<String> {
    let files = loaded.iter().flat_map(|target| &target.files).map(|file| &file.source);
    let inputs = loaded.iter().flat_map(|target| &target.builds).flat_map(|build| &build.inputs);
    let parts: HashSet<_> = files.chain(inputs).flat_map(|source| source.path()).collect();
    parts.into_iter().map(|part| part.to_string_lossy().into_owned()).collect()
}
