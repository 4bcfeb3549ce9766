//! An ApplicationSet, and the Applications that its controller makes of it.

mod generators;
mod git;
pub mod go_template;
mod render;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use self::generators::{Generators, Parameters};
use self::render::Renderer;
use super::kind::AppKind;
use super::reading::AppReader;
use super::{App, AppCluster, argocd, objects};
use crate::base::source::{Located, Source};
use crate::base::words;
use crate::input::BuildError;
use crate::k8s::document::Document;
use crate::k8s::names::Syntax;
use crate::yaml::{Node, list, map};

/// The apps that the set makes once the merge is in. `defined_in` are the files that define it and its ancestors.
pub fn read(set: &Document, host: &AppCluster, defined_in: &[PathBuf], reading: &mut AppReader) -> Vec<App> {
    let generated = generate(set, host, reading);
    let Some(earlier) = reading.repo.base_apps.still_made_by(&set.root, defined_in) else { return generated };
    let made = generated.iter().filter(|app| app.set.is_some());
    let definitions: Vec<_> = made.map(|app| &app.definition.root).collect();
    if definitions.iter().copied().eq(earlier.iter().map(|old| &old.definition.root)) {
        return generated;
    }
    let read_again = |old: &&App| {
        let mut app = reading.at_pins(|reading| argocd::read(old.definition.clone(), host, reading));
        app.set = Some(set.root.clone());
        app.recipe.kept.clone_from(&old.recipe.kept);
        app.is_held_back = !definitions.contains(&&old.definition.root);
        app
    };
    let mut apps: Vec<_> = earlier.iter().map(read_again).collect();
    if let Some(first) = apps.first_mut() {
        let cause = "is made by a set that reads another revision, so the edits to the set's apps are not applied";
        first.merge_caveat = Some(cause.into());
    }
    apps.extend(generated.into_iter().filter(|app| app.set.is_none()));
    apps
}

/// If a generator fails, or muster cannot run it, the set itself is returned as one more app, with the errors.
fn generate(set: &Document, host: &AppCluster, reading: &mut AppReader) -> Vec<App> {
    let spec = &set.root["spec"];
    let (mut apps, mut names, mut errors) = (Vec::new(), HashSet::new(), Vec::new());
    let mut read_files = Vec::new();
    for generator in spec["generators"].items() {
        let renderer = Renderer::of(set);
        let mut generators = Generators { set, renderer: &renderer, reading, files: Vec::new() };
        let all = generators.parameters(generator, 0);
        let files = generators.files;
        let made = all.and_then(|all| {
            let template = template_of(generator, spec);
            all.into_iter().map(|parameters| application(set, &template, parameters)).collect::<Result<Vec<_>, _>>()
        });
        // The parameters point into these until the apps are gone.
        let shared: Arc<[Arc<Source>]> = renderer.into_texts().into_iter().chain(files.iter().cloned()).collect();
        read_files.extend(files);
        for (root, parameters, texts) in made.unwrap_or_else(|error| {
            errors.push(error);
            Vec::new()
        }) {
            let name = root.name().to_owned();
            if !names.insert(name.clone()) {
                let cause = format!("this gives two Applications the name `{name}`");
                let place = set.location(&root["metadata"]["name"]);
                errors.push(BuildError::certain(place, cause, "make the name from a parameter in which they differ"));
                continue;
            }
            let definition = Document { source: set.source.clone(), root };
            let mut app = reading.at_pins(|reading| argocd::read(definition.clone(), host, reading));
            app.set = Some(set.root.clone());
            if !Syntax::DnsSubdomain.accepts(&name) {
                let cause = format!("the cluster refuses an Application named `{}`", words::excerpt(&name));
                let help = "use `basenameNormalized`, or pass the name through `normalize`";
                app.recipe.errors.push(BuildError::certain(app.definition.headline(), cause, help));
            }
            app.reads.extend(parameters.files);
            app.recipe.kept.extend([texts.into(), shared.clone()]);
            apps.push(app);
        }
    }
    // One fault stops the controller from changing any Application of the set.
    if errors.iter().any(|error| error.is_certain) {
        read_files.extend(apps.drain(..).flat_map(|app| app.reads));
    }
    let mut errors = errors.into_iter();
    if let Some(error) = errors.next() {
        let mut rest = App::unbuilt(AppKind::ApplicationSet, set.clone(), host.clone(), error);
        rest.recipe.errors.extend(errors);
        rest.reads = read_files;
        add_folders(&mut rest, reading);
        apps.push(rest);
    }
    apps
}

/// Records the folders that the apps of a set lie in, going by the fixed start of each path in its template and generators.
fn add_folders(app: &mut App, reading: &AppReader) {
    let (set, mut named) = (app.definition.root["spec"].clone(), Vec::new());
    let spec = &set["template"]["spec"];
    let sources = spec["sources"].items().iter().chain(spec["source"].non_empty());
    named.extend(sources.map(|source| (source["repoURL"].str(), source["path"].str())));
    add_git_patterns(&set["generators"], &mut named);
    for (url, path) in named {
        let plain = path
            .split_once(['{', '*', '?', '['])
            .map_or(path, |(head, _)| head.rsplit_once('/').map_or("", |(folder, _)| folder));
        let is_here = reading.addresses.is_here(url, reading.repo.root, plain);
        if is_here && !plain.is_empty() && !plain.contains("..") {
            app.folders.push(reading.repo.root.join(plain.trim_start_matches('/')));
        }
    }
}

/// Adds the address and the pattern of all that the git generators in a tree look for.
fn add_git_patterns<'a>(generators: &'a Node, named: &mut Vec<(&'a str, &'a str)>) {
    let git = &generators["git"];
    let wanted = git["directories"].or(&git["files"]).items().iter().filter(|entry| !entry["exclude"].is_true());
    named.extend(wanted.map(|entry| (git["repoURL"].str(), entry["path"].str())));
    for inner in generators.children() {
        add_git_patterns(inner, named);
    }
}

/// A generator's own template wins wherever it has a value.
fn template_of(generator: &Node, spec: &Node) -> Node {
    fn fill(own: &mut Node, base: &Node) {
        for (key, value) in base.entries() {
            match own.get_mut(key) {
                Some(inner) if inner.is_map() && !inner.is_empty() && key != "valuesObject" => fill(inner, value),
                Some(inner) if !inner.is_empty() && inner.as_bool() != Some(false) => {}
                _ => own.set(key, value),
            }
        }
    }
    let mut template = generator.entries().iter().find_map(|(_, it)| it.get("template")).cloned().unwrap_or_default();
    fill(&mut template, &spec["template"]);
    template
}

fn application(
    set: &Document,
    template: &Node,
    parameters: Parameters,
) -> Result<(Node, Parameters, Vec<Arc<Source>>), BuildError> {
    let (spec, renderer) = (&set.root["spec"], Renderer::of(set));
    let mut root = renderer.tree(template, &parameters.values)?;
    if !spec["syncPolicy"]["preserveResourcesOnDeletion"].is_true() {
        root["metadata"].set_default("finalizers", list![argocd::FINALIZER]);
    }
    if spec["templatePatch"].exists() {
        let text = renderer.text(&spec["templatePatch"], &parameters.values)?;
        if let Some(patch) = objects::documents(&text)?.first() {
            refuse_shared_maps(&root, patch, set)?;
            let project = root["spec"]["project"].clone();
            objects::merge_patch(&mut root, patch);
            root["spec"].set("project", project);
        }
    }
    // The line that defines an app is in the set, wherever its name comes from.
    let name = root["metadata"]["name"].clone().located(template["metadata"]["name"].span());
    root["metadata"].set("name", name);
    root["metadata"].set("namespace", &set.root["metadata"]["namespace"]);
    root.merge(&map! { "apiVersion" => &set.root["apiVersion"], "kind" => "Application" });
    Ok((root, parameters, renderer.into_texts()))
}

/// The patch is a strategic merge, which has no schema for what lies in `valuesObject`.
fn refuse_shared_maps(application: &Node, patch: &Node, set: &Document) -> Result<(), BuildError> {
    let [own, patched] = [application, patch].map(|root| &root["spec"]["source"]["helm"]["valuesObject"]);
    let is_in_both =
        |key: &str, value: &Node| value.is_map() && own[key].is_map() || value.is_list() && own[key].is_list();
    let Some((key, value)) = patched.entries().iter().find(|(key, value)| is_in_both(key, value)) else {
        return Ok(());
    };
    let cause = format!("Argo CD cannot merge `valuesObject.{key}` of the patch with that of the template");
    Err(BuildError::certain(set.location(value), cause, "set it in only one of the two"))
}
