//! A Kustomization: the kustomization that Flux writes for it, and what Flux does to the result.

use std::path::{Path, PathBuf};

use super::artifact::Artifact;
use super::{FluxScope, PostBuild, set_common_metadata, variables};
use crate::apps::listing::{drop_ignored, files_under, slashed};
use crate::apps::marks::has_flux_mark;
use crate::apps::reading::AppReader;
use crate::apps::{App, AppBuild, RecipePart, objects};
use crate::base::source::{Located, Location};
use crate::input::BuildError;
use crate::input::kustomize::{self, InputContent, InputRole};
use crate::yaml::{Node, list, map};

pub fn read(scope: &FluxScope, app: &mut App, reading: &mut AppReader) -> Result<(), BuildError> {
    let spec = &scope.root["spec"];
    app.prunes = spec["prune"].is_true();
    app.deletes_with_app = match spec["deletionPolicy"].str() {
        "" | "MirrorPrune" => app.prunes,
        policy => policy != "Orphan",
    };
    let named_at = app.place(&spec["path"]);
    let artifact = Artifact::of(scope, &spec["sourceRef"], spec["path"].str(), app, reading)?;
    let folder = artifact.checkout.source(&artifact.path, &named_at, app)?;
    if !folder.is_dir() {
        return Err(BuildError::certain(
            named_at,
            "Flux needs the path of a folder",
            "name the folder that holds this file",
        ));
    }
    let head = kustomize::FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file());
    let own = if head.is_some_and(|head| artifact.has(&head)) { reading.kustomizations.read(&folder) } else { None };
    let mut root = match &own {
        Some(own) => own.root.clone(),
        None => {
            app.scans_subfolders = true;
            let mut files = files_under(&folder, true, reading.repo.files);
            if artifact.checkout.is_here {
                drop_ignored(&mut files, &folder, true, reading.repo.files);
            }
            if let Some(first) = files.first()
                && !files.iter().any(|file| artifact.has(file))
            {
                artifact.require(first, || named_at.clone())?;
            }
            files.retain(|file| artifact.has(file));
            let found = manifests(&folder, &files);
            map! { "resources" => Node::from_items(found.into_iter().map(|path| Node::from(path).located(&spec["path"]))) }
        }
    };
    let is_empty = own.is_none() && root["resources"].is_empty() && spec["components"].is_empty();
    if own.is_some() && root["resources"].is_empty() {
        // This is how Flux keeps kustomize from refusing an empty kustomization.
        root.set("buildMetadata", list!["originAnnotations"]);
    }
    artifact.checkout.bring_for_edits(&folder, spec)?;
    edit(&mut root, spec, &folder);
    let kustomization = match own {
        _ if is_empty => return Ok(()),
        Some(own) if root == own.root || BuildError::of_syntax([&own.source]).is_some() => own,
        Some(own) => reading.kustomizations.edited(&folder, own.source.clone(), root),
        None => reading.kustomizations.edited(&folder, app.definition.source.clone(), root),
    };
    let chart =
        kustomization.all_inputs().find(|input| input.role == InputRole::Chart).map(|input| app.place(&input.entry));
    app.add(RecipePart::Kustomization(kustomization.clone()));
    for input in kustomization.all_inputs() {
        match &input.content {
            InputContent::File(_) => artifact.require(&input.path, || app.place(&input.entry))?,
            InputContent::Kustomization(inner) => {
                let head = inner.folder.join(inner.source.path().file_name().unwrap_or_default());
                artifact.require(&head, || app.place(&input.entry))?;
            }
            _ => {}
        }
    }
    if let Some(place) = chart {
        return Err(BuildError::certain(place, "Flux's kustomize runs no Helm", "use a HelmRelease for this chart"));
    }
    app.recipe.variables = PostBuild::read(scope, app)?;
    Ok(())
}

/// Every YAML file below the folder, but a folder with a kustomization in place of what it holds.
fn manifests(folder: &Path, files: &[PathBuf]) -> Vec<String> {
    let built: std::collections::HashSet<_> =
        files.iter().filter(|file| kustomize::is_kustomization(file)).filter_map(|file| file.parent()).collect();
    let mut found: Vec<_> = (files.iter())
        .filter_map(|file| {
            let is_yaml = file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
            file.ancestors().filter(|above| built.contains(above)).last().or(is_yaml.then_some(file))
        })
        .map(|path| format!("./{}", slashed(path.strip_prefix(folder).unwrap_or(path))))
        .collect();
    found.dedup();
    found
}

fn edit(root: &mut Node, spec: &Node, folder: &Path) {
    let replaced = [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")];
    for (from, into) in replaced.into_iter().chain([("buildMetadata", "buildMetadata")]) {
        spec[from].non_empty().into_iter().for_each(|value| root.set(into, value));
    }
    spec["patches"].items().iter().for_each(|patch| root["patches"].push(patch));
    let is_wanted =
        |component: &&Node| !spec["ignoreMissingComponents"].is_true() || folder.join(component.str()).exists();
    spec["components"].items().iter().filter(is_wanted).for_each(|component| root["components"].push(component));
    for image in spec["images"].items() {
        match root["images"].items_mut().iter_mut().find(|old| old["name"] == image["name"]) {
            None => root["images"].push(image),
            Some(old) => {
                image["newName"].non_empty().into_iter().for_each(|name| old.set("newName", name));
                if !image["newTag"].or(&image["digest"]).is_empty() {
                    ["newTag", "digest"].into_iter().for_each(|field| old.set(field, &image[field]));
                }
            }
        }
    }
}

pub fn finish(app: &App, built: &mut AppBuild) -> Result<(), BuildError> {
    let spec = &app.definition.root["spec"];
    if let Some(variables) = &app.recipe.variables {
        variables.fill(built)?;
    }
    for text in std::mem::take(&mut built.texts) {
        let before = objects::objects(&text)?;
        let mut after = before.clone();
        after.iter_mut().for_each(|object| set_common_metadata(object, spec));
        // These stay in Flux's inventory, so it does not prune them either.
        let is_skipped =
            |object: &Node| has_flux_mark(object, "reconcile", "disabled") || has_flux_mark(object, "ssa", "Ignore");
        built.skipped.extend(after.iter().filter(|object| is_skipped(object)).map(objects::identity));
        after.retain(|object| !is_skipped(object));
        for object in &mut after {
            if let Some(error) = app.recipe.variables.as_ref().and_then(|_| variables::retyped(object, &text)) {
                return Err(error);
            }
            if object.namespace().is_empty() && objects::is_surely_namespaced(object) {
                let place = Location { source: text.clone(), span: object["metadata"]["name"].span() };
                let cause = format!(
                    "{} has no namespace, so Flux applies nothing of the Kustomization `{}`",
                    object.title(),
                    app.definition.root.name()
                );
                return Err(BuildError::certain(
                    place,
                    cause,
                    "set `metadata.namespace`, or the Kustomization's `targetNamespace`",
                ));
            }
            if spec["decryption"].exists() && object.kind() == "Secret" && object.remove("sops").is_some() {
                // Only the cluster has the key, and no check depends on what a Secret holds.
                let fields = object.entries_mut().filter(|(key, _)| matches!(key.as_str(), "data" | "stringData"));
                fields.flat_map(|(_, data)| data.entries_mut()).for_each(|(_, value)| *value = "".into());
            }
        }
        built.texts.extend(objects::rewritten(&text, &before, after));
    }
    Ok(())
}
